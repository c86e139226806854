"""Parquet as Iceberg wants it: written with field ids and statistics, and read back by field id."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg import types as ice
from pyiceberg.conversions import to_bytes
from pyiceberg.utils.truncate import truncate_upper_bound_binary_string, truncate_upper_bound_text_string

from lakeward.tables.columns import (
    FIELD_ID,
    Fields,
    arrow_field,
    arrow_type,
    label,
    leaf_count,
    pick_by_name,
    project,
    take,
)

DELETED_PATH = ice.NestedField(2147483546, "file_path", ice.StringType(), required=True)
DELETED_POSITION = ice.NestedField(2147483545, "pos", ice.LongType(), required=True)

ROW_GROUP_ROWS = 65_536
_BATCH_BYTES = 8 << 20
_SAMPLE_ROWS = 1_024
_BOUND_LENGTH = 16
_FEW_ROWS = 32
_USES_OF_A_VALUE = 3
"""A dictionary pays once a row group holds each of its values about this often."""
_DELETES_SCHEMA = pa.schema(
    [
        arrow_field(DELETED_PATH, stored=True).with_type(pa.dictionary(pa.int32(), pa.string())),
        arrow_field(DELETED_POSITION, stored=True),
    ]
)


@dataclass
class Encoded:
    """A file's bytes, and what its manifest entry says of it. The mappings are keyed by field id."""

    data: bytes
    record_count: int
    column_sizes: dict[int, int] = field(default_factory=dict)
    value_counts: dict[int, int] = field(default_factory=dict)
    null_value_counts: dict[int, int] = field(default_factory=dict)
    nan_value_counts: dict[int, int] = field(default_factory=dict)
    lower_bounds: dict[int, bytes] = field(default_factory=dict)
    upper_bounds: dict[int, bytes] = field(default_factory=dict)


class RowEncoder:
    """Encodes one file a few row groups at a time, so that only its compressed bytes are held."""

    def __init__(self, fields: Fields) -> None:
        self._fields, self._sink = fields, pa.BufferOutputStream()
        self._writer: pq.ParquetWriter | None = None
        self._nulls: Counter[int] = Counter()
        self._nans: Counter[int] = Counter()

    @property
    def size_bytes(self) -> int:
        return int(self._sink.tell())

    def write(self, rows: pa.Table) -> None:
        table = _as_stored(rows, self._fields)
        if self._writer is None:
            repetitive = [name for name, each in zip(table.column_names, table.columns, strict=True) if _repeats(each)]
            self._writer = _writer(self._sink, table.schema, use_dictionary=repetitive)
        self._writer.write_table(table, ROW_GROUP_ROWS)
        for column, values in zip(self._fields, table.columns, strict=True):
            self._nulls[column.field_id] += values.null_count
            if pa.types.is_floating(values.type):
                self._nans[column.field_id] += pc.sum(pc.is_nan(values), min_count=0).as_py()

    def finish(self) -> Encoded:
        assert self._writer
        self._writer.close()
        footer = self._writer.writer.metadata
        encoded = Encoded(self._sink.getvalue().to_pybytes(), footer.num_rows, nan_value_counts=dict(self._nans))
        groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
        for column, leaves in zip(self._fields, _leaves(self._writer.schema), strict=True):
            chunks = [group.column(leaf) for group in groups for leaf in leaves]
            encoded.column_sizes[column.field_id] = sum(chunk.total_compressed_size for chunk in chunks)
            if isinstance(column.field_type, ice.PrimitiveType):
                encoded.value_counts[column.field_id] = footer.num_rows
                encoded.null_value_counts[column.field_id] = self._nulls[column.field_id]
                _add_bounds(encoded, column.field_id, column.field_type, chunks)
        return encoded


def encode_rows(rows: pa.Table, fields: Fields) -> Encoded:
    encoder = RowEncoder(fields)
    encoder.write(rows)
    return encoder.finish()


def encode_position_deletes(data_path: str, positions: pl.Series) -> Encoded:
    paths = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), len(positions)), pa.array([data_path]))
    table = pa.Table.from_arrays([paths, positions.sort().cast(pl.Int64).to_arrow()], schema=_DELETES_SCHEMA)
    sink = pa.BufferOutputStream()
    encodings = {DELETED_POSITION.name: "DELTA_BINARY_PACKED"}
    with _writer(sink, table.schema, use_dictionary=[DELETED_PATH.name], column_encoding=encodings) as writer:
        writer.write_table(table, ROW_GROUP_ROWS)
    encoded = Encoded(sink.getvalue().to_pybytes(), table.num_rows)
    # Equal, untruncated bounds tell every reader which one data file this belongs to.
    encoded.lower_bounds = encoded.upper_bounds = {DELETED_PATH.field_id: data_path.encode()}
    return encoded


