"""H-Mine (Pei et al., 2001): a projection is a queue of links into the baskets, which are never copied.

At each node, a basket is in the queue of its first item that extends the node. When that item is mined, its
queue contains exactly the baskets with the item, and they then move to the queues of their next items. Links
cause random memory access, so input with more than `MAX_LINKED_ITEMS` items is first projected by item.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.depth_first import (
    SearchCoroutine,
    SearchState,
    accept_extension,
    can_extend,
    emit_node,
    run_depth_first_search,
    should_pause,
)
from armining.kernels.search.projection_search import mine_by_projection
from armining.kernels.search.search_frontier import (
    COUNT,
    END,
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
from armining.kernels.search.search_node import SearchNode
from armining.kernels.structures.sets import CodeArray, Int64Array, Itemsets, SetArray, get_lengths
from armining.kernels.structures.weighted_baskets import Baskets

MAX_LINKED_ITEMS = 1_000_000

_BASKET, _ITEM_OFFSET, _NEXT_LINK = range(3)  # the columns of a link
_NONE = -1
_BASKET_COST = 20


class _HeaderTables(NamedTuple):
    """The header tables of all nodes on the path, overlaid in arrays indexed by the items of `top_node`.

    A child's OFFSET is its index in these arrays. A deeper table shadows the entry of a shallower one, whose
    queue head is saved as the child's LENGTH. A level's MINER_DATA is its first link.
    """

    top_node: SearchNode
    queue_heads: Int64Array  # the first link of each queue
    depths: CodeArray  # of the deepest node that the item extends
    item_counts: Int64Array  # all 0 between children
    observed_items: Int64Array  # the items with a nonzero count
    registered_rows: Int64Array  # one element: the number of frontier rows that are in the tables


def mine_itemsets(
    baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Yield the frequent itemsets of `baskets` in `shard`, in batches, at most `budget` in total."""
    return run_depth_first_search(_mine_node, baskets, constraints, shard, budget)


