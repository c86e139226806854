"""Uploaded files, each kept under its run's id until that run has ended."""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from lakeward.replies import UNFINISHED
from lakeward.runs import records
from lakeward.service import Service
from lakeward_catalog.errors import TooLargeError, UnavailableError
from lakeward_catalog.storage.folder import flush_path

_WRITE_BYTES = 4 << 20


def check_size(service: Service, size_bytes: int) -> None:
    limit = service.settings.max_upload_megabytes
    if size_bytes > limit << 20:
        raise TooLargeError(
            f"The file is over the limit of {limit:,} MB. Nothing was written. Split or compress it, "
            "or raise LAKEWARD_MAX_UPLOAD_MEGABYTES on the server."
        )


async def receive(service: Service, chunks: AsyncIterable[bytes], path: Path) -> str:
    """Returns the file's SHA-256 once it is durable."""
    digest, held, size_bytes = hashlib.sha256(), bytearray(), 0
    writing: asyncio.Task[None] | None = None

    def write(data: bytearray, *, is_last: bool) -> None:
        digest.update(data)
        with path.open("ab") as file:
            file.write(data)
        if is_last:
            flush_path(path)
            flush_path(path.parent)

    try:
        async for chunk in chunks:
            size_bytes += len(chunk)
            check_size(service, size_bytes)
            held += chunk
            if len(held) >= _WRITE_BYTES:
                if writing:
                    await writing
                # It is hashed and written while the next part arrives.
                writing, held = asyncio.create_task(run_in_threadpool(write, held, is_last=False)), bytearray()
        if writing:
            await writing
        await run_in_threadpool(write, held, is_last=True)
    except OSError as error:
        raise UnavailableError(
            f"The server cannot store the file: {error.strerror}. Nothing was written. Check its disk."
        ) from error
    finally:
        # The caller removes a failed upload, which a late write would bring back.
        if writing:
            await asyncio.gather(writing, return_exceptions=True)
    return digest.hexdigest()


def sweep_uploads(service: Service, idle_seconds: float) -> None:
    """Removes what a killed process or a cancelled run left behind."""
    for path in service.home.uploads.iterdir():
        with suppress(FileNotFoundError), service.backend.database.read() as connection:
            if time.time() - path.stat().st_mtime >= idle_seconds:
                run = records.get(connection, path.name)
                if run is None or run.state not in UNFINISHED:
                    path.unlink()
