"""Paths on Hadoop's file systems. Spark Connect reaches them only through Spark's readers and writers."""

import os
from collections.abc import Sequence
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from armining.storage.paths import escape_glob, is_escapable, parse_scheme

NO_SUCCESS_MARKER_OPTIONS = {"mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}
# For a classic session and one path: given n paths with glob characters, Spark would read each n times.
_NO_GLOB_OPTIONS = {"__globPaths__": "false"}


def is_classic_session(spark: SparkSession) -> bool:
    """Return whether `spark` has a JVM of its own, unlike a Spark Connect client."""
    return not type(spark).__module__.startswith("pyspark.sql.connect")


def resolve_path(spark: SparkSession, path: str) -> str:
    """Make a relative `path` absolute under Spark Connect, whose server has another working directory."""
    return path if is_classic_session(spark) or parse_scheme(path) else os.path.abspath(path)  # noqa: PTH100


def read_parquet_files(spark: SparkSession, paths: Sequence[str], **options: Any) -> DataFrame:
    """Read exactly the files `paths`, which share a schema, whatever characters their directory has."""
    if is_escapable(paths[0]):
        return spark.read.options(**options).parquet(*map(escape_glob, paths))
    options |= _NO_GLOB_OPTIONS
    schema = spark.read.options(**options).parquet(paths[0]).schema
    dataframes = (spark.read.options(**options).schema(schema).parquet(path) for path in paths)
    return reduce(lambda left, right: left.union(right), dataframes)


def get_default_scheme(spark: SparkSession) -> str | None:
    """Return the scheme that the classic session `spark` assumes for a path that has none."""
    session: Any = spark
    return parse_scheme(session._jsc.hadoopConfiguration().get("fs.defaultFS"))


def get_hadoop_path_class(spark: SparkSession) -> Any:
    return getattr(spark._jvm, "org.apache.hadoop.fs.Path")


def resolve_hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Return the JVM's file system for `path`, and the qualified path. `spark` is a classic session."""
    session: Any = spark
    hadoop_path = get_hadoop_path_class(spark)(path)
    file_system = hadoop_path.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
    return file_system, file_system.makeQualified(hadoop_path)


def delete_directory(spark: SparkSession, directory: str) -> None:
    """Delete `directory` recursively. Spark Connect can only empty it, by overwriting it with no rows."""
    if is_classic_session(spark):
        file_system, hadoop_path = resolve_hadoop_path(spark, directory)
        file_system.delete(hadoop_path, True)
    else:
        writer = spark.range(0).selectExpr("id", "id AS part").write.mode("overwrite").partitionBy("part")
        writer.options(**NO_SUCCESS_MARKER_OPTIONS, partitionOverwriteMode="static").json(directory)
