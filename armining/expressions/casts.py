"""CAST and TRY_CAST in ANSI mode."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.data_types import (
    BINARY,
    BOOLEAN,
    DATE,
    DOUBLE,
    NULL,
    STRING,
    TEMPORAL_TYPES,
    find_common_type,
    format_type,
    is_numeric,
    to_decimal_type,
)
from armining.expressions.decimals import parse_decimals, rescale_decimals
from armining.expressions.nodes import (
    EvaluationError,
    Node,
    UnsupportedConstructError,
    apply_function,
    map_distinct,
    nullify_unless,
    to_mask,
)
from armining.expressions.temporal import cast_temporal, parse_dates, parse_timestamps

_JAVA_WHITESPACE = "".join(map(chr, range(33)))
_SPARK_WHITESPACE = _JAVA_WHITESPACE + "\x7f"
_FLOAT = (
    r"^(?:[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?[dDfF]?|NaN)|(?i:[+-]?inf(?:inity)?|nan))$"
)
_HEXADECIMAL_FLOAT = r"^[+-]?0[xX](?:[0-9a-fA-F]+\.?[0-9a-fA-F]*|\.[0-9a-fA-F]+)[pP][+-]?[0-9]+[dDfF]?$"
_SPECIAL_DATE = re.compile(r"\s*(epoch|now|today|tomorrow|yesterday)", re.IGNORECASE)
_FALSE_WORDS, _TRUE_WORDS = ("f", "false", "n", "no", "0"), ("t", "true", "y", "yes", "1")

type _Converter = Callable[[pa.Array], pa.Array]  # returns null for a value that it cannot convert


def cast_node(node: Node, data_type: pa.DataType, *, is_try: bool = False) -> Node:
    """Cast `node`. An invalid value is null if `is_try`, and otherwise an error."""
    if node.data_type == data_type:
        return node._replace(is_literal=False)
    if data_type in TEMPORAL_TYPES and node.constant is not None and _SPECIAL_DATE.match(str(node.constant)):
        raise UnsupportedConstructError(f"the special date {node.constant.as_py()!r}")
    convert = _get_converter(node, data_type)

    def cast_values(values: pa.Array) -> pa.Array:
        if pa.types.is_floating(values.type) and pa.types.is_decimal(data_type):
            values = nullify_unless(values, pc.is_finite(values))  # null even in ANSI mode
        result = convert(values)
        if not is_try and result.null_count > values.null_count:
            value = values.filter(pc.and_(values.is_valid(), result.is_null()))[0].as_py()
            raise EvaluationError(
                f"{str(value)!r} cannot be cast to {format_type(data_type)}. Use try_cast to get null instead"
            )
        return result

    return apply_function(cast_values, data_type, node)


def unify_nodes(nodes: Sequence[Node], *, promotes_strings: bool = True) -> list[Node]:
    """Cast `nodes` to their common type."""
    data_type = find_common_type((node.data_type for node in nodes), promotes_strings=promotes_strings)
    return [cast_node(node, data_type) for node in nodes]


def unify_operands(left: Node, right: Node) -> list[Node]:
    """Cast the operands of a binary operator to their common type."""
    return unify_nodes([narrow_literal(left, right), narrow_literal(right, left)])


def narrow_literal(node: Node, other: Node) -> Node:
    """Beside a decimal operand `other`, an integer literal is a decimal with only its own digits."""
    is_integer = node.is_literal and pa.types.is_integer(node.data_type) and node.data_type != pa.int8()
    if is_integer and pa.types.is_decimal(other.data_type):
        return cast_node(node, pa.decimal128(len(str(node.constant).lstrip("-")), 0))
    return node


def convert_numbers(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Convert between numeric types. The result is null where it overflows."""
    source = values.type
    if pa.types.is_floating(data_type):
        # Arrow's direct conversion of a decimal is not correctly rounded.
        return (values.cast(STRING) if pa.types.is_decimal(source) else values).cast(data_type, safe=False)
    if pa.types.is_decimal(data_type):
        if pa.types.is_floating(source):
            return parse_decimals(values.cast(DOUBLE).cast(STRING), data_type)
        return rescale_decimals(values.cast(to_decimal_type(source)), data_type)
    limits = np.iinfo(str(data_type))
    if pa.types.is_floating(source):
        values = pc.trunc(values.cast(DOUBLE))
        fits = pc.and_(pc.greater_equal(values, float(limits.min)), pc.less_equal(values, float(limits.max)))
        is_max = pc.equal(values, float(limits.max))  # 2.0 ** 63 saturates, as in Java
        result = nullify_unless(values, pc.and_not(fits, is_max)).cast(data_type, safe=False)
        return pc.if_else(is_max, pa.scalar(limits.max, data_type), result)
    if pa.types.is_decimal(source):
        values = rescale_decimals(values, pa.decimal128(38, 0), "truncate")
    fits = pc.and_(pc.greater_equal(values, limits.min), pc.less_equal(values, limits.max))
    return nullify_unless(values, fits).cast(data_type)


