from itertools import combinations

import numpy as np
import pytest

from armining.kernels.search import output_buffer
from tests.kernels.oracle import build_constraints, collect_itemsets, mine_by_brute_force


def expand_family(base, extensions, constraints, budget, **keywords):
    def write_family(buffer):
        output_buffer.append_family(
            buffer, np.int32(base), len(base), np.int32(extensions), len(extensions), 1
        )
        return True

    return output_buffer.run_search(write_family, constraints, budget, **keywords)


@pytest.mark.parametrize("max_length", [2, 3, 8])
@pytest.mark.parametrize("conflicts", [[], [(4, 5), (1, 7), (2, 6)]])
def test_family_is_expanded_in_bounded_batches(monkeypatch, conflicts, max_length):
    monkeypatch.setattr(output_buffer, "BATCH_ITEMS", 10)
    constraints = build_constraints([1] * 8, conflicts=conflicts, max_length=max_length)
    batches = list(expand_family([4, 0], [7, 1, 5, 3, 6, 2], constraints, 1000))
    assert max(len(batch.sets.items) for batch in batches) <= 10 + max_length
    subsets = mine_by_brute_force([range(8)], constraints)
    assert collect_itemsets(batches) == {itemset: 1 for itemset in subsets if {0, 4} <= set(itemset)}


@pytest.mark.parametrize("base_length", [1, 13, 16, 29, 63, 100])
def test_long_itemsets_are_sorted(base_length):
    items = np.random.default_rng(base_length).permutation(base_length + 5).tolist()
    base, extensions = items[:base_length], items[base_length:]
    batches = expand_family(base, extensions, build_constraints([1] * len(items)), 32, condensed=True)
    subsets = (subset for length in range(6) for subset in combinations(extensions, length))
    assert collect_itemsets(batches) == {tuple(sorted([*base, *subset])): 1 for subset in subsets}


def test_condensed_search_skips_lower_bound_check():
    batches = expand_family(range(40), [], build_constraints([1] * 40), 1, condensed=True)
    assert collect_itemsets(batches) == {tuple(range(40)): 1}
