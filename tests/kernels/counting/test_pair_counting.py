from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest

from armining.kernels.counting import pair_counting
from tests.kernels.counting.test_trie_counting import from_matrix
from tests.set_conversion import to_set_array


@pytest.mark.parametrize(("density", "uses_matrix"), [(0.05, True), (0.9, False)])
def test_counts_equal_brute_force(density, uses_matrix):
    matrix = np.random.default_rng(0).random((3000, 70)) < density
    matrix[0] = True
    items = range(2, 66, 2)  # the baskets also have smaller, larger and intermediate codes
    itemsets = [*combinations(items, 2), (), (4,), (5,), (2, 4), (1, 2, 4), (3, 67, 69)]
    expected = [matrix[:, list(itemset)].all(axis=1).sum() for itemset in itemsets]
    with patch.object(pair_counting, "_count_pairs", wraps=pair_counting._count_pairs) as count_pairs:
        counts = pair_counting.count_supports(from_matrix(matrix), to_set_array(itemsets))
    assert (counts.tolist(), count_pairs.called) == (expected, uses_matrix)
