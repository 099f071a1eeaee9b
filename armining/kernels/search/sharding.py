"""Deterministic division of a search tree among shards that do not communicate.

All shards traverse the top of the tree identically. Each *shared* node there has a *work budget*: the number
of steps that every shard may repeat below it. A child whose part of the budget covers its cost is shared too;
any other child's subtree is owned by one shard. Dense searches, with cheap nodes and large subtrees, are thus
divided at depth, and sparse ones at their roots.

Invariant: the order and costs of a shared node's children depend only on that node, never on a shard's
earlier work.
"""

import numpy as np

from armining.kernels.compilation import inline
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.search_node import SearchNode
from armining.kernels.structures.sets import Int64Array, get_set_count
from armining.kernels.structures.simd import VECTOR_WORDS

SKIP = -1  # work budget value: another shard owns the subtree
OWNED = 0  # work budget value: this shard owns the subtree

SHARED_WORK_BUDGET = 8_000_000  # steps per search; a step takes about a nanosecond
NODE_COST = 200
_GOLDEN_RATIO_MULTIPLIER = 0x9E3779B9  # 2**32 / golden ratio, for Fibonacci hashing


@inline
def select_shard(node_hash: int, position: int, shard_count: int) -> int:
    """Return the shard, below `shard_count`, of the child at `position` of the node with `node_hash`."""
    return (((node_hash + position * _GOLDEN_RATIO_MULTIPLIER) & 0xFFFFFFFF) * shard_count) >> 32


@inline
def compute_child_work_budget(work_budget: int, later_count: int, sibling_count: int, cost: int) -> int:
    """Return a child's part of its parent's `work_budget`, minus the child's `cost`.

    The part is proportional to `later_count + 1`, where `later_count` of the `sibling_count` children follow
    this one.
    """
    return work_budget * 2 * (later_count + 1) // (sibling_count * (sibling_count + 1)) - cost - NODE_COST


def assign_roots(top_node: SearchNode, constraints: Constraints, shard: SearchShard) -> Int64Array:
    """Return, for each item as a root under `top_node`, its work budget in `shard`, `OWNED` or `SKIP`."""
    work_budgets = np.full(len(constraints.min_counts), SKIP, np.int64)
    roots = np.flatnonzero(
        constraints.root_mask[top_node.items] & (top_node.counts >= constraints.min_counts[top_node.items])
    )
    if shard.shard_count == 1:
        work_budgets[top_node.items[roots]] = OWNED
        return work_budgets
    vector_count = get_set_count(top_node.baskets) // (64 * VECTOR_WORDS) + 1
    costs = (
        np.minimum(top_node.projection_sizes[roots], (len(top_node.items) - roots) * vector_count) + NODE_COST
    )
    # Only a root that many items follow can have a very large subtree, so those roots are shared first.
    priority_order = np.argsort(
        -top_node.projection_sizes[roots] / top_node.tidlist_lengths[roots], kind="stable"
    )
    is_shared = costs * 2 * shard.shard_count > costs.sum()
    is_shared[priority_order[np.cumsum(costs[priority_order]) <= SHARED_WORK_BUDGET // 2]] = True
    # Assign the other roots by descending cost, in a round robin that alternates direction.
    unshared = np.flatnonzero(~is_shared)[np.argsort(-costs[~is_shared], kind="stable")]
    cycle_positions = np.arange(len(unshared)) % (2 * shard.shard_count)
    work_budgets[
        top_node.items[
            roots[
                unshared[
                    np.minimum(cycle_positions, 2 * shard.shard_count - 1 - cycle_positions)
                    == shard.shard_index
                ]
            ]
        ]
    ] = OWNED
    work_budgets[top_node.items[roots[is_shared]]] = (
        SHARED_WORK_BUDGET // (2 * max(int(is_shared.sum()), 1)) + 1
    )
    return work_budgets
