import pickle

import numpy as np
import pytest

from armining.execution.serialization import serialize_record
from armining.kernels.structures.sets import from_lengths


@pytest.mark.parametrize("bits", [0, 1, 6, 8, 9, 13, 16, 17, 26, 31])
def test_sets_come_back_as_they_were_from_little_more_than_their_bits(bits):
    number = (1 << 20) + bits
    items = np.random.default_rng(bits).integers(0, 1 << bits, number)
    items[[0, -1]] = (1 << bits) - 1
    given = from_lengths(np.array([number - 1, 0, 1]), items)
    packed = serialize_record(given)
    offsets, found = pickle.loads(packed)
    assert offsets.tolist() == [0, number - 1, number - 1, number]
    assert found.dtype == np.int32
    assert found.flags.writeable
    assert (found == items).all()
    assert 8 * len(packed) / number < 1.25 * max(bits, 8)
