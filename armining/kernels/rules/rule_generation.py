"""Generation of confident rules from itemsets, as in Agrawal and Srikant (1994) but depth first.

Moving an item from the antecedent to the consequent cannot increase the confidence. Therefore only a
confident consequent is extended, and an item that fails with one consequent is not tried with its supersets.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.rules.support_lookup import (
    ANTECEDENT,
    CONSEQUENT,
    UNKNOWN,
    SplitItemset,
    SupportCache,
    SupportTable,
    allocate_split,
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
    Itemsets,
    SetArray,
    get_lengths,
    get_set_count,
    take_sets,
)

BATCH_RULES = 1 << 16
_BATCH_ITEMS = 4_000_000
_AVAILABLE, _FIXED = 2**31 - 1, -1


class RuleArray(NamedTuple):
    """Rules, grouped by itemset. A rule's antecedent is its itemset without its consequent."""

    itemsets: Itemsets
    itemset_indices: Int64Array  # per rule, ascending
    consequent_positions: SetArray  # per rule, positions within its itemset, in any order
    antecedent_counts: Int64Array
    consequent_counts: Int64Array


class RuleConstraints(NamedTuple):
    """The conditions on generated rules. The caller may increase `min_support_counts` between batches."""

    min_confidence: float
    max_consequent: int
    allowed_sides: NDArray[np.uint8]  # per item code, a bitmask of ANTECEDENT and CONSEQUENT
    group_indices: CodeArray  # per item code
    min_support_counts: Int64Array  # per group, for an itemset to generate rules
    # The limit on consequents tried beyond one of unknown confidence, to request their counts in the same
    # round.
    max_speculative_consequents: float


class _RuleCursor(NamedTuple):
    """The next consequent to try."""

    progress: Int64Array  # the itemset's row, the consequent's length or -1, and its number of forced items
    split: SplitItemset
    consequent_positions: CodeArray  # the forced positions, then the others in ascending order
    # Per position, the length of the consequent that it failed with, `_AVAILABLE` or `_FIXED`.
    pruned_depths: CodeArray
    unknown_counts: CodeArray  # per length, the number of the consequent's prefixes with unknown confidence


def take_rules(rules: RuleArray, mask: BoolMask) -> RuleArray:
    """Return the `rules` that `mask` selects."""
    rows = np.flatnonzero(mask)
    counts = rules.antecedent_counts[rows], rules.consequent_counts[rows]
    return RuleArray(
        rules.itemsets, rules.itemset_indices[rows], take_sets(rules.consequent_positions, rows), *counts
    )


def _create_cursor(itemsets: Itemsets) -> _RuleCursor:
    """Return a cursor at the first of `itemsets`."""
    max_length = int(get_lengths(itemsets.sets).max(initial=1))
    selected, pruned_depths, unknown_counts = np.zeros((3, max_length + 1), np.int32)
    return _RuleCursor(
        np.array([0, -1, 0]), allocate_split(max_length), selected, pruned_depths, unknown_counts
    )


def compute_rule_lower_bounds(
    cache: SupportCache, itemsets: Itemsets, constraints: RuleConstraints
) -> tuple[Float64Array, BoolMask]:
    """Return a lower bound on each of `itemsets`' confident rules, and a mask of those that lack a count."""
    cursor, itemset_count = _create_cursor(itemsets), len(itemsets.counts)
    lower_bounds, is_incomplete = np.zeros(itemset_count), np.ones(itemset_count, bool)
    cache.run_kernel(
        lambda start: _fill_lower_bounds(
            cache.table, constraints, cursor, itemsets, lower_bounds, is_incomplete, start
        ),
        itemset_count,
    )
    return lower_bounds * (1 - 1e-9), is_incomplete  # the factor allows for rounding


