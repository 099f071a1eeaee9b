"""The reader of a Spark DataFrame: the JVM reads the rows, and sends them to Python as Arrow batches."""

import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, cast

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql import functions as F

from armining import limits
from armining.errors import ArminingError, InputError, OptionError, format_suggestion
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import format_names, quote_identifier
from armining.spark.dataset import SparkDataset
from armining.spark.engine import SparkEngine, to_arrow_data_type
from armining.spark.errors import summarize_spark_error, translate_spark_errors
from armining.spark.plan_statistics import estimate_partition_count
from armining.transactions.layouts import VALUE_COL
from armining.transactions.record_batches import (
    ColumnSelection,
    cast_batch,
    coalesce_batches,
    find_pandas_index_columns,
    normalize_type,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType


class SparkReader(BatchReader, Protocol):
    """A reader of the Spark engine: it evaluates `where` in the session, and also provides a DataFrame."""

    def to_dataframe(self, where: str | None, /) -> DataFrame:
        """Return all columns of the rows that satisfy `where`."""

    def compute_value_column(self, sql: str, where: str | None, /) -> BatchReader:
        return append_value_column(self.to_dataframe(where), sql)


class DataFrameReader(SparkReader):
    """Reads `frame`, whose size is about `estimated_bytes`, or unknown if that is 0."""

    def __init__(self, frame: DataFrame, estimated_bytes: int = 0) -> None:
        self._frame, self._estimated_bytes = frame, estimated_bytes
        self.schema = pa.schema([(field.name, _convert_type(field.dataType)) for field in frame.schema])
        self.auxiliary_columns = find_pandas_index_columns(self.schema.names)

    def read_head(self, row_count: int) -> pa.Table:
        if self._frame.isStreaming:
            return self.schema.empty_table()
        with translate_spark_errors():
            table = self._frame.limit(row_count).toArrow()
        return pa.Table.from_batches(
            [cast_batch(batch, self.schema) for batch in table.to_batches()], self.schema
        )

    def to_dataframe(self, where: str | None) -> DataFrame:
        if where is None:
            return self._frame
        return apply_row_filter(self._frame, where, where, self.schema.names)

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        return self.select_rows(engine, names, dictionary_names, None)

    def select_rows(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], where: str | None
    ) -> ColumnSelection:
        reject_streaming_dataframe(self._frame)
        frame, all_names = self.to_dataframe(where), self.schema.names
        if len({name.casefold() for name in all_names}) < len(all_names):  # ambiguous to Spark
            frame = frame.toDF(*(f"_{index}" for index in range(len(all_names))))
            expressions = [f"_{all_names.index(name)}" for name in names]
        else:
            expressions = [quote_identifier(name) for name in names]
        schema = pa.schema([self.schema.field(name) for name in names])
        batches = cast(SparkEngine, engine).read_dataframe(
            select_with_positional_names(frame, expressions), partial(_normalize_batches, schema)
        )
        with translate_spark_errors():
            partition_count = 0 if self._estimated_bytes else estimate_partition_count(frame)
        return ColumnSelection(
            batches, schema, "spark", self._estimated_bytes, partition_count=partition_count
        )


def allow_driver_read(selection: ColumnSelection) -> ColumnSelection:
    """Let the driver run the one task of `selection`, if that reads a small input and no DataFrame."""
    if not (selection.is_single_task and selection.estimated_bytes < limits.MAX_DRIVER_STAGE_BYTES):
        return selection
    batches = cast(SparkDataset[pa.RecordBatch], selection.batches)
    return selection._replace(batches=replace(batches, is_small_read=True))


def append_value_column(frame: DataFrame, sql: str) -> DataFrameReader:
    """Return the reader of `frame` with `VALUE_COL`, for a `value_expr` whose `sql` only Spark evaluates."""
    try:
        with _suppress_query_context_logs():
            return DataFrameReader(frame.withColumn(VALUE_COL, F.expr(sql)))
    except PySparkException as error:
        raise OptionError(
            f"value_expr={sql!r} is not valid on this input: {summarize_spark_error(error)}"
        ) from None


def reject_streaming_dataframe(frame: DataFrame) -> None:
    """Raise InputError if `frame` is a streaming DataFrame."""
    if frame.isStreaming:
        raise InputError("The input is a stream, which is unbounded. Pass a batch DataFrame.")


def select_with_positional_names(frame: DataFrame, expressions: Sequence[str]) -> DataFrame:
    """Select the SQL `expressions` as `_0`, `_1` and so on: `mapInArrow` parses a dot in a column name."""
    return frame.selectExpr(*(f"{sql} AS _{index}" for index, sql in enumerate(expressions)))


def build_raise_error_sql(*expressions: str) -> str:
    """Return SQL that raises an InputError whose message concatenates the SQL `expressions`."""
    return f"raise_error(concat('armining.errors.InputError: ', {', '.join(expressions)}))"


def apply_row_filter(
    frame: DataFrame,
    predicate: str,
    where: str,
    names: Sequence[str],
    alternative_predicate: str | None = None,
) -> DataFrame:
    """Return the rows of `frame` that satisfy `predicate` or `alternative_predicate`.

    An error quotes `where`, the option from which `predicate` derives, and lists the columns `names`.
    """
    try:
        with _suppress_query_context_logs():
            frame = frame.where(
                predicate
                if alternative_predicate is None
                else F.expr(alternative_predicate) | F.expr(predicate)
            )
            frame.selectExpr("1").schema  # noqa: B018 - Spark Connect analyzes lazily
    except PySparkException as error:
        reason = summarize_spark_error(error)
        if unknown := re.search(r"UNRESOLVED_COLUMN.*? name (.*?) cannot be resolved", reason):
            name = unknown[1].replace("`", "")
            reason = (
                f"{name!r} is not a column.{format_suggestion(name, names)} "
                f"The columns are {format_names(names)}. "
                "Put text in 'quotes', and a name with spaces or dots in `backticks`."
            )
        raise OptionError(f"where={where!r} is not a SQL predicate on this input: {reason}") from None
    return frame


@contextmanager
def _suppress_query_context_logs() -> Iterator[None]:
    """Discard the JSON record, with its Java stack trace, that PySpark logs for an error in this thread."""
    thread_id = threading.get_ident()
    loggers = [PySparkLogger.getLogger(f"{source}QueryContextLogger") for source in ("SQL", "DataFrame")]

    def is_other_thread(_: object) -> bool:
        return threading.get_ident() != thread_id

    for logger in loggers:
        logger.addFilter(is_other_thread)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_other_thread)


@contextmanager
def translate_open_errors(name: str) -> Iterator[None]:
    """Raise Spark's failure to open the input `name` as an InputError."""
    try:
        with translate_spark_errors():
            yield
    except ArminingError:
        raise
    except Exception as error:
        reason = summarize_spark_error(error)
        if re.search(r"PARQUET_TYPE_ILLEGAL|UNSUPPORTED_TIME_TYPE", reason):
            reason += " Spark lacks that type: save the files without the column, or with another type in it."
        raise InputError(f"Cannot read {name}: {reason}") from None


def _convert_type(data_type: DataType) -> pa.DataType:
    """Return the Arrow type of `data_type`, or else a map, which is rejected only if the column is used."""
    try:
        return normalize_type(to_arrow_data_type(data_type))
    except PySparkException:
        return pa.map_(pa.string(), pa.string())


def _normalize_batches(
    schema: pa.Schema, _: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    return coalesce_batches(cast_batch(batch, schema) for batch in batches)
