"""Manifests and manifest lists. The only module that uses PyIceberg's lower-level classes."""

import hashlib
import io
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Final, NoReturn
from uuid import UUID, uuid4

from pyiceberg import manifest as avro
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from lakeward.tables.cache import CACHE, Origin
from lakeward.tables.catalog import Json
from lakeward.tables.errors import TableError
from lakeward.tables.files import TableFiles
from lakeward.tables.parquet import Encoded

Content = avro.DataFileContent
DataFile = avro.DataFile
Entry = avro.ManifestEntry
Store = Callable[[str, bytes], None]

# Each commit adds a manifest, and each plan reads them all, so small ones are combined once there are this many.
_MAX_SMALL_MANIFESTS = 12
_SMALL_MANIFEST_FILES = 100
MANIFEST_FILES = 1_000
"""The most in one manifest, since a commit writes again each manifest that loses a file."""
_STORED_AT_ONCE = 4
_CODEC: Final = "deflate"


@dataclass(frozen=True)
class Manifest:
    file: avro.ManifestFile
    entries: Sequence[Entry]
    """Its live files."""


def read_manifests(files: TableFiles, manifest_list: str) -> list[Manifest]:
    """Refuses the snapshot if any of its files is outside the table."""
    try:
        listed = avro.read_manifest_list(_Reader(files.read(manifest_list)).new_input(manifest_list))
        return [Manifest(file, _entries(files, file)) for file in listed]
    except (ValueError, EOFError, KeyError, TypeError) as error:
        raise TableError(f"Cannot read the manifests of {manifest_list}: {error}. Roll the table back.") from error


def forget_all_but(files: TableFiles, manifests: Sequence[Manifest]) -> None:
    """Frees what this process had decoded from files that have left the table."""
    listed = (entry.data_file.file_path for manifest in manifests for entry in manifest.entries)
    CACHE.retain(files.location, {*listed, *(manifest.file.manifest_path for manifest in manifests)})


def _entries(files: TableFiles, file: avro.ManifestFile) -> Sequence[Entry]:
    def decode() -> Sequence[Entry]:
        entries = file.fetch_manifest_entry(_Reader(data))
        for entry in entries:
            files.confine(entry.data_file.file_path)
            partition = entry.data_file.partition
            for n in range(len(partition)):
                # PyIceberg reads a UUID as an object, but cannot compare it with the bytes that it writes.
                if isinstance(partition[n], UUID):
                    partition[n] = partition[n].bytes
        return entries

    data = files.read(file.manifest_path)
    inherited = file.added_snapshot_id, file.sequence_number, file.partition_spec_id
    key = files.location, hashlib.sha256(data).digest(), inherited
    return CACHE.made(key, decode, _decoded_bytes, Origin(files.location, file.manifest_path))


def _decoded_bytes(entries: Sequence[Entry]) -> int:
    return sum(2_000 + 600 * len(entry.data_file.column_sizes or ()) for entry in entries)


def describe(path: str, encoded: Encoded, content: Content, spec_id: int, partition: Record) -> DataFile:
    statistics = {name: value for name, value in vars(encoded).items() if name != "data"}
    file = DataFile.from_args(
        content=content,
        file_path=path,
        file_format=avro.FileFormat.PARQUET,
        partition=partition,
        file_size_in_bytes=len(encoded.data),
        **statistics,
    )
    file.spec_id = spec_id
    return file


