"""Validation that each file of an input has the dialect of the first."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

from armining.errors import InputError
from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError, select_candidate
from armining.readers.column_names import format_names
from armining.readers.text import dialect_detection, header_detection
from armining.readers.text.decoding import TextSplit, decode_head
from armining.readers.text.header_detection import SampleRow
from armining.readers.text.tokenizer import WHITESPACE_SEPARATOR, TextDialect
from armining.readers.value_patterns import is_number

_VALIDATED_BYTES = 64 << 10
_VALIDATED_LINE_COUNT = 200
_EXPORT_COLUMNS = ({"antecedent", "consequent"}, {"support_count", "support"})


@dataclass(frozen=True)
class DialectValidator:
    """Runs in the task that reads a file."""

    first_path: str
    format_name: str
    dialect: TextDialect
    hint_line_index: int  # of the line that may be a separator hint
    has_hint: bool
    is_separator_inferred: bool
    is_header_inferred: bool
    first_file_values: frozenset[str]  # from its first rows

    @classmethod
    def from_head(
        cls, head: TextSplit, format_name: str, dialect: TextDialect, options: InputOptions
    ) -> Self:
        lines, hint_line_index = decode_head(head, dialect.encoding), options.skip_lines or 0
        rows = (
            []
            if dialect.has_header
            else dialect_detection.read_sample_rows(lines[dialect.skip_lines :], dialect)
        )
        return cls(
            head.path,
            format_name,
            dialect,
            hint_line_index,
            dialect_detection.SEPARATOR_HINT.fullmatch(lines[hint_line_index]) is not None,
            options.separator is None,
            options.header is None,
            frozenset(value for row in rows for value in row.values),
        )

    def validate_split(self, split: TextSplit) -> TextSplit:
        """Raise InputError if `split` starts a file of another dialect. Return an unconsumed copy of it."""
        if split.start_offset or split.path == self.first_path:
            return split
        chunks, prefix = iter(split.chunks), b""
        while len(prefix) <= _VALIDATED_BYTES and (chunk := next(chunks, None)) is not None:
            prefix += chunk
        is_complete = split.is_complete and len(prefix) <= _VALIDATED_BYTES
        head = split._replace(chunks=[prefix[:_VALIDATED_BYTES]], is_complete=is_complete)
        self._validate_lines(head, decode_head(head, self.dialect.encoding))
        return split._replace(chunks=chain([prefix], chunks))

    def _validate_lines(self, head: TextSplit, lines: Sequence[str]) -> None:
        dialect = self.dialect

        def create_error(line_index: int, problem: str, option: str = "") -> InputError:
            override = f" If all files have one dialect, set {option}." if option else ""
            return head.create_line_error(
                line_index,
                f"{problem}, unlike {self.first_path}. Save the files in one dialect, or exclude this one "
                f"with a glob.{override}",
            )

        if not any(lines[self.hint_line_index :]):
            return
        has_hint = dialect_detection.SEPARATOR_HINT.fullmatch(lines[self.hint_line_index]) is not None
        if has_hint != self.has_hint:
            raise create_error(self.hint_line_index, f"the file has {'a' if has_hint else 'no'} 'sep=' line")
        if dialect.has_header:  # the reader validates the column names of each file
            return
        lines = lines[dialect.skip_lines :][:_VALIDATED_LINE_COUNT]
        if not (rows := dialect_detection.read_sample_rows(lines, dialect)):
            return
        first_row = rows[0]
        first_words = set(re.findall(r"\w+", " ".join(first_row.fields)))
        if any(columns <= first_words for columns in _EXPORT_COLUMNS):
            raise create_error(first_row.line_index, "the file is an exported result")
        if self.is_separator_inferred and self._has_other_separator(lines):
            problem = f"the separator does not appear to be {dialect.separator!r}"
            raise create_error(first_row.line_index, problem, f"separator={dialect.separator!r}")
        if self.is_header_inferred and self._has_header(first_row, rows[1:]):
            problem = f"the file appears to start with a header or a title, {format_names(first_row.values)}"
            raise create_error(first_row.line_index, problem, "header=False")

    def _has_other_separator(self, lines: Sequence[str]) -> bool:
        text = "\n".join(map(str.strip, dialect_detection.mask_sample_lines(lines, self.dialect)))
        expected = self.dialect.separator
        try:
            selected = select_candidate(
                dialect_detection.score_separators(lines, self.dialect, self.format_name), ""
            )
        except AmbiguousInputError:  # the first file decides, if its separator occurs
            other_separators = dialect_detection.SEPARATORS + WHITESPACE_SEPARATOR
            return expected not in text and any(separator in text for separator in other_separators)
        separator = dialect_detection.parse_separator(selected["separator"])
        is_equivalent = expected == WHITESPACE_SEPARATOR and separator == "\t" and " " not in text
        return separator != expected and separator in text and not is_equivalent

    def _has_header(self, first_row: SampleRow, body: Sequence[SampleRow]) -> bool:
        """A short file is weak evidence, so its rows are also compared with the first file's values."""
        known_values, names = self.first_file_values, first_row.values
        body = [row for row in body if row.fields != first_row.fields]
        row_counts = Counter(value for row in body for value in set(row.values))
        is_first_new = known_values.isdisjoint(names)
        is_comparable = bool(body) and (is_first_new or known_values.isdisjoint(row_counts))
        if is_comparable and header_detection.differs_from_body(first_row, body):
            return True
        if not is_first_new or any(name in row_counts for name in names):
            return False
        if header_detection.has_numbered_item_names(names) or any(
            map(header_detection.is_typical_name, names)
        ):
            return True
        if not body or all(map(is_number, names)):
            return False
        # A row of values that occur nowhere else is a header only if there is no other such row.
        return all(
            any(value in known_values or row_counts[value] > 1 for value in row.values) for row in body
        )
