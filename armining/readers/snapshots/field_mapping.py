"""Matching a table's fields with the columns of a data file, which an earlier schema may have written."""

import json
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from armining.readers.snapshots.snapshot import FIELD_ID_KEY, STORED_NAMES_KEY
from armining.transactions.record_batches import is_list_type


def map_fields(fields: Iterable[pa.Field], function: Callable[[pa.Field], pa.Field]) -> list[pa.Field]:
    """Apply `function` to each of `fields`, and to the fields of all nested structs."""

    def map_type(data_type: pa.DataType) -> pa.DataType:
        if pa.types.is_struct(data_type):
            return pa.struct(map_fields(data_type, function))
        if pa.types.is_map(data_type):
            return pa.map_(map_type(data_type.key_type), map_type(data_type.item_type))
        return pa.list_(map_type(data_type.value_type)) if is_list_type(data_type) else data_type

    return [function(field.with_type(map_type(field.type))) for field in fields]


def find_stored_field(field: pa.Field, stored_fields: Sequence[pa.Field]) -> pa.Field | None:
    """Return the one of `stored_fields` that has the values of the table's `field`, if any has.

    A column that was dropped and added again has the same name but a new identity, so it matches none.
    """
    metadata = field.metadata or {}
    fields_by_id = {(stored.metadata or {}).get(FIELD_ID_KEY): stored for stored in stored_fields}
    if FIELD_ID_KEY in metadata and fields_by_id.keys() != {None}:
        return fields_by_id.get(metadata[FIELD_ID_KEY])
    if FIELD_ID_KEY in metadata and STORED_NAMES_KEY not in metadata:
        raise ValueError("it has no field IDs, and the table has no name mapping")
    names = json.loads(metadata[STORED_NAMES_KEY]) if STORED_NAMES_KEY in metadata else [field.name]
    matches = [stored for stored in stored_fields if stored.name.casefold() in map(str.casefold, names)]
    return min(matches, key=lambda stored: stored.name != field.name, default=None)


def rename_nested_fields(column: pa.Array, stored_type: pa.DataType, table_type: pa.DataType) -> pa.Array:
    """Return `column`, whose file declares `stored_type`, with the struct fields of `table_type`."""
    if not _has_struct(table_type):
        return column
    if pa.types.is_struct(table_type):
        children = dict(zip(column.type.names, column.flatten(), strict=True))
        arrays = [
            pa.nulls(len(column))
            if (stored := find_stored_field(field, list(stored_type))) is None
            else rename_nested_fields(children[stored.name], stored.type, field.type)
            for field in table_type
        ]
        return pa.StructArray.from_arrays(arrays, table_type.names, mask=column.is_null())
    column = pa.concat_arrays([column])  # a slice cannot be rebuilt with a null mask
    if pa.types.is_map(table_type):
        keys = rename_nested_fields(column.keys, stored_type.key_type, table_type.key_type)
        items = rename_nested_fields(column.items, stored_type.item_type, table_type.item_type)
        return pa.MapArray.from_arrays(column.offsets, keys, items, mask=column.is_null())
    values = rename_nested_fields(column.values, stored_type.value_type, table_type.value_type)
    return pa.ListArray.from_arrays(column.offsets, values, mask=column.is_null())


def _has_struct(data_type: pa.DataType) -> bool:
    if pa.types.is_map(data_type):
        return _has_struct(data_type.key_type) or _has_struct(data_type.item_type)
    return (
        _has_struct(data_type.value_type) if is_list_type(data_type) else bool(pa.types.is_struct(data_type))
    )
