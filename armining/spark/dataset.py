"""The Spark engine's datasets. Spark moves and caches their records as opaque bytes, with no RDD API."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from armining import limits
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.serialization import serialize_record
from armining.execution.tasks import PartitionFunction, Routed
from armining.spark import wire_format
from armining.spark.wire_format import REPORT_TAG, SIDE_OUTPUT_PREFIX, OutputFormat, Stage, TaskReport

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from armining.spark.engine import SparkEngine

_STREAMED_PARTITION_BYTES = 16 << 20


@dataclass
class JobOutput:
    """What the driver knows of a job's rows."""

    records: list[tuple[str, Any]] = field(default_factory=list)  # those that it received, with their tags
    metrics: list[object] = field(default_factory=list)
    record_counts: Counter[str] = field(default_factory=Counter)  # by tag
    byte_counts: Counter[str] = field(default_factory=Counter)  # by tag
    is_driver_only: bool = False  # whether no executor has the records

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[str, bytes]]) -> JobOutput:
        """Deserialize `(tag, payload)` rows, and raise the first error that a task reported."""
        output = cls()
        for tag, payload in rows:
            if tag != REPORT_TAG:
                output.records.append((tag, pickle.loads(payload)))
                continue
            report: TaskReport = pickle.loads(payload)
            if report.error:
                raise report.error
            output.metrics += report.metrics
            output.record_counts += report.record_counts
            output.byte_counts += report.byte_counts
        return output

    def add_record(self, record: object, is_side_output: bool) -> None:
        """Append `record`, which the driver computed."""
        tag = wire_format.get_tag(record, is_side_output)
        self.records.append((tag, record))
        self.record_counts[tag] += 1
        self.byte_counts[tag] += len(serialize_record(record))

    @property
    def main_tags(self) -> frozenset[str]:
        return frozenset(tag for tag in self.record_counts if not tag.startswith(SIDE_OUTPUT_PREFIX))


@dataclass
class SparkDataset[T](Dataset[T]):
    engine: SparkEngine
    create_input: Callable[[], DataFrame]  # deferred until a job needs it: each DataFrame costs JVM calls
    stage: Stage
    is_small_read: bool = False  # one task with no input rows, which `cache_records` tries on the driver

    def map_partitions[U](self, function: PartitionFunction[T, U]) -> Dataset[U]:
        stage = self.stage._replace(functions=(*self.stage.functions, function))
        return SparkDataset(self.engine, self.create_input, stage, self.is_small_read)

    def shuffle_records[U](self: Dataset[Routed[U]], task_count: int) -> Dataset[U]:
        dataset = cast(SparkDataset[Any], self)
        rows = dataset._encode_rows(OutputFormat(shuffle_task_count=task_count))
        return read_wire_rows(dataset.engine, lambda: rows.repartitionById(task_count, "task"))

    def cache_records(self, prefetch: Iterable[type] = ()) -> CachedDataset[T]:
        if self.is_small_read and not self.engine.work_dir:
            cached: CachedDataset[T] | None = self.engine.run_on_driver(
                self.stage.functions, (), limits.MAX_DRIVER_STAGE_BYTES
            )
            if cached is not None:
                return cached
        type_names = frozenset(record_type.__name__ for record_type in prefetch)
        output_format = OutputFormat(prefetched_types=type_names, is_cached=True)
        rows, release = self.engine.checkpoint_dataframe(self._encode_rows(output_format))
        try:
            output = self.engine.collect_rows(rows.where("prefetch"))
        except BaseException:
            release()
            raise
        return SparkCachedDataset(self.engine, lambda: rows, output, output.main_tags, release)

    def collect_records(self) -> list[T]:
        output = self.engine.collect_rows(self._encode_rows(OutputFormat()))
        return [record for tag, record in output.records if not tag.startswith(SIDE_OUTPUT_PREFIX)]

    def to_dataframe(self, schema: pa.Schema) -> DataFrame:
        """Return the records, which must be Arrow batches, as a lazy DataFrame of `schema`."""
        return self.engine.map_batches(self.create_input(), partial(self.stage.run_to_table, schema), schema)

    def _encode_rows(self, output_format: OutputFormat) -> DataFrame:
        function = partial(self.stage.run_to_wire, output_format)
        return self.engine.map_batches(self.create_input(), function, wire_format.SCHEMA)


