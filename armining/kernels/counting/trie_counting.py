"""Support counting for given itemsets, by one traversal of their trie per cache-sized block of baskets.

Each node is visited with its *suffixes*: the items after the node's last item, in each basket that contains
the node. One scan of the suffixes counts the node's children, and those counts select the strategy for its
descendants. If the children are rare, each gets its own suffixes by occurrence delivery. If they are
frequent, the suffixes become one bitset per item, and each descendant costs one intersection.
"""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.structures.bitsets import WordArray, get_bit_mask, get_word_count
from armining.kernels.structures.deduplication import merge_duplicates, should_merge_duplicates, split_weights
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Int64Array,
    SetArray,
    get_lengths,
    get_set_count,
    iter_row_ranges,
    slice_sets,
)
from armining.kernels.structures.simd import VECTOR_WORDS, allocate_aligned, intersect_and_count
from armining.kernels.structures.tries import Trie, build_trie
from armining.kernels.structures.weighted_baskets import Baskets, count_baskets, get_rows, get_weights

_MERGE_CHUNK_ITEMS = 1 << 23  # basket items per chunk in which duplicate baskets are merged
_BLOCK_ITEMS = 1 << 18  # basket items per block, unless the trie is larger
_MAX_BITSET_WIDTH = 256  # in words
_BITSET_BUFFER_WORDS = 1 << 20  # for all bitsets, unless the trie needs more
_BASKETS_PER_STEP = 256  # baskets intersected in the time that scanning one item takes

# A suffix is `start << 32 | log2_weight << 27 | length`, where `start` is an offset in the block's items.
_LENGTH_BITS = 27


class _CountingWorkspace(NamedTuple):
    """Working arrays that all blocks reuse."""

    item_counts: Int64Array  # per item, `support_count << 32 | suffix_count`
    write_offsets: CodeArray  # per item, the target of its suffixes or its bitset; 0 discards them
    stack: Int64Array  # rows of (node, start of its suffixes, stop of its suffixes)
    words: WordArray
    log2_weights: Int64Array  # per bitset word
    path: Int64Array  # per depth, the next sibling to visit and the end of the siblings


def count_supports(baskets: Baskets, itemsets: SetArray) -> Int64Array:
    """Return, for each of `itemsets`, the number of `baskets` that contain it.

    `itemsets` may have any row order, mixed lengths and duplicates. Every basket contains the empty itemset.
    """
    trie, nodes = build_trie(itemsets)
    counts = np.zeros(len(trie.items), np.int64)
    counts[0] = count_baskets(baskets)
    if len(counts) == 1:
        return counts[nodes]
    is_selected = np.zeros(int(trie.items.max()) + 2, np.bool_)
    is_selected[trie.items[1:]] = True
    max_length = int(get_lengths(itemsets).max())
    workspace = _CountingWorkspace(
        item_counts=np.zeros(len(is_selected), np.int64),
        write_offsets=np.zeros(len(is_selected), np.int32),
        stack=np.empty((len(counts), 3), np.int64),
        words=allocate_aligned(
            (max(_BITSET_BUFFER_WORDS, VECTOR_WORDS * (int(is_selected.sum()) + max_length + 2)),), np.uint64
        ),
        log2_weights=np.zeros(_MAX_BITSET_WIDTH, np.int64),
        path=np.empty((max_length + 1, 2), np.int64),
    )
    rows, weights = get_rows(baskets), get_weights(baskets)
    for row_range in iter_row_ranges(rows, _MERGE_CHUNK_ITEMS):
        chunk_weights = None if weights is None else weights[slice(*row_range)]
        filtered, log2_weights = _prepare_baskets(slice_sets(rows, *row_range), chunk_weights, is_selected)
        for start, stop in iter_row_ranges(filtered, max(_BLOCK_ITEMS, len(counts))):
            block = slice_sets(filtered, start, stop)
            suffixes = np.empty(1 + get_set_count(block) + 3 * len(block.items), np.int64)
            _count_block(trie, block, log2_weights[start:stop], suffixes, workspace, counts)
    return counts[nodes]


