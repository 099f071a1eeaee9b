"""A DataFrame takes the direct route only if pyarrow reads the rows that Spark would."""

import pyarrow as pa
import pytest

from armining.spark.hadoop_paths import is_classic_session
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.test_file_inputs import write_parquet
from tests.spark.test_input_sources import override_settings

ARRAYS = {"layout": "arrays", "items_col": "items"}


@pytest.fixture
def directory(tmp_path):
    for day, items in enumerate(["ab", "c"]):
        table = pa.table({"items": [list(items)], "other": [["x"]], "size": [len(items)]})
        write_parquet(tmp_path / "a b%20é" / f"day={day}" / "part.parquet", table)
    return tmp_path / "a b%20é"


@pytest.mark.parametrize(
    ("transform", "expected_route", "expected_baskets"),
    [
        (lambda frame: frame, "direct", ["ab", "c"]),
        (lambda frame: frame.selectExpr("items", "size + 1 AS next"), "direct", ["ab", "c"]),
        (lambda frame: frame.selectExpr("other AS items"), "spark", ["x", "x"]),
        (lambda frame: frame.where("day = 1"), "spark", ["c"]),
        (lambda frame: frame.union(frame), "spark", ["ab", "c"] * 2),
    ],
)
def test_only_a_plain_scan_is_direct(spark, directory, transform, expected_route, expected_baskets):
    result = read_source(transform(spark.read.parquet(str(directory))), spark, **ARRAYS)
    assert result.source.read_route == (expected_route if is_classic_session(spark) else "spark")
    assert result.basket_multiset == build_basket_multiset(*expected_baskets)


def test_spark_reads_partition_columns_and_requested_types(spark, directory):
    frame = spark.read.schema("items array<binary>, day string").parquet(str(directory))
    assert read_source(frame, spark, **ARRAYS).basket_multiset == build_basket_multiset([b"a", b"b"], [b"c"])
    frame = spark.read.schema("items array<string>, day string").parquet(str(directory))
    assert sorted(read_source(frame, spark, group_col="day", **ARRAYS).rows) == [
        ("0", {"a", "b"}),
        ("1", {"c"}),
    ]


def test_a_scan_keeps_its_own_list_of_files(spark, directory):
    frame = spark.read.parquet(str(directory))
    expected = build_basket_multiset(*(row.items for row in frame.collect()))
    write_parquet(directory / "day=1" / "later.parquet", [["z"]])
    assert read_source(frame, spark, **ARRAYS).basket_multiset == expected


def test_a_cached_dataframe_is_read_from_its_cache(spark, directory):
    frame = spark.read.parquet(str(directory)).cache()
    frame.collect()
    write_parquet(
        directory / "day=1" / "part.parquet", pa.table({"items": [["z"]], "other": [["x"]], "size": [1]})
    )
    baskets = read_source(frame, spark, **ARRAYS).basket_multiset
    frame.unpersist()
    assert baskets == build_basket_multiset("ab", "c")


def test_spark_reads_a_scan_that_may_skip_files(spark, directory):
    frame = spark.read.parquet(str(directory))
    with override_settings(spark, {"spark.sql.files.ignoreCorruptFiles": "true"}):
        assert read_source(frame, spark, **ARRAYS).source.read_route == "spark"
