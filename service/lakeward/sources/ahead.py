"""Overlaps waiting for the next page, parsing the last ones, and work on this one."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Full, Queue
from typing import TypeVar

T = TypeVar("T")
Parsed = TypeVar("Parsed")
_PARSERS = 2
_STOP_CHECK_SECONDS = 0.1


def one_ahead(items: Iterator[T], is_work: Callable[[T], bool] = lambda item: True) -> Iterator[T]:
    """Yields the same items and errors, while a thread makes the next one. No item may be None.

    After an item that is no work for the caller, there is nothing to overlap, and the next is made without the thread.
    """
    pool = ThreadPoolExecutor(1, thread_name_prefix="source-fetch")

    def advance() -> T | None:
        return next(items, None)

    try:
        coming: Callable[[], T | None] = pool.submit(advance).result
        while (item := coming()) is not None:
            coming = pool.submit(advance).result if is_work(item) else advance
            yield item
    finally:
        # The thread may be waiting out a rate limit, which closing its session ends.
        pool.shutdown(wait=False)


def parsed_ahead(items: Iterable[T], parse: Callable[[T], Parsed]) -> Iterator[tuple[T, Parsed]]:
    """Each item in order with its parse, which runs in a thread. That pays when it is Arrow's, and frees the GIL."""
    coming: deque[tuple[T, Future[Parsed]]] = deque()
    with ThreadPoolExecutor(_PARSERS, thread_name_prefix="source-parse") as pool:
        for item in items:
            coming.append((item, pool.submit(parse, item)))
            while len(coming) > _PARSERS or (coming and coming[0][1].done()):
                oldest, parsing = coming.popleft()
                yield oldest, parsing.result()
        yield from ((item, parsing.result()) for item, parsing in coming)


def together(streams: Iterator[Iterable[T]], threads: int) -> Iterator[T]:
    """The items of several streams at a time, each stream's in its order. The first error ends them all.

    Few items wait at any time, however long a stream is. No item may be None.
    """
    results: Queue[T | BaseException | None] = Queue(threads)
    lock, stopped = threading.Lock(), threading.Event()

    def hand_over(result: T | BaseException | None) -> bool:
        while not stopped.is_set():
            with suppress(Full):
                results.put(result, timeout=_STOP_CHECK_SECONDS)
                return True
        return False

    def take() -> Iterable[T] | None:
        with lock:
            return None if stopped.is_set() else next(streams, None)

    def work() -> None:
        try:
            while (stream := take()) is not None and all(map(hand_over, stream)):
                pass
        except BaseException as error:
            hand_over(error)
        hand_over(None)

    try:
        for _ in range(threads):
            threading.Thread(target=work, name="source-fetch", daemon=True).start()
        for _ in range(threads):
            while (result := results.get()) is not None:
                if isinstance(result, BaseException):
                    raise result
                yield result
    finally:
        stopped.set()
