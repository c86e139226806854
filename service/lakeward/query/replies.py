"""A statement's result as an HTTP reply, in Arrow or JSON."""

import asyncio
import io
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import cache
from typing import Any

import msgspec
import pyarrow as pa
from fastapi import Response
from starlette.types import Receive, Scope, Send

from lakeward.priority import QUERY_NICENESS, give_way
from lakeward.query import relations
from lakeward.query.engine import Execution, engine_of
from lakeward.query.jobs.cancelling import cancellable
from lakeward.query.session import Parameters
from lakeward.service import Service
from lakeward_catalog.errors import LakewardError

_MEDIA_TYPES = {"arrow": b"application/vnd.apache.arrow.stream", "json": b"application/json"}
# The start of a message that never comes, since Arrow's readers take a stream that just stops for a whole one.
_BROKEN_MESSAGE = b"\xff\xff\xff\xff\x00\x01\x00\x00"
_PIECE_BYTES = 128 << 10
_JSON_STEP_BYTES = 512 << 10
_FEWEST_JSON_ROWS = 4096

Chunk = list[bytes | pa.Buffer]


class ResultStream(Response):
    def __init__(
        self,
        service: Service,
        scope: relations.Scope,
        sql: str,
        parameters: Parameters,
        format_: str,
        key: str,
        *,
        read_only: bool = False,
    ) -> None:
        super().__init__()
        self._service, self._identity, self._format, self._key = service, scope.identity, format_, key
        self._run = engine_of(service).execution(
            scope.identity, sql, parameters, catalog=scope.catalog, namespace=scope.namespace, read_only=read_only
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A thread of its own, so that queries which wait their turn leave the shared ones to the catalog.
        thread = ThreadPoolExecutor(1, "sql", give_way)
        chunks, gone = self._chunks(), asyncio.ensure_future(receive())
        gone.add_done_callback(lambda _: self._run.cancel())

        async def following() -> Chunk | None:
            return await asyncio.wrap_future(thread.submit(copy_context().run, lambda: next(chunks, None)))

        try:
            chunk = await following()
            headers = [(b"content-type", _MEDIA_TYPES[self._format]), (b"lakeward-job-id", self._run.job.id.encode())]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            while chunk is not None and not gone.done():
                await _send_in_pieces(chunk, send)
                chunk = await following()
            # Without this last part, the server closes the connection, and every HTTP client reports that.
            if self._run.job.state == "succeeded":
                await send({"type": "http.response.body"})
        finally:
            gone.cancel()
            thread.submit(chunks.close)
            thread.shutdown(wait=False)

    def _chunks(self) -> Generator[Chunk, None, None]:
        run = self._run
        with closing(run), cancellable(self._service, self._identity, self._key, run.cancel, lambda: False):
            yield from (_as_arrow if self._format == "arrow" else _as_json)(run, run.start())


async def _send_in_pieces(chunk: Chunk, send: Send) -> None:
    """The loop copies what it sends, and megabytes of that would hold every other request up."""
    for number, piece in enumerate(_pieces(chunk)):
        if number:
            await asyncio.sleep(0)
        await send({"type": "http.response.body", "body": piece, "more_body": True})


def _pieces(chunk: Chunk) -> Iterator[bytes]:
    waiting, room = list[memoryview](), _PIECE_BYTES
    for part in chunk:
        rest = memoryview(part)
        while len(rest) > room:
            yield b"".join([*waiting, rest[:room]])
            rest, waiting, room = rest[room:], [], _PIECE_BYTES
        waiting.append(rest)
        room -= len(rest)
    yield b"".join(waiting)


class _Sink(io.RawIOBase):
    """Keeps the buffers that Arrow writes, since copying them here would hold the interpreter's lock."""

    def __init__(self) -> None:
        self.parts: Chunk = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.parts.append(data)
        return len(data)

    def take(self) -> Chunk:
        parts, self.parts = self.parts, []
        return parts


def _as_arrow(run: Execution, schema: pa.Schema) -> Iterator[Chunk]:
    """The last batch has no rows, and its metadata says how the statement ended."""
    sink, nothing = _Sink(), pa.record_batch([pa.nulls(0, field.type) for field in schema], schema=schema)
    writer = pa.ipc.new_stream(sink, schema)

    try:
        for batch in run.batches():
            writer.write_batch(batch)
            yield sink.take()
    except LakewardError as error:
        writer.write_batch(nothing, custom_metadata={"error": _described(error)})
        yield [*sink.take(), _BROKEN_MESSAGE]
    else:
        writer.write_batch(nothing, custom_metadata={"state": run.job.state})
        writer.close()
        yield sink.take()


def _as_json(run: Execution, schema: pa.Schema) -> Iterator[Chunk]:
    from lakeward.values.results import distinct_names, json_rows

    _start_polars()
    columns = [
        {"name": name, "type": str(kind)} for name, kind in zip(distinct_names(schema.names), schema.types, strict=True)
    ]
    yield [b'{"id":"%s","columns":%s,"rows":[' % (run.job.id.encode(), msgspec.json.encode(columns))]
    try:
        separator = b"\n"
        for batch in run.batches():
            # Some steps of the conversion hold the interpreter's lock, so each is given little at a time.
            step = max(batch.num_rows * _JSON_STEP_BYTES // max(batch.get_total_buffer_size(), 1), _FEWEST_JSON_ROWS)
            for start in range(0, batch.num_rows, step):
                yield [separator, json_rows(batch.slice(start, step))]
                separator = b",\n"
    except LakewardError as error:
        yield [b'\n],"error":%s\n' % _described(error)]
    else:
        yield [b'\n],"state":"succeeded"}\n']


@cache
def _start_polars() -> None:
    """Its threads take their priority from the one that first needs them. That must not be one which goes on to hold
    the interpreter's lock, for which the loop would then wait.
    """
    from lakeward.values.results import json_rows

    niceness = QUERY_NICENESS if sys.platform == "linux" else 0  # Elsewhere a thread has none of its own.
    with ThreadPoolExecutor(1, "polars", give_way, (niceness,)) as thread:
        thread.submit(json_rows, pa.record_batch({"text": ["a"]})).result()


def _described(error: LakewardError) -> bytes:
    return msgspec.json.encode({"message": str(error), "type": error.type, "code": error.status})
