"""Support counts derived from a complete set of closed itemsets, without the baskets."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from armining import limits
from armining.errors import InputError
from armining.execution.dataset import CachedDataset
from armining.execution.partitioning import assign_hash_partitions
from armining.execution.tasks import TaskContext
from armining.itemsets.mined_itemsets import MinedItemsets, SupportCounter
from armining.itemsets.search_spec import split_itemsets
from armining.kernels.rules.closure_lookup import derive_counts_from_closed
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import Itemsets, SetArray

if TYPE_CHECKING:
    from armining.options.declarations import Options


def create_closure_counter(mined: MinedItemsets, options: Options) -> SupportCounter | None:
    """Return a support counter if `mined`, mined with `options`, has every closed itemset and is small."""
    has_all_closed = (
        options.itemsets == "closed"
        and not (options.max_length or options.has_multiple_supports)
        and (mined.root_mask & mined.searched_mask).all()
    )
    if not has_all_closed or mined.itemsets.size_bytes > limits.MAX_BROADCAST_COUNTS_BYTES // 4:
        return None
    task_count = mined.itemsets.engine.core_count
    derive_counts = partial(_derive_shard_counts, task_count, len(mined.vocabulary))

    def count_itemsets(queries: CachedDataset[SetArray]) -> CachedDataset[Itemsets]:
        records = mined.itemsets.union_with(queries).broadcast_records(task_count)
        return records.map_partitions(derive_counts).cache_records()

    return count_itemsets


def _derive_shard_counts(
    task_count: int, code_count: int, task: TaskContext, records: Iterator[Itemsets | SetArray]
) -> Iterator[Itemsets]:
    """Count the queries (`SetArray`) of `records` that hash to `task`, from its closed `Itemsets`."""
    closed_batches, query_batches = [], []
    for record in records:
        if isinstance(record, Itemsets):
            closed_batches.append(record)
        else:
            task_indices = assign_hash_partitions(hashing.hash_sets(record), task_count)
            query_batches.append(sets.take_sets(record, task_indices == task.index))
    queries = sets.concatenate_sets(query_batches)
    counts = derive_counts_from_closed(sets.concatenate_itemsets(closed_batches), queries, code_count)
    if not counts.all():
        raise InputError(
            "The model is damaged: some of its closed itemsets are missing. Mine the data again."
        )
    yield from split_itemsets(Itemsets(queries, counts))
