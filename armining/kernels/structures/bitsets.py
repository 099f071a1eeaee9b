"""Basket sets as bitsets of 64-bit words, and the bit manipulation intrinsics for them."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from armining.kernels.compilation import inline, kernel
from armining.kernels.structures.sets import SetArray, get_set_count

WordArray = NDArray[np.uint64]


@intrinsic  # type: ignore[untyped-decorator]
def popcount(typing_context: Any, word: Any) -> Any:
    """Count the set bits of `word`, with the best instruction that the CPU has. Only for use in a kernel."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )


@intrinsic  # type: ignore[untyped-decorator]
def count_trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Return the index of the lowest set bit of `word`, or 64 if it is 0. Only for use in a kernel."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate_code


@inline
def get_word_count(bit_count: int) -> int:
    """Return the number of words that `bit_count` bits need."""
    return (bit_count + 63) >> 6


@inline
def get_bit_mask(position: int) -> np.uint64:
    """Return the mask of bit `position` within its word, whose index is `position >> 6`."""
    return np.uint64(1) << np.uint64(position & 63)


@kernel
def fill_item_bitsets(baskets: SetArray, words: WordArray) -> None:
    """Write the bitset of each item's `baskets` to `words`, which must be zeroed.

    An item's bitset starts at `item * get_word_count(get_set_count(baskets))`.
    """
    width = get_word_count(get_set_count(baskets))
    for row in range(get_set_count(baskets)):
        for offset in range(baskets.offsets[row], baskets.offsets[row + 1]):
            words[baskets.items[offset] * width + (row >> 6)] |= get_bit_mask(row)
