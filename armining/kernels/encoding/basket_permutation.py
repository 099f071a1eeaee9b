"""Reordering of baskets and their values. The reads are scattered, so they are prefetched."""

import numpy as np

from armining.kernels.compilation import in_place
from armining.kernels.structures.sets import Int64Array, SetArray
from armining.kernels.structures.simd import prefetch_element

_PREFETCH_DISTANCE = 16  # in baskets; their offsets are prefetched twice as far ahead
_CACHE_LINE_VALUES = 8


def permute_baskets(baskets: SetArray, values: Int64Array, order: Int64Array) -> tuple[SetArray, Int64Array]:
    """Return `baskets` and their `values`, which may be empty, in `order`, a permutation of the rows."""
    target = SetArray(np.zeros_like(baskets.offsets), np.empty_like(baskets.items))
    target_values = np.empty_like(values)
    _copy_baskets(baskets, values, order, target, target_values)
    return target, target_values


@in_place
def _copy_baskets(
    baskets: SetArray, values: Int64Array, order: Int64Array, target: SetArray, target_values: Int64Array
) -> None:
    end, last_index = 0, len(order) - 1
    for index in range(len(order)):
        prefetch_element(baskets.offsets, order[min(index + 2 * _PREFETCH_DISTANCE, last_index)])
        next_offset = baskets.offsets[order[min(index + _PREFETCH_DISTANCE, last_index)]]
        for shift in (0, _CACHE_LINE_VALUES):
            prefetch_element(baskets.items, next_offset + shift)
            if len(values):
                prefetch_element(values, next_offset + shift)
        row = order[index]
        for offset in range(np.uint64(baskets.offsets[row]), np.uint64(baskets.offsets[row + 1])):
            target.items[np.uint64(end)] = baskets.items[offset]
            if len(values):
                target_values[np.uint64(end)] = values[offset]
            end += 1
        target.offsets[index + 1] = end