def generate_confident_rules(
    cache: SupportCache,
    itemsets: Itemsets,
    is_selected: BoolMask,
    constraints: RuleConstraints,
    batch_size: int,
) -> Iterator[RuleArray]:
    """Yield the confident rules of the `is_selected` `itemsets`, in batches of up to `batch_size`.

    A rule that needs a count which `cache` lacks is omitted, and `cache` records the miss.
    """
    cursor = _create_cursor(itemsets)
    max_length = len(cursor.split.items)
    max_items = max(_BATCH_ITEMS, max_length)
    while cursor.progress[0] < len(itemsets.counts) and not cache.is_full:
        itemset_indices, offsets, antecedent_counts, consequent_counts = (
            np.empty(batch_size + 1, np.int64) for _ in range(4)
        )
        positions = np.empty(max_items + max_length, np.int32)
        buffer = RuleArray(
            itemsets, itemset_indices, SetArray(offsets, positions), antecedent_counts, consequent_counts
        )
        rule_count = _write_rules(cache.table, constraints, cursor, is_selected, buffer, max_items)
        cache.flush_missing()
        consequents = SetArray(offsets[: rule_count + 1], positions[: offsets[rule_count]])
        yield RuleArray(
            itemsets,
            itemset_indices[:rule_count],
            consequents,
            antecedent_counts[:rule_count],
            consequent_counts[:rule_count],
        )


@inline
def load_rule(split: SplitItemset, rules: RuleArray, rule: int) -> tuple[np.uint64, np.uint64]:
    """Copy row `rule` of `rules` to `split`. Return the hashes of its itemset and its consequent."""
    itemset_hash = load_itemset(split, rules.itemsets.sets, rules.itemset_indices[rule])
    consequent_hash = np.uint64(0)
    for offset in range(
        rules.consequent_positions.offsets[rule], rules.consequent_positions.offsets[rule + 1]
    ):
        split.sides[rules.consequent_positions.items[offset]] = CONSEQUENT
        consequent_hash += split.item_hashes[rules.consequent_positions.items[offset]]
    return itemset_hash, consequent_hash


@kernel
def count_subsets(item_count: int, max_length: int) -> float:
    """Return C(`item_count`, 1) + ... + C(`item_count`, `max_length`), in floating point."""
    total, combination_count = 0.0, 1.0
    for length in range(min(item_count, max_length)):
        combination_count = combination_count * (item_count - length) / (length + 1)
        total += combination_count
    return total


@inline
def _is_below_min_count(constraints: RuleConstraints, itemsets: Itemsets, row: int) -> bool:
    """Return whether `row` of `itemsets` is below its group's minimum support count in `constraints`."""
    group = constraints.group_indices[itemsets.sets.items[itemsets.sets.offsets[row]]]
    return bool(itemsets.counts[row] < constraints.min_support_counts[group])


@inline
def _assign_forced_items(constraints: RuleConstraints, cursor: _RuleCursor) -> int:
    """Move the items of `cursor.split` that the antecedent may not contain to the consequent.

    Return their count, or -1 if `constraints` allow no rule.
    """
    split, forced_count = cursor.split, 0
    for position in range(split.length[0]):
        sides = constraints.allowed_sides[split.items[position]]
        if not sides:
            return -1
        cursor.pruned_depths[position] = _AVAILABLE if sides == ANTECEDENT | CONSEQUENT else _FIXED
        if sides == CONSEQUENT:
            split.sides[position], cursor.consequent_positions[forced_count] = CONSEQUENT, position
            forced_count += 1
    return forced_count if forced_count <= min(constraints.max_consequent, split.length[0] - 1) else -1


