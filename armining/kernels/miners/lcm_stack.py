"""The stack of the search for closed and maximal itemsets, and support counting for a child frame.

A frame is an itemset with its candidate extensions, the *entries*. Those in its *tail* are tried in order.
The *visited* ones belong to other branches, and serve only to show that an itemset is not closed or not
maximal. A frame uses tidlists while its data is sparse; once it switches to bitsets, all its descendants use
them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.contract import Constraints
from armining.kernels.search.occurrence_delivery import (
    RootTidlists,
    TidlistReader,
    count_tidlist_items,
    find_common_predecessor,
    write_bitsets,
    write_tidlists,
)
from armining.kernels.structures.bitsets import WordArray, get_word_count
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray
from armining.kernels.structures.simd import VECTOR_WORDS, allocate_aligned, intersect_and_count

# Special `width` values: the tail has tidlists; it has neither tidlists nor bitsets yet.
USES_TIDLISTS, SCANNED = 0, -1
_MAX_BITSET_WORDS = 1 << 24  # for all bitsets

_FRAME_FIELDS = (
    "length",  # of the itemset
    "count",
    "visited_start",  # the visited entries end at `tail_start`
    "tail_start",
    "next_entry",  # entries[next_entry:stop_entry] remain to be tried
    "stop_entry",
    "tail_end",
    "width",  # of the bitsets, in words
    "basket_offset",  # of the itemset's bitset or tidlist; with USES_TIDLISTS, of the next entry's tidlist
    "bit_count",  # that a bitset of the itemset's tidlist needs
    "tidlists_end",  # of this frame and its ancestors
)
StackFrame = Any  # a NumPy record with `_FRAME_FIELDS`


class CurrentItemset(NamedTuple):
    """The itemset of the deepest frame. Its root is `items[0]`."""

    items: CodeArray
    length: Int64Array  # one element
    # Per item, the number of the itemset's items that equal it or conflict with it.
    exclusion_counts: CodeArray
    conflicts: SetArray


class SearchStack(NamedTuple):
    """The frames on the search path, and the arrays that their offsets refer to."""

    frames: NDArray[np.void]
    depth: Int64Array  # one element
    entries: Int64Array  # `count << 32 | item`; on bitsets, a visited item's count is only an upper bound
    is_visited: BoolMask  # per item, whether a frame has tried it; items below the root also count as visited
    tidlists: CodeArray
    tidlist_lengths: CodeArray  # per tail item of the last scanned frame
    words: WordArray  # bitsets: one for discarded results, one per entry, and then one per frame
    bitset_offsets: Int64Array  # per item, into `words`


def create_stack(reader: TidlistReader, root_tidlists: RootTidlists, max_length: int) -> SearchStack:
    """Return a stack for itemsets of up to `max_length` items, with the frame of the empty itemset.

    That frame's tail is the roots of `root_tidlists`.
    """
    item_count, root_count = len(reader.item_counts), len(root_tidlists.roots)
    stack = SearchStack(
        frames=np.zeros(max_length + 2, [(field, np.int64) for field in _FRAME_FIELDS]),
        depth=np.zeros(1, np.int64),
        entries=np.resize(root_tidlists.counts << 32 | root_tidlists.roots, 8 * item_count),
        is_visited=np.zeros(item_count, np.bool_),
        tidlists=root_tidlists.tidlists,
        tidlist_lengths=np.empty(item_count, np.int32),
        words=allocate_aligned(
            (min(_MAX_BITSET_WORDS, 2 * (item_count + 1) * len(reader.log2_weights)),), np.uint64
        ),
        bitset_offsets=np.empty(item_count, np.int64),
    )
    top_frame = stack.frames[0]
    top_frame["stop_entry"], top_frame["tail_end"], top_frame["basket_offset"], top_frame["tidlists_end"] = (
        root_count,
        root_count,
        1,
        root_tidlists.end,
    )
    return stack


@inline
def unpack_item(entry: int) -> int:
    """Return the item of `entry`."""
    return entry & 0xFFFFFFFF


@inline
def unpack_count(entry: int) -> int:
    """Return the support count of `entry`."""
    return entry >> 32


@inline
def push_item(itemset: CurrentItemset, item: int) -> None:
    """Append `item` to `itemset`, and exclude it and its conflicting items from further extension."""
    itemset.items[itemset.length[0]] = item
    itemset.length[0] += 1
    _update_exclusions(itemset, item, 1)


@inline
def truncate_itemset(itemset: CurrentItemset, length: int) -> None:
    """Remove the last items of `itemset` until it has at most `length`, and undo their exclusions."""
    while itemset.length[0] > length:
        itemset.length[0] -= 1
        _update_exclusions(itemset, itemset.items[itemset.length[0]], -1)


@inline
def is_conflict_free(itemset: CurrentItemset, item: int) -> bool:
    """Return whether `item` has no conflicts at all in `itemset.conflicts`."""
    return bool(itemset.conflicts.offsets[item] == itemset.conflicts.offsets[item + 1])


@inline
def _update_exclusions(itemset: CurrentItemset, item: int, increment: int) -> None:
    """Add `increment` to the exclusion counts of `item` and of the items that conflict with it."""
    itemset.exclusion_counts[item] += increment
    for offset in range(itemset.conflicts.offsets[item], itemset.conflicts.offsets[item + 1]):
        itemset.exclusion_counts[itemset.conflicts.items[offset]] += increment


@inline
def enter_by_scanning(
    reader: TidlistReader,
    constraints: Constraints,
    stack: SearchStack,
    itemset: CurrentItemset,
    frame: StackFrame,
    child: StackFrame,
) -> bool:
    """Compute the entries of `child` by scanning its tidlist. Return False if the branch is pruned.

    `frame` must use tidlists, and `itemset` must already contain the child's item.
    """
    root, item_counts, end = itemset.items[0], reader.item_counts, child.visited_start
    child.width, child.basket_offset = SCANNED, frame.basket_offset
    frame.basket_offset += 1 + stack.tidlists[frame.basket_offset]
    # This shortcut avoids reading a long basket once for each of its items.
    predecessor = find_common_predecessor(
        reader, stack.tidlists, child.basket_offset, unpack_item(stack.entries[frame.next_entry - 1])
    )
    is_visited = (
        predecessor >= 0
        and (predecessor < root or stack.is_visited[predecessor])
        and itemset.exclusion_counts[predecessor] == 0
    )
    if is_visited and is_conflict_free(itemset, predecessor):
        return False
    observed_count, child.bit_count = count_tidlist_items(reader, stack.tidlists, child.basket_offset)
    for item in reader.observed_items[:observed_count]:
        if item < root or stack.is_visited[item]:
            stack.entries[end] = item_counts[item] >> 32 << 32 | item
            end += (
                item_counts[item] >> 32 >= constraints.min_counts[min(root, item)]
                and itemset.exclusion_counts[item] == 0
            )
            item_counts[item] = 0
    child.tail_start = end
    for item in reader.observed_items[:observed_count]:
        stack.entries[end], stack.tidlist_lengths[item] = (
            item_counts[item] >> 32 << 32 | item,
            item_counts[item] & 0xFFFFFFFF,
        )
        end += item_counts[item] >> 32 >= constraints.min_counts[root] and itemset.exclusion_counts[item] == 0
        item_counts[item] = 0
    child.tail_end = end
    return True


@in_place
def prepare_frame(reader: TidlistReader, stack: SearchStack, frame: StackFrame) -> int:
    """Build tidlists or bitsets, whichever are cheaper, for `frame`, which must be the last one scanned.

    Return 0, or, without changing `frame`, the length that `stack.tidlists` must have first.
    """
    entries = stack.entries
    write_offsets = reader.write_offsets
    words = stack.words
    start = frame.basket_offset
    width = (get_word_count(frame.bit_count) + VECTOR_WORDS - 1) // VECTOR_WORDS * VECTOR_WORDS
    column_count, tail_length = 1 + frame.tail_end - frame.visited_start, frame.tail_end - frame.tail_start
    tidlist_size = 0
    for offset in range(frame.tail_start, frame.tail_end):
        tidlist_size += 1 + stack.tidlist_lengths[unpack_item(entries[offset])]
    # Estimated nanoseconds for the children and grandchildren.
    scan_cost = tidlist_size * (
        8 + max(column_count * tidlist_size / (tail_length * stack.tidlists[start]), 8)
    )
    intersection_cost = (tail_length * tail_length + column_count) * (
        3 + width / VECTOR_WORDS
    ) + tail_length * column_count
    if scan_cost < intersection_cost or (column_count + tail_length + 1) * width > len(words):
        if frame.tidlists_end + tidlist_size > len(stack.tidlists):
            return int(frame.tidlists_end + tidlist_size)
        frame.width, frame.basket_offset = USES_TIDLISTS, frame.tidlists_end
        for offset in range(frame.tail_start, frame.tail_end):
            item = unpack_item(entries[offset])
            stack.tidlists[frame.tidlists_end], write_offsets[item] = (
                stack.tidlist_lengths[item],
                frame.tidlists_end + 1,
            )
            frame.tidlists_end += 1 + stack.tidlist_lengths[item]
        write_tidlists(reader, stack.tidlists, start)
    else:
        frame.width, frame.basket_offset = width, column_count * width
        for word in range(np.uint64(column_count * width)):
            words[word] = 0
        for word in range(column_count * width, (column_count + 1) * width):
            words[word] = ~np.uint64(0)
        for offset in range(frame.visited_start, frame.tail_end):
            item = unpack_item(entries[offset])
            write_offsets[item] = stack.bitset_offsets[item] = (1 + offset - frame.visited_start) * width
        write_bitsets(reader, stack.tidlists, start, words)
    for offset in range(frame.visited_start, frame.tail_end):
        write_offsets[unpack_item(entries[offset])] = 0
    return 0


@inline
def count_with_item(
    reader: TidlistReader, stack: SearchStack, bitset_offset: int, item: int, target: int, width: int
) -> int:
    """Return the support count of the intersection of the bitset at `bitset_offset` with that of `item`.

    The intersection, of `width` words, is written at `target`; 0 discards it.
    """
    return int(
        intersect_and_count(
            stack.words, bitset_offset, stack.bitset_offsets[item], target, reader.log2_weights, width
        )
    )


@inline
def enter_by_intersecting(
    reader: TidlistReader,
    constraints: Constraints,
    stack: SearchStack,
    itemset: CurrentItemset,
    frame: StackFrame,
    child: StackFrame,
) -> bool:
    """Compute the entries of `child` from the bitsets of `frame`. Return False if the branch is pruned.

    `itemset` must already contain the child's item.
    """
    entries, words, width = stack.entries, stack.words, frame.width
    child.width, child.basket_offset, end = width, frame.basket_offset + width, child.visited_start
    count_with_item(
        reader,
        stack,
        frame.basket_offset,
        unpack_item(entries[frame.next_entry - 1]),
        child.basket_offset,
        width,
    )
    first_word = 0
    while words[child.basket_offset + first_word] == 0:
        first_word += 1
    for offset in range(frame.visited_start, frame.next_entry - 1):
        item, max_count = unpack_item(entries[offset]), unpack_count(entries[offset])
        if itemset.exclusion_counts[item] == 0:
            if max_count >= child.count:
                is_perfect = _is_subset(
                    words,
                    child.basket_offset + first_word,
                    stack.bitset_offsets[item] + first_word,
                    width - first_word,
                )
                if is_perfect and is_conflict_free(itemset, item):
                    return False
                max_count = child.count - (not is_perfect)
            entries[end] = max_count << 32 | item
            end += 1
    child.tail_start, min_count = end, constraints.min_counts[itemset.items[0]]
    for offset in range(frame.next_entry, frame.tail_end):
        item = unpack_item(entries[offset])
        support_count = count_with_item(reader, stack, child.basket_offset, item, 0, width)
        entries[end] = support_count << 32 | item
        end += support_count >= min_count and itemset.exclusion_counts[item] == 0
    child.tail_end = end
    return True


@inline
def _is_subset(words: WordArray, subset_offset: int, superset_offset: int, width: int) -> bool:
    """Return whether the `width` words at `subset_offset` are a subset of those at `superset_offset`.

    The first word usually decides, so it is tested alone.
    """
    difference, start = words[subset_offset] & ~words[superset_offset], 1
    while difference == 0 and start < width:
        for word in range(np.uint64(start), np.uint64(min(start + 32, width))):
            difference |= words[np.uint64(subset_offset) + word] & ~words[np.uint64(superset_offset) + word]
        start += 32
    return bool(difference == 0)
