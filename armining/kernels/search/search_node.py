"""A node of the search tree with its projected baskets: the input of every depth-first mining strategy."""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place
from armining.kernels.search.contract import Constraints
from armining.kernels.structures.deduplication import expand_weights, merge_in_chunks, should_merge_duplicates
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    get_lengths,
    get_set_count,
    recode_items,
)
from armining.kernels.structures.weighted_baskets import Baskets, to_log2_weights

REORDER_PROJECTION_SIZE = 4_000_000


class SearchNode(NamedTuple):
    """An itemset's baskets, restricted to its extension items, which are recoded as indices of `items`.

    Baskets with only one remaining item may be omitted, so `counts` cannot be derived from `baskets`.
    """

    depth: int  # the itemset's length
    items: Int64Array  # per extension, its code in the miner's input
    counts: Int64Array  # per extension, the support count of the extended itemset
    baskets: SetArray
    log2_weights: Int64Array  # basket `i` has the weight `1 << log2_weights[i >> 6]`
    tidlist_lengths: Int64Array  # per extension, the number of rows of `baskets` that contain it
    projection_sizes: Int64Array  # per extension, the number of items after it in those rows


def create_top_node(input_baskets: Baskets, constraints: Constraints) -> SearchNode | None:
    """Return the node of the empty itemset, or None if no root in `constraints` is frequent."""
    baskets, log2_weights = to_log2_weights(input_baskets)
    tidlist_lengths, projection_sizes = _compute_item_statistics(baskets, len(constraints.min_counts))
    counts = tidlist_lengths
    if log2_weights.any():
        weights = np.repeat(expand_weights(baskets, log2_weights), get_lengths(baskets))
        counts = np.bincount(baskets.items, weights, len(counts)).astype(np.int64)
    roots = np.flatnonzero(constraints.root_mask & (counts >= constraints.min_counts))
    if not len(roots):
        return None
    is_candidate = counts >= constraints.min_counts[roots].min()
    is_candidate[: roots[0]] = False
    items = np.flatnonzero(is_candidate)
    retained_count = int(tidlist_lengths[items].sum())
    if 16 * retained_count > 15 * len(baskets.items) and 2 * len(items) > len(counts):
        # A filtered copy would save too little.
        all_items = np.arange(len(counts))
        return _deduplicate_baskets(
            SearchNode(0, all_items, counts, baskets, log2_weights, tidlist_lengths, projection_sizes)
        )
    new_codes = np.full(len(counts), -1, np.int32)
    new_codes[items] = np.arange(len(items))
    filtered = SetArray(np.empty_like(baskets.offsets), np.empty(retained_count + 1, np.int32))
    _filter_items(baskets, new_codes, filtered)
    return create_node(
        0, items, counts[items], SetArray(filtered.offsets, filtered.items[:retained_count]), log2_weights
    )


def create_node(
    depth: int, items: Int64Array, counts: Int64Array, baskets: SetArray, log2_weights: Int64Array
) -> SearchNode:
    """Return a node with the given fields.

    Its `items` may be reordered and its duplicate `baskets` merged.
    """
    tidlist_lengths, projection_sizes = _compute_item_statistics(baskets, len(items))
    # A frequent item early in the order would copy nearly all baskets again, so sort by ascending count.
    if depth and projection_sizes.max() > REORDER_PROJECTION_SIZE and (np.diff(counts) < 0).any():
        order = np.argsort(counts, kind="stable")
        baskets = recode_items(baskets, np.argsort(order).astype(np.int32))
        return create_node(depth, items[order], counts[order], baskets, log2_weights)
    return _deduplicate_baskets(
        SearchNode(depth, items, counts, baskets, log2_weights, tidlist_lengths, projection_sizes)
    )


def build_tidlists(node: SearchNode) -> SetArray:
    """Return, for each extension of `node`, the indices of the baskets that contain it."""
    tidlists = SetArray(
        np.append(0, np.cumsum(node.tidlist_lengths)), np.empty(len(node.baskets.items), np.int32)
    )
    _transpose_baskets(node.baskets, tidlists.offsets.copy(), tidlists.items)
    return tidlists


def _deduplicate_baskets(node: SearchNode) -> SearchNode:
    """Return `node` with its duplicate baskets merged, if there are enough of them."""
    if not should_merge_duplicates(node.baskets):
        return node
    baskets, log2_weights = merge_in_chunks(node.baskets, node.log2_weights)
    return SearchNode(
        node.depth,
        node.items,
        node.counts,
        baskets,
        log2_weights,
        *_compute_item_statistics(baskets, len(node.items)),
    )


def _compute_item_statistics(baskets: SetArray, item_count: int) -> tuple[Int64Array, Int64Array]:
    """Return the tidlist length and the projection size in `baskets` of each of `item_count` items."""
    packed_sums = np.zeros(item_count, np.int64)
    _accumulate_item_statistics(baskets, packed_sums)
    return packed_sums >> 32, packed_sums & 0xFFFFFFFF


@in_place
def _accumulate_item_statistics(baskets: SetArray, packed_sums: Int64Array) -> None:
    """Add each item's `tidlist_length << 32 | projection_size` in `baskets` to `packed_sums`."""
    for row in range(get_set_count(baskets)):
        stop = baskets.offsets[row + 1]
        for offset in range(baskets.offsets[row], stop):
            packed_sums[np.uint32(baskets.items[np.uint64(offset)])] += (1 << 32) + stop - 1 - offset


@in_place
def _filter_items(baskets: SetArray, new_codes: CodeArray, target: SetArray) -> None:
    """Like `recode_items`, for `new_codes` that preserve order. `target.items` needs one spare element."""
    target.offsets[0] = end = 0
    for row in range(get_set_count(baskets)):
        for offset in range(baskets.offsets[row], baskets.offsets[row + 1]):
            code = new_codes[np.uint32(baskets.items[np.uint64(offset)])]
            target.items[np.uint64(end)] = code
            end += code >= 0
        target.offsets[row + 1] = end


@in_place
def _transpose_baskets(baskets: SetArray, write_offsets: Int64Array, tidlists: CodeArray) -> None:
    """Write each row index of `baskets` to `tidlists` at its items' `write_offsets`, which advance."""
    for row in range(get_set_count(baskets)):
        for offset in range(baskets.offsets[row], baskets.offsets[row + 1]):
            tidlists[write_offsets[baskets.items[offset]]] = row
            write_offsets[baskets.items[offset]] += 1
