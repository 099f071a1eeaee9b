"""A test of whether item frequencies are equal in all blocks, as they are if baskets are in random order."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from armining.execution.partitioning import assign_hash_partitions
from armining.kernels.structures.sets import Float64Array, Int64Array

_BIN_COUNT = 256
_TOLERANCE = 0.01  # the relative deviation of frequencies between blocks that is allowed beyond chance


class BlockVariance(NamedTuple):
    """Sums over blocks for an analysis of variance. Items are assigned to bins by their hash."""

    block_count: int = 0
    basket_count: int = 0
    bin_counts: Float64Array = np.zeros(_BIN_COUNT)
    normalized_squares: Float64Array = np.zeros(_BIN_COUNT)  # the sum of bin_counts**2 / basket_count

    @classmethod
    def from_block(cls, basket_count: int, item_hashes: NDArray[np.uint64], item_counts: Int64Array) -> Self:
        """Summarize a block of `basket_count` baskets, given the hash and the count of each item."""
        if not basket_count:
            return cls()
        bins = assign_hash_partitions(item_hashes, _BIN_COUNT)
        bin_counts = np.bincount(bins, item_counts, _BIN_COUNT).astype(float)
        # The baskets count as one more item, which keeps the tolerance from vanishing on sparse data.
        bin_counts[0] += basket_count
        return cls(1, basket_count, bin_counts, bin_counts**2 / basket_count)

    @classmethod
    def merge_statistics(cls, statistics: Iterable[Self]) -> Self:
        """Return the field-wise sum of `statistics`."""
        sums: list[Any] = [sum(field) for field in zip(cls(), *statistics, strict=True)]
        return cls(*sums)

    @property
    def is_homogeneous(self) -> bool:
        """Whether the variance between blocks is within `_TOLERANCE` of that of random sampling."""
        frequencies = self.bin_counts / max(self.basket_count, 1)
        observed_variance = (self.normalized_squares - self.bin_counts * frequencies).sum()
        expected_variance = max(self.block_count - 1, 0) * frequencies.sum()
        return bool(observed_variance - expected_variance <= _TOLERANCE**2 * self.bin_counts @ frequencies)
