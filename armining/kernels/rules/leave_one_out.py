"""Leave-one-out ranks: where each item of a basket ranks among the recommendations for the other items.

A *trial* hides one item, and a *method* is a minimum confidence with or without popular items. One
best-first search of the trie serves all methods and 64 trials: it yields the rules that match the whole
basket in rank order, each with the bit mask of the trials that leave its antecedent intact.
"""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.rules.rule_matching import NO_RULE, RuleTrie, push_children
from armining.kernels.structures.bitsets import count_trailing_zeros
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Float64Array,
    Int64Array,
    SetArray,
    get_set_count,
    heap_sort,
)

_MASK_BITS = 64
_SHARED = -1  # the owner of a code that no trial removes


class TrialBaskets(NamedTuple):
    """Baskets of input items. Each input item belongs to one group."""

    baskets: SetArray  # distinct items
    groups: CodeArray  # for each basket; -1 if unknown
    weights: Int64Array  # for each basket
    # For each input item:
    expansions: SetArray  # the codes that it adds to a basket: its own and its ancestors'
    own_codes: CodeArray  # -1 if it has none
    is_hidden: BoolMask  # whether it has a trial


class Methods(NamedTuple):
    """For each method, the rules that it uses."""

    min_confidences: Float64Array
    rule_stops: Int64Array  # no rule from this index on meets the minimum confidence
    uses_fallback: BoolMask
    confidences: Float64Array  # for each rule


class TrialCounts(NamedTuple):
    """Weighted numbers of trials, for each method."""

    hit_counts: Int64Array  # two-dimensional; column r counts the hits at rank r + 1, for k columns
    covered_counts: Int64Array  # the trials with any recommendation


class _Workspace(NamedTuple):
    """A mask has one bit for each trial of the current search."""

    # For each code:
    positions: CodeArray  # its index in `basket`, or -1
    owners: CodeArray  # if in `basket`: the index of the only trial that removes it, or `_SHARED`
    present_masks: Int64Array  # the trials whose basket contains it
    ranked_masks: Int64Array  # for each method: the trials that have ranked it
    is_ranked: BoolMask
    # Lists of codes:
    basket: CodeArray
    ranked_codes: CodeArray
    targets: CodeArray  # for each trial, its own code
    # For each node:
    intact_masks: Int64Array  # the trials whose basket contains its antecedent
    next_offsets: CodeArray  # its next rule in `node_rules`, or -1 until its children are pushed
    children: CodeArray
    heap: Int64Array  # a lower bound on the node's next rule in the high 32 bits, and the node in the low
    # For each method:
    active_masks: Int64Array  # the trials with no hit and fewer than k recommendations
    list_lengths: Int64Array  # for each trial, its number of recommendations


def count_trial_ranks(rule_trie: RuleTrie, trials: TrialBaskets, methods: Methods, k: int) -> TrialCounts:
    """Run every trial of `trials` for each of `methods`, with `k` recommendations."""
    code_count, node_count = len(rule_trie.root_children), len(rule_trie.node_items)
    method_count = len(methods.min_confidences)
    workspace = _Workspace(
        np.full(code_count, -1, np.int32),
        np.empty(code_count, np.int32),
        np.zeros(code_count, np.int64),
        np.zeros((code_count, method_count), np.int64),
        np.zeros(code_count, bool),
        np.empty(code_count, np.int32),
        np.empty(code_count, np.int32),
        np.empty(np.diff(trials.baskets.offsets).max(initial=0), np.int32),
        np.empty(node_count, np.int64),
        np.empty(node_count, np.int32),
        np.empty(node_count, np.int32),
        np.empty(node_count, np.int64),
        np.empty(method_count, np.int64),
        np.empty((method_count, _MASK_BITS), np.int64),
    )
    counts = TrialCounts(
        np.zeros((method_count, max(min(k, code_count), 1)), np.int64), np.zeros(method_count, np.int64)
    )
    _run_trials(rule_trie, trials, methods, workspace, counts)
    return counts


@in_place
def _run_trials(
    rule_trie: RuleTrie, trials: TrialBaskets, methods: Methods, workspace: _Workspace, counts: TrialCounts
) -> None:
    for row in range(get_set_count(trials.baskets)):
        if trials.groups[row] < 0:
            continue
        length, trial_count = _load_basket(trials, row, workspace)
        basket = workspace.basket[:length]
        for first_trial in range(0, trial_count, _MASK_BITS):
            targets = workspace.targets[first_trial : min(first_trial + _MASK_BITS, trial_count)]
            for code in basket:
                bit = workspace.owners[code] - first_trial
                workspace.present_masks[code] = ~(1 << bit) if 0 <= bit < _MASK_BITS else -1
            _search_rules(
                rule_trie,
                methods,
                workspace,
                basket,
                targets,
                trials.groups[row],
                trials.weights[row],
                counts,
            )
        for code in basket:
            workspace.positions[code], workspace.present_masks[code] = -1, 0


@inline
def _load_basket(trials: TrialBaskets, row: int, workspace: _Workspace) -> tuple[int, int]:
    """Fill `basket`, `positions`, `owners` and `targets` for `row`. Return the code and trial counts."""
    length = trial_count = 0
    for item in trials.baskets.items[trials.baskets.offsets[row] : trials.baskets.offsets[row + 1]]:
        owner = _SHARED
        if trials.is_hidden[item]:
            workspace.targets[trial_count], owner = trials.own_codes[item], trial_count
            trial_count += 1
        for offset in range(trials.expansions.offsets[item], trials.expansions.offsets[item + 1]):
            code = trials.expansions.items[offset]
            if workspace.positions[code] < 0:
                workspace.basket[length], workspace.positions[code], workspace.owners[code] = code, 0, owner
                length += 1
            else:
                workspace.owners[code] = _SHARED
    heap_sort(workspace.basket[:length])
    for position in range(length):
        workspace.positions[workspace.basket[position]] = position
    return length, trial_count


