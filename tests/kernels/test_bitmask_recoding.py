import numpy as np
import pytest

from armining.kernels.encoding.bitmask_recoding import MIN_BITMASK_ITEMS, recode_many_sets
from armining.kernels.structures import sets


@pytest.mark.parametrize("code_count", [1, 64, 65])
def test_rows_are_recoded_sorted_and_deduplicated(code_count):
    generator = np.random.default_rng(code_count)
    lengths = generator.integers(40, size=MIN_BITMASK_ITEMS // 10)
    rows = sets.from_lengths(lengths, generator.integers(80, size=lengths.sum()))
    new_codes = generator.permutation(np.arange(80) % (code_count + 1) - 1).astype(np.int32)
    offsets, items = recode_many_sets(rows, new_codes)
    expected = [sorted({*new_codes[row].tolist()} - {-1}) for row in np.split(rows.items, rows.offsets[1:-1])]
    assert [row.tolist() for row in np.split(items, offsets[1:-1])] == expected
