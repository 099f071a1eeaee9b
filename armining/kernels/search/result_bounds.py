"""Bounds on the number of frequent itemsets that need no search."""

import numpy as np

from armining.kernels.search.contract import Constraints, ItemsetLimitExceeded
from armining.kernels.structures.sets import CodeArray, SetArray, get_lengths, take_sets


def check_lower_bound(items: CodeArray, support_count: int, constraints: Constraints, budget: int) -> None:
    """Raise `ItemsetLimitExceeded` if more than `budget` subsets of `items` satisfy `constraints`.

    `support_count` is the support count of `items`, and so a lower bound for each subset.
    """
    if len(items) < int(budget).bit_length():
        return
    witness = _drop_conflicting_items(np.sort(items), constraints.conflicts)
    is_valid_root = constraints.root_mask[witness] & (constraints.min_counts[witness] <= support_count)
    suffix_lengths = len(witness) - 1 - np.flatnonzero(is_valid_root)
    # Sum C(suffix_length, 0) to C(suffix_length, max_length - 1) over the roots, in Python integers.
    combination_counts, lower_bound = np.ones(len(suffix_lengths), object), 0
    for subset_length in range(min(constraints.max_length, len(witness))):
        lower_bound += combination_counts.sum()
        if lower_bound > budget:
            raise ItemsetLimitExceeded(witness)
        combination_counts = combination_counts * (suffix_lengths - subset_length) // (subset_length + 1)


def compute_safe_max_length(item_count: int, budget: int) -> int:
    """Return the greatest length, at least 2, up to which `item_count` items have at most `budget` sets."""
    length, combination_count, total_count = 1, item_count, item_count
    while length < item_count:
        combination_count = combination_count * (item_count - length) // (length + 1)
        total_count += combination_count
        if total_count > budget:
            break
        length += 1
    return max(length, 2)


def _drop_conflicting_items(items: CodeArray, conflicts: SetArray) -> CodeArray:
    """Of each conflicting pair in the ascending `items`, drop the ancestor, which has more `conflicts`."""
    conflicting_items = take_sets(conflicts, items)
    is_present = np.isin(conflicting_items.items, items)
    left_indices = np.repeat(np.arange(len(items)), get_lengths(conflicting_items))[is_present]
    right_indices = np.searchsorted(items, conflicting_items.items[is_present])
    ranks = np.bincount(left_indices, minlength=len(items)) * len(items) + np.arange(len(items))
    return np.delete(items, left_indices[ranks[left_indices] > ranks[right_indices]])
