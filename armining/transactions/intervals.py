"""The intervals of one numeric column: their edges, their names and their merges."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal, Inexact, localcontext
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining.kernels.structures.sets import Int64Array
from armining.transactions.exact_numbers import INFINITY, ExactNumbers, find_slot, format_decimal

_EXACT_PRECISION = 2_100  # enough digits to add any two numbers without rounding


class SlotHistogram(NamedTuple):
    """A column's row counts at some points and in the gaps between them. The outer points are infinite."""

    points: ExactNumbers
    slot_counts: Int64Array  # indexed as by `ExactNumbers.find_slots`

    def get_slot_values(self, slots: Int64Array) -> tuple[Decimal, ...]:
        """Return the point of each of the odd `slots`."""
        return tuple(self.points.take_rows(slots // 2).to_decimals())


class _BinLayout(NamedTuple):
    """Bins as ranges of slots, which are the `points` and the gaps between them."""

    points: list[Decimal]  # the edges and the singleton values, ascending
    slot_bins: Int64Array  # for each slot, its bin
    slot_ranges: list[tuple[int, int]]  # for each bin, its first and last slot


@dataclass(frozen=True)
class Intervals:
    """A partition of the numbers into ascending bins. A bin is an interval or a singleton value.

    Each edge starts a bin, except that the last of several edges ends one.
    """

    edges: tuple[Decimal, ...] = ()  # if empty, every value is its own item
    singleton_values: tuple[Decimal, ...] = ()  # values that are their own items
    # False only in a saved model with no key `split`. Its intervals span the singleton values but do not
    # contain them, and the singleton bins come last.
    splits_at_singletons: bool = True

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """Restore the intervals from `saved`, the result of `to_saved`."""
        edges, singleton_values = (tuple(map(Decimal, saved[key])) for key in ("edges", "alone"))
        return cls(edges, singleton_values, saved.get("split", not singleton_values))

    def to_saved(self) -> dict[str, Any]:
        """Return the column's entry in the manifest. It has `split` only where that changes a name."""
        saved: dict[str, Any] = {
            "edges": [*map(format_decimal, self.edges)],
            "alone": [*map(format_decimal, self.singleton_values)],
        }
        return saved | {"split": True} if self.singleton_values and self.splits_at_singletons else saved

    @property
    def bin_count(self) -> int:
        return len(self._layout.slot_ranges)

    def assign_bins(self, numbers: ExactNumbers) -> Int64Array:
        """Return the bin index of each of `numbers`."""
        return self._layout.slot_bins[numbers.find_slots(self._layout.points)]

    def format_bin_names(self, numbers: ExactNumbers) -> tuple[pa.Array, NDArray[np.integer]]:
        """Return the names of the bins that `numbers` occupy, and each number's index into those names."""
        if not self.edges:
            return numbers.format_numbers()
        bins = self.assign_bins(numbers)
        is_used = np.bincount(bins, minlength=self.bin_count) > 0
        return pa.array(self._bin_names).filter(is_used), (np.cumsum(is_used) - 1)[bins]

    def format_bin_name(self, number: Decimal) -> str:
        """Return the name of the bin of one `number`."""
        if not self.edges:
            return format_decimal(number)
        return self._bin_names[int(self._layout.slot_bins[find_slot(number, self._layout.points)])]

    def format_interval(self, first_bin: int, last_bin: int) -> str:
        """Return the name of the union of the bins from `first_bin` to `last_bin`, inclusive."""
        points, _, slot_ranges = self._layout
        first_slot, last_slot = slot_ranges[first_bin][0], slot_ranges[last_bin][1]
        low = format_decimal(points[(first_slot - 1) // 2] if first_slot else -INFINITY)
        high = format_decimal(points[last_slot // 2] if last_slot // 2 < len(points) else INFINITY)
        if first_slot == last_slot and first_slot % 2:
            return low
        return f"{'[' if first_slot % 2 else '('}{low},{high}{']' if last_slot % 2 else ')'}"

    def iter_merged_intervals(
        self, bin_counts: Int64Array, basket_count: int, max_support: float
    ) -> Iterator[tuple[str, list[str]]]:
        """Yield the name of each union of adjacent bins with at most `max_support`, and its children's.

        `bin_counts` has each bin's rows, of `basket_count`. A union neither starts nor ends with an empty
        bin that is open below or unbounded: it would have the same rows as a shorter one.
        """
        points, _, slot_ranges = self._layout
        endpoints = [
            index
            for index, (first_slot, last_slot) in enumerate(slot_ranges)
            if bin_counts[index] or (first_slot % 2 and last_slot < 2 * len(points))
        ]
        row_offsets = np.concatenate([[0], np.cumsum(bin_counts)]).tolist()
        for start, first_bin in enumerate(endpoints):
            for end in range(start + 1, len(endpoints)):
                last_bin = endpoints[end]
                if (row_offsets[last_bin + 1] - row_offsets[first_bin]) / basket_count > max_support:
                    break
                children = [(first_bin, endpoints[end - 1]), (endpoints[start + 1], last_bin)]
                if end == start + 1:  # new rows may fall in the empty bins between the two
                    children += [(index, index) for index in range(first_bin + 1, last_bin)]
                child_names = [self.format_interval(*child) for child in children]
                yield self.format_interval(first_bin, last_bin), child_names

    @cached_property
    def _layout(self) -> _BinLayout:
        points = sorted({*self.edges, *self.singleton_values})
        slots_by_point = {point: 2 * index + 1 for index, point in enumerate(points)}
        singleton_slots = np.array([slots_by_point[value] for value in self.singleton_values], np.int64)
        edge_slots = np.array([slots_by_point[edge] for edge in self.edges], np.int64)
        if len(edge_slots) > 1:
            edge_slots[-1] += 1  # the last edge belongs to the interval below it
        starts_bin = np.zeros(2 * len(points) + 1, bool)
        starts_bin[0] = starts_bin[edge_slots] = True
        if self.splits_at_singletons:
            starts_bin[singleton_slots] = starts_bin[singleton_slots + 1] = True
        slot_bins, first_slots = np.cumsum(starts_bin) - 1, np.flatnonzero(starts_bin)
        last_slots = np.append(first_slots[1:], len(starts_bin)) - 1
        slot_ranges = list(zip(first_slots.tolist(), last_slots.tolist(), strict=True))
        if not self.splits_at_singletons:
            slot_bins[singleton_slots] = len(slot_ranges) + np.arange(len(singleton_slots))
            slot_ranges += [(slot, slot) for slot in singleton_slots.tolist()]
        return _BinLayout(points, slot_bins, slot_ranges)

    @cached_property
    def _bin_names(self) -> list[str]:
        return [self.format_interval(index, index) for index in range(self.bin_count)]


def fit_intervals(histogram: SlotHistogram, bins: int, binning: str) -> Intervals | None:
    """Return the intervals for the options `bins` and `binning`, or None if `histogram` is too coarse."""
    slot_counts = histogram.slot_counts
    if (find_rank_slots(slot_counts, compute_required_ranks(slot_counts, bins, binning)) % 2 == 0).any():
        return None
    if np.count_nonzero(slot_counts) <= bins:
        return Intervals()
    if binning == "width":
        bound_slots = np.unique(find_rank_slots(slot_counts, _find_finite_rank_bounds(slot_counts)))
        return Intervals(_compute_equal_width_edges(histogram.get_slot_values(bound_slots), bins))
    edge_slots = np.unique(find_rank_slots(slot_counts, _compute_edge_ranks(slot_counts, bins)))
    singleton_slots = _find_singleton_slots(slot_counts, bins)
    return Intervals(histogram.get_slot_values(edge_slots), histogram.get_slot_values(singleton_slots))


def compute_required_ranks(slot_counts: Int64Array, bins: int, binning: str) -> Int64Array:
    """Return the ranks whose values determine the intervals, as far as `slot_counts` shows."""
    if np.count_nonzero(slot_counts) <= bins:
        return np.cumsum(slot_counts)[slot_counts > 0]
    if binning == "width":
        return _find_finite_rank_bounds(slot_counts)
    # Every singleton value is among the quantiles of all rows.
    quantile_ranks = _compute_quantile_ranks(int(slot_counts.sum()), bins)
    return np.union1d(quantile_ranks, _compute_edge_ranks(slot_counts, bins))


def find_rank_slots(slot_counts: Int64Array, ranks: Int64Array) -> Int64Array:
    """Return the slot of the row at each of `ranks`. The smallest value has rank 1."""
    return np.searchsorted(np.cumsum(slot_counts), ranks)


def _find_finite_rank_bounds(slot_counts: Int64Array) -> Int64Array:
    """Return the ranks of the smallest and the largest finite value, or none if no value is finite."""
    min_rank, max_rank = slot_counts[:2].sum() + 1, slot_counts[:-2].sum()
    return np.array([min_rank, max_rank] if min_rank <= max_rank else [], np.int64)


def _compute_quantile_ranks(row_count: int, bins: int) -> Int64Array:
    """Return rank 1, and the ranks ceil(j * row_count / bins) for j from 1 to `bins`."""
    return np.maximum(1, -(-np.arange(bins + 1) * row_count // bins))


def _find_singleton_slots(slot_counts: Int64Array, bins: int) -> Int64Array:
    """Return the slots of the points that have at least 1 / `bins` of the rows."""
    return 2 * np.flatnonzero(slot_counts[1::2] >= -(-slot_counts.sum() // bins)) + 1


def _compute_edge_ranks(slot_counts: Int64Array, bins: int) -> Int64Array:
    """Return the quantiles of the rows that have no singleton value, as ranks among all rows."""
    remaining_counts = slot_counts.copy()
    remaining_counts[_find_singleton_slots(slot_counts, bins)] = 0
    ranks = _compute_quantile_ranks(int(remaining_counts.sum()), bins)
    skipped_counts: Int64Array = np.cumsum(slot_counts - remaining_counts)
    return ranks + skipped_counts[find_rank_slots(remaining_counts, ranks)]


def _compute_equal_width_edges(bounds: tuple[Decimal, ...], bins: int) -> tuple[Decimal, ...]:
    """Return the edges of `bins` equal steps between `bounds`.

    A non-terminating decimal is rounded up, to six digits of the step and at least two decimal places.
    """
    if len(bounds) < 2:
        return bounds
    low, high = bounds
    edges = []
    for index in range(bins + 1):
        with localcontext(Context(prec=_EXACT_PRECISION)) as context:
            edge = low + (high - low) * index / bins
            if context.flags[Inexact]:
                exponent = min(((high - low) / bins).adjusted() - 5, -2)
                edge = edge.quantize(Decimal(1).scaleb(exponent), ROUND_CEILING)
        edges.append(edge)
    return tuple(edges)
