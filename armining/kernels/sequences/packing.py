"""The packed form of sequences, in which time constraints are event counts.

A packed row has a *key* for each item: `2 * code` if the item starts an event, and `2 * code + 1` if not.
Under time constraints, the first key of an event is followed by the event's *window*, three distances in
events: to the first that satisfies `min_gap`, and to the first that exceeds `max_gap` and `max_span`.
A sequence ends with an implicit empty event, which stands for any time after its last item.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline, kernel
from armining.kernels.structures.sets import CodeArray, SetArray, get_set_count, heap_sort

type TimeArray = NDArray[Any]  # uint64 or float64

ITEM, EVENT = 0, 1  # the columns of an entry
POSITION, DEADLINE, SEQUENCE = 0, 2, 3  # with EVENT, the columns of an occurrence
GAP_START, GAP_STOP, SPAN_STOP = 0, 1, 2  # the columns of a window
END_EVENT = 2**31 - 1  # the event of the entry that terminates a range of entries


class SequenceDatabase(NamedTuple):
    """Unpacked sequences. Events are numbered consecutively across all sequences.

    An *occurrence* is the end of a match of a pattern: the POSITION of the next entry, the matched EVENT, the
    first event that no extension may use (DEADLINE), and the SEQUENCE.
    """

    entries: CodeArray  # `entry_count` rows by event and item, a terminator, and capacity for projections
    entry_count: int
    windows: CodeArray  # for each event, as event numbers; empty without time constraints
    roots: CodeArray  # for each sequence, the occurrence of the empty pattern
    needs_all_occurrences: bool  # if False, the first occurrence in a sequence has every extension


@kernel
def pack_sequences(
    rows: SetArray, times: TimeArray, new_codes: CodeArray, bounds: TimeArray, has_windows: bool
) -> SetArray:
    """Sort each of `rows` by `times`, and pack the `new_codes` of its items. Negative codes are dropped.

    `bounds` has `min_gap`, `max_gap` and `max_span`. Rows may have duplicates.
    """
    max_length = 0
    for row in range(get_set_count(rows)):
        max_length = max(max_length, rows.offsets[row + 1] - rows.offsets[row])
    codes, row_times = np.empty(max_length, np.int32), np.empty(max_length, times.dtype)
    window_offsets = np.empty(max_length, np.int64)
    offsets = np.empty_like(rows.offsets)
    words = np.empty(len(rows.items) * (4 if has_windows else 1), np.int32)
    offsets[0] = end = 0
    for row in range(get_set_count(rows)):
        length, is_sorted, last_offset = 0, True, rows.offsets[row]
        for offset in range(rows.offsets[row], rows.offsets[row + 1]):
            is_sorted &= times[offset] >= times[last_offset]
            last_offset = offset if times[offset] >= times[last_offset] else last_offset
            codes[length], row_times[length] = new_codes[rows.items[offset]], times[offset]
            length += codes[length] >= 0
        if not is_sorted:
            _sort_by_time(row_times, codes, length)
        start = event_count = 0
        while start < length:
            stop = start + 1
            while stop < length and row_times[stop] == row_times[start]:
                stop += 1
            if stop - start > 1:
                heap_sort(codes[start:stop])
            words[end], window_offsets[event_count] = 2 * codes[start], end + 1
            end += 4 if has_windows else 1
            for index in range(start + 1, stop):
                if codes[index] != codes[index - 1]:
                    words[end] = 2 * codes[index] + 1
                    end += 1
            row_times[event_count] = row_times[start]
            start, event_count = stop, event_count + 1
        for column in range(3 if has_windows and event_count else 0):
            bound, target = bounds[column], 0
            for event in range(event_count):
                target = max(target, event + 1)
                while target < event_count and _is_within(
                    row_times[target] - row_times[event], bound, column
                ):
                    target += 1
                is_open = column != GAP_START and times[last_offset] - row_times[event] < bound
                words[window_offsets[event] + column] = (event_count + 1 if is_open else target) - event
        offsets[row + 1] = end
    return SetArray(offsets, words[:end].copy())


@inline
def _is_within(duration: Any, bound: Any, column: int) -> Any:
    """Return whether an event at the distance `duration` precedes the boundary `column` of a window."""
    return duration < bound if column == GAP_START else duration <= bound


@in_place
def _sort_by_time(times: TimeArray, codes: CodeArray, length: int) -> None:
    """Sort `times[:length]` and `codes[:length]` by time, with Shell sort."""
    step = length
    while step > 1:
        step = 1 if step < 5 else (5 * step - 1) // 11
        for index in range(step, length):
            time, code, target = times[index], codes[index], index
            while target >= step and times[target - step] > time:
                times[target], codes[target] = times[target - step], codes[target - step]
                target -= step
            times[target], codes[target] = time, code


@kernel
def unpack_sequences(packed: SetArray, has_windows: bool, code_offset: int) -> SequenceDatabase:
    """Return the database of `packed`, with `code_offset` subtracted from each code."""
    sequence_count, word_count = get_set_count(packed), len(packed.items)
    entries = np.empty((3 * word_count + 3, 2), np.int32)  # the pages of unused rows are never written
    windows = np.empty((word_count // 4 + sequence_count if has_windows else 0, 3), np.int32)
    roots = np.empty((sequence_count, 4), np.int32)
    entry_count, event, needs_all_occurrences = 0, -1, has_windows
    for row in range(sequence_count):
        roots[row, POSITION], roots[row, EVENT], roots[row, SEQUENCE] = entry_count, event, row
        offset = packed.offsets[row]
        while offset < packed.offsets[row + 1]:
            key = packed.items[offset]
            event, offset = event + 1 - (key & 1), offset + 1
            needs_all_occurrences |= key & 1 == 1
            entries[entry_count, ITEM], entries[entry_count, EVENT] = (key >> 1) - code_offset, event
            entry_count += 1
            if has_windows and key & 1 == 0:
                for column in range(3):
                    windows[event, column] = event + packed.items[offset + column]
                offset += 3
        event += 1  # the implicit empty event
        roots[row, DEADLINE] = event + 1
    entries[entry_count, EVENT] = END_EVENT
    return SequenceDatabase(entries, entry_count, windows, roots, needs_all_occurrences)
