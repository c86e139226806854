"""Hands a bound query to a DuckDB process, and turns what comes back into batches, or an error fit to show."""

from __future__ import annotations

import hashlib
import pickle
import re
import tempfile
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, TypeAlias

import msgspec
import pyarrow as pa
from cachetools import LRUCache

from lakeward.query import gate, syntax
from lakeward.query.binding import Binder, Bound
from lakeward.query.errors import QueryLimitError, SqlError, sql_error
from lakeward.query.plan import DISK_PER_MEMORY, Failure, Mode, Plan, Spool
from lakeward.query.relations import Provided, Query, Scope
from lakeward.query.storage import UnreadableError
from lakeward.wire import Frame
from lakeward_catalog.errors import ForbiddenError, LakewardError, UnavailableError

if TYPE_CHECKING:
    from lakeward.query.session import Session

Batches: TypeAlias = Generator[pa.RecordBatch, None, None]
PLAN = pa.schema([("plan", pa.string())])
_MAX_MESSAGE = 1_000
_OUR_NAMES = re.compile(r'(?:memory\.)?"?\$r\d+"?\.|"\$(?:row|arguments)"\.')
_OUR_MACROS = re.compile(r'"?\$f\d+(?: body)?"?')
_descriptions: LRUCache[bytes | None, pa.RecordBatch] = LRUCache(512)
"""Drivers prepare a query before each run. A plan that reads no rows always has the same reply."""
_lock = threading.Lock()


class Run:
    def __init__(self, session: Session, query: Query, scope: Scope, *, is_rewritten: bool = False) -> None:
        self._session, self._query, self._scope = session, query, scope
        self._is_rewritten = is_rewritten

    def batches(self, mode: Mode, notes: Sequence[str] = ()) -> Batches:
        with ExitStack() as files:
            fetches = mode in ("run", "analyze")
            binder = Binder(self._session, mode, lambda each: self._spool(each, files if fetches else None))
            bound = binder.bound(self._query, self._scope)
            if mode in ("run", "describe"):
                yield from self._replies(bound, mode)
            else:
                lines = [*notes, *bound.notes, *self._plan_lines(bound, mode)]
                yield pa.record_batch([lines], schema=PLAN)

    def _plan_lines(self, bound: Bound, mode: Mode) -> list[str]:
        if bound.is_guarded and mode == "analyze":
            raise ForbiddenError(
                "Cannot run EXPLAIN ANALYZE: its counts would tell of rows that a policy or a view hides. Use EXPLAIN."
            )
        replies = list(self._replies(bound, "describe" if bound.is_guarded else mode))
        if bound.is_guarded:
            return ["DuckDB's plan is not shown, since it would tell of rows that a policy or a view hides."]
        texts = [text for batch in replies for text in batch[-1].to_pylist()]
        return [line for text in texts for line in text.splitlines()]

    def _spool(self, provided: Provided, files: ExitStack | None) -> Spool:
        schema = provided.schema.serialize().to_pybytes()
        if files is None:
            return Spool(schema, None)
        file = files.enter_context(tempfile.NamedTemporaryFile(dir=self._session.scratch))  # noqa: SIM115
        megabytes = self._session.budget.megabytes * DISK_PER_MEMORY
        with pa.OSFile(file.name, "wb") as sink, pa.ipc.new_stream(sink, provided.schema) as writer:
            for batch in provided.batches():
                self._session.check()
                writer.write(batch)
                if sink.tell() > megabytes << 20:
                    raise QueryLimitError(f"The query fetched over {megabytes} MB from one source. Narrow it.")
        return Spool(schema, file.name)

    def _replies(self, bound: Bound, mode: Mode) -> Batches:
        failure = yield from self._ask(bound, mode)
        if failure:
            raise self._error(bound, failure, mode)

    def _ask(self, bound: Bound, mode: Mode) -> Generator[pa.RecordBatch, None, Failure | None]:
        session = self._session
        parameters = {name: session.parameters.get(name) for name in gate.check(bound.sql).parameters}
        plan = Plan(mode, bound.sql, session.budget.megabytes, parameters, bound.steps)
        request = pickle.dumps(plan)
        key = hashlib.sha256(request).digest() if mode == "describe" else None
        with _lock:
            known = _descriptions.get(key)
        if known is not None:
            yield known
            return None
        with closing(session.pool.ask(request, session.budget)) as frames:
            for kind, data in frames:
                if kind == Frame.FAILED:
                    return msgspec.json.decode(data, type=Failure)
                batch = pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch()
                if key:
                    with _lock:
                        _descriptions[key] = batch
                yield batch
        return None

    def _error(self, bound: Bound, failure: Failure, mode: Mode) -> LakewardError:
        if failure.kind == "Out of Memory":
            return self._session.budget.out_of_memory()
        if failure.kind == "Unavailable":
            return UnavailableError(failure.message)
        if failure.kind == "Table":
            return UnreadableError(failure.message)
        if bound.is_guarded and failure.subject:
            return SqlError(f"Cannot use {failure.subject}: its definition or a policy no longer fits. Tell its owner.")
        if mode != "describe" and (bound.is_guarded or failure.kind == "Binder"):
            # Any error may quote a value. One that comes back with no rows cannot, and can suggest any column.
            list(self.batches("describe"))
        if bound.is_guarded and mode != "describe":
            cause = (
                f"{failure.kind} error. Its text is withheld, since it may hold a value that a policy or a view hides. "
                "Check the query's casts and arithmetic, or use TRY."
            )
        else:
            cause = _OUR_MACROS.sub("the function", _OUR_NAMES.sub("", failure.message))[:_MAX_MESSAGE]
        if failure.subject:
            return SqlError(f"Cannot use {failure.subject}: {cause}")
        return sql_error(self._query.sql, self._own_offset(bound, failure.offset), cause)

    def _own_offset(self, bound: Bound, offset: int | None) -> int | None:
        """From a place in the text that ran to the same node in the text that the caller sent."""
        if offset is None or self._is_rewritten:
            return None
        if bound.tree is self._query.tree:
            return offset
        ran, sent = (
            [node for node in syntax.walk(tree) if "class" in node and node["class"] != "TYPE"]
            for tree in (gate.check(bound.sql).tree, bound.tree)
        )
        for theirs, ours in zip(ran, sent, strict=False):
            if theirs["class"] != ours["class"]:
                break
            if syntax.offset_of(theirs) == offset and syntax.offset_of(ours) is not None:
                return syntax.offset_of(ours)
        return None
