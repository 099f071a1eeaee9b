"""Inputs that need Spark: DataFrames, tables, `where`, and files that Spark fetches."""

import gzip
import uuid
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from armining import limits
from armining.errors import InputError, OptionError
from armining.options.declarations import InputOptions
from armining.readers.side_tables import read_side_table
from armining.readers.sources import open_basket_rows
from armining.spark.dataframe_rows import open_dataframe_rows
from armining.spark.readers import open_spark_reader
from tests.readers.source_contents import (
    build_basket_multiset,
    create_engine,
    create_reader_factory,
    decode_block_rows,
    read_source,
)
from tests.readers.test_file_inputs import write_parquet

LONG = {"basket_col": "order", "item_col": "item"}


@contextmanager
def override_settings(spark, settings):
    for name, value in settings.items():
        spark.conf.set(name, value)
    try:
        yield
    finally:
        for name in settings:
            spark.conf.unset(name)


def test_items_of_every_type_from_a_session_with_unusual_settings(spark):
    item = (
        "named_struct('text', x COLLATE UTF8_LCASE, 'day', date'1500-01-02', 'price', 1.50, 'raw', X'FF', "
        "'time', timestamp'2027-01-02 03:00:00Z')"
    )
    settings = {
        "spark.sql.execution.arrow.useLargeVarTypes": "true",
        "spark.sql.session.timeZone": "Asia/Tokyo",
    }
    with override_settings(spark, settings):
        frame = spark.sql(
            f"SELECT array({item}, null) AS `a.b`, map(1, 2) AS other FROM VALUES ('a'), ('A') t(x)"
        )
        result = read_source(frame, spark)
    rest = (date(1500, 1, 2), Decimal("1.50"), b"\xff", datetime(2027, 1, 2, 3, tzinfo=UTC))
    assert result.basket_multiset == build_basket_multiset([("a", *rest)], [("A", *rest)])


def test_arrays_of_no_type(spark):
    assert read_source(
        spark.sql("SELECT array() AS items UNION ALL SELECT array(null)"), spark
    ).basket_multiset == build_basket_multiset("", "")


def test_long_rows_from_a_data_frame_with_special_and_duplicate_names(spark):
    frame = spark.range(0, 12, 1, 3).selectExpr("id % 4 AS `order.id`", "id AS `item name`", "id AS count")
    options = {"basket_col": "ORDER.id", "item_col": "item name", "where": "count < 10 AND `order.id` > 0"}
    assert read_source(
        frame.selectExpr("*", "1 AS x", "2 AS x"), spark, **options
    ).basket_multiset == build_basket_multiset([1, 5, 9], [2, 6], [3, 7])


@pytest.mark.parametrize(
    ("where", "message"),
    [("quantty > 0", "Did you mean 'quantity'"), ("quantity >", "Syntax"), ("item", "BOOLEAN")],
)
def test_a_bad_predicate_is_an_option_error(spark, where, message):
    with pytest.raises(OptionError, match=f"where='{where}'.*{message}"):
        read_source({"order": [1], "item": ["a"], "quantity": [1]}, spark, where=where, **LONG)


def test_where_compares_the_numbers_of_a_text_file_as_numbers(spark, tmp_path):
    path = tmp_path / "lines.csv"
    path.write_text("order.no,item,Quantity\n1,007,10\n1,7,2.5\n\n1,8,2\n2,9,-3\n3,9,\n4,007,9\n")
    result = read_source(
        path,
        spark,
        where="quantity > 2 AND NOT (`order.no` = 4 AND item = '007') -- why",
        basket_col="order.no",
        item_col="item",
    )
    assert (result.basket_multiset, result.dropped_counts) == (
        build_basket_multiset(["007", "7"]),
        {"blank lines": 1},
    )
    path.write_text("order,item,Quantity\n1,a,many\n")
    with pytest.raises(InputError, match="'Quantity' as a number, but it contains \"many\""):
        read_source(path, spark, where="Quantity > 2", **LONG)
    path.write_text("order,item,Quantity\n1,a,1\n" + "1,a,1\n" * 20_000 + '1,"a"b,1\n')
    with pytest.raises(InputError, match=r"lines\.csv, line 20003"):
        read_source(path, spark, where="Quantity > 2", **LONG)


