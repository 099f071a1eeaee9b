import datetime
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining.errors import OptionError
from tests.rules.recommendation_oracle import (
    HIERARCHY,
    PARENTS,
    add_ancestors,
    compute_expected_recommendations,
    create_basket_table,
    generate_grouped_baskets,
    rank_popular_items,
)

SHOP = [["a", "b"], ["a", "b"], ["a", "c"], ["d"]]
LABELS = {"a": "Apple", "d": "Date"}


def to_entries(recommendations):
    """Return `recommendations` in the form of a batch result."""
    return [
        entry._asdict() | {"antecedent": entry.antecedent and list(entry.antecedent)}
        for entry in recommendations
    ]


def recommend_in_batch(model, data, **options):
    rows = model.recommend_to_arrow(data, **options)["recommendations"].to_pylist()
    return [[{"label": None} | entry for entry in row] for row in rows]


def list_items(recommendations):
    return [entry.item for entry in recommendations]


@pytest.fixture(scope="module")
def recommender():
    return armining.mine(SHOP, min_count=1, min_confidence=0.3).to_recommender()


@settings(max_examples=80)
@given(
    training_rows=generate_grouped_baskets("abcdef", ["g", "h", None], 20),
    input_rows=generate_grouped_baskets("abcdez", ["g", "h", "unknown", None], 10),
    is_grouped=st.booleans(),
    has_hierarchy=st.booleans(),
    min_count=st.sampled_from([1, 3]),
    k=st.sampled_from([1, 3, 10**12]),
    by=st.sampled_from(["confidence", "lift", "support_count"]),
    fallback=st.sampled_from([None, "popular"]),
    include_categories=st.booleans(),
    excluded=st.lists(st.sampled_from("abz"), max_size=1),
)
def test_recommender_and_batch_equal_brute_force(
    training_rows,
    input_rows,
    is_grouped,
    has_hierarchy,
    min_count,
    k,
    by,
    fallback,
    include_categories,
    excluded,
):
    training_rows = [("g", "abcdef"), *training_rows]
    model = armining.mine(
        create_basket_table(training_rows, is_grouped),
        group_col="shop" if is_grouped else None,
        hierarchy=HIERARCHY if has_hierarchy else None,
        labels=LABELS,
        min_count=min_count,
        min_confidence=0.4,
    )
    rules, expected = model.to_arrow().to_pylist(), []
    for group, basket in input_rows:
        group_baskets = [items for shop, items in training_rows if shop == group or not is_grouped]
        entries = compute_expected_recommendations(
            [rule for rule in rules if rule.get("shop", group) == group],
            add_ancestors(basket, has_hierarchy),
            k,
            by,
            [*excluded, *([] if include_categories else PARENTS.values())],
            rank_popular_items(group_baskets, has_hierarchy, min_count) if fallback else [],
        )
        expected.append([entry | {"label": LABELS.get(entry["item"])} for entry in entries])
    options = {
        "by": by,
        "fallback": fallback,
        "include_categories": include_categories,
        "exclude_items": excluded,
    }
    recommender = model.to_recommender(**options)
    assert expected == [
        to_entries(recommender.recommend(basket, k, group if is_grouped else None))
        for group, basket in input_rows
    ]
    assert expected == recommend_in_batch(model, create_basket_table(input_rows, is_grouped), k=k, **options)


@pytest.mark.parametrize(
    "ages",
    [
        [20, 25, 29, 40, 95, -1, None],
        [19.999, 25.0, 30.5, 40.0, float("nan"), float("inf")],
        ["25", "31.5", "old", "nan"],
        [Decimal("24.999999999999999999"), Decimal(25)],
        list(np.array([24.9, 35], np.float32)),
    ],
)
def test_table_rows_agree_with_the_batch(ages):
    people = {"age": [20, 25, 31, 36, 40], "cars": [0, 0, 2, 2, 2], "town": [*"xxxyy"], "pet": [True] * 5}
    options = {"bins": {"age": [20, 25, 30, 35, 40]}, "merge_intervals": 0.6}
    model = armining.mine(people, layout="table", min_count=1, **options)
    columns = {"Age": ages, "id": range(len(ages))}
    for extra_columns in ({}, {"cars": 2.0}, {"town": "x", "pet": True}):
        table = pa.table(columns | {name: [value] * len(ages) for name, value in extra_columns.items()})
        actual = [model.to_recommender().recommend({"Age": age, "id": 1} | extra_columns, 20) for age in ages]
        assert list(map(to_entries, actual)) == recommend_in_batch(model, table, k=20)
        assert any(actual)


def test_attributes_match_antecedents_and_are_not_recommended():
    rows = {"items": [["tea", "jam"], ["tea", "jam"], ["tea", "gum"], ["tea", "gum"]], "age": [70, 80, 8, 9]}
    model = armining.mine(rows, attribute_cols="age", bins={"age": [0, 50, 100]}, min_confidence=0.9)
    recommender = model.to_recommender(fallback="popular")
    assert list_items(recommender.recommend(["tea"], attributes={"age": 65})) == ["jam", "gum"]
    assert list_items(recommender.recommend(["tea", "age=[0,50)"])) == ["gum", "jam"]
    assert list_items(model.to_recommender().recommend(["gum"])) == ["tea"]
    assert list_items(model.to_recommender(include_categories=True).recommend(["gum"])) == [
        "age=[0,50)",
        "tea",
    ]
    assert recommend_in_batch(model, {"items": [["tea"]], "age": [65]}, fallback="popular") == [
        to_entries(recommender.recommend(["tea"], attributes={"age": 65}))
    ]


