"""Support counts from closed itemsets: an itemset's count is the highest among its closed supersets."""

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import inline, kernel
from armining.kernels.structures.sets import (
    Int64Array,
    Itemsets,
    SetArray,
    from_lengths,
    get_lengths,
    get_set_count,
    take_itemsets,
)


def derive_counts_from_closed(closed: Itemsets, queries: SetArray, code_count: int) -> Int64Array:
    """Return the support count of each of `queries`, or 0 if it has no superset in `closed`.

    All items are below `code_count`, and no set may be empty.
    """
    closed = take_itemsets(closed, np.argsort(-closed.counts))
    rows = np.repeat(np.arange(len(closed.counts), dtype=np.int32), get_lengths(closed.sets))
    item_order = np.argsort(closed.sets.items, kind="stable")
    inverted_index = from_lengths(np.bincount(closed.sets.items, minlength=code_count), rows[item_order])
    return _find_superset_counts(
        closed, _compute_signatures(closed.sets), inverted_index, queries, _compute_signatures(queries)
    )


def _compute_signatures(sets: SetArray) -> NDArray[np.uint64]:
    """Return a mask of the bits `item % 64` for each of `sets`. A superset has all its subset's bits."""
    return np.bitwise_or.reduceat(np.uint64(1) << (sets.items & 63).astype(np.uint8), sets.offsets[:-1])


@inline
def _is_superset(sets: SetArray, row: int, other_sets: SetArray, other_row: int) -> bool:
    """Return whether `row` of `sets` contains `other_row` of `other_sets`. Both must be ascending."""
    other_offset, stop = other_sets.offsets[other_row], other_sets.offsets[other_row + 1]
    for offset in range(sets.offsets[row], sets.offsets[row + 1]):
        other_offset += other_offset < stop and sets.items[offset] == other_sets.items[other_offset]
    return bool(other_offset == stop)


@kernel
def _find_superset_counts(
    closed: Itemsets,
    signatures: NDArray[np.uint64],
    inverted_index: SetArray,
    queries: SetArray,
    query_signatures: NDArray[np.uint64],
) -> Int64Array:
    """Return the count of the first superset in `closed` of each of `queries`, or 0.

    `closed` must be sorted by descending count. Only the rows that `inverted_index` lists for a query's first
    item, its rarest, are tested.
    """
    counts = np.zeros(get_set_count(queries), np.int64)
    for row in range(get_set_count(queries)):
        item = queries.items[queries.offsets[row]]
        for offset in range(inverted_index.offsets[item], inverted_index.offsets[item + 1]):
            closed_row = inverted_index.items[offset]
            if signatures[closed_row] & query_signatures[row] == query_signatures[row] and _is_superset(
                closed.sets, closed_row, queries, row
            ):
                counts[row] = closed.counts[closed_row]
                break
    return counts
