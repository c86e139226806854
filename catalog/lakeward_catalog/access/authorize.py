"""The one place that decides what a caller may see and do, and so the only maker of a Permit."""

import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from sqlalchemy import Connection

from lakeward_catalog.access.audit import Entry, Outcome
from lakeward_catalog.access.implications import ALL, UNFILTERED, WRITING, describing, implied, revealing
from lakeward_catalog.access.inheritance import Position, granted_at
from lakeward_catalog.access.privilege import Privilege
from lakeward_catalog.entity import ROOT, Entity, Kind, split_companion
from lakeward_catalog.errors import (
    ForbiddenError,
    NoSuchCatalogError,
    NoSuchFunctionError,
    NoSuchNamespaceError,
    NoSuchPolicyError,
    NoSuchTableError,
    NoSuchViewError,
    NotFoundError,
)
from lakeward_catalog.permit import Caller, Permit
from lakeward_catalog.store import entities, grants
from lakeward_catalog.store.data_policies import has_policies
from lakeward_catalog.store.entities import EVERYTHING, Page
from lakeward_catalog.store.known import NOTHING_KNOWN, Known, Value

_MISSING: dict[str, type[NotFoundError]] = {
    Kind.CATALOG: NoSuchCatalogError,
    Kind.NAMESPACE: NoSuchNamespaceError,
    Kind.TABLE: NoSuchTableError,
    Kind.VIEW: NoSuchViewError,
    Kind.FUNCTION: NoSuchFunctionError,
    Kind.GENERIC_TABLE: NoSuchTableError,
    Kind.POLICY: NoSuchPolicyError,
}
_CONTAINERS = (Kind.CATALOG, Kind.NAMESPACE)
_READING = implied([Privilege.TABLE_READ_DATA])


def missing(kind: str, *name: str) -> NotFoundError:
    return _MISSING.get(kind, NotFoundError)(f"{kind.capitalize()} does not exist: {'.'.join(name)}")


def gone(entity: Entity) -> NotFoundError:
    """For an entity that was dropped while the request was under way."""
    return missing(entity.kind, entity.name_in_catalog)


