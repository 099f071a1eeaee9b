"""The reader factory of the Spark engine. Tasks read local files themselves where that gives equal rows."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property, partial
from os import PathLike
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_type

from armining import limits
from armining.errors import InputError
from armining.execution.engine import Engine
from armining.options.declarations import InputOptions
from armining.readers.arff_reader import open_arff_reader
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import quote_identifier
from armining.readers.format_detection import (
    clear_label_col,
    detect_format,
    detect_json_structure,
    open_listing,
    parse_location,
)
from armining.readers.memory_reader import MemoryReader
from armining.readers.parquet_reader import ParquetFooter, ParquetReader, read_footers
from armining.readers.parquet_types import has_null_type, is_directly_readable
from armining.readers.snapshots.snapshot_reader import open_catalog_reader
from armining.readers.snapshots.table_locations import detect_table_format
from armining.readers.text import TEXT_FORMATS, create_empty_schema
from armining.readers.text.file_splits import read_file_head
from armining.redaction import redact_credentials
from armining.spark.dataframe_reader import (
    DataFrameReader,
    SparkReader,
    allow_driver_read,
    reject_streaming_dataframe,
    translate_open_errors,
)
from armining.spark.file_listing import SessionListing, list_files, resolve_session_location
from armining.spark.hadoop_paths import resolve_path
from armining.spark.json_reader import read_json_dataframe
from armining.spark.nanosecond_timestamps import read_as_microseconds
from armining.spark.parquet_scans import find_scanned_files
from armining.spark.sessions import create_dataframe
from armining.spark.table_formats import open_table_format
from armining.spark.task_reader import SparkTaskReader
from armining.spark.text_input import fetch_file_head, open_spark_text_reader
from armining.storage.paths import is_s3_path, parse_scheme
from armining.transactions.record_batches import ColumnSelection, normalize_type

_MAX_FOOTER_COUNT = 5000  # Spark reads more footers faster than the driver does


def open_spark_reader(spark: SparkSession, data: Any, options: InputOptions) -> SparkReader:
    """Open `data` in the session `spark`. It may be a reader that either factory returned."""
    if isinstance(data, DataFrame):
        return ScanReader(data)
    if isinstance(data, BatchReader) and not isinstance(data, MemoryReader):
        if hasattr(data, "to_dataframe"):
            return cast(SparkReader, data)
        data = data.location
    if not isinstance(data, str | PathLike):
        return SparkMemoryReader(spark, data if isinstance(data, MemoryReader) else MemoryReader(data))
    path, format_name = parse_location(data, options)
    if path.startswith("table:") or format_name == "hudi":
        reader: SparkReader = _open_table(spark, path, format_name)
    elif parse_scheme(path) == "iceberg":
        reader = SparkTaskReader(spark, open_catalog_reader(path))
    else:
        location = resolve_session_location(spark, path)
        with translate_open_errors(location.name):
            table_format = detect_table_format(location, format_name)
        if table_format:
            reader = open_table_format(spark, location, table_format)
        else:
            reader = _open_files(list_files(spark, location), format_name, clear_label_col(options))
    reader.location = redact_credentials(path)
    return reader


def _open_table(spark: SparkSession, path: str, format_name: str | None) -> DataFrameReader:
    with translate_open_errors(path):
        source = spark.read.options(ignoreCorruptFiles="false", ignoreMissingFiles="false")
        if path.startswith("table:"):
            return ScanReader(source.table(path.removeprefix("table:")))
        return DataFrameReader(source.load(resolve_path(spark, path), format_name))


def _open_files(listing: SessionListing, format_name: str | None, options: InputOptions) -> SparkReader:
    spark = listing.spark
    read_head = read_file_head if listing.is_local else partial(fetch_file_head, spark)
    format_name = detect_format(listing, format_name, read_head)
    if format_name in TEXT_FORMATS:
        return cast(SparkReader, open_spark_text_reader(listing, format_name, options))
    if format_name == "arff":
        return SparkMemoryReader(spark, open_arff_reader(listing, options))
    if listing.is_local and is_s3_path(listing.root):
        return SparkTaskReader(spark, open_listing(listing, format_name, options))
    if format_name == "parquet" and listing.is_local and len(listing.files) <= _MAX_FOOTER_COUNT:
        return SparkParquetReader(listing)
    total_bytes = sum(file.size for file in listing.files)
    if format_name != "json":
        return DataFrameReader(
            listing.read_dataframe(format_name, mergeSchema=len(listing.files) > 1), total_bytes
        )
    if listing.files:
        structure = detect_json_structure(listing, options, read_head)
        frame = read_json_dataframe(listing, structure, options.encoding)
        if len(frame.columns) > len(listing.partition_cols):
            return DataFrameReader(frame, total_bytes)
    return SparkMemoryReader(spark, MemoryReader(create_empty_schema(options).empty_table()))


class ScanReader(DataFrameReader):
    """Reads the user's DataFrame or table: with pyarrow if it only scans files, and else through the JVM."""

    def select_rows(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], where: str | None
    ) -> ColumnSelection:
        reject_streaming_dataframe(self._frame)
        if where is None and (listing := find_scanned_files(self._frame, names, _MAX_FOOTER_COUNT)):
            with suppress(InputError):  # Spark may accept files whose other columns conflict
                files = SparkParquetReader(listing)
                if files.is_directly_readable(names) and all(
                    files.schema.field(name).type == self.schema.field(name).type for name in names
                ):
                    return files.select_columns(engine, names, dictionary_names)
        return super().select_rows(engine, names, dictionary_names, where)


