"""MaxMiner (Bayardo, 1998): a breadth-first search for maximal itemsets, with lookahead.

A candidate *group* represents its head with any subset of its tail. For each group, one pass counts the head
with each tail item, and the head with the whole tail. If the latter is frequent, the group is finished.
Otherwise its frequent tail items are sorted by ascending count, and each starts a group whose tail is the
items after it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.counting.trie_counting import count_supports
from armining.kernels.miners.maximality import MaximalCandidates, has_any_conflict, mark_frequent
from armining.kernels.search.candidate_generation import extend_sets
from armining.kernels.search.contract import Constraints
from armining.kernels.search.output_buffer import BATCH_ITEMS, has_conflict
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Int64Array,
    Itemsets,
    SetArray,
    concatenate_sets,
    from_lengths,
    get_first_items,
    get_lengths,
    get_set_count,
    recode_items,
    take_itemsets,
    take_sets,
)
from armining.kernels.structures.weighted_baskets import Baskets


class _CandidateGroups(NamedTuple):
    """One head and one tail per group."""

    heads: Itemsets
    tails: SetArray  # items in search order, not ascending


def mine_itemsets(baskets: Baskets, constraints: Constraints) -> Iterator[Itemsets]:
    """Yield the maximal itemsets of `baskets` under `constraints`, in batches."""
    candidates = MaximalCandidates(baskets, constraints)
    roots, other_items = candidates.pairs.sets.items[::2], candidates.pairs.sets.items[1::2]
    tail_lengths = np.bincount(roots, minlength=len(constraints.root_mask))[candidates.roots.sets.items]
    stack = [
        _expand_groups(
            _CandidateGroups(candidates.roots, from_lengths(tail_lengths, other_items)),
            candidates.pairs.counts,
            constraints,
        )
    ]
    while stack:
        next_result = next(stack[-1], None)
        if next_result is None:
            stack.pop()
        elif isinstance(next_result, SetArray):
            yield from candidates.add_itemsets(next_result)
        else:
            unions = _union_heads_and_tails(next_result.heads.sets, next_result.tails, constraints)
            is_uncovered = ~candidates.mark_covered(unions)
            groups, unions = _take_groups(next_result, is_uncovered), take_sets(unions, is_uncovered)
            extended_heads = extend_sets(
                groups.heads.sets, _get_row_indices(groups.tails), groups.tails.items
            )
            union_counts, counts = np.split(
                count_supports(baskets, concatenate_sets([unions, extended_heads])), [get_set_count(unions)]
            )
            is_finished = mark_frequent(unions, union_counts, constraints)
            yield from candidates.add_itemsets(take_sets(unions, is_finished))
            counts = counts[~is_finished[_get_row_indices(groups.tails)]]
            stack.append(_expand_groups(_take_groups(groups, ~is_finished), counts, constraints))
    yield from candidates.verify_pending()


def _expand_groups(
    groups: _CandidateGroups, counts: Int64Array, constraints: Constraints
) -> Iterator[SetArray | _CandidateGroups]:
    """Yield the itemsets that a lower bound proves frequent, and then the subgroups of `groups`.

    `counts` has the support count of each head with each of its tail items. Subgroups come in batches of
    bounded size, and the caller searches each to completion before it requests the next.
    """
    heads, conflicts = groups.heads, constraints.conflicts
    min_counts = constraints.min_counts[get_first_items(heads.sets)]
    group_indices = _get_row_indices(groups.tails)
    is_frequent = counts >= min_counts[group_indices]
    group_indices, counts = group_indices[is_frequent], counts[is_frequent]
    tails = from_lengths(
        np.bincount(group_indices, minlength=len(min_counts)), groups.tails.items[is_frequent]
    )
    # Items that conflict with another tail item come first, because no lookahead succeeds while they remain.
    has_tail_conflict = _mark_tail_conflicts(tails, conflicts)
    order = np.lexsort((counts, ~has_tail_conflict, group_indices))
    tails, counts = SetArray(tails.offsets, tails.items[order]), counts[order]

    proven_starts = _find_proven_suffixes(
        tails, heads.counts[group_indices] - counts, heads.counts - min_counts, conflicts
    )
    tail_offsets = np.arange(len(group_indices))
    is_proven = tail_offsets >= proven_starts[group_indices]
    yield _union_heads_and_tails(
        heads.sets, from_lengths(tails.offsets[1:] - proven_starts, tails.items[is_proven]), constraints
    )

    tail_offsets = tail_offsets[
        ~is_proven & (get_lengths(heads.sets) < constraints.max_length)[group_indices]
    ]
    stops = tails.offsets[group_indices[tail_offsets] + 1]
    cumulative_costs = np.cumsum(
        (stops - tail_offsets) * (get_lengths(heads.sets)[group_indices[tail_offsets]] + 3)
    )
    for start, stop in pairwise(
        np.flatnonzero(np.diff(cumulative_costs // BATCH_ITEMS, prepend=-1, append=-1))
    ):
        batch = tail_offsets[start:stop]
        yield _CandidateGroups(
            Itemsets(extend_sets(heads.sets, group_indices[batch], tails.items[batch]), counts[batch]),
            _build_subgroup_tails(tails.items, batch, stops[start:stop], conflicts),
        )


def _get_row_indices(sets: SetArray) -> Int64Array:
    """Return the row of each element of `sets.items`."""
    return np.repeat(np.arange(get_set_count(sets)), get_lengths(sets))


def _take_groups(groups: _CandidateGroups, mask: BoolMask) -> _CandidateGroups:
    """Return the `groups` that `mask` selects."""
    return _CandidateGroups(take_itemsets(groups.heads, mask), take_sets(groups.tails, mask))


def _union_heads_and_tails(heads: SetArray, tails: SetArray, constraints: Constraints) -> SetArray:
    """Return the sorted union of each row of `heads` with the same row of `tails`."""
    interleaved_rows = np.arange(2 * get_set_count(heads)).reshape(2, -1).T.flatten()
    unsorted = SetArray(
        heads.offsets + tails.offsets, take_sets(concatenate_sets([heads, tails]), interleaved_rows).items
    )
    return recode_items(unsorted, np.arange(len(constraints.root_mask), dtype=np.int32))


@kernel
def _mark_tail_conflicts(tails: SetArray, conflicts: SetArray) -> BoolMask:
    """Return a mask of the elements of `tails.items` that conflict with an item of the same tail."""
    has_tail_conflict = np.zeros(len(tails.items), np.bool_)
    for row in range(get_set_count(tails) if len(conflicts.items) else 0):
        start, stop = tails.offsets[row], tails.offsets[row + 1]
        for offset in range(start, stop):
            has_tail_conflict[offset] = has_any_conflict(
                conflicts, tails.items[offset], tails.items[start:stop]
            )
    return has_tail_conflict


@kernel
def _find_proven_suffixes(
    tails: SetArray, drops: Int64Array, slacks: Int64Array, conflicts: SetArray
) -> Int64Array:
    """Return the start of each tail's longest conflict-free suffix that is provably frequent with its head.

    `drops` has, per tail item, the number of the head's baskets that lack it; a set of items loses at most
    the sum of its drops. `slacks` has, per head, its support count minus its minimum count.
    """
    starts = np.empty(get_set_count(tails), np.int64)
    for row in range(get_set_count(tails)):
        start = stop = tails.offsets[row + 1]
        slack = slacks[row]
        while start > tails.offsets[row] and drops[start - 1] <= slack:
            if has_any_conflict(conflicts, tails.items[start - 1], tails.items[start:stop]):
                break
            start -= 1
            slack -= drops[start]
        starts[row] = start
    return starts


@kernel
def _build_subgroup_tails(
    items: CodeArray, positions: Int64Array, stops: Int64Array, conflicts: SetArray
) -> SetArray:
    """Return, for each of `positions`, the later `items` up to its stop that can accompany its item."""
    offsets, capacity = np.zeros(len(positions) + 1, np.int64), 0
    for row, position in enumerate(positions):
        capacity += stops[row] - position
    tail_items, end = np.empty(capacity, np.int32), 0
    for row, position in enumerate(positions):
        for item in items[position + 1 : stops[row]]:
            tail_items[end] = item
            end += not has_conflict(conflicts, items[position], item)
        offsets[row + 1] = end
    return SetArray(offsets, tail_items[:end])
