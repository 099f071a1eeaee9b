"""Columns with one value for each basket: its weight, its customer and its attributes."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array
from armining.transactions import arrays
from armining.transactions.blocks import MAX_WEIGHT_SUM, SourceBlock, TransactionBlock, take_baskets
from armining.transactions.exact_numbers import parse_doubles
from armining.transactions.table_layout import build_column_block
lazy from armining.transactions import item_values

if TYPE_CHECKING:
    from armining.transactions.layouts import Layout

OVERSIZED_BASKETS = "baskets over max_basket_size"  # a key of the summary's `dropped`


def attach_basket_columns(
    layout: Layout, block: TransactionBlock, columns: pa.RecordBatch, dropped_counts: Counter[str]
) -> SourceBlock:
    """Return `block` with the weights, customers and attributes in `columns`, which has a row per basket.

    Baskets of weight 0 are dropped. So are those over `layout.max_basket_size`, which `dropped_counts` gains.
    """
    is_kept = np.ones(sets.get_set_count(block.baskets), bool)
    if layout.weight_col is not None:
        weights = parse_weights(columns[layout.weight_col], layout.weight_col)
        block, is_kept = block._replace(weights=weights), weights > 0
    if layout.customer_col is not None:
        block = block._replace(customers=_normalize_customers(columns[layout.customer_col]))
    if layout.max_basket_size is not None:
        is_oversized = _mark_oversized(block, layout.max_basket_size)
        oversized_weights = is_oversized if block.weights is None else block.weights[is_oversized]
        dropped_counts[OVERSIZED_BASKETS] += int(oversized_weights.sum())
        is_kept &= ~is_oversized
    item_columns = columns.select(layout.item_cols if layout.name == "table" else layout.attribute_cols)
    if not is_kept.all():
        block = take_baskets(block, np.flatnonzero(is_kept))
        item_columns = item_columns.filter(is_kept) if item_columns.num_columns else item_columns
    if block.values is not None:
        block = block._replace(values=_apply_weights(block, block.values, layout.value_expr))
    if not item_columns.num_columns:
        return block
    return build_column_block(item_columns, weights=block.weights)._replace(
        groups=block.groups, group_indices=block.group_indices, base=block
    )


def parse_weights(column: pa.Array, weight_col: str) -> Int64Array:
    """Return `column`, of numbers or their text, as integers. Raise InputError for an invalid weight."""
    if pa.types.is_string(column.type):
        texts, codes = arrays.factorize_values(column.fill_null(""))
        doubles = parse_doubles(pc.utf8_trim_whitespace(texts))[codes]
    elif arrays.is_numeric_type(column.type):
        exact = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
        doubles = exact.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        doubles = np.full(len(column), np.nan)
    is_valid = (doubles >= 0) & (doubles <= MAX_WEIGHT_SUM) & (doubles == np.floor(doubles))
    if not is_valid.all():
        raise InputError(
            f"weight_col={weight_col!r} has the value {_format_value(column[int(is_valid.argmin())])}, but a "
            f"weight is an integer from 0 to {MAX_WEIGHT_SUM:,}. Correct it, or exclude such rows with where."
        )
    return doubles.astype(np.int64)


def merge_fragment_columns(
    layout: Layout, columns: pa.RecordBatch, basket_indices: CodeArray, keys: pa.StructArray
) -> pa.RecordBatch:
    """Return a row of `columns` for each of `keys`. Raise InputError if the rows of one basket differ.

    `basket_indices` has an index into `keys` for each row of `columns`.
    """
    rows = arrays.find_representative_rows(basket_indices)
    for name in columns.schema.names if len(keys) < len(columns) else ():
        codes = arrays.factorize_values(arrays.normalize_zeros(columns[name]))[1]
        if (differs := codes != codes[rows][basket_indices]).any():
            row = int(differs.argmax())
            key = keys[basket_indices[row]].as_py()
            first, second = (
                _format_value(columns[name][index]) for index in (row, rows[basket_indices[row]])
            )
            option = {layout.weight_col: "weight_col", layout.customer_col: "customer_col"}.get(name)
            raise InputError(
                f"The column {name!r} of {option or 'attribute_cols'} must be constant within a basket, but "
                f"the basket {', '.join(f'{key_col}={key[key_col]!r}' for key_col in layout.key_cols)} has "
                f"{first} and {second}. Correct the input, or add the column to basket_col."
            )
    return columns.take(rows)


def _format_value(value: pa.Scalar) -> str:
    return "null" if not value.is_valid else repr(str(value)) if value.type == pa.string() else str(value)


def _normalize_customers(customers: pa.Array) -> pa.Array:
    """Return a compact copy of `customers` in which NaN, like null, is no customer."""
    if pa.types.is_floating(customers.type):
        return pc.if_else(pc.is_nan(customers), None, arrays.normalize_zeros(customers))
    return pa.concat_arrays([customers])


def _mark_oversized(block: TransactionBlock, max_basket_size: int) -> BoolMask:
    """Return which baskets of `block` have more than `max_basket_size` distinct items."""
    is_oversized = sets.get_lengths(block.baskets) > max_basket_size
    distinct = sets.recode_items(
        sets.take_sets(block.baskets, is_oversized), np.arange(len(block.items), dtype=np.int32)
    )
    is_oversized[np.flatnonzero(is_oversized)] = sets.get_lengths(distinct) > max_basket_size
    return is_oversized


def _apply_weights(block: TransactionBlock, values: Int64Array, value_expr: str | None) -> Int64Array:
    """Multiply `values` by the weights of `block`. Raise InputError if a sum of the results can overflow."""
    if block.weights is not None:
        weights = np.repeat(block.weights, sets.get_lengths(block.baskets))
        if (overflows := np.abs(values) > item_values.MAX_VALUE_SUM // weights).any():
            index = overflows.argmax()
            example = (
                f"the value {values[index] / item_values.VALUE_SCALE:,} at the weight {weights[index]:,}"
            )
            raise item_values.create_overflow_error(value_expr, example)
        values = values * weights
    item_values.validate_magnitudes([item_values.ValueMagnitudes.from_values(values)], value_expr)
    return values
