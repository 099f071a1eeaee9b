"""The steps of PrefixSpan (Pei and others, 2001) on the occurrences of one pattern.

An extension is a key: `2 * item` appends an event, and `2 * item + 1` adds the item to the last event.
Occurrences are in ascending order. Each has the latest possible start, so within a sequence their deadlines
ascend too, and the best predecessor of an event is the last occurrence that satisfies `min_gap`.
"""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.sequences.packing import (
    DEADLINE,
    END_EVENT,
    EVENT,
    GAP_START,
    GAP_STOP,
    ITEM,
    POSITION,
    SEQUENCE,
    SPAN_STOP,
    SequenceDatabase,
)
from armining.kernels.structures.sets import CodeArray
from armining.kernels.structures.simd import prefetch_element

# The columns of `Projection.counters`. LAST_SEQUENCE is offset by 1, and a CURSOR of 0 selects nothing.
SUPPORT, OCCURRENCE_COUNT, LAST_SEQUENCE, CURSOR = 0, 1, 2, 3
_PREFETCH_DISTANCE = 12  # occurrences


class Projection(NamedTuple):
    """The occurrences of the current pattern, and the counters of its extensions."""

    occurrences: CodeArray
    counters: CodeArray  # for each key; zero between patterns
    keys: CodeArray  # the keys whose counters are not zero


@kernel
def create_projection(database: SequenceDatabase, item_count: int) -> Projection:
    """Return the projection of the empty pattern, whose occurrences are `database.roots`."""
    occurrences = np.empty((max(database.entry_count, len(database.roots)), 4), np.int32)
    _copy_occurrences(database.roots, 0, len(database.roots), occurrences)
    return Projection(
        occurrences, np.zeros((2 * item_count, 4), np.int32), np.empty(2 * item_count + 1, np.int32)
    )


@inline
def _copy_occurrences(source: CodeArray, start: int, stop: int, target: CodeArray) -> None:
    for index in range(stop - start):
        for column in range(4):
            target[np.uint64(index), column] = source[np.uint64(start + index), column]


@in_place
def load_occurrences(
    database: SequenceDatabase, projection: Projection, pending: CodeArray, start: int, stop: int, length: int
) -> None:
    """Make `pending[start:stop]`, the occurrences of a pattern with `length` items, current."""
    occurrences = projection.occurrences
    _copy_occurrences(pending, start, stop, occurrences)
    if length == 1 and len(database.windows):
        for index in range(stop - start):
            occurrences[index, DEADLINE] = database.windows[occurrences[index, EVENT], SPAN_STOP]


@inline
def _find_window(
    windows: CodeArray, occurrences: CodeArray, index: int, count: int, has_gaps: bool
) -> tuple[int, int]:
    """Return the range of the events for which the occurrence `index` of `count` is the best predecessor."""
    event, stop = occurrences[np.uint64(index), EVENT], int(np.int64(occurrences[np.uint64(index), DEADLINE]))
    start = event + 1
    if has_gaps:
        start, stop = windows[np.uint32(event), GAP_START], min(stop, windows[np.uint32(event), GAP_STOP])
    if index + 1 < count:
        next_event = occurrences[np.uint64(index + 1), EVENT]
        stop = min(stop, windows[np.uint32(next_event), GAP_START] if has_gaps else next_event + 1)
    return start, stop


@inline
def _prefetch_entries(entries: CodeArray, occurrences: CodeArray, index: int, count: int) -> None:
    """Prefetch the first 16 entries after a later occurrence than `index`, of `count`."""
    offset = occurrences[np.uint64(min(index + _PREFETCH_DISTANCE, count - 1)), POSITION] * entries.shape[1]
    prefetch_element(entries, offset)
    prefetch_element(entries, offset + 8 * entries.shape[1])


@inline
def _count_entry(counters: CodeArray, keys: CodeArray, key_count: int, key: int, sequence: int) -> int:
    row = np.uint64(key)
    keys[np.uint64(key_count)], last_sequence = key, counters[row, LAST_SEQUENCE]
    counters[row, SUPPORT] += last_sequence != sequence + 1
    counters[row, OCCURRENCE_COUNT] += 1
    counters[row, LAST_SEQUENCE] = sequence + 1
    return key_count + (1 if last_sequence == 0 else 0)


