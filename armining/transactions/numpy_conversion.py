"""Conversion of numeric arrays between Arrow and NumPy, for code that must not import pandas.

`pa.array`, `pa.scalar` and `to_numpy` import it on their first call, which takes longer than loading a model.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def convert_to_arrow(values: NDArray[np.number]) -> pa.Array:
    """Return the one-dimensional `values` as an Arrow array, in memory that Arrow owns."""
    buffer = pa.allocate_buffer(values.nbytes)
    np.frombuffer(buffer, values.dtype)[:] = values
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def convert_to_numpy(values: pa.Array | pa.ChunkedArray, null_value: float | None = None) -> NDArray[Any]:
    """Return a writable copy of the numeric or Boolean `values`. If any is null, `null_value` is required.

    >>> convert_to_numpy(pa.array([3, None]), null_value=-1).tolist()
    [3, -1]
    """
    if pa.types.is_boolean(values.type):
        return convert_to_numpy(values.cast(pa.uint8()), null_value).view(bool)
    if values.null_count and null_value is not None:
        values = values.fill_null(convert_to_arrow(np.array([null_value])).cast(values.type)[0])
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    return np.concatenate([np.from_dlpack(chunk) for chunk in chunks or [pa.nulls(0, values.type)]])
