"""pyarrow and Spark read the same files, values and types, on the local file system and on viewfs."""

import json
import logging
from collections import Counter
from datetime import date

import pyarrow as pa
import pytest
from pyspark.logger import PySparkLogger

from armining.errors import InputError, OptionError, UnsupportedByEngineError
from armining.options.declarations import InputOptions
from armining.readers.format_detection import open_reader
from armining.spark.dataframe_reader import DataFrameReader
from armining.spark.file_listing import list_files
from armining.spark.hadoop_paths import is_classic_session
from armining.spark.readers import open_spark_reader
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.test_file_inputs import write_parquet
from tests.readers.test_json_reader import JSON_SAMPLES
from tests.spark.test_input_sources import override_settings


def write_sink_log(sink_directory, log_name, relative_paths):
    status = {"size": 1, "isDir": False, "modificationTime": 0, "blockReplication": 1, "blockSize": 1}
    entries = [
        {"path": (sink_directory / path).as_uri(), **status, "action": "add"} for path in relative_paths
    ]
    (sink_directory / "_spark_metadata").mkdir(exist_ok=True)
    (sink_directory / "_spark_metadata" / log_name).write_text("\n".join(["v1", *map(json.dumps, entries)]))


@pytest.fixture
def read_all_routes(spark, tmp_path, viewfs):
    def read_routes(pattern, includes_local=True, **options):
        local_results = [read_source(f"{tmp_path}/{pattern}", **options)] if includes_local else []
        return [
            *local_results,
            read_source(f"{tmp_path}/{pattern}", spark, **options),
            read_source(f"{tmp_path}/{pattern}", spark, where="true", **options),
            read_source(f"{viewfs}/{pattern}", spark, **options),
        ]

    return read_routes


@pytest.mark.parametrize(("pattern", "expected"), [("in[1]/*", "abcd"), ("in[1]/day[^0].parquet", "b")])
def test_routes_read_the_same_files(tmp_path, read_all_routes, pattern, expected):
    for path, item in {
        "day0.parquet": "a",
        "day1.parquet": "b",
        "a b%20+#é/{x,y}*.parquet": "c",
        "deep/er/_column=1/x.parquet": "d",
        "_temporary/0/x.parquet": "x",
        ".staging/x.parquet": "x",
        "deep/x.parquet._COPYING_": "x",
    }.items():
        write_parquet(tmp_path / "in[1]" / path, [[item]])
    assert [result.basket_multiset for result in read_all_routes(pattern)] == [
        build_basket_multiset(*expected)
    ] * 4


@pytest.mark.parametrize(
    ("data_type", "values"),
    [
        (
            pa.string(),
            {"007": "007", "07": "07", "7": "7", "caf%C3%A9": "café", "é+ 5%=%2F%2541": "é+ 5%=/%41"},
        ),
        (pa.int32(), {"-1": -1, "7": 7, "__HIVE_DEFAULT_PARTITION__": None}),
        (pa.date32(), {"2027-01-02": date(2027, 1, 2), "1500-01-02": date(1500, 1, 2)}),
    ],
)
def test_routes_give_partition_columns_the_same_values(tmp_path, read_all_routes, data_type, values):
    for encoded in values:
        write_parquet(tmp_path / f"in/shop={encoded}/year=2027/x.parquet", [[encoded]])
    expected = Counter((value, frozenset([encoded])) for encoded, value in values.items())
    for result in read_all_routes("in", group_col="shop"):
        assert (result.source.group_type, Counter(result.rows)) == (data_type, expected)


def test_routes_read_only_committed_files_of_a_streaming_sink(tmp_path, read_all_routes):
    write_parquet(tmp_path / "sink/day=1/committed.parquet", [["a"]])
    write_parquet(tmp_path / "sink/day=1/aborted.parquet", [["x"]])
    write_sink_log(tmp_path / "sink", "0", ["day=1/committed.parquet"])
    assert [result.basket_multiset for result in read_all_routes("sink/day=1")] == [
        build_basket_multiset("a")
    ] * 4


def test_where_distinguishes_zero_padded_partitions_and_skips_the_others(spark, tmp_path):
    for shop in ("007", "07", "7"):
        path = write_parquet(tmp_path / f"shop={shop}/x.parquet", [[shop]] * 50)
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(60) + content[64:])  # fails the run if this partition is scanned
    assert read_source(tmp_path, spark, where="shop = '07'").item_counts == {"07": 50}


