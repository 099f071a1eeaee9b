"""The map side of pass 1: recode the baskets, and send each to the tasks that mine it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import group_rows_by_label
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.partition_plan import PartitionPlan
from armining.itemsets.search_spec import SearchSpec
from armining.kernels.encoding.basket_encoding import assign_random_buckets
from armining.kernels.structures import sets
from armining.kernels.structures.sets import CodeArray, Float64Array, Int64Array, SetArray
from armining.transactions.blocks import TransactionBlock, take_baskets

_BUCKET_COUNT = 1 << 30


class ShuffleBlock(NamedTuple):
    """The baskets of one block in one partition. A shuffle sends one per pair, even if it is empty."""

    baskets: SetArray
    group_indices: CodeArray | None  # None if there is one group
    fingerprint: int  # of the source block
    seed: int = 0  # of the random assignment to partitions
    weights: Int64Array | None = None


def shuffle_baskets(
    blocks: CachedDataset[TransactionBlock], search: SearchSpec, plan: PartitionPlan
) -> Dataset[ShuffleBlock]:
    """Return a dataset in which each task of `plan` has the recoded baskets of its partition."""
    if plan.is_in_place:
        return blocks.coalesce_tasks(plan.task_count).map_records(partial(recode_block, search))
    if not plan.is_shuffled:
        return blocks.broadcast_records(plan.shard_count).map_records(partial(recode_block, search))
    return blocks.map_partitions(partial(_route_blocks, search, plan)).shuffle_records(plan.task_count)


def assign_root_partitions(search: SearchSpec, plan: PartitionPlan) -> Int64Array:
    """Return, for each code, the partition that mines the itemsets with that root if `plan.by_item`."""
    group_indices = search.vocabulary.group_indices
    return _assign_partitions(plan, group_indices, np.arange(len(group_indices)))


def _assign_partitions(plan: PartitionPlan, group_indices: CodeArray | int, keys: np.ndarray) -> Int64Array:
    """Map each of `keys` to one of the partitions of its group in `group_indices`."""
    offsets = keys % plan.group_partition_counts[group_indices]
    partitions: Int64Array = (plan.first_partition_indices[group_indices] + offsets) % plan.partition_count
    return partitions


def recode_block(search: SearchSpec, block: TransactionBlock) -> ShuffleBlock:
    """Return the baskets of `block` as the searched codes of `search`."""
    baskets, group_indices = search.pattern_type.recode_block(search.vocabulary, block, search.searched_mask)
    is_grouped = len(search.vocabulary.groups) != 1
    return ShuffleBlock(
        baskets, group_indices if is_grouped else None, block.fingerprint, weights=block.weights
    )


def _route_blocks(
    search: SearchSpec, plan: PartitionPlan, task: TaskContext, blocks: Iterator[TransactionBlock]
) -> Iterator[Routed[ShuffleBlock]]:
    """Split each of `blocks` by partition, and address each part to all shards of its partition."""
    for block_index, block in enumerate(blocks):
        # Buckets depend on a basket's position, not its content, so each partition is a uniform sample.
        seed = (block.fingerprint + task.index * 1_000_003 + block_index) % _BUCKET_COUNT
        if plan.sample_rates is not None:
            block = _sample_block(search, plan.sample_rates, block, seed)
        recoded = recode_block(search, block)
        partition_rows = (
            _split_by_item(search, plan, recoded) if plan.by_item else _split_at_random(plan, recoded, seed)
        )
        for partition_index, rows in enumerate(partition_rows):
            group_indices = None if recoded.group_indices is None else recoded.group_indices[rows]
            baskets, weights = sets.take_sets(recoded.baskets, rows), recoded.weights
            part = ShuffleBlock(
                baskets, group_indices, block.fingerprint, seed, None if weights is None else weights[rows]
            )
            for shard_index in range(plan.shard_count):
                yield Routed(partition_index * plan.shard_count + shard_index, part)


def _split_at_random(plan: PartitionPlan, block: ShuffleBlock, seed: int) -> list[Int64Array]:
    """Return the rows of `block` in each partition. Each basket is in one partition."""
    buckets = assign_random_buckets(seed, sets.get_set_count(block.baskets), _BUCKET_COUNT)
    partitions = _assign_partitions(plan, 0 if block.group_indices is None else block.group_indices, buckets)
    return group_rows_by_label(partitions, plan.partition_count)


def _split_by_item(search: SearchSpec, plan: PartitionPlan, block: ShuffleBlock) -> list[Int64Array]:
    """Return the rows of `block` in each partition. A basket is in the partition of each of its roots."""
    root_partitions = np.where(search.root_mask, assign_root_partitions(search, plan), -1).astype(np.int32)
    partitions = sets.recode_items(search.pattern_type.get_row_codes(block.baskets), root_partitions)
    rows = np.repeat(np.arange(sets.get_set_count(partitions)), sets.get_lengths(partitions))
    return [rows[offsets] for offsets in group_rows_by_label(partitions.items, plan.partition_count)]


def _sample_block(
    search: SearchSpec, sample_rates: Float64Array, block: TransactionBlock, seed: int
) -> TransactionBlock:
    """Keep each basket of `block` with the probability of its group in `sample_rates`."""
    rates = sample_rates[search.vocabulary.get_basket_groups(block)]
    if block.weights is not None:  # each repetition of a basket is sampled independently
        weights = np.random.default_rng(seed).binomial(block.weights, rates)
        return take_baskets(block._replace(weights=weights), np.flatnonzero(weights))
    buckets = assign_random_buckets(seed, sets.get_set_count(block.baskets), _BUCKET_COUNT)
    return take_baskets(block, np.flatnonzero(buckets < rates * _BUCKET_COUNT))
