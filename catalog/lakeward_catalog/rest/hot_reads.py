"""Replies and decisions that can be given again, for as long as one database query says that nothing has changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock

from cachetools import FIFOCache
from starlette.concurrency import run_in_threadpool

from lakeward_catalog.access.audit import Entry
from lakeward_catalog.clock import now_ms
from lakeward_catalog.operations import vending
from lakeward_catalog.operations.backend import Backend
from lakeward_catalog.operations.documents import Document
from lakeward_catalog.rest.spliced import Spliced
from lakeward_catalog.storage.sessions import Scope
from lakeward_catalog.store.freshness import Stamp, open_freshness
from lakeward_catalog.token_cache import TokenCache

_REPLY_BYTES = 48 * 2**20
_OVERHEAD_BYTES = 2000

ReplyKey = tuple[bytes, bytes, bytes, bytes, bytes]
"""All of a request that its reply depends on: path, query, and the Authorization, delegation and Host headers."""


@dataclass(frozen=True, slots=True)
class Reply:
    table_id: str
    stamp: Stamp
    """Read before anything else that went into the reply."""
    good_until_ms: int
    response: Spliced
    audit: list[Entry]
    made_from: Callable[[Document], Spliced] | None
    """The same caller's reply after a commit, which changes no grant. None if that is too slow for the event loop."""
    key_bytes: int = 0


class HotReads:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._freshness = open_freshness(backend.database)
        self._replies: FIFOCache[ReplyKey, Reply] = FIFOCache(_REPLY_BYTES, getsizeof=_size)
        self._allowed_at = TokenCache[int]()
        self._keeping = Lock()

    def keep(self, key: ReplyKey, reply: Reply) -> None:
        reply = reply if reply.key_bytes else replace(reply, key_bytes=sum(map(len, key)))
        if _size(reply) <= _REPLY_BYTES:
            with self._keeping:
                self._replies[key] = reply

    async def reply(self, key: ReplyKey) -> Reply | None:
        with self._keeping:
            reply = self._replies.get(key)
        if reply is None or reply.good_until_ms <= now_ms():
            return None
        if (stamp := await self._freshness.stamp(reply.table_id)) != reply.stamp:
            if not (stamp and (reply := self._after_commit(reply, stamp))):
                return None
            self.keep(key, reply)
        self._backend.gate.audit.hold(reply.audit)
        return reply

    async def still_allowed(self, scope: Scope) -> bool:
        """Asked by the built-in storage on every request."""
        stamp = await self._freshness.stamp(scope.table_id)
        if stamp and self._allowed_at.get(scope) == stamp[0]:
            return True
        allowed = await run_in_threadpool(vending.still_allowed, self._backend, scope)
        if allowed and stamp:
            characters = len(scope.context) + sum(len(folder.key) for folder in scope.locations)
            self._allowed_at.keep(scope, stamp[0], characters=characters)
        return allowed

    async def close(self) -> None:
        await self._freshness.close()

    def _after_commit(self, reply: Reply, stamp: Stamp) -> Reply | None:
        epoch, location = stamp
        document = self._backend.documents.recent(reply.table_id)
        if epoch == reply.stamp[0] and reply.made_from and document and document.pointer.metadata_location == location:
            return replace(reply, stamp=stamp, response=reply.made_from(document))
        return None


def _size(reply: Reply) -> int:
    return sum(map(len, reply.response.parts)) + reply.key_bytes + _OVERHEAD_BYTES
