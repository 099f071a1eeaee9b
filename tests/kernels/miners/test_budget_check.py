import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.miners import auto, budget_check
from armining.kernels.miners.dispatch import ALGORITHMS, mine_itemsets
from armining.kernels.search.contract import ItemsetLimitExceeded, SearchShard
from armining.kernels.structures.sets import from_lengths
from tests.kernels.oracle import build_constraints, collect_itemsets, draw_search_inputs, mine_by_brute_force
from tests.set_conversion import to_set_array


@settings(max_examples=200)
@given(draw_search_inputs(), st.integers(1, 3))
def test_counts_of_shards_sum_to_brute_force(search_input, shard_count):
    baskets, constraints = search_input
    rows, expected_count = to_set_array(baskets), len(mine_by_brute_force(baskets, constraints))
    shards = [SearchShard(shard_index, shard_count) for shard_index in range(shard_count)]
    for budget in (expected_count, 10**6):
        assert (
            sum(auto.count_itemsets(rows, constraints, shard, budget) for shard in shards) == expected_count
        )
    if expected_count:
        with pytest.raises(ItemsetLimitExceeded):
            auto.count_itemsets(rows, constraints, SearchShard(), expected_count - 1)


@settings(max_examples=100)
@given(draw_search_inputs(), st.integers(1, 3), st.sampled_from(ALGORITHMS))
def test_counting_accepts_a_result_that_equals_the_budget(search_input, shard_count, algorithm):
    baskets, constraints = search_input
    rows, expected = to_set_array(baskets), mine_by_brute_force(baskets, constraints)
    shards = [SearchShard(shard_index, shard_count) for shard_index in range(shard_count)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget_check, "MIN_COUNTED_BUDGET", 0)
        results = [
            mine_itemsets(rows, constraints, algorithm=algorithm, shard=shard, budget=len(expected))
            for shard in shards
        ]
        assert collect_itemsets(batch for batches in results for batch in batches) == expected


@pytest.mark.parametrize("shard", [SearchShard(), SearchShard(1, 4)])
def test_dense_random_baskets_exceed_the_budget_before_a_tenth_is_written(shard):
    matrix, budget = np.random.default_rng(0).random((400, 60)) < 0.6, budget_check.MIN_COUNTED_BUDGET
    baskets = from_lengths(matrix.sum(axis=1), np.nonzero(matrix)[1])
    batches = mine_itemsets(baskets, build_constraints([12] * 60), shard=shard, budget=budget)
    batch_sizes = []
    with pytest.raises(ItemsetLimitExceeded):
        batch_sizes.extend(len(batch.counts) for batch in batches)
    assert sum(batch_sizes) < budget / 10
