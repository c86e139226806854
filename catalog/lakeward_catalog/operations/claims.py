"""The one check on every location that a caller can influence.

A table claims each folder that it may write in before anything is read, written or vended there. It keeps the
folders that it has moved away from, since its older snapshots live in them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from sqlalchemy import Connection, bindparam, delete, insert, select

from lakeward_catalog.access.authorize import Access
from lakeward_catalog.access.privilege import Privilege
from lakeward_catalog.entity import Entity, Kind, State
from lakeward_catalog.errors import BadRequestError, ForbiddenError, UnavailableError
from lakeward_catalog.operations import catalogs
from lakeward_catalog.permit import Permit
from lakeward_catalog.storage.locations import Location, parse_root
from lakeward_catalog.store import entities
from lakeward_catalog.store.data_policies import copy_policies
from lakeward_catalog.store.epoch import advance_epoch
from lakeward_catalog.store.known import NOTHING_KNOWN, Known
from lakeward_catalog.store.prepared import Prepared
from lakeward_catalog.store.schema import locations

MAX_LOCATIONS = 16
_METADATA_PATH = "write.metadata.path"
_PATH_PROPERTIES = (_METADATA_PATH, "write.data.path", "write.object-storage.path", "write.folder-storage.path")
_CLAIMED = Prepared(select(locations.c.location).filter_by(entity_id=bindparam("id")).order_by(locations.c.location))


class Placed(Protocol):
    """The metadata of a table or of a view."""

    @property
    def location(self) -> str: ...

    @property
    def properties(self) -> Mapping[str, str]: ...


def roots_of(location: str, properties: Mapping[str, str]) -> list[Location]:
    """Every folder that a table or view with this location and these properties writes in."""
    return [parse_root(location), *(parse_root(properties[key]) for key in _PATH_PROPERTIES if key in properties)]


def metadata_folder(metadata: Placed) -> str:
    """As the client spelled it, since Hadoop tells `s3a://` from `s3://`, and clients compare locations as text."""
    chosen = metadata.properties.get(_METADATA_PATH)
    return chosen.removesuffix("/") if chosen else f"{metadata.location.removesuffix('/')}/metadata"


def assigned_location(catalog: Entity, entity_id: str) -> Location:
    return catalogs.base_location(catalog).child(entity_id)


def claimed_by(connection: Connection, entity: Entity, known: Known = NOTHING_KNOWN) -> list[Location]:
    def read() -> list[Location]:
        return [Location.parse(text) for (text,) in _CLAIMED.rows(connection, id=entity.id)]

    # Only a live entity's claims move the epoch.
    return list(known.recall(("claims", entity.id), read)) if entity.state == State.LIVE else read()


def outside(roots: Sequence[Location], places: Iterable[Location]) -> list[Location]:
    return [place for place in places if not any(root.contains(place) for root in roots)]


def confine(entity: Entity, roots: Sequence[Location], files: Iterable[str]) -> None:
    if strays := outside(roots, map(Location.parse, files)):
        raise ForbiddenError(f"Invalid location {strays[0]}: it is outside the locations of {entity}")


def check_allowed(catalog: Entity, places: Iterable[Location]) -> None:
    allowed, base = catalogs.allowed_locations(catalog), catalogs.base_location(catalog)
    for place in places:
        if outside(allowed, [place]) or place in allowed or place.contains(base):
            raise ForbiddenError(
                f"Invalid location {place}: catalog {catalog.name} allows only folders beneath "
                + ", ".join(map(str, allowed))
            )


def claim(connection: Connection, permit: Permit, entity: Entity, roots: Sequence[Location]) -> None:
    """Runs in an exclusive transaction, so that two tables cannot claim one folder at once."""
    check_allowed(entity.catalog, roots)
    claimed = claimed_by(connection, entity)
    for root in sorted(roots, key=lambda root: len(root.key)):
        if not outside(claimed, [root]):
            continue
        if len(claimed) >= MAX_LOCATIONS:
            raise BadRequestError(f"Cannot use {root}: {entity} has had {MAX_LOCATIONS} locations, which is the limit")
        _check_moved_in(permit, entity, root)
        _clear(connection, permit, entity, root)
        connection.execute(insert(locations), {"location": str(root), "entity_id": entity.id})
        claimed.append(root)
        # Another commit may have published it since the caller found it staged.
        if (now := entities.get(connection, entity.id)) and now.state == State.LIVE:
            advance_epoch(connection)


def check_readable(connection: Connection, permit: Permit, file: Location) -> None:
    """Before the server reads a file for a caller: it must lie where the caller could make a table."""
    check_allowed(permit.entity.catalog, [file])
    for _, holder in _overlapping(connection, file):
        if holder.id != permit.entity.id:
            _check_yields(connection, permit, holder, file)


def _check_moved_in(permit: Permit, claimant: Entity, root: Location) -> None:
    """Until all of an imported catalog is here, a folder that nothing claims may hold a table that is Polaris's."""
    catalog = claimant.catalog
    if catalog.read_only and not permit.caller.is_admin and not assigned_location(catalog, claimant.id).contains(root):
        raise ForbiddenError(
            f"Invalid location {root}: only ADMIN may choose one in {catalog} "
            "until `lakeward import polaris --cutover` has brought all of its tables."
        )


def _clear(connection: Connection, permit: Permit, claimant: Entity, root: Location) -> None:
    for location, holder in _overlapping(connection, root):
        if holder.id != claimant.id:
            _check_yields(connection, permit, holder, root)
            if not root.contains(Location.parse(location)):  # The rest would be left for anyone to claim and read.
                raise ForbiddenError(
                    f"Invalid location {root}: it is inside {location}, which a dropped or staged table holds. "
                    "Use that whole folder, or another."
                )
        if holder.state == State.DROPPED:  # Its files are no longer its own, so it can be neither restored nor purged.
            entities.save(connection, replace(holder, expires_ms=None))
            copy_policies(connection, holder, claimant)
        connection.execute(delete(locations).filter_by(location=location))


def _overlapping(connection: Connection, place: Location) -> Iterator[tuple[str, Entity]]:
    above = locations.c.location.in_([str(folder) for folder in (place, *place.ancestors())])
    query = select(locations).where(above | entities.starts_with(locations.c.location, f"{place}/"))
    for row in connection.execute(query).all():
        if holder := entities.get(connection, row.entity_id):
            yield row.location, holder


def _check_yields(connection: Connection, permit: Permit, holder: Entity, place: Location) -> None:
    """What has no name any more yields its folder, to a caller who gains nothing by getting it."""
    if holder.state == State.PURGING:
        raise UnavailableError(f"Cannot use {place} yet: a dropped table's files are being deleted there. Try again.")
    if holder.state == State.STAGED:
        yields = holder.owner_id == permit.caller.id
    else:
        needed = Privilege.VIEW_WRITE_PROPERTIES if holder.kind == Kind.VIEW else Privilege.TABLE_WRITE_DATA
        yields = holder.state == State.DROPPED and needed in Access(connection, permit.caller, "").privileges(holder)
    if not yields or holder.guardian:
        raise ForbiddenError(f"Invalid location {place}: it overlaps the location of another table or view")
