import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.miners import apriori
from armining.kernels.search.contract import ItemsetLimitExceeded, SearchShard
from tests.kernels.oracle import build_constraints, collect_itemsets, draw_search_inputs, mine_by_brute_force
from tests.set_conversion import to_set_array


@settings(max_examples=200)
@given(draw_search_inputs(), st.integers(1, 3), st.sampled_from([0, 30, 10**6]))
def test_shards_equal_brute_force_for_any_level_buffer_size(search_input, shard_count, max_level_items):
    baskets, constraints = search_input
    expected = mine_by_brute_force(baskets, constraints)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apriori, "_MAX_LEVEL_ITEMS", max_level_items)
        patch.setattr("armining.kernels.search.occurrence_delivery.BATCH_ITEMS", max_level_items)
        shard_results = [
            apriori.mine_itemsets(
                to_set_array(baskets), constraints, SearchShard(shard_index, shard_count), len(expected)
            )
            for shard_index in range(shard_count)
        ]
        assert collect_itemsets(batch for batches in shard_results for batch in batches) == expected


def test_levels_of_many_batches_are_complete():
    batches = list(
        apriori.mine_itemsets(
            to_set_array([range(21)] * 2), build_constraints([2] * 21), SearchShard(), 2**21 - 1
        )
    )
    assert sum(len(batch.counts) for batch in batches) == 2**21 - 1


def test_one_itemset_over_budget_raises():
    with pytest.raises(ItemsetLimitExceeded):
        list(
            apriori.mine_itemsets(
                to_set_array([[0, 1], [2, 3]]), build_constraints([1] * 4), SearchShard(), 5
            )
        )


def test_lower_bound_detects_exponential_result():
    baskets = to_set_array([range(40)] * 2)
    with pytest.raises(ItemsetLimitExceeded) as raised:
        list(apriori.mine_itemsets(baskets, build_constraints([2] * 40), SearchShard(), 50_000_000))
    assert raised.value.witness.tolist() == list(range(40))
    assert (
        len(
            collect_itemsets(
                apriori.mine_itemsets(baskets, build_constraints([2] * 40, max_length=2), SearchShard(), 820)
            )
        )
        == 820
    )