@dataclass(frozen=True)
class NextSnapshot:
    """A snapshot that is about to be written, on top of `manifests`."""

    parent_id: int | None
    sequence_number: int
    manifests: Sequence[Manifest]
    added: Sequence[DataFile]
    removed: Collection[str]
    specs: Mapping[int, PartitionSpec]
    schemas: Sequence[Schema]
    """The snapshot's own schema first, then older ones, which may still hold the source of an old partition field."""
    data_sequence_numbers: Mapping[str, int] = field(default_factory=dict)
    """Of added files whose rows are older than this snapshot."""
    regroups: bool = False
    """Whether every manifest is written again, in the order of partitions."""

    def write(self, files: TableFiles, store: Store, summary: Mapping[str, str]) -> Json:
        """Stores the manifests and their list, and returns the snapshot as a commit states it."""
        # Nothing names these files until the commit, so they may reach storage in any order.
        with ThreadPoolExecutor(_STORED_AT_ONCE) as pool:
            storing: list[Future[None]] = []
            snapshot = self._encode(files, lambda path, data: storing.append(pool.submit(store, path, data)), summary)
        for stored in storing:
            stored.result()
        return snapshot

    def _encode(self, files: TableFiles, store: Store, summary: Mapping[str, str]) -> Json:
        snapshot_id = secrets.randbits(62) + 1
        rewritten = self._rewritten()
        groups: dict[tuple[int, bool], list[Entry | DataFile]] = defaultdict(list)
        for file in self.added:
            groups[file.spec_id, file.content != Content.DATA].append(file)
        for entry in (entry for manifest in self.manifests if manifest.file in rewritten for entry in manifest.entries):
            groups[entry.data_file.spec_id, entry.data_file.content != Content.DATA].append(entry)
        listed = []
        for group, items in groups.items():
            if self.regroups:
                items.sort(key=lambda item: repr((item if isinstance(item, DataFile) else item.data_file).partition))
            for start in range(0, len(items), MANIFEST_FILES):
                output = _Buffer(files.path("metadata", f"{uuid4()}-m.avro"), store)
                listed.append(self._write_manifest(output, snapshot_id, *group, items[start : start + MANIFEST_FILES]))
        listed += [each.file for each in self.manifests if each.entries and each.file not in rewritten]
        output = _Buffer(files.path("metadata", f"snap-{snapshot_id}-{uuid4()}.avro"), store)
        with avro.write_manifest_list(2, output, snapshot_id, self.parent_id, self.sequence_number, _CODEC) as writer:
            writer.add_manifests(listed)
        return {
            "snapshot-id": snapshot_id,
            **({} if self.parent_id is None else {"parent-snapshot-id": self.parent_id}),
            "sequence-number": self.sequence_number,
            "timestamp-ms": time.time_ns() // 1_000_000,
            "manifest-list": output.location,
            "schema-id": self.schemas[0].schema_id,
            "summary": {**self._summary(), **summary},
        }

    def _rewritten(self) -> set[avro.ManifestFile]:
        if self.regroups:
            return {each.file for each in self.manifests}
        small = [each.file for each in self.manifests if len(each.entries) < _SMALL_MANIFEST_FILES]
        losing = {
            each.file
            for each in self.manifests
            if any(entry.data_file.file_path in self.removed for entry in each.entries)
        }
        return losing.union(small) if len(small) > _MAX_SMALL_MANIFESTS else losing

    def _write_manifest(
        self, output: OutputFile, snapshot_id: int, spec_id: int, deletes: bool, items: Sequence[Entry | DataFile]
    ) -> avro.ManifestFile:
        spec = self.specs[spec_id]
        sources = {part.source_id for part in spec.fields}
        schema = next((each for each in self.schemas if sources <= each.field_ids), self.schemas[0])
        kind = _DeleteManifestWriter if deletes else avro.ManifestWriterV2
        with kind(spec, schema, output, snapshot_id, _CODEC) as writer:
            for item in items:
                if isinstance(item, DataFile):
                    sequence_number = self.data_sequence_numbers.get(item.file_path)
                    writer.add(Entry.from_args(data_file=item, sequence_number=sequence_number))
                elif item.data_file.file_path in self.removed:
                    writer.delete(item)
                else:
                    writer.existing(item)
        return writer.to_manifest_file()

    def _summary(self) -> dict[str, str]:
        before = [entry.data_file for manifest in self.manifests for entry in manifest.entries]
        added, removed = _tally(self.added), _tally([file for file in before if file.file_path in self.removed])
        total = _tally(before)
        total.update(added)
        total.subtract(removed)
        summary = {f"total-{name}": str(count) for name, count in total.items()}
        summary |= {f"added-{name}": str(count) for name, count in added.items() if count}
        for name, count in (+removed).items():
            summary[f"deleted-{name}" if name in ("data-files", "records") else f"removed-{name}"] = str(count)
        if not removed["data-files"] and not added["delete-files"]:
            return {"operation": "append", **summary}
        return {"operation": "overwrite" if added["data-files"] else "delete", **summary}


def _tally(files: Sequence[DataFile]) -> Counter[str]:
    rows = {
        Content.DATA: "records",
        Content.POSITION_DELETES: "position-deletes",
        Content.EQUALITY_DELETES: "equality-deletes",
    }
    tally = Counter(dict.fromkeys(("data-files", "delete-files", "files-size", *rows.values()), 0))
    for file in files:
        tally["data-files" if file.content == Content.DATA else "delete-files"] += 1
        tally[rows[file.content]] += file.record_count
        tally["files-size"] += file.file_size_in_bytes
    return tally


class _DeleteManifestWriter(avro.ManifestWriterV2):
    def content(self) -> avro.ManifestContent:
        return avro.ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


class _Buffer(InputFile, OutputFile):
    """A file in memory, so that PyIceberg never touches storage itself."""

    def __init__(self, location: str, store: Store, data: bytes = b"") -> None:
        super().__init__(location)
        self._store, self._data = store, data

    def __len__(self) -> int:
        return len(self._data)

    def exists(self) -> bool:
        return bool(self._data)

    def to_input_file(self) -> InputFile:
        return self

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self._data)

    def create(self, overwrite: bool = False) -> Any:
        return _Output(self._finish)

    def _finish(self, data: bytes) -> None:
        self._data = data
        self._store(self.location, data)


class _Output(io.BytesIO):
    def __init__(self, finish: Callable[[bytes], None]) -> None:
        super().__init__()
        self._finish = finish

    def close(self) -> None:
        data = self.getvalue()
        super().close()
        self._finish(data)


class _Reader(FileIO):
    """Hands PyIceberg one file that has been read already."""

    def __init__(self, data: bytes) -> None:
        super().__init__()
        self._data = data

    def new_input(self, location: str) -> InputFile:
        return _Buffer(location, _refuse, self._data)

    def new_output(self, location: str) -> OutputFile:
        _refuse()

    def delete(self, location: str | InputFile | OutputFile) -> None:
        _refuse()


def _refuse(*_: object) -> NoReturn:
    raise io.UnsupportedOperation("a manifest that is being read cannot be changed")
