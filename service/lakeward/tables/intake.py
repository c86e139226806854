"""Reads a batch to its end, and holds its parts as they came.

Nothing is planned until the read is complete, so a failed source leaves nothing and a conflict needs no second read.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from lakeward.batch import Batch, Cursor, Deletes, InputError, Kind, Misfits, Rows
from lakeward.tables.archive import DELETES, Operation
from lakeward.tables.blocklist import Blocklist
from lakeward.tables.columns import Fields, pick_by_name
from lakeward.tables.early import EarlyEncoder
from lakeward.tables.evolution import Evolution
from lakeward.tables.faults import SET_ASIDE, how_to_retype, key_of, refusal, shown
from lakeward.tables.options import WriteOptions
from lakeward.tables.partitions import named
from lakeward.tables.parts import Bundle, Bundler, Shape
from lakeward.tables.spool import Spool
from lakeward.values.conversions import Conversion
from lakeward.values.named import conversion_named
from lakeward.values.text import is_text

_FEW_GAPS = 100
"""Up to this many, a part is cut around its erased rows, so that messages give the others their own numbers."""


class Intake:
    def __init__(
        self,
        batch: Batch,
        options: WriteOptions,
        blocklist: Blocklist,
        spool: Spool,
        failure: str,
        encoder: EarlyEncoder | None = None,
    ) -> None:
        self.batch, self.options, self.blocklist, self.failure = batch, options, blocklist, failure
        self._bundler = Bundler(spool, encoder)
        self._conversions = {column: conversion_named(name) for column, name in options.types.items()}
        self._known: dict[tuple[str, ...], list[tuple[pa.Schema, int]]] = defaultdict(list)
        self.schemas: list[pa.Schema] = []
        """Each distinct schema of the parts, in order of arrival, with the types that the table is to take."""
        self.cursor: Cursor | None = None
        self.rows_read = 0
        self.deletes_read = 0
        self.erased_rows = self.erased_deletes = 0
        """Left out for their keys, and counted in neither of those above."""

    @property
    def bundles(self) -> Sequence[Bundle]:
        return self._bundler.bundles

    def read(
        self, evolution: Evolution, on_rows: Callable[[int], None], key: Sequence[str], *, takes_deletes: bool
    ) -> None:
        """`evolution` sees each new schema at once, so that a column which cannot fit stops a long read early."""
        for part in self.batch.parts:
            if isinstance(part, Rows):
                shape = Shape(self._number(part.data.schema, evolution), self._operation(part))
                self._hold_rows(part.data, shape, part.first_line, on_rows)
            elif isinstance(part, Deletes):
                if takes_deletes and (keys := self._unerased(part.keys)).num_rows:
                    shape = Shape(self._number(keys.schema, evolution), DELETES[part.evidence])
                    self._bundler.add(keys, shape, "delete", self.deletes_read + 1)
                    self.deletes_read += keys.num_rows
            elif isinstance(part, Cursor):
                self.cursor = part
            elif (misfits := self.blocklist.without(part.data)).num_rows:
                self._hold_rows(
                    part.data, self._misfit_shape(replace(part, data=misfits), evolution, key), None, on_rows
                )
            else:
                self.erased_rows += part.data.num_rows
        self._bundler.finish()

    def carried(self, columns: Fields) -> Fields:
        """Those of the table's columns that some part holds."""
        picks = [pick_by_name(list(schema), columns) for schema in self.schemas]
        return [column for n, column in enumerate(columns) if any(each[n] is not None for each in picks)]

    def stated(self, columns: Sequence[pa.Field]) -> list[Conversion | None]:
        """What `types` says of each of these."""
        conversions = list(self._conversions.values())
        picks = pick_by_name([pa.field(name, pa.null()) for name in self._conversions], columns)
        return [None if n is None else conversions[n] for n in picks]

    def _operation(self, part: Rows | Misfits) -> Operation:
        return Operation.PATCH if part.is_patch or self.batch.kind is Kind.PATCHES else Operation.ROW

    def _hold_rows(self, rows: pa.Table, shape: Shape, first_line: int | None, on_rows: Callable[[int], None]) -> None:
        unit, first = ("row", self.rows_read + self.erased_rows + 1) if first_line is None else ("line", first_line)
        erased = self.blocklist.blocked(rows).arg_true() if self.blocklist else ()
        if len(erased) > _FEW_GAPS:
            self._bundler.add(self.blocklist.without(rows), shape, f"unerased {unit}", first)
        elif len(erased):
            for before, end in pairwise([-1, *erased, rows.num_rows]):
                self._bundler.add(rows.slice(before + 1, end - before - 1), shape, unit, first + before + 1)
        else:
            self._bundler.add(rows, shape, unit, first)
        self.rows_read += rows.num_rows - len(erased)
        self.erased_rows += len(erased)
        on_rows(rows.num_rows)

    def _unerased(self, keys: pa.Table) -> pa.Table:
        """A delete would put its key in the archive and among the tombstones."""
        kept = self.blocklist.without(keys)
        self.erased_deletes += keys.num_rows - kept.num_rows
        return kept

    def _number(self, schema: pa.Schema, evolution: Evolution, failed: Sequence[str] = ()) -> int:
        """A column that has `failed`, or may have, says nothing of its type."""
        # Arrow hashes a schema field by field in Python, which would be most of the cost of a small part.
        alike = self._known[(*schema.names, "", *failed)]
        for known, number in alike:
            if known.equals(schema):
                return number
        offered = pa.schema(
            (each.name, stated.type if stated else pa.null() if each.name in failed else each.type)
            for each, stated in zip(schema, self.stated(list(schema)), strict=True)
        )
        evolution.offer(offered)
        alike.append((schema, len(self.schemas)))
        self.schemas.append(offered)
        return len(self.schemas) - 1

    def _misfit_shape(self, part: Misfits, evolution: Evolution, key: Sequence[str]) -> Shape:
        """A column that `types` names gets another try, since the source judged it by a type of its own."""
        schema = part.data.schema
        stated = dict(zip(schema.names, self.stated(list(schema)), strict=True))
        failed = [each for each in ((part.column, part.expected), *part.others) if part.is_final or not stated[each[0]]]
        if failed and not self.options.rejects:
            raise self._misfit_refusal(part.data, *failed[0], evolution.fields(), key)
        if not failed:
            return Shape(self._number(schema, evolution), self._operation(part))
        doubtful = [each.name for each in schema if is_text(each.type) or each.name in dict(failed)]
        return Shape(self._number(schema, evolution, doubtful), self._operation(part), failed[0])

    def _misfit_refusal(
        self, rows: pa.Table, column: str, expected: str, columns: Fields, key: Sequence[str]
    ) -> InputError:
        stored = named(columns, column)
        change = f"is no longer {stored.field_type} but string" if stored else "is a string"
        return refusal(
            self.failure,
            f"column {column} holds {shown(rows[column], 0)}, which is not {expected}{key_of(rows, 0, key)}",
            f"Correct it in the source, or exclude the column. {SET_ASIDE} "
            f"If the column {change}, {how_to_retype(column, pa.string())}",
        )
