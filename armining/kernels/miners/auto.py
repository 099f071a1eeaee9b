"""The default miner: at each node it uses bitsets if they are cheaper, and otherwise projects again.

Sparse data is projected once or twice, until few items and baskets remain. Dense data goes directly to
bitsets. Duplicate baskets are merged wherever a sample shows many.
"""

from collections.abc import Iterator

from armining.kernels.search.bitset_search import mine_with_bitsets, should_use_bitsets
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.depth_first import (
    SearchCoroutine,
    SearchState,
    count_depth_first_search,
    run_depth_first_search,
)
from armining.kernels.search.projection_search import mine_by_projection
from armining.kernels.search.search_node import SearchNode
from armining.kernels.structures.sets import Itemsets
from armining.kernels.structures.weighted_baskets import Baskets


def mine_itemsets(
    baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Yield the frequent itemsets of `baskets` in `shard`, in batches, at most `budget` in total."""
    return run_depth_first_search(_mine_node, baskets, constraints, shard, budget)


def count_itemsets(baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int) -> int:
    """Return the number of frequent itemsets of `baskets` in `shard`, or raise `ItemsetLimitExceeded`."""
    return count_depth_first_search(_mine_node, baskets, constraints, shard, budget)


def _mine_node(node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Emit all descendants of `node` to `state`."""
    if should_use_bitsets(node, state):
        return mine_with_bitsets(node, state)
    return mine_by_projection(node, state, _mine_node, use_bitsets=True)
