"""Lenient casts, which convert the items of new data to a model's item type."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.transactions import arrays

_INTEGER_PATTERN = r"^[+-]?\d+$"
_HEXADECIMAL_PATTERN = r"(?i)^0x[0-9a-f]+$"
_NUMBER_PATTERN = r"(?i)^[+-]?([\d.]+(e[+-]?\d+)?$|inf|nan)"
_TEMPORAL_PATTERN = r"^\d{4}-\d\d-\d\d|^\d\d:\d\d"


def cast_or_null(values: pa.Array, target_type: pa.DataType) -> pa.Array:
    """Cast `values` to `target_type`. A value that cannot be cast becomes null.

    >>> cast_or_null(pa.array(["7", "milk", "300"]), pa.int8()).to_pylist()
    [7, None, None]
    """
    if (result := _try_cast(values, target_type)) is not None:
        return result
    if pa.types.is_struct(target_type):  # from JSON text, or field by field
        return arrays.convert_literals(values.to_pylist(), target_type)
    if _try_cast(pa.nulls(1, values.type), target_type) is None:  # no cast exists between the types
        return pa.nulls(len(values), target_type)
    return _cast_by_bisection(
        pc.if_else(_is_possibly_castable(values, target_type), values, None), target_type
    )


def _try_cast(values: pa.Array, target_type: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(target_type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None


def _cast_by_bisection(values: pa.Array, target_type: pa.DataType) -> pa.Array:
    """Isolate the invalid `values` by bisection: Arrow rejects the whole array and reports no index."""
    if (result := _try_cast(values, target_type)) is not None:
        return result
    if len(values) == 1:
        return pa.nulls(1, target_type)
    middle = len(values) // 2
    halves = (values[:middle], values[middle:])
    return pa.concat_arrays([_cast_by_bisection(half, target_type) for half in halves])


def _is_possibly_castable(values: pa.Array, target_type: pa.DataType) -> pa.Array | bool:
    """Return a mask that is true for all castable `values`, and false for nearly all others."""
    is_text = pa.types.is_string(values.type)
    if pa.types.is_integer(target_type) and is_text:
        integers = pc.if_else(pc.match_substring_regex(values, _INTEGER_PATTERN), values, None)
        is_hexadecimal = pc.match_substring_regex(values, _HEXADECIMAL_PATTERN)
        return pc.or_kleene(_is_integer_in_range(integers, target_type), is_hexadecimal)
    if pa.types.is_integer(target_type) and arrays.is_numeric_type(values.type):
        return _is_integer_in_range(values, target_type)
    if is_text and arrays.is_numeric_type(target_type):
        return pc.match_substring_regex(values, _NUMBER_PATTERN)
    if is_text and pa.types.is_temporal(target_type):
        return pc.match_substring_regex(values, _TEMPORAL_PATTERN)
    return True


def _is_integer_in_range(numbers: pa.Array, integer_type: pa.DataType) -> pa.Array:
    """Return which `numbers`, rounded to doubles, are integers in the range of `integer_type`."""
    numbers = numbers.cast(pa.string()) if pa.types.is_decimal(numbers.type) else numbers
    doubles = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    bounds = np.iinfo(str(integer_type))
    is_in_range = (doubles >= float(bounds.min)) & (doubles <= float(bounds.max))
    return pa.array((np.floor(doubles) == doubles) & is_in_range)
