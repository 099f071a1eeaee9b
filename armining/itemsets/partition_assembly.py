"""The reduce side of pass 1: assemble a task's `ShuffleBlock`s into the baskets that it mines."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from armining.execution.partitioning import group_rows_by_label
from armining.execution.tasks import TaskContext
from armining.itemsets.basket_shuffle import ShuffleBlock
from armining.itemsets.partition_plan import PartitionPlan, compute_load
from armining.itemsets.search_spec import SearchSpec
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, SetArray
from armining.kernels.structures.weighted_baskets import (
    Baskets,
    attach_weights,
    count_baskets,
    take_weighted_rows,
)
from armining.transactions.dataset import verify_fingerprint


class PartitionChecksum(NamedTuple):
    """Task metric: the blocks from which a task assembled a partition."""

    partition_index: int
    fingerprint: int  # the sum of the blocks' fingerprints
    order_checksum: int  # depends on their order


def iter_group_baskets(
    search: SearchSpec, plan: PartitionPlan, task: TaskContext, blocks: Iterator[ShuffleBlock]
) -> Iterator[tuple[int, Baskets]]:
    """Yield `(group index, baskets)` for each group that `task` mines, in each of its partitions."""
    partition_index, shard_index = divmod(task.index, plan.shard_count)
    group_mask = (plan.shard_indices < 0) | (plan.shard_indices == shard_index)
    group_mask &= np.diff(search.vocabulary.group_offsets) > 0
    if plan.shard_count > 1 and plan.is_shuffled:  # shards divide a search consistently only in one order
        blocks = iter(sorted(blocks, key=lambda block: (block.fingerprint, block.seed)))
    for partition in _split_by_load(blocks, plan.in_place_load) if plan.is_in_place else [blocks]:
        baskets, group_indices, fingerprints = _assemble_partition(search, plan, partition)
        if fingerprints:
            task.report_metric(
                PartitionChecksum(partition_index, sum(fingerprints), hash(tuple(fingerprints)))
            )
            yield from _split_by_group(baskets, group_indices, group_mask)
        del baskets  # free this partition before assembling the next


def verify_checksums(checksums: list[PartitionChecksum], plan: PartitionPlan, fingerprint: int) -> None:
    """Raise `InputError` unless `checksums` match the dataset's `fingerprint`, in one order per partition."""
    if plan.is_in_place:  # each block is in one partition, not in all
        checksums = [PartitionChecksum(0, sum(checksum.fingerprint for checksum in checksums), 0)]
    verify_fingerprint(len(set(checksums)), len({checksum.partition_index for checksum in checksums}))
    for checksum in checksums:
        verify_fingerprint(checksum.fingerprint, fingerprint)


def _split_by_load(blocks: Iterator[ShuffleBlock], target_load: int) -> Iterator[Iterator[ShuffleBlock]]:
    """Lazily split `blocks` into partitions of about `target_load`.

    A remainder below a third of `target_load` joins the last partition, since its minimum count would be low.
    """
    lookahead: deque[ShuffleBlock] = deque()

    def get_load(block: ShuffleBlock) -> int:
        return compute_load(len(block.baskets.items), sets.get_set_count(block.baskets))

    def fill_lookahead() -> bool:
        """Return whether enough blocks remain for another partition."""
        while 3 * sum(map(get_load, lookahead)) <= target_load:
            if (block := next(blocks, None)) is None:
                return False
            lookahead.append(block)
        return True

    def iter_partition() -> Iterator[ShuffleBlock]:
        load = 0
        while not (fill_lookahead() and 3 * load >= 2 * target_load) and lookahead:
            load += get_load(lookahead[0])
            yield lookahead.popleft()

    while fill_lookahead() or lookahead:
        yield iter_partition()


def _assemble_partition(
    search: SearchSpec, plan: PartitionPlan, blocks: Iterable[ShuffleBlock]
) -> tuple[Baskets, list[CodeArray], list[int]]:
    """Return the concatenated baskets of `blocks`, each block's group indices, and the fingerprints."""
    fingerprints, group_indices, weights = [], [], []

    def iter_baskets() -> Iterator[SetArray]:
        for block in blocks:
            fingerprints.append(block.fingerprint)
            if block.group_indices is not None:
                group_indices.append(block.group_indices)
            if block.weights is not None:
                weights.append(block.weights)
            yield block.baskets

    item_count = int(search.vocabulary.counts[search.searched_mask].sum() * search.storage_ratio)
    basket_count = int(search.vocabulary.basket_counts.sum() * search.storage_ratio)
    if plan.is_in_place:
        fraction = 1.1 * plan.in_place_load / max(compute_load(item_count, basket_count), 1)
    else:
        fraction = 1.1 / plan.partition_count if plan.sample_rates is None else 0
    baskets = _concatenate_stream(iter_baskets(), int(fraction * item_count), int(fraction * basket_count))
    return attach_weights(baskets, np.concatenate(weights) if weights else None), group_indices, fingerprints


def _concatenate_stream(batches: Iterable[SetArray], item_capacity: int, set_capacity: int) -> SetArray:
    """Concatenate `batches` without retaining them, in buffers that grow from the given capacities."""
    offsets, items = np.zeros(set_capacity + 1, np.int64), np.empty(item_capacity, np.int32)
    offset_count = 1
    for batch in batches:
        start, set_count = offsets[offset_count - 1], sets.get_set_count(batch)
        for buffer, length in ((offsets, offset_count + set_count), (items, start + len(batch.items))):
            if length > len(buffer):
                buffer.resize(length + length // 8, refcheck=False)
        np.add(batch.offsets[1:], start, out=offsets[offset_count : offset_count + set_count])
        items[start : start + len(batch.items)] = batch.items
        offset_count += set_count
    return SetArray(offsets[:offset_count], items[: offsets[offset_count - 1]])


def _split_by_group(
    baskets: Baskets, group_indices: list[CodeArray], group_mask: BoolMask
) -> Iterator[tuple[int, Baskets]]:
    """Yield `(group index, baskets)` for each group in `group_mask` that has any of `baskets`."""
    if not group_indices:
        if count_baskets(baskets) and group_mask[0]:
            yield 0, baskets
        return
    for group_index, rows in enumerate(group_rows_by_label(np.concatenate(group_indices), len(group_mask))):
        if len(rows) and group_mask[group_index]:
            yield group_index, take_weighted_rows(baskets, rows)
