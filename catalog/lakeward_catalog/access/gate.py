"""Opens a request's transaction as its caller, and sees that it reaches the audit log."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from sqlalchemy import Connection

from lakeward_catalog.access.audit import AuditLog, Entry, record
from lakeward_catalog.access.authorize import Access
from lakeward_catalog.access.callers import resolve_caller
from lakeward_catalog.clock import now_ms
from lakeward_catalog.errors import ForbiddenError
from lakeward_catalog.permit import Caller, Identity
from lakeward_catalog.store.database import Database
from lakeward_catalog.store.known import NOTHING_KNOWN, Known, Memory
from lakeward_catalog.store.shared_transactions import SharedTransactions

_READING_A_TABLE = frozenset(
    {"get_config", "load_table", "load_credentials", "sign_request", "useCredentials"}
    | {"plan_table_scan", "fetch_planning_result", "fetch_scan_tasks", "cancel_planning"}
)


class Finish(Protocol):
    """Opens the one transaction in which a request's change takes effect, after its files are durable."""

    def __call__(self, *, exclusive: bool) -> AbstractContextManager[Connection]: ...


class FinishShared(Protocol):
    """Like `Finish`, for a change that locks one entity's rows and checks them itself. It may be run twice."""

    def __call__(self, entity_id: str, apply: Callable[[Connection], None]) -> None: ...


class _Shared(NamedTuple):
    entity_id: str
    apply: Callable[[Connection], None]
    audited: list[Entry]


class Gate:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.audit = AuditLog(database)
        self._memory = Memory()
        self._shared = SharedTransactions(database, _apply_all)

    @contextmanager
    def reading(self, identity: Identity, action: str) -> Iterator[Access]:
        with self.checking(identity, action) as access:
            yield access
        self.audit.hold(access.entries())

    @contextmanager
    def changing(self, identity: Identity, action: str, *, checks_first: bool = False) -> Iterator[Access]:
        """The check, the change and its audit row are one transaction, and no other change runs beside it.

        `checks_first` promises that the Access is asked nothing after the first write, so it may use what is known.
        """
        with self.database.write() as connection:
            known = self._memory.now(connection) if checks_first else NOTHING_KNOWN
            with self._access(connection, identity, action, known) as access:
                yield access
                record(connection, Counter(access.entries()))

    @contextmanager
    def checking(self, identity: Identity, action: str) -> Iterator[Access]:
        """Audits only a refusal or failure: for a check that precedes a change, or repeats an audited one.

        It reads one moment, or a grant that has since been revoked could meet a policy's later absence.
        """
        with (
            self.database.one_moment() as connection,
            self._access(connection, identity, action, self._memory.now(connection)) as access,
        ):
            yield access

    @contextmanager
    def finishing(self, checked: Access, *, exclusive: bool) -> Iterator[Connection]:
        """The transaction of a change whose files were written after `checking`, while no lock was held."""
        with self.database.write(exclusive=exclusive) as connection:
            yield connection
            record(connection, Counter(checked.entries()))

    def finish_shared(self, checked: Access, entity_id: str, apply: Callable[[Connection], None]) -> None:
        self._shared.commit(_Shared(entity_id, apply, checked.entries()))

    def _access(
        self, connection: Connection, identity: Identity, action: str, known: Known
    ) -> AbstractContextManager[Access]:
        return self.auditing_failure(access_of(connection, identity, action, known))

    @contextmanager
    def auditing_failure(self, access: Access) -> Iterator[Access]:
        try:
            yield access
        except Exception:
            self.audit.hold(access.entries(failed=True))
            raise


def access_of(connection: Connection, identity: Identity, action: str, known: Known) -> Access:
    """Within a transaction that is already open. Nothing audits it."""
    if identity.only_reads is not None and action not in _READING_A_TABLE:
        raise ForbiddenError("This token can only read the tables that it was made for.")
    # An outside issuer's groups stop counting at a time of their own.
    key = "caller", identity, identity.outside and now_ms() < identity.outside.expires_ms
    return Access(connection, known.recall(key, lambda: resolve_caller(connection, identity), _bytes_of), action, known)


def _apply_all(connection: Connection, changes: Sequence[_Shared]) -> None:
    # In one order on every replica, so that two transactions cannot wait for each other's rows.
    for change in sorted(changes, key=lambda change: change.entity_id):
        change.apply(connection)
    record(connection, Counter(entry for change in changes for entry in change.audited))


def _bytes_of(caller: Caller) -> int:
    identity = caller.identity
    groups = identity.outside.groups if identity.outside else ()
    names = (*(identity.only_roles or ()), *(identity.only_reads or ()), *groups)
    return 250 * len(caller.grantee_ids) + sum(map(sys.getsizeof, names))
