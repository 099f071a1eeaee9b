"""Top-k matching: the best rules whose antecedents a basket contains, one per item that it lacks."""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    find_lower_bound,
    from_lengths,
    get_set_count,
    heap_sort,
)
from armining.kernels.structures.tries import Trie

NO_RULE = np.iinfo(np.int32).max
_IN_BASKET = -1  # in place of an item's best rule; it ranks before all rules, so none replaces it
_SCAN_FACTOR = 4  # with more children than this for each remaining basket item, they are searched


class RuleTrie(NamedTuple):
    """Rules with one-item consequents, indexed by the trie of their antecedents. Rule 0 is the best.

    The indices after the last rule are popular items: rules with no antecedent, in descending frequency
    within each group. All fields are `int32`, so that they can be views of one buffer.
    """

    # For each node, as in `Trie`:
    node_items: CodeArray
    child_starts: CodeArray
    child_stops: CodeArray
    best_subtree_rules: CodeArray  # the best rule of the node and its descendants
    rule_offsets: CodeArray  # the node's range in `node_rules`
    node_rules: CodeArray  # ascending within each node
    root_children: CodeArray  # for each item, the node of its one-item antecedent prefix, or -1
    consequents: CodeArray  # for each rule and each popular item
    popular_offsets: CodeArray  # for each group, the range of its popular items in `consequents`


class MatchWorkspace(NamedTuple):
    """The scratch arrays of `match_basket`, which restores the first two before it returns."""

    best_rules: CodeArray  # for each item; `NO_RULE`
    positions: CodeArray  # for each item, its index in the basket; -1
    matches: CodeArray  # at least 2 * k elements
    queue: CodeArray  # one element for each node


def build_rule_trie(
    trie: Trie, nodes: Int64Array, consequents: CodeArray, popular_items: SetArray, item_count: int
) -> RuleTrie:
    """Index rules, sorted best first, given their antecedent `nodes` in `trie` and their `consequents`.

    `popular_items` has a row for each group, best first. All codes are below `item_count`.
    """
    rules = from_lengths(np.bincount(nodes, minlength=len(trie.items)), np.argsort(nodes, kind="stable"))
    root_children, children = (
        np.full(item_count, -1, np.int32),
        range(trie.child_starts[0], trie.child_stops[0]),
    )
    root_children[trie.items[children.start : children.stop]] = np.arange(children.start, children.stop)
    return RuleTrie(
        trie.items,
        trie.child_starts,
        trie.child_stops,
        _find_best_subtree_rules(trie, rules),
        rules.offsets.astype(np.int32),
        rules.items,
        root_children,
        np.concatenate([consequents, popular_items.items]),
        (len(consequents) + popular_items.offsets).astype(np.int32),
    )


@kernel
def _find_best_subtree_rules(trie: Trie, rules: SetArray) -> CodeArray:
    """Return the best of the `rules` in each subtree of `trie`, or `NO_RULE`."""
    best_rules = np.empty(get_set_count(rules), np.int32)
    for node in range(get_set_count(rules) - 1, -1, -1):  # children have higher indices than their parent
        has_rules = rules.offsets[node] < rules.offsets[node + 1]
        best_rules[node] = rules.items[rules.offsets[node]] if has_rules else NO_RULE
        for child in range(trie.child_starts[node], trie.child_stops[node]):
            best_rules[node] = min(best_rules[node], best_rules[child])
    return best_rules


def create_workspace(rule_trie: RuleTrie, k: int) -> MatchWorkspace:
    """Return a workspace for up to `k` matches for each basket."""
    item_count = len(rule_trie.root_children)
    return MatchWorkspace(
        np.full(item_count, NO_RULE, np.int32),
        np.full(item_count, -1, np.int32),
        np.empty(2 * k, np.int32),
        np.empty(len(rule_trie.node_items), np.int32),
    )


def match_best_rules(rule_trie: RuleTrie, baskets: SetArray, fallback_groups: CodeArray, k: int) -> SetArray:
    """Return the result of `match_basket` for each of `baskets` and its entry in `fallback_groups`."""
    k = max(min(k, len(rule_trie.root_children)), 1)
    workspace, basket_count = create_workspace(rule_trie, k), get_set_count(baskets)
    offsets, matches = np.zeros_like(baskets.offsets), np.empty(k + basket_count * min(k, 16), np.int32)
    row = 0
    while (
        row := _match_rows(rule_trie, baskets, fallback_groups, k, workspace, row, SetArray(offsets, matches))
    ) < basket_count:
        matches = np.concatenate([matches, matches])
    return SetArray(offsets, matches[: offsets[-1]])


@in_place
def _match_rows(
    rule_trie: RuleTrie,
    baskets: SetArray,
    fallback_groups: CodeArray,
    k: int,
    workspace: MatchWorkspace,
    first_row: int,
    output: SetArray,
) -> int:
    """Write the matches of `baskets` from `first_row` until `output` is full. Return the next row."""
    for row in range(first_row, get_set_count(baskets)):
        end = output.offsets[row]
        if end + k > len(output.items):
            return row
        basket = baskets.items[baskets.offsets[row] : baskets.offsets[row + 1]]
        match_count = match_basket(rule_trie, basket, fallback_groups[row], k, workspace)
        for i in range(match_count):
            output.items[end + i] = workspace.matches[i]
        output.offsets[row + 1] = end + match_count
    return get_set_count(baskets)


