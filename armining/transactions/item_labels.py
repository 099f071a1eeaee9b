"""Display names for items, from the input column `label_col` or from the side table `labels`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.errors import InputError
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import group_rows_by_label
from armining.execution.tasks import Routed, TaskContext
from armining.kernels.structures.sets import CodeArray
from armining.options.declarations import InputOptions
from armining.transactions import arrays
from armining.transactions.casting import cast_or_null
from armining.transactions.dataset import TransactionDataset, compute_shard_count
from armining.transactions.record_batches import is_list_type, normalize_schema
from armining.transactions.side_tables import SideTables
lazy from armining.transactions.layouts import Layout

type LabelItems = dict[str, list[Any]]
"""The items of each label, by the text with which an option names that label."""


class LabelCounts(NamedTuple):
    """Rows of `item`, `label` and `count`, with no nulls."""

    table: pa.Table


def with_label_counts(
    layout: Layout, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield `batches` unchanged, and emit the `LabelCounts` of each as a side output."""
    for batch in batches:
        items, labels = batch[layout.item_cols[0]], batch[layout.label_col]
        if is_list_type(items.type):
            is_valid = pc.and_(items.is_valid(), labels.is_valid())
            items, labels = items.filter(is_valid), labels.filter(is_valid)
            if not items.value_lengths().equals(labels.value_lengths()):
                raise InputError(
                    f"label_col={layout.label_col!r} must have one label for each item of "
                    f"{layout.item_cols[0]!r}, but in some rows the two arrays differ in length."
                )
            items, labels = items.flatten(), labels.flatten()
        task.emit_side_output(LabelCounts(_sum_pair_counts(_create_pair_table(items, labels))))
        yield batch


def resolve_labels(
    dataset: TransactionDataset, items: pa.Array, options: InputOptions, side_tables: SideTables
) -> pa.Array | None:
    """Return the most frequent label of each of `items`, the smallest among ties, or null if it has none.

    Return None if there is neither a `labels` table in `side_tables` nor a `label_col` in `options`.
    """
    if side_tables.labels is not None:
        tables = list(_select_top_labels(items, [LabelCounts(_convert_label_table(side_tables.labels))]))
    elif options.label_col is not None:
        tables = (
            dataset.cached.get_side_output(LabelCounts)
            .localize_if_small(partial(_shuffle_label_counts, items))
            .map_partitions(lambda _, label_counts: _select_top_labels(items, list(label_counts)))
            .collect_records()
        )
    else:
        return None
    if not tables:
        return pa.nulls(len(items), pa.string())
    table = pa.concat_tables(tables)
    rows = np.full(len(items), -1)
    rows[table["item"].to_numpy()] = np.arange(len(table))
    return _cast_labels(table["label"]).take(pa.array(rows, mask=rows < 0))


def has_labels(options: InputOptions, side_tables: SideTables) -> bool:
    return side_tables.labels is not None or options.label_col is not None


def find_label_items(
    dataset: TransactionDataset, options: InputOptions, side_tables: SideTables, entries: Sequence[Any]
) -> LabelItems:
    """Return the items of each of `entries` that is a label in `side_tables` or `dataset`.

    These are the items that `resolve_labels` gives that label or, if none, those that have it in some row.
    """
    if not entries or not has_labels(options, side_tables):
        return {}
    select_rows = partial(_select_label_rows, _format_entries(entries))
    if side_tables.labels is not None:
        tables = [select_rows(LabelCounts(_convert_label_table(side_tables.labels)))]
    else:
        tables = dataset.cached.get_side_output(LabelCounts).map_records(select_rows).collect_records()
    if not any(map(len, tables)):
        return {}
    pairs = pa.concat_tables(tables)
    keys = cast_or_null(arrays.combine_chunks(pairs["item"]), dataset.source.item_type)
    items = arrays.factorize_values(keys.drop_null())[0]
    top_labels = resolve_labels(dataset, items, options, side_tables)
    return match_labels(keys, pairs["label"], entries) | match_labels(items, top_labels, entries)