def test_partition_columns_and_merged_schemas(spark, tmp_path):
    write_parquet(tmp_path / "by day/day=1/a.parquet", [["a"]])
    write_parquet(tmp_path / "by day/day=2/a.parquet", [["b"]])
    grouped = read_source(tmp_path / "by day/*", spark, group_col="day")
    assert (sorted(grouped.rows), grouped.source.read_route) == ([(1, {"a"}), (2, {"b"})], "direct")
    write_parquet(tmp_path / "x[1]/a.parquet", pa.table({"other": [1]}))
    write_parquet(tmp_path / "x[1]/more/b.parquet", [["b"]])
    merged = read_source(tmp_path / "x[1]", spark)
    assert (merged.basket_multiset, merged.dropped_counts) == (
        build_basket_multiset("b"),
        {"null baskets": 1},
    )


def test_orc_and_tables(spark, tmp_path):
    name = f"baskets_{uuid.uuid4().hex}"
    spark.sql("SELECT array(1, 2) AS items").write.saveAsTable(name, "orc", path=str(tmp_path / "orc"))
    try:
        assert (
            read_source(f"table:default.{name}", spark).basket_multiset
            == read_source(tmp_path / "orc", spark).basket_multiset
            == build_basket_multiset([1, 2])
        )
    finally:
        spark.sql(f"DROP TABLE {name}")
    with pytest.raises(InputError, match=f"table:{name}"):
        read_source(f"table:{name}", spark)


@pytest.mark.parametrize(
    "text",
    [
        '{"items": ["a", "b"]}\n\n{"items": []}\n',
        '["a", "b"]\n\n[]\n',
        '[\n{"items": ["a", "b"]},\n{"items": []}]',
    ],
)
def test_json(spark, tmp_path, text):
    (tmp_path / "data.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    assert read_source(tmp_path, spark).basket_multiset == build_basket_multiset("ab", "")


@pytest.mark.parametrize("text", ['{"items": ["a"]}\n{"items": ["b"\n', '["a"]\n["b"\n'])
def test_a_broken_json_line_is_refused(spark, tmp_path, text):
    (tmp_path / "data.json").write_text(text)
    with pytest.raises(InputError, match=r"data\.json"):
        read_source(tmp_path / "data.json", spark)


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:4] + bytes(60) + data[64:]])
def test_spark_names_a_damaged_file_though_the_session_would_ignore_it(spark, tmp_path, viewfs, damage):
    write_parquet(tmp_path / "in/good.parquet", [["a"]])
    path = write_parquet(tmp_path / "in/damaged file.parquet", [["a", "b"]] * 50)
    path.write_bytes(damage(path.read_bytes()))
    with (
        override_settings(spark, {"spark.sql.files.ignoreCorruptFiles": "true"}),
        pytest.raises(InputError, match=r"damaged file\.parquet"),
    ):
        read_source(f"{viewfs}/in", spark)


@pytest.mark.parametrize("max_file_bytes", [0, 1 << 20])
def test_text_on_another_file_system(spark, tmp_path, viewfs, monkeypatch, max_file_bytes):
    monkeypatch.setattr(limits, "MAX_WHOLE_TEXT_FILE_BYTES", max_file_bytes)
    for directory, name, content in [
        ("shop=a b", "1.csv", ("order;item\r\n" + "1;crème\r\n2;tea\r\n" * 40).encode("cp1252")),
        ("shop=c", "2.csv.gz", gzip.compress(b"item;order\ntea;1")),
    ]:
        (tmp_path / "in[1]" / directory).mkdir(parents=True)
        (tmp_path / "in[1]" / directory / name).write_bytes(content)
    with override_settings(spark, {"spark.sql.files.maxPartitionBytes": "500"}):
        result = read_source(f"{viewfs}/in[1]", spark, encoding="cp1252", group_col="shop", **LONG)
    assert result.source.read_route == "spark"
    assert sorted((shop, *items) for shop, items in result.rows) == [
        ("a b", "crème"),
        ("a b", "tea"),
        ("c", "tea"),
    ]


