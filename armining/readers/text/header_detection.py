"""Scores for the first rows of a text file: a title, a header or data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from armining.options.declarations import InputOptions
from armining.readers.ambiguity import Candidate
from armining.readers.value_patterns import (
    LIKELY_LIST_SCORE,
    MISSING_VALUE_MARKERS,
    find_numbered_columns,
    is_boolean_literal,
    is_formatted_number,
    is_number,
    mask_digits,
    score_list_values,
)

MAX_NAMED_COLUMN_COUNT = 1000  # later fields of a basket line are read, but have no column name
MAX_TITLE_ROW_COUNT = 30
_MAX_SCORED_COLUMN_COUNT = 20
_MIN_ROW_COUNT_FOR_UNITS = 10
_MAX_UNIT_LENGTH = 12
_TYPICAL_NAME = re.compile(
    r"(item|product|basket|transaction|order)(\(s\)|s)?([ _]?(id|name|list))?|t?id", re.I
)


class SampleRow(NamedTuple):
    line_index: int
    fields: list[str]

    @property
    def values(self) -> list[str]:
        """The fields that are not empty."""
        return [field for field in self.fields if field]


def list_named_columns(options: InputOptions) -> list[str]:
    """Return the column names that `options` expect in the input."""
    names = [*options.basket_cols, options.item_col, options.items_col, options.group_col, options.label_col]
    names += [*(options.columns or ()), *(options.ignore_cols or ())]
    names += [options.weight_col, options.customer_col, *(options.attribute_cols or ())]
    return list(filter(None, names))


def is_positional_name(name: str) -> bool:
    return re.fullmatch(r"_c\d+", name) is not None


def is_typical_name(name: str) -> bool:
    """Return whether `name` is a usual column name of basket data, such as `Items` or `order_id`."""
    return _TYPICAL_NAME.fullmatch(name) is not None


def has_numbered_item_names(names: Sequence[str]) -> bool:
    return any(is_typical_name(name.rstrip("0123456789 _")) for name in find_numbered_columns(names))


def requires_equal_rows(options: InputOptions) -> bool:
    """Return whether `options` select a layout whose rows all have one length."""
    return options.layout in ("long", "one-hot", "table") or bool(options.basket_cols or options.item_col)


def find_row_with_names(rows: Sequence[SampleRow], names: Collection[str]) -> tuple[int, int]:
    """Return the index of the first row with the most of the case-folded `names`, and their count."""
    counts = [len(set(names) & set(map(str.casefold, row.fields))) for row in rows[:MAX_TITLE_ROW_COUNT]]
    return counts.index(max(counts)), max(counts)


def find_row_below_title(rows: Sequence[SampleRow]) -> int:
    """Return the index of a table's header if much emptier rows precede it, and otherwise 0."""
    lower_rows = rows[min(MAX_TITLE_ROW_COUNT, len(rows) // 2) :]
    width, row_count = Counter(len(row.fields) for row in lower_rows).most_common(1)[0]
    if width < 2 or row_count < 0.95 * len(lower_rows):
        return 0
    upper_rows = enumerate(rows[:MAX_TITLE_ROW_COUNT])
    index = next((index for index, row in upper_rows if len(row.values) > max(1, width / 2)), 0)
    body_values, names = _collect_values(rows[index + 1 :]), rows[index].values
    is_distinct = body_values.isdisjoint(_collect_values(rows[:index]))
    is_distinct &= 4 * len(body_values.intersection(names)) <= len(names)
    return index if is_distinct and body_values and not all(map(is_number, names)) else 0


def find_row_below_preamble(rows: Sequence[SampleRow]) -> int:
    """Return the index of the row after the only blank lines, if only a few captions precede it."""
    gaps = [index for index in range(1, len(rows)) if rows[index].line_index > rows[index - 1].line_index + 1]
    if len(gaps) != 1 or gaps[0] > min(MAX_TITLE_ROW_COUNT, len(rows) // 4):
        return 0
    preamble, body = rows[: gaps[0]], rows[gaps[0] :]
    has_captions = all(
        row.values[0].endswith(":") or (len(row.values) == 1 and not is_number(row.values[0]))
        for row in preamble
    )
    is_distinct = _collect_values(preamble).isdisjoint(_collect_values(body))
    return gaps[0] if has_captions and is_distinct and any(len(row.values) > 1 for row in body) else 0


def has_units_row(rows: Sequence[SampleRow]) -> bool:
    """Return whether the row below the header has only short texts, all of them above numeric columns."""
    if len(rows) < _MIN_ROW_COUNT_FOR_UNITS or len(rows[1].fields) < 2:
        return False
    return all(
        len(field) <= _MAX_UNIT_LENGTH
        and not re.search(r"[\d\n]", field)
        and not (is_boolean_literal(field) or field in MISSING_VALUE_MARKERS)
        and set(map(is_formatted_number, _get_column(rows[2:], index))) == {True}
        for index, field in enumerate(rows[1].fields)
        if field
    )


def score_first_row(
    rows: Sequence[SampleRow], options: InputOptions, has_positional_names: bool
) -> list[Candidate]:
    """Return the candidates for the first of `rows`. `has_positional_names`: options name `_c0` or such."""
    first_row = rows[0]
    if options.layout in (None, "baskets") and _has_names_as_values(rows):
        # With a header, a basket of all items would be dropped as a repeated header.
        as_data = {"header": False, "layout": "baskets"}
        return [
            Candidate(
                0.8, "the first line lists the items", as_data | {"skip_lines": first_row.line_index + 1}
            ),
            Candidate(0.2, "the first line is a basket", as_data),
        ]
    if differs_from_body(first_row, [row for row in rows[1:] if row.fields != first_row.fields]):
        score = 1.0
    elif options.layout == "one-hot":
        score = float(not all(map(is_boolean_literal, first_row.fields)))
    elif has_positional_names and first_row.fields[0]:
        score = 0
    elif requires_equal_rows(options):
        score = _score_table_header(first_row, rows[1:])
    else:
        score = _score_basket_header(first_row, rows[1:], is_layout_set=options.layout == "baskets")
    is_title = len(first_row.values) == 1 and not is_typical_name(first_row.values[0])
    title_score = 0 if score in (0, 1) else 0.75 if is_title and score >= 0.5 else 0.1
    return [
        Candidate(score, "the first line is a header", {"header": True}),
        Candidate(1 - score, "the first line is data", {"header": False}),
        Candidate(title_score, "the first line is a title", {"skip_lines": first_row.line_index + 1}),
    ]


def differs_from_body(first_row: SampleRow, body: Sequence[SampleRow]) -> bool:
    """Return whether the values of `first_row` are of another type than those of `body`."""
    names, body_values = first_row.values, _collect_values(body)
    equal_length_count = sum(len(row.fields) == len(first_row.fields) for row in body)
    is_rectangular = equal_length_count == len(body)
    is_first_boolean = (all if is_rectangular else any)(map(is_boolean_literal, names))
    if body_values and all(map(is_boolean_literal, body_values)) and not is_first_boolean:
        return True
    if is_rectangular and _is_range_header(first_row) and (not first_row.fields[0] or _is_text(body_values)):
        return True
    if not body_values:
        return not first_row.fields[0] or has_numbered_item_names(names)
    if not body_values.isdisjoint(names):
        return False
    if (numbered_names := find_numbered_columns(names)) and (stem := numbered_names[0].rstrip("0123456789")):
        return not any(re.fullmatch(rf"{re.escape(stem)}\d+", value) for value in body_values)
    if len(names) > 1 and all(map(is_typical_name, names)):
        return True
    return equal_length_count >= len(body) / 2 and any(
        not is_formatted_number(name)
        and len(values := _get_column(body, index)) >= max(2, len(body) / 2)
        and all(map(is_formatted_number, values))
        for index, name in enumerate(first_row.fields[:MAX_NAMED_COLUMN_COUNT])
    )


def _has_names_as_values(rows: Sequence[SampleRow]) -> bool:
    """Return whether each field is empty or equals the first row's, and some row starts with an empty one."""
    names, body = rows[0].fields, rows[1:]
    return (
        all(names)
        and len(set(names)) == len(names)
        and not any(map(is_boolean_literal, names))
        and all(len(row.fields) == len(names) for row in body)
        and all(field in ("", name) for row in body for field, name in zip(row.fields, names, strict=True))
        and any(not row.fields[0] for row in body)
    )


def _collect_values(rows: Iterable[SampleRow]) -> set[str]:
    return {value for row in rows for value in row.values}


def _get_column(rows: Iterable[SampleRow], index: int) -> list[str]:
    return [row.fields[index] for row in rows if index < len(row.fields) and row.fields[index]]


def _is_range_header(row: SampleRow) -> bool:
    """Return whether `row` is pandas' default header: 0, 1, 2, perhaps after an index column."""
    fields = row.fields if row.fields[0] else row.fields[1:]
    return len(fields) > 1 and all(field == str(index) for index, field in enumerate(fields))


def _is_text(values: Collection[str]) -> bool:
    return bool(values) and not any(map(is_number, values))


def _score_table_header(first_row: SampleRow, body: Sequence[SampleRow]) -> float:
    if all(map(is_number, first_row.values)) and _is_text(_collect_values(body)):
        return 0.6
    data_field_count = sum(
        is_number(field)
        or field in _get_column(body, index)
        or _has_key_shape(field, _get_column(body, index))
        for index, field in enumerate(first_row.fields)
        if field
    )
    if any(map(is_typical_name, first_row.fields)) or not data_field_count:
        return 1
    return 0 if 2 * data_field_count >= len(first_row.values) else 0.6


def _has_key_shape(field: str, column: Sequence[str]) -> bool:
    """Return whether `field` and all values of `column` differ only in their digits, as `T1` and `T2` do."""
    return any(map(str.isdigit, field)) and set(map(mask_digits, column)) == {mask_digits(field)}


def _score_basket_header(first_row: SampleRow, body: Sequence[SampleRow], *, is_layout_set: bool) -> float:
    row_counts = Counter(value for row in body for value in set(row.values))
    has_typical_name = any(map(is_typical_name, first_row.fields))
    if all(map(is_number, first_row.values)):
        is_padded = any(len(row.fields) == len(first_row.fields) and not row.fields[-1] for row in body)
        is_ambiguous = (is_padded and _is_range_header(first_row)) or (len(body) > 9 and _is_text(row_counts))
        return 0.6 if is_ambiguous else 0
    if any(value in row_counts for value in first_row.values):
        return 0
    for index, field in enumerate(first_row.fields[:_MAX_SCORED_COLUMN_COUNT]):
        column = _get_column(body, index)
        if _has_key_shape(field, column):
            return 0
        if (evidence := score_list_values(set(column))).score >= LIKELY_LIST_SCORE:
            separator = evidence.item_separator
            items = {item.strip() for value in column for item in value.split(separator)}
            if is_typical_name(field) or (evidence.score == 1 and field[:1].isalpha()):
                return 1
            if field in items or evidence.score == 1 or (separator != " " and separator in field):
                return 0
            if not items.isdisjoint(field.split()):
                return 0
    if row_counts and all(map(is_number, row_counts)):
        return 0.7
    is_full = sum(len(row.values) == len(first_row.fields) for row in body) >= 0.9 * len(body)
    if not is_layout_set and body and is_full and len(first_row.fields) > 1:
        return 1
    if has_typical_name:
        return 0.8
    # No value of the first row recurs, which is evidence only if the values of most other rows do.
    recurring_row_count = sum(any(row_counts[value] > 1 for value in row.values) for row in body)
    if recurring_row_count < max(2, 0.6 * len(body)) and not _has_list_column(body):
        return 0
    is_widest = len(first_row.fields) >= max(len(row.fields) for row in body)
    return 0.55 if is_widest or len(first_row.values) == 1 else 0.45


def _has_list_column(rows: Sequence[SampleRow]) -> bool:
    return score_list_values(set(_get_column(rows, 0))).score >= LIKELY_LIST_SCORE
