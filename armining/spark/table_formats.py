"""Delta and Iceberg tables on Spark: through the session's own data source if it has one."""

import json

from pyspark.sql import SparkSession

from armining.errors import InputError
from armining.readers.files.discovery import InputLocation
from armining.readers.snapshots.snapshot import SnapshotDescription
from armining.readers.snapshots.snapshot_reader import open_snapshot_reader
from armining.readers.snapshots.table_locations import MetadataFile, find_delta_version, find_iceberg_metadata
from armining.spark.dataframe_reader import DataFrameReader, SparkReader, translate_open_errors
from armining.spark.hadoop_paths import is_classic_session
from armining.spark.libraries import format_jar_advice, is_pyarrow_path, load_if_available
from armining.spark.task_reader import SparkTaskReader
from armining.storage.paths import is_local_path, is_s3_path


def open_table_format(spark: SparkSession, location: InputLocation, table_format: str) -> SparkReader:
    """Open the current snapshot of the table at `location`."""
    if not is_pyarrow_path(spark, location.path):
        with translate_open_errors(location.name):
            if reader := load_if_available(lambda: _open_with_data_source(spark, location, table_format)):
                return reader
    if is_local_path(location.path) or is_s3_path(location.path):
        return SparkTaskReader(spark, open_snapshot_reader(location, table_format))
    raise InputError(
        f"Cannot read {location.name}: {format_jar_advice(table_format, 'its data source')}. "
        "With no jar, a table must be on a mounted disk or on s3://."
    )


def _open_with_data_source(
    spark: SparkSession, location: InputLocation, table_format: str
) -> DataFrameReader:
    """Read a fixed version, so that the manifest records the one that was mined."""
    source = spark.read.options(ignoreCorruptFiles="false", ignoreMissingFiles="false")
    path, remarks = MetadataFile(location.path)
    description: SnapshotDescription = {"format": table_format, "version": None}
    if table_format == "delta":
        description["version"] = version = find_delta_version(location.lister, path)
        source = source if version is None else source.option("versionAsOf", version)
    else:
        path, remarks = find_iceberg_metadata(location)
        description["metadata_file"] = path
        if ".gz" not in path.rpartition("/")[2]:
            description["version"] = json.loads(location.lister.read_text(path)).get("current-snapshot-id")
    is_mounted = is_classic_session(spark) and is_local_path(path)
    reader = DataFrameReader(source.load(f"file:{path}" if is_mounted else path, table_format))
    reader.snapshot, reader.remarks = description, remarks
    return reader