@in_place
def _fill_lower_bounds(
    table: SupportTable,
    constraints: RuleConstraints,
    cursor: _RuleCursor,
    itemsets: Itemsets,
    lower_bounds: Float64Array,
    is_incomplete: BoolMask,
    start: int,
) -> int:
    """Fill `lower_bounds` and `is_incomplete` from row `start`, and return the row at which to resume.

    One consequent per itemset is extended greedily while it stays confident. All its subsets are then
    confident too.
    """
    split = cursor.split
    for row in range(start, get_set_count(itemsets.sets)):
        if should_pause(table):
            return row
        antecedent_hash = load_itemset(split, itemsets.sets, row)
        forced_count = _assign_forced_items(constraints, cursor)
        for index in range(forced_count):
            antecedent_hash -= split.item_hashes[cursor.consequent_positions[index]]
        moved_count = confident_length = 0
        is_incomplete[row] = False
        for position in range(split.length[0] - 1, -1, -1):
            if (
                forced_count >= 0
                and cursor.pruned_depths[position] == _AVAILABLE
                and forced_count + moved_count + 1 < split.length[0]
            ):
                split.sides[position] = CONSEQUENT
                antecedent_count = lookup_count(
                    table, split, ANTECEDENT, antecedent_hash - split.item_hashes[position]
                )
                if antecedent_count == UNKNOWN:
                    antecedent_hash = antecedent_hash - split.item_hashes[position]
                    moved_count = moved_count + 1
                    is_incomplete[row] = True
                elif itemsets.counts[row] / antecedent_count >= constraints.min_confidence:
                    antecedent_hash, moved_count, confident_length = (
                        antecedent_hash - split.item_hashes[position],
                        moved_count + 1,
                        moved_count + 1,
                    )
                else:
                    split.sides[position] = ANTECEDENT
        lower_bounds[row] = count_subsets(confident_length, constraints.max_consequent - forced_count)
    return get_set_count(itemsets.sets)


@in_place
def _write_rules(
    table: SupportTable,
    constraints: RuleConstraints,
    cursor: _RuleCursor,
    is_selected: BoolMask,
    buffer: RuleArray,
    remaining_items: int,
) -> int:
    """Write rules to `buffer` from `cursor` on, advance `cursor`, and return the rule count.

    Stop when `buffer` is full, the rules' itemsets total `remaining_items` items, or `table` must be flushed.
    """
    itemsets = buffer.itemsets
    split = cursor.split
    selected = cursor.consequent_positions
    pruned_depths = cursor.pruned_depths
    offsets, positions = buffer.consequent_positions
    offsets[0] = rule_count = 0
    while cursor.progress[0] < get_set_count(itemsets.sets):
        row, depth, forced_count = cursor.progress[0], cursor.progress[1], cursor.progress[2]
        if not is_selected[row] or _is_below_min_count(constraints, itemsets, row):
            cursor.progress[0], cursor.progress[1] = row + 1, -1
            continue
        support_count = itemsets.counts[row]
        itemset_hash = load_itemset(split, itemsets.sets, row)
        consequent_hash = np.uint64(0)
        length = split.length[0]
        prefetch_subsets(table, split, itemset_hash)
        if depth < 0:
            depth = forced_count = _assign_forced_items(constraints, cursor)
        for index in range(depth):
            split.sides[selected[index]] = CONSEQUENT
            consequent_hash += split.item_hashes[selected[index]]
        max_depth = min(constraints.max_consequent, length - 1)
        while depth >= forced_count and depth >= 0:
            if rule_count + 1 == len(buffer.itemset_indices) or remaining_items <= 0 or should_pause(table):
                cursor.progress[1], cursor.progress[2] = depth, forced_count
                return rule_count
            # Test the consequent `selected[:depth]`.
            unknown_count = cursor.unknown_counts[depth - 1] if depth > forced_count else 0
            is_extensible = depth < max_depth
            if depth > 0:
                antecedent_count = lookup_count(table, split, ANTECEDENT, itemset_hash - consequent_hash)
                if (
                    antecedent_count == UNKNOWN
                    or support_count / antecedent_count >= constraints.min_confidence
                ):
                    consequent_count = lookup_count(table, split, CONSEQUENT, consequent_hash)
                    if antecedent_count == UNKNOWN:
                        unknown_count += 1
                        is_extensible = (
                            is_extensible
                            and count_subsets(length, unknown_count + 1)
                            <= constraints.max_speculative_consequents
                        )
                    elif consequent_count != UNKNOWN:
                        for index in range(depth):
                            positions[offsets[rule_count] + index] = selected[index]
                        offsets[rule_count + 1], buffer.itemset_indices[rule_count] = (
                            offsets[rule_count] + depth,
                            row,
                        )
                        buffer.antecedent_counts[rule_count] = antecedent_count
                        buffer.consequent_counts[rule_count] = consequent_count
                        rule_count, remaining_items = rule_count + 1, remaining_items - length
                else:
                    is_extensible = False
                    if depth > forced_count:
                        pruned_depths[selected[depth - 1]] = depth - 1
            cursor.unknown_counts[depth] = unknown_count
            # Move to its first child, or else backtrack to the next sibling. Later positions are tried first.
            position = length - 1 if is_extensible else -1
            while depth >= forced_count:
                last_position = selected[depth - 1] if depth > forced_count else -1
                while position > last_position and pruned_depths[position] != _AVAILABLE:
                    position -= 1
                if position > last_position:
                    split.sides[position], selected[depth] = CONSEQUENT, position
                    consequent_hash, depth = consequent_hash + split.item_hashes[position], depth + 1
                    break
                if depth > forced_count:
                    for later_position in range(last_position + 1, length if is_extensible else 0):
                        pruned_depths[later_position] = (
                            _AVAILABLE
                            if pruned_depths[later_position] == depth
                            else pruned_depths[later_position]
                        )
                    split.sides[last_position], consequent_hash = (
                        ANTECEDENT,
                        consequent_hash - split.item_hashes[last_position],
                    )
                depth, position, is_extensible = depth - 1, last_position - 1, True
        cursor.progress[0], cursor.progress[1] = row + 1, -1
    return rule_count