def _get_converter(node: Node, target: pa.DataType) -> _Converter:
    source = node.data_type
    if source == NULL:
        return lambda values: pa.nulls(len(values), target)
    if source == STRING and target != BINARY:
        return partial(_parse_floats if pa.types.is_floating(target) else _parse_distinct, data_type=target)
    if is_numeric(source) and is_numeric(target):
        return partial(convert_numbers, data_type=target)
    if source == BOOLEAN and is_numeric(target):
        return lambda values: convert_numbers(values.cast(pa.int8()), target)
    if is_numeric(source) and target == BOOLEAN:
        return lambda values: pc.not_equal(values, pa.scalar(0).cast(pa.int8()))
    if source in TEMPORAL_TYPES and target in TEMPORAL_TYPES:
        return partial(cast_temporal, data_type=target)
    if target == STRING:
        is_positional = pa.types.is_decimal(source) and source.scale <= 6  # else Arrow may write an exponent
        is_text = source == BINARY and node.constant is not None and _is_utf8(node.constant.as_py() or b"")
        if is_positional or is_text or source == BOOLEAN or pa.types.is_integer(source):
            return lambda values: values.cast(STRING)
        if source == DATE:
            return _format_dates
    raise UnsupportedConstructError(f"a cast from {format_type(source)} to {format_type(target)}")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _format_dates(values: pa.Array) -> pa.Array:
    text = values.cast(STRING)
    if pc.match_substring_regex(text, "^[0-9]{4}-").false_count:
        raise UnsupportedConstructError("a cast to STRING of a date outside the years 0 to 9999")
    return text


def _parse_distinct(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    return map_distinct(partial(_parse_strings, data_type=data_type), text)


def _parse_strings(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(data_type):
        if pc.match_substring_regex(text, r"^[\x00-\x20+\-.eE\p{Nd}]*[^\P{Nd}0-9]").true_count:
            raise UnsupportedConstructError("a cast to DECIMAL of digits that are not ASCII")
        return parse_decimals(pc.ascii_trim(text, _JAVA_WHITESPACE), data_type)
    text = pc.ascii_trim(text, _SPARK_WHITESPACE)
    if data_type == BOOLEAN:
        words = pc.ascii_lower(text)
        is_true = pc.is_in(words, pa.array(_TRUE_WORDS))
        return nullify_unless(is_true, pc.or_(is_true, pc.is_in(words, pa.array(_FALSE_WORDS))))
    if data_type in TEMPORAL_TYPES:
        return parse_dates(text) if data_type == DATE else parse_timestamps(text, data_type)
    text = nullify_unless(text, pc.match_substring_regex(text, "^[+-]?0*[0-9]{1,19}$"))
    return convert_numbers(text.cast(pa.decimal128(38, 0)), data_type)


def _parse_floats(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    try:
        result = text.cast(data_type)
        if not pc.is_nan(result).true_count:  # Arrow accepts more spellings of NaN than Spark
            return result
    except pa.ArrowInvalid:
        pass
    text = pc.ascii_trim(text, _JAVA_WHITESPACE)
    if to_mask(pc.match_substring_regex(text, _HEXADECIMAL_FLOAT)).any():
        raise UnsupportedConstructError("a cast of a hexadecimal floating-point number")
    text = nullify_unless(text, pc.and_(pc.match_substring_regex(text, _FLOAT), pc.string_is_ascii(text)))
    return pc.replace_substring_regex(text, r"([0-9.])[dDfF]$", r"\1").cast(data_type)
