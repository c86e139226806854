"""What the catalog withholds from a caller whom a row or column policy binds."""

from uuid import uuid4

import pytest

from lakeward_catalog.access import authorize
from lakeward_catalog.access.callers import ROOT_PRINCIPAL_ID
from lakeward_catalog.access.data_policies import governing
from lakeward_catalog.access.objects import find_object
from lakeward_catalog.entity import Kind
from lakeward_catalog.errors import ForbiddenError, NotFoundError
from lakeward_catalog.metadata.data_policy import ColumnRef, DataPolicy
from lakeward_catalog.operations import data_policies, views
from lakeward_catalog.permit import Identity
from lakeward_catalog.store.data_policies import has_policies, policies_on, remove_policy
from tests.catalog.s3 import at, s3_client, status_of
from tests.catalog.server import MANAGEMENT, VENDED, namespace_path, ok, refusal, table_path
from tests.catalog.shapes import append, change, function, renaming, set_properties, view, view_version

AS_ROOT = Identity(ROOT_PRINCIPAL_ID)
EVERYTHING = ("WRITE", "CATALOG_MANAGE_CONTENT")


def attach(catalog, name, function_name=None):
    with catalog.backend.gate.changing(AS_ROOT, "attach") as access:
        function_id = find_object(access, f"function:{function_name}", ()).id if function_name else "none"
        column = ColumnRef("id", (1,))
        policy = DataPolicy(str(uuid4()), function_id, "hide", "", (column,), column)
        data_policies.attach(access.connection, governing(access, find_object(access, name, ())), policy)


def identity_of(catalog, user):
    return catalog.backend.tokens.verify(user.token).identity


def masked_columns(catalog, name):
    with catalog.backend.gate.checking(AS_ROOT, "look") as access:
        return [policy.masked for policy in policies_on(access.connection, find_object(access, name, ()).id)]


def set_schema(root, ns, name, *fields):
    listed = [{"id": field_id, "name": field, "type": kind, "required": False} for field_id, field, kind in fields]
    added = {"action": "add-schema", "schema": {"type": "struct", "fields": listed}}
    ok(root.commit(ns, name, added, {"action": "set-current-schema", "schema-id": -1}))


def points_to_sql(response):
    status, message = refusal(response)
    return status == 403 and "`lakeward sql`" in message


@pytest.fixture
def table(root, ns):
    return ok(root.create_table(ns, "t"))


@pytest.fixture
def user(root, ns):
    with root.new_user(*((privilege, ns) for privilege in EVERYTHING)) as made:
        yield made


def test_every_route_to_the_files_refuses_a_bound_caller_and_points_to_sql(catalog, ns, table, user):
    path, base, file = table_path(ns, "t"), "/api/catalog/v1/lake", table["metadata-location"]
    signed = {"region": "x", "method": "GET", "uri": f"{catalog.url}/{file.removeprefix('s3://')}", "headers": {}}
    plan = ok(user.post(f"{path}/plan", json={}))
    ok(user.post(f"{path}/sign", json=signed))
    attach(catalog, f"{ns}.t")
    overwrite = {"name": "t", "metadata-location": file, "overwrite": True}
    attempts = {
        "load": user.get(path),
        "load with credentials": user.get(path, headers=VENDED),
        "load with signing": user.get(path, headers={"X-Iceberg-Access-Delegation": "remote-signing"}),
        "credentials": user.get(f"{path}/credentials"),
        "sign": user.post(f"{path}/sign", json=signed),
        "plan": user.post(f"{path}/plan", json={}),
        "earlier plan": user.get(f"{path}/plan/{plan['plan-id']}"),
        "plan task": user.post(f"{path}/tasks", json={"plan-task": f"{plan['plan-id']}.0.0.0.0"}),
        "cursor": user.get(f"{path}/cursor"),
        "empty commit": user.commit(ns, "t"),
        "commit": user.post(path, json=append(table["metadata"])),
        "transaction": user.post(
            f"{base}/transactions/commit", json={"table-changes": [change(ns, "t", append(table["metadata"]))]}
        ),
        "unregister": user.post(f"{path}/unregister"),
        "register over it": user.post(f"{namespace_path(ns)}/register", json=overwrite),
        "rename": user.post(f"{base}/tables/rename", json=renaming((ns, "t"), (ns, "u"))),
        "drop": user.delete(path),
    }
    assert [name for name, response in attempts.items() if not points_to_sql(response)] == []
    copy = {"name": "copy", "metadata-location": file}
    assert refusal(user.post(f"{namespace_path(ns)}/register", json=copy))[0] == 403
    assert ok(user.get(f"{namespace_path(ns)}/tables"))["identifiers"] == [{"namespace": [ns], "name": "t"}]


