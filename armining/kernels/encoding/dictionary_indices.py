"""Kernels for the indices of dictionary-encoded Arrow arrays, which are read-only."""

import numpy as np

from armining.kernels.compilation import in_place
from armining.kernels.structures.sets import BoolMask, CodeArray


@in_place
def mark_used_values(indices: CodeArray, is_used: BoolMask) -> None:
    """Set `is_used` at each of `indices`, which must be within its bounds."""
    for offset in range(len(indices)):
        is_used[np.uint32(indices[offset])] = True
