"""Conversion of tokenized rows to Arrow batches with named columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.kernels.structures.sets import BoolMask, CodeArray, SetArray, get_lengths
from armining.readers.column_names import format_names
from armining.readers.files.partitions import parse_partition_values
from armining.readers.text.decoding import TextSplit
from armining.readers.text.dialect_validation import DialectValidator
from armining.readers.text.number_formats import normalize_numbers
from armining.readers.text.tokenizer import TextDialect, TokenizedRows, tokenize_split
from armining.readers.text.totals_rows import TotalsRule
from armining.transactions.arrays import factorize_values


class NumberColumn(NamedTuple):
    """A column with the normalized numbers of the column `source_col`."""

    source_col: str
    decimal_mark: str | None
    null_values: Sequence[str] = ()


@dataclass(frozen=True)
class TextFormat:
    """How all files of one input are parsed."""

    dialect: TextDialect
    header: tuple[str, ...]  # of the first file; an empty name for each column if there is none
    partition_cols: tuple[str, ...] = ()
    broken_rows: str = "fail"  # "fail", "skip" or "pad"; "allow" if rows may have any length
    null_values: Sequence[str] = ()
    validator: DialectValidator | None = None  # None for a single file
    items_col: str | None = None  # an added list column: the fields of a row that are not in `non_item_cols`
    non_item_cols: tuple[str, ...] = ()
    uses_all_columns: bool = False  # whether every column contains items unless an option excludes it
    basket_field_col: str | None = None  # its empty fields are empty baskets, and not null
    number_cols: Mapping[str, NumberColumn] = field(default_factory=dict)  # added, or replacing their source
    totals_rule: TotalsRule | None = None

    @property
    def column_names(self) -> list[str]:
        return normalize_header_names(self.header)

    @property
    def schema(self) -> pa.Schema:
        column_types = dict.fromkeys(
            [*self.column_names, *self.partition_cols, *self.number_cols], pa.string()
        )
        return pa.schema(column_types | ({self.items_col: pa.list_(pa.string())} if self.items_col else {}))


def normalize_header_names(header: Sequence[str]) -> list[str]:
    """Name columns as Spark does: append the index to a duplicate, and to `_c` for an empty name."""
    name_counts = Counter(name.casefold() for name in header)
    return [
        name if name and name_counts[name.casefold()] == 1 else f"{name or '_c'}{index}"
        for index, name in enumerate(header)
    ]


def read_header(split: TextSplit, dialect: TextDialect) -> list[str]:
    """Return the first row of `split` that is not blank."""
    for rows in tokenize_split(split, dialect):
        if len(row_indices := np.flatnonzero(rows.count_nonempty_fields())):
            return rows.decode_row(row_indices[0])
    return []


def iter_record_batches(
    split: TextSplit,
    text_format: TextFormat,
    names: Sequence[str],
    dictionary_names: Collection[str],
    dropped_counts: Counter[str],
    header: Sequence[str] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Yield the columns `names` of `split`. If it does not start its file, it needs the `header`."""
    dialect = text_format.dialect
    header = header if dialect.has_header else text_format.header
    column_indices: dict[str, int] | None = None
    for rows in tokenize_split(split, dialect):
        is_kept = rows.count_nonempty_fields() > 0
        if dialect.counts_empty_rows:
            is_below_header = np.logical_or.accumulate(is_kept) | (header is not None)
            is_kept |= is_below_header & (get_lengths(rows.field_codes) > 1)
        dropped_counts["metadata lines"] += rows.metadata_line_count
        dropped_counts["blank lines"] += len(is_kept) - int(is_kept.sum()) - rows.metadata_line_count
        if not is_kept.any():
            continue
        if header is None:
            header_index = int(is_kept.argmax())
            header, is_kept[header_index] = rows.decode_row(header_index), False
            _validate_split_header(split, text_format, header, rows.line_indices[header_index])
        if column_indices is None:
            column_indices = _find_column_indices(split, text_format, header, names)
        if dialect.has_header:
            _drop_rows(is_kept, _match_header_rows(rows, header), dropped_counts, "repeated headers")
        rows = _replace_null_values(rows, text_format.null_values)
        if text_format.totals_rule:
            is_totals = text_format.totals_rule.match_rows(split, rows, _fold_names(header), is_kept)
            _drop_rows(is_kept, is_totals, dropped_counts, "totals rows")
        _drop_rows(
            is_kept,
            _match_broken_rows(split, text_format, rows, header, is_kept),
            dropped_counts,
            "broken rows",
        )
        rows = rows if is_kept.all() else rows.take_rows(np.flatnonzero(is_kept))
        yield _build_batch(split.path, rows, text_format, column_indices, names, dictionary_names)


