import pytest

from lakeward.batch import Mode
from lakeward.tables.attempt import Attempt
from lakeward.tables.files import MissingFileError
from tests.service.maintenance.tending import NO_HISTORY, maintain


def test_a_merge_whose_files_expire_while_it_plans_is_planned_again(target, monkeypatch):
    target.write({"id": [1, 2, 3], "v": list("abc")}, mode=Mode.MERGE, key=("id",))
    target.write({"id": [2, 4], "v": list("Bd")})
    load, overtaken = Attempt.load, []

    def overtake(attempt, *arguments):
        if not overtaken:
            overtaken.append(maintain(target, expiry=NO_HISTORY))
        return load(attempt, *arguments)

    monkeypatch.setattr(Attempt, "load", overtake)
    target.write({"id": [3], "v": ["C"]})
    assert sorted(target.writer.current(["v"])["v"].to_pylist()) == list("BCad")


@pytest.mark.parametrize("is_lost", [False, True])
def test_so_is_one_whose_archive_alone_expires_unless_the_file_is_lost(target, monkeypatch, is_lost):
    target.write({"id": [1, 2], "v": list("ab")}, mode=Mode.MERGE, key=("id",))
    stored, expired = Attempt._stored, []

    def remember(attempt, kind):
        if kind == "archive":
            expired.append(stored(attempt, kind))
        return stored(attempt, kind)

    def hand_out(attempt, kind):
        if kind == "archive" and expired:
            return expired[0] if is_lost else expired.pop()
        return stored(attempt, kind)

    monkeypatch.setattr(Attempt, "_stored", remember)
    target.write({"id": [2], "v": ["B"]})
    maintain(target, expiry=NO_HISTORY)
    monkeypatch.setattr(Attempt, "_stored", hand_out)
    if is_lost:
        with pytest.raises(MissingFileError, match=r"\$archive: it does not exist"):
            target.write({"id": [1], "v": ["A"]})
    else:
        target.write({"id": [1], "v": ["A"]})
    assert sorted(target.writer.current(["v"])["v"].to_pylist()) == list("Ba" if is_lost else "AB")
