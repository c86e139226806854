"""Follows the tables of runs through renames."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from sqlalchemy import Connection, or_, select, update

from lakeward.runs.records import MAX_LANE_BYTES, Record, lane_of, lane_prefix
from lakeward.runs.schema import table_names
from lakeward.store.upsert import upsert
from lakeward_catalog.entity import Entity
from lakeward_catalog.store import entities, schema
from lakeward_catalog.store.outbox import Event, waiting_events

_NAMED = ("table.created", "table.renamed", "table.restored")


def follow(connection: Connection, events: Sequence[Event]) -> None:
    for event in (each for each in events if each.type in _NAMED):
        present = update(table_names).filter_by(table_id=event.entity_id, left_ms=None)
        connection.execute(present.values(left_ms=event.at_ms))
        lane = _lane_in(event)
        if len(lane.encode()) <= MAX_LANE_BYTES and entities.get(connection, event.entity_id):
            upsert(connection, table_names, table_id=event.entity_id, lane=lane, left_ms=None)


class TableNames:
    """For one request, which reads the outbox at most once however many runs it shows."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def tables_of(self, run: Record) -> list[Entity]:
        """Each table that has had the run's name for it since the run was asked for, dropped or not."""
        lane, ids = lane_of(run.table_name), schema.entities.c.id
        since = or_(table_names.c.left_ms.is_(None), table_names.c.left_ms >= run.created_ms)
        named = select(table_names.c.table_id).where(table_names.c.lane == lane, since)
        return entities.matching(self._connection, ids.in_(named) | ids.in_(self._unfollowed[lane]))

    @cached_property
    def _unfollowed(self) -> defaultdict[str, set[str]]:
        by_lane = defaultdict(set)
        for event in waiting_events(self._connection):
            if event.type in _NAMED:
                by_lane[_lane_in(event)].add(event.entity_id)
        return by_lane


def _lane_in(event: Event) -> str:
    return lane_prefix([event.catalog, *event.namespace, event.name])
