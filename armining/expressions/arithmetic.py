"""Arithmetic operators and numeric functions in ANSI mode."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.casts import cast_node, convert_numbers, narrow_literal, unify_operands
from armining.expressions.data_types import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    FLOAT,
    MAX_PRECISION,
    NULL,
    STRING,
    find_common_type,
    format_type,
    is_numeric,
    to_decimal_type,
)
from armining.expressions.decimals import RoundingMode, calculate_decimals, get_result_type, rescale_decimals
from armining.expressions.nodes import (
    EvaluationError,
    Node,
    TypeMismatchError,
    UnsupportedConstructError,
    apply_function,
    get_constant,
    nullify_unless,
)

_NEGATION_DIGITS = 34  # Spark rounds a negated decimal to this many significant digits
_CHECKED_KERNELS = {"+": pc.add_checked, "-": pc.subtract_checked, "*": pc.multiply_checked}


def compile_arithmetic(operator: str, left: Node, right: Node) -> Node:
    """Compile one of `+`, `-`, `*`, `/`, `%` and `div` on numbers."""
    data_type = find_common_type([left.data_type, right.data_type])
    description = f"{format_type(left.data_type)} {operator} {format_type(right.data_type)}"
    if data_type == BOOLEAN or (operator == "div" and pa.types.is_floating(data_type)):
        raise TypeMismatchError(f"{description} is not defined")
    if not is_numeric(data_type) or (operator == "div" and STRING in (left.data_type, right.data_type)):
        raise UnsupportedConstructError(description)
    if pa.types.is_decimal(data_type):
        left, right = (
            cast_node(node, data_type if node.data_type == NULL else to_decimal_type(node.data_type))
            for node in (narrow_literal(left, right), narrow_literal(right, left))
        )
        data_type = get_result_type(operator, left.data_type, right.data_type)
    else:
        data_type = {"/": DOUBLE, "div": BIGINT}.get(operator, data_type)
        left, right = (cast_node(node, data_type) for node in unify_operands(left, right))
    if operator in _CHECKED_KERNELS:
        return apply_function(partial(_apply_operator, operator, data_type), data_type, left, right)

    def divide(divisors: pa.Array, dividends: pa.Array) -> pa.Array:
        divisors = nullify_unless(divisors, dividends.is_valid())
        if pc.equal(divisors, pa.scalar(0, pa.int8())).true_count:
            raise EvaluationError("division by zero. Guard the divisor, as in a / nullif(b, 0)")
        return _apply_operator(operator, data_type, dividends, divisors)

    result = apply_function(divide, data_type, right, left)  # Spark evaluates the divisor first
    return cast_node(result, BIGINT) if operator == "div" else result


def compile_negation(node: Node) -> Node:
    node = _coerce_to_number(node)
    return apply_function(partial(_change_sign, pc.negate_checked), node.data_type, node)


def compile_abs(node: Node) -> Node:
    node = _coerce_to_number(node)
    return apply_function(partial(_change_sign, pc.abs_checked), node.data_type, node)


def compile_sign(node: Node) -> Node:
    return apply_function(pc.sign, DOUBLE, cast_node(_coerce_to_number(node), DOUBLE))


def compile_isnan(node: Node) -> Node:
    node = cast_node(_coerce_to_number(node), DOUBLE)
    return apply_function(lambda values: pc.is_nan(values).fill_null(False), BOOLEAN, node)


def compile_integer_rounding(mode: RoundingMode, node: Node) -> Node:
    """Compile `floor` or `ceil`, as `mode` says."""
    node = _coerce_to_number(node)
    source = node.data_type
    if pa.types.is_decimal(source):
        data_type = pa.decimal128(source.precision - source.scale + (source.scale > 0), 0)
        return apply_function(partial(rescale_decimals, data_type=data_type, mode=mode), data_type, node)
    if pa.types.is_integer(source):
        return cast_node(node, BIGINT)

    def round_doubles(values: pa.Array) -> pa.Array:
        values = pc.call_function(mode, [pc.if_else(pc.is_nan(values), 0.0, values)])
        if pc.or_(pc.less(values, -(2.0**63)), pc.greater_equal(values, 2.0**63)).true_count:
            raise EvaluationError(f"the result of {mode} overflows BIGINT")
        return values.cast(BIGINT, safe=False)

    return apply_function(round_doubles, BIGINT, cast_node(node, DOUBLE))


def compile_round(node: Node, scale_node: Node | None = None) -> Node:
    node = _coerce_to_number(node)
    source = node.data_type
    scale = 0 if scale_node is None else get_constant(scale_node, int, "a scale of round")
    if not 0 <= scale <= 15 or source == FLOAT:
        raise UnsupportedConstructError(f"round of {format_type(source)} to {scale} places")
    if pa.types.is_decimal(source):
        scale = min(scale, source.scale)
        precision = min(source.precision - source.scale + 1 + scale, MAX_PRECISION)
        return cast_node(node, pa.decimal128(precision, scale))

    def round_doubles(values: pa.Array) -> pa.Array:
        rounded = convert_numbers(values, pa.decimal128(MAX_PRECISION, scale))
        return pc.coalesce(convert_numbers(rounded, DOUBLE), values)  # NaN, or too large to have a fraction

    return apply_function(round_doubles if source == DOUBLE else lambda values: values, source, node)


def _coerce_to_number(node: Node) -> Node:
    if node.data_type == STRING:
        return cast_node(node, DOUBLE)
    if not is_numeric(node.data_type):
        error_type = TypeMismatchError if node.data_type == BOOLEAN else UnsupportedConstructError
        raise error_type(f"a numeric function of {format_type(node.data_type)}")
    return node


def _apply_operator(operator: str, data_type: pa.DataType, left: pa.Array, right: pa.Array) -> pa.Array:
    if pa.types.is_decimal(data_type):
        result = calculate_decimals(operator, left, right, data_type)
        if result.null_count > pc.or_(left.is_null(), right.is_null()).true_count:
            raise EvaluationError(f"the result of {operator} overflows {format_type(data_type)}")
        return result
    if operator == "%":
        return pc.remainder(left, right)
    return _call_checked(_CHECKED_KERNELS.get(operator, pc.divide_checked), left, right)


def _change_sign(kernel: Callable[[pa.Array], pa.Array], values: pa.Array) -> pa.Array:
    result = _call_checked(kernel, values)
    if pa.types.is_decimal(values.type) and values.type.precision > _NEGATION_DIGITS:
        unscaled = values.filter(pc.not_equal(values, result)).view(pa.decimal128(MAX_PRECISION, 0))
        digit_counts = pc.binary_length(pc.ascii_trim(unscaled.cast(STRING), "-0"))
        if pc.greater(digit_counts, _NEGATION_DIGITS).true_count:
            raise UnsupportedConstructError(f"negating a decimal of over {_NEGATION_DIGITS} digits")
    return result


def _call_checked(kernel: Callable[..., pa.Array], *operands: pa.Array) -> pa.Array:
    try:
        return kernel(*operands)
    except pa.ArrowInvalid:
        raise EvaluationError(
            f"arithmetic overflows {format_type(operands[0].type)}. Cast an operand to a wider type"
        ) from None