class Access:
    """One caller's view of the entity tree, for the length of one request.

    What the caller may not see is reported exactly as what does not exist.
    """

    def __init__(self, connection: Connection, caller: Caller, action: str, known: Known = NOTHING_KNOWN) -> None:
        self.connection = connection
        self.caller = caller
        self.action = action
        self.known = known
        self._entries: dict[str, Entry] = {}
        self._detail = ""
        self._granted: dict[str, frozenset[Privilege]] = {}
        self._bound: dict[str, bool] = {}

    def catalog(self, name: str) -> Entity:
        """A catalog's name is no secret: every client must be able to ask for its configuration."""
        return self.existing(ROOT, Kind.CATALOG, name)

    def existing(self, parent: Entity, kind: str, name: str) -> Entity:
        """Finds an entity whose name is no secret."""
        entity = self._child(parent, kind, name)
        if entity is None:
            raise missing(kind, name)
        return entity

    def namespace(self, catalog: Entity, levels: Sequence[str]) -> Entity:
        """No levels name the catalog itself."""
        return self.find(catalog, levels[:-1], levels[-1], Kind.NAMESPACE) if levels else catalog

    def find(self, catalog: Entity, levels: Sequence[str], name: str, kind: str = Kind.TABLE) -> Entity:
        """Finds a table, a view or anything else that lives in a namespace."""
        return self.seen(self._member(catalog, levels, name, kind), kind, *levels, name)

    def lookup(self, catalog: Entity, levels: Sequence[str], name: str, kind: str = Kind.TABLE) -> Entity | None:
        """Like `find`, for a caller that has something else to try."""
        entity = self._member(catalog, levels, name, kind)
        return entity if entity and self.can_see(entity) else None

    def top_level(self, kind: str, name: str) -> Entity:
        """Finds one of the service's own objects, such as a source."""
        return self.seen(entities.find(self.connection, ROOT, kind, name), kind, name)

    def children(self, parent: Entity, kind: str, page: Page = EVERYTHING) -> list[Entity]:
        """Those that the caller may see."""
        self._record(parent, Outcome.ALLOWED)
        if self._inherited(parent) & revealing(kind):
            return entities.children(self.connection, parent, kind, page=page)
        shown = grants.leading_to_grants(self.connection, self.caller.grantee_ids, parent, self.known)
        return entities.children_among(self.connection, parent, kind, shown, page)

    def privileges(self, entity: Entity) -> frozenset[Privilege]:
        return self.granted(entity) - UNFILTERED if self.is_bound(entity) else self.granted(entity)

    def granted(self, entity: Entity) -> frozenset[Privilege]:
        """Before a policy takes any away. These count only where the policy is then applied."""
        if entity.id not in self._granted:
            held = self._work_out(entity)
            self._granted[entity.id] = held - WRITING if entity.read_only else held
        return self._granted[entity.id]

    def is_bound(self, entity: Entity) -> bool:
        """Whether a row or column policy on a table or view applies to the caller."""
        if entity.kind not in (Kind.TABLE, Kind.VIEW) or Privilege.BYPASS_POLICIES in self.granted(entity):
            return False
        if entity.id not in self._bound:
            self._bound[entity.id] = self._recall_at(
                "has policies", entity, entity.owner_id, lambda _: has_policies(self.connection, entity.id)
            )
        return self._bound[entity.id]

    def is_bound_at(self, catalog: str, levels: Sequence[str], name: str) -> bool:
        """The same for a table that a record names, whether or not the caller can see it."""
        found = None if self.caller.is_admin else entities.find(self.connection, ROOT, Kind.CATALOG, catalog)
        table = found and self._member(found, levels, name, Kind.TABLE)
        return bool(table and self.is_bound(table))

    def can_see(self, entity: Entity) -> bool:
        if self.granted(entity) & revealing(entity.kind):
            return True
        if entity.guardian:
            return False
        if grants.privileges_on(self.connection, self.caller.grantee_ids, [entity.id]):
            return True
        return entity.kind in _CONTAINERS and bool(
            grants.leading_to_grants(self.connection, self.caller.grantee_ids, entity, self.known)
        )

    def can_describe(self, entity: Entity) -> bool:
        """Whether the caller may know its columns, notes and lineage. A policy hides values, and none of those."""
        return describing(entity.kind) in self.granted(entity)

    def require(self, privilege: Privilege, entity: Entity, *, or_else: Privilege | None = None) -> Permit:
        held = self._usable(entity)
        if privilege not in held and or_else not in held:
            if entity.read_only and privilege in WRITING:
                self.refuse(
                    entity, f"cannot change {entity}: it is read-only until `lakeward import polaris --cutover`"
                )
            if privilege in self.privileges(entity):
                self.refuse(entity, f"has a token that was not made for {privilege} on {entity}")
            if privilege in self.granted(entity):
                self.refuse(
                    entity,
                    f"is bound by a row or column policy on {entity}, and can only read it through SQL: use "
                    "`lakeward sql` or Flight SQL. Its owner or ADMIN can grant BYPASS_POLICIES",
                )
            self.refuse(entity, f"lacks {privilege} on {entity}. Its owner or ADMIN can grant that")
        return self._permit(entity)

    def require_query(self, entity: Entity) -> Permit:
        """For Lakeward's own SQL alone, which applies the policies. The permit of a bound caller opens no files."""
        if Privilege.TABLE_READ_DATA not in self.granted(entity):
            self.refuse(entity, f"lacks SELECT on {entity}. Its owner or ADMIN can grant that")
        return self._permit(entity)

    def require_admin(self, entity: Entity, to: str) -> Permit:
        if not self.caller.is_admin:
            self.refuse(entity, f"needs the role ADMIN to {to}")
        return self._permit(entity)

    def require_sight(self, entity: Entity) -> Permit:
        """For what anyone who can see an entity may do."""
        if entity.id != self.caller.id and entity.kind not in (Kind.ROOT, Kind.CATALOG) and not self.can_see(entity):
            self.refuse(entity, f"has no privilege on {entity}")
        return self._permit(entity)

    def narrow(self, permit: Permit, entity: Entity) -> Permit:
        """From a permit on a parent to the child that it was needed for, which the audit log then names."""
        assert permit.entity.id in (link.id for link in entity.chain)
        self._entries.pop(permit.entity.id, None)
        self._record(entity, Outcome.ALLOWED)
        return Permit(self.caller, entity, permit.privileges)

    def refuse(self, entity: Entity, reason: str) -> NoReturn:
        self._record(entity, Outcome.DENIED, reason)
        raise ForbiddenError(f"Principal {self.caller.name} {reason}.")

    def note(self, detail: str) -> None:
        """Says in the audit log what was done, where the action and its object do not."""
        self._detail = detail

    def take_back(self) -> None:
        """For work that was rolled back and is about to be done again, which the audit log then has once."""
        self._entries.clear()

    def entries(self, *, failed: bool = False) -> list[Entry]:
        """For the audit log: the refusal if there was one, and otherwise each entity that was acted on."""
        denied = [entry for entry in self._entries.values() if entry.outcome == Outcome.DENIED]
        outcome = Outcome.FAILED if failed else Outcome.ALLOWED
        return denied or [entry._replace(outcome=outcome, detail=self._detail) for entry in self._entries.values()]

    def _permit(self, entity: Entity) -> Permit:
        self._record(entity, Outcome.ALLOWED)
        return Permit(self.caller, entity, self._usable(entity))

    def _usable(self, entity: Entity) -> frozenset[Privilege]:
        """Those of the caller's privileges that its token reaches."""
        if (only_reads := self.caller.identity.only_reads) is None:
            return self.privileges(entity)
        return self.privileges(entity) & _READING if entity.id in only_reads else frozenset()

    def _record(self, entity: Entity, outcome: Outcome, detail: str = "") -> None:
        self._entries[entity.id] = Entry(self.caller.name, self.action, entity.kind, entity.full_name, outcome, detail)

    def seen(self, entity: Entity | None, kind: str, *name: str) -> Entity:
        if entity and self.can_see(entity):
            return entity
        if entity:
            self._record(entity, Outcome.DENIED, "has no privilege on it")
        raise missing(kind, *name)

    def _walk(self, catalog: Entity, levels: Sequence[str]) -> Entity | None:
        found: Entity | None = catalog
        for level in levels:
            found = found and self._child(found, Kind.NAMESPACE, level)
        return found

    def _member(self, catalog: Entity, levels: Sequence[str], name: str, kind: str) -> Entity | None:
        found = self._walk(catalog, levels)
        if kind == Kind.NAMESPACE:  # Remembered only as a step on the way: its properties do not move the epoch.
            return found and entities.find(self.connection, found, kind, name)
        for part in split_companion(name) if kind == Kind.TABLE else (name,):
            if part is not None:
                found = found and self._child(found, kind, part)
        return found

    def _child(self, parent: Entity, kind: str, name: str) -> Entity | None:
        known = self.known if kind in entities.REMEMBERED else NOTHING_KNOWN
        return known.recall(
            ("child", parent.id, kind, name), lambda: entities.find(self.connection, parent, kind, name), _bytes_of
        )

    def _work_out(self, entity: Entity) -> frozenset[Privilege]:
        if guardian := entity.guardian:
            held = self.privileges(guardian)
            keeps = self.caller.identity.worker and Privilege.TABLE_WRITE_DATA in held
            return ALL if keeps or Privilege.OWNERSHIP in held else frozenset()
        return self._inherited(entity, entity.owner_id)

    def _inherited(self, entity: Entity, owner_id: str | None = None) -> frozenset[Privilege]:
        """Without an owner, only what is granted on an entity or above it, which reaches its children."""
        return self._recall_at(
            "granted", entity, owner_id, lambda position: granted_at(self.connection, self.caller, [position])[0]
        )

    def _recall_at(self, fact: str, entity: Entity, owner_id: str | None, read: Callable[[Position], Value]) -> Value:
        position = Position(tuple([link.id for link in entity.chain]), owner_id)
        return self.known.recall(
            (fact, self.caller.grantee_ids, position),
            lambda: read(position),
            lambda value: sys.getsizeof(value) + sum(map(len, position.chain)),
        )


def _bytes_of(entity: Entity | None) -> int:
    texts = (entity.details, *entity.properties, *entity.properties.values()) if entity else ()
    return sum(map(sys.getsizeof, texts))
