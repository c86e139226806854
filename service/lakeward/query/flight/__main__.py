"""The Flight SQL process. It prints the port that it took, or why it took none."""

import os
import signal
import sys
import threading

from lakeward.children import Parent
from lakeward.memory import stay_compact
from lakeward.priority import give_way
from lakeward.settings import Settings
from lakeward_catalog.errors import LakewardError


def _serve(host: str, ports: list[int]) -> None:
    give_way()
    stay_compact()
    parent, stopping = Parent(), threading.Event()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")

    from lakeward.query.flight.server import listen

    try:
        server = listen(Settings.from_environment(), host, ports)
    except LakewardError as error:
        parent.report(str(error))
        return
    # Arrow would send the traceback of whatever a call raises to the client.
    sys.tracebacklimit = 0
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    parent.on_end = stopping.set
    parent.report(str(server.port))
    stopping.wait()
    server.finish()


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], [int(port) for port in sys.argv[2:]])
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    # A client that has stopped reading would keep its thread for good.
    os._exit(0)
