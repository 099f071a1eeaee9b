"""Exact decimal arithmetic with Spark's result types and rounding.

Arrow rejects an operation whose result type could exceed 76 digits, whatever the values. So these functions
work on unscaled 256-bit integers, and reinterpret them with `view` under the precision that Arrow accepts.
Arrow's long division, which its rounding also uses, is wrong for some divisors above 32 bits.
"""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.data_types import MAX_PRECISION, create_decimal_type
from armining.expressions.nodes import UnsupportedConstructError, nullify_unless, to_integers

_MAX_DIGITS = 72  # of an unscaled operand; division needs four more
_SAFE_DIVISOR_DIGITS = 9
_INTEGER = pa.decimal256(76, 0)
_SIGNIFICAND_DIGITS = MAX_PRECISION + 1
_POWERS_OF_TEN = pa.array([10**exponent for exponent in range(_SIGNIFICAND_DIGITS + 1)], _INTEGER)
_NUMBER = (
    r"^(?P<sign>[+-]?)(?P<integer>[0-9]*)\.?(?P<fraction>[0-9]*)(?:[eE]\+?(?P<exponent>-?0*[0-9]{1,9}))?$"
)

type RoundingMode = Literal["half_up", "truncate", "floor", "ceil"]


def get_result_type(operator: str, left: pa.DataType, right: pa.DataType) -> pa.DataType:
    left_digits, right_digits = left.precision - left.scale, right.precision - right.scale
    scale = max(left.scale, right.scale)
    operand_digits = max(left_digits, right_digits) + scale
    if operator == "*":
        return create_decimal_type(left.precision + right.precision + 1, left.scale + right.scale, 6)
    if operator == "/":
        scale = max(6, left.scale + right.precision + 1)
        result_type = create_decimal_type(left_digits + right.scale + scale, scale, 6)
        operand_digits = left_digits + right.scale + result_type.scale + 1
    elif operator == "%":
        result_type = create_decimal_type(min(left_digits, right_digits) + scale, scale, 6)
    elif operator == "div":
        result_type = pa.decimal128(MAX_PRECISION, 0)
    else:
        result_type = create_decimal_type(operand_digits + 1, scale, 6)
    if operand_digits > _MAX_DIGITS:
        raise UnsupportedConstructError(f"decimal arithmetic that needs over {_MAX_DIGITS} digits")
    return result_type


