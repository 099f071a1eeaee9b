"""The single read of a source: one job caches its blocks and counts its items."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining import limits
from armining.errors import InputError
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import assign_hash_partitions, group_rows_by_label
from armining.execution.tasks import Routed, TaskContext
from armining.kernels.encoding.basket_encoding import count_items
from armining.kernels.structures.sets import (
    BoolMask,
    Int64Array,
    create_singletons,
    get_lengths,
    get_set_count,
)
from armining.transactions import arrays
from armining.transactions.blocks import (
    MAX_WEIGHT_SUM,
    SourceBlock,
    TransactionBlock,
    TransactionSource,
    compute_block_checksum,
    encode_group_items,
    sum_dropped_counts,
)
from armining.transactions.homogeneity import BlockVariance
lazy from armining.kernels.encoding.value_sums import count_weighted_items
lazy from armining.transactions import item_values

_MAX_BUFFERED_COUNT_ROWS = 1_000_000  # above it, a task merges and emits its item counts
_TARGET_SHARD_BYTES = 64 << 20


class ItemCountTable(NamedTuple):
    """Rows of `group`, `item` and `count`. The row with a null item counts all baskets of its group."""

    table: pa.Table


class _ReadStatistics(NamedTuple):
    """A task metric that describes the blocks of one read task."""

    fingerprint: int
    length_histogram: Counter[int]
    block_variance: BlockVariance


class _WeightStatistics(NamedTuple):
    """A task metric that describes one weighted block."""

    max_weight: int
    stored_load: int  # items and baskets in a miner, which stores a basket once per set bit of its weight


@dataclass(frozen=True)
class TransactionDataset:
    """The cached result of reading a source once. Every later count describes these baskets."""

    source: TransactionSource
    cached: CachedDataset[TransactionBlock]  # with the metrics and side outputs of the read
    fingerprint: int  # the sum of the blocks' fingerprints
    length_histogram: Counter[int]  # the number of baskets of each length, including duplicate items
    dropped_counts: Counter[str]
    block_variances: list[BlockVariance]  # for each non-empty read task; empty for grouped data
    _item_counts: CachedDataset[ItemCountTable]  # one record for each shard

    @property
    def blocks(self) -> CachedDataset[TransactionBlock]:
        return self.cached.select_types(TransactionBlock)

    @property
    def basket_count(self) -> int:
        return self.length_histogram.total()

    @cached_property
    def storage_ratio(self) -> float:
        """The size of the weighted baskets in a miner, relative to that of as many unweighted baskets."""
        stored_load = sum(block.stored_load for block in self.cached.get_metrics(_WeightStatistics))
        weighted_load = sum((length + 1) * count for length, count in self.length_histogram.items())
        return stored_load / weighted_load if stored_load else 1.0

    def map_shards[R](self, function: Callable[[pa.Table], R]) -> list[R]:
        """Return the result of `function`, which must be small, for each shard of the item counts.

        A shard has the columns `group`, `item` and `count`. All rows of an item are in one shard.
        """
        return self._map_count_tables(lambda table: function(table.filter(table["item"].is_valid())))

    def collect_counts(
        self, select_rows: Callable[[pa.Table], pa.Table], max_rows: int, per_group: bool = False
    ) -> pa.Table | None:
        """Return the rows that `select_rows` takes from each shard, or None if they exceed `max_rows`.

        With `per_group`, the rows count the baskets of each group, and otherwise those of each item.
        """

        def select_counts(table: pa.Table) -> pa.Table:
            items = table["item"]
            return select_rows(table.filter(items.is_null() if per_group else items.is_valid()))

        if sum(self._map_count_tables(lambda table: len(select_counts(table)))) > max_rows:
            return None
        return pa.concat_tables(self._map_count_tables(select_counts))

    @cached_property
    def group_basket_counts(self) -> tuple[pa.Array, Int64Array]:
        """The groups in ascending order, and the number of baskets in each."""
        if pa.types.is_null(self.source.group_type):
            return pa.nulls(1), np.array([self.basket_count])
        table = self.collect_counts(lambda table: table, limits.MAX_GROUPS, per_group=True)
        if table is None:
            raise InputError(
                f"group_col has over {limits.MAX_GROUPS:,} values, the limit. "
                "Use a column with fewer distinct values."
            )
        unsorted_groups = arrays.combine_chunks(table["group"])
        groups = arrays.sort_ascending(unsorted_groups)
        return groups, table["count"].to_numpy()[arrays.find_indices(groups, unsorted_groups)]

    def select_items(self, match_items: Callable[[pa.Array], BoolMask]) -> TransactionDataset:
        """Return the same blocks with counts only for the items of `match_items`. No other item is mined."""

        def filter_shard(shard: ItemCountTable) -> ItemCountTable:
            items = arrays.combine_chunks(shard.table["item"])
            is_kept = items.is_null().to_numpy(zero_copy_only=False, writable=True)
            is_kept[~is_kept] = match_items(items.drop_null())
            return ItemCountTable(shard.table.filter(is_kept))

        item_counts = self._shards.map_records(filter_shard).cache_records()
        self._item_counts.release_records()
        return replace(self, _item_counts=item_counts)

    def release(self) -> None:
        """Free the cached blocks and item counts."""
        self.cached.release_records()
        self._item_counts.release_records()

    @cached_property
    def _shards(self) -> Dataset[ItemCountTable]:
        return self._item_counts.localize_if_small()

    def _map_count_tables[R](self, function: Callable[[pa.Table], R]) -> list[R]:
        return self._shards.map_records(lambda shard: function(shard.table)).collect_records()


def read_dataset(source: TransactionSource) -> TransactionDataset:
    """Cache the blocks of `source`, and count their items in the same job."""
    schema = pa.schema({"group": source.group_type, "item": source.item_type, "count": pa.int64()})
    scanned = source.blocks.map_partitions(partial(_scan_blocks, schema))
    cached = scanned.cache_records(prefetch=[ItemCountTable, TransactionBlock])
    statistics = cached.get_metrics(_ReadStatistics)
    length_histogram = sum((task.length_histogram for task in statistics), Counter())
    _validate_sums(source, cached, length_histogram.total())
    item_counts = (
        cached.get_side_output(ItemCountTable)
        .localize_if_small(_shuffle_counts)
        .map_partitions(lambda _, tables: [_merge_counts(schema, list(tables))])
        .cache_records()
    )
    return TransactionDataset(
        source,
        cached,
        sum(task.fingerprint for task in statistics),
        length_histogram,
        sum_dropped_counts(cached.metrics),
        [task.block_variance for task in statistics if task.block_variance.basket_count],
        item_counts,
    )


def _validate_sums(
    source: TransactionSource, cached: CachedDataset[TransactionBlock], basket_count: int
) -> None:
    """Raise InputError if a sum of the weights or of the values in `cached` can overflow."""
    if source.weight_col is not None and basket_count > MAX_WEIGHT_SUM:
        max_weight = max(block.max_weight for block in cached.get_metrics(_WeightStatistics))
        raise InputError(
            f"weight_col={source.weight_col!r} overflows: weights such as {max_weight:,} sum to "
            f"{basket_count:,}, and the limit is {MAX_WEIGHT_SUM:,}. Divide them by a constant."
        )
    if source.value_expr is not None:
        item_values.validate_magnitudes(cached.get_metrics(item_values.ValueMagnitudes), source.value_expr)


def compute_shard_count[T](records: CachedDataset[T]) -> int:
    """Return the number of tasks in which to aggregate `records` by key."""
    return max(records.engine.core_count, records.size_bytes // _TARGET_SHARD_BYTES)


def validate_basket_count(
    basket_count: int, min_baskets: int | None, overwrites_result: bool = False
) -> None:
    """Raise InputError if `basket_count` is below `min_baskets`, by default 1 if `overwrites_result`."""
    if min_baskets is not None and basket_count < min_baskets:
        raise InputError(f"The input has {basket_count:,} baskets, fewer than min_baskets={min_baskets:,}.")
    if min_baskets is None and overwrites_result and basket_count == 0:
        raise InputError(
            "The input has no baskets, so the existing result stays. "
            "To replace it, give min_baskets=0 with the input."
        )


def verify_fingerprint(observed: int, expected: int) -> None:
    """Raise InputError if a pass read other blocks than the first pass did, as after a task retry."""
    if observed != expected:
        raise InputError(
            "The input changed while it was read: two attempts at one task read different rows. "
            "Run again on an input that does not change, or set work_dir."
        )


def find_most_frequent_items(dataset: TransactionDataset, top_count: int) -> tuple[int, pa.Table]:
    """Return the number of distinct items, and the `item` and `count` of the `top_count` most frequent.

    Counts are summed over the groups of `dataset`. Ties are ordered by item.
    """

    def summarize_shard(shard: pa.Table) -> tuple[int, pa.Table]:
        items, codes = arrays.factorize_values(shard["item"])
        counts = np.bincount(codes, shard["count"].to_numpy(), len(items)).astype(np.int64)
        return len(items), select_top_items(pa.table({"item": items, "count": counts}))

    def select_top_items(table: pa.Table) -> pa.Table:
        counts = table["count"].to_numpy()
        if len(counts) > top_count:
            table = table.filter(counts >= np.partition(counts, -top_count)[-top_count])
        items = arrays.combine_chunks(table["item"])
        table = table.take(arrays.find_indices(arrays.sort_ascending(items), items))
        return table.take(np.argsort(-table["count"].to_numpy(), kind="stable")[:top_count])

    item_counts, top_tables = zip(*dataset.map_shards(summarize_shard), strict=True)
    return sum(item_counts), select_top_items(pa.concat_tables(top_tables))


def _scan_blocks(
    schema: pa.Schema, task: TaskContext, blocks: Iterator[SourceBlock]
) -> Iterator[TransactionBlock]:
    """Yield `blocks` with fingerprints. Emit their item counts in `schema`, and report `_ReadStatistics`."""
    count_tables: list[ItemCountTable] = []
    task_fingerprint, length_histogram, variance = 0, Counter[int](), BlockVariance()
    for block in blocks:
        assert isinstance(block, TransactionBlock), "a ColumnBlock must pass through ItemEncoding first"
        item_hashes = arrays.hash_values(block.items)
        fingerprint = compute_block_checksum(block, item_hashes)
        task_fingerprint += fingerprint
        length_counts = np.bincount(get_lengths(block.baskets), block.weights).astype(np.int64)
        if block.weights is not None:
            stored_load = int(np.bitwise_count(block.weights) @ (get_lengths(block.baskets) + 1))
            task.report_metric(_WeightStatistics(int(block.weights.max(initial=0)), stored_load))
        if block.values is not None:
            task.report_metric(item_values.ValueMagnitudes.from_values(block.values))
        lengths = np.flatnonzero(length_counts)
        length_histogram.update(dict(zip(lengths.tolist(), length_counts[lengths].tolist(), strict=True)))
        count_table, code_counts = _count_block_items(schema, block)
        count_tables.append(count_table)
        if block.group_indices is None:  # grouped data is always shuffled, so it needs no homogeneity test
            block_variance = BlockVariance.from_block(get_set_count(block.baskets), item_hashes, code_counts)
            variance = BlockVariance.merge_statistics([variance, block_variance])
        yield block._replace(fingerprint=fingerprint)
        if sum(len(counts.table) for counts in count_tables) > _MAX_BUFFERED_COUNT_ROWS:
            task.emit_side_output(_merge_counts(schema, count_tables))
            count_tables = []
    if count_tables:
        task.emit_side_output(_merge_counts(schema, count_tables))
    task.report_metric(_ReadStatistics(task_fingerprint, length_histogram, variance))


def _count_block_items(schema: pa.Schema, block: TransactionBlock) -> tuple[ItemCountTable, Int64Array]:
    """Return the item counts of `block` as a table, and as an array by the codes of `encode_group_items`."""
    baskets, group_indices, item_indices = encode_group_items(block)
    if block.weights is None:
        code_counts = count_items(baskets, len(item_indices))
    else:
        code_counts = count_weighted_items(baskets, block.weights, len(item_indices))
    used_codes = np.flatnonzero(code_counts)
    if block.group_indices is None:
        basket_counts = np.array([get_set_count(baskets) if block.weights is None else block.weights.sum()])
    else:
        basket_counts = np.bincount(block.group_indices, block.weights).astype(np.int64)
    used_groups = np.flatnonzero(basket_counts)
    null_items = pa.nulls(len(used_groups), block.items.type)
    columns = [
        block.groups.take(np.concatenate([group_indices[used_codes], used_groups])),
        pa.concat_arrays([block.items.take(item_indices[used_codes]), null_items]),
        np.concatenate([code_counts[used_codes], basket_counts[used_groups]]),
    ]
    return ItemCountTable(pa.table(columns, names=schema.names).cast(schema)), code_counts


def _merge_counts(schema: pa.Schema, count_tables: Sequence[ItemCountTable]) -> ItemCountTable:
    """Sum `count_tables` by group and item. Each must have distinct rows."""
    if len(count_tables) == 1:
        return count_tables[0]
    table = pa.concat_tables([schema.empty_table(), *(counts.table for counts in count_tables)])
    items, codes = arrays.factorize_values(table["item"])
    if not pa.types.is_null(table["group"].type):
        rows = TransactionBlock(items, create_singletons(codes), *arrays.factorize_values(table["group"]))
        codes = encode_group_items(rows)[0].items
    sums = np.bincount(codes, table["count"].to_numpy()).astype(np.int64)  # exact below 2**53
    distinct_rows = table.take(arrays.find_representative_rows(codes))
    return ItemCountTable(distinct_rows.set_column(2, "count", pa.array(sums)))


def _shuffle_counts(count_tables: CachedDataset[ItemCountTable]) -> Dataset[ItemCountTable]:
    """Partition the rows of `count_tables` by item, or by group where the item is null."""
    shard_count = compute_shard_count(count_tables)
    return count_tables.map_partitions(partial(_route_counts, shard_count)).shuffle_records(shard_count)


def _route_counts(
    shard_count: int, _: TaskContext, count_tables: Iterator[ItemCountTable]
) -> Iterator[Routed[ItemCountTable]]:
    for (table,) in count_tables:
        items, groups = table["item"], table["group"]
        hashes = np.where(items.is_valid(), arrays.hash_values(items), arrays.hash_values(groups))
        shards = assign_hash_partitions(hashes, shard_count)
        for shard, rows in enumerate(group_rows_by_label(shards, shard_count)):
            yield Routed(shard, ItemCountTable(table.take(rows)))
