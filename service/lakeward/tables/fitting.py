"""A batch that has been read, as changes with the table's columns and types, less the rows that do not fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl
import pyarrow as pa
from pyiceberg import types as ice

from lakeward.batch import InputError, Kind
from lakeward.tables.archive import ARRIVAL, Operation, arrivals, change_columns
from lakeward.tables.columns import Fields, arrow_type, concat, label, labels, pick_by_name, project, take
from lakeward.tables.evolution import primitive
from lakeward.tables.faults import SET_ASIDE, how_to_retype, key_of, refusal, shown
from lakeward.tables.intake import Intake
from lakeward.tables.layout import KEYED_MODES, Layout
from lakeward.tables.parquet import Encoded
from lakeward.tables.partitions import named
from lakeward.tables.parts import HeldPart
from lakeward.tables.spool import Piece
from lakeward.values.conversions import Attempted, Conversion, conversion_to
from lakeward.values.text import undressed


@dataclass(frozen=True)
class Refused:
    """Rows of one part that fail in the same way."""

    part: HeldPart
    rows: pl.Series
    column: str
    position: int | None
    """Of the column in the part, unless it lacks it."""
    reason: str


@dataclass(frozen=True)
class _Used:
    part: HeldPart
    found: Mapping[str, int]
    """The position in the part of each column of the table that it sets."""
    kept: pl.Series | None = None
    """Its rows, when some are refused."""

    @property
    def rows(self) -> int:
        return self.part.rows if self.kept is None else len(self.kept)


class Fitting:
    def __init__(self, intake: Intake, layout: Layout) -> None:
        self._intake, self._layout = intake, layout
        names = labels(layout.columns)
        self._stated = dict(zip(names, intake.stated(layout.columns), strict=True))
        self._sources = [
            {
                name: n
                for name, n in zip(names, pick_by_name(list(schema), layout.columns), strict=True)
                if n is not None
            }
            for schema in intake.schemas
        ]
        self._keys = labels(layout.key) if layout.mode in KEYED_MODES else []
        self._require_columns()
        self.refused: list[Refused] = []
        self._bundles = [[used for part in each if (used := self._screened(part)).rows] for each in intake.bundles]

    def pieces(self, first_arrival: int, at: datetime) -> list[Piece]:
        pieces, width = [], len(self._layout.columns)
        for bundle in filter(None, self._bundles):
            rows = sum(used.rows for used in bundle)
            # The columns that a part lacks take room too, as nulls.
            size_bytes = sum(used.part.size_bytes + 8 * used.rows * (width - len(used.found)) for used in bundle)
            pieces.append(Piece(partial(self._load, bundle, first_arrival, at), rows, size_bytes, self._file(bundle)))
            first_arrival += rows
        return pieces

    def keys(self, refused: Refused) -> pa.Table:
        """In the table's types, with null for a value that cannot have its type."""
        found, rows = self._sources[refused.part.shape.schema], take(refused.part.held(None), refused.rows)
        columns = {}
        for field, name in zip(self._layout.key, labels(self._layout.key), strict=True):
            values = rows.column(found[name]) if name in found else pa.chunked_array([pa.nulls(rows.num_rows)])
            conversion = self._stated[name] or conversion_to(arrow_type(field.field_type))
            columns[name] = project(conversion.attempt(values).values, field.field_type, pick_by_name)
        return pa.table(columns)

    def _file(self, bundle: Sequence[_Used]) -> Callable[[], Encoded] | None:
        used, columns = bundle[0], self._layout.columns
        if (file := used.part.file) and used.kept is None and file.suits(columns, used.found):
            return partial(file.encoded, columns)
        return None

    def _require_columns(self) -> None:
        intake, layout = self._intake, self._layout
        if intake.batch.kind is Kind.SNAPSHOT and intake.rows_read:
            for name in intake.options.types:
                if not named(layout.columns, name):
                    raise refusal(intake.failure, f"it has no column {name} to give a type", "Check that name.")
        if layout.mode not in KEYED_MODES:
            return
        # Rows with no order value rank below every stored row, so such a batch would be ignored without a word.
        order, shapes = labels(layout.order), {part.shape for bundle in intake.bundles for part in bundle}
        rows = [self._sources[each.schema] for each in shapes if each.operation is Operation.ROW]
        patches = [self._sources[each.schema] for each in shapes if each.operation is Operation.PATCH]
        for column in layout.order:
            from_rows = rows and not any(label(column) in found for found in rows)
            from_patch = any(label(column) not in found and not found.keys().isdisjoint(order) for found in patches)
            if from_rows or from_patch:
                raise refusal(intake.failure, f"it lacks the order column {column.name}", "Add that column.")

    def _found(self, part: HeldPart) -> Mapping[str, int]:
        found, operation, layout = self._sources[part.shape.schema], part.shape.operation, self._layout
        if operation in (Operation.ROW, Operation.PATCH):
            return found
        used = labels(layout.key) + ([] if operation is Operation.ABSENT else labels(layout.order))
        return {name: n for name, n in found.items() if name in used}

    def _screened(self, part: HeldPart) -> _Used:
        """Without `rejects` nothing is looked at here, since loading finds the same faults at no extra cost."""
        found = self._found(part)
        if not self._intake.options.rejects:
            return _Used(part, found)
        is_refused = pl.repeat(False, part.rows, eager=True)
        for column, position, where, reason in self._faults(part, found):
            if len(rows := (where & ~is_refused).arg_true()):
                self.refused.append(Refused(part, rows, column, position, reason))
                is_refused |= where
        return _Used(part, found, (~is_refused).arg_true() if is_refused.any() else None)

    def _faults(self, part: HeldPart, found: Mapping[str, int]) -> Iterator[tuple[str, int | None, pl.Series, str]]:
        everywhere, schema = pl.repeat(True, part.rows, eager=True), self._intake.schemas[part.shape.schema]
        if part.shape.misfit:
            column, expected = part.shape.misfit
            yield column, schema.names.index(column), everywhere, f"not {expected}"
            return
        for field, name in zip(self._layout.columns, labels(self._layout.columns), strict=True):
            is_needed = name in self._keys or (field.required and part.shape.operation is Operation.ROW)
            emptiness = "empty, but in the key" if name in self._keys else "empty, but required"
            if name not in found:
                yield from [(field.name, None, everywhere, emptiness)] if is_needed else ()
            elif is_needed or self._stated[name] or schema.field(found[name]).type != arrow_type(field.field_type):
                values, misfits = self._fitted(part.held([found[name]]).column(0), field)
                if misfits is not None:
                    yield field.name, found[name], misfits, f"not {self._expected(field)}"
                if is_needed and values.null_count:
                    yield field.name, found[name], pl.Series(values.is_null()), emptiness

    def _load(self, bundle: Sequence[_Used], first_arrival: int, at: datetime, fields: Fields) -> pa.Table:
        rows = concat(self._load_part(used, at, fields) for used in bundle)
        if len(bundle) > 1:
            offsets = [used.part.offsets()[slice(None) if used.kept is None else used.kept] for used in bundle]
            rows = take(rows, pl.concat(offsets).arg_sort())
        if ARRIVAL in rows.column_names:
            rows = rows.set_column(rows.column_names.index(ARRIVAL), ARRIVAL, arrivals(first_arrival, rows.num_rows))
        return rows

    def _load_part(self, used: _Used, at: datetime, fields: Fields) -> pa.Table:
        part, found, operation = used.part, used.found, used.part.shape.operation
        positions, held = sorted(found[name] for name in labels(fields) if name in found), {}
        if positions:
            rows = part.held(positions)
            held = dict(zip(positions, (rows if used.kept is None else take(rows, used.kept)).columns, strict=True))
        carried = ",".join(sorted(found, key=int)) if operation is Operation.PATCH else None
        of_change, columns = change_columns(used.rows, operation, 0, at, carried), {}
        for field, name in zip(fields, labels(fields), strict=True):
            if name in found:
                columns[name], misfits = self._fitted(held[found[name]], field)
                if misfits is not None:
                    raise self._misfit_refusal(part, misfits.arg_true()[0], field, held[found[name]])
            else:
                columns[name] = of_change.get(name) or pa.nulls(used.rows, arrow_type(field.field_type))
            if name in self._keys and columns[name].null_count:
                row = pl.Series(columns[name].is_null()).arg_true()[0]
                fault = f"key {field.name} is empty in {part.name(row)}{self._key_of(part, row)}"
                raise refusal(self._intake.failure, fault, f"Fix the row or choose another key. {SET_ASIDE}")
        return pa.table(columns)

    def _fitted(self, values: pa.ChunkedArray, field: ice.NestedField) -> Attempted:
        kind = field.field_type
        projected = partial(project, kind=kind, pick=pick_by_name)
        if stated := self._stated[label(field)]:
            values, misfits = stated.attempt(values)
            return Attempted(projected(values), misfits)
        try:
            return Attempted(projected(values), None)
        except pa.ArrowException:
            target = arrow_type(kind)
            return (conversion_to(target) if kind.is_primitive else Conversion(target, "", projected)).attempt(values)

    def _expected(self, field: ice.NestedField) -> str:
        stated = self._stated[label(field)]
        return stated.expected if stated else f"a value that {field.field_type} can keep exactly"

    def _misfit_refusal(self, part: HeldPart, row: int, field: ice.NestedField, values: pa.ChunkedArray) -> InputError:
        fault = f"in {part.name(row)}, column {field.name} holds {shown(values, row)}"
        remedy, incoming = f"Correct it. {SET_ASIDE}", primitive(undressed(values).type)
        if incoming and incoming != field.field_type and not self._stated[label(field)]:
            remedy += f" If the column is no longer {field.field_type} but {incoming}, "
            remedy += how_to_retype(field.name, arrow_type(incoming))
        fault += f", which is not {self._expected(field)}{self._key_of(part, row)}"
        return refusal(self._intake.failure, fault, remedy)

    def _key_of(self, part: HeldPart, row: int) -> str:
        return key_of(part.held(None), row, [field.name for field in self._layout.key])
