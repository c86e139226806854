from contextlib import closing

import msgspec
import psutil
import pytest

from lakeward.sources import cutter, cutting
from lakeward.sources.cutter import Cutter
from lakeward.sources.cutting import TooManyFieldsError
from lakeward.sources.inference import Inference
from lakeward.sources.json_text import every_span
from lakeward.sources.source import SourceError
from tests.service.server import wait_until

PAGES = [b'[{"a": 1.10, "b": "x\\"y"}, {}]', b"[]", '[{"b": {\n"c": [null]}, "é": "ü"}]'.encode()]


def processes():
    return [each for each in psutil.Process().children() if cutter.__name__ in each.cmdline()]


@pytest.fixture
def cut_here(monkeypatch):
    """Grows by one whenever this process does the cutting."""
    calls = []
    monkeypatch.setattr(cutter, "_WORTH_A_PROCESS_BYTES", 0)
    monkeypatch.setattr(cutter, "cut", lambda *arguments: calls.append(arguments) or cutting.cut(*arguments))
    return calls


@pytest.fixture
def ready(cut_here):
    def is_cut_there():
        cut_here.clear()
        return started.cut([b"[]"], [], None) and not cut_here

    with closing(Cutter()) as started:
        wait_until(is_cut_there)
        yield started


def test_the_process_cuts_as_the_worker_does(ready, cut_here):
    for pages in (PAGES, PAGES[:1], PAGES[1:2]):
        assert every_span(pages, ["b"], 10, ready.cut) == every_span(pages, ["b"], 10)
    assert not cut_here


def test_bad_records_raise_the_same_errors_and_the_process_goes_on(ready, cut_here):
    with pytest.raises(SourceError, match="not JSON objects"):
        every_span([b"[1]"], [], 10, ready.cut)
    with pytest.raises(TooManyFieldsError):
        every_span(PAGES, [], 2, ready.cut)
    cut_here.clear()
    assert len(every_span(PAGES, [], 10, ready.cut)) == 3
    assert not cut_here


def test_a_killed_process_loses_no_rows_and_is_not_started_again(ready):
    [process] = processes()
    process.kill()
    for _ in range(2):
        assert every_span(PAGES, [], 10, ready.cut) == every_span(PAGES, [], 10)
    assert not processes()


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_long_read_has_a_process_until_it_ends(is_finished):
    page = msgspec.json.encode([{"text": "x" * (1 << 20)}] * 5)
    with closing(Inference().chunks([page, page], reads_ahead=True)) as chunks:
        assert len(next(chunks)) == 5
        wait_until(processes)
        if is_finished:
            assert list(map(len, chunks)) == [5]
            assert not processes()
    assert not processes()


def test_a_short_read_starts_no_process():
    with closing(Inference().chunks(PAGES, reads_ahead=True)) as chunks:
        assert len(next(chunks)) == 3
        assert not processes()
