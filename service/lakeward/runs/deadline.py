"""Ends a run that takes too long, even one that is stuck in a call which nothing can interrupt."""

import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait

from lakeward.runs.job import Outcome, Report

_GRACE_SECONDS = 1


def within(seconds: int | None, report: Report, work: Callable[[], Outcome]) -> Outcome:
    """Work that does not stop when it is told is left behind, where `Report.begin_commit` keeps it from writing."""
    if seconds is None:
        return _holding_nothing_after(work)
    outcome: Future[Outcome] = Future()

    def perform() -> None:
        try:
            outcome.set_result(_holding_nothing_after(work))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=perform, name="timed run", daemon=True).start()
    if not wait([outcome], seconds).done and report.time_out(seconds):
        wait([outcome], _GRACE_SECONDS)
        if not outcome.done() or outcome.exception():
            report.check()
    return outcome.result()


def _holding_nothing_after(work: Callable[[], Outcome]) -> Outcome:
    """An error that has crossed a thread is in a cycle with its future, and its frames hold rows and processes."""
    try:
        return work()
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise
