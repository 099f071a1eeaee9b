"""Mining by projection: each child of a node gets a copy of the basket suffixes that follow its item.

One pass over that projection counts all of the child's extensions. The projection is then filtered to the
frequent ones, and either converted to bitsets in the same kernel or returned to the caller as a new node.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.bitset_compaction import WIDTH
from armining.kernels.search.bitset_search import (
    compute_bitset_width,
    is_intersection_cheaper,
    search_bitsets,
)
from armining.kernels.search.depth_first import (
    NodeMiner,
    SearchCoroutine,
    SearchState,
    accept_extension,
    can_extend,
    compute_relative_min_support,
    compute_work_budget,
    emit_node,
    enter_child,
    get_min_count,
    should_pause,
)
from armining.kernels.search.packed_entries import (
    PackedEntryArray,
    count_projection_items,
    fill_projection_bitsets,
    filter_projection,
    select_entry_dtype,
    unpack_item,
    unpack_projection,
    write_projections,
)
from armining.kernels.search.search_frontier import (
    COUNT,
    OFFSET,
    STORE_END,
    Frontier,
    create_empty_frontier,
    insert_child,
    reset_frontier,
    run_to_completion,
)
from armining.kernels.search.search_node import SearchNode, create_node
from armining.kernels.search.sharding import SKIP
from armining.kernels.structures.bitsets import WordArray
from armining.kernels.structures.sets import CodeArray, Int64Array, SetArray
from armining.kernels.structures.simd import VECTOR_ITEMS, allocate_aligned

BATCH_BYTES = 1 << 28
CHILD_BITSET_WORDS = 1 << 20  # for the bitsets that `_visit_children` builds
_BATCH_ENTRIES_PER_ITEM = 4  # amortizes the pass over the baskets that each batch needs
_MIN_BATCH_ENTRIES = 1 << 19

_DONE, _PAUSED, _PROJECTED = range(3)
_NEXT, _EXTENSION_COUNT, _STOP, _BASKET_COUNT = range(4)


class _ChildBatch(NamedTuple):
    """Children of one node, whose projections one pass writes to `entries` at `starts`."""

    children: Int64Array
    work_budgets: Int64Array
    starts: Int64Array
    entries: PackedEntryArray


class _ChildWorkspace(NamedTuple):
    """Working arrays for the current child. Items are indices of the parent's `items`."""

    item_counts: Int64Array  # per item; all 0 between children
    slots: CodeArray  # per item, its index in `extensions`, or -1
    extensions: CodeArray
    counts: Int64Array  # per extension
    # The batch's next child, then this child's extension count, projection end and basket count.
    counters: Int64Array


def mine_by_projection(
    node: SearchNode, state: SearchState, mine_node: NodeMiner, *, use_bitsets: bool
) -> SearchCoroutine:
    """Emit all descendants of `node` to `state`.

    A child's subtree is mined on bitsets if `use_bitsets` and they are cheaper, and otherwise by `mine_node`.
    """
    extension_count = len(node.items)
    child = _ChildWorkspace(
        np.zeros(extension_count, np.int64),
        np.full(extension_count, -1, np.int32),
        np.empty(extension_count, np.int32),
        np.empty(extension_count, np.int64),
        np.zeros(4, np.int64),
    )
    words = allocate_aligned((CHILD_BITSET_WORDS if use_bitsets else 0,), np.uint64)
    frontier = create_empty_frontier(node.depth, extension_count)
    for batch in _iter_child_batches(node, state):
        child.counters[_NEXT] = 0
        while (status := _visit_children(node, batch, child, frontier, words, state)) != _DONE:
            if status == _PROJECTED:
                yield from mine_node(_create_child_node(node, batch, child), state)
            else:
                yield
                yield from run_to_completion(search_bitsets, frontier, words, None, state)


def _iter_child_batches(node: SearchNode, state: SearchState) -> Iterator[_ChildBatch]:
    """Yield this shard's children of `node` with their projections, in batches that reuse one buffer."""
    work_budgets = np.empty(len(node.items), np.int64)
    _fill_work_budgets(node, state, work_budgets)
    children = np.flatnonzero(work_budgets != SKIP)
    if not len(children):
        return
    dtype = select_entry_dtype(node)
    if node.depth + 1 == state.constraints.max_length:  # no projection will be read
        yield _ChildBatch(children, work_budgets[children], children, np.empty(0, dtype))
        return
    capacities = node.projection_sizes[children] + VECTOR_ITEMS
    starts = np.cumsum(capacities) - capacities
    max_entries = min(
        max(_BATCH_ENTRIES_PER_ITEM * len(node.baskets.items), _MIN_BATCH_ENTRIES),
        BATCH_BYTES // dtype.itemsize,
    )
    batch_size = capacities.sum() // (capacities.sum() // max_entries + 1) + 1
    batch_starts = np.flatnonzero(np.diff(starts // batch_size, prepend=-1))
    entries = np.empty(np.add.reduceat(capacities, batch_starts).max(), dtype)
    for first, stop in pairwise([*batch_starts, len(children)]):
        batch_children = children[first:stop]
        batch = _ChildBatch(
            batch_children, work_budgets[batch_children], starts[first:stop] - starts[first], entries
        )
        write_projections(node, batch_children, batch.starts, entries)
        yield batch


@in_place
def _fill_work_budgets(node: SearchNode, state: SearchState, work_budgets: Int64Array) -> None:
    """Write the work budget of each child of `node` to `work_budgets`."""
    for code in range(len(node.items)):
        item, later_count = node.items[code], len(node.items) - 1 - code
        work_budgets[code] = compute_work_budget(
            state, node.depth, item, later_count, len(node.items), node.projection_sizes[code]
        )


@in_place
def _visit_children(
    node: SearchNode,
    batch: _ChildBatch,
    child: _ChildWorkspace,
    frontier: Frontier,
    words: WordArray,
    state: SearchState,
) -> int:
    """Mine the remaining children in `batch`, and return a status.

    `_DONE`: the batch is finished. `_PAUSED`: the caller must yield and then finish `frontier`. `_PROJECTED`:
    the caller must mine below `child`, whose projection is filtered.
    """
    counters, depth = child.counters, node.depth + 1
    while counters[_NEXT] < len(batch.children):
        if should_pause(state):
            return _PAUSED
        code, start = batch.children[counters[_NEXT]], batch.starts[counters[_NEXT]]
        enter_child(
            state, node.depth, node.items[code], node.counts[code], batch.work_budgets[counters[_NEXT]]
        )
        counters[_NEXT] += 1
        stop = start + node.projection_sizes[code]
        extension_count = (
            _find_extensions(node, code, batch.entries, start, child, state)
            if can_extend(state, depth)
            else 0
        )
        emit_node(state, depth)
        width = 0
        if extension_count > 1 and can_extend(state, depth + 1):
            for slot in range(extension_count):
                child.slots[child.extensions[slot]] = slot
            stop, basket_count, pair_count = filter_projection(batch.entries, start, stop, child.slots)
            for slot in range(extension_count):
                child.slots[child.extensions[slot]] = -1
            width = compute_bitset_width(basket_count)
            is_cheaper = is_intersection_cheaper(
                basket_count,
                extension_count,
                stop - start,
                pair_count,
                compute_relative_min_support(state.path_table, depth),
            )
            if not is_cheaper or (1 + extension_count) * width > len(words) // 2:
                counters[_EXTENSION_COUNT], counters[_STOP], counters[_BASKET_COUNT] = (
                    extension_count,
                    stop,
                    basket_count,
                )
                return _PROJECTED
            for word in range(np.uint64((1 + extension_count) * width)):
                words[word] = 0
            fill_projection_bitsets(batch.entries, start, stop, words, width)
        reset_frontier(frontier, depth)
        frontier.levels[depth, STORE_END] = (1 + extension_count) * width
        frontier.levels[depth, WIDTH] = width
        for slot in range(extension_count):
            item = node.items[child.extensions[slot]]
            insert_child(
                frontier, (item, child.counts[slot], (1 + slot) * width, 0), COUNT if width else OFFSET
            )
        if not search_bitsets(frontier, words, None, state):
            return _PAUSED
    return _DONE


@inline
def _find_extensions(
    node: SearchNode,
    code: int,
    entries: PackedEntryArray,
    start: int,
    child: _ChildWorkspace,
    state: SearchState,
) -> int:
    """Store the extensions and counts of child `code` of `node` in `child`, and return the extension count.

    The child must be the current node of `state`, with its projection at `entries[start:]`.
    """
    item_counts, projection_size, depth = child.item_counts, node.projection_sizes[code], node.depth + 1
    count_projection_items(entries, start, start + projection_size, item_counts)
    extension_count, later_count, min_count = 0, len(item_counts) - 1 - code, get_min_count(state, depth)
    for index in range(min(projection_size, later_count)):
        # Iterate over the entries or over the later items, whichever are fewer.
        other_code = (
            unpack_item(entries[np.uint64(start + index)])
            if projection_size < later_count
            else np.uint64(code + 1 + index)
        )
        support_count, item_counts[other_code] = item_counts[other_code], 0
        if support_count >= min_count and accept_extension(
            state, depth, node.items[other_code], support_count
        ):
            child.extensions[extension_count], child.counts[extension_count] = other_code, support_count
            extension_count += 1
    return extension_count


def _create_child_node(parent: SearchNode, batch: _ChildBatch, child: _ChildWorkspace) -> SearchNode:
    """Convert the filtered projection of `child`, the last visited in `batch`, to a node below `parent`."""
    next_child, extension_count, stop, basket_count = child.counters.tolist()
    projection = batch.entries[batch.starts[next_child - 1] : stop]
    order = np.argsort(child.extensions[:extension_count])
    baskets = SetArray(np.zeros(basket_count + 1, np.int64), np.empty(len(projection), np.int32))
    log2_weights = np.zeros(basket_count // 64 + 1, np.int64)
    unpack_projection(projection, np.argsort(order).astype(np.int32), baskets, log2_weights)
    np.maximum.accumulate(baskets.offsets, out=baskets.offsets)
    return create_node(
        parent.depth + 1, parent.items[child.extensions[order]], child.counts[order], baskets, log2_weights
    )
