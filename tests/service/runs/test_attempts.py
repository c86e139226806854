"""A worker's bookkeeping on a real database, with jobs that end as each test says."""

import gc
from contextlib import closing
from types import SimpleNamespace

import pytest

from lakeward.batch import InputError
from lakeward.runs import attempts, history, records
from lakeward.runs.attempts import MAX_ATTEMPTS, Attempts
from lakeward.runs.job import Outcome
from lakeward.service import open_service
from lakeward.settings import Settings
from lakeward.sources.ahead import one_ahead
from lakeward.store import schema
from lakeward_catalog.errors import CommitStateUnknownError, UnavailableError


class ScriptedJob:
    def __init__(self, perform=lambda report: Outcome(rows_written=1), committed=None):
        self.perform, self.committed = perform, committed

    def settle(self, report):
        return self.committed

    def clean_up(self):
        pass


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    opened = open_service(Settings(home=tmp_path_factory.mktemp("idle")))
    with closing(opened.backend):
        yield opened


def change(idle, run_id, **columns):
    with idle.backend.database.write() as connection:
        records.change(connection, schema.runs.c.id == run_id, **columns)


def attempted(idle, job, **columns):
    with idle.backend.database.write() as connection:
        job.run_id = records.add(connection, records.NewRun("scripted", "name", "a.b", None, None)).id
    change(idle, job.run_id, **{"attempts": 0, **columns})
    Attempts(idle, "worker", {"scripted": lambda run: job}).attempt(job.run_id)
    with idle.backend.database.read() as connection:
        return records.get(connection, job.run_id)


def test_a_run_is_left_to_the_home_of_its_upload_while_that_has_a_worker(idle):
    assert attempted(idle, ScriptedJob(), home_id=idle.home.id).state == "succeeded"
    assert attempted(idle, ScriptedJob(), home_id="elsewhere").state == "queued"
    assert attempted(idle, ScriptedJob(), home_id="elsewhere", created_ms=0).attempts == 1
    with idle.backend.database.write() as connection:
        connection.execute(schema.workers.insert(), {"id": "theirs", "home_id": "elsewhere", "alive_until_ms": 2**60})
    assert attempted(idle, ScriptedJob(), home_id="elsewhere", created_ms=0).state == "queued"


def test_a_run_whose_job_cannot_be_made_fails_and_frees_its_table(idle):
    with idle.backend.database.write() as connection:
        run_id = records.add(connection, records.NewRun("unknown", "name", "a.c", None, None)).id
    Attempts(idle, "worker", {}).attempt(run_id)
    with idle.backend.database.read() as connection:
        run = records.get(connection, run_id)
    assert run.state == "failed"
    assert "failed on this run with KeyError" in run.error


def test_a_run_that_keeps_killing_its_worker_ends_as_failed(idle):
    assert attempted(idle, ScriptedJob(), attempts=MAX_ATTEMPTS - 1, started_ms=1).state == "succeeded"
    run = attempted(idle, ScriptedJob(), attempts=MAX_ATTEMPTS, started_ms=1)
    assert (run.state, run.rows_written) == ("failed", 0)
    assert f"died {MAX_ATTEMPTS} times" in run.error


@pytest.mark.parametrize("columns", [{"attempts": MAX_ATTEMPTS}, {"cancel_requested": True}])
def test_a_run_that_had_committed_succeeds_whatever_came_after(idle, columns):
    run = attempted(idle, ScriptedJob(committed=Outcome(rows_written=7)), started_ms=1, **columns)
    assert (run.state, run.rows_written) == ("succeeded", 7)


def test_an_unconfirmed_commit_is_settled_and_not_reported_as_failed(idle):
    def lose_reply(report):
        job.committed = Outcome(rows_written=7)
        raise CommitStateUnknownError("No reply.")

    job = ScriptedJob(lose_reply)
    assert attempted(idle, job).rows_written == 7


@pytest.mark.parametrize(
    ("try_seconds", "outages", "state"), [(0, 999, "failed"), (120, 9, "failed"), (3600, 3, "succeeded")]
)
def test_an_outage_is_waited_out_for_ten_minutes_however_slowly_each_try_fails(
    idle, monkeypatch, try_seconds, outages, state
):
    def perform(report):
        spent.append(try_seconds)
        if next(left, None) is not None:
            raise UnavailableError("The catalog is silent.")
        return Outcome(rows_written=1)

    spent, left = [], iter(range(outages))
    monkeypatch.setattr(attempts, "time", SimpleNamespace(sleep=spent.append, monotonic=lambda: sum(spent)))
    assert attempted(idle, ScriptedJob(perform)).state == state
    assert state == "succeeded" or 600 <= sum(spent) <= 610 + 2 * try_seconds


def test_an_ending_waits_for_the_database_and_loses_neither_an_attempt_nor_a_line(idle, monkeypatch):
    def lose_database(report):
        def refuse_once(**_):
            monkeypatch.undo()
            raise UnavailableError("The database is not available.")

        report.note("Said before the outage.")
        monkeypatch.setattr(idle.backend.database, "write", refuse_once)
        return Outcome(rows_written=7)

    run = attempted(idle, ScriptedJob(lose_database))
    assert (run.state, run.attempts, run.rows_written) == ("succeeded", 1, 7)
    with idle.backend.database.read() as connection:
        assert records.lines_of(connection, run)[0].message == "Said before the outage."


def test_a_worker_that_was_replaced_has_no_say(idle):
    def be_replaced(report):
        change(idle, job.run_id, worker_id="another")
        raise RuntimeError

    job = ScriptedJob(be_replaced)
    assert attempted(idle, job).state == "running"


def test_an_unexpected_error_shows_no_secret_anywhere(idle, capfd):
    def leak(report):
        report.scrubber.hide("".join(["hun", "ter2"]))
        raise ValueError("".join(["cannot use hun", "ter2"]))

    run = attempted(idle, ScriptedJob(leak))
    logged = capfd.readouterr().err
    assert (run.state, "ValueError" in run.error) == ("failed", True)
    assert "cannot use (hidden)" in logged
    assert "hunter2" not in logged + run.error


@pytest.mark.parametrize("patience", [None, b'{"timeout_seconds": 60}'])
def test_a_failed_run_lets_go_of_what_it_held_without_the_garbage_collector(idle, patience):
    def holding():
        try:
            yield
        finally:
            closed.append(True)

    def refuse():
        raise InputError("a bad row")

    def fail(report):
        unfinished = holding()
        next(unfinished)
        list(one_ahead(iter(refuse, None)))

    closed = []
    gc.disable()
    try:
        assert attempted(idle, ScriptedJob(fail), patience=patience).error == "a bad row"
        assert closed
    finally:
        gc.enable()


def test_only_old_finished_runs_are_forgotten(idle):
    old, recent = attempted(idle, ScriptedJob()), attempted(idle, ScriptedJob())
    change(idle, old.id, finished_ms=1)
    history.forget_old(idle)
    with idle.backend.database.read() as connection:
        assert (records.get(connection, old.id), records.lines_of(connection, old)) == (None, [])
        assert records.get(connection, recent.id)
