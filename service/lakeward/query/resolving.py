"""Finds what each name in a query stands for, with the grants of whoever wrote that name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import TYPE_CHECKING

from lakeward.query import dialects, external, gate, syntax
from lakeward.query.errors import QueryCancelledError, QueryLimitError, SqlError, place_of, sql_error
from lakeward.query.naming import Place, places
from lakeward.query.relations import Function, Node, Query, Reference, Relation, Routine, Rules, Scope, Table, View
from lakeward.query.syntax import fold
from lakeward.query.tables import At, open_table, table_at
from lakeward_catalog.access.authorize import Access
from lakeward_catalog.access.privilege import Privilege
from lakeward_catalog.entity import ROOT, Entity, Kind
from lakeward_catalog.errors import (
    ForbiddenError,
    LakewardError,
    NoSuchTableError,
    NotFoundError,
    UnavailableError,
)
from lakeward_catalog.metadata.schema import Schema
from lakeward_catalog.metadata.table import TableMetadata
from lakeward_catalog.metadata.view import ViewMetadata
from lakeward_catalog.names import join_name
from lakeward_catalog.operations import views
from lakeward_catalog.permit import Identity, Permit
from lakeward_catalog.store import entities

if TYPE_CHECKING:
    from lakeward.query.session import Session

MAX_DEPTH = 16
MAX_NAMES = 1_000
_SPARK_NAMES = "spark.query-column-names"


class _NestingError(SqlError):
    """Passes up through views unchanged, and so names none."""


@dataclass(frozen=True)
class Standing:
    """Where in a statement a name stands."""

    scope: Scope
    reader: Identity
    """Whom policies are judged for. A view or function lends its grants, and never its exemption."""
    within: tuple[str, ...] = ()
    """The ids of the views and functions around it."""
    catalog_alias: str = ""
    """What the engine that wrote the view around it calls the view's catalog."""

    def inside(self, entity: Entity, scope: Scope, reader: Identity) -> Standing:
        if entity.id + entity.full_name in self.within:
            raise _NestingError("SQL error: a view, function or policy that it uses refers to itself. Replace that.")
        if len(self.within) >= MAX_DEPTH:
            raise _NestingError(f"SQL error: its views and functions are nested over {MAX_DEPTH} deep. Flatten them.")
        return Standing(scope, reader, (*self.within, entity.id + entity.full_name))


