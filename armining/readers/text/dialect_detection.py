"""Detection of the dialect of a text file from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from armining.errors import OptionError
from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError, Candidate, select_candidate
from armining.readers.column_names import format_names
from armining.readers.text import header_detection, metadata_lines
from armining.readers.text.decoding import TextSplit, decode_head
from armining.readers.text.header_detection import SampleRow
from armining.readers.text.tokenizer import (
    LIST_LITERAL_PATTERN,
    UNQUOTED_NA,
    WHITESPACE_SEPARATOR,
    LinePattern,
    TextDialect,
    erase_metadata_lines,
    tokenize_sample,
)
from armining.readers.value_patterns import (
    MISSING_VALUE_MARKERS,
    ends_with_totals,
    is_boolean_literal,
    is_number,
)

SEPARATORS = ",;\t|"
SEPARATOR_HINT = re.compile(r"sep=(.)")  # a first line that Excel reads
_DEFAULT_NULL_VALUES = ("?", UNQUOTED_NA)
_DEFAULT_SEPARATORS = {"csv": ",", "tsv": "\t", "dat": WHITESPACE_SEPARATOR}
_SEPARATOR_NAMES = {"tab": "\t", "space": WHITESPACE_SEPARATOR, "comma": ",", "semicolon": ";", "\\t": "\t"}
_SAMPLE_LINE_COUNT = 2000
_PADDING_SYMBOLS = ("-", "0")
_ORANGE_TYPES = {"d", "c", "s", "t", "discrete", "continuous", "string", "text", "time"}
_ORANGE_ROLES = {"", "class", "c", "weight", "w", "meta", "m", "ignore", "i"}


class DetectedDialect(NamedTuple):
    dialect: TextDialect
    header: Sequence[str] = ()  # empty names if the file has no header, and no names if it has no row
    null_values: Sequence[str] = ()
    metadata_indices: Sequence[int] = ()  # of the columns that the file marks as not holding data
    remarks: Sequence[str] = ()


def detect_dialect(
    head: TextSplit, format_name: str, options: InputOptions, partition_cols: Collection[str]
) -> DetectedDialect:
    """Return the dialect of the file that starts with `head`. Raise AmbiguousInputError if several fit."""
    encoding, skip_lines = options.encoding or "utf-8", options.skip_lines or 0
    all_lines = decode_head(head, encoding)
    separator = None if options.separator is None else parse_separator(options.separator)
    if hint := SEPARATOR_HINT.fullmatch("".join(all_lines[skip_lines : skip_lines + 1])):
        separator, skip_lines = separator or hint[1], skip_lines + 1
    lines = all_lines[skip_lines:][:_SAMPLE_LINE_COUNT]
    named_cols = set(map(str.casefold, header_detection.list_named_columns(options)))
    named_cols -= set(map(str.casefold, partition_cols))
    header_names = {name for name in named_cols if not header_detection.is_positional_name(name)}
    dialect = _detect_line_syntax(lines, TextDialect(encoding, ",", skip_lines), options)
    if separator is None:
        candidates = score_separators(lines, dialect, format_name, header_names, options.item_separator)
        problem = head.format_line_problem(skip_lines, "the separator is ambiguous. Set separator.")
        separator = parse_separator(select_candidate(candidates, problem)["separator"])
    dialect = dialect._replace(separator=separator)
    rows = read_sample_rows(lines, dialect)
    if not rows:
        return DetectedDialect(dialect)
    is_multiline = any("\n" in field for row in rows for field in row.fields)
    dialect = dialect._replace(is_multiline=is_multiline if options.multiline is None else options.multiline)
    rows = rows[:-1] if ends_with_totals([row.fields for row in rows[1:]]) else rows
    remarks, metadata_indices = [], []
    if options.header is not False and (roles := _parse_orange_roles(all_lines, rows, dialect)):
        type_line = rows[1].line_index
        dialect = dialect._replace(has_header=True, annotation_lines=range(type_line, type_line + 2))
        rows = [row for row in rows if row.line_index not in dialect.annotation_lines]
        metadata_indices = [index for index, role in enumerate(roles) if role[:1] in ("m", "i", "w")]
    elif options.header is False or (options.header and not header_names):
        dialect = dialect._replace(has_header=options.header)
    else:
        if header_index := _find_header_row(head, rows, header_names, options):
            rows = rows[header_index:]
            dialect = dialect._replace(skip_lines=rows[0].line_index)
            remarks.append(f"The lines above the header in line {rows[0].line_index + 1} were skipped.")
        dialect = dialect._replace(
            has_header=bool(header_names) or _has_header(head, rows, options, named_cols)
        )
        if dialect.has_header and header_detection.has_units_row(rows):
            units_line = all_lines[rows.pop(1).line_index]
            dialect = _add_metadata_patterns(dialect, LinePattern(units_line, re.escape(units_line)))
    if not is_multiline:
        patterns = metadata_lines.find_section_patterns(all_lines, rows, dialect)
        dialect = _add_metadata_patterns(dialect, *patterns)
        line_indices = _find_nonblank_lines(all_lines, dialect)
        rows = [row for row in rows if row.line_index in line_indices] or rows
        if options.header is None and not dialect.has_header:
            metadata_lines.reject_section_titles(head, all_lines, rows, options)
    null_values = options.null_values
    if null_values is None:
        padding = _find_padding_markers(rows[dialect.has_header :])
        remarks += [f"{format_names(padding)} pads the rows, and was read as null."] if padding else []
        null_values = [*_DEFAULT_NULL_VALUES, *padding]
        dialect = dialect._replace(
            quotes_all_text=_is_all_text_quoted(all_lines[dialect.skip_lines :], dialect)
        )
    header, is_ragged = _measure_rows(rows, dialect.has_header, options)
    return DetectedDialect(
        dialect._replace(is_ragged=is_ragged), header, null_values, metadata_indices, remarks
    )


def _add_metadata_patterns(dialect: TextDialect, *patterns: LinePattern) -> TextDialect:
    return dialect._replace(metadata_patterns=(*dialect.metadata_patterns, *patterns))


def _find_nonblank_lines(lines: Sequence[str], dialect: TextDialect) -> set[int]:
    """Return the indices of the `lines` that are neither empty nor metadata."""
    text, _ = erase_metadata_lines("\n".join(lines), dialect, None)
    return {index for index, line in enumerate(text.split("\n")) if line}


def read_sample_rows(lines: Sequence[str], dialect: TextDialect) -> list[SampleRow]:
    """Return the rows of `lines` that are not blank. `lines` follow the skipped lines of `dialect`."""
    tokenized = tokenize_sample(lines[:_SAMPLE_LINE_COUNT], dialect)
    rows = map(
        SampleRow,
        (tokenized.line_indices + dialect.skip_lines).tolist(),
        tokenized.decode_rows(),
        strict=True,
    )
    return [row for row in rows if any(row.fields)]


def parse_separator(text: str) -> str:
    separator = _SEPARATOR_NAMES.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise OptionError(f"separator={text!r}: give one character other than a quote, or 'tab' or 'space'.")
    return separator


def _detect_line_syntax(lines: Sequence[str], dialect: TextDialect, options: InputOptions) -> TextDialect:
    """Return `dialect` with the properties that do not depend on the separator."""
    lines = [line for line in lines if line.strip()]
    preamble = metadata_lines.PREAMBLE_PATTERN
    has_metadata = bool(lines) and re.fullmatch(preamble.pattern, lines[0]) is not None
    is_column_name = bool(lines) and options.header is True and lines[0][0] != "@"
    list_field = re.compile(rf"(?:^|[{SEPARATORS}:]) *(?:{LIST_LITERAL_PATTERN}) *(?:$|[{SEPARATORS}])")
    list_count = sum(
        list_field.search(re.sub(rf'(?:^|(?<=[{SEPARATORS}])) *"(?:[^"]|"")*"', "_", line)) is not None
        for line in lines[:100]
    )
    return dialect._replace(
        metadata_patterns=(preamble,) if has_metadata and not is_column_name else (),
        has_unquoted_lists=list_count >= max(1, len(lines[:100]) / 2),
    )


def mask_sample_lines(lines: Sequence[str], dialect: TextDialect) -> list[str]:
    """Return the lines that are rows, with each quoted field and list literal replaced by one character."""
    text, _ = erase_metadata_lines("\n".join(lines), dialect, None)
    text = re.sub(LIST_LITERAL_PATTERN, "_", text) if dialect.has_unquoted_lists else text
    text = re.sub(rf'(?<![^\s{SEPARATORS}:])"(?:\\"(?![\n{SEPARATORS}])|[^"]|"")*+"', "_", text)
    return [line for line in text.split("\n") if line.strip()]


def score_separators(
    lines: Sequence[str],
    dialect: TextDialect,
    format_name: str,
    header_names: Collection[str] = (),
    item_separator: str | None = None,
) -> list[Candidate]:
    """Score each separator on `lines`.

    In a table, one separator occurs equally often in every line. In baskets, one is far the most frequent.
    """
    lines = mask_sample_lines(lines, dialect)
    default_separator = _DEFAULT_SEPARATORS.get(format_name)
    line_counts = {one: Counter(line.count(one) for line in lines if one in line) for one in SEPARATORS}
    max_line_count = max(counts.total() for counts in line_counts.values())
    scores = {default_separator or ",": 0.3}
    for separator, counts in line_counts.items():
        if not counts:
            continue
        if len(header_names) > 1 and _has_header_names(lines, separator, header_names):
            score = 0.99
        elif max(counts.values()) >= 0.95 * len(lines):
            score = 0.96 if separator in lines[0] else 0.94
        elif 2 * counts.total() >= max_line_count:
            score = 0.92 if separator == default_separator or counts.total() >= len(lines) / 10 else 0.25
        else:
            score = 0.2
        scores[separator] = score + 0.005 * (separator == default_separator == "\t")
    if line_counts[","] and _has_only_decimal_commas(lines, line_counts):
        scores[","] = 0.2
    if item_separator in scores and item_separator != default_separator and len(scores) > 1:
        scores[item_separator] = min(scores[item_separator], 0.91)
    if not max_line_count and (default_separator or not any(" " in line.strip() for line in lines)):
        scores[default_separator or ","] = 0.9
    whitespace_score = _score_whitespace(
        lines, {one for one in SEPARATORS if line_counts[one]}, default_separator
    )
    scores[WHITESPACE_SEPARATOR] = max(whitespace_score, scores.get(WHITESPACE_SEPARATOR, 0))
    if key_separator := _find_key_separator(lines):
        scores[key_separator] = max(0.95, scores.get(key_separator, 0))
    names = {"\t": "tab", WHITESPACE_SEPARATOR: "space"}
    return [
        Candidate(score, f"the separator is {names.get(one, repr(one))}", {"separator": names.get(one, one)})
        for one, score in scores.items()
    ]


def _has_header_names(lines: Sequence[str], separator: str, names: Collection[str]) -> bool:
    return any(
        set(names) <= {field.strip() for field in line.casefold().split(separator)}
        for line in lines[: header_detection.MAX_TITLE_ROW_COUNT]
    )


def _has_only_decimal_commas(lines: Sequence[str], line_counts: dict[str, Counter[int]]) -> bool:
    """Return whether every line has a semicolon or a tab, and every comma is between two digits."""
    has_other_separator = any(line_counts[one].total() == len(lines) for one in ";\t")
    return has_other_separator and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines)


def _score_whitespace(
    lines: Sequence[str], used_separators: set[str], default_separator: str | None
) -> float:
    if not any(" " in line.strip() for line in lines):
        return 0
    baskets = [line.split() for line in lines]
    if used_separators <= {"\t"} and all(is_number(word) for basket in baskets for word in basket):
        return 0.98
    if used_separators or default_separator:
        return 0.28
    word_counts = Counter(word for basket in baskets for word in set(basket))
    recurring_count = sum(count for count in word_counts.values() if count > 1)
    return 0.92 if recurring_count >= word_counts.total() / 2 else 0.6


def _find_key_separator(lines: Sequence[str]) -> str | None:
    """Return the colon or space after a unique key that starts each line, as in `T1: tea, milk`."""
    for separator in ": ":
        matches = [
            re.fullmatch(rf"([A-Za-z_#-]*\d+){separator}[^{separator}]*", line.strip()) for line in lines
        ]
        if len({match[1] for match in matches if match}) == len(lines) >= 3:
            return separator
    return None


def _parse_orange_roles(
    all_lines: Sequence[str], rows: Sequence[SampleRow], dialect: TextDialect
) -> list[str]:
    """Return the role of each column if two lines of Orange's types and roles follow the header."""
    if dialect.separator != "\t" or len(rows) < 2 or rows[1].line_index + 1 >= len(all_lines):
        return []
    types = rows[1].fields
    roles = [role.strip() for role in all_lines[rows[1].line_index + 1].split("\t")]
    has_types = all(name in _ORANGE_TYPES or " " in name for name in types) and _ORANGE_TYPES & set(types)
    is_data = any(row.fields == types for row in rows[2:]) or not _ORANGE_TYPES.isdisjoint(rows[0].fields)
    has_roles = _ORANGE_ROLES.issuperset(roles) and len(roles) <= len(types) == len(rows[0].fields)
    return roles if has_types and has_roles and not is_data else []


