"""`lakeward serve`: takes the home and the port, starts the other processes, and serves HTTP in this one."""

import errno
import gc
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from lakeward.children import Child
from lakeward.home import Home
from lakeward.memory import stay_compact
from lakeward.operating.tls import tls_of
from lakeward.settings import DEFAULT_FLIGHT_PORT, PREFIX, Settings
from lakeward_catalog.errors import LakewardError

_BACKLOG = 2048
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def serve(
    settings: Settings, host: str, port: int, *, processes: int, only_http: bool, on_ready: Callable[..., None]
) -> None:
    """Returns after SIGTERM or SIGINT. `on_ready` gets the URL, and that of Flight SQL."""
    stay_compact()
    stopping = _stop_signal()
    home, is_tls = Home(settings.home), tls_of(settings) is not None
    home.create()
    # On SQLite a second server is a mistake. On PostgreSQL it is a replica, which shares the keys and built-in storage.
    alone = not (settings.database_url or "").startswith("postgres")
    with home.seat(alone=alone) as (record_url, folder), ExitStack() as listening, ExitStack() as running:
        listeners = [listening.enter_context(_listen(host, port))]
        if is_tls:
            # The certificate does not name this machine's loopback, over which its worker and command line call.
            listeners.append(listening.enter_context(_listen("127.0.0.1", 0)))
        url, descriptors = _local_url("http", listeners[-1]), [listener.fileno() for listener in listeners]
        flight = None if only_http else _flight(settings, host, may_move=settings.flight_port is None)
        children = [flight, Child("lakeward.worker", url)] if flight else []
        for child in children:
            running.callback(child.stop)

        # Imports make almost no garbage. The HTTP server starts looking for it again.
        gc.disable()
        from lakeward.app import create_service_app
        from lakeward.operating.server import HttpServer
        from lakeward.service import open_service

        if flight:
            settings = replace(settings, flight_port=_port_of(flight))
            os.environ[f"{PREFIX}FLIGHT_PORT"] = str(settings.flight_port)  # For the other HTTP processes to tell.
        for _ in range(processes - 1):
            children.append(Child("lakeward.app", str(folder), *map(str, descriptors), descriptors=descriptors))
            running.callback(children[-1].stop)
        service = open_service(settings)
        server = HttpServer(create_service_app(service), folder, stopping, stop_others=running.close)
        for child in children:
            child.begin()
        record_url(url)
        on_ready(_local_url("https", listeners[0]) if is_tls else url, flight and _flight_url(settings, host))
        server.run(listeners)


def serve_worker(settings: Settings, on_ready: Callable[[], None]) -> None:
    """A worker for the server at LAKEWARD_URL, or else for the one on this home."""
    stopping = _stop_signal()
    _serve_child(settings, Child("lakeward.worker", *filter(None, [settings.url])), stopping, on_ready)


def serve_sql(settings: Settings, host: str, on_ready: Callable[[str], None]) -> None:
    stopping, flight = _stop_signal(), _flight(settings, host, may_move=False)

    def announce() -> None:
        on_ready(_flight_url(replace(settings, flight_port=_port_of(flight)), host))

    _serve_child(settings, flight, stopping, announce)


def _serve_child(settings: Settings, child: Child, stopping: threading.Event, on_ready: Callable[[], None]) -> None:
    try:
        from lakeward.service import open_service

        # A wrong setting is reported once, here, and not by a child that is started again and again.
        open_service(settings).backend.close()
        on_ready()
        child.begin()
        stopping.wait()
    finally:
        child.stop()


def _flight(settings: Settings, host: str, *, may_move: bool) -> Child:
    """`may_move` to a free port, so that a second server on the machine needs no setting."""
    port = DEFAULT_FLIGHT_PORT if settings.flight_port is None else settings.flight_port
    return Child("lakeward.query.flight", host, str(port), *["0"] * may_move, reports=True)


def _port_of(flight: Child) -> int:
    if not (report := flight.report()).isdecimal():
        raise LakewardError(report or "The Flight SQL process did not start. Its own message is above.")
    # If it has to start again, its clients must find it where it was.
    flight.arguments = (flight.arguments[0], report)
    return int(report)


def _flight_url(settings: Settings, host: str) -> str:
    return _url("grpc+tls" if settings.flight_tls_certificate else "grpc", host, settings.flight_port)


def _stop_signal() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LakewardError(
                f"Port {port} on {host} is in use. Stop what holds it, or choose another --port."
            ) from None
        raise LakewardError(f"Cannot listen on {host}:{port}: {error.strerror}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _local_url(scheme: str, listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    return _url(scheme, address, port)


def _url(scheme: str, address: str, port: int | None) -> str:
    address = _LOOPBACK_OF.get(address, address)
    return f"{scheme}://[{address}]:{port}" if ":" in address else f"{scheme}://{address}:{port}"
