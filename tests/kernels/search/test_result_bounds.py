from math import comb

import numpy as np
import pytest

from armining.kernels.search.contract import ItemsetLimitExceeded
from armining.kernels.search.result_bounds import check_lower_bound
from tests.kernels.oracle import build_constraints


@pytest.mark.parametrize(
    ("constraints", "subset_count"),
    [
        (build_constraints([1] * 40), 2**40 - 1),
        (build_constraints([1] * 40, max_length=3), 40 + comb(40, 2) + comb(40, 3)),
        (build_constraints([1] * 40, roots=[0, 38]), 2**39 + 2),
        (build_constraints([1] + [2] * 39), 2**39),
        (build_constraints([1] * 40, conflicts=[(0, item) for item in range(1, 9)]), 2**39 - 1),
    ],
)
def test_lower_bound_counts_allowed_subsets(constraints, subset_count):
    items = np.arange(40, dtype=np.int32)
    check_lower_bound(items, 1, constraints, subset_count)
    with pytest.raises(ItemsetLimitExceeded) as raised:
        check_lower_bound(items, 1, constraints, subset_count - 1)
    assert len(raised.value.witness) >= 39
