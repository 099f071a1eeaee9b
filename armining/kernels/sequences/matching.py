"""Matching given patterns against sequences: PrefixSpan, restricted to the paths of a trie of their keys."""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.sequences.packing import DEADLINE, EVENT, GAP_STOP, SEQUENCE, SequenceDatabase
from armining.kernels.sequences.projection import (
    SUPPORT,
    clear_counters,
    count_extensions,
    create_projection,
    deliver_occurrences,
    grow_rows,
    load_occurrences,
    reserve_occurrences,
)
from armining.kernels.structures.sets import CodeArray, Int64Array, SetArray, create_empty_sets
from armining.kernels.structures.tries import Trie, build_trie

NO_RULE = 2**31 - 1
_NODE, _LENGTH, _START = 0, 1, 2  # the columns of the stack


class RankedRules(NamedTuple):
    """Rules with one-item consequents. A rule's index is its rank, and 0 is the best."""

    by_antecedent: SetArray  # for each trie node, its rules in ascending order
    consequents: CodeArray  # for each rule


def build_pattern_trie(patterns: SetArray, stride: int) -> tuple[Trie, Int64Array]:
    """Return the trie of the keys of `patterns`, and the node of each. Tokens have the given `stride`."""
    event_indices, codes = np.divmod(patterns.items, np.int32(stride))
    is_same_event = np.diff(event_indices, prepend=-1) == 0
    is_same_event[patterns.offsets[:-1]] = False
    return build_trie(SetArray(patterns.offsets, (2 * codes + is_same_event).astype(np.int32)))


def count_patterns(database: SequenceDatabase, patterns: SetArray, item_count: int) -> Int64Array:
    """Return the number of sequences that contain each of `patterns`, whose stride is `item_count`."""
    trie, nodes = build_pattern_trie(patterns, item_count)
    no_rules = RankedRules(create_empty_sets(), np.empty(0, np.int32))
    return _match_trie(database, trie, item_count, no_rules, np.empty((0, 0), np.int32))[nodes]


def find_best_rules(
    database: SequenceDatabase, trie: Trie, item_count: int, rules: RankedRules, k: int
) -> CodeArray:
    """Return, for each sequence, the best rule for each of its `k` best consequents, padded with `NO_RULE`.

    A rule applies if its antecedent has a match that a future event can extend within the time constraints.
    """
    best_rules = np.full((len(database.roots), k), NO_RULE, np.int32)
    _match_trie(database, trie, item_count, rules, best_rules)
    return best_rules


@kernel
def _match_trie(
    database: SequenceDatabase, trie: Trie, item_count: int, rules: RankedRules, best_rules: CodeArray
) -> Int64Array:
    """Return the support count of each node of `trie`. If `best_rules` has rows, also fill them."""
    projection = create_projection(database, item_count)
    supports = np.zeros(len(trie.items), np.int64)
    stack, pending = np.empty((len(trie.items), 3), np.int32), np.empty((database.entry_count, 4), np.int32)
    stack_size = pending_count = node = length = int(np.int64(0))  # not a literal type
    count = len(database.roots)
    while True:
        if trie.child_starts[node] < trie.child_stops[node]:
            key_count, used_count = count_extensions(database, projection, count, length, True), pending_count
            for child in range(trie.child_starts[node], trie.child_stops[node]):
                key = trie.items[child]
                supports[child] = projection.counters[key, SUPPORT]
                if supports[child] and (len(best_rules) or trie.descendant_counts[child]):
                    stack[stack_size, _NODE], stack[stack_size, _LENGTH] = child, length + 1
                    stack[stack_size, _START], stack_size = pending_count, stack_size + 1
                    pending_count = reserve_occurrences(database, projection.counters, key, pending_count)
            if pending_count > len(pending):
                pending = grow_rows(pending, used_count, pending_count)
            if pending_count > used_count:
                deliver_occurrences(database, projection, count, length, True, pending)
            clear_counters(projection, key_count)
        if stack_size == 0:
            return supports
        stack_size -= 1
        node, length, start = stack[stack_size, _NODE], stack[stack_size, _LENGTH], stack[stack_size, _START]
        load_occurrences(database, projection, pending, start, pending_count, length)
        count, pending_count = pending_count - start, start
        if len(best_rules):
            _apply_rules(database, projection.occurrences, count, rules, node, best_rules)


@in_place
def _apply_rules(
    database: SequenceDatabase,
    occurrences: CodeArray,
    count: int,
    rules: RankedRules,
    node: int,
    best_rules: CodeArray,
) -> None:
    """Merge the rules of `node` into the `best_rules` of each sequence whose last occurrence is open."""
    for index in range(count):
        sequence, stop = occurrences[index, SEQUENCE], occurrences[index, DEADLINE]
        if index + 1 < count and occurrences[index + 1, SEQUENCE] == sequence:
            continue
        if len(database.windows):
            stop = min(stop, database.windows[occurrences[index, EVENT], GAP_STOP])
        if stop < database.roots[sequence, DEADLINE]:
            continue
        for offset in range(rules.by_antecedent.offsets[node], rules.by_antecedent.offsets[node + 1]):
            rule = rules.by_antecedent.items[offset]
            if rule >= best_rules[sequence, -1]:
                break
            _insert_rule(best_rules, sequence, rule, rules.consequents)


@inline
def _insert_rule(best_rules: CodeArray, row: int, rule: int, consequents: CodeArray) -> None:
    """Insert `rule` into the ascending `best_rules[row]`, which keeps one rule for each consequent."""
    consequent = consequents[rule]
    for column in range(best_rules.shape[1]):
        other = best_rules[row, column]
        if other > rule:
            best_rules[row, column], rule = rule, other
        if other == NO_RULE or consequents[other] == consequent:
            return
