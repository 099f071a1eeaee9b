"""Conversion of a table's values to the items `column=value`, given each column's intervals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.kernels.structures.sets import CodeArray, Int64Array, SetArray, from_lengths
from armining.transactions import arrays
from armining.transactions.blocks import TransactionBlock
from armining.transactions.intervals import Intervals
from armining.transactions.table_layout import ColumnBlock, EncodedColumn, cast_to_string


def format_column_items(column: str, values: pa.Array) -> pa.Array:
    """Return the item `column=value` for each of the strings `values`."""
    return pc.binary_join_element_wise(f"{column}=", values, "")


@dataclass(frozen=True)
class ItemColumns:
    """The item columns of a table."""

    intervals: Mapping[str, Intervals | None]  # None for a column that is not numeric

    def resolve_column_name(self, name: str) -> str | None:
        """Return the column that matches `name`, exactly or else case-insensitively, or None."""
        if name in self.intervals:
            return name
        return next((column for column in self.intervals if column.casefold() == name.casefold()), None)

    def to_transaction_block(self, block: ColumnBlock) -> TransactionBlock:
        """Return a basket for each row of `block`, with an item for each value except null and NaN."""
        item_names, mappings = [], []
        for input_name, column in block.columns.items():
            if (name := self.resolve_column_name(input_name)) is not None:
                value_names, name_indices = _format_values(self.intervals[name], column)
                item_names.append(format_column_items(name, value_names))
                mappings.append((name_indices, column.codes))
        items, codes = arrays.factorize_values(pa.concat_arrays([pa.array([], pa.string()), *item_names]))
        codes_by_column = np.split(codes, np.cumsum([len(names) for names in item_names], dtype=np.int64))
        code_matrix = np.empty((len(item_names), block.row_count), np.int32)
        for index, (name_indices, value_indices) in enumerate(mappings):
            value_codes = np.append(codes_by_column[index], np.int32(-1))[name_indices]
            code_matrix[index] = (
                value_codes if value_indices is None else np.append(value_codes, np.int32(-1))[value_indices]
            )
        baskets = _build_baskets(code_matrix.T)
        if block.base is not None:
            return _append_items(block.base._replace(fingerprint=block.fingerprint), items, baskets)
        return TransactionBlock(items, baskets, block.groups, block.group_indices, block.fingerprint)


def _append_items(block: TransactionBlock, items: pa.Array, baskets: SetArray) -> TransactionBlock:
    """Add a row of `baskets`, indices into the strings `items`, to each basket of `block`, at the value 0."""
    all_items, codes = arrays.factorize_values(pa.concat_arrays([cast_to_string(block.items), items]))
    is_appended = np.zeros(len(block.baskets.items) + len(baskets.items), bool)
    is_appended[
        np.repeat(block.baskets.offsets[1:], np.diff(baskets.offsets)) + np.arange(len(baskets.items))
    ] = True
    merged_codes, values = np.empty(len(is_appended), np.int32), None
    merged_codes[~is_appended] = codes[block.baskets.items]
    merged_codes[is_appended] = codes[len(block.items) :][baskets.items]
    if block.values is not None:
        values = np.zeros(len(is_appended), np.int64)
        values[~is_appended] = block.values
    merged = SetArray(block.baskets.offsets + baskets.offsets, merged_codes)
    return block._replace(items=all_items, baskets=merged, values=values)


def _format_values(intervals: Intervals | None, column: EncodedColumn) -> tuple[pa.Array, Int64Array]:
    """Return the names that follow `column=`, and for each value the index of its name, or -1 for NaN."""
    if intervals is None and column.is_text:
        return column.texts, np.arange(len(column.texts))
    column = column.parse_numbers()
    (numbers, numeric_indices), text_indices = column.extract_numbers(), column.find_non_numeric_indices()
    bin_names, bin_indices = (intervals or Intervals()).format_bin_names(numbers)
    name_indices = np.full(len(column.texts), -1)
    name_indices[numeric_indices] = bin_indices
    name_indices[text_indices] = len(bin_names) + np.arange(len(text_indices))
    return pa.concat_arrays([bin_names, column.texts.take(text_indices).cast(pa.string())]), name_indices


def _build_baskets(code_matrix: CodeArray) -> SetArray:
    """Return the non-negative codes of each row of `code_matrix`."""
    if code_matrix.min(initial=0) >= 0:
        return from_lengths(np.full(len(code_matrix), code_matrix.shape[1]), code_matrix.ravel())
    is_valid = code_matrix >= 0
    return from_lengths(is_valid.sum(axis=1), code_matrix[is_valid])
