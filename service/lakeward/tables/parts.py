"""Holds the parts of a batch. Small ones are joined, since a change feed may switch its operation with every row."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from lakeward.tables import spool
from lakeward.tables.archive import Operation
from lakeward.tables.early import EarlyEncoder, EarlyFile
from lakeward.tables.scan import THREADS
from lakeward.tables.spool import Held, Spool

_SMALL_ROWS = 1_000
_MEASURE_EVERY = 16
_FILE_SLICES = 3
_NARROW_FILE_SLICES = 16
"""Narrow rows weigh far more than they take, so a file of the usual weight would be small enough to need compacting."""


class Shape(NamedTuple):
    """What parts must share to be joined."""

    schema: int
    operation: Operation
    misfit: tuple[str, str] | None = None
    """The column that the source could not type, and what it should have held."""


class Run(NamedTuple):
    """Rows that arrived together, `offset` rows into their bundle. Messages call the first `unit first`."""

    offset: int
    rows: int
    unit: str
    first: int


@dataclass(frozen=True)
class HeldPart:
    held: Held
    shape: Shape
    runs: Sequence[Run]
    rows: int
    size_bytes: int
    file: EarlyFile | None = None
    """What holds the rows, if they have been encoded."""

    def name(self, row: int) -> str:
        for run in self.runs:
            if row < run.rows:
                break
            row -= run.rows
        return f"{run.unit} {run.first + row}"

    def offsets(self) -> pl.Series:
        """Where each row stands in its bundle."""
        starts, counts = (pl.Series([run[n] for run in self.runs]) for n in (0, 1))
        return pl.select(pl.int_ranges(starts, starts + counts).explode().alias("offset")).to_series()


Bundle = Sequence[HeldPart]
"""Rows that followed each other, sorted into one part for each shape."""


@dataclass
class _Waiting:
    tables: list[pa.Table] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    row_weight: int = 0


class _Slice(NamedTuple):
    rows: pa.Table
    shape: Shape
    runs: Sequence[Run]
    size_bytes: int


class Bundler:
    """With an `encoder`, parts of one shape that follow each other are joined into files."""

    def __init__(self, held: Spool, encoder: EarlyEncoder | None = None) -> None:
        self._spool, self._encoder = held, encoder
        self._filling: list[_Slice] = []
        self._encoding: deque[tuple[list[_Slice], Callable[[], EarlyFile | None]]] = deque()
        self._waiting: dict[Shape, _Waiting] = {}
        self._rows = self._weight = 0
        self.bundles: list[Bundle] = []

    def add(self, table: pa.Table, shape: Shape, unit: str, first: int) -> None:
        count = table.num_rows
        if count >= _SMALL_ROWS:
            self._join_waiting()
            for offset, rows in spool.slices(table):
                self._keep([_Slice(rows, shape, [Run(0, rows.num_rows, unit, first + offset)], rows.nbytes)])
        elif count:
            waiting = self._waiting.get(shape) or self._waiting.setdefault(shape, _Waiting())
            # Measuring a part costs more than all the rest of this.
            if count > _MEASURE_EVERY or not len(waiting.runs) % _MEASURE_EVERY:
                waiting.row_weight = spool.weight_of(count, table.nbytes) // count
            waiting.tables.append(table)
            waiting.runs.append(Run(self._rows, count, unit, first))
            self._rows, self._weight = self._rows + count, self._weight + count * waiting.row_weight
            if self._weight >= spool.slice_bytes():
                self._join_waiting()

    def finish(self) -> None:
        self._join_waiting()
        if self._encoding and self._filling:
            self._encode()
        self._drain()

    def _join_waiting(self) -> None:
        bundle = []
        for shape, each in self._waiting.items():
            rows = pa.concat_tables(each.tables).combine_chunks()
            bundle.append(_Slice(rows, shape, each.runs, rows.nbytes))
        self._waiting, self._rows, self._weight = {}, 0, 0
        if bundle:
            self._keep(bundle)

    def _keep(self, bundle: Sequence[_Slice]) -> None:
        first = bundle[0]
        if not self._encoder or len(bundle) > 1 or first.shape.misfit:
            self._drain()
            self.bundles.append([self._hold(each) for each in bundle])
            return
        if self._filling and self._filling[0].shape != first.shape:
            self._drain()
        self._filling.append(first)
        weight = sum(spool.weight_of(each.rows.num_rows, each.size_bytes) for each in self._filling)
        is_narrow = 2 * sum(each.size_bytes for each in self._filling) < _FILE_SLICES * spool.slice_bytes()
        if weight >= (_NARROW_FILE_SLICES if is_narrow else _FILE_SLICES) * spool.slice_bytes():
            self._encode()

    def _encode(self) -> None:
        assert self._encoder
        if finish := self._encoder.start(pa.concat_tables(each.rows for each in self._filling)):
            self._encoding.append((self._filling, finish))
            self._filling = []
            self._collect(leaving=THREADS)
        else:
            self._drain()

    def _collect(self, leaving: int = 0) -> None:
        """Few files may wait, since each keeps its rows in memory."""
        while len(self._encoding) > leaving:
            slices, finish = self._encoding.popleft()
            if file := finish():
                runs, size_bytes = [run for each in slices for run in each.runs], sum(e.size_bytes for e in slices)
                rows = file.described.record_count
                self.bundles.append([HeldPart(file.rows, slices[0].shape, runs, rows, size_bytes, file)])
            else:
                self.bundles += [[self._hold(each)] for each in slices]

    def _drain(self) -> None:
        """Holds all that came so far, in its order."""
        self._collect()
        self.bundles += [[self._hold(each)] for each in self._filling]
        self._filling = []

    def _hold(self, part: _Slice) -> HeldPart:
        held = self._spool.hold(part.rows, part.size_bytes)
        return HeldPart(held, part.shape, part.runs, part.rows.num_rows, part.size_bytes)
