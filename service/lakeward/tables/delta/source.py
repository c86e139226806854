"""What a Delta version is derived from: one snapshot's live files, of any Iceberg format, under the present schema."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import msgspec

from lakeward.tables.cache import CACHE, Origin
from lakeward.tables.catalog import Json, Metadata
from lakeward.tables.delta.actions import InexpressibleError
from lakeward.tables.files import TableFiles
from lakeward.tables.table import NAME_MAPPING
from lakeward_catalog.metadata.schema import Field, Schema
from lakeward_catalog.metadata.snapshots import Snapshot
from lakeward_catalog.planning.deletes import referenced_file
from lakeward_catalog.planning.manifests import (
    Content,
    Entry,
    Manifest,
    Status,
    bounds,
    counts,
    entries_of,
    manifests_of,
)


@dataclass(frozen=True)
class Source:
    """Equal sources give equal Delta versions."""

    table_uuid: str
    location: str
    fields: tuple[Field, ...]
    manifest_list: str | None
    identities: frozenset[tuple[int, int]]
    """The ids of each identity partition field and of its column."""
    name_mapping: str | None

    @classmethod
    def of(cls, metadata: Metadata) -> "Source":
        schema = next(each for each in metadata.schemas if each["schema-id"] == metadata.current_schema_id)
        snapshot = next(metadata.ancestors(metadata.current_snapshot_id), None)
        return cls(
            metadata.table_uuid,
            metadata.location,
            fields_of(schema),
            snapshot.manifest_list if snapshot else None,
            identities_of(metadata.partition_specs),
            metadata.properties.get(NAME_MAPPING),
        )


def fields_of(schema: Json) -> tuple[Field, ...]:
    return msgspec.convert(schema, Schema).fields


def identities_of(specs: Iterable[Json]) -> frozenset[tuple[int, int]]:
    parts = (part for spec in specs for part in spec["fields"] if part["transform"] == "identity")
    return frozenset((part["field-id"], part.get("source-id") or part["source-ids"][0]) for part in parts)


@dataclass(frozen=True, slots=True)
class LiveFile:
    path: str
    relative_path: str
    content: Content
    format: str
    size_bytes: int
    record_count: int
    sequence_number: int
    partition: tuple[int, str]
    """Equal for the files of one partition of one spec."""
    partition_fields: frozenset[str]
    """Those that have a value."""
    target: str | None
    """The one data file that a delete file is for."""
    offset: int | None
    null_counts: dict[int, int]
    nan_counts: dict[int, int]
    lower_bounds: dict[int, bytes]
    upper_bounds: dict[int, bytes]


def live_files(files: TableFiles, source: Source) -> list[tuple[LiveFile, list[LiveFile]]]:
    """Each data file, with the position delete files or the deletion vector that may apply to it."""
    if source.manifest_list is None:
        return []
    if not source.manifest_list:
        raise InexpressibleError("The snapshot has no manifest list. Commit with a newer engine.")
    snapshot = Snapshot(snapshot_id=0, timestamp_ms=0, manifest_list=source.manifest_list)
    manifests, group = list(manifests_of(snapshot, files.read)), (source.location, "delta")
    live = [file for manifest in manifests for file in _listed(files, source, manifest, group)]
    CACHE.retain(group, {manifest.path for manifest in manifests})
    data = [file for file in live if file.content == Content.DATA]
    if len({file.relative_path for file in data}) < len(data):
        raise InexpressibleError("The table lists a data file twice. Compact it.")
    _refuse_equality_deletes(data, [file for file in live if file.content == Content.EQUALITY_DELETES])
    near: dict[object, list[LiveFile]] = defaultdict(list)
    for file in live:
        if file.content == Content.POSITION_DELETES:
            near[file.target or file.partition].append(file)
    return [(file, _applying(file, [*near.get(file.path, ()), *near.get(file.partition, ())])) for file in data]


def _applying(file: LiveFile, deletes: Sequence[LiveFile]) -> list[LiveFile]:
    later = [each for each in deletes if each.sequence_number >= file.sequence_number]
    # A deletion vector holds all of its file's earlier position deletes.
    return [each for each in later if each.format == "puffin"] or later


def _refuse_equality_deletes(data: Sequence[LiveFile], deletes: Sequence[LiveFile]) -> None:
    newest: dict[tuple[int, str], int] = defaultdict(int)
    for each in deletes:
        reach = each.partition if each.partition_fields else (-1, "")
        newest[reach] = max(newest[reach], each.sequence_number)
    if any(file.sequence_number < max(newest[file.partition], newest[-1, ""]) for file in data):
        raise InexpressibleError("The table has equality deletes, which Delta cannot express. Compact it.")


def _listed(files: TableFiles, source: Source, manifest: Manifest, group: Hashable) -> list[LiveFile]:
    def decode() -> list[LiveFile]:
        entries = (entry for entry in entries_of(manifest, files.read) if entry.status != Status.DELETED)
        return [_live(files, entry, manifest.spec_id) for entry in entries]

    # The log is written for no caller, so a manifest need not be read again to prove access.
    key = (source.table_uuid, source.location, manifest.path, manifest.length, manifest.sequence_number)
    return CACHE.made(key, decode, _decoded_bytes, Origin(group, manifest.path))


def _decoded_bytes(listed: Sequence[LiveFile]) -> int:
    return sum(1_500 + 300 * len(file.null_counts) for file in listed)


def _live(files: TableFiles, entry: Entry, spec_id: int) -> LiveFile:
    file, kind = entry.file, entry.file.format.lower()
    is_vector = kind == "puffin" and file.content == Content.POSITION_DELETES and file.referenced_data_file
    if (kind != "parquet" and not is_vector) or file.key_metadata is not None:
        raise InexpressibleError(f"{file.path[:300]} is not plain Parquet. Rewrite the table's files as Parquet.")
    return LiveFile(
        path=file.path,
        relative_path=files.relative(file.path),
        content=file.content,
        format=kind,
        size_bytes=file.size,
        record_count=file.record_count,
        sequence_number=entry.sequence_number or 0,
        partition=(spec_id, repr(sorted(file.partition.items()))),
        partition_fields=frozenset(name for name, value in file.partition.items() if value is not None),
        target=referenced_file(file),
        offset=file.content_offset,
        null_counts=counts(file.null_counts),
        nan_counts=counts(file.nan_counts),
        lower_bounds=bounds(file.lower_bounds),
        upper_bounds=bounds(file.upper_bounds),
    )
