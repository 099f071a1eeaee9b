"""Input layouts, and the conversion of batches to blocks for those in which a row is a basket."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError
from armining.execution.tasks import TaskContext
from armining.kernels.structures.sets import BoolMask
from armining.transactions.arrays import factorize_values, is_numeric_type
from armining.transactions.basket_fields import split_basket_fields
from armining.transactions.blocks import (
    DroppedCounts,
    SourceBlock,
    TransactionBlock,
    build_block,
    build_block_from_lists,
)
from armining.transactions.record_batches import cast_batch, is_list_type
from armining.transactions.table_layout import build_column_block
lazy from armining.transactions.basket_columns import attach_basket_columns

VALUE_COL = "_armining_value"  # the column that a batch gains for `value_expr`, in millionths
NUMBER_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
TRUE_LITERALS = ("true", "t", "yes", "y", "x")
FALSE_LITERALS = ("false", "f", "no", "n", "", "?", "na", "nan", "null")


@dataclass(frozen=True)
class Layout:
    """The role of each input column. Column names have the letter case of the input."""

    name: str
    item_cols: tuple[str, ...]
    key_cols: tuple[str, ...] = ()
    group_col: str | None = None
    label_col: str | None = None
    item_separator: str | None = None  # set only for `arrays` whose baskets are strings
    value_expr: str | None = None
    weight_col: str | None = None
    customer_col: str | None = None
    attribute_cols: tuple[str, ...] = ()
    max_basket_size: int | None = None

    @property
    def basket_level_cols(self) -> list[str]:
        """The distinct columns, other than the key and the group, that have one value for each basket."""
        names = [self.weight_col, self.customer_col, *self.attribute_cols]
        return list(dict.fromkeys(name for name in names if name is not None))

    @property
    def is_plain(self) -> bool:
        """Whether every basket is kept, and has only items and a group."""
        return not self.basket_level_cols and self.value_expr is None and self.max_basket_size is None

    @property
    def columns(self) -> list[str]:
        """The distinct names of all columns that have a role."""
        names = [*self.key_cols, *self.item_cols, self.group_col, self.label_col, *self.basket_level_cols]
        return list(dict.fromkeys(name for name in names if name is not None))

    @property
    def explicit_options(self) -> dict[str, Any]:
        """The options that select this layout with no inference."""
        if self.name == "long":
            return {"layout": "long", "basket_col": list(self.key_cols), "item_col": self.item_cols[0]}
        if self.name == "arrays":
            separator_option = {} if self.item_separator is None else {"item_separator": self.item_separator}
            return {"layout": "arrays", "items_col": self.item_cols[0], **separator_option}
        return {"layout": self.name}


def resolve_item_type(layout: Layout, schema: pa.Schema) -> pa.DataType:
    """Return the item type. Raise InputError if a column's type in `schema` is invalid for `layout`."""
    column_types = {name: schema.field(name).type for name in layout.columns}
    allows_lists = layout.name in ("arrays", "baskets") and len(layout.item_cols) == 1
    for name, data_type in column_types.items():
        if allows_lists and is_list_type(data_type) and name in (*layout.item_cols, layout.label_col):
            column_types[name] = data_type = data_type.value_type
        if is_list_type(data_type) and data_type != schema.field(name).type:
            raise InputError(
                f"The column {name!r} has arrays of arrays, which the {layout.name} layout cannot use. If "
                "each row is a sequence of baskets, use mine_sequences (`armining sequences`)."
            )
        if not _is_comparable(data_type):
            raise InputError(
                f"The column {name!r} has {data_type}, which the {layout.name} layout cannot use there. "
                "Give strings, numbers, dates, binary or structs of those, or omit the column."
            )
    if layout.name in ("one-hot", "table"):
        return pa.string()
    return _find_common_type({column_types[name] for name in layout.item_cols})


def _is_comparable(data_type: pa.DataType) -> bool:
    if pa.types.is_struct(data_type):
        return data_type.num_fields > 0 and all(_is_comparable(field.type) for field in data_type)
    return not pa.types.is_nested(data_type) and not isinstance(data_type, pa.BaseExtensionType)


def _find_common_type(data_types: set[pa.DataType]) -> pa.DataType:
    if len(data_types) == 1:
        return data_types.pop()
    if all(map(pa.types.is_integer, data_types)):
        return pa.int64()
    if all(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) for data_type in data_types):
        return pa.float64()
    return pa.string()


def convert_batch(
    layout: Layout, item_type: pa.DataType, batch: pa.RecordBatch, dropped_counts: Counter[str] | None = None
) -> SourceBlock:
    """Return a block of `item_type` items with a basket for each row of `batch`.

    Only `weight_col` and `max_basket_size` drop baskets. `dropped_counts` gains those of the latter.
    """
    block = _convert_items(layout, item_type, batch)
    if layout.is_plain:
        return block
    assert isinstance(block, TransactionBlock)
    return attach_basket_columns(
        layout, block, batch, Counter() if dropped_counts is None else dropped_counts
    )


def _convert_items(layout: Layout, item_type: pa.DataType, batch: pa.RecordBatch) -> SourceBlock:
    groups = None if layout.group_col is None else batch[layout.group_col]
    item_columns = _split_baskets(layout, batch).select(layout.item_cols)
    if layout.name == "table" and layout.is_plain:
        return build_column_block(item_columns, groups)
    if layout.name == "table":  # `attach_basket_columns` encodes the rows that it keeps
        return build_block(np.zeros(len(batch), np.int64), pa.array([], item_type), groups)
    if layout.value_expr is not None:
        return _build_valued_block(layout, item_columns[0], batch[VALUE_COL], groups)
    if layout.name == "one-hot":
        is_present = _parse_one_hot_columns(item_columns)
        codes = pa.array(np.nonzero(is_present)[1].astype(np.int32))
        items = pa.DictionaryArray.from_arrays(codes, layout.item_cols)
        return build_block(is_present.sum(axis=1), items, groups)
    if is_list_type(item_columns[0].type):
        return build_block_from_lists(item_columns[0], groups)
    column_major = pa.concat_arrays([column.cast(item_type) for column in item_columns.columns])
    row_major_order = np.arange(len(column_major)).reshape(item_columns.num_columns, -1).T.ravel()
    basket_lengths = np.full(len(batch), item_columns.num_columns)
    return build_block(basket_lengths, column_major.take(row_major_order), groups)