def _prepare_baskets(
    baskets: SetArray, weights: Int64Array | None, is_selected: BoolMask
) -> tuple[SetArray, CodeArray]:
    """Restrict `baskets` to the `is_selected` items. Return the baskets and their ascending log2 weights.

    Duplicates are merged if there are `weights`, or enough duplicates.
    """
    filtered = _filter_baskets(baskets, is_selected)
    if weights is not None and len(filtered.items):
        selected_offsets = np.append(0, np.cumsum(is_selected.take(baskets.items, mode="clip")))
        weights = weights[np.diff(selected_offsets[baskets.offsets]) > 0]
    elif not should_merge_duplicates(filtered):
        return filtered, np.zeros(get_set_count(filtered), np.int32)
    merged, log2_weights = split_weights(merge_duplicates(filtered, weights))
    return merged, np.repeat(log2_weights.astype(np.int32), 64)


@kernel
def _filter_baskets(baskets: SetArray, is_selected: BoolMask) -> SetArray:
    """Restrict `baskets` to the `is_selected` items, and drop the baskets that become empty.

    The last element of `is_selected` applies to all larger codes.
    """
    offsets = np.empty(get_set_count(baskets) + 2, np.int64)
    items = np.empty(len(baskets.items) + 1, np.int32)
    offsets[0] = row_count = end = 0
    for row in range(get_set_count(baskets)):
        for offset in range(np.uint64(baskets.offsets[row]), np.uint64(baskets.offsets[row + 1])):
            items[np.uint64(end)] = baskets.items[offset]
            end += is_selected[np.uint64(min(baskets.items[offset], len(is_selected) - 1))]
        offsets[row_count + 1] = end
        row_count += end > offsets[row_count]
    return SetArray(offsets[: row_count + 1], items[:end])


@inline
def _unpack_length(suffix: int) -> int:
    """Return the item count of `suffix`."""
    return suffix & (1 << _LENGTH_BITS) - 1


@inline
def _unpack_log2_weight(suffix: int) -> int:
    """Return the log2 weight of `suffix`."""
    return suffix >> _LENGTH_BITS & 31


@inline
def _unpack_offsets(suffix: int) -> range:
    """Return the offsets of the items of `suffix`."""
    return range(np.uint64(suffix >> 32), np.uint64((suffix >> 32) + _unpack_length(suffix)))


@in_place
def _count_block(
    trie: Trie,
    block: SetArray,
    log2_weights: CodeArray,
    suffixes: Int64Array,
    workspace: _CountingWorkspace,
    counts: Int64Array,
) -> None:
    """Add the baskets of `block` to the `counts` of all nodes of `trie` except node 0.

    `log2_weights` has one ascending element per basket. `suffixes` is a buffer with more elements than
    `block` has baskets. `workspace.write_offsets` is all 0 on entry and on return.
    """
    items = block.items
    item_counts = workspace.item_counts
    write_offsets = workspace.write_offsets
    stack = workspace.stack
    for row in range(get_set_count(block)):
        length = block.offsets[row + 1] - block.offsets[row]
        suffixes[row + 1] = block.offsets[row] << 32 | log2_weights[row] << _LENGTH_BITS | length
    stack[0, 0], stack[0, 1], stack[0, 2] = 0, 1, get_set_count(block) + 1
    stack_size = 1
    while stack_size > 0:
        stack_size -= 1
        node, start, stop = stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2]
        children = range(trie.child_starts[node], trie.child_stops[node])
        for child in children:
            item_counts[trie.items[child]] = 0
        length_sum = square_sum = 0
        for suffix in suffixes[start:stop]:
            length_sum = length_sum + _unpack_length(suffix)
            square_sum = square_sum + _unpack_length(suffix) * _unpack_length(suffix)
            for offset in _unpack_offsets(suffix):
                item_counts[np.uint32(items[offset])] += 1 << 32 << _unpack_log2_weight(suffix) | 1
        delivered_count = skipped_count = 0
        for child in children:
            counts[child] += item_counts[trie.items[child]] >> 32
            suffix_count = item_counts[trie.items[child]] & 0xFFFFFFFF
            delivered_count += suffix_count * (trie.descendant_counts[child] > 0)
            skipped_count += trie.descendant_counts[child] * (stop - start - suffix_count)
        if delivered_count == 0:
            continue
        # Delivery scans each new suffix twice, but descendants then skip the baskets that lack the child.
        if skipped_count / _BASKETS_PER_STEP < delivered_count * (
            square_sum / length_sum + 8
        ) or stop + delivered_count > len(suffixes):
            _count_descendants(trie, node, items, suffixes[start:stop], workspace, counts)
            continue
        write_end = stop
        for child in children:
            suffix_count = item_counts[trie.items[child]] & 0xFFFFFFFF
            if suffix_count > 0 and trie.descendant_counts[child] > 0:
                write_offsets[trie.items[child]] = write_end
                stack[stack_size, 0], stack[stack_size, 1], stack[stack_size, 2] = (
                    child,
                    write_end,
                    write_end + suffix_count,
                )
                stack_size, write_end = stack_size + 1, write_end + suffix_count
        for suffix in suffixes[start:stop]:
            remainder = suffix
            for offset in _unpack_offsets(suffix):
                item = np.uint32(items[offset])
                remainder = remainder + (1 << 32) - 1  # start + 1, length - 1
                write_offset = np.uint32(write_offsets[item])
                suffixes[write_offset], write_offsets[item] = remainder, write_offset + (write_offset > 0)
        for child in children:
            write_offsets[trie.items[child]] = 0


