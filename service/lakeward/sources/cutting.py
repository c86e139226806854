"""Cuts JSON records into the spans of each field. It needs no Arrow, so a process that does only this starts quickly.

A span is one value's JSON as it was written. msgspec cuts spans out, and no Python code runs for each row.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain
from operator import iadd, methodcaller
from typing import Any, NamedTuple

import msgspec

from lakeward.sources.source import SourceError

_Columns = list[list[msgspec.Raw]]
_MISSING = msgspec.Raw()
_UNFIT_FOR_A_STRUCT = re.compile(r'["\\\x00-\x1f]')
_OBJECTS = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_ENCODER = msgspec.json.Encoder()


class TooManyFieldsError(SourceError):
    """The objects' keys are probably data."""


class Cut(NamedTuple):
    """The spans of one field after those of another, so that each later step is one call for them all."""

    spans: memoryview
    end: bytes
    """What follows each span."""
    fields: list[str]


def cut(arrays: Sequence[bytes], fields: Sequence[str], most: int | None) -> Cut:
    """With `most`, any other field that occurs is added to `fields`. A missing field's span is empty."""
    names, rows = list(fields), 0
    end, columns = end_for(arrays), list[list[bytes]]()
    for array in arrays:
        found = _cut_as_structs(array, names, is_closed=most is not None)
        if found is None:
            names, found = _cut_from_dicts(array, names, most)
        columns += ([end * rows] for _ in names[len(columns) :])
        for column, values in zip(columns, found, strict=True):
            column.append(ended(values, end))
        rows += len(found[0] if found else _OBJECTS.decode(array))
    return Cut(memoryview(b"".join(chain.from_iterable(columns))), end, names)


def end_for(arrays: Iterable[bytes]) -> bytes:
    """A line break is the faster to write, but an indented reply has them inside its values. No JSON holds a NUL."""
    return b"\0" if any(b"\n" in array for array in arrays) else b"\n"


def ended(values: list[msgspec.Raw], end: bytes) -> bytes:
    return _ENCODER.encode_lines(values) if end == b"\n" else end.join([*values, b""])


def _cut_as_structs(records: bytes, fields: Sequence[str], *, is_closed: bool) -> _Columns | None:
    """Several times as fast as dictionaries. None when the records or the names do not allow it."""
    if decoder := _decoder(tuple(fields), is_closed):
        with suppress(msgspec.ValidationError):
            values = reduce(iadd, map(msgspec.structs.astuple, decoder.decode(records)), list[msgspec.Raw]())
            return [values[n :: len(fields)] for n in range(len(fields))]
    return None


def _cut_from_dicts(records: bytes, fields: list[str], most: int | None) -> tuple[list[str], _Columns]:
    rows = _OBJECTS.decode(records)
    if most is not None:
        fields = list(dict.fromkeys(chain(fields, chain.from_iterable(rows))))
        if len(fields) > most:
            raise TooManyFieldsError(f"The records have more than {most:,} different fields, which is the limit.")
    return fields, [list(map(methodcaller("get", name, _MISSING), rows)) for name in fields]


@lru_cache(maxsize=256)
def _decoder(fields: tuple[str, ...], is_closed: bool) -> msgspec.json.Decoder[Any] | None:
    if len(set(fields)) < len(fields) or _UNFIT_FOR_A_STRUCT.search("".join(fields)):
        return None
    names = {f"f{n}": name for n, name in enumerate(fields)}
    slots = [(slot, msgspec.Raw, _MISSING) for slot in names]
    record = msgspec.defstruct("Record", slots, rename=names, gc=False, forbid_unknown_fields=is_closed)
    return msgspec.json.Decoder(list[record])  # type: ignore[valid-type]