def test_routes_read_enum_columns_as_strings(tmp_path, read_all_routes):
    path = write_parquet(tmp_path / "in/x.parquet", [["tea", "jam"]], store_schema=False)
    # In the Thrift footer, change ConvertedType UTF8 (0) to ENUM (4), and LogicalType STRING (1) to ENUM (4).
    content = path.read_bytes()
    assert content.count(b"element\x25\x00\x4c\x1c") == 1
    path.write_bytes(content.replace(b"element\x25\x00\x4c\x1c", b"element\x25\x08\x4c\x4c"))
    assert [result.basket_multiset for result in read_all_routes("in")] == [
        build_basket_multiset(["tea", "jam"])
    ] * 4


def test_routes_apply_binary_as_string(spark, tmp_path, read_all_routes):
    write_parquet(tmp_path / "in/x.parquet", [[b"tea"]])
    spark.sql("SELECT array(X'FF') AS items").write.parquet(str(tmp_path / "typed"))
    with override_settings(spark, {"spark.sql.parquet.binaryAsString": "true"}):
        assert [result.basket_multiset for result in read_all_routes("in", includes_local=False)] == [
            build_basket_multiset(["tea"])
        ] * 3
        assert [result.basket_multiset for result in read_all_routes("typed", includes_local=False)] == [
            build_basket_multiset([b"\xff"])
        ] * 3


def test_a_zero_byte_file_on_another_file_system_is_refused(spark, tmp_path, viewfs):
    write_parquet(tmp_path / "in/a.parquet", [["a"]])
    (tmp_path / "in/b c.parquet").touch()
    with pytest.raises(InputError, match=r"b c\.parquet has 0 bytes"):
        read_source(f"{viewfs}/in", spark)


def test_spark_never_skips_a_hidden_file_that_was_named(spark, tmp_path):
    write_parquet(tmp_path / "a.parquet", [["a"]])
    write_parquet(tmp_path / "_b.parquet", [["b"]])
    with pytest.raises(InputError, match=r"_b\.parquet.*Rename"):
        read_source(f"{tmp_path}/{{a,_b}}.parquet", spark, where="true")


def test_an_unknown_column_in_where_logs_nothing(spark, caplog):
    logger = PySparkLogger.getLogger("SQLQueryContextLogger")
    logger.addHandler(caplog.handler)
    try:
        with pytest.raises(OptionError, match="Did you mean 'quantity'"):
            read_source({"items": [["a"]], "quantity": [1]}, spark, where="quantty > 0")
    finally:
        logger.removeHandler(caplog.handler)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


def test_routes_give_parquet_columns_the_same_types_and_values(spark, tmp_path):
    columns = {
        "uint8": pa.array([255], pa.uint8()),
        "uint32": pa.array([2**32 - 1], pa.uint32()),
        "uint64": pa.array([2**64 - 1], pa.uint64()),
        "fixed": pa.array([b"ab"], pa.binary(2)),
        "view": pa.array(["é"], pa.string_view()),
        "json": pa.array(["{}"], pa.json_()),
        "category": pa.array(["a"]).dictionary_encode(),
        "vector": pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
        "nulls": pa.nulls(1),
        "empty_lists": pa.array([[]]),
        "SHOP": pa.array([9]),
    }
    write_parquet(tmp_path / "shop=07/x.parquet", pa.table(columns))
    expected = pa.table(columns).drop_columns("SHOP").to_pylist()[0] | {"shop": "07"}
    reader = open_spark_reader(spark, tmp_path, InputOptions())
    spark_reader = DataFrameReader(reader.to_dataframe(None))
    assert reader.schema == spark_reader.schema
    assert reader.read_head(1).to_pylist() == spark_reader.read_head(1).to_pylist() == [expected]


