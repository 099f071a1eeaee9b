"""Bit packing of item codes, which reduces the bytes that are serialized through the JVM."""

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place
from armining.kernels.structures.sets import CodeArray

PackedBits = NDArray[np.uint32]


def pack_bits(codes: CodeArray, bit_width: int) -> PackedBits:
    """Pack `codes` into consecutive fields of `bit_width` bits. `bit_width` must be below 32."""
    words = np.empty(len(codes) * bit_width // 32 + 2, np.uint32)
    _write_packed_bits(codes, bit_width, words)
    return words


def unpack_bits(words: PackedBits, bit_width: int, code_count: int) -> CodeArray:
    """Return the `code_count` codes that `pack_bits` packed into `words` with `bit_width`."""
    codes = np.empty(code_count, np.int32)
    _read_packed_bits(words, bit_width, codes)
    return codes


@in_place
def _write_packed_bits(codes: CodeArray, bit_width: int, words: PackedBits) -> None:
    """Pack `codes`, each below `2**bit_width`, into `words`, which needs two spare words."""
    bit_buffer = buffered_bits = word_index = 0
    for index in range(np.uint64(len(codes))):
        bit_buffer |= np.int64(codes[index]) << buffered_bits  # type: ignore[assignment]
        words[np.uint64(word_index)] = bit_buffer
        flushed_bits = (buffered_bits + bit_width) & 32
        bit_buffer = bit_buffer >> flushed_bits
        buffered_bits = buffered_bits + bit_width - flushed_bits
        word_index = word_index + (flushed_bits >> 5)
    words[word_index], words[word_index + 1] = bit_buffer, 0


@in_place
def _read_packed_bits(words: PackedBits, bit_width: int, codes: CodeArray) -> None:
    """Fill `codes` from `words`, which needs one more word after that of the last code's first bit."""
    for index in range(len(codes)):
        word_index, shift = index * bit_width >> 5, index * bit_width & 31
        word_pair = np.int64(words[np.uint64(word_index)]) | np.int64(words[np.uint64(word_index + 1)]) << 32
        codes[np.uint64(index)] = word_pair >> shift & (1 << bit_width) - 1
