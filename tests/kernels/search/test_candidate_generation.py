from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.search.candidate_generation import compute_negative_border, restrict_to_shard
from armining.kernels.search.contract import ItemsetLimitExceeded, SearchShard
from tests.kernels.oracle import build_constraints, draw_search_inputs, mine_by_brute_force
from tests.set_conversion import to_lists, to_set_array


def compute_sorted_border(frequent, constraints, max_candidates=10**6):
    return sorted(
        map(tuple, to_lists(compute_negative_border(to_set_array(frequent), constraints, max_candidates)))
    )


@settings(max_examples=300)
@given(draw_search_inputs(), st.integers(0, 3))
def test_border_is_the_absent_itemsets_with_all_required_subsets(search_input, seed):
    baskets, constraints = search_input
    min_counts, root_mask, conflicts, max_length = constraints
    frequent = list(mine_by_brute_force(baskets, constraints))
    np.random.default_rng(seed).shuffle(frequent)
    known, conflicting_items = set(frequent), to_lists(conflicts)

    def iter_required_subsets(itemset):
        for subset in combinations(itemset, len(itemset) - 1):
            if subset and root_mask[subset[0]] and min_counts[subset[0]] == min_counts[itemset[0]]:
                yield subset

    assert compute_sorted_border(frequent + frequent[:seed], constraints) == sorted(
        itemset
        for length in range(1, max_length + 1)
        for itemset in combinations(range(len(root_mask)), length)
        if root_mask[itemset[0]] and itemset not in known and known.issuperset(iter_required_subsets(itemset))
        if not any(other_item in conflicting_items[item] for item, other_item in combinations(itemset, 2))
    )


@settings(max_examples=200)
@given(draw_search_inputs())
def test_repeated_border_expansion_finds_every_frequent_itemset(search_input):
    baskets, constraints = search_input
    expected = set(mine_by_brute_force(baskets, constraints))
    known = set(mine_by_brute_force(baskets[::2], constraints))
    while missed := expected.intersection(compute_sorted_border(known, constraints)):
        known |= missed
    assert known == expected


def test_border_equals_toivonen_example():
    a, b, c, d, e, f = range(6)
    frequent = [[a], [b], [c], [f], [a, b], [a, c], [a, f], [c, f], [a, c, f]]
    assert compute_sorted_border(frequent, build_constraints([1] * 6), max_candidates=4) == [
        (b, c),
        (b, f),
        (d,),
        (e,),
    ]
    with pytest.raises(ItemsetLimitExceeded):
        compute_sorted_border(frequent, build_constraints([1] * 6), max_candidates=3)


def test_oversized_border_raises_before_it_is_materialized():
    with pytest.raises(ItemsetLimitExceeded):
        compute_sorted_border([[item] for item in range(100_000)], build_constraints([1] * 100_000))


def test_shards_partition_the_root_mask():
    constraints = build_constraints([1] * 9, roots=[0, 2, 3, 4, 5, 7, 8])
    roots = [
        np.flatnonzero(restrict_to_shard(constraints, SearchShard(shard_index, 3)).root_mask).tolist()
        for shard_index in range(3)
    ]
    assert roots == [[0, 7, 8], [2, 5], [3, 4]]