@in_place
def count_extensions(
    database: SequenceDatabase, projection: Projection, count: int, length: int, appends_events: bool
) -> int:
    """Count the extensions of the `count` occurrences of a pattern with `length` items.

    Return the number of `projection.keys`. Unless `appends_events`, only the last event is extended.
    """
    entries, windows, (occurrences, counters, keys) = database.entries, database.windows, projection
    has_gaps, key_count, cursor = length > 0 and len(windows) > 0, 0, 0
    for index in range(count):
        _prefetch_entries(entries, occurrences, index, count)
        row = np.uint64(index)
        position, sequence = int(np.int64(occurrences[row, POSITION])), occurrences[row, SEQUENCE]
        while entries[np.uint64(position), EVENT] == occurrences[row, EVENT]:
            key = 2 * entries[np.uint64(position), ITEM] + 1
            key_count, position = _count_entry(counters, keys, key_count, key, sequence), position + 1
        if appends_events:
            start, stop = _find_window(windows, occurrences, index, count, has_gaps)
            cursor = max(cursor, position)
            while has_gaps and entries[np.uint64(cursor), EVENT] < start:
                cursor += 1
            while entries[np.uint64(cursor), EVENT] < stop:
                key = 2 * entries[np.uint64(cursor), ITEM]
                key_count, cursor = _count_entry(counters, keys, key_count, key, sequence), cursor + 1
    return key_count


@inline
def reserve_occurrences(database: SequenceDatabase, counters: CodeArray, key: int, start: int) -> int:
    """Select the extension `key`. Its occurrences will be at the rows from `start` to the result."""
    counters[key, CURSOR], counters[key, LAST_SEQUENCE] = start + 1, 0
    return start + int(counters[key, OCCURRENCE_COUNT if database.needs_all_occurrences else SUPPORT])


@kernel
def grow_rows(rows: CodeArray, used_count: int, required_count: int) -> CodeArray:
    """Return a copy of the first `used_count` of the four-column `rows`, with at least `required_count`."""
    grown = np.empty((max(required_count, 2 * len(rows)), 4), np.int32)
    _copy_occurrences(rows, 0, used_count, grown)
    return grown


@inline
def _deliver_entry(
    database: SequenceDatabase,
    projection: Projection,
    index: int,
    position: int,
    flag: int,
    target: CodeArray,
) -> None:
    counters, occurrences = projection.counters, projection.occurrences
    key = np.uint64(2 * database.entries[np.uint64(position), ITEM] + flag)
    sequence, cursor = occurrences[np.uint64(index), SEQUENCE], counters[key, CURSOR]
    if (cursor > 0) & (database.needs_all_occurrences | (counters[key, LAST_SEQUENCE] != sequence + 1)):
        row = np.uint64(cursor - 1)
        target[row, POSITION], target[row, EVENT] = position + 1, database.entries[np.uint64(position), EVENT]
        target[row, DEADLINE], target[row, SEQUENCE] = occurrences[np.uint64(index), DEADLINE], sequence
        counters[key, CURSOR], counters[key, LAST_SEQUENCE] = cursor + 1, sequence + 1


@in_place
def deliver_occurrences(
    database: SequenceDatabase,
    projection: Projection,
    count: int,
    length: int,
    appends_events: bool,
    target: CodeArray,
) -> None:
    """Write the occurrences of the reserved extensions to `target`. See `count_extensions`."""
    entries, windows, occurrences = database.entries, database.windows, projection.occurrences
    has_gaps, cursor = length > 0 and len(windows) > 0, 0
    for index in range(count):
        _prefetch_entries(entries, occurrences, index, count)
        position = int(np.int64(occurrences[np.uint64(index), POSITION]))
        while entries[np.uint64(position), EVENT] == occurrences[np.uint64(index), EVENT]:
            _deliver_entry(database, projection, index, position, 1, target)
            position += 1
        if appends_events:
            start, stop = _find_window(windows, occurrences, index, count, has_gaps)
            cursor = max(cursor, position)
            while has_gaps and entries[np.uint64(cursor), EVENT] < start:
                cursor += 1
            while entries[np.uint64(cursor), EVENT] < stop:
                _deliver_entry(database, projection, index, cursor, 0, target)
                cursor += 1


@in_place
def copy_frequent_entries(
    database: SequenceDatabase, projection: Projection, count: int, min_count: int, end: int
) -> int:
    """Copy the entries after the `count` occurrences to the row `end`, if an extension has `min_count`.

    The occurrences then refer to the copy. Return the row that follows it.
    """
    entries, (occurrences, counters, _) = database.entries, projection
    for index in range(count):
        row = np.uint64(index)
        position, deadline = int(np.int64(occurrences[row, POSITION])), occurrences[row, DEADLINE]
        stop = occurrences[np.uint64(index + 1), POSITION] if index + 1 < count else END_EVENT
        occurrences[row, POSITION] = end
        while position < stop and entries[np.uint64(position), EVENT] < deadline:
            item = entries[np.uint64(position), ITEM]
            entries[np.uint64(end), ITEM] = item
            entries[np.uint64(end), EVENT] = entries[np.uint64(position), EVENT]
            key = 2 * item
            end += max(counters[np.uint64(key), SUPPORT], counters[np.uint64(key + 1), SUPPORT]) >= min_count
            position += 1
    entries[end, EVENT] = END_EVENT
    return end + 1


@inline
def clear_counters(projection: Projection, key_count: int) -> None:
    """Reset the counters of the first `key_count` of `projection.keys`."""
    for index in range(key_count):
        for column in range(4):
            projection.counters[np.uint32(projection.keys[index]), column] = 0
