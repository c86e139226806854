"""A snapshot's live rows, by file and position, with every engine's delete files applied."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import polars as pl
import pyarrow as pa
from pyiceberg import types as ice
from pyiceberg.transforms import IdentityTransform

from lakeward.tables.cache import CACHE, Origin
from lakeward.tables.columns import Fields, concat, empty, frame, label, labels, take
from lakeward.tables.errors import TableError
from lakeward.tables.manifests import Content, DataFile, Entry
from lakeward.tables.parquet import DELETED_PATH, DELETED_POSITION, ParquetReader
from lakeward.tables.table import NAME_MAPPING, Table

THREADS = min(os.cpu_count() or 1, 4)
WAITING_THREADS = 8
"""For work that mostly waits for storage."""
NO_POSITIONS = pl.Series("position", [], pl.Int64)
Bound = int | bytes
_NUMBERED = (ice.IntegerType, ice.LongType, ice.DateType, ice.TimestampType, ice.TimestamptzType)
_SMALL_BYTES = 256 << 10
"""Up to this size, one request for a whole file costs less than several for its parts."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = THREADS) -> list[_Result]:
    listed = list(items)
    if len(listed) <= 1:
        return [work(item) for item in listed]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, listed))


@dataclass(frozen=True)
class StoredFile:
    data: DataFile
    sequence_number: int
    own_deletes: list[DataFile] = field(default_factory=list)
    """Position delete files that concern this data file alone, and so can be replaced along with it."""
    shared_deletes: list[pl.Series] = field(default_factory=list)
    equality_deletes: list[DataFile] = field(default_factory=list)
    delete_paths: set[str] = field(default_factory=set)
    """Of every delete file that applies to it."""

    def bounds(self, column: ice.NestedField) -> tuple[Bound, Bound] | None:
        """The least and greatest value that the file can hold, as `as_bounds` gives values, where that is known."""
        lower, upper = ((each or {}).get(column.field_id) for each in (self.data.lower_bounds, self.data.upper_bounds))
        if lower is None or upper is None:
            return None
        if isinstance(column.field_type, _NUMBERED):
            return int.from_bytes(lower, "little", signed=True), int.from_bytes(upper, "little", signed=True)
        return (lower, upper) if isinstance(column.field_type, ice.StringType) else None


def as_bounds(values: pl.Series) -> pl.Series:
    return values.cast(pl.Binary) if values.dtype == pl.String else values.to_physical()


def _deletes_key(data: bytes) -> Hashable:
    return "positions", hashlib.sha256(data).digest()


def _meaning(column: ice.NestedField) -> tuple[int, str]:
    return column.field_id, str(column.field_type)


