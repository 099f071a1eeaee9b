import random
from dataclasses import replace

import pyarrow as pa
import pytest

from armining import limits
from armining.errors import OptionError
from armining.kernels.rules import rule_generation, support_lookup
from armining.options.declarations import Options
from armining.rules.scoring import score_rules
from tests import rule_oracle
from tests.in_memory_data import collect_table
from tests.rules.scoring_cases import (
    ScoringCase,
    build_repeated_baskets,
    collect_rules,
    collect_support_counts,
    format_rules,
    generate_random_baskets,
)

PARENTS = {"a": ["x"], "b": ["x", "y"], "c": ["y"], "y": ["z"]}


def generate_random_case(seed):
    rng = random.Random(seed)
    parents = PARENTS if rng.random() < 0.3 else None
    groups = rng.choice([[None], [None], ["east", "north", "west"]])
    case = ScoringCase(
        {group: generate_random_baskets(rng.random(), "abcde" if parents else "abcdefg") for group in groups},
        min_count=rng.randint(1, 4),
        itemset_type=rng.choice(["all", "all", "closed", "maximal"]),
        parents=parents,
        core_count=rng.randint(1, 3),
    )

    def draw_template():
        sizes = {"antecedent": (3, 5), "consequent": (1, 4), "contains": (1, 2)}
        return {
            name: rng.sample("abcdexz" if parents else "abcdefg", rng.randint(*sizes[name]))
            for name in rng.sample(sorted(sizes), rng.randint(1, 2))
        }

    choices = [
        {"max_consequent": rng.randint(1, 2)},
        {"min_lift": rng.choice([1, 1.25])},
        {"max_lift": rng.choice([1.25, 1.5])},
        {"non_redundant": True},
        {"top_k": rng.choice([1, 5, 40])},
        {"measures": ["improvement"]},
        draw_template(),
        {"keep": [draw_template(), draw_template()]},
        {"drop": [draw_template()]},
        {"significance": rng.choice([0.05, 0.5, 1]), "correction": rng.choice(["none", "holm", "bh"])},
        *[{"min_interest": rng.choice([1, 1.1, 1.5])}] * (4 if parents else 0),
    ]
    options = {"min_confidence": rng.choice([0, 0.4, 0.5, 2 / 3, 1])}
    for choice in rng.sample(choices, rng.randint(0, 3)):
        options |= choice
    return case, options | ({"correction": "none"} if "top_k" in options else {})


def check_against_brute_force(seed):
    case, options = generate_random_case(seed)
    scored, expected = case.score_rules(**options), case.compute_expected_rules(**options)
    assert collect_rules(scored) == expected, (seed, options)
    assert scored.rule_counts.tolist() == [
        sum(rule[0] == group for rule in expected) for group in case.groups
    ]

    mined = {(group, items) for group, itemsets in case.itemsets.items() for items in itemsets}
    in_rules = {(group, frozenset(antecedent + consequent)) for group, antecedent, consequent in expected}
    reported, unreported = collect_support_counts(scored.itemsets), collect_support_counts(scored.counts)
    assert set(reported) == (in_rules if Options(**options).selects_itemsets else mined)
    assert scored.itemset_counts.sum() == len(reported)
    assert all(
        case.support_counters[group](items) == count
        for (group, items), count in (reported | unreported).items()
    )
    flags = collect_table(scored.counts)["mined"].to_pylist()
    assert {key for key, flag in zip(unreported, flags, strict=True) if flag} == mined - set(reported)
    counted = [items for call in case.count_requests for items in call]
    assert len(set(counted)) == len(counted) == len(set(unreported) - mined)

    for row in collect_table(scored.rules).to_pylist() if "measures" in options else ():
        sides = frozenset(row["antecedent"]), frozenset(row["consequent"])
        assert row["improvement"] == rule_oracle.compute_improvement(
            case.support_counters[row.get("shop")], *sides
        )

    saved = replace(
        case.build_mined_itemsets(), auxiliary_counts=scored.auxiliary_counts, support_counter=None
    )
    assert collect_rules(score_rules(saved, case.encoding, Options(**options))) == expected


def test_any_combination_of_options_equals_brute_force():
    for seed in range(200):
        check_against_brute_force(seed)


