"""The column of recommendations, and appending it to the rows of an input."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from armining.errors import InputError
from armining.execution.tables import ComputedTable
from armining.execution.tasks import TaskContext
from armining.readers.sources import BasketRows
from armining.rules.recommendation_index import RecommendationIndex
from armining.transactions.blocks import TransactionBlock
from armining.transactions.table_layout import ColumnBlock

RECOMMENDATIONS_COLUMN = "recommendations"

_MAX_BATCH_RECOMMENDATIONS, _MIN_BATCH_ROWS = 500_000, 10_000

type BasketBlock = TransactionBlock | ColumnBlock
type ColumnFunction = Callable[[BasketBlock], pa.Array]


class ComputedColumn(NamedTuple):
    """A column with one value for each basket."""

    name: str
    data_type: pa.DataType
    compute: ColumnFunction
    max_batch_rows: int  # bounds the size of one result of `compute`


def build_recommendation_column(index: RecommendationIndex, k: int) -> ComputedColumn:
    """Return the column of each basket's `k` best items in `index`."""
    return ComputedColumn(
        RECOMMENDATIONS_COLUMN,
        pa.list_(index.recommendation_type),
        partial(index.compute_recommendations, k),
        max(_MAX_BATCH_RECOMMENDATIONS // k, _MIN_BATCH_ROWS),
    )


def append_column(rows: BasketRows, column: ComputedColumn) -> ComputedTable:
    """Return `rows` with `column`. The result is computed when it is read."""
    copied_count = len(select_copied_columns(rows.schema.names, rows.is_aggregated, column.name))
    schema = pa.schema([*list(rows.schema)[:copied_count], (column.name, column.data_type)])
    batches = rows.batches.map_partitions(
        partial(_append_to_batches, rows.convert_batch, column, schema.names)
    )
    return ComputedTable(batches, schema)


def select_copied_columns(input_names: list[str], is_aggregated: bool, new_name: str) -> list[str]:
    """Return the input columns that the output keeps, and raise `InputError` if one is named `new_name`.

    If `is_aggregated`, the last column contains the grouped items of the `long` layout, and is dropped.
    """
    names = input_names[:-1] if is_aggregated else input_names
    if new_name.casefold() in map(str.casefold, names):
        raise InputError(f"The input already has a column {new_name!r}. Drop or rename it first.")
    return names


def _append_to_batches(
    convert_batch: Callable[[pa.RecordBatch], BasketBlock],
    column: ComputedColumn,
    output_names: list[str],
    _: TaskContext,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for offset in range(0, len(batch), column.max_batch_rows):
            rows = batch.slice(offset, column.max_batch_rows)
            columns = [*rows.columns[: len(output_names) - 1], column.compute(convert_batch(rows))]
            yield pa.RecordBatch.from_arrays(columns, output_names)
