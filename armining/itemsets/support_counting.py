"""Global support counts of given itemsets, for pass 2 of SON, sampling, rule scoring and evaluation."""

from collections.abc import Iterable, Iterator
from functools import partial, reduce

import numpy as np

from armining import limits
from armining.execution.batching import group_by_weight
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.resources import open_temporary_scope
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.pattern_types import ITEMSET_PATTERNS, PatternType
from armining.itemsets.task_limits import scale_limit
from armining.kernels.structures import sets
from armining.kernels.structures.sets import Int64Array, Itemsets, SetArray
from armining.kernels.structures.weighted_baskets import attach_weights
from armining.transactions.blocks import TransactionBlock
from armining.transactions.dataset import TransactionDataset, verify_fingerprint
from armining.transactions.vocabulary import Vocabulary

_BASKET_BATCH_ITEMS = 16_000_000  # basket items counted with one trie
_CANDIDATE_BATCH_ITEMS = 16_000_000  # candidate items in the closure of one job
_TASK_BLOCK_BYTES = 512 << 20  # streamed through one counting task


def count_supports(
    dataset: TransactionDataset,
    vocabulary: Vocabulary,
    itemsets: SetArray,
    pattern_type: PatternType = ITEMSET_PATTERNS,
) -> Int64Array:
    """Return the support count of each of `itemsets` in `dataset`, with one job per batch of itemsets."""
    engine = dataset.cached.engine
    max_batch_size = scale_limit(limits.MAX_CANDIDATES_PER_JOB, engine)
    counts = np.zeros(sets.get_set_count(itemsets), np.int64)
    for range_start, range_stop in sets.iter_row_ranges(
        itemsets, scale_limit(_CANDIDATE_BATCH_ITEMS, engine)
    ):
        for start in range(range_start, range_stop, max_batch_size):
            stop = min(start + max_batch_size, range_stop)
            batch = sets.slice_sets(itemsets, start, stop)
            counts[start:stop] = _count_candidate_batch(dataset, vocabulary, batch, pattern_type)
    return counts


def count_cached_candidates(
    dataset: TransactionDataset,
    vocabulary: Vocabulary,
    candidates: CachedDataset[SetArray],
    pattern_type: PatternType = ITEMSET_PATTERNS,
) -> CachedDataset[Itemsets]:
    """Return `candidates` with their support counts in `dataset`. The driver has one batch at a time."""
    engine = candidates.engine

    def count_batch(batch: SetArray) -> CachedDataset[Itemsets]:
        counts = count_supports(dataset, vocabulary, batch, pattern_type)
        return engine.distribute_records([Itemsets(batch, counts)])

    def count_and_cache_batch(batch: SetArray) -> CachedDataset[Itemsets]:
        on_driver = count_batch(batch)
        cached = on_driver.cache_records()
        on_driver.release_records()
        return cached

    if candidates.size_bytes <= limits.MAX_DRIVER_BYTES:
        return count_batch(sets.concatenate_sets(candidates.collect_records()))
    batches = _concatenate_batches(candidates.iter_records(), scale_limit(_CANDIDATE_BATCH_ITEMS, engine))
    return reduce(lambda left, right: left.union_with(right), map(count_and_cache_batch, batches))


def _count_candidate_batch(
    dataset: TransactionDataset, vocabulary: Vocabulary, itemsets: SetArray, pattern_type: PatternType
) -> Int64Array:
    blocks, itemset_count = dataset.blocks, sets.get_set_count(itemsets)
    engine, task_count = blocks.engine, compute_counting_task_count(dataset)
    if not task_count:
        return np.zeros(itemset_count, np.int64)
    batch_items = min(scale_limit(_BASKET_BATCH_ITEMS, engine), 8 * len(itemsets.items))
    with open_temporary_scope():
        partial_counts = blocks.coalesce_tasks(task_count).map_partitions(
            partial(_count_in_blocks, pattern_type, vocabulary, itemsets, batch_items)
        )
        return sum_partial_counts(dataset, partial_counts, itemset_count, task_count)


def compute_counting_task_count(dataset: TransactionDataset) -> int:
    """Return the number of tasks for one pass over `dataset`; 0 if it has no blocks."""
    blocks = dataset.blocks
    return min(blocks.record_count, max(blocks.engine.core_count, blocks.size_bytes // _TASK_BLOCK_BYTES))


def sum_partial_counts(
    dataset: TransactionDataset, partial_counts: Dataset[Int64Array], length: int, task_count: int
) -> Int64Array:
    """Sum `partial_counts`. Each task yields `length` counts, and then its part of the fingerprint."""
    if 8 * length * task_count <= limits.MAX_DRIVER_BYTES:
        totals: Int64Array = np.sum(partial_counts.collect_records(), axis=0)
    else:  # reduce-scatter: each task sums one range of the counts
        ranges = partial_counts.map_partitions(partial(_route_ranges, task_count)).shuffle_records(task_count)
        sums = dict(ranges.map_partitions(lambda task, parts: [(task.index, sum(parts))]).collect_records())
        totals = np.concatenate([sums[task_index] for task_index in range(task_count)])
    verify_fingerprint(int(totals[-1]), dataset.fingerprint)
    return totals[:-1]


def _count_in_blocks(
    pattern_type: PatternType,
    vocabulary: Vocabulary,
    itemsets: SetArray,
    batch_items: int,
    _: TaskContext,
    blocks: Iterator[TransactionBlock],
) -> Iterator[Int64Array]:
    """Yield one array: the counts of `itemsets` in `blocks`, then the sum of their fingerprints."""
    totals = np.zeros(sets.get_set_count(itemsets) + 1, np.int64)
    code_mask = np.zeros(len(vocabulary), bool)
    code_mask[pattern_type.get_pattern_codes(itemsets)] = True

    weights: list[Int64Array] = []  # of the current batch

    def recode_block(block: TransactionBlock) -> SetArray:
        totals[-1] += block.fingerprint
        if block.weights is not None:
            weights.append(block.weights)
        return pattern_type.recode_block(vocabulary, block, code_mask)[0]

    for rows in _concatenate_batches(map(recode_block, blocks), batch_items):
        baskets = attach_weights(rows, np.concatenate(weights) if weights else None)
        weights.clear()
        totals[:-1] += pattern_type.count_supports(baskets, itemsets)
    yield totals


def _route_ranges(
    task_count: int, _: TaskContext, arrays: Iterator[Int64Array]
) -> Iterator[Routed[Int64Array]]:
    """Split each of `arrays` into `task_count` ranges, and send each range to the task of its index."""
    for array in arrays:
        for task_index, part in enumerate(np.array_split(array, task_count)):
            yield Routed(task_index, part)


def _concatenate_batches(batches: Iterable[SetArray], min_item_count: int) -> Iterator[SetArray]:
    """Concatenate consecutive `batches`, so that all but the last have at least `min_item_count` elements."""
    groups = group_by_weight(batches, lambda batch: len(batch.items) + len(batch.offsets), min_item_count)
    return map(sets.concatenate_sets, groups)