@inline
def _count_descendants(
    trie: Trie,
    node: int,
    items: CodeArray,
    suffixes: Int64Array,
    workspace: _CountingWorkspace,
    counts: Int64Array,
) -> None:
    """Update `counts` for the descendants of the children of `node`, on bitsets of its `suffixes`."""
    write_offsets, words, path = workspace.write_offsets, workspace.words, workspace.path
    descendants = range(trie.child_starts[node], trie.child_starts[node] + trie.descendant_counts[node])
    column_count = 1
    for descendant in descendants:
        if write_offsets[trie.items[descendant]] == 0:
            write_offsets[trie.items[descendant]] = column_count
            column_count += 1
    max_width = min(_MAX_BITSET_WIDTH, len(words) // (column_count + len(path)))
    processed_count = 0
    while processed_count < len(suffixes):
        required_width = (
            get_word_count(len(suffixes) - processed_count)
            + _unpack_log2_weight(suffixes[len(suffixes) - 1])
            - _unpack_log2_weight(suffixes[processed_count])
        )
        width = min(max_width, required_width + VECTOR_WORDS - 1) // VECTOR_WORDS * VECTOR_WORDS
        processed_count += _fill_bitsets(items, suffixes[processed_count:], column_count, width, workspace)
        for child in range(trie.child_starts[node], trie.child_stops[node]):
            depth, path[0, 0], path[0, 1] = 0, trie.child_starts[child], trie.child_stops[child]
            while depth >= 0:
                descendant = path[depth, 0]
                if descendant == path[depth, 1]:
                    depth -= 1
                    continue
                path[depth, 0] += 1
                target = (column_count + depth) * width
                parent = target - width if depth > 0 else write_offsets[trie.items[child]] * width
                column = write_offsets[trie.items[descendant]] * width
                support_count = intersect_and_count(
                    words, parent, column, target, workspace.log2_weights, width
                )
                counts[descendant] += support_count
                if support_count > 0 and trie.descendant_counts[descendant] > 0:
                    depth += 1
                    path[depth, 0], path[depth, 1] = (
                        trie.child_starts[descendant],
                        trie.child_stops[descendant],
                    )
    for descendant in descendants:
        write_offsets[trie.items[descendant]] = 0


@inline
def _fill_bitsets(
    items: CodeArray, suffixes: Int64Array, column_count: int, width: int, workspace: _CountingWorkspace
) -> int:
    """Write as many `suffixes` as fit to `column_count` bitsets of `width` words, and return their count.

    A change of weight starts a new word.
    """
    words, bit_index, log2_weight = workspace.words, 0, _unpack_log2_weight(suffixes[0])
    for word in range(np.uint64(column_count * width)):
        words[word] = 0
    for processed_count, suffix in enumerate(suffixes):
        if _unpack_log2_weight(suffix) != log2_weight:
            bit_index, log2_weight = (bit_index + 63) & ~63, _unpack_log2_weight(suffix)
        if bit_index == 64 * width:
            return processed_count
        workspace.log2_weights[bit_index >> 6] = log2_weight
        for offset in _unpack_offsets(suffix):
            words[
                np.uint64(workspace.write_offsets[np.uint32(items[offset])] * width + (bit_index >> 6))
            ] |= get_bit_mask(bit_index)
        bit_index += 1
    return len(suffixes)
