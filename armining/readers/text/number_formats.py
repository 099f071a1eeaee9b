"""Numbers in text with a decimal comma, digit groups or a currency sign."""

import re
from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

_GROUPED_INTEGER = r"[1-9]\d{0,2}(?:[%s]\d{3})+"
_SPACES = "'\u2019 \u00a0\u202f"
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,200 and 1.200 have two values each
_CURRENCY = "^[$€£¥] ?|[ \u00a0\u202f]?[$€£¥]$"
_PATTERNS = {
    decimal_mark: rf"^[+-]?(?:{_GROUPED_INTEGER % (group_mark + _SPACES)}|\d+)(?:[{decimal_mark}]\d+)?$"
    for decimal_mark, group_mark in (".,", ",.")
}


def detect_decimal_mark(name: str, sample: Mapping[str, Collection[str]], separator: str) -> str | None:
    """Return the decimal mark of the column `name`, or None if the values in `sample` have no evidence.

    The column's own values decide first, then those of the other numeric columns, then the separator.
    """
    if own_marks := _find_decimal_marks(sample[name]):
        return own_marks.pop() if len(own_marks) == 1 else None
    # A writer that keeps the trailing zeros of 1,200 would not write an integer with no decimals.
    if any(map(str.isdecimal, sample[name])) and any(
        re.fullmatch(r"\d{1,3},\d\d0", one) for one in sample[name]
    ):
        return "."
    numeric_columns = (values for values in sample.values() if all(map(_match_marks, values)))
    if len(marks := _find_decimal_marks(value for values in numeric_columns for value in values)) == 1:
        return marks.pop()
    return "." if separator == "," else None


def find_ambiguous_number(values: Iterable[str]) -> str | None:
    """Return one of `values` that cannot be parsed unless the decimal mark is known."""
    return next((value for value in values if "," in value and re.match(_AMBIGUOUS, value)), None)


def _match_marks(value: str) -> set[str]:
    """Return the decimal marks under which `value` is a number."""
    value = re.sub(_CURRENCY, "", value.strip("()-"))
    return {mark for mark, pattern in _PATTERNS.items() if re.match(pattern, value)}


def _find_decimal_marks(values: Iterable[str]) -> set[str]:
    return {marks.pop() for marks in map(_match_marks, values) if len(marks) == 1}


def normalize_numbers(values: pa.Array, decimal_mark: str | None) -> pa.Array:
    """Rewrite the formatted numbers among `values` with a decimal point and no digit groups.

    `decimal_mark` decides only the values that have two readings. Other text is returned unchanged.

    >>> normalize_numbers(pa.array(["2,55", "1,200", "1.234,5 €", "1e3", "a,b"]), ".").to_pylist()
    ['2.55', '1200', '1234.5', '1e3', 'a,b']
    """
    if decimal_mark != "," and not pc.match_substring_regex(values, r"[^\d.+-]|\..*\.|-$").true_count:
        return values
    numbers = pc.replace_substring(pc.utf8_normalize(values, "NFKD"), "\u2212", "-")
    numbers = pc.replace_substring_regex(numbers, r"^(?:\((.+)\)|(.+)-)$", r"-\1\2")  # accounting negatives
    numbers = pc.replace_substring_regex(numbers, r"^([+-])[$€£¥]", r"\1")
    numbers = pc.replace_substring_regex(numbers, _CURRENCY, "")
    has_point, has_comma = (pc.match_substring_regex(numbers, _PATTERNS[mark]) for mark in ".,")
    if decimal_mark == ",":
        has_point = pc.and_not(has_point, has_comma)
    elif decimal_mark is None:
        is_undecided = pc.and_(
            pc.match_substring_regex(numbers, _AMBIGUOUS), pc.match_substring(numbers, ",")
        )
        has_point, has_comma = pc.and_not(has_point, is_undecided), pc.and_not(has_comma, is_undecided)
    with_point = pc.replace_substring_regex(numbers, f"[,{_SPACES}]", "")
    with_comma = pc.replace_substring(pc.replace_substring_regex(numbers, f"[.{_SPACES}]", ""), ",", ".")
    return pc.if_else(has_point, with_point, pc.if_else(has_comma, with_comma, values))
