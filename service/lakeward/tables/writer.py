"""Writes batches to one table, each exactly once."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import msgspec
import pyarrow as pa

from lakeward.batch import Batch, Cursor, Deletes, Mode, Rows
from lakeward.tables import rollback, spool
from lakeward.tables.archived import archived
from lakeward.tables.attempt import Attempt, evolution_of
from lakeward.tables.blocklist import LAST_ERASURE, Blocklist, has_erasures
from lakeward.tables.catalog import CatalogSession, Json, StoredCursor, TableName
from lakeward.tables.columns import arrow_field, concat, empty, labels
from lakeward.tables.counts import Counts
from lakeward.tables.delta.following import mirror_again, mirrored
from lakeward.tables.early import EarlyEncoder
from lakeward.tables.errors import CatalogError, CursorMovedError, ResendFailedError
from lakeward.tables.files import MissingFileError
from lakeward.tables.intake import Intake
from lakeward.tables.layout import KEYED_MODES, remembered, settle
from lakeward.tables.options import WriteOptions
from lakeward.tables.scan import Scan, in_parallel
from lakeward.tables.stored import current_rows
from lakeward.tables.streaming import fields_named
from lakeward.tables.table import Table
from lakeward.tables.untyped import still_untyped
from lakeward_catalog.errors import (
    AlreadyExistsError,
    CommitFailedError,
    CommitStateUnknownError,
    ConflictError,
    LakewardError,
    NoSuchNamespaceError,
)
from lakeward_catalog.names import split_table_name

_ATTEMPTS = 12
# Another load made the table first, or failed and took back the namespace that it had made.
_LOST_RACES = (AlreadyExistsError.type, NoSuchNamespaceError.type)
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0


@dataclass(frozen=True)
class TableState:
    schema: pa.Schema
    """The user's columns, without the history columns of scd2. One that has no type yet has Arrow's null type."""
    mode: Mode
    key: tuple[str, ...]
    order_by: tuple[str, ...]
    cursor: str | None
    remember: Mapping[str, str]
    has_erasures: bool = False
    """If so, a reader hands its misfits on, since one that has an erased key must not fail the load."""


@dataclass(frozen=True)
class Written:
    """In merge and scd2, `inserted` to `unchanged` count keys, and `rows_written` counts new rows or versions."""

    rows_read: int = 0
    rows_written: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    snapshot_id: int | None = None
    """None when the table did not change."""
    rejected: int = 0
    """Rows that did not fit, whether or not the table's rejects had them already."""
    erased: int = 0
    """Rows and deletes that were kept out, because their key was erased."""


@dataclass(frozen=True)
class _View:
    """The table and its cursor at one moment."""

    cursor: StoredCursor
    table: Table | None
    batch_id: str | None
    """The batch whose result the cursor was asked for."""

    @property
    def identity(self) -> tuple[int, str | None]:
        return self.cursor.version, self.table.metadata.table_uuid if self.table else None


