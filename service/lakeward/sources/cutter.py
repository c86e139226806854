"""Cuts a long read's records in a process of its own, since cutting and making requests both hold the GIL."""

import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from lakeward import wire
from lakeward.sources.cutting import Cut, cut
from lakeward.wire import Frame, Line

_WORTH_A_PROCESS_BYTES = 4 << 20
_REQUESTS = msgspec.msgpack.Decoder(tuple[list[bytes], list[str], int | None])
_CUTS = msgspec.msgpack.Decoder(Cut)


class Cutter:
    """Serves one read. What its process does not answer is cut here, which also raises the errors of bad records."""

    def __init__(self) -> None:
        self._process: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._bytes_seen, self._may_start, self._is_ready = 0, True, False

    def cut(self, arrays: Sequence[bytes], fields: Sequence[str], most: int | None) -> Cut:
        self._bytes_seen += sum(map(len, arrays))
        try:
            if channel := self._ready_channel():
                wire.send(channel, Frame.REQUEST, msgspec.msgpack.encode((arrays, fields, most)))
                kind, reply = wire.receive(channel)
                if kind == Frame.DONE:
                    return _CUTS.decode(reply)
        except OSError:
            self.close()
        return cut(arrays, fields, most)

    def close(self) -> None:
        process, self._process, self._may_start = self._process, None, False
        if process:
            wire.end(*process)

    def _ready_channel(self) -> socket.socket | None:
        """The read does not wait for the process to start."""
        if self._may_start and self._bytes_seen > _WORTH_A_PROCESS_BYTES:
            self._may_start, self._process = False, wire.start(__name__)
        if self._process is None:
            return None
        _, channel = self._process
        if not self._is_ready:
            with suppress(BlockingIOError):
                channel.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
                wire.receive(channel)
                self._is_ready = True
        return channel if self._is_ready else None


def main() -> None:
    line = Line()
    line.send(Frame.DONE)
    for request in line.requests():
        try:
            reply = msgspec.msgpack.encode(cut(*_REQUESTS.decode(request)))
        except Exception:
            line.send(Frame.FAILED)
        else:
            line.send(Frame.DONE, reply)


if __name__ == "__main__":
    main()
