"""Keeps a long-lived process near the size of what it holds."""

import ctypes
import os
import platform

_M_ARENA_MAX, _ARENAS = -8, 2


def stay_compact() -> None:
    """Before any thread starts."""
    # glibc keeps up to eight heaps for each core, and in time each grows to the most that any thread has needed.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENAS)
