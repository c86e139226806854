"""The type that JSON values need, and those values in a given type. Both work on spans, as json_text cuts them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from lakeward.sources.cutting import TooManyFieldsError
from lakeward.sources.files import dates, numbers
from lakeward.sources.files.json_values import MAX_DEPTH
from lakeward.sources.files.survey import MAX_STRUCT_FIELDS, is_list
from lakeward.sources.files.values import MAX_COLUMNS, Texts, counting
from lakeward.sources.json_text import (
    NO_TEXT,
    content_of,
    every_span,
    list_items,
    spans_as_array,
    text_of,
)

INSTANT = pa.timestamp("us", "UTC")
NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?$"
ISO_TIME = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::[0-5]\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$"

_WHOLE = f"^(?:{numbers.WHOLE})$"
_SHORT = 15
"""A double keeps the digits of any number with at most this many characters."""
_USUAL_NUMBER = pa.decimal128(_SHORT + 6, 6)
_TIMES = (pa.date32(), pa.timestamp("us"), INSTANT)
_KINDS = {'"': "text", "{": "object", "[": "list", "t": "boolean", "f": "boolean"}


class UndecidedError(Exception):
    """A value has arrived where there is no type for it yet."""


@dataclass
class Guess:
    """What has been seen in one column or nested field."""

    known: pa.DataType | None = None
    is_key: bool = False
    orders_rows: bool = False
    depth: int = 0
    kinds: set[str] = field(default_factory=set)
    size: numbers.Size = field(default_factory=numbers.Size)
    times: list[pa.DataType] = field(default_factory=lambda: list(_TIMES))
    """The types that every text so far fits, narrowest first."""
    fields: dict[str, Guess] = field(default_factory=dict)

    def add(self, spans: pa.Array) -> None:
        if self.known is not None:
            if pa.types.is_struct(self.known) or is_list(self.known):
                self._add_nested(_opening(spans, "[" if is_list(self.known) else "{"), is_list(self.known))
            return
        if len(self.kinds - {"blank"}) > 1 or ("text" in self.kinds and not self.times):
            return  # It is text, whatever else comes.
        is_blank = pc.equal(spans, '""')
        self.kinds |= {"blank"} if is_blank.true_count else set()
        spans = spans.filter(pc.invert(is_blank)) if is_blank.true_count or spans.null_count else spans
        if self.orders_rows and not self.is_key:
            # As text, "10" would sort before "9".
            spans = pc.if_else(pc.match_substring_regex(text := text_of(spans), NUMBER), text, spans)
        firsts = pc.binary_slice(spans.cast(pa.binary()), 0, 1).unique().to_pylist()
        kinds = {_KINDS.get(first.decode(), "number") for first in firsts}
        self.kinds |= kinds
        if kinds == {"number"}:
            self._add_numbers(spans)
        elif kinds == {"text"}:
            self._add_texts(spans)
        elif kinds in ({"object"}, {"list"}):
            self._add_nested(spans, kinds == {"list"})

    def type(self) -> pa.DataType:
        """Null while no value has been seen. Values that share no other type are text, which loses nothing."""
        if self.known is not None:
            return self._nested_type(is_list(self.known)) if self.fields else self.known
        kind = "+".join(self.kinds - {"blank"})
        if kind == "number" and not (self.is_key and self.size.fractional):
            return self.size.type(literal=True)
        if kind == "boolean":
            return pa.bool_()
        if kind == "text" and self.times and not self.is_key:
            return self.times[0]
        if kind in ("object", "list") and not self.is_key:
            return self._nested_type(kind == "list")
        return pa.string() if self.kinds else pa.null()

    def _add_texts(self, spans: pa.Array) -> None:
        """A conversion is slow to fail, so the first value rules out what it can."""
        first = text_of(spans[:1])
        if not re.match(ISO_TIME, first[0].as_py()):
            self.times = []
        for text in (first, text_of(spans)) if self.times else ():
            self.times = [time for time in self.times if not _moments(text, time).null_count]

    def _add_numbers(self, spans: pa.Array) -> None:
        has_fractions = b"." in content_of(spans)
        short = _short_numbers(spans, _USUAL_NUMBER if has_fractions else pa.int64())
        if short is None:
            self.size.add(pl.Series(spans))
            return
        self.size.whole_digits = max(self.size.whole_digits, len(str(int(pc.max(pc.abs(short)).as_py()))))
        if has_fractions:
            self.size.fractional, self.size.scale = True, max(self.size.scale, _USUAL_NUMBER.scale)

    def _add_nested(self, spans: pa.Array, are_lists: bool) -> None:
        if self.known is None and self.depth >= MAX_DEPTH:
            self.kinds.add("data")
        elif are_lists:
            self._child("", None if self.known is None else self.known.value_type).add(list_items(spans)[1])
        else:
            most = MAX_STRUCT_FIELDS if self.known is None else MAX_COLUMNS
            try:
                members = every_span([spans_as_array(spans, "{}")], list(self.fields), most)
            except TooManyFieldsError:
                if self.known is not None:
                    raise
                self.kinds.add("data")
                return
            self.kinds |= {"data"} if "" in members.column_names else set()
            for name, values in zip(members.column_names, members.columns, strict=True):
                self._child(name, type_named(name, self.known or ())).add(whole(values))

    def _child(self, name: str, known: pa.DataType | None) -> Guess:
        return self.fields.setdefault(name, Guess(known, depth=self.depth + 1))

    def _nested_type(self, are_lists: bool) -> pa.DataType:
        inner = {name: kind for name, guess in self.fields.items() if (kind := guess.type()) != pa.null()}
        if are_lists:
            return pa.list_(inner.get("", pa.string()))
        # A field that has only been null is left out, so that it can still take any type.
        fields = {each.name: each.type for each in self.known or ()} | inner
        return pa.struct(fields) if fields else pa.string()


def type_named(name: str, fields: Iterable[pa.Field]) -> pa.DataType | None:
    """As the writer matches names: an exact one wins, and else case is ignored. None for a column with no type yet."""
    alike = {each.name: each.type for each in fields if each.name.casefold() == name.casefold()}
    found = alike.get(name, next(iter(alike.values()), None))
    return None if found == pa.null() else found


def whole(values: pa.ChunkedArray) -> pa.Array:
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def as_type(spans: pa.Array, target: pa.DataType | None, *, is_key: bool = False) -> pa.Array:
    """Null for each value that would be changed, and for an empty string where the type is not text."""
    if spans.null_count == len(spans):
        return pa.nulls(len(spans), target)
    if target is None:
        raise UndecidedError
    if target == pa.string():
        return text_of(spans)
    if pa.types.is_struct(target):
        return _structs(_opening(spans, "{"), target)
    if is_list(target):
        return _lists(_opening(spans, "["), target)
    if pa.types.is_date(target) or pa.types.is_timestamp(target):
        return _moments(text_of(spans), target)
    if pa.types.is_integer(target) or pa.types.is_boolean(target):
        with suppress(pa.ArrowInvalid):
            return spans.cast(target)
    if pa.types.is_decimal(target) and (short := _short_numbers(spans, target)) is not None:
        return short
    return _scalars(pl.Series(text_of(spans)), target, is_key)


def lost(spans: pa.Array, values: pa.Array) -> pa.Array:
    """Which values `as_type` could not keep."""
    if values.null_count == spans.null_count:
        return pa.repeat(False, len(spans))
    return pc.and_(values.is_null(), pc.not_equal(spans, '""').fill_null(False))


def _short_numbers(spans: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Arrow's own cast, which is much the faster, for numbers so short and plain that it cannot overflow."""
    content = content_of(spans)
    is_long = getattr(target, "scale", 0) > 18 or pc.max(pc.binary_length(spans)).as_py() > _SHORT
    if is_long or b"e" in content or b"E" in content:
        return None
    with suppress(pa.ArrowInvalid):
        return spans.cast(target)
    return None


