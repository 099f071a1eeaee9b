"""`SparkBackend`: the Spark engine, with readers and stores that use its session."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from armining.options.declarations import InputOptions
from armining.persistence.stores import ResultStore
from armining.pipeline.backend import Backend, ExtendedRows
from armining.spark.engine import SparkEngine
from armining.spark.stores import open_spark_store
lazy from armining.readers.batch_reader import BatchReader
lazy from armining.rules.recommender import ComputedColumn
lazy from armining.spark import recommendations
lazy from armining.spark.readers import open_spark_reader


class SparkBackend(Backend):
    """Runs operations on `spark`. Intermediate data is cached on executors, or under `work_dir`."""

    def __init__(self, spark: SparkSession, work_dir: str | None = None) -> None:
        self._engine = SparkEngine(spark, work_dir)

    @property
    def engine(self) -> SparkEngine:
        return self._engine

    @property
    def spark_version(self) -> str:
        return self.engine.spark.version

    def open_reader(self, data: Any, options: InputOptions) -> BatchReader:
        return open_spark_reader(self.engine.spark, data, options)

    def open_store(self, target: str, partition: str | None) -> ResultStore:
        return open_spark_store(self.engine, target, partition)

    def append_column(
        self, reader: BatchReader, options: InputOptions, column: ComputedColumn
    ) -> ExtendedRows:
        return recommendations.build_extended_rows(self.engine, reader, options, column)

    def append_dataframe_column(
        self, reader: BatchReader, options: InputOptions, column: ComputedColumn
    ) -> DataFrame:
        """Return the rows of `append_column` as a lazy DataFrame, which may be a stream."""
        return recommendations.build_extended_dataframe(self.engine, reader, options, column)

    def track_progress(self) -> AbstractContextManager[None]:
        return nullcontext()
