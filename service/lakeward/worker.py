"""The worker process. It is long-lived and warm, because start-up would be most of a small run."""

import gc
import os
import signal
import sys
import threading

from lakeward.children import Parent
from lakeward.memory import stay_compact
from lakeward.priority import WORKER_NICENESS, give_way
from lakeward.settings import Settings


def work(url: str | None) -> None:
    """`url` is the server to commit through. Without one, it is whichever runs on this home at the time."""
    give_way(WORKER_NICENESS)
    stay_compact()
    parent, stopping = Parent(), threading.Event()
    # Requests to this machine must not go round by a proxy that is meant for the sources.
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1,localhost,::1"])
    )

    # Arrow's allocator would hand freed pages back at once, and getting them again can be a third of a run.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "30000")
    # With huge pages, each small value in the cache could hold 2 MB.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")

    # Imports make almost no garbage, and looking for it is a quarter of their time.
    gc.disable()
    import pyarrow as pa

    from lakeward.erasure import records as erasures
    from lakeward.erasure.forgetting import CacheKeeper
    from lakeward.erasure.job import ErasureJob
    from lakeward.exports.kind import EXPORT
    from lakeward.exports.running import ExportJob
    from lakeward.lineage.openlineage.emitting import announcing, emitting_chores
    from lakeward.maintenance import standing
    from lakeward.maintenance.job import MaintenanceJob
    from lakeward.maintenance.keeper import Keeper
    from lakeward.mastering.declaration import ENTITY
    from lakeward.mastering.job import EntityJob
    from lakeward.mirroring.follower import Follower
    from lakeward.pipelines import loading, loads, running
    from lakeward.pipelines.granting import Granting
    from lakeward.products.declaration import PRODUCT
    from lakeward.products.running import ProductJob, product_chores
    from lakeward.query.lineage_chores import LineageKeeper
    from lakeward.query.reflections.follower import Refresher
    from lakeward.runnables.chores import operating_chores
    from lakeward.runs.dispatch import Dispatcher
    from lakeward.runs.job import JobMaker
    from lakeward.service import PIPELINE, open_service
    from lakeward.tables.writers import Writers
    from lakeward_catalog.store.pause import unless_paused

    loading.warm_up()
    parent.wait_for_begin()
    service = open_service(Settings.from_environment())
    writers = Writers(service, url)
    keeper = Keeper(service, writers.session)
    jobs: dict[str, JobMaker] = {
        loads.KIND: lambda run: loading.LoadJob(service, writers, run),
        PIPELINE: lambda run: running.PipelineJob(service, writers, run),
        EXPORT: lambda run: ExportJob(service, writers, run),
        ENTITY: lambda run: Granting(service, run, EntityJob(service, writers, run)),
        PRODUCT: lambda run: Granting(service, run, ProductJob(service, writers, run)),
        erasures.KIND: lambda run: ErasureJob(keeper, writers, run),
        standing.KIND: lambda run: MaintenanceJob(keeper, run),
    }
    database = service.backend.database
    chores = [
        *(unless_paused(database, chore) for chore in emitting_chores(service)),
        *operating_chores(service),
        LineageKeeper(service.backend).do_due,
        *product_chores(service),
        unless_paused(database, Follower(service.backend, writers.session).start_due, only_on_shared_storage=True),
        keeper.start_due,
        CacheKeeper(service).tend,
        Refresher(service).start_due,
    ]

    def release_memory() -> None:
        """Arrow's allocator and the C library's each keep what was freed, and a busy worker would seem to grow."""
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()

    dispatcher = Dispatcher(service, announcing(service, jobs), chores, release_memory)

    def stop(*_: object) -> None:
        stopping.set()
        service.bells.ring()

    signal.signal(signal.SIGTERM, stop)
    parent.on_end = stop
    gc.freeze()
    gc.enable()
    dispatcher.work_until(stopping)


if __name__ == "__main__":
    try:
        work(sys.argv[1] if sys.argv[1:] else None)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    # Runs under way have been handed back, and may stop anywhere, so their threads are not waited for.
    os._exit(0)
