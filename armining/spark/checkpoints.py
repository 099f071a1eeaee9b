"""Truncating the lineage of cached rows, so that a lost block is never recomputed from a changed source."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession

from armining.errors import OptionError
from armining.spark.errors import translate_spark_errors
from armining.spark.file_systems import open_file_system, translate_jvm_errors
from armining.spark.hadoop_paths import delete_directory, is_classic_session
from armining.storage.paths import escape_glob

# A row is megabytes long, so each row group is closed, and read, after one row.
_PARQUET_OPTIONS = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.block.size": str(16 << 20),
    "parquet.page.size.row.check.min": "1",
    "parquet.page.size.row.check.max": "1",
    "parquet.column.statistics.enabled#payload": "false",  # or each group's extremes stay in memory
}


def checkpoint_dataframe(
    rows: DataFrame, work_dir: str | None, is_eager: bool, replicated_rdd_ids: set[int]
) -> tuple[DataFrame, Callable[[], object]]:
    """Return a checkpoint of `rows`, and a function that deletes it.

    It is stored under `work_dir` if given, and otherwise on the executors' disks, in two copies on a cluster.
    Its size is therefore independent of the heap. Unless `is_eager`, the first job that reads it computes it.
    In a classic session, the ID of an RDD with two copies is added to `replicated_rdd_ids`.
    """
    spark = rows.sparkSession
    with translate_spark_errors():
        if work_dir:
            return _checkpoint_to_directory(rows, work_dir)
        if not is_classic_session(spark):
            # The jobs by which Connect collects rows do not truncate the lineage of a lazy checkpoint.
            checkpoint: Any = rows.localCheckpoint(True, StorageLevel.DISK_ONLY_2)
            return checkpoint, checkpoint._plan.__del__
        is_single_jvm = re.fullmatch(r"local(\[.*\])?", str(spark.sparkContext.master))
        storage_level = StorageLevel.DISK_ONLY if is_single_jvm else StorageLevel.DISK_ONLY_2
        checkpoint = rows.localCheckpoint(is_eager, storage_level)
        rdd_id = checkpoint._jdf.logicalPlan().rdd().id()
        if not is_single_jvm:
            replicated_rdd_ids.add(rdd_id)
        context = spark.sparkContext._jsc.sc()  # the RDD's own unpersist logs a warning
        return checkpoint, partial(context.unpersistRDD, rdd_id, False)


def guard_stopped_session(spark: SparkSession, action: Callable[[], object]) -> Callable[[], None]:
    """Return a function that runs `action` unless `spark` has stopped, which frees everything."""

    def run_if_active() -> None:
        session: Any = spark
        if not (session.sparkContext._jsc is None if is_classic_session(spark) else session.is_stopped):
            action()

    return run_if_active


def _checkpoint_to_directory(rows: DataFrame, work_dir: str) -> tuple[DataFrame, Callable[[], object]]:
    spark = rows.sparkSession
    with _translate_work_dir_errors(work_dir):
        directory = f"{open_file_system(work_dir, spark).root}/armining-{uuid.uuid4().hex}"
    try:
        rows.write.options(**_PARQUET_OPTIONS).parquet(directory)
    except BaseException:
        with _translate_work_dir_errors(work_dir):  # if one row cannot be written, the job is not at fault
            try:
                spark.range(1).write.mode("overwrite").parquet(directory)
            finally:
                delete_directory(spark, directory)
        raise
    reader = spark.read.schema(rows.schema).options(ignoreMissingFiles=False, ignoreCorruptFiles=False)
    return reader.parquet(escape_glob(directory)), partial(delete_directory, spark, directory)


@contextmanager
def _translate_work_dir_errors(work_dir: str) -> Iterator[None]:
    try:
        with translate_jvm_errors():
            yield
    except ConnectionError:  # the JVM itself has exited
        raise
    except OSError as error:
        raise OptionError(
            f"work_dir={work_dir!r} cannot be written: {error}. Give a directory that all nodes share."
        ) from None
