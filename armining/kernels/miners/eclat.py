"""Eclat (Zaki, 2000): a child's basket set is the intersection of two siblings' basket sets.

Dense data uses bitsets. Sparse data is projected by root, which counts all pairs at once, and each root then
uses bitsets or tidlists. Where children retain most of their parent's baskets, tidlists are replaced by
diffsets (Zaki and Gouda, 2003): the parent's baskets that a child lacks.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.bitset_search import (
    MAX_BITSET_WORDS,
    compute_bitset_width,
    mine_with_bitsets,
    should_use_bitsets,
)
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.depth_first import (
    SearchCoroutine,
    SearchState,
    accept_extension,
    can_extend,
    emit_node,
    get_support_count,
    run_depth_first_search,
    should_pause,
)
from armining.kernels.search.projection_search import mine_by_projection
from armining.kernels.search.search_frontier import (
    COUNT,
    END,
    FIRST,
    ITEM,
    LENGTH,
    MINER_DATA,
    OFFSET,
    STORE_END,
    Frontier,
    create_frontier,
    enter_next_child,
    find_next_child,
    get_depth,
    has_capacity,
    insert_child,
    run_to_completion,
)
from armining.kernels.search.search_node import SearchNode, build_tidlists
from armining.kernels.structures.deduplication import expand_weights
from armining.kernels.structures.sets import CodeArray, Int64Array, Itemsets, get_set_count
from armining.kernels.structures.weighted_baskets import Baskets

_TIDLISTS, _DIFFSETS = range(2)


class _BasketMembership(NamedTuple):
    """A basket is in the marked tidlist if its epoch is `current_epoch`, so marks never need clearing."""

    epochs: Int64Array
    current_epoch: Int64Array  # one element
    weights: Int64Array


def mine_itemsets(
    baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Yield the frequent itemsets of `baskets` in `shard`, in batches, at most `budget` in total."""
    return run_depth_first_search(_mine_top_node, baskets, constraints, shard, budget)


def _mine_top_node(top_node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Emit all descendants of `top_node`, on bitsets or after projecting by root."""
    if should_use_bitsets(top_node, state):
        return mine_with_bitsets(top_node, state)
    return mine_by_projection(top_node, state, _mine_root_node, use_bitsets=True)


def _mine_root_node(node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Emit all descendants of `node`, on bitsets if they are small enough and otherwise on tidlists."""
    word_count = len(node.items) * compute_bitset_width(get_set_count(node.baskets))
    if word_count <= min(2 * len(node.baskets.items), MAX_BITSET_WORDS):
        return mine_with_bitsets(node, state)
    return mine_with_tidlists(node, state)


def mine_with_tidlists(node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Build a tidlist for each extension of `node`, and emit all descendants of `node` to `state`."""
    tidlists, weights = build_tidlists(node), expand_weights(node.baskets, node.log2_weights)
    order = np.argsort(node.counts, kind="stable") if node.depth else np.arange(len(node.items))
    columns = node.items[order], node.counts[order], tidlists.offsets[order], node.tidlist_lengths[order]
    frontier = create_frontier(node.depth, columns, len(tidlists.items), _TIDLISTS)
    membership = _BasketMembership(np.zeros(len(weights), np.int64), np.zeros(1, np.int64), weights)
    return run_to_completion(_search_tidlists, frontier, tidlists.items, membership, state)


@in_place
def _search_tidlists(
    frontier: Frontier, tidlists: CodeArray, membership: _BasketMembership, state: SearchState
) -> bool:
    """Search `frontier` by intersecting `tidlists`. Return True when finished, or False to pause.

    A child's OFFSET and LENGTH locate its list, and a level's MINER_DATA is `_TIDLISTS` or `_DIFFSETS`. For
    tidlists t and diffsets d(PX) = t(P) - t(PX):

        t(PXY) = t(PY) & t(PX)
        d(PXY) = t(PX) - t(PY) = d(PY) - d(PX)
    """
    children, levels = frontier.children, frontier.levels
    while True:
        row = find_next_child(frontier)
        if row < 0:
            return True
        depth = get_depth(frontier)
        end, representation = levels[depth, END], levels[depth, MINER_DATA]
        cost = 1
        for sibling in range(row + 1, end):
            cost += max(children[row, LENGTH], children[sibling, LENGTH])
        if should_pause(state) or not has_capacity(frontier, tidlists, cost):
            return False
        if not enter_next_child(frontier, state, cost):
            continue
        if can_extend(state, depth + 1):
            # First-level tidlists may omit one-item baskets, so no diffset is derived from them.
            is_dense = levels[depth, FIRST] > 0 and 2 * children[row, COUNT] > get_support_count(state, depth)
            starts_diffsets = is_dense and representation == _TIDLISTS
            levels[depth + 1, MINER_DATA] = _DIFFSETS if starts_diffsets else representation
            if not starts_diffsets:
                _mark_tidlist(children[row], tidlists, membership)
            for sibling in range(row + 1, end):
                store_end = levels[depth + 1, STORE_END]
                if starts_diffsets:
                    _mark_tidlist(children[sibling], tidlists, membership)
                source = children[row if starts_diffsets else sibling]
                length, weight = _filter_tidlist(
                    source,
                    tidlists,
                    membership,
                    store_end,
                    representation == _TIDLISTS and not starts_diffsets,
                )
                support_count = (
                    weight if levels[depth + 1, MINER_DATA] == _TIDLISTS else children[row, COUNT] - weight
                )
                if accept_extension(state, depth + 1, children[sibling, ITEM], support_count):
                    insert_child(frontier, (children[sibling, ITEM], support_count, store_end, length), COUNT)
                    levels[depth + 1, STORE_END] += length
        emit_node(state, depth + 1)


@inline
def _mark_tidlist(child: Int64Array, tidlists: CodeArray, membership: _BasketMembership) -> None:
    """Start a new epoch of `membership`, and mark the baskets in the list of `child`."""
    membership.current_epoch[0] += 1
    for offset in range(child[OFFSET], child[OFFSET] + child[LENGTH]):
        membership.epochs[tidlists[offset]] = membership.current_epoch[0]


@inline
def _filter_tidlist(
    child: Int64Array, tidlists: CodeArray, membership: _BasketMembership, store_end: int, keeps_marked: bool
) -> tuple[int, int]:
    """Copy the baskets of `child` whose mark equals `keeps_marked` to `tidlists[store_end:]`.

    Return their count and their total weight.
    """
    length = weight = 0
    current_epoch = membership.current_epoch[0]
    for offset in range(child[OFFSET], child[OFFSET] + child[LENGTH]):
        basket = np.uint32(tidlists[np.uint64(offset)])
        is_retained = (membership.epochs[basket] == current_epoch) == keeps_marked
        tidlists[np.uint64(store_end + length)] = basket
        length += is_retained
        weight += is_retained * membership.weights[basket]
    return length, weight
