"""Brings the index up to the datasets that are due. Any number of processes may do so at once."""

import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import structlog
from sqlalchemy import exists, select

from lakeward.discovery import index, notes, queue
from lakeward.discovery.datasets import Shape, shape_at
from lakeward.discovery.documents import Document, document_of
from lakeward.discovery.schema import unindexed
from lakeward_catalog.entity import COMPANION_SUFFIXES, Entity, State
from lakeward_catalog.errors import LakewardError
from lakeward_catalog.operations.backend import Backend
from lakeward_catalog.operations.janitor import Chore
from lakeward_catalog.store import entities, schema
from lakeward_catalog.store.outbox import Event, waiting_events
from lakeward_catalog.store.pointers import Pointer

# The write lock is held for one batch, and commits wait for it.
_BATCH = 100
_SWEEP_SECONDS = 600
_PATIENCE_SECONDS = 3
_CHORE_SECONDS = 2
_NEWEST_EVENTS = 1000
_log = structlog.get_logger()


@dataclass
class _Facts:
    entity: Entity
    pointer: Pointer | None
    stored: notes.Stored
    granted: list[tuple[str, str]]
    shape: Shape = field(default_factory=Shape)


class Indexer:
    """All of one process's indexing runs on one thread, so that a search need not wait for a store that hangs."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._database = backend, backend.database
        self._thread = ThreadPoolExecutor(1, "indexer")
        self._sweep_at = 0.0
        self._peeked: frozenset[str] = frozenset()

    @property
    def chore(self) -> Chore:
        return Chore("search index", 0.5, self._work)

    def catch_up(self) -> bool:
        """Waits a moment for the changes made so far, and returns whether the index has them all."""
        with self._database.read() as connection:
            # The outbox first: an event that leaves it meanwhile is in the queue by then.
            events = waiting_events(connection, _NEWEST_EVENTS)
            events, due = queue.concerning_search(events), queue.due(connection, 1)
        if self._sweep_at and all(event.id in self._peeked for event in events):
            if not due:
                return True
            if all(due_ms == queue.BACKLOG for _, due_ms in due.values()) and self._has_long_backlog():
                return False
        work = self._thread.submit(self._catch_up, events)
        return bool(wait([work], _PATIENCE_SECONDS).done) and work.result()

    def index_batch(self) -> list[int]:
        """Returns the times at which its datasets were due."""
        with self._database.read() as connection:
            due = queue.due(connection, _BATCH)
        if not due:
            return []
        live = self._facts(list(due))
        failed = [each.entity.id for each in live if not self._read_shape(each)]
        made = [(each, _document(each)) for each in live]
        with self._database.write() as connection:
            # Another process may have finished a row with newer facts than these.
            waiting = queue.still_waiting(connection, due)
            made = [(each, document) for each, document in made if each.entity.id in waiting]
            gone = waiting - {each.entity.id for each in live}
            index.store(connection, [(each.entity.name, document) for each, document in made], gone)
            for each, _ in made:
                notes.pin(connection, each.stored.notes, each.shape)
            queue.finish(connection, {dataset_id: mark for dataset_id, (mark, _) in due.items()}, failed)
        return [due_ms for _, due_ms in due.values()]

    def sweep(self) -> None:
        """Finds what no event has told of, such as all that was there before the index."""
        row, documents = schema.entities.c, index.documents.c
        is_missed = (
            (row.state == State.LIVE)
            & row.kind.in_(queue.DATASETS)
            & row.name.not_in(COMPANION_SUFFIXES)
            & ~exists().where(documents.dataset_id == row.id, documents.version == row.version)
            & ~exists().where(unindexed.c.dataset_id == row.id)
        )
        with self._database.read() as connection:
            missed = connection.scalars(select(row.id).where(is_missed)).all()
        for start in range(0, len(missed), 5000):
            with self._database.write() as connection:
                is_among = row.id.in_(missed[start : start + 5000])
                queue.mark_where(connection, is_among & is_missed, queue.BACKLOG)
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS

    def _work(self) -> None:
        if time.monotonic() >= self._sweep_at:
            self._thread.submit(self.sweep).result()
        until = time.monotonic() + _CHORE_SECONDS
        while len(self._thread.submit(self.index_batch).result()) == _BATCH and time.monotonic() < until:
            time.sleep(0.005)  # Lets the writers of other processes have the lock.

    def _catch_up(self, events: list[Event]) -> bool:
        if not self._sweep_at:
            self.sweep()
        if fresh := [event for event in events if event.id not in self._peeked]:
            with self._database.write() as connection:
                queue.follow(connection, fresh)
            self._peeked = frozenset(event.id for event in events)
        until = time.monotonic() + _PATIENCE_SECONDS
        while len(times := self.index_batch()) == _BATCH:
            if time.monotonic() > until or (queue.BACKLOG in times and self._has_long_backlog()):
                return False
        return True

    def _has_long_backlog(self) -> bool:
        with self._database.read() as connection:
            backlog = select(unindexed.c.due_ms).filter_by(due_ms=queue.BACKLOG)
            return connection.execute(backlog.offset(5 * _BATCH).limit(1)).first() is not None

    def _facts(self, ids: list[str]) -> list[_Facts]:
        rows, granted = schema.entities.c, defaultdict(list)
        with self._database.read() as connection:
            found = entities.matching(connection, rows.id.in_(ids))
            pointed = connection.execute(select(schema.pointers).where(schema.pointers.c.entity_id.in_(ids)))
            pointers = {row.entity_id: Pointer(*row[1:]) for row in pointed}
            for grant in connection.execute(select(schema.grants).where(schema.grants.c.securable_id.in_(ids))):
                granted[grant.securable_id].append((grant.grantee_id, grant.privilege))
            stored = notes.stored_for(connection, ids)
        live = (each for each in found if each.state == State.LIVE and not each.guardian)
        return [_Facts(each, pointers.get(each.id), stored[each.id], granted[each.id]) for each in live]

    def _read_shape(self, facts: _Facts) -> bool:
        """A dataset whose metadata cannot be read is indexed without its columns, and tried again."""
        try:
            facts.shape = shape_at(self._backend, facts.entity, facts.pointer)
        except (LakewardError, OSError) as error:
            _log.warning("cannot index columns", dataset=facts.entity.full_name, error=str(error))
            return False
        return True


def _document(facts: _Facts) -> Document:
    return document_of(facts.entity, notes.described(facts.entity, facts.shape, facts.stored), facts.granted)
