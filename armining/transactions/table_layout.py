"""The `table` layout: rows stay columnar until the intervals, and so the item names, are known."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.errors import InputError
from armining.execution.serialization import narrow_integers
from armining.kernels.structures.sets import CodeArray, Float64Array, Int64Array
from armining.transactions import arrays
from armining.transactions.exact_numbers import ExactNumbers, parse_doubles

if TYPE_CHECKING:
    from armining.transactions.blocks import TransactionBlock

_NAN_PATTERN = r"(?i)^[+-]?nan$"
_MAX_DICTIONARY_RANGE = 1 << 16  # an integer column with a smaller range is dictionary-encoded


class EncodedColumn(NamedTuple):
    """A column's values, and each row's index into them. Values are doubles if exact, else strings."""

    doubles: Float64Array | None  # NaN for a non-numeric value; None until `texts` are parsed
    texts: pa.Array  # distinct; of Arrow's null type if the values are doubles
    codes: NDArray[np.integer] | None  # `len(texts)` for a null; None if each row has its own value
    weights: Int64Array | None = None  # how many times each row counts; None for once

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.texts.type))

    def parse_numbers(self) -> EncodedColumn:
        """Return the column with `doubles` set."""
        return self._replace(doubles=parse_doubles(self.texts)) if self.doubles is None else self

    def extract_numbers(self) -> tuple[ExactNumbers, Int64Array | slice]:
        """Return the numeric values and their indices. It requires `parse_numbers`."""
        assert self.doubles is not None
        values, is_nan = ExactNumbers(self.doubles, self.texts), np.isnan(self.doubles)
        if not is_nan.any():
            return values, slice(None)
        indices = np.flatnonzero(~is_nan)
        return values.take_rows(indices), indices

    def extract_weighted_numbers(self) -> tuple[ExactNumbers, Int64Array | None]:
        """Return the numeric values, and the row count of each, or None if each has one row."""
        numbers, indices = self.extract_numbers()
        return numbers, None if self.codes is None and self.weights is None else self.count_values()[indices]

    def find_non_numeric_indices(self) -> Int64Array:
        """Return the indices of the strings that are neither numbers nor NaN. It requires `parse_numbers`."""
        assert self.doubles is not None
        if not self.is_text:
            return np.empty(0, np.int64)
        indices = np.flatnonzero(np.isnan(self.doubles))
        is_nan_literal = np.asarray(pc.match_substring_regex(self.texts.take(indices), _NAN_PATTERN))
        return np.extract(~is_nan_literal, indices)

    def count_values(self) -> Int64Array:
        """Return the number of rows that have each value."""
        if self.codes is None:
            return np.broadcast_to(np.int64(1), len(self.texts)) if self.weights is None else self.weights
        counts = np.bincount(self.codes, self.weights, len(self.texts))
        return counts[: len(self.texts)].astype(np.int64, copy=False)


class ColumnBlock(NamedTuple):
    """Rows of a `table` or of `attribute_cols`, before item encoding turns them into items."""

    columns: dict[str, EncodedColumn]
    row_count: int
    # As in `TransactionBlock`:
    groups: pa.Array
    group_indices: CodeArray | None
    fingerprint: int = 0
    base: TransactionBlock | None = None  # the other items of the rows, and their weights and customers

    @property
    def basket_count(self) -> int:
        """The number of rows, each counted as often as its weight."""
        weights = None if self.base is None else self.base.weights
        return self.row_count if weights is None else int(weights.sum())

    def with_fingerprint(self) -> ColumnBlock:
        """Return the block with `fingerprint` set to a checksum of its content."""
        buffers: list[NDArray[Any] | None] = [arrays.hash_values(self.groups), self.group_indices]
        for column in self.columns.values():
            buffers += [arrays.hash_values(column.texts) if column.is_text else column.doubles, column.codes]
        return self._replace(fingerprint=arrays.compute_checksum(buffers))


def build_column_block(
    batch: pa.RecordBatch, groups: pa.Array | None = None, weights: Int64Array | None = None
) -> ColumnBlock:
    """Encode every column of `batch`. `groups` and `weights` have an element for each row."""
    columns = {
        name: _encode_column(name, column)._replace(weights=weights)
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    }
    return ColumnBlock(columns, len(batch), *arrays.factorize_groups(groups))


def _encode_column(name: str, column: pa.Array) -> EncodedColumn:
    if pa.types.is_nested(column.type):
        raise InputError(f"Column {name!r} has {column.type}, not scalar values: add it to ignore_cols.")
    if pa.types.is_floating(column.type) or _has_wide_integer_range(column):
        values, codes = column, None
    else:
        is_encoded = pa.types.is_dictionary(column.type)
        values, codes = _compact_dictionary(column if is_encoded else column.dictionary_encode())
    if pa.types.is_float32(values.type):
        values = cast_to_string(values)  # a direct cast to double would turn 0.7 into 0.699999988...
    elif not (pa.types.is_float64(values.type) or _has_safe_integers(values)):
        return EncodedColumn(None, cast_to_string(values), codes)
    doubles = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return EncodedColumn(*ExactNumbers.from_doubles(doubles), codes)


def _has_wide_integer_range(column: pa.Array) -> bool:
    return _has_safe_integers(column) and bool(np.ptp(_compute_min_max(column)) >= _MAX_DICTIONARY_RANGE)


def _has_safe_integers(column: pa.Array) -> bool:
    """Return whether `column` has integers that a double represents exactly."""
    return pa.types.is_integer(column.type) and max(map(abs, _compute_min_max(column))) < 2**53


def _compute_min_max(integers: pa.Array) -> list[int]:
    return [bound or 0 for bound in pc.min_max(integers).as_py().values()]


def _compact_dictionary(column: pa.DictionaryArray) -> tuple[pa.Array, NDArray[np.integer]]:
    """Return the non-null values that occur in `column`, and each row's code."""
    value_count = len(column.dictionary)
    codes = column.indices.cast(pa.int32()).fill_null(value_count).to_numpy()
    is_used = np.bincount(codes, minlength=value_count)[:value_count] > 0
    is_used &= np.asarray(column.dictionary.is_valid())
    if is_used.all():
        return column.dictionary, narrow_integers(codes)
    new_codes = np.full(value_count + 1, is_used.sum())
    new_codes[np.flatnonzero(is_used)] = np.arange(is_used.sum())
    return column.dictionary.filter(is_used), narrow_integers(new_codes)[codes]


def cast_to_string(values: pa.Array) -> pa.Array:
    """Cast `values` to strings, or raise InputError."""
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise InputError(
            "A hierarchy and the table layout convert values to strings, which failed for values of type "
            f"{values.type}: cast them to strings first."
        ) from None
