"""JSON records as Arrow columns of text, so that no number passes through a float.

A span is one value's JSON as it was written.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from lakeward.sources.cutting import Cut, cut, end_for, ended
from lakeward.sources.source import SourceError

Json = msgspec.Raw | bytes
Cutting = Callable[[Sequence[bytes], Sequence[str], int | None], Cut]
NO_TEXT = pa.scalar(None, pa.string())

_MISSING_SPAN, _NULL_SPAN = pa.scalar(""), pa.scalar("null")
_PIECE_BYTES = 128 << 10
"""Records are decoded about this many at a time, so that their Python objects never leave the processor's cache."""
_NOT_BLANK = re.compile(rb"\S")
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_LISTS = msgspec.json.Decoder(list[list[msgspec.Raw]])


def json_text(records: Json, fields: Sequence[str]) -> pa.Table:
    """`records` is a JSON array of objects. A string gives its text, and any other value its JSON.

    A JSON null and a missing field are both null.
    """
    if not fields:
        return pa.table({})
    return _table(text_of(without_nulls(_cut([records], fields)[0])), fields)


def json_spans(records: Json, fields: Sequence[str]) -> pa.Table:
    """A missing field is "", and a JSON null is "null"."""
    return _table(_cut([records], fields)[0], fields)


def every_span(pages: Iterable[Json], likely: Sequence[str], most: int, cutting: Cutting = cut) -> pa.Table:
    """The spans of the `likely` fields and of every other that occurs, with null for a JSON null or a missing field."""
    spans, fields = _cut(map(_joined, gathered(pages, _PIECE_BYTES)), likely, most, cutting)
    return _table(without_nulls(spans), fields)


def gathered(pages: Iterable[Json], size_bytes: int) -> Iterator[list[Json]]:
    """The pages in groups of at least this size, but for the last."""
    held: list[Json] = []
    size = 0
    for page in pages:
        held.append(page)
        if (size := size + len(page)) >= size_bytes:
            yield held
            held, size = [], 0
    if held:
        yield held


def items(array: Json) -> list[msgspec.Raw]:
    with _as_records():
        return _ITEMS.decode(array)


def array_of(values: Iterable[Json]) -> bytes:
    return b"[%b]" % b",".join(values)


def spans_as_array(spans: pa.Array, null: str) -> bytes:
    together = pa.ListArray.from_arrays([0, len(spans)], spans.fill_null(null))
    return b"[%b]" % pc.binary_join(together, ",")[0].as_buffer()


def list_items(spans: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The offsets and the items' spans, of spans that are lists or null."""
    with _as_records():
        array = spans_as_array(spans, "[]")
        lists, end = _LISTS.decode(array), end_for([array])
        offsets = pa.array(accumulate(map(len, lists), initial=0), pa.int32())
        return offsets, without_nulls(_split(ended(list(chain.from_iterable(lists)), end), end))


def without_nulls(spans: pa.Array) -> pa.Array:
    is_value = pc.and_kleene(pc.not_equal(spans, _NULL_SPAN), pc.not_equal(spans, _MISSING_SPAN))
    if not is_value.false_count:
        return spans
    if spans.offset or spans.null_count:
        return pc.if_else(is_value, spans, NO_TEXT)
    # The text stays where it is, and is only marked.
    return pa.Array.from_buffers(spans.type, len(spans), [is_value.buffers()[1], *spans.buffers()[1:]])


def text_of(spans: pa.Array) -> pa.Array:
    """Strings lose their quotes and escapes, and other values stay JSON."""
    is_string = pc.starts_with(spans, '"')
    if not is_string.true_count:
        return spans
    # No other value starts or ends with a quote. A string that ends with an escaped one is decoded below.
    text = pc.ascii_trim(spans, '"')
    if b"\\" not in content_of(spans):
        return text
    is_escaped = pc.and_(is_string, pc.match_substring(spans, "\\")).fill_null(False)
    with _as_records():
        decoded = msgspec.json.decode(spans_as_array(spans.filter(is_escaped), ""))
    return pc.replace_with_mask(text, is_escaped, pa.array(decoded, pa.string()))


def content_of(spans: pa.Array) -> bytes:
    """All of their text, which Python searches faster than Arrow searches each."""
    _, offsets, data = spans.buffers()
    ends = memoryview(offsets).cast("B")[4 * spans.offset : 4 * (spans.offset + len(spans) + 1)].cast("i")
    return bytes(memoryview(data)[ends[0] : ends[-1]])


def _joined(arrays: Sequence[Json]) -> Json:
    """One JSON array with the items of them all."""
    if len(arrays) == 1:
        return arrays[0]
    inner = (memoryview(bytes(array).strip())[1:-1] for array in arrays)
    return array_of(each for each in inner if _NOT_BLANK.search(each))  # type: ignore[misc]


def _cut(
    arrays: Iterable[Json], fields: Sequence[str], most: int | None = None, cutting: Cutting = cut
) -> tuple[pa.Array, list[str]]:
    pieces = list(map(bytes, arrays))
    with _as_records():
        spans, end, names = cutting(pieces, fields, most)
        return _split(spans, end), names


def _split(content: bytes | memoryview, end: bytes) -> pa.Array:
    offsets = pa.array([0, len(content)], pa.int32()).buffers()[1]
    whole = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(content)])
    # UTF-8 is checked much faster as one value than as many.
    return pc.split_pattern(whole.cast(pa.string()), end).values[:-1]


def _table(values: pa.Array, fields: Sequence[str]) -> pa.Table:
    rows = len(values) // max(len(fields), 1)
    return pa.table([values.slice(n * rows, rows) for n in range(len(fields))], names=list(fields))


@contextmanager
def _as_records() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, pa.ArrowInvalid, UnicodeDecodeError, RecursionError) as error:
        raise SourceError(f"The reply's records are not JSON objects in UTF-8 ({error}). Check the url.") from None
