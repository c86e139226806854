"""Warm processes that each do one request at a time. DuckDB's own limits are soft, so a watcher kills the process."""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil

from lakeward import wire
from lakeward.query.errors import QueryLimitError
from lakeward.wire import Frame, receive, send
from lakeward_catalog.errors import LakewardError, UnavailableError

_WATCH_SECONDS = 0.02
_OPEN_RESULTS_PER_TURN = 8


class Budget:
    """What one statement may use, and why it must stop."""

    def __init__(self, seconds: float, megabytes: int, *, advice: str = "") -> None:
        self.seconds, self.megabytes = seconds, megabytes
        self._advice = advice
        self._deadline = time.monotonic() + seconds
        self._fault: LakewardError | None = None

    def stop(self, fault: LakewardError) -> None:
        self._fault = self._fault or fault

    @property
    def fault(self) -> LakewardError | None:
        if time.monotonic() > self._deadline:
            self.stop(self._past(f"time limit of {self.seconds:g} s", "SECONDS"))
        return self._fault

    def check(self) -> None:
        if fault := self.fault:
            raise fault

    def out_of_memory(self) -> QueryLimitError:
        return self._past(f"memory limit of {self.megabytes} MB", "MEMORY_MEGABYTES")

    def _past(self, limit: str, setting: str) -> QueryLimitError:
        advice = self._advice or f"Narrow it, or raise LAKEWARD_QUERY_{setting} on the server."
        return QueryLimitError(f"The query passed its {limit}, and was stopped. {advice}")


class _Process:
    def __init__(self, module: str, scratch: Path | None) -> None:
        self.folder = scratch / uuid4().hex if scratch else None
        self.popen, self.channel = wire.start(module, self.folder)
        self._watched = psutil.Process(self.popen.pid)

    @property
    def megabytes(self) -> float:
        with suppress(psutil.Error):
            return float(self._watched.memory_info().rss / 2**20)
        return 0

    def end(self) -> None:
        wire.end(self.popen, self.channel)
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


class Pool:
    def __init__(self, module: str, size: int, scratch: Path | None = None) -> None:
        self._module, self._size, self._scratch = module, size, scratch
        self._turns = threading.Semaphore(size)
        self._places = threading.Semaphore(size * _OPEN_RESULTS_PER_TURN)
        self._changed = threading.Condition()
        self._idle: list[_Process] = []
        self._busy: dict[_Process, Budget] = {}
        self._closed = False
        threading.Thread(target=self._watch, name=module, daemon=True).start()

    def ask(self, request: bytes, budget: Budget) -> Generator[tuple[Frame, bytes], None, None]:
        """The frames of the reply, to its last. A reader that stops before then costs the process."""
        with _held(self._places, budget), ExitStack() as turn:
            turn.enter_context(_held(self._turns, budget))
            process, is_clean = self._take(budget), False
            try:
                send(process.channel, Frame.REQUEST, request)
                while (frame := receive(process.channel))[0] == Frame.PART:
                    turn.close()  # A client that reads slowly must not keep others waiting.
                    budget.check()
                    yield frame
                is_clean = True
            except OSError:
                raise budget.fault or UnavailableError(
                    "The query's process ended unexpectedly. Try again, and check the server's memory and its log."
                ) from None
            finally:
                self._give_back(process, is_clean=is_clean)
        yield frame

    def warm(self) -> None:
        with self._changed:
            if not self._idle and not self._closed:
                self._idle.append(_Process(self._module, self._scratch))

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for process, budget in self._busy.items():
                budget.stop(_stopping())
                process.popen.kill()
            while self._idle:
                self._idle.pop().end()
            self._changed.notify()

    def _take(self, budget: Budget) -> _Process:
        with self._changed:
            if self._closed:
                raise _stopping()
            while self._idle and not _is_fit(self._idle[-1], budget):
                self._idle.pop().end()
            process = self._idle.pop() if self._idle else _Process(self._module, self._scratch)
            self._busy[process] = budget
            self._changed.notify()
        return process

    def _give_back(self, process: _Process, *, is_clean: bool) -> None:
        with self._changed:
            budget = self._busy.pop(process)
            if is_clean and not budget.fault and not self._closed and len(self._idle) < self._size:
                self._idle.append(process)
                return
        process.end()
        self.warm()

    def _watch(self) -> None:
        while not self._closed:
            time.sleep(_WATCH_SECONDS)
            with self._changed:
                self._changed.wait_for(lambda: self._busy or self._closed)
                for process, budget in self._busy.items():
                    if process.megabytes > budget.megabytes:
                        budget.stop(budget.out_of_memory())
                    if budget.fault:
                        process.popen.kill()


def remove_leftovers(scratch: Path, longest_seconds: int) -> None:
    """Of processes that were killed along with their server. They hold rows, which may since have been erased."""
    for path in scratch.iterdir():
        with suppress(OSError), ExitStack() as stack:
            age_seconds = time.time() - path.stat().st_mtime
            if not path.is_dir() and age_seconds > longest_seconds:
                path.unlink()
            elif path.is_dir() and (age_seconds > longest_seconds or any(path.iterdir())):
                stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)


def _is_fit(process: _Process, budget: Budget) -> bool:
    """Memory that an earlier query left behind must not count against this one."""
    return process.popen.poll() is None and process.megabytes < budget.megabytes / 2


def _stopping() -> UnavailableError:
    return UnavailableError("The server is stopping. Run the query again once it is back.")


@contextmanager
def _held(semaphore: threading.Semaphore, budget: Budget) -> Iterator[None]:
    budget.check()
    while not semaphore.acquire(timeout=_WATCH_SECONDS):
        budget.check()
    try:
        yield
    finally:
        semaphore.release()
