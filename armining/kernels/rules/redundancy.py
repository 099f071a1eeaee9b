"""Comparison of a rule with its *subrules*: the same consequent, and a non-empty proper antecedent subset."""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.rules.rule_generation import RuleArray, load_rule
from armining.kernels.rules.support_lookup import (
    ANTECEDENT,
    BOTH_SIDES,
    OMITTED,
    UNKNOWN,
    SplitItemset,
    SupportCache,
    SupportTable,
    allocate_split,
    find_slot,
    load_itemset,
    lookup_count,
    prefetch_subsets,
    should_pause,
)
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Float64Array,
    Int64Array,
    SetArray,
    get_lengths,
)

MAX_ANTECEDENT_LENGTH = 28  # for which all subsets are enumerated
_MAX_SPECULATIVE_LENGTH = 5  # up to this antecedent length, all missing subsets are requested in one round


class _SubruleComparison(NamedTuple):
    """The working arrays and the results of comparing rules with their subrules."""

    split: SplitItemset
    antecedent_positions: CodeArray  # within `split`
    best_confidences: Float64Array  # per rule, the highest subrule confidence seen
    is_redundant: BoolMask  # per rule
    is_excessive: BoolMask  # per itemset, whether an antecedent exceeds `MAX_ANTECEDENT_LENGTH`


def mark_redundant(cache: SupportCache, rules: RuleArray, is_excessive: BoolMask) -> BoolMask:
    """Return a mask of the `rules` with an equally or more confident subrule, or a miss in `cache`.

    `is_excessive` is set for each itemset with an antecedent that is too long to enumerate.
    """
    return _run_comparison(cache, rules, is_excessive, needs_best=False).is_redundant


def compute_best_subrule_confidences(
    cache: SupportCache, rules: RuleArray, is_excessive: BoolMask, confidence_table: Float64Array | None
) -> Float64Array:
    """Return the highest subrule confidence of each of `rules`, or 0 if it has no subrule.

    A `confidence_table` replaces the enumeration for one-item consequents. `is_excessive` is set as in
    `mark_redundant`.
    """
    if confidence_table is None:
        return _run_comparison(cache, rules, is_excessive, needs_best=True).best_confidences
    comparison = _allocate_comparison(rules, is_excessive)
    has_single_consequent = get_lengths(rules.consequent_positions) == 1
    _compare_subrules(cache.table, rules, np.flatnonzero(~has_single_consequent), comparison, True, 0)
    _read_confidence_table(
        cache.table,
        confidence_table,
        rules,
        comparison,
        *_allocate_workspace(len(comparison.antecedent_positions)),
    )
    return comparison.best_confidences


def _allocate_comparison(rules: RuleArray, is_excessive: BoolMask) -> _SubruleComparison:
    """Return a comparison for `rules`, in which every rule is initially redundant."""
    offsets, rule_count = rules.itemsets.sets.offsets, len(rules.itemset_indices)
    max_length = int((offsets[rules.itemset_indices + 1] - offsets[rules.itemset_indices]).max(initial=0))
    positions = np.empty(max_length, np.int32)
    return _SubruleComparison(
        allocate_split(max_length), positions, np.zeros(rule_count), np.ones(rule_count, bool), is_excessive
    )


def _run_comparison(
    cache: SupportCache, rules: RuleArray, is_excessive: BoolMask, needs_best: bool
) -> _SubruleComparison:
    """Compare all `rules` with their subrules, flushing the misses of `cache` at each pause."""
    comparison = _allocate_comparison(rules, is_excessive)
    rule_indices = np.arange(len(rules.itemset_indices))
    cache.run_kernel(
        lambda start: _compare_subrules(cache.table, rules, rule_indices, comparison, needs_best, start),
        len(rule_indices),
    )
    return comparison