def _build_valued_block(
    layout: Layout, baskets: pa.Array, values: pa.Array, groups: pa.Array | None
) -> TransactionBlock:
    """Return the block of the list arrays `baskets` and `values`. A null list of values is all zeros."""
    lengths = baskets.value_lengths().to_numpy()
    differs = pc.not_equal(values.value_lengths(), lengths)
    if differs.true_count:
        row = pc.index(differs, True).as_py()
        raise InputError(
            f"value_expr={layout.value_expr!r} must have one value for each item of {layout.item_cols[0]!r}, "
            f"but has {len(values[row])} for the {lengths[row]} items {baskets[row].as_py()[:10]}."
        )
    millionths = values.flatten()
    if values.null_count:
        has_value = np.repeat(np.asarray(values.is_valid()), lengths)
        millionths = pc.replace_with_mask(pa.repeat(0, len(has_value)), has_value, millionths)
    return build_block(lengths, baskets.flatten(), groups, millionths)


def _split_baskets(layout: Layout, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return `batch` with a list for each basket that `layout` stores in a string."""
    name = layout.item_cols[0]
    if layout.item_separator is None or is_list_type(batch[name].type):
        return batch
    baskets = split_basket_fields(batch[name], layout.item_separator, name)
    return batch.set_column(batch.schema.get_field_index(name), name, baskets)


def convert_spark_batch(layout: Layout, schema: pa.Schema, batch: pa.RecordBatch) -> SourceBlock:
    """Cast the columns of `layout` in `batch` from Spark's types to `schema`, and call `convert_batch`."""
    batch = cast_batch(batch.select(schema.names), schema)
    return convert_batch(layout, resolve_item_type(layout, schema), batch)


def iter_row_blocks(
    layout: Layout, item_type: pa.DataType, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[SourceBlock]:
    """Yield a block for each non-empty batch of `batches`, and report the nulls that are dropped."""
    dropped_counts = Counter[str]()
    for batch in batches:
        if layout.name == "arrays":
            batch = _split_baskets(layout, batch)
            baskets = batch[layout.item_cols[0]]
            dropped_counts["null baskets"] += baskets.null_count
            dropped_counts["null items"] += baskets.flatten().null_count
            batch = batch.filter(baskets.is_valid()) if baskets.null_count else batch
        elif layout.name == "table":
            dropped_counts.update({f"nulls in {name}": batch[name].null_count for name in layout.item_cols})
        if len(batch):
            yield convert_batch(layout, item_type, batch, dropped_counts)
    task.report_metric(DroppedCounts(+dropped_counts))


def _parse_one_hot_columns(batch: pa.RecordBatch) -> BoolMask:
    """Return a row-by-column matrix: whether `batch` has true, a true literal or a positive number."""
    names, columns = batch.schema.names, batch.columns
    is_present = np.empty((len(columns), len(batch)), bool)
    string_indices = [index for index, column in enumerate(columns) if pa.types.is_string(column.type)]
    for index in set(range(len(columns))).difference(string_indices):
        is_present[index] = _cast_to_boolean(names[index], columns[index])
    if string_indices and len(batch):  # in one call, because there may be thousands of columns
        literals, codes = factorize_values(pa.concat_arrays([columns[index] for index in string_indices]))
        is_true, is_valid = parse_boolean_literals(literals.fill_null(""))
        if not is_valid.all():
            offset = int(is_valid[codes].argmin())
            name, literal = names[string_indices[offset // len(batch)]], literals[codes[offset]].as_py()
            raise _create_one_hot_error(name, repr(literal[:60]))
        is_present[string_indices] = is_true[codes].reshape(len(string_indices), -1)
    return is_present.T


def _cast_to_boolean(name: str, column: pa.Array) -> BoolMask:
    if is_numeric_type(column.type):
        column = pc.greater(column.cast(pa.float64(), safe=False), 0)
    elif not pa.types.is_boolean(column.type):
        raise _create_one_hot_error(name, f"values of type {column.type}")
    return np.asarray(column.fill_null(False))


def parse_boolean_literals(literals: pa.Array) -> tuple[BoolMask, BoolMask]:
    """Return which of the strings `literals` mean true, and which mean either true or false."""
    normalized = pc.utf8_lower(pc.utf8_trim_whitespace(literals))
    is_number = pc.match_substring_regex(normalized, NUMBER_PATTERN)
    quantities = pc.if_else(is_number, normalized, "0").cast(pa.float64())
    is_true = pc.or_(pc.greater(quantities, 0), pc.is_in(normalized, pa.array(TRUE_LITERALS)))
    is_valid = pc.or_(is_number, pc.is_in(normalized, pa.array(TRUE_LITERALS + FALSE_LITERALS)))
    return np.asarray(is_true), np.asarray(is_valid)


def _create_one_hot_error(name: str, description: str) -> InputError:
    return InputError(
        f"The column {name!r} has {description}, but a one-hot value is true or false, yes or no, or a "
        f"quantity. If the column is not an item, set ignore_cols=[{name!r}]; if its values are items, "
        "layout='table'."
    )
