"""What has been worked out from tokens, under a limit in bytes, since a token's holder can choose its size."""

import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import FIFOCache

MOST_BYTES = 32 * 2**20
_ENTRY_BYTES = 500
_BYTES_PER_CHARACTER = 10
"""A list of short names takes that much once it is decoded."""
Value = TypeVar("Value")


class TokenCache(Generic[Value]):
    """The oldest go first, as they are also the first to expire."""

    def __init__(self) -> None:
        self._kept: FIFOCache[Hashable, tuple[Value, int]] = FIFOCache(MOST_BYTES, getsizeof=itemgetter(1))
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            kept = self._kept.get(key)
        return kept[0] if kept else None

    def keep(self, key: Hashable, value: Value, *, characters: int) -> Value:
        """`characters` is the length of the token."""
        if (size := _ENTRY_BYTES + characters * _BYTES_PER_CHARACTER) <= self._kept.maxsize:
            with self._lock:
                self._kept[key] = value, size
        return value
