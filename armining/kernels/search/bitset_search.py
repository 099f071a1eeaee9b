"""Eclat on bitsets: a child's bitset is the intersection of those of its parent and a later sibling."""

import math

import numpy as np

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.search.bitset_compaction import (
    COMMON_COUNT,
    SCRATCH_BITSETS,
    WEIGHTS_OFFSET,
    WIDTH,
    compact_bitsets,
)
from armining.kernels.search.depth_first import (
    SearchCoroutine,
    SearchState,
    accept_extension,
    can_extend,
    compute_relative_min_support,
    emit_node,
    get_min_count,
    get_support_count,
    is_shared,
    should_pause,
)
from armining.kernels.search.output_buffer import count_family
from armining.kernels.search.search_frontier import (
    COUNT,
    END,
    FIRST,
    ITEM,
    LENGTH,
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
from armining.kernels.structures.bitsets import WordArray, fill_item_bitsets
from armining.kernels.structures.sets import SetArray, get_set_count
from armining.kernels.structures.simd import VECTOR_WORDS, allocate_aligned, intersect_and_count

MAX_BITSET_WORDS = 4_000_000  # per node
_PROJECTION_SETUP_COST = 1_200_000  # in steps, including the small bitsets that a projection ends in
_COMPACTION_SETUP_COST, _COMPACTION_CHILD_COST = 20, 5  # in intersections


@kernel
def compute_bitset_width(basket_count: int) -> int:
    """Return the word count of a bitset of `basket_count` baskets, padded to whole vectors."""
    return (basket_count // (64 * VECTOR_WORDS) + 1) * VECTOR_WORDS


@kernel
def is_intersection_cheaper(
    basket_count: int, extension_count: int, occurrence_count: int, pair_count: int, min_support: float
) -> bool:
    """Return whether intersecting bitsets is estimated to take fewer steps than projecting.

    The `basket_count` baskets, over `extension_count` items, contain `occurrence_count` items and
    `pair_count` pairs in total. Projecting narrows all later bitsets, which saves more in a deeper search.
    The search ends about where `density ** depth` equals `min_support`.
    """
    density = min(
        (2 * pair_count + occurrence_count + 1.0) / (occurrence_count * extension_count + 1.0), 0.99
    )
    depth_factor = 1 + (1 - density) * 3.0 ** min(math.log(min_support) / math.log(density), 6.0)
    intersection_cost = (
        extension_count * (extension_count - 1) / 2 * (1 + basket_count / (64 * VECTOR_WORDS)) * depth_factor
    )
    return bool(
        intersection_cost
        <= pair_count + 10 * occurrence_count + 100 * extension_count + _PROJECTION_SETUP_COST
    )


def should_use_bitsets(node: SearchNode, state: SearchState) -> bool:
    """Return whether the bitsets of `node` fit in `MAX_BITSET_WORDS` and are cheaper than projecting."""
    basket_count, extension_count = get_set_count(node.baskets), len(node.items)
    return extension_count * compute_bitset_width(
        basket_count
    ) <= MAX_BITSET_WORDS and is_intersection_cheaper(
        basket_count,
        extension_count,
        len(node.baskets.items),
        int(node.projection_sizes.sum()),
        compute_relative_min_support(state.path_table, node.depth),
    )


def mine_with_bitsets(node: SearchNode, state: SearchState) -> SearchCoroutine:
    """Build a bitset for each extension of `node`, and emit all descendants of `node` to `state`."""
    width, extension_count = compute_bitset_width(get_set_count(node.baskets)), len(node.items)
    store_end = (1 + extension_count) * width
    words = allocate_aligned((3 * store_end + 4096,), np.uint64)
    words[:store_end] = 0
    words[: len(node.log2_weights)] = node.log2_weights
    padding = np.full(64 * width - get_set_count(node.baskets), len(node.baskets.items))
    padded_baskets = SetArray(np.concatenate([node.baskets.offsets, padding]), node.baskets.items)
    fill_item_bitsets(padded_baskets, words[width:])
    order = np.argsort(node.counts, kind="stable") if node.depth else np.arange(extension_count)
    frontier = create_frontier(
        node.depth, (node.items[order], node.counts[order], (1 + order) * width), store_end, width
    )
    return run_to_completion(search_bitsets, frontier, words, None, state)


@in_place
def search_bitsets(frontier: Frontier, words: WordArray, _: None, state: SearchState) -> bool:
    """Search `frontier` by intersecting bitsets in `words`. Return True when finished, or False to pause.

    A child's OFFSET is that of its bitset. `bitset_compaction` defines the columns of a level.
    """
    children, levels = frontier.children, frontier.levels
    while True:
        row = find_next_child(frontier)
        if row < 0:
            return True
        depth = get_depth(frontier)
        end, width = levels[depth, END], levels[depth, WIDTH]
        later_count = end - 1 - row
        required_words = (2 * later_count + SCRATCH_BITSETS) * width
        if should_pause(state) or not has_capacity(frontier, words, required_words):
            return False
        if not enter_next_child(frontier, state, later_count * (4 + width // VECTOR_WORDS)):
            continue
        weights_offset, common_count = levels[depth, WEIGHTS_OFFSET], levels[depth, COMMON_COUNT]
        depth += 1
        if later_count and can_extend(state, depth):
            bitset_offset, store_end = children[row, OFFSET], levels[depth, STORE_END]
            min_count, log2_weights = get_min_count(state, depth), words[weights_offset:]
            # Children at `max_length` need neither a bitset nor an order.
            stride, sort_column = (width, COUNT) if can_extend(state, depth + 1) else (0, LENGTH)
            for sibling in range(np.uint64(row + 1), np.uint64(end)):
                support_count = common_count + intersect_and_count(
                    words, bitset_offset, children[sibling, OFFSET], store_end, log2_weights, width
                )
                item = children[sibling, ITEM]
                if support_count < min_count or not accept_extension(state, depth, item, support_count):
                    continue
                if stride or is_shared(state, depth) or not count_family(state.output, 0):
                    insert_child(frontier, (item, support_count, store_end, 0), sort_column)
                    store_end += stride
            levels[depth, STORE_END], levels[depth, WIDTH] = store_end, width
            levels[depth, WEIGHTS_OFFSET], levels[depth, COMMON_COUNT] = weights_offset, common_count
            if width > VECTOR_WORDS and levels[depth, END] - end > 3 and stride:
                max_width = _compute_break_even_width(frontier, state, depth)
                if max_width >= VECTOR_WORDS:
                    compact_bitsets(children, levels[depth], words, max_width)
        emit_node(state, depth)


@inline
def _compute_break_even_width(frontier: Frontier, state: SearchState, depth: int) -> int:
    """Estimate the greatest width to which compacting the children of the node at `depth` saves time."""
    first, end = frontier.levels[depth, FIRST], frontier.levels[depth, END]
    child_count, median_count = end - first, frontier.children[(first + end) >> 1, COUNT]
    intersection_count = child_count * (child_count - 1) / 2
    if median_count * median_count >= get_min_count(state, depth) * get_support_count(state, depth):
        intersection_count *= child_count / 2  # most pairs of children are expected to be frequent
    cost = _COMPACTION_SETUP_COST + _COMPACTION_CHILD_COST * child_count
    return int(frontier.levels[depth, WIDTH] * min(1 - cost / intersection_count, 0.6))