def calculate_decimals(operator: str, left: pa.Array, right: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Apply `operator`. The result is null where it overflows `data_type`. No divisor may be 0."""
    if operator == "*":
        scale = left.type.scale + right.type.scale
        result = _multiply_integers(
            _to_unscaled(left, left.type.scale), _to_unscaled(right, right.type.scale)
        )
    elif operator == "/":
        scale = data_type.scale + 1
        result = _divide_integers(
            _to_unscaled(left, scale + right.type.scale), _to_unscaled(right, right.type.scale)
        )
    else:
        scale = max(left.type.scale, right.type.scale)
        left, right = _to_unscaled(left, scale), _to_unscaled(right, scale)
        if operator == "div":
            result, scale = _divide_integers(left, right), 0
        elif operator == "%":
            result = _get_remainders(left, right, _divide_integers(left, right))
        else:
            result = _add_integers(left, right if operator == "+" else pc.negate(right))
    return _round_unscaled(result, scale, data_type)


def rescale_decimals(values: pa.Array, data_type: pa.DataType, mode: RoundingMode = "half_up") -> pa.Array:
    """Round `values` to the decimal `data_type`. The result is null where it overflows."""
    source = values.type
    if (
        data_type.scale >= source.scale
        and data_type.precision - data_type.scale >= source.precision - source.scale
    ):
        return values.cast(data_type)
    return _round_unscaled(_to_unscaled(values, source.scale), source.scale, data_type, mode)


def parse_decimals(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Parse and round `text`. The result is null where it is not a number or overflows `data_type`."""
    integer_digits = data_type.precision - data_type.scale
    is_exact = pc.match_substring_regex(
        text, rf"^-?[0-9]{{0,{integer_digits}}}(\.[0-9]{{0,{data_type.scale}}})?$"
    )
    is_exact = pc.and_(is_exact, pc.match_substring_regex(text, "[0-9]$"))
    overflows = pc.match_substring_regex(text, rf"^-?[1-9][0-9]{{{integer_digits},}}(\.[0-9]*)?$")
    result = nullify_unless(text, is_exact).cast(data_type)
    is_pending = pc.invert(pc.or_(is_exact, overflows)).fill_null(False)
    if not is_pending.true_count:
        return result
    return pc.replace_with_mask(result, is_pending, _parse_and_round(text.filter(is_pending), data_type))


def _parse_and_round(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    text = nullify_unless(text, pc.match_substring_regex(text, r"^[+-]?\.?[0-9][0-9.]*([eE][+-]?[0-9]+)?$"))
    sign, integer, fraction, exponent = pc.extract_regex(text, _NUMBER).flatten()
    digits = pc.ascii_ltrim(pc.binary_join_element_wise(integer, fraction, ""), "0")
    digit_count = to_integers(pc.binary_length(digits))
    exponents = to_integers(nullify_unless(exponent, pc.not_equal(exponent, "")))
    integer_digits = digit_count - to_integers(pc.binary_length(fraction)) + exponents
    fits = (integer_digits <= data_type.precision - data_type.scale) | (digit_count == 0)
    digits = pc.ascii_rpad(pc.utf8_slice_codeunits(digits, 0, _SIGNIFICAND_DIGITS), _SIGNIFICAND_DIGITS, "0")
    significand = pc.binary_join_element_wise(sign, digits, "").cast(_INTEGER)
    kept_digits = np.clip(integer_digits + data_type.scale + 1, 0, _SIGNIFICAND_DIGITS)
    unscaled = _divide_integers(significand, _POWERS_OF_TEN.take(_SIGNIFICAND_DIGITS - kept_digits))
    unscaled = nullify_unless(unscaled, fits)
    return _round_unscaled(unscaled, data_type.scale + 1, data_type)


def _view_as_decimal(values: pa.Array, precision: int, scale: int = 0) -> pa.Array:
    return values.view(pa.decimal256(precision, scale))


def _to_unscaled(values: pa.Array, scale: int) -> pa.Array:
    """Return `values` times 10 ** `scale`."""
    return _view_as_decimal(values.cast(pa.decimal256(76, scale)), 76)


def _multiply_integers(left: pa.Array, right: pa.Array) -> pa.Array:
    return _view_as_decimal(pc.multiply(_view_as_decimal(left, 37), _view_as_decimal(right, 37)), 76)


def _add_integers(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.add(_view_as_decimal(left, 75), _view_as_decimal(right, 75))


def _get_remainders(dividends: pa.Array, divisors: pa.Array, quotients: pa.Array) -> pa.Array:
    return _add_integers(dividends, pc.negate(_multiply_integers(quotients, divisors)))


def _divide_integers(left: pa.Array, right: pa.Array) -> pa.Array:
    """Divide integers, truncating toward zero. The rare quotients that Arrow gets wrong are recomputed."""
    dividends, divisors = pc.abs(left), pc.abs(right)
    quotients = pc.divide(_view_as_decimal(dividends, _MAX_DIGITS), _view_as_decimal(divisors, 1)).cast(
        _INTEGER, safe=False
    )
    remainders = _get_remainders(dividends, divisors, quotients)
    is_wrong = pc.or_(_is_negative(remainders), pc.greater_equal(remainders, divisors)).fill_null(False)
    if is_wrong.true_count:
        pairs = zip(
            dividends.filter(is_wrong).to_pylist(), divisors.filter(is_wrong).to_pylist(), strict=True
        )
        corrections = pa.array([int(dividend) // int(divisor) for dividend, divisor in pairs], _INTEGER)
        quotients = pc.replace_with_mask(quotients, is_wrong, corrections)
    return pc.if_else(pc.xor(_is_negative(left), _is_negative(right)), pc.negate(quotients), quotients)


def _is_negative(values: pa.Array) -> pa.Array:
    return pc.less(values, pa.scalar(0, _INTEGER))


def _round_unscaled(
    unscaled: pa.Array, scale: int, data_type: pa.DataType, mode: RoundingMode = "half_up"
) -> pa.Array:
    """Round `unscaled` / 10 ** `scale` to `data_type`. The result is null where it overflows."""
    if (digit_count := scale - data_type.scale) > 0:
        unit = 10**digit_count
        offsets = {
            "half_up": [unit // 2, -unit // 2],
            "truncate": [0, 0],
            "floor": [0, 1 - unit],
            "ceil": [unit - 1, 0],
        }
        unscaled = _add_integers(
            unscaled, pa.array(offsets[mode], _INTEGER).take(_is_negative(unscaled).cast(pa.int8()))
        )
        for remaining in range(digit_count, 0, -_SAFE_DIVISOR_DIGITS):
            unscaled = _view_as_decimal(unscaled, 76, min(remaining, _SAFE_DIVISOR_DIGITS)).cast(
                _INTEGER, safe=False
            )
    else:
        unscaled = _to_unscaled(unscaled, -digit_count)
    fits = pc.less(pc.abs(unscaled), _POWERS_OF_TEN[data_type.precision])
    return _view_as_decimal(nullify_unless(unscaled, fits), 76, data_type.scale).cast(data_type)
