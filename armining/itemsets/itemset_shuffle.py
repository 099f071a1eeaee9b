"""A shuffle that brings equal itemsets into one task."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol

from armining.execution.dataset import Dataset
from armining.execution.partitioning import partition_itemsets
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.task_limits import scale_limit
from armining.kernels.structures.sets import SetArray, take_sets

_MAX_TASK_BYTES = 32 << 20


class ItemsetColumns(Protocol):
    """A named tuple of `sets`, followed by arrays with one value per set."""

    @property
    def sets(self) -> SetArray: ...

    def __iter__(self) -> Iterator[Any]: ...


def shuffle_by_itemset[T: ItemsetColumns](records: Dataset[T], size_bytes: int) -> Dataset[T]:
    """Hash-partition the rows of `records`, whose serialized size is about `size_bytes`, by itemset."""
    engine = records.engine
    task_count = max(engine.core_count, size_bytes // scale_limit(_MAX_TASK_BYTES, engine))
    return records.map_partitions(partial(_route_rows, task_count)).shuffle_records(task_count)


def _route_rows[T: ItemsetColumns](
    task_count: int, _: TaskContext, records: Iterator[T]
) -> Iterator[Routed[T]]:
    for record in records:
        itemsets, *columns = record
        for task_index, rows in partition_itemsets(itemsets, task_count):
            fields = take_sets(itemsets, rows), *(column[rows] for column in columns)
            yield Routed(task_index, type(record)(*fields))
