import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakeward.batch import Mode
from lakeward.tables import cache as caching
from lakeward.tables import lookup, parquet
from lakeward.tables.cache import CACHE, Cache, Origin
from lakeward.tables.files import MissingFileError
from lakeward.tables.parquet import ParquetReader

MEGABYTE = 10**6


class Clock:
    now = 0

    def __call__(self):
        return self.now


def test_what_is_in_use_stays_and_the_rest_gives_way_oldest_first():
    cache = Cache(3.5 * MEGABYTE, clock := Clock())
    for name in "abcd":
        cache.put(name, name, MEGABYTE)
    assert [cache.get(name) for name in "cbad"] == ["c", "b", "a", None]
    clock.now += 100
    cache.put("huge", "huge", 4 * MEGABYTE)
    cache.put("d", "d", MEGABYTE)
    assert [cache.get(name) for name in ("huge", *"abcd")] == [None, "a", "b", None, "d"]
    assert 3 * MEGABYTE < cache.size_bytes <= cache.limit_bytes


def test_what_is_long_unused_expires():
    cache = Cache(MEGABYTE, clock := Clock())
    for name in "ab":
        cache.put(name, name, 1)
        clock.now += 5000
    assert cache.expire()
    assert [cache.get(name) for name in "ab"] == [None, "b"]
    assert cache.clear()
    assert (cache.get("b"), cache.size_bytes) == (None, 0)


def test_a_group_keeps_only_what_is_in_use_or_comes_from_its_files():
    cache = Cache(MEGABYTE, clock := Clock())
    for name, group in {"live": "t", "gone": "t", "in use": "t", "of another": "u"}.items():
        cache.put(name, name, 1, Origin(group, name))
    clock.now += 100
    cache.get("in use")
    cache.retain("t", {"live"})
    assert [name for name in ("live", "gone", "in use", "of another") if not cache.get(name)] == ["gone"]


def test_a_table_that_keeps_replacing_its_rows_does_not_fill_the_cache(target, monkeypatch):
    monkeypatch.setattr(caching, "_IN_USE_SECONDS", 0)
    target.write({"id": [1, 2], "v": [0, 0]}, mode=Mode.MERGE, key=["id"])
    sizes = []
    for number in range(1, 9):
        target.write({"id": [1, 2], "v": [number] * 2})
        sizes.append(len([key for key in CACHE._kept if key[1] == (2, "long")]))
    assert sizes == [1] * 8


def warmed(target):
    """The one file of a table's first load, once a merge has read all of its columns."""
    target.write({"id": [1, 2, 3, 4], "v": list("abcd")}, mode=Mode.SCD2, key=["id"])
    [task] = target.iceberg().scan().plan_files()
    target.write({"id": [1], "v": ["z"]})
    return target.local(task.file.file_path)


def test_a_warm_merge_does_not_decode_a_file_again(target, monkeypatch):
    warmed(target)
    sizes, pick = [], ParquetReader._pick
    monkeypatch.setattr(ParquetReader, "_pick", lambda self, *rest: sizes.append(self.num_rows) or pick(self, *rest))
    assert target.write({"id": [2], "v": ["y"]}).updated == 1
    assert 4 not in sizes
    CACHE.clear()
    assert target.write({"id": [3], "v": ["x"]}).updated == 1
    assert 4 in sizes


def test_a_file_that_was_replaced_or_removed_is_not_answered_from_memory(target, tmp_path):
    file = warmed(target)
    rows = pq.read_table(file)
    pq.write_table(rows.set_column(1, rows.field(1), [list("aBcd")]), tmp_path / "other")
    shutil.move(tmp_path / "other", file)
    assert target.write({"id": [2], "v": ["B"]}).unchanged == 1
    file.unlink()
    with pytest.raises(MissingFileError):
        target.write({"id": [3], "v": ["x"]})


def test_a_column_of_repeated_text_that_cannot_fit_is_not_decoded_whole(target, monkeypatch):
    count, text = 100_000, "x" * 300
    target.write({"id": pa.array(range(count)), "v": pa.repeat(text, count)}, mode=Mode.MERGE, key=["id"])
    monkeypatch.setattr(CACHE, "limit_bytes", 8 * MEGABYTE)
    sizes, project = [], parquet.project
    monkeypatch.setattr(parquet, "project", lambda values, *rest: sizes.append(values.nbytes) or project(values, *rest))
    written = target.write({"id": [1, count - 1], "v": [text, "y"]})
    assert (written.unchanged, written.updated) == (1, 1)
    assert sum(sizes) < CACHE.limit_bytes


def test_keys_with_one_hash_are_told_apart(target, monkeypatch):
    monkeypatch.setattr(lookup, "_short", lambda hashes: hashes * 0)
    target.write({"a": [1, 1, 2], "b": ["x", "y", "x"], "v": [0, 0, 0]}, mode=Mode.MERGE, key=["a", "b"])
    target.write({"a": [1, 2], "b": ["y", "y"], "v": [1, 1]})
    assert target.values("a", "b", "v") == [(1, "x", 0), (1, "y", 1), (2, "x", 0), (2, "y", 1)]
