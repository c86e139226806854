"""Who may see which runs, and how long they are kept."""

from msgspec.structs import replace
from sqlalchemy import ColumnElement, or_, true

from lakeward.replies import LogLine, Run
from lakeward.runs import records
from lakeward.runs.records import Record
from lakeward.runs.table_names import TableNames
from lakeward.service import PIPELINE, Service
from lakeward.store.schema import runs
from lakeward_catalog.access.authorize import Access
from lakeward_catalog.access.privilege import Privilege
from lakeward_catalog.clock import now_ms
from lakeward_catalog.entity import ROOT, State
from lakeward_catalog.errors import ForbiddenError, NotFoundError
from lakeward_catalog.names import split_table_name
from lakeward_catalog.store import entities, grants
from lakeward_catalog.store.retention import forget

_DAY_MS = 24 * 3600 * 1000
_FORGOTTEN_AT_ONCE = 500
_WITHHELD = "You are bound by a row or column policy on {}, and a run's {} can quote its rows. Ask the table's owner."


def visible(access: Access) -> ColumnElement[bool]:
    """One's own runs, those of pipelines that one can see, and those on tables under a VIEW_JOB_HISTORY grant."""
    if Privilege.VIEW_JOB_HISTORY in access.privileges(ROOT):
        return true()
    lanes = [
        records.lane_prefix(link.name for link in held.securable.chain[1:])
        for held in grants.find_grants(
            access.connection, grantee_ids=access.caller.grantee_ids, privileges=[Privilege.VIEW_JOB_HISTORY]
        )
        if held.securable.state == State.LIVE
    ]
    return or_(
        runs.c.principal_id == access.caller.id,
        runs.c.subject_id.in_([pipeline.id for pipeline in access.children(ROOT, PIPELINE)]),
        *(entities.starts_with(runs.c.lane, lane) for lane in lanes),
    )


def find(access: Access, run_id: str) -> Record:
    run = records.get(access.connection, run_id)
    if run and (
        run.principal_id == access.caller.id or records.newest(access.connection, runs.c.id == run.id, visible(access))
    ):
        return run
    raise NotFoundError(f"Run does not exist: {run_id}. `lakeward runs list` shows the recent ones.")


def shown_to(access: Access, run: Record, names: TableNames | None = None) -> Run:
    """The runs of a list share `names`."""
    shown = records.shown(run)
    if (shown.error or shown.cursor_before or shown.cursor_after) and _is_bound(access, run, names):
        error = shown.error and _WITHHELD.format(run.table_name, "error")
        return replace(shown, error=error, cursor_before=None, cursor_after=None)
    return shown


def lines_for(access: Access, run: Record) -> list[LogLine]:
    if _is_bound(access, run):
        raise ForbiddenError(_WITHHELD.format(run.table_name, "log"))
    return records.lines_of(access.connection, run)


def _is_bound(access: Access, run: Record, names: TableNames | None = None) -> bool:
    if access.caller.is_admin:
        return False
    # Names are followed a moment after they change, so the present one is looked up too.
    is_bound_now = access.is_bound_at(*split_table_name(run.table_name))
    return is_bound_now or any(map(access.is_bound, (names or TableNames(access.connection)).tables_of(run)))


def forget_old(service: Service) -> None:
    oldest_ms = now_ms() - service.settings.run_history_days * _DAY_MS
    forget(service.backend.database, runs.c.number, runs.c.finished_ms < oldest_ms, _FORGOTTEN_AT_ONCE)
