from unittest import mock

import chispa
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import ArminingError, InputError, OptionError, OutputError, limits
from armining.execution.resources import open_temporary_scope
from armining.options.comparison_options import ComparisonOptions
from armining.pipeline.backend import LocalBackend
from armining.pipeline.comparison import compare_inputs
from tests.pickling_engine import PicklingEngine
from tests.rules.change_oracle import assert_changes_match, index_changes

BASELINE = [["a", "b"]] * 60 + [["c", "d"]] * 60 + [["c"]] * 50 + [["e", "f"]] * 100 + [["g", "h"]] * 10
CURRENT = [["x", "y"]] * 60 + [["c", "d"]] * 110 + [["e", "f"]] * 55 + [["e"]] * 50 + [["g", "h"]] * 9
THRESHOLDS = {"min_count": 10, "min_confidence": 0.5}

repeated_baskets = st.lists(
    st.tuples(st.sampled_from([None, "north", "south"]), st.sets(st.integers(0, 4)), st.integers(1, 40)),
    min_size=1,
    max_size=8,
)


def compare_locally(baseline, current, **options):
    return armining.compare(baseline, current, engine="local", **options)


def get_statuses(comparison):
    rows = comparison.to_arrow().to_pylist()
    return {"".join(row["antecedent"] + row["consequent"]): row["status"] for row in rows}


def create_table(rows):
    schema = pa.schema({"shop": pa.string(), "items": pa.list_(pa.int64())})
    records = [{"shop": shop, "items": sorted(items)} for shop, items, count in rows for _ in range(count)]
    return pa.Table.from_pylist(records, schema)


@settings(max_examples=30)
@given(
    st.tuples(repeated_baskets, repeated_baskets),
    st.sampled_from([None, "shop"]),
    st.integers(1, 30),
    st.sampled_from([0, 0.5, 0.9]),
    st.sampled_from(["holm", "bonferroni", "bh", "none"]),
    st.sampled_from(
        [
            {"MAX_DRIVER_BYTES": 100, "MAX_COMPARED_RULES_PER_SHARD": 40},
            {"MAX_COMPARED_RULES_PER_SHARD": 10**6},
        ]
    ),
)
def test_changes_match_brute_force(inputs, group_col, min_count, min_confidence, correction, size_limits):
    tables = list(map(create_table, inputs))
    thresholds = {"min_count": min_count, "min_confidence": min_confidence, "correction": correction}
    options = ComparisonOptions(items_col="items", group_col=group_col, partitions=3, **thresholds)
    with open_temporary_scope(), mock.patch.multiple(limits, **size_limits):
        changes, summary = compare_inputs(LocalBackend(PicklingEngine()), tables, options)
        table = changes.to_arrow()
    baskets_by_group = {
        group: [[row["items"] for row in data.to_pylist() if row.get(group_col) == group] for data in tables]
        for group in (None, "north", "south")
    }
    assert_changes_match(table, summary, baskets_by_group, group_col, **thresholds)


def test_planted_changes_have_their_statuses():
    comparison = compare_locally(iter(BASELINE), iter(CURRENT), **THRESHOLDS)
    assert get_statuses(comparison) == {
        **dict.fromkeys(["xy", "yx"], "new"),
        **dict.fromkeys(["ab", "ba"], "gone"),
        "cd": "stronger",
        "ef": "weaker",
        **dict.fromkeys(["dc", "fe", "gh", "hg"], "stable"),  # g and h only crossed min_count
    }
    row = index_changes(comparison.to_arrow())[None, frozenset("c"), frozenset("d")]
    assert row["change_size"] == pytest.approx(110 - 110 * 60 / 110)
    assert comparison.to_pandas()["status"].tolist() == comparison.to_arrow()["status"].to_pylist()


@pytest.mark.parametrize(("fraction", "min_support"), [(0.5, 0.005), (0.1, 0.01), (0.03, 0.025)])
def test_random_splits_hold_the_significance_level(fraction, min_support):
    generator = np.random.default_rng(0)
    activity = generator.gamma(2, 0.5, (4000, 1))  # it correlates all items
    is_present = generator.random((4000, 60)) < activity * 0.4 / np.arange(1, 61) ** 0.7
    offsets = np.append(0, is_present.sum(axis=1).cumsum()).astype(np.int32)
    table = pa.table({"items": pa.ListArray.from_arrays(offsets, np.nonzero(is_present)[1])})
    false_alarm_count = 0
    for _ in range(40):
        in_current = generator.permutation(4000) < fraction * 4000
        inputs = table.filter(~in_current), table.filter(in_current)
        with compare_locally(*inputs, min_support=min_support, max_length=4, threads=1) as comparison:
            assert comparison.summary["rules"]
            false_alarm_count += (
                comparison.summary["comparison"]["statuses"]["stable"] < comparison.summary["rules"]
            )
    assert false_alarm_count <= 2


