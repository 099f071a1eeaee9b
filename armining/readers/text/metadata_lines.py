"""Patterns of the lines of a text file that are not rows: declarations, comments and titles.

A line is classified by its own text, never by its position, so the result does not depend on how files
are split. The first rows only decide which patterns apply.
"""

import calendar
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError, Candidate
from armining.readers.text.decoding import TextSplit
from armining.readers.text.header_detection import SampleRow
from armining.readers.text.tokenizer import WHITESPACE_SEPARATOR, LinePattern, TextDialect
from armining.readers.value_patterns import is_number

# SPMF's declarations, comments, and Markdown code fences. They apply if the file starts with one.
PREAMBLE_PATTERN = LinePattern("", r"@(?:CONVERTED_FROM\w*|[A-Z_]+=.*)|[#%]+(?: [^,;|\t\n]*)?|```\w*")
_DATE_WORDS = {*calendar.month_name, *calendar.month_abbr, *calendar.day_name}
_MIN_TITLE_WORD_COUNT = 2


def find_section_patterns(
    lines: Sequence[str], rows: Sequence[SampleRow], dialect: TextDialect
) -> tuple[LinePattern, ...]:
    """Return the patterns of comments and titles between `rows`, which include any header.

    `lines` are the first lines of the file. A pattern is omitted if it matches an item or the header.
    """
    is_whitespace, start = dialect.separator == WHITESPACE_SEPARATOR, dialect.skip_lines
    separator = "" if is_whitespace else re.escape(dialect.separator)
    text, padding = rf'[^"\n{separator}]*', f"[ {separator}]*"
    # In prose a space follows each separator. If that also holds for the rows, it is no sign of a comment.
    has_spaced_rows = sum(f"{dialect.separator} " in line for line in lines[start:]) > len(rows) / 5
    comment = " .*" if is_whitespace else f" {text}" if has_spaced_rows else f" {text}(?:{separator} {text})*"
    later_values = {value for row in rows for value in row.values[1:]}
    value_counts = Counter(value for row in rows for value in row.values)
    basket_rows = [row for row in rows if any(value_counts[value] > 1 for value in row.values[1:])]
    patterns = [
        *(LinePattern(marker, f"{marker}+{comment}") for marker in "#%"),
        *(LinePattern(marker, f"[{marker}]{{3,}}(?:{text}[{marker}]{{3,}})?") for marker in "=*"),
        LinePattern("---", f"-{{3,}}(?:{text}-{{3,}})?"),
        LinePattern("@", r"@(?:CONVERTED_FROM\w*|ITEM=.*)"),
        *_iter_title_patterns(lines[:start], dialect.separator),
    ]
    items = later_values | {row.values[0] for row in basket_rows if not is_whitespace}
    items |= {lines[rows[0].line_index].strip()} if dialect.has_header else set()
    return tuple(
        LinePattern(marker, f"(?:{pattern}){padding}")
        for marker, pattern in patterns
        if marker not in items and not any(re.fullmatch(pattern, item) for item in items if marker in item)
    )


def reject_section_titles(
    head: TextSplit, lines: Sequence[str], rows: Sequence[SampleRow], options: InputOptions
) -> None:
    """Raise AmbiguousInputError if a blank line precedes a row that is one phrase, unlike any item."""
    items = {value for row in rows if len(row.values) > 1 for value in row.values}
    max_word_count = max((len(item.split()) for item in items), default=None)
    gap_rows = [row for row in rows[1:] if not lines[row.line_index - 1].strip()]
    gap_lines = {row.line_index for row in gap_rows}
    gap_rows = [row for row in gap_rows if row.line_index - 2 not in gap_lines]  # not the row below a title
    titles = [row.values[0] for row in gap_rows]
    if max_word_count is None or not titles or any(len(row.values) > 1 for row in gap_rows):
        return
    if not items.isdisjoint(titles) or any(map(is_number, titles)):
        return
    if not all(title.endswith(":") or len(title.split()) > max_word_count for title in titles):
        return
    pattern = "|".join(dict.fromkeys(map(_generalize_title, titles)))
    where = f"_c0 IS NULL OR _c0 NOT RLIKE '^({pattern})$'"
    where = where if options.where is None else f"({options.where}) AND ({where})"
    raise AmbiguousInputError(
        head.format_line_problem(gap_rows[0].line_index, f"{titles[0]!r} looks like a title between rows."),
        [
            Candidate(0.8, "lines of that form are titles", {"header": False, "where": where}),
            Candidate(0.2, "lines of that form are baskets", {"header": False}),
        ],
    )


def _iter_title_patterns(skipped_lines: Sequence[str], separator: str) -> Iterator[LinePattern]:
    """Yield a pattern for the repeats of each title in `skipped_lines`, with any date or number."""
    for line in skipped_lines:
        title = line.strip(f" {separator}")
        words = re.findall(r"[^\W\d]+", title)
        constant_words = [word for word in words if word not in _DATE_WORDS]
        is_phrase = len(title.split()) >= _MIN_TITLE_WORD_COUNT and constant_words
        if is_phrase and (separator == WHITESPACE_SEPARATOR or separator not in title):
            yield LinePattern(max(constant_words, key=len), _generalize_title(title))


def _generalize_title(title: str) -> str:
    """Return a pattern of `title` with any month, weekday or number. It is also valid in a SQL literal."""

    def convert_token(match: re.Match[str]) -> str:
        token = match[0]
        if token.isdigit() or token in _DATE_WORDS:
            return "[0-9]+" if token.isdigit() else "[A-Z][a-z]+"
        if token.isalpha() or token in " :,-_/#":
            return token
        return f"[{token}]" if token in ".()*+?|{}$" else "."

    return re.sub(r"[0-9]+|[^\W\d_]+|.", convert_token, title)
