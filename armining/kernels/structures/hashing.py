"""Hash functions for sets, and a hash index that finds rows and duplicates in a `SetArray`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import inline, kernel
from armining.kernels.structures.sets import CodeArray, Int64Array, SetArray, get_set_count


class SetIndex(NamedTuple):
    """An open-addressing hash table of the rows of `sets`.

    Sets with equal hashes are compared item by item.
    """

    sets: SetArray
    slots: CodeArray  # a row of `sets`, or -1; the length is a power of two and the load factor at most 0.5


@inline
def hash_integer(value: int) -> np.uint64:
    """Hash `value` with the SplitMix64 finalizer."""
    bits = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def hash_items(items: CodeArray, start: int, stop: int) -> np.uint64:
    """Hash the set `items[start:stop]` as the sum of its item hashes, so that adding an item costs O(1)."""
    total = np.uint64(0)
    for offset in range(start, stop):
        total += hash_integer(items[offset])
    return total


@inline
def _find_slot(set_index: SetIndex, items: CodeArray, start: int, stop: int) -> int:
    """Return the slot of `set_index` for the set `items[start:stop]`; it is empty if the set is absent."""
    offsets, indexed_items, slots = set_index.sets.offsets, set_index.sets.items, set_index.slots
    slot = int(np.int64(hash_items(items, start, stop) >> np.uint64(1))) & (len(slots) - 1)
    while slots[slot] >= 0:
        row = slots[slot]
        if offsets[row + 1] - offsets[row] == stop - start:
            offset, shift = start, offsets[row] - start
            while offset < stop and items[offset] == indexed_items[offset + shift]:
                offset += 1
            if offset == stop:
                break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def find_row(set_index: SetIndex, items: CodeArray, start: int, stop: int) -> int:
    """Return the first row of `set_index` that equals `items[start:stop]`, or -1."""
    return int(set_index.slots[_find_slot(set_index, items, start, stop)])


@kernel
def build_set_index(sets: SetArray) -> tuple[SetIndex, Int64Array]:
    """Return an index of `sets` and, for each row, the first row that equals it."""
    capacity = 2
    while capacity < 2 * get_set_count(sets):
        capacity *= 2
    set_index = SetIndex(sets, np.full(capacity, -1, np.int32))
    first_rows = np.empty(get_set_count(sets), np.int64)
    for row in range(get_set_count(sets)):
        slot = _find_slot(set_index, sets.items, sets.offsets[row], sets.offsets[row + 1])
        if set_index.slots[slot] < 0:
            set_index.slots[slot] = row
        first_rows[row] = set_index.slots[slot]
    return set_index, first_rows


@kernel
def find_rows(set_index: SetIndex, sets: SetArray) -> Int64Array:
    """Return, for each row of `sets`, the first equal row of `set_index`, or -1."""
    rows = np.empty(get_set_count(sets), np.int64)
    for row in range(get_set_count(sets)):
        rows[row] = find_row(set_index, sets.items, sets.offsets[row], sets.offsets[row + 1])
    return rows


@kernel
def hash_sets(sets: SetArray) -> NDArray[np.uint64]:
    """Return a hash of each row of `sets` that is the same in every process."""
    result = np.empty(get_set_count(sets), np.uint64)
    for row in range(get_set_count(sets)):
        result[row] = hash_items(sets.items, sets.offsets[row], sets.offsets[row + 1])
    return result


def find_distinct_sets(sets: SetArray) -> tuple[Int64Array, Int64Array]:
    """Return the row of each distinct set's first occurrence in `sets`, and the inverse index of each row."""
    first_rows = build_set_index(sets)[1]
    is_first = first_rows == np.arange(len(first_rows))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first_rows]
