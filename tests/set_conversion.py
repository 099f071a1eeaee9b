"""Conversion between `SetArray` and lists of lists."""

from itertools import pairwise

import numpy as np

from armining.kernels.structures.sets import from_lengths


def to_set_array(rows):
    rows = [list(row) for row in rows]
    return from_lengths(
        np.array([len(row) for row in rows], int), np.array([i for row in rows for i in row], int)
    )


def to_lists(sets):
    return [sets.items[start:stop].tolist() for start, stop in pairwise(sets.offsets)]
