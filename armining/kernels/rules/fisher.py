"""The logarithm of Fisher's exact test, one-sided and two-sided, accurate for any number of baskets.

Differences of log-factorials lose five digits at ten billion baskets. A contingency table's probability is
therefore computed in the saddle-point form of Loader (2000), which has no large cancellation, and the tail is
summed relative to it.
"""

import math

import numpy as np

from armining.kernels.compilation import inline, kernel
from armining.kernels.structures.sets import Float64Array

_LOG_TAU = math.log(math.tau)
_TIE_TOLERANCE = 1e-10  # tables whose log probabilities are this close are equally probable
_MIN_COMPLEMENT_P = 1e-3  # a smaller p-value would lose too many digits if computed as 1 - x


@kernel
def _compute_stirling_remainder(n: float) -> float:
    """Return log(`n`!) - (`n` log `n` - `n`)."""
    if n < 16:
        return math.lgamma(n + 1) - n * math.log(max(n, 1.0)) + n
    square = n * n
    series = 1 / 12 - (1 / 360 - (1 / 1260 - (1 / 1680 - 1 / 1188 / square) / square) / square) / square
    return 0.5 * (_LOG_TAU + math.log(n)) + series / n


@kernel
def _compute_deviance_term(observed: float, expected: float, difference: float) -> float:
    """Return o log(o / e) - (o - e) plus the Stirling remainder of o, for o = `observed` and e = `expected`.

    `difference` is o - e, computed by the caller without cancellation.
    """
    if observed == 0:
        return expected
    ratio = difference / (observed + expected)
    if abs(ratio) > 0.2:
        return observed * math.log(observed / expected) - difference + _compute_stirling_remainder(observed)
    total, power = difference * ratio, 2 * observed * ratio
    for denominator in range(3, 27, 2):
        power *= ratio * ratio
        total += power / denominator
    return total + _compute_stirling_remainder(observed)


@inline
def _compute_log_probability(
    both: float, antecedent_only: float, consequent_only: float, neither: float, determinant: float
) -> float:
    """Return the log probability of one contingency table, given its margins.

    `determinant` is `both * neither - antecedent_only * consequent_only`.
    """
    first_row = both + antecedent_only
    second_row = consequent_only + neither
    first_column = both + consequent_only
    second_column = antecedent_only + neither
    total = first_row + second_row
    margins = (
        _compute_stirling_remainder(first_row)
        + _compute_stirling_remainder(second_row)
        + _compute_stirling_remainder(first_column)
        + _compute_stirling_remainder(second_column)
    )
    return (
        margins
        - _compute_stirling_remainder(total)
        - _compute_deviance_term(both, first_row * first_column / total, determinant / total)
        - _compute_deviance_term(antecedent_only, first_row * second_column / total, -determinant / total)
        - _compute_deviance_term(consequent_only, second_row * first_column / total, -determinant / total)
        - _compute_deviance_term(neither, second_row * second_column / total, determinant / total)
    )


@inline
def _sum_relative_tail(both: float, antecedent_only: float, consequent_only: float, neither: float) -> float:
    """Return the total probability of the tables with a larger `both`, divided by that of this table.

    Those tables must each be less probable than this one.
    """
    total, term = 0.0, 1.0
    while antecedent_only > 0 and consequent_only > 0 and term > 1e-18 * total:
        both, neither = both + 1, neither + 1
        term *= antecedent_only * consequent_only / (both * neither)
        total, antecedent_only, consequent_only = total + term, antecedent_only - 1, consequent_only - 1
    return total


