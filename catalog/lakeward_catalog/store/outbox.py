"""Changes, recorded in their own transaction for whatever must follow them."""

from collections.abc import Callable, Sequence
from typing import Literal
from uuid import uuid4

import msgspec
from sqlalchemy import Connection, delete, insert, select

from lakeward_catalog.clock import now_ms
from lakeward_catalog.entity import Entity, Kind
from lakeward_catalog.permit import Permit
from lakeward_catalog.store.prepared import Prepared
from lakeward_catalog.store.schema import outbox

_INSERT = Prepared(insert(outbox).inline(), ["event"])

Happened = Literal[
    "created", "updated", "committed", "renamed", "dropped", "restored", "unregistered", "attached", "detached",
    "granted", "revoked", "assigned", "unassigned", "linked", "unlinked",
]  # fmt: skip


class Event(msgspec.Struct, frozen=True, rename="kebab"):
    id: str
    type: str
    """The entity's kind and what happened to it, as in `table.committed`."""
    at_ms: int
    principal: str
    entity_id: str
    catalog: str
    """Empty for what is in no catalog, such as a principal."""
    namespace: tuple[str, ...]
    name: str
    data: dict[str, str]


Consumer = Callable[[Connection, Sequence[Event]], None]
"""Turns events, oldest first, into rows of its own, in the transaction that takes them. It does no other I/O."""


def announce(connection: Connection, permit: Permit, entity: Entity, happened: Happened, **data: str) -> None:
    if entity.guardian:
        return
    event = Event(
        id=str(uuid4()),
        type=f"{entity.kind.replace(' ', '-')}.{happened}",
        at_ms=now_ms(),
        principal=permit.caller.name,
        entity_id=entity.id,
        catalog=next((link.name for link in entity.chain if link.kind == Kind.CATALOG), ""),
        namespace=entity.namespace,
        name=entity.name,
        data={name.replace("_", "-"): value for name, value in data.items()},
    )
    _INSERT.change(connection, {"event": msgspec.json.encode(event)})


def has_events(connection: Connection) -> bool:
    return connection.execute(select(outbox.c.id).limit(1)).first() is not None


def waiting_events(connection: Connection, limit: int | None = None) -> list[Event]:
    """Newest first, for a reader that cannot wait for a consumer.

    Read these before a consumer's rows: one that leaves meanwhile has been followed.
    """
    newest = select(outbox.c.event).order_by(outbox.c.id.desc()).limit(limit)
    return [msgspec.json.decode(event, type=Event) for event in connection.scalars(newest)]


def take_events(connection: Connection, limit: int) -> list[Event]:
    """Removes the oldest events. Rows are taken, not read past, since ids can become visible out of order."""
    oldest = select(outbox.c.id).order_by(outbox.c.id).limit(limit)
    rows = connection.execute(delete(outbox).where(outbox.c.id.in_(oldest)).returning(outbox)).all()
    return [msgspec.json.decode(row.event, type=Event) for row in sorted(rows, key=lambda row: row.id)]
