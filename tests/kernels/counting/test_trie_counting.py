import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armining.kernels.counting import trie_counting
from armining.kernels.structures import sets
from tests.set_conversion import to_set_array


def generate_set_lists(max_item, max_length):
    return st.lists(st.sets(st.integers(0, max_item), max_size=max_length).map(sorted), max_size=30)


def from_matrix(matrix):
    return sets.from_lengths(matrix.sum(axis=1), np.nonzero(matrix)[1])


@given(generate_set_lists(9, 9), generate_set_lists(11, 4))
def test_counts_equal_brute_force(baskets, itemsets):
    expected = [sum(set(itemset) <= set(basket) for basket in baskets) for itemset in itemsets]
    assert trie_counting.count_supports(to_set_array(baskets), to_set_array(itemsets)).tolist() == expected


@pytest.mark.parametrize(
    ("basket_count", "item_count", "density"), [(40_000, 12, 0.8), (60_000, 300, 0.02), (30_000, 60, 0.15)]
)
def test_counts_are_exact_on_dense_and_sparse_baskets(basket_count, item_count, density):
    rng = np.random.default_rng(item_count)
    matrix = rng.random((basket_count, item_count)) < density * np.linspace(0.1, 1.2, item_count)
    sample_baskets = [np.flatnonzero(row) for row in matrix[:6000]]
    itemsets = [sorted(rng.permutation(basket)[: rng.integers(1, 7)]) for basket in sample_baskets]
    columns = np.ascontiguousarray(matrix.T)
    expected = [columns[itemset].all(axis=0).sum() for itemset in itemsets]
    assert trie_counting.count_supports(from_matrix(matrix), to_set_array(itemsets)).tolist() == expected


def test_counts_are_exact_for_long_basket_and_large_codes():
    long_basket = list(range(0, 3_000_000, 30))
    baskets = [long_basket, [0, 30], [30, 31], long_basket[1:]]
    pairs = [long_basket[i : i + 2] for i in range(1, len(long_basket) - 1)]
    counts = trie_counting.count_supports(
        to_set_array(baskets), to_set_array([long_basket, [0, 30], [30], [31, 60], *pairs])
    )
    assert counts.tolist() == [1, 2, 4, 0] + [2] * len(pairs)


def test_duplicate_baskets_are_counted_with_multiplicity():
    rng = np.random.default_rng(0)
    distinct_rows = rng.random((3000, 40)) < np.r_[np.full(30, 0.04), np.full(10, 0.7)]
    weights = rng.zipf(1.5, len(distinct_rows)).clip(max=500)
    itemsets = [np.flatnonzero(row & (rng.random(40) < 0.6)) for row in distinct_rows]
    expected = [weights[distinct_rows[:, itemset].all(axis=1)].sum() for itemset in itemsets]
    baskets = from_matrix(rng.permutation(np.repeat(distinct_rows, weights, axis=0)))
    assert trie_counting.count_supports(baskets, to_set_array(itemsets)).tolist() == expected
