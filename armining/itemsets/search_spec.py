"""The specification of an itemset search over item codes, its output, and the output's statistics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from armining.execution.dataset import CachedDataset
from armining.execution.tasks import TaskContext
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.pattern_types import ITEMSET_PATTERNS, PatternType, add_code_offset
from armining.kernels.search.contract import Constraints
from armining.kernels.search.output_buffer import BATCH_ITEMS
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Int64Array, Itemsets, SetArray
from armining.transactions.vocabulary import Vocabulary

_MIN_RECORD_ITEMS = 1_000_000


@dataclass(frozen=True)
class SearchSpec:
    """The itemsets to find. An itemset's *root* is its smallest code."""

    vocabulary: Vocabulary
    min_counts: Int64Array  # per group, before per-item minimums are applied
    searched_mask: BoolMask  # per code, whether itemsets may contain it
    root_mask: BoolMask  # per code, whether itemsets with this root are reported
    conflicts: SetArray  # per code, the codes that no itemset may contain with it
    max_length: int
    itemset_type: str  # all, closed or maximal
    algorithm: str
    max_itemsets: int  # per group
    stops_early: bool  # whether to stop once one group, or the sum over groups, exceeds `max_itemsets`
    needs_rootless_counts: bool = False  # whether rules need the count of each itemset without its root
    storage_ratio: float = 1.0  # as in `TransactionDataset`
    pattern_type: PatternType = ITEMSET_PATTERNS

    def build_constraints(self, group_index: int) -> Constraints:
        """Return the miner's constraints for the group `group_index`, with codes that start at 0."""
        start, stop = self.vocabulary.group_offsets[group_index : group_index + 2]
        return Constraints(
            min_counts=self.vocabulary.min_counts[start:stop],
            root_mask=self.root_mask[start:stop] & self.searched_mask[start:stop],
            conflicts=add_code_offset(sets.slice_sets(self.conflicts, start, stop), -start),
            max_length=min(self.max_length, max(int(stop - start), 1)),
        )

    def filter_frequent(self, itemsets: Itemsets) -> Itemsets:
        """Return the rows of `itemsets` that reach the minimum count of their root."""
        min_counts = self.vocabulary.min_counts[sets.get_first_items(itemsets.sets)]
        return sets.take_itemsets(itemsets, itemsets.counts >= min_counts)


class GroupLimitExceeded(NamedTuple):
    """Task metric: a group has more than `max_itemsets` itemsets."""

    group_index: int
    witness_length: int  # of a frequent itemset whose subsets alone exceed the limit, or 0


class TooManyCandidatesError(Exception):
    """A strategy exceeded its candidate limit. The result may still be small enough for another strategy."""


class _GroupStatistics(NamedTuple):
    """Task metric: the itemsets of each group that has any in the task."""

    group_indices: Int64Array
    itemset_counts: Int64Array
    max_lengths: Int64Array


@dataclass(frozen=True)
class SearchOutput:
    """The result of a `SearchSpec`."""

    itemsets: CachedDataset[Itemsets]  # with group statistics and any `GroupLimitExceeded` as metrics
    partition_count: int
    candidate_count: int | None = None  # None if there was no candidate phase
    manifest_fields: dict[str, Any] = field(default_factory=dict)
    auxiliary_counts: CachedDataset[Itemsets] | None = None  # counted in pass 1, for rule generation
    statistics: CachedDataset[ItemsetStatistics] | None = None  # of `itemsets`, if the search summed values

    @property
    def exceeded_groups(self) -> dict[int, int]:
        """The witness length of each group that exceeds `max_itemsets`, by group index."""
        return dict(sorted(self.itemsets.get_metrics(GroupLimitExceeded)))


def split_itemsets(itemsets: Itemsets) -> Iterator[Itemsets]:
    """Yield `itemsets` in batches of about `BATCH_ITEMS` items."""
    for start, stop in sets.iter_row_ranges(itemsets.sets, BATCH_ITEMS):
        yield Itemsets(sets.slice_sets(itemsets.sets, start, stop), itemsets.counts[start:stop])


def record_group_statistics[T](
    vocabulary: Vocabulary, task: TaskContext, records: Iterable[T], min_record_items: int = _MIN_RECORD_ITEMS
) -> Iterator[T | Itemsets]:
    """Report the per-group statistics of the `Itemsets` among `records`, as the last function of a search.

    `Itemsets` are concatenated into records of at least `min_record_items` items. Others are unchanged.
    """
    group_count = len(vocabulary.groups)
    itemset_counts, max_lengths = np.zeros((2, group_count), np.int64)
    for record in _coalesce_itemsets(records, min_record_items):
        if isinstance(record, Itemsets) and group_count == 1:
            itemset_counts += len(record.counts)
            max_lengths[0] = sets.get_lengths(record.sets).max(initial=max_lengths[0])
        elif isinstance(record, Itemsets):
            group_indices = vocabulary.get_itemset_groups(record.sets)
            itemset_counts += np.bincount(group_indices, minlength=group_count)
            np.maximum.at(max_lengths, group_indices, sets.get_lengths(record.sets))
        yield record
    observed = np.flatnonzero(itemset_counts)
    task.report_metric(_GroupStatistics(observed, itemset_counts[observed], max_lengths[observed]))


def aggregate_group_statistics(
    itemsets: CachedDataset[Itemsets], group_count: int
) -> tuple[Int64Array, Int64Array]:
    """Return each group's itemset count and maximum length, from `record_group_statistics` of `itemsets`."""
    itemset_counts, max_lengths = np.zeros((2, group_count), np.int64)
    for statistics in itemsets.get_metrics(_GroupStatistics):
        itemset_counts[statistics.group_indices] += statistics.itemset_counts
        np.maximum.at(max_lengths, statistics.group_indices, statistics.max_lengths)
    return itemset_counts, max_lengths


def _coalesce_itemsets[T](records: Iterable[T], min_record_items: int) -> Iterator[T | Itemsets]:
    """Concatenate the `Itemsets` among `records` into records of at least `min_record_items` items."""
    pending, item_count = list[Itemsets](), 0
    for record in records:
        if not isinstance(record, Itemsets):
            yield record
        elif len(record.counts):
            pending.append(record)
            item_count += len(record.sets.items)
        if item_count >= min_record_items:
            yield sets.concatenate_itemsets(pending)
            pending, item_count = [], 0
    if pending:
        yield sets.concatenate_itemsets(pending)
