"""Distributed collections of records: the lazy `Dataset`, and the materialized `CachedDataset`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

from armining import limits
from armining.execution.engine import Engine
from armining.execution.tasks import PartitionFunction, Routed, TaskContext, apply_functions


class Dataset[T](Protocol):
    """Records partitioned over tasks. Only `cache_records` and `collect_records` start a job.

    Consecutive functions run in one task. An `ArminingError` that a task raises keeps its type on the driver.
    """

    engine: Engine

    def map_partitions[U](self, function: PartitionFunction[T, U]) -> Dataset[U]:
        """Run `function(task, records)` once in each task. A task without records may be skipped."""

    def map_records[U](self, function: Callable[[T], U]) -> Dataset[U]:
        """Replace each record by `function(record)`."""
        return self.map_partitions(lambda _, records: map(function, records))

    def shuffle_records[U](self: Dataset[Routed[U]], task_count: int) -> Dataset[U]:
        """Send each record to exactly the task that it names, of `task_count`. Arrival order is undefined."""

    def cache_records(self, prefetch: Iterable[type] = ()) -> CachedDataset[T]:
        """Compute the records once, and keep them until `release_records` or the end of the active scope.

        Records of the types in `prefetch` reach the driver in the same job if they are small.
        """

    def collect_records(self) -> list[T]:
        """Return all records on the driver."""


class CachedDataset[T](Dataset[T], Protocol):
    """Records that were computed once, and are identical on every read. Their lineage is truncated."""

    metrics: Sequence[object]  # reported by the tasks of the job that computed the records

    @property
    def size_bytes(self) -> int:
        """The serialized size of the records. An engine that does not serialize them estimates it."""

    @property
    def record_count(self) -> int: ...

    @property
    def is_on_driver(self) -> bool:
        """Whether the driver has every record, on an engine whose jobs have a fixed cost."""
        return False

    def get_metrics[M](self, metric_type: type[M]) -> list[M]:
        """Return the metrics of `metric_type` that tasks passed to `TaskContext.report_metric`."""
        return [metric for metric in self.metrics if isinstance(metric, metric_type)]

    def get_side_output[U](self, record_type: type[U]) -> CachedDataset[U]:
        """Return the records of `record_type` that tasks passed to `TaskContext.emit_side_output`."""

    def select_types[U](self, *record_types: type[U]) -> CachedDataset[U]:
        """Return the records whose exact type is in `record_types`. The others are not deserialized."""

    def union_with[U](self, other: CachedDataset[U]) -> CachedDataset[T | U]:
        """Return the records and metrics of both datasets, with no copy. Releasing it releases neither."""

    def coalesce_tasks(self, max_task_count: int) -> Dataset[T]:
        """Return the same records in at most `max_task_count` tasks, with no shuffle."""

    def broadcast_records(self, task_count: int) -> Dataset[T]:
        """Return `task_count` tasks that each read all records, in the same order."""

    def iter_records(self) -> Iterator[T]:
        """Stream the records to the driver in bounded memory."""

    def release_records(self) -> None:
        """Free the storage. Views from `select_types` and `get_side_output` share it."""

    def run_on_driver[U](
        self, function: PartitionFunction[T, U], max_input_bytes: int, max_output_bytes: int
    ) -> CachedDataset[U] | None:
        """Return the records of `function`, run on the driver as one task that reads all records.

        Return None if the caller must run a job instead: `is_on_driver` is false, or either limit is reached.
        `function` must have no side effect, and the size of its input and output must bound its time.
        """
        return None

    def localize_if_small(
        self, partition: Callable[[CachedDataset[T]], Dataset[T]] | None = None, max_bytes: int | None = None
    ) -> Dataset[T]:
        """Return the records as one task on the driver if they fit, which saves later functions a job.

        The limit is `max_bytes`, by default `limits.MAX_DRIVER_BYTES`. Larger datasets stay distributed, and
        are passed through `partition`, which typically shuffles related records into one task.
        """
        if self.size_bytes <= (limits.MAX_DRIVER_BYTES if max_bytes is None else max_bytes):
            return DriverDataset(self.engine, self.collect_records())
        return self if partition is None else partition(self)


@dataclass
class DriverDataset[T](Dataset[T]):
    """A single task that runs in the calling thread, even if it has no records."""

    engine: Engine
    records: Sequence[Any]
    functions: tuple[PartitionFunction[Any, Any], ...] = ()

    def map_partitions[U](self, function: PartitionFunction[T, U]) -> Dataset[U]:
        return cast(Dataset[U], replace(self, functions=(*self.functions, function)))

    def shuffle_records[U](self: Dataset[Routed[U]], task_count: int) -> Dataset[U]:
        return self.cache_records().shuffle_records(task_count)

    def cache_records(self, prefetch: Iterable[type] = ()) -> CachedDataset[T]:
        task = TaskContext(0)
        records = list(apply_functions(self.functions, task, iter(self.records)))
        return self.engine.distribute_records(records, task.metrics, task.side_outputs)

    def collect_records(self) -> list[T]:
        return list(apply_functions(self.functions, TaskContext(0), iter(self.records)))
