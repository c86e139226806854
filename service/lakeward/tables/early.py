"""Encodes the rows of a large append while the rest are being read, and holds them as that Parquet.

Nothing is stored yet. If the table turns out to need other files, the rows are decoded again and planned as usual.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import pyarrow as pa
from pyiceberg import types as ice

from lakeward.tables.columns import Fields, arrow_type, label, labels, pick_by_name
from lakeward.tables.evolution import Evolution
from lakeward.tables.parquet import Encoded, ParquetReader, encode_rows
from lakeward.tables.scan import THREADS
from lakeward.tables.spool import Spool

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())


@dataclass(frozen=True)
class EarlyFile:
    schema: pa.Schema
    """Of the rows as they came."""
    fields: Mapping[int, ice.NestedField]
    """What each column is stored as, by its position. The others have Arrow's null type."""
    data: Callable[[], bytes]
    described: Encoded
    """Without its bytes, which may be on disk."""

    def rows(self, columns: Sequence[int] | None) -> pa.Table:
        wanted = range(len(self.schema)) if columns is None else columns
        read = ParquetReader(pa.BufferReader(self.data()), {}, {}).read(
            [self.fields[n] for n in wanted if n in self.fields]
        )
        nulls = pa.nulls(self.described.record_count)
        arrays = [read[label(self.fields[n])] if n in self.fields else nulls for n in wanted]
        return pa.table(arrays, names=[self.schema.field(n).name for n in wanted])

    def suits(self, columns: Fields, found: Mapping[str, int]) -> bool:
        """Whether a table with these columns, each `found` at a position in the rows, can take the file as it is."""
        taken = {found[label(each)]: each for each in columns if label(each) in found}
        return all(taken.get(n) == each for n, each in self.fields.items()) and not any(
            each.required or not each.field_type.is_primitive for each in self._lacked(columns)
        )

    def encoded(self, columns: Fields) -> Encoded:
        """The columns that it lacks are counted as empty, like those that have no type yet."""
        empty = {each.field_id: self.described.record_count for each in self._lacked(columns)}
        return replace(
            self.described,
            data=self.data(),
            value_counts=self.described.value_counts | empty,
            null_value_counts=self.described.null_value_counts | empty,
        )

    def _lacked(self, columns: Fields) -> Fields:
        stored = {each.field_id for each in self.fields.values()}
        return [each for each in columns if each.field_id not in stored]


class EarlyEncoder(ThreadPoolExecutor):
    """`evolution` has been offered the schema of any rows that come here."""

    def __init__(self, evolution: Evolution, spool: Spool) -> None:
        super().__init__(THREADS)
        self._evolution, self._spool = evolution, spool

    def start(self, rows: pa.Table) -> Callable[[], EarlyFile | None] | None:
        """Returns what waits for the file. Rows that need converting or refusing get none, and are left to the plan."""
        columns = self._evolution.fields()
        picks = zip(pick_by_name(list(rows.schema), columns), columns, strict=True)
        typed = [n for n, kind in enumerate(rows.schema.types) if not pa.types.is_null(kind)]
        fields = {n: each for n, each in picks if n is not None and n in typed}
        if not fields or len(fields) < len(typed) or not all(_fits(rows[n], each) for n, each in fields.items()):
            return None
        stored, schema = list(fields.values()), rows.schema
        encoding = self.submit(encode_rows, rows.select(list(fields)).rename_columns(labels(stored)), stored)
        return lambda: self._held(schema, fields, encoding)

    def _held(
        self, schema: pa.Schema, fields: Mapping[int, ice.NestedField], encoding: Future[Encoded]
    ) -> EarlyFile | None:
        try:
            encoded = encoding.result()
        except (pa.ArrowException, UnicodeDecodeError):
            return None
        return EarlyFile(schema, fields, self._spool.hold_bytes(encoded.data), replace(encoded, data=b""))


def _fits(values: pa.ChunkedArray, field: ice.NestedField) -> bool:
    """Whether the values are stored, and so come back, just as they are."""
    target = arrow_type(field.field_type)
    is_same = values.type == target or (values.type in _TEXTS and target in _TEXTS)
    return is_same and not (field.required and values.null_count)
