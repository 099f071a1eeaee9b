"""Conversions of sequential patterns, which are sets of tokens: `event index * len(vocabulary) + code`."""

import numpy as np
import pyarrow as pa

from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Int64Array, SetArray
from armining.transactions.vocabulary import Vocabulary


def select_tokens(patterns: SetArray, token_mask: BoolMask) -> SetArray:
    """Return `patterns` with only the tokens in `token_mask`."""
    offsets = np.concatenate([[0], np.cumsum(token_mask)])[patterns.offsets]
    return SetArray(offsets, patterns.items[token_mask])


def count_events(patterns: SetArray, vocabulary: Vocabulary) -> Int64Array:
    """Return the number of events in each of the non-empty `patterns`."""
    return patterns.items[patterns.offsets[1:] - 1].astype(np.int64) // max(len(vocabulary), 1) + 1


def split_last_events(patterns: SetArray, vocabulary: Vocabulary) -> tuple[SetArray, SetArray]:
    """Return `patterns` without their last events, and those events as sets of codes."""
    last_starts = (count_events(patterns, vocabulary) - 1) * len(vocabulary)
    codes = patterns.items - np.repeat(last_starts.astype(np.int32), sets.get_lengths(patterns))
    return select_tokens(patterns, codes < 0), select_tokens(SetArray(patterns.offsets, codes), codes >= 0)


def decode_patterns(patterns: SetArray, vocabulary: Vocabulary) -> list[pa.Array]:
    """Return `patterns` as lists of lists of ascending items and, if there are labels, of labels."""
    event_indices, codes = np.divmod(patterns.items, np.int32(max(len(vocabulary), 1)))
    is_event_start = np.diff(event_indices, prepend=-1) != 0
    is_event_start[patterns.offsets[:-1]] = True
    events = SetArray(np.append(np.flatnonzero(is_event_start), len(codes)), codes)
    offsets = pa.array(np.concatenate([[0], np.cumsum(count_events(patterns, vocabulary))]), pa.int32())
    return [pa.ListArray.from_arrays(offsets, lists) for lists in vocabulary.decode_itemsets(events)]


def encode_patterns(lists: pa.Array, groups: pa.Array | None, vocabulary: Vocabulary) -> SetArray:
    """Return `lists` of events, each in its row of `groups`, as tokens. It reverses `decode_patterns`."""
    event_counts = lists.value_lengths().to_numpy()
    rows = np.repeat(np.arange(len(lists)), event_counts)
    event_groups = None if groups is None else groups.cast(vocabulary.groups.type).take(rows)
    events = vocabulary.encode_itemsets(lists.flatten(), event_groups)
    first_events = np.concatenate([[0], np.cumsum(event_counts)])
    event_starts = (np.arange(len(rows)) - first_events[rows]) * len(vocabulary)
    tokens = events.items + np.repeat(event_starts.astype(np.int32), sets.get_lengths(events))
    return SetArray(events.offsets[first_events], tokens)
