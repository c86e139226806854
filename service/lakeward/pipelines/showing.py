"""Runnables as the API shows them. Any number of them take the same few queries."""

from collections.abc import Sequence

from sqlalchemy import func, select

from lakeward.replies import Pipeline
from lakeward.runnables import staleness
from lakeward.runnables.schema import freshness
from lakeward.runnables.stored import Stored
from lakeward.runs import history, records
from lakeward.runs.table_names import TableNames
from lakeward.store.schema import runs, schedules
from lakeward_catalog.access.authorize import Access
from lakeward_catalog.clock import now_ms
from lakeward_catalog.store import entities, schema

_ID = schema.entities.c.id
_STANDING = select(
    _ID,
    select(schedules.c.due_ms).where(schedules.c.pipeline_id == _ID).scalar_subquery().label("due_ms"),
    select(freshness.c.succeeded_ms).where(freshness.c.runnable_id == _ID).scalar_subquery().label("succeeded_ms"),
    select(func.max(runs.c.number)).where(runs.c.subject_id == _ID).scalar_subquery().label("last_number"),
)


def shown(access: Access, runnables: Sequence[Stored]) -> list[Pipeline]:
    connection, ids = access.connection, [each.entity.id for each in runnables]
    standings = {row.id: row for row in connection.execute(_STANDING.where(_ID.in_(ids)))}
    numbers = [row.last_number for row in standings.values() if row.last_number is not None]
    last_runs = {run.number: run for run in records.newest(connection, runs.c.number.in_(numbers), limit=len(numbers))}
    principal_ids = {each.details.runs_as.principal_id for each in runnables}
    names = {each.id: each.name for each in entities.matching(connection, _ID.in_(principal_ids))}
    table_names = TableNames(connection)

    def one(runnable: Stored) -> Pipeline:
        details, declared, standing = runnable.details, runnable.details.declaration, standings[runnable.entity.id]
        stale_ms, last = staleness.stale_ms(runnable, standing.succeeded_ms), last_runs.get(standing.last_number)
        return Pipeline(
            kind=details.kind,
            last_success_at=records.moment(standing.succeeded_ms) if standing.succeeded_ms else None,
            stale=stale_ms is not None and stale_ms <= now_ms(),
            name=runnable.entity.name,
            source=declared.get("source"),
            object=declared.get("object"),
            table=runnable.table,
            mode=declared.get("mode"),
            schedule=declared.get("schedule"),
            paused=details.paused,
            reload_pending=details.reload is not None,
            runs_as=names.get(details.runs_as.principal_id),
            next_run_at=records.moment(standing.due_ms) if standing.due_ms else None,
            last_run=history.shown_to(access, last, table_names) if last else None,
            declaration=declared,
        )

    # One that was deleted since it was listed has no standing.
    return [one(each) for each in runnables if each.entity.id in standings]
