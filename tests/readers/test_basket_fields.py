"""Baskets that are stored in one string field."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armining
from armining.errors import InputError
from armining.transactions.basket_fields import split_basket_fields
from tests.readers.source_contents import build_basket_multiset, read_source

ITEMS = st.text("ab ,;'\"\\[]{}()é奶😀\n", min_size=1, max_size=5).filter(lambda item: item == item.strip())
WRITERS = [
    repr,
    json.dumps,
    lambda basket: json.dumps(basket, ensure_ascii=False, separators=(",", ":")),
    lambda basket: json.dumps(basket, indent=1),
    lambda basket: repr(tuple(basket)),
    lambda basket: repr(set(basket)),
    lambda basket: repr(frozenset(basket)),
    lambda basket: str(np.array(basket, object)),
    lambda basket: repr(list(np.array(basket))),
]


@given(st.lists(st.tuples(st.lists(ITEMS, max_size=4), st.sampled_from(WRITERS)), max_size=6))
def test_list_literals_round_trip(rows):
    fields = pa.array([write(basket) for basket, write in rows], pa.string())
    baskets = split_basket_fields(fields, ",", "items").to_pylist()
    assert list(map(set, baskets)) == [set(basket) for basket, _ in rows]


@pytest.mark.parametrize("is_encoded", [False, True])
def test_literals_and_joined_items_in_one_column(is_encoded):
    expected = {
        "[1, 2]": ["1", "2"],
        " a ;; b c ;": ["a", "b c"],
        "[10  2]": ["10", "2"],
        None: None,
        '["a", null]': ["a", None],
        "None;null": ["None", "null"],
        "[whole milk, ben's (1l)]": ["whole milk", "ben's (1l)"],
        '{a,"b,c"}': ["a", "b,c"],
        "[a;b]": ["a", "b"],
        "[sale] tea;milk [1l]": ["[sale] tea", "milk [1l]"],
        "": [],
        "[]": [],
    }
    fields = pa.array(expected.keys())
    baskets = split_basket_fields(fields.dictionary_encode() if is_encoded else fields, ";", "items")
    assert baskets.to_pylist() == list(expected.values())


@pytest.mark.parametrize(
    "field",
    ["['a', 'b", '[["a"], ["b"]]', '{"a": 1}', "[('a', 1)]", "['a' ... 'z']", "[1 ... 9]", "[1, 2, ...]"],
)
def test_nested_or_truncated_literal_is_refused(field):
    with pytest.raises(InputError, match="The column 'items' has"):
        split_basket_fields(pa.array(["['a']", field]), ",", "items")


def test_string_columns_give_equal_baskets_on_both_engines(engine, tmp_path):
    spark = getattr(engine, "spark", None)
    frame = pd.DataFrame({"id": range(5), "items": ["a; b", "['a']", None, "", "b;c"]})
    frame.to_parquet(tmp_path / "data.parquet")
    for data in [
        frame,
        tmp_path / "data.parquet",
        *([spark.createDataFrame(pa.table(frame))] if spark else []),
    ]:
        result = read_source(data, spark, items_col="items", item_separator=";")
        assert result.basket_multiset == build_basket_multiset("ab", "a", "", "bc")
        assert result.dropped_counts == {"null baskets": 1}


def test_model_applies_to_baskets_in_strings(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("id,items\n1,a|b\n2,a|b|c\n3,a\n")
    model = armining.mine(path, min_count=2, engine="local")
    model.save_recommendations(path, tmp_path / "output", k=1)
    rows = pd.read_parquet(list((tmp_path / "output").rglob("*.parquet"))).set_index("items")[
        "recommendations"
    ]
    assert [recommendation["item"] for recommendation in rows["a"]] == ["b"]


def test_simple_and_irregular_literals_in_one_column():
    fields = ["['a', 'b']", "['a,b', 'c']", "[]", "('a',)", "[a,(b)]", "a,b", None, "{1,-2}", "[',', 'a']"]
    assert split_basket_fields(pa.array(fields), ",", "items").to_pylist() == [
        *(["a", "b"], ["a,b", "c"], [], ["a"], ["a", "(b)"], ["a", "b"], None, ["1", "-2"], [",", "a"])
    ]