@inline
def match_basket(
    rule_trie: RuleTrie, basket: CodeArray, fallback_group: int, k: int, workspace: MatchWorkspace
) -> int:
    """Write the best rule of each of the `k` best absent items to `workspace.matches`; return their count.

    `basket` is ascending and distinct. Popular items of `fallback_group`, unless it is -1, fill up to `k`.
    Candidate items accumulate, and are cut to the best `k` when there are first `k` and later `2 * k`. The
    worst remaining rule is the `bound`: rules and subtrees that are no better are pruned. The traversal
    is breadth-first, so that the next node rarely depends on the current one.
    """
    best_rules, positions, matches, queue = workspace
    consequents = rule_trie.consequents
    for position in range(len(basket)):
        best_rules[np.uint32(basket[position])], positions[np.uint32(basket[position])] = _IN_BASKET, position
    queue[0], queue_start, queue_stop = 0, 0, 1
    match_count, max_match_count, bound = 0, k, NO_RULE
    while queue_start < queue_stop:
        node = np.uint32(queue[np.uint64(queue_start)])
        queue_start += 1
        if rule_trie.best_subtree_rules[node] >= bound:
            continue
        for offset in range(
            np.uint32(rule_trie.rule_offsets[node]), np.uint32(rule_trie.rule_offsets[node + 1])
        ):
            rule = rule_trie.node_rules[offset]
            if rule >= bound:
                break
            item = np.uint32(consequents[np.uint32(rule)])
            if rule >= best_rules[item]:
                continue
            matches[np.uint64(match_count)] = item
            match_count += best_rules[item] == NO_RULE
            best_rules[item] = rule
            if match_count == max_match_count:
                match_count = _retain_top_k(matches, match_count, k, best_rules, consequents)
                bound, max_match_count = best_rules[matches[k - 1]], 2 * k
        queue_stop = push_children(rule_trie, node, basket, positions, bound, queue, queue_stop)
    match_count = _retain_top_k(matches, match_count, k, best_rules, consequents)
    if fallback_group >= 0:
        rule = rule_trie.popular_offsets[fallback_group]
        while match_count < k and rule < rule_trie.popular_offsets[fallback_group + 1]:
            if best_rules[consequents[rule]] == NO_RULE:
                matches[match_count], best_rules[consequents[rule]] = consequents[rule], rule
                match_count += 1
            rule += 1
    for i in range(match_count):
        item = np.uint32(matches[i])
        matches[i], best_rules[item] = best_rules[item], NO_RULE
    for position in range(len(basket)):
        best_rules[np.uint32(basket[position])], positions[np.uint32(basket[position])] = NO_RULE, -1
    return match_count


@inline
def push_children(
    rule_trie: RuleTrie,
    node: int | np.uint32,
    basket: CodeArray,
    positions: CodeArray,
    bound: int,
    nodes: CodeArray,
    node_count: int,
) -> int:
    """Append to `nodes` the children of `node` with an item in `basket` and a rule better than `bound`.

    `positions` has each item's index in `basket`, or -1. Return the new `node_count`.
    """
    items, best_rules = rule_trie.node_items, rule_trie.best_subtree_rules
    start, stop = int(np.int64(rule_trie.child_starts[node])), int(np.int64(rule_trie.child_stops[node]))
    if start == stop:
        return node_count
    suffix_start = positions[np.uint32(items[node])] + 1 if node else 0
    if stop - start <= _SCAN_FACTOR * (len(basket) - suffix_start):
        for child in range(np.uint64(start), np.uint64(stop)):
            nodes[np.uint64(node_count)] = child
            node_count += (positions[np.uint32(items[child])] >= 0) & (best_rules[child] < bound)
        return node_count
    for position in range(suffix_start, len(basket)):
        item = basket[np.uint64(position)]
        if node:
            start = find_lower_bound(items, start, stop, item)
            match = start if start < stop and items[np.uint64(start)] == item else -1
        else:
            match = rule_trie.root_children[np.uint32(item)]
        if match >= 0 and best_rules[np.uint64(match)] < bound:
            nodes[np.uint64(node_count)] = match
            node_count += 1
    return node_count


@inline
def _retain_top_k(
    candidates: CodeArray, candidate_count: int, k: int, best_rules: CodeArray, consequents: CodeArray
) -> int:
    """Sort `candidates[:candidate_count]` by their `best_rules`, retain `k`, and return the new count."""
    for i in range(candidate_count):
        candidates[i] = best_rules[np.uint32(candidates[i])]
    heap_sort(candidates[:candidate_count])
    for i in range(candidate_count):
        candidates[i] = consequents[np.uint32(candidates[i])]
    for i in range(k, candidate_count):
        best_rules[np.uint32(candidates[i])] = NO_RULE
    return min(candidate_count, k)