def _fold_names(header: Sequence[str]) -> list[str]:
    return [name.casefold() for name in normalize_header_names(header)]


def _drop_rows(is_kept: BoolMask, is_dropped: BoolMask, dropped_counts: Counter[str], reason: str) -> None:
    dropped_counts[reason] += int((is_kept & is_dropped).sum())
    is_kept &= ~is_dropped


def _validate_split_header(
    split: TextSplit, text_format: TextFormat, header: Sequence[str], line_index: int
) -> None:
    """The later splits of a file that Spark fetches cannot read its header, and assume the first file's."""
    is_fetched_part = not split.is_complete and split.count_preceding_lines is None
    if is_fetched_part and _fold_names(header) != _fold_names(text_format.header):
        raise split.create_line_error(
            line_index, "the header is not that of the first file. Set multiline=True."
        )


def _find_column_indices(
    split: TextSplit, text_format: TextFormat, header: Sequence[str], names: Sequence[str]
) -> dict[str, int]:
    """Return the index in `header` of each column that `names` need. Files may order their columns freely."""
    indices = {name: index for index, name in enumerate(_fold_names(header))}
    stored_cols = set(text_format.column_names)
    source_cols = [
        text_format.number_cols[name].source_col for name in names if name in text_format.number_cols
    ]
    required_cols = [
        name for name in (*names, *source_cols, *text_format.non_item_cols) if name in stored_cols
    ]
    missing_cols = [name for name in required_cols if name.casefold() not in indices]
    own_names = {name.casefold() for name in header if name}
    new_names = (
        sorted(own_names - set(map(str.casefold, text_format.header))) if text_format.uses_all_columns else []
    )
    if missing_cols or (new_names and (text_format.items_col is None or len(new_names) == len(own_names))):
        difference = (
            f"lacks {format_names(missing_cols)}" if missing_cols else f"has {format_names(new_names)}"
        )
        raise split._replace(start_offset=0).create_line_error(
            text_format.dialect.skip_lines,
            f"the header {difference}, unlike the first file's. Give the files the same columns, or exclude "
            "this one with a glob.",
        )
    return {name: indices[name.casefold()] for name in required_cols}


def _match_header_rows(rows: TokenizedRows, header: Sequence[str]) -> BoolMask:
    """Return which rows repeat `header`, as they do in concatenated files."""
    is_header = np.zeros(len(rows.line_indices), bool)
    name_index = next((index for index, name in enumerate(header) if name), 0)
    if (is_name := pc.equal(rows.dictionary, header[name_index])).true_count:
        has_name = np.append(is_name, False)[rows.get_column_codes([name_index])[0]]
        row_indices = np.flatnonzero(has_name & (get_lengths(rows.field_codes) == len(header)))
        values = _decode_values(rows, rows.take_rows(row_indices).field_codes.items).fill_null("")
        names = pa.array(header, values.type).take(np.tile(np.arange(len(header)), len(row_indices)))
        is_header[row_indices] = np.asarray(pc.equal(values, names)).reshape(-1, len(header)).all(axis=1)
    return is_header


def _replace_null_values(rows: TokenizedRows, null_values: Sequence[str]) -> TokenizedRows:
    is_null = pc.is_in(rows.dictionary, pa.array(null_values, pa.string()))
    if not is_null.true_count:
        return rows
    offsets, codes = rows.field_codes
    return rows._replace(
        field_codes=SetArray(offsets, np.where(np.append(is_null, True)[codes], np.int32(-1), codes))
    )


def _match_broken_rows(
    split: TextSplit, text_format: TextFormat, rows: TokenizedRows, header: Sequence[str], is_kept: BoolMask
) -> BoolMask:
    """Return which rows are short or have extra values. Raise InputError unless they may be skipped."""
    if text_format.broken_rows == "allow":
        return np.zeros_like(is_kept)
    min_length = max((index + 1 for index, name in enumerate(header) if name), default=len(header))
    (offsets, codes), lengths = rows.field_codes, get_lengths(rows.field_codes)
    is_broken = (lengths < min_length) & (text_format.broken_rows != "pad")
    if lengths.max() > len(header):
        is_extra = np.arange(len(codes)) - np.repeat(offsets[:-1], lengths) >= len(header)
        is_broken[np.repeat(np.arange(len(lengths)), lengths)[is_extra & (codes >= 0)]] = True
    is_broken &= is_kept
    if text_format.broken_rows != "skip" and is_broken.any():
        row_index = int(is_broken.argmax())
        values = format_names([value[:40] for value in rows.decode_row(row_index)])
        advice = "Set broken_rows='pad' to read the missing fields as empty"
        if lengths[row_index] > min_length:
            advice = f"Quote a field that has {text_format.dialect.separator!r}, set skip_lines for a title"
        elif lengths[row_index] == 1:  # padding would make a basket key of a caption
            advice = "If the line is a caption, remove it"
        raise split.create_row_error(
            rows.line_indices[row_index],
            f"{lengths[row_index]} fields where {min_length} are expected: {values}. "
            f"{advice}, or set broken_rows='skip' to drop and count such rows.",
        )
    return is_broken


