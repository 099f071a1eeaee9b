"""Converting between Spark DataFrames and the result tables of either engine."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable
from functools import cached_property
from typing import cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from armining.execution.dataset import Dataset
from armining.execution.engine import Engine
from armining.execution.tables import DriverTable, ResultTable
from armining.persistence.parquet_table import ParquetTable, translate_read_errors
from armining.persistence.table_storage import ArrowTableStorage
from armining.spark.dataset import SparkDataset
from armining.spark.engine import SparkEngine, to_arrow_data_type
from armining.spark.file_systems import translate_jvm_errors
from armining.spark.hadoop_paths import is_classic_session, read_parquet_files
from armining.spark.libraries import is_pyarrow_path
from armining.spark.sessions import create_dataframe, get_or_create_session
from armining.storage.file_systems import FileSystem
from armining.storage.local_file_system import LocalFileSystem

_MAX_INLINE_BYTES = 1 << 20  # of Parquet: a smaller local table is copied into the JVM
_STRICT_READ_OPTIONS = {
    "ignoreMissingFiles": False,
    "ignoreCorruptFiles": False,
    "parquet.page.verify-checksum.enabled": True,
}


class DataFrameTable(ResultTable):
    """The rows of `dataframe`. They are saved by Spark's writer, so no column is converted to Arrow."""

    def __init__(self, engine: SparkEngine, dataframe: DataFrame) -> None:
        self.engine, self.dataframe = engine, dataframe

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(to_arrow_data_type(self.dataframe.schema))

    def read_batches(self) -> Dataset[pa.RecordBatch]:
        schema = self.schema
        return self.engine.read_dataframe(
            self.dataframe, lambda _, batches: (batch.cast(schema) for batch in batches)
        )


def to_dataframe(table: ResultTable, spark: SparkSession | None = None) -> DataFrame:
    """Return `table` as a DataFrame. The table of a Spark engine stays in the session of that engine.

    Any other goes to `spark`, which defaults to the active session, or else a new one.
    """
    if isinstance(table, DataFrameTable):
        return table.dataframe
    if isinstance(table, DriverTable):
        return _copy_table(_select_session(table.engine, spark), table.table).coalesce(1)
    if isinstance(table, ParquetTable):
        spark = spark or get_or_create_session()
        if is_pyarrow_path(spark, table.file_system.root):
            batches = ParquetTable(
                table.file_system, table.file_sizes, lambda: SparkEngine(spark)
            ).read_batches()
            return cast(SparkDataset[pa.RecordBatch], batches).to_dataframe(table.schema)
        if is_classic_session(spark):
            return read_saved_files(spark, table.file_system, table.file_sizes)
        return _copy_table(spark, table.to_arrow())
    batches = table.read_batches()
    if isinstance(batches, SparkDataset):
        return batches.to_dataframe(table.schema)
    return _transfer_local_table(_select_session(batches.engine, spark), batches.engine, table)


def get_spark_schema(table: ResultTable) -> StructType:
    """Return the schema of `to_dataframe(table)`, with no job."""
    if isinstance(table, DataFrameTable):
        return table.dataframe.schema
    return from_arrow_schema(table.schema, prefer_timestamp_ntz=True)


def read_saved_files(spark: SparkSession, file_system: FileSystem, names: Iterable[str]) -> DataFrame:
    """Read the files `names` of one saved table. A job fails if one of them is missing or damaged."""
    names = list(names)
    paths = [f"{file_system.root}/{name}" for name in names]
    with translate_read_errors(file_system, names[0].rpartition("/")[0]), translate_jvm_errors():
        dataframe = read_parquet_files(spark, paths, **_STRICT_READ_OPTIONS)
        dataframe.schema  # noqa: B018 - Spark Connect analyzes a plan only on request
    return dataframe


def _select_session(engine: Engine, spark: SparkSession | None) -> SparkSession:
    return engine.spark if isinstance(engine, SparkEngine) else spark or get_or_create_session()


def _copy_table(spark: SparkSession, table: pa.Table) -> DataFrame:
    return create_dataframe(spark, table, keeps_clock_times=True)


def _transfer_local_table(spark: SparkSession, engine: Engine, table: ResultTable) -> DataFrame:
    """Pass `table` through temporary Parquet files, or as an Arrow stream if executors cannot read those.

    The files of a large table remain until the process exits, since any derived DataFrame may read them.
    """
    if not (is_classic_session(spark) and str(spark.sparkContext.master).startswith("local")):
        return _copy_table(spark, table.to_arrow())
    directory = tempfile.mkdtemp(prefix="armining-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    table_storage = ArrowTableStorage(LocalFileSystem.from_path(directory), lambda: engine)
    file_sizes = table_storage.write_tables({"rows": table}, "tables")["rows"]
    if sum(file_sizes.values()) > _MAX_INLINE_BYTES:
        return read_saved_files(spark, table_storage.file_system, file_sizes)
    rows = table_storage.open_table("rows", file_sizes).to_arrow().cast(table.schema)
    shutil.rmtree(directory)
    return _copy_table(spark, rows)
