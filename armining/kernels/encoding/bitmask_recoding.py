"""Recoding many sets of few distinct items, which a bitmask sorts."""

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.structures.bitsets import count_trailing_zeros
from armining.kernels.structures.sets import CodeArray, SetArray, get_set_count, recode_items

_WORD_BITS = 64
MIN_BITMASK_ITEMS = 50_000  # fewer are not worth loading another kernel


def recode_many_sets(sets: SetArray, new_codes: CodeArray) -> SetArray:
    """Return `recode_items(sets, new_codes)`, faster if all `new_codes` are below 64."""
    if len(sets.items) < MIN_BITMASK_ITEMS or new_codes.max() >= _WORD_BITS:
        return recode_items(sets, new_codes)
    return _recode_with_bitmasks(sets, new_codes)


@kernel
def _recode_with_bitmasks(sets: SetArray, new_codes: CodeArray) -> SetArray:
    """Collect each row's `new_codes`, which are below 64, as bits of a word, and write them in bit order."""
    offsets, items = np.empty_like(sets.offsets), np.empty_like(sets.items)
    offsets[0] = end = 0
    for row in range(get_set_count(sets)):
        word = np.uint64(0)
        for offset in range(np.uint64(sets.offsets[row]), np.uint64(sets.offsets[row + 1])):
            code = new_codes[np.uint32(sets.items[offset])]
            word |= np.uint64(code >= 0) << np.uint64(code & (_WORD_BITS - 1))
        while word:
            items[np.uint64(end)] = count_trailing_zeros(word)
            word &= word - np.uint64(1)
            end += 1
        offsets[row + 1] = end
    return SetArray(offsets, items[:end])
