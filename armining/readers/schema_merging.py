"""One schema for files whose columns differ, by Spark's rules, and the conversion of columns to it."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError
from armining.transactions.record_batches import is_list_type, normalize_type


def merge_schemas(schemas: Iterable[tuple[str, pa.Schema]]) -> list[pa.Field]:
    """Return the union of the fields of `(path, schema)` pairs. Raise InputError if two types conflict."""
    fields: list[pa.Field] | None = None
    previous_schema = pa.schema([])
    for path, schema in schemas:
        try:
            if fields is None or not schema.equals(previous_schema):
                fields = list(schema) if fields is None else _merge_fields(fields, schema)
        except TypeError as error:
            raise InputError(
                f"Cannot read {path} with the other files: {error}. Save the column in one type, or exclude "
                "the file with a glob."
            ) from None
        previous_schema = schema
    return fields or []


def _merge_fields(fields: Iterable[pa.Field], new_fields: Iterable[pa.Field]) -> list[pa.Field]:
    """Names match in any letter case, and keep their first spelling."""
    merged_fields = list(fields)
    exact_indices = {field.name: index for index, field in enumerate(merged_fields)}
    folded_indices = {name.casefold(): index for name, index in exact_indices.items()}
    for field in new_fields:
        index = exact_indices.get(field.name, folded_indices.get(field.name.casefold()))
        if index is None:
            merged_fields.append(field)
        else:
            data_type = _merge_types(field.name, merged_fields[index].type, field.type)
            merged_fields[index] = merged_fields[index].with_type(data_type)
    return merged_fields


def _merge_types(name: str, first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if pa.types.is_null(first) or pa.types.is_null(second):
        return second if pa.types.is_null(first) else first
    if is_list_type(first) and is_list_type(second):
        return pa.list_(_merge_types(name, first.value_type, second.value_type))
    if pa.types.is_struct(first) and pa.types.is_struct(second):
        return pa.struct(_merge_fields(first, second))
    first, second = normalize_type(first), normalize_type(second)
    if pa.types.is_decimal(first) and pa.types.is_decimal(second) and first.scale == second.scale:
        return first if first.precision >= second.precision else second
    if first != second:
        raise TypeError(f"its column {name!r} has the type {second}, but theirs has {first}")
    return first


def convert_column(column: pa.Array, field: pa.Field) -> pa.Array:
    """Return `column` in the type of `field`. Raise InputError rather than round a timestamp."""
    if column.type == field.type:
        return column
    if pa.types.is_struct(field.type) and pa.types.is_struct(column.type):
        children = {
            child.name.casefold(): values for child, values in zip(column.type, column.flatten(), strict=True)
        }
        children |= dict(zip(column.type.names, column.flatten(), strict=True))
        missing = pa.nulls(len(column))
        arrays = [
            convert_column(children.get(child.name, children.get(child.name.casefold(), missing)), child)
            for child in field.type
        ]
        return pa.StructArray.from_arrays(arrays, fields=list(field.type), mask=column.is_null())
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), field.type)
    if is_list_type(column.type) and pa.types.is_struct(field.type.value_type):
        lengths = pc.list_value_length(column).fill_null(0).cast(pa.int32())
        offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
        values = convert_column(column.flatten(), field.with_type(field.type.value_type))
        return pa.ListArray.from_arrays(offsets, values, field.type, mask=column.is_null())
    try:
        return column.cast(field.type)
    except pa.ArrowNotImplementedError:  # such as from a string view to a dictionary
        return column.cast(normalize_type(field.type)).cast(field.type)
    except pa.ArrowInvalid as error:
        if "timestamp[ns" not in str(error):
            raise
        raise InputError(
            f"A timestamp in the column {field.name!r} has digits below a microsecond. Round that column, or "
            "save it as integers."
        ) from None


def truncate_timestamps(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return `batch` with its nanosecond columns in microseconds."""
    for index, field in enumerate(batch.schema):
        if pa.types.is_timestamp(field.type) and field.type.unit == "ns":
            column = pc.floor_temporal(batch.column(index).view(pa.timestamp("ns")), unit="microsecond")
            batch = batch.set_column(index, field.name, column.cast(normalize_type(field.type)))
    return batch
