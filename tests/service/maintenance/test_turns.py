import pytest
from sqlalchemy import insert

from lakeward.maintenance import turns
from lakeward.runs import records
from lakeward.service import open_service
from lakeward.settings import Settings
from lakeward.store.schema import runs, workers
from lakeward_catalog.clock import now_ms


@pytest.mark.parametrize(
    ("worker", "waits"), [("alive", True), ("its caller", True), ("silent", False), ("buried", False)]
)
def test_a_commit_waits_only_for_a_run_that_someone_is_doing(tmp_path, monkeypatch, worker, waits):
    monkeypatch.setattr(turns, "_PATIENCE_MS", 0)
    service, later_ms = open_service(Settings(home=tmp_path)), now_ms() + 60_000
    run = {each.name: each.type.python_type() for each in runs.c if not each.nullable and not each.primary_key}
    run |= {"id": "r", "lane": records.lane_of("hr.staff"), "state": "running", "started_ms": 1, "worker_id": worker}
    with service.backend.database.write() as connection:
        for name, until_ms in {"alive": later_ms, "silent": 1}.items():
            connection.execute(insert(workers).values(id=name, home_id=service.home.id, alive_until_ms=until_ms))
        connection.execute(insert(runs).values(**run, lease_ms=later_ms if worker == "its caller" else None))
    try:
        with turns.turn(service, run["lane"], lambda: None):
            has_waited = False
    except turns.BusyError:
        has_waited = True
    service.backend.close()
    assert has_waited == waits
