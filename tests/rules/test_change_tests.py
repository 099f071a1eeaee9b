from fractions import Fraction
from math import comb

import numpy as np
import pytest
from scipy import stats

from armining.rules.change_tests import compute_change_log_p


def compute_exact_p_value(counts, totals):
    successes = sum(counts)
    weights = [comb(totals[0], count) * comb(totals[1], successes - count) for count in range(successes + 1)]
    return Fraction(sum(weight for weight in weights if weight <= weights[counts[0]]), sum(weights))


def test_all_small_tables_match_exact_fractions():
    totals = [(first, second) for first in range(13) for second in range(13)]
    tables = [(a, b, m, n) for m, n in totals for a in range(m + 1) for b in range(n + 1)]
    columns = np.array(tables).T
    expected = [float(compute_exact_p_value(table[:2], table[2:])) for table in tables]
    assert np.exp(compute_change_log_p(columns[:2], columns[2:])) == pytest.approx(expected, rel=1e-11)


def test_large_tables_match_scipy():
    generator = np.random.default_rng(0)
    totals = (10 ** generator.uniform(1, 7, (2, 200))).astype(np.int64)
    totals[1, :50] = totals[0, :50]  # equal sizes make the two tails tie
    counts = generator.binomial(
        totals, 10 ** generator.uniform(-4, -0.2, 200) * generator.uniform(1, 1.3, (2, 200))
    )
    expected = [stats.fisher_exact(table).pvalue for table in np.stack([counts, totals - counts]).T]
    assert np.exp(compute_change_log_p(counts, totals)) == pytest.approx(expected, rel=1e-6, abs=1e-290)


def test_logarithm_stays_finite_where_the_p_value_underflows():
    log_p = compute_change_log_p(np.array([[5000], [0]]), np.array([[10**6], [10**6]]))
    assert log_p[0] == pytest.approx(np.log(2) + stats.hypergeom.logpmf(5000, 2 * 10**6, 5000, 10**6))
