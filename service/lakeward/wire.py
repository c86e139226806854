"""Processes that answer their parent's requests, in frames: a kind, a length and that many bytes."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from lakeward.children import Parent

_HEAD = struct.Struct("<BQ")


class Frame(IntEnum):
    REQUEST = 0
    PART = 1
    DONE = 2
    FAILED = 3


def start(module: str, folder: Path | None = None) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """The module makes a `Line`, which is the other end of the socket."""
    channel, theirs = socket.socketpair()
    # It needs none of the server's secrets, so it gets none.
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("LAKEWARD_", "AWS_"))}
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno()), str(folder or "")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env=plain | {"OPENBLAS_NUM_THREADS": "1"},
        )
    return process, channel


def end(process: subprocess.Popen[bytes], channel: socket.socket) -> None:
    with process, channel:
        process.kill()


def send(channel: socket.socket, kind: Frame, data: bytes | memoryview = b"") -> None:
    channel.sendall(_HEAD.pack(kind, len(data)))
    if data:
        channel.sendall(data)


def receive(channel: socket.socket) -> tuple[Frame, bytes]:
    kind, size = _HEAD.unpack(_exactly(channel, _HEAD.size))
    return Frame(kind), _exactly(channel, size)


def _exactly(channel: socket.socket, size: int) -> bytes:
    """Usually in one call, since a thread must wait for the GIL after each."""
    parts = []
    while size:
        if not (part := channel.recv(size, socket.MSG_WAITALL)):
            raise ConnectionResetError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


class Line:
    """The started process's side. It ends with its parent, even in the middle of a request, and takes its folder."""

    def __init__(self) -> None:
        self.channel = socket.socket(fileno=int(sys.argv[1]))
        self.folder = sys.argv[2]
        Parent().on_end = self._end
        if self.folder:
            Path(self.folder).mkdir(0o700)
            fcntl.flock(os.open(self.folder, os.O_RDONLY), fcntl.LOCK_EX)  # Tells it from one that a crash left.

    def requests(self) -> Iterator[bytes]:
        with suppress(OSError):
            while True:
                yield receive(self.channel)[1]
        self._end()

    def send(self, kind: Frame, data: bytes | memoryview = b"") -> None:
        try:
            send(self.channel, kind, data)
        except OSError:
            self._end()

    def _end(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)
        os._exit(0)