@inline
def _search_rules(
    rule_trie: RuleTrie,
    methods: Methods,
    workspace: _Workspace,
    basket: CodeArray,
    targets: CodeArray,
    group: int,
    weight: int,
    counts: TrialCounts,
) -> None:
    """Rank rules, and then the popular items of `group`, until the trials of `targets` are decided."""
    heap, active_masks, method_count = workspace.heap, workspace.active_masks, len(methods.rule_stops)
    for method in range(method_count):
        active_masks[method] = ~(-2 << (len(targets) - 1))
        for trial in range(len(targets)):
            workspace.list_lengths[method, trial] = 0
    heap[0], workspace.intact_masks[0], workspace.next_offsets[0] = 0, -1, -1
    heap_size, ranked_count, popular_rule = 1, 0, np.int64(rule_trie.popular_offsets[group])
    while True:
        rule, pending_mask = heap[0] >> 32 if heap_size else popular_rule, 0
        for method in range(method_count):
            if rule < methods.rule_stops[method] if heap_size else methods.uses_fallback[method]:
                pending_mask |= active_masks[method]
        is_popular = heap_size == 0
        if is_popular:
            if pending_mask == 0 or rule == rule_trie.popular_offsets[group + 1]:
                break
            intact_mask, popular_rule = -1, rule + 1
        elif pending_mask == 0:
            heap_size = 0
            continue
        else:
            intact_mask, heap_size = _advance_node(rule_trie, workspace, basket, pending_mask, heap_size)
        if intact_mask == 0:
            continue
        code = rule_trie.consequents[rule]
        for method in range(method_count):
            if (
                methods.uses_fallback[method]
                if is_popular
                else methods.confidences[rule] >= methods.min_confidences[method]
            ):
                _append_code(workspace, method, code, intact_mask, targets, weight, counts)
        if not workspace.is_ranked[code]:
            workspace.is_ranked[code], workspace.ranked_codes[ranked_count] = True, code
            ranked_count += 1
    for code in workspace.ranked_codes[:ranked_count]:
        workspace.is_ranked[code] = False
        for method in range(method_count):
            workspace.ranked_masks[code, method] = 0


@inline
def _advance_node(
    rule_trie: RuleTrie, workspace: _Workspace, basket: CodeArray, pending_mask: int, heap_size: int
) -> tuple[int, int]:
    """Advance the first node of the heap: past its next rule, or on the first visit by pushing its children.

    Return the trials of `pending_mask` that match that rule, or 0 if none was passed, and the heap's size.
    """
    heap, node = workspace.heap, workspace.heap[0] & 0xFFFFFFFF
    intact_mask, offset = workspace.intact_masks[node] & pending_mask, np.int64(workspace.next_offsets[node])
    is_first_visit, stop = offset < 0, rule_trie.rule_offsets[node + 1]
    offset = rule_trie.rule_offsets[node] if is_first_visit else offset + 1
    while intact_mask and offset < stop:  # skip the rules whose consequent these trials contain
        if intact_mask & ~workspace.present_masks[rule_trie.consequents[rule_trie.node_rules[offset]]]:
            break
        offset += 1
    if intact_mask and offset < stop:
        workspace.next_offsets[node] = offset
        _replace_first(heap, heap_size, np.int64(rule_trie.node_rules[offset]) << 32 | node)
    else:
        heap_size -= 1
        _replace_first(heap, heap_size, heap[heap_size])
    if not is_first_visit or intact_mask == 0:
        return intact_mask, heap_size
    child_count = push_children(rule_trie, node, basket, workspace.positions, NO_RULE, workspace.children, 0)
    for child in workspace.children[:child_count]:
        child_mask = intact_mask & workspace.present_masks[rule_trie.node_items[child]]
        if child_mask:
            workspace.intact_masks[child], workspace.next_offsets[child] = child_mask, -1
            _push_entry(heap, heap_size, np.int64(rule_trie.best_subtree_rules[child]) << 32 | child)
            heap_size += 1
    return 0, heap_size


@inline
def _append_code(
    workspace: _Workspace,
    method: int,
    code: int,
    mask: int,
    targets: CodeArray,
    weight: int,
    counts: TrialCounts,
) -> None:
    """Recommend `code` in the active trials of `mask` that neither contain nor have ranked it."""
    mask &= (
        workspace.active_masks[method]
        & ~workspace.present_masks[code]
        & ~workspace.ranked_masks[code, method]
    )
    workspace.ranked_masks[code, method] |= mask
    while mask:
        trial = np.int64(count_trailing_zeros(np.uint64(mask)))
        mask &= mask - 1
        rank = workspace.list_lengths[method, trial]
        workspace.list_lengths[method, trial] = rank + 1
        if rank == 0:
            counts.covered_counts[method] += weight
        if targets[trial] == code:
            counts.hit_counts[method, rank] += weight
        if targets[trial] == code or rank + 1 == counts.hit_counts.shape[1]:
            workspace.active_masks[method] &= ~(1 << trial)


@inline
def _push_entry(heap: Int64Array, size: int, entry: int) -> None:
    """Insert `entry` into the min-heap `heap[:size]`."""
    index = size
    while index > 0 and heap[(index - 1) >> 1] > entry:
        heap[index], index = heap[(index - 1) >> 1], (index - 1) >> 1
    heap[index] = entry


@inline
def _replace_first(heap: Int64Array, size: int, entry: int) -> None:
    """Replace the minimum of the min-heap `heap[:size]` by `entry`."""
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= entry:
            break
        heap[index], index = heap[child], child
    heap[index] = entry
