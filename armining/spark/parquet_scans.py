"""Recognizing a DataFrame that only scans local Parquet files, which tasks can then read with pyarrow."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, override
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from armining.readers.column_names import quote_identifier
from armining.readers.files.directories import InputFile, stat_entry
from armining.spark.file_listing import SessionListing
from armining.spark.hadoop_paths import is_classic_session

_DATA_SOURCES = "org.apache.spark.sql.execution.datasources"
_FILE_INDEX_CLASSES = (f"{_DATA_SOURCES}.InMemoryFileIndex", f"{_DATA_SOURCES}.CatalogFileIndex")
# Reader options that affect only the list of files or the schema.
_LISTING_OPTIONS = {"path", "paths", "basepath", "mergeschema", "pathglobfilter", "recursivefilelookup"}
_SKIPPING_OPTIONS = {"ignorecorruptfiles", "ignoremissingfiles"}
# Unless these are false or unset, Spark skips files, matches columns by ID, or decrypts them.
_ROW_CHANGING_SETTINGS = (
    "spark.sql.files.ignoreCorruptFiles",
    "spark.sql.files.ignoreMissingFiles",
    "spark.sql.parquet.fieldId.read.enabled",
    "parquet.crypto.factory.class",
)


class _ScanListing(SessionListing):
    """The files of a scan that selects no partition column, whatever their directories are named."""

    @property
    @override
    def partition_cols(self) -> list[str]:
        return []


def find_scanned_files(frame: DataFrame, names: Sequence[str], max_file_count: int) -> SessionListing | None:
    """Return the files in which the columns `names` of `frame` are stored, if it has exactly their rows.

    Return None for any other plan, for over `max_file_count` files, and if the files have changed since
    Spark listed them. On a cluster the result is also None: a `file:` path may name a copy on each node.
    """
    spark = frame.sparkSession
    if not (is_classic_session(spark) and str(spark.sparkContext.master).startswith("local")):
        return None
    if len({name.casefold() for name in frame.columns}) < len(frame.columns):  # ambiguous to Spark
        return None
    with suppress(Py4JError, PySparkException):  # Spark reports the error when it reads `frame`
        selected: Any = frame.selectExpr(*map(quote_identifier, names))
        execution = selected._jdf.queryExecution()
        if not (_is_plain_scan(execution.optimizedPlan(), names) and _has_default_settings(spark)):
            return None
        scanned = execution.sparkPlan().collectLeaves().head().selectedPartitions()
        if not 0 < scanned.totalNumberOfFiles() <= max_file_count:
            return None
        uris = selected.inputFiles()
        if not all(uri.startswith("file:///") for uri in uris):
            return None
        entries = [stat_entry(unquote(uri.removeprefix("file://"))) for uri in uris]
        files = sorted(InputFile(entry.path, entry.size, entry.modification_time) for entry in entries)
        totals = len(files), sum(file.size for file in files)
        if totals == (scanned.totalNumberOfFiles(), scanned.totalFileSize()) and all(
            file.size for file in files
        ):
            return _ScanListing("the DataFrame", "/", files, True, spark)
    return None


def _is_plain_scan(plan: Any, names: Sequence[str]) -> bool:
    """Return whether the optimized `plan` outputs the stored columns `names` of Parquet files unchanged."""
    if plan.nodeName() == "Project":
        expressions = plan.projectList()
        if any(expressions.apply(index).nodeName() != "AttributeReference" for index in range(len(names))):
            return False
        plan = plan.child()
    if plan.nodeName() != "LogicalRelation":
        return False
    relation = plan.relation()
    if not (
        _get_class_name(relation) == f"{_DATA_SOURCES}.HadoopFsRelation"
        and _get_class_name(relation.fileFormat()) == f"{_DATA_SOURCES}.parquet.ParquetFileFormat"
        and _get_class_name(relation.location()) in _FILE_INDEX_CLASSES
    ):
        return False
    partition_cols = {name.casefold() for name in relation.partitionSchema().fieldNames()}
    options = relation.options()
    return not partition_cols & {name.casefold() for name in names} and all(
        name.lower() in _LISTING_OPTIONS
        or (name.lower() in _SKIPPING_OPTIONS and options.apply(name) == "false")
        for name in options.keys().mkString("\n").splitlines()
    )


def _has_default_settings(spark: SparkSession) -> bool:
    session: Any = spark
    settings = session._jsparkSession.sessionState().newHadoopConf()  # includes the session's SQL settings
    return all(settings.get(name, "false") == "false" for name in _ROW_CHANGING_SETTINGS)


def _get_class_name(java_object: Any) -> str:
    return str(java_object.getClass().getName())
