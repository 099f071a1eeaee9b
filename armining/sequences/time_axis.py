"""The times of a sequence input as 64-bit values, and the time constraints in the same unit."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError, OptionError
from armining.kernels.sequences.packing import TimeArray
from armining.kernels.structures.sets import Int64Array
from armining.options.sequence_options import DURATION_OPTIONS, SequenceConstraintOptions, parse_duration
lazy from armining.sequences import time_parsing

_MAX_UINT64 = 2**64 - 1


class TimeAxis(NamedTuple):
    """The conversion of a time column to *ticks*: integers, microseconds, or the bits of doubles."""

    time_col: str | None = None  # None if the times are array indices
    data_type: pa.DataType = pa.int64()  # after any parsing; null if the column has no time
    time_format: str | None = None  # set if the column is parsed as text

    def convert_times(self, column: pa.Array) -> pa.Array:
        """Return `column` as ticks of type int64. NaN and infinities become null."""
        if self.time_format is not None:
            column = time_parsing.parse_times(column, self.time_format, str(self.time_col))
        elif pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        try:
            return _convert_to_ticks(column)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"time_col={self.time_col!r} has a value that does not fit 64 bits ({error}). Rescale the "
                "column, or exclude such rows with where."
            ) from None

    def compute_bounds(self, options: SequenceConstraintOptions) -> TimeArray | None:
        """Return `min_gap`, `max_gap` and `max_span` in the type of `order_ticks`, or None if none is set."""
        durations = {
            name: value for name in DURATION_OPTIONS if (value := getattr(options, name)) is not None
        }
        for name, value in durations.items():
            self._validate_duration(name, value)
        if not durations:
            return None
        values = {name: parse_duration(value) for name, value in durations.items()}
        if pa.types.is_floating(self.data_type):
            return np.array(
                [values.get(name, 0 if name == "min_gap" else np.inf) for name in DURATION_OPTIONS], float
            )
        scale = 10**self.data_type.scale if pa.types.is_decimal(self.data_type) else 1
        upper_bounds = (
            values[name] * scale if name in values else _MAX_UINT64 for name in DURATION_OPTIONS[1:]
        )
        bounds = [math.ceil(values.get("min_gap", 0) * scale), *map(math.floor, upper_bounds)]
        return np.array([min(bound, _MAX_UINT64) for bound in bounds], np.uint64)

    def order_ticks(self, ticks: Int64Array) -> TimeArray:
        """Return `ticks` in a type that orders them, and in which a difference does not overflow."""
        if pa.types.is_floating(self.data_type):
            return ticks.view(np.float64).copy()
        return ticks.view(np.uint64) ^ np.uint64(1 << 63)

    def _validate_duration(self, name: str, value: float | str) -> None:
        if isinstance(value, str) == pa.types.is_temporal(self.data_type) or pa.types.is_null(self.data_type):
            return
        if self.time_col is None:
            problem = "has a unit, but the times of an array of events are its indices: give a number"
        elif isinstance(value, str):
            problem = (
                f"has a unit, but time_col={self.time_col!r} contains numbers: give a number in its unit, "
                "or set time_format if they encode dates, such as '%Y%m%d'"
            )
        else:
            problem = (
                f"has no unit, but time_col={self.time_col!r} contains dates or timestamps: give a "
                f"timedelta, or text such as '{value}d' or '{value}min'"
            )
        raise OptionError(f"{name}={value!r} {problem}.")


def _convert_to_ticks(times: pa.Array) -> pa.Array:
    data_type = times.type
    if pa.types.is_floating(data_type):
        doubles = times.cast(pa.float64())
        return pc.if_else(pc.is_finite(doubles), doubles, None).view(pa.int64())
    if pa.types.is_decimal(data_type):
        unscaled = times.cast(pa.decimal256(38, data_type.scale))
        times = pc.multiply(unscaled, pa.scalar(Decimal(10**data_type.scale)))
    elif pa.types.is_date(data_type):
        times = times.cast(pa.timestamp("us"))
    elif pa.types.is_duration(data_type):
        times = times.cast(pa.duration("us"), safe=data_type.unit != "ns")
    elif pa.types.is_time(data_type):
        times = times.cast(pa.time64("us"), safe=False)
    return times.cast(pa.int64())
