"""The options of sequence mining. Those that it shares with `mine` are declared there."""

import re
from collections.abc import Iterator
from datetime import timedelta
from fractions import Fraction
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from armining.options.declarations import EngineOptions, InputOptions, Options, OutputOptions
from armining.options.field_types import NameList, PositiveCount, coerce_to_list
from armining.options.validation import BaseOptions

DURATION_OPTIONS = ("min_gap", "max_gap", "max_span")
FILE_OPTIONS = (
    *("format", "separator", "header", "skip_lines", "encoding", "null_values"),
    *("sheet", "multiline", "broken_rows"),
)
_HISTORY_OPTIONS = frozenset(
    {*EngineOptions.model_fields, *FILE_OPTIONS, "item_col", "items_col", "where", "exclude_items"}
    | {"group_col", "min_baskets"}
)
_MINING_OPTIONS = frozenset(
    {*_HISTORY_OPTIONS, *OutputOptions.model_fields, "label_col", "labels", "min_support", "min_count"}
    | {"max_length", "partitions", "max_itemsets", "min_group_baskets", "rules", "min_confidence"}
    | {"min_lift", "max_lift", "max_consequent", "max_rules", "on_group_budget"}
)
_MICROSECONDS_BY_UNIT = {
    **dict.fromkeys(["w", "week", "weeks"], 604_800_000_000),
    **dict.fromkeys(["d", "day", "days"], 86_400_000_000),
    **dict.fromkeys(["h", "hour", "hours"], 3_600_000_000),
    **dict.fromkeys(["min", "minute", "minutes"], 60_000_000),
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1_000_000),
    "ms": 1000,
    "us": 1,
}
_DURATION_TERM = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"
_NUMBER = r"\d+(\.\d*)?(e[+-]?\d{1,2})?"


def parse_duration(duration: float | str) -> Fraction:
    """Return the value of a number, or the microseconds of a text with units.

    >>> parse_duration("1h 30min") == 5_400_000_000
    True
    """
    if not isinstance(duration, str):
        return Fraction(str(duration))
    terms = re.findall(_DURATION_TERM, duration)
    return sum((Fraction(number) * _MICROSECONDS_BY_UNIT[unit] for number, unit in terms), Fraction())


def _normalize_duration(value: Any) -> Any:
    """Return `value` as a number, or as text with units, which a manifest can store."""
    if str(getattr(value, "dtype", "")).startswith("timedelta64"):
        value = value.astype("timedelta64[us]")
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, timedelta) and value >= timedelta(0):
        total = value // timedelta(microseconds=1)
        unit = next(unit for unit in ("d", "h", "min", "s", "us") if total % _MICROSECONDS_BY_UNIT[unit] == 0)
        return f"{total // _MICROSECONDS_BY_UNIT[unit]}{unit}"
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return int(text) if text.isdigit() else float(text)
    has_known_units = all(unit in _MICROSECONDS_BY_UNIT for _, unit in re.findall(_DURATION_TERM, text))
    if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_TERM})+", text) and has_known_units:
        return text
    raise ValueError(
        "give a non-negative number, a timedelta, or text such as 14d, in the units w, d, h, min, s, ms or us"
    )


Duration = Annotated[str | int | float, BeforeValidator(_normalize_duration)]


class SequenceColumnOptions(BaseOptions):
    """Sequences"""

    sequence_col: NameList | str | None = Field(
        default=None, description="The key of a sequence, such as the customer: one column or several."
    )
    time_col: str | None = Field(
        default=None, description="The time of a row: a number, a date, a timestamp, or the text of one."
    )
    time_format: Annotated[str, Field(pattern="%")] | None = Field(
        default=None,
        description="The `strptime` format of times in text, such as `%d/%m/%Y %H:%M`. By default, detected.",
    )

    @property
    def sequence_cols(self) -> list[str]:
        return [] if self.sequence_col is None else coerce_to_list(self.sequence_col)


class SequenceConstraintOptions(BaseOptions):
    """Sequences"""

    max_events: PositiveCount | None = Field(
        default=None, description="The maximum number of events in a pattern."
    )
    min_gap: Duration | None = Field(
        default=None,
        description="The minimum time between consecutive matched events: a number, or for dates and "
        "timestamps a duration such as 14d or 30min.",
    )
    max_gap: Duration | None = Field(
        default=None, description="The maximum time between consecutive matched events."
    )
    max_span: Duration | None = Field(
        default=None, description="The maximum time from the first matched event to the last."
    )

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        durations = {name: value for name in DURATION_OPTIONS if (value := getattr(self, name)) is not None}
        if len({isinstance(value, str) for value in durations.values()}) > 1:
            listing = ", ".join(f"{name}={value!r}" for name, value in durations.items())
            yield f"{listing}: give numbers for a numeric time, or units for dates and timestamps, not both."
        elif self.min_gap is not None:
            for name in ("max_gap", "max_span"):
                if name in durations and parse_duration(self.min_gap) > parse_duration(durations[name]):
                    yield (
                        f"min_gap={self.min_gap!r} is above {name}={durations[name]!r}: "
                        "no two events can satisfy both."
                    )


class HistoryOptions(SequenceColumnOptions, InputOptions):
    """The options that convert an input to sequences."""

    # The options of `mine` that apply to sequences. The others must keep their defaults.
    shared_options: ClassVar[frozenset[str]] = _HISTORY_OPTIONS

    @classmethod
    def accepts_option(cls, name: str) -> bool:
        return name not in Options.model_fields or name in cls.shared_options

    def iter_conflicts(self) -> Iterator[str]:
        unsupported = [
            name
            for name, field in type(self).model_fields.items()
            if not self.accepts_option(name) and field.default != _summarize_value(getattr(self, name))
        ]
        for name in unsupported:
            hint = " The key of a sequence is sequence_col." if name == "basket_col" else ""
            yield f"{name} does not apply to sequences: omit it.{hint}"
        if not unsupported:
            yield from super().iter_conflicts()


class SequenceOptions(HistoryOptions, SequenceConstraintOptions, Options):
    """All options of a sequence mining run."""

    shared_options: ClassVar[frozenset[str]] = _MINING_OPTIONS

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        if (self.sequence_col is None) != (self.time_col is None) or self.sequence_col == []:
            yield "sequence_col and time_col together define the events of a sequence: give both."
        if (self.group_col or "").casefold() in ("sequence", "sequence_labels"):
            yield f"group_col={self.group_col!r} is also a column of the output: rename it in the input."


def _summarize_value(value: Any) -> Any:
    """Return a scalar `value` itself, and otherwise its type: a table has no Boolean comparison."""
    return value if value is None or isinstance(value, str | int | float) else type(value)