def test_rank_by_a_value_column():
    rows = {"items": [["a", "b"], ["a", "b"], ["a", "c"]], "prices": [[1, 1], [1, 1], [1, 50]]}
    model = armining.mine(rows, items_col="items", value_expr="prices", min_confidence=0.1)
    assert list_items(model.to_recommender().recommend(["a"])) == ["b", "c"]
    assert list_items(model.to_recommender("consequent_value").recommend(["a"])) == ["c", "b"]


@pytest.mark.parametrize(
    ("first", "second", "equivalents"),
    [
        (7, 8, ["7", 7.0, np.int32(7), Decimal(7)]),
        ("7", "8", [7, np.str_("7")]),
        (datetime.date(2027, 1, 2), datetime.date(2027, 1, 3), ["2027-01-02"]),
        (b"\x00", b"\x01", []),
        ({"id": 1, "size": "s"}, {"id": 1, "size": "m"}, [(1, "s"), {"size": "s", "id": 1}]),
    ],
)
def test_items_and_groups_are_cast_to_the_models_type(first, second, equivalents):
    recommender = armining.mine(
        pa.table({"items": [[first, second]], "shop": [3]}), group_col="shop"
    ).to_recommender()
    for item in (first, *equivalents):
        assert list_items(recommender.recommend([item, "unknown", None, 10**30], group="3")) == [second]
    assert recommender.recommend([first], group="unknown") == []


def test_any_collection_is_a_basket(recommender):
    baskets = [("a",), {"a"}, iter("a"), np.array(["a"]), pd.Series(["a"]), ["a"] * 10_000]
    assert [list_items(recommender.recommend(basket, np.int64(1))) for basket in baskets] == [["b"]] * 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a"], "basket is 'a', of type str: give a list"),
        ([None], "basket is None"),
        ([7], "basket is 7"),
        ([{"a": 0}], "of type dict"),
        ([pd.DataFrame({"a": [1]})], "of type DataFrame"),
        ([[["a"], ["b"]]], r"An item of basket is \['a'\], of type list: give a value of type string"),
        ([[("a", 1)]], "of type tuple"),
        ([["a"], "5"], "k='5'"),
        ([["a"], True], "k=True"),
    ],
)
def test_wrong_argument_types_are_rejected(recommender, arguments, message):
    with pytest.raises(TypeError, match=message) as raised:
        recommender.recommend(*arguments)
    assert isinstance(raised.value, OptionError)
    assert list_items(recommender.recommend(["a"])) == ["b", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 0}, "k=0"), ({"group": "g"}, "has no groups"), ({"attributes": {}}, "has no attribute_cols")],
)
def test_invalid_arguments_are_rejected(recommender, options, message):
    with pytest.raises(OptionError, match=message):
        recommender.recommend(["a"], **options)


def test_model_without_rules_is_rejected():
    with pytest.raises(OptionError, match="rules=False"):
        armining.mine(SHOP, rules=False).to_recommender()


def test_model_without_items_recommends_nothing():
    assert armining.mine(SHOP, min_count=9).to_recommender(fallback="popular").recommend(["a"]) == []


def test_missing_group_logs_a_warning(caplog):
    recommender = armining.mine({"items": [["a", "b"]], "shop": [1]}, group_col="shop").to_recommender()
    assert recommender.recommend(["a"]) == []
    assert "for each shop" in caplog.text


def test_recommender_is_immutable_and_picklable(recommender):
    with pytest.raises(AttributeError, match="immutable"):
        recommender.by = "lift"
    recommender.recommend(["a"]).clear()
    for copy in (recommender, pickle.loads(pickle.dumps(recommender))):
        assert copy.recommend(["a"], 1) == [("b", None, 2 / 3, 4 / 3, 2, ("a",))]


def test_concurrent_calls_equal_the_batch():
    baskets = np.random.default_rng(0).integers(15, size=(3000, 5)).tolist()
    model = armining.mine(baskets, min_count=10, min_confidence=0.1)
    recommender, switch_interval = model.to_recommender(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            actual = list(pool.map(recommender.recommend, baskets))
    finally:
        sys.setswitchinterval(switch_interval)
    assert list(map(to_entries, actual)) == recommend_in_batch(model, baskets)


def test_loaded_recommender_needs_neither_spark_nor_its_files(tmp_path):
    armining.mine(SHOP, min_count=1, labels=LABELS).save(tmp_path / "model", output_partition="day=1")
    program = """
import shutil, sys, armining
recommender = armining.load_recommender("model", fallback="popular", output_partition="day=1")
shutil.rmtree("model")
assert [entry.label for entry in recommender.recommend(["b"])] == ["Apple", None, "Date"]
assert "pyspark" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=300)
