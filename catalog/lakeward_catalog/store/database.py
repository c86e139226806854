"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, create_engine, event, exc, make_url, text

from lakeward_catalog.errors import BadRequestError, CommitStateUnknownError, UnavailableError
from lakeward_catalog.store.prepared import Prepared

_BUSY_SECONDS = 30
_POSTGRES_WRITERS = 16
_STRUCTURE_LOCK = 0x4C414B45
_BEGIN = Prepared(text("BEGIN"))
_BEGIN_REPEATABLE = Prepared(text("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"))
_COMMIT = Prepared(text("COMMIT"))


class Database:
    def __init__(self, url: str) -> None:
        self.url = make_url(url)
        backend = self.url.get_backend_name()
        if backend not in ("sqlite", "postgresql", "postgres"):
            raise BadRequestError(f"Cannot keep state in {backend}: use a sqlite:// or postgresql:// URL")
        self.is_sqlite = backend == "sqlite"
        if not self.is_sqlite:
            self.url = self.url.set(drivername="postgresql+psycopg")
        # Transactions are opened by hand: a read then costs no round trip for BEGIN, and a write can lock at once.
        self.engine = create_engine(
            self.url,
            isolation_level="AUTOCOMMIT",
            pool_size=8,
            max_overflow=16,
            pool_use_lifo=True,
            hide_parameters=True,
            connect_args={"timeout": _BUSY_SECONDS} if self.is_sqlite else {},
        )
        # SQLite's own wait for the write lock sleeps and polls, so this process's writers queue here instead.
        # On PostgreSQL, writers that wait for a lock must leave some connections to readers and health checks.
        self._turns = threading.Lock() if self.is_sqlite else threading.Semaphore(_POSTGRES_WRITERS)
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees all that was committed before it.

        Never open a second connection while holding one: enough requests doing so at once would exhaust the pool, and
        wait for each other.
        """
        try:
            with self.engine.connect() as connection:
                yield connection
        except (exc.OperationalError, exc.TimeoutError) as error:
            if _is_full(error):
                raise UnavailableError("The database's disk is full. Nothing was changed. Make room on it.") from error
            raise UnavailableError("The database is not available. Nothing was changed; try again.") from error

    @contextmanager
    def one_moment(self) -> Iterator[Connection]:
        """Every statement sees the state that the first one saw, and no writer waits. Only for reads."""
        with self.read() as connection:
            (_BEGIN if self.is_sqlite else _BEGIN_REPEATABLE).change(connection, {})
            try:
                yield connection
            finally:
                # Not a rollback, after which psycopg prepares every statement again. A failure here loses nothing.
                if not connection.invalidated:
                    with suppress(exc.DBAPIError):
                        _COMMIT.change(connection, {})

    @contextmanager
    def write(self, *, exclusive: bool = True) -> Iterator[Connection]:
        """One durable transaction.

        Exclusive ones run one at a time on all replicas, so what they check stays true until they commit. Others
        must guard each row that they change by its expected value.
        """
        with self._turn(), self.read() as connection:
            # Through SQLAlchemy, since Alembic commits by itself on a connection that seems to have no transaction.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN")
            try:
                if exclusive and not self.is_sqlite:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_STRUCTURE_LOCK})")
                yield connection
            except BaseException:
                if not connection.invalidated:
                    connection.connection.rollback()
                raise
            try:
                connection.exec_driver_sql("COMMIT")
            except exc.DBAPIError as error:
                connection.invalidate()
                if _is_full(error):  # SQLite could not write the transaction whole, so it can never count.
                    raise
                raise CommitStateUnknownError(
                    "The database did not confirm the change, which may have been applied. Check before repeating it."
                ) from error

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._turns.acquire(timeout=2 * _BUSY_SECONDS):
            raise UnavailableError("The database is too busy to take a change. Nothing was changed; try again.")
        try:
            yield
        finally:
            self._turns.release()


def _is_full(error: Exception) -> bool:
    return getattr(getattr(error, "orig", None), "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            # When two processes set up a new file at once, SQLite refuses one without waiting.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    for pragma in ("synchronous=FULL", "fullfsync=ON", "foreign_keys=ON", "secure_delete=FAST"):
        connection.execute(f"PRAGMA {pragma}").fetchall()
