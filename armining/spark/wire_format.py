"""How records, metrics and errors travel through Spark: each as one pickled row of a DataFrame."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from armining.errors import ArminingError
from armining.execution.serialization import serialize_record
from armining.execution.tasks import PartitionFunction, TaskContext, apply_functions, iter_outputs

SCHEMA = pa.schema(
    [
        ("tag", pa.string()),  # the record's type name, after SIDE_OUTPUT_PREFIX for a side output
        ("task", pa.int32()),  # the index of the task that must receive the row, or -1 for any
        ("prefetch", pa.bool_()),  # whether the job that caches the row also sends it to the driver
        ("payload", pa.binary()),
    ]
)
SIDE_OUTPUT_PREFIX = "side:"
REPORT_TAG = ":report"

_MAX_PREFETCHING_TASKS = 16
_MAX_PREFETCH_BYTES = 2 << 20  # of each record type, from each of those tasks
# Spark's Java serializer retains the last 100 rows of a block that it writes or reads. One empty row for each
# `_BYTES_PER_PADDING_ROW` of payload limits the retained heap to one payload plus about 13 MB for each task.
_SERIALIZER_RETAINED_ROWS = 100
_BYTES_PER_PADDING_ROW = 128 << 10


@dataclass
class TaskReport:
    """The last row of a task's output: all that it tells the driver, apart from its records."""

    metrics: list[object] = field(default_factory=list)
    error: ArminingError | None = None
    record_counts: Counter[str] = field(default_factory=Counter)  # by tag
    byte_counts: Counter[str] = field(default_factory=Counter)  # by tag


class OutputFormat(NamedTuple):
    shuffle_task_count: int = 0  # if positive, the records are `Routed` to this many tasks
    prefetched_types: frozenset[str] = frozenset()
    is_cached: bool = False  # whether padding rows follow large payloads; readers filter by tag or prefetch


class Stage(NamedTuple):
    """The functions that one Spark task runs, with no transfer through the JVM between them."""

    functions: Sequence[PartitionFunction[Any, Any]]
    has_wire_input: bool  # False if the first function takes the DataFrame's own Arrow batches

    def run_to_wire(
        self, output_format: OutputFormat, partition_id: int, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Yield the stage's output as rows of `SCHEMA`."""
        task, records = self._start_task(partition_id, batches)
        return encode_records(task, records, output_format)

    def run_to_table(
        self, schema: pa.Schema, partition_id: int, batches: Iterator[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Yield the stage's records, which are Arrow batches, cast to `schema`."""
        return (batch.cast(schema) for batch in self._start_task(partition_id, batches)[1])

    def _start_task(
        self, partition_id: int, batches: Iterator[pa.RecordBatch]
    ) -> tuple[TaskContext, Iterator[Any]]:
        if self.has_wire_input:
            task, inputs = _decode_batches(partition_id, batches)
        else:
            task, inputs = TaskContext(partition_id), batches

        def iter_records() -> Iterator[Any]:
            yield from apply_functions(self.functions, task, inputs)
            for _ in inputs:  # a function that returned early may have left an earlier task's report unread
                pass

        return task, iter_records()


def encode_records(
    task: TaskContext, records: Iterable[Any], output_format: OutputFormat
) -> Iterator[pa.RecordBatch]:
    """Yield a row for each of `records` and each side output of `task`, and then the task's report."""
    report, task_count = TaskReport(task.metrics), output_format.shuffle_task_count
    default_target = task.index % task_count if task_count else -1
    max_prefetch_bytes = _MAX_PREFETCH_BYTES if task.index < _MAX_PREFETCHING_TASKS else 0
    try:
        for is_side_output, record in iter_outputs(task, records):
            target, record = record if task_count and not is_side_output else (default_target, record)
            tag, payload = get_tag(record, is_side_output), serialize_record(record)
            report.record_counts[tag] += 1
            report.byte_counts[tag] += len(payload)
            is_requested = type(record).__name__ in output_format.prefetched_types
            is_prefetched = is_requested and report.byte_counts[tag] <= max_prefetch_bytes
            yield create_row(tag, int(target), is_prefetched, payload)
            padding_count = min(len(payload) // _BYTES_PER_PADDING_ROW, _SERIALIZER_RETAINED_ROWS)
            if output_format.is_cached and padding_count:
                yield pa.concat_batches([create_row(None, -1, False, None)] * padding_count)
    except ArminingError as error:  # raised through the JVM, it would lose its type and be retried
        report.error = error
    if not task_count or report.metrics or report.error:
        yield create_row(REPORT_TAG, default_target, True, serialize_record(report))


def get_tag(record: object, is_side_output: bool) -> str:
    """Return the value of the column `tag` for `record`."""
    return SIDE_OUTPUT_PREFIX * is_side_output + type(record).__name__


def decode_tagged_records(_: TaskContext, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[int, Any]]:
    """Yield `(index, record)` for rows with the columns `index` and `payload`."""
    for batch in batches:
        for index, payload in zip(batch["index"], batch["payload"], strict=True):
            yield index.as_py(), pickle.loads(payload.as_buffer())


def _decode_batches(
    partition_id: int, batches: Iterator[pa.RecordBatch]
) -> tuple[TaskContext, Iterator[Any]]:
    """Return the task that the rows address, and its records. Reports and side outputs join that task's."""
    first_batch = next((batch for batch in batches if batch.num_rows), None)
    if first_batch is None:
        return TaskContext(partition_id), iter(())
    target = first_batch["task"][0].as_py()
    task = TaskContext(partition_id if target < 0 else target)

    def iter_records() -> Iterator[Any]:
        for batch in chain([first_batch], batches):
            if (batch["task"].to_numpy() != target).any():
                raise RuntimeError(f"Spark gave task {target} the records of another task.")
            for tag, payload in zip(batch["tag"].to_pylist(), batch["payload"], strict=True):
                if tag == REPORT_TAG:
                    report = pickle.loads(payload.as_buffer())
                    if report.error:
                        raise report.error
                    task.metrics.extend(report.metrics)
                elif tag.startswith(SIDE_OUTPUT_PREFIX):
                    task.emit_side_output(pickle.loads(payload.as_buffer()))
                else:
                    yield pickle.loads(payload.as_buffer())

    return task, iter_records()


def create_row(*values: Any) -> pa.RecordBatch:
    """Return a batch with one row, which has a value for each column of `SCHEMA`."""
    columns = [pa.array([value], field.type) for value, field in zip(values, SCHEMA, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)
