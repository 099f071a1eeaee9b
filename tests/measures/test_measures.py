import math
import subprocess
import sys
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlxtend.frequent_patterns import association_rules
from scipy import stats
from scipy.stats import contingency

from armining import measures
from armining.errors import OptionError
from armining.kernels.rules.redundancy import is_ratio_at_least
from armining.measures.contingency import ContingencyTables
from armining.measures.reference import render_measure_reference
from tests import rule_oracle
from tests.in_memory_data import collect_table
from tests.rules.scoring_cases import ScoringCase, build_repeated_baskets, generate_random_baskets

# From R's arules 1.7.14: interestMeasure(), and confint(method = "wilson"), for {a} => {c} on baskets that
# contain both, only a, only c and neither 30, 12, 25 and 133 times; and 4, 41, 60 and 95 times.
JOINT_COUNTS = [(30, 12, 25, 133), (4, 41, 60, 95)]
ARULES = {
    "support": (0.15, 0.02),
    "confidence": (0.714285714285714, 0.0888888888888889),
    "lift": (2.5974025974026, 0.277777777777778),
    "leverage": (0.09225, -0.052),
    "conviction": (2.5375, 0.746341463414634),
    "coverage": (0.21, 0.225),
    "consequent_support": (0.275, 0.32),
    "jaccard": (0.447761194029851, 0.0380952380952381),
    "cosine": (0.624187783932359, 0.074535599249993),
    "kulczynski": (0.62987012987013, 0.0756944444444445),
    "imbalance_ratio": (0.194029850746269, 0.180952380952381),
    "certainty": (0.605911330049261, -0.339869281045752),
    "added_value": (0.439285714285714, -0.231111111111111),
    "odds_ratio": (13.3, 0.154471544715447),
    "relative_risk": (4.51428571428571, 0.22962962962963),
    "yules_q": (0.86013986013986, -0.732394366197183),
    "yules_y": (0.569607072233806, -0.435720618056014),
    "phi": (0.50723338673337, -0.266951144907936),
    "kappa": (0.499323410013532, -0.259351620947631),
    "chi_squared": (51.457141723401, 14.2525827535315),
    "fisher_p": (1.23943447299663e-11, 0.999991931553616),
    "j_measure": (0.0873060310420786, 0.0343585949286831),
    "gini": (0.102592676311031, 0.0310136200716845),
    "laplace": (0.704545454545455, 0.106382978723404),
    "sebag_schoenauer": (2.5, 0.0975609756097561),
    "confidence_lower": (0.564327907318046, 0.0351111167263702),
    "confidence_upper": (0.828329753739509, 0.207335753342894),
}
COUNT_BASED_MEASURES = [name for name in measures.MEASURES if name != "improvement"]


def compute_from_counts(joint_counts):
    both, left, right, neither = np.array(joint_counts, np.int64).T
    return measures.compute_measures(
        COUNT_BASED_MEASURES,
        ContingencyTables(both, both + left, both + right, both + left + right + neither),
    )


def create_approximation(expected):
    return pytest.approx(expected, rel=1e-11, abs=0)


def test_measures_equal_those_of_arules():
    actual = compute_from_counts(JOINT_COUNTS)
    for name, expected in ARULES.items():
        assert tuple(actual[name]) == create_approximation(expected), name


def test_measures_equal_those_of_mlxtend():
    case = ScoringCase({None: [*generate_random_baskets(7, max_baskets=60), set()]}, 3)
    count, baskets = case.support_counters[None], len(case.groups[None])
    frequent = pd.DataFrame(
        [(count(s) / baskets, s) for s in case.itemsets[None]], columns=["support", "itemsets"]
    )
    peer_rules = association_rules(frequent, baskets, min_threshold=0).to_dict("records")
    rows = collect_table(case.score_rules(min_confidence=0, measures="all").rules).to_pylist()
    actual = {(frozenset(row["antecedent"]), frozenset(row["consequent"])): row for row in rows}
    names = {
        name: name for name in [*measures.resolve_measure_names(None), "jaccard", "certainty", "kulczynski"]
    }
    names |= {
        "zhang": "zhangs_metric",
        "coverage": "antecedent support",
        "consequent_support": "consequent support",
    }
    assert len(actual) == len(peer_rules) > 50
    for rule in peer_rules:
        row = actual[rule["antecedents"], rule["consequents"]]
        assert [row[name] for name in names] == pytest.approx([rule[name] for name in names.values()])


