"""Level-wise candidate generation and the negative border.

A candidate's *required* subsets have one item fewer, and must be known to be frequent if the candidate is
frequent. They are the subsets that contain its root, and also the subset without the root if that one's root
is in `root_mask` and has the same minimum count. Otherwise that subset may be infrequent under its own higher
minimum, or outside the search.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import inline, kernel
from armining.kernels.search.contract import Constraints, ItemsetLimitExceeded, SearchShard
from armining.kernels.search.output_buffer import BATCH_ITEMS, has_conflict
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Int64Array,
    SetArray,
    concatenate_sets,
    create_singletons,
    get_set_count,
    take_sets,
)
from armining.kernels.structures.tries import Trie, build_trie, find_child


class _FrequentTrie(NamedTuple):
    """Frequent itemsets and their trie."""

    sets: SetArray
    trie: Trie
    rows: CodeArray  # per node, its row in `sets` or -1; a final -1 serves node -1
    join_mask: BoolMask  # per row, whether it may be joined with a sibling


def compute_negative_border(frequent: SetArray, constraints: Constraints, max_candidates: int) -> SetArray:
    """Return the itemsets within `constraints` that `frequent` lacks although it has all required subsets.

    If none of them is frequent, `frequent` is complete. Raise `ItemsetLimitExceeded` if there are more than
    `max_candidates`.
    """
    is_missing = constraints.root_mask.copy()
    is_missing[take_sets(frequent, np.diff(frequent.offsets) == 1).items] = False
    border = [create_singletons(np.flatnonzero(is_missing))]
    max_candidates -= get_set_count(border[0])
    for batch in generate_candidates(frequent, constraints):
        border.append(batch)
        max_candidates -= get_set_count(batch)
        if max_candidates < 0:
            break
    if max_candidates < 0:
        raise ItemsetLimitExceeded
    return concatenate_sets(border)


def generate_candidates(
    frequent: SetArray, constraints: Constraints, fixed_prefix_length: int = 0
) -> Iterator[SetArray]:
    """Yield the negative border of `frequent` without its singletons, in batches ordered by prefix row.

    Candidates with the same prefix are in one batch. A subset that omits one of the first
    `fixed_prefix_length` items is not required, so `frequent` must be complete only among the itemsets that
    share those items.
    """
    join_mask = np.ones(get_set_count(frequent), bool)
    for rows, last_items in iter_joins(frequent, join_mask, constraints, fixed_prefix_length):
        yield extend_sets(frequent, rows, last_items)


def iter_joins(
    frequent: SetArray, join_mask: BoolMask, constraints: Constraints, fixed_prefix_length: int
) -> Iterator[tuple[Int64Array, CodeArray]]:
    """Yield the batches of `generate_candidates` as each candidate's prefix row and its last item.

    Rows of `frequent` with two or more items are joined only if both are in `join_mask`.
    """
    trie, nodes = build_trie(frequent)
    frequent_trie = _FrequentTrie(frequent, trie, np.full(len(trie.items) + 1, -1, np.int32), join_mask)
    frequent_trie.rows[nodes] = np.arange(len(nodes))
    item_count = len(constraints.root_mask)
    capacity = min(BATCH_ITEMS // 2, len(nodes) * item_count) + item_count
    next_row = 0
    while next_row < len(nodes):
        rows, last_items = np.empty(capacity, np.int64), np.empty(capacity, np.int32)
        next_row, candidate_count = _join_itemsets(
            frequent_trie, constraints, fixed_prefix_length, next_row, rows, last_items
        )
        if candidate_count:
            yield rows[:candidate_count], last_items[:candidate_count]


def restrict_to_shard(constraints: Constraints, shard: SearchShard) -> Constraints:
    """Return `constraints` with only the roots of `shard`.

    The cost of a root varies with its code, so roots are assigned in a round robin that alternates direction.
    """
    roots = np.flatnonzero(constraints.root_mask)
    cycles, positions = np.divmod(np.arange(len(roots)), shard.shard_count)
    root_mask = np.zeros_like(constraints.root_mask)
    root_mask[roots] = np.where(cycles % 2, shard.shard_count - 1 - positions, positions) == shard.shard_index
    return constraints._replace(root_mask=root_mask)


@kernel
def extend_sets(sets: SetArray, rows: Int64Array, items: CodeArray) -> SetArray:
    """Return, for each `i`, set `rows[i]` of `sets` with the absent item `items[i]` inserted in order."""
    offsets = np.zeros(len(rows) + 1, np.int64)
    for i, row in enumerate(rows):
        offsets[i + 1] = offsets[i] + sets.offsets[row + 1] - sets.offsets[row] + 1
    result = np.empty(offsets[-1], np.int32)
    for i, row in enumerate(rows):
        carry, shift = items[i], offsets[i] - sets.offsets[row]
        for offset in range(sets.offsets[row], sets.offsets[row + 1]):
            result[offset + shift], carry = min(carry, sets.items[offset]), max(carry, sets.items[offset])
        result[offsets[i + 1] - 1] = carry
    return SetArray(offsets, result)


@inline
def _find_subset_node(trie: Trie, items: CodeArray, start: int, stop: int, omitted_offset: int) -> int:
    """Return the node of `trie` for `items[start:stop]` without the item at `omitted_offset`, or -1."""
    node = 0
    for offset in range(start, stop):
        if offset != omitted_offset:
            node = find_child(trie, node, items[offset])
    return node


@kernel
def _join_itemsets(
    frequent: _FrequentTrie,
    constraints: Constraints,
    fixed_prefix_length: int,
    row: int,
    rows: Int64Array,
    last_items: CodeArray,
) -> tuple[int, int]:
    """Apriori's join and prune steps, for the prefixes in `frequent` from `row` until a batch is full.

    Write each candidate as a prefix in `rows` and an item in `last_items`. Return the next row and the
    candidate count.
    """
    trie = frequent.trie
    items = frequent.sets.items
    root_mask = constraints.root_mask
    min_counts = constraints.min_counts
    candidate_count = written_items = 0
    while row < get_set_count(frequent.sets) and written_items < BATCH_ITEMS // 2:
        start, stop = frequent.sets.offsets[row], frequent.sets.offsets[row + 1]
        row += 1
        if not (
            0 < stop - start < constraints.max_length
            and root_mask[items[start]]
            and frequent.join_mask[row - 1]
        ):
            continue
        root, last_item, end = items[start], items[stop - 1], candidate_count
        parent = _find_subset_node(trie, items, start, stop, stop - 1)
        node = find_child(trie, parent, last_item)
        if frequent.rows[node] != row - 1:  # a duplicate row
            continue
        if stop - start == 1:
            for other_item in range(root + 1, len(root_mask)):
                is_required = (
                    fixed_prefix_length == 0
                    and root_mask[other_item]
                    and min_counts[other_item] == min_counts[root]
                )
                last_items[end] = other_item
                end += not is_required or frequent.rows[find_child(trie, 0, other_item)] >= 0
        else:
            for sibling in range(node + 1, trie.child_stops[parent]):
                last_items[end] = trie.items[sibling]
                end += frequent.rows[sibling] >= 0 and frequent.join_mask[frequent.rows[sibling]]
        for omitted_offset in range(start + fixed_prefix_length, stop - 1):
            if end == candidate_count:
                break
            if omitted_offset > start or (
                root_mask[items[start + 1]] and min_counts[items[start + 1]] == min_counts[root]
            ):
                subset_node = _find_subset_node(trie, items, start, stop, omitted_offset)
                previous_end = end
                end = candidate_count
                for offset in range(candidate_count, previous_end):
                    last_items[end] = last_items[offset]
                    end += frequent.rows[find_child(trie, subset_node, last_items[offset])] >= 0
        for other_item in last_items[candidate_count:end]:
            is_new = frequent.rows[find_child(trie, node, other_item)] < 0
            if is_new and not has_conflict(constraints.conflicts, last_item, other_item):
                rows[candidate_count], last_items[candidate_count] = row - 1, other_item
                candidate_count, written_items = candidate_count + 1, written_items + stop - start + 1
    return row, candidate_count
