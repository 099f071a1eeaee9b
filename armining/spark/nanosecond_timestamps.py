"""Parquet timestamps in nanoseconds, which pandas writes and Spark's reader rejects."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import functions as F

from armining.readers.column_names import quote_identifier
from armining.spark.dataframe_reader import build_raise_error_sql

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame

    from armining.spark.file_listing import SessionListing

_PRECISION_ERROR_SQL = (
    "'A timestamp in the input has digits below a microsecond, which Spark cannot represent: '",
    "'round that column, or save it as integers.'",
)


def read_as_microseconds(listing: SessionListing, fields: list[pa.Field], **settings: Any) -> DataFrame:
    """Read `listing`. Spark reads the nanosecond `fields` as integers, which become timestamps."""
    session = listing.spark.newSession()  # leaves the settings of the user's session unchanged
    session.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
    schema = replace(listing, spark=session).load_files("parquet", **settings).schema
    frame = listing.read_dataframe("parquet", schema=schema)
    return frame.withColumns(
        {
            field.name: _convert_to_timestamp(field)
            for field in fields
            if field.name not in listing.partition_cols
        }
    )


def _convert_to_timestamp(field: pa.Field) -> Column:
    name = quote_identifier(field.name)
    micros = f"IF({name} % 1000 != 0, {build_raise_error_sql(*_PRECISION_ERROR_SQL)}, {name} div 1000)"
    if field.type.tz:
        return F.expr(f"timestamp_micros({micros})")
    return F.expr(f"TIMESTAMP_NTZ '1970-01-01' + INTERVAL '0.000001' SECOND * {micros}")
