"""One pass over the baskets that sums the values, and counts the customers, of given itemsets.

Value sums add up over any partitions. Distinct counts add up only if each customer is in one partition, so
with `customer_col` the baskets are first shuffled by customer.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining import limits
from armining.execution.batching import group_by_weight
from armining.execution.dataset import CachedDataset
from armining.execution.partitioning import assign_hash_partitions, group_rows_by_label
from armining.execution.resources import open_temporary_scope
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.support_counting import compute_counting_task_count, sum_partial_counts
from armining.itemsets.task_limits import scale_limit
from armining.kernels.counting.itemset_sums import ValuedBaskets, sum_itemset_values
from armining.kernels.encoding.basket_permutation import permute_baskets
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Int64Array, Itemsets, SetArray
from armining.transactions import arrays
from armining.transactions.blocks import TransactionBlock
from armining.transactions.dataset import TransactionDataset
from armining.transactions.item_values import recode_with_values, take_values
from armining.transactions.vocabulary import Vocabulary

_JOB_ITEMSET_ITEMS = 8_000_000  # items of the itemsets in the closure of one job
_CUSTOMER_PARTITION_BYTES = 64 << 20  # of cached blocks; a task sorts its partition in memory
_NO_VALUES, _NO_CUSTOMERS = np.empty(0, np.int64), np.empty(0, np.int32)


class _RecodedBaskets(NamedTuple):
    """Baskets as ascending codes of the vocabulary."""

    baskets: SetArray
    values: Int64Array | None
    customers: pa.Array | None
    fingerprint: int  # these sum to the dataset's

    def take_rows(self, rows: Int64Array, fingerprint: int) -> _RecodedBaskets:
        return _RecodedBaskets(
            sets.take_sets(self.baskets, rows),
            None if self.values is None else take_values(self.baskets, self.values, rows),
            None if self.customers is None else self.customers.take(rows),
            fingerprint,
        )


def count_cached_statistics(
    dataset: TransactionDataset, vocabulary: Vocabulary, itemsets: CachedDataset[Itemsets]
) -> CachedDataset[ItemsetStatistics]:
    """Return `itemsets` with their statistics in `dataset`. The driver has one batch at a time."""
    engine = itemsets.engine
    is_small = itemsets.size_bytes <= limits.MAX_DRIVER_BYTES // 4
    records = itemsets.collect_records() if is_small else itemsets.iter_records()
    parts: list[CachedDataset[ItemsetStatistics]] = []
    max_item_count = scale_limit(_JOB_ITEMSET_ITEMS, engine)
    for batches in group_by_weight(records, lambda batch: len(batch.sets.items), max_item_count):
        statistics = count_statistics(dataset, vocabulary, sets.concatenate_itemsets(batches))
        on_driver = engine.distribute_records(list(statistics.split_batches()))
        parts.append(on_driver if is_small else on_driver.cache_records())
        if not is_small:
            on_driver.release_records()
    return reduce(lambda left, right: left.union_with(right), parts or [engine.distribute_records([])])


def count_statistics(
    dataset: TransactionDataset, vocabulary: Vocabulary, itemsets: Itemsets
) -> ItemsetStatistics:
    """Return the distinct, non-empty `itemsets` with the statistics that `dataset` has data for."""
    source, blocks, item_sets = dataset.source, dataset.blocks, itemsets.sets
    value_count = 0 if source.value_expr is None else len(item_sets.items)
    totals = np.zeros(value_count + (0 if source.customer_col is None else len(itemsets.counts)), np.int64)
    if len(totals) and (task_count := compute_counting_task_count(dataset)):
        code_mask = np.zeros(len(vocabulary), bool)
        code_mask[item_sets.items] = True
        recoded = blocks.coalesce_tasks(task_count).map_records(partial(_recode_block, vocabulary, code_mask))
        if source.customer_col is not None:
            partition_bytes = scale_limit(_CUSTOMER_PARTITION_BYTES, blocks.engine)
            task_count = max(task_count, -(-blocks.size_bytes // partition_bytes))
            if task_count > 1:
                routed = recoded.map_partitions(partial(_route_by_customer, task_count))
                recoded = routed.shuffle_records(task_count)
        sum_records = partial(_sum_records, item_sets, len(vocabulary), value_count, len(totals))
        with open_temporary_scope():
            totals = sum_partial_counts(dataset, recoded.map_partitions(sum_records), len(totals), task_count)
    return ItemsetStatistics(
        itemsets,
        None if source.value_expr is None else totals[:value_count],
        None if source.customer_col is None else totals[value_count:],
    )


def _recode_block(vocabulary: Vocabulary, code_mask: BoolMask, block: TransactionBlock) -> _RecodedBaskets:
    if block.values is None:
        baskets = vocabulary.recode_block(block, code_mask)[0]
        return _RecodedBaskets(baskets, None, block.customers, block.fingerprint)
    return _RecodedBaskets(
        *recode_with_values(vocabulary, block, code_mask), block.customers, block.fingerprint
    )


def _route_by_customer(
    task_count: int, _: TaskContext, records: Iterator[_RecodedBaskets]
) -> Iterator[Routed[_RecodedBaskets]]:
    """Send each basket to the task of its customer. Baskets with no customer are spread over all tasks."""
    for record in records:
        assert record.customers is not None
        task_indices = assign_hash_partitions(arrays.hash_values(record.customers), task_count)
        anonymous_rows = np.flatnonzero(record.customers.is_null())
        task_indices[anonymous_rows] = anonymous_rows % task_count
        for task_index, rows in enumerate(group_rows_by_label(task_indices, task_count)):
            yield Routed(task_index, record.take_rows(rows, record.fingerprint if task_index == 0 else 0))


def _sum_records(
    itemsets: SetArray,
    code_count: int,
    value_count: int,
    total_count: int,
    _: TaskContext,
    records: Iterator[_RecodedBaskets],
) -> Iterator[Int64Array]:
    """Yield one array: `value_count` sums, customer counts up to `total_count`, and the fingerprint."""
    totals = np.zeros(total_count + 1, np.int64)
    has_customers = total_count > value_count
    # Building the trie takes time in proportion to `itemsets`, so a batch has several times their items.
    batch_items = np.inf if has_customers else 4 * len(itemsets.items)
    for batch in group_by_weight(records, lambda record: len(record.baskets.items), batch_items):
        totals[-1] += sum(record.fingerprint for record in batch)
        item_values, customer_counts = sum_itemset_values(_merge_records(batch), itemsets, code_count)
        totals[:value_count] += item_values[:value_count]
        totals[value_count:-1] += customer_counts[: total_count - value_count]
    yield totals


def _merge_records(records: list[_RecodedBaskets]) -> ValuedBaskets:
    """Concatenate `records`, and order the baskets by customer. It clears `records`."""
    baskets = sets.concatenate_sets([record.baskets for record in records])
    value_arrays = [record.values for record in records if record.values is not None]
    customer_arrays = [record.customers for record in records if record.customers is not None]
    records.clear()
    values = value_arrays.pop() if len(value_arrays) == 1 else np.concatenate([_NO_VALUES, *value_arrays])
    if not customer_arrays:
        return ValuedBaskets(baskets, values, _NO_CUSTOMERS)
    customers, codes = arrays.factorize_values(pa.concat_arrays(customer_arrays))
    if customers.null_count:
        codes[np.asarray(customers.is_null())[codes]] = -1
    keys = np.sort(arrays.pack_code_pairs(codes, np.arange(len(codes))))  # faster than an argsort
    return ValuedBaskets(*permute_baskets(baskets, values, keys & 0xFFFFFFFF), (keys >> 32).astype(np.int32))
