"""Spark's types as Arrow types, and its implicit coercions in ANSI mode."""

from collections.abc import Iterable
from functools import reduce

import pyarrow as pa

from armining.expressions.nodes import TypeMismatchError, UnsupportedConstructError

MAX_PRECISION = 38
NULL, BOOLEAN, STRING, BINARY = pa.null(), pa.bool_(), pa.string(), pa.binary()
INT, BIGINT, FLOAT, DOUBLE = pa.int32(), pa.int64(), pa.float32(), pa.float64()
DATE, TIMESTAMP_NTZ, TIMESTAMP = pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")
TEMPORAL_TYPES = (DATE, TIMESTAMP_NTZ, TIMESTAMP)  # in order of widening
TYPES_BY_NAME = {
    "boolean": BOOLEAN,
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": INT,
    "bigint": BIGINT,
    "float": FLOAT,
    "double": DOUBLE,
    "decimal": pa.decimal128(10, 0),
    "string": STRING,
    "date": DATE,
    "timestamp": TIMESTAMP,
    "timestamp_ntz": TIMESTAMP_NTZ,
}
_INTEGER_PRECISIONS = {8: 3, 16: 5, 32: 10, 64: 20}
_EQUIVALENT_TYPES = {
    pa.large_string(): STRING,
    pa.string_view(): STRING,
    pa.large_binary(): BINARY,
    pa.uint8(): pa.int16(),
    pa.uint16(): INT,
    pa.uint32(): BIGINT,
    pa.uint64(): pa.decimal128(20, 0),
    pa.date64(): DATE,
}


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Return the one Arrow type that stands for Spark's type of the same values."""
    if pa.types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    if isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.list_(normalize_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, normalize_type(field.type)) for field in data_type])
    if pa.types.is_timestamp(data_type):
        return TIMESTAMP if data_type.tz else TIMESTAMP_NTZ
    if pa.types.is_decimal(data_type) and 0 <= data_type.scale <= data_type.precision <= MAX_PRECISION:
        return pa.decimal128(data_type.precision, data_type.scale)
    return _EQUIVALENT_TYPES.get(data_type, data_type)


def format_type(data_type: pa.DataType) -> str:
    names = {value: name for name, value in TYPES_BY_NAME.items()}
    return names.get(data_type, str(data_type).replace("128", "")).upper()


def is_numeric(data_type: pa.DataType) -> bool:
    is_exact = pa.types.is_signed_integer(data_type) or pa.types.is_decimal128(data_type)
    return is_exact or data_type in (FLOAT, DOUBLE)


def validate_atomic(data_type: pa.DataType) -> None:
    if not is_numeric(data_type) and data_type not in (NULL, BOOLEAN, STRING, BINARY, *TEMPORAL_TYPES):
        raise UnsupportedConstructError(f"an operand of type {format_type(data_type)}")


def to_decimal_type(data_type: pa.DataType) -> pa.DataType:
    """Return the decimal type that represents every value of an integer or decimal type."""
    if pa.types.is_decimal(data_type):
        return data_type
    return pa.decimal128(_INTEGER_PRECISIONS[data_type.bit_width], 0)


def create_decimal_type(precision: int, scale: int, min_scale: int = 0) -> pa.DataType:
    """Return a decimal type. Above 38 digits, drop fractional digits down to `min_scale`."""
    excess = max(0, precision - MAX_PRECISION)
    return pa.decimal128(precision - excess, max(scale - excess, min(scale, min_scale)))


def find_common_type(data_types: Iterable[pa.DataType], *, promotes_strings: bool = True) -> pa.DataType:
    return reduce(lambda left, right: _find_wider_type(left, right, promotes_strings), data_types, NULL)


def _find_wider_type(left: pa.DataType, right: pa.DataType, promotes_strings: bool) -> pa.DataType:
    validate_atomic(right)
    if left in (right, NULL) or right == NULL:
        return left if right == NULL else right
    if is_numeric(left) and is_numeric(right):
        if pa.types.is_floating(left) or pa.types.is_floating(right):
            return DOUBLE
        if pa.types.is_integer(left) and pa.types.is_integer(right):
            return left if left.bit_width > right.bit_width else right
        left, right = to_decimal_type(left), to_decimal_type(right)
        scale = max(left.scale, right.scale)
        integer_digits = max(left.precision - left.scale, right.precision - right.scale)
        return create_decimal_type(integer_digits + scale, scale)
    if left in TEMPORAL_TYPES and right in TEMPORAL_TYPES:
        return max(left, right, key=TEMPORAL_TYPES.index)
    if promotes_strings and STRING in (left, right):
        other = right if left == STRING else left
        return BIGINT if pa.types.is_integer(other) else DOUBLE if is_numeric(other) else other
    raise TypeMismatchError(f"{format_type(left)} and {format_type(right)} have no common type")