def _find_header_row(
    head: TextSplit, rows: Sequence[SampleRow], header_names: Collection[str], options: InputOptions
) -> int:
    """Return the index of the row that has all `header_names`. Any other title is ambiguous."""
    if header_names:
        index, name_count = header_detection.find_row_with_names(rows, header_names)
        if (
            name_count == len(header_names)
            and len(rows[index].values) > 1
            and (options.item_col or options.items_col)
        ):
            return index
    else:
        index = header_detection.find_row_below_title(rows) or header_detection.find_row_below_preamble(rows)
    if not index or options.header:
        return 0
    line_index = rows[index].line_index
    raise AmbiguousInputError(
        head.format_line_problem(
            rows[0].line_index,
            f"{format_names(rows[0].values)} looks like a title above line {line_index + 1}.",
        ),
        [
            Candidate(0.8, "the first line is a title", {"skip_lines": line_index}),
            Candidate(0.2, "the first line is data", {"header": False}),
        ],
    )


def _has_header(
    head: TextSplit, rows: Sequence[SampleRow], options: InputOptions, named_cols: Collection[str]
) -> bool:
    problem = f"it is ambiguous whether {format_names(rows[0].values)} is a header, data or a title."
    candidates = header_detection.score_first_row(rows, options, has_positional_names=bool(named_cols))
    return bool(select_candidate(candidates, head.format_line_problem(rows[0].line_index, problem))["header"])


