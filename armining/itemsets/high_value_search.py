"""High-utility mining for `min_value`, partitioned by item.

Under SON, one valuable basket would make all of its subsets local candidates. Instead, a partition is some
roots with every basket that contains one of them, so its counts and values are global and need no merge.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from armining.errors import BudgetError
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import group_rows_by_label
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.partition_plan import compute_load, compute_max_load
from armining.itemsets.search_spec import (
    GroupLimitExceeded,
    SearchOutput,
    SearchSpec,
    record_group_statistics,
)
from armining.kernels.miners.high_value import (
    ValuedBaskets,
    count_high_value_subsets,
    mine_high_value_itemsets,
)
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.structures import sets
from armining.kernels.structures.sets import CodeArray, Int64Array, Itemsets, SetArray
from armining.transactions.blocks import TransactionBlock
from armining.transactions.dataset import TransactionDataset, verify_fingerprint
from armining.transactions.item_values import (
    MAX_VALUE_SUM,
    VALUE_SCALE,
    recode_values,
    recode_with_values,
)

_LOAD_FACTOR = 6  # the memory for an item with its value and bounds, relative to a plain item
_MAX_SHARDS = 32  # each shard reads its whole partition


class _ItemTotals(NamedTuple):
    """Sums over the baskets that contain each of `codes`."""

    codes: Int64Array
    value_bounds: Int64Array  # of their positive values: the transaction-weighted utilization
    loads: Int64Array
    occurrence_counts: Int64Array  # unweighted


class _PartitionBlock(NamedTuple):
    """The baskets of one block in one partition. A shuffle sends one per pair, even if it is empty."""

    data: ValuedBaskets
    fingerprint: int


class _TaskFingerprint(NamedTuple):
    """Task metric: the sum of the fingerprints of the blocks that the task read."""

    fingerprint: int


@dataclass(frozen=True)
class _ValuePlan:
    """A search over *ranks*: the items that can reach `min_value`, numbered in search order.

    Task `p * shard_count + s` mines search shard `s` of partition `p`.
    """

    search: SearchSpec
    min_value: int  # in millionths
    codes: CodeArray  # by rank
    ranks: CodeArray  # by code, or -1
    root_partitions: Int64Array  # by rank; -1 if it is not a root
    partition_count: int
    shard_count: int
    max_load: float  # of a partition

    def build_constraints(self, partition_index: int) -> Constraints:
        return Constraints(
            min_counts=self.search.vocabulary.min_counts[self.codes],
            root_mask=self.root_partitions == partition_index,
            conflicts=sets.recode_items(sets.take_sets(self.search.conflicts, self.codes), self.ranks),
            max_length=min(self.search.max_length, len(self.codes)),
        )


def find_high_value_itemsets(
    dataset: TransactionDataset, search: SearchSpec, min_value: float, partitions: int | None
) -> SearchOutput:
    """Return the itemsets of `search` whose value is at least `min_value`, with their items' values."""
    with dataset.cached.engine.track_stage("mine partitions"):
        plan = _plan_search(dataset, search, min_value, partitions)
        output = (
            _shuffle_blocks(dataset.blocks, plan)
            .map_partitions(partial(_mine_task, plan))
            .map_partitions(partial(record_group_statistics, search.vocabulary, min_record_items=0))
            .cache_records()
        )
    for metric in output.get_metrics(_TaskFingerprint):
        verify_fingerprint(metric.fingerprint, dataset.fingerprint)
    return SearchOutput(
        output.select_types(Itemsets), plan.partition_count, statistics=output.select_types(ItemsetStatistics)
    )


