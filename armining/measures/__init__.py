"""The rule measures, each declared once with its formula, range and degenerate value.

Where possible, a measure is one division of products of counts, so that it is rounded once.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from armining.errors import OptionError, format_suggestion
from armining.measures.contingency import ContingencyTables, Float64Array

_Z = 1.959963984540054  # the standard normal distribution has 95% of its mass between -_Z and _Z


class Measure(NamedTuple):
    name: str
    formula: str
    value_range: str
    degenerate_value: str  # the value where the formula divides by zero
    compute: Callable[[ContingencyTables], Float64Array]
    aliases: Sequence[str] = ()  # its names in mlxtend and arules


def _divide_or_default(numerator: Float64Array, denominator: Float64Array, default: float) -> Float64Array:
    """Return `numerator / denominator`, with `default` for 0 / 0."""
    return np.where((numerator == 0) & (denominator == 0), default, numerator / denominator)


def _compute_phi(t: ContingencyTables) -> Float64Array:
    return _divide_or_default(t.determinant, np.sqrt((t.n_a * t.n_not_a) * (t.n_c * t.n_not_c)), 0)


def _compute_yules_y(t: ContingencyTables) -> Float64Array:
    concordant, discordant = np.sqrt(t.n_ac * t.n_neither), np.sqrt(t.n_a_not_c * t.n_c_not_a)
    return np.clip(_divide_or_default(t.determinant, (concordant + discordant) ** 2, 0), -1, 1)


def _compute_divergence(
    t: ContingencyTables, with_c: Float64Array, without_c: Float64Array, excess: Float64Array
) -> Float64Array:
    """Return the mutual information terms of the table row with the counts `with_c` and `without_c`."""
    row, total = with_c + without_c, np.zeros(len(excess))
    for observed, expected, surplus in ((with_c, row * t.n_c, excess), (without_c, row * t.n_not_c, -excess)):
        logarithm = np.where(
            surplus < -expected / 2, np.log(observed * t.n / expected), np.log1p(surplus / expected)
        )
        total += np.where(observed > 0, observed * logarithm, 0)
    return np.maximum(total, 0) / t.n


def _compute_j_measure(t: ContingencyTables) -> Float64Array:
    return _compute_divergence(t, t.n_ac, t.n_a_not_c, t.determinant)


def _compute_collective_strength(t: ContingencyTables) -> Float64Array:
    concordant, discordant = t.n_a * t.n_c + t.n_not_a * t.n_not_c, t.n_a * t.n_not_c + t.n_c * t.n_not_a
    return _divide_or_default(
        (t.n_ac + t.n_neither) * discordant, concordant * (t.n_a_not_c + t.n_c_not_a), 1
    )


def _compute_improvement(t: ContingencyTables) -> Float64Array:
    if t.max_subrule_confidences is None:
        raise OptionError(
            "improvement needs the counts of simpler rules, which are not available for these rules."
        )
    return t.n_ac / t.n_a - np.maximum(t.max_subrule_confidences, t.n_c / t.n)


def _compute_wilson_lower(successes: Float64Array, trials: Float64Array) -> Float64Array:
    """Return the lower root of Wilson's quadratic, in a form without cancellation."""
    spread = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return successes * successes / (trials * (successes + _Z**2 / 2 + spread))


def _compute_wilson_upper(successes: Float64Array, trials: Float64Array) -> Float64Array:
    spread = _Z * np.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    return np.where(successes == trials, trials / trials, (successes + _Z**2 / 2 + spread) / (trials + _Z**2))


def _compute_lift(t: ContingencyTables) -> Float64Array:
    return t.n_ac * t.n / (t.n_a * t.n_c)


def _compute_lift_bound(t: ContingencyTables, sign: int) -> Float64Array:
    # 1/n(AC) - 1/n(A) - 1/n(C) - 1/N + 2 n(AC) / (n(A) n(C)), as a sum with no negative term.
    spread = t.n_a_not_c * t.n_c_not_a * (t.n - t.n_ac) + t.n_ac * t.n_ac * t.n_neither
    return _compute_lift(t) * np.exp(sign * _Z * np.sqrt(spread / (t.n_ac * t.n_a * t.n_c * t.n)))


_IF_SIDE_IS_CONSTANT = "if A or C is in every basket"

