import gzip
import json

import pytest

from lakeward_catalog.operations.swaps import Swap
from lakeward_catalog.operations.turns import Turns
from tests.catalog.s3 import at, s3_client, status_of
from tests.catalog.server import MANAGEMENT, namespace_path, ok, refusal, table_path, unique
from tests.catalog.shapes import append, creation, set_properties


@pytest.fixture
def folder(root):
    """A place where a client may put tables."""
    return f"{ok(root.get(f'{MANAGEMENT}/catalogs/lake'))['properties']['default-base-location']}/{unique('folder')}"


@pytest.fixture
def victim(root):
    return ok(root.create_table(root.new_namespace(), "victim"))


@pytest.fixture
def maker(root, ns):
    return root.new_user(("TABLE_CREATE", ns))


def register(user, ns, name, location, **more):
    return user.post(f"{namespace_path(ns)}/register", json={"name": name, "metadata-location": location, **more})


def put_metadata(catalog, location, metadata, encode=bytes):
    file = catalog.warehouse / at(location)["Key"]
    file.parent.mkdir(parents=True)
    file.write_bytes(encode(json.dumps(metadata).encode()))
    return location


@pytest.mark.parametrize("staged", [False, True])
def test_no_credentials_are_made_for_another_tables_folder(maker, ns, victim, staged):
    taken = victim["metadata"]["location"]
    for place in (taken, f"{taken}/", f"{taken}/data", taken.rpartition("/")[0], "s3://lakeward", "s3://other/t"):
        assert refusal(maker.create_table(ns, "t", location=place, stage_create=staged))[0] == 403
        for path in ("write.data.path", "write.metadata.path", "write.object-storage.path"):
            assert refusal(maker.create_table(ns, "t", properties={path: place}, stage_create=staged))[0] == 403


@pytest.mark.parametrize("tail", ["*", "t?", "${aws:username}", 'a"b', "a'b", "../x", "a//b", "%2e%2e/x"])
def test_a_location_that_could_widen_a_policy_is_refused(maker, ns, folder, tail):
    assert refusal(maker.create_table(ns, "t", location=f"{folder}/{tail}"))[0] == 400


def test_a_table_cannot_claim_a_folder_that_its_purge_would_fail_on(maker, ns, folder):
    ok(maker.create_table(ns, "t"))
    claiming = set_properties(**{"write.data.path": f"{folder}/.Lakeward-x"})
    assert "are reserved" in refusal(maker.commit(ns, "t", claiming))[1]


def test_folders_are_compared_by_whole_segments(catalog, root, ns, folder):
    for name in ("t", "t2", "t-x"):
        ok(root.create_table(ns, name, location=f"{folder}/{name}"))
    ok(root.delete(table_path(ns, "t"), params={"purgeRequested": "True"}))
    assert sorted(path.name for path in (catalog.warehouse / at(folder)["Key"]).iterdir()) == ["t-x", "t2"]


def test_a_commit_cannot_reach_into_another_table(catalog, maker, ns, victim):
    mine, taken = ok(maker.create_table(ns, "t"))["metadata"], victim["metadata"]["location"]
    statistics = {"snapshot-id": 1, "statistics-path": f"{taken}/s", "file-size-in-bytes": 1}
    for updates in (
        [{"action": "set-location", "location": taken}],
        [set_properties(**{"write.metadata.path": f"{taken}/metadata"})],
        [set_properties(**{"write.data.path": f"{taken}/data"})],
        append(mine, manifest_list=f"{taken}/metadata/snap.avro")["updates"],
        [{"action": "set-partition-statistics", "partition-statistics": statistics}],
        [
            {
                "action": "set-statistics",
                "statistics": statistics | {"file-footer-size-in-bytes": 1, "blob-metadata": []},
            }
        ],
    ):
        assert refusal(maker.commit(ns, "t", *updates))[0] == 403
    assert len(list((catalog.warehouse / at(taken)["Key"]).rglob("*.json"))) == 1


@pytest.mark.parametrize("path", ["write.metadata.path", "write.data.path"])
def test_a_commit_cannot_send_files_beyond_the_allowed_locations(catalog, maker, ns, path):
    created, outside = ok(maker.create_table(ns, "t")), unique("outside")
    assert refusal(maker.commit(ns, "t", set_properties(**{path: f"s3://lakeward/{outside}/t"})))[0] == 403
    assert ok(maker.load_table(ns, "t"))["metadata"] == created["metadata"]
    assert not (catalog.warehouse / outside).exists()


def test_a_table_that_moves_keeps_its_old_folder(maker, ns, folder):
    first = ok(maker.create_table(ns, "t"))["metadata"]["location"]
    moved = ok(maker.commit(ns, "t", {"action": "set-location", "location": folder}))
    assert moved["metadata-location"].startswith(f"{folder}/metadata/00001-")
    for place in (first, folder):
        assert maker.create_table(ns, "other", location=place).status_code == 403