class TableWriter:
    def __init__(self, session: CatalogSession, name: TableName) -> None:
        self._session, self._name = session, name
        self._seen: _View | None = None

    def state(self, batch_id: str | None = None) -> TableState | None:
        """What a source needs in order to start reading. The next `write` holds only if this cursor has not moved.

        Naming its batch saves that `write` from asking again before it reads.
        """
        self._seen = view = self._view(batch_id)
        if view.table is None:
            return None
        layout, untyped = remembered(view.table), still_untyped(view.table)
        return TableState(
            pa.schema([(each.name, pa.null()) if each in untyped else arrow_field(each) for each in layout.columns]),
            layout.mode or Mode.APPEND,
            tuple(column.name for column in layout.key),
            tuple(column.name for column in layout.order),
            view.cursor.value,
            layout.remember,
            has_erasures(view.table),
        )

    def current(self, columns: Sequence[str]) -> pa.Table:
        """These columns of the live rows, which in scd2 are the current versions."""
        table = Table.load(self._session, self._name)
        if table is None:
            return pa.table({name: pa.nulls(0) for name in columns})
        layout, scan = remembered(table), Scan(table)
        fields = fields_named(layout.columns, columns, self._name)
        parts = in_parallel(lambda n: current_rows(scan, layout, n, fields)[0], range(len(scan.files)))
        return concat([empty(fields), *parts]).select(labels(fields)).rename_columns(list(columns))

    def archived(self, wanted: pa.Table) -> Iterator[Rows | Deletes]:
        return archived(self._session, self._name, wanted)

    def without_erased(self, rows: pa.Table) -> pa.Table:
        if not rows.num_rows:
            return rows
        return Blocklist(self._session, self._name, Table.load(self._session, self._name), {}).without(rows)

    def applied(self, batch_id: str) -> Written | None:
        return self._earlier(self._session.cursor(self._name, batch_id))

    def write(
        self, batch: Batch, options: WriteOptions, batch_id: str, on_rows: Callable[[int], None] | None = None
    ) -> Written:
        """`on_rows` is called with the number of rows in each part as it is read."""
        failure = f"Cannot load {batch.origin} into {self._name}"
        seen, self._seen = self._seen, None
        now = seen if seen and seen.batch_id == batch_id else self._view(batch_id)
        if written := self._earlier(now.cursor):
            return written
        began = seen or now
        request = settle(now.table, options, failure)
        _refuse_rolled_back(now, request.mode, failure)
        read_began = began.table.metadata.last_sequence_number if began.table else 0
        with spool.Spool(spool.MEMORY_BYTES) as held:
            blocklist = self._blocklist(now.table, options)
            evolution = evolution_of(now.table, options, failure, is_converted=False)
            is_plain = _is_stored_as_it_comes(batch, options, request.mode, now.table)
            encoder = held.enter_context(EarlyEncoder(evolution, held)) if is_plain else None
            intake = Intake(batch, options, blocklist, held, failure, encoder)
            intake.read(
                evolution, on_rows or (lambda rows: None), request.key, takes_deletes=request.mode in KEYED_MODES
            )
            if not evolution.fields():
                # No table and no columns to make one from.
                return Written()

            def plan(attempt: Attempt, view: _View) -> Counts:
                if options.exists not in (None, view.table is not None):
                    change = "dropped" if options.exists else "created"
                    raise ConflictError(f"{failure}: someone else {change} it meanwhile. Nothing was written.")
                if intake.cursor and view.identity != began.identity:
                    raise CursorMovedError(
                        f"{failure}: another load committed while this one was reading, so this batch was "
                        "discarded. Nothing was written. Run it again."
                    )
                if _last_erasure(view) != _last_erasure(now):
                    raise CursorMovedError(
                        f"{failure}: a key was erased while this batch was read. Nothing was written. Run it again."
                    )
                _refuse_rolled_back(view, request.mode, failure)
                return attempt.load(intake, batch_id, read_began)

            return self._commit(plan, batch_id, intake.cursor, intake.rows_read + intake.erased_rows, failure)

    def rebuild(self, batch_id: str) -> Written:
        """Brings the table back into line with its archive. The cursor stays where it is."""
        self._seen = None
        return self._commit(lambda attempt, _: attempt.restore(), batch_id, None, 0, f"Cannot rebuild {self._name}")

    def _blocklist(self, table: Table | None, options: WriteOptions) -> Blocklist:
        if options.replaces is None:
            return Blocklist(self._session, self._name, table, options.types)
        replaced = TableName(*split_table_name(options.replaces))
        return Blocklist(self._session, replaced, Table.load(self._session, replaced), options.types)

    def _commit(
        self,
        plan: Callable[[Attempt, _View], Counts],
        batch_id: str,
        cursor: Cursor | None,
        rows_read: int,
        failure: str,
    ) -> Written:
        missed: set[str] = set()
        for number in range(_ATTEMPTS):
            view = self._view(batch_id)
            if written := self._earlier(view.cursor):
                return written
            try:
                with Attempt(self._session, self._name, view.table, failure) as attempt:
                    counts = plan(attempt, view)
                    written = Written(rows_read, **asdict(counts), snapshot_id=attempt.write_files(batch_id))
                    swap = {
                        "version": view.cursor.version,
                        "value": cursor.value if cursor else view.cursor.value,
                        "batch-id": batch_id,
                        "result": msgspec.json.encode(written).decode(),
                    }
                    with mirrored(self._session, attempt.draft):
                        return self._send(attempt, swap, written)
            except (CommitFailedError, CatalogError) as error:
                if isinstance(error, CatalogError) and error.kind not in _LOST_RACES:
                    raise
            except MissingFileError as error:
                # With little history kept, maintenance may remove a snapshot of the table or of a companion in
                # mid-plan. Only a file that is lost is missed by a later plan too.
                if str(error) in missed:
                    raise
                missed.add(str(error))
            time.sleep(random.uniform(0, min(_FIRST_PAUSE_SECONDS * 2**number, _LONGEST_PAUSE_SECONDS)))
        raise CommitFailedError(
            f"{failure}: other writers changed the table during each of {_ATTEMPTS} tries. Nothing was written. "
            "Try again when it is quieter."
        )

    def _send(self, attempt: Attempt, swap: Json, ours: Written) -> Written:
        first, *others = attempt.changes()
        attempt.may_be_committed = True
        try:
            self._session.commit(self._name, [{**first, "cursor": swap}, *others])
        except (CommitFailedError, CatalogError) as error:
            attempt.may_be_committed = isinstance(error, ResendFailedError)
            raise
        except CommitStateUnknownError:
            if settled := self._settled(swap["batch-id"]):
                return settled
            raise
        # The catalog also says yes, and changes nothing, if another worker got there first with the same batch.
        settled = self._settled(swap["batch-id"]) or ours
        attempt.may_be_committed = settled == ours
        return settled

    def _earlier(self, cursor: StoredCursor) -> Written | None:
        if written := _result(cursor):
            mirror_again(self._session, self._name)
        return written

    def _settled(self, batch_id: str) -> Written | None:
        try:
            return _result(self._session.cursor(self._name, batch_id))
        except LakewardError:
            return None

    def _view(self, batch_id: str | None = None) -> _View:
        # The cursor first: if a commit falls between the two, the swap fails, which is safe.
        return _View(self._session.cursor(self._name, batch_id), Table.load(self._session, self._name), batch_id)


def _is_stored_as_it_comes(batch: Batch, options: WriteOptions, mode: Mode, table: Table | None) -> bool:
    """Whether the rows need not be converted, split by partition, or compared with stored ones."""
    if mode in KEYED_MODES or options.types or options.partition_by:
        return False
    return table is None or (
        mode is Mode.APPEND and not batch.overlap and not table.specs[table.metadata.default_spec_id].fields
    )


def _result(cursor: StoredCursor) -> Written | None:
    return None if cursor.batch_result is None else msgspec.json.decode(cursor.batch_result, type=Written)


def _last_erasure(view: _View) -> str | None:
    return view.table.properties.get(LAST_ERASURE) if view.table else None


def _refuse_rolled_back(view: _View, mode: Mode, failure: str) -> None:
    """With neither archive nor cursor, nothing counts on the undone rows, and a replace brings everything anyway."""
    is_counted_on = remembered(view.table).mode in KEYED_MODES or view.cursor.value is not None
    if view.table and is_counted_on and mode is not Mode.REPLACE:
        rollback.refuse_rolled_back(view.table, failure)
