"""A token may be large, so all that is remembered by one is limited in bytes."""

import tracemalloc

import pytest

from lakeward_catalog import token_cache
from lakeward_catalog.access.keys import MasterKey
from lakeward_catalog.access.tokens import Tokens
from lakeward_catalog.clock import now_ms
from lakeward_catalog.permit import Identity
from lakeward_catalog.rest import hot_reads
from lakeward_catalog.storage.sessions import Scope, SessionKeys
from tests.catalog.server import ok, running_catalog, table_path

LIMIT = 200_000


def bearer_tokens():
    tokens = Tokens(MasterKey(b"a master key for tests"))
    return lambda text: tokens.verify(tokens.issue(Identity(text, only_roles=("ab",) * 1000))).identity.principal_id


def storage_sessions():
    keys = SessionKeys(b"a key for storage sessions")

    def round_trip(text):
        issued = keys.issue(Scope(text, "table", (), False, now_ms() + 60_000, "x" * 8000))
        return keys.verify(issued.access_key_id, issued.session_token).scope.principal_id

    return round_trip


@pytest.mark.parametrize("make", [bearer_tokens, storage_sessions])
def test_large_tokens_keep_no_more_than_the_limit(monkeypatch, make):
    monkeypatch.setattr(token_cache, "MOST_BYTES", LIMIT)
    round_trip = make()
    tracemalloc.start()
    try:
        assert all(round_trip(str(number)) == str(number) for number in range(40))
        assert tracemalloc.get_traced_memory()[0] < LIMIT
    finally:
        tracemalloc.stop()


def test_a_token_that_is_over_the_limit_still_works(monkeypatch):
    monkeypatch.setattr(token_cache, "MOST_BYTES", 100)
    assert bearer_tokens()("ana") == "ana"


def test_the_request_counts_towards_the_size_of_its_cached_reply(tmp_path, new_database_url, monkeypatch):
    monkeypatch.setattr(hot_reads, "_REPLY_BYTES", 50_000)
    with running_catalog(tmp_path, new_database_url()) as catalog:
        ns = catalog.root.new_namespace()
        ok(catalog.root.create_table(ns, "t"))
        for number in range(12):
            ok(catalog.root.get(table_path(ns, "t"), params={"padding": f"{number:9000}".replace(" ", "x")}))
        assert 0 < sum(len(part) for key in catalog.app.state.hot_reads._replies for part in key) < 50_000
