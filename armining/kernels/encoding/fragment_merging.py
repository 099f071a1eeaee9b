"""Assembly of baskets from fragments."""

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.structures.sets import CodeArray, SetArray, get_set_count


@kernel
def merge_fragments(fragments: SetArray, basket_indices: CodeArray, basket_count: int) -> SetArray:
    """Concatenate `fragments` into `basket_count` baskets by a counting sort on `basket_indices`.

    Items keep their order, and duplicates are not removed.
    """
    # `ends[b + 1]` is the write offset of basket b, so `ends[:-1]` finally equals the result's offsets.
    ends = np.zeros(basket_count + 2, np.int64)
    for fragment in range(get_set_count(fragments)):
        ends[basket_indices[fragment] + 2] += fragments.offsets[fragment + 1] - fragments.offsets[fragment]
    for basket in range(basket_count):
        ends[basket + 2] += ends[basket + 1]
    items = np.empty(len(fragments.items), np.int32)
    for fragment in range(get_set_count(fragments)):
        end = ends[basket_indices[fragment] + 1]
        for offset in range(fragments.offsets[fragment], fragments.offsets[fragment + 1]):
            items[end] = fragments.items[offset]
            end += 1
        ends[basket_indices[fragment] + 1] = end
    return SetArray(ends[:-1], items)
