"""Untyped JSON records as typed parts, for sources that have no schema of their own.

A column that the table has keeps its type. Any other gets its type from all of its values in the read, so the result
does not depend on where pages end. From the first such value on, rows wait until the read is over: the first in
memory, and the rest in a temporary file.
"""

import tempfile
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from typing import IO, TypeVar

import polars as pl
import pyarrow as pa

from lakeward.batch import Misfits, Rows
from lakeward.sources.ahead import one_ahead, parsed_ahead
from lakeward.sources.cutter import Cutter
from lakeward.sources.cutting import cut
from lakeward.sources.files.values import MAX_COLUMNS
from lakeward.sources.json_text import Json, every_span, gathered, items, text_of
from lakeward.sources.json_types import Guess, UndecidedError, as_type, lost, type_named, whole
from lakeward.sources.source import SourceError
from lakeward.values.conversions import Fault, set_apart, type_name

Tag = TypeVar("Tag")
_CHUNK_BYTES = 4 << 20
_MEMORY_BYTES = 128 << 20


class Inference:
    """Serves one read."""

    def __init__(
        self,
        schema: pa.Schema | None = None,
        key: Collection[str] = (),
        types: Collection[str] = (),
        order_by: Collection[str] = (),
    ) -> None:
        """`schema` is the table's. Columns in `types` stay text. In `order_by`, quoted numbers become numbers."""
        self._schema = schema or ()
        self._key, self._text, self._order = ({name.casefold() for name in names} for names in (key, types, order_by))
        self._guesses: dict[str, Guess] = {}
        self._names: list[str] = []

    def parts(self, pages: Iterable[Json]) -> Iterator[Rows | Misfits]:
        """Each page is a JSON array of objects, of any size. A part has every field that has occurred so far."""
        return (part for _, part in self.tagged((None, spans) for spans in self.chunks(pages)))

    def chunks(self, pages: Iterable[Json], *, reads_ahead: bool = False) -> Iterator[pa.Table]:
        """The records as tables of spans. Small pages are put together, since each table has a fixed cost.

        With `reads_ahead`, another thread takes the next table's pages meanwhile, and a long read is cut in a process.
        """
        groups = gathered(pages, _CHUNK_BYTES)
        with closing(Cutter()) as cutter:
            for chunk in one_ahead(groups) if reads_ahead else groups:
                spans = every_span(chunk, self._names, MAX_COLUMNS, cutter.cut if reads_ahead else cut)
                self._names = spans.column_names
                if len(spans):
                    yield spans
                elif any(map(items, chunk)):
                    raise SourceError("The records are objects with no fields. Check where the source's rows are.")

    def tagged(self, chunks: Iterable[tuple[Tag, pa.Table]]) -> Iterator[tuple[Tag, Rows | Misfits]]:
        """Types tables of spans, in order, each with the columns that it has. A tag is handed back with its parts."""
        waiting: deque[tuple[Tag, pa.Table | int]] = deque()
        room = _MEMORY_BYTES
        with tempfile.TemporaryFile() as file:
            for tag, spans in chunks:
                parts = None if waiting else self._if_decided(spans)
                if parts is not None:
                    yield from ((tag, part) for part in parts)
                    continue
                for name, values in zip(spans.column_names, spans.columns, strict=True):
                    self._guess(name).add(whole(values))
                room -= spans.get_total_buffer_size()
                waiting.append((tag, spans if room > 0 else _write(spans, file)))
            for (tag, _), typed in parsed_ahead(_taken(waiting, file), lambda each: list(self._typed(each[1]))):
                yield from ((tag, part) for part in typed)

    def _guess(self, name: str) -> Guess:
        if (folded := name.casefold()) not in self._guesses:
            known = pa.string() if folded in self._text else type_named(name, self._schema)
            self._guesses[folded] = Guess(known, folded in self._key, folded in self._order)
        return self._guesses[folded]

    def _if_decided(self, spans: pa.Table) -> list[Rows | Misfits] | None:
        try:
            return list(self._typed(spans))
        except UndecidedError:
            return None

    def _typed(self, spans: pa.Table) -> Iterator[Rows | Misfits]:
        columns, faults = {}, {}
        for name, values in zip(spans.column_names, map(whole, spans.columns), strict=True):
            guess = self._guess(name)
            target = guess.type()
            columns[name] = as_type(values, None if target == pa.null() else target, is_key=guess.is_key)
            if (failed := lost(values, columns[name])).true_count:
                faults[name] = Fault(pl.Series(failed), f"a value of type {type_name(target)}")
        return set_apart(pa.table(columns), pa.table({name: text_of(whole(spans[name])) for name in faults}), faults)


def _write(spans: pa.Table, file: IO[bytes]) -> int:
    """Returns how many bytes it took."""
    start = file.tell()
    with pa.ipc.new_stream(file, spans.schema) as writer:
        writer.write_table(spans)
    return file.tell() - start


def _taken(waiting: deque[tuple[Tag, pa.Table | int]], file: IO[bytes]) -> Iterator[tuple[Tag, pa.Table]]:
    """A number stands for that many bytes of the file."""
    file.seek(0)
    while waiting:
        tag, held = waiting.popleft()
        yield tag, pa.ipc.open_stream(file.read(held)).read_all() if isinstance(held, int) else held
