"""Deduplication of baskets: equal baskets become one basket with a weight."""

from typing import NamedTuple

import numpy as np

from armining.kernels.structures.hashing import find_distinct_sets
from armining.kernels.structures.sets import (
    Int64Array,
    SetArray,
    concatenate_sets,
    get_lengths,
    get_set_count,
    slice_sets,
    take_sets,
)

_MAX_SAMPLE_BASKETS = 16_384
MIN_BASKETS_TO_MERGE = 4096  # with fewer baskets, bitsets are too narrow for merging to save time
CHUNK_BASKETS = 1 << 20  # a multiple of 64


class WeightedBaskets(NamedTuple):
    """Basket `i` represents `weights[i]` equal baskets."""

    baskets: SetArray
    weights: Int64Array


def merge_duplicates(baskets: SetArray, weights: Int64Array | None = None) -> WeightedBaskets:
    """Return the distinct `baskets` in order of first occurrence, with summed `weights` (default 1)."""
    first_rows, inverse_indices = find_distinct_sets(baskets)
    return WeightedBaskets(
        take_sets(baskets, first_rows),
        np.bincount(inverse_indices, weights, len(first_rows)).astype(np.int64),
    )


def should_merge_duplicates(baskets: SetArray) -> bool:
    """Return whether merging removes over a third of the items in a prefix of `baskets`.

    The fraction removed from all baskets is expected to be higher.
    """
    if get_set_count(baskets) < MIN_BASKETS_TO_MERGE:
        return False
    sample = slice_sets(baskets, 0, min(get_set_count(baskets) // 4 + 1, _MAX_SAMPLE_BASKETS))
    return bool(3 * get_lengths(sample)[find_distinct_sets(sample)[0]].sum() < 2 * len(sample.items))


def split_weights(weighted: WeightedBaskets) -> tuple[SetArray, Int64Array]:
    """Split the weights of `weighted` into powers of two. Return the baskets and one log2 weight per 64.

    A basket of weight 5 occurs twice, with log2 weights 0 and 2. Empty baskets pad each weight to a multiple
    of 64 rows, so the weighted count of a bitset word is a popcount and a shift.
    """
    baskets, weights = weighted
    rows_by_bit = [
        np.flatnonzero(weights >> bit_index & 1) for bit_index in range(int(weights.max()).bit_length())
    ]
    row_counts = np.array([len(rows) for rows in rows_by_bit])
    offsets, items = take_sets(baskets, np.concatenate(rows_by_bit))
    padding_rows = np.repeat(np.cumsum(row_counts), -row_counts % 64)
    padded = SetArray(np.insert(offsets, padding_rows, offsets[padding_rows]), items)
    return padded, np.repeat(np.arange(len(rows_by_bit)), -(-row_counts // 64))


def expand_weights(baskets: SetArray, log2_weights: Int64Array) -> Int64Array:
    """Return the weight of each of `baskets`, given the `log2_weights` of `split_weights`."""
    return np.repeat(1 << log2_weights, 64)[: get_set_count(baskets)]


def merge_in_chunks(baskets: SetArray, log2_weights: Int64Array) -> tuple[SetArray, Int64Array]:
    """Merge duplicates among `baskets` in bounded memory, in the format of `split_weights`.

    `log2_weights` need not be ascending, in the input or in the output.
    """
    chunks = []
    for start in range(0, get_set_count(baskets), CHUNK_BASKETS):
        chunk = slice_sets(baskets, start, start + CHUNK_BASKETS)
        weights = expand_weights(chunk, log2_weights[start // 64 : (start + CHUNK_BASKETS) // 64])
        chunks.append(split_weights(merge_duplicates(chunk, weights)))
    merged = concatenate_sets([sets for sets, _ in chunks])
    log2_weights = np.concatenate([chunk_weights for _, chunk_weights in chunks])
    if len(chunks) > 1 and get_set_count(merged) <= CHUNK_BASKETS:
        return merge_in_chunks(merged, log2_weights)
    return merged, log2_weights
