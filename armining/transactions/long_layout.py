"""The `long` layout: grouping rows into baskets by key.

Consecutive rows with equal keys form a fragment. Fragments are shuffled by a hash of the key, and then joined
on the key itself, so hash collisions do not merge baskets.
"""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, repeat
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining import limits
from armining.execution.dataset import Dataset
from armining.execution.partitioning import assign_hash_partitions, group_rows_by_label
from armining.execution.serialization import serialize_record
from armining.execution.spill_files import create_spill_file
from armining.execution.tables import ComputedTable
from armining.execution.tasks import Routed, TaskContext
from armining.kernels.encoding.fragment_merging import merge_fragments
from armining.kernels.structures import sets
from armining.kernels.structures.sets import CodeArray, Int64Array, SetArray
from armining.transactions import arrays
from armining.transactions.blocks import (
    TARGET_BLOCK_ITEM_COUNT,
    DroppedCounts,
    SourceBlock,
    TransactionBlock,
    build_block,
)
from armining.transactions.layouts import VALUE_COL, Layout
from armining.transactions.record_batches import ColumnSelection, cast_batch, compute_task_count
from armining.transactions.vocabulary import decode_sets
lazy from armining.transactions import basket_columns
lazy from armining.transactions.item_values import take_values

# A spill divides each batch, so a higher fan-out would make small records, whose overhead dominates.
_SPILL_PARTITION_BITS, _MAX_SPILL_DEPTH = 3, 3
_HASH_TABLE_BYTES_PER_KEY = 150


class BasketFragments(NamedTuple):
    """Partial baskets from one batch. Several fragments may have the same key."""

    origin: tuple[int, int]  # the task and batch indices, which restore the input order after a shuffle
    keys: pa.StructArray  # for each fragment: the key columns, then the group column if there is one
    items: pa.Array
    item_indices: SetArray  # for each fragment, indices into `items`
    values: Int64Array | None = None  # for each of `item_indices.items`
    columns: pa.RecordBatch | None = None  # for each fragment, `Layout.basket_level_cols`

    @property
    def join_memory_bytes(self) -> int:
        """The memory needed to join the fragments: three copies, and a hash table of the keys."""
        buffers = (self.keys, self.items, *self.item_indices, self.values, self.columns)
        size_bytes = sum(int(buffer.nbytes) for buffer in buffers if buffer is not None)
        return 3 * size_bytes + _HASH_TABLE_BYTES_PER_KEY * len(self.keys)


class KeyedBaskets(NamedTuple):
    """Complete baskets. The fields are those of `BasketFragments`, but `keys` are distinct."""

    keys: pa.StructArray
    items: pa.Array
    item_indices: SetArray
    values: Int64Array | None
    columns: pa.RecordBatch | None


def build_long_layout_blocks(layout: Layout, selection: ColumnSelection) -> Dataset[SourceBlock]:
    """Group the rows of `selection` into blocks, with a basket for each key and group of `layout`."""
    return group_rows(layout, selection).map_partitions(partial(_to_blocks, layout))


def group_long_rows(layout: Layout, selection: ColumnSelection) -> ComputedTable:
    """Group the rows of `selection` into a table with a row for each basket.

    Its columns are the key columns of `layout`, its group and attribute columns, and a list of distinct,
    ascending items.
    """
    key_fields = map(
        selection.schema.field, dict.fromkeys([*_get_key_names(layout), *layout.basket_level_cols])
    )
    item_field = selection.schema.field(layout.item_cols[0])
    schema = pa.schema([*key_fields, (item_field.name, pa.list_(item_field.type))])
    return ComputedTable(group_rows(layout, selection).map_records(partial(_to_batch, schema)), schema)


def compute_shuffle_task_count(selection: ColumnSelection) -> int:
    """Return the number of tasks that join the baskets of `selection`.

    It grows with the input, because under dynamic allocation few cores may be registered at planning time.
    """
    core_count = selection.batches.engine.core_count
    if selection.estimated_bytes:
        return compute_task_count(selection.estimated_bytes, core_count)
    return max(selection.partition_count, core_count)


def group_rows(layout: Layout, selection: ColumnSelection) -> Dataset[KeyedBaskets]:
    """Group the rows of `selection` by key and group. With `layout.value_expr`, items keep `VALUE_COL`."""
    fragments = selection.batches.map_partitions(partial(_extract_fragments, layout))
    if not selection.is_single_task:
        task_count = compute_shuffle_task_count(selection)
        routed = fragments.map_partitions(partial(_route_fragments, task_count))
        fragments = routed.shuffle_records(task_count)
    memory_fraction = fragments.engine.task_memory_bytes / limits.MAX_TASK_MEMORY_BYTES
    max_bytes = int(limits.MAX_BASKET_GROUPING_BYTES * memory_fraction)
    directory = fragments.engine.spill_directory
    return fragments.map_partitions(partial(_assemble_baskets, layout, max_bytes, directory))


