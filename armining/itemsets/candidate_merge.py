"""Between the passes of SON: merge the local candidates, and prune them by a support upper bound."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from armining.execution.dataset import CachedDataset
from armining.execution.tasks import TaskContext
from armining.itemsets.itemset_shuffle import shuffle_by_itemset
from armining.itemsets.local_mining import LocalCandidates, PartitionBasketCount
from armining.itemsets.partition_plan import PartitionPlan
from armining.itemsets.search_spec import SearchSpec, record_group_statistics
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import Int64Array, Itemsets, SetArray


class MergedCandidates(NamedTuple):
    """The candidates that may be frequent."""

    frequent: CachedDataset[Itemsets]  # the sum of their local counts is their support count
    uncounted: CachedDataset[SetArray]  # some partition did not report them
    candidate_count: int  # distinct candidates, including the pruned ones


class _DistinctCandidateCount(NamedTuple):
    """Task metric: the number of distinct candidates that the task merged."""

    candidate_count: int


def merge_candidates(
    candidates: CachedDataset[LocalCandidates], search: SearchSpec, plan: PartitionPlan
) -> MergedCandidates:
    """Sum the local counts of `candidates`, and drop those whose upper bound is below the minimum count."""
    bounds = _compute_unreported_bounds(candidates.get_metrics(PartitionBasketCount), search, plan)
    merged = (
        candidates.localize_if_small(lambda large: shuffle_by_itemset(large, large.size_bytes))
        .map_partitions(partial(_merge_and_prune, search, bounds))
        .map_partitions(partial(record_group_statistics, search.vocabulary))
        .cache_records()
    )
    candidate_count = sum(metric.candidate_count for metric in merged.get_metrics(_DistinctCandidateCount))
    return MergedCandidates(merged.select_types(Itemsets), merged.select_types(SetArray), candidate_count)


def _compute_unreported_bounds(
    partition_sizes: list[PartitionBasketCount], search: SearchSpec, plan: PartitionPlan
) -> Int64Array:
    """Return, for each root, the highest support count of an itemset that no partition reports."""
    vocabulary = search.vocabulary
    bounds = np.zeros(len(vocabulary), np.int64)
    for group_index, basket_count in partition_sizes:
        codes = slice(*vocabulary.group_offsets[group_index : group_index + 2])
        local_min_counts = plan.compute_local_min_counts(
            group_index,
            vocabulary.min_counts[codes],
            basket_count,
            int(vocabulary.basket_counts[group_index]),
        )
        bounds[codes] += local_min_counts - 1
    return bounds


def _merge_and_prune(
    search: SearchSpec, unreported_bounds: Int64Array, task: TaskContext, records: Iterator[LocalCandidates]
) -> Iterator[Itemsets | SetArray]:
    """Yield the frequent `Itemsets` whose count is complete, and a `SetArray` of those that need pass 2."""
    batches = list(records)
    if not batches:
        return
    local_sets = sets.concatenate_sets([batch.sets for batch in batches])
    first_rows, inverse = hashing.find_distinct_sets(local_sets)
    candidates = sets.take_sets(local_sets, first_rows)
    counts, excess_counts = (
        np.bincount(inverse, np.concatenate(column), len(first_rows)).astype(np.int64)  # exact below 2**53
        for column in ([batch.counts for batch in batches], [batch.excess_counts for batch in batches])
    )
    roots = sets.get_first_items(candidates)
    upper_bounds = excess_counts + unreported_bounds[roots]
    may_be_frequent = upper_bounds >= search.vocabulary.min_counts[roots]
    task.report_metric(_DistinctCandidateCount(len(first_rows)))
    yield sets.take_itemsets(Itemsets(candidates, counts), may_be_frequent & (upper_bounds == counts))
    if (needs_count := may_be_frequent & (upper_bounds > counts)).any():
        yield sets.take_sets(candidates, needs_count)
