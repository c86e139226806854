"""What this process has decoded from tables' files, kept for its next run under a byte limit.

A key names the very bytes that were decoded, by their digest or by storage's own version of the file. So whoever finds
a value has just been allowed to read that file, and a file that was replaced or removed is never answered for.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Container, Hashable
from typing import Any, NamedTuple, TypeVar

_IN_USE_SECONDS = 60
_KEPT_SECONDS = 2 * 3600
_ENTRY_BYTES = 1024
_Value = TypeVar("_Value")


class Origin(NamedTuple):
    """The file that a value comes from, and the group of files in which `retain` looks for it."""

    group: Hashable
    path: str


class _Kept(NamedTuple):
    value: Any
    size_bytes: int
    used_at: float
    origin: Origin | None


class Cache:
    """What is in use never gives way. Otherwise a table a little too large would push out each part before its turn."""

    def __init__(self, limit_bytes: int = 0, clock: Callable[[], float] = time.monotonic) -> None:
        self.limit_bytes, self._clock = limit_bytes, clock
        self.size_bytes = 0
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()
        self._groups: dict[Hashable, dict[Hashable, str]] = {}
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> Any:
        """None if it is not here."""
        with self._lock:
            if (kept := self._kept.pop(key, None)) is None:
                return None
            self._kept[key] = _Kept(kept.value, kept.size_bytes, self._clock(), kept.origin)
            return kept.value

    def put(self, key: Hashable, value: object, size_bytes: int, origin: Origin | None = None) -> None:
        """Keeps it if there is room."""
        size_bytes += _ENTRY_BYTES
        with self._lock:
            if key in self._kept:
                self._remove(key)
            if self.makes_room(size_bytes):
                self._kept[key] = _Kept(value, size_bytes, self._clock(), origin)
                self.size_bytes += size_bytes
                if origin:
                    self._groups.setdefault(origin.group, {})[key] = origin.path

    def made(
        self, key: Hashable, make: Callable[[], _Value], size_bytes: Callable[[_Value], int], origin: Origin
    ) -> _Value:
        value: _Value | None = self.get(key)
        if value is None:
            self.put(key, value := make(), size_bytes(value), origin)
        return value

    def retain(self, group: Hashable, paths: Container[str]) -> None:
        """Drops what came from the group's other files. A busy table would fill the cache with those it replaced."""
        with self._lock:
            until = self._clock() - _IN_USE_SECONDS
            for key in [key for key, path in self._groups.get(group, {}).items() if path not in paths]:
                if self._kept[key].used_at <= until:
                    self._remove(key)

    def makes_room(self, size_bytes: int) -> bool:
        with self._lock:
            if size_bytes <= self.limit_bytes:
                self._drop(_IN_USE_SECONDS, self.limit_bytes - size_bytes)
            return self.size_bytes + size_bytes <= self.limit_bytes

    def expire(self) -> bool:
        """Whether anything went."""
        return self._drop(_KEPT_SECONDS)

    def clear(self) -> bool:
        return self._drop(0)

    def _drop(self, unused_seconds: float, down_to_bytes: int = 0) -> bool:
        with self._lock:
            before, until = self.size_bytes, self._clock() - unused_seconds
            while self.size_bytes > down_to_bytes and next(iter(self._kept.values())).used_at <= until:
                self._remove(next(iter(self._kept)))
            return self.size_bytes < before

    def _remove(self, key: Hashable) -> None:
        kept = self._kept.pop(key)
        self.size_bytes -= kept.size_bytes
        if kept.origin:
            del self._groups[kept.origin.group][key]
            if not self._groups[kept.origin.group]:
                del self._groups[kept.origin.group]


CACHE = Cache()
"""Only a worker gives it a limit above zero, since only a worker empties it after an erasure."""