def _opening(spans: pa.Array, bracket: str) -> pa.Array:
    opens = pc.starts_with(spans, bracket)
    return pc.if_else(opens, spans, NO_TEXT) if opens.false_count else spans


def _structs(spans: pa.Array, target: pa.DataType) -> pa.Array:
    members = every_span([spans_as_array(spans, "{}")], target.names, MAX_COLUMNS)
    is_null, children = spans.is_null(), {}
    for name, values in zip(members.column_names, map(whole, members.columns), strict=True):
        if name in target.names or values.null_count < len(values):
            children[name] = as_type(values, target.field(name).type if name in target.names else None)
            is_null = pc.or_(is_null, lost(values, children[name]))
    return pa.StructArray.from_arrays(list(children.values()), list(children), mask=is_null)


def _lists(spans: pa.Array, target: pa.DataType) -> pa.Array:
    offsets, inner = list_items(spans)
    values = as_type(inner, target.value_type)
    spoiled = pa.ListArray.from_arrays(offsets, values).value_parent_indices().filter(lost(inner, values))
    is_null = pc.or_(spans.is_null(), pc.is_in(counting(0, len(spans)), spoiled))
    return pa.ListArray.from_arrays(offsets, values, mask=is_null)


def _moments(text: pa.Array, target: pa.DataType) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return text.cast(target)
    series = pl.Series(text)
    series = numbers.keep(
        series, (series.str.contains(ISO_TIME) & ~series.str.contains(dates.TOO_FINE)).fill_null(True)
    )
    if pa.types.is_date(target):
        series = numbers.keep(series, series.str.len_bytes().fill_null(0) <= len("2000-01-01"))
    return dates.to_moments(Texts(series, counting(0, len(text))), target, "").to_arrow().cast(target)


def _scalars(text: pl.Series, target: pa.DataType, is_key: bool) -> pa.Array:
    if pa.types.is_boolean(target):
        typed = text.replace_strict({"true": True, "false": False}, default=None, return_dtype=pl.Boolean)
    elif pa.types.is_integer(target) or pa.types.is_floating(target) or pa.types.is_decimal(target):
        # 7 and 7.0 may be two ids, so only one of them may become 7.
        pattern = _WHOLE if is_key and pa.types.is_integer(target) else NUMBER
        typed = numbers.to_type(numbers.keep(text, text.str.contains(pattern).fill_null(True)), target, may_round=False)
    elif pa.types.is_time(target):
        exact = numbers.keep(text, ~text.str.contains(dates.TOO_FINE).fill_null(False))
        typed = dates.to_times(Texts(exact, counting(0, len(text))))
    else:
        return pa.nulls(len(text), target)
    return typed.to_arrow().cast(target)
