"""Maximality testing of frequent itemsets: the last stage of MaxMiner and Pincer Search."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.counting.trie_counting import count_supports
from armining.kernels.search.candidate_generation import extend_sets
from armining.kernels.search.contract import Constraints
from armining.kernels.search.occurrence_delivery import build_root_tidlists, iter_frequent_pairs
from armining.kernels.search.output_buffer import BATCH_ITEMS, has_conflict
from armining.kernels.structures.hashing import find_distinct_sets
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Int64Array,
    Itemsets,
    SetArray,
    concatenate_itemsets,
    concatenate_sets,
    create_empty_sets,
    create_singletons,
    from_lengths,
    get_first_items,
    get_lengths,
    get_set_count,
    take_itemsets,
    take_sets,
)
from armining.kernels.structures.weighted_baskets import Baskets


class MaximalCandidates:
    """The longest frequent itemsets found so far. Their subsets are *covered*: frequent, and not maximal."""

    def __init__(self, baskets: Baskets, constraints: Constraints) -> None:
        self._baskets, self._constraints, self._frequent = baskets, constraints, create_empty_sets()
        self._unverified = create_empty_sets()
        reader, root_tidlists = build_root_tidlists(baskets, constraints)
        pairs = concatenate_itemsets(list(iter_frequent_pairs(reader, root_tidlists, constraints)))
        roots, other_items = pairs.sets.items[::2], pairs.sets.items[1::2]
        self._partners = from_lengths(np.bincount(roots, minlength=len(constraints.root_mask)), other_items)
        # The first two levels, from which both searches start. A root's *partners* form frequent pairs with
        # it.
        self.roots = Itemsets(create_singletons(root_tidlists.roots), root_tidlists.counts)
        self.pairs = take_itemsets(pairs, roots < other_items)

    def mark_covered(self, itemsets: SetArray) -> BoolMask:
        """Return a mask of the `itemsets` that are subsets of an added itemset."""
        return count_supports(self._frequent, itemsets) > 0

    def add_itemsets(self, frequent: SetArray) -> Iterator[Itemsets]:
        """Add the `frequent` itemsets. Once a full batch is pending, yield the maximal ones."""
        uncovered = take_sets(frequent, ~self.mark_covered(frequent))
        uncovered = take_sets(uncovered, find_distinct_sets(uncovered)[0])
        uncovered = take_sets(uncovered, count_supports(uncovered, uncovered) == 1)
        self._frequent = concatenate_sets([self._frequent, uncovered])
        reportable = take_sets(uncovered, get_lengths(uncovered) <= self._constraints.max_length)
        self._unverified = concatenate_sets([self._unverified, reportable])
        if self._estimate_costs(self._unverified).sum() >= BATCH_ITEMS:
            yield from self.verify_pending()

    def verify_pending(self) -> Iterator[Itemsets]:
        """Yield the maximal itemsets among the pending ones."""
        # Drop the itemsets that a later one covers.
        pending = take_sets(self._unverified, count_supports(self._frequent, self._unverified) == 1)
        self._unverified = create_empty_sets()
        batch_indices = np.cumsum(self._estimate_costs(pending)) // BATCH_ITEMS
        for start, stop in pairwise(np.flatnonzero(np.diff(batch_indices, prepend=-1, append=-1))):
            yield self._select_maximal(take_sets(pending, np.arange(start, stop)))

    def _estimate_costs(self, frequent: SetArray) -> Int64Array:
        """Return an upper bound on the items that verifying each of `frequent` counts."""
        return (get_lengths(frequent) + 1) * (get_lengths(self._partners)[get_first_items(frequent)] + 1)

    def _select_maximal(self, frequent: SetArray) -> Itemsets:
        """Return the `frequent` itemsets that have no frequent one-item extension, with their counts.

        Every basket that is counted contains the itemset's root.
        """
        rows, items = _list_extensions(frequent, self._partners, self._constraints.conflicts)
        supersets = extend_sets(frequent, rows, items)
        superset_counts, counts = np.split(
            count_supports(self._baskets, concatenate_sets([supersets, frequent])), [len(rows)]
        )
        is_maximal = np.ones(get_set_count(frequent), np.bool_)
        is_maximal[rows[superset_counts >= self._constraints.min_counts[get_first_items(supersets)]]] = False
        return take_itemsets(Itemsets(frequent, counts), is_maximal)


def mark_frequent(itemsets: SetArray, counts: Int64Array, constraints: Constraints) -> BoolMask:
    """Return a mask of the `itemsets` that have no conflict and whose `counts` satisfy `constraints`."""
    return (counts >= constraints.min_counts[get_first_items(itemsets)]) & _mark_conflict_free(
        itemsets, constraints.conflicts
    )


@kernel
def has_any_conflict(conflicts: SetArray, item: int, other_items: CodeArray) -> bool:
    """Return whether `item` conflicts with any of `other_items`."""
    for other_item in other_items[
        : len(other_items) if conflicts.offsets[item] < conflicts.offsets[item + 1] else 0
    ]:
        if has_conflict(conflicts, item, other_item):
            return True
    return False


@kernel
def _mark_conflict_free(itemsets: SetArray, conflicts: SetArray) -> BoolMask:
    """Return a mask of the `itemsets` in which no two items conflict."""
    is_conflict_free = np.ones(get_set_count(itemsets), np.bool_)
    for row in range(get_set_count(itemsets) if len(conflicts.items) else 0):
        stop = itemsets.offsets[row + 1]
        for offset in range(itemsets.offsets[row], stop):
            is_conflict_free[row] &= not has_any_conflict(
                conflicts, itemsets.items[offset], itemsets.items[offset:stop]
            )
    return is_conflict_free


@kernel
def _list_extensions(
    itemsets: SetArray, partners: SetArray, conflicts: SetArray
) -> tuple[Int64Array, CodeArray]:
    """Return `(rows, items)`: each of `itemsets` with each partner of its root that can be added to it.

    A partner can be added if it is absent and has no `conflicts` with the itemset. No itemset may be empty.
    """
    capacity = 0
    for start in itemsets.offsets[:-1]:
        capacity += partners.offsets[itemsets.items[start] + 1] - partners.offsets[itemsets.items[start]]
    rows, items, extension_count = np.empty(capacity, np.int64), np.empty(capacity, np.int32), 0
    for row in range(get_set_count(itemsets)):
        itemset, offset = itemsets.items[itemsets.offsets[row] : itemsets.offsets[row + 1]], 0
        for item in partners.items[partners.offsets[itemset[0]] : partners.offsets[itemset[0] + 1]]:
            while offset + 1 < len(itemset) and itemset[offset] < item:
                offset += 1
            rows[extension_count], items[extension_count] = row, item
            extension_count += itemset[offset] != item and not has_any_conflict(conflicts, item, itemset)
    return rows[:extension_count], items[:extension_count]