def test_cached_replies_issued_credentials_and_replays_stop_at_once(catalog, ns, table, user):
    once = {"headers": {"Idempotency-Key": str(uuid4())}}
    ok(user.commit(ns, "t", set_properties(a="b"), **once))
    loaded = [user.load_table(ns, "t") for _ in range(2)][-1]
    s3, file = s3_client(ok(loaded)["config"]), at(table["metadata-location"])
    assert status_of(s3.get_object, **file) == 200
    attach(catalog, f"{ns}.t")
    assert status_of(s3.get_object, **file) == 403
    assert points_to_sql(user.load_table(ns, "t"))
    assert points_to_sql(user.get(table_path(ns, "t"), headers={**VENDED, "If-None-Match": loaded.headers["ETag"]}))
    assert points_to_sql(user.commit(ns, "t", set_properties(a="b"), **once))


def test_admin_the_owner_and_holders_of_bypass_are_exempt(catalog, root, ns, user):
    ok(user.create_table(ns, "t"))
    attach(catalog, f"{ns}.t")
    with root.new_user(("SELECT", ns), ("BYPASS_POLICIES", ns)) as exempt:
        for caller in (root, user, exempt):
            assert ok(caller.load_table(ns, "t"))["storage-credentials"]
        ok(root.revoke("BYPASS_POLICIES", ns, exempt.role))
        assert points_to_sql(exempt.load_table(ns, "t"))
        explained = ok(exempt.get("/api/v1/access/explain", params={"principal": exempt.name, "object": f"{ns}.t"}))
    assert "TABLE_READ_DATA" not in explained["privileges"]
    assert "with SQL only" in explained["notes"][0]


def test_a_policy_stays_through_a_rename_a_drop_and_a_restore(catalog, root, ns, table, user):
    attach(catalog, f"{ns}.t")
    ok(root.post("/api/catalog/v1/lake/tables/rename", json=renaming((ns, "t"), (ns, "u"))))
    assert points_to_sql(user.load_table(ns, "u"))
    ok(root.delete(table_path(ns, "u")))
    again = {"name": "mine", "metadata-location": table["metadata-location"]}
    assert refusal(user.post(f"{namespace_path(ns)}/register", json=again))[0] == 403
    assert refusal(user.create_table(ns, "mine", location=table["metadata"]["location"]))[0] == 403
    ok(root.post("/api/v1/dropped/restore", json={"table": f"{ns}.u"}))
    assert points_to_sql(user.load_table(ns, "u"))


def test_a_table_that_is_registered_again_has_its_policies(catalog, root, ns, table, user):
    attach(catalog, f"{ns}.t")
    file = ok(root.post(f"{table_path(ns, 't')}/unregister"))["metadata-location"]
    ok(root.post(f"{namespace_path(ns)}/register", json={"name": "again", "metadata-location": file}))
    assert points_to_sql(user.load_table(ns, "again"))


def test_a_reload_is_guarded_before_it_takes_the_tables_place(catalog, root, ns, table, user):
    attach(catalog, f"{ns}.t")
    ok(root.create_table(ns, "t_reloading_0123abcd"))
    assert points_to_sql(user.load_table(ns, "t_reloading_0123abcd"))
    ok(user.create_table(ns, "t_reloading_4567abcd"))
    assert masked_columns(catalog, f"{ns}.t_reloading_4567abcd") == []


def test_a_policy_follows_its_column_and_not_the_name(catalog, root, ns, table):
    attach(catalog, f"{ns}.t")
    set_schema(root, ns, "t", (1, "renamed", "long"), (2, "id", "long"))
    assert masked_columns(catalog, f"{ns}.t") == [ColumnRef("renamed", (1,))]
    set_schema(root, ns, "t", (3, "renamed", "string"), (2, "id", "long"))
    assert masked_columns(catalog, f"{ns}.t") == [ColumnRef("renamed", (1, 3))]


def replace_view(caller, ns, *updates):
    added = {"action": "add-view-version", "view-version": view_version("SELECT 2 AS id", 2)}
    updates = updates or (added, {"action": "set-current-view-version", "view-version-id": -1})
    return caller.post(f"{namespace_path(ns)}/views/v", json={"updates": updates})