STANDARD_MEASURES = (
    Measure("support", "P(AC)", "(0, 1]", "", lambda t: t.n_ac / t.n),
    Measure("confidence", "P(AC) / P(A)", "(0, 1]", "", lambda t: t.n_ac / t.n_a),
    Measure("lift", "P(AC) / (P(A) P(C))", "(0, ∞)", "", _compute_lift, ["interest"]),
    Measure("leverage", "P(AC) - P(A) P(C)", "[-0.25, 0.25]", "", lambda t: t.determinant / (t.n * t.n)),
    Measure(
        "conviction",
        "P(¬C) / (1 - confidence)",
        "(0, ∞]",
        "∞ at confidence 1",
        lambda t: np.where(t.n_a_not_c == 0, t.n_a * np.inf, t.n_a * t.n_not_c / (t.n * t.n_a_not_c)),
    ),
)
OPTIONAL_MEASURES = (
    Measure("coverage", "P(A)", "(0, 1]", "", lambda t: t.n_a / t.n, ["antecedent support", "lhsSupport"]),
    Measure("consequent_support", "P(C)", "(0, 1]", "", lambda t: t.n_c / t.n, ["rhsSupport"]),
    Measure(
        "jaccard", "P(AC) / (P(A) + P(C) - P(AC))", "(0, 1]", "", lambda t: t.n_ac / (t.n_a + t.n_c_not_a)
    ),
    Measure("cosine", "P(AC) / √(P(A) P(C))", "(0, 1]", "", lambda t: t.n_ac / np.sqrt(t.n_a * t.n_c)),
    Measure(
        "kulczynski",
        "(P(AC) / P(A) + P(AC) / P(C)) / 2",
        "(0, 1]",
        "",
        lambda t: t.n_ac * (t.n_a + t.n_c) / (2 * t.n_a * t.n_c),
    ),
    Measure(
        "imbalance_ratio",
        "abs(P(A) - P(C)) / (P(A) + P(C) - P(AC))",
        "[0, 1)",
        "",
        lambda t: np.abs(t.n_a - t.n_c) / (t.n_a + t.n_c_not_a),
        ["imbalance"],
    ),
    Measure(
        "all_confidence", "P(AC) / max(P(A), P(C))", "(0, 1]", "", lambda t: t.n_ac / np.maximum(t.n_a, t.n_c)
    ),
    Measure(
        "certainty",
        "(confidence - P(C)) / P(¬C)",
        "(-∞, 1]",
        "0 if C is in every basket",
        lambda t: _divide_or_default(t.determinant, t.n_a * t.n_not_c, 0),
        ["certainty factor", "loevinger"],
    ),
    Measure(
        "zhang",
        "leverage / max(P(AC) P(¬A), P(A) P(¬A C))",
        "(-1, 1]",
        "0 if A is in every basket",
        lambda t: _divide_or_default(t.determinant, np.maximum(t.n_ac * t.n_not_a, t.n_a * t.n_c_not_a), 0),
        ["zhangs_metric"],
    ),
    Measure(
        "added_value",
        "confidence - P(C)",
        "(-1, 1)",
        "",
        lambda t: t.determinant / (t.n_a * t.n),
        ["centeredConfidence"],
    ),
    Measure(
        "odds_ratio",
        "P(AC) P(¬A ¬C) / (P(A ¬C) P(¬A C))",
        "[0, ∞]",
        f"1 {_IF_SIDE_IS_CONSTANT}; else ∞ if one never occurs without the other",
        lambda t: _divide_or_default(t.n_ac * t.n_neither, t.n_a_not_c * t.n_c_not_a, 1),
    ),
    Measure(
        "relative_risk",
        "confidence / (P(¬A C) / P(¬A))",
        "(0, ∞]",
        "1 if A is in every basket; else ∞ if C never occurs without A",
        lambda t: _divide_or_default(t.n_ac * t.n_not_a, t.n_a * t.n_c_not_a, 1),
    ),
    Measure(
        "yules_q",
        "(odds_ratio - 1) / (odds_ratio + 1)",
        "[-1, 1]",
        "1 where odds_ratio is ∞",
        lambda t: _divide_or_default(t.determinant, t.n_ac * t.n_neither + t.n_a_not_c * t.n_c_not_a, 0),
        ["yuleQ"],
    ),
    Measure(
        "yules_y",
        "(√odds_ratio - 1) / (√odds_ratio + 1)",
        "[-1, 1]",
        "1 where odds_ratio is ∞",
        _compute_yules_y,
        ["yuleY"],
    ),
    Measure(
        "phi", "leverage / √(P(A) P(¬A) P(C) P(¬C))", "(-1, 1]", f"0 {_IF_SIDE_IS_CONSTANT}", _compute_phi
    ),
    Measure(
        "kappa",
        "2 leverage / (P(A) P(¬C) + P(¬A) P(C))",
        "(-1, 1]",
        "0 if A and C are in every basket",
        lambda t: _divide_or_default(2 * t.determinant, t.n_a * t.n_not_c + t.n_c * t.n_not_a, 0),
    ),
    Measure(
        "chi_squared",
        "N phi², with no continuity correction",
        "[0, N]",
        f"0 {_IF_SIDE_IS_CONSTANT}",
        lambda t: t.n * _compute_phi(t) ** 2,
        ["chi2"],
    ),
    Measure(
        "fisher_p",
        "the probability of at least this support count if A and C are independent",
        "[0, 1]",
        "0 below about 1e-323",
        lambda t: np.exp(t.log_p),
        ["fishersExactTest", "p_value"],
    ),
    Measure("fisher_log10_p", "log10(fisher_p), at any size", "(-∞, 0]", "", lambda t: t.log_p / np.log(10)),
    Measure(
        "mutual_information",
        "the sum of P(XY) ln(P(XY) / (P(X) P(Y))) for X in A, ¬A and Y in C, ¬C",
        "[0, ln 2]",
        "a term with P(XY) = 0 is 0",
        lambda t: _compute_j_measure(t) + _compute_divergence(t, t.n_c_not_a, t.n_neither, -t.determinant),
    ),
    Measure(
        "j_measure",
        "the same sum for X = A only",
        "[0, 1/e]",
        "a term with P(XY) = 0 is 0",
        _compute_j_measure,
    ),
    Measure(
        "gini",
        "2 leverage² / (P(A) P(¬A))",
        "[0, 0.5]",
        "0 if A is in every basket",
        lambda t: _divide_or_default(2 * t.determinant**2, (t.n * t.n) * (t.n_a * t.n_not_a), 0),
    ),
    Measure("laplace", "(N P(AC) + 1) / (N P(A) + 2)", "(0, 1)", "", lambda t: (t.n_ac + 1) / (t.n_a + 2)),
    Measure(
        "collective_strength",
        "the odds that a basket contains both or neither, divided by those odds under independence",
        "(0, ∞]",
        "1 if A and C are in every basket; else ∞ if they only occur together",
        _compute_collective_strength,
    ),
    Measure(
        "sebag_schoenauer",
        "P(AC) / P(A ¬C)",
        "(0, ∞]",
        "∞ at confidence 1",
        lambda t: t.n_ac / t.n_a_not_c,
        ["sebag"],
    ),
    Measure(
        "improvement",
        "confidence - the highest confidence of C given a proper subset of A, the empty one included",
        "(-1, 1)",
        "",
        _compute_improvement,
    ),
    Measure(
        "confidence_lower",
        "the lower end of Wilson's 95% interval for the confidence",
        "(0, 1)",
        "",
        lambda t: _compute_wilson_lower(t.n_ac, t.n_a),
    ),
    Measure(
        "confidence_upper",
        "the upper end of that interval",
        "(0, 1]",
        "",
        lambda t: _compute_wilson_upper(t.n_ac, t.n_a),
    ),
    Measure(
        "lift_lower",
        "the lower end of a 95% interval for the lift, by the delta method on its logarithm",
        "(0, ∞)",
        "",
        lambda t: _compute_lift_bound(t, -1),
    ),
    Measure(
        "lift_upper", "the upper end of that interval", "(0, ∞)", "", lambda t: _compute_lift_bound(t, 1)
    ),
)
MEASURES = {measure.name: measure for measure in (*STANDARD_MEASURES, *OPTIONAL_MEASURES)}