class _WrappingReader(SparkReader):
    """Adds Spark's `where` and a DataFrame to a reader of the local engine."""

    def __init__(self, reader: BatchReader) -> None:
        self.schema, self.auxiliary_columns = reader.schema, reader.auxiliary_columns

    @abstractmethod
    def create_dataframe_reader(self) -> DataFrameReader:
        """Return a reader of the same rows through the JVM."""

    def to_dataframe(self, where: str | None) -> DataFrame:
        return self.create_dataframe_reader().to_dataframe(where)

    def select_rows(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], where: str | None
    ) -> ColumnSelection:
        if where is None:
            return self.select_columns(engine, names, dictionary_names)
        return self.create_dataframe_reader().select_rows(engine, names, dictionary_names, where)


class SparkMemoryReader(_WrappingReader):
    """Sends the table of `reader` to executors: inside one task if it is small, and else as a DataFrame."""

    def __init__(self, spark: SparkSession, reader: MemoryReader) -> None:
        super().__init__(reader)
        self._spark, self._reader = spark, reader

    def read_head(self, row_count: int) -> pa.Table:
        return self._reader.read_head(row_count)

    def create_dataframe_reader(self, names: Sequence[str] | None = None) -> DataFrameReader:
        table = self._reader.to_table(names)
        return DataFrameReader(create_dataframe(self._spark, table, keeps_clock_times=True), table.nbytes)

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        table = self._reader.to_table(names)
        if table.nbytes > limits.MAX_DRIVER_BYTES:
            return self.create_dataframe_reader(names).select_columns(engine, names, dictionary_names)
        # Concatenation copies, so a slice is pickled without the rest of its buffers.
        columns = [pa.concat_arrays(column.chunks) for column in table.columns]
        batches = [pa.RecordBatch.from_arrays(columns, schema=table.schema)] if len(table) else []
        dataset = engine.generate_records(1, lambda _: batches)
        return allow_driver_read(
            ColumnSelection(dataset, table.schema, "spark", table.nbytes, is_single_task=True)
        )


class SparkParquetReader(_WrappingReader):
    """Reads the local files of `listing` with pyarrow, and with Spark where session settings matter."""

    def __init__(self, listing: SessionListing) -> None:
        setting = listing.spark.conf.get("spark.sql.parquet.binaryAsString")
        footers = read_footers(listing, binary_as_string=str(setting).strip().lower() == "true")
        self._session_listing, self._reader = listing, ParquetReader(listing, footers)
        first_footer = footers[listing.files[0]]
        self._is_uniform = all(footer.schema.equals(first_footer.schema) for footer in footers.values())
        self._distinct_footers = [first_footer] if self._is_uniform else list(footers.values())
        super().__init__(self._reader)

    def read_head(self, row_count: int) -> pa.Table:
        is_direct = self.is_directly_readable(self.schema.names)
        return (self._reader if is_direct else self._dataframe_reader).read_head(row_count)

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        reader = self._reader if self.is_directly_readable(names) else self._dataframe_reader
        return allow_driver_read(reader.select_columns(engine, names, dictionary_names))

    def create_dataframe_reader(self) -> DataFrameReader:
        return self._dataframe_reader

    @cached_property
    def _dataframe_reader(self) -> DataFrameReader:
        listing, merges_schemas = self._session_listing, not self._is_uniform
        if nanosecond_fields := [*_find_nanosecond_fields(footer) for footer in self._distinct_footers]:
            frame = read_as_microseconds(listing, nanosecond_fields, mergeSchema=merges_schemas)
        else:
            frame = listing.read_dataframe("parquet", mergeSchema=merges_schemas)
        # Spark reads Parquet's null type as integers, whereas `normalize_type` returns strings.
        for field in self._distinct_footers[0].schema if self._is_uniform else ():
            if has_null_type(field.type) and field.name in frame.columns:
                data_type = from_arrow_type(self.schema.field(field.name).type)
                frame = frame.withColumn(field.name, frame[quote_identifier(field.name)].cast(data_type))
        return DataFrameReader(frame, sum(file.size for file in listing.files))

    def is_directly_readable(self, names: Sequence[str]) -> bool:
        """Return whether every file has the columns `names`, in a type that pyarrow and Spark read alike."""
        stored_names = [name for name in names if name not in self._session_listing.partition_cols]
        return bool(stored_names) and all(
            len(footer.schema.get_all_field_indices(name)) == 1
            and is_directly_readable(data_type := footer.schema.field(name).type)
            and name in self.schema.names
            and normalize_type(data_type) == self.schema.field(name).type
            for footer in self._distinct_footers
            for name in stored_names
        )


def _find_nanosecond_fields(footer: ParquetFooter) -> list[pa.Field]:
    return [field for field in footer.schema if pa.types.is_timestamp(field.type) and field.type.unit == "ns"]