def _as_stored(rows: pa.Table, fields: Fields) -> pa.Table:
    schema = pa.schema([arrow_field(column, stored=True) for column in fields])
    arrays = [project(rows[label(column)], column.field_type, pick_by_name) for column in fields]
    return pa.Table.from_arrays(arrays, schema=schema)


def _writer(sink: pa.NativeFile, schema: pa.Schema, **options: object) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level=1,
        # Version 2 pages hold booleans in an encoding that Spark cannot read.
        data_page_version="1.0",
        store_schema=False,
        store_decimal_as_integer=True,
        **options,
    )


def _repeats(values: pa.ChunkedArray) -> bool:
    """A dictionary costs time and saves nothing on a few rows, or on a column of ids or free text."""
    if len(values) <= _FEW_ROWS or values.type.num_fields or isinstance(values.type, pa.BaseExtensionType):
        return False
    sample = values.slice(0, _SAMPLE_ROWS).drop_null()
    counts = pc.value_counts(sample).field("counts")
    if len(counts) <= 0.8 * len(sample):
        return True
    # Of n values drawn from k, about n² / 2k come twice. That finds a k which is too large to show in the sample.
    pairs = pc.greater(counts, 1).true_count
    return bool(2 * pairs * min(len(values), ROW_GROUP_ROWS) >= _USES_OF_A_VALUE * len(sample) ** 2)


def _leaves(schema: pa.Schema) -> list[range]:
    starts = [0, *accumulate(leaf_count(kind) for kind in schema.types)]
    return [range(starts[n], starts[n + 1]) for n in range(len(schema))]


def _add_bounds(encoded: Encoded, field_id: int, kind: ice.PrimitiveType, chunks: Sequence[Any]) -> None:
    statistics = [chunk.statistics for chunk in chunks]
    filled = [each for each in statistics if each is None or each.num_values]
    if not filled or not all(each is not None and each.has_min_max for each in filled):
        return
    lowest = min(_comparable(kind, each.min_raw) for each in filled)
    highest = max(_comparable(kind, each.max_raw) for each in filled)
    if isinstance(kind, ice.StringType):
        lowest, highest = lowest[:_BOUND_LENGTH], truncate_upper_bound_text_string(highest, _BOUND_LENGTH)
    elif isinstance(kind, ice.BinaryType):
        lowest, highest = lowest[:_BOUND_LENGTH], truncate_upper_bound_binary_string(highest, _BOUND_LENGTH)
    encoded.lower_bounds[field_id] = _bound(kind, lowest)
    if highest is not None:
        encoded.upper_bounds[field_id] = _bound(kind, highest)


def _comparable(kind: ice.PrimitiveType, raw: Any) -> Any:
    if isinstance(kind, ice.DecimalType) and isinstance(raw, bytes):
        return int.from_bytes(raw, signed=True)
    return raw.decode() if isinstance(kind, ice.StringType) else raw


