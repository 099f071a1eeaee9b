"""The steps that all depth-first miners share: applying constraints and sharding, and emitting itemsets.

A miner computes support counts and, for each child of the node at `depth`, calls:

    work_budget = compute_work_budget(...)    # skip the child if this is SKIP
    enter_child(...)                          # the child is now the node at `depth + 1`
    if can_extend(...):
        ... accept_extension(...) ...         # for each later sibling: is it a child of the new node?
    emit_node(...)

An itemset's root is the first item of its path. Below the root, a miner may order items freely.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import inline, kernel
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.output_buffer import (
    OutputBuffer,
    append_family,
    count_family,
    count_search,
    create_output_buffer,
    has_conflict,
    is_full,
    run_search,
)
from armining.kernels.search.search_node import SearchNode, create_top_node
from armining.kernels.search.sharding import (
    OWNED,
    SKIP,
    assign_roots,
    compute_child_work_budget,
    select_shard,
)
from armining.kernels.structures.hashing import hash_integer
from armining.kernels.structures.sets import CodeArray, Int64Array, Itemsets
from armining.kernels.structures.weighted_baskets import Baskets, count_baskets

# The columns of `SearchState.path_table`.
_COUNT, _MIN_COUNT, _EXTENSIONS_END, _WORK_BUDGET, _HASH = range(5)
# The elements of `SearchState.bound_check`.
_MAX_CHECKED_LENGTH, _IS_CHECK_DUE = range(2)


class SearchState(NamedTuple):
    """The state of a depth-first search along the path from the empty itemset to the current node."""

    constraints: Constraints
    shard: SearchShard
    output: OutputBuffer
    root_work_budgets: Int64Array
    path: CodeArray  # the node at depth d is the itemset `path[:d]`
    perfect_extensions: CodeArray  # of all nodes on the path
    # Per depth: support count, minimum count, end of the perfect extensions, work budget, hash.
    path_table: Int64Array
    # The longest family length that needs no lower-bound check, and whether it just increased.
    bound_check: Int64Array


# A search that yields whenever `should_pause`, so that its output is flushed.
SearchCoroutine = Iterator[None]
NodeMiner = Callable[[SearchNode, SearchState], SearchCoroutine]  # emits all descendants of a node


def run_depth_first_search(
    mine_node: NodeMiner, baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Apply `mine_node` to the top node of `baskets`, and yield the itemsets of `shard`, at most `budget`."""
    search, output = _start_search(mine_node, baskets, constraints, shard, budget)
    return run_search(search, constraints, budget, output=output)


