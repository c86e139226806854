"""The changes to one table that one commit will make, and the files that are written for them."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from uuid import uuid4

import polars as pl
import pyarrow as pa
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from lakeward.batch import InputError
from lakeward.tables import partitions
from lakeward.tables.catalog import Json
from lakeward.tables.columns import Fields, concat, label, labels
from lakeward.tables.manifests import Content, DataFile, NextSnapshot, describe
from lakeward.tables.parquet import Encoded, encode_position_deletes
from lakeward.tables.scan import THREADS, WAITING_THREADS, Scan, in_parallel
from lakeward.tables.table import Table
from lakeward.tables.untyped import encode_typed

FILE_BYTES = 64 << 20
"""Rows are written once this much of them, as Arrow, is waiting."""
_SHARE_BYTES = FILE_BYTES // 2
_STORED_AT_ONCE = 4


class Encoders(ThreadPoolExecutor):
    """Encodes and stores files beside the planning. Few may wait, since each holds its rows in memory."""

    def __init__(self) -> None:
        super().__init__(THREADS)
        self._running: deque[Future[None]] = deque()

    def admit(self, future: Future[None]) -> None:
        self._running.append(future)
        self.wait(leaving=THREADS)

    def wait(self, leaving: int = 0) -> None:
        while len(self._running) > leaving:
            self._running.popleft().result()


class Draft:
    def __init__(
        self,
        table: Table,
        encoders: Encoders,
        fields: Fields,
        last_column_id: int = 0,
        partition_by: Sequence[str] | None = None,
    ) -> None:
        self.table = table
        self.scan = Scan(table)
        self.schema = _schema(table, fields)
        self.spec = _spec(table, self.schema, partition_by)
        self.properties: dict[str, str] = {}
        self.snapshot_properties: dict[str, str] = {}
        """Table properties that are set only along with a new snapshot."""
        self.file_prefix = ""
        self.snapshot_id: int | None = None
        """Of the snapshot that `finish` wrote, if it wrote one."""
        self.dead_positions: dict[str, pl.Series] = {}
        """What each delete file that `finish` wrote holds."""
        self._last_column_id = max(last_column_id, self.schema.highest_field_id, table.metadata.last_column_id)
        self._encoders = encoders
        self._writing: list[Future[None]] = []
        self._waiting: dict[bool, list[pa.Table]] = defaultdict(list)
        self._deleted: dict[int, list[pl.Series]] = defaultdict(list)
        self._added: list[DataFile] = []
        self._removed: set[str] = set()
        self._stored: list[str] = []
        self._updates: list[Json] = []

    def add(self, rows: pa.Table, *, is_closed: bool = False) -> None:
        """Closed versions get files of their own, so that a read of current rows skips them by their statistics."""
        if not rows.num_rows:
            return
        for field in self.schema.fields:
            if field.required and rows[label(field)].null_count:
                raise InputError(
                    f"Cannot write {self.table.name}: column {field.name} is required, but is empty in some rows. "
                    "Nothing was written. Fill it, or make the column optional."
                )
        waiting = self._waiting[is_closed]
        waiting.append(rows.select(labels(self.schema.fields)))
        if sum(each.get_total_buffer_size() for each in waiting) >= FILE_BYTES:
            self._flush(is_closed)

    def add_in_shares(self, rows: pa.Table) -> None:
        """For a commit's only rows. One thread encodes a file, so enough of them for several get a file for each."""
        shares = 1 if self.spec.fields else max(min(THREADS, rows.nbytes // _SHARE_BYTES), 1)
        share_rows = max(math.ceil(rows.num_rows / shares), 1)
        for offset in range(0, rows.num_rows, share_rows):
            self.add(rows.slice(offset, share_rows))
            self.flush()

    def add_files(self, files: Sequence[Callable[[], Encoded]]) -> None:
        """Rows that have been encoded already, for a table with no partitions."""
        self._added.extend(in_parallel(lambda encoded: self._store_rows(Record(), encoded()), files, _STORED_AT_ONCE))

    def delete(self, places: pl.DataFrame) -> None:
        """Deletes the live rows at each `file` and `position`."""
        for group in places.partition_by("file"):
            self._deleted[group["file"][0]].append(group["position"])

    def clear(self) -> None:
        self._removed |= {entry.data_file.file_path for each in self.table.manifests for entry in each.entries}

    def flush(self) -> None:
        for is_closed in list(self._waiting):
            self._flush(is_closed)

    def finish(self, summary: Mapping[str, str]) -> None:
        """Returns once every file of the commit is durable."""
        self.flush()
        in_parallel(self._write_deletes, self._deleted, WAITING_THREADS)
        # Read while the rows are being encoded.
        manifests = self.table.manifests if self._writing or self._added or self._removed else ()
        for written in self._writing:
            written.result()
        if not self._added and not self._removed:
            return
        table = self.table
        specs = {**table.specs, self.spec.spec_id: self.spec}
        schemas = [self.schema, *(table.schemas if any(spec.fields for spec in specs.values()) else ())]
        snapshot = NextSnapshot(
            table.snapshot_id, self.sequence_number, manifests, self._added, self._removed, specs, schemas
        ).write(table.files, self._store, summary)
        self.properties |= self.snapshot_properties
        self._updates.append({"action": "add-snapshot", "snapshot": snapshot})
        self.point_to(snapshot["snapshot-id"])

    @property
    def sequence_number(self) -> int:
        return self.table.metadata.last_sequence_number + 1

    def point_to(self, snapshot_id: int) -> None:
        self.snapshot_id = snapshot_id
        self._updates.append(move_main(self.table, snapshot_id))

    def change(self) -> Json:
        """This table's part of the commit. It holds only if the table is still as it was planned on."""
        table, metadata = self.table, self.table.metadata
        requirements: list[Json] = [{"type": "assert-create"}]
        if not table.staged:
            requirements = [
                {"type": "assert-table-uuid", "uuid": metadata.table_uuid},
                {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": table.snapshot_id},
                {"type": "assert-current-schema-id", "current-schema-id": metadata.current_schema_id},
                {"type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata.last_column_id},
                {"type": "assert-default-spec-id", "default-spec-id": metadata.default_spec_id},
            ]
            if self.spec.spec_id not in table.specs:
                last_id = metadata.last_partition_id
                requirements.append(
                    {"type": "assert-last-assigned-partition-id", "last-assigned-partition-id": last_id}
                )
        updates = [*self._definition(), *self._updates]
        known = {} if table.staged else table.properties
        properties = {**table.properties, **self.properties}
        if changed := {name: value for name, value in properties.items() if known.get(name, "") != value}:
            updates.append({"action": "set-properties", "updates": changed})
        identifier = {"namespace": table.name.namespace, "name": table.name.name}
        return {"identifier": identifier, "requirements": requirements, "updates": updates}

    def discard(self) -> None:
        """Only for a draft that was certainly not committed."""
        for path in self._stored:
            self.table.files.delete(path)

    def _definition(self) -> list[Json]:
        table, metadata = self.table, self.table.metadata
        updates: list[Json] = []
        if table.staged:
            updates += [
                {"action": "assign-uuid", "uuid": metadata.table_uuid},
                {"action": "upgrade-format-version", "format-version": 2},
                {"action": "set-location", "location": metadata.location},
            ]
        if table.staged or self.schema is not table.schema:
            schema = self.schema.model_dump(mode="json")
            updates += [
                {"action": "add-schema", "schema": schema, "last-column-id": self._last_column_id},
                {"action": "set-current-schema", "schema-id": -1},
            ]
        if table.staged or self.spec.spec_id not in table.specs:
            spec = self.spec.model_dump(mode="json")
            updates += [{"action": "add-spec", "spec": spec}, {"action": "set-default-spec", "spec-id": -1}]
        elif self.spec.spec_id != metadata.default_spec_id:
            updates.append({"action": "set-default-spec", "spec-id": self.spec.spec_id})
        if table.staged:
            updates += [
                {"action": "add-sort-order", "sort-order": {"order-id": 0, "fields": []}},
                {"action": "set-default-sort-order", "sort-order-id": -1},
            ]
        return updates

    def _flush(self, is_closed: bool) -> None:
        self._writing.append(self._encoders.submit(self._write_rows, concat(self._waiting.pop(is_closed))))
        self._encoders.admit(self._writing[-1])

    def _write_rows(self, rows: pa.Table) -> None:
        parts = partitions.split(rows, self.spec, self.schema)
        self._added.extend(in_parallel(lambda part: self._write_file(*part), parts, WAITING_THREADS))

    def _write_file(self, partition: Record, rows: pa.Table) -> DataFile:
        try:
            encoded = encode_typed(rows, self.schema.fields, {**self.table.properties, **self.properties})
        except (pa.ArrowException, UnicodeDecodeError) as error:
            raise InputError(f"Cannot write {self.table.name}: {error}. Nothing was written. Fix the rows.") from error
        return self._store_rows(partition, encoded)

    def _store_rows(self, partition: Record, encoded: Encoded) -> DataFile:
        path = self._store_parquet(f"{self.file_prefix}{uuid4()}", encoded)
        return describe(path, encoded, Content.DATA, self.spec.spec_id, partition)

    def _write_deletes(self, number: int) -> None:
        """One delete file for each data file, which replaces the earlier ones, so that readers have little to open."""
        file = self.scan.files[number]
        positions = pl.concat([self.scan.own_dead(number), *self._deleted[number]]).unique()
        self._removed.update(each.file_path for each in file.own_deletes)
        if len(positions) == file.data.record_count:
            self._removed.add(file.data.file_path)
            return
        encoded = encode_position_deletes(file.data.file_path, positions)
        path = self._store_parquet(f"{uuid4()}-deletes", encoded)
        self.dead_positions[path] = positions
        self.scan.keep_deletes(path, encoded.data, positions)
        self._added.append(describe(path, encoded, Content.POSITION_DELETES, file.data.spec_id, file.data.partition))

    def _store_parquet(self, name: str, encoded: Encoded) -> str:
        path = self.table.files.path("data", f"{name}.parquet")
        self._store(path, encoded.data)
        return path

    def _store(self, path: str, data: bytes) -> None:
        self._stored.append(path)
        self.table.files.write(path, data)


def move_main(table: Table, snapshot_id: int) -> Json:
    retention = table.metadata.refs.get("main", {})
    return {**retention, "action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshot_id}


def _schema(table: Table, fields: Fields) -> Schema:
    """The table's own if it has these fields. Otherwise the one that the catalog will give them, id included."""
    if table.staged:
        return Schema(*fields, schema_id=0)
    # By id and not as sets: PyIceberg hashes equal list types apart.
    if {each.field_id: each for each in fields} == {each.field_id: each for each in table.schema.fields}:
        return table.schema
    next_id = max(each["schema-id"] for each in table.metadata.schemas) + 1
    identifiers = table.schema.identifier_field_ids
    is_identified = set(identifiers) <= Schema(*fields).field_ids
    schema = Schema(*fields, schema_id=next_id, identifier_field_ids=identifiers if is_identified else [])
    return next((each for each in table.schemas if each == schema), schema)


def _spec(table: Table, schema: Schema, partition_by: Sequence[str] | None) -> PartitionSpec:
    if partition_by is None:
        return table.specs[table.metadata.default_spec_id]
    known = [] if table.staged else list(table.specs.values())
    return partitions.choose_spec(partition_by, schema, known, table.metadata.last_partition_id)
