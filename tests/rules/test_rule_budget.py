from unittest.mock import patch

import pytest

from armining import limits
from armining.errors import BudgetError
from armining.options.declarations import Options
from armining.pipeline.mining import run_mining_pipeline
from armining.rules import rule_filters
from armining.transactions.encoded_reading import read_encoded_dataset
from armining.transactions.side_tables import SideTables
from tests.in_memory_data import collect_table, create_source
from tests.rules.scoring_cases import ScoringCase, build_repeated_baskets, collect_rules


def create_long_itemset_case(length, singleton_count=0):
    """Return a case with two baskets of `length` items, and `singleton_count` baskets of each item."""
    items = frozenset(range(length))
    baskets = [items] * 2 + [{item} for item in items] * singleton_count
    return ScoringCase({None: baskets}, 2, "closed", itemsets={None: [items]})


def test_the_budget_is_inclusive():
    case = ScoringCase({None: build_repeated_baskets(abcd=2)})
    assert case.score_rules(max_rules=50).rule_counts.tolist() == [50]
    with pytest.raises(BudgetError, match=r"max_rules=49 .* max_consequent"):
        case.score_rules(max_rules=49)


@pytest.mark.parametrize("options", [{"min_lift": 2}, {"top_k": 1}, {"contains": ["e"]}])
def test_only_reported_rules_count(options):
    case = ScoringCase(
        {None: build_repeated_baskets(abcd=9, ef=10, g=1)}
        if "top_k" in options
        else {None: build_repeated_baskets(abcd=9, ef=2)}
    )
    assert collect_rules(case.score_rules(max_rules=2, **options)) == case.compute_expected_rules(**options)


@pytest.mark.parametrize("singleton_count", [0, 20])
@pytest.mark.parametrize("options", [{}, {"max_consequent": 12}, {"min_lift": 1}, {"top_k": 3}])
def test_a_lower_bound_exceeds_the_budget_after_few_counts(singleton_count, options):
    case = create_long_itemset_case(60, singleton_count)
    with pytest.raises(BudgetError, match="max_rules=200,000,000"):
        case.score_rules(**options)
    assert sum(map(len, case.count_requests)) < 60


def test_many_short_itemsets_exceed_the_budget_before_rule_generation(monkeypatch):
    monkeypatch.delattr(rule_filters, "generate_confident_rules")
    with pytest.raises(BudgetError):
        ScoringCase({None: build_repeated_baskets(abcdefgh=2)}, core_count=3).score_rules(max_rules=2000)


def test_itemsets_may_be_longer_than_a_machine_word():
    rules = collect_rules(
        create_long_itemset_case(70, singleton_count=1).score_rules(max_consequent=1, measures="improvement")
    )
    items = tuple(range(70))
    assert rules == {(None, items[:i] + items[i + 1 :], (i,)): (2, 2, 3) for i in items}


def test_templates_and_redundancy_prune_the_rules_of_a_long_itemset():
    case = create_long_itemset_case(40)
    assert list(collect_rules(case.score_rules(antecedent=[7]))) == [(None, (7,), (*range(7), *range(8, 40)))]
    assert case.score_rules(consequent=[1, 2]).rule_counts.tolist() == [3]
    assert case.score_rules(max_consequent=1, non_redundant=True).rule_counts.tolist() == [0]


def test_an_antecedent_with_too_many_subsets_to_compare_is_refused():
    items = frozenset(range(32))
    baskets = [items] * 2 + [items - {0, item} for item in range(1, 32)]
    case = ScoringCase({None: baskets}, 2, "maximal", itemsets={None: [items]})
    with pytest.raises(BudgetError, match="too many rules to examine"):
        case.score_rules(consequent=[0], non_redundant=True)


@pytest.fixture
def grouped_case():
    return ScoringCase(
        {
            "east": build_repeated_baskets(ab=2),
            "north": build_repeated_baskets(abcd=2),
            "west": build_repeated_baskets(abc=2),
        }
    )


def test_the_error_names_the_group_and_suggests_options(grouped_case):
    with pytest.raises(BudgetError, match=r"shop='north'.*min_group_baskets.*on_group_budget='skip'"):
        grouped_case.score_rules(max_rules=20)
    with pytest.raises(BudgetError, match="groups together"):
        grouped_case.score_rules(max_rules=63)


@pytest.mark.parametrize("options", [{}, {"drop": [{"contains": ["c", "a"]}]}])
def test_a_skipped_group_is_in_no_table(grouped_case, options):
    scored = grouped_case.score_rules(max_rules=12, on_group_budget="skip", **options)
    assert scored.skipped_mask.tolist() == [False, True, False]
    assert collect_rules(scored) == {
        rule: n for rule, n in grouped_case.compute_expected_rules(**options).items() if rule[0] != "north"
    }
    assert scored.itemset_counts[1] == 0
    for table in (scored.itemsets, scored.counts):
        assert "north" not in collect_table(table)["shop"].to_pylist()


def test_auxiliary_counts_have_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_AUXILIARY_COUNTS", 20)
    with pytest.raises(BudgetError, match="over 20 additional itemsets"):
        create_long_itemset_case(6).score_rules()


def test_examined_rules_have_a_limit_even_if_filters_drop_them():
    options = Options(min_count=2, min_lift=2, max_rules=1000)
    with patch.object(limits, "MAX_EXAMINED_RULES", 10_000), pytest.raises(BudgetError, match="to examine"):
        run_mining_pipeline(
            *read_encoded_dataset(create_source([range(12)] * 2), options, SideTables()), options
        )