def _mine_node(top_node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Link the baskets of `top_node`, or project it if it is too large, and emit its descendants."""
    if len(top_node.baskets.items) > MAX_LINKED_ITEMS:
        return mine_by_projection(top_node, state, _mine_node, use_bitsets=False)
    item_count, link_count = len(top_node.items), int(np.count_nonzero(get_lengths(top_node.baskets) > 1))
    headers = _HeaderTables(
        top_node,
        np.full(item_count, _NONE),
        np.full(item_count, top_node.depth, np.int32),
        np.zeros(item_count, np.int64),
        np.empty(item_count + 1, np.int64),
        np.array([item_count]),
    )
    links = np.empty((2 * link_count, 3), np.int32)
    _link_baskets(top_node.baskets, headers.queue_heads, links)
    frontier = create_frontier(
        top_node.depth, (top_node.items, top_node.counts, np.arange(item_count)), link_count
    )
    return run_to_completion(_search_links, frontier, links, headers, state)


@in_place
def _link_baskets(baskets: SetArray, queue_heads: Int64Array, links: CodeArray) -> None:
    """Link each of `baskets` that has at least two items into the queue of its first item."""
    link = 0
    for basket in range(len(baskets.offsets) - 1):
        offset = baskets.offsets[basket]
        if offset + 1 < baskets.offsets[basket + 1]:
            links[link, _BASKET], links[link, _ITEM_OFFSET] = basket, offset
            links[link, _NEXT_LINK], queue_heads[baskets.items[offset]] = (
                queue_heads[baskets.items[offset]],
                link,
            )
            link += 1


@in_place
def _search_links(frontier: Frontier, links: CodeArray, headers: _HeaderTables, state: SearchState) -> bool:
    """Search `frontier` by moving `links` between queues. Return True when finished, or False to pause."""
    children, levels = frontier.children, frontier.levels
    while True:
        row = find_next_child(frontier)
        if row < 0:
            return True
        depth = get_depth(frontier)
        first_link = levels[depth, STORE_END]
        if should_pause(state) or not has_capacity(frontier, links, first_link - levels[depth, MINER_DATA]):
            return False
        _pop_tables(children, levels[depth, END], headers)
        is_entered = enter_next_child(frontier, state, children[row, COUNT] * _BASKET_COST)
        is_extensible = is_entered and can_extend(state, depth + 1)
        stop_link = (
            _drain_queue(children[row, OFFSET], depth, links, first_link, headers)
            if can_extend(state, depth + 1)
            else first_link
        )
        if is_extensible:
            _push_table(frontier, links, first_link, stop_link, headers, state)
        if is_entered:
            emit_node(state, depth + 1)


@inline
def _pop_tables(children: Int64Array, end: int, headers: _HeaderTables) -> None:
    """Restore the entries of `headers` that the finished rows `children[end:]` shadowed."""
    for row in range(headers.registered_rows[0] - 1, end - 1, -1):
        headers.queue_heads[children[row, OFFSET]] = children[row, LENGTH]
        headers.depths[children[row, OFFSET]] -= 1
    headers.registered_rows[0] = end


@inline
def _advance_link(link: int, depth: int, links: CodeArray, headers: _HeaderTables) -> None:
    """Enqueue `link` at its basket's next item that extends the node at `depth`, unless it is the last."""
    baskets = headers.top_node.baskets
    for offset in range(links[link, _ITEM_OFFSET] + 1, baskets.offsets[links[link, _BASKET] + 1] - 1):
        item = baskets.items[offset]
        if headers.depths[item] == depth:
            links[link, _ITEM_OFFSET], links[link, _NEXT_LINK] = offset, headers.queue_heads[item]
            headers.queue_heads[item] = link
            break


@inline
def _drain_queue(item: int, depth: int, links: CodeArray, store_end: int, headers: _HeaderTables) -> int:
    """Move the links in the queue of `item` to later queues, and copy each to `links[store_end:]`.

    Return the end of the copies.
    """
    link = headers.queue_heads[item]
    while link != _NONE:
        next_link = links[link, _NEXT_LINK]
        links[store_end, _BASKET], links[store_end, _ITEM_OFFSET] = (
            links[link, _BASKET],
            links[link, _ITEM_OFFSET],
        )
        _advance_link(link, depth, links, headers)
        link, store_end = next_link, store_end + 1
    return store_end


@inline
def _push_table(
    frontier: Frontier,
    links: CodeArray,
    first_link: int,
    stop_link: int,
    headers: _HeaderTables,
    state: SearchState,
) -> None:
    """Insert the children of the current node, and enqueue `links[first_link:stop_link]` for them."""
    top_node, item_counts, depth = headers.top_node, headers.item_counts, get_depth(frontier)
    observed_count = 0
    for link in range(first_link, stop_link):
        basket = links[link, _BASKET]
        for offset in range(links[link, _ITEM_OFFSET] + 1, top_node.baskets.offsets[basket + 1]):
            item = np.uint32(top_node.baskets.items[np.uint64(offset)])
            headers.observed_items[observed_count] = item
            observed_count += item_counts[item] == 0
            item_counts[item] += 1 << top_node.log2_weights[basket >> 6]
    for i in range(observed_count):
        code = headers.observed_items[i]
        support_count, item_counts[code] = item_counts[code], 0
        if headers.depths[code] == depth - 1 and accept_extension(
            state, depth, top_node.items[code], support_count
        ):
            insert_child(
                frontier, (top_node.items[code], support_count, code, headers.queue_heads[code]), OFFSET
            )
            headers.queue_heads[code], headers.depths[code] = _NONE, depth
    frontier.levels[depth, MINER_DATA], frontier.levels[depth, STORE_END] = first_link, stop_link
    if frontier.levels[depth, END] > headers.registered_rows[0] + 1:
        for link in range(first_link, stop_link):
            _advance_link(link, depth, links, headers)
    headers.registered_rows[0] = frontier.levels[depth, END]
