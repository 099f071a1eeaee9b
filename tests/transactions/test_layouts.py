from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from armining.errors import InputError, OptionError
from tests.readers.source_contents import build_basket_multiset, read_source

ITEM_TYPES = [
    ["a,b", "{", "", "NA", "null", "007", "7", "奶", " a "],
    [2**62, 2**62 + 1, -1],
    [date(1500, 1, 1), date(2027, 1, 2)],
    [Decimal("1.10"), Decimal("22.25")],
    [b"\x00", b"\xff", b""],
    [datetime(2027, 1, 2, 3, tzinfo=UTC), datetime(2027, 1, 2, 4, tzinfo=UTC)],
]


def test_null_baskets_are_dropped_and_empty_ones_count():
    result = read_source([["a", None], None, [], ["a", "a"]])
    assert result.basket_multiset == build_basket_multiset("a", "", "a")
    assert result.dropped_counts == {"null baskets": 1, "null items": 1}


@pytest.mark.parametrize("items", ITEM_TYPES)
def test_items_keep_their_type_and_value(items):
    as_arrays = read_source([items, items[:1]])
    as_long = read_source({"key": [1] * len(items) + [2], "item": items + items[:1]}, basket_col="key")
    assert as_arrays.basket_multiset == as_long.basket_multiset == build_basket_multiset(items, items[:1])
    assert as_arrays.source.item_type == as_long.source.item_type == pa.array(items).type


def test_struct_items():
    result = read_source([[{"id": 1, "size": "S"}, {"id": 1, "size": None}], [{"id": 1, "size": "S"}, None]])
    assert result.basket_multiset == build_basket_multiset([(1, "S"), (1, None)], [(1, "S")])


@pytest.mark.parametrize(("baskets", "basket_count"), [([], 0), ([[], []], 2), ([[None], None], 1)])
def test_item_type_defaults_to_string(baskets, basket_count):
    result = read_source(baskets)
    assert (len(result.rows), result.source.item_type) == (basket_count, pa.string())


def test_baskets_may_be_any_python_collection():
    assert read_source([{"a", "b"}, ("a",), np.array(["c"])]).basket_multiset == build_basket_multiset(
        "ab", "a", "c"
    )
    assert read_source(pd.Series([["a"], ["b"]])).basket_multiset == build_basket_multiset("a", "b")
    assert read_source(
        pa.table({"x": [["a"], ["b"], ["c"]]}).slice(1)
    ).basket_multiset == build_basket_multiset("b", "c")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["milk", "bread"], "list of baskets"),
        ([[1, "a"]], "one type"),
        (7, "of type int"),
        ([[[1]]], "cannot use"),
        ("", "empty string"),
    ],
)
def test_invalid_basket_data_is_rejected(data, message):
    with pytest.raises(InputError, match=message):
        read_source(data)


def test_a_basket_may_be_a_frozen_set():
    assert read_source([frozenset("ab"), {"a"}]).basket_multiset == build_basket_multiset("ab", "a")


def test_null_padded_rows_are_baskets():
    table = pd.DataFrame({"Item 1": ["a", "b", None], "Item 2": ["b", None, None], "Item 3": [np.nan] * 3})
    assert read_source(table).basket_multiset == build_basket_multiset("ab", "b", "")


def test_null_padded_integer_items_keep_their_type():
    result = read_source(pd.DataFrame([[1, 2], [3, None]]).convert_dtypes(), layout="baskets")
    assert (result.basket_multiset, result.source.item_type) == (
        build_basket_multiset([1, 2], [3]),
        pa.int64(),
    )


def test_one_hot_accepts_booleans_numbers_and_strings():
    table = {
        "a": [True, False, None],
        "b": [2, 0, -1],
        "c": [0.5, float("nan"), 0.0],
        "d": ["No", " YES", "1.0"],
    }
    assert read_source(table, layout="one-hot").basket_multiset == build_basket_multiset("abc", "d", "d")


def test_one_hot_from_sparse_pandas_ignores_the_index():
    table = pd.DataFrame({"a": [True, False], "b": [True, True]}, pd.Index([7, 8], name="order"))
    result = read_source(table.astype(pd.SparseDtype(bool, False)))
    assert result.basket_multiset == build_basket_multiset("ab", "b")
    assert "'order'" in result.source.remarks[-1]


def test_invalid_one_hot_literal_error_names_its_column():
    with pytest.raises(InputError, match=r"'b' has 'maybe'.*ignore_cols"):
        read_source({"a": ["yes", "no"], "b": ["no", "maybe"]}, layout="one-hot")


def test_a_table_counts_the_nulls_of_each_column():
    result = read_source(
        {"id": [1, 2], "x": ["u", None], "y": [None, None]}, layout="table", ignore_cols="ID"
    )
    assert result.dropped_counts == {"nulls in x": 1, "nulls in y": 2}
    assert result.source.schema.names == ["x", "y"]
    assert [len(items) for _, items in result.rows] == [1, 0]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"items": [["a"], ["a"], ["a"]]}, {}),
        ({"key": [1, 1, 2], "item": ["a", "a", "a"]}, {"basket_col": "key"}),
        ({"field": ["a", "a", "a"]}, {"layout": "baskets"}),
        ({"a": [True, True, True]}, {"layout": "one-hot"}),
        ({"a": ["u", "u", "u"]}, {"layout": "table"}),
    ],
)
def test_every_layout_supports_groups_including_null(columns, options):
    result = read_source({"shop": ["x", None, None], **columns}, group_col="SHOP", **options)
    assert Counter((group, len(items)) for group, items in result.rows) == {("x", 1): 1, (None, 1): 2}


def test_column_names_resolve_without_quotes_in_any_letter_case():
    table = {"order.id": [1, 1], "item name": ["a", "b"], "count": [1, 1]}
    result = read_source(table, basket_col="ORDER.ID", item_col="Item Name", group_col="count")
    assert result.rows == [(1, frozenset("ab"))]
    assert result.source.inferred_options == {
        "layout": "long",
        "basket_col": ["order.id"],
        "item_col": "item name",
    }


def test_unknown_column_error_suggests_the_nearest_name():
    with pytest.raises(OptionError, match=r"item_col='prodcut'.*Did you mean 'product'"):
        read_source({"order": [1], "product": ["a"]}, basket_col="order", item_col="prodcut")
