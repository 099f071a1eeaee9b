import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

from armining import limits
from armining.errors import InputError
from armining.options.declarations import InputOptions
from armining.readers import parquet_reader
from armining.readers.files.discovery import discover_files, resolve_input_location
from armining.readers.files.input_streams import verify_file_unchanged
from armining.transactions import record_batches
from tests.readers.source_contents import build_basket_multiset, create_reader_factory, read_source


def write_parquet(path, baskets, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        baskets if isinstance(baskets, pa.Table) else pa.table({"items": baskets}), path, **settings
    )
    return path


def test_a_directory_is_read_recursively_without_hidden_and_empty_files(tmp_path):
    write_parquet(tmp_path / "a%20b.parquet", [["a"]])
    write_parquet(tmp_path / "deep/er/b.parquet", [["b"]])
    write_parquet(tmp_path / "_temporary/c.parquet", [["c"]])
    for name, content in [("_SUCCESS", ""), ("_metadata", "x"), (".a.crc", "x"), ("empty", "")]:
        (tmp_path / name).write_text(content)
    result = read_source(tmp_path)
    assert (result.basket_multiset, result.source.read_route) == (build_basket_multiset("a", "b"), "direct")


def test_a_path_that_exists_is_not_a_glob(tmp_path):
    for name in ("x[1]", "x1", "x2", "x3"):
        write_parquet(tmp_path / name, [[name]])
    assert read_source(tmp_path / "x[1]").basket_multiset == build_basket_multiset(["x[1]"])
    assert (
        read_source(tmp_path / "x[12]").basket_multiset
        == read_source(tmp_path / "x{1,2}").basket_multiset
        == build_basket_multiset(["x1"], ["x2"])
    )


@pytest.mark.parametrize(
    "data_type",
    [
        pa.list_(pa.string()),
        pa.large_list(pa.large_string()),
        pa.list_(pa.dictionary(pa.int32(), pa.string())),
        pa.list_(pa.binary()),
    ],
)
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_row_groups_of_any_size_and_encoding(tmp_path, monkeypatch, data_type, use_dictionary):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1)
    monkeypatch.setattr(parquet_reader, "TARGET_BLOCK_ITEM_COUNT", 6)
    monkeypatch.setattr(record_batches, "TARGET_BLOCK_ITEM_COUNT", 20)
    baskets = pa.array(
        [[f"i{n % 7}", f"i{n % 5}", None][: n % 4] if n % 9 else None for n in range(50)], data_type
    )
    path = write_parquet(tmp_path / "data", baskets, row_group_size=11, use_dictionary=use_dictionary)
    expected = [frozenset(basket) - {None} for basket in baskets.to_pylist() if basket is not None]
    assert [items for _, items in read_source(path).rows] == expected


def test_a_dotted_name_is_not_a_field_of_a_struct(tmp_path):
    table = pa.table(
        {"order": [{"id": 1, "x": 0}, {"id": 2, "x": 0}], "order.id": [5, 5], "item": ["a", "b"]}
    )
    assert read_source(
        write_parquet(tmp_path / "data", table), basket_col="order.id", item_col="item"
    ).basket_multiset == build_basket_multiset("ab")


def test_the_stored_pandas_index_contains_no_items(tmp_path):
    table = pd.DataFrame({"a": [True, False], "b": pd.Categorical(["yes", "yes"])}, index=[10, 30])
    table.to_parquet(tmp_path / "data.parquet")
    assert read_source(tmp_path).basket_multiset == build_basket_multiset("ab", "b")


requires_footers = pytest.mark.skipif(
    "ARMINING_TEST_CONNECT" in os.environ, reason="a Connect client cannot open the files' footers"
)


