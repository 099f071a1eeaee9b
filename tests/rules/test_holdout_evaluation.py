import math
from fractions import Fraction

import pytest
from chispa import assert_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import limits
from armining.errors import InputError
from armining.rules.holdout_evaluation import compute_holdout_measures
from armining.transactions.dataset import read_dataset
from tests.api.model_comparison import assert_tables_equal
from tests.rules.recommendation_oracle import (
    HIERARCHY,
    add_ancestors,
    create_grouped_source,
    generate_grouped_baskets,
    mine_rule_set,
)


def evaluate_rows(rule_set, options, holdout_rows):
    dataset = read_dataset(
        rule_set.encoding.encode_source(create_grouped_source(holdout_rows, options.group_col is not None))
    )
    return compute_holdout_measures(rule_set, options, dataset).to_arrow().to_pylist()


def compute_expected_row(rule, baskets):
    def count_baskets(items):
        return sum(set(items) <= basket for basket in baskets)

    def divide(numerator, denominator):
        return numerator / denominator if denominator else None

    n, a, c = len(baskets), count_baskets(rule["antecedent"]), count_baskets(rule["consequent"])
    both = count_baskets(rule["antecedent"] + rule["consequent"])
    columns = {
        "baskets": n,
        "support_count": both,
        "antecedent_count": a,
        "consequent_count": c,
        "support": divide(both, n),
        "confidence": divide(both, a),
        "lift": divide(both * n, a * c),
        "leverage": divide(both * n - a * c, n * n),
        "conviction": math.inf if both == a > 0 else divide(a * (n - c), n * (a - both)),
    }
    meets = both > 0 and Fraction(both, n) >= Fraction(1, 8) and 2 * both >= a and both * n >= a * c
    return rule | {f"holdout_{name}": value for name, value in columns.items()} | {"meets_thresholds": meets}


@settings(max_examples=60)
@given(
    training_rows=generate_grouped_baskets("abcde", ["g", None], 12),
    holdout_rows=generate_grouped_baskets("abcdz", ["g", "h", None], 14),
    group_col=st.sampled_from([None, "shop"]),
    hierarchy=st.sampled_from([None, HIERARCHY]),
    is_large=st.booleans(),
)
def test_evaluation_equals_brute_force(training_rows, holdout_rows, group_col, hierarchy, is_large):
    rule_set, options, rules = mine_rule_set(
        training_rows, min_support=0.125, min_lift=1, group_col=group_col, hierarchy=hierarchy
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MAX_DRIVER_BYTES", 0 if is_large else limits.MAX_DRIVER_BYTES)
        actual = evaluate_rows(rule_set, options, holdout_rows)
    expected = [
        compute_expected_row(
            rule,
            [
                add_ancestors(basket, hierarchy)
                for group, basket in holdout_rows
                if rule.get("shop", group) == group
            ],
        )
        for rule in rules
    ]
    assert sorted(actual, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("holdout_rows", [[], [(0, "z")], [(0, "a")], [(0, "ab")]])
def test_no_measure_is_nan(holdout_rows):
    rule_set, options, _ = mine_rule_set([(0, "ab")], measures=["all"])
    rows = evaluate_rows(rule_set, options, holdout_rows)
    assert "holdout_fisher_p" in rows[0]
    assert not any(value != value for row in rows for value in row.values())


@pytest.mark.parametrize(
    ("options", "other_count", "meets"),
    [
        ({"min_count": 2}, 3, True),
        ({"min_count": 2}, 4, False),
        ({"min_support": 0.9, "item_supports": {"b": 0.25}}, 3, True),
    ],
)
def test_minimum_count_is_applied_as_a_fraction(options, other_count, meets):
    rule_set, options, _ = mine_rule_set([(0, "ab")] * 2 + [(0, "c")] * 6, **options)
    rows = evaluate_rows(rule_set, options, [(0, "ab")] + [(0, "c")] * other_count)
    assert [row["meets_thresholds"] for row in rows] == [meets, meets]


@pytest.mark.parametrize(
    "options",
    [
        {"min_support": 0.9, "item_supports": {"b": 0.2}},
        {"min_support": 0.2, "item_supports": {"c": 0.9}},
        {"min_support": 0.24, "item_supports": {"b": 0.2}},
        {"min_support": 0.2, "item_supports": {"a": 0.24}},
        {"min_support": 0.1, "support_ratio": 0.8},
    ],
    ids=str,
)
def test_minimum_supports_are_not_rounded_to_the_models_counts(options):
    rule_set, options, _ = mine_rule_set([(0, "ab")] * 2 + [(0, "c")] * 6, **options)
    for other_count, expected in [(4, True), (5, False)]:
        rows = evaluate_rows(rule_set, options, [(0, "ab")] + [(0, "c")] * other_count)
        assert [row["meets_thresholds"] for row in rows] == [expected, expected]


def test_loaded_model_keeps_its_item_supports(tmp_path):
    with armining.mine([["a", "b"]] * 2 + [["c"]] * 6, min_support=0.7, item_supports={"b": 0.2}) as model:
        model.save(tmp_path / "model")
    with armining.load(tmp_path / "model", engine="local") as model:
        rules = model.evaluate_to_arrow([["a", "b"]] + [["c"]] * 4)
        assert rules["meets_thresholds"].to_pylist() == [True, True]


def test_mined_and_loaded_models_evaluate_equally(engine_name, tmp_path):
    holdout = [["a", "b"], ["a"], ["a"], ["x"]]
    with armining.mine([["a", "b"], ["a", "b"], ["c"]], min_support=0.25, engine=engine_name) as model:
        model.save(tmp_path / "model")
        assert model.save_evaluation(holdout, tmp_path / "evaluation")["evaluation"] == {
            "baskets": 4,
            "rules": 2,
            "rules_meeting_thresholds": 1,
            "thresholds": {"min_support": 0.25, "min_confidence": 0.5},
        }
        with pytest.raises(InputError, match="min_baskets=5"):
            model.evaluate_to_arrow(holdout, min_baskets=5)
        with armining.load(tmp_path / "model", engine=engine_name) as loaded:
            assert_tables_equal(loaded.evaluate_to_arrow(holdout), model.evaluate_to_arrow(holdout))


def test_large_evaluation_on_spark_is_cached_in_work_dir(spark, tmp_path, monkeypatch):
    holdout = [["a", "b"], ["a"], ["a"], ["x"]]
    with armining.mine([["a", "b"], ["a", "b"], ["c"]], min_support=0.25) as model:
        model.save(tmp_path / "model")
        expected = model.evaluate(holdout)
        monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", 1000)
        with armining.load(tmp_path / "model", engine="spark") as loaded:
            actual = loaded.evaluate(holdout, work_dir=tmp_path / "work")
            assert_df_equality(actual, expected, ignore_row_order=True)
            assert list((tmp_path / "work").rglob("*.parquet"))
    assert not list((tmp_path / "work").rglob("*.parquet"))


def test_model_without_rules_still_counts_the_baskets(engine_name, tmp_path):
    with armining.mine([["a"]], engine=engine_name) as model:
        summary = model.save_evaluation([["a"], []], tmp_path)["evaluation"]
    assert (summary["baskets"], summary["rules"], summary["rules_meeting_thresholds"]) == (2, 0, 0)
