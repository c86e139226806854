"""Runs each plan in a locked DuckDB that can open the plan's files and no others, and keeps none of its rows."""

import json
import pickle
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import pyarrow as pa
import structlog
from cachetools import LRUCache, cached
from duckdb._seam import submit

from lakeward.query.inputs import Inputs
from lakeward.query.plan import DISK_PER_MEMORY, Failure, Plan, Scan, Spool, Step
from lakeward.query.scans import scan_sql
from lakeward.query.served_files import PROTOCOL, ServedFiles
from lakeward.query.storage import STORE_IS_AWAY
from lakeward.query.syntax import literal
from lakeward.wire import Frame, Line
from lakeward_catalog.errors import LakewardError

BATCH_ROWS = 65_536
_PARSED_CHARACTERS = 500_000
_SPILL_SHARE = 0.6
"""Of the memory limit. DuckDB does not count all that it holds, so it must start using the disk well before."""
_FOOTER_SHARE = 0.125
"""Of the memory limit. DuckDB counts only a fifth of what a footer takes, so a plan with more remembers none."""
_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "enable_external_file_cache": False,
}
_EXPLAINING = {"explain": "EXPLAIN ", "analyze": "EXPLAIN ANALYZE "}
_log = structlog.get_logger()


def serve(line: Line) -> None:
    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
    served, database = ServedFiles(), None
    for request in line.requests():
        plan = pickle.loads(request)
        with closing(Inputs(Path(line.folder), served)) as inputs:
            task = _Task(plan, inputs)
            try:
                database = database or _locked(line.folder, served, plan.megabytes)
                last = Frame.DONE, task.run(database, line)
            except Exception as error:
                last = Frame.FAILED, memoryview(msgspec.json.encode(task.failure(error)))
                if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                    database = None
        line.send(*last)
        del task, plan, last


def _locked(folder: str, served: ServedFiles, megabytes: int) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_CONFIG | {"temp_directory": f"{folder}/spill"})
    database.register_filesystem(served)
    settings = {
        "TimeZone": "'UTC'",
        "Calendar": "'gregorian'",
        "memory_limit": f"'{int(megabytes * _SPILL_SHARE) + 1}MiB'",
        "max_temp_directory_size": f"'{megabytes * DISK_PER_MEMORY}MiB'",
        "parquet_metadata_cache": "true",
        "errors_as_json": "true",
        "python_enable_replacements": "false",
        "allowed_directories": f"[{literal(f'{folder}/')}, '{PROTOCOL}://']",
        "enable_external_access": "false",
        "allowed_configs": "['parquet_metadata_cache']",
        "lock_configuration": "true",
    }
    for name, value in settings.items():
        database.execute(f"SET GLOBAL {name} = {value}")
    return database


class _Task:
    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        self._plan, self._inputs = plan, inputs
        self._step: Step | None = None
        self._margin = 0

    def run(self, database: duckdb.DuckDBPyConnection, line: Line) -> memoryview:
        """Sends all but the last batch, which goes with the end, so that a short result frees its process at once."""
        plan = self._plan
        statements = [step.before + self._source(step.source) + step.after for step in plan.steps]
        # DuckDB gives an offset without saying in which text, so the query starts past the end of every view.
        self._margin = max((len(each.encode()) for each in statements), default=0)
        with closing(database.cursor()) as connection:
            connection.execute("BEGIN")  # It is never committed, so its views and macros end with the connection.
            if self._inputs.footer_bytes > (plan.megabytes << 20) * _FOOTER_SHARE:
                connection.execute("SET SESSION parquet_metadata_cache = false")
            self._inputs.register(connection)
            for self._step, statement in zip(plan.steps, statements, strict=True):
                for part in _parsed(connection, statement):
                    connection.execute(part)
            self._step = None
            batches = self._batches(connection, _EXPLAINING.get(plan.mode, "").ljust(self._margin) + plan.sql)
            held = next(batches)
            for batch in batches:
                line.send(Frame.PART, _encoded(held))
                held = batch
        return _encoded(held)

    def _source(self, source: Scan | Spool | None) -> str:
        if isinstance(source, Scan):
            return scan_sql(source, self._inputs)
        return f"FROM {self._inputs.spool(source)}" if source else ""

    def _batches(self, connection: duckdb.DuckDBPyConnection, sql: str) -> Iterator[pa.RecordBatch]:
        plan = self._plan
        self._margin = len(sql) - len(plan.sql)
        parameters = dict(plan.parameters) or None
        if plan.mode in _EXPLAINING:
            yield pa.record_batch({"plan": [row[-1] for row in connection.execute(sql, parameters).fetchall()]})
            return
        if plan.mode == "describe":
            yield _no_rows(self._schema(connection, sql, parameters))
            return
        # `execute` holds the whole result. `sql` binds twice, drops errors' positions, and streams only some queries.
        reader = submit(connection, sql, parameters, "stream", BATCH_ROWS).arrow_reader()
        yield next(reader, None) or _no_rows(reader.schema)
        yield from reader

    def _schema(self, connection: duckdb.DuckDBPyConnection, sql: str, parameters: Any) -> pa.Schema:
        try:
            relation = connection.sql(self._plan.sql, params=parameters)
            return pa.schema(map(pa.Field.with_name, relation.limit(0).to_arrow_table().schema, relation.columns))
        except (duckdb.BinderException, duckdb.CatalogException):
            connection.execute(sql, parameters)  # It fails in the same way, and says where.
            raise

    def failure(self, error: Exception) -> Failure:
        if STORE_IS_AWAY in str(error):  # DuckDB keeps only the text of what a file raised.
            return Failure("Unavailable", STORE_IS_AWAY)
        if isinstance(error, LakewardError):
            return Failure("Table", str(error))
        if isinstance(error, MemoryError):
            return Failure("Out of Memory", "")
        text = str(error)
        try:
            details = json.JSONDecoder().raw_decode(text, text.index('{"'))[0]
            kind, message = details["exception_type"], details["exception_message"]
        except (ValueError, KeyError):
            details, kind, message = {}, "Invalid Input", text
        if fault := self._inputs.blamed(text):
            return Failure("Table", str(fault))
        if kind in ("IO", "Permission", "INTERNAL", "FATAL") or not (details or isinstance(error, duckdb.Error)):
            _log.error("DuckDB failed", error=type(error).__name__, cause=message[:2000])
            return Failure("Internal", "DuckDB could not run it. The server's log has the cause.")
        offset = int(details.get("position", -1)) - self._margin
        subject = self._step.subject if self._step else None
        return Failure(kind, message.partition("\n\tCandidate f")[0], offset if offset >= 0 else None, subject)


def _characters(parts: list[duckdb.Statement]) -> int:
    return sum(len(part.query) for part in parts) + 100


@cached(LRUCache(_PARSED_CHARACTERS, _characters), key=lambda _, sql: sql)
def _parsed(connection: duckdb.DuckDBPyConnection, sql: str) -> list[duckdb.Statement]:
    """Syntax alone. Each query binds it anew, to its own files and macros."""
    return connection.extract_statements(sql)


def _no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema)


def _encoded(batch: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return memoryview(sink.getvalue())
