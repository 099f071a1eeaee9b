"""`SparkEngine`: the engine interface on classic Spark and on Spark Connect."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import pyarrow as pa
from pyspark import TaskContext as SparkTaskContext
from pyspark import cloudpickle
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type
from pyspark.sql.types import DataType, StructType

from armining import limits
from armining.execution.dataset import CachedDataset, Dataset, DriverDataset
from armining.execution.engine import Engine
from armining.execution.resources import has_active_scope, register_release
from armining.execution.serialization import serialize_record
from armining.execution.tasks import PartitionFunction, TaskContext, apply_functions, iter_outputs
from armining.spark import wire_format
from armining.spark.checkpoints import checkpoint_dataframe, guard_stopped_session
from armining.spark.dataset import JobOutput, SparkCachedDataset, SparkDataset
from armining.spark.errors import translate_spark_errors
from armining.spark.hadoop_paths import is_classic_session
from armining.spark.replication import restore_replicas
from armining.spark.sessions import create_dataframe, select_worker_python
from armining.spark.wire_format import Stage
from armining.spark.worker import BatchFunction, run_in_worker

_MAX_CLOSURE_BYTES = 512 << 10  # a larger function is broadcast, so that its scope can release it
_WORKER_BASE_BYTES = 768 << 20  # an idle worker's address space, which spark.executor.pyspark.memory limits
_MIN_TASK_BYTES = 128 << 20


class SparkEngine(Engine):
    """Runs tasks in the Python workers of `spark`. Records are cached on executors, or under `work_dir`."""

    name = "spark"

    def __init__(self, spark: SparkSession, work_dir: str | None = None) -> None:
        self.spark = spark
        self.work_dir = work_dir
        self.is_classic = is_classic_session(spark)
        self.timings: dict[str, float] = {}
        self._replicated_rdd_ids: set[int] = set()
        if self.is_classic:
            select_worker_python(spark.sparkContext)

    @property
    def core_count(self) -> int:
        """The number of tasks that can run at once. It grows as executors join."""
        return self.spark.sparkContext.defaultParallelism if self.is_classic else self._remote_core_count

    @functools.cached_property
    def _remote_core_count(self) -> int:
        tasks = self.spark.range(100_000).selectExpr("spark_partition_id() AS task")
        return int(tasks.selectExpr("max(task) + 1").collect()[0][0])

    @functools.cached_property
    def task_memory_bytes(self) -> int:
        """One worker's part of `spark.executor.pyspark.memory`, if that is set."""
        get_setting = self.spark.conf.get
        executor_limit = get_setting("spark.executor.pyspark.memory", None)
        if not executor_limit:
            return limits.MAX_TASK_MEMORY_BYTES
        task_cores = float(get_setting("spark.task.cpus", None) or 1)
        worker_count = max(int(int(get_setting("spark.executor.cores", None) or 1) / task_cores), 1)
        task_bytes = _parse_spark_memory(executor_limit) // worker_count - _WORKER_BASE_BYTES
        return min(max(task_bytes, _MIN_TASK_BYTES), limits.MAX_TASK_MEMORY_BYTES)

    def generate_records[T](
        self, task_count: int, function: Callable[[TaskContext], Iterable[T]]
    ) -> Dataset[T]:
        stage = Stage((lambda task, _: function(task),), has_wire_input=False)
        return SparkDataset(self, lambda: self.spark.range(0, task_count, 1, task_count), stage)

    def distribute_records[T](
        self, records: Sequence[T], metrics: Sequence[object] = (), side_outputs: Sequence[object] = ()
    ) -> CachedDataset[T]:
        """Start no job if the records are small: they are then part of each plan that reads them."""
        outputs = [*((True, record) for record in side_outputs), *((False, record) for record in records)]
        output = JobOutput(metrics=list(metrics), is_driver_only=True)
        for is_side_output, record in outputs:
            output.add_record(record, is_side_output)
        if len(outputs) <= 1 or output.byte_counts.total() <= limits.MAX_DRIVER_BYTES:
            return self._wrap_driver_output(output)
        # No plan may be as large as all of them, so each is sent in a job of its own.
        checkpoints = [
            self.checkpoint_dataframe(self._create_wire_rows([tagged_record]), is_eager=True)[0]
            for tagged_record in output.records
        ]
        output.records, output.is_driver_only = [], False
        return SparkCachedDataset(self, lambda: _union_all(checkpoints), output, output.main_tags)

    def run_on_driver[T](
        self, functions: Sequence[PartitionFunction[Any, Any]], records: Iterable[Any], max_bytes: int
    ) -> CachedDataset[T] | None:
        """Pass `records` through `functions` in this thread. Return None once they yield `max_bytes`."""
        task = TaskContext(0)
        output = JobOutput(metrics=task.metrics, is_driver_only=True)
        for is_side_output, record in iter_outputs(task, apply_functions(functions, task, iter(records))):
            output.add_record(record, is_side_output)
            if output.byte_counts.total() >= max_bytes:
                return None
        return self._wrap_driver_output(output)

    def union_tagged[T](self, datasets: Sequence[CachedDataset[T]]) -> Dataset[tuple[int, T]]:
        """If the datasets are small and the driver has them all, the result is one task on the driver."""
        cached = cast(Sequence[SparkCachedDataset[T]], datasets)
        is_small = sum(dataset.size_bytes for dataset in cached) < limits.MAX_DRIVER_STAGE_BYTES
        if is_small and all(dataset.is_on_driver for dataset in cached):
            tagged = [
                (index, record) for index, part in enumerate(cached) for record in part.collect_records()
            ]
            return DriverDataset(self, tagged)
        # Spark coalesces without regard to size, so each large dataset is coalesced separately.
        large, small = list[DataFrame](), list[DataFrame]()
        for index, dataset in enumerate(cached):
            rows = dataset.create_input().selectExpr(f"{index} AS index", "payload")
            (large if dataset.size_bytes > limits.MAX_SHARED_WRITE_TASK_BYTES else small).append(rows)
        parts = [*large, _union_all(small)] if small else large
        return self.read_dataframe(
            _union_all([part.coalesce(self.core_count) for part in parts]), wire_format.decode_tagged_records
        )

    @contextmanager
    def track_stage(self, name: str) -> Iterator[None]:
        """Also name Spark's jobs after the stage, and first restore the replicas of earlier stages."""
        if self._replicated_rdd_ids:
            restore_replicas(self.spark, self._replicated_rdd_ids)
        context = self.spark.sparkContext if self.is_classic else None
        outer_description = context.getLocalProperty("spark.job.description") if context else None
        if context:
            context.setJobDescription(f"armining: {name}")
        try:
            with super().track_stage(name):
                yield
        finally:
            if context:
                context.setJobDescription(outer_description)  # type: ignore[arg-type]

    def read_dataframe[T](
        self, dataframe: DataFrame, function: PartitionFunction[pa.RecordBatch, T]
    ) -> Dataset[T]:
        """Return the records that `function` yields for the Arrow batches of each partition."""
        return SparkDataset(self, lambda: dataframe, Stage((function,), has_wire_input=False))

    def map_batches(
        self, dataframe: DataFrame, function: BatchFunction, schema: pa.Schema | StructType
    ) -> DataFrame:
        """Apply `function(partition_id, batches)` to each partition. It yields batches of `schema`."""
        closure: Any = cloudpickle.dumps(functools.partial(run_in_worker, function))  # type: ignore[no-untyped-call]
        if self.is_classic and len(closure) > _MAX_CLOSURE_BYTES and has_active_scope():
            closure = self.spark.sparkContext.broadcast(closure)
            register_release(guard_stopped_session(self.spark, closure.destroy))

        names = dataframe.columns
        if is_renamed := any("." in name or "`" in name for name in names):  # mapInArrow would parse these
            dataframe = dataframe.toDF(*(f"c{index}" for index in range(len(names))))

        # A worker that lacks armining must fail inside this function, where the error names the package.
        def run_closure(batches):  # type: ignore[no-untyped-def]
            batches = (batch.rename_columns(names) for batch in batches) if is_renamed else batches
            loaded = pickle.loads(getattr(closure, "value", closure))
            yield from loaded(SparkTaskContext.get().partitionId(), batches)  # type: ignore[union-attr]

        if not isinstance(schema, StructType):
            schema = from_arrow_schema(schema, prefer_timestamp_ntz=True)
        return dataframe.mapInArrow(run_closure, schema)

    def create_dataframe(self, table: pa.Table) -> DataFrame:
        """Return the driver's small `table` as one partition, which the JVM serves with no Python worker."""
        return create_dataframe(self.spark, table, keeps_clock_times=True).coalesce(1)

    def checkpoint_dataframe(
        self, rows: DataFrame, is_eager: bool = False
    ) -> tuple[DataFrame, Callable[[], None]]:
        """Return `rows` with truncated lineage, and a function that frees them. The active scope calls it."""
        checkpoint, free = checkpoint_dataframe(rows, self.work_dir, is_eager, self._replicated_rdd_ids)
        release = functools.cache(guard_stopped_session(self.spark, free))
        register_release(release)
        return checkpoint, release

    def collect_rows(self, rows: DataFrame) -> JobOutput:
        """Run the job that computes `rows`, which are in the wire format, and deserialize them."""
        with translate_spark_errors():
            collected = rows.collect()
        return JobOutput.from_rows((row["tag"], row["payload"]) for row in collected)

    def _wrap_driver_output[T](self, output: JobOutput) -> CachedDataset[T]:
        return SparkCachedDataset(
            self, lambda: self._create_wire_rows(output.records), output, output.main_tags
        )

    def _create_wire_rows(self, tagged_records: Iterable[tuple[str, Any]]) -> DataFrame:
        rows = [
            wire_format.create_row(tag, -1, False, serialize_record(record)) for tag, record in tagged_records
        ]
        return self.create_dataframe(pa.Table.from_batches(rows, wire_format.SCHEMA))


def to_arrow_data_type(data_type: DataType) -> pa.DataType:
    """Return the Arrow type of a Spark type, with instants in UTC."""
    return to_arrow_type(data_type, timezone="UTC")


def _parse_spark_memory(text: str) -> int:
    """Return the bytes in a memory setting of Spark, such as `2g`. A plain number is in MiB."""
    size = text.strip().lower()
    digits = size.rstrip("kmgtpb")
    return int(digits) << 10 * "bkmgtp".index((size[len(digits) :] or "m")[0])


def _union_all(dataframes: Sequence[DataFrame]) -> DataFrame:
    return functools.reduce(lambda first, second: first.union(second), dataframes)
