import random

import pyarrow.parquet as pq

from lakeward.batch import Mode


def test_booleans_are_in_the_encoding_that_spark_reads(target):
    target.write({"id": [1], "flag": [True], "detail": [{"flag": False}]}, mode=Mode.SCD2, key=("id",))
    [task] = target.iceberg().scan().plan_files()
    group = pq.read_metadata(target.local(task.file.file_path)).row_group(0)
    chunks = [chunk for chunk in map(group.column, range(group.num_columns)) if chunk.physical_type == "BOOLEAN"]
    assert ["PLAIN" in chunk.encodings for chunk in chunks] == [True] * 3


def test_only_columns_whose_values_repeat_get_a_dictionary(target):
    chance, rows = random.Random(1), range(60_000)
    target.write(
        {
            "few": [n % 5 for n in rows],
            "thousands": [chance.randrange(8_000) for _ in rows],
            "unique": rows,
            "unique_or_blank": [n if n % 10 else 0 for n in rows],
        }
    )
    [task] = target.iceberg().scan().plan_files()
    group = pq.read_metadata(target.local(task.file.file_path)).row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(4)] == [True, True, False, False]
