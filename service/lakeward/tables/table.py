"""An Iceberg table as it stood when it was loaded."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache

import msgspec
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.name_mapping import MappedField, parse_mapping_from_json

from lakeward.tables.catalog import CatalogSession, Loaded, Metadata, Snapshot, TableName
from lakeward.tables.errors import TableError
from lakeward.tables.files import TableFiles
from lakeward.tables.manifests import Manifest, forget_all_but, read_manifests

NAME_MAPPING = "schema.name-mapping.default"


class Table:
    def __init__(
        self,
        session: CatalogSession,
        name: TableName,
        loaded: Loaded,
        *,
        staged: bool = False,
        any_format: bool = False,
    ) -> None:
        """`any_format` is for work that neither reads rows nor writes manifests."""
        self.name, self._session, self._config = name, session, loaded.config
        self.metadata_location = loaded.metadata_location
        self.metadata = loaded.metadata
        self.staged = staged
        """Whether it only has a location so far, and comes to exist with its first commit."""
        if self.metadata.format_version != 2 and not any_format:
            remedy = "Set its format-version to 2" if self.metadata.format_version == 1 else "Load into another table"
            raise TableError(
                f"Cannot write {name}: it is in Iceberg format {self.metadata.format_version}, "
                f"and Lakeward writes format 2. {remedy}."
            )
        self.files = TableFiles(session, name, self.metadata.location, loaded.config)

    @classmethod
    def load(cls, session: CatalogSession, name: TableName) -> "Table | None":
        loaded = session.load(name)
        return None if loaded is None else cls(session, name, loaded)

    def with_metadata(self, metadata: Metadata) -> "Table":
        """Another state of the same table, such as that of a branch."""
        return Table(self._session, self.name, Loaded(metadata, self._config))

    @property
    def properties(self) -> Mapping[str, str]:
        return self.metadata.properties

    @cached_property
    def schema(self) -> Schema:
        current = self.metadata.current_schema_id
        return _parsed(
            msgspec.json.encode(next(each for each in self.metadata.schemas if each["schema-id"] == current))
        )

    @cached_property
    def schemas(self) -> list[Schema]:
        """Every schema that the table has had, newest first."""
        return [Schema.model_validate(each) for each in reversed(self.metadata.schemas)]

    @cached_property
    def specs(self) -> dict[int, PartitionSpec]:
        return {each["spec-id"]: PartitionSpec.model_validate(each) for each in self.metadata.partition_specs}

    @cached_property
    def snapshot(self) -> Snapshot | None:
        return next(self.metadata.ancestors(self.metadata.current_snapshot_id), None)

    @property
    def snapshot_id(self) -> int | None:
        return self.snapshot.snapshot_id if self.snapshot else None

    @cached_property
    def manifests(self) -> list[Manifest]:
        manifests = read_manifests(self.files, self.snapshot.manifest_list) if self.snapshot else []
        if self.metadata_location:  # Only the catalog's own state has one.
            forget_all_but(self.files, manifests)
        return manifests

    @cached_property
    def mapped_names(self) -> dict[int, list[str]]:
        """What each field is called in files that have no field ids."""
        try:
            return dict(_flattened(parse_mapping_from_json(self.properties.get(NAME_MAPPING, "[]")).root))
        except ValueError as error:
            raise TableError(f"Cannot read {self.name}: its property {NAME_MAPPING} is not valid. Fix it.") from error


@lru_cache(maxsize=64)
def _parsed(schema: bytes) -> Schema:
    return Schema.model_validate(msgspec.json.decode(schema))


def _flattened(fields: Sequence[MappedField]) -> Iterator[tuple[int, list[str]]]:
    for field in fields:
        if field.field_id is not None:
            yield field.field_id, field.names
        yield from _flattened(field.fields)
