"""The database's rows, in a form that either database takes. Tables come from the migrations, of any revision."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, MetaData, Table, bindparam, create_engine, func, insert, select, text, update

from lakeward.backups.archive import Reader, State, Writer
from lakeward.store.schema import SERVICE_HISTORY
from lakeward_catalog.errors import BadRequestError
from lakeward_catalog.store.migrate import CATALOG_HISTORY, stored_revision, upgrade
from lakeward_catalog.store.schema import master_key_check

HISTORIES = (CATALOG_HISTORY, SERVICE_HISTORY)
_FOLDER = "database/"
_ROWS_AT_ONCE = 500
# Each database keeps the search index in its own way, and a server that finds it empty builds it again.
_DERIVED = ("search_documents", "search_words", "search_index")


def revisions_of(connection: Connection) -> dict[str, str]:
    found = {each.version_table: stored_revision(connection, each) for each in HISTORIES}
    return {name: revision for name, revision in found.items() if revision}


def dump(connection: Connection, writer: Writer) -> State:
    revisions = revisions_of(connection)
    tables = _tables_at(tuple(revisions.items()))
    for table in tables:
        with connection.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE)) as found:
            for number, part in enumerate(found.partitions()):
                writer.add(f"{_FOLDER}{table.name}/{number}.msgpack", msgspec.msgpack.encode(list(map(tuple, part))))
    return State(
        revisions,
        columns=_columns_of(tables),
        last_numbers={str(table.name): last for table in tables if (last := _last_number(connection, table))},
        key_check=connection.execute(select(master_key_check.c.digest)).scalar_one(),
    )


def check_known(state: State) -> None:
    for history in HISTORIES:
        if (revision := state.revisions.get(history.version_table)) not in history.revisions:
            raise BadRequestError(
                f"Cannot restore: a newer Lakeward wrote this backup (revision {revision}). Upgrade this one."
            )


def load(connection: Connection, reader: Reader) -> None:
    """Makes the tables as they were, fills them, and migrates them like any older database."""
    state = reader.manifest.state
    tables = _migrated(connection, state.revisions)
    if _columns_of(tables) != state.columns:
        raise BadRequestError(
            "Cannot restore: this backup's tables are not those of its revision. "
            f"Restore it with the build that wrote it, of release {reader.manifest.backup.release}."
        )
    for table in tables:
        _fill(connection, reader, table)
        _continue_numbers(connection, table, state.last_numbers.get(table.name, 0))
    for history in HISTORIES:
        upgrade(connection, history)


@cache
def _tables_at(revisions: tuple[tuple[str, str], ...]) -> list[Table]:
    """From a scratch database, since a shared one may also hold other programs' tables."""
    engine = create_engine("sqlite://")
    with engine.connect() as scratch:
        tables = _migrated(scratch, dict(revisions))
    engine.dispose()
    return tables


def _migrated(connection: Connection, revisions: Mapping[str, str]) -> list[Table]:
    """Each table comes after those that it refers to."""
    for history in HISTORIES:
        upgrade(connection, history, revisions[history.version_table])
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: not (name in revisions or name.startswith(_DERIVED)))
    return metadata.sorted_tables


def _columns_of(tables: Sequence[Table]) -> dict[str, list[str]]:
    return {str(table.name): [str(column.name) for column in table.columns] for table in tables}


def _fill(connection: Connection, reader: Reader, table: Table) -> None:
    # A row may refer to a later one of its own table, so those columns are set once all rows are there.
    own = [key.parent.name for key in table.foreign_keys if key.column.table is table]
    keys, links = table.primary_key.columns.keys(), []
    for rows in _parts(connection, reader, table):
        connection.execute(insert(table), [row | dict.fromkeys(own) for row in rows] if own else rows)
        links += [{f"_{name}": row[name] for name in (*keys, *own)} for row in rows if own]
    if links:
        linking = update(table).where(*(table.c[name] == bindparam(f"_{name}") for name in keys))
        connection.execute(linking.values({name: bindparam(f"_{name}") for name in own}), links)


def _parts(connection: Connection, reader: Reader, table: Table) -> Iterator[list[dict[str, Any]]]:
    names = table.columns.keys()
    for member in reader.members(f"{_FOLDER}{table.name}/"):
        rows = msgspec.msgpack.decode(reader.read(member))
        if connection.dialect.name != "sqlite":
            rows = map(_without_nul, rows)
        yield [dict(zip(names, row, strict=True)) for row in rows]


def _without_nul(row: Sequence[object]) -> list[object]:
    """SQLite keeps a NUL in text, as in a failed statement's, and PostgreSQL refuses it."""
    return [value.replace("\0", "\ufffd") if isinstance(value, str) else value for value in row]


def _last_number(connection: Connection, table: Table) -> int | None:
    if (column := table.autoincrement_column) is None:
        return None
    number: object
    if connection.dialect.name == "sqlite":
        number = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
    else:
        number = connection.scalar(select(func.pg_sequence_last_value(_sequence(column))))
    return number if isinstance(number, int) else None


def _continue_numbers(connection: Connection, table: Table, last: int) -> None:
    if (column := table.autoincrement_column) is None:
        return
    if connection.dialect.name != "sqlite":
        if highest := max(last, connection.scalar(select(func.max(column))) or 0):
            connection.execute(select(func.setval(_sequence(column), highest)))
    elif last:
        values = {"name": table.name, "last": last}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        connection.execute(text("INSERT INTO sqlite_sequence (name, seq) VALUES (:name, :last)"), values)


def _sequence(column: Column[int]) -> Any:
    return func.pg_get_serial_sequence(column.table.name, column.name)