@inline
def is_ratio_at_least(count: int, total: int, other_count: int, other_total: int) -> bool:
    """Return whether `count / total >= other_count / other_total`, exactly for arguments below 2**53."""
    ratio, other_ratio = count / total, other_count / other_total
    if ratio != other_ratio:
        return ratio > other_ratio
    # The cross products may overflow, but they are so close that their difference does not.
    difference = np.uint64(count) * np.uint64(other_total) - np.uint64(other_count) * np.uint64(total)
    return bool(np.int64(difference) >= 0)


@in_place
def _compare_subrules(
    table: SupportTable,
    rules: RuleArray,
    rule_indices: Int64Array,
    comparison: _SubruleComparison,
    needs_best: bool,
    start: int,
) -> int:
    """Fill `comparison` for `rule_indices[start:]`, and return the index at which to resume.

    Each antecedent item is first omitted alone, which decides most rules, and then each subset in Gray code
    order. Unless `needs_best`, a rule's enumeration stops once it is redundant.
    """
    split, positions = comparison.split, comparison.antecedent_positions
    for index in range(start, len(rule_indices)):
        if should_pause(table):
            return index
        rule, antecedent_length = rule_indices[index], 0
        itemset_hash, consequent_hash = load_rule(split, rules, rule)
        support_count = rules.itemsets.counts[rules.itemset_indices[rule]]
        antecedent_count = rules.antecedent_counts[rule]
        for position in range(split.length[0]):
            positions[antecedent_length] = position
            antecedent_length += split.sides[position] == ANTECEDENT
        best_confidence, is_redundant, is_known, omitted_count, step = 0.0, False, True, 0, 0
        step_count = (
            0
            if antecedent_length == 1
            else antecedent_length
            + (antecedent_length > 2) * ((1 << min(antecedent_length, MAX_ANTECEDENT_LENGTH)) - 1)
        )
        while step < step_count and (best_confidence < 1 if needs_best else not is_redundant):
            if step == antecedent_length and (
                antecedent_length > MAX_ANTECEDENT_LENGTH
                or not (is_known or antecedent_length <= _MAX_SPECULATIVE_LENGTH)
            ):
                comparison.is_excessive[rules.itemset_indices[rule]] |= is_known
                is_known = False
                break
            toggled_index = (
                step if step < antecedent_length else _count_trailing_zeros(step - antecedent_length + 1)
            )
            itemset_hash, omitted_count = _toggle_item(
                split, positions[toggled_index], itemset_hash, omitted_count
            )
            if step < antecedent_length or 1 < omitted_count < antecedent_length:
                subrule_count = lookup_count(table, split, BOTH_SIDES, itemset_hash)
                subrule_antecedent_count = lookup_count(
                    table, split, ANTECEDENT, itemset_hash - consequent_hash
                )
                if subrule_count == UNKNOWN or subrule_antecedent_count == UNKNOWN:
                    is_known = False
                else:
                    best_confidence = max(best_confidence, subrule_count / subrule_antecedent_count)
                    is_redundant |= is_ratio_at_least(
                        subrule_count, subrule_antecedent_count, support_count, antecedent_count
                    )
            if step < antecedent_length:
                itemset_hash, omitted_count = _toggle_item(
                    split, positions[toggled_index], itemset_hash, omitted_count
                )
            step += 1
        comparison.best_confidences[rule], comparison.is_redundant[rule] = (
            best_confidence,
            is_redundant or not is_known,
        )
    return len(rule_indices)


@inline
def _toggle_item(
    split: SplitItemset, position: int, itemset_hash: np.uint64, omitted_count: int
) -> tuple[np.uint64, int]:
    """Omit or restore the antecedent item at `position`.

    Return the new `itemset_hash` and `omitted_count`.
    """
    split.sides[position] ^= ANTECEDENT | OMITTED
    if split.sides[position] == OMITTED:
        return itemset_hash - split.item_hashes[position], omitted_count + 1
    return itemset_hash + split.item_hashes[position], omitted_count - 1


