"""The input of the miners: baskets that each count once, or as often as a weight."""

import numpy as np
from numpy.typing import NDArray

from armining.kernels.structures.deduplication import WeightedBaskets, merge_duplicates, split_weights
from armining.kernels.structures.sets import Int64Array, SetArray, get_set_count, take_sets

type Baskets = SetArray | WeightedBaskets
"""Weights are positive, and their sum is below 2**31."""


def attach_weights(rows: SetArray, weights: Int64Array | None) -> Baskets:
    """Return `rows` with `weights`, unless that is None."""
    return rows if weights is None else WeightedBaskets(rows, weights)


def get_rows(baskets: Baskets) -> SetArray:
    """Return the sets of `baskets`, without weights."""
    return baskets.baskets if isinstance(baskets, WeightedBaskets) else baskets


def get_weights(baskets: Baskets) -> Int64Array | None:
    """Return the weight of each row of `baskets`, or None if each counts once."""
    return baskets.weights if isinstance(baskets, WeightedBaskets) else None


def count_baskets(baskets: Baskets) -> int:
    """Return the sum of the weights of `baskets`."""
    return int(baskets.weights.sum()) if isinstance(baskets, WeightedBaskets) else get_set_count(baskets)


def take_weighted_rows(baskets: Baskets, rows: NDArray[np.integer]) -> Baskets:
    """Return the baskets at the indices `rows`."""
    weights = get_weights(baskets)
    return attach_weights(take_sets(get_rows(baskets), rows), None if weights is None else weights[rows])


def to_log2_weights(baskets: Baskets) -> tuple[SetArray, Int64Array]:
    """Return `baskets` in the format of `split_weights`: rows, and one log2 weight for every 64 of them."""
    if isinstance(baskets, WeightedBaskets) and len(baskets.weights):
        return split_weights(merge_duplicates(*baskets))
    rows = get_rows(baskets)
    return rows, np.zeros(get_set_count(rows) // 64 + 1, np.int64)