def test_a_folder_that_the_loser_of_two_creating_commits_claimed_is_vended(catalog, maker, ns, folder, monkeypatch):
    def overtaken(swap, *arguments):
        monkeypatch.setattr(Swap, "write", write)
        monkeypatch.setattr(catalog.backend, "turns", Turns())  # The winner is on another replica.
        ok(maker.post(table_path(ns, "t"), json=winner))
        ok(maker.load_table(ns, "t"))
        write(swap, *arguments)

    winner, write = creation(ok(maker.create_table(ns, "t", stage_create=True))["metadata"]), Swap.write
    elsewhere = set_properties(**{"write.data.path": folder})
    monkeypatch.setattr(Swap, "write", overtaken)
    assert maker.commit(ns, "t", *winner["updates"], elsewhere, requirements=winner["requirements"]).status_code == 409
    ok(maker.commit(ns, "t", elsewhere))
    s3 = s3_client(ok(maker.load_table(ns, "t"))["config"])
    assert status_of(s3.put_object, **at(f"{folder}/a"), Body=b"") == 200


def test_register_checks_the_file_before_reading_it_and_then_what_it_says(catalog, maker, ns, victim, folder):
    metadata = victim["metadata"]
    for file in (victim["metadata-location"], f"{metadata['location']}/absent.json", "s3://lakeward/x/m.json"):
        assert refusal(register(maker, ns, "t", file))[0] == 403
    statistics = [{"snapshot-id": 1, "statistics-path": f"{metadata['location']}/s", "file-size-in-bytes": 1}]
    for name, content in {
        "its-location": metadata,
        "its-data-path": {
            **metadata,
            "location": f"{folder}/its-data-path",
            "properties": {"write.data.path": metadata["location"]},
        },
        "its-files": {**metadata, "location": f"{folder}/its-files", "partition-statistics": statistics},
        "elsewhere": {**metadata, "location": f"{folder}/not-here"},
    }.items():
        file = put_metadata(catalog, f"{folder}/{name}/metadata/1.metadata.json", content)
        assert refusal(register(maker, ns, "t", file))[0] == 403


def test_register_and_create_accept_the_same_format_versions(catalog, maker, ns, victim, folder):
    future = {**victim["metadata"], "location": folder, "format-version": 4}
    assert register(maker, ns, "t", put_metadata(catalog, f"{folder}/m/1.json", future)).status_code == 400
    for staged in (False, True):
        assert maker.create_table(ns, "t", properties={"format-version": "4"}, stage_create=staged).status_code == 400


def test_a_gzipped_metadata_file_is_registered_and_committed_to(catalog, maker, ns, victim, folder):
    metadata = {**victim["metadata"], "location": folder}
    file = put_metadata(catalog, f"{folder}/metadata/00007-a.gz.metadata.json", metadata, gzip.compress)
    assert ok(register(maker, ns, "t", file))["metadata"] == metadata
    assert "/00008-" in ok(maker.commit(ns, "t", set_properties(a="1")))["metadata-location"]


def test_dropping_a_table_and_registering_it_gives_nobody_its_data(root, ns):
    table = ok(root.create_table(ns, "t"))
    steward = root.new_user(("TABLE_FULL_METADATA", ns))
    ok(steward.delete(table_path(ns, "t")))
    assert register(steward, ns, "mine", table["metadata-location"]).status_code == 403
    assert steward.create_table(ns, "mine", location=table["metadata"]["location"]).status_code == 403
    ok(register(root.new_user(("WRITE", ns)), ns, "t", table["metadata-location"]))


def test_a_dropped_tables_folder_is_not_split_and_left_unguarded(root, maker, ns):
    folder = ok(root.create_table(ns, "t"))["metadata"]["location"]
    ok(root.delete(table_path(ns, "t")))
    assert "Use that whole folder" in refusal(root.create_table(ns, "t2", location=f"{folder}/v2"))[1]
    assert maker.create_table(ns, "mine", location=f"{folder}/data").status_code == 403
    ok(root.post("/api/v1/dropped/restore", json={"table": f"{ns}.t"}))


def test_unregister_returns_the_last_commit_and_leaves_the_files(root, ns):
    created = ok(root.create_table(ns, "t"))
    last = ok(root.commit(ns, "t", set_properties(a="1")))
    assert ok(root.post(f"{table_path(ns, 't')}/unregister")) == last
    assert root.commit(ns, "t", set_properties(a="2")).status_code == 404
    assert status_of(s3_client(created["config"]).head_object, **at(last["metadata-location"])) == 200
    assert ok(register(root, ns, "u", last["metadata-location"]))["metadata"] == last["metadata"]


def test_register_overwrites_only_when_asked(root, ns):
    first = ok(root.create_table(ns, "t"))["metadata-location"]
    ok(root.commit(ns, "t", set_properties(a="1")))
    ok(root.load_table(ns, "t"))
    assert refusal(register(root, ns, "t", first)) == (409, f"Table already exists: {ns}.t")
    assert register(root.new_user(("WRITE", ns)), ns, "t", first, overwrite=True).status_code == 403
    ok(register(root, ns, "t", first, overwrite=True))
    assert ok(root.load_table(ns, "t"))["metadata-location"] == first


def test_a_file_that_is_registered_again_with_new_content_is_not_served_stale(catalog, root, ns):
    file = ok(root.create_table(ns, "t"))["metadata-location"]
    before = root.get(table_path(ns, "t"))
    changed = {**ok(before)["metadata"], "properties": {"a": "1"}}
    (catalog.warehouse / at(file)["Key"]).write_text(json.dumps(changed))
    ok(register(root, ns, "t", file, overwrite=True))
    after = root.get(table_path(ns, "t"), headers={"If-None-Match": before.headers["ETag"]})
    assert ok(after)["metadata"]["properties"] == {"a": "1"}
