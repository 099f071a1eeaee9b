"""The output buffer and the budget check that all miners share.

A miner is a resumable kernel that keeps its state in arrays. It checks `is_full` before each call of
`append_itemset` or `append_family`, and returns whether it has finished:

    return run_search(lambda output: _search(state, output), constraints, budget)

A *family* is a base itemset with its perfect extensions: items that occur in all of its baskets, so that
adding any subset of them keeps the support count. Miners record families, and this module expands them to
itemsets.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.contract import Constraints, ItemsetLimitExceeded
from armining.kernels.search.result_bounds import check_lower_bound
from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    Itemsets,
    SetArray,
    find_lower_bound,
    rank_sort,
)
from armining.kernels.structures.simd import VECTOR_ITEMS, insert_sorted

BATCH_ITEMS = 4_000_000
BUFFER_CODES = 1 << 20
_HEADER_LENGTH = 3
_SATURATION_COUNT = 2.0**70  # greater than any budget
_MAX_EXPANSION_DEPTH = 64  # `_expand_families` writes 2**d itemsets before it selects d extensions
_MAX_RANK_SORT_LENGTH = 64


class OutputBuffer(NamedTuple):
    """Consecutive family records: support count, base length, extension count, base items, extensions."""

    records: CodeArray
    end: Int64Array  # one element: the offset of the next record
    limit: int  # one record of any length fits after this offset
    # One element: how many itemsets that `count_family` may still count. Only positive in `count_search`.
    countdown: Int64Array


@inline
def is_full(output: OutputBuffer) -> bool:
    """Return whether `output` must be flushed before the next append."""
    return bool(output.end[0] > output.limit)


@inline
def append_family(
    output: OutputBuffer,
    items: CodeArray,
    length: int,
    extensions: CodeArray,
    extension_count: int,
    support_count: int,
) -> None:
    """Append the base `items[:length]` with `extensions[:extension_count]` to `output`."""
    records, offset = output.records, output.end[0]
    records[offset], records[offset + 1], records[offset + 2] = support_count, length, extension_count
    for i in range(length):
        records[np.uint64(offset + _HEADER_LENGTH + i)] = items[i]
    for i in range(extension_count):
        records[np.uint64(offset + _HEADER_LENGTH + length + i)] = extensions[i]
    output.end[0] = offset + _HEADER_LENGTH + length + extension_count


@inline
def count_family(output: OutputBuffer, extension_count: int) -> bool:
    """Count a family with all subsets of its extensions, and return False if it needs a record instead."""
    if output.countdown[0] >> min(extension_count, 63) == 0:
        return False
    output.countdown[0] -= 1 << extension_count
    return True


@inline
def append_itemset(output: OutputBuffer, items: CodeArray, length: int, support_count: int) -> None:
    """Append `items[:length]` to `output`. Long itemsets should be nearly sorted, for insertion sort."""
    append_family(output, items, length, items, 0, support_count)


@inline
def has_conflict(conflicts: SetArray, item: int, other_item: int) -> bool:
    """Return whether `other_item` is in row `item` of `conflicts`."""
    stop = conflicts.offsets[item + 1]
    offset = find_lower_bound(conflicts.items, conflicts.offsets[item], stop, other_item)
    return bool(offset < stop and conflicts.items[offset] == other_item)


def create_output_buffer(constraints: Constraints) -> OutputBuffer:
    """Return an empty buffer in which any itemset over the items of `constraints` fits."""
    records = np.empty(BUFFER_CODES + _HEADER_LENGTH + len(constraints.min_counts) + VECTOR_ITEMS, np.int32)
    return OutputBuffer(records, np.zeros(1, np.int64), BUFFER_CODES, np.zeros(1, np.int64))


def run_search(
    search: Callable[[OutputBuffer], bool],
    constraints: Constraints,
    budget: int,
    *,
    condensed: bool = False,
    output: OutputBuffer | None = None,
) -> Iterator[Itemsets]:
    """Call `search` until it returns True, and yield its itemsets in batches, at most `budget` in total.

    With `condensed`, subsets are not part of the result, so a long itemset gives no lower bound on its size.
    `output` defaults to a new buffer.
    """
    output = output or create_output_buffer(constraints)
    batches = _iter_family_batches(search, output, constraints, budget, condensed)
    return enforce_budget(_expand_batches(batches, constraints.conflicts), budget)


def count_search(
    search: Callable[[OutputBuffer], bool], constraints: Constraints, budget: int, *, output: OutputBuffer
) -> int:
    """Return the number of itemsets that `run_search` yields. Only conflicts require expanding them."""
    if len(constraints.conflicts.items):
        return sum(len(batch.counts) for batch in run_search(search, constraints, budget, output=output))
    output.countdown[0] = initial_countdown = min(budget, np.iinfo(np.int64).max)
    recorded_count = 0
    for batch in _iter_family_batches(search, output, constraints, budget, condensed=False):
        recorded_count += round(batch.itemset_count)
        if recorded_count + initial_countdown - int(output.countdown[0]) > budget:
            raise ItemsetLimitExceeded
    return recorded_count + initial_countdown - int(output.countdown[0])


def enforce_budget(batches: Iterable[Itemsets], budget: int) -> Iterator[Itemsets]:
    """Yield the non-empty `batches`. Raise `ItemsetLimitExceeded` instead of one that exceeds `budget`."""
    for batch in batches:
        budget -= len(batch.counts)
        if budget < 0:
            raise ItemsetLimitExceeded
        if len(batch.counts):
            yield batch


class _FamilyBatch(NamedTuple):
    """The records of one flush. Their sizes ignore conflicts, and are then only upper bounds."""

    records: CodeArray
    itemset_count: float
    item_count: float
    max_length: int  # of their itemsets


class _ExpansionCursor(NamedTuple):
    """The next itemset that `_expand_families` writes. Its *depth* is its number of extensions."""

    position: Int64Array  # the offset of the family's record, the depth, and the next extension's offset
    extension_stops: Int64Array  # per depth, the end of the extensions that may be added, in the records
    itemsets: CodeArray  # the base without its last item, and then an ascending itemset for each depth


def _iter_family_batches(
    search: Callable[[OutputBuffer], bool],
    output: OutputBuffer,
    constraints: Constraints,
    budget: int,
    condensed: bool,
) -> Iterator[_FamilyBatch]:
    """Repeatedly call `search` to fill `output`, and yield its families while they are within `budget`."""
    max_length = int(min(constraints.max_length, len(constraints.min_counts)))
    is_finished, total_count = False, 0.0
    while not is_finished:
        output.end[0] = 0
        is_finished = search(output)
        records = output.records[: output.end[0]]
        if not len(records):  # `count_search` must still check its count
            yield _FamilyBatch(records, 0, 0, 0)
            continue
        itemset_count, item_count, longest_offset = _measure_families(records, max_length)
        longest_record = records[longest_offset:]
        support_count, base_length, extension_count = longest_record[:_HEADER_LENGTH].tolist()
        longest_family = longest_record[_HEADER_LENGTH:][: base_length + extension_count]
        if not condensed:
            check_lower_bound(longest_family, support_count, constraints, budget)
        total_count += itemset_count
        # The factor allows for rounding.
        if total_count * (1 - 1e-9) > budget and not len(constraints.conflicts.items):
            raise ItemsetLimitExceeded
        yield _FamilyBatch(records, itemset_count, item_count, min(len(longest_family), max_length))


def _expand_batches(batches: Iterable[_FamilyBatch], conflicts: SetArray) -> Iterator[Itemsets]:
    """Yield the itemsets of `batches` that have no `conflicts`, about `BATCH_ITEMS` items at a time."""
    for records, itemset_count, item_count, max_length in batches:
        cursor = _ExpansionCursor(
            np.array([0, -1, 0]),
            np.empty(_MAX_EXPANSION_DEPTH, np.int64),
            np.empty((_MAX_EXPANSION_DEPTH + 1) * (max_length + VECTOR_ITEMS), np.int32),
        )
        item_capacity = int(min(item_count, BATCH_ITEMS))
        row_capacity = int(min(itemset_count, item_capacity))
        while cursor.position[0] < len(records):
            offsets, counts = np.empty(row_capacity + 1, np.int64), np.empty(row_capacity, np.int64)
            items = np.empty(item_capacity + max_length + VECTOR_ITEMS, np.int32)
            target = Itemsets(SetArray(offsets, items), counts)
            row_count = _expand_families(records, cursor, conflicts, max_length, target)
            yield Itemsets(
                SetArray(offsets[: row_count + 1], items[: offsets[row_count]]), counts[:row_count]
            )


@in_place
def _measure_families(records: CodeArray, max_length: int) -> tuple[float, float, int]:
    """Return the itemset count and item count of `records`, and the offset of the longest family.

    The counts include only itemsets of up to `max_length` items, and ignore conflicts.
    """
    itemset_count = item_count = 0.0
    offset = longest_offset = longest_length = 0
    while offset < len(records):
        base_length, extension_count = records[offset + 1], records[offset + 2]
        combination_count, subset_length = 1.0, 0
        if base_length + extension_count <= max_length and extension_count < _MAX_EXPANSION_DEPTH - 1:
            itemset_count += 1 << extension_count
            item_count += (1 << extension_count) * (base_length + extension_count / 2)
            subset_length = extension_count + 1
        while (
            subset_length <= extension_count
            and base_length + subset_length <= max_length
            and combination_count < _SATURATION_COUNT
        ):
            itemset_count += combination_count
            item_count += combination_count * (base_length + subset_length)
            combination_count = combination_count * (extension_count - subset_length) / (subset_length + 1)
            subset_length += 1
        if base_length + extension_count > longest_length:
            longest_offset, longest_length = offset, base_length + extension_count
        offset += _HEADER_LENGTH + base_length + extension_count
    return itemset_count, item_count, longest_offset


@inline
def _sort_base(base: CodeArray, length: int, target: CodeArray) -> None:
    """Sort `base[:length]` into `target`: by rank if it is short, and otherwise by insertion."""
    if length <= _MAX_RANK_SORT_LENGTH:
        rank_sort(base, length, target, 0)
        return
    for i in range(length):
        position = i
        while position > 0 and target[np.uint64(position - 1)] > base[i]:
            target[np.uint64(position)] = target[np.uint64(position - 1)]
            position -= 1
        target[np.uint64(position)] = base[i]


@in_place
def _expand_families(
    records: CodeArray, cursor: _ExpansionCursor, conflicts: SetArray, max_length: int, target: Itemsets
) -> int:
    """Expand `records` depth first from `cursor` until `target` is full, and return the row count.

    An itemset's children each add an extension that precedes those it has. Itemsets that have `conflicts` or
    exceed `max_length` are skipped. `cursor` is advanced; its depth is -1 before a family's base is written.
    """
    (offsets, items), (position, extension_stops, itemsets) = target.sets, cursor
    offset, depth, next_offset = position[0], position[1], position[2]
    stride = max_length + VECTOR_ITEMS
    offsets[0] = row_count = end = 0
    while offset < len(records):
        support_count, base_length = records[offset], records[offset + 1]
        extensions_start = offset + _HEADER_LENGTH + base_length
        extensions_stop = extensions_start + records[offset + 2]
        if depth < 0:
            _sort_base(records[offset + _HEADER_LENGTH :], base_length - 1, itemsets)
            next_offset = extensions_start - 1
        while True:
            if row_count == len(target.counts) or end + stride > len(items):
                position[0], position[1], position[2] = offset, depth, next_offset
                return row_count
            item, length, start = records[np.uint64(next_offset)], base_length + depth, (depth + 1) * stride
            is_allowed = True
            for i in range(length if len(conflicts.items) and depth >= 0 else 0):
                is_allowed &= not has_conflict(conflicts, itemsets[start + i], item)
            if is_allowed:
                insert_sorted(itemsets, start, length, item, items, end)
                end += length + 1
                offsets[np.uint64(row_count + 1)], target.counts[np.uint64(row_count)] = end, support_count
                row_count += 1
            stop = next_offset if depth >= 0 else extensions_stop
            if is_allowed and stop > extensions_start and length + 1 < max_length:
                insert_sorted(itemsets, start, length, item, itemsets, start + stride)
                depth, next_offset = depth + 1, extensions_start
                extension_stops[np.uint64(depth)] = stop
                continue
            next_offset += 1
            while depth >= 0 and next_offset == extension_stops[np.uint64(depth)]:
                depth, next_offset = depth - 1, next_offset + 1
            if depth < 0:
                break
        offset = extensions_stop
    position[0] = offset
    return row_count