def test_a_view_with_a_policy_is_not_served_or_changed(catalog, root, ns, user):
    ok(root.post(f"{namespace_path(ns)}/views", json=view("v")))
    ok(user.get(f"{namespace_path(ns)}/views/v"))
    attach(catalog, f"{ns}.v")
    assert points_to_sql(user.get(f"{namespace_path(ns)}/views/v"))
    assert points_to_sql(replace_view(user, ns))
    ok(root.get(f"{namespace_path(ns)}/views/v"))


def test_a_view_runs_as_whoever_last_set_its_definition(catalog, root, ns, user):
    def runs_as():
        with catalog.backend.gate.checking(AS_ROOT, "look") as access:
            permit = access.require_query(access.find(access.catalog("lake"), [ns], "v", Kind.VIEW))
            return views.definition(catalog.backend, access, permit)[1].caller.name

    ok(root.post(f"{namespace_path(ns)}/views", json=view("v")))
    assert runs_as() == "root"
    ok(replace_view(user, ns))
    assert runs_as() == user.name
    ok(replace_view(root, ns, set_properties(comment="Looked at")))
    assert runs_as() == user.name
    ok(root.delete(f"{MANAGEMENT}/principals/{user.name}"))
    with pytest.raises(ForbiddenError, match="runs as was deleted"):
        runs_as()


def test_nobody_changes_the_function_of_a_policy_that_binds_them(catalog, root, ns, table, user):
    path = f"{namespace_path(ns)}/functions/hide"
    ok(user.put(path, json=function()))
    attach(catalog, f"{ns}.t", f"{ns}.hide")
    ok(root.delete(table_path(ns, "t")))
    for response in (user.put(path, json=function("x")), user.delete(path)):
        assert "takes BYPASS_POLICIES" in refusal(response)[1]
    ok(root.put(path, json=function("x")))


def test_a_check_that_sees_a_new_grant_also_sees_the_policy_that_came_before_it(catalog, root, ns, table, user):
    with root.new_user(("NAMESPACE_READ_PROPERTIES", ns)) as late:
        identity = identity_of(catalog, late)
    ok(user.load_table(ns, "t"))
    with catalog.backend.gate.checking(identity, "look") as access:
        attach(catalog, f"{ns}.t")
        ok(root.grant("SELECT", ns, late.role))
        with pytest.raises(NotFoundError):
            find_object(access, f"{ns}.t", ())
    with catalog.backend.gate.checking(identity, "look") as access:
        assert access.is_bound(find_object(access, f"{ns}.t", ()))


@pytest.mark.parametrize("route", ["load", "credentials", "sign", "plan"])
def test_a_revoke_and_then_the_end_of_a_policy_inside_one_check_let_nobody_in(
    catalog, root, ns, table, monkeypatch, route
):
    def revoke_first(connection, table_id):
        monkeypatch.undo()
        ok(root.revoke("SELECT", ns, user.role))
        with catalog.backend.database.write() as other:
            remove_policy(other, *policies_on(other, table_id))
        return has_policies(connection, table_id)

    path, file = table_path(ns, "t"), table["metadata-location"].removeprefix("s3://")
    signed = {"region": "x", "method": "GET", "uri": f"{catalog.url}/{file}", "headers": {}}
    attach(catalog, f"{ns}.t")
    with root.new_user(("SELECT", ns)) as user:
        ask = {
            "load": lambda: user.get(path, headers=VENDED),
            "credentials": lambda: user.get(f"{path}/credentials"),
            "sign": lambda: user.post(f"{path}/sign", json=signed),
            "plan": lambda: user.post(f"{path}/plan", json={}),
        }[route]
        monkeypatch.setattr(authorize, "has_policies", revoke_first)
        assert points_to_sql(ask())
        assert refusal(ask())[0] == 404


def test_a_role_that_is_lost_and_then_given_a_grant_inside_one_check_brings_nothing(catalog, root, ns, table):
    with root.new_user() as user, catalog.backend.gate.checking(identity_of(catalog, user), "look") as access:
        ok(root.delete(f"{MANAGEMENT}/principals/{user.name}/principal-roles/{user.role}"))
        ok(root.grant("SELECT", ns, user.role))
        with pytest.raises(NotFoundError):
            find_object(access, f"{ns}.t", ())
