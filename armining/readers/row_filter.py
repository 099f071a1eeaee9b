"""`where` without a JVM: filtering batches."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from armining.execution.tasks import TaskContext
from armining.expressions import Expression
from armining.transactions.record_batches import ColumnSelection, coalesce_batches


def filter_selection(
    selection: ColumnSelection, predicate: Expression, names: Sequence[str]
) -> ColumnSelection:
    """Return the columns `names` of the rows of `selection` that satisfy `predicate`."""
    return selection._replace(
        batches=selection.batches.map_partitions(partial(_filter_batches, predicate, list(names))),
        schema=pa.schema(map(selection.schema.field, names)),
    )


def _filter_batches(
    predicate: Expression, names: list[str], _: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return coalesce_batches(batch.select(names).filter(predicate.evaluate(batch)) for batch in batches)