def test_commit_markers_on_another_file_system(spark, tmp_path, viewfs):
    write_parquet(tmp_path / "in/part-0-tid-2-a.parquet", [["a"]])
    (tmp_path / "in/_committed_2").write_text('{"added": [], "removed": ["part-0-tid-1-a.parquet"]}')
    assert read_source(f"{viewfs}/in", spark).basket_multiset == build_basket_multiset("a")
    write_parquet(tmp_path / "in/part-0-tid-1-a.parquet", [["x"]])
    if is_classic_session(spark):
        assert read_source(f"{viewfs}/in", spark).basket_multiset == build_basket_multiset("a")
    else:
        with pytest.raises(InputError, match="Spark Connect cannot open hidden files"):
            read_source(f"{viewfs}/in", spark)


def test_a_remote_table_is_found_after_many_directories(spark, tmp_path, viewfs):
    for index in range(210):
        (tmp_path / f"d{index}").mkdir()
        (tmp_path / f"d{index}/x.csv").write_text("a,b\n")
    write_parquet(tmp_path / "z_last_table/x.parquet", [["a"]])
    write_parquet(tmp_path / "z_last_table/_delta_log/0.json", [["a"]])
    with pytest.raises(InputError, match="z_last_table is a Delta table"):
        list_files(spark, viewfs)


def test_spark_reads_a_local_path_with_a_colon_and_brackets(spark, tmp_path):
    if not is_classic_session(spark):
        pytest.skip("Spark Connect lists through Hadoop's globber, which fails on a colon")
    for item in "ab":
        write_parquet(tmp_path / f"[1]/at=10:00/{item}.parquet", [[item]])
    assert read_source(
        tmp_path / "[1]", spark, where="at = '10:00'"
    ).basket_multiset == build_basket_multiset("a", "b")


def test_json_arrays_have_partition_columns(spark, tmp_path):
    for shop in ("07", "7"):
        (tmp_path / f"shop={shop}").mkdir()
        (tmp_path / f"shop={shop}/x.jsonl").write_text('["a"]\n')
    assert sorted(read_source(tmp_path, spark, group_col="shop").rows) == [("07", {"a"}), ("7", {"a"})]


def assert_same_table(spark, path):
    """Compare the local reader with Spark's. Files may be read in any order."""
    actual = open_reader(path, InputOptions()).read_head(100)
    expected = DataFrameReader(open_spark_reader(spark, path, InputOptions()).to_dataframe(None)).read_head(
        100
    )
    assert actual.schema == expected.schema
    assert sorted(map(repr, actual.to_pylist())) == sorted(map(repr, expected.to_pylist()))


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
def test_engines_read_equal_types_from_files_that_spark_wrote(spark, tmp_path, file_format):
    common = (
        "date'2027-01-02' AS day, timestamp'1969-12-31 23:59:58.123456Z' AS instant, 1.50 AS price, "
        "timestamp_ntz'2027-01-02 03:00:00' AS clock, array(timestamp'2027-01-02 03:00:00Z') AS times, "
        "tinyint(1) AS small, X'FF' AS raw"
    )
    for index, columns in enumerate(
        ["array(struct(1 AS a)) AS items", "array(struct('x' AS b)) AS items, 2 AS z"]
    ):
        spark.sql(f"SELECT {common}, {columns}").write.save(str(tmp_path / f"part={index}"), file_format)
    assert_same_table(spark, tmp_path)


def test_the_legacy_calendar_is_never_read_without_rebasing(spark, tmp_path):
    settings = {f"spark.sql.parquet.{name}RebaseModeInWrite": "LEGACY" for name in ("datetime", "int96")}
    columns = "array(date'1500-01-02') a, array(timestamp'1500-01-02 00:00:00') b, array(date'2027-01-02') c"
    with override_settings(spark, settings):
        spark.sql(f"SELECT {columns}").write.parquet(str(tmp_path / "in"))
    for name in "ab":
        with pytest.raises(UnsupportedByEngineError, match="Julian"):
            read_source(tmp_path, items_col=name)
    assert read_source(tmp_path, items_col="c").item_counts == {date(2027, 1, 2): 1}


@pytest.mark.parametrize("text", [text for text, _ in JSON_SAMPLES])
def test_engines_read_equal_types_from_json(spark, tmp_path, text):
    (tmp_path / "x.json").write_text(text)
    assert_same_table(spark, tmp_path)


def test_the_local_factory_rejects_a_dataframe(spark):
    with pytest.raises(UnsupportedByEngineError, match="Spark DataFrame"):
        open_reader(spark.range(1), InputOptions())
