import random

import pytest

from armining.errors import OptionError
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.suggested_commands import get_suggested_options


@pytest.mark.parametrize(
    ("data", "layout"),
    [
        ({"id": [1], "things": [["a"]]}, "arrays"),
        ({"a": [True], "b": [False]}, "one-hot"),
        ({"a": [0, 1], "b": ["yes", "no"]}, "one-hot"),
        ({"V1": ["a", "b"], "V2": ["b", None]}, "baskets"),
        ({"item1": ["a", "b"], "item2": ["b", "c"]}, "baskets"),
        ({"sex": ["f", "m"] * 50, "age": ["old", "young"] * 50, "deck": ["a", "b", "c", "d"] * 25}, "table"),
    ],
)
def test_unambiguous_layout_is_inferred(data, layout):
    assert read_source(data).source.inferred_options["layout"] == layout


def create_census(**extra_columns):
    generator = random.Random(0)
    categories = {name: [f"{name} {n}" for n in range(20)] for name in ("job", "country", "school", "family")}
    table = {name: generator.choices(values, k=200) for name, values in categories.items()}
    return {"age": generator.choices(range(18, 90), k=200), **table, **extra_columns}


def test_categories_beside_measurements_are_a_table():
    assert read_source(create_census()).source.layout == "table"


@pytest.mark.parametrize(
    "extra_columns",
    [
        {"bon": [row // 3 for row in range(200)]},
        {"CustomerID": [row % 70 for row in range(200)]},
        {"name": [f"n{row % 70}" for row in range(200)]},
        dict.fromkeys(("job", "country", "school", "family"), create_census()["job"]),
    ],
)
def test_categories_beside_possible_key_or_item_are_ambiguous(extra_columns):
    assert {"layout": "table"} in get_suggested_options(create_census(**extra_columns))


@pytest.mark.parametrize(
    "options",
    [{"consequent": "Income=*"}, {"drop": {"contains": "age=3"}}, {"bins": 2}, {"binning": "width"}],
)
def test_table_only_option_selects_table_layout(options):
    data = {"age": [3, 4], "income": ["low", "high"]}
    assert get_suggested_options(data, consequent="kind=*")
    assert read_source(data, **options).source.layout == "table"


def test_every_suggestion_runs():
    data = {"day": ["mon", "mon", "tue"], "product": ["a", "b", "a"], "order no": ["o1", "o1", "o2"]}
    suggestions = get_suggested_options(data)
    assert suggestions[0] == {"basket_col": "order no", "item_col": "product"}
    assert [read_source(data, **options).source.layout for options in suggestions] == [
        "long",
        "table",
        "baskets",
    ]


def test_each_array_column_is_suggested():
    assert get_suggested_options({"a": [[1]], "b": [[2]]}) == [{"items_col": "a"}, {"items_col": "b"}]


def test_second_of_two_columns_is_item_or_key():
    data = {"x": [1, 1], "y": ["a", "b"]}
    assert (
        read_source(data, basket_col="x").basket_multiset
        == read_source(data, item_col="y").basket_multiset
        == build_basket_multiset("ab")
    )
    assert get_suggested_options(data, layout="long") == [
        {"layout": "long", "basket_col": "x", "item_col": "y"}
    ]


def test_numeric_column_beside_text_items_is_ambiguous():
    data = {"size": [2, 1], "first": ["a", "b"], "second": ["b", None]}
    assert get_suggested_options(data, layout="baskets") == [
        {"layout": "baskets", "ignore_cols": ["size"]},
        {"layout": "baskets", "ignore_cols": []},
    ]
    assert read_source(data, layout="baskets", ignore_cols="size").basket_multiset == build_basket_multiset(
        "ab", "b"
    )
    assert read_source(data, layout="baskets", columns=list(data)).basket_multiset == build_basket_multiset(
        "2ab", "1b"
    )


def test_key_beside_one_hot_columns_is_not_a_quantity():
    data = {"id": [5, 6, 7], "a": [1, 0, 1], "b": [0, 0, 3], "c": [0, 1, 0]}
    assert get_suggested_options(data, layout="one-hot") == [
        {"layout": "one-hot", "ignore_cols": ["id"]},
        {"layout": "one-hot", "ignore_cols": []},
    ]
    assert get_suggested_options({"TID": [1, 2], "a": [1, 0]}, layout="one-hot")[0]["ignore_cols"] == ["TID"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basket_col": "a", "item_col": "A"}, "two different columns"),
        ({"layout": "table", "ignore_cols": ["a", "b"]}, "No column remains"),
        ({"layout": "table", "label_col": "b"}, "label beside each item"),
    ],
)
def test_invalid_column_roles_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        read_source({"a": [1], "b": [2]}, **options)
