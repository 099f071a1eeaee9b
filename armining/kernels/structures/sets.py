"""`SetArray`, the compressed sparse row format of baskets, candidates and itemsets, and its operations."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import inline, kernel
from armining.kernels.structures.simd import VECTOR_ITEMS, count_below

CodeArray = NDArray[np.int32]
Int64Array = NDArray[np.int64]
Float64Array = NDArray[np.float64]
BoolMask = NDArray[np.bool_]


class SetArray(NamedTuple):
    """Set `i` is `items[offsets[i]:offsets[i + 1]]`. Its codes are distinct and, by default, ascending."""

    offsets: Int64Array  # starts at 0, ends at len(items)
    items: CodeArray


class Itemsets(NamedTuple):
    """Itemsets with their support counts: `counts[i]` baskets contain set `i` of `sets`."""

    sets: SetArray
    counts: Int64Array


@inline
def get_set_count(sets: SetArray) -> int:
    """Return the number of rows of `sets`."""
    return len(sets.offsets) - 1


def get_lengths(sets: SetArray) -> Int64Array:
    """Return the number of items in each row of `sets`."""
    return np.diff(sets.offsets)


def get_first_items(sets: SetArray) -> CodeArray:
    """Return the first item of each row of `sets`. No row may be empty."""
    return sets.items[sets.offsets[:-1]]


def from_lengths(set_lengths: NDArray[np.integer], items: NDArray[np.integer]) -> SetArray:
    """Return a `SetArray` that splits `items` into consecutive rows of `set_lengths` items."""
    offsets = np.zeros(len(set_lengths) + 1, np.int64)
    np.cumsum(set_lengths, out=offsets[1:])
    return SetArray(offsets, np.require(items, np.int32, ["C", "W"]))


def create_empty_sets(set_count: int = 0) -> SetArray:
    """Return `set_count` empty sets."""
    return SetArray(np.zeros(set_count + 1, np.int64), np.empty(0, np.int32))


def create_singletons(items: NDArray[np.integer]) -> SetArray:
    """Return a one-item set for each of `items`."""
    return SetArray(np.arange(len(items) + 1), items.astype(np.int32))


def concatenate_sets(arrays: Sequence[SetArray]) -> SetArray:
    """Return the rows of all `arrays`, in order. A single array is returned without a copy."""
    if len(arrays) <= 1:
        return arrays[0] if arrays else create_empty_sets()
    return from_lengths(
        np.concatenate([get_lengths(array) for array in arrays]),
        np.concatenate([array.items for array in arrays]),
    )


def concatenate_itemsets(batches: Sequence[Itemsets]) -> Itemsets:
    """Return the itemsets of all `batches`, in order."""
    counts = np.concatenate([np.empty(0, np.int64), *(batch.counts for batch in batches)])
    return Itemsets(concatenate_sets([batch.sets for batch in batches]), counts)


def slice_sets(sets: SetArray, start: int, stop: int) -> SetArray:
    """Return rows `start:stop` of `sets`. The result's items are a view of `sets.items`."""
    offsets = sets.offsets[start : stop + 1]
    return SetArray(offsets - offsets[0], sets.items[offsets[0] : offsets[-1]])


def iter_row_ranges(sets: SetArray, target_item_count: int) -> Iterator[tuple[int, int]]:
    """Partition the rows of `sets` into ranges `(start, stop)` of about `target_item_count` items each."""
    boundaries = np.searchsorted(
        sets.offsets, np.arange(target_item_count, len(sets.items), target_item_count)
    )
    return pairwise(np.unique([0, *boundaries, get_set_count(sets)]).tolist())


def take_sets(sets: SetArray, rows: NDArray[np.integer] | BoolMask) -> SetArray:
    """Return the sets that `rows`, an index array or a Boolean mask, selects."""
    return _take_rows(sets, np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False))


def take_itemsets(itemsets: Itemsets, rows: NDArray[np.integer] | BoolMask) -> Itemsets:
    """Return the itemsets that `rows`, an index array or a Boolean mask, selects."""
    return Itemsets(take_sets(itemsets.sets, rows), itemsets.counts[rows])