@requires_footers
@pytest.mark.parametrize(("zone", "as_int96"), [(None, False), ("Asia/Tokyo", False), ("UTC", True)])
def test_nanosecond_timestamps_are_read_as_microseconds(spark, tmp_path, zone, as_int96):
    micros = pa.array([1_700_000_000_123_456, -1, None], pa.timestamp("us", zone))
    for name, at in (("micros", micros), ("nanos", micros.cast(pa.timestamp("ns", zone)))):
        table = pa.table({"the.time": at, "items": [["a"], ["b"], ["c"]]})
        write_parquet(
            tmp_path / name / "day=1" / "x.parquet",
            table,
            use_deprecated_int96_timestamps=as_int96 and name == "nanos",
        )
    actual = create_reader_factory(spark)(tmp_path / "nanos", InputOptions()).to_dataframe(None)
    assert_df_equality(actual, spark.read.parquet(str(tmp_path / "micros")))
    assert read_source(
        tmp_path / "nanos", spark, where="`the.time` > '2000-01-01'"
    ).basket_multiset == build_basket_multiset("a")
    assert spark.conf.get("spark.sql.legacy.parquet.nanosAsLong") == "false"


@requires_footers
def test_nanoseconds_are_never_rounded(spark, tmp_path):
    write_parquet(
        tmp_path / "x.parquet",
        pa.table({"at": pa.array([1, 2], pa.timestamp("ns")), "item": ["a", "b"], "id": [1, 1]}),
    )
    assert read_source(
        tmp_path, spark, basket_col="id", item_col="item", where="id > 0"
    ).basket_multiset == build_basket_multiset("ab")
    with pytest.raises(InputError, match="digits below a microsecond"):
        read_source(tmp_path, spark, basket_col="at", item_col="item")


def test_a_type_that_spark_lacks_is_named(spark, tmp_path):
    write_parquet(tmp_path / "x.parquet", pa.table({"items": [["a"]], "weight": np.ones(1, np.float16)}))
    with pytest.raises(InputError, match=r"FLOAT16.*save the files without the column"):
        read_source(tmp_path, spark, where="true")


def test_splits_are_assigned_evenly_and_in_order():
    assert record_batches.assign_splits_to_tasks("abcdef", [30 << 20, *[6 << 20] * 5], 2) == [
        ["a"],
        list("bcdef"),
    ]
    assert record_batches.assign_splits_to_tasks("ab", [1000, 1000], 8) == [["a", "b"]]


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:4] + bytes(60) + data[64:]])
def test_a_damaged_file_is_named(tmp_path, damage):
    write_parquet(tmp_path / "good.parquet", [["a"]])
    path = write_parquet(tmp_path / "damaged.parquet", [["a", "b"]] * 50)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"Cannot read .*damaged\.parquet"):
        read_source(tmp_path)


def test_a_missing_file_error_suggests_a_similar_name(tmp_path):
    write_parquet(tmp_path / "baskets.parquet", [["a"]])
    with pytest.raises(InputError, match=r"basket\.parquet does not exist\. Did you mean 'baskets\.parquet'"):
        read_source(tmp_path / "basket.parquet")


@pytest.mark.parametrize("change", [lambda path: os.utime(path, (1, 1)), os.remove])
def test_a_file_that_changes_after_it_was_listed(tmp_path, change):
    path = write_parquet(tmp_path / "data.parquet", [["a"]])
    [file] = discover_files(*resolve_input_location(str(path))).files
    change(path)
    with pytest.raises(InputError, match=r"data\.parquet changed or vanished"):
        verify_file_unchanged(file)


def test_an_empty_or_mixed_format_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no data"):
        read_source(tmp_path)
    write_parquet(tmp_path / "a.parquet", [["a"]])
    (tmp_path / "README.md").write_text("Baskets")
    with pytest.raises(InputError, match=r"several formats.*README\.md"):
        read_source(tmp_path)


@pytest.mark.parametrize("pattern", ["", "sales", "sales/day=1", "sales/day=1/a.parquet", "*/*/*.parquet"])
@pytest.mark.parametrize(
    ("table_format", "marker"),
    [
        ("delta", "_delta_log/0.json"),
        ("hudi", ".hoodie/hoodie.properties"),
        ("iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_files_of_a_table_format_are_not_read_as_parquet(tmp_path, pattern, table_format, marker):
    write_parquet(tmp_path / "sales/day=1/a.parquet", [["a"]])
    write_parquet(tmp_path / "sales" / marker, [["a"]])
    with pytest.raises(InputError, match=f"sales is a {table_format.title()} table"):
        read_source(tmp_path / pattern, format="parquet")
