"""Date and timestamp functions, and interval arithmetic."""

import re
from collections.abc import Callable
from functools import partial

import pyarrow as pa

from armining.expressions.casts import cast_node
from armining.expressions.data_types import (
    DATE,
    INT,
    NULL,
    STRING,
    TEMPORAL_TYPES,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    format_type,
)
from armining.expressions.nodes import (
    Int64Array,
    Node,
    UnsupportedConstructError,
    apply_function,
    create_constant,
    to_integers,
)
from armining.expressions.temporal import DAY, SECOND, add_interval, add_months, convert_unit, create_array

_MONTHS_BY_UNIT = {"year": 12, "month": 1}
_DAYS_BY_UNIT = {"week": 7, "day": 1}
_SECONDS_BY_UNIT = {"hour": 3600, "minute": 60, "second": 1}


def _get_day_index(days: Int64Array, unit: str) -> Int64Array:
    """Return the days since the start of the month (`unit` "M") or the year ("Y")."""
    return days - convert_unit(convert_unit(days, "D", unit), unit, "D")


DATE_FIELDS: dict[str, Callable[[Int64Array], Int64Array]] = {
    "year": lambda days: convert_unit(days, "D", "Y") + 1970,
    "quarter": lambda days: convert_unit(days, "D", "M") % 12 // 3 + 1,
    "month": lambda days: convert_unit(days, "D", "M") % 12 + 1,
    "day": lambda days: _get_day_index(days, "M") + 1,
    "dayofyear": lambda days: _get_day_index(days, "Y") + 1,
    "dayofweek": lambda days: (days + 4) % 7 + 1,
    "weekday": lambda days: (days + 3) % 7,
    "weekofyear": lambda days: _get_day_index(days - (days + 3) % 7 + 3, "Y") // 7 + 1,  # of its Thursday
}
TIME_FIELDS: dict[str, Callable[[Int64Array], Int64Array]] = {
    "hour": lambda microseconds: microseconds // (3600 * SECOND) % 24,
    "minute": lambda microseconds: microseconds // (60 * SECOND) % 60,
    "second": lambda microseconds: microseconds // SECOND % 60,
}


def compile_field(name: str, node: Node) -> Node:
    """Compile the extraction of a field of DATE_FIELDS or TIME_FIELDS."""
    if name in DATE_FIELDS:
        return _apply_to_integers(DATE_FIELDS[name], INT, coerce_to_temporal(DATE, node))
    if node.data_type != TIMESTAMP_NTZ:
        node = cast_node(coerce_to_temporal(TIMESTAMP, node), TIMESTAMP_NTZ)
    return _apply_to_integers(TIME_FIELDS[name], INT, node)


def compile_date_add(sign: int, node: Node, day_count: Node) -> Node:
    operands = coerce_to_temporal(DATE, node), _coerce_to_int(day_count)
    return _apply_to_integers(lambda days, counts: days + sign * counts, DATE, *operands)


def compile_add_months(node: Node, month_count: Node) -> Node:
    return _apply_to_integers(add_months, DATE, coerce_to_temporal(DATE, node), _coerce_to_int(month_count))


def compile_datediff(end: Node, start: Node) -> Node:
    operands = coerce_to_temporal(DATE, end), coerce_to_temporal(DATE, start)
    return _apply_to_integers(lambda end_days, start_days: end_days - start_days, INT, *operands)


def compile_interval_add(sign: int, node: Node, quantity: str, unit: str) -> Node:
    """Compile `node + INTERVAL quantity unit`, or the subtraction if `sign` is -1."""
    unit = unit.lower().removesuffix("s")
    is_known_unit = unit in _MONTHS_BY_UNIT | _DAYS_BY_UNIT | _SECONDS_BY_UNIT
    if (
        node.data_type not in TEMPORAL_TYPES
        or not is_known_unit
        or not re.fullmatch(r"-?[0-9]{1,9}", quantity)
    ):
        raise UnsupportedConstructError(f"{format_type(node.data_type)} + INTERVAL {quantity} {unit}")
    count = sign * int(quantity)
    months, days = count * _MONTHS_BY_UNIT.get(unit, 0), count * _DAYS_BY_UNIT.get(unit, 0)
    microseconds = days * DAY + count * _SECONDS_BY_UNIT.get(unit, 0) * SECOND
    if abs(months) > 120_000 or abs(microseconds) > 3_650_000 * DAY:
        raise UnsupportedConstructError("an interval of over 10,000 years")
    if node.data_type == DATE:
        if unit in _MONTHS_BY_UNIT:
            return compile_add_months(node, create_constant(pa.scalar(months, INT)))
        if unit in _DAYS_BY_UNIT:
            return compile_date_add(1, node, create_constant(pa.scalar(days, INT)))
        node = cast_node(node, TIMESTAMP)
    return apply_function(
        partial(add_interval, month_count=months, microseconds=microseconds), node.data_type, node
    )


def coerce_to_temporal(data_type: pa.DataType, node: Node) -> Node:
    if node.data_type not in (NULL, STRING, *TEMPORAL_TYPES):
        raise UnsupportedConstructError(f"a date function of {format_type(node.data_type)}")
    return cast_node(node, data_type)


def _coerce_to_int(node: Node) -> Node:
    if node.data_type not in (pa.int8(), pa.int16(), INT):
        raise UnsupportedConstructError(f"a number of days or months of type {format_type(node.data_type)}")
    return node


def _apply_to_integers(function: Callable[..., Int64Array], data_type: pa.DataType, *operands: Node) -> Node:
    def calculate(*arrays: pa.Array) -> pa.Array:
        return create_array(function(*map(to_integers, arrays)), data_type, *arrays)

    return apply_function(calculate, data_type, *operands)
