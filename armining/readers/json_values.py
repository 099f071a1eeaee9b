"""Type inference and parsing of JSON rows, with the types that Spark infers and with exact long integers.

pyarrow parses regular data. The standard library parses a chunk in which a field has values of several
types, since it can retain the text of a number.
"""

import json
import re
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

_LONG_INTEGER = re.compile(r"-?[0-9]{16,}(\.0*)?")
_MIN_LONG_INTEGER = 10**15
_INT64_PRECISION = 20
_MAX_PRECISION = 38


class _NumberText(str):
    """A JSON number as it was written."""


class _NumberType(NamedTuple):
    """What the numbers of a field require. Two such types merge field by field, to the maximum."""

    has_fraction: bool
    has_long_integer: bool  # which a double might round
    exceeds_int64: bool = False
    integer_digit_count: int = 0  # this and `scale` are known only after `infer_exact_type`
    scale: int = 0


# None for nulls only; `str` and `bool`; a list of the element type; the fields of an object.
type JsonType = type | _NumberType | list[JsonType] | dict[str, JsonType] | None


def infer_type(rows: bytes) -> JsonType:
    """Return the common type of the comma-separated `rows`. See `requires_exact_type`."""
    try:
        return _describe_array(_parse_with_arrow(rows, None))
    except pa.ArrowException:
        return infer_exact_type(rows)


def infer_exact_type(rows: bytes) -> JsonType:
    """Like `infer_type`, with the digit counts of numbers."""
    return reduce(merge_types, map(_describe_value, _parse_with_python(rows)), None)


def requires_exact_type(json_type: JsonType) -> bool:
    """Return whether a field of `json_type` needs a decimal, whose precision `infer_type` does not find."""
    if isinstance(json_type, _NumberType):
        return json_type.has_long_integer and (json_type.has_fraction or json_type.exceeds_int64)
    children = json_type.values() if isinstance(json_type, dict) else json_type
    return not isinstance(children, type | None) and any(map(requires_exact_type, children))


def merge_types(first: JsonType, second: JsonType) -> JsonType:
    """Return the common type of `first` and `second`, which is a string if they are unrelated."""
    if first is None or second is None or first == second:
        return second if first is None else first
    if isinstance(first, _NumberType) and isinstance(second, _NumberType):
        return _NumberType._make(map(max, first, second, strict=True))
    if isinstance(first, list) and isinstance(second, list):
        return [merge_types(first[0], second[0])]
    if isinstance(first, dict) and isinstance(second, dict):
        return {name: merge_types(first.get(name), second.get(name)) for name in first | second}
    return str


def to_arrow_type(json_type: JsonType) -> pa.DataType | None:
    """Return the Arrow type of `json_type`. As in Spark, fields are sorted, and empty objects have none."""
    if isinstance(json_type, dict):
        types = {name: to_arrow_type(json_type[name]) for name in sorted(json_type) if name}
        fields = [(name, data_type) for name, data_type in types.items() if data_type is not None]
        return pa.struct(fields) if fields else None
    if isinstance(json_type, list):
        return None if (value_type := to_arrow_type(json_type[0])) is None else pa.list_(value_type)
    if not isinstance(json_type, _NumberType):
        return pa.bool_() if json_type is bool else pa.string()
    if not requires_exact_type(json_type):
        return pa.float64() if json_type.has_fraction else pa.int64()
    precision = json_type.integer_digit_count + json_type.scale
    return pa.decimal128(precision, json_type.scale) if precision <= _MAX_PRECISION else pa.string()


def parse_rows(rows: bytes, row_type: pa.DataType) -> pa.Array:
    """Return the comma-separated `rows` as an array of `row_type`. Raise ValueError if they are malformed."""
    with suppress(pa.ArrowException):
        return _parse_with_arrow(rows, row_type)
    if row_type == pa.list_(pa.string()) and b"-0" not in rows:  # other integers have one spelling
        with suppress(pa.ArrowException):
            return _parse_with_arrow(rows, pa.list_(pa.int64())).cast(row_type)
    return pa.array([_convert_value(row, row_type) for row in _parse_with_python(rows)], row_type)


def _parse_with_arrow(rows: bytes, row_type: pa.DataType | None) -> pa.Array:
    document = b'{"rows":[' + rows + b"]}"
    table = pyarrow.json.read_json(
        pa.BufferReader(document),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=None if row_type is None else pa.schema({"rows": pa.list_(row_type)}),
            newlines_in_values=True,
            unexpected_field_behavior="infer" if row_type is None else "ignore",
        ),
    )
    table.validate(full=True)
    return table["rows"].combine_chunks().flatten()


def _parse_with_python(rows: bytes) -> list[Any]:
    try:
        values: list[Any] = json.loads(b"[" + rows + b"]", parse_int=_NumberText, parse_float=_NumberText)
    except json.JSONDecodeError as error:
        context = error.doc[max(1, error.pos - 40) : error.pos + 40]
        raise ValueError(f"{error.msg} near {context!r}") from None
    return values


def _describe_array(values: pa.Array) -> JsonType:
    if pa.types.is_struct(values.type):
        return dict(zip(values.type.names, map(_describe_array, values.flatten()), strict=True))
    if pa.types.is_list(values.type):
        return [_describe_array(values.flatten())]
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        bounds = pc.min_max(values).as_py().values()
        has_long_integer = any(abs(bound or 0) >= _MIN_LONG_INTEGER for bound in bounds)
        return _NumberType(pa.types.is_floating(values.type), has_long_integer)
    return None if pa.types.is_null(values.type) else bool if pa.types.is_boolean(values.type) else str


def _describe_value(value: Any) -> JsonType:
    if isinstance(value, dict):
        return {name: _describe_value(child) for name, child in value.items()}
    if isinstance(value, list):
        return [reduce(merge_types, map(_describe_value, value), None)]
    if isinstance(value, float):  # NaN or an infinity, which no decimal represents
        return _NumberType(True, False, False, _MAX_PRECISION + 1)
    if not isinstance(value, _NumberText):
        return None if value is None else type(value)
    number, is_long = Decimal(value), _LONG_INTEGER.fullmatch(value) is not None
    digit_count = max(0, number.adjusted() + 1)
    if not value.lstrip("-").isdigit():
        return _NumberType(True, is_long, False, digit_count, max(0, -int(number.as_tuple().exponent)))
    is_int64 = -(2**63) <= number < 2**63
    return _NumberType(False, is_long, not is_int64, _INT64_PRECISION if is_int64 else digit_count)


def _convert_value(value: Any, data_type: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_string(data_type):
        return value if isinstance(value, str) else _format_value(value)
    if pa.types.is_struct(data_type) and isinstance(value, dict):
        return {field.name: _convert_value(value.get(field.name), field.type) for field in data_type}
    if pa.types.is_list(data_type) and isinstance(value, list):
        return [_convert_value(element, data_type.value_type) for element in value]
    if pa.types.is_nested(data_type):
        expected = "array" if pa.types.is_list(data_type) else "object"
        raise ValueError(f"{_format_value(value)[:80]} is no JSON {expected}")
    if pa.types.is_decimal(data_type):
        return Decimal(value)
    return (
        int(value)
        if pa.types.is_integer(data_type)
        else float(value)
        if pa.types.is_floating(data_type)
        else value
    )


def _format_value(value: Any) -> str:
    """Return `value` as compact JSON."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_format_value(k)}:{_format_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_format_value, value)) + "]"
    return value if isinstance(value, _NumberText) else json.dumps(value, ensure_ascii=False)
