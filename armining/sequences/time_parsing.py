"""Times in text: detecting their format, and parsing them."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from armining.errors import InputError, OptionError
from armining.execution.dataset import Dataset
from armining.execution.tasks import TaskContext
from armining.transactions import arrays
from armining.transactions.layouts import NUMBER_PATTERN

_DOUBLE, _INTEGER, _ISO, _ALL_NULL = "decimal numbers", "integers", "ISO8601", "nulls"
_NULL_TEXTS = pa.array(["", "na", "n/a", "nan", "nat", "none", "null"])
_MAX_EXACT_DOUBLE = 2**53


class _FormatEvidence(NamedTuple):
    """The formats that parse all of some texts, in order of preference."""

    formats: list[str]
    example: str  # the text that excluded the last format, or else the first text


def get_parsed_type(time_format: str) -> pa.DataType:
    """Return the type of `parse_times` for `time_format`."""
    types = {_DOUBLE: pa.float64(), _INTEGER: pa.int64(), _ALL_NULL: pa.null()}
    return types.get(time_format, pa.timestamp("us"))


def detect_time_format(sample: pa.Array, batches: Dataset[pa.RecordBatch], time_col: str) -> str:
    """Return the format of the texts in `time_col`. `batches` is read only if `sample` is inconclusive."""
    evidence = _collect_evidence(sample, None)
    if evidence is None or not evidence.formats or _is_ambiguous(evidence.formats):
        parts = batches.map_partitions(partial(_scan_batches, time_col)).collect_records()
        if not parts:
            return _ALL_NULL
        formats = [name for name in parts[0].formats if all(name in part.formats for part in parts)]
        evidence = _FormatEvidence(formats, min(parts, key=lambda part: len(part.formats)).example)
    if not evidence.formats:
        raise InputError(
            f"time_col={time_col!r} has the value {evidence.example[:60]!r}, and no single format was found "
            "for the column. Set time_format, such as '%d/%m/%y %H:%M', or exclude such rows with where."
        )
    if _is_ambiguous(evidence.formats):
        choices = " or ".join(
            f"time_format={name!r} if the {'day' if '%m' in name.partition('%d')[2] else 'month'} is first"
            for name in sorted(evidence.formats)
        )
        raise InputError(
            f"time_col={time_col!r} has values such as {evidence.example!r}, in which the order of day and "
            f"month is ambiguous. Set {choices}."
        )
    return evidence.formats[0]


def parse_times(column: pa.Array, time_format: str, time_col: str) -> pa.Array:
    """Return the texts in `column` as `get_parsed_type(time_format)`. An offset converts a time to UTC."""
    texts, codes = arrays.factorize_values(column.cast(pa.string()))
    texts = _normalize_texts(texts)
    times = _parse_or_null(texts, time_format)
    if times.null_count > texts.null_count:
        text = texts.filter(times.is_null()).drop_null()[0].as_py()
        raise InputError(
            f"time_col={time_col!r} has the value {text[:60]!r}, which does not match the format of the "
            f"column, {time_format}. Correct it, set time_format, or exclude such rows with where."
        )
    return times.take(codes)


def can_parse_times(column: pa.ChunkedArray, time_format: str) -> bool:
    """Return whether `time_format` parses every time in `column`."""
    texts = _normalize_texts(arrays.combine_chunks(column).cast(pa.string()))
    return bool(_parse_or_null(texts, time_format).null_count == texts.null_count)


def validate_time_format(time_format: str) -> None:
    """Raise OptionError if `time_format` has an invalid directive."""
    try:
        _parse_or_null(pa.array(["0"]), time_format)
    except (ValueError, re.PatternError) as error:
        raise OptionError(
            f"time_format={time_format!r}: {error}. Give a format such as '%d/%m/%Y'."
        ) from None


def _is_ambiguous(formats: list[str]) -> bool:
    return len(formats) > 1 and "%" in formats[0]


def _normalize_texts(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _NULL_TEXTS), None, texts)


def _parse_or_null(texts: pa.Array, time_format: str) -> pa.Array:
    if time_format == _ALL_NULL:
        return pa.nulls(len(texts))
    if time_format == _INTEGER:
        is_valid = pc.match_substring_regex(texts, r"^-?([1-8]\d{18}|\d{1,18})$")
        return pc.if_else(is_valid, texts, None).cast(pa.int64())
    if time_format == _DOUBLE:
        doubles = pc.if_else(pc.match_substring_regex(texts, NUMBER_PATTERN), texts, None).cast(pa.float64())
        return pc.if_else(pc.less(pc.abs(doubles), float(_MAX_EXACT_DOUBLE)), doubles, None)
    texts = pc.if_else(pc.match_substring_regex(texts, r"\d"), texts, None)  # pandas accepts "now"
    times = pd.to_datetime(texts.to_pandas(), format=time_format, utc=True, errors="coerce")
    return arrays.combine_chunks(pa.array(times.dt.tz_localize(None).dt.as_unit("us"), pa.timestamp("us")))


def _list_formats(text: str) -> list[str]:
    """Return the formats that a column with `text` may have."""
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(text)
    if guess is None:
        return [_DOUBLE, _INTEGER, _ISO]
    swapped = "%m".join(part.replace("%m", "%d") for part in guess.split("%d"))
    has_two_orders = "%d" in guess and "%m" in guess and not guess.startswith("%Y")
    return [_DOUBLE, _INTEGER, _ISO, guess, *([swapped] if has_two_orders else [])]


def _collect_evidence(column: pa.Array, previous: _FormatEvidence | None) -> _FormatEvidence | None:
    """Return the formats of `previous` that also parse `column`; None if neither has a time."""
    texts = _normalize_texts(arrays.factorize_values(column.cast(pa.string()))[0]).drop_null()
    if not len(texts):
        return previous
    candidates, example = previous or (_list_formats(texts[0].as_py()), texts[0].as_py())
    formats, invalid_rows = [], []
    for name in candidates:
        if (row := pc.index(_parse_or_null(texts, name).is_null(), True).as_py()) < 0:
            formats.append(name)
        invalid_rows.append(row)
    if candidates and not formats:
        example = texts[max(invalid_rows)].as_py()
    return _FormatEvidence(formats, example)


def _scan_batches(time_col: str, _: TaskContext, batches: Iterator[pa.RecordBatch]) -> list[_FormatEvidence]:
    evidence = None
    for batch in batches:
        evidence = _collect_evidence(batch[time_col], evidence)
    return [] if evidence is None else [evidence]