@pytest.mark.parametrize("joint_counts", [*JOINT_COUNTS, (7, 1, 900, 20_000)])
def test_measures_equal_those_from_scipy(joint_counts):
    actual = {name: values[0] for name, values in compute_from_counts([joint_counts]).items()}
    table, baskets = np.reshape(joint_counts, (2, 2)), sum(joint_counts)
    probabilities, expected = table / baskets, contingency.expected_freq(table) / baskets
    assert actual["mutual_information"] == create_approximation(
        stats.entropy(probabilities.ravel(), expected.ravel())
    )
    assert actual["fisher_log10_p"] == pytest.approx(math.log10(stats.fisher_exact(table, "greater").pvalue))
    margins = contingency.margins(table)
    assert actual["all_confidence"] == create_approximation(
        min(joint_counts[0] / margin.flat[0] for margin in margins)
    )
    # Aggarwal and Yu (1998), from the fraction of baskets that contain exactly one side.
    violations, expected_violations = 1 - probabilities.trace(), 1 - expected.trace()
    assert actual["collective_strength"] == create_approximation(
        (1 - violations) / (1 - expected_violations) * expected_violations / violations
    )

    def compute_log_lift(p):
        return np.log(p[0] / ((p[0] + p[1]) * (p[0] + p[2])))

    slope = np.array(
        [compute_log_lift(probabilities.ravel() + step).imag / 1e-30 for step in 1e-30j * np.eye(4)]
    )
    error = math.sqrt(slope @ stats.multinomial.cov(1, probabilities.ravel()) @ slope / baskets)
    interval = np.exp(stats.norm.interval(0.95, compute_log_lift(probabilities.ravel()), error))
    assert (actual["lift_lower"], actual["lift_upper"]) == create_approximation(tuple(interval))


def test_improvement_equals_that_of_arules():
    # From arules 1.7.14, with minlen = 1 and confidence = 0, so that it has all the simpler rules.
    case = ScoringCase({None: build_repeated_baskets(abc=4, ab=1, ac=2, bc=1, a=3, b=4, d=5)})
    rows = collect_table(
        case.score_rules(min_confidence=0, consequent="c", measures="improvement").rules
    ).to_pylist()
    improvements = {"".join(row["antecedent"]): row["improvement"] for row in rows}
    assert improvements == create_approximation({"a": 0.25, "b": 0.15, "ab": 0.2})


def test_every_small_table_is_within_the_declared_range():
    values = compute_from_counts(list(product([1, 2, 9], *[[0, 1, 2, 9]] * 3)))
    symbol_values = {"∞": "inf", "ln 2": str(math.log(2) + 1e-15), "1/e": str(1 / math.e), "N": "36"}
    for name in COUNT_BASED_MEASURES:
        bounds = measures.MEASURES[name].value_range
        for symbol, value in symbol_values.items():
            bounds = bounds.replace(symbol, value)
        low, high = map(float, bounds[1:-1].split(","))
        assert (values[name] >= low if bounds[0] == "[" else values[name] > low).all(), name
        assert (values[name] <= high if bounds[-1] == "]" else values[name] < high).all(), name


def test_degenerate_tables_have_their_declared_values():
    constant_sides, identical_sides = (
        {n: v[0] for n, v in compute_from_counts([c]).items()} for c in [(5, 0, 0, 0), (5, 0, 0, 5)]
    )
    zero = "certainty zhang yules_q yules_y phi kappa chi_squared gini mutual_information fisher_log10_p"
    assert {constant_sides[name] for name in zero.split()} == {0}
    assert {
        constant_sides[name] for name in ("odds_ratio", "relative_risk", "collective_strength", "lift")
    } == {1}
    infinite = ["conviction", "sebag_schoenauer", "odds_ratio", "relative_risk", "collective_strength"]
    assert {identical_sides[name] for name in infinite} | {constant_sides["conviction"]} == {math.inf}
    assert (identical_sides["yules_q"], identical_sides["confidence_upper"]) == (1, 1)


