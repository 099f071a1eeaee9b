from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armining.kernels.counting import estimation
from armining.kernels.structures import sets


def build_index(baskets, item_count):
    lengths = np.array([len(basket) for basket in baskets], np.int64)
    items = np.array([item for basket in baskets for item in sorted(basket)], np.int32)
    return estimation.build_basket_index(sets.from_lengths(lengths, items), item_count)


def count_by_brute_force(baskets, min_count):
    subsets = [
        sum(1 << item for item in subset)
        for basket in baskets
        for size in range(1, len(basket) + 1)
        for subset in combinations(basket, size)
    ]
    return int((np.unique(subsets, return_counts=True)[1] >= min_count).sum())


def estimate_count(index, min_count, seed=0, max_itemsets=1e12):
    return estimation.estimate_itemset_count(index, min_count, max_itemsets, np.random.default_rng(seed))


@given(st.lists(st.sets(st.integers(0, 7)), min_size=6, max_size=80), st.integers(1, 6))
def test_small_tree_is_counted_exactly(baskets, min_count):
    assert estimate_count(build_index(baskets, 8), min_count) == (
        count_by_brute_force(baskets, min_count),
        True,
    )


def test_sparse_baskets_are_counted_exactly():
    rng = np.random.default_rng(1)
    baskets = [set(rng.integers(60, size=3).tolist()) for _ in range(3000)]
    assert estimate_count(build_index(baskets, 60), 2) == (count_by_brute_force(baskets, 2), True)


def test_sampled_traversal_is_unbiased(monkeypatch):
    monkeypatch.setattr(estimation, "_MAX_LEVEL_NODES", 8)
    monkeypatch.setattr(estimation, "_MIN_LEVEL_NODES", 4)
    rows = np.random.default_rng(2).random((100, 12)) < np.linspace(0.3, 0.9, 12)
    baskets = [np.flatnonzero(row).tolist() for row in rows]
    index = build_index(baskets, 12)
    estimates = [estimate_count(index, 8, seed) for seed in range(200)]
    assert not any(estimate.is_exact for estimate in estimates)
    assert np.mean([estimate.itemset_count for estimate in estimates]) == pytest.approx(
        count_by_brute_force(baskets, 8), rel=0.03
    )


def test_duplicate_basket_is_counted_by_perfect_extensions():
    assert (
        estimate_count(build_index([range(40)] * 3 + [[]], 40), 3, max_itemsets=2.0**41).itemset_count
        == 2**40 - 1
    )


def test_traversal_stops_above_max_itemsets():
    estimate = estimate_count(build_index([range(5000)] * 2, 5000), 1, max_itemsets=1e6)
    assert 1e6 < estimate.itemset_count < np.inf
    assert not estimate.is_exact
