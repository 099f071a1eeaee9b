"""A lower bound on a result that `max_length` or `max_events` limits, from one long frequent pattern.

Each step of a search scans the rest of its sequences. In very long sequences it therefore reaches its budget
slowly, and its own patterns are too short to have many subpatterns.
"""

import math

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.sequences.packing import POSITION, SequenceDatabase
from armining.kernels.sequences.projection import (
    SUPPORT,
    clear_counters,
    count_extensions,
    create_projection,
    deliver_occurrences,
    load_occurrences,
    reserve_occurrences,
)
from armining.kernels.sequences.search_tree import SearchLimits

MIN_SEQUENCE_LENGTH = 500  # in items; shorter sequences are searched quickly
_MAX_PATTERN_LENGTH = 5000
_MAX_SUBPATTERN_LENGTH = 64


def has_too_many_subpatterns(database: SequenceDatabase, item_count: int, limits: SearchLimits) -> bool:
    """Return whether over `limits.budget` subpatterns of a long frequent pattern are within `limits`."""
    max_length = min(limits.max_length, limits.max_events)
    if limits.has_max_gap or max_length > _MAX_SUBPATTERN_LENGTH:
        return False
    if min(item_count**max_length, math.comb(_MAX_PATTERN_LENGTH + max_length, max_length)) <= limits.budget:
        return False  # no pattern has enough subpatterns
    sequence_lengths = np.diff(database.roots[:, POSITION], append=database.entry_count)
    if np.count_nonzero(sequence_lengths >= MIN_SEQUENCE_LENGTH) < limits.min_count:
        return False
    return _count_subpatterns(database, item_count, max_length, limits) > limits.budget


@kernel
def _count_subpatterns(
    database: SequenceDatabase, item_count: int, max_length: int, limits: SearchLimits
) -> float:
    """Extend one frequent pattern greedily, and count its distinct subsequences of up to `max_length` items.

    Counting stops above `limits.budget`.
    """
    projection = create_projection(database, item_count)
    counters, pending = projection.counters, np.empty((database.entry_count, 4), np.int32)
    # The number of subsequences of each length: in total, and ending with the item at each position.
    totals, ending_counts = np.zeros(max_length + 1), np.zeros((_MAX_PATTERN_LENGTH + 1, max_length + 1))
    last_positions = np.zeros(item_count, np.int32)
    totals[0], total_count, count = 1, 0.0, len(database.roots)
    start, appends_events = int(np.int64(0)), bool(np.bool_(True))  # not literal types
    for length in range(_MAX_PATTERN_LENGTH):
        key_count = count_extensions(database, projection, count, length, appends_events)
        best_key, best_support = -1, limits.min_count - 1
        for key in projection.keys[:key_count]:  # of equally frequent extensions, the earliest
            if counters[key, SUPPORT] > best_support:
                best_key, best_support = key, counters[key, SUPPORT]
        if best_key < 0 or total_count > limits.budget:
            break
        stop = reserve_occurrences(database, counters, best_key, start)
        deliver_occurrences(database, projection, count, length, appends_events, pending)
        clear_counters(projection, key_count)
        load_occurrences(database, projection, pending, start, stop, length + 1)
        count, previous_position = stop, last_positions[best_key >> 1]
        last_positions[best_key >> 1] = length + 1
        for subpattern_length in range(max_length, 0, -1):
            ending_counts[length + 1, subpattern_length] = totals[subpattern_length - 1]
            new_count = totals[subpattern_length - 1] - ending_counts[previous_position, subpattern_length]
            totals[subpattern_length] += new_count
            total_count += new_count
    return total_count
