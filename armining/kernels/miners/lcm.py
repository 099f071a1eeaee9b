"""Depth-first mining of closed and maximal itemsets, each tested on its own baskets only.

An item is a *perfect extension* if it occurs in all of an itemset's baskets. As in LCM (Uno, Kiyomi and
Arimura, 2004), a perfect extension in the tail is added immediately, and a visited one prunes the branch.
Both steps are deferred while the item conflicts with a tail item, because the closure then depends on which
of the two is added. Maximal itemsets are closed, so they use the same search, with a lookahead that prunes
most branches.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline
from armining.kernels.miners.lcm_stack import (
    SCANNED,
    USES_TIDLISTS,
    CurrentItemset,
    SearchStack,
    StackFrame,
    count_with_item,
    create_stack,
    enter_by_intersecting,
    enter_by_scanning,
    is_conflict_free,
    prepare_frame,
    push_item,
    truncate_itemset,
    unpack_count,
    unpack_item,
)
from armining.kernels.search.contract import Constraints
from armining.kernels.search.occurrence_delivery import TidlistReader, build_root_tidlists
from armining.kernels.search.output_buffer import (
    OutputBuffer,
    append_itemset,
    has_conflict,
    is_full,
    run_search,
)
from armining.kernels.structures.sets import Int64Array, Itemsets, get_lengths
from armining.kernels.structures.weighted_baskets import Baskets, get_rows


def mine_itemsets(
    baskets: Baskets, constraints: Constraints, budget: int, *, maximal: bool
) -> Iterator[Itemsets]:
    """Yield the closed itemsets of `baskets`, or only the `maximal` ones, at most `budget` in total."""
    item_count, max_length = len(constraints.root_mask), int(get_lengths(get_rows(baskets)).max(initial=0))
    reader, root_tidlists = build_root_tidlists(baskets, constraints)
    stack = create_stack(reader, root_tidlists, max_length)
    itemset = CurrentItemset(
        np.empty(item_count, np.int32),
        np.zeros(1, np.int64),
        np.zeros(item_count, np.int32),
        constraints.conflicts,
    )

    def resume_search(output: OutputBuffer) -> bool:
        nonlocal stack
        entry_capacity, tidlist_capacity = _search_stack(reader, constraints, maximal, stack, itemset, output)
        stack = stack._replace(
            entries=_ensure_capacity(stack.entries, entry_capacity),
            tidlists=_ensure_capacity(stack.tidlists, tidlist_capacity),
        )
        return bool(stack.depth[0] < 0)

    return run_search(resume_search, constraints, budget, condensed=True)


def _ensure_capacity(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return `array`, or a longer copy if it has fewer than `length` elements."""
    extra_length = length - len(array) // 2
    return array if length <= len(array) else np.append(array, np.empty(extra_length, array.dtype))


@in_place
def _search_stack(
    reader: TidlistReader,
    constraints: Constraints,
    maximal: bool,
    stack: SearchStack,
    itemset: CurrentItemset,
    output: OutputBuffer,
) -> tuple[int, int]:
    """Continue the search in `stack` until it is finished, `output` is full, or an array is too small.

    Return the required lengths of `stack.entries` and `stack.tidlists`, each 0 if it is sufficient.
    """
    frames, entries = stack.frames, stack.entries
    while stack.depth[0] >= 0 and not is_full(output):
        frame, child = frames[stack.depth[0]], frames[stack.depth[0] + 1]
        truncate_itemset(itemset, frame.length)
        if frame.width == SCANNED:
            required_capacity = prepare_frame(reader, stack, frame)
            if required_capacity > 0:
                return 0, required_capacity
            if maximal and frame.width != USES_TIDLISTS:
                _prune_by_lookahead(reader, constraints, stack, itemset, frame, output)
            continue
        if frame.next_entry == frame.stop_entry:
            for offset in range(frame.tail_start, frame.tail_end):
                stack.is_visited[unpack_item(entries[offset])] = False
            stack.depth[0] -= 1
            continue
        if frame.tail_end + len(stack.is_visited) > len(entries):
            return frame.tail_end + len(stack.is_visited), 0

        item, child.count = unpack_item(entries[frame.next_entry]), unpack_count(entries[frame.next_entry])
        frame.next_entry += 1
        stack.is_visited[item] = True
        push_item(itemset, item)
        child.visited_start, child.tidlists_end = frame.tail_end, frame.tidlists_end
        if frame.width == USES_TIDLISTS:
            is_viable = enter_by_scanning(reader, constraints, stack, itemset, frame, child)
        else:
            is_viable = enter_by_intersecting(reader, constraints, stack, itemset, frame, child)
        if not is_viable:
            continue
        is_viable, is_closed = _compute_closure(entries, itemset, child)
        child.length = itemset.length[0]
        if not is_viable or child.length > constraints.max_length:
            continue
        if is_closed and not maximal:
            append_itemset(output, itemset.items, child.length, child.count)
        if child.tail_start == child.tail_end:
            if maximal and _is_maximal(reader, constraints, stack, itemset, child, child.basket_offset):
                append_itemset(output, itemset.items, child.length, child.count)
        elif child.length < constraints.max_length:
            _sort_entries(entries, child.tail_start, child.tail_end)
            child.next_entry, child.stop_entry = child.tail_start, child.tail_end
            stack.depth[0] += 1
            if maximal and child.width != SCANNED:
                _prune_by_lookahead(reader, constraints, stack, itemset, child, output)
    return 0, 0