@kernel
def _take_rows(sets: SetArray, rows: Int64Array) -> SetArray:
    """Copy the sets at the indices `rows`, which must be non-negative and in bounds."""
    offsets = np.empty(len(rows) + 1, np.int64)
    offsets[0] = 0
    for i, row in enumerate(rows):
        offsets[i + 1] = offsets[i] + sets.offsets[row + 1] - sets.offsets[row]
    items = np.empty(offsets[-1], np.int32)
    for i, row in enumerate(rows):
        shift = sets.offsets[row] - offsets[i]
        for offset in range(offsets[i], offsets[i + 1]):
            items[offset] = sets.items[offset + shift]
    return SetArray(offsets, items)


@kernel
def recode_items(sets: SetArray, new_codes: CodeArray) -> SetArray:
    """Replace each item of `sets` by `new_codes[item]`, and drop the items whose new code is negative.

    Input rows may be unsorted and have duplicates. Output rows are ascending and distinct.
    """
    offsets = np.empty_like(sets.offsets)
    items = np.empty(len(sets.items) + 1, np.int32)
    unsorted = np.empty(_MAX_RANK_SORT_LENGTH + VECTOR_ITEMS, np.int32)
    offsets[0] = end = 0
    for row in range(get_set_count(sets)):
        first, stop = sets.offsets[row], sets.offsets[row + 1]
        if stop - first <= _MAX_RANK_SORT_LENGTH:
            length = _append_new_codes(sets.items, first, stop, new_codes, unsorted, 0)
            if rank_sort(unsorted, length, items, end):
                offsets[row + 1] = end = end + length
                continue
        start, stop = end, _append_new_codes(sets.items, first, stop, new_codes, items, end)
        heap_sort(items[start:stop])
        for offset in range(start, stop):
            items[end] = items[offset]
            end += end == start or items[end] != items[end - 1]
        offsets[row + 1] = end
    return SetArray(offsets, items[:end])


_MAX_RANK_SORT_LENGTH = 512


@inline
def _append_new_codes(
    items: CodeArray, first: int, stop: int, new_codes: CodeArray, target: CodeArray, end: int
) -> int:
    """Write the non-negative new codes of `items[first:stop]` to `target[end:]`, and return the new end."""
    for offset in range(np.uint64(first), np.uint64(stop)):
        code = new_codes[np.uint32(items[offset])]
        target[np.uint64(end)] = code
        end += code >= 0
    return end


@inline
def rank_sort(unsorted: CodeArray, length: int, target: CodeArray, start: int) -> bool:
    """Sort `unsorted[:length]` into `target[start:]` by rank, in quadratic time but with SIMD.

    `unsorted` needs `VECTOR_ITEMS` spare elements. Return False, leaving `target` invalid, if there are
    duplicates.
    """
    rank_sum = 0
    for offset in range(np.uint64(length)):
        rank = count_below(unsorted, length, unsorted[offset])
        target[np.uint64(start + rank)] = unsorted[offset]
        rank_sum += rank
    return 2 * rank_sum == length * (length - 1)


@inline
def find_lower_bound(items: CodeArray, low: int, high: int, item: int) -> int:
    """Return the first index in the ascending `items[low:high]` whose value is at least `item`, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if items[middle] < item else (low, middle)
    return low


@kernel
def heap_sort(items: CodeArray) -> None:
    """Sort `items` in place. This replaces `ndarray.sort`, which Numba takes seconds to compile."""
    root, end = len(items) // 2, len(items)
    while end > 1:
        if root > 0:
            root -= 1
        else:
            end -= 1
            items[0], items[end] = items[end], items[0]
        parent, item = root, items[root]
        while 2 * parent + 1 < end:
            child = 2 * parent + 1
            child += child + 1 < end and items[child + 1] > items[child]
            if items[child] <= item:
                break
            items[parent], parent = items[child], child
        items[parent] = item
