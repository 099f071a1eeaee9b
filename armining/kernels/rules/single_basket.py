"""Matching one basket per call. Numba takes longer to unbox an array than to match a short basket, so the
index and the workspace are each packed into one array.
"""

from collections.abc import Sequence
from typing import Any, cast

import numba
import numpy as np

from armining.kernels.compilation import in_place
from armining.kernels.rules.rule_matching import MatchWorkspace, RuleTrie, create_workspace, match_basket
from armining.kernels.structures.sets import CodeArray, Int64Array, find_lower_bound, heap_sort

ITEM_DTYPE = np.dtype("<i4")  # of the item indices in the bytes of a basket


def pack_index(
    rule_trie: RuleTrie, group_offsets: Int64Array, item_indices: CodeArray, codes: Int64Array
) -> CodeArray:
    """Return one array with `rule_trie` and the mapping from item indices to codes.

    In the range of each group in `group_offsets`, `item_indices` is ascending and `codes` is aligned with it.
    """
    return _pack_arrays([*rule_trie, group_offsets, item_indices, codes])


def create_packed_workspace(rule_trie: RuleTrie) -> tuple[CodeArray, CodeArray]:
    """Return a workspace for any `k`, and the view of it that receives the matches."""
    item_count = len(rule_trie.root_children)
    packed = _pack_arrays([*create_workspace(rule_trie, item_count + 1), np.empty(item_count, np.int32)])
    index = MatchWorkspace._fields.index("matches")
    return packed, packed[packed[index] : packed[index + 1]]


def _pack_arrays(arrays: Sequence[CodeArray | Int64Array]) -> CodeArray:
    """Return the offsets of `arrays` in the result, followed by `arrays`."""
    offsets = np.cumsum([len(arrays) + 1, *map(len, arrays)])
    return np.concatenate([offsets, *arrays], dtype=np.int32)


@in_place
def match_packed_basket(
    index: CodeArray, scratch: CodeArray, basket: bytes, group: int, k: int, uses_fallback: bool
) -> int:
    """Call `match_basket` with the packed `index` and workspace `scratch`, and return its result.

    `basket` has item indices of `ITEM_DTYPE`, in any order and with any duplicates. `k` is from 1 to the
    number of codes plus 1.
    """
    rule_trie = RuleTrie(
        index[index[0] : index[1]],
        index[index[1] : index[2]],
        index[index[2] : index[3]],
        index[index[3] : index[4]],
        index[index[4] : index[5]],
        index[index[5] : index[6]],
        index[index[6] : index[7]],
        index[index[7] : index[8]],
        index[index[8] : index[9]],
    )
    group_offsets, item_indices, codes = (
        index[index[9] : index[10]],
        index[index[10] : index[11]],
        index[index[11] : index[12]],
    )
    workspace = MatchWorkspace(
        scratch[scratch[0] : scratch[1]],
        scratch[scratch[1] : scratch[2]],
        scratch[scratch[2] : scratch[3]],
        scratch[scratch[3] : scratch[4]],
    )
    basket_codes, length = scratch[scratch[4] : scratch[5]], 0
    start, stop = int(np.int64(group_offsets[group])), int(np.int64(group_offsets[group + 1]))
    has_no_gaps = start < stop and item_indices[stop - 1] == stop - start - 1
    for i in range(0, len(basket), 4):
        item = int(np.int64(basket[i] | basket[i + 1] << 8 | basket[i + 2] << 16 | basket[i + 3] << 24))
        offset = start + item if has_no_gaps else find_lower_bound(item_indices, start, stop, item)
        if offset < stop and item_indices[offset] == item and workspace.positions[codes[offset]] < 0:
            basket_codes[length], workspace.positions[codes[offset]] = codes[offset], length
            length += 1
    heap_sort(basket_codes[:length])
    return match_basket(rule_trie, basket_codes[:length], group if uses_fallback else -1, k, workspace)


# A thread that releases the GIL for microseconds can wait milliseconds to reacquire it.
if not numba.config.DISABLE_JIT:
    cast(Any, match_packed_basket).targetoptions["nogil"] = False
