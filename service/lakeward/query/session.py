"""One statement's way into the engine, as its caller and within its limits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from lakeward.query import gate, syntax
from lakeward.query.decisions import ACTION, Answer, Decisions
from lakeward.query.errors import SqlError
from lakeward.query.job import Job
from lakeward.query.plan import Mode
from lakeward.query.pool import Budget, Pool
from lakeward.query.relations import Function, Provided, Query, Reference, Rewrite, Routine, Rules, Scope
from lakeward.query.resolving import Resolver, Standing
from lakeward.query.running import Batches, Run
from lakeward.query.storage import Storage
from lakeward.service import Service
from lakeward_catalog.access.authorize import Access
from lakeward_catalog.entity import Entity
from lakeward_catalog.metadata.schema import Schema
from lakeward_catalog.metadata.table import TableMetadata
from lakeward_catalog.metadata.view import ViewMetadata
from lakeward_catalog.permit import Caller, Identity

STATUS = pa.schema([("status", pa.string())])
Parameters = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Statement:
    """A kind of statement that is not a query."""

    pattern: str | re.Pattern[str]
    """Of its first words, in upper case with one space between them."""
    run: Callable[[Session, str], pa.Table | str]
    schema: pa.Schema | Callable[[str], pa.Schema] = field(default_factory=lambda: STATUS)
    takes_parameters: bool = False


@dataclass(frozen=True)
class Extensions:
    statements: Sequence[Statement] = ()
    providers: Mapping[str, Callable[[Session, Scope, Reference], Provided]] = field(default_factory=dict)
    rewriters: Sequence[Callable[[Session, Query], Rewrite | None]] = ()
    rules: Sequence[Callable[[Access, Entity, TableMetadata | ViewMetadata, Schema], Rules]] = ()
    functions: Sequence[Callable[[Access, Scope, tuple[str, ...]], Function | None]] = ()
    observers: Sequence[Callable[[Service, Job], None]] = ()


@dataclass
class Session:
    service: Service
    extensions: Extensions
    pool: Pool
    scratch: Path
    budget: Budget
    scope: Scope
    job: Job
    parameters: dict[str, Any] = field(default_factory=dict)
    """By name, or by position from "1"."""
    more_parameters: Sequence[dict[str, Any]] = ()
    """Further sets, whose rows an INSERT writes in the same commit."""
    is_preparing: bool = False
    is_read_only: bool = False
    opened: dict[str, tuple[TableMetadata, Storage]] = field(default_factory=dict)

    @cached_property
    def caller(self) -> Caller:
        with self.checking(self.scope.identity) as access:
            return access.caller

    @cached_property
    def decisions(self) -> Decisions:
        """About the query that was resolved last."""
        return Decisions(self.service.backend.gate)

    def checking(self, identity: Identity) -> AbstractContextManager[Access]:
        return self.service.backend.gate.checking(identity, ACTION)

    def check(self) -> None:
        self.budget.check()

    def resolve(self, sql: str, scope: Scope | None = None) -> Query:
        checked, standing = gate.check(sql), Standing(scope or self.scope, self.scope.identity)
        return self._afresh(lambda: Resolver(self).query(checked, standing))

    def describe(self, sql: str, scope: Scope | None = None) -> pa.Schema:
        """The columns of a SELECT. It reads no rows."""
        if gate.check(sql).parameters and not (self.parameters or self.is_preparing):
            raise SqlError("SQL error: it has parameters, and no values were given for them.")
        return self._described(self.resolve(sql, scope), scope or self.scope)

    def check_function(self, function: Function) -> None:
        checked, outer = gate.expression(function.body, "a function's body"), Standing(self.scope, self.scope.identity)
        standing = outer.inside(function.entity, function.scope, function.scope.identity)
        body = self._afresh(lambda: Resolver(self).query(checked, standing))
        # Columns, since a call with constant nulls may be folded away before it is checked.
        columns = [f"NULL::{gate.type_sql(type_)} AS p{n}" for n, (_, type_) in enumerate(function.parameters)]
        arguments = ", ".join(f"p{n}" for n in range(len(columns)))
        call = gate.check(f"SELECT 1 FROM (SELECT {', '.join(['1', *columns])}) WHERE f({arguments}) IS NULL")
        self._described(Query("SELECT 1", call.tree, (), [(call.calls[0], Routine(function, body))]), self.scope)

    def bound_beneath(self, function: Function) -> bool:
        """Whether a policy binds the caller on anything that the function reads."""
        standing = Standing(self.scope, self.scope.identity)
        return self._afresh(lambda: Resolver(self).routine(function, standing)).body.has_rules

    @contextmanager
    def select(self, sql: str) -> Iterator[pa.RecordBatchReader]:
        with closing(self.batches(sql)) as batches:
            first = next(batches)
            yield pa.RecordBatchReader.from_batches(
                first.schema, (each for part in ([first], batches) for each in part)
            )

    def batches(self, sql: str, mode: Mode = "run") -> Batches:
        """At least one, which may have no rows."""
        query = self.resolve(sql)
        for rewriter in self.extensions.rewriters:
            if rewrite := rewriter(self, query):
                self.job.reflection = rewrite.reflection
                return Run(self, self._rewritten(rewrite), self.scope, is_rewritten=True).batches(mode, rewrite.explain)
        return Run(self, query, self.scope).batches(mode)

    def value_of(self, query: Query, scope: Scope) -> Any:
        [batch] = Run(self, query, scope).batches("run")
        return batch[0][0].as_py()

    def _afresh(self, resolve: Callable[[], Answer]) -> Answer:
        """The statement may itself have changed what its earlier queries read."""
        self.decisions.forget()
        return self.decisions.settled(resolve)

    def _described(self, query: Query, scope: Scope) -> pa.Schema:
        [batch] = Run(self, query, scope).batches("describe")
        return batch.schema

    def _rewritten(self, rewrite: Rewrite) -> Query:
        checked, standing = gate.check(rewrite.sql), Standing(self.scope, self.scope.identity)
        given = {tuple(map(syntax.fold, [name])): relation for name, relation in rewrite.relations.items()}
        own = [(each, given.get(tuple(map(syntax.fold, each.path)))) for each in checked.references]
        others = [reference for reference, relation in own if relation is None]
        unresolved = gate.Checked(checked.sql, checked.tree, others, checked.calls)
        rest = self.decisions.settled(lambda: Resolver(self).query(unresolved, standing))
        relations = [(reference, relation) for reference, relation in own if relation is not None]
        return Query(checked.sql, checked.tree, [*relations, *rest.relations], rest.functions)