def test_ten_billion_baskets_lose_no_precision():
    # Independence, and the smallest step away from it: n(AC) N - n(A) n(C) = 1.
    half = 2_500_000_001
    values = compute_from_counts([(half, half, half, half), (half, half - 1, half + 1, half)])
    assert values["lift"][0] == 1
    assert values["leverage"].tolist() == [0, create_approximation(float(Fraction(1, (4 * half) ** 2)))]
    assert not any(np.isnan(column).any() for column in values.values())
    small, large = compute_from_counts(JOINT_COUNTS), compute_from_counts(np.array(JOINT_COUNTS) * 50_000_000)
    for name in set(COUNT_BASED_MEASURES) - {"laplace", "chi_squared", "fisher_p", "fisher_log10_p"}:
        assert name.endswith(("lower", "upper")) or large[name] == create_approximation(small[name]), name


@np.errstate(over="ignore")
def test_confidences_are_compared_exactly():
    large = 10**10
    assert (large - 1) / large == (large - 2) / (large - 1)
    assert is_ratio_at_least(large - 1, large, large - 2, large - 1)
    assert not is_ratio_at_least(large - 2, large - 1, large - 1, large)
    assert is_ratio_at_least(3 * large, 7 * large, 3 * large + 3, 7 * large + 7)


def test_p_values_equal_exact_sums_at_any_depth():
    joint_counts = [
        *product([1, 3, 20], *[[0, 2, 17]] * 3),
        (2000, 10, 30, 2500),
        (300, 300, 300, 310),
        (1, 50, 50, 9),
    ]
    joint_counts += [(40, 10, 200, 10**10), (2, 900, 10**9, 10**10), (12, 100, 10**9, 9 * 10**9)]
    expected = []
    for both, left, right, neither in joint_counts:
        p = rule_oracle.compute_fisher_p(both, both + left, both + right, both + left + right + neither)
        with localcontext(prec=80):
            expected.append(float((Decimal(p.numerator) / Decimal(p.denominator)).log10()))
    assert min(expected) < -1000
    assert compute_from_counts(joint_counts)["fisher_log10_p"].tolist() == pytest.approx(
        expected, rel=1e-12, abs=1e-70
    )


def test_deduplication_handles_large_counts():
    counts = np.random.default_rng(0).choice([1, 2**33, 2**33 + 1, 2**40], (4, 500))
    distinct, table_indices = ContingencyTables(*counts).deduplicate_tables()
    assert len(distinct.n_ac) == len(set(map(tuple, counts.T)))
    assert (
        np.array([distinct.n_ac, distinct.n_a, distinct.n_c, distinct.n])[:, table_indices] == counts
    ).all()


def test_measure_names_are_deduplicated_in_request_order():
    assert measures.resolve_measure_names(["phi", "lift", "jaccard", "phi"])[5:] == ["phi", "jaccard"]
    assert len(measures.resolve_measure_names(["all"])) >= 5 + 25


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("zhangs_metric", "zhang"),
        ("fishersExactTest", "fisher_p"),
        ("oddsRatio", "odds_ratio"),
        ("jacard", "jaccard"),
    ],
)
def test_alias_suggests_the_measure_name(name, expected_name):
    with pytest.raises(OptionError, match=f"'{name}' is not a measure. Did you mean '{expected_name}'"):
        measures.validate_measure_names([name])


def test_the_reference_page_is_current():
    assert (Path(__file__).parents[2] / "docs/measures.md").read_text(
        encoding="utf-8"
    ) == render_measure_reference()


def test_names_are_checked_without_spark_or_numba():
    program = "import sys, armining.measures; sys.exit(bool({'numba', 'pyspark'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
