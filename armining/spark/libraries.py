"""Optional jars: whether a session has one, and which to install when Spark reports that it lacks one."""

import re
from collections.abc import Callable
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from armining.spark.hadoop_paths import is_classic_session
from armining.storage.paths import is_s3_path

_MISSING_DATA_SOURCE = re.compile(r"Failed to find (?:the )?data source: \"?([\w.]*\w)")
_MISSING_FILE_SYSTEM = re.compile(
    r"No FileSystem for scheme:? \"?(\w+)"
    r"|Class (?:org\.apache\.hadoop\.fs|com\.google\.cloud\.hadoop)\.(\w+)\S* not found"
)
_MISSING_AWS_SDK = re.compile(
    r"(?:NoClassDefFoundError|ClassNotFoundException): (com.amazonaws|software.amazon)"
)
_HADOOP_AWS = "org.apache.hadoop:hadoop-aws, in the version of Spark's hadoop-client-api jar"
_PACKAGES = {
    "delta": "io.delta:delta-spark_2.13",
    "iceberg": "org.apache.iceberg:iceberg-spark-runtime for this Spark",
    "hudi": "org.apache.hudi's Spark bundle",
    "avro": "org.apache.spark:spark-avro_2.13, in the version of Spark",
    **dict.fromkeys(("s3a", "s3", "s3n"), _HADOOP_AWS),
    **dict.fromkeys(
        ("azure", "azurebfs", "abfs", "abfss", "wasb", "wasbs"), "org.apache.hadoop:hadoop-azure"
    ),
    **dict.fromkeys(("gs", "fs"), "com.google.cloud.bigdataoss:gcs-connector"),
}


def describe_missing_library(text: str) -> str | None:
    """Return what to install if the error `text` shows that the session lacks a jar."""
    if source := _MISSING_DATA_SOURCE.search(text):
        name, problem = source[1].lower(), f"the data source {source[1]!r}"
    elif file_system := _MISSING_FILE_SYSTEM.search(text):
        name, problem = (file_system[1] or file_system[2]).lower(), "a file system for this scheme"
    elif _MISSING_AWS_SDK.search(text):
        name, problem = "s3a", "the AWS SDK"
    else:
        return None
    return format_jar_advice(name, problem)


def format_jar_advice(name: str, problem: str) -> str:
    """Return that the session lacks `problem`, and which package has the data source or scheme `name`."""
    advice = (
        f"the Spark session lacks {problem}. Start it with --packages {_PACKAGES.get(name, 'and its jar')}"
    )
    if name in ("s3a", "s3n"):
        advice += ". Or write s3://, which needs no jar"
    return advice


def load_if_available[Result](load: Callable[[], Result]) -> Result | None:
    """Return `load()`, or None if the session lacks its data source or file system."""
    try:
        return load()
    except (Py4JJavaError, PySparkException) as error:
        if describe_missing_library(str(error)):
            return None
        raise


def is_pyarrow_path(spark: SparkSession, path: str) -> bool:
    """Return whether `path` is on `s3://`, and `spark` has no file system of its own for that scheme."""
    if not is_s3_path(path):
        return False
    session: Any = spark
    if is_classic_session(spark):
        get_class = getattr(session._jvm, "org.apache.hadoop.fs.FileSystem").getFileSystemClass
        settings = session._jsparkSession.sessionState().newHadoopConf()
        return load_if_available(lambda: get_class("s3", settings)) is None
    try:
        return load_if_available(lambda: spark.read.load([f"{path}/_probe"] * 2, "binaryFile").schema) is None
    except PySparkException:  # the file system exists, and reported that the path does not
        return False
