"""Replacement of each item by several items, which adds hierarchy ancestors to baskets."""

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.structures.sets import SetArray, get_set_count


@kernel
def expand_items(sets: SetArray, expansions: SetArray, item_count: int) -> SetArray:
    """Return, for each row of `sets`, the union of its items' `expansions` (codes below `item_count`).

    Input rows may be unsorted and have duplicates. Output rows are unsorted and have no duplicates.
    """
    capacity = 1
    for item in sets.items:
        capacity += expansions.offsets[item + 1] - expansions.offsets[item]
    offsets, new_items = np.zeros_like(sets.offsets), np.empty(capacity, np.int32)
    last_row = np.full(item_count, -1, np.int32)
    end = 0
    for row in range(get_set_count(sets)):
        for offset in range(np.uint64(sets.offsets[row]), np.uint64(sets.offsets[row + 1])):
            item = np.uint32(sets.items[offset])
            for expansion_offset in range(
                np.uint64(expansions.offsets[item]), np.uint64(expansions.offsets[item + 1])
            ):
                new_item = np.uint32(expansions.items[expansion_offset])
                new_items[end] = new_item
                end += last_row[new_item] != row
                last_row[new_item] = row
        offsets[row + 1] = end
    return SetArray(offsets, new_items[:end])