def _measure_rows(
    rows: Sequence[SampleRow], has_header: bool, options: InputOptions
) -> tuple[list[str], bool]:
    """Return the header, and whether `rows` are ragged."""
    width_counts = Counter(len(row.fields) for row in rows)
    if has_header:
        header = rows[0].fields
        longer_count = sum(any(row.fields[len(header) :]) for row in rows)
        return header, longer_count >= max(1 if len(header) == 1 else 2, len(rows) / 5)
    is_ragged = len(rows) - max(width_counts.values()) >= max(2, len(rows) / 50)
    if header_detection.requires_equal_rows(options):
        return [""] * width_counts.most_common(1)[0][0], is_ragged
    return [""] * min(max(width_counts), header_detection.MAX_NAMED_COLUMN_COUNT), is_ragged


def _is_all_text_quoted(lines: Sequence[str], dialect: TextDialect) -> bool:
    """Return whether text is quoted even where it need not be, and no other word than R's is unquoted."""
    if not re.search(r'"[\w. ]*[^\W\d][\w. ]*"', lines[0]):
        return False
    unquoted_text = "\n".join(mask_sample_lines(lines[:_SAMPLE_LINE_COUNT], dialect))
    return not re.search(r"[^\W\d_]", re.sub(r"\b(?:NA|NaN|Inf|TRUE|FALSE)\b|\de", "", unquoted_text))


def _find_padding_markers(rows: Sequence[SampleRow]) -> list[str]:
    """Return the missing-value markers that only fill the end of rows whose columns share their values."""
    values = {value for row in rows for value in row.fields}
    has_words = not any(is_number(value) or is_boolean_literal(value) for value in values - {"", "0"})
    markers = []
    for marker in filter(values.__contains__, MISSING_VALUE_MARKERS + _PADDING_SYMBOLS * has_words):
        tails = [row.values[row.values.index(marker) :] for row in rows if marker in row.fields]
        columns = [
            {row.values[index] for row in rows if len(row.values) > 2} - {marker} for index in (-1, -2)
        ]
        is_trailing = all(set(tail) == {marker} for tail in tails) and max(map(len, tails)) > 1
        if is_trailing and not columns[0].isdisjoint(columns[1] | {row.values[0] for row in rows}):
            markers.append(marker)
    return markers