def _get_key_names(layout: Layout) -> list[str]:
    return [*layout.key_cols, *([] if layout.group_col is None else [layout.group_col])]


def _extract_fragments(
    layout: Layout, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[BasketFragments]:
    """Yield the fragments of each of `batches`, and report the rows that are dropped."""
    dropped_counts, key_names = Counter[str](), _get_key_names(layout)
    for batch_index, batch in enumerate(batches):
        row_count = len(batch)
        for name in layout.key_cols:
            batch = batch.filter(batch[name].is_valid()) if batch[name].null_count else batch
        items = batch[layout.item_cols[0]]
        dropped_counts["rows with a null basket key"] += row_count - len(batch)
        dropped_counts["null items"] += items.null_count
        if len(batch):
            starts = _find_run_starts([batch[name] for name in (*key_names, *layout.basket_level_cols)])
            key_columns = [arrays.normalize_zeros(batch[name].take(starts)) for name in key_names]
            keys = pa.StructArray.from_arrays(key_columns, key_names)
            values = None if layout.value_expr is None else batch[VALUE_COL]
            block = build_block(np.diff(starts, append=len(batch)), items, values=values)
            columns = (
                batch.select(layout.basket_level_cols).take(starts) if layout.basket_level_cols else None
            )
            origin = task.index, batch_index
            yield BasketFragments(origin, keys, block.items, block.baskets, block.values, columns)
    task.report_metric(DroppedCounts(+dropped_counts))


def _find_run_starts(key_columns: list[pa.Array]) -> Int64Array:
    """Return the rows whose key may differ from the previous row's. Extra starts only add fragments."""
    is_start = np.zeros(len(key_columns[0]), bool)
    is_start[0] = True
    for column in key_columns:
        column = pa.array(arrays.factorize_values(column)[1]) if pa.types.is_struct(column.type) else column
        differs = pc.not_equal(column[1:], column[:-1])
        is_start[1:] |= np.asarray(differs.fill_null(True) if differs.null_count else differs)
    return np.flatnonzero(is_start)


def _route_fragments(
    task_count: int, _: TaskContext, records: Iterator[BasketFragments]
) -> Iterator[Routed[BasketFragments]]:
    for fragments in records:
        task_indices = assign_hash_partitions(arrays.hash_values(fragments.keys), task_count)
        yield from _split_fragments(fragments, task_indices, task_count)


def _split_fragments(
    fragments: BasketFragments, partitions: Int64Array, partition_count: int
) -> Iterator[Routed[BasketFragments]]:
    """Yield the subset of `fragments` in each non-empty partition. `partitions` has each fragment's."""
    for partition, rows in enumerate(group_rows_by_label(partitions, partition_count)):
        if len(rows):
            origin, keys, items, item_indices, values, columns = fragments
            subset = BasketFragments(
                origin,
                keys.take(rows),
                *_compact_dictionary(items, sets.take_sets(item_indices, rows)),
                None if values is None else take_values(item_indices, values, rows),
                None if columns is None else columns.take(rows),
            )
            yield Routed(partition, subset)


def _compact_dictionary(items: pa.Array, item_indices: SetArray) -> tuple[pa.Array, SetArray]:
    """Drop the `items` that `item_indices` does not use, unless the dictionary is comparatively small."""
    if 16 * len(items) < len(item_indices.items):
        return items, item_indices
    used_indices, codes = arrays.factorize_values(pa.array(item_indices.items))
    return items.take(used_indices), SetArray(item_indices.offsets, codes)


def _assemble_baskets(
    layout: Layout,
    max_bytes: int,
    spill_directory: str | None,
    task: TaskContext,
    records: Iterator[BasketFragments],
    depth: int = 0,
) -> Iterator[KeyedBaskets]:
    """Join `records` in memory or, if that needs over `max_bytes`, one spilled hash partition at a time.

    `depth` is the number of times that `records` were already partitioned.
    """
    buffered, buffered_bytes = list[BasketFragments](), 0
    for fragments in records:
        buffered.append(fragments)
        buffered_bytes += fragments.join_memory_bytes
        if buffered_bytes > max_bytes and depth < _MAX_SPILL_DEPTH:
            drained = (buffered.pop() for _ in range(len(buffered)))
            for partition in _spill_fragments(chain(drained, records), depth, spill_directory):
                yield from _assemble_baskets(layout, max_bytes, spill_directory, task, partition, depth + 1)
            return
    if buffered:
        yield from _join_fragments(layout, buffered)


def _spill_fragments(
    records: Iterable[BasketFragments], depth: int, directory: str | None
) -> Iterator[Iterator[BasketFragments]]:
    """Write `records` to files in `directory`, partitioned by key, and yield each partition."""
    partition_count = 1 << _SPILL_PARTITION_BITS
    record_counts = Counter[int]()
    with ExitStack() as stack:
        files = defaultdict[int, IO[bytes]](lambda: stack.enter_context(create_spill_file(directory)))
        for fragments in records:
            # The shuffle used the high bits of the hash, so each depth uses the next low bits.
            hashes = arrays.hash_values(fragments.keys) >> (depth * _SPILL_PARTITION_BITS)
            partitions = (hashes & (partition_count - 1)).view(np.int64)
            for partition, subset in _split_fragments(fragments, partitions, partition_count):
                files[partition].write(serialize_record(subset))
                record_counts[partition] += 1
        for partition, file in sorted(files.items()):
            with file:
                file.seek(0)
                yield map(pickle.load, repeat(file, record_counts[partition]))


def _join_fragments(layout: Layout, records: list[BasketFragments]) -> Iterator[KeyedBaskets]:
    """Merge the fragments with equal keys, and yield them in block sizes. It clears `records`."""
    records.sort(key=lambda fragments: fragments.origin)
    keys, basket_indices = arrays.factorize_values(pa.concat_arrays([record.keys for record in records]))
    items, codes = arrays.factorize_values(pa.concat_arrays([record.items for record in records]))
    codes_by_record = np.split(codes, np.cumsum([len(record.items) for record in records]))
    recoded = [
        SetArray(record.item_indices.offsets, new_codes.take(record.item_indices.items))
        for record, new_codes in zip(records, codes_by_record, strict=False)
    ]
    values = columns = None
    if layout.value_expr is not None:
        values = np.concatenate([record.values for record in records if record.values is not None])
    if layout.basket_level_cols:
        columns = pa.concat_batches([record.columns for record in records])
        columns = basket_columns.merge_fragment_columns(layout, columns, basket_indices, keys)
    records.clear()
    baskets, values = _merge_items(sets.concatenate_sets(recoded), values, basket_indices, len(keys))
    del recoded
    for start, stop in sets.iter_row_ranges(baskets, TARGET_BLOCK_ITEM_COUNT):
        encoded = _compact_dictionary(items, sets.slice_sets(baskets, start, stop))
        yield KeyedBaskets(
            keys[start:stop],
            *encoded,
            None if values is None else values[baskets.offsets[start] : baskets.offsets[stop]],
            None if columns is None else columns[start:stop],
        )


def _merge_items(
    fragments: SetArray, values: Int64Array | None, basket_indices: CodeArray, basket_count: int
) -> tuple[SetArray, Int64Array | None]:
    """Return `merge_fragments` of `fragments`, and the `values` of their items in the same order."""
    if values is None:
        return merge_fragments(fragments, basket_indices, basket_count), None
    indices = SetArray(fragments.offsets, np.arange(len(values), dtype=np.int32))
    offsets, order = merge_fragments(indices, basket_indices, basket_count)
    return SetArray(offsets, fragments.items.take(order)), values.take(order)


def _to_blocks(layout: Layout, task: TaskContext, records: Iterator[KeyedBaskets]) -> Iterator[SourceBlock]:
    """Yield a block for each of `records`, and report the baskets that are dropped."""
    dropped_counts = Counter[str]()
    for keys, items, item_indices, values, columns in records:
        groups = None if layout.group_col is None else keys.field(keys.type.num_fields - 1)
        block = TransactionBlock(items, item_indices, *arrays.factorize_groups(groups), values=values)
        if layout.is_plain:
            yield block
        else:
            columns = pa.record_batch({}) if columns is None else columns
            yield basket_columns.attach_basket_columns(layout, block, columns, dropped_counts)
    task.report_metric(DroppedCounts(+dropped_counts))


def _to_batch(schema: pa.Schema, baskets: KeyedBaskets) -> pa.RecordBatch:
    key_columns = dict(zip(baskets.keys.type.names, baskets.keys.flatten(), strict=True))
    if baskets.columns is not None:
        key_columns |= dict(zip(baskets.columns.schema.names, baskets.columns.columns, strict=True))
    sorted_items = arrays.sort_ascending(baskets.items)
    ranks = sets.recode_items(baskets.item_indices, arrays.find_indices(baskets.items, sorted_items))
    columns = [*key_columns.values(), decode_sets(ranks, sorted_items)]
    return cast_batch(pa.RecordBatch.from_arrays(columns, schema.names), schema)
