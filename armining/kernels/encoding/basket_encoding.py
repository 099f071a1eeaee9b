"""Kernels for encoding input: item counts, item codes per group, value hashes and random buckets."""

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import kernel
from armining.kernels.structures.hashing import hash_integer
from armining.kernels.structures.sets import CodeArray, Int64Array, SetArray, get_set_count


@kernel
def count_items(baskets: SetArray, item_count: int) -> Int64Array:
    """Count the `baskets` that contain each of `item_count` items.

    Rows may be unsorted and have duplicates.
    """
    counts = np.zeros(item_count, np.int64)
    last_basket = np.full(item_count, -1, np.int32)
    for basket in range(get_set_count(baskets)):
        for offset in range(np.uint64(baskets.offsets[basket]), np.uint64(baskets.offsets[basket + 1])):
            item = np.uint32(baskets.items[offset])
            counts[item] += last_basket[item] != basket
            last_basket[item] = basket
    return counts


@kernel
def assign_group_codes(
    baskets: SetArray, group_indices: CodeArray, basket_order: Int64Array, item_count: int
) -> tuple[CodeArray, CodeArray, CodeArray]:
    """Code each (group, item) pair. Return `baskets.items` as codes, and each code's group and item.

    `group_indices` has each basket's group. `basket_order` must keep each group's baskets adjacent, so that
    one array of length `item_count` replaces a hash table.
    """
    codes = np.empty_like(baskets.items)
    code_groups, code_items = np.empty_like(codes), np.empty_like(codes)
    latest_codes = np.full(item_count, -1, np.int32)
    code_count = first_group_code = 0
    group = -1
    for basket in basket_order:
        if group_indices[basket] != group:
            group, first_group_code = group_indices[basket], code_count
        for offset in range(baskets.offsets[basket], baskets.offsets[basket + 1]):
            item = baskets.items[offset]
            if latest_codes[item] < first_group_code:
                latest_codes[item], code_groups[code_count], code_items[code_count] = code_count, group, item
                code_count += 1
            codes[offset] = latest_codes[item]
    return codes, code_groups[:code_count], code_items[:code_count]


@kernel
def hash_bytes(offsets: Int64Array, data: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Hash each `data[offsets[i]:offsets[i + 1]]` with FNV-1a and a finalizer, equally in every process."""
    result = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(result)):
        bits = np.uint64(0xCBF29CE484222325)
        for offset in range(offsets[row], offsets[row + 1]):
            bits = (bits ^ np.uint64(data[offset])) * np.uint64(0x100000001B3)
        result[row] = hash_integer(np.int64(bits))  # type: ignore[arg-type]
    return result


@kernel
def hash_integers(values: Int64Array) -> NDArray[np.uint64]:
    """Hash each of `values`, equally in every process."""
    result = np.empty(len(values), np.uint64)
    for row in range(len(values)):
        result[row] = hash_integer(values[row])
    return result


@kernel
def assign_random_buckets(seed: int, row_count: int, bucket_count: int) -> NDArray[np.int32]:
    """Return a bucket below `bucket_count` for each of `row_count` rows, from `seed` and the row index."""
    buckets = np.empty(row_count, np.int32)
    for row in range(row_count):
        bits = hash_integer((seed << 32) + row) >> np.uint64(32)
        buckets[row] = (bits * np.uint64(bucket_count)) >> np.uint64(32)
    return buckets
