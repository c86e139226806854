"""Rows of any number, handled a bounded chunk at a time."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO

import pyarrow as pa

from lakeward.tables.columns import Fields, concat
from lakeward.tables.parquet import Encoded
from lakeward_catalog.errors import UnavailableError

MEMORY_BYTES = 160 << 20
"""A batch up to this size is held in memory and planned in one go."""
CHUNK_BYTES = 80 << 20
_PLAIN_BYTES = 1 << 30
"""Compression costs time, so it starts only once this much disk has been taken."""
# What planning holds for each row, however narrow the row is.
_MIN_ROW_BYTES = 160

Held = Callable[[Sequence[int] | None], pa.Table]
"""Gives back the spooled columns at these ascending positions, or all of them."""


@dataclass(frozen=True)
class Piece:
    """Some rows that can be loaded, any number of times, as the given fields."""

    load: Callable[[Fields], pa.Table]
    rows: int
    size_bytes: int
    encoded: Callable[[], Encoded] | None = None
    """Gives the same rows as a file of the table, if they have been encoded already."""

    @property
    def weight(self) -> int:
        return weight_of(self.rows, self.size_bytes)


def weight_of(rows: int, size_bytes: int) -> int:
    return max(size_bytes, rows * _MIN_ROW_BYTES, 1)


def slice_bytes() -> int:
    """Small beside a chunk."""
    return CHUNK_BYTES // 4


def chunked(pieces: Sequence[Piece]) -> list[list[Piece]]:
    if sum(piece.weight for piece in pieces) <= MEMORY_BYTES:
        return [list(pieces)] if pieces else []
    chunks: list[list[Piece]] = []
    weight = CHUNK_BYTES
    for piece in pieces:
        if weight >= CHUNK_BYTES:
            chunks.append([])
            weight = 0
        chunks[-1].append(piece)
        weight += piece.weight
    return chunks


def load(chunk: Sequence[Piece], fields: Fields) -> pa.Table:
    return concat(piece.load(fields) for piece in chunk)


def slices(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """The table in slices, each with its offset."""
    step = max(table.num_rows * slice_bytes() // weight_of(table.num_rows, table.nbytes), 1)
    for offset in range(0, table.num_rows, step):
        yield offset, table.slice(offset, step)


class Spool(ExitStack):
    """Keeps tables in memory up to a limit, and the rest in a file with no name, which no crash can leave behind."""

    def __init__(self, memory_bytes: int) -> None:
        super().__init__()
        self._free_bytes = memory_bytes

    def hold(self, table: pa.Table, size_bytes: int) -> Held:
        self._free_bytes -= size_bytes
        if self._free_bytes >= 0:
            return lambda columns: table if columns is None else table.select(columns)

        def write(file: IO[bytes]) -> None:
            options = pa.ipc.IpcWriteOptions(compression="lz4" if file.tell() > _PLAIN_BYTES else None)
            with pa.ipc.new_stream(file, table.schema, options=options) as stream:
                stream.write_table(table)

        return partial(_read_table, self._set_aside(write))

    def hold_bytes(self, data: bytes) -> Callable[[], bytes]:
        self._free_bytes -= len(data)
        return (lambda: data) if self._free_bytes >= 0 else self._set_aside(lambda file: file.write(data))

    def _set_aside(self, write: Callable[[IO[bytes]], object]) -> Callable[[], bytes]:
        try:
            start = self._file.tell()
            write(self._file)
            self._file.flush()
        except OSError as error:
            raise UnavailableError(
                f"Cannot set a large batch aside in {tempfile.gettempdir()}: {error}. Nothing was written. "
                "Free some space, or point TMPDIR at a larger disk."
            ) from error
        _release_unused()
        length = self._file.tell() - start
        return lambda: os.pread(self._file.fileno(), length, start)

    @cached_property
    def _file(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile(prefix="lakeward-"))


def _read_table(read: Callable[[], bytes], columns: Sequence[int] | None) -> pa.Table:
    _release_unused()
    options = pa.ipc.IpcReadOptions(included_fields=list(columns or ()))
    return pa.ipc.open_stream(read(), options=options).read_all()


def _release_unused() -> None:
    """A worker keeps freed memory for its next small batch. Over a large one, that would pile up."""
    pa.default_memory_pool().release_unused()
