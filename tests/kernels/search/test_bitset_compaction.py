import numpy as np
import pytest

from armining.kernels.miners import auto
from armining.kernels.search.contract import SearchShard
from armining.kernels.structures.deduplication import WeightedBaskets
from armining.kernels.structures.sets import from_lengths
from tests.kernels.oracle import build_constraints, collect_itemsets

ITEM_COUNT = 15


def count_all_itemsets(matrix, weights):
    """Return the support count of each itemset in the rows of `matrix`, indexed by its bitmask."""
    counts = np.bincount(matrix @ (1 << np.arange(ITEM_COUNT)), weights, 1 << ITEM_COUNT).astype(int)
    for item in range(ITEM_COUNT):
        halves = counts.reshape(-1, 2, 1 << item)
        halves[:, 0] += halves[:, 1]
    return counts


@pytest.mark.parametrize("shard_count", [1, 3])
@pytest.mark.parametrize("max_weight", [1, 40])
@pytest.mark.parametrize(("density", "min_support"), [(0.3, 0.0005), (0.5, 0.01), (0.95, 0.65)])
def test_search_of_wide_bitsets_equals_brute_force(density, min_support, max_weight, shard_count):
    rng = np.random.default_rng(max_weight)
    matrix, weights = rng.random((4000, ITEM_COUNT)) < density, rng.integers(1, max_weight + 1, 4000)
    rows = from_lengths(matrix.sum(axis=1), np.nonzero(matrix)[1])
    baskets = WeightedBaskets(rows, weights) if max_weight > 1 else rows
    min_count, counts = int(min_support * weights.sum()), count_all_itemsets(matrix, weights)
    constraints = build_constraints([min_count] * ITEM_COUNT)
    shards = [SearchShard(shard_index, shard_count) for shard_index in range(shard_count)]
    batches = (batch for shard in shards for batch in auto.mine_itemsets(baskets, constraints, shard, 10**6))
    assert collect_itemsets(batches) == {
        tuple(item for item in range(ITEM_COUNT) if mask >> item & 1): counts[mask]
        for mask in np.flatnonzero(counts >= min_count)[1:].tolist()
    }