def test_each_predicate_is_combined_with_where(tmp_path):
    weeks = [1] * len(BASELINE) + [2] * len(CURRENT) + [3] * 50
    pq.write_table(
        pa.table({"week": weeks, "items": BASELINE + CURRENT + [["z"]] * 50}), tmp_path / "a.parquet"
    )
    predicates = {
        "where": "week = 1 OR week = 2 -- open",
        "baseline_where": "week < 2",
        "current_where": "week >= 2",
    }
    comparison = compare_locally(*[tmp_path / "a.parquet"] * 2, **predicates, **THRESHOLDS)
    assert_changes_match(comparison.to_arrow(), comparison.summary, {None: (BASELINE, CURRENT)}, **THRESHOLDS)


def test_current_input_gets_the_baseline_intervals():
    baseline = pa.table({"age": range(100), "plan": ["basic"] * 50 + ["plus"] * 50})
    current = pa.table({"plan": ["plus"] * 100, "age": range(40, 140)})
    options = {"layout": "table", "bins": 2, "min_count": 20}
    rows = compare_locally(baseline, current, consequent="plan=plus", **options).to_arrow().to_pylist()
    counts = {
        row["antecedent"][0]: (row["baseline_antecedent_count"], row["current_antecedent_count"])
        for row in rows
    }
    assert counts == {"age=[49,99]": (51, 51), "age=(99,inf)": (0, 40)}


def test_templates_and_labels_may_name_an_item_of_one_input():
    labels = {"x": "Xylitol", "a": "Apple"}
    comparison = compare_locally(BASELINE, CURRENT, antecedent=["Xylitol", "a"], labels=labels, **THRESHOLDS)
    assert get_statuses(comparison) == {"xy": "new", "ab": "gone"}
    assert sorted(comparison.to_arrow()["antecedent_labels"].to_pylist()) == [["Apple"], ["Xylitol"]]
    with pytest.raises(OptionError, match="'q' covers no item"):
        compare_locally(BASELINE, CURRENT, antecedent=["x", "q"])


def test_categories_are_counted_in_both_inputs():
    hierarchy = pa.table({"item": ["a", "x", "b", "y"], "kind": ["left", "left", "right", "right"]})
    comparison = compare_locally(BASELINE, CURRENT, hierarchy=hierarchy, **THRESHOLDS)
    rows = index_changes(comparison.to_arrow())
    row = rows[None, frozenset(["kind=left"]), frozenset(["kind=right"])]
    assert (row["status"], row["baseline_support_count"], row["current_support_count"]) == ("stable", 60, 60)
    assert rows[None, frozenset(["kind=left"]), frozenset("y")]["status"] == "new"


def test_values_and_customers_are_summed_in_both_inputs():
    def create_input(baskets):
        records = [
            {"basket": index, "item": item, "price": price, "customer": index % 2}
            for index, basket in enumerate(baskets)
            for item, price in basket.items()
        ]
        return pa.Table.from_pylist(records)

    baseline = create_input([{"A": 5, "B": 3.2, "C": 12}, {"A": 4, "C": 4.2}, {"A": 3, "B": 10, "C": 14}])
    current = create_input([{"A": 1.0, "B": 2, "C": 4}, {"A": 8, "B": 16}])
    columns = {"basket_col": "basket", "item_col": "item", "value_expr": "price", "customer_col": "customer"}
    rows = index_changes(compare_locally(baseline, current, min_count=2, **columns).to_arrow())
    names = ("value", "antecedent_value", "consequent_value", "excess_value", "customer_count")
    row = rows[None, frozenset("AC"), frozenset("B")]
    assert [row[f"baseline_{name}"] for name in names] == [47.2, 34, 13.2, 0, 1]
    assert [row[f"current_{name}"] for name in names] == [7, 5, 2, 0, 1]
    row = rows[None, frozenset("B"), frozenset("A")]
    assert [row[f"current_{name}"] for name in names] == [27, 18, 9, 0, 2]


@pytest.mark.parametrize("options", [{"itemsets": "closed"}, {"itemsets": "maximal"}])
def test_a_rule_that_meets_the_thresholds_is_not_gone(options):
    comparison = compare_locally([["a", "b"]] * 60 + [["a"]] * 50, [["a", "b", "c"]] * 110, **options)
    assert get_statuses(comparison)["ab"] == "stronger"


