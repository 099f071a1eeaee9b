"""Projections as flat arrays of packed entries, written by occurrence delivery.

An item's *projection* consists of the items after it in each basket that contains it. Baskets are read and
projections are written sequentially, which avoids memory stalls. Counting and filtering a projection need no
branch at basket boundaries.

An *entry* is `log2_weight << 27 | item << 1 | is_first`, where `is_first` marks the start of a basket.
Entries are 16 bits wide where possible, which halves memory traffic, so these kernels have two signatures.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.search_node import SearchNode
from armining.kernels.structures.bitsets import WordArray, get_bit_mask
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray, get_set_count
from armining.kernels.structures.simd import VECTOR_ITEMS, copy_packed_entries, prefetch_element

PackedEntryArray = NDArray[np.unsignedinteger[Any]]

MAX_UINT16_ITEMS = 1 << 15
_WEIGHT_SHIFT = 27
_QUEUE_LENGTH = 1024  # occurrences that are collected before any is copied
_PREFETCH_DISTANCE = 48  # in entries


def select_entry_dtype(node: SearchNode) -> np.dtype[Any]:
    """Return the narrowest entry dtype for the items and weights of `node`."""
    fits_uint16 = len(node.items) <= MAX_UINT16_ITEMS and not node.log2_weights.any()
    return np.dtype(np.uint16 if fits_uint16 else np.uint32)


@inline
def unpack_item(entry: Any) -> np.uint64:
    """Return the item of `entry`."""
    return np.uint64((entry & (1 << _WEIGHT_SHIFT) - 1) >> 1)


def write_projections(
    node: SearchNode, children: Int64Array, starts: Int64Array, entries: PackedEntryArray
) -> None:
    """Write the projection of `node` on each of `children` to `entries`, at the offsets `starts`.

    Up to `VECTOR_ITEMS` entries after each projection are overwritten.
    """
    is_selected, write_offsets = np.zeros(len(node.items), np.bool_), np.empty(len(node.items), np.int64)
    is_selected[children], write_offsets[children] = True, starts
    queue = np.empty(_QUEUE_LENGTH + len(node.items), np.int64)
    _copy_suffixes(node.baskets, node.log2_weights, is_selected, queue, write_offsets, entries)


@in_place
def _copy_suffixes(
    baskets: SetArray,
    log2_weights: Int64Array,
    is_selected: BoolMask,
    queue: Int64Array,
    write_offsets: Int64Array,
    entries: PackedEntryArray,
) -> None:
    """Copy the basket suffix after each occurrence of an `is_selected` item to its `write_offsets`.

    `queue` needs `_QUEUE_LENGTH` elements plus one per item. An element of it is:

        offset << 32 | log2_weight << 27 | suffix_length
    """
    items, queued_count = baskets.items, 0
    for row in range(get_set_count(baskets)):
        last = baskets.offsets[row + 1] - 1
        log2_weight = log2_weights[row >> 6] << _WEIGHT_SHIFT
        for offset in range(baskets.offsets[row], last):
            queue[np.uint64(queued_count)] = offset << 32 | log2_weight | (last - offset)
            queued_count += is_selected[np.uint32(items[np.uint64(offset)])]
        if queued_count < _QUEUE_LENGTH and row + 1 < get_set_count(baskets):
            continue
        for queue_index in range(np.uint64(queued_count)):
            offset, length = queue[queue_index] >> 32, queue[queue_index] & (1 << _WEIGHT_SHIFT) - 1
            tag, item = queue[queue_index] & 31 << _WEIGHT_SHIFT, np.uint32(items[np.uint64(offset)])
            end = write_offsets[item]
            write_offsets[item] = end + length
            prefetch_element(entries, end + _PREFETCH_DISTANCE)
            if offset + length + VECTOR_ITEMS < len(items):
                # Copy whole vectors; the next basket overwrites the excess.
                copy_packed_entries(items, offset + 1, entries, end, tag, 1)
                copied_count = VECTOR_ITEMS
                while copied_count < length:
                    copy_packed_entries(items, offset + 1 + copied_count, entries, end + copied_count, tag, 0)
                    copied_count += VECTOR_ITEMS
            else:
                for copied_count in range(length):
                    entries[end + copied_count] = (
                        tag | items[offset + 1 + copied_count] << 1 | (copied_count == 0)
                    )
        queued_count = 0


@inline
def count_projection_items(entries: PackedEntryArray, start: int, stop: int, item_counts: Int64Array) -> None:
    """Add the weight of each of `entries[start:stop]` to `item_counts`."""
    for offset in range(np.uint64(start), np.uint64(stop)):
        item_counts[unpack_item(entries[offset])] += 1 << (entries[offset] >> _WEIGHT_SHIFT)


@inline
def _advance_basket_index(entry: Any, previous_entry: Any, basket_index: int) -> int:
    """Return the basket index of `entry`, given the `basket_index` of `previous_entry`.

    A change of weight starts a new bitset word.
    """
    if entry >> _WEIGHT_SHIFT != previous_entry >> _WEIGHT_SHIFT:
        basket_index |= 63
    return basket_index + int(entry & 1)


@in_place
def filter_projection(
    entries: PackedEntryArray, start: int, stop: int, slots: CodeArray
) -> tuple[int, int, int]:
    """Recode `entries[start:stop]` by `slots`. Drop items with slot -1, and then one-item baskets.

    Return the new end, the basket count and the number of item pairs. `entries[stop]` may be overwritten.
    """
    filtered_end, first_flag = start, 0
    for offset in range(np.uint64(start), np.uint64(stop)):
        entry = np.int64(entries[offset])
        entries[np.uint64(filtered_end)] = entry | first_flag
        drop_mask = slots[unpack_item(entry)] >> 31  # -1 if the item is dropped, otherwise 0
        first_flag = (first_flag | entry & 1) & drop_mask
        filtered_end += 1 + drop_mask
    entries[filtered_end] = 1
    end, basket_index, previous_entry, preceding_count, pair_count = start, -1, np.int64(0), 0, 0
    for offset in range(np.uint64(start), np.uint64(filtered_end)):
        entry = np.int64(entries[offset])
        is_singleton = entry & entries[offset + np.uint64(1)] & 1
        entries[np.uint64(end)] = entry & (31 << _WEIGHT_SHIFT | 1) | slots[unpack_item(entry)] << 1
        end += 1 - is_singleton
        basket_index = _advance_basket_index(entry ^ is_singleton, previous_entry, basket_index)
        previous_entry = entry
        preceding_count = (preceding_count + 1) & int((entry & 1) - 1)
        pair_count += preceding_count
    return end, basket_index + 1, pair_count


@in_place
def fill_projection_bitsets(
    entries: PackedEntryArray, start: int, stop: int, words: WordArray, width: int
) -> None:
    """Write the filtered `entries[start:stop]` to the zeroed `words`, as `width` words per slot.

    The first `width` words precede the bitsets, and receive the log2 weight of each word.
    """
    basket_index, previous_entry = -1, np.int64(0)
    for offset in range(np.uint64(start), np.uint64(stop)):
        entry = entries[offset]
        basket_index = _advance_basket_index(entry, previous_entry, basket_index)
        previous_entry = np.int64(entry)
        word = np.uint64(basket_index >> 6)
        words[unpack_item(entry) * np.uint64(width) + np.uint64(width) + word] |= get_bit_mask(basket_index)
        words[word] = entry >> _WEIGHT_SHIFT


@in_place
def unpack_projection(
    projection: PackedEntryArray, new_codes: CodeArray, baskets: SetArray, log2_weights: Int64Array
) -> None:
    """Write the filtered `projection`, recoded by `new_codes`, to `baskets` and `log2_weights`.

    The end offsets of empty padding baskets are not written.
    """
    basket_index, previous_entry = -1, np.int64(0)
    for offset in range(np.uint64(len(projection))):
        basket_index = _advance_basket_index(projection[offset], previous_entry, basket_index)
        previous_entry = np.int64(projection[offset])
        baskets.items[offset] = new_codes[unpack_item(projection[offset])]
        baskets.offsets[np.uint64(basket_index + 1)] = offset + np.uint64(1)
        log2_weights[np.uint64(basket_index >> 6)] = projection[offset] >> _WEIGHT_SHIFT
