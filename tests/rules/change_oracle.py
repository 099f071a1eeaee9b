"""The rows of a comparison, by brute force."""

from collections import Counter
from functools import cache

import pytest
from scipy import stats

from tests.rule_oracle import create_support_counter, list_rule_splits, list_subsets, select_significant_rules

ROLES = ("baseline", "current")


@cache
def compute_p_value(counts, totals):
    return stats.fisher_exact(
        [[count, total - count] for count, total in zip(counts, totals, strict=True)]
    ).pvalue


def list_rules(baskets, min_count, min_confidence):
    count = create_support_counter(baskets)
    itemsets = {*list_subsets(basket, 2) for basket in map(frozenset, baskets)}
    return {
        (left, right)
        for itemset in itemsets
        if count(itemset) >= min_count
        for left, right in list_rule_splits(itemset)
        if count(itemset) / count(left) >= min_confidence
    }


def describe_rule(left, right, counters, sizes):
    row = {}
    for role, count, size in zip(ROLES, counters, sizes, strict=True):
        confidence = count(left | right) / count(left) if count(left) else None
        row |= {
            f"{role}_baskets": size,
            f"{role}_support_count": count(left | right),
            f"{role}_antecedent_count": count(left),
            f"{role}_consequent_count": count(right),
            f"{role}_support": count(left | right) / size if size else None,
            f"{role}_confidence": confidence,
            f"{role}_lift": confidence * size / count(right) if count(left) and count(right) else None,
        }
    counts, antecedent_counts = (tuple(count(items) for count in counters) for items in (left | right, left))
    return row | {
        "support_p_value": compute_p_value(counts, sizes),
        "confidence_p_value": compute_p_value(counts, antecedent_counts) if all(antecedent_counts) else None,
    }


def compute_expected_changes(baskets_by_group, test_count, min_count, min_confidence, correction="holm"):
    """`baskets_by_group` has a pair of basket lists for each group."""
    rows, memberships = {}, {}
    for group, inputs in baskets_by_group.items():
        rules = [list_rules(baskets, min_count, min_confidence) for baskets in inputs]
        counters, sizes = [*map(create_support_counter, inputs)], tuple(map(len, inputs))
        for rule in rules[0] | rules[1]:
            rows[group, *rule] = describe_rule(*rule, counters, sizes)
            memberships[group, *rule] = rule in rules[0], rule in rules[1]
    p_values = {
        (key, test): p_value
        for key, row in rows.items()
        for test in ("support", "confidence")
        if (p_value := row[f"{test}_p_value"]) is not None
    }
    assert test_count >= 2 * len(rows)
    significant = select_significant_rules(
        {key: p_value * (1 - 1e-12) for key, p_value in p_values.items()}, 0.05, correction, test_count
    )
    for key, row in rows.items():
        row["status"] = "stable"
        if not all(memberships[key]) and {(key, "support"), (key, "confidence")} & significant:
            row["status"] = "gone" if memberships[key][0] else "new"
        elif (key, "confidence") in significant:
            row["status"] = "stronger" if row["current_confidence"] > row["baseline_confidence"] else "weaker"
    return rows


def index_changes(table, group_col=None):
    rows = table.to_pylist()
    indexed = {
        (row.get(group_col), frozenset(row["antecedent"]), frozenset(row["consequent"])): row for row in rows
    }
    assert len(indexed) == len(rows)
    return indexed


def assert_changes_match(table, summary, baskets_by_group, group_col=None, **thresholds):
    expected = compute_expected_changes(baskets_by_group, summary["comparison"]["tests"], **thresholds)
    actual = index_changes(table, group_col)
    assert actual.keys() == expected.keys()
    for key, row in expected.items():
        for name, value in row.items():
            assert actual[key][name] == (
                pytest.approx(value, rel=1e-9, abs=0) if isinstance(value, float) else value
            )
        assert (actual[key]["change_size"] == 0) == (row["status"] == "stable")
    assert +Counter(summary["comparison"]["statuses"]) == Counter(row["status"] for row in expected.values())
