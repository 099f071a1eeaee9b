"""The Arrow types of a Parquet file's columns, as Spark interprets them."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from armining.transactions.record_batches import is_list_type, normalize_type

_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"


def resolve_schema(schema: pa.Schema, metadata: pq.FileMetaData, *, binary_as_string: bool) -> pa.Schema:
    """Return pyarrow's `schema` of a file with ENUM and JSON columns as strings, and INT96 ones as instants.

    If `binary_as_string`, unannotated binary columns are strings too, unless Spark stored its own schema.
    """
    string_annotations = {"ENUM", "JSON"}
    if binary_as_string and _SPARK_SCHEMA_KEY not in (metadata.metadata or {}):
        string_annotations.add("NONE")

    def get_override(column: pq.ColumnSchema) -> pa.DataType | None:
        if column.physical_type == "BYTE_ARRAY" and column.logical_type.type in string_annotations:
            return pa.string()
        return pa.timestamp("us", "UTC") if column.physical_type == "INT96" else None

    overrides = map(get_override, map(metadata.schema.column, range(metadata.num_columns)))
    fields = [field.with_type(_resolve_type(field.type, overrides)) for field in schema]
    return pa.schema(fields, schema.metadata)


def _resolve_type(data_type: pa.DataType, overrides: Iterator[pa.DataType | None]) -> pa.DataType:
    """Return `data_type` with some leaf types replaced, consuming one of `overrides` for each leaf column."""
    storage_type = getattr(data_type, "storage_type", data_type)
    fields = [storage_type.field(index) for index in range(storage_type.num_fields)]
    if not fields:
        return data_type if (override := next(overrides)) is None else override
    resolved_fields = [field.with_type(_resolve_type(field.type, overrides)) for field in fields]
    if resolved_fields == fields:
        return data_type
    if is_list_type(storage_type):
        return pa.list_(resolved_fields[0])
    return pa.struct(resolved_fields) if pa.types.is_struct(storage_type) else data_type


def find_leaf_columns(schema: pa.Schema) -> list[range]:
    """Return Parquet's column indices for each field. A dotted path could be a name or a nested field."""
    stops = accumulate((_count_leaves(field.type) for field in schema), initial=0)
    return [range(start, stop) for start, stop in pairwise(stops)]


def _count_leaves(data_type: pa.DataType) -> int:
    data_type = getattr(data_type, "storage_type", data_type)
    return sum(_count_leaves(data_type.field(index).type) for index in range(data_type.num_fields)) or 1


def uses_legacy_calendar(metadata: pq.FileMetaData, *, is_int96: bool) -> bool:
    """Return whether Spark wrote the file's dates and timestamps in the hybrid Julian calendar."""
    properties = metadata.metadata or {}
    if (version := properties.get(b"org.apache.spark.version")) is None:
        return False
    if is_int96:
        return version < b"3.1.0" or b"org.apache.spark.legacyINT96" in properties
    return version < b"3.0.0" or b"org.apache.spark.legacyDateTime" in properties


def has_null_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is the null type, or a list of it."""
    return (
        has_null_type(data_type.value_type) if is_list_type(data_type) else bool(pa.types.is_null(data_type))
    )


def is_directly_readable(data_type: pa.DataType) -> bool:
    """Return whether pyarrow and Spark read the same values from a column of `data_type`, in any session.

    Session settings change how Spark reads dates and timestamps.
    """
    if is_list_type(data_type) or pa.types.is_dictionary(data_type):
        return is_directly_readable(data_type.value_type)
    scalar_types = (pa.bool_(), pa.string(), pa.binary(), pa.float32(), pa.float64())
    return bool(pa.types.is_integer(data_type) or normalize_type(data_type) in scalar_types)