@inline
def _compute_closure(entries: Int64Array, itemset: CurrentItemset, frame: StackFrame) -> tuple[bool, bool]:
    """Move the perfect extensions in the tail of `frame` to `itemset`, and drop excluded items from the tail.

    Return whether the branch continues, and whether `itemset` is closed.
    """
    exclusion_counts, conflicts = itemset.exclusion_counts, itemset.conflicts
    for offset in range(frame.visited_start, frame.tail_end):
        if unpack_count(entries[offset]) == frame.count:
            item, conflicts_with_tail = unpack_item(entries[offset]), False
            if not is_conflict_free(itemset, item):
                for other_offset in range(frame.tail_start, frame.tail_end):
                    conflicts_with_tail |= has_conflict(conflicts, item, unpack_item(entries[other_offset]))
            if not conflicts_with_tail:
                if offset < frame.tail_start:
                    return False, False
                push_item(itemset, item)
    is_closed, tail_end = True, frame.tail_start
    for offset in range(frame.visited_start, frame.tail_end):
        is_allowed = exclusion_counts[unpack_item(entries[offset])] == 0
        is_closed &= not is_allowed or unpack_count(entries[offset]) < frame.count
        if offset >= frame.tail_start:
            entries[tail_end] = entries[offset]
            tail_end += is_allowed
    frame.tail_end = tail_end
    return True, is_closed


@inline
def _sort_entries(entries: Int64Array, start: int, stop: int) -> None:
    """Shellsort `entries[start:stop]` by ascending count."""
    gap = 1
    while 9 * gap < stop - start:
        gap = 3 * gap + 1
    while gap > 0:
        for offset in range(start + gap, stop):
            entry, position = entries[offset], offset
            while position - gap >= start and entries[position - gap] > entry:
                entries[position] = entries[position - gap]
                position -= gap
            entries[position] = entry
        gap //= 3


@inline
def _prune_by_lookahead(
    reader: TidlistReader,
    constraints: Constraints,
    stack: SearchStack,
    itemset: CurrentItemset,
    frame: StackFrame,
    output: OutputBuffer,
) -> None:
    """Find the longest suffix of the tail of `frame` that is frequent with `itemset`, and prune its branches.

    Only a branch that starts at or before the suffix can be maximal. If the suffix is the whole tail and the
    union is maximal, append the union to `output`.
    """
    start, support_count, bitset_offset = frame.tail_end, frame.count, frame.basket_offset
    while start > frame.tail_start and itemset.exclusion_counts[unpack_item(stack.entries[start - 1])] == 0:
        item = unpack_item(stack.entries[start - 1])
        support_count = count_with_item(
            reader, stack, bitset_offset, item, bitset_offset + frame.width, frame.width
        )
        if support_count < constraints.min_counts[itemset.items[0]]:
            break
        push_item(itemset, item)
        start, bitset_offset = start - 1, bitset_offset + frame.width
    frame.stop_entry = start + 1 if start > frame.tail_start else start
    is_complete = start == frame.tail_start and itemset.length[0] <= constraints.max_length
    if is_complete and _is_maximal(reader, constraints, stack, itemset, frame, bitset_offset):
        append_itemset(output, itemset.items, itemset.length[0], support_count)


@inline
def _is_maximal(
    reader: TidlistReader,
    constraints: Constraints,
    stack: SearchStack,
    itemset: CurrentItemset,
    frame: StackFrame,
    bitset_offset: int,
) -> bool:
    """Return whether no visited item of `frame` is frequent with `itemset` (bitset at `bitset_offset`).

    A SCANNED frame has no bitset, but all its visited entries are frequent with `itemset`.
    """
    for offset in range(frame.tail_start - 1, frame.visited_start - 1, -1):
        item = unpack_item(stack.entries[offset])
        if itemset.exclusion_counts[item] == 0 and (
            frame.width == SCANNED
            or count_with_item(reader, stack, bitset_offset, item, 0, frame.width)
            >= constraints.min_counts[min(item, itemset.items[0])]
        ):
            return False
    return True
