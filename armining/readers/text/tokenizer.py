"""Tokenization of text into rows of fields.

Irregular quoting is first rewritten as RFC 4180. Arrow's CSV parser then reads rows of equal length. It
rejects ragged rows and has no whitespace mode, so `_split_fields` locates those fields with NumPy.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from armining.kernels.structures.sets import (
    CodeArray,
    Int64Array,
    SetArray,
    from_lengths,
    get_lengths,
    take_sets,
)
from armining.readers.text.decoding import MAX_LINE_LENGTH, TextSplit, decode_chunks
from armining.transactions.arrays import combine_chunks, factorize_values
from armining.transactions.string_buffers import trim_whitespace

WHITESPACE_SEPARATOR = " "  # stands for any run of spaces and tabs
UNQUOTED_NA = "\0"  # the value of an unquoted `NA` under `quotes_all_text`; decoded text has no NUL
_STRING_LITERAL = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
LIST_LITERAL_PATTERN = "|".join(
    rf"\{opening}(?:{_STRING_LITERAL}|[^\n\{closing}])*+\{closing}" for opening, closing in ("[]", "{}", "()")
)
_SUBSTITUTE_SEPARATOR = "\x1a"  # replaces a separator of several bytes; decoded text has none
_CARDINALITY_SAMPLE_ROW_COUNT = 256
_MAX_ARROW_COLUMN_COUNT = 500  # Arrow's CSV parser has a fixed cost for each column


class LinePattern(NamedTuple):
    marker: str  # a substring of every match, which is far cheaper to search for than `pattern`
    pattern: str  # matches a whole line


class TextDialect(NamedTuple):
    encoding: str
    separator: str
    skip_lines: int = 0
    has_header: bool = False
    is_multiline: bool = False
    is_ragged: bool = False  # whether too many of the first rows differ in length to be broken rows
    counts_empty_rows: bool = False  # whether a line of only separators is a row
    has_unquoted_lists: bool = False  # whether the brackets of a list literal enclose one field
    quotes_all_text: bool = False  # as R does, whose unquoted `NA` is null
    metadata_patterns: tuple[LinePattern, ...] = ()  # of lines that are not rows
    annotation_lines: range = range(0)  # indices of lines that describe the columns, below the header

    @property
    def is_splittable(self) -> bool:
        """Whether a row starts after each newline byte."""
        return not self.is_multiline and "a\n".encode(self.encoding).endswith(b"a\n")


class TokenizedRows(NamedTuple):
    """Rows of trimmed fields. Their lengths may differ."""

    dictionary: pa.Array  # the values that are not empty
    field_codes: SetArray  # indices into `dictionary`, in order and with repeats; -1 for an empty field
    line_indices: Int64Array  # the first line of each row
    metadata_line_count: int = 0
    is_distinct: bool = True  # whether `dictionary` has each value once

    def take_rows(self, row_indices: Int64Array) -> TokenizedRows:
        return self._replace(
            field_codes=take_sets(self.field_codes, row_indices), line_indices=self.line_indices[row_indices]
        )

    def decode_rows(self) -> list[list[str]]:
        offsets, codes = self.field_codes
        values = self.dictionary.take(pa.array(codes, mask=codes < 0)).fill_null("")
        return list(pa.LargeListArray.from_arrays(offsets, values).to_pylist())

    def decode_row(self, row_index: int) -> list[str]:
        return self.take_rows(np.array([row_index], np.int64)).decode_rows()[0]

    def count_nonempty_fields(self) -> Int64Array:
        empty_indices = np.flatnonzero(self.field_codes.items < 0)
        return get_lengths(self.field_codes) - np.diff(
            np.searchsorted(empty_indices, self.field_codes.offsets)
        )

    def get_column_codes(self, column_indices: Iterable[int]) -> CodeArray:
        """Return a matrix of codes with a row for each column. A missing field is -1."""
        offsets, codes = self.field_codes
        indices = offsets[:-1] + np.fromiter(column_indices, np.int64)[:, None]
        return np.where(indices < offsets[1:], codes.take(indices, mode="clip"), np.int32(-1))


class _QuoteError(Exception):
    """The quoted field at `offset` is unclosed at the end of the text, or is followed by other text."""

    def __init__(self, offset: int, *, is_unclosed: bool) -> None:
        self.offset, self.is_unclosed = offset, is_unclosed


def tokenize_split(split: TextSplit, dialect: TextDialect) -> Iterator[TokenizedRows]:
    """Yield the rows of each chunk of `split`, including blank ones."""
    line_index, pending_text = 0, ""
    for text in decode_chunks(split, dialect.encoding):
        while text and line_index < dialect.skip_lines and not split.start_offset:
            line_index, text = line_index + 1, text.partition("\n")[2]
        text, pending_text = pending_text + text, ""
        if not text:
            continue
        text, metadata_line_count = erase_metadata_lines(
            text, dialect, None if split.start_offset else line_index
        )
        try:
            text = _normalize_quotes(text, dialect)
        except _QuoteError as error:
            row_line = _find_row_start(_normalize_quotes(text[: error.offset], dialect))
            if not error.is_unclosed:
                raise split.create_row_error(
                    line_index + row_line,
                    "a quote is misplaced. Close each quoted field just before the separator "
                    f"{dialect.separator!r}, and double any quote inside it; or set the right separator.",
                ) from None
            *complete_lines, pending_text = text.split("\n", row_line)
            text = _normalize_quotes("".join(f"{line}\n" for line in complete_lines), dialect)
        if text:
            rows = _tokenize_text(text, dialect)
            yield rows._replace(
                line_indices=rows.line_indices + line_index, metadata_line_count=metadata_line_count
            )
            line_index += text.count("\n")
        if len(pending_text) > MAX_LINE_LENGTH:
            break
    if pending_text:
        raise split.create_row_error(
            line_index, "a quote opens here and never closes. Close it, or remove it."
        )


def tokenize_sample(lines: Iterable[str], dialect: TextDialect) -> TokenizedRows:
    """Return the rows of `lines`. Misplaced quotes are tolerated: the full read reports them."""
    text, _ = erase_metadata_lines("\n".join(lines) + "\n", dialect, dialect.skip_lines)
    return _tokenize_text(_normalize_quotes(text, dialect, is_lenient=True), dialect)


def erase_metadata_lines(text: str, dialect: TextDialect, first_line_index: int | None) -> tuple[str, int]:
    """Return `text` with its metadata lines emptied, which keeps the line numbers, and their count."""
    line_count = 0
    if patterns := [pattern for marker, pattern in dialect.metadata_patterns if marker in text]:
        # A literal newline is found many times faster than the anchor `^`.
        text, line_count = re.subn(f"(?m)\n(?:{'|'.join(patterns)})$", "\n", f"\n{text}")
        text = text[1:]
    if first_line_index is not None and first_line_index < dialect.annotation_lines.stop:
        *lines, remainder = text.split("\n", dialect.annotation_lines.stop - first_line_index)
        indices = range(first_line_index, first_line_index + len(lines))
        kept_lines = [
            "" if index in dialect.annotation_lines else line
            for index, line in zip(indices, lines, strict=True)
        ]
        line_count += sum(index in dialect.annotation_lines for index in indices)
        text = "\n".join([*kept_lines, remainder])
    return text, line_count


def _get_delimiters(separator: str) -> str:
    """Return the characters that end a field."""
    return " \t\n" if separator == WHITESPACE_SEPARATOR else f"{separator}\n"


@cache
def _compile_quoting_pattern(separator: str, has_unquoted_lists: bool) -> re.Pattern[str]:
    """Match each field that has a quote or is a list literal. The group that matches names its style."""
    delimiters = re.escape(_get_delimiters(separator))
    padding = rf"(?:(?![{delimiters}])[ \t])*+"
    field_end = rf"{padding}(?=[{delimiters}])"
    styles = [
        *([rf"(?P<list>{LIST_LITERAL_PATTERN}){field_end}"] if has_unquoted_lists else []),
        rf'"(?P<backslashed>(?:[^"\\\n]|\\[^"\n])*+\\"(?:[^"\\\n]|\\.)*+)"{field_end}',
        rf'"(?P<doubled>(?:[^"]++|"")*+)"{field_end}',
        r'"(?P<unclosed>(?:[^"]++|"")*+)\Z',
        rf'(?P<misplaced>"[^{delimiters}]*+)',
        rf'(?P<unquoted>[^"{delimiters}]++"[^{delimiters}]*+)',
    ]
    return re.compile(rf"(?<![^{delimiters}]){padding}(?:{'|'.join(styles)})")


def _normalize_quotes(text: str, dialect: TextDialect, *, is_lenient: bool = False) -> str:
    """Return `text` with RFC 4180 quoting, and the same line numbers."""
    if not dialect.has_unquoted_lists and ('"' not in text or _has_standard_quotes(text, dialect.separator)):
        return text

    def quote_field(match: re.Match[str]) -> str:
        style = match.lastgroup or ""
        value = match[style]
        if style in ("unclosed", "misplaced") and not is_lenient:
            raise _QuoteError(match.start(), is_unclosed=style == "unclosed")
        if style in ("doubled", "unclosed"):
            return f'"{value}"\n' if style == "unclosed" else f'"{value}"'
        value = re.sub(r'\\(["\\])', r"\1", value) if style == "backslashed" else value
        return '"' + value.replace('"', '""') + '"'

    return _compile_quoting_pattern(dialect.separator, dialect.has_unquoted_lists).sub(quote_field, text)


def _has_standard_quotes(text: str, separator: str) -> bool:
    """Return whether each pair of quotes lies between delimiters, or beside the quotes of other pairs."""
    characters = np.frombuffer(text.encode(), np.uint8)  # the last, at index -1, is a newline
    quote_offsets = np.flatnonzero(characters == ord('"'))
    if len(quote_offsets) % 2 or not separator.isascii():
        return False
    neighbors = np.concatenate([characters[quote_offsets[::2] - 1], characters[quote_offsets[1::2] + 1]])
    return bool(np.isin(neighbors, list(f'"{_get_delimiters(separator)}'.encode())).all())


def _find_row_start(text: str) -> int:
    """Return the index of the line that starts the incomplete last row of the RFC 4180 `text`."""
    lines = text.split("\n")
    quote_count = lines.pop().count('"')
    while quote_count % 2:
        quote_count += lines.pop().count('"')
    return len(lines)


def _tokenize_text(text: str, dialect: TextDialect) -> TokenizedRows:
    """Return the rows of `text`, which has RFC 4180 quoting and ends with a newline."""
    needs_raw_fields = (
        dialect.separator == WHITESPACE_SEPARATOR
        or not dialect.separator.isascii()
        or (dialect.counts_empty_rows and "\n\n" in f"\n{text}")  # Arrow fills a blank line with fields
        or (dialect.quotes_all_text and "NA" in text)
    )
    rows = None if needs_raw_fields or dialect.is_ragged else _parse_with_arrow(text, dialect.separator)
    return rows or _split_fields(text, dialect)


def _parse_with_arrow(text: str, separator: str) -> TokenizedRows | None:
    """Return None unless each line is a row, and all rows have one length."""
    first_line = re.sub(r'"[^"]*"', "", text[: text.find("\n")])
    names = [str(index) for index in range(first_line.count(separator) + 1)]
    if len(names) > _MAX_ARROW_COLUMN_COUNT:
        return None
    content = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")):
        return None
    columns = list(map(combine_chunks, table.columns))
    # Hashing a column of nearly distinct values, such as keys or whole baskets, would cost more than parsing.
    is_hashed = np.array([not _has_high_cardinality(column) for column in columns])
    dictionary, hashed_codes = factorize_values(pa.chunked_array(compress(columns, is_hashed), pa.string()))
    trimmed = trim_whitespace(dictionary)
    if trimmed is not dictionary and (not trimmed.equals(dictionary) or dictionary.index("").as_py() >= 0):
        dictionary, hashed_codes = _trim_dictionary(dictionary, hashed_codes)
    codes = np.empty((len(table), len(names)), np.int32)
    codes[:, is_hashed] = hashed_codes.reshape(-1, len(table)).T
    dictionaries = [dictionary]
    for index in np.flatnonzero(~is_hashed):
        values = trim_whitespace(columns[index])
        is_filled = np.asarray(pc.binary_length(values)) > 0
        codes[:, index] = np.where(is_filled, np.cumsum(is_filled) + (sum(map(len, dictionaries)) - 1), -1)
        dictionaries.append(values if is_filled.all() else values.filter(is_filled))
    dictionary = pa.concat_arrays(dictionaries)
    field_codes = from_lengths(np.full(len(table), len(names)), codes.ravel())
    return TokenizedRows(dictionary, field_codes, np.arange(len(table)), is_distinct=bool(is_hashed.all()))


def _has_high_cardinality(column: pa.Array) -> bool:
    """Return whether `column` is long, and four in five of its first values are distinct."""
    sample = column[:_CARDINALITY_SAMPLE_ROW_COUNT]
    return len(column) > 16 * len(sample) and len(sample.unique()) > 0.8 * len(sample)


def _split_fields(text: str, dialect: TextDialect) -> TokenizedRows:
    """Cut `text` after each delimiter outside quotes, with no copy. Only distinct fields are unquoted."""
    separator = dialect.separator if dialect.separator.isascii() else _SUBSTITUTE_SEPARATOR
    content = (
        text if separator == dialect.separator else text.replace(dialect.separator, separator)
    ).encode()
    characters = np.frombuffer(content, np.uint8)
    is_delimiter = np.logical_or.reduce([characters == ord(one) for one in _get_delimiters(separator)])
    if has_quotes := b'"' in content:
        is_delimiter &= ~np.logical_xor.accumulate(characters == ord('"'))
    field_ends = np.flatnonzero(is_delimiter)
    offsets = np.concatenate([[0], field_ends + 1]).astype(np.int32)
    fields = pa.StringArray.from_buffers(len(field_ends), pa.py_buffer(offsets), pa.py_buffer(content))
    values, codes = factorize_values(fields)
    values = pc.utf8_slice_codeunits(values, 0, -1)
    if dialect.quotes_all_text:
        values = pc.if_else(pc.equal(pc.utf8_trim_whitespace(values), "NA"), UNQUOTED_NA, values)
    row_offsets = np.concatenate([[0], np.flatnonzero(characters[field_ends] == ord("\n")) + 1])
    line_indices = np.arange(len(row_offsets) - 1)
    if has_quotes:
        values = pc.if_else(pc.starts_with(values, '"'), pc.utf8_slice_codeunits(values, 1, -1), values)
        values = pc.replace_substring(pc.replace_substring(values, '""', '"'), separator, dialect.separator)
        line_indices = np.searchsorted(np.flatnonzero(characters == ord("\n")), offsets[row_offsets[:-1]])
    if separator == WHITESPACE_SEPARATOR:
        is_gap = np.diff(offsets) == 1
        row_offsets, codes = (
            row_offsets - np.searchsorted(np.flatnonzero(is_gap), row_offsets),
            codes[~is_gap],
        )
    dictionary, codes = _trim_dictionary(values, codes)
    return TokenizedRows(dictionary, from_lengths(np.diff(row_offsets), codes), line_indices)


def _trim_dictionary(values: pa.Array, codes: CodeArray) -> tuple[pa.Array, CodeArray]:
    """Trim `values` and merge those that are then equal. The empty string gets the code -1."""
    trimmed = combine_chunks(pc.utf8_trim_whitespace(values))
    encoded = pc.dictionary_encode(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy().take(codes)