def match_labels(items: pa.Array, labels: pa.Array, entries: Sequence[Any]) -> LabelItems:
    """Return the distinct `items` of each of `entries` that is in `labels`, ignoring surrounding spaces."""
    names, trimmed_labels = _format_entries(entries), pc.utf8_trim_whitespace(_cast_labels(labels))
    first_entries = arrays.find_indices(names, names)
    rows = group_rows_by_label(arrays.find_indices(trimmed_labels, names), len(names))
    return {
        str(entry): arrays.sort_ascending(arrays.factorize_values(items.take(rows[index]))[0])
        .drop_null()
        .to_pylist()
        for entry, index in zip(entries, first_entries.tolist(), strict=True)
        if len(rows[index])
    }


def _format_entries(entries: Sequence[Any]) -> pa.Array:
    return pc.utf8_trim_whitespace(pa.array(map(str, entries), pa.string()))


def _select_label_rows(names: pa.Array, label_counts: LabelCounts) -> pa.Table:
    table = label_counts.table
    return table.filter(pc.is_in(pc.utf8_trim_whitespace(_cast_labels(table["label"])), names))


def _convert_label_table(labels: pa.Table) -> pa.Table:
    if labels.num_columns != 2:
        raise InputError(f"labels has the columns {labels.column_names}. Give two: the item, then its name.")
    return _create_pair_table(*map(arrays.combine_chunks, labels.columns))


def _create_pair_table(items: pa.Array, labels: pa.Array) -> pa.Table:
    return pa.table({"item": items, "label": labels, "count": np.ones(len(items), np.int64)}).drop_null()


def _sum_pair_counts(table: pa.Table) -> pa.Table:
    """Sum the `count` of `table` by item and label."""
    pairs = arrays.pack_code_pairs(_encode_values(table["item"]), _encode_values(table["label"]))
    codes = arrays.factorize_values(pa.array(pairs))[1]
    counts = np.bincount(codes, table["count"].to_numpy()).astype(np.int64)
    table = table.take(arrays.find_representative_rows(codes)).set_column(2, "count", pa.array(counts))
    return table.cast(normalize_schema(table.schema))


def _encode_values(column: pa.ChunkedArray) -> NDArray[np.integer]:
    values = arrays.combine_chunks(column)
    is_encoded = pa.types.is_dictionary(values.type)
    return np.asarray(values.indices) if is_encoded else arrays.factorize_values(values)[1]


def _find_item_indices(table: pa.Table, items: pa.Array) -> CodeArray:
    """Return the index in `items` of each row's item in `table`, or -1."""
    keys = arrays.combine_chunks(table["item"])
    try:
        keys = keys.cast(items.type)
    except pa.ArrowException:
        raise InputError(
            f"labels has keys of type {keys.type} that cannot be items of type {items.type}. "
            "Its first column must contain the items."
        ) from None
    return arrays.find_indices(keys, items)


def _shuffle_label_counts(items: pa.Array, label_counts: CachedDataset[LabelCounts]) -> Dataset[LabelCounts]:
    """Partition the rows of `label_counts` by item, dropping those whose item is not in `items`."""
    shard_count = compute_shard_count(label_counts)

    def route_rows(_: TaskContext, records: Iterator[LabelCounts]) -> Iterator[Routed[LabelCounts]]:
        for (table,) in records:
            item_indices = _find_item_indices(table, items)
            shards = np.where(item_indices < 0, -1, item_indices % shard_count)
            for shard, rows in enumerate(group_rows_by_label(shards, shard_count)):
                if len(rows):
                    yield Routed(shard, LabelCounts(table.take(rows)))

    return label_counts.map_partitions(route_rows).shuffle_records(shard_count)


def _select_top_labels(items: pa.Array, label_counts: Sequence[LabelCounts]) -> Iterator[pa.Table]:
    """Yield a table with the top label of each of `items` in `label_counts`. Its `item` is an index."""
    if not label_counts:
        return
    table = pa.concat_tables(counts.table for counts in label_counts)
    item_indices = _find_item_indices(table, items)
    table = _sum_pair_counts(table.set_column(0, "item", pa.array(item_indices)).filter(item_indices >= 0))
    table = table.sort_by([("item", "ascending"), ("count", "descending"), ("label", "ascending")])
    yield table.take(np.unique(table["item"].to_numpy(), return_index=True)[1])


def _cast_labels(labels: pa.Array | pa.ChunkedArray) -> pa.Array:
    try:
        return arrays.combine_chunks(labels).cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"The labels are of type {labels.type}, which is not text. Give strings.") from None
