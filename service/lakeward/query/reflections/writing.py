"""Writes a reflection's Iceberg table with the server's own access. It imports PyIceberg, which is slow to load."""

from collections.abc import Iterable, Iterator
from uuid import uuid4

import msgspec
import pyarrow as pa
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from lakeward.tables.catalog import Json
from lakeward.tables.columns import labels
from lakeward.tables.draft import FILE_BYTES
from lakeward.tables.evolution import Evolution
from lakeward.tables.files import TableFiles
from lakeward.tables.manifests import Content, NextSnapshot, describe, forget_all_but, read_manifests
from lakeward.tables.options import NewColumns
from lakeward.tables.parquet import encode_rows
from lakeward_catalog.clock import now_ms
from lakeward_catalog.operations.plans import MAX_MANIFEST_BYTES
from lakeward_catalog.storage.locations import Location
from lakeward_catalog.storage.warehouse import Warehouse


class CopyFiles(TableFiles):
    """No credential is ever made for this folder."""

    def __init__(self, warehouse: Warehouse, folder: Location) -> None:
        self._warehouse, self.location, self._root = warehouse, str(folder), folder
        self._written: list[Location] = []

    def read(self, path: str) -> bytes:
        return self._warehouse.read(Location.parse(path), MAX_MANIFEST_BYTES)

    def write(self, path: str, data: bytes) -> None:
        self._written.append(Location.parse(path))
        self._warehouse.write(self._written[-1], data)

    def discard(self) -> None:
        self._warehouse.delete(*self._written)


def empty_table(table_id: str, folder: Location, columns: pa.Schema, failure: str) -> str:
    evolution = Evolution((), (), 0, NewColumns.ADD, failure)
    evolution.offer(columns)
    document = {
        "format-version": 2,
        "table-uuid": table_id,
        "location": str(folder),
        "last-sequence-number": 0,
        "last-updated-ms": now_ms(),
        "last-column-id": evolution.last_column_id,
        "schemas": [Schema(*evolution.fields(), schema_id=0).model_dump(mode="json")],
        "current-schema-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "default-spec-id": 0,
        "last-partition-id": 999,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "default-sort-order-id": 0,
        "snapshots": [],
    }
    return msgspec.json.encode(document).decode()


def append(files: CopyFiles, metadata: str, batches: Iterable[pa.RecordBatch]) -> tuple[str, int]:
    """The table's next metadata, and how many rows it then has."""
    document: Json = msgspec.json.decode(metadata)
    schema, added = Schema.model_validate(document["schemas"][0]), []
    for rows in _file_loads(batches):
        encoded = encode_rows(rows.rename_columns(labels(schema.fields)), schema.fields)
        files.write(path := files.path("data", f"{uuid4()}.parquet"), encoded.data)
        added.append(describe(path, encoded, Content.DATA, 0, Record()))
    manifests = [each for last in document["snapshots"] for each in read_manifests(files, last["manifest-list"])]
    forget_all_but(files, manifests)
    number, specs = document["last-sequence-number"] + 1, {0: UNPARTITIONED_PARTITION_SPEC}
    following = NextSnapshot(document.get("current-snapshot-id"), number, manifests, added, (), specs, [schema])
    snapshot = following.write(files, files.write, {})
    document |= {
        "last-sequence-number": number,
        "last-updated-ms": snapshot["timestamp-ms"],
        "current-snapshot-id": snapshot["snapshot-id"],
        "snapshots": [snapshot],
        "refs": {"main": {"snapshot-id": snapshot["snapshot-id"], "type": "branch"}},
    }
    data = msgspec.json.encode(document)
    files.write(files.path("metadata", f"{number:05}-{uuid4()}.metadata.json"), data)
    return data.decode(), int(snapshot["summary"]["total-records"])


def _file_loads(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for batch in batches:
        if batch.num_rows:
            waiting.append(batch)
            size += batch.nbytes
        if size >= FILE_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)