def validate_measure_names(names: Iterable[str] | None) -> None:
    """Raise `OptionError` unless each name is a measure, or `all`."""
    for name in names or ():
        if name != "all" and name not in MEASURES:
            raise OptionError(
                f"measures: {name!r} is not a measure.{_suggest_measure(name)} "
                f"Use 'all', or any of {', '.join(measure.name for measure in OPTIONAL_MEASURES)}."
            )


def _suggest_measure(name: str) -> str:
    def normalize_name(alias: str) -> str:
        return "".join(filter(str.isalnum, alias.casefold()))

    names_by_alias = {
        normalize_name(alias): measure.name
        for measure in MEASURES.values()
        for alias in (measure.name, *measure.aliases)
    }
    return format_suggestion(names_by_alias.get(normalize_name(name), name), MEASURES)


def resolve_measure_names(names: Sequence[str] | None) -> list[str]:
    """Return the standard measures followed by those in `names`, without duplicates."""
    validate_measure_names(names)
    requested = [
        expanded_name for name in names or () for expanded_name in (MEASURES if name == "all" else [name])
    ]
    return list(dict.fromkeys([*(measure.name for measure in STANDARD_MEASURES), *requested]))


def compute_measures(names: Iterable[str], tables: ContingencyTables) -> dict[str, Float64Array]:
    """Return the measures `names` of `tables`. Some are NaN if a side has count 0, as in a holdout set."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {name: MEASURES[name].compute(tables) for name in names}