def test_significance_selects_no_rules():
    comparison = compare_locally(BASELINE, CURRENT, top_k=1, significance=1e-300, measures=["jaccard"])
    assert get_statuses(comparison) == dict.fromkeys(["ef", "fe", "cd", "dc"], "stable")
    assert index_changes(comparison.to_arrow())[None, frozenset("c"), frozenset("d")]["current_jaccard"] == 1


def test_a_group_over_budget_has_only_the_other_inputs_rules():
    baseline = create_table([("north", {1, 2}, 50), ("south", {1, 2}, 50)])
    current = create_table([("north", {1, 2, 3, 4}, 50), ("south", {1, 2}, 50), ("west", {1, 2}, 50)])
    comparison = compare_locally(baseline, current, group_col="shop", max_rules=20, on_group_budget="skip")
    assert sorted(comparison.to_arrow()["shop"].to_pylist()) == ["north"] * 2 + ["south"] * 2 + ["west"] * 2
    assert comparison.summary["comparison"]["statuses"]["stable"] == 6
    assert [remark[:17] for remark in comparison.summary["remarks"]] == [
        "Only one input ha",
        "current: 1 group ",
    ]


def test_a_group_over_budget_in_both_inputs_has_no_rules():
    data = create_table([("north", {1, 2, 3, 4}, 50), ("south", {1, 2}, 50)])
    comparison = compare_locally(data, data, group_col="shop", max_rules=20, on_group_budget="skip")
    assert comparison.to_arrow()["shop"].to_pylist() == ["south"] * 2


@pytest.mark.parametrize(
    ("baseline", "current", "options", "message"),
    [
        (BASELINE, [[1, 2]], {}, "item type is string in the baseline, and int64 in the current"),
        ([], [[1, 2]], {}, "baseline input is empty"),
        (BASELINE, [], {}, "current input is empty"),
        (
            *[create_table([("north", {1}, 1)])] * 2,
            {"current_where": "shop = 'x'"},
            "current input is empty.*shop",
        ),
        (BASELINE, [["a"]], {"min_baskets": 2}, "current: .* min_baskets=2"),
        (pa.table({"a": [1], "b": [1]}), pa.table({"a": [1], "c": [1]}), {"layout": "table"}, "item columns"),
        (
            *(pa.table({"g": [group], "items": [[1]]}) for group in (1, "1")),
            {"group_col": "g"},
            "group_col type",
        ),
    ],
)
def test_incomparable_inputs_are_rejected(baseline, current, options, message):
    with pytest.raises(InputError, match=message):
        compare_locally(baseline, current, **options)


@pytest.mark.parametrize("options", [{"rules": False}, {"group_col": "Status"}, {"significance": None}])
def test_options_are_validated_before_reading(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        compare_locally("missing.csv", "missing.csv", **options)


def test_saved_comparison_loads_and_replaces_no_model(tmp_path):
    with compare_locally(BASELINE, CURRENT, **THRESHOLDS) as comparison:
        comparison.save(tmp_path / "changes")
        expected = index_changes(comparison.to_arrow())
        armining.mine(BASELINE, engine="local").save(tmp_path / "model")
        with pytest.raises(OutputError, match="contains a model"):
            comparison.save(tmp_path / "model", overwrite=True)
    with pytest.raises(ArminingError, match="released"):
        comparison.to_arrow()
    loaded = armining.load(tmp_path / "changes", engine="local")
    loaded.save(tmp_path / "changes", overwrite=True)
    assert index_changes(loaded.to_arrow()) == expected


def test_spark_compares_and_publishes_to_tables(spark):
    dataframe = spark.createDataFrame([(basket,) for basket in CURRENT], "items array<string>")
    target = "table:default.comparison_test"
    with armining.compare(BASELINE, dataframe, **THRESHOLDS) as comparison:
        assert comparison.summary["engine"] == "spark"
        assert_changes_match(
            comparison.to_arrow(), comparison.summary, {None: (BASELINE, CURRENT)}, **THRESHOLDS
        )
        for day in (2, 1):
            comparison.save(target, output_partition=f"day={day}")
        loaded = armining.load(target, "latest")
        assert loaded.summary["options"]["output_partition"] == "day=1"
        chispa.assert_df_equality(
            loaded.changes, comparison.changes, ignore_row_order=True, ignore_nullable=True
        )
    assert spark.table("default.comparison_test_changes").where("status = 'new'").count() == 4
