"""Kernels for the values and weights that accompany the items of baskets."""

import numpy as np

from armining.kernels.compilation import in_place, kernel
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Float64Array,
    Int64Array,
    SetArray,
    get_set_count,
)


@in_place
def round_doubles(doubles: Float64Array, scale: float, integers: Int64Array, is_inexact: BoolMask) -> None:
    """Write `doubles * scale`, rounded, to `integers`.

    `is_inexact` receives whether the product is not finite, or is within its rounding error of a tie.
    """
    for index in range(len(doubles)):
        product = doubles[index] * scale
        rounded = np.rint(product)
        is_exact = abs(product - rounded) < 0.5 - abs(product) * 2.0**-50
        integers[index], is_inexact[index] = np.int64(rounded if is_exact else 0.0), not is_exact


@in_place
def sum_magnitudes(values: Int64Array) -> tuple[int, int, int]:
    """Return the sums of the high and of the low 32 bits of `abs(values)`, and its maximum."""
    high_sum = low_sum = maximum = 0
    for index in range(len(values)):
        magnitude = abs(values[index])
        high_sum, low_sum = high_sum + (magnitude >> 32), low_sum + (magnitude & 0xFFFFFFFF)
        maximum = max(maximum, magnitude)
    return high_sum, low_sum, maximum


@in_place
def copy_value_rows(offsets: Int64Array, values: Int64Array, rows: Int64Array, target: Int64Array) -> None:
    """Concatenate `values[offsets[row]:offsets[row + 1]]` for each of `rows` in `target`."""
    end = 0
    for row in rows:
        for offset in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            target[np.uint64(end)] = values[offset]
            end += 1


@in_place
def sum_recoded_values(
    baskets: SetArray,
    values: Int64Array,
    new_codes: CodeArray,
    recoded: SetArray,
    sums: Int64Array,
    target: Int64Array,
) -> None:
    """Write the value of each of `recoded.items`, from `recode_items(baskets, new_codes)`, to `target`.

    `sums` is zeroed, and indexed by new code plus 1. Element 0 receives the values of dropped items.
    """
    for row in range(get_set_count(baskets)):
        for offset in range(np.uint64(baskets.offsets[row]), np.uint64(baskets.offsets[row + 1])):
            sums[np.uint64(max(new_codes[np.uint32(baskets.items[offset])] + 1, 0))] += values[offset]
        for offset in range(np.uint64(recoded.offsets[row]), np.uint64(recoded.offsets[row + 1])):
            index = np.uint64(recoded.items[offset] + 1)
            target[offset], sums[index] = sums[index], 0


@kernel
def sum_expanded_values(
    baskets: SetArray, values: Int64Array, expansions: SetArray, expanded: SetArray, item_count: int
) -> Int64Array:
    """Return a value for each of `expanded.items`: the sum of the `values` of the items that expand to it.

    Each row of `expanded` is the union of the `expansions`, all below `item_count`, of a row of `baskets`.
    """
    sums, result = np.zeros(item_count, np.int64), np.empty(len(expanded.items), np.int64)
    for row in range(get_set_count(baskets)):
        for offset in range(np.uint64(baskets.offsets[row]), np.uint64(baskets.offsets[row + 1])):
            item = np.uint32(baskets.items[offset])
            for index in range(np.uint64(expansions.offsets[item]), np.uint64(expansions.offsets[item + 1])):
                sums[np.uint32(expansions.items[index])] += values[offset]
        for offset in range(np.uint64(expanded.offsets[row]), np.uint64(expanded.offsets[row + 1])):
            new_item = np.uint32(expanded.items[offset])
            result[offset], sums[new_item] = sums[new_item], 0
    return result


@kernel
def count_weighted_items(baskets: SetArray, weights: Int64Array, item_count: int) -> Int64Array:
    """Sum the `weights` of the `baskets` that contain each of `item_count` items, once or more."""
    counts = np.zeros(item_count, np.int64)
    last_basket = np.full(item_count, -1, np.int32)
    for basket in range(get_set_count(baskets)):
        for offset in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            item = baskets.items[offset]
            counts[item] += weights[basket] * (last_basket[item] != basket)
            last_basket[item] = basket
    return counts
