"""One task of a job: its context, and the chain of functions that it runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple


class TaskContext:
    """The index of a running task, and its two channels beside the record stream."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.metrics: list[object] = []
        self.side_outputs: deque[object] = deque()

    def report_metric(self, metric: object) -> None:
        """Send the small value `metric` to the driver, which reads it with `CachedDataset.get_metrics`."""
        self.metrics.append(metric)

    def emit_side_output(self, record: object) -> None:
        """Cache `record` with the job's result, bypassing all later functions of the job.

        `CachedDataset.get_side_output` selects such records by type.
        """
        self.side_outputs.append(record)


type PartitionFunction[T, U] = Callable[[TaskContext, Iterator[T]], Iterable[U]]
"""Transforms the records of one task. A record is a Python value of at most some tens of megabytes.

The function must not mutate its input or captured arrays: the local engine shares them between threads.
"""


class Routed[T](NamedTuple):
    """A record, and the index of the task to which `Dataset.shuffle_records` sends it."""

    task_index: int
    record: T


def apply_functions(
    functions: Sequence[PartitionFunction[Any, Any]], task: TaskContext, records: Iterator[Any]
) -> Iterator[Any]:
    """Pass `records` through each of `functions` in turn."""
    for function in functions:
        records = iter(function(task, records))
    return records


def iter_outputs(task: TaskContext, records: Iterable[Any]) -> Iterator[tuple[bool, Any]]:
    """Yield `(is_side_output, record)` for `records`, and for the side outputs of `task` as they appear."""

    def drain_side_outputs() -> Iterator[tuple[bool, Any]]:
        while task.side_outputs:
            yield True, task.side_outputs.popleft()

    for record in records:
        yield from drain_side_outputs()
        yield False, record
    yield from drain_side_outputs()
