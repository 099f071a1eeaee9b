"""Dates and timestamps in the hybrid Julian calendar, which Spark rebases on reading and pyarrow does not."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import UnsupportedByEngineError
from armining.transactions.record_batches import is_list_type

# Spark's rebasing leaves later values unchanged.
_FIRST_UNCHANGED_DATE, _FIRST_UNCHANGED_TIMESTAMP = date(1582, 10, 15), date(1900, 1, 1)
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def has_temporal_values(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is or contains a date or a timestamp."""
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return (
        pa.types.is_date(data_type)
        or pa.types.is_timestamp(data_type)
        or any(map(has_temporal_values, children))
    )


def reject_legacy_values(path: str, name: str, column: pa.Array) -> None:
    """Raise UnsupportedByEngineError if Spark would rebase a value of `column`, from a legacy file."""
    if is_list_type(column.type):
        reject_legacy_values(path, name, column.flatten())
    elif pa.types.is_struct(column.type):
        for child in column.flatten():
            reject_legacy_values(path, name, child)
    elif pa.types.is_date32(column.type) or pa.types.is_timestamp(column.type):
        is_date = pa.types.is_date32(column.type)
        first_day = _FIRST_UNCHANGED_DATE if is_date else _FIRST_UNCHANGED_TIMESTAMP
        ticks_per_day = 1 if is_date else 86_400 * _TICKS_PER_SECOND[column.type.unit]
        minimum = pc.min(column).value
        if minimum is not None and minimum < (first_day - date(1970, 1, 1)).days * ticks_per_day:
            raise UnsupportedByEngineError(
                f"The column {name!r} of {path} has values before {first_day} in the legacy Julian calendar, "
                "which only Spark converts. Set engine='spark'."
            )
