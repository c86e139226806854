"""The one way to a table's files. Its writers chose every path in its metadata, so each is confined to its location."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, BinaryIO, Protocol, cast

import obstore
import pyarrow as pa
from obstore.exceptions import AlreadyExistsError as ObjectExistsError
from obstore.exceptions import BaseError as ObjectStoreError
from obstore.store import S3Store

from lakeward.tables.catalog import CatalogSession, TableName
from lakeward.tables.errors import TableError
from lakeward.tables.ranged import RangedFile
from lakeward.tables.signed_store import SignedStore
from lakeward_catalog.errors import AlreadyExistsError, BadRequestError, NotFoundError, UnavailableError
from lakeward_catalog.storage.config import KIND_PROPERTY
from lakeward_catalog.storage.folder import Folder
from lakeward_catalog.storage.locations import Location, key_fault

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Config, S3Credential


class MissingFileError(TableError):
    """A file of the table does not exist."""


@dataclass(frozen=True, slots=True)
class ListedFile:
    path: str
    size_bytes: int
    modified_ms: int


class _Store(Protocol):
    def open(self, key: str) -> BinaryIO: ...

    def read(self, key: str) -> bytes: ...

    def version(self, key: str) -> Hashable: ...

    def write(self, key: str, data: bytes) -> None: ...

    def write_new(self, key: str, data: bytes) -> None: ...

    def delete(self, key: str) -> None: ...

    def listing(self, folder: str) -> Iterator[tuple[str, int, int]]:
        """The key, size and modified time of each file."""


class TableFiles:
    """Reads, writes and deletes beneath one table's location. Only the catalog's reply configures it."""

    def __init__(self, session: CatalogSession, table: TableName, location: str, config: Mapping[str, str]) -> None:
        self._table = table
        self.location, self._root = location, Location.parse(location)
        self._store: _Store
        if self._root.scheme != "s3":
            raise TableError(
                f"Cannot use {table}: its location {location} is not in object storage. Use another table."
            )
        if KIND_PROPERTY not in config:
            config = session.credentials(table)  # The catalog gave no way to the files, and its refusal says why.
        self.is_built_in = config.get(KIND_PROPERTY) == "built-in"
        if session.folder and self.is_built_in:
            self._store = _LocalStore(session.folder)
        elif "signer.endpoint" in config:
            self._store = SignedStore(session, self._root.bucket, config)
        else:
            self._store = _RemoteStore(self._root.bucket, config, lambda: session.credentials(table))

    def path(self, *parts: str) -> str:
        return str(self._root.child(*parts))

    def confine(self, path: str) -> str:
        """The storage key of `path`, if that is inside the table."""
        try:
            location = Location.parse(path)
        except BadRequestError:
            location = None
        if location is None or location == self._root or not self._root.contains(location):
            raise TableError(
                f"Cannot use {self._table}: its metadata names {path[:300]!r}, which is outside the table's location. "
                "Nothing was read from there. Roll back the commit that added it."
            )
        return location.key

    def relative(self, path: str) -> str:
        return self.confine(path).removeprefix(f"{self._root.key}/")

    def is_at(self, location: str) -> bool:
        return Location.parse(location) == self._root

    @contextmanager
    def open(self, path: str, *, whole: bool = False) -> Iterator[BinaryIO]:
        with self._explained("read", path):
            key = self.confine(path)
            with pa.BufferReader(self._store.read(key)) if whole else self._store.open(key) as file:
                yield file

    def read(self, path: str) -> bytes:
        with self._explained("read", path):
            return self._store.read(self.confine(path))

    def version(self, path: str) -> Hashable:
        """Tells this file as it is now from any other, in any storage. Only someone who may read it can ask."""
        with self._explained("read", path):
            return path, self._store.version(self.confine(path))

    def write(self, path: str, data: bytes) -> None:
        """Returns once the file would survive a crash."""
        with self._explained("write", path):
            self._store.write(self.confine(path), data)

    def write_new(self, path: str, data: bytes) -> bool:
        """Like `write`, but leaves a file that exists alone and returns False, as it may after a lost reply."""
        with self._explained("write", path):
            try:
                self._store.write_new(self.confine(path), data)
            except (AlreadyExistsError, ObjectExistsError, FileExistsError):
                return False
        return True

    def listing(self, *parts: str) -> Iterator[ListedFile]:
        """The files at any depth in this folder of the table, or in all of it. Empty files may be left out."""
        folder = self._root.child(*parts) if parts else self._root
        with self._explained("list", str(folder)):
            for key, size_bytes, modified_ms in self._store.listing(folder.key):
                if key.startswith(f"{folder.key}/") and not key_fault(key):
                    yield ListedFile(f"{folder}{key.removeprefix(folder.key)}", size_bytes, modified_ms)

    def delete(self, path: str) -> None:
        with self._explained("delete", path):
            self._store.delete(self.confine(path))

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        failure = f"Cannot {verb} {path} of {self._table}"
        try:
            yield
        except (FileNotFoundError, NotFoundError) as error:
            raise MissingFileError(f"{failure}: it does not exist. Restore it, or roll the table back.") from error
        except (OSError, ObjectStoreError, pa.ArrowException) as error:
            reason = str(error).partition("\n")[0]
            raise UnavailableError(f"{failure}: {reason}. Check the file and its storage.") from error


class _LocalStore:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def open(self, key: str) -> BinaryIO:
        # Arrow reads its own kind of file without the GIL, and without a copy.
        return cast(BinaryIO, pa.OSFile(self._folder.open(key)[0]))

    def read(self, key: str) -> bytes:
        with self.open(key) as file:
            return file.read()

    def version(self, key: str) -> Hashable:
        descriptor, status = self._folder.open(key)
        os.close(descriptor)
        return status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size

    def write(self, key: str, data: bytes) -> None:
        self._folder.write(key, data)

    def write_new(self, key: str, data: bytes) -> None:
        self._folder.write(key, data, overwrite=False)

    def delete(self, key: str) -> None:
        self._folder.delete(key)

    def listing(self, folder: str) -> Iterator[tuple[str, int, int]]:
        return ((file.key, file.size_bytes, file.status.st_mtime_ns // 10**6) for file in self._folder.list(folder))


class _Credentials:
    """It must not lead back to its store. Python cannot see that cycle through obstore, and would never free it."""

    def __init__(self, config: Mapping[str, str], renew: Callable[[], Mapping[str, str]]) -> None:
        self._unused: Mapping[str, str] | None = config if "s3.access-key-id" in config else None
        self._renew = renew

    def __call__(self) -> "S3Credential":
        config, self._unused = self._unused or self._renew(), None
        expires_ms = config.get("s3.session-token-expires-at-ms")
        return {
            "access_key_id": config["s3.access-key-id"],
            "secret_access_key": config["s3.secret-access-key"],
            "token": config.get("s3.session-token"),
            "expires_at": datetime.fromtimestamp(int(expires_ms) / 1000, UTC) if expires_ms else None,
        }


class _RemoteStore:
    def __init__(self, bucket: str, config: Mapping[str, str], renew: Callable[[], Mapping[str, str]]) -> None:
        settings: S3Config = {
            "conditional_put": "etag",
            "region": config.get("s3.region", "us-east-1"),
            "virtual_hosted_style_request": config.get("s3.path-style-access") == "false",
        }
        if endpoint := config.get("s3.endpoint"):
            settings["endpoint"] = endpoint
        self._endpoint = endpoint
        self._heads: dict[str, ObjectMeta] = {}
        self._s3 = S3Store(
            bucket,
            config=settings,
            client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
            retry_config={"max_retries": 4},
            credential_provider=_Credentials(config, renew),
        )

    def open(self, key: str) -> BinaryIO:
        def fetch(start: int, end: int) -> bytes:
            return obstore.get_range(self._s3, key, start=start, end=end).to_bytes()

        head = self._heads.get(key) or obstore.head(self._s3, key)
        return cast(BinaryIO, RangedFile(head["size"], fetch))

    def read(self, key: str) -> bytes:
        return obstore.get(self._s3, key).bytes().to_bytes()

    def version(self, key: str) -> Hashable:
        self._heads[key] = head = obstore.head(self._s3, key)
        return self._endpoint, head["e_tag"], head["last_modified"], head["size"]

    def write(self, key: str, data: bytes) -> None:
        obstore.put(self._s3, key, data, use_multipart=False)

    def write_new(self, key: str, data: bytes) -> None:
        obstore.put(self._s3, key, data, mode="create", use_multipart=False)

    def delete(self, key: str) -> None:
        obstore.delete(self._s3, key)

    def listing(self, folder: str) -> Iterator[tuple[str, int, int]]:
        for page in obstore.list(self._s3, folder, chunk_size=1000):
            # obstore lists a directory marker as an empty file, without its slash.
            files = (file for file in page if file["size"])
            yield from ((file["path"], file["size"], int(file["last_modified"].timestamp() * 1000)) for file in files)