@kernel
def compute_log_p_values(
    both: Float64Array,
    antecedent_only: Float64Array,
    consequent_only: Float64Array,
    neither: Float64Array,
    determinant: Float64Array,
) -> Float64Array:
    """Return log P(X >= `both`) for each contingency table of baskets by antecedent and consequent.

    `determinant` is `both * neither - antecedent_only * consequent_only`.
    """
    result = np.zeros(len(both))
    for i in range(len(both)):
        if both[i] > 0 and neither[i] > 0:
            log_probability = _compute_log_probability(
                both[i], antecedent_only[i], consequent_only[i], neither[i], determinant[i]
            )
            if determinant[i] > 0:
                result[i] = log_probability + math.log1p(
                    _sum_relative_tail(both[i], antecedent_only[i], consequent_only[i], neither[i])
                )
            else:
                result[i] = math.log1p(
                    -math.exp(log_probability)
                    * _sum_relative_tail(antecedent_only[i], both[i], neither[i], consequent_only[i])
                )
    return result


@inline
def _sum_relative_center(
    both: float, antecedent_only: float, consequent_only: float, neither: float
) -> float:
    """Return the probability of all more probable tables, which have a smaller `both`, over this one's."""
    total, term = 0.0, 1.0
    while True:
        antecedent_only, consequent_only = antecedent_only + 1, consequent_only + 1
        term *= both * neither / (antecedent_only * consequent_only)
        if term <= 1 + _TIE_TOLERANCE:
            return total
        total, both, neither = total + term, both - 1, neither - 1


@kernel
def _compute_two_sided_log_p(
    both: float, antecedent_only: float, consequent_only: float, neither: float, determinant: float
) -> float:
    """Return the log of the total probability of the tables that are at most as probable as this one.

    `determinant` must be positive. Near the mode, the more probable tables are the shorter sum. Otherwise the
    opposite tail starts at the least shift of `both` and `neither` toward 0 whose table is no more probable.
    An exponential search finds it, starting from the mirror image of this table.
    """
    total = both + antecedent_only + consequent_only + neither
    observed = _compute_log_probability(both, antecedent_only, consequent_only, neither, determinant)
    margin_product = (both + antecedent_only) * (consequent_only + neither) * (both + consequent_only)
    chi_square = total * determinant * determinant / (margin_product * (antecedent_only + neither))
    if chi_square < 10:
        center = math.exp(observed) * _sum_relative_center(both, antecedent_only, consequent_only, neither)
        if center < 1 - _MIN_COMPLEMENT_P:
            return math.log1p(-center)
    relative_sum = 1 + _sum_relative_tail(both, antecedent_only, consequent_only, neither)
    low, high, log_ratio = 0.0, min(both, neither) + 1, -np.inf  # the least shift is in (low, high]
    shift, step = min(max(np.rint(2 * determinant / total), 1.0), high - 1), 1.0
    while high - low > 1:
        if not low < shift < high:
            shift = (low + high) // 2
        shifted = _compute_log_probability(
            both - shift,
            antecedent_only + shift,
            consequent_only + shift,
            neither - shift,
            determinant - shift * total,
        )
        if shifted - observed > _TIE_TOLERANCE - 1e-14 * observed:
            low, shift = shift, shift + step
        else:
            high, shift, log_ratio = shift, shift - step, shifted - observed
        step *= 2
    if log_ratio > -np.inf:
        tail = _sum_relative_tail(antecedent_only + high, both - high, neither - high, consequent_only + high)
        relative_sum += math.exp(log_ratio) * (1 + tail)
    return 0.0 if high == 1 else min(observed + math.log(relative_sum), 0.0)


@kernel
def compute_two_sided_log_p_values(
    both: Float64Array,
    antecedent_only: Float64Array,
    consequent_only: Float64Array,
    neither: Float64Array,
    determinant: Float64Array,
) -> Float64Array:
    """Return the logarithm of the two-sided p-value of each table, given as to `compute_log_p_values`."""
    result = np.zeros(len(both))
    for i in range(len(both)):
        if determinant[i] > 0:
            result[i] = _compute_two_sided_log_p(
                both[i], antecedent_only[i], consequent_only[i], neither[i], determinant[i]
            )
        elif determinant[i] < 0:
            result[i] = _compute_two_sided_log_p(
                antecedent_only[i], both[i], neither[i], consequent_only[i], -determinant[i]
            )
    return result
