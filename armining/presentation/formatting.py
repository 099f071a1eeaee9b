"""Formatting of numbers, column names and user text, shared by all views of a result."""

import math
import re
from collections.abc import Mapping

# Control characters, lone surrogates, the two non-characters that XML forbids, and bidirectional overrides.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FRACTION_SUFFIXES = ("support", "confidence")

# Displayed in reports and workbooks.
MEASURE_DEFINITIONS = {
    "A rule": "says that baskets with all of its antecedent tend to contain its consequent too.",
    "Support": "is the fraction of baskets that contain all of a rule's items.",
    "Confidence": "is the fraction of baskets with the antecedent that also contain the consequent.",
    "Lift": "is the confidence divided by the support of the consequent. "
    "At 1, the two sides are independent.",
}
ADDITIONAL_MEASURE_DEFINITIONS = {
    "Leverage": "is the support minus the support expected if the two sides were independent.",
    "Conviction": "is how many times as often the rule would fail if the two sides were independent.",
}


def escape_control_characters(text: str) -> str:
    r"""Return `text` with control characters escaped, so that a terminal or a document displays them.

    >>> print(escape_control_characters("\x1b[31mred"))
    \x1b[31mred
    """
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, pluralized.

    >>> format_count(1, "rule"), format_count(5829, "rule")
    ('1 rule', '5,829 rules')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_counts(counts: Mapping[str, int]) -> str:
    """Return `counts` as `name: count` pairs on one line."""
    return "; ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items())


def format_heading(column: str) -> str:
    return column.replace("support_count", "count").replace("_", " ")


def is_fraction_measure(column: str) -> bool:
    return column.endswith(_FRACTION_SUFFIXES) and not column.startswith(("all_", "holdout_all_"))


def format_measure(column: str, value: float | None) -> str:
    """Return `value` rounded for display, in the format of the measure `column`.

    >>> format_measure("support", 0.00529), format_measure("lift", 3.6906), format_measure("lift", math.inf)
    ('0.529%', '3.69', '∞')
    """
    if value is None or math.isnan(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if is_fraction_measure(column):
        return f"{value:.1%}" if value >= 0.1 else f"{100 * value:#.3g}%"
    return f"{value:,.2f}" if abs(value) >= 1 or value == 0 else f"{value:#.3g}"