def test_a_side_table_in_a_wide_encoding_or_on_another_file_system(spark, tmp_path, viewfs):
    (tmp_path / "wide.csv").write_text("a,b\na\n", "utf-16")
    assert read_source(
        f"{viewfs}/wide.csv", spark, encoding="utf-16"
    ).basket_multiset == build_basket_multiset("ab", "a")
    (tmp_path / "side.csv").write_text("item,name\n1,tea\n")
    assert read_side_table(create_reader_factory(spark), f"{viewfs}/side.csv", "labels").to_pydict() == {
        "item": ["1"],
        "name": ["tea"],
    }


def test_errors_on_another_file_system(spark, tmp_path, viewfs):
    write_parquet(tmp_path / "sales/day=1/a.parquet", [["a"]])
    write_parquet(tmp_path / "sales/_delta_log/0.json", [["a"]])
    with pytest.raises(InputError, match="sales is a Delta table"):
        read_source(f"{viewfs}/sales/day=1", spark)
    with pytest.raises(InputError, match=r"Cannot read .*sales.*delta"):
        read_source(f"{viewfs}/sales", spark, format="delta")
    with pytest.raises(InputError, match=r"absent\.parquet"):
        read_source(f"{viewfs}/absent.parquet", spark)
    with pytest.raises(InputError, match="nosuch") as error_info:
        read_source("nosuch://me:hunter2@shop/baskets", spark)
    assert "hunter2" not in str(error_info.value)


def read_basket_rows(spark, data, **option_values):
    """Return the column names and the baskets of the DataFrame form, which must equal the local form."""
    options = InputOptions(**option_values)
    rows = open_dataframe_rows(open_spark_reader(spark, data, options), options)
    convert_batch = rows.create_block_converter()
    baskets = [*decode_block_rows(convert_batch(batch)) for batch in rows.dataframe.toArrow().to_batches()]
    local_rows = open_basket_rows(create_engine(None), create_reader_factory(None)(data, options), options)
    local_blocks = map(local_rows.convert_batch, local_rows.batches.collect_records())
    assert local_rows.schema.names == rows.dataframe.columns
    assert Counter([*decode_block_rows(block) for block in local_blocks]) == Counter(baskets)
    assert local_rows.count_baskets(10) == rows.count_baskets(10)
    return rows.dataframe.columns, baskets


def test_basket_rows_keep_their_columns(spark, tmp_path):
    names, actual = read_basket_rows(spark, {"id": [1, 2], "items": [["a", None], None]})
    assert (names, actual) == (["id", "items"], [(None, {"a"}), (None, set())])
    lines = {"order": [1, 1, 1, None], "shop": list("xxyx"), "item": list("abcd"), "price": [1, 2, 3, 4]}
    names, actual = read_basket_rows(spark, lines, group_col="shop", **LONG)
    assert (names, sorted(actual)) == (["order", "shop", "item"], [("x", {"a", "b"}), ("y", {"c"})])
    (tmp_path / "new.csv").write_text("a,b\n\na\n")
    assert read_basket_rows(spark, tmp_path / "new.csv") == (["items"], [(None, {"a", "b"}), (None, {"a"})])


def test_a_stream_gives_rows_but_cannot_be_mined(spark):
    stream = spark.readStream.format("rate").load().selectExpr("array(value) AS items")
    assert open_dataframe_rows(
        open_spark_reader(spark, stream, InputOptions()), InputOptions()
    ).dataframe.isStreaming
    with pytest.raises(InputError, match="stream"):
        read_source(stream, spark)