def _build_batch(
    path: str,
    rows: TokenizedRows,
    text_format: TextFormat,
    column_indices: Mapping[str, int],
    names: Sequence[str],
    dictionary_names: Collection[str],
) -> pa.RecordBatch:
    row_count, partition_cols = len(rows.line_indices), text_format.partition_cols
    partition_values = dict(
        zip(partition_cols, parse_partition_values(path, len(partition_cols)), strict=True)
    )
    # Plain columns are decoded together, since there may be thousands.
    special_cols = {
        *dictionary_names,
        *text_format.number_cols,
        text_format.basket_field_col,
        text_format.items_col,
    }
    plain_cols = [name for name in names if name in column_indices and name not in special_cols]
    stacked = _decode_values(rows, rows.get_column_codes(map(column_indices.__getitem__, plain_cols)).ravel())
    # Concatenation copies. A slice would be pickled with all the other columns.
    columns = {
        name: pa.concat_arrays([stacked.slice(index * row_count, row_count)])
        for index, name in enumerate(plain_cols)
    }
    for name in set(names).difference(columns):
        if name == text_format.items_col:
            excluded_indices = [column_indices[excluded] for excluded in text_format.non_item_cols]
            columns[name] = _build_lists(rows, excluded_indices, is_encoded=name in dictionary_names)
            continue
        if number_col := text_format.number_cols.get(name):
            encoded = _encode_values(rows, rows.get_column_codes([column_indices[number_col.source_col]])[0])
            is_null = pc.is_in(encoded.dictionary, pa.array(number_col.null_values, pa.string()))
            numbers = normalize_numbers(
                pc.if_else(is_null, None, encoded.dictionary), number_col.decimal_mark
            )
            column = numbers.take(encoded.indices)
        elif name not in column_indices:
            column = pa.repeat(pa.scalar(partition_values[name], pa.string()), row_count)
        elif name == text_format.basket_field_col:  # its values are nearly all distinct, and stay plain
            columns[name] = _decode_values(rows, rows.get_column_codes([column_indices[name]])[0]).fill_null(
                ""
            )
            continue
        else:
            column = _encode_values(rows, rows.get_column_codes([column_indices[name]])[0])
        columns[name] = column.dictionary_encode() if name in dictionary_names else column
    return pa.record_batch({name: columns[name] for name in names})


def _build_lists(rows: TokenizedRows, excluded_indices: Sequence[int], *, is_encoded: bool) -> pa.Array:
    offsets, codes = rows.field_codes
    is_item = codes >= 0
    for index in excluded_indices:
        is_item[offsets[:-1][np.diff(offsets) > index] + index] = False
    offsets = offsets - np.searchsorted(np.flatnonzero(~is_item), offsets)
    items = (_encode_values if is_encoded else _decode_values)(rows, codes[is_item])
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items)


def _decode_values(rows: TokenizedRows, codes: CodeArray) -> pa.Array:
    is_null = codes < 0
    return rows.dictionary.take(pa.array(codes, mask=is_null if is_null.any() else None))


def _encode_values(rows: TokenizedRows, codes: CodeArray) -> pa.DictionaryArray:
    """Return `codes` as a dictionary array that keeps only the values in use."""
    is_null, is_used = codes < 0, np.zeros(len(rows.dictionary) + 1, bool)  # the last is for the code -1
    is_used[codes] = True
    new_codes = np.cumsum(is_used, dtype=np.int32) - 1
    dictionary = rows.dictionary.filter(is_used[:-1])
    if not rows.is_distinct:
        dictionary, distinct_codes = factorize_values(dictionary)
        new_codes[np.flatnonzero(is_used[:-1])] = distinct_codes
    indices = pa.array(new_codes.take(codes), mask=is_null if is_null.any() else None)
    return pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)
