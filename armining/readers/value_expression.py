"""Evaluation of `value_expr` on the selected rows of an input."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from armining.errors import OptionError, UnsupportedByEngineError
from armining.execution.engine import Engine
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import match_column
from armining.transactions.basket_fields import split_basket_fields
from armining.transactions.item_values import to_millionths
from armining.transactions.layouts import VALUE_COL, Layout
from armining.transactions.record_batches import ColumnSelection, is_list_type
lazy from armining.expressions import Expression, compile_expression


def select_rows_with_values(
    engine: Engine, reader: BatchReader, layout: Layout, dictionary_names: Collection[str], where: str | None
) -> ColumnSelection:
    """Return the columns of `layout` in the rows that satisfy `where`, and then `VALUE_COL`.

    It has the millionths of `layout.value_expr`: one for each row in `long`, and a list in `arrays`.
    """
    assert layout.value_expr is not None
    sql, expression = reader.translate_value_expr(layout.value_expr, layout), None
    if (column_name := match_column(sql, reader.schema.names)) is None:
        try:
            expression = compile_expression(sql, reader.schema, "value_expr")
        except OptionError as error:
            is_unsupported = isinstance(error, UnsupportedByEngineError)
            computed = reader.compute_value_column(sql, where) if is_unsupported else None
            if computed is None:
                raise type(error)(str(error).replace(repr(sql), repr(layout.value_expr))) from None
            reader, column_name, where = computed, VALUE_COL, None
    operand_names = [str(column_name)] if expression is None else expression.column_names
    value_type = reader.schema.field(column_name).type if expression is None else expression.data_type
    _validate_value_type(layout, value_type)
    names = list(dict.fromkeys([*layout.columns, *operand_names]))
    selection = reader.select_rows(engine, names, set(dictionary_names).difference(operand_names), where)
    output_type = pa.int64() if layout.name == "long" else pa.list_(pa.int64())
    return selection._replace(
        batches=selection.batches.map_records(partial(_append_values, layout, expression, operand_names)),
        schema=pa.schema([*map(selection.schema.field, layout.columns), (VALUE_COL, output_type)]),
    )


def _validate_value_type(layout: Layout, value_type: pa.DataType) -> None:
    if layout.name == "long":
        is_valid, expected = not pa.types.is_nested(value_type), "a number for each row"
    else:
        is_valid = is_list_type(value_type) or value_type == pa.string()
        expected = f"an array with a number for each item of {layout.item_cols[0]!r}"
    if not is_valid:
        raise OptionError(
            f"value_expr={layout.value_expr!r} has the type {value_type}, but layout={layout.name!r} needs "
            f"{expected}."
        )


def _append_values(
    layout: Layout, expression: Expression | None, operand_names: Sequence[str], batch: pa.RecordBatch
) -> pa.RecordBatch:
    """Return the columns of `layout` in `batch`, and the result of `expression` or else its one operand."""
    numbers = batch[operand_names[0]] if expression is None else expression.evaluate(batch)
    if layout.name == "long":
        values = pa.array(to_millionths(numbers, layout.value_expr))
    else:
        if not is_list_type(numbers.type):
            numbers = split_basket_fields(numbers, layout.item_separator or ",", str(layout.value_expr))
        lengths = numbers.value_lengths().fill_null(0).to_numpy()
        values = pa.ListArray.from_arrays(
            np.append(0, np.cumsum(lengths)).astype(np.int32),
            to_millionths(numbers.flatten(), layout.value_expr),
            mask=numbers.is_null(),
        )
    return batch.select(layout.columns).append_column(VALUE_COL, values)
