from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest

from lakeward.client import ServerError
from lakeward.runs.table_names import TableNames
from lakeward.service import open_service
from lakeward.settings import Settings
from lakeward_catalog.entity import ROOT, Kind
from lakeward_catalog.store import entities
from lakeward_catalog.store.outbox import announce
from tests.service.policies.office import Office


def test_a_run_stays_withheld_when_its_table_is_renamed(service, root_client):
    office = Office(service, root_client)
    office.load().guard()
    namespace = office.table.rpartition(".")[0]
    root_client.grant("VIEW_JOB_HISTORY", namespace, office.ana.role)
    misfit = pa.table({"id": [3], "email": [3]})
    failed = root_client.load(misfit, office.table, types={"email": "long"})
    service.pyiceberg().rename_table(office.table, f"{namespace}.renamed")
    assert office.ana.get_run(failed.id).error.startswith("You are bound by a row or column policy")
    with pytest.raises(ServerError, match="a run's log can quote"):
        office.ana.run_logs(failed.id)


def test_a_table_is_known_by_its_old_name_before_the_outbox_has_been_followed(tmp_path):
    backend = open_service(Settings(home=tmp_path)).backend
    with backend.database.write() as connection:
        lake = entities.find(connection, ROOT, Kind.CATALOG, "lake")
        table = entities.add(connection, entities.add(connection, lake, Kind.NAMESPACE, "hr"), Kind.TABLE, "renamed")
        permit = SimpleNamespace(caller=SimpleNamespace(name="root"))
        announce(connection, permit, replace(table, name="staff"), "created")
        announce(connection, permit, table, "renamed")
        names = TableNames(connection)
        found = [names.tables_of(SimpleNamespace(table_name=name, created_ms=0)) for name in ("hr.staff", "hr.x")]
    backend.close()
    assert [[each.id for each in tables] for tables in found] == [[table.id], []]
