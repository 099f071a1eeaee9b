"""Brute-force expected results for the miners, and a Hypothesis strategy for their inputs."""

from collections import Counter
from itertools import combinations

import numpy as np
from hypothesis import strategies as st

from armining.kernels.search.contract import Constraints
from tests.set_conversion import to_lists, to_set_array


def build_constraints(min_counts, *, roots=None, conflicts=(), max_length=None):
    """Return `Constraints` from lists. `roots` lists items, and `conflicts` lists pairs of items."""
    items = range(len(min_counts))
    conflicting_items = [set() for _ in items]
    for item, other_item in conflicts:
        conflicting_items[item].add(other_item)
        conflicting_items[other_item].add(item)
    return Constraints(
        np.array(min_counts, np.int64),
        np.ones(len(items), bool) if roots is None else np.isin(items, list(roots)),
        to_set_array(map(sorted, conflicting_items)),
        max(len(items), 1) if max_length is None else max_length,
    )


def mine_by_brute_force(baskets, constraints, itemset_type="all"):
    """Map each itemset of `itemset_type` in `baskets` (lists), as a tuple, to its support count.

    Closedness and maximality are tested against all frequent itemsets, regardless of root or length.
    """
    conflicting_items = [set(row) for row in to_lists(constraints.conflicts)]
    max_length = constraints.max_length if itemset_type == "all" else len(conflicting_items)
    counts = Counter(
        itemset
        for basket in baskets
        for length in range(1, min(len(basket), max_length) + 1)
        for itemset in combinations(sorted(basket), length)
    )
    frequent = {
        itemset: count
        for itemset, count in counts.items()
        if count >= constraints.min_counts[itemset[0]]
        and all(conflicting_items[item].isdisjoint(itemset) for item in itemset)
    }
    covered = {
        subset
        for itemset, count in (frequent.items() if itemset_type != "all" else ())
        for length in range(1, len(itemset))
        for subset in combinations(itemset, length)
        if itemset_type == "maximal" or counts[subset] == count
    }
    return {
        itemset: count
        for itemset, count in frequent.items()
        if itemset not in covered
        and constraints.root_mask[itemset[0]]
        and len(itemset) <= constraints.max_length
    }


def collect_itemsets(batches):
    """Return a miner's `batches` in the format of `mine_by_brute_force`. Duplicates fail an assertion."""
    rows = [
        (tuple(itemset), count)
        for batch in batches
        for itemset, count in zip(to_lists(batch.sets), batch.counts.tolist(), strict=True)
    ]
    assert len(dict(rows)) == len(rows)
    return dict(rows)


@st.composite
def draw_search_inputs(draw, *, multiple_supports=True, roots=True, conflicts=True, max_length=True):
    """Draw baskets (lists) and constraints. Each keyword enables one type of constraint."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    item_count = draw(st.sampled_from([8, 0, 1, 3, 5, 9, 10]))
    basket_count = draw(st.sampled_from([20, 0, 1, 2, 6, 70, 150]))
    frequencies = rng.choice([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1], item_count) * draw(st.sampled_from([1, 1, 0.5]))
    matrix = rng.random((basket_count, item_count)) < frequencies
    if draw(st.booleans()):  # few distinct baskets, and therefore many perfect extensions
        matrix = matrix[rng.integers(0, basket_count // 5 + 1, basket_count)]

    def draw_flag(is_allowed):
        return is_allowed and draw(st.booleans())

    max_min_count = draw(st.sampled_from([2, 1, basket_count // 8 + 1, basket_count // 2 + 1]))
    min_counts = np.sort(rng.integers(1, max_min_count + 1, item_count))
    pairs = [pair for pair in combinations(range(item_count), 2) if rng.random() < 0.15]
    return [np.flatnonzero(row).tolist() for row in matrix], build_constraints(
        min_counts if draw_flag(multiple_supports) else [max_min_count] * item_count,
        roots=np.flatnonzero(rng.random(item_count) < 0.5) if draw_flag(roots) else None,
        conflicts=pairs if draw_flag(conflicts) else (),
        max_length=draw(st.integers(1, 4)) if draw_flag(max_length) else None,
    )
