"""From an opened input to baskets: blocks for mining, or one row per basket for recommending."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from armining.errors import OptionError
from armining.execution.dataset import Dataset
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.options.declarations import InputOptions
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import find_column
from armining.readers.format_detection import clear_label_col
from armining.readers.layout_inference import resolve_layout
from armining.transactions.blocks import TransactionBlock, TransactionSource
from armining.transactions.item_labels import with_label_counts
from armining.transactions.layouts import Layout, convert_batch, iter_row_blocks, resolve_item_type
from armining.transactions.long_layout import build_long_layout_blocks, group_long_rows
from armining.transactions.table_layout import ColumnBlock
lazy from armining.readers.value_expression import select_rows_with_values

type BlockConverter = Callable[[pa.RecordBatch], TransactionBlock | ColumnBlock]
"""Returns a block with exactly one basket for each row of a batch."""


class BasketRows(NamedTuple):
    """An input with one row for each basket, and all its columns. No row is read yet."""

    schema: pa.Schema  # with no dictionary types, though the batches may have them
    batches: Dataset[pa.RecordBatch]
    layout: Layout
    is_aggregated: bool  # from `long` rows: the columns are the key, the group, and last the basket's items
    convert_batch: BlockConverter

    def count_baskets(self, max_count: int) -> int:
        """Return the number of baskets, up to `max_count`. As in mining, a null array is no basket."""
        items_col = self.layout.item_cols[0] if self.layout.name == "arrays" else None
        counts = self.batches.map_partitions(partial(_count_baskets, items_col, max_count))
        return min(sum(counts.collect_records()), max_count)


def open_source(engine: Engine, reader: BatchReader, options: InputOptions) -> TransactionSource:
    """Return the baskets of `reader`. Only its first rows are read, and only to infer the layout."""
    reader, layout, remarks = resolve_layout(reader, clear_label_col(options))
    layout = _assign_basket_columns(layout, reader, options)
    resolve_item_type(layout, reader.schema)
    dictionary_names = _get_dictionary_names(layout, reader)
    if layout.value_expr is None:
        selection = reader.select_rows(engine, layout.columns, dictionary_names, options.where)
    else:
        selection = select_rows_with_values(engine, reader, layout, dictionary_names, options.where)
    if layout.label_col is not None:
        selection = selection._replace(
            batches=selection.batches.map_partitions(partial(with_label_counts, layout))
        )
    schema, item_type = selection.schema, resolve_item_type(layout, selection.schema)
    if layout.name == "long":
        blocks = build_long_layout_blocks(layout, selection)
    else:
        blocks = selection.batches.map_partitions(partial(iter_row_blocks, layout, item_type))
    encoded_cols = layout.item_cols if layout.name == "table" else layout.attribute_cols
    return TransactionSource(
        blocks,
        item_type,
        pa.null() if layout.group_col is None else schema.field(layout.group_col).type,
        layout.name,
        selection.read_route,
        layout.explicit_options,
        remarks,
        pa.schema(map(schema.field, encoded_cols)) if encoded_cols else None,
        reader.is_text,
        location=reader.location,
        snapshot=reader.snapshot,
        value_expr=layout.value_expr,
        weight_col=layout.weight_col,
        customer_col=layout.customer_col,
    )


def open_basket_rows(engine: Engine, reader: BatchReader, options: InputOptions) -> BasketRows:
    """Return the rows of `reader` that satisfy `options.where`, grouped by key in the `long` layout."""
    reader, layout = resolve_row_layout(reader, options)
    is_long = layout.name == "long"
    names = layout.columns if is_long else reader.row_columns
    selection = reader.select_rows(engine, names, _get_dictionary_names(layout, reader), options.where)
    schema, batches = selection.schema, selection.batches
    if is_long:
        table = group_long_rows(layout, selection)
        schema, batches, layout = table.schema, table.batches, replace(layout, name="arrays", key_cols=())
    converter = partial(convert_batch, layout, resolve_item_type(layout, schema))
    return BasketRows(schema, batches, layout, is_long, converter)


def resolve_row_layout(reader: BatchReader, options: InputOptions) -> tuple[BatchReader, Layout]:
    """Return the reader and the validated layout of baskets to which a model is applied."""
    reader, layout, _ = resolve_layout(reader, options.model_copy(update={"label_col": None}))
    layout = replace(layout, attribute_cols=_assign_basket_columns(layout, reader, options).attribute_cols)
    resolve_item_type(layout, reader.schema)
    return reader, layout


def _assign_basket_columns(layout: Layout, reader: BatchReader, options: InputOptions) -> Layout:
    """Return `layout` with the values, weights, customers, attributes and size limit of `options`."""
    for message in options.iter_layout_conflicts(layout.name):
        raise OptionError(message)

    def find_basket_column(name: str, option_name: str) -> str:
        column = find_column(name, reader.schema.names, option_name)
        if column in layout.item_cols:
            raise OptionError(f"{option_name} names {name!r}, which has the items: give another column.")
        return column

    attribute_cols = [find_basket_column(name, "attribute_cols") for name in options.attribute_cols or ()]
    weight_col, customer_col = (
        None if name is None else find_basket_column(name, option_name)
        for option_name, name in (("weight_col", options.weight_col), ("customer_col", options.customer_col))
    )
    return replace(
        layout,
        value_expr=options.value_expr,
        weight_col=weight_col,
        customer_col=customer_col,
        attribute_cols=tuple(dict.fromkeys(attribute_cols)),
        max_basket_size=options.max_basket_size,
    )


def _get_dictionary_names(layout: Layout, reader: BatchReader) -> set[str]:
    """The columns of a text file would share one dictionary, but the `table` layout needs one for each."""
    if layout.name == "one-hot" or (layout.name == "table" and reader.is_text):
        return set()
    plain_names = {*layout.key_cols, layout.group_col, *layout.basket_level_cols}
    return set(filter(None, {*layout.item_cols, layout.label_col} - plain_names))


def _count_baskets(
    items_col: str | None, max_count: int, _: TaskContext, batches: Iterator[pa.RecordBatch]
) -> list[int]:
    basket_count = 0
    while basket_count < max_count and (batch := next(batches, None)) is not None:
        basket_count += len(batch) - (0 if items_col is None else batch[items_col].null_count)
    return [basket_count]
