"""In-memory data, typed files, `where` and side tables, with no JVM."""

from collections import Counter
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import orc

from armining import limits
from armining.errors import InputError, OptionError, UnsupportedByEngineError
from armining.options.declarations import InputOptions, Options
from armining.readers import memory_reader
from armining.readers.format_detection import open_reader
from armining.readers.side_tables import load_side_tables
from tests.pickling_engine import PicklingEngine
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.test_file_inputs import write_parquet

BASKETS = [["a", "b"], ["b"], ["c", "a"]]
TABLE = pa.table({"items": BASKETS})
LINES = {"order": [1, 1, 2, 3, 3], "item": list("abbca")}
MEMORY_INPUTS = {
    "lists": lambda: BASKETS,
    "frozensets": lambda: map(frozenset, BASKETS),
    "lists with NaN": lambda: [[*basket, np.nan] for basket in BASKETS],
    "records": TABLE.to_pylist,
    "pandas": TABLE.to_pandas,
    "pandas unique": lambda: pd.DataFrame(LINES).groupby("order")["item"].unique(),
    "pandas unique frame": lambda: pd.DataFrame(LINES).groupby("order")["item"].unique().reset_index(),
    "polars": lambda: pl.DataFrame(TABLE),
    "polars categorical": lambda: pl.DataFrame(TABLE).cast({"items": pl.List(pl.Categorical)}),
    "polars lazy": lambda: pl.DataFrame(TABLE).lazy(),
    "polars series": lambda: pl.Series(BASKETS),
    "arrow column": lambda: TABLE["items"],
    "arrow stream": lambda: TABLE.to_reader(1),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
}


@pytest.mark.parametrize("name", MEMORY_INPUTS)
def test_memory_inputs(name):
    result = read_source(MEMORY_INPUTS[name]())
    assert (result.basket_multiset, result.source.item_type) == (build_basket_multiset(*BASKETS), pa.string())


def test_a_spilled_stream_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(memory_reader, "_MAX_BUFFERED_BYTES", 1)
    data = memory_reader.buffer_iterator(TABLE.to_reader(1))
    assert (
        read_source(data).basket_multiset
        == read_source(data).basket_multiset
        == build_basket_multiset(*BASKETS)
    )


@pytest.mark.parametrize("is_file", [False, True])
def test_one_table_or_row_group_is_read_by_every_core(tmp_path, monkeypatch, is_file):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1)
    table = pa.table({"id": range(100)})
    reader = open_reader(write_parquet(tmp_path / "x.parquet", table) if is_file else table, InputOptions())
    batches = reader.select_columns(PicklingEngine(3), ["id"], ()).batches
    task_values = batches.map_partitions(
        lambda _, batches: [[*b["id"].to_pylist() for b in batches]]
    ).collect_records()
    assert len(task_values) == 3
    assert [*values for values in task_values] == list(range(100))


@pytest.mark.parametrize("name", ["x.parquet", "x.orc", "x.csv"])
@pytest.mark.parametrize(
    ("where", "expected"),
    [("shop = 1 AND quantity BETWEEN 2 AND 3", ["b"]), ("quantity > 0 AND shop > 5", [])],
)
def test_where_filters_rows_and_prunes_files(tmp_path, name, where, expected):
    table = pa.table({"order": [1, 1] * 50, "item": ["a", "b"] * 50, "quantity": [1, 2] * 50})
    for shop in (1, 2):
        path = write_parquet(tmp_path / f"shop={shop}" / name, table)
        if name != "x.parquet":
            orc.write_table(table, path) if name == "x.orc" else table.to_pandas().to_csv(path, index=False)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 60 + content[64:])  # fails the run if this partition is scanned
    result = read_source(tmp_path, where=where, basket_col="order", item_col="item")
    assert result.basket_multiset == build_basket_multiset(*expected)


def test_a_disjunction_prunes_no_matching_file(tmp_path):
    for shop in (1, 2, 3):
        write_parquet(tmp_path / f"shop={shop}/x.parquet", pa.table({"items": [[shop]], "size": [shop]}))
    assert read_source(tmp_path, where="shop = 1 AND size = 1 OR size = 3").item_counts == {1: 1, 3: 1}


def test_parquet_files_with_different_schemas(tmp_path):
    write_parquet(tmp_path / "a.parquet", pa.table({"items": [["a"]], "day": [None]}))
    write_parquet(tmp_path / "b.parquet", pa.table({"DAY": [date(2027, 1, 2)], "Items": [["b"]]}))
    write_parquet(tmp_path / "c.parquet", pa.table({"other": [1]}))
    result = read_source(tmp_path, group_col="day")
    assert result.rows == [(None, {"a"}), (date(2027, 1, 2), {"b"})]
    assert result.dropped_counts == {"null baskets": 1}
    write_parquet(tmp_path / "d.parquet", [[1]])
    with pytest.raises(InputError, match=r"d\.parquet.*'items' has the type int64"):
        read_source(tmp_path)


def test_int96_timestamps_are_instants_in_any_year(tmp_path):
    write_parquet(tmp_path / "x.parquet", [[datetime(9999, 1, 2)]], use_deprecated_int96_timestamps=True)
    assert read_source(tmp_path).item_counts == Counter([datetime(9999, 1, 2, tzinfo=UTC)])


@pytest.mark.parametrize("is_file", [False, True])
def test_nanoseconds_fail_only_where_they_are_used(tmp_path, is_file):
    table = pa.table({"at": pa.array([1, 2], pa.timestamp("ns")), "item": ["a", "b"], "id": [1, 1]})
    data = write_parquet(tmp_path / "x.parquet", table) if is_file else table
    assert read_source(data, basket_col="id", item_col="item").basket_multiset == build_basket_multiset("ab")
    with pytest.raises(InputError, match="digits below a microsecond"):
        read_source(data, basket_col="at", item_col="item")


@pytest.mark.parametrize(
    ("path", "format_name"), [("table:a.b", None), ("viewfs://a/b", None), (".", "hudi")]
)
def test_inputs_that_only_spark_reads(path, format_name):
    with pytest.raises(UnsupportedByEngineError, match="engine='spark'"):
        open_reader(path, InputOptions(format=format_name))


def test_label_col_selects_a_column_of_labels(tmp_path):
    (tmp_path / "products.csv").write_text("aisle,item,name\n7,a,tea\n8,b,jam\n")
    options = {"basket_col": "order", "item_col": "item", "labels": tmp_path / "products.csv"}
    labels = load_side_tables(open_reader, Options(**options, label_col="Name")).labels
    assert labels.to_pydict() == {"item": ["a", "b"], "name": ["tea", "jam"]}
    assert read_source(LINES, **options, label_col="Name").basket_multiset == build_basket_multiset(*BASKETS)
    with pytest.raises(InputError, match="set label_col"):
        load_side_tables(open_reader, Options(**options))
    with pytest.raises(OptionError, match="Did you mean 'name'"):
        load_side_tables(open_reader, Options(**options, label_col="nme"))


@pytest.mark.parametrize("header", ["", "item,parent\n"])
@pytest.mark.parametrize(
    "text",
    ["tea,drinks\njam,spreads\nmilk,drinks\n", "tea,hot\njam,spreads\ntea,drinks\n", "1,a\n2,b\n3,c\n"],
)
def test_a_hierarchy_without_a_header_keeps_its_first_row(tmp_path, header, text):
    (tmp_path / "hierarchy.csv").write_text(header + text)
    table = load_side_tables(open_reader, Options(hierarchy=tmp_path / "hierarchy.csv")).hierarchy
    assert [",".join(row.values()) for row in table.to_pylist()] == text.split()
