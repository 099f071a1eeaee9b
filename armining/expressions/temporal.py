"""Dates and timestamps: parsing, calendar arithmetic, and the machine's time zone."""

import time
from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.data_types import DATE, TIMESTAMP, TIMESTAMP_NTZ
from armining.expressions.nodes import (
    EvaluationError,
    Int64Array,
    UnsupportedConstructError,
    nullify_unless,
    to_integers,
    to_mask,
)

SECOND = 1_000_000  # in microseconds, the unit of timestamps
DAY = 86_400 * SECOND
_MAX_TIMESTAMP_DAYS = 106_000_000  # about the range of int64 microseconds
_DATE = (
    r"^(?P<year>[+-]?[0-9]{4,7})(?:-(?P<month>[0-9]{1,2})(?:-(?P<day>[0-9]{1,2})(?P<time>[ T](?s:.*))?)?)?$"
)
_TIME = (
    r"^(?:[ T](?P<hour>[0-9]{1,2})(?::(?P<minute>[0-9]{1,2})(?::(?P<second>[0-9]{1,2})"
    r"(?:\.(?P<fraction>[0-9]*))?"
    r" ?(?P<zone>Z|UTC|(?P<sign>[+-])(?P<zone_hour>0[0-9]|1[0-7])(?::?(?P<zone_minute>[0-5][0-9]))?)?)?)?)?$"
)
# Spark may accept these: a time with no date, another form of time zone, or a year beyond 9999.
_UNSUPPORTED_TIMESTAMP = r"^T[0-9]|^[0-9]{1,2}:|:[0-9]{1,2}:[0-9]{1,2}[^0-9]|^[+-]?[0-9]{5,6}-"


def parse_dates(text: pa.Array) -> pa.Array:
    """Parse `text` as Spark's cast does. The result is null where it is invalid."""
    days, is_valid, _ = _parse_date_prefix(text)
    return pa.array(days.astype(np.int32), DATE, mask=~is_valid | (days != days.astype(np.int32)))