def _whole_if_it_fits(reader: ParquetReader, column: ice.NestedField) -> pa.ChunkedArray | None:
    """A footer counts a repeated value once, so the size is judged again as the rows are decoded."""
    if not CACHE.makes_room(reader.plain_bytes(column)):
        return None
    parts, size, count = [], 0, 0
    for part in reader.batches([column]):
        parts.append(part)
        size, count = size + part.nbytes, count + len(part)
        if not CACHE.makes_room(size * reader.num_rows // max(count, 1)):
            return None
    # Arrow would join a column's chunks again for every row that is taken from it.
    return concat(parts).combine_chunks().column(0) if parts else None


class Scan:
    """Files are known by their number in `files`, oldest first."""

    def __init__(self, table: Table) -> None:
        self._table, self.table_uuid = table, table.metadata.table_uuid
        self._equality_rows: dict[str, tuple[Fields, pl.DataFrame]] = {}
        self._own_dead: dict[int, pl.Series] = {}
        self._versions: dict[int, Hashable] = {}
        self.is_cached = False
        """Whether `read` keeps the columns that it decodes. That pays for a few rows, which the next run repeats."""

    @cached_property
    def files(self) -> list[StoredFile]:
        entries = [entry for manifest in self._table.manifests for entry in manifest.entries]
        entries.sort(key=lambda entry: entry.sequence_number or 0)
        stored = {
            entry.data_file.file_path: StoredFile(entry.data_file, entry.sequence_number or 0)
            for entry in entries
            if entry.data_file.content == Content.DATA
        }
        for entry in entries:
            if entry.data_file.content == Content.POSITION_DELETES:
                self._attach_positions(entry, stored)
            elif entry.data_file.content == Content.EQUALITY_DELETES:
                self._attach_equalities(entry, stored.values())
        return list(stored.values())

    def live(self, number: int, fields: Fields) -> tuple[pa.Table, pl.Series]:
        """The live rows of one file, and their positions in it."""
        with self.reader(number) as reader:
            rows = reader.read(fields)
            positions = pl.int_range(reader.num_rows, eager=True).alias("position")
            dead = self.dead(number, reader)
        if dead.is_empty():
            return rows, positions
        positions = positions.filter(~positions.is_in(dead.implode()))
        return take(rows, positions) if fields else rows, positions

    def dead(self, number: int, reader: ParquetReader | None = None) -> pl.Series:
        file = self.files[number]
        dead = [self.own_dead(number), *file.shared_deletes]
        for deletes in file.equality_deletes:
            fields, deleted = self._equalities(deletes)
            values = reader.read(fields) if reader else self.read(number, fields)
            rows = frame(values, labels(fields)).with_row_index("position")
            dead.append(rows.join(deleted, labels(fields), "semi", nulls_equal=True)["position"].cast(pl.Int64))
        return pl.concat(dead) if len(dead) > 1 else dead[0]

    def own_dead(self, number: int) -> pl.Series:
        if number not in self._own_dead:
            listed = [self._listed_in(each) for each in self.files[number].own_deletes] or [NO_POSITIONS]
            self._own_dead[number] = pl.concat(listed).alias("position")
        return self._own_dead[number]

    def fetch(self, places: pl.DataFrame, fields: Fields) -> pa.Table:
        """The rows at each `file` and `position` of `places`, which is sorted by file."""

        def read(group: pl.DataFrame) -> pa.Table:
            return self.read(group["file"][0], fields, group["position"])

        parts = in_parallel(read, places.select("file", "position").partition_by("file"))
        return concat(parts).combine_chunks() if parts else empty(fields)

    def read(self, number: int, fields: Fields, positions: pl.Series | None = None) -> pa.Table:
        """The rows of one file at `positions`, or all of them, whether live or not."""
        kept = self._kept(number, fields)
        columns: dict[str, pa.ChunkedArray] = {}
        if missing := [each for each in fields if label(each) not in kept]:
            with self.reader(number) as reader:
                if self._is_caching and (positions is None or reader.is_mostly_decoded(positions)):
                    kept |= self._keep(number, reader, missing)
                if missing := [each for each in missing if label(each) not in kept]:
                    rows = reader.read(missing, positions)
                    columns = dict(zip(rows.column_names, rows.columns, strict=True))
        if kept:
            rows = pa.table(kept) if positions is None else take(pa.table(kept), positions)
            columns |= zip(kept, rows.columns, strict=True)
        return pa.table({name: columns[name] for name in labels(fields)})

    def derived(self, number: int, fields: Fields, derive: Callable[[], pl.Series]) -> pl.Series:
        """A value for each row of one file, which is kept like a column, and known by the fields that it comes from."""
        if not self._is_caching:
            return derive()
        key = self._version(number), *map(_meaning, fields), "derived"
        return CACHE.made(key, derive, lambda values: int(values.estimated_size()), self._origin(number))

    def keep_deletes(self, path: str, data: bytes, positions: pl.Series) -> None:
        """For a delete file that has just been encoded, and that the next run will need."""
        if self._is_caching:
            origin = Origin(self._table.files.location, path)
            CACHE.put(_deletes_key(data), positions, int(positions.estimated_size()), origin)

    def _listed_in(self, deletes: DataFile) -> pl.Series:
        self._require_parquet(deletes)
        kept = CACHE.get(_deletes_key(self._table.files.read(deletes.file_path))) if self._is_caching else None
        if isinstance(kept, pl.Series):
            return kept
        with self._open(deletes) as reader:
            return pl.Series(reader.read([DELETED_POSITION]).column(0))

    @property
    def _is_caching(self) -> bool:
        return self.is_cached and CACHE.limit_bytes > 0

    def _kept(self, number: int, fields: Fields) -> dict[str, pa.ChunkedArray]:
        if not self._is_caching:
            return {}
        version = self._version(number)
        return {label(each): kept for each in fields if (kept := CACHE.get((version, _meaning(each)))) is not None}

    def _keep(self, number: int, reader: ParquetReader, fields: Fields) -> dict[str, pa.ChunkedArray]:
        kept = {}
        for each in fields:
            if (values := _whole_if_it_fits(reader, each)) is not None:
                kept[label(each)] = values
                key = self._version(number), _meaning(each)
                CACHE.put(key, values, values.get_total_buffer_size(), self._origin(number))
        return kept

    def _origin(self, number: int) -> Origin:
        return Origin(self._table.files.location, self.files[number].data.file_path)

    def _version(self, number: int) -> Hashable:
        """All that a file's values depend on. Storage is asked once in each scan."""
        if number not in self._versions:
            file, mapping = self.files[number].data, self._table.properties.get(NAME_MAPPING)
            self._require_parquet(file)
            self._versions[number] = self._table.files.version(file.file_path), repr(self._constants(file)), mapping
        return self._versions[number]

    @contextmanager
    def reader(self, number: int) -> Iterator[ParquetReader]:
        with self._open(self.files[number].data) as reader:
            if not reader.has_field_ids and not self._table.mapped_names:
                raise TableError(
                    f"Cannot read {self.files[number].data.file_path} of {self._table.name}: it has no field ids. "
                    f"Set the table property {NAME_MAPPING}."
                )
            yield reader

    def _require_parquet(self, file: DataFile) -> None:
        if file.file_format.name != "PARQUET":
            raise TableError(
                f"Cannot read {file.file_path} of {self._table.name}: it is {file.file_format.name}, "
                "and Lakeward reads only Parquet. Rewrite the table's files as Parquet."
            )

    @contextmanager
    def _open(self, file: DataFile) -> Iterator[ParquetReader]:
        self._require_parquet(file)
        names = {each.field_id: [each.name] for each in (DELETED_PATH, DELETED_POSITION)} | self._table.mapped_names
        with self._table.files.open(file.file_path, whole=file.file_size_in_bytes <= _SMALL_BYTES) as source:
            yield ParquetReader(source, names, self._constants(file))

    def _constants(self, file: DataFile) -> dict[int, object]:
        return {
            part.source_id: file.partition[n]
            for n, part in enumerate(self._table.specs[file.spec_id].fields)
            if isinstance(part.transform, IdentityTransform)
        }

    def _positions(self, deletes: DataFile) -> dict[str, pl.Series]:
        with self._open(deletes) as reader:
            rows = pl.DataFrame(reader.read((DELETED_PATH, DELETED_POSITION)))
        by_path: dict[str, pl.Series] = {}
        for (path,), group in rows.group_by(label(DELETED_PATH)):
            self._table.files.confine(str(path))
            by_path[str(path)] = group[label(DELETED_POSITION)].alias("position")
        return by_path

    def _attach_positions(self, entry: Entry, stored: dict[str, StoredFile]) -> None:
        deletes = entry.data_file
        lowest = (deletes.lower_bounds or {}).get(DELETED_PATH.field_id)
        is_pinned = lowest and lowest == (deletes.upper_bounds or {}).get(DELETED_PATH.field_id)
        if lowest and is_pinned and (path := lowest.decode(errors="replace")) in stored:
            targets = {path: NO_POSITIONS}
        else:
            targets = self._positions(deletes)
        for path, positions in targets.items():
            file = stored.get(path)
            if file is None or file.sequence_number > (entry.sequence_number or 0):
                continue
            file.delete_paths.add(deletes.file_path)
            if len(targets) == 1:
                file.own_deletes.append(deletes)
            else:
                file.shared_deletes.append(positions)

    def _attach_equalities(self, entry: Entry, stored: Iterable[StoredFile]) -> None:
        deletes = entry.data_file
        is_global = self._table.specs[deletes.spec_id].is_unpartitioned()
        for file in stored:
            in_reach = is_global or (file.data.spec_id == deletes.spec_id and file.data.partition == deletes.partition)
            if in_reach and file.sequence_number < (entry.sequence_number or 0):
                file.equality_deletes.append(deletes)
                file.delete_paths.add(deletes.file_path)

    def _equalities(self, deletes: DataFile) -> tuple[Fields, pl.DataFrame]:
        if deletes.file_path not in self._equality_rows:
            fields = [self._once_known(field_id) for field_id in deletes.equality_ids or ()]
            with self._open(deletes) as reader:
                self._equality_rows[deletes.file_path] = fields, pl.DataFrame(reader.read(fields))
        return self._equality_rows[deletes.file_path]

    def _once_known(self, field_id: int) -> ice.NestedField:
        """An equality delete still applies after its column has been dropped."""
        columns: Sequence[ice.NestedField] = [each for schema in self._table.schemas for each in schema.fields]
        if found := next((each for each in columns if each.field_id == field_id), None):
            return found
        raise TableError(
            f"Cannot read {self._table.name}: an equality delete file uses field {field_id}, which is not a "
            "top-level column. Compact the table with the engine that wrote it."
        )
