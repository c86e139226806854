"""From a resolved query to the statements that DuckDB runs: a SECURE view for each relation, and a macro for each
function. The query is then written again with their names, and with no others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lakeward.query import gate, syntax
from lakeward.query.columns import no_rows, sql_type
from lakeward.query.conditions import AnyOf, Condition, conditions, used_columns
from lakeward.query.errors import SqlError
from lakeward.query.macros import body_macro, call_sql, caller_macros, calling_macro
from lakeward.query.plan import Mode, Scan, Spool, Step, column_of
from lakeward.query.pruning import scan_of
from lakeward.query.relations import Call, Node, Provided, Query, Reference, Relation, Routine, Scope, Table, View
from lakeward.query.renaming import renamed
from lakeward.query.resolving import MAX_NAMES, Resolver, Standing
from lakeward.query.syntax import quoted
from lakeward.query.view_bodies import conditions_beneath, selected
from lakeward_catalog.errors import ForbiddenError
from lakeward_catalog.permit import Identity

if TYPE_CHECKING:
    from lakeward.query.session import Session

_ROW = '"$row"'


@dataclass(frozen=True)
class Bound:
    sql: str
    tree: Node
    """What `sql` was written from, with the positions of the caller's own text."""
    steps: Sequence[Step]
    notes: Sequence[str]
    is_guarded: bool
    """It reads rows or values that its caller may not see, so DuckDB's messages and plans are not passed on."""


