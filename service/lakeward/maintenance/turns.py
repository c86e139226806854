"""How maintenance commits between two of a table's runs, so that no run has to plan again and neither side starves."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import ColumnElement, delete, exists, func, select

from lakeward.batch import PassingError
from lakeward.replies import RunState
from lakeward.service import Service
from lakeward.store.schema import lane_holds, runs, workers
from lakeward.store.upsert import upsert
from lakeward_catalog.clock import now_ms

# What a death in mid-commit can cost the table's next run.
_HOLD_MS = 3000
_PATIENCE_MS = 600_000
_LOOK_SECONDS = 0.02


class BusyError(PassingError):
    pass


def running_since_ms(service: Service, lane: str, *conditions: ColumnElement[bool]) -> int | None:
    """When the run that is writing the table began, if there is one."""
    with service.backend.database.read() as connection:
        running = select(func.min(runs.c.started_ms)).where(runs.c.state == RunState.RUNNING, runs.c.lane == lane)
        since_ms: int | None = connection.scalar(running.where(*conditions))
    return since_ms


@contextmanager
def turn(service: Service, lane: str, check: Callable[[], None]) -> Iterator[None]:
    """Waits for the run that is under way. Those behind it wait for the commit alone."""
    database, began_ms, held_until_ms = service.backend.database, now_ms(), 0
    try:
        while True:
            check()
            if held_until_ms - now_ms() < _HOLD_MS * 2 // 3:
                held_until_ms = now_ms() + _HOLD_MS
                with database.write(exclusive=False) as connection:
                    upsert(connection, lane_holds, lane=lane, until_ms=held_until_ms)
            if running_since_ms(service, lane, _is_attended()) is None:
                break
            if now_ms() - began_ms > _PATIENCE_MS:
                raise BusyError("Maintenance gave way to a run that went on for ten minutes. Try again after it.")
            time.sleep(_LOOK_SECONDS)
        yield
    finally:
        with database.write(exclusive=False) as connection:
            connection.execute(delete(lane_holds).filter_by(lane=lane))
        service.bells.ring()


def _is_attended() -> ColumnElement[bool]:
    """A run whose worker has died may need the very place in which this pass waits, and plans again anyway."""
    has_worker = exists().where(workers.c.id == runs.c.worker_id, workers.c.alive_until_ms > now_ms())
    return has_worker | runs.c.lease_ms.is_not(None)