def parse_timestamps(text: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Parse `text` as Spark's cast does. The result is null where it is invalid."""
    days, is_valid, time_text = _parse_date_prefix(text)
    fields = pc.extract_regex(time_text, _TIME)
    is_unparsed = pc.and_(fields.is_null(), pc.match_substring_regex(text, _UNSUPPORTED_TIMESTAMP))
    if is_unparsed.true_count:
        raise UnsupportedConstructError(f"the timestamp format of {text.filter(is_unparsed)[0].as_py()!r}")
    hour, minute, second, fraction, zone, sign, zone_hour, zone_minute = fields.flatten()
    hours, minutes, seconds = map(_parse_field, (hour, minute, second))
    is_valid &= to_mask(fields.is_valid()) & (hours < 24) & (minutes < 60) & (seconds < 60)
    is_valid &= (np.abs(days) < _MAX_TIMESTAMP_DAYS) & ~to_mask(
        pc.match_substring_regex(text, "^[+-]?[0-9]{7}")
    )
    local = np.where(is_valid, days, 0) * DAY + (hours * 3600 + minutes * 60 + seconds) * SECOND
    local += _parse_field(pc.ascii_rpad(pc.utf8_slice_codeunits(fraction, 0, 6), 6, "0"))
    if data_type == TIMESTAMP:
        offsets = (_parse_field(zone_hour) * 3600 + _parse_field(zone_minute) * 60) * SECOND
        offsets = np.where(to_mask(pc.equal(sign, "-")), -offsets, offsets)
        local = np.where(to_mask(pc.equal(zone, "")), _convert_to_utc(local), local - offsets)
    return pa.array(local, data_type, mask=~is_valid)


def cast_temporal(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Convert between DATE, TIMESTAMP_NTZ and TIMESTAMP."""
    local = _get_local_microseconds(values)
    if data_type == DATE:
        return create_array(local // DAY, DATE, values)
    return create_array(_convert_to_utc(local) if data_type == TIMESTAMP else local, data_type, values)


def create_array(integers: Int64Array, data_type: pa.DataType, *operands: pa.Array) -> pa.Array:
    """Return `integers` as `data_type`, with null where any of `operands` is null."""
    is_null = np.logical_or.reduce([to_mask(operand.is_null()) for operand in operands])
    if data_type.bit_width == 32:
        if (integers != integers.astype(np.int32))[~is_null].any():
            raise EvaluationError("date arithmetic overflows")
        return pa.array(integers.astype(np.int32), data_type, mask=is_null)
    return pa.array(integers, data_type, mask=is_null)


def add_months(days: Int64Array, month_count: Int64Array | int) -> Int64Array:
    """Add months to days since the epoch. A day beyond the end of the month becomes its last day."""
    months = convert_unit(days, "D", "M")
    day_index = days - convert_unit(months, "M", "D")
    months = months + month_count
    return np.minimum(convert_unit(months, "M", "D") + day_index, convert_unit(months + 1, "M", "D") - 1)


def add_interval(values: pa.Array, month_count: int, microseconds: int) -> pa.Array:
    """Add an interval to timestamps. Months and whole days are added in local time, as in Spark."""
    remainder = abs(microseconds) % DAY * (-1 if microseconds < 0 else 1)
    local = _get_local_microseconds(values)
    result = add_months(local // DAY, month_count) * DAY + local % DAY + (microseconds - remainder)
    if values.type == TIMESTAMP:
        offsets = local - to_integers(values)
        keeps_offset = _get_utc_offsets(result - offsets) == offsets
        result = np.where(keeps_offset, result - offsets, _convert_to_utc(result))
    return create_array(result + remainder, values.type, values)


def convert_unit(values: Int64Array, source_unit: str, target_unit: str) -> Int64Array:
    """Convert counts since the epoch between NumPy's calendar units, rounding down."""
    return values.astype(f"datetime64[{source_unit}]").astype(f"datetime64[{target_unit}]").astype(np.int64)


def _parse_field(text: pa.Array, default: int = 0) -> Int64Array:
    digits = nullify_unless(pc.ascii_ltrim(text, "+"), pc.not_equal(text, ""))
    return np.asarray(digits.cast(pa.int64()).fill_null(default))


def _parse_date_prefix(text: pa.Array) -> tuple[Int64Array, np.ndarray, pa.Array]:
    """Return the days since the epoch, whether they are valid, and the text after the date."""
    year, month, day, time_text = pc.extract_regex(text, _DATE).flatten()
    month_index = _parse_field(month, 1) - 1
    months = (_parse_field(year) - 1970) * 12 + month_index
    days = convert_unit(months, "M", "D") + _parse_field(day, 1) - 1
    is_valid = (month_index >= 0) & (month_index < 12) & (convert_unit(days, "D", "M") == months)
    return days, is_valid & to_mask(year.is_valid()), time_text


def _get_local_microseconds(values: pa.Array) -> Int64Array:
    integers = to_integers(values)
    if values.type == DATE:
        if (np.abs(integers) > _MAX_TIMESTAMP_DAYS).any():
            raise EvaluationError("a date is out of the range of timestamps")
        return integers * DAY
    return integers if values.type == TIMESTAMP_NTZ else integers + _get_utc_offsets(integers)


def _convert_to_utc(local: Int64Array) -> Int64Array:
    """A local time that is skipped or repeated takes the offset before the transition, as in Java."""
    before, after = _get_utc_offsets(local - DAY), _get_utc_offsets(local + DAY)
    if np.array_equal(before, after):
        return local - before
    is_after = (_get_utc_offsets(local - before) != before) & (_get_utc_offsets(local - after) == after)
    return local - np.where(is_after, after, before)


def _get_utc_offsets(instants: Int64Array) -> Int64Array:
    """Return the machine's UTC offset at each instant, with one lookup per distinct day."""
    encoded = pa.array(instants // DAY).dictionary_encode()
    table = np.array(list(map(_find_transition, encoded.dictionary.to_pylist())), np.int64).reshape(-1, 3)
    transition, before, after = (table.T * SECOND)[:, np.asarray(encoded.indices)]
    return np.asarray(np.where(instants < transition, before, after))


def _find_transition(day: int) -> tuple[int, int, int]:
    """Return the second at which the UTC offset changes in a UTC `day`, and the offsets before and after."""
    seconds = range(day * 86_400, (day + 1) * 86_400)
    before, after = time.localtime(seconds[0]).tm_gmtoff, time.localtime(seconds[-1]).tm_gmtoff
    if before == after:
        return seconds[0], before, after
    index = bisect_left(seconds, True, key=lambda second: time.localtime(second).tm_gmtoff != before)
    return seconds[index], before, after
