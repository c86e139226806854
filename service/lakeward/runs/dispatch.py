"""Hands runs to DBOS, which gives each to one worker, and moves the runs of a worker that has died.

Our tables are the record, and DBOS is brought into line with them. So its state may be lost or left out of a backup.
Only a table's oldest unfinished run is handed over, which keeps that table's runs in order.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import Any

import structlog
from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID
from sqlalchemy import URL, delete, event, select

from lakeward.runs import records
from lakeward.runs.attempts import Attempts
from lakeward.runs.job import JobMaker
from lakeward.service import Service
from lakeward.store.schema import workers
from lakeward.store.upsert import upsert
from lakeward_catalog.clock import now_ms

_QUEUE = "runs"
# Fixed, because DBOS recovers only the workflows of its own version, and ours hold nothing but a run's id.
_APPLICATION_VERSION = "1"
_TICK_SECONDS = 0.5
_BEATS_PER_TIMEOUT = 6
_DROPPED_SECONDS = 2
_TIDY_SECONDS = 600
_RELEASE_SECONDS = 30
_DAY_SECONDS = 86_400
_log = structlog.get_logger()


class Dispatcher:
    def __init__(
        self,
        service: Service,
        jobs: Mapping[str, JobMaker],
        chores: Sequence[Callable[[], object]],
        release_memory: Callable[[], object],
    ) -> None:
        """`jobs` has a maker for each kind of run. `chores` run on every tick."""
        self._service, self._database = service, service.backend.database
        self._bell = service.bells.hang()
        self._id = self._bell.name
        self._attempts = Attempts(service, self._id, jobs)
        self._workflow = DBOS.workflow(name="run", max_recovery_attempts=None)(_as_function(self._attempts))
        self._handed_over: set[str] = set()
        self._idle_since: dict[str, float] = {}
        on_tick = [*chores, self._recover, self._attempts.save_progress, service.backend.gate.audit.flush]
        self._due_at = {(_TICK_SECONDS, chore): 0.0 for chore in on_tick}
        self._due_at |= {(_TIDY_SECONDS, chore): 0.0 for chore in (_forget_finished, self._forget_dead)}
        self._due_at[_RELEASE_SECONDS, release_memory] = 0.0

    def work_until(self, stopping: threading.Event) -> None:
        self._limit_lock_holding()
        self._beat()
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()
        self._launch()
        while not stopping.is_set():
            _logging_failure(self._hand_over)
            for (every_seconds, chore), due_at in self._due_at.items():
                if time.monotonic() >= due_at:
                    _logging_failure(chore)
                    self._due_at[every_seconds, chore] = time.monotonic() + every_seconds
            self._bell.wait(_TICK_SECONDS)
        self._attempts.hand_back()
        self._service.backend.gate.audit.flush()

    def _limit_lock_holding(self) -> None:
        """A worker that freezes inside a transaction would otherwise hold up every other process until it woke."""

        def limit(connection: Any, _record: object) -> None:
            seconds = self._service.settings.worker_timeout_seconds
            connection.execute(f"SET idle_in_transaction_session_timeout = '{min(seconds, _DAY_SECONDS)}s'")

        if not self._database.is_sqlite:
            event.listen(self._database.engine, "connect", limit)
            self._database.engine.dispose()

    def _launch(self) -> None:
        home, url = self._service.home, self._database.url
        with home.preparing():
            if self._database.is_sqlite:
                url = URL.create("sqlite", database=str(home.queue_database))
                with closing(sqlite3.connect(home.queue_database)) as connection:
                    connection.execute("PRAGMA journal_mode=WAL")
            DBOS(
                config={
                    "name": "lakeward",
                    "system_database_url": url.render_as_string(hide_password=False),
                    "serializer": DBOSPortableJSONSerializer(),
                    "executor_id": self._id,
                    "application_version": _APPLICATION_VERSION,
                    "log_level": "WARNING",
                }
            )
            DBOS.launch()
            DBOS.register_queue(
                _QUEUE, worker_concurrency=self._service.settings.parallel_runs, polling_interval_sec=_TICK_SECONDS
            )

    def _hand_over(self) -> None:
        with self._database.read() as connection:
            heads = {f"{run.id}-{run.retries}": run for run in records.heads(connection, self._service)}
        for workflow_id, run in heads.items():
            if run.cancel_requested:
                self._attempts.cancel(run.id)
            if workflow_id not in self._handed_over:
                # Each try at a run has one workflow, so a second worker that does the same adds nothing.
                with SetWorkflowID(workflow_id):
                    DBOS.enqueue_workflow(_QUEUE, self._workflow, run.id)
        if heads.keys() != self._handed_over and heads:
            DBOS.wake_queue(_QUEUE)
        self._handed_over = set(heads)

    def _recover(self) -> None:
        if ended := self._service.bells.abandoned():
            self._bury(ended)
        if not self._handed_over:
            return
        found = DBOS.list_workflows(workflow_ids=list(self._handed_over), load_input=False, load_output=False)
        # Read second: a worker is on record before it takes a workflow.
        with self._database.read() as connection:
            alive = {self._id, *connection.scalars(select(workers.c.id).where(workers.c.alive_until_ms > now_ms()))}
        if dead := {each.executor_id or "" for each in found if each.status == "PENDING"} - alive:
            DBOS.recover_workflows(list(dead))
            DBOS.wake_queue(_QUEUE)
        # A workflow that ended and left its run unfinished, as when it reached the wrong home, is made again.
        over = [each.workflow_id for each in found if each.status not in ("PENDING", "ENQUEUED")]
        ours = [each.workflow_id for each in found if each.status == "PENDING" and each.executor_id == self._id]
        if over := over + self._dropped(ours):
            DBOS.delete_workflows(over)
        self._handed_over &= {each.workflow_id for each in found} - set(over)

    def _dropped(self, ours: Sequence[str]) -> list[str]:
        """DBOS takes a workflow to be running for ever if it could not record its end, as on a full disk."""
        now, idle = time.monotonic(), [each for each in ours if not self._attempts.has_in_hand(each.rpartition("-")[0])]
        self._idle_since = {each: self._idle_since.get(each, now) for each in idle}
        return [each for each, since in self._idle_since.items() if now - since > _DROPPED_SECONDS]

    def _bury(self, names: Collection[str]) -> None:
        """A process on this machine is known to be dead as soon as it is, with no wait for its heartbeat."""
        with self._database.write(exclusive=False) as connection:
            connection.execute(delete(workers).where(workers.c.id.in_(names)))
        for name in names:
            self._service.bells.take_down(name)

    def _keep_beating(self) -> None:
        while True:
            time.sleep(self._service.settings.worker_timeout_seconds / _BEATS_PER_TIMEOUT)
            _logging_failure(self._beat)

    def _beat(self) -> None:
        until_ms = now_ms() + self._service.settings.worker_timeout_seconds * 1000
        # Not exclusive, so that a long change elsewhere cannot make this worker look dead.
        with self._database.write(exclusive=False) as connection:
            upsert(connection, workers, id=self._id, home_id=self._service.home.id, alive_until_ms=until_ms)

    def _forget_dead(self) -> None:
        with self._database.write(exclusive=False) as connection:
            connection.execute(delete(workers).where(workers.c.alive_until_ms < now_ms()))


def _as_function(attempts: Attempts) -> Callable[[str], None]:
    def run(run_id: str) -> None:
        attempts.attempt(run_id)
        # This workflow still holds its place, so the queue is woken just after it has let go.
        threading.Timer(0.02, DBOS.wake_queue, [_QUEUE]).start()

    return run


def _forget_finished() -> None:
    finished = DBOS.list_workflows(status=["SUCCESS", "ERROR"], limit=10_000, load_input=False, load_output=False)
    if finished:
        DBOS.delete_workflows([each.workflow_id for each in finished])


def _logging_failure(chore: Callable[[], object]) -> None:
    try:
        chore()
    except Exception:
        _log.exception("a worker's chore failed, and will be tried again")
