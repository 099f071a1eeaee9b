"""The input of rule generation: mined itemsets as codes, from a search or from saved tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.tasks import TaskContext
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.search_spec import record_group_statistics
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Int64Array, Itemsets, SetArray
from armining.transactions.blocks import build_block
from armining.transactions.vocabulary import Vocabulary
lazy from armining.transactions.item_values import recode_with_values

type SupportCounter = Callable[[CachedDataset[SetArray]], CachedDataset[Itemsets]]
"""Returns the given itemsets with their support counts."""


@dataclass(frozen=True)
class MinedItemsets:
    vocabulary: Vocabulary
    itemsets: CachedDataset[Itemsets]  # the frequent, closed or maximal itemsets, each once
    itemset_counts: Int64Array  # per group
    max_lengths: Int64Array  # per group, the length of its longest frequent itemset
    has_all_subsets: bool  # whether every subset of an itemset is in `itemsets`
    searched_mask: BoolMask  # as in `SearchSpec`
    root_mask: BoolMask  # as in `SearchSpec`
    auxiliary_counts: CachedDataset[Itemsets] | None  # other itemsets, whose counts rules need
    support_counter: SupportCounter | None  # None if the baskets are no longer available
    statistics: CachedDataset[ItemsetStatistics] | None = None  # `itemsets` again, with values or customers

    def drop_groups(self, group_mask: BoolMask) -> MinedItemsets:
        """Return a copy without the itemsets of the groups in `group_mask`."""
        vocabulary = self.vocabulary
        remaining = self.itemsets.map_records(
            lambda batch: sets.take_itemsets(batch, ~group_mask[vocabulary.get_itemset_groups(batch.sets)])
        )
        return replace(
            self,
            itemsets=self.itemsets.select_types() if group_mask.all() else remaining.cache_records(),
            itemset_counts=self.itemset_counts * ~group_mask,
            max_lengths=self.max_lengths * ~group_mask,
        )


def cache_itemset_tables(vocabulary: Vocabulary, batches: Dataset[pa.RecordBatch]) -> CachedDataset[Itemsets]:
    """Encode and cache `batches`, which have the columns `items`, `support_count` and any group column."""
    itemsets = batches.map_records(partial(_encode_batch, vocabulary))
    return itemsets.map_partitions(partial(record_group_statistics, vocabulary)).cache_records()


def cache_saved_itemsets(
    vocabulary: Vocabulary, itemset_batches: Dataset[pa.RecordBatch], count_batches: Dataset[pa.RecordBatch]
) -> tuple[CachedDataset[Itemsets], CachedDataset[Itemsets]]:
    """Return the mined itemsets and the auxiliary counts of the saved tables `itemsets` and `counts`.

    A row of `count_batches` is a mined itemset if its column `mined` is true, or else an auxiliary count.
    """
    unreported = count_batches.map_partitions(partial(_split_count_batches, vocabulary))
    # Side outputs leave a task only between main records, so those are not coalesced.
    record_statistics = partial(record_group_statistics, vocabulary, min_record_items=0)
    counts = unreported.map_partitions(record_statistics).cache_records()
    reported = cache_itemset_tables(vocabulary, itemset_batches)
    return reported.union_with(counts), counts.get_side_output(Itemsets)


def cache_saved_statistics(
    vocabulary: Vocabulary, batches: Dataset[pa.RecordBatch]
) -> CachedDataset[ItemsetStatistics]:
    """Encode and cache `batches` of the saved table `itemset_statistics`."""
    return batches.map_records(partial(_encode_statistics, vocabulary)).cache_records()


def _encode_statistics(vocabulary: Vocabulary, batch: pa.RecordBatch) -> ItemsetStatistics:
    itemsets, item_values, customer_counts = _encode_batch(vocabulary, batch), None, None
    if "item_millionths" in batch.schema.names:
        groups = batch[vocabulary.group_col] if vocabulary.group_col else None
        items, values = batch["items"].flatten(), batch["item_millionths"].flatten()
        block = build_block(sets.get_lengths(itemsets.sets), items, groups, values)
        item_values = recode_with_values(vocabulary, block)[1]
    if "customer_count" in batch.schema.names and vocabulary.group_col != "customer_count":
        customer_counts = batch["customer_count"].to_numpy()
    return ItemsetStatistics(itemsets, item_values, customer_counts)


def _split_count_batches(
    vocabulary: Vocabulary, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[Itemsets]:
    """Yield the mined rows of `batches`, and emit the other rows as a side output."""
    for batch in batches:
        itemsets, is_mined = _encode_batch(vocabulary, batch), batch["mined"].to_numpy(zero_copy_only=False)
        if not is_mined.all():
            task.emit_side_output(sets.take_itemsets(itemsets, ~is_mined))
        yield sets.take_itemsets(itemsets, is_mined)


def _encode_batch(vocabulary: Vocabulary, batch: pa.RecordBatch) -> Itemsets:
    groups = batch[vocabulary.group_col] if vocabulary.group_col else None
    counts = batch["support_count"].to_numpy().copy()  # kernels are compiled for writable arrays
    return Itemsets(vocabulary.encode_itemsets(batch["items"], groups), counts)