def test_joined_counts_equal_brute_force(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BROADCAST_COUNTS_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_SCORING_SHARD_BYTES", 700)
    for seed in range(200, 240):
        check_against_brute_force(seed)


def test_small_buffers_equal_brute_force(monkeypatch):
    monkeypatch.setattr(support_lookup, "_BUFFER_ITEMS", 40)
    monkeypatch.setattr(support_lookup, "MAX_MISSING_ITEMS", 60)
    monkeypatch.setattr(rule_generation, "_BATCH_ITEMS", 25)
    for seed in range(240, 280):
        check_against_brute_force(seed)


def test_a_confidence_on_the_boundary_is_kept():
    assert "a>b" in format_rules(
        ScoringCase({None: build_repeated_baskets(ab=3, a=1, c=1)}).score_rules(min_confidence=0.75)
    )
    assert "a>b" in format_rules(
        ScoringCase({None: build_repeated_baskets(ab=21, a=282)}).score_rules(min_confidence=21 / 303)
    )


def test_a_lift_of_one_meets_both_bounds():
    # (1/7) / (7/49), in two roundings, is not 1.
    for rows, columns in [(7, 7), (3, 11), (49, 5)]:
        baskets = build_repeated_baskets(ab=1, a=rows - 1, b=columns - 1) + [set()] * (
            (rows - 1) * (columns - 1)
        )
        scored = ScoringCase({None: baskets}).score_rules(min_confidence=0, min_lift=1, max_lift=1)
        assert (
            collect_table(scored.rules).select(["lift", "leverage"]).to_pylist()
            == [{"lift": 1, "leverage": 0}] * 2
        )


def test_consequents_have_any_length():
    assert ScoringCase(
        {None: build_repeated_baskets(abcdefghij=2)}, 2
    ).score_rules().rule_counts.tolist() == [57_002]


def test_a_tie_in_confidence_is_redundant():
    rules = format_rules(
        ScoringCase({None: build_repeated_baskets(abc=2, ac=2)}, 2).score_rules(non_redundant=True)
    )
    assert "a>c" in rules
    assert "ab>c" not in rules


def test_ties_with_the_last_of_the_top_k_are_kept():
    assert (
        len(format_rules(ScoringCase({None: build_repeated_baskets(ab=1, cd=1, ef=1)}).score_rules(top_k=2)))
        == 6
    )


def test_a_category_with_one_child_does_not_double_the_rules():
    case = ScoringCase({None: build_repeated_baskets(ab=3, c=3)}, parents={"a": ["x"]})
    assert format_rules(case.score_rules()) == {"a>b", "b>a", "x>b", "b>x"}
    assert format_rules(case.score_rules(min_interest=1.1)) == {"x>b", "b>x"}


def test_without_rules_the_tables_keep_their_columns():
    case = ScoringCase({None: build_repeated_baskets(ab=2)})
    scored = case.score_rules(rules=False)
    assert collect_table(scored.rules) == case.score_rules().rules.schema.empty_table()
    assert scored.rules.schema.names == [
        *("antecedent", "consequent", "support_count", "antecedent_count", "consequent_count"),
        *("support", "confidence", "lift", "leverage", "conviction"),
    ]
    assert collect_table(scored.itemsets).sort_by("support").num_rows == 3
    assert scored.itemsets.schema.names == ["items", "support_count", "support"]


def test_nothing_frequent_gives_empty_tables():
    scored = ScoringCase({None: build_repeated_baskets(a=1, b=1)}, 2).score_rules(top_k=3, measures="all")
    assert [collect_table(table).num_rows for table in (scored.rules, scored.itemsets, scored.counts)] == [
        0,
        0,
        0,
    ]


def test_the_group_column_is_first_and_labels_align_with_their_items():
    case = ScoringCase({"east": [{10, 9, 2}, {10}, {2}], "west": [{9}]})
    mined = case.build_mined_itemsets()
    mined = replace(mined, vocabulary=replace(mined.vocabulary, labels=pa.array(["two", None, "ten"])))
    scored = score_rules(mined, case.encoding, Options(antecedent=["9", "10"], consequent=["2"]))
    row = max(collect_table(scored.rules).to_pylist(), key=lambda row: len(row["antecedent"]))
    assert next(iter(row.items())) == ("shop", "east")
    assert (row["antecedent"], row["antecedent_labels"]) == ([9, 10], [None, "ten"])
    assert (row["consequent_labels"], row["support"], row["lift"]) == (["two"], 1 / 3, 1.5)
    assert ["two", None, "ten"] in collect_table(scored.itemsets)["item_labels"].to_pylist()


@pytest.mark.parametrize("name", ["items", "Lift", "jaccard"])
def test_a_group_column_may_not_shadow_an_output_column(name):
    case = ScoringCase({"east": build_repeated_baskets(ab=1)})
    mined = replace(case.build_mined_itemsets(), vocabulary=replace(case.vocabulary, group_col=name))
    with pytest.raises(OptionError, match=f"group_col='{name}'"):
        score_rules(mined, case.encoding, Options(measures="jaccard"))