class SparkCachedDataset[T](SparkDataset[T], CachedDataset[T]):
    """The rows with one of `tags` among those of `create_rows()`, which `output` describes."""

    def __init__(
        self,
        engine: SparkEngine,
        create_rows: Callable[[], DataFrame],
        output: JobOutput,
        tags: frozenset[str],
        release: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(engine, partial(_select_rows, create_rows, tags), Stage((), has_wire_input=True))
        self.metrics = output.metrics
        self._create_rows, self._output, self._tags, self._release = create_rows, output, tags, release

    @property
    def size_bytes(self) -> int:
        return sum(self._output.byte_counts[tag] for tag in self._tags)

    @property
    def record_count(self) -> int:
        return sum(self._output.record_counts[tag] for tag in self._tags)

    @property
    def is_on_driver(self) -> bool:
        return len(self._prefetched_records) == self.record_count

    @property
    def is_embedded(self) -> bool:
        """Whether tasks receive the records in their function. Rows of a local relation cost more to send."""
        return self._output.is_driver_only and self.size_bytes < limits.MAX_DRIVER_STAGE_BYTES

    def map_partitions[U](self, function: PartitionFunction[T, U]) -> Dataset[U]:
        if self.is_embedded:
            return self.broadcast_records(1).map_partitions(function)
        return super().map_partitions(function)

    def run_on_driver[U](
        self, function: PartitionFunction[T, U], max_input_bytes: int, max_output_bytes: int
    ) -> CachedDataset[U] | None:
        if self.size_bytes >= max_input_bytes or not self.is_on_driver:
            return None
        return self.engine.run_on_driver([function], self.collect_records(), max_output_bytes)

    def get_side_output[U](self, record_type: type[U]) -> CachedDataset[U]:
        return self._create_view(frozenset([SIDE_OUTPUT_PREFIX + record_type.__name__]))

    def select_types[U](self, *record_types: type[U]) -> CachedDataset[U]:
        names = {record_type.__name__ for record_type in record_types}
        return self._create_view(frozenset(tag for tag in self._tags if _get_type_name(tag) in names))

    def union_with[U](self, other: CachedDataset[U]) -> CachedDataset[T | U]:
        second = cast(SparkCachedDataset[U], other)
        output = JobOutput(metrics=[*self.metrics, *other.metrics])
        output.is_driver_only = self._output.is_driver_only and second._output.is_driver_only
        for dataset in (self, second):
            output.records += [(_get_type_name(tag), record) for tag, record in dataset._prefetched_records]
            for tag in dataset._tags:
                output.record_counts[_get_type_name(tag)] += dataset._output.record_counts[tag]
                output.byte_counts[_get_type_name(tag)] += dataset._output.byte_counts[tag]
        return SparkCachedDataset(
            self.engine, lambda: self.create_input().union(second.create_input()), output, output.main_tags
        )

    def coalesce_tasks(self, max_task_count: int) -> Dataset[T]:
        if self.is_embedded:
            return self.broadcast_records(1)
        return read_wire_rows(self.engine, lambda: self.create_input().coalesce(max_task_count))

    def broadcast_records(self, task_count: int) -> Dataset[T]:
        if self.is_embedded:
            payloads = list(map(serialize_record, self.collect_records()))
            return self.engine.generate_records(task_count, lambda _: map(pickle.loads, payloads))
        task_indices = self.engine.spark.range(0, task_count, 1, task_count).hint("shuffle_replicate_nl")
        copies = self.create_input().coalesce(1).crossJoin(task_indices)
        return read_wire_rows(self.engine, lambda: copies.selectExpr("tag", "int(id) AS task", "payload"))

    def collect_records(self) -> list[T]:
        records = self._prefetched_records
        if not self.is_on_driver:
            records = self.engine.collect_rows(self.create_input()).records
        return [record for _, record in records]

    def iter_records(self) -> Iterator[T]:
        if self.size_bytes <= _STREAMED_PARTITION_BYTES:
            return iter(self.collect_records())
        partition_count = 1 + self.size_bytes // _STREAMED_PARTITION_BYTES
        payloads = self.create_input().select("payload").repartition(partition_count)
        return (pickle.loads(row[0]) for row in payloads.toLocalIterator())

    def release_records(self) -> None:
        self._release()

    @property
    def _prefetched_records(self) -> list[tuple[str, Any]]:
        return [(tag, record) for tag, record in self._output.records if tag in self._tags]

    def _create_view(self, tags: frozenset[str]) -> CachedDataset[Any]:
        return SparkCachedDataset(self.engine, self._create_rows, self._output, tags, self._release)


def read_wire_rows(engine: SparkEngine, create_rows: Callable[[], DataFrame]) -> Dataset[Any]:
    """Return the records of a DataFrame in the wire format."""
    return SparkDataset(engine, create_rows, Stage((), has_wire_input=True))


def _get_type_name(tag: str) -> str:
    return tag.removeprefix(SIDE_OUTPUT_PREFIX)


def _select_rows(create_rows: Callable[[], DataFrame], tags: frozenset[str]) -> DataFrame:
    """Return the rows with one of `tags`. Selected side outputs are retagged as ordinary records."""
    rows = create_rows().where(f"tag IN ({', '.join(map(repr, sorted(tags) or ['']))})")
    if len(tags) == 1 and (tag := min(tags)) != _get_type_name(tag):
        return rows.selectExpr(f"{_get_type_name(tag)!r} AS tag", *wire_format.SCHEMA.names[1:])
    return rows
