"""The search below a pattern with at most 64 frequent extensions, if events have one item and any gap.

Each position of a sequence has the bitmask of the items from there to its end, so the extensions of a pattern
are counted without a scan.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.sequences.packing import DEADLINE, EVENT, ITEM, POSITION, SequenceDatabase
from armining.kernels.sequences.search_tree import (
    OVER_BUDGET,
    SearchLimits,
    SearchTree,
    bound_pattern_count,
    write_node,
)
from armining.kernels.structures.bitsets import count_trailing_zeros
from armining.kernels.structures.sets import CodeArray, Int64Array

MAX_BITMASK_ITEMS = 64
_LOW_BIT_OF_EACH_BYTE, _MAX_BYTE = 0x0101010101010101, 255


class BitmaskBuffers(NamedTuple):
    """The memory of `search_with_bitmasks`, which all its calls share."""

    item_bits: NDArray[np.uint8]  # for each item; `MAX_BITMASK_ITEMS` between calls
    # For each position of the projected sequences, each of which ends with an empty mask:
    bits: NDArray[np.uint8]
    suffix_masks: Int64Array
    # For each occurrence of each prefix of the current pattern:
    positions: CodeArray
    masks: Int64Array
    # For each prefix, by its length:
    stops: Int64Array  # the end of its occurrences
    frequent_masks: Int64Array
    remaining_masks: Int64Array  # the frequent extensions that are not yet searched
    supports: CodeArray  # of each extension


@kernel
def create_bitmask_buffers(database: SequenceDatabase, item_count: int, level_count: int) -> BitmaskBuffers:
    """Return buffers for `database`, and for patterns with fewer than `level_count` items."""
    capacity = 0 if database.needs_all_occurrences else database.entry_count + len(database.roots) + 1
    return BitmaskBuffers(
        np.full(item_count, MAX_BITMASK_ITEMS, np.uint8),
        np.empty(capacity, np.uint8),
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.int64),
        np.empty(level_count, np.int64),
        np.empty(level_count, np.int64),
        np.empty(level_count, np.int64),
        np.empty((level_count, MAX_BITMASK_ITEMS), np.int32),
    )


@in_place
def search_with_bitmasks(
    database: SequenceDatabase,
    occurrences: CodeArray,
    keys: CodeArray,
    buffers: BitmaskBuffers,
    limits: SearchLimits,
    tree: SearchTree,
    root_length: int,
    first_node: int,
    budget: int,
) -> tuple[int, int]:
    """Write the descendants of the pattern with `root_length` items to `tree.nodes[first_node:]`.

    `keys` are its frequent extensions. Return the number of descendants, and a failure as in `prefixspan`.
    """
    _project_sequences(database, occurrences, keys, buffers)
    stops, frequent_masks, remaining_masks = buffers.stops, buffers.frequent_masks, buffers.remaining_masks
    length, node_count, max_length = root_length, 0, min(limits.max_length, limits.max_events)
    stops[length - 1], stops[length] = 0, len(occurrences)
    all_keys = -1 if len(keys) == MAX_BITMASK_ITEMS else (1 << len(keys)) - 1
    frequent_masks[length] = remaining_masks[length] = _count_bits(
        buffers, length, all_keys, limits.min_count
    )
    while length >= root_length:
        if remaining_masks[length] == 0:
            length -= 1
            continue
        bit = count_trailing_zeros(np.uint64(remaining_masks[length]))
        remaining_masks[length] &= remaining_masks[length] - 1
        if length >= limits.supported_length:
            return node_count, length + 1
        tree.path[length + 1] = keys[bit]
        tree.bounds[length + 1] = bound_pattern_count(tree.path, tree.bounds, length + 1, limits.has_max_gap)
        write_node(tree.nodes, first_node + node_count, length + 1, keys[bit], buffers.supports[length, bit])
        node_count += 1
        if node_count > budget or tree.bounds[length + 1] - 1 > limits.budget:
            return node_count, OVER_BUDGET
        if length + 1 < max_length:
            _extend_occurrences(buffers, length, bit)
            length += 1
            frequent_masks[length] = remaining_masks[length] = _count_bits(
                buffers, length, frequent_masks[length - 1], limits.min_count
            )
    return node_count, 0


@inline
def _project_sequences(
    database: SequenceDatabase, occurrences: CodeArray, keys: CodeArray, buffers: BitmaskBuffers
) -> None:
    """Copy the items of `keys` after each of `occurrences`, and make those the first occurrences."""
    entries, item_bits, bits, end = database.entries, buffers.item_bits, buffers.bits, 0
    for bit in range(len(keys)):
        item_bits[keys[bit] >> 1] = bit
    for index in range(len(occurrences)):
        start, position, mask = end, np.int64(occurrences[index, POSITION]), 0
        while entries[np.uint64(position), EVENT] < occurrences[index, DEADLINE]:
            item_bit = item_bits[np.uint32(entries[np.uint64(position), ITEM])]
            bits[np.uint64(end)] = item_bit
            end, position = end + (item_bit < MAX_BITMASK_ITEMS), position + 1
        buffers.suffix_masks[np.uint64(end)] = 0
        for offset in range(end - 1, start - 1, -1):
            mask |= 1 << int(np.int64(bits[np.uint64(offset)]))
            buffers.suffix_masks[np.uint64(offset)] = mask
        buffers.positions[index], buffers.masks[index], end = start, mask, end + 1
    for key in keys:
        item_bits[key >> 1] = MAX_BITMASK_ITEMS


@inline
def _extend_occurrences(buffers: BitmaskBuffers, length: int, bit: int) -> None:
    """Append the occurrences of the prefix with `length` items, extended by the item `bit`."""
    positions, masks, start = buffers.positions, buffers.masks, buffers.stops[length]
    end = start
    for index in range(np.uint64(buffers.stops[length - 1]), np.uint64(start)):
        positions[np.uint64(end)] = positions[index]
        end += (masks[index] >> bit) & 1
    for index in range(np.uint64(start), np.uint64(end)):
        position = np.int64(positions[index])
        while buffers.bits[np.uint64(position)] != bit:
            position += 1
        positions[index], masks[index] = position + 1, buffers.suffix_masks[np.uint64(position + 1)]
    buffers.stops[length + 1] = end


@in_place
def _count_bits(buffers: BitmaskBuffers, length: int, candidates: int, min_count: int) -> int:
    """Count the `candidates` in the masks of the prefix with `length` items, and return the frequent ones.

    Each addition counts eight bits, one in each byte.
    """
    masks, supports, stop, frequent = buffers.masks, buffers.supports, buffers.stops[length], 0
    for shift in range(8):
        if (candidates >> shift) & _LOW_BIT_OF_EACH_BYTE == 0:
            continue
        for byte in range(8):
            supports[length, 8 * byte + shift] = 0
        for start in range(buffers.stops[length - 1], stop, _MAX_BYTE):
            sums = 0
            for index in range(np.uint64(start), np.uint64(min(start + _MAX_BYTE, stop))):
                sums += int(np.int64(np.uint64(masks[index]) >> np.uint64(shift))) & _LOW_BIT_OF_EACH_BYTE
            for byte in range(8):
                supports[length, 8 * byte + shift] += (sums >> (8 * byte)) & _MAX_BYTE
        for byte in range(8):
            frequent |= (1 if supports[length, 8 * byte + shift] >= min_count else 0) << (8 * byte + shift)
    return frequent & candidates