@kernel
def decode_rule_sides(
    rules: RuleArray, item_indices: CodeArray, decoded_itemsets: SetArray, item_count: int
) -> tuple[SetArray, SetArray]:
    """Return the antecedents and the consequents of `rules` as ascending item indices below `item_count`.

    `item_indices` maps codes to item indices. `decoded_itemsets` must be `rules.itemsets.sets` recoded by it.
    """
    (itemset_offsets, codes), (consequent_offsets, positions) = (
        rules.itemsets.sets,
        rules.consequent_positions,
    )
    offsets = np.empty(len(consequent_offsets), np.int64)
    offsets[0] = 0
    for rule, row in enumerate(rules.itemset_indices):
        offsets[rule + 1] = (
            offsets[rule]
            + itemset_offsets[row + 1]
            - itemset_offsets[row]
            - (consequent_offsets[rule + 1] - consequent_offsets[rule])
        )
    antecedents, consequents = np.empty(offsets[-1] + 1, np.int32), np.empty(len(positions) + 1, np.int32)
    last_rule = np.full(item_count, -1, np.int32)  # per item, the last rule with it in the consequent
    one, source = np.uint64(1), decoded_itemsets.items
    for rule, row in enumerate(rules.itemset_indices):
        first, stop = np.uint64(itemset_offsets[row]), np.uint64(itemset_offsets[row + 1])
        antecedent_end, consequent_end = np.uint64(offsets[rule]), np.uint64(consequent_offsets[rule])
        if consequent_offsets[rule + 1] - consequent_offsets[rule] == 1:
            # The common case, whose loop has no dependency between iterations.
            consequents[consequent_end] = consequent_item = item_indices[
                codes[itemset_offsets[row] + positions[consequent_end]]
            ]
            for offset in range(first, stop - one):
                antecedents[antecedent_end + offset - first] = (
                    source[offset] if source[offset] < consequent_item else source[offset + one]
                )
            continue
        for consequent_offset in range(consequent_offsets[rule], consequent_offsets[rule + 1]):
            last_rule[item_indices[codes[itemset_offsets[row] + positions[consequent_offset]]]] = rule
        for offset in range(first, stop):
            antecedents[antecedent_end] = consequents[consequent_end] = item = source[offset]
            is_consequent = np.uint64(last_rule[np.uint32(item)] == rule)
            antecedent_end = antecedent_end + one - is_consequent
            consequent_end = consequent_end + is_consequent
    return SetArray(offsets, antecedents[: offsets[-1]]), SetArray(
        consequent_offsets, consequents[: len(positions)]
    )
