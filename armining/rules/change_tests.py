"""Fisher's tests of a change in support and in confidence, and the number of tests to correct for."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from armining.kernels.structures.sets import Float64Array
from armining.measures.contingency import ContingencyTables
from armining.rules.rule_union import LengthHistogram, MinedInput, SharedVocabulary

_TESTS_PER_RULE = 2
_MAX_EXACT_LENGTH = 900  # 2**length must fit in a double
_MAX_TEST_COUNT = 1e300


def compute_change_log_p(counts: NDArray[np.integer], totals: NDArray[np.integer]) -> Float64Array:
    """Return the logarithm of the two-sided p-value that `counts / totals` is equal in both rows.

    >>> np.exp(compute_change_log_p(np.array([[3], [0]]), np.array([[3], [3]]))).round(6)
    array([0.1])
    """
    tables = ContingencyTables(counts[0], totals[0], counts.sum(axis=0), totals.sum(axis=0))
    distinct_tables, inverse = tables.deduplicate_tables()
    return distinct_tables.two_sided_log_p[inverse]


def count_change_tests(
    histograms: Iterable[LengthHistogram],
    inputs: Sequence[MinedInput],
    shared: SharedVocabulary,
    max_consequent: int | None,
) -> int:
    """Return the number of tests to correct for: two for each rule that chance could have selected.

    The compared rules were selected on the tested counts, so their number is too small. This number includes
    every rule of the mined itemsets, whatever its confidence, and the itemsets that could have been mined.
    Those of total count c pass a `min_count` of c if they all fall in one input. The mined ones have a
    total count from about `min_count / share of the baskets`, and the number of itemsets is extrapolated
    from there with the inverse square of the count.
    """
    rule_counts = np.zeros(len(shared.vocabulary.groups))
    for _, group_indices, lengths, itemset_counts in histograms:
        distinct_lengths, inverse = np.unique(lengths, return_inverse=True)
        split_counts = np.array(
            [_count_splits(length, max_consequent) for length in distinct_lengths.tolist()]
        )
        np.add.at(rule_counts, group_indices, itemset_counts * split_counts[inverse])
    min_counts = np.full(shared.basket_counts.shape, np.inf)
    for input_index, mined_input in enumerate(inputs):
        own_counts = np.where(mined_input.unmined_mask, np.inf, mined_input.min_counts)
        min_counts[input_index, shared.group_indices[input_index]] = own_counts
    has_rules = (rule_counts > 0) & np.isfinite(min_counts).any(axis=0)
    min_counts, basket_counts = min_counts[:, has_rules], shared.basket_counts[:, has_rules]
    min_total_counts = (min_counts * basket_counts.sum(axis=0) / np.maximum(basket_counts, 1)).min(axis=0)
    with np.errstate(over="ignore"):
        test_counts = (
            _TESTS_PER_RULE * rule_counts[has_rules] * (min_total_counts / min_counts.min(axis=0)) ** 2
        )
        return int(min(np.ceil(test_counts).sum(), _MAX_TEST_COUNT))


def _count_splits(length: int, max_consequent: int | None) -> float:
    """Return the number of rules of an itemset of `length` items."""
    length = min(length, _MAX_EXACT_LENGTH)
    sizes = range(1, min(max_consequent or length, length - 1) + 1)
    return float(sum(math.comb(length, size) for size in sizes))
