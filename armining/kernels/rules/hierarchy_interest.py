"""The interest filter of Srikant and Agrawal (1995): rules that a more general rule predicts."""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.rules.rule_generation import RuleArray, load_rule
from armining.kernels.rules.support_lookup import (
    ANTECEDENT,
    BOTH_SIDES,
    UNKNOWN,
    SplitItemset,
    SupportCache,
    SupportTable,
    allocate_split,
    lookup_count,
    should_pause,
)
from armining.kernels.search.output_buffer import has_conflict
from armining.kernels.structures.hashing import hash_integer
from armining.kernels.structures.sets import BoolMask, Int64Array, SetArray, get_lengths


class InterestCriteria(NamedTuple):
    """The threshold and the item hierarchy. The arrays are indexed by item code."""

    min_interest: float
    parents: SetArray
    conflicts: SetArray  # the items that no itemset may contain with it
    item_counts: Int64Array


def mark_uninteresting(cache: SupportCache, rules: RuleArray, criteria: InterestCriteria) -> BoolMask:
    """Return a mask of the `rules` that are below `criteria.min_interest` or have a miss in `cache`."""
    # A generalized itemset is not a subset of the rule's itemset, so it may be absent from the table.
    table = cache.table._replace(can_skip_comparison=False)
    max_length = int(get_lengths(rules.itemsets.sets).max(initial=0))
    splits = (allocate_split(max_length), allocate_split(max_length))
    is_uninteresting = np.ones(len(rules.itemset_indices), bool)
    cache.run_kernel(
        lambda start: _evaluate_interest(table, rules, criteria, *splits, is_uninteresting, start),
        len(is_uninteresting),
    )
    return is_uninteresting


@inline
def _generalize_rule(
    split: SplitItemset, position: int, parent: int, conflicts: SetArray, generalized: SplitItemset
) -> bool:
    """Write to `generalized` the rule `split` with `parent` at `position`. Return whether that rule is valid.

    It is invalid if `parent` equals or `conflicts` with another item.
    """
    generalized.length[0], parent_position = split.length[0], 0
    for other_position in range(split.length[0]):
        item = split.items[other_position]
        if other_position != position:
            if item == parent or has_conflict(conflicts, parent, item):
                return False
            target = other_position - (other_position > position) + (item > parent)
            generalized.items[target], generalized.sides[target] = item, split.sides[other_position]
            parent_position += item < parent
    generalized.items[parent_position], generalized.sides[parent_position] = parent, split.sides[position]
    return True


@in_place
def _evaluate_interest(
    table: SupportTable,
    rules: RuleArray,
    criteria: InterestCriteria,
    split: SplitItemset,
    generalized: SplitItemset,
    is_uninteresting: BoolMask,
    start: int,
) -> int:
    """Fill `is_uninteresting` for `rules` from index `start`, and return the index at which to resume.

    Each rule is compared with those that replace one item by a parent. `split` and `generalized` are working
    arrays.
    """
    for rule in range(start, len(rules.itemset_indices)):
        if should_pause(table):
            return rule
        itemset_hash, consequent_hash = load_rule(split, rules, rule)
        support_count = float(rules.itemsets.counts[rules.itemset_indices[rule]])
        is_uninteresting[rule] = False
        for position in range(split.length[0]):
            item = split.items[position]
            for offset in range(criteria.parents.offsets[item], criteria.parents.offsets[item + 1]):
                parent = criteria.parents.items[offset]
                if not _generalize_rule(split, position, parent, criteria.conflicts, generalized):
                    continue
                generalized_hash = itemset_hash - split.item_hashes[position] + hash_integer(parent)
                generalized_count = float(lookup_count(table, generalized, BOTH_SIDES, generalized_hash))
                # Each ratio of actual to expected value takes one division. For a consequent item, the
                # support ratio and the confidence ratio are equal.
                ratio = (
                    support_count
                    * criteria.item_counts[parent]
                    / (generalized_count * criteria.item_counts[item])
                )
                is_below_min = generalized_count == UNKNOWN or ratio < criteria.min_interest
                if is_below_min and split.sides[position] == ANTECEDENT:
                    generalized_antecedent_count = lookup_count(
                        table, generalized, ANTECEDENT, generalized_hash - consequent_hash
                    )
                    ratio = (
                        support_count
                        * generalized_antecedent_count
                        / (generalized_count * rules.antecedent_counts[rule])
                    )
                    is_below_min = generalized_count == UNKNOWN or ratio < criteria.min_interest
                is_uninteresting[rule] |= is_below_min
    return len(rules.itemset_indices)
