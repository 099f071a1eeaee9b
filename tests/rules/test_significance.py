import random

import numpy as np
import pytest
from scipy import stats

import armining
from armining import limits
from armining.options.declarations import Options
from armining.rules.scoring import score_rules
from armining.rules.significance import count_possible_rules
from tests import rule_oracle
from tests.rules.scoring_cases import (
    ScoringCase,
    build_repeated_baskets,
    collect_rules,
    format_rules,
    generate_random_baskets,
)


def generate_independent_baskets(seed, items="abcdef", basket_count=120):
    rng = random.Random(seed)
    return [{item for item in items if rng.random() < 0.35} for _ in range(basket_count)]


def test_the_number_of_tests_is_every_rule_that_could_be_generated():
    for items in range(7):
        for max_length in range(9):
            itemsets = rule_oracle.list_subsets(range(items), max_size=max_length)
            assert count_possible_rules(items, max_length) == sum(
                len(rule_oracle.list_rule_splits(itemset)) for itemset in itemsets
            )
    assert count_possible_rules(5000, 300) == rule_oracle.count_possible_rules(5000, 300) > 10**308


def test_tests_are_summed_over_groups_and_follow_max_length():
    case = ScoringCase(
        {"east": build_repeated_baskets(ab=2, c=2), "west": build_repeated_baskets(ab=2, c=1)}, 2
    )
    assert case.score_rules().test_count is None
    assert case.score_rules(significance=0.05).test_count == 6 + 2
    assert (
        score_rules(
            case.build_mined_itemsets(), case.encoding, Options(significance=0.05, max_length=3)
        ).test_count
        == 12 + 2
    )


@pytest.mark.parametrize("driver_bytes", [limits.MAX_DRIVER_BYTES, 0])
def test_each_correction_equals_brute_force(monkeypatch, driver_bytes):
    monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", driver_bytes)
    differences = np.zeros(3, int)
    for seed in range(8):
        case = ScoringCase(
            {
                group: generate_random_baskets(seed + n, "abcd", 150)
                for n, group in [(0, "east"), (50, "west")]
            }
        )
        rule_counts = []
        for correction in ("bonferroni", "holm", "bh", "none"):
            options = {"significance": 0.2, "correction": correction, "max_consequent": 1}
            rule_counts.append(len(rules := collect_rules(case.score_rules(**options))))
            assert rules == case.compute_expected_rules(**options)
        differences += np.diff(rule_counts)
    assert differences.all()


def test_benjamini_hochberg_equals_scipy():
    case = ScoringCase({None: generate_random_baskets(5, "abcde", 200)}, 8)
    all_rules = case.compute_expected_rules(min_confidence=0)
    p_values = [stats.hypergeom.sf(s - 1, len(case.groups[None]), a, c) for s, a, c in all_rules.values()]
    adjusted = stats.false_discovery_control(
        p_values + [1] * (case.count_possible_rules(None) - len(all_rules))
    )
    expected = {rule for rule, value in zip(all_rules, adjusted, strict=False) if value <= 0.1}
    assert 0 < len(expected) < len(all_rules)
    assert (
        set(collect_rules(case.score_rules(min_confidence=0, significance=0.1, correction="bh"))) == expected
    )


def test_a_p_value_equal_to_the_level_passes():
    case = ScoringCase({None: build_repeated_baskets(ab=3, c=3)})  # p = 1 / C(6, 3)
    assert format_rules(case.score_rules(significance=0.05, correction="none")) == {"a>b", "b>a"}
    assert format_rules(case.score_rules(significance=0.0499999, correction="none")) == set()


def test_the_test_count_may_exceed_the_range_of_a_double():
    singletons = [{f"item {index}"} for index in range(700)]
    case = ScoringCase(
        {None: singletons + build_repeated_baskets(ab=900, c=900, de=40)},
        itemsets={None: [{"a", "b"}, {"d", "e"}]},
    )
    scored = score_rules(
        case.build_mined_itemsets(), case.encoding, Options(significance=0.05, max_length=800)
    )
    assert scored.test_count > 10**330
    assert format_rules(scored) == {"a>b", "b>a"}


def test_independent_items_rarely_give_a_rule():
    cases = [ScoringCase({None: generate_independent_baskets(seed)}, 4, core_count=1) for seed in range(100)]

    def count_cases_with_rules(correction):
        scores = (
            case.score_rules(min_confidence=0, significance=0.05, correction=correction) for case in cases
        )
        return sum(scored.rule_counts.any() for scored in scores)

    assert count_cases_with_rules("holm") <= 10 < 50 < count_cases_with_rules("none")


@pytest.mark.parametrize(
    ("options", "expected_test_count"),
    [
        ({"min_support": 0.5, "item_supports": {"x": 0.005}}, 2 * 300),
        ({"min_support": 0.5, "item_supports": {"x": 0.005}, "itemsets": "closed"}, 2 * 300),
        ({"min_support": 0.5, "item_supports": {"x": 0.005}, "consequent": ["x"]}, 2 * 300),
        ({"min_support": 0.005, "support_ratio": 0.25}, 301 * 300),
        ({"min_support": 0.02, "consequent": ["x"], "correction": "bonferroni"}, 301 * 300),
        ({"min_support": 0.03, "itemsets": "maximal"}, 301 * 300),
    ],
    ids=str,
)
def test_every_testable_pair_of_independent_items_is_counted(options, expected_test_count):
    names = np.array([*map(str, range(300)), "x"])
    is_present = np.random.default_rng(0).random((2000, 301)) < [*[0.2] * 300, 0.1]
    baskets = [names[row].tolist() for row in is_present]
    with armining.mine(
        baskets, engine="local", max_length=2, min_confidence=0, significance=0.05, **options
    ) as model:
        assert (model.summary["tests"], model.summary["rules"]) == (expected_test_count, 0)


def test_an_injected_rule_is_found():
    baskets = [basket | {"b"} if "a" in basket else basket for basket in generate_independent_baskets(0)]
    assert format_rules(
        ScoringCase({None: baskets}, 4).score_rules(significance=0.05, non_redundant=True)
    ) >= {"a>b", "b>a"}
