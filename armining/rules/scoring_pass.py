"""Run a function over shards of the mined itemsets, and supply the support counts that it looks up.

The function reads counts from its task's `SupportCache`. Cache misses are fetched from other tasks, or
counted in the baskets, and the function runs again until nothing is missing. Usually all counts are
broadcast and include every subset, so one job suffices.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from armining import limits
from armining.errors import BudgetError, OptionError
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import assign_hash_partitions, partition_itemsets
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.task_limits import scale_limit
from armining.kernels.rules.support_lookup import SupportCache
from armining.kernels.search.output_buffer import BATCH_ITEMS
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import Int64Array, Itemsets, SetArray
from armining.rules.rule_filters import ScoringShard

type ShardFunction[T] = Callable[[TaskContext, ScoringShard], Iterable[T]]


class LookupItemsets(NamedTuple):
    """Itemsets that only supply counts, in a broadcast whose other records generate rules."""

    itemsets: Itemsets


class SupportRequest(NamedTuple):
    """Itemsets whose counts a shard lacks."""

    shard_index: int
    sets: SetArray


class SupportResponse(NamedTuple):
    """The counts for a `SupportRequest`."""

    shard_index: int
    itemsets: Itemsets


class _UncountedItemsets(NamedTuple):
    """Task metric: the number of requested itemsets whose count is not cached."""

    itemset_count: int


class _ShardMemoryExceeded(NamedTuple):
    """Task metric: the shard received more counts than fit task memory."""


class ScoringPass:
    """Maps functions over the shards of `mined`, and retains the auxiliary counts between calls."""

    def __init__(self, mined: MinedItemsets) -> None:
        counts = mined.auxiliary_counts
        self.auxiliary_counts = counts if counts is not None and counts.record_count else None
        self._mined, self._engine = mined, mined.itemsets.engine
        self._sources: CachedDataset[Any] = mined.itemsets if mined.statistics is None else mined.statistics
        self._lookup_itemsets: CachedDataset[LookupItemsets] | None = None
        self._auxiliary_itemset_count = 0
        self._shard_bytes = scale_limit(limits.MAX_SCORING_SHARD_BYTES, self._engine)
        self._shard_count = max(self._engine.core_count, -(-self._sources.size_bytes // self._shard_bytes))

    def map_shards[T](self, function: ShardFunction[T], prefetch: Iterable[type] = ()) -> CachedDataset[T]:
        """Return the records and metrics of `function` from the first round with no missing count."""
        responses: list[CachedDataset[SupportResponse]] = []
        round_index, prefetch = 0, [SupportRequest, *prefetch]
        while True:
            runner = _ShardRunner(function, self._mined.vocabulary.counts, round_index)
            can_broadcast = self._can_broadcast_counts()
            if can_broadcast:
                output = self._broadcast_counts(runner, prefetch)
            else:
                output = self._shuffle_counts(runner, responses).cache_records(prefetch)
            requests = output.select_types(SupportRequest)
            is_memory_exceeded = bool(output.get_metrics(_ShardMemoryExceeded))
            if is_memory_exceeded or not requests.record_count:
                while responses:
                    responses.pop().release_records()
            if is_memory_exceeded:
                self._shard_count *= 4
            elif not requests.record_count:
                return cast(CachedDataset[T], output)
            elif can_broadcast:
                self._count_unmatched(self._join_requests(requests))
            else:
                responses.append(self._fetch_counts(requests))
            output.release_records()
            round_index += 1

    def release_cache(self) -> None:
        """Release the intermediate datasets. `auxiliary_counts` stays cached."""
        if self._lookup_itemsets is not None:
            self._lookup_itemsets.release_records()

    def _can_broadcast_counts(self) -> bool:
        auxiliary_bytes = 0 if self.auxiliary_counts is None else self.auxiliary_counts.size_bytes
        max_bytes = scale_limit(limits.MAX_BROADCAST_COUNTS_BYTES, self._engine)
        return self._sources.size_bytes + auxiliary_bytes <= max_bytes

    def _broadcast_counts[T](
        self, runner: _ShardRunner[T], prefetch: Iterable[type]
    ) -> CachedDataset[T | SupportRequest]:
        """Run `runner` in tasks that each read all counts, and select their own shard of the itemsets."""
        records = self._sources
        if self.auxiliary_counts is not None:
            self.release_cache()
            lookups = self.auxiliary_counts.localize_if_small().map_records(LookupItemsets)
            self._lookup_itemsets = lookups.cache_records()
            records = records.union_with(self._lookup_itemsets)
        task_count = self._engine.core_count
        has_all_subsets = self.auxiliary_counts is None and self._mined.has_all_subsets
        run_all = partial(runner.run_broadcast_shard, 1, has_all_subsets)
        max_rule_bytes = limits.MAX_DRIVER_STAGE_BYTES // 3  # rules are usually larger than their itemsets
        if output := records.run_on_driver(run_all, max_rule_bytes // 2, max_rule_bytes):
            return output
        run_shard = partial(runner.run_broadcast_shard, task_count, has_all_subsets)
        return records.broadcast_records(task_count).map_partitions(run_shard).cache_records(prefetch)

    def _shuffle_counts[T](
        self, runner: _ShardRunner[T], responses: list[CachedDataset[SupportResponse]]
    ) -> Dataset[T | SupportRequest]:
        """Run `runner` in tasks that each receive one shard of the itemsets, and its `responses`."""
        records = self._sources
        for response in responses:
            records = records.union_with(response)
        routed = records.map_partitions(partial(_route_to_shards, self._shard_count))
        run_shard = partial(
            runner.run_shuffled_shard, scale_limit(limits.MAX_SHARD_COUNTS_BYTES, self._engine)
        )
        return routed.shuffle_records(self._shard_count).map_partitions(run_shard)

    def _join_requests(self, records: CachedDataset[Any]) -> CachedDataset[SupportResponse | SetArray]:
        """Join the `SupportRequest`s in `records` with its `Itemsets`. Misses become `SetArray`s."""
        task_count = max(self._engine.core_count, records.size_bytes // (8 * self._shard_bytes))
        route_records = partial(_route_by_itemset, task_count)
        partitioned = records.localize_if_small(
            lambda large: large.map_partitions(route_records).shuffle_records(task_count),
            max_bytes=limits.MAX_DRIVER_BYTES // 8,
        )
        return partitioned.map_partitions(_match_requests).cache_records()

    def _fetch_counts(self, requests: CachedDataset[SupportRequest]) -> CachedDataset[SupportResponse]:
        """Return the responses to `requests`, after counting the itemsets whose counts are not cached."""
        while True:
            records = requests.union_with(self._mined.itemsets)
            if self.auxiliary_counts is not None:
                records = records.union_with(self.auxiliary_counts)
            joined = self._join_requests(records)
            if not joined.select_types(SetArray).record_count:
                return joined.select_types(SupportResponse)
            self._count_unmatched(joined)

    def _count_unmatched(self, joined: CachedDataset[SupportResponse | SetArray]) -> None:
        """Count the unmatched itemsets of `joined`, add them to `auxiliary_counts`, and release `joined`."""
        if self._mined.support_counter is None:
            raise OptionError(
                "These rule options need support counts that the model does not contain. "
                "Mine the data again with them, or use options at least as restrictive as the model's own."
            )
        for metric in joined.get_metrics(_UncountedItemsets):
            self._auxiliary_itemset_count += metric.itemset_count
        if self._auxiliary_itemset_count > limits.MAX_AUXILIARY_COUNTS:
            raise _create_budget_error(f"over {limits.MAX_AUXILIARY_COUNTS:,} additional itemsets, the limit")
        counted = self._mined.support_counter(joined.select_types(SetArray))
        joined.release_records()
        previous = self.auxiliary_counts
        self.auxiliary_counts = counted if previous is None else previous.union_with(counted)


@dataclass(frozen=True)
class _ShardRunner[T]:
    """The task side of one round: builds a `ScoringShard`, and runs `function` on it."""

    function: ShardFunction[T]
    item_counts: Int64Array
    round_index: int

    def run_broadcast_shard(
        self,
        shard_count: int,
        has_all_subsets: bool,
        task: TaskContext,
        records: Iterator[Itemsets | ItemsetStatistics | LookupItemsets],
    ) -> Iterator[T | SupportRequest]:
        """Index all `records`, and run on the `Itemsets` that hash to `task`, of `shard_count` tasks."""
        sources, lookups = [], []
        for record in records:
            if isinstance(record, LookupItemsets):
                lookups.append(record.itemsets)
            else:
                source = ItemsetStatistics.from_record(record)
                lookups.append(source.itemsets)
                shard_indices = assign_hash_partitions(hashing.hash_sets(source.itemsets.sets), shard_count)
                sources.append(source.take_rows(shard_indices == task.index))
        return self._run_function(task, sources, lookups, has_all_subsets)

    def run_shuffled_shard(
        self, max_bytes: int, task: TaskContext, records: Iterator[Itemsets | ItemsetStatistics]
    ) -> Iterable[T | SupportRequest]:
        """Run on the `ItemsetStatistics` of `records`, unless the other counts exceed `max_bytes`."""
        sources, lookups, lookup_bytes = [], [], 0
        for record in records:
            if isinstance(record, ItemsetStatistics):
                sources.append(record)
            else:
                lookup_bytes += record.sets.items.nbytes + 3 * record.counts.nbytes
                if lookup_bytes <= max_bytes:
                    lookups.append(record)
        if lookup_bytes <= max_bytes:
            lookups += [source.itemsets for source in sources]
            return self._run_function(task, sources, lookups, has_all_subsets=False)
        if sum(len(source.itemsets.counts) for source in sources) <= 1:
            raise _create_budget_error("more subsets of one itemset than fit task memory")
        task.report_metric(_ShardMemoryExceeded())
        return ()

    def _run_function(
        self,
        task: TaskContext,
        sources: list[ItemsetStatistics],
        lookups: list[Itemsets],
        has_all_subsets: bool,
    ) -> Iterator[T | SupportRequest]:
        """Yield the records of `function` until its first cache miss, then requests for all its misses."""
        statistics = ItemsetStatistics.concatenate_batches(sources)
        if not len(statistics.itemsets.counts):
            return
        lookups.append(Itemsets(sets.create_singletons(np.arange(len(self.item_counts))), self.item_counts))
        support_cache = SupportCache(lookups, has_all_subsets)
        sources.clear()  # both lists belong to this task; clearing them frees the copied batches
        lookups.clear()
        for record in self.function(task, ScoringShard(statistics, support_cache, self.round_index)):
            if not support_cache.has_misses:
                yield record
        if support_cache.has_misses:
            for batch in _split_sets(support_cache.collect_missing()):
                yield SupportRequest(task.index, batch)


def _create_budget_error(description: str) -> BudgetError:
    return BudgetError(
        f"The rules need the support counts of {description}. Set max_consequent or max_length, "
        "raise min_confidence or min_support, or use rules=False."
    )


def _split_sets(itemsets: SetArray) -> Iterator[SetArray]:
    return (sets.slice_sets(itemsets, *rows) for rows in sets.iter_row_ranges(itemsets, BATCH_ITEMS))


def _route_to_shards(
    shard_count: int, _: TaskContext, records: Iterator[Itemsets | ItemsetStatistics | SupportResponse]
) -> Iterator[Routed[Itemsets | ItemsetStatistics]]:
    """Send each mined itemset to the shard of its hash, and each response to the shard that requested it."""
    for record in records:
        if isinstance(record, SupportResponse):
            yield Routed(record.shard_index, record.itemsets)
        else:
            source = ItemsetStatistics.from_record(record)
            for shard_index, rows in partition_itemsets(source.itemsets.sets, shard_count):
                yield Routed(shard_index, source.take_rows(rows))


def _route_by_itemset(
    task_count: int, _: TaskContext, records: Iterator[Itemsets | SupportRequest]
) -> Iterator[Routed[Itemsets | SupportRequest]]:
    """Send the count of an itemset, and all requests for it, to the task of its hash."""
    for record in records:
        for task_index, rows in partition_itemsets(record.sets, task_count):
            if isinstance(record, SupportRequest):
                yield Routed(task_index, record._replace(sets=sets.take_sets(record.sets, rows)))
            else:
                yield Routed(task_index, sets.take_itemsets(record, rows))


def _match_requests(
    task: TaskContext, records: Iterator[Itemsets | SupportRequest]
) -> Iterator[SupportResponse | SetArray]:
    """Yield a response for the requested itemsets whose count is in `records`, then the distinct others."""
    batches = list(records)
    counted = sets.concatenate_itemsets([batch for batch in batches if isinstance(batch, Itemsets)])
    index, missing = hashing.build_set_index(counted.sets)[0], []
    for request in (batch for batch in batches if isinstance(batch, SupportRequest)):
        rows = hashing.find_rows(index, request.sets)
        missing.append(sets.take_sets(request.sets, rows < 0))
        if (rows >= 0).any():
            yield SupportResponse(request.shard_index, sets.take_itemsets(counted, rows[rows >= 0]))
    uncounted = sets.concatenate_sets(missing)
    uncounted = sets.take_sets(uncounted, hashing.find_distinct_sets(uncounted)[0])
    task.report_metric(_UncountedItemsets(sets.get_set_count(uncounted)))
    yield from _split_sets(uncounted)
