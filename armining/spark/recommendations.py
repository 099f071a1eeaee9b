"""Appending a `ComputedColumn` on Spark: in Arrow batches if that is lossless, and otherwise by a UDF."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from armining import limits
from armining.execution.serialization import serialize_record
from armining.options.declarations import InputOptions
from armining.pipeline.backend import ExtendedRows
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import quote_identifier
from armining.readers.sources import BasketRows, open_basket_rows
from armining.rules.recommendation_index import create_index_limit_error
from armining.rules.recommender import (
    BasketBlock,
    ColumnFunction,
    ComputedColumn,
    append_column,
    select_copied_columns,
)
from armining.spark.dataframe_reader import DataFrameReader, reject_streaming_dataframe
from armining.spark.dataframe_rows import DataFrameRows, open_dataframe_rows
from armining.spark.engine import SparkEngine, to_arrow_data_type
from armining.spark.readers import open_spark_reader
from armining.spark.tables import DataFrameTable, to_dataframe


def build_extended_rows(
    engine: SparkEngine, reader: BatchReader, options: InputOptions, column: ComputedColumn
) -> ExtendedRows:
    """Return a table to save. pyarrow writes Arrow batches several times as fast as Spark writes rows."""
    rows = open_dataframe_rows(open_spark_reader(engine.spark, reader, options), options)
    reject_streaming_dataframe(rows.dataframe)
    if basket_rows := _open_lossless_rows(engine, reader, options, rows):
        return ExtendedRows(append_column(basket_rows, column), rows.count_baskets)
    dataframe = append_udf_column(engine, rows, _to_struct_field(column), column.compute)
    return ExtendedRows(DataFrameTable(engine, dataframe), rows.count_baskets)


def build_extended_dataframe(
    engine: SparkEngine, reader: BatchReader, options: InputOptions, column: ComputedColumn
) -> DataFrame:
    """Return a lazy DataFrame. Files that the Python workers can read bypass the JVM's reader."""
    rows = open_dataframe_rows(open_spark_reader(engine.spark, reader, options), options)
    if rows.is_direct and (basket_rows := _open_lossless_rows(engine, reader, options, rows)):
        return to_dataframe(append_column(basket_rows, column), engine.spark)
    return append_udf_column(engine, rows, _to_struct_field(column), column.compute)


def append_udf_column(
    engine: SparkEngine, rows: DataFrameRows, field: types.StructField, compute: ColumnFunction
) -> DataFrame:
    """Return `rows` with the column `field`, which `compute` derives from their baskets.

    This is a projection, so the other columns stay in the JVM and keep their references and qualifiers.
    """
    input_names = rows.dataframe.columns
    select_copied_columns(input_names, rows.is_aggregated, field.name)
    names = list(rows.layout.columns)
    data_type = to_arrow_data_type(field.dataType)
    function = partial(_compute_column, names, rows.create_block_converter(), compute, data_type)
    if not engine.is_classic and len(serialize_record(function)) > limits.MAX_CONNECT_INDEX_BYTES:
        raise create_index_limit_error(
            f"take over {limits.MAX_CONNECT_INDEX_BYTES >> 20} MB, the most that Spark Connect can send"
        )

    def apply_rules(*columns):  # type: ignore[no-untyped-def]  # PySpark infers the UDF's type from annotations
        return function(columns)

    udf = F.arrow_udf(apply_rules, field.dataType)  # type: ignore[attr-defined]  # absent from the stubs
    result = rows.dataframe.withColumn(field.name, udf(*map(quote_identifier, names)))
    return result.drop(F.col(quote_identifier(input_names[-1]))) if rows.is_aggregated else result


def _to_struct_field(column: ComputedColumn) -> types.StructField:
    return types.StructField(column.name, from_arrow_type(column.data_type, prefer_timestamp_ntz=True))


def _open_lossless_rows(
    engine: SparkEngine, reader: BatchReader, options: InputOptions, rows: DataFrameRows
) -> BasketRows | None:
    """Return `rows` as Arrow batches, or None if that would change a column's name, type or metadata."""
    fields = rows.dataframe.schema.fields
    has_distinct_names = len({field.name.casefold() for field in fields}) == len(fields)
    has_portable_types = all(_is_portable_type(field.dataType) and not field.metadata for field in fields)
    if not (engine.is_classic and has_distinct_names and has_portable_types):
        return None
    basket_rows = open_basket_rows(engine, reader, options)
    return basket_rows if basket_rows.schema.types == DataFrameReader(rows.dataframe).schema.types else None


def _is_portable_type(data_type: types.DataType) -> bool:
    """Return whether Spark reads `data_type` back from a file that pyarrow wrote."""
    if isinstance(data_type, types.ArrayType):
        return _is_portable_type(data_type.elementType)
    temporal_types = types.DateType | types.TimestampType | types.TimestampNTZType
    is_scalar = isinstance(
        data_type, types.NumericType | types.BooleanType | types.BinaryType | temporal_types
    )
    return is_scalar or data_type == types.StringType()


def _compute_column(
    names: list[str],
    convert_batch: Callable[[pa.RecordBatch], BasketBlock],
    compute: ColumnFunction,
    data_type: pa.DataType,
    columns: Sequence[pa.Array],
) -> pa.Array:
    return compute(convert_batch(pa.RecordBatch.from_arrays(list(columns), names))).cast(data_type)