def _bound(kind: ice.PrimitiveType, value: Any) -> bytes:
    if isinstance(kind, ice.DecimalType):
        return int(value).to_bytes(max(value, ~value).bit_length() // 8 + 1, signed=True)
    return to_bytes(kind, value)


class ParquetReader:
    """One file, read as the table's present columns, whatever they were called when it was written.

    `names` is the table's name mapping, for files without field ids. `constants` fills in partition columns.
    """

    def __init__(self, source: BinaryIO, names: Mapping[int, Collection[str]], constants: Mapping[int, object]) -> None:
        self._source, self._names, self._constants = source, names, constants
        self._file = pq.ParquetFile(source, coerce_int96_timestamp_unit="us")
        self._footer = self._file.metadata
        self.num_rows: int = self._footer.num_rows
        self._schema = self._file.schema_arrow
        self._found = list(self._schema)
        self._ids = _by_field_id(self._found)
        self._leaves = _leaves(self._schema)
        sizes = [self._footer.row_group(n).num_rows for n in range(self._footer.num_row_groups)]
        self._starts = pl.Series([0, *accumulate(sizes)], dtype=pl.Int64)

    @property
    def has_field_ids(self) -> bool:
        return bool(self._ids)

    def held(self, fields: Fields) -> Fields:
        """Those of `fields` that the table had when this file was written."""
        picks = zip(fields, self._pick(self._found, fields), strict=True)
        return [column for column, n in picks if n is not None or column.field_id in self._constants]

    def read(self, fields: Fields, positions: pl.Series | None = None) -> pa.Table:
        """The rows at `positions`, or all of them. Only the row groups that hold one are decoded."""
        groups, within = self._locate(positions)
        count = self.num_rows if within is None else len(within)
        columns = {}
        for column, n in zip(fields, self._pick(self._found, fields), strict=True):
            if n is None:
                columns[label(column)] = self._constant(column, count)
                continue
            # One column at a time, so that few rows of a wide file take little memory.
            reader = self._file.reader if within is None else self._sparse_reader(n)
            values = reader.read_row_groups(groups, column_indices=list(self._leaves[n]), use_threads=False)
            values = values if within is None else take(values, within)
            columns[label(column)] = project(values.column(0), column.field_type, self._pick)
        return pa.table(columns)

    def is_mostly_decoded(self, positions: pl.Series) -> bool:
        """Whether reading these rows costs more than half as much as reading all."""
        return bool(2 * len(self._locate(positions)[0]) > self._footer.num_row_groups)

    def plain_bytes(self, column: ice.NestedField) -> int:
        """Roughly what all of a column's values take in memory."""
        [n] = self._pick(self._found, [column])
        groups = [self._footer.row_group(group) for group in range(self._footer.num_row_groups)]
        leaves = () if n is None else self._leaves[n]
        return 8 * self.num_rows + sum(
            group.column(leaf).total_uncompressed_size for group in groups for leaf in leaves
        )

    def batches(self, fields: Fields) -> Iterator[pa.Table]:
        """Every row in order, a few megabytes at a time, however large the row groups are."""
        picks = self._pick(self._found, fields)
        stored = sorted({n for n in picks if n is not None}) or [0]
        leaves = [leaf for n in stored for leaf in self._leaves[n]]
        for number in range(self._footer.num_row_groups):
            group = self._footer.row_group(number)
            size = min(max(group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1), 1), ROW_GROUP_ROWS // 4)
            for batch in self._file.reader.iter_batches(size, [number], leaves, use_threads=False):
                columns = [
                    self._constant(column, len(batch))
                    if n is None
                    else project(pa.chunked_array([batch.column(stored.index(n))]), column.field_type, self._pick)
                    for column, n in zip(fields, picks, strict=True)
                ]
                yield pa.table(columns, names=list(map(label, fields)))

    def _constant(self, column: ice.NestedField, count: int) -> pa.Array:
        return pa.repeat(pa.scalar(self._constants.get(column.field_id), arrow_type(column.field_type)), count)

    def _sparse_reader(self, n: int) -> Any:
        """Leaves dictionary-encoded text undecoded until the wanted rows have been chosen."""
        leaf = self._leaves[n][0]
        chunks = [self._footer.row_group(group).column(leaf) for group in range(self._footer.num_row_groups)]
        # Trino follows a full dictionary with delta-encoded pages, which Arrow cannot leave undecoded.
        has_deltas = any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings)
        if self._found[n].type != pa.string() or has_deltas or not chunks[0].has_dictionary_page:
            return self._file.reader
        return pq.ParquetFile(self._source, metadata=self._footer, read_dictionary=[leaf]).reader

    def _locate(self, positions: pl.Series | None) -> tuple[list[int], pl.Series | None]:
        if positions is None or self._footer.num_row_groups == 1:
            return list(range(self._footer.num_row_groups)), positions
        group_of = self._starts.search_sorted(positions.cast(pl.Int64), side="right") - 1
        groups = group_of.unique().sort().to_list()
        starts_once_read = [0, *accumulate(self._starts[group + 1] - self._starts[group] for group in groups)]
        skipped = [self._starts[group] - start for group, start in zip(groups, starts_once_read, strict=False)]
        return groups, positions.cast(pl.Int64) - group_of.replace_strict(groups, skipped, return_dtype=pl.Int64)

    def _pick(self, found: Sequence[pa.Field], wanted: Fields) -> list[int | None]:
        if ids := self._ids if found is self._found else _by_field_id(found):
            return [ids.get(column.field_id) for column in wanted]
        by_name = {each.name: n for n, each in enumerate(found)}
        return [
            next((by_name[name] for name in self._names.get(column.field_id, ()) if name in by_name), None)
            for column in wanted
        ]


def _by_field_id(found: Sequence[pa.Field]) -> dict[int, int]:
    return {int(said[FIELD_ID]): n for n, each in enumerate(found) if FIELD_ID in (said := each.metadata or {})}