class Binder:
    def __init__(self, session: Session, mode: Mode, spool: Callable[[Provided], Spool]) -> None:
        self._session, self._mode, self._spool = session, mode, spool
        self._resolver = Resolver(session)
        self._steps: list[Step] = []
        self._notes: list[str] = []
        self._words: set[str] = set()
        self._macros: dict[tuple[str, Identity | None], tuple[str, Routine]] = {}
        self._called: set[str] = set()
        self._count = 0
        self._is_guarded = False

    def bound(self, query: Query, scope: Scope) -> Bound:
        tree = self._tree(query, Standing(scope, self._session.scope.identity), hidden=False)
        sql = query.sql if tree is query.tree else self._text(tree)
        steps = [*caller_macros(self._session.caller, scope, self._words), *self._steps]
        return Bound(sql, tree, steps, self._notes, self._is_guarded)

    def _tree(self, query: Query, standing: Standing, *, hidden: bool, outer: Sequence[Condition] = ()) -> Node:
        self._words |= gate.check(query.sql).words
        groups: dict[tuple[int, str], list[int]] = {}
        for number, (reference, relation) in enumerate(query.relations):
            groups.setdefault((id(relation), reference.path[-1]), []).append(number)
        schemas: dict[int, str] = {}
        for (_, name), numbers in groups.items():
            relation = query.relations[numbers[0]][1]
            columns = [] if isinstance(relation, Provided) else [field.name for field in relation.schema.fields]
            needs = [(*conditions(query.relations[n][0], columns, self._session.parameters), *outer) for n in numbers]
            wanted = needs[0] if len(needs) == 1 else [AnyOf(tuple(needs))]
            used = {column for n in numbers for column in self._used(query.relations[n][0], columns)}
            schemas |= dict.fromkeys(numbers, self._relation(relation, name, wanted, used, standing, hidden=hidden))
        macros = {id(node): self._callable(routine, standing) for node, routine in query.functions}
        return renamed(query, schemas, macros)

    def _used(self, reference: Reference, columns: Sequence[str]) -> Sequence[str]:
        """DuckDB takes time over each column of a view. A description has all, so that errors can suggest any."""
        return columns if self._mode == "describe" else used_columns(reference, columns)

    def _text(self, tree: Node) -> str:
        """The text that runs passes the gate too, in case it does not say what its tree said."""
        checked = gate.check(syntax.render(tree))
        calls = (syntax.path_of(node) for node in checked.calls)
        if not all(len(each.path) == 2 and each.path[0].startswith("$r") for each in checked.references) or not all(
            path[-1] in self._called or syntax.fold(path[-1]) in gate.BUILT_IN for path in calls
        ):
            raise SqlError("SQL error: it uses syntax that is not supported here. Write it in another way.")
        return checked.sql

    def _name(self, prefix: str) -> str:
        self._count += 1
        if self._count > MAX_NAMES:
            raise SqlError(f"SQL error: with its policies, it names over {MAX_NAMES:,} tables. Split it up.")
        return f"${prefix}{self._count}"

    def _relation(
        self,
        relation: Relation,
        name: str,
        wanted: Sequence[Condition],
        used: Set[str],
        standing: Standing,
        *,
        hidden: bool,
    ) -> str:
        """Defines the view, and gives the schema that it is in."""
        schema = self._name("r")
        # Binding a scan reads a file's footer, which the query does again.
        deferred = " WITH (DEFER_BINDING)" * (isinstance(relation, Table) and self._mode != "describe")
        create = f"CREATE SCHEMA {quoted(schema)}; CREATE SECURE VIEW {quoted(schema)}.{quoted(name)}{deferred} AS"
        if isinstance(relation, Provided):
            self._notes += () if hidden else relation.explain
            self._steps.append(Step(name, f"{create} FROM (", self._spool(relation), ")"))
            return schema
        entity, rules = relation.permit.entity, relation.rules
        self._is_guarded |= bool(rules) or (isinstance(relation, View) and relation.is_lent)
        filters = " AND ".join(self._call(call, relation, standing) for call in rules.filters)
        before = f"{create} SELECT {', '.join(self._columns(relation, used, standing))} FROM ("
        source: Scan | None = None
        if isinstance(relation, Table):
            source = self._scan(relation, wanted, used, hidden=hidden)
            before += "" if source else no_rows(relation.schema.fields)
        else:
            self._notes += () if hidden else [f"View {entity.full_name}{', with policies' * bool(rules)}"]
            beneath = conditions_beneath(relation, wanted)
            body = self._tree(relation.body, standing, hidden=hidden or relation.is_lent or bool(rules), outer=beneath)
            before += selected(relation, self._text(body))
        after = f") AS {_ROW}" + (f" WHERE {filters}" if filters else "")
        self._steps.append(Step("something that it uses" if hidden else str(entity), before, source, after))
        return schema

    def _scan(self, table: Table, wanted: Sequence[Condition], used: Set[str], *, hidden: bool) -> Scan | None:
        if self._mode == "describe" or self._session.is_preparing:
            return None
        calls = [*table.rules.filters, *(mask for column, mask in table.rules.masks.items() if column in used)]
        needed = {*used, *(column for call in calls for column in call.columns)}
        scan = scan_of(table, wanted, needed, self._session.check)
        if not hidden:
            # How many files a filter leaves says something about the rows that a policy hides.
            self._notes.append(
                f"Table {table.storage.table}{', with policies' if table.rules else _files(table, scan)}"
            )
        return scan if scan.files else None

    def _columns(self, relation: Table | View, used: Set[str], standing: Standing) -> Iterator[str]:
        if relation.rules.masks.keys() - {field.name for field in relation.schema.fields}:
            raise SqlError(f"Cannot read {relation.permit.entity}: a policy masks a column that it does not have.")
        for field in (field for field in relation.schema.fields if field.name in used):
            value = f"{_ROW}.{column_of(field.id)}"
            if mask := relation.rules.masks.get(field.name):
                value = f"CAST({self._call(mask, relation, standing)} AS {sql_type(field.type)})"
            yield f"{value} AS {quoted(field.name)}"

    def _call(self, call: Call, relation: Table | View, standing: Standing) -> str:
        ids: Mapping[str, int] = {field.name: field.id for field in relation.schema.fields}
        if not ids.keys() >= set(call.columns):
            raise SqlError(f"Cannot read {relation.permit.entity}: a policy needs a column that it does not have.")
        if self._lends_exemption(call, standing):
            raise ForbiddenError(
                f"Cannot read {relation.permit.entity}: one of its policies reads something on which whoever attached "
                "it is now bound. Someone who has BYPASS_POLICIES there can attach it again."
            )
        # A policy must see the whole of its mapping table, whatever binds the caller there.
        definer = replace(standing, reader=call.function.scope.identity)
        name, routine = self._macros.get((call.function.entity.id, definer.reader)) or self._routine(
            self._resolved(call, definer), standing
        )
        return call_sql(name, routine, [f"{_ROW}.{column_of(ids[column])}" for column in call.columns])

    def _lends_exemption(self, call: Call, standing: Standing) -> bool:
        """Asked at each query, since what the function reads can get a policy after the function was attached."""
        if call.attached_by == call.function.scope.identity.principal_id:
            return False
        attacher = replace(standing, reader=Identity(call.attached_by))
        return self._resolved(call, attacher).body.has_rules

    def _resolved(self, call: Call, standing: Standing) -> Routine:
        return self._session.decisions.settled(lambda: self._resolver.routine(call.function, standing))

    def _callable(self, routine: Routine, standing: Standing) -> str:
        name, defined = self._routine(routine, standing)
        if name not in self._called:
            self._called.add(name)
            self._steps.append(calling_macro(name, defined))
        return name

    def _routine(self, routine: Routine, standing: Standing) -> tuple[str, Routine]:
        function, key = routine.function, (routine.function.entity.id, routine.reader)
        if key not in self._macros:
            is_lent = function.scope.identity.principal_id != self._session.caller.id
            self._is_guarded |= is_lent and bool(routine.body.relations or routine.body.functions)
            inner = replace(standing.inside(function.entity, function.scope, standing.reader), scope=function.scope)
            tree = self._tree(routine.body, inner, hidden=True)
            [body] = tree["select_list"]
            text = self._text(tree | {"select_list": [{key: body[key] for key in body if key != "alias"}]})
            name = self._name("f")
            self._macros[key] = name, routine
            self._steps.append(body_macro(name, routine, text.removeprefix("SELECT ")))
        return self._macros[key]


def _files(table: Table, scan: Scan) -> str:
    if table.snapshot is None:
        return ": no snapshot"
    total = (table.snapshot.summary or {}).get("total-data-files", "")
    count = f"{len(scan.files)} of {total}" if total.isdecimal() else len(scan.files)
    return f": snapshot {table.snapshot.snapshot_id}, {count} data files"
