"""`lakeward backup`: the database at one moment, and the files that it named then."""

from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from sqlalchemy import Connection

from lakeward.backups import archive, holding, rows
from lakeward.backups.archive import Manifest, Writer
from lakeward.backups.contents import Occupant, occupants
from lakeward.backups.files import Copier
from lakeward.backups.replies import Backup, Damage
from lakeward.home import Home
from lakeward.runs.records import moment, new_id
from lakeward.service import backend_of, connected_database, enter_home
from lakeward.settings import Settings
from lakeward_catalog.access import audit
from lakeward_catalog.clock import now_ms
from lakeward_catalog.errors import BadRequestError, ConflictError
from lakeward_catalog.operations.backend import Backend
from lakeward_catalog.store.database import Database
from lakeward_catalog.store.key_check import check_master_key

MASTER_KEY, ROOT_CREDENTIAL = "home/master.key", "home/root.credential"
_DAY_MS = 86_400_000
_ATTEMPTS = 3


@dataclass(frozen=True)
class Wanted:
    data: bool = True
    master_key: bool = True
    keep_days: float = 7


class _NewDamageError(Exception):
    """An erasure or another engine may have deleted a file just as it was wanted."""


def take(settings: Settings, path: Path, wanted: Wanted) -> Backup:
    """Servers may be running, or not. It migrates nothing, and makes no home."""
    home, path = enter_home(settings), path.resolve()
    if path.is_relative_to(home.warehouse.resolve()):
        raise BadRequestError(f"Cannot write the backup {path}: that is inside the warehouse. Name another place.")
    with closing(connected_database(settings, home)) as database:
        _check_current(database, home)
        if not (key := settings.master_key or home.stored_master_key()):
            raise BadRequestError(
                f"Cannot back up: {home.path} has no master key. Set LAKEWARD_HOME or LAKEWARD_MASTER_KEY as for "
                "the server."
            )
        backend = backend_of(settings, home, database, key)
        with database.write() as connection:
            check_master_key(connection, backend.master_key.derive("key check").hex())
        secrets = {MASTER_KEY: key, ROOT_CREDENTIAL: home.root_credential()} if wanted.master_key else {}
        taking = _Taking(backend, wanted, {name: text for name, text in secrets.items() if text})
        for _ in range(_ATTEMPTS - 1):
            with suppress(_NewDamageError):
                return taking.attempt(path, is_last=False)
        return taking.attempt(path, is_last=True)


def _check_current(database: Database, home: Home) -> None:
    found = {}
    if not database.is_sqlite or Path(database.url.database or "").is_file():
        with database.read() as connection:
            found = rows.revisions_of(connection)
    if not found:
        raise BadRequestError(
            f"There is nothing to back up in {home.path if database.is_sqlite else database.url.set(query={})}. "
            "Run this on a server's machine, with its LAKEWARD_HOME and LAKEWARD_DATABASE_URL."
        )
    if found != {each.version_table: each.revisions[-1] for each in rows.HISTORIES}:
        raise ConflictError("Cannot back up: the database is of another release. Use the Lakeward that serves it.")


class _Taking:
    def __init__(self, backend: Backend, wanted: Wanted, secrets: dict[str, str]) -> None:
        self._backend, self._database, self._wanted, self._secrets = backend, backend.database, wanted, secrets
        self._damaged_before: Collection[str] = ()

    def attempt(self, path: Path, *, is_last: bool) -> Backup:
        backup_id = new_id()
        with holding.everything(self._database, backup_id), archive.writing(path) as writer:
            backup, left = self._write(writer, backup_id)
            damaged, before = {each.table for each in backup.damaged}, self._damaged_before
            self._damaged_before = damaged
            if damaged.difference(before) and not is_last:
                raise _NewDamageError
            with self._database.write() as connection:
                holding.narrow(connection, backup, left)
                note(connection, "backup", backup)
        return backup

    def _write(self, writer: Writer, backup_id: str) -> tuple[Backup, list[Occupant]]:
        copier = Copier(self._backend, writer)
        with self._database.read() as connection:
            earlier = occupants(connection)
        for each in filter(self._is_copied, earlier):
            copier.copy_delta_log(each)
        with self._database.one_moment() as connection:
            found, taken_ms = occupants(connection), now_ms()
            state = rows.dump(connection, writer)
        faults = [(each, copier.copy_rest(each, taken_ms)) for each in filter(self._is_copied, found)]
        left = [each for each in found if not self._is_copied(each)]
        # A reflection is made again if need be.
        damaged = [Damage(each.entity.full_name, fault) for each, fault in faults if fault and each.pointer]
        backup = self._described(backup_id, taken_ms, found, copier, damaged)
        for name, text in self._secrets.items():
            writer.add(name, text.encode())
        writer.describe(Manifest(backup, state, has_warehouse=self._wanted.data))
        return backup, left

    def _described(
        self, backup_id: str, taken_ms: int, found: Sequence[Occupant], copier: Copier, damaged: list[Damage]
    ) -> Backup:
        left = sorted({each.entity.catalog.name for each in found if not self._is_copied(each)})
        kept_ms = round(self._wanted.keep_days * _DAY_MS)
        return Backup(
            id=backup_id,
            taken_at=moment(taken_ms),
            release=version("lakeward"),
            database=self._database.engine.dialect.name,
            holds_data=self._wanted.data and not left,
            holds_master_key=self._wanted.master_key,
            tables=sum(each.is_table and each.is_readable for each in found),
            files=len(copier.sizes),
            data_bytes=sum(copier.sizes.values()),
            left_in_storage=left,
            files_kept_until=moment(taken_ms + kept_ms) if left and kept_ms else None,
            damaged=damaged,
        )

    def _is_copied(self, occupant: Occupant) -> bool:
        return self._wanted.data and occupant.is_built_in


def note(connection: Connection, action: str, backup: Backup) -> None:
    """Whoever can read the home needs no token, so the audit log has no name for them."""
    detail = f"backup {backup.id}, {'with' if backup.holds_master_key else 'without'} the master key"
    audit.record(connection, {audit.Entry("(operator)", action, "service", "", audit.Outcome.ALLOWED, detail): 1})
