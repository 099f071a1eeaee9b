import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining.errors import InputError, OptionError
from armining.rules.backtest_trials import build_backtest_table, count_trials
from armining.rules.recommendation_index import build_recommendation_index
from tests.rules.recommendation_oracle import (
    HIERARCHY,
    PARENTS,
    add_ancestors,
    compute_expected_recommendations,
    create_grouped_source,
    generate_grouped_baskets,
    mine_rule_set,
    rank_popular_items,
)

SHOP = [["a", "b"], ["a", "b"], ["a", "c"], ["d"]]


def summarize_trials(min_confidence, trials):
    """Return the expected row for `trials`, which are pairs of a hidden item and its recommendations."""
    item_lists = [(item, [entry["item"] for entry in entries]) for item, entries in trials]
    ranks = [items.index(item) + 1 for item, items in item_lists if item in items]
    totals = {
        "hit_rate": len(ranks),
        "mean_reciprocal_rank": sum(1 / rank for rank in ranks),
        "coverage": sum(bool(items) for _, items in item_lists),
    }
    return {
        "method": "popular" if min_confidence is None else "rules",
        "min_confidence": min_confidence,
        "trial_count": len(item_lists),
    } | {
        name: pytest.approx(total / len(item_lists)) if item_lists else None for name, total in totals.items()
    }


@settings(max_examples=120)
@given(
    training_rows=generate_grouped_baskets("abcdef", ["g", None], 20),
    input_rows=generate_grouped_baskets("abcdefyz", ["g", "g", "h", None], 12),
    group_col=st.sampled_from([None, "shop"]),
    hierarchy=st.sampled_from([None, HIERARCHY]),
    k=st.sampled_from([1, 2, 3, 10**12]),
    by=st.sampled_from(["confidence", "lift", "support_count"]),
    uses_fallback=st.booleans(),
    include_categories=st.booleans(),
    removed=st.lists(st.sampled_from("af"), max_size=1),
    excluded=st.lists(st.sampled_from("bz"), max_size=1),
)
def test_backtest_equals_brute_force(
    training_rows,
    input_rows,
    group_col,
    hierarchy,
    k,
    by,
    uses_fallback,
    include_categories,
    removed,
    excluded,
):
    options = {"group_col": group_col, "hierarchy": hierarchy, "exclude_items": removed}
    rule_set, _, rules = mine_rule_set(training_rows, min_count=2, min_confidence=0.2, **options)
    ineligible = [*excluded, *([] if include_categories else PARENTS.values())]

    def iter_trials(min_confidence):
        for group, basket in input_rows:
            items = set(basket) - set(removed)
            baskets = [
                set(row) - set(removed) for shop, row in training_rows if shop == group or not group_col
            ]
            has_popular_items = uses_fallback or min_confidence is None
            popular_items = rank_popular_items(baskets, hierarchy, 2) if has_popular_items else []
            usable_rules = [
                rule
                for rule in rules
                if rule.get("shop", group) == group and rule["confidence"] >= (min_confidence or 2)
            ]
            for item in items - set(excluded) if len(items) > 1 else ():
                rest = add_ancestors(items - {item}, hierarchy)
                yield (
                    item,
                    compute_expected_recommendations(usable_rules, rest, k, by, ineligible, popular_items),
                )

    index = build_recommendation_index(
        rule_set, by, excluded, uses_fallback=uses_fallback, include_categories=include_categories
    )
    blocks, thresholds = create_grouped_source(input_rows, group_col is not None).blocks, [0.5, 0.2, 1.0]
    assert build_backtest_table(count_trials(index, blocks, k, thresholds), thresholds).to_pylist() == [
        summarize_trials(threshold, iter_trials(threshold)) for threshold in (None, *thresholds)
    ]


@pytest.mark.parametrize("by", ["confidence", "lift"])
def test_baskets_of_over_64_items_equal_one_recommendation_for_each_trial(by):
    rng = np.random.default_rng(1)
    model = armining.mine(
        rng.integers(160, size=(400, 25)).tolist(), min_count=4, max_length=3, min_confidence=0.1
    )
    baskets = [rng.permutation(165)[:length].tolist() for length in (63, 64, 65, 128, 150, 2)]
    rests = [[other for other in basket if other != item] for basket in baskets for item in basket]
    expected = []
    for threshold in (0.1, 0.6):
        table = model.with_rules(min_confidence=threshold).recommend_to_arrow(rests, k=7, by=by)
        trials = zip([*basket for basket in baskets], table["recommendations"].to_pylist(), strict=True)
        expected.append(summarize_trials(threshold, trials))
    assert model.backtest_to_arrow(baskets, 7, [0.1, 0.6], by=by).to_pylist()[1:] == expected


