"""Rows of totals, which spreadsheets and reports add below the data.

A row is classified by its own fields and by the input's first rows, never by its position, so the result
does not depend on how files are split.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array
from armining.readers.text.decoding import TextSplit
from armining.readers.text.number_formats import normalize_numbers
from armining.readers.text.tokenizer import TokenizedRows
from armining.readers.value_patterns import (
    TOTALS_LABEL_PATTERN,
    count_true_values,
    drop_totals_row,
    is_boolean_literal,
    is_formatted_number,
)
from armining.transactions.layouts import NUMBER_PATTERN, Layout

_MAX_LABEL_BYTES = 20
_MIN_SAMPLED_TRUE_COUNT = 20  # with fewer, a basket of quantities could reach every sampled column sum


@dataclass(frozen=True)
class TotalsRule:
    """Column names are case-folded."""

    item_cols: Sequence[str]
    label_cols: frozenset[str]  # in which a label such as `Total` cannot be data
    min_sums: Sequence[int] | None  # of boolean `item_cols`: a row that reaches all of them is their totals
    allows_quantities: bool

    @classmethod
    def from_sample(
        cls,
        sample: Mapping[str, Sequence[str | None]],
        layout: Layout,
        *,
        has_header: bool,
        is_layout_set: bool,
    ) -> Self:
        """Return the rule for `layout`, given the first values of each column."""
        body = drop_totals_row(sample)
        has_totals, sample = body != sample, body
        distinct_values = {
            name: [value for value in set(values) if value and not re.match(TOTALS_LABEL_PATTERN, value)]
            for name, values in sample.items()
        }
        label_cols = {
            name
            for name, values in distinct_values.items()
            if values and all(map(is_formatted_number, values))
        }
        item_cols = [name for name in layout.item_cols if name in sample]
        text_item_cols = [name for name in item_cols if distinct_values[name] and name not in label_cols]
        if layout.name == "one-hot" or (has_header and len(text_item_cols) > 1):
            label_cols = set(sample)
        elif text_item_cols:
            label_cols |= set(sample).difference(item_cols)
        min_sums = None
        if layout.name == "one-hot" and all(
            is_boolean_literal(v) for name in item_cols for v in distinct_values[name]
        ):
            sums = [count_true_values(sample[name]) for name in item_cols]
            min_sums = sums if has_totals or sum(sums) >= _MIN_SAMPLED_TRUE_COUNT else None
        return cls(
            list(map(str.casefold, item_cols)),
            frozenset(map(str.casefold, label_cols)),
            min_sums,
            is_layout_set,
        )

    def match_rows(
        self, split: TextSplit, rows: TokenizedRows, names: Sequence[str], is_data: BoolMask
    ) -> BoolMask:
        """Return which of `rows` are totals. `names` are the case-folded columns of their file."""
        is_totals = np.zeros(len(rows.line_indices), bool)
        item_indices = np.flatnonzero(np.isin(names, self.item_cols))
        is_label = _match_labels(rows.dictionary)
        if is_label.any():
            row_indices = _find_rows(rows, is_label)
            codes = rows.take_rows(row_indices).get_column_codes(range(len(names)))
            is_text, label_indices = (
                np.isnan(_parse_numbers(rows.dictionary))[codes],
                (codes >= 0).argmax(axis=0),
            )
            is_labeled = is_label[codes[label_indices, np.arange(len(row_indices))]] & (
                is_text.sum(axis=0) == 1
            )
            has_no_items = (codes[item_indices] < 0).all(axis=0)
            is_label_col = np.isin(names, list(self.label_cols))[label_indices]
            is_totals[row_indices] = (
                is_labeled & ((codes >= 0).sum(axis=0) > 1) & (is_label_col | has_no_items)
            )
        if self.min_sums is not None and _has_quantities(rows.dictionary):
            item_indices = np.array([names.index(name) for name in self.item_cols])
            is_totals |= self._match_sums(split, rows, item_indices, is_data & ~is_totals)
        return is_totals

    def _match_sums(
        self, split: TextSplit, rows: TokenizedRows, item_indices: Int64Array, is_data: BoolMask
    ) -> BoolMask:
        """Return which rows reach `min_sums` or are means. Reject an ambiguous row of `is_data`."""
        quantities = _parse_numbers(rows.dictionary).astype(np.float32)[rows.get_column_codes(item_indices)]
        large_counts = (quantities > 1).sum(axis=0)
        is_totals: BoolMask = (large_counts > 0) & (quantities >= np.array(self.min_sums)[:, None]).all(
            axis=0
        )
        is_totals |= ((quantities > 0) & (quantities < 1)).sum(axis=0) > len(item_indices) / 2
        is_ambiguous = is_data & ~is_totals & (large_counts > len(item_indices) / 2)
        if is_ambiguous.any() and not self.allows_quantities:
            raise split.create_line_error(
                rows.line_indices[is_ambiguous.argmax()],
                "most fields exceed 1, but the first rows contain only true and false. If the line contains "
                "totals, remove it. If it contains quantities, set layout='one-hot'.",
            )
        return is_totals


def _match_labels(values: pa.Array) -> BoolMask:
    """Return which of `values` are totals labels, and a last false for the code of empty fields."""
    is_label = np.zeros(len(values) + 1, bool)
    is_short_text = pc.and_not(
        pc.less(pc.binary_length(values), _MAX_LABEL_BYTES), pc.ascii_is_decimal(values)
    )
    is_label[np.flatnonzero(is_short_text)] = pc.match_substring_regex(
        values.filter(is_short_text), TOTALS_LABEL_PATTERN
    )
    return is_label


def _has_quantities(values: pa.Array) -> bool:
    """Return whether any of `values` is a positive number other than 1."""
    numbers = _parse_numbers(values)
    return bool(((numbers > 0) & (numbers != 1)).any())


def _find_rows(rows: TokenizedRows, is_selected: BoolMask) -> Int64Array:
    """Return the indices of the rows that have a code for which `is_selected` is true."""
    offsets, codes = rows.field_codes
    return np.unique(np.searchsorted(offsets, np.flatnonzero(is_selected[codes]), side="right") - 1)


def _parse_numbers(values: pa.Array) -> Float64Array:
    """Return each value as a double, or NaN if it is no number; and a last 0 for the code of empty fields."""
    numbers = normalize_numbers(values, ".")
    numbers = pc.if_else(pc.match_substring_regex(numbers, NUMBER_PATTERN), numbers, None).cast(pa.float64())
    return np.append(numbers.to_numpy(zero_copy_only=False), 0)