def count_depth_first_search(
    mine_node: NodeMiner, baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> int:
    """Return the number of itemsets that `run_depth_first_search` yields, without writing them."""
    search, output = _start_search(mine_node, baskets, constraints, shard, budget)
    return count_search(search, constraints, budget, output=output)


def _start_search(
    mine_node: NodeMiner, baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> tuple[Callable[[OutputBuffer], bool], OutputBuffer]:
    """Return a resumable search for `run_search`, and the buffer that it fills."""
    top_node, output = create_top_node(baskets, constraints), create_output_buffer(constraints)
    if top_node is None:
        return lambda _: True, output
    max_length = len(top_node.items)
    path, perfect_extensions = np.empty((2, max_length), np.int32)
    path_table = np.empty((max_length + 1, 5), np.int64)
    path_table[0] = count_baskets(baskets), constraints.min_counts[top_node.items[0]], 0, OWNED, 0
    bound_check = np.array([budget.bit_length() - 1, False])
    state = SearchState(
        constraints,
        shard,
        output,
        assign_roots(top_node, constraints, shard),
        path,
        perfect_extensions,
        path_table,
        bound_check,
    )
    coroutine = mine_node(top_node, state)

    def resume_search(_: OutputBuffer) -> bool:
        bound_check[_IS_CHECK_DUE] = False
        return next(coroutine, True) is True

    return resume_search, output


@inline
def should_pause(state: SearchState) -> bool:
    """Return whether the output of `state` must be flushed or checked before the next `emit_node`."""
    return is_full(state.output) or bool(state.bound_check[_IS_CHECK_DUE])


@inline
def is_shared(state: SearchState, depth: int) -> bool:
    """Return whether all shards visit the node at `depth`."""
    return bool(state.path_table[depth, _WORK_BUDGET] > OWNED)


@inline
def can_extend(state: SearchState, depth: int) -> bool:
    """Return whether the node at `depth` is shorter than `max_length`."""
    return depth < state.constraints.max_length


@inline
def get_min_count(state: SearchState, depth: int) -> int:
    """Return the minimum support count for the node at `depth` and its descendants."""
    return int(state.path_table[depth, _MIN_COUNT])


@inline
def get_support_count(state: SearchState, depth: int) -> int:
    """Return the support count of the node at `depth`."""
    return int(state.path_table[depth, _COUNT])


@kernel
def compute_relative_min_support(path_table: Int64Array, depth: int) -> float:
    """Return the minimum count of the node at `depth` of `path_table`, as a fraction of its support count."""
    return float(path_table[depth, _MIN_COUNT] / path_table[depth, _COUNT])


@inline
def compute_work_budget(
    state: SearchState, depth: int, item: int, later_count: int, sibling_count: int, cost: int
) -> int:
    """Return `SKIP`, `OWNED` or a work budget for the child that adds `item` to the node at `depth`.

    `later_count`, `sibling_count` and `cost` are as in `compute_child_work_budget`.
    """
    if depth == 0:
        return int(state.root_work_budgets[item])
    if not is_shared(state, depth):
        return OWNED
    child_budget = compute_child_work_budget(
        state.path_table[depth, _WORK_BUDGET], later_count, sibling_count, cost
    )
    if child_budget > OWNED:
        return child_budget
    return (
        OWNED
        if select_shard(state.path_table[depth, _HASH], later_count, state.shard.shard_count)
        == state.shard.shard_index
        else SKIP
    )


@inline
def enter_child(state: SearchState, depth: int, item: int, support_count: int, work_budget: int) -> None:
    """Enter the child that adds `item` to the node at `depth`, with its `support_count` and `work_budget`."""
    path_table = state.path_table
    state.path[depth] = item
    path_table[depth + 1, _COUNT] = support_count
    path_table[depth + 1, _MIN_COUNT] = state.constraints.min_counts[state.path[0]]
    path_table[depth + 1, _EXTENSIONS_END] = path_table[depth, _EXTENSIONS_END]
    path_table[depth + 1, _WORK_BUDGET] = work_budget
    if work_budget > OWNED:
        path_table[depth + 1, _HASH] = hash_integer(path_table[depth, _HASH] + item) >> np.uint64(32)


@inline
def accept_extension(state: SearchState, depth: int, item: int, support_count: int) -> bool:
    """Return whether `item`, a later sibling with this `support_count`, gives the node at `depth` a child.

    A perfect extension is stored in `state` instead. Shared nodes treat it as a child, so that large families
    are divided among shards too.
    """
    if support_count < get_min_count(state, depth):
        return False
    conflicts = state.constraints.conflicts
    if len(conflicts.items) and has_conflict(conflicts, state.path[depth - 1], item):
        return False
    if support_count < get_support_count(state, depth) or is_shared(state, depth):
        return True
    state.perfect_extensions[state.path_table[depth, _EXTENSIONS_END]] = item
    state.path_table[depth, _EXTENSIONS_END] += 1
    return False


@inline
def emit_node(state: SearchState, depth: int) -> None:
    """Append the node at `depth` to the output, with its own and its ancestors' perfect extensions.

    Exactly one shard emits a shared node.
    """
    if (
        is_shared(state, depth)
        and select_shard(state.path_table[depth, _HASH], 0, state.shard.shard_count)
        != state.shard.shard_index
    ):
        return
    extension_count = state.path_table[depth, _EXTENSIONS_END] if can_extend(state, depth) else 0
    max_counted_length = min(state.constraints.max_length, state.bound_check[_MAX_CHECKED_LENGTH])
    if depth + extension_count <= max_counted_length and count_family(state.output, extension_count):
        return
    append_family(
        state.output,
        state.path,
        depth,
        state.perfect_extensions,
        extension_count,
        get_support_count(state, depth),
    )
    if depth + extension_count > state.bound_check[_MAX_CHECKED_LENGTH]:
        state.bound_check[_MAX_CHECKED_LENGTH], state.bound_check[_IS_CHECK_DUE] = (
            depth + extension_count,
            True,
        )