class Resolver:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._backend = session.service.backend
        self._names = 0

    def query(self, checked: gate.Checked, standing: Standing) -> Query:
        known: dict[tuple[tuple[str, ...], At | None], Relation] = {}
        relations = []
        for reference in checked.references:
            self._count()
            key = tuple(map(fold, reference.path)), self._at(checked, reference, standing)
            relation = known.get(key) or self._relation(checked, reference, standing, key[1])
            if isinstance(relation, Table | View):  # A provider's rows depend on the place that names them.
                known[key] = relation
            if key[1] and not isinstance(relation, Table):
                raise sql_error(checked.sql, syntax.offset_of(reference.node), "AT works only on tables.")
            relations.append((reference, relation))
        return Query(checked.sql, checked.tree, relations, self.calls(checked, standing))

    def calls(self, checked: gate.Checked, standing: Standing) -> list[tuple[Node, Routine]]:
        named = {syntax.path_of(node): node for node in reversed(checked.calls)}
        found = {path: self._function(checked, node, standing) for path, node in named.items()}
        return [(node, routine) for node in checked.calls if (routine := found[syntax.path_of(node)])]

    def routine(self, function: Function, standing: Standing) -> Routine:
        self._count()
        inner = standing.inside(function.entity, function.scope, standing.reader)
        with self._blaming(function.entity, inner):
            body = self.query(gate.expression(function.body, "a function's body"), inner)
        return Routine(function, body, standing.reader)

    def _count(self) -> None:
        self._session.check()
        self._names += 1
        if self._names > MAX_NAMES:
            raise _NestingError(f"SQL error: with its views, it names over {MAX_NAMES:,} tables. Split it up.")

    def _relation(self, checked: gate.Checked, reference: Reference, standing: Standing, at: At | None) -> Relation:
        scope, path = standing.scope, reference.path
        if len(path) > 2 and fold(path[0]) == fold(standing.catalog_alias):
            path = (scope.catalog, *path[1:])
        if len(path) == 3 and fold(path[1]) == "information_schema":
            scope, path = replace(scope, catalog=path[0]), path[1:]
        elif len(path) == 1 and len(scope.namespace) == 1 and fold(scope.namespace[0]) == "information_schema":
            path = (*scope.namespace, *path)
        if len(path) > 1 and (provider := self._session.extensions.providers.get(fold(path[0]))):
            provided = provider(self._session, scope, replace(reference, path=path))
            if provided.entity:
                self._session.job.touch(provided.entity)
            return provided
        for place in places(scope, path) if path else ():
            if found := self._stored(place, standing, at):
                return found
        words, _ = place_of(checked.sql, syntax.offset_of(reference.node))
        advice = "Check the name, and that you have been granted SELECT on it"
        if len(path) < 2 and not scope.namespace:
            advice = "Write it as namespace.table"
        raise NoSuchTableError(f"SQL error{words}: table or view {join_name(path)[:300]} does not exist. {advice}.")

    def _stored(self, place: Place, standing: Standing, at: At | None) -> Table | View | None:
        for kind in (Kind.TABLE, Kind.VIEW):
            permit, defined = self._session.decisions.ask(standing.scope.identity, partial(self._allowed, place, kind))
            if permit is None:
                continue
            if defined:
                return self._view(permit, *defined, standing)
            if not external.is_external(permit.entity.catalog):
                return self._ruled(open_table(self._session, permit, at), standing)
            with suppress(NotFoundError):
                if kind == Kind.TABLE:
                    return self._ruled(table_at(permit, *external.load_table(self._backend, permit), at), standing)
                return self._view(permit, external.load_view(self._backend, permit), standing.scope.identity, standing)
        return None

    def _allowed(
        self, place: Place, kind: str, access: Access
    ) -> tuple[Permit | None, tuple[ViewMetadata, Identity] | None]:
        """For a view of ours, also its definition and whom that runs as."""
        entity = self._lookup(access, place, kind)
        permit = access.require_query(entity) if entity else None
        if permit and kind == Kind.VIEW and not external.is_external(permit.entity.catalog):
            metadata, definer = views.definition(self._backend, access, permit)
            return permit, (metadata, definer.caller.identity)
        return permit, None

    def _lookup(self, access: Access, place: Place, kind: str) -> Entity | None:
        catalog_name, levels, name = place
        try:
            catalog = access.catalog(catalog_name)
        except NotFoundError:
            return None
        if external.is_external(catalog):
            return external.lookup(access, catalog, (*levels, name), kind)
        return access.lookup(catalog, levels, name, kind)

    def _ruled(self, table: Table, standing: Standing) -> Table:
        if self._session.is_preparing:  # No row is read, and no policy changes a column's name or type.
            return table
        return replace(table, rules=self._rules(table.permit, table.metadata, table.schema, standing))

    def _view(self, permit: Permit, metadata: ViewMetadata, rights: Identity, standing: Standing) -> View:
        entity, version = permit.entity, metadata.current_version
        schema = next(each for each in metadata.schemas if each.schema_id == version.schema_id)
        rules = self._rules(permit, metadata, schema, standing)
        scope = Scope(rights, self._catalog_of(entity, version.default_catalog), version.default_namespace)
        inner = replace(standing.inside(entity, scope, standing.reader), catalog_alias=version.default_catalog or "")
        with self._blaming(entity, inner):
            checked = gate.check(dialects.definition_of(version))
            if checked.parameters:
                raise SqlError("a view cannot have parameters.")
            body = self.query(checked, inner)
        names = metadata.properties.get(_SPARK_NAMES, "") if "spark" in version.dialects else ""
        return View(
            permit,
            version.version_id,
            schema,
            body,
            rules,
            is_lent=rights.principal_id != self._session.caller.id,
            is_translated=not dialects.is_own(version),
            body_names=tuple(names.split(",")) if names else (),
        )

    def _catalog_of(self, view: Entity, default: str | None) -> str:
        """Another engine knows a catalog by a name of its own choosing, which then means the view's catalog."""
        if not default or external.is_external(view.catalog):
            return view.catalog.name
        with self._backend.database.read() as connection:
            return (entities.find(connection, ROOT, Kind.CATALOG, default) or view.catalog).name

    def _rules(self, permit: Permit, metadata: TableMetadata | ViewMetadata, schema: Schema, at: Standing) -> Rules:
        self._session.job.touch(entity := permit.entity)
        if permit.caller.identity == at.reader and Privilege.TABLE_READ_DATA in permit.privileges:
            return Rules()  # A bound caller's permit lacks it.
        binding = partial(self._binding, entity, metadata, schema)
        return self._session.decisions.ask(at.reader, binding, is_audited=False)

    def _binding(self, entity: Entity, metadata: TableMetadata | ViewMetadata, schema: Schema, reader: Access) -> Rules:
        if not reader.is_bound(entity):
            return Rules()
        found = [rules_of(reader, entity, metadata, schema) for rules_of in self._session.extensions.rules]
        if not found:
            raise ForbiddenError(f"Cannot read {entity}: this server cannot apply its policies.")
        masks = {column: call for rules in found for column, call in rules.masks.items()}
        return Rules(tuple(call for rules in found for call in rules.filters), masks)

    def _function(self, checked: gate.Checked, node: Node, standing: Standing) -> Routine | None:
        """None for a built-in function that is called on a column, as in `name.lower()`."""
        path = syntax.path_of(node) or ("",)
        called = partial(self._called, standing.scope, path)
        if function := self._session.decisions.ask(standing.scope.identity, called):
            if standing.within and fold(path[-1]) in gate.BUILT_IN:
                # Anyone who may make a namespace could otherwise take over `email.left(1)` in someone else's mask.
                raise SqlError(f"{join_name(path)} may be {function.entity} or a built-in one. Rename that function.")
            return self.routine(function, standing)
        if fold(path[-1]) in gate.BUILT_IN:
            return None
        near = get_close_matches(fold(path[-1])[:100], gate.BUILT_IN, 1, 0.75) if len(path) == 1 else []
        cause = f"the function {join_name(path)[:300]} does not exist, or is not allowed."
        raise sql_error(checked.sql, syntax.offset_of(node), cause + (f" Did you mean {near[0]}?" if near else ""))

    def _called(self, scope: Scope, path: tuple[str, ...], access: Access) -> Function | None:
        return next(filter(None, (find(access, scope, path) for find in self._session.extensions.functions)), None)

    def _at(self, checked: gate.Checked, reference: Reference, standing: Standing) -> At | None:
        if not (clause := reference.node.get("at_clause")):
            return None
        is_time, given = clause["unit"].upper() == "TIMESTAMP", syntax.render_expression(clause["expr"])
        asked = gate.check(f"SELECT epoch_ms(({given})::TIMESTAMPTZ)" if is_time else f"SELECT ({given})::VARCHAR")
        if asked.parameters and self._session.is_preparing:
            return None
        value = None
        if not asked.references and not asked.calls:
            with suppress(SqlError):
                value = self._session.value_of(Query(asked.sql, asked.tree), standing.scope)
        if value is None:
            cause = "AT needs a constant, as in AT (TIMESTAMP => '2027-01-01 00:00:00') or AT (VERSION => 'a_tag')."
            raise sql_error(checked.sql, syntax.offset_of(reference.node), cause)
        return At(time_ms=value) if is_time else At(version=value)

    @contextmanager
    def _blaming(self, entity: Entity, inner: Standing) -> Iterator[None]:
        """What is under someone else's view or function is not the caller's to know."""
        try:
            yield
        except (_NestingError, QueryLimitError, QueryCancelledError, UnavailableError):
            raise
        except LakewardError as error:
            if inner.scope.identity.principal_id == self._session.caller.id:
                kind = ForbiddenError if isinstance(error, ForbiddenError) else SqlError
                raise kind(f"Cannot use {entity}: {error}") from None
            raise ForbiddenError(
                f"Cannot use {entity}: its definition no longer works, or its owner may no longer read what is under "
                "it. Its owner can run it to see why."
            ) from None
