"""Operations on the buffers of Arrow string arrays, which avoid copying the characters."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def get_string_buffers(strings: pa.Array) -> tuple[NDArray[np.integer], NDArray[np.uint8]]:
    """Return the offsets of `strings`, starting at 0, and the bytes that they index."""
    _, offset_buffer, data_buffer = strings.buffers()
    offset_type = np.int64 if pa.types.is_large_string(strings.type) else np.int32
    if not len(strings):
        return np.zeros(1, offset_type), np.zeros(0, np.uint8)
    offsets = np.frombuffer(offset_buffer, offset_type, strings.offset + len(strings) + 1)[strings.offset :]
    return offsets - offsets[0], np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]


def get_edge_bytes(strings: pa.Array) -> NDArray[np.uint8]:
    """Return a row with the first byte of each of `strings`, and one with the last; 0 if it is empty."""
    offsets, characters = get_string_buffers(strings)
    if not len(characters):
        return np.zeros((2, len(strings)), np.uint8)
    edge_bytes = characters.take([offsets[:-1], offsets[1:] - 1], mode="clip")
    return np.where(offsets[1:] > offsets[:-1], edge_bytes, np.uint8(0))


def trim_whitespace(strings: pa.Array) -> pa.Array:
    """Return `strings` trimmed. If each starts and ends with visible ASCII, return the same object."""
    edge_bytes = get_edge_bytes(strings)
    is_visible = (edge_bytes > ord(" ")) & (edge_bytes <= ord("~"))
    return strings if is_visible.all() else pc.utf8_trim_whitespace(strings)


def split_after_byte(strings: pa.Array, delimiter: str) -> pa.ListArray:
    """Cut each of `strings` after every ASCII `delimiter`. None may be null, empty or end with `delimiter`.

    >>> split_after_byte(pa.array(["a,b", "c"]), ",").to_pylist()
    [['a,', 'b'], ['c']]
    """
    offsets, characters = get_string_buffers(strings)
    is_last = characters == ord(delimiter)
    is_last[offsets[1:] - 1] = True
    part_offsets = np.concatenate([[0], np.flatnonzero(is_last) + 1]).astype(offsets.dtype)
    buffers = [None, pa.py_buffer(part_offsets), pa.py_buffer(characters)]
    parts = pa.Array.from_buffers(strings.type, len(part_offsets) - 1, buffers)
    list_ends = np.flatnonzero(characters[part_offsets[1:] - 1] != ord(delimiter)) + 1
    return pa.ListArray.from_arrays(np.concatenate([[0], list_ends]).astype(np.int32), parts)
