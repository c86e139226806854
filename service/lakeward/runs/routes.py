"""Routes that watch and cancel runs."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy import func
from starlette.concurrency import run_in_threadpool

from lakeward.replies import UNFINISHED, Run, RunState
from lakeward.runs import history, records
from lakeward.runs.table_names import TableNames
from lakeward.service import Serving
from lakeward.store.schema import runs
from lakeward_catalog.access.privilege import Privilege
from lakeward_catalog.entity import ROOT, printable
from lakeward_catalog.errors import ConflictError
from lakeward_catalog.rest.call import Calling
from lakeward_catalog.rest.envelope import json_response, no_content
from lakeward_catalog.store import entities

router = APIRouter(prefix="/api/v1/runs", tags=["runs"])

_LOOK_AGAIN_SECONDS = 0.25


class RunSearch(BaseModel, extra="forbid"):
    name: str | None = Field(None, description="Of a pipeline, a block of pipelines or a loaded file.")
    table: str | None = None
    state: RunState | None = None
    before: str | None = Field(None, description="The id of the last run of the page before.")
    limit: int = Field(20, ge=1, le=10_000)


@router.get("")
def list_runs(call: Calling, search: Annotated[RunSearch, Query()]) -> Response:
    """Newest first."""
    wanted = [runs.c.state == search.state] if search.state else []
    if search.table:
        wanted.append(runs.c.lane.in_([records.lane_of(search.table), records.lane_beside(search.table)]))
    if search.name:
        name = printable(search.name)
        in_block = runs.c.subject_id.is_not(None) & runs.c.name.istartswith(f"{name}.", autoescape=True)
        wanted.append((func.lower(runs.c.name) == func.lower(name)) | in_block)
    with call.reading() as access:
        if search.before:
            wanted.append(runs.c.number < history.find(access, search.before).number)
        found = records.newest(access.connection, history.visible(access), *wanted, limit=search.limit)
        names = TableNames(access.connection)
        return json_response({"runs": [history.shown_to(access, run, names) for run in found]})


@router.get("/{run_id}")
async def get_run(
    call: Calling, service: Serving, run_id: str, wait_seconds: Annotated[float, Query(ge=0, le=60)] = 0
) -> Response:
    """Answers as soon as the run has finished, or after `wait_seconds`."""

    def look() -> Run:
        with call.checking() as access:
            return history.shown_to(access, history.find(access, run_id))

    deadline = time.monotonic() + wait_seconds
    while True:
        ring = service.bells.next_ring()
        run = await run_in_threadpool(look)
        left_seconds = deadline - time.monotonic()
        if run.is_finished or left_seconds <= 0 or service.bells.is_closing:
            return json_response(run)
        with suppress(TimeoutError):
            await asyncio.wait_for(ring.wait(), min(left_seconds, _LOOK_AGAIN_SECONDS))


@router.get("/{run_id}/logs")
def get_run_logs(call: Calling, run_id: str) -> Response:
    with call.reading() as access:
        return json_response({"lines": history.lines_for(access, history.find(access, run_id))})


@router.post("/{run_id}/cancel")
def cancel_run(call: Calling, service: Serving, run_id: str) -> Response:
    """A run that has read all of its rows goes on to commit them."""
    with call.changing() as access:
        run = history.find(access, run_id)
        access.note(f"run {run.id}")
        if run.principal_id == access.caller.id:
            access.require_sight(ROOT)
        elif subject := run.subject_id and entities.get(access.connection, run.subject_id):
            access.require(Privilege.WRITE, subject)
        else:
            access.require_admin(ROOT, "cancel another principal's run")
        if run.state not in UNFINISHED:
            raise ConflictError(f"Cannot cancel run {run.id}: it has already ended as {run.state}.")
        records.cancel(access.connection, runs.c.id == run.id)
        shown = history.shown_to(access, history.find(access, run_id))
    if shown.is_finished:
        (service.home.uploads / run.id).unlink(missing_ok=True)
    service.bells.ring()
    return json_response(shown)


@router.post("/{run_id}/acknowledge")
def acknowledge_run(call: Calling, run_id: str) -> Response:
    """Says that a load's result reached its user. From then on, the same file is a new load."""
    with call.changing() as access:
        run, is_own = history.find(access, run_id), runs.c.principal_id == access.caller.id
        records.change(access.connection, runs.c.id == run.id, is_own, ~records.IS_UNFINISHED, receipt=None)
    return no_content()
