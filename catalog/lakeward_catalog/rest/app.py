"""Puts the catalog's HTTP application together."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, FastAPI, Response

from lakeward_catalog.operations import janitor
from lakeward_catalog.operations.backend import Backend
from lakeward_catalog.operations.janitor import Chore
from lakeward_catalog.operations.webhooks import subscriptions
from lakeward_catalog.operations.webhooks.sending import Senders
from lakeward_catalog.rest import external, governance, imports, oauth, oidc, recovery, routing, webhooks
from lakeward_catalog.rest.envelope import handle_errors, json_response
from lakeward_catalog.rest.front import Front
from lakeward_catalog.rest.hot_reads import HotReads
from lakeward_catalog.rest.iceberg import (
    commits,
    config,
    functions,
    metrics,
    namespaces,
    plans,
    registration,
    signing,
    tables,
    views,
)
from lakeward_catalog.rest.iceberg.paths import ExternalHandover
from lakeward_catalog.rest.management import catalogs, grants, principals, roles
from lakeward_catalog.rest.polaris import generic_tables, policies
from lakeward_catalog.storage.s3.endpoint import S3Endpoint
from lakeward_catalog.store.epoch import current_epoch
from lakeward_catalog.store.outbox import Consumer
from lakeward_catalog.store.pause import unless_paused

_ICEBERG = (
    tables.router,
    commits.router,
    signing.router,
    namespaces.router,
    views.router,
    registration.router,
    metrics.router,
    plans.router,
    functions.router,
    policies.router,
    generic_tables.router,
)
_MANAGEMENT = (catalogs.router, principals.router, roles.router, grants.router)


def create_app(
    backend: Backend,
    *,
    routers: Sequence[APIRouter] = (),
    chores: Sequence[Chore] = (),
    consumers: Sequence[Consumer] = (),
    upload_paths: Collection[str] = (),
) -> FastAPI:
    """The backend must have been prepared. `routers`, `chores` and `consumers` are an embedding service's."""
    hot_reads = HotReads(backend)
    storage = S3Endpoint(backend.folder, backend.session_keys, hot_reads.still_allowed)
    threads = routing.call_threads()

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        senders = Senders(backend)
        own = [
            Chore("uploads", 3600, storage.sweep),
            Chore("webhooks", 0.25, unless_paused(backend.database, senders.start_due)),
        ]
        with janitor.running([*janitor.catalog_chores(backend, [subscriptions.queue, *consumers]), *own, *chores]):
            yield
        senders.close()
        threads.shutdown(wait=False)
        await hot_reads.close()
        backend.close()

    # FastAPI's documentation pages load scripts from the internet, so only the description is served.
    app = FastAPI(
        title="Lakeward",
        version=version("lakeward"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Otherwise it looks for three OpenTelemetry providers on every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.backend = backend
    app.state.hot_reads = hot_reads
    app.state.endpoints = config.endpoints(_ICEBERG)
    app.state.external_endpoints = config.endpoints(_ICEBERG, only=external.ROUTES)
    handle_errors(app)
    app.add_exception_handler(ExternalHandover, external.serve)
    app.add_middleware(Front, backend=backend, hot_reads=hot_reads, storage=storage, upload_paths=upload_paths)
    # These two APIs are described by their own published specifications.
    app.router.routes += routing.plain_routes((*_ICEBERG, config.router), "/api/catalog", threads)
    app.include_router(oauth.router, prefix="/api/catalog", include_in_schema=False)
    for router in _MANAGEMENT:
        app.include_router(router, prefix="/api/management/v1", include_in_schema=False)
    for router in (governance.router, imports.router, recovery.router, oidc.router, webhooks.router, *routers):
        app.include_router(router)

    probing = CapacityLimiter(2)

    def probe() -> None:
        with backend.database.read() as connection:
            current_epoch(connection)

    @app.get("/health")
    async def health() -> Response:
        # In threads of its own, so that a busy server is not taken for a broken one.
        await to_thread.run_sync(probe, limiter=probing)
        return json_response({"status": "ready"})

    return app
