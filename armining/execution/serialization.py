"""Compact pickling of records, for Spark's rows and for spill files."""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.encoding.bit_packing import pack_bits, unpack_bits
from armining.kernels.structures.sets import CodeArray, SetArray, from_lengths, get_lengths

_MIN_BIT_PACKED_ITEMS = 1 << 18  # a shuffle divides each block of some millions among the partitions


def narrow_integers(integers: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return the non-negative `integers` in the smallest dtype that represents them."""
    return integers.astype(np.min_scalar_type(integers.max(initial=0)))


def serialize_record(record: object) -> bytes:
    """Pickle `record` with each `SetArray` in a compact form. `pickle.loads` reverses it."""
    buffer = io.BytesIO()
    _RecordPickler(buffer, protocol=4).dump(record)  # protocol 5 would keep arrays read-only
    return buffer.getvalue()


class _CompactCodes(NamedTuple):
    codes: CodeArray

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Bit-pack a large array if that saves a fifth of its size; otherwise narrow its dtype."""
        max_code = self.codes.view(np.uint32).max(initial=0)
        bit_width, dtype = int(max_code).bit_length(), np.min_scalar_type(max_code)
        if len(self.codes) >= _MIN_BIT_PACKED_ITEMS and 8 < bit_width <= 6.5 * dtype.itemsize:
            return unpack_bits, (pack_bits(self.codes, bit_width), bit_width, len(self.codes))
        return np.asarray, (self.codes.astype(dtype),)


class _RecordPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is SetArray:
            return from_lengths, (narrow_integers(get_lengths(value)), _CompactCodes(value.items))
        return NotImplemented
