"""Support counting for candidates that are mostly pairs, as a negative border is.

Itemsets of one or two items are counted in a triangular matrix, and only the others in a trie.
"""

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place
from armining.kernels.counting import trie_counting
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    get_lengths,
    get_set_count,
    take_sets,
)
from armining.kernels.structures.weighted_baskets import Baskets, get_rows, get_weights

_MAX_CELLS_PER_CANDIDATE = 8
_MAX_BASKET_LENGTH = 1024  # the table of a basket's pairs is quadratic in it
# A trie intersects bitsets for long baskets, which costs about one increment for this many candidates.
_CANDIDATES_PER_INCREMENT = 32


def count_supports(baskets: Baskets, itemsets: SetArray) -> Int64Array:
    """Return the result of `trie_counting.count_supports`, from a matrix where that is faster."""
    rows, lengths = get_rows(baskets), get_lengths(itemsets)
    is_short = (lengths == 1) | (lengths == 2)
    first_items = itemsets.items[itemsets.offsets[:-1][is_short]]
    last_items = itemsets.items[itemsets.offsets[1:][is_short] - 1]
    is_selected = np.zeros(last_items.max(initial=0) + 2, np.bool_)
    is_selected[first_items] = is_selected[last_items] = True
    item_count = int(is_selected.sum())
    cell_count = item_count * (item_count + 1) // 2
    if get_weights(baskets) is not None or cell_count >= _MAX_CELLS_PER_CANDIDATE * len(first_items):
        return trie_counting.count_supports(baskets, itemsets)
    basket_lengths = get_lengths(rows)
    increment_count = int(basket_lengths @ basket_lengths) // 2
    max_length = min(int(basket_lengths.max(initial=0)), item_count)
    is_dense = increment_count * _CANDIDATES_PER_INCREMENT > len(first_items) * len(basket_lengths)
    if is_dense or max_length > _MAX_BASKET_LENGTH:
        return trie_counting.count_supports(baskets, itemsets)

    ranks = np.where(is_selected, np.cumsum(is_selected) - 1, -1).astype(np.int32)
    cells = np.zeros(cell_count, np.uint32)
    pair_indices = np.array(np.tril_indices(max_length), np.uint16)
    _count_pairs(rows, ranks, pair_indices, np.empty((2, max_length + 1), np.int32), cells)
    last_ranks = ranks[last_items].astype(np.int64)
    counts = np.empty(len(lengths), np.int64)
    counts[is_short] = cells[last_ranks * (last_ranks + 1) // 2 + ranks[first_items]]
    counts[~is_short] = trie_counting.count_supports(baskets, take_sets(itemsets, ~is_short))
    return counts


@in_place
def _count_pairs(
    baskets: SetArray,
    ranks: CodeArray,
    pair_indices: NDArray[np.uint16],
    buffers: CodeArray,
    cells: NDArray[np.uint32],
) -> None:
    """Count each pair of ranks `low <= high` in `baskets` at `cells[high * (high + 1) // 2 + low]`.

    `ranks` ascends with the item codes, and is -1 for an item to skip. Its last element applies to all larger
    codes. `pair_indices` is `np.tril_indices` of the most ranks in a basket, and `buffers` has two rows that
    are longer than that.
    """
    high_indices, low_indices, row_ranks, row_starts = (
        pair_indices[0],
        pair_indices[1],
        buffers[0],
        buffers[1],
    )
    for row in range(get_set_count(baskets)):
        length = 0
        for offset in range(np.uint64(baskets.offsets[row]), np.uint64(baskets.offsets[row + 1])):
            rank = ranks[np.uint64(min(baskets.items[offset], len(ranks) - 1))]
            row_ranks[np.uint64(length)], row_starts[np.uint64(length)] = rank, rank * (rank + 1) >> 1
            length += rank >= 0
        # One loop over all pairs: an inner loop would end in a mispredicted branch for each item.
        for pair in range(np.uint64(length * (length + 1) >> 1)):
            cells[np.uint32(row_starts[high_indices[pair]] + row_ranks[low_indices[pair]])] += 1
