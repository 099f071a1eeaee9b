"""Exact distributed quantiles by iterative sampling (after Floyd and Rivest, 1975).

In each round, tasks count their rows at some points and in the gaps between those, and sample some of the
gaps. The sample estimates the edges, so the next round samples only narrow gaps around them. Once all values
in those gaps fit in a sample, the edges are exact. Sampling affects the number of rounds, but never an edge.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from armining.kernels.structures.sets import BoolMask, Int64Array
from armining.transactions import arrays
from armining.transactions.exact_numbers import INFINITY, ExactNumbers
from armining.transactions.intervals import (
    Intervals,
    SlotHistogram,
    compute_required_ranks,
    find_rank_slots,
    fit_intervals,
)
from armining.transactions.table_layout import EncodedColumn


class WeightedSample(NamedTuple):
    """Numbers sorted by their doubles, each weighted by the number of rows that it represents."""

    numbers: ExactNumbers
    weights: Int64Array
    variance: float = 0  # an upper bound on the variance of an estimated rank; 0 if the sample is complete

    @classmethod
    def from_numbers(cls, numbers: ExactNumbers, weights: Int64Array | None) -> WeightedSample:
        """Return a complete sample. If `weights` is None, `numbers` have no texts and one row each."""
        if weights is None:
            doubles, counts = np.unique(numbers.doubles, return_counts=True)
            return cls(ExactNumbers.from_doubles(doubles), counts)
        order = np.argsort(numbers.doubles)
        return cls(numbers.take_rows(order), weights[order])

    @classmethod
    def merge_samples(cls, samples: Sequence[WeightedSample]) -> WeightedSample:
        """Merge `samples` into one whose numbers are distinct and in exact ascending order."""
        numbers, codes = ExactNumbers.concatenate_arrays(
            [sample.numbers for sample in samples]
        ).factorize_sorted()
        weights = np.bincount(codes, np.concatenate([sample.weights for sample in samples]))
        return cls(numbers, weights.astype(np.int64), sum(sample.variance for sample in samples))

    def reduce_size(self, max_size: int) -> WeightedSample:
        """Keep `max_size` numbers at equal steps of rank. A pseudorandom offset keeps merges unbiased."""
        if len(self.weights) <= max_size:
            return self
        cumulative_weights = np.cumsum(self.weights)
        step = cumulative_weights[-1] / max_size
        start = arrays.compute_checksum([self.numbers.doubles[:64], cumulative_weights[-64:]]) / 2**32
        selected = np.searchsorted(cumulative_weights[:-1], (np.arange(max_size) + start) * step)
        weights = np.diff(np.linspace(0, cumulative_weights[-1], max_size + 1).round()).astype(np.int64)
        return WeightedSample(self.numbers.take_rows(selected), weights, self.variance + step**2)


class HistogramSample(NamedTuple):
    """The result of a `QuantileQuery` on some rows of a column."""

    slot_counts: Int64Array  # for each slot
    sample: WeightedSample  # of the gaps in `sampled_slot_mask`

    @classmethod
    def merge_samples(cls, samples: Sequence[HistogramSample]) -> HistogramSample:
        return cls(
            np.sum([sample.slot_counts for sample in samples], axis=0),
            WeightedSample.merge_samples([sample.sample for sample in samples]),
        )

    def reduce_size(self, max_size: int) -> HistogramSample:
        return HistogramSample(self.slot_counts, self.sample.reduce_size(max_size))


class QuantileQuery(NamedTuple):
    """The points to count and the gaps to sample in one round."""

    points: list[Decimal]  # ascending, with infinite ends
    sampled_slot_mask: BoolMask  # indexed as by `ExactNumbers.find_slots`

    @classmethod
    def create_initial(cls) -> QuantileQuery:
        """Return the query that samples all finite values."""
        return cls([-INFINITY, INFINITY], np.arange(5) == 2)

    def sample_column(self, max_size: int, column: EncodedColumn) -> HistogramSample:
        """Count the rows of `column` in each slot, and sample at most `max_size` of its values."""
        numbers, weights = column.extract_weighted_numbers()
        slots = numbers.find_slots(self.points)
        sampled_indices = np.flatnonzero(self.sampled_slot_mask[slots])
        counts = np.bincount(slots, weights, len(self.sampled_slot_mask)).astype(np.int64)
        sample = WeightedSample.from_numbers(
            numbers.take_rows(sampled_indices), None if weights is None else weights[sampled_indices]
        )
        return HistogramSample(counts, sample.reduce_size(max_size))

    def advance_search(self, observed: HistogramSample, bins: int, binning: str) -> Intervals | QuantileQuery:
        """Return the intervals if `observed`, the result on all rows, determines them; else a new query."""
        exact = SlotHistogram(ExactNumbers.from_decimals(self.points), observed.slot_counts)
        estimated, query_points = self._estimate_histogram(exact, observed.sample)
        intervals = fit_intervals(exact if observed.sample.variance else estimated, bins, binning)
        if intervals is not None:
            return intervals
        ranks = np.union1d(
            *(
                compute_required_ranks(histogram.slot_counts, bins, binning)
                for histogram in (exact, estimated)
            )
        )
        slots = find_rank_slots(exact.slot_counts, ranks)
        ranks, gaps = ranks[slots % 2 == 0], slots[slots % 2 == 0] // 2
        # For each rank that is in a gap, the points of `estimated` that very likely bracket its value.
        margin = int(np.ceil(3 * observed.sample.variance**0.5))
        lower_bounds = ((find_rank_slots(estimated.slot_counts, ranks - margin) - 1) // 2).clip(
            query_points[gaps - 1], query_points[gaps]
        )
        upper_bounds = (find_rank_slots(estimated.slot_counts, ranks + margin) // 2).clip(
            query_points[gaps - 1], query_points[gaps]
        )
        # Extra points prove that there are more values than bins, and guarantee progress in every round.
        sample_points = np.delete(np.arange(len(estimated.points.doubles)), query_points)
        extra_points = sample_points[:: max(len(sample_points) // (bins + 1), 1)]
        next_points = np.unique(np.concatenate([query_points, lower_bounds, upper_bounds, extra_points]))
        is_sampled = np.zeros(2 * len(next_points) + 1, bool)
        is_sampled[:-1:2] = np.searchsorted(np.sort(lower_bounds), next_points) > np.searchsorted(
            np.sort(upper_bounds), next_points
        )
        return QuantileQuery(estimated.points.take_rows(next_points).to_decimals(), is_sampled)

    def _estimate_histogram(
        self, exact: SlotHistogram, sample: WeightedSample
    ) -> tuple[SlotHistogram, Int64Array]:
        """Add the values of `sample` to `exact` as points. Also return the indices of the query's points."""
        slots = np.concatenate([2 * np.arange(len(self.points)) + 1, sample.numbers.find_slots(self.points)])
        order = np.argsort(slots, kind="stable")
        query_points = np.flatnonzero(order < len(self.points))
        counts = np.zeros(2 * len(order) + 1, np.int64)
        counts[1::2] = np.concatenate([exact.slot_counts[1::2], sample.weights])[order]
        counts[2 * query_points] = np.where(self.sampled_slot_mask, 0, exact.slot_counts)[:-1:2]
        return SlotHistogram(
            ExactNumbers.concatenate_arrays([exact.points, sample.numbers]).take_rows(order), counts
        ), query_points
