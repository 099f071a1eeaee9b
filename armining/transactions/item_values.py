"""The results of `value_expr` as integer millionths, whose sums are exact in any order."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.errors import InputError
from armining.kernels.encoding import value_sums
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array, SetArray
from armining.transactions.arrays import is_numeric_type
lazy from armining.expressions.casts import convert_numbers
lazy from armining.expressions.decimals import parse_decimals

if TYPE_CHECKING:
    from armining.transactions.blocks import TransactionBlock
    from armining.transactions.vocabulary import Vocabulary

VALUE_SCALE = 10**6
MAX_VALUE_SUM = 2**63 - 1  # of the magnitudes of all values, so that no sum of some of them overflows
_FIXED_POINT_TYPE = pa.decimal128(38, 6)
_MAX_VALUE_TEXT = f"{MAX_VALUE_SUM // VALUE_SCALE:,}"


class ValueMagnitudes(NamedTuple):
    """The sum and the maximum of some absolute values, in millionths."""

    total: int = 0
    maximum: int = 0

    @classmethod
    def from_values(cls, values: Int64Array) -> Self:
        high_sum, low_sum, maximum = value_sums.sum_magnitudes(values)
        return cls((high_sum << 32) + low_sum, maximum)


def validate_magnitudes(parts: Iterable[ValueMagnitudes], value_expr: str | None) -> None:
    """Raise InputError if the sum of `parts`, the values of `value_expr`, exceeds `MAX_VALUE_SUM`."""
    totals, maxima = zip(ValueMagnitudes(), *parts, strict=True)
    if sum(totals) > MAX_VALUE_SUM:
        raise create_overflow_error(value_expr, f"values such as {max(maxima) / VALUE_SCALE:,}")


def create_overflow_error(value_expr: str | None, example: str) -> InputError:
    return InputError(
        f"value_expr={value_expr!r} overflows with {example}: the absolute values, times their weights and "
        f"including those of ancestors, may sum to at most {_MAX_VALUE_TEXT}. Divide it by a constant."
    )


def to_millionths(numbers: pa.Array, value_expr: str | None = None) -> Int64Array:
    """Round `numbers`, or their text, to six decimal places, with ties away from zero. Null becomes 0.

    Raise InputError, which names `value_expr`, for a value that is not a finite number or is too large.

    >>> to_millionths(pa.array([2.55, -0.0000005, None]))
    array([2550000,      -1,       0])
    """
    if numbers.null_count == len(numbers):
        return np.zeros(len(numbers), np.int64)
    if pa.types.is_string(numbers.type):
        numbers = numbers.dictionary_encode()
    if pa.types.is_dictionary(numbers.type):
        used_indices = numbers.indices.dictionary_encode(null_encoding="encode")
        distinct = numbers.dictionary.take(used_indices.dictionary)
        return _convert_exactly(distinct, value_expr).take(np.asarray(used_indices.indices))
    if not (pa.types.is_floating(numbers.type) or pa.types.is_integer(numbers.type)):
        return _convert_exactly(numbers, value_expr)
    converted = numbers.cast(pa.float64(), safe=False)
    doubles = (converted.fill_null(0) if converted.null_count else converted).to_numpy()  # fill_null copies
    doubles.flags.writeable = False  # the kernel's one signature
    millionths, is_inexact = np.empty(len(doubles), np.int64), np.empty(len(doubles), bool)
    value_sums.round_doubles(doubles, float(VALUE_SCALE), millionths, is_inexact)
    if is_inexact.any():
        millionths[is_inexact] = _convert_exactly(numbers.filter(is_inexact), value_expr)
    return millionths


def _convert_exactly(numbers: pa.Array, value_expr: str | None) -> Int64Array:
    """Like `to_millionths`, in decimal arithmetic. A double is read as its shortest decimal form."""
    if pa.types.is_string(numbers.type):
        decimals = parse_decimals(pc.utf8_trim_whitespace(numbers), _FIXED_POINT_TYPE)
    elif is_numeric_type(numbers.type):
        decimals = convert_numbers(numbers, _FIXED_POINT_TYPE)
    else:
        decimals = pa.nulls(len(numbers), _FIXED_POINT_TYPE)
    if decimals.null_count > numbers.null_count:
        example = numbers.filter(decimals.is_null()).drop_null()[0].as_py()
        raise InputError(
            f"value_expr={value_expr!r} has the value {example!r}, which is not a number between "
            f"-{_MAX_VALUE_TEXT} and {_MAX_VALUE_TEXT}. Correct it, or exclude such rows with where."
        )
    decimals = decimals.fill_null(pa.scalar(0, _FIXED_POINT_TYPE))
    words = np.frombuffer(decimals.buffers()[1], np.int64, 2 * len(decimals), 16 * decimals.offset)
    low_words, high_words = words[::2], words[1::2]
    if (overflows := (high_words != low_words >> 63) | (low_words < -MAX_VALUE_SUM)).any():
        raise create_overflow_error(value_expr, f"the value {numbers[int(overflows.argmax())]}")
    return low_words.copy()


def to_doubles(millionths: Int64Array) -> Float64Array:
    """Return the nearest double to each of `millionths / VALUE_SCALE`."""
    doubles = millionths / VALUE_SCALE
    is_large = np.abs(millionths) > 2**53  # converting these to double would round a second time
    if is_large.any():
        integers = pa.array(millionths[is_large]).cast(pa.decimal128(38, 0))
        doubles[is_large] = convert_numbers(integers.view(_FIXED_POINT_TYPE), pa.float64()).to_numpy()
    return doubles


def take_values(baskets: SetArray, values: Int64Array, rows: NDArray[np.integer] | BoolMask) -> Int64Array:
    """Return the values of `take_sets(baskets, rows)`, given the `values` of `baskets.items`."""
    indices = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
    selected = np.empty((baskets.offsets[indices + 1] - baskets.offsets[indices]).sum(), np.int64)
    value_sums.copy_value_rows(baskets.offsets, values, indices, selected)
    return selected


def recode_values(
    baskets: SetArray, values: Int64Array, new_codes: NDArray[np.int32]
) -> tuple[SetArray, Int64Array]:
    """Return `recode_items(baskets, new_codes)` and its values. The `values` of duplicates are summed."""
    recoded = sets.recode_items(baskets, new_codes)
    sums, new_values = (
        np.zeros(new_codes.max(initial=0) + 2, np.int64),
        np.empty(len(recoded.items), np.int64),
    )
    value_sums.sum_recoded_values(baskets, values, new_codes, recoded, sums, new_values)
    return recoded, new_values


def recode_with_values(
    vocabulary: Vocabulary, block: TransactionBlock, code_mask: BoolMask | None = None
) -> tuple[SetArray, Int64Array]:
    """Return the baskets of `vocabulary.recode_block(block, code_mask)`, and the values of their items."""
    assert block.values is not None
    baskets, new_codes = vocabulary.map_block_codes(block, code_mask)
    return recode_values(baskets, block.values, new_codes)