def test_long_layout_gives_the_same_rates_on_each_engine(engine_name):
    lines = {"order": [1, 2, 1, 2, 1, 3, 2], "product": [*"aabcadz"]}
    model = armining.mine(SHOP, engine="local", min_count=1)
    actual = model.backtest(lines, 2, [0.3, 0.5], basket_col="order", item_col="product", engine=engine_name)
    # The trials hide a, b of {a, b}, and a, c, z of {a, c, z}. The rule a => c has confidence 1/3.
    expected = {
        "method": ["popular", "rules", "rules"],
        "min_confidence": [None, 0.3, 0.5],
        "trial_count": [5] * 3,
        "hit_rate": [4 / 5, 4 / 5, 3 / 5],
        "mean_reciprocal_rank": [3.5 / 5, 3.5 / 5, 3 / 5],
        "coverage": [1.0] * 3,
    }
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected))


def test_lower_thresholds_regenerate_the_rules_of_a_loaded_model(tmp_path):
    baskets = np.random.default_rng(2).integers(12, size=(200, 4)).tolist()
    armining.mine(baskets, min_confidence=0.9, non_redundant=True).save(tmp_path)
    model = armining.load(tmp_path, engine="local")
    expected = armining.mine(baskets, min_confidence=0.1, non_redundant=True).backtest_to_arrow(baskets)
    assert model.backtest_to_arrow(baskets, min_confidences=[0.1]) == expected
    assert model.backtest(baskets)["min_confidence"][1] == 0.9


def test_weights_repeat_baskets():
    model, baskets = armining.mine(SHOP, min_count=1), [["a", "b"], ["a", "z"], ["b", "c"]]
    actual = model.backtest_to_arrow({"items": baskets, "n": [3, 1, 0]}, weight_col="n")
    assert actual == model.backtest_to_arrow([baskets[0]] * 3 + [baskets[1]])


def test_attributes_are_never_hidden():
    rows = {"items": [["tea", "jam"], ["tea", "gum"], ["tea"]], "age": ["old", "young", "old"]}
    model = armining.mine(rows, attribute_cols="age", min_count=1)
    baseline, rules = model.backtest_to_arrow(rows, k=1).to_pylist()
    assert (rules["trial_count"], baseline["hit_rate"], rules["hit_rate"]) == (4, 3 / 4, 1)


def test_each_value_of_a_table_row_is_hidden():
    rows = {"age": [20, 21, 60, 61], "cars": ["none", "none", "two", "two"]}
    model = armining.mine(rows, layout="table", bins={"age": [0, 50, 100]})
    _, rules = model.backtest_to_arrow({"age": [30, 70], "cars": ["none", "none"]}, k=1).to_pylist()
    assert (rules["trial_count"], rules["hit_rate"], rules["coverage"]) == (4, 0.5, 1)


def test_items_are_distinct_after_the_cast_to_the_models_type():
    _, rules = armining.mine([[1, 2]]).backtest_to_arrow([["1", "01", "2", "post", "fee"]]).to_pylist()
    assert (rules["trial_count"], rules["hit_rate"]) == (4, 0.5)


@pytest.mark.parametrize(
    ("mining_options", "options", "error_type", "message"),
    [
        ({}, {"min_confidences": [1.5]}, OptionError, r"min_confidences=\[1.5\]"),
        ({}, {"min_confidences": []}, OptionError, r"min_confidences=\[\]"),
        ({}, {"k": 0}, OptionError, "k=0"),
        ({}, {"min_baskets": 5}, InputError, "4 baskets"),
        ({"top_k": 2}, {"min_confidences": [0.1]}, OptionError, "top_k"),
        ({"rules": False}, {}, OptionError, "rules=False"),
    ],
)
def test_invalid_backtests_are_rejected(mining_options, options, error_type, message):
    with pytest.raises(error_type, match=message):
        armining.mine(SHOP, **mining_options).backtest(SHOP, **options)
