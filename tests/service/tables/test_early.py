import pyarrow as pa
import pytest
from pyiceberg import types as ice
from pyiceberg.schema import Schema

from lakeward.batch import InputError, Mode, Rows
from lakeward.tables import parquet, parts, spool

ROWS = 6_000


@pytest.fixture(autouse=True)
def files_of_few_rows(monkeypatch):
    """Each has 1,500 rows, and only the first one or two stay in memory."""
    monkeypatch.setattr(spool, "CHUNK_BYTES", 4 * spool.weight_of(500, 0))
    monkeypatch.setattr(spool, "MEMORY_BYTES", 5_000)
    monkeypatch.setattr(parts, "_NARROW_FILE_SLICES", parts._FILE_SLICES)


@pytest.fixture
def encoded_rows(monkeypatch):
    counts, write = [], parquet.RowEncoder.write
    monkeypatch.setattr(parquet.RowEncoder, "write", lambda self, rows: (counts.append(len(rows)), write(self, rows)))
    return counts


def numbered(first=0, count=ROWS, **columns):
    ids = range(first, first + count)
    return pa.table({"id": ids, **{name: [value] * count for name, value in columns.items()}})


def test_rows_are_encoded_once_and_before_the_read_ends(target, encoded_rows):
    meanwhile = []
    rows = numbered(tags=["a", None], nothing=None).append_column("text", pa.array(["x"] * ROWS, pa.large_string()))
    written = target.write(rows, lambda: meanwhile.append(sum(encoded_rows)), rows.slice(0, 7))
    assert meanwhile[0] > 0
    assert written.inserted == sum(encoded_rows) == ROWS + 7
    assert target.values("id", "tags", "text", "nothing") == [
        (n, ["a", None], "x", None) for n in sorted([*range(ROWS), *range(7)])
    ]
    [task] = target.iceberg().scan(row_filter=f"id = {ROWS - 1}").plan_files()
    assert task.file.null_value_counts[target.iceberg().schema().find_field("nothing").field_id] == 1_500


@pytest.mark.parametrize(("text", "file_rows"), [("", 3_000), ("x" * 100, 1_500)])
def test_narrow_rows_fill_longer_files(target, monkeypatch, text, file_rows):
    monkeypatch.setattr(parts, "_NARROW_FILE_SLICES", 6)
    target.write(numbered(text=text))
    assert {task.file.record_count for task in target.iceberg().scan().plan_files()} == {file_rows}


def test_later_columns_and_types_need_no_second_encoding(target, encoded_rows):
    target.write(numbered(late=None), numbered(ROWS, late=5, new="x"))
    assert sum(encoded_rows) == 2 * ROWS
    assert target.values("id", "late", "new") == [
        (n, *((None, None) if n < ROWS else (5, "x"))) for n in range(2 * ROWS)
    ]


def test_a_column_that_a_later_part_widens_is_stored_wide(target):
    target.write(numbered(amount=2, late=None), numbered(ROWS, 1, amount=0.5, late=1))
    assert target.values("id", "amount", "late") == [*((n, 2.0, None) for n in range(ROWS)), (ROWS, 0.5, 1)]


@pytest.mark.parametrize("options", [{}, {"partition_by": ("bucket(2, id)",)}, {"mode": Mode.MERGE, "key": ("id",)}])
@pytest.mark.parametrize("names", [("id", "v"), ("v", "id")])
def test_the_rows_fit_a_table_that_was_made_during_the_read(target, options, names):
    def create():
        target.rival().write(numbered(-1, 1, v=7).select(names), **options)

    target.write(numbered(v=7), create)
    assert target.values("id", "v") == [(n, 7) for n in range(-1, ROWS)]
    tasks = target.iceberg().scan().plan_files()
    assert {len(task.file.partition) for task in tasks} == {len(options.get("partition_by", ()))}


@pytest.mark.parametrize(
    ("columns", "fitting"), [({}, 0), ({"v": [None] * ROWS}, 0), ({"v": [None, *range(1, ROWS)]}, ROWS - 1)]
)
def test_a_required_column_is_still_required(target, columns, fitting):
    required = ice.NestedField(2, "v", ice.LongType(), required=True)
    target.create(Schema(ice.NestedField(1, "id", ice.LongType()), required))
    faulty = {"id": range(ROWS), **columns}
    before = target.files()
    with pytest.raises(InputError, match="column v is required"):
        target.write(faulty)
    assert target.files() == before
    written = target.write(faulty, numbered(v=1), rejects=True)
    assert (len(target.rows()), written.rejected) == (ROWS + fitting, ROWS - fitting)


def test_a_misfit_is_named_by_its_line_after_the_rows_were_encoded(target):
    def create():
        target.rival().write({"id": [1], "v": [0.5]})

    rows = pa.table({"id": [1] * ROWS, "v": [2**53 + 1 if n == 2_700 else 0 for n in range(ROWS)]})
    with pytest.raises(InputError, match="in line 2702, column v holds '9007199254740993'"):
        target.write(Rows(rows, first_line=2), create)


def test_text_that_is_not_utf8_is_refused(target):
    with pytest.raises(InputError, match="Nothing was written"):
        target.write({"text": pa.array([b"\xff"] * ROWS).view(pa.string())})
    assert not target.exists()


def test_a_read_that_fails_leaves_nothing(target):
    def fail():
        raise InputError("cut short")

    before = target.files()
    with pytest.raises(InputError, match="cut short"):
        target.write(numbered(), fail)
    assert target.files() == before
