"""The two modes that need no key: append and replace."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pyiceberg import types as ice

from lakeward.batch import InputError, Overlap
from lakeward.tables import spool
from lakeward.tables.archive import ARRIVAL, CHANGE_FIELDS
from lakeward.tables.columns import Fields, arrow_type, frame, label, labels, pick_by_name, take
from lakeward.tables.counts import Counts
from lakeward.tables.draft import Draft
from lakeward.tables.groups import by_key, stored_piece, stored_pieces
from lakeward.tables.partitions import named
from lakeward.tables.scan import Scan, as_bounds
from lakeward.tables.spool import Piece, Spool, chunked, load
from lakeward.values.named import conversion_named
from lakeward.values.names import check_type
from lakeward.values.text import is_text

_ARRIVAL_FIELD = CHANGE_FIELDS[1]


def append(draft: Draft, pieces: Sequence[Piece], overlap: Overlap | None, carried: Fields) -> Counts:
    """A stored row is known again by those of the batch's `carried` columns that the table had when it was stored."""
    fields, read = draft.schema.fields, sum(piece.rows for piece in pieces)
    by_columns: dict[tuple[ice.NestedField, ...], list[Piece]] = defaultdict(list)
    for number, piece in _window(draft.scan, overlap, carried, len(fields)) if overlap and pieces else ():
        with draft.scan.reader(number) as reader:
            # A column that had no type yet is counted, and not stored.
            held_then, counted = reader.held(carried), draft.scan.files[number].data.value_counts or {}
            by_columns[tuple(each for each in carried if each in held_then or each.field_id in counted)].append(piece)
    with Spool(spool.MEMORY_BYTES) as held:
        # The closest matches first, so that a row from before a column was added cancels only what is left.
        for compared in sorted(filter(None, by_columns), key=len, reverse=True):
            pieces = [_held(held, rows) for rows in surplus(pieces, by_columns[compared], fields, compared)]
        files = [piece.encoded for piece in pieces if piece.encoded and not draft.spec.fields]
        draft.add_files(files)
        chunks = chunked([piece for piece in pieces if not (files and piece.encoded)])
        add = draft.add_in_shares if len(chunks) == 1 else draft.add
        for chunk in chunks:
            add(load(chunk, fields))
    written = sum(piece.rows for piece in pieces)
    return Counts(written, inserted=written, unchanged=read - written)


def retyped(overlap: Overlap, types: Mapping[str, str]) -> Overlap:
    """The source's window, in the type that `types` gives its column."""
    picked = pick_by_name([pa.field(name, pa.null()) for name in types], [pa.field(overlap.column, pa.null())])[0]
    if picked is None or overlap.since is None:
        return overlap
    name, since = list(types.values())[picked], pa.chunked_array([[overlap.since]])
    converted = conversion_named(name).attempt(since).values
    # Text has an order of its own, so a window in it may be anywhere among other values.
    is_in_order = check_type(name) == "string" if is_text(since.type) else not is_text(converted.type)
    return replace(overlap, since=converted[0].as_py() if is_in_order else None)


def _held(held: Spool, rows: pa.Table) -> Piece:
    size_bytes = rows.get_total_buffer_size()
    read = held.hold(rows, size_bytes)
    return Piece(lambda fields: read(None).select(labels(fields)), rows.num_rows, size_bytes)


def replace_all(draft: Draft, pieces: Sequence[Piece], stored_rows: int) -> Counts:
    fields = draft.schema.fields
    count = sum(piece.rows for piece in pieces)
    if count == stored_rows and all(file.data.spec_id == draft.spec.spec_id for file in draft.scan.files):
        left = surplus(pieces, stored_pieces(draft.scan, len(fields)), fields, fields)
        if not any(rows.num_rows for rows in left):
            return Counts(unchanged=count)
    draft.clear()
    return replace(append(draft, pieces, None, ()), deleted=stored_rows)


def surplus(
    incoming: Sequence[Piece], stored: Sequence[Piece], fields: Fields, compared: Fields, *, distinct: bool = False
) -> Iterator[pa.Table]:
    """The incoming rows that are left when each stored row has cancelled one that equals it.

    With `distinct`, any row cancels all later ones that equal it.
    """
    names = labels(compared)
    # No stored row has an arrival number, which tells the two sides apart.
    is_stored = pl.col(ARRIVAL).is_null()
    for group in by_key([*stored, *incoming], [*fields, _ARRIVAL_FIELD], compared):
        rows = frame(group.rows, [*names, ARRIVAL]).with_row_index("row")
        rows = rows.select("row", ARRIVAL, first=pl.col("row").min().over(names)).sort("first", "row")
        turn = pl.int_range(pl.len())
        # Stored rows come first among their equals, so twice their number is where the cancelled ones end.
        start = pl.when(pl.col("row") == pl.col("first")).then(turn).forward_fill()
        is_left = turn - start >= 2 * is_stored.sum().over("first")
        left = rows.filter(is_left & (turn == start) if distinct else is_left)
        yield take(group.rows, left["row"].sort())


def _window(scan: Scan, overlap: Overlap, carried: Fields, width: int) -> list[tuple[int, Piece]]:
    """The stored rows that the batch may hold again, by the number of their file."""
    if overlap.since is None or not scan.files:
        return list(enumerate(stored_pieces(scan, width)))
    column = named(carried, overlap.column)
    if column is None:
        raise InputError(
            f"Cannot tell which rows were loaded before: the batch has no column {overlap.column}. Load it."
        )
    try:
        since = pa.scalar(overlap.since).cast(arrow_type(column.field_type))
    except pa.ArrowException as error:
        raise InputError(
            f"Cannot tell which rows were loaded before: column {column.name} is {column.field_type}, "
            f"but the cursor is {overlap.since!r}. Load into a new table."
        ) from error

    def read(places: pl.DataFrame, fields: Fields) -> pa.Table:
        return scan.fetch(places, fields)

    pieces = []
    for number, file in enumerate(scan.files):
        if (bounds := file.bounds(column)) and bounds[1] < as_bounds(pl.Series(pa.repeat(since, 1)))[0]:
            continue
        values, positions = scan.live(number, [column])
        inside = positions.filter(pl.Series(pc.greater_equal(values[label(column)], since)))
        if len(inside):
            places = inside.to_frame().with_columns(file=number)
            pieces.append((number, stored_piece(scan, number, partial(read, places), len(inside), width)))
    return pieces