@inline
def _count_trailing_zeros(value: int) -> int:
    """Return the index of the lowest set bit of the nonzero `value`."""
    zero_count = 0
    while not value >> zero_count & 1:
        zero_count += 1
    return zero_count


def build_confidence_table(table: SupportTable) -> Float64Array:
    """Return the best confidence of I - x => x and its subrules, per item x of each itemset I in `table`.

    `table` must contain all subsets, because an itemset's entries derive from those of its subsets with one
    item fewer.
    """
    lengths = get_lengths(table.itemsets.sets)
    confidence_table, max_length = np.zeros(len(table.itemsets.sets.items)), int(lengths.max(initial=0))
    shortest_first = np.argsort(lengths.astype(np.min_scalar_type(max_length)), kind="stable")
    _fill_confidence_table(
        table,
        confidence_table,
        shortest_first[(lengths == 1).sum() :],
        allocate_split(max_length),
        *_allocate_workspace(max_length),
    )
    return confidence_table


def _allocate_workspace(max_length: int) -> tuple[Float64Array, Int64Array]:
    """Return the `best_confidences` and `subset_rows` arrays for itemsets of up to `max_length` items."""
    return np.empty(max_length), np.empty(max_length, np.int64)


@in_place
def _collect_subset_confidences(
    table: SupportTable,
    confidence_table: Float64Array,
    sets: SetArray,
    row: int,
    split: SplitItemset,
    best_confidences: Float64Array,
    subset_rows: Int64Array,
) -> None:
    """Fill `subset_rows` and `best_confidences` for each position in set `row` of `sets`.

    They receive the row in `table` of the itemset without that item, and the best subrule confidence with
    that item as the consequent. `confidence_table` must be complete for the subsets.
    """
    itemset_hash = load_itemset(split, sets, row)
    length = split.length[0]
    prefetch_subsets(table, split, itemset_hash)
    for position in range(length):
        subset_rows[position] = table.rows[
            find_slot(table, split, BOTH_SIDES, itemset_hash - split.item_hashes[position])
        ]
        best_confidences[position] = 0
    for position in range(length):
        start = table.itemsets.sets.offsets[subset_rows[position]]
        for subset_position in range(length - 1):
            target = np.uint64(subset_position + (subset_position >= position))
            best_confidences[target] = max(
                best_confidences[target], confidence_table[np.uint64(start + subset_position)]
            )


@in_place
def _fill_confidence_table(
    table: SupportTable,
    confidence_table: Float64Array,
    rows: Int64Array,
    split: SplitItemset,
    best_confidences: Float64Array,
    subset_rows: Int64Array,
) -> None:
    """Compute the entries of `confidence_table` for `rows` of `table`, which must be sorted by length."""
    sets, counts = table.itemsets
    for row in rows:
        _collect_subset_confidences(table, confidence_table, sets, row, split, best_confidences, subset_rows)
        for position in range(split.length[0]):
            confidence_table[sets.offsets[row] + position] = max(
                best_confidences[position], counts[row] / counts[subset_rows[position]]
            )


@in_place
def _read_confidence_table(
    table: SupportTable,
    confidence_table: Float64Array,
    rules: RuleArray,
    comparison: _SubruleComparison,
    best_confidences: Float64Array,
    subset_rows: Int64Array,
) -> None:
    """Fill `comparison.best_confidences` from `confidence_table` for one-item consequents in `rules`."""
    (consequent_offsets, positions), loaded_row = rules.consequent_positions, -1
    for rule in range(len(rules.itemset_indices)):
        if consequent_offsets[rule + 1] - consequent_offsets[rule] == 1:
            if rules.itemset_indices[rule] != loaded_row:
                loaded_row = rules.itemset_indices[rule]
                _collect_subset_confidences(
                    table,
                    confidence_table,
                    rules.itemsets.sets,
                    loaded_row,
                    comparison.split,
                    best_confidences,
                    subset_rows,
                )
            comparison.best_confidences[rule] = best_confidences[positions[consequent_offsets[rule]]]
