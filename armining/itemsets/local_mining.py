"""Pass 1 of SON: mine each partition independently."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from armining import limits
from armining.execution.dataset import CachedDataset
from armining.execution.tasks import TaskContext
from armining.itemsets.basket_shuffle import (
    ShuffleBlock,
    assign_root_partitions,
    recode_block,
    shuffle_baskets,
)
from armining.itemsets.partition_assembly import PartitionChecksum, iter_group_baskets, verify_checksums
from armining.itemsets.partition_plan import PartitionPlan
from armining.itemsets.pattern_types import LocalSearch, add_code_offset
from armining.itemsets.search_spec import (
    GroupLimitExceeded,
    SearchSpec,
    TooManyCandidatesError,
    record_group_statistics,
)
from armining.kernels.counting import trie_counting
from armining.kernels.search.contract import Constraints, ItemsetLimitExceeded, SearchShard
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import Int64Array, Itemsets, SetArray
from armining.kernels.structures.weighted_baskets import Baskets, count_baskets
from armining.transactions.blocks import TransactionBlock
from armining.transactions.dataset import TransactionDataset


class LocalCandidates(NamedTuple):
    """Itemsets that are frequent in one partition, with their counts in that partition."""

    sets: SetArray
    counts: Int64Array
    excess_counts: Int64Array  # `counts` minus the highest count that the partition would not report


class RootlessItemsets(NamedTuple):
    """Itemsets without their roots, if those subsets are not reported themselves. Rules need their counts."""

    itemsets: Itemsets


class PartitionBasketCount(NamedTuple):
    """Task metric: the number of baskets of one group in one partition."""

    group_index: int
    basket_count: int


class CandidateLimitExceeded(NamedTuple):
    """Task metric: the task found more than `PartitionPlan.max_local_candidates` candidates."""


type LocalRecord = Itemsets | LocalCandidates | RootlessItemsets


def mine_partitions(
    dataset: TransactionDataset, search: SearchSpec, plan: PartitionPlan
) -> CachedDataset[LocalRecord]:
    """Return `LocalCandidates` for groups in `plan.candidate_group_mask`, and final `Itemsets` for others.

    Raise `TooManyCandidatesError` if a task exceeds `plan.max_local_candidates`.
    """
    output: CachedDataset[LocalRecord] = _mine_on_driver(dataset, search, plan) or (
        shuffle_baskets(dataset.blocks, search, plan)
        .map_partitions(partial(_mine_task, search, plan))
        .cache_records(prefetch=[Itemsets, LocalCandidates, RootlessItemsets])
    )
    if output.get_metrics(CandidateLimitExceeded):
        raise TooManyCandidatesError
    verify_checksums(output.get_metrics(PartitionChecksum), plan, dataset.fingerprint)
    return output


def collect_auxiliary_counts(output: CachedDataset[LocalRecord]) -> CachedDataset[Itemsets] | None:
    """Return the `RootlessItemsets` of the pass 1 `output` as `Itemsets`, or None if it has none."""
    rootless = output.select_types(RootlessItemsets)
    if not rootless.record_count:
        return None
    return rootless.localize_if_small().map_records(lambda record: record.itemsets).cache_records()


def _mine_on_driver(
    dataset: TransactionDataset, search: SearchSpec, plan: PartitionPlan
) -> CachedDataset[LocalRecord] | None:
    """Mine a small input with a small result in one search on the driver, or return None.

    Only for all frequent itemsets of one group does the size of the result bound the time of the search.
    """
    if search.itemset_type != "all" or len(search.min_counts) != 1 or plan.is_shuffled or plan.is_in_place:
        return None
    single_task_plan, max_bytes = replace(plan, shard_count=1), limits.MAX_DRIVER_STAGE_BYTES

    def mine_blocks(task: TaskContext, blocks: Iterator[TransactionBlock]) -> Iterator[LocalRecord]:
        return _mine_task(search, single_task_plan, task, map(partial(recode_block, search), blocks))

    return dataset.blocks.run_on_driver(mine_blocks, max_bytes // 4, max_bytes)


def _mine_task(
    search: SearchSpec, plan: PartitionPlan, task: TaskContext, blocks: Iterator[ShuffleBlock]
) -> Iterator[LocalRecord]:
    return record_group_statistics(
        search.vocabulary, task, _TaskMiner(search, plan, task).mine_blocks(blocks)
    )


class _TaskMiner:
    """Runs the searches of one task, which share one itemset budget and one candidate budget."""

    def __init__(self, search: SearchSpec, plan: PartitionPlan, task: TaskContext) -> None:
        self._search, self._plan, self._task = search, plan, task
        partition_index, self._shard_index = divmod(task.index, plan.shard_count)
        self._root_mask = assign_root_partitions(search, plan) == partition_index if plan.by_item else None
        self._remaining_itemsets, self._remaining_candidates = search.max_itemsets, plan.max_local_candidates
        self._is_stopped = False

    def mine_blocks(self, blocks: Iterator[ShuffleBlock]) -> Iterator[LocalRecord]:
        """Mine each group of each partition in `blocks`, until a budget stops the task."""
        candidate_group_mask = self._plan.candidate_group_mask
        for group_index, baskets in iter_group_baskets(self._search, self._plan, self._task, blocks):
            if candidate_group_mask[group_index]:
                yield from self._mine_candidates(group_index, baskets)
            else:
                yield from self._mine_final_itemsets(group_index, baskets)
            if self._is_stopped:
                return
            del baskets  # free this partition before assembling the next

    def _mine_candidates(self, group_index: int, baskets: Baskets) -> Iterator[LocalCandidates]:
        """Mine `baskets`, a subset of the group `group_index`, at proportionally scaled minimum counts."""
        vocabulary, constraints = self._search.vocabulary, self._build_constraints(group_index)
        code_offset, basket_count = vocabulary.group_offsets[group_index], count_baskets(baskets)
        min_counts = self._plan.compute_local_min_counts(
            group_index, constraints.min_counts, basket_count, int(vocabulary.basket_counts[group_index])
        )
        if self._shard_index == max(self._plan.shard_indices[group_index], 0):
            self._task.report_metric(PartitionBasketCount(group_index, basket_count))
        constraints = constraints._replace(min_counts=min_counts)
        try:
            for batch in self._run_miner(
                group_index, baskets, constraints, max(self._remaining_candidates, 0)
            ):
                self._remaining_candidates -= len(batch.counts)
                excess_counts = batch.counts - (min_counts[sets.get_first_items(batch.sets)] - 1)
                yield LocalCandidates(add_code_offset(batch.sets, code_offset), batch.counts, excess_counts)
        except ItemsetLimitExceeded:
            self._is_stopped = True
            self._task.report_metric(CandidateLimitExceeded())

    def _mine_final_itemsets(self, group_index: int, baskets: Baskets) -> Iterator[LocalRecord]:
        """Mine `baskets`, which are all baskets of the group `group_index` that contain this task's roots."""
        search, constraints = self._search, self._build_constraints(group_index)
        code_offset = search.vocabulary.group_offsets[group_index]
        has_all_baskets = not self._plan.is_shuffled and len(search.min_counts) == 1
        try:
            for batch in self._run_miner(group_index, baskets, constraints, search.max_itemsets):
                self._remaining_itemsets -= len(batch.counts)
                yield Itemsets(add_code_offset(batch.sets, code_offset), batch.counts)
                if search.needs_rootless_counts and has_all_baskets:  # saves scoring two jobs
                    yield RootlessItemsets(_count_rootless_subsets(baskets, constraints, batch.sets))
        except ItemsetLimitExceeded as error:
            self._remaining_itemsets = -1
            self._task.report_metric(GroupLimitExceeded(group_index, len(error.witness)))
        self._is_stopped = search.stops_early and self._remaining_itemsets < 0

    def _build_constraints(self, group_index: int) -> Constraints:
        constraints = self._search.build_constraints(group_index)
        if self._root_mask is None:
            return constraints
        start, stop = self._search.vocabulary.group_offsets[group_index : group_index + 2]
        return constraints._replace(root_mask=constraints.root_mask & self._root_mask[start:stop])

    def _run_miner(
        self, group_index: int, baskets: Baskets, constraints: Constraints, budget: int
    ) -> Iterator[Itemsets]:
        is_sharded = self._plan.shard_indices[group_index] < 0
        local_search = LocalSearch(
            int(self._search.vocabulary.group_offsets[group_index]),
            constraints,
            algorithm=self._search.algorithm,
            itemset_type=self._search.itemset_type,
            shard=SearchShard(self._shard_index, self._plan.shard_count) if is_sharded else SearchShard(),
            budget=budget,
        )
        return self._search.pattern_type.mine_rows(baskets, local_search)


def _count_rootless_subsets(baskets: Baskets, constraints: Constraints, itemsets: SetArray) -> Itemsets:
    """Count `itemsets` without their roots in `baskets`, and return the subsets that are not reported."""
    supersets = sets.take_sets(itemsets, sets.get_lengths(itemsets) > 2)  # the vocabulary has item counts
    subsets = sets.from_lengths(
        sets.get_lengths(supersets) - 1, np.delete(supersets.items, supersets.offsets[:-1])
    )
    subsets = sets.take_sets(subsets, hashing.find_distinct_sets(subsets)[0])
    counts, roots = trie_counting.count_supports(baskets, subsets), sets.get_first_items(subsets)
    is_reported = constraints.root_mask[roots] & (counts >= constraints.min_counts[roots])
    return sets.take_itemsets(Itemsets(subsets, counts), ~is_reported)