def _plan_search(
    dataset: TransactionDataset, search: SearchSpec, min_value: float, requested_count: int | None
) -> _ValuePlan:
    """Rank the items, and assign the roots round-robin to the fewest partitions that fit task memory."""
    engine, vocabulary = dataset.cached.engine, search.vocabulary
    threshold = min(max(math.ceil(Fraction(repr(min_value)) * VALUE_SCALE), -MAX_VALUE_SUM), MAX_VALUE_SUM)
    totals = _sum_item_totals(dataset, search)
    # An itemset's first item must have its lowest minimum count, and be a root if any of its items is.
    order = np.lexsort(
        [totals.value_bounds, ~search.root_mask, vocabulary.min_counts, vocabulary.group_indices]
    )
    codes = order[(search.searched_mask & (totals.value_bounds >= threshold))[order]].astype(np.int32)
    ranks = np.full(len(vocabulary), -1, np.int32)
    ranks[codes] = np.arange(len(codes))
    is_root, max_load = search.root_mask[codes], max(compute_max_load(engine) // _LOAD_FACTOR, 1)
    partition_count = requested_count or 1
    if requested_count is None and totals.occurrence_counts[codes].sum() > max_load:
        # A partition receives only the end of a basket: half of it on average.
        required_count = math.ceil(totals.loads[codes[is_root]].sum() / max_load)
        partition_count = -(-required_count // engine.core_count) * engine.core_count
    partition_count = max(min(partition_count, int(is_root.sum())), 1)
    return _ValuePlan(
        search,
        threshold,
        codes,
        ranks,
        root_partitions=np.where(is_root, (np.cumsum(is_root) - 1) % partition_count, -1),
        partition_count=partition_count,
        shard_count=min(max(engine.core_count // partition_count, 1), _MAX_SHARDS),
        max_load=math.inf if requested_count else 2 * max_load,
    )


def _sum_item_totals(dataset: TransactionDataset, search: SearchSpec) -> _ItemTotals:
    """Return the totals of every code of `search`, in one pass over `dataset`."""
    code_count = len(search.vocabulary)
    totals = np.zeros((3, code_count), np.int64)
    blocks = dataset.blocks.coalesce_tasks(dataset.cached.engine.core_count)
    parts = blocks.map_partitions(partial(_sum_block_totals, search)).cache_records([_ItemTotals])
    for codes, *sums in parts.iter_records():
        totals[:, codes] += sums
    parts.release_records()
    fingerprints = parts.get_metrics(_TaskFingerprint)
    verify_fingerprint(sum(metric.fingerprint for metric in fingerprints), dataset.fingerprint)
    return _ItemTotals(np.arange(code_count), *totals)


def _sum_block_totals(
    search: SearchSpec, task: TaskContext, blocks: Iterator[TransactionBlock]
) -> Iterator[_ItemTotals]:
    totals, fingerprint = np.zeros((3, len(search.vocabulary)), np.int64), 0
    for block in blocks:
        fingerprint += block.fingerprint
        baskets, values = recode_with_values(search.vocabulary, block, search.searched_mask)
        lengths = sets.get_lengths(baskets)
        basket_values = np.diff(np.append(0, np.cumsum(np.maximum(values, 0)))[baskets.offsets])
        np.add.at(totals[0], baskets.items, np.repeat(basket_values, lengths))
        np.add.at(totals[1], baskets.items, np.repeat(compute_load(lengths, np.ones_like(lengths)), lengths))
        np.add.at(totals[2], baskets.items, 1)
    task.report_metric(_TaskFingerprint(fingerprint))
    codes = np.flatnonzero(totals[2])
    yield _ItemTotals(codes, *totals[:, codes])


def _shuffle_blocks(blocks: CachedDataset[TransactionBlock], plan: _ValuePlan) -> Dataset[_PartitionBlock]:
    """Return a dataset in which each task of `plan` has the baskets of its partition."""
    if plan.partition_count == 1:
        return blocks.broadcast_records(plan.shard_count).map_records(
            lambda block: next(_split_block(plan, block))
        )

    def route_blocks(_: TaskContext, blocks: Iterator[TransactionBlock]) -> Iterator[Routed[_PartitionBlock]]:
        for block in blocks:
            for partition_index, part in enumerate(_split_block(plan, block)):
                for shard_index in range(plan.shard_count):
                    yield Routed(partition_index * plan.shard_count + shard_index, part)

    return blocks.map_partitions(route_blocks).shuffle_records(plan.partition_count * plan.shard_count)


def _split_block(plan: _ValuePlan, block: TransactionBlock) -> Iterator[_PartitionBlock]:
    """Yield for each partition the baskets of `block` as ranks, from the first root of that partition on."""
    assert block.values is not None
    block_baskets, codes = plan.search.vocabulary.map_block_codes(block)
    baskets, values = recode_values(block_baskets, block.values, np.append(plan.ranks, np.int32(-1))[codes])
    basket_count = sets.get_set_count(baskets)
    weights = np.ones(basket_count, np.int64) if block.weights is None else block.weights
    entry_rows = np.repeat(np.arange(basket_count), sets.get_lengths(baskets))
    for offsets in group_rows_by_label(plan.root_partitions[baskets.items], plan.partition_count):
        starts = offsets[np.diff(entry_rows[offsets], prepend=-1) != 0]
        rows = entry_rows[starts]
        lengths = baskets.offsets[rows + 1] - starts
        entries = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        suffixes = sets.from_lengths(lengths, baskets.items[entries])
        yield _PartitionBlock(ValuedBaskets(suffixes, values[entries], weights[rows]), block.fingerprint)


def _assemble_partition(
    plan: _ValuePlan, task: TaskContext, blocks: Iterator[_PartitionBlock]
) -> ValuedBaskets:
    """Concatenate `blocks`. Raise `BudgetError` if they exceed task memory."""
    parts = [ValuedBaskets(sets.create_empty_sets(), np.empty(0, np.int64), np.empty(0, np.int64))]
    item_count = fingerprint = 0
    for data, block_fingerprint in blocks:
        parts.append(data)
        item_count, fingerprint = item_count + len(data.values), fingerprint + block_fingerprint
        if item_count > plan.max_load:
            raise BudgetError(
                f"Under min_value, the baskets of a few items exceed {plan.max_load:,} items, the limit for "
                "a task. Raise min_value or min_support, exclude the most frequent items, or provide more "
                "memory and set partitions."
            )
    task.report_metric(_TaskFingerprint(fingerprint))
    baskets, values, weights = zip(*parts, strict=True)
    return ValuedBaskets(sets.concatenate_sets(baskets), np.concatenate(values), np.concatenate(weights))


def _mine_task(
    plan: _ValuePlan, task: TaskContext, blocks: Iterator[_PartitionBlock]
) -> Iterator[Itemsets | ItemsetStatistics]:
    """Yield the itemsets of `task` as codes. All groups share one search, since their ranks are disjoint."""
    search, (partition_index, shard_index) = plan.search, divmod(task.index, plan.shard_count)
    data, constraints = _assemble_partition(plan, task, blocks), plan.build_constraints(partition_index)
    rank_groups = search.vocabulary.group_indices[plan.codes]
    itemset_counts = np.zeros(len(search.min_counts), np.int64)
    shard = SearchShard(shard_index, plan.shard_count)
    for itemsets, values in mine_high_value_itemsets(data, constraints, plan.min_value, shard):
        group_indices = rank_groups[sets.get_first_items(itemsets.sets)]
        itemset_counts += np.bincount(group_indices, minlength=len(itemset_counts))
        exceeded_groups = dict.fromkeys(np.flatnonzero(itemset_counts > search.max_itemsets).tolist(), 0)
        if len(witness := _find_budget_witness(plan, data, itemsets.sets)):
            exceeded_groups[int(rank_groups[witness[0]])] = len(witness)
        for group_index, witness_length in exceeded_groups.items():
            task.report_metric(GroupLimitExceeded(group_index, witness_length))
            constraints.root_mask[slice(*np.searchsorted(rank_groups, [group_index, group_index + 1]))] = (
                False
            )
            itemset_counts[group_index] = 0
        code_sets, values = recode_values(itemsets.sets, values, plan.codes)
        statistics = ItemsetStatistics(itemsets._replace(sets=code_sets), values)
        yield from (statistics.itemsets, statistics)
        if search.stops_early and (exceeded_groups or itemset_counts.sum() > search.max_itemsets):
            return


def _find_budget_witness(plan: _ValuePlan, data: ValuedBaskets, itemsets: SetArray) -> CodeArray:
    """Return the longest of `itemsets` if its subsets alone exceed `max_itemsets`, and otherwise no items.

    Reaching the limit by enumeration would take too much memory with such long itemsets.
    """
    row, max_itemsets = int(sets.get_lengths(itemsets).argmax()), plan.search.max_itemsets
    longest = sets.slice_sets(itemsets, row, row + 1).items
    may_exceed = len(longest) > max_itemsets.bit_length()
    is_witness = may_exceed and count_high_value_subsets(data, longest, plan.min_value) > max_itemsets
    return longest if is_witness else longest[:0]
