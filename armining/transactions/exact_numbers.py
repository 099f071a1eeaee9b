"""Exact comparison of a column's numbers: as doubles, and as decimals where two doubles are equal."""

from bisect import bisect_left
from collections.abc import Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.kernels.structures.sets import BoolMask, CodeArray, Float64Array, Int64Array
from armining.transactions import arrays

INFINITY = Decimal("Infinity")

_MAX_LINEAR_SEARCH_POINTS = 64  # with more points, a binary search is faster
_NUMBER_PATTERN = r"(?i)^[+-]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d{1,3})?|inf|infinity)$"
# Strings that `format_decimal` returns unchanged.
_CANONICAL_PATTERN = r"^(0|-?([1-9]\d{0,39}(\.\d*[1-9])?|0\.0{0,18}[1-9](\d*[1-9])?))$"


class ExactNumbers(NamedTuple):
    """Numbers whose exact value is their text or, if that is null, the shortest decimal of their double."""

    doubles: Float64Array  # the nearest double to each number
    texts: pa.Array  # of Arrow's null type if no number has a text

    @classmethod
    def from_doubles(cls, doubles: Float64Array) -> ExactNumbers:
        return cls(doubles, pa.nulls(len(doubles)))

    @classmethod
    def from_decimals(cls, decimals: Sequence[Decimal]) -> ExactNumbers:
        return cls(np.array(decimals, np.float64), pa.array(map(str, decimals), pa.string()))

    @classmethod
    def concatenate_arrays(cls, operands: Sequence[ExactNumbers]) -> ExactNumbers:
        doubles = np.concatenate([operand.doubles for operand in operands])
        if not any(operand.has_texts for operand in operands):
            return cls.from_doubles(doubles)
        return cls(doubles, pa.concat_arrays([operand.texts.cast(pa.string()) for operand in operands]))

    @property
    def has_texts(self) -> bool:
        return bool(self.texts.null_count < len(self.texts))

    def take_rows(self, rows: Int64Array) -> ExactNumbers:
        doubles = self.doubles[rows]
        return (
            ExactNumbers(doubles, self.texts.take(rows))
            if self.has_texts
            else ExactNumbers.from_doubles(doubles)
        )

    def to_decimals(self) -> list[Decimal]:
        distinct = zip(self.texts.to_pylist(), self.doubles.tolist(), strict=True)
        return [Decimal(text or repr(double)) for text, double in distinct]

    def find_slots(self, points: Sequence[Decimal]) -> Int64Array:
        """Return each number's slot among ascending `points`: 2i + 1 at point i, 2i in the gap below it."""
        slots, is_tie = _locate_doubles(np.array(points, np.float64), self.doubles)
        ties = np.flatnonzero(is_tie)
        tied, codes = self.take_rows(ties)._factorize_representations()
        slots[ties] = np.array([find_slot(number, points) for number in tied.to_decimals()], np.int64)[codes]
        return slots

    def factorize_sorted(self) -> tuple[ExactNumbers, Int64Array]:
        """Return the distinct numbers in ascending order, and each number's index among them."""
        if not self.has_texts:
            doubles, ranks = np.unique(self.doubles, return_inverse=True)
            return ExactNumbers.from_doubles(doubles), ranks
        distinct, codes = self._factorize_representations()
        double_ranks = _compute_dense_ranks(distinct.doubles)
        ties = np.flatnonzero(np.bincount(double_ranks)[double_ranks] > 1)
        tie_ranks = np.zeros_like(double_ranks)
        tie_ranks[ties] = _compute_dense_ranks(np.array(distinct.take_rows(ties).to_decimals(), object))
        ranks = _compute_dense_ranks(arrays.pack_code_pairs(double_ranks, tie_ranks))
        return distinct.take_rows(arrays.find_representative_rows(ranks)), ranks[codes]

    def format_numbers(self) -> tuple[pa.Array, CodeArray]:
        """Return strings as from `format_decimal`, possibly repeated, and each number's index into them."""
        distinct, codes = self._factorize_representations()
        is_integer = (np.abs(distinct.doubles) < 2**53) & (np.floor(distinct.doubles) == distinct.doubles)
        integers = pa.array(np.where(is_integer, distinct.doubles, 0).astype(np.int64), mask=~is_integer)
        representations = (distinct.texts, integers, pa.array(distinct.doubles, mask=is_integer))
        texts = pc.coalesce(*(form.cast(pa.string()) for form in representations))
        is_padded = pc.and_(pc.ends_with(texts, "0"), pc.match_substring_regex(texts, r"^-?\d+\.\d+$"))
        texts = pc.if_else(is_padded, pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), "."), texts)
        is_noncanonical = pc.invert(pc.match_substring_regex(texts, _CANONICAL_PATTERN))  # such as 1e3
        reformatted = pa.array(
            map(format_decimal, distinct.take_rows(np.flatnonzero(is_noncanonical)).to_decimals()),
            pa.string(),
        )
        return pc.replace_with_mask(texts, is_noncanonical, reformatted), codes

    def _factorize_representations(self) -> tuple[ExactNumbers, CodeArray]:
        """Return the distinct (double, text) pairs, and each number's index among them."""
        values = pa.array(self.doubles)
        if self.has_texts:
            values = pa.StructArray.from_arrays([values, self.texts], ["double", "text"])
        codes = arrays.factorize_values(values)[1]
        return self.take_rows(arrays.find_representative_rows(codes)), codes


def _locate_doubles(points: Float64Array, doubles: Float64Array) -> tuple[Int64Array, BoolMask]:
    """Return twice the number of `points` below each of `doubles`, and whether it equals a point."""
    if len(points) > _MAX_LINEAR_SEARCH_POINTS:
        lower_count = np.searchsorted(points, doubles)
        return 2 * lower_count, np.append(points, np.nan)[lower_count] == doubles
    lower_counts, is_tie = np.zeros(len(doubles), np.uint8), np.zeros(len(doubles), bool)
    for point in points:
        lower_counts += (doubles > point).view(np.uint8)
        is_tie |= doubles == point
    return (2 * lower_counts).astype(np.int64), is_tie


def _compute_dense_ranks(keys: np.ndarray) -> Int64Array:
    return np.unique(keys, return_inverse=True)[1]


def find_slot(number: Decimal, points: Sequence[Decimal]) -> int:
    """Return the slot of `number` among ascending `points`, as `ExactNumbers.find_slots` defines it."""
    lower_count = bisect_left(points, number)
    return 2 * lower_count + (lower_count < len(points) and points[lower_count] == number)


def parse_doubles(texts: pa.Array) -> Float64Array:
    """Return the nearest double to each of `texts`, or NaN if it is not a number. `007` is not one."""
    parsed = pc.if_else(pc.match_substring_regex(texts, _NUMBER_PATTERN), texts, None).cast(pa.float64())
    doubles: Float64Array = parsed.to_numpy(zero_copy_only=False)
    return doubles


def format_decimal(number: Decimal) -> str:
    """Return the canonical string of `number`.

    >>> [format_decimal(Decimal(text)) for text in ("2.50", "1E+3", "-0.0", "1E-30", "-Infinity")]
    ['2.5', '1000', '0', '1e-30', '-inf']
    """
    if number.is_infinite():
        return repr(float(number))
    number = number.normalize(Context(prec=MAX_PREC)) if number else Decimal(0)
    return format(number, "f" if -20 < number.adjusted() < 40 else "e")
