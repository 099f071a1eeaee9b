from dataclasses import replace
from unittest.mock import patch

import pytest

from armining import limits
from armining.errors import BudgetError, OptionError
from armining.options.declarations import Options
from armining.rules.scoring import score_rules
from tests.pickling_engine import ListDataset, PicklingEngine
from tests.rules.scoring_cases import (
    ScoringCase,
    build_repeated_baskets,
    collect_rules,
    generate_random_baskets,
)


@pytest.mark.parametrize(
    ("options", "expected_job_count"),
    [({"rules": False}, 0), ({}, 1), ({"non_redundant": True, "measures": "all", "contains": "a"}, 1)],
)
def test_complete_counts_take_one_job(options, expected_job_count):
    case = ScoringCase({None: generate_random_baskets(1)})
    with patch.object(
        ListDataset, "cache_records", autospec=True, side_effect=ListDataset.cache_records
    ) as cache_records:
        case.score_rules(**options)
    assert cache_records.call_count == expected_job_count


def test_one_item_consequents_take_one_round_of_counting():
    case = ScoringCase({None: generate_random_baskets(2)}, 2, "maximal")
    case.score_rules(max_consequent=1)
    assert len(case.count_requests) == 1


def test_an_unavailable_count_raises_option_error():
    case = ScoringCase({None: build_repeated_baskets(abc=2, ab=1)}, itemset_type="maximal")
    with pytest.raises(OptionError, match="does not contain"):
        score_rules(replace(case.build_mined_itemsets(), support_counter=None), case.encoding, Options())


def test_counts_are_derived_from_closed_itemsets():
    for seed in range(12):
        case = ScoringCase(
            {"east": generate_random_baskets(seed), "west": generate_random_baskets(-seed)}, 2, "closed"
        )
        options = {"min_confidence": 0.3, "non_redundant": seed % 2 == 0}
        loaded = replace(case.build_mined_itemsets(), support_counter=None)
        scored = score_rules(loaded, case.encoding, Options(itemsets="closed", **options))
        assert collect_rules(scored) == case.compute_expected_rules(**options)


def test_counts_are_not_derived_from_closed_itemsets_with_max_length():
    case = ScoringCase({None: build_repeated_baskets(abc=2, ab=1)}, itemset_type="closed")
    with pytest.raises(OptionError, match="does not contain"):
        score_rules(
            replace(case.build_mined_itemsets(), support_counter=None),
            case.encoding,
            Options(itemsets="closed", max_length=3),
        )


def test_a_shard_that_exceeds_task_memory_is_split(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BROADCAST_COUNTS_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_SHARD_COUNTS_BYTES", 900)
    case = ScoringCase(
        {None: build_repeated_baskets(abcd=2, efgh=2, ijkl=2, mnop=2)},
        2,
        "maximal",
        core_count=1,
        itemsets={None: list(map(frozenset, ["abcd", "efgh", "ijkl", "mnop"]))},
    )
    assert collect_rules(case.score_rules()) == case.compute_expected_rules()
    monkeypatch.setattr(limits, "MAX_SHARD_COUNTS_BYTES", 100)
    with pytest.raises(BudgetError, match="than fit task memory"):
        case.score_rules()


def test_counts_are_joined_on_each_engine(engine, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BROADCAST_COUNTS_BYTES", 0)
    monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", 0)
    case = ScoringCase({"east": generate_random_baskets(3), "west": generate_random_baskets(4)}, 3, "closed")
    options = {"max_consequent": 1, "contains": ["a"]}
    rules = collect_rules(case.score_rules(engine, **options))
    assert rules
    assert rules == case.compute_expected_rules(**options)


@pytest.mark.parametrize(("memory_divisor", "is_shuffled"), [(1, False), (6, True)])
def test_counts_are_broadcast_only_if_they_fit_task_memory(monkeypatch, memory_divisor, is_shuffled):
    case, engine = ScoringCase({None: generate_random_baskets(1)}), PicklingEngine()
    size_bytes = case.build_mined_itemsets().itemsets.size_bytes
    monkeypatch.setattr(limits, "MAX_BROADCAST_COUNTS_BYTES", 2 * size_bytes)
    monkeypatch.setattr(limits, "MAX_SCORING_SHARD_BYTES", size_bytes)
    engine.task_memory_bytes = limits.MAX_TASK_MEMORY_BYTES // memory_divisor
    with patch.object(
        ListDataset, "shuffle_records", autospec=True, side_effect=ListDataset.shuffle_records
    ) as shuffle:
        assert collect_rules(case.score_rules(engine)) == case.compute_expected_rules()
    assert shuffle.called == is_shuffled
    assert all(call.args[1] >= memory_divisor for call in shuffle.call_args_list)
