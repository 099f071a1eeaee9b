"""Tests on the sampled values and the column names of an input, for dialect and layout inference."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from armining.transactions.basket_fields import DEFAULT_ITEM_SEPARATOR, match_list_literals
from armining.transactions.layouts import FALSE_LITERALS, NUMBER_PATTERN, TRUE_LITERALS

SAMPLE_ROW_COUNT = 1000
LIKELY_LIST_SCORE = 0.7
MISSING_VALUE_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
TOTALS_LABEL_PATTERN = (
    r"(?i)^(?:(?:grand |sub-? ?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|totaal|totale)\s*:?$"
)
_NUMBER = re.compile(NUMBER_PATTERN, re.ASCII)
_FORMATTED_NUMBER = re.compile(
    r"[$€£¥]? ?[+\u2212-]?[$€£¥]?(\d{1,3}([,.'\u2019 \xa0\u202f]\d{3})+|\d+)([.,]\d+)?\s?[$€£¥]?"
)
_HALF_OPEN_INTERVAL = re.compile(r"\[[^,\[\]]+,[^,(]+\)|\([^,()]+,[^,\[]+\]")
_BOOLEAN_LITERALS = {*TRUE_LITERALS, *FALSE_LITERALS}
# An earlier separator is less likely to be part of an item.
_ITEM_SEPARATORS = ("|", ";", "\n", "\t", ",", " + ", "/", " ")
_WORD_SEPARATORS = (" + ", "/", " ")  # these also occur in the names of items
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T]\d\d?:\d\d.*)?")
_MIN_SUMMED_ROW_COUNT = 4
_MEAN_TOLERANCE = 0.051  # a mean may be rounded to one decimal place
_MIN_SAMPLE_ROW_COUNT = 20
_MAX_SAMPLE_FIELD_COUNT = 200_000


class ListEvidence(NamedTuple):
    score: float  # 1 for list literals, and 0 for values that are not lists
    item_separator: str = DEFAULT_ITEM_SEPARATOR


def compute_sample_row_count(column_count: int) -> int:
    """Return how many rows inference reads: fewer than `SAMPLE_ROW_COUNT` of a wide input."""
    return max(_MIN_SAMPLE_ROW_COUNT, min(SAMPLE_ROW_COUNT, _MAX_SAMPLE_FIELD_COUNT // max(1, column_count)))


def is_number(value: object) -> bool:
    return not isinstance(value, bool) and _NUMBER.match(str(value)) is not None


def is_formatted_number(value: str) -> bool:
    """Return whether `value` is a number, perhaps with a decimal comma, digit groups or a currency sign."""
    return is_number(value) or _FORMATTED_NUMBER.fullmatch(value) is not None


def is_boolean_literal(value: object) -> bool:
    text = str(value).casefold()
    return text in _BOOLEAN_LITERALS or (is_number(text) and float(text) in (0, 1))


def is_date(value: str) -> bool:
    """Return whether `value` is a numeric date, perhaps with a time."""
    return _DATE.fullmatch(value) is not None


def mask_digits(value: str) -> str:
    """Return `value` with each run of digits as `0`, so that keys such as `T9` and `T10` are equal."""
    return re.sub(r"\d+", "0", value)


def find_numbered_columns(names: Sequence[str]) -> list[str]:
    """Return the `names` that are one stem and a number, such as `Item 1`, if at least half of them are."""
    stems = {name: match[1].casefold() for name in names if (match := re.fullmatch(r"(\D*)\d+", name))}
    stem, name_count = (Counter(stems.values()).most_common(1) or [("", 0)])[0]
    return [name for name in stems if stems[name] == stem] if name_count >= max(2, len(names) / 2) else []


def count_true_values(values: Iterable[str | None]) -> int:
    """Return how many of `values` a one-hot column reads as true."""
    return sum(
        count
        for value, count in Counter(filter(None, values)).items()
        if value.casefold() in TRUE_LITERALS or (is_number(value) and float(value) > 0)
    )


def ends_with_totals(rows: Sequence[Sequence[str | None]]) -> bool:
    """Return whether the last of `rows` is a label and numbers, or the sums or means of boolean columns."""
    if len(rows) < 2:
        return False
    *body, last_row = rows
    label, *others = [value for value in last_row if value] or [""]
    if not all(map(is_formatted_number, others)):
        return False
    if re.match(TOTALS_LABEL_PATTERN, label):
        return bool(others)
    if len(body) < _MIN_SUMMED_ROW_COUNT or any(len(row) != len(last_row) for row in body):
        return False
    totals = [
        (float(total or 0) if is_number(total or 0) else -1, count_true_values(column))
        for total, column in zip(last_row, zip(*body, strict=True), strict=True)
        if all(is_boolean_literal(value or "") for value in column)
    ]
    if 2 * sum(0 < mean < 1 for mean, _ in totals) > len(last_row):
        return all(abs(mean - count / len(body)) <= _MEAN_TOLERANCE for mean, count in totals)
    return 2 * len(totals) > len(last_row) and all(a == b for a, b in totals) and max(totals)[0] > 1


def drop_totals_row(
    columns: Mapping[str, Sequence[str | None]],
) -> dict[str, Sequence[str | None]]:
    """Return the sampled text `columns` without their last row, if it contains totals."""
    row_stop = -1 if ends_with_totals(list(zip(*columns.values(), strict=True))) else None
    return {name: values[:row_stop] for name, values in columns.items()}


def score_list_values(values: Collection[str]) -> ListEvidence:
    """Return how strongly the distinct strings `values` resemble whole baskets, and their separator."""
    values = [value.strip() for value in islice(values, SAMPLE_ROW_COUNT) if value.strip()]
    if all(map(is_formatted_number, values)) or any(map(_HALF_OPEN_INTERVAL.fullmatch, values)):
        return ListEvidence(0)
    if all(map(is_date, values)):
        return ListEvidence(0)
    literals = pa.array(values).filter(match_list_literals(pa.array(values))).to_pylist()
    if len(literals) >= 0.9 * len(values) and any(re.search(r"""[,'"]|\d \d""", one) for one in literals):
        return ListEvidence(1)
    evidence = [
        ListEvidence(_score_separator(values, separator), separator) for separator in _ITEM_SEPARATORS
    ]
    return max(evidence, key=lambda one: one.score)


def _score_separator(values: Sequence[str], separator: str) -> float:
    """Baskets differ in length and share their items. Product names do so too, if split at spaces."""
    baskets = [[item.strip() for item in value.split(separator) if item.strip()] for value in values]
    if sum(len(basket) > 1 for basket in baskets) < max(1, len(baskets) / 5):
        return 0
    item_counts = Counter(item for basket in baskets for item in set(basket))
    shares_items = sum(count for count in item_counts.values() if count > 1) >= item_counts.total() / 2
    has_varied_lengths = len(set(map(len, baskets))) > 1
    if separator not in _WORD_SEPARATORS:
        return 0.5 + 0.25 * shares_items + 0.2 * has_varied_lengths
    if not (shares_items and has_varied_lengths):
        return 0
    is_numeric = all(map(is_number, item_counts))
    return LIKELY_LIST_SCORE if is_numeric or len(item_counts) < len(baskets) else 0.3
