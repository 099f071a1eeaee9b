import csv
import math
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import limits
from armining.errors import OptionError
from armining.execution.serialization import serialize_record
from armining.transactions.discretization.fitting import CachedColumns
from tests.in_memory_data import create_source
from tests.pickling_engine import ListDataset
from tests.transactions.encoding_support import (
    create_table_source,
    encode_baskets,
    read_with_options,
    to_python_sets,
)


def encode_column(column, is_text=False, **options):
    """Return the one item of each value of `column`, without the prefix `x=`."""
    baskets, _ = encode_baskets(create_table_source({"x": column}, is_text=is_text), **options)
    assert all(len(basket) <= 1 for basket in baskets)
    return [min(basket)[2:] if basket else None for basket in baskets]


def compute_quantile_names(column, bins):
    """Return the name of each value of `column` under `binning="quantile"`, by brute force."""
    counts = Counter(column)
    if len(counts) <= bins:
        return [str(value) for value in column]
    singletons = {
        value for value, count in counts.items() if Fraction(count, len(column)) >= Fraction(1, bins)
    }
    remaining = sorted(value for value in column if value not in singletons)
    ranks = [1, *(math.ceil(Fraction(index * len(remaining), bins)) for index in range(1, bins + 1))]
    edges = sorted({remaining[rank - 1] for rank in ranks})

    def format_interval(value):
        low = max(point for point in [*edges[:-1], *singletons] if point <= value)
        high = min(point for point in [*edges, *singletons] if point > low)
        return f"{'(' if low in singletons else '['}{low},{high}{']' if high == edges[-1] else ')'}"

    names = {value: str(value) if value in singletons else format_interval(value) for value in counts}
    return [names[value] for value in column]


@settings(max_examples=120)
@given(
    column=st.lists(st.integers(-30, 30) | st.sampled_from([0, 7]), min_size=1, max_size=60),
    offset=st.sampled_from([0, 2**62]),
    bins=st.integers(1, 6),
    task_count=st.integers(1, 4),
    is_text=st.booleans(),
    is_grouped=st.booleans(),
    is_large=st.booleans(),
)
def test_quantiles_equal_their_definition(column, offset, bins, task_count, is_text, is_grouped, is_large):
    column = [offset + value for value in column]
    values = [str(value) for value in column] if is_text else column
    groups = [row % 3 for row in range(len(column))] if is_grouped else None
    with pytest.MonkeyPatch.context() as monkeypatch:
        if is_large:
            monkeypatch.setattr(limits, "MAX_EDGE_SAMPLE_VALUES", 4)
        baskets, _ = encode_baskets(
            create_table_source({"x": values}, task_count, groups, is_text), bins=bins
        )
    assert baskets == [{f"x={name}"} for name in compute_quantile_names(column, bins)]


@settings(max_examples=50)
@given(st.lists(st.integers(-500, 500), min_size=8, max_size=40, unique=True), st.integers(1, 7))
def test_equal_widths_equal_their_definition(column, bins):
    low, high = min(column), max(column)
    expected = [min((value - low) * bins // (high - low), bins - 1) for value in column]
    names = encode_column(column, bins=bins, binning="width")
    assert len(set(zip(names, expected, strict=True))) == len(set(names)) == len(set(expected))
    for name, value in zip(names, column, strict=True):
        lower_bound, upper_bound = map(Decimal, name[1:-1].split(","))
        assert lower_bound <= value < upper_bound or (value == upper_bound and name.endswith("]"))


@pytest.mark.parametrize("sample_size", [1, 300, 1 << 19])
@pytest.mark.parametrize(("task_count", "bins"), [(1, 4), (5, 70), (20, 3)])
def test_edges_do_not_depend_on_task_count_or_sample_size(monkeypatch, sample_size, task_count, bins):
    monkeypatch.setattr(limits, "MAX_EDGE_SAMPLE_VALUES", sample_size)
    random = np.random.default_rng(bins)
    spread = np.sort(random.integers(-(10**6), 10**6, 600)).tolist()
    columns = {
        "spread": spread,
        "halves": [value + 0.5 if random.random() < 0.6 else 0.5 for value in spread],
        "tied": [2**62 + value % 200 for value in spread],
        "rare": [0] * 597 + [1, 2, 3],
    }
    with_nulls = {name: [None, *column] for name, column in columns.items()}
    baskets, _ = encode_baskets(create_table_source(with_nulls, task_count), bins=bins)
    expected = [
        [f"{name}={value_name}" for value_name in compute_quantile_names(column, bins)]
        for name, column in columns.items()
    ]
    assert baskets == [set(), *map(set, zip(*expected, strict=True))]


@pytest.mark.parametrize("binning", ["quantile", "width"])
@pytest.mark.parametrize(("row_count", "job_count"), [(1_000, 0), (200_000, 1)])
def test_edges_take_at_most_one_job_after_the_read(monkeypatch, binning, row_count, job_count):
    random = np.random.default_rng(0)
    spread = random.normal(size=row_count)
    columns = {"spread": spread, "sorted": np.sort(spread), "gain": spread * (random.random(row_count) < 0.3)}
    with patch.object(
        CachedColumns, "map_columns", autospec=True, side_effect=CachedColumns.map_columns
    ) as spy:
        read_with_options(create_table_source(columns), binning=binning)
    assert sum(bool(call.args[1]) for call in spy.call_args_list) == job_count


def test_a_column_with_few_values_keeps_them():
    assert encode_column([1, 1, 1, None, 2], bins=3) == ["1", "1", "1", None, "2"]


def test_a_mostly_zero_column_gives_zero_and_intervals():
    names = encode_column([0] * 92 + list(range(1, 9)))
    assert names == ["0"] * 92 + ["[1,2)", "[2,4)", "[2,4)", "[4,6)", "[4,6)", "[6,8]", "[6,8]", "[6,8]"]


def test_values_outside_explicit_edges_are_in_unbounded_intervals():
    names = encode_column([24, 25, 39.5, 40, 60, 61], bins={"X": [25, 40, 60]})
    assert names == ["(-inf,25)", "[25,40)", "[25,40)", "[40,60]", "[40,60]", "(60,inf)"]
    assert encode_column([17, 18, 19], bins={"x": [18]}) == ["(-inf,18)", "[18,inf)", "[18,inf)"]


def test_explicit_edge_is_an_exact_decimal():
    below, above = "(-inf,0.1)", "[0.1,inf)"
    tenths = [Decimal("0.09999999999999999999999"), Decimal("0.1")]
    assert encode_column(tenths, bins={"x": [0.1]}) == [below, above]
    assert encode_column(pa.array([0.7], pa.float32()), bins={"x": [0.7]}) == ["[0.7,inf)"]
    edge = 2**60 + 1
    assert encode_column([edge - 1, edge], bins={"x": [edge]}) == [f"(-inf,{edge})", f"[{edge},inf)"]


def test_decimals_keep_every_digit():
    column = [Decimal(f"1.{'0' * 35}{digit}") for digit in range(1, 6)]
    assert encode_column(column, bins=2) == compute_quantile_names(column, 2)


def test_non_terminating_edges_are_rounded_up():
    names = encode_column([0, 3, 4, 7, 10], bins=3, binning="width")
    assert names == ["[0,3.33334)", "[0,3.33334)", "[3.33334,6.66667)", "[6.66667,10]", "[6.66667,10]"]


def test_infinities_lie_beyond_equal_widths():
    names = encode_column([-math.inf, 0.0, 1.0, 4.0, math.inf], bins=2, binning="width")
    assert names == ["(-inf,0)", "[0,2)", "[0,2)", "[2,4]", "(4,inf)"]


def test_nan_is_null():
    assert encode_column([1.0, math.nan, -0.0, 0.0]) == ["1", None, "0", "0"]
    assert encode_column(["1", "NaN", "2"], is_text=True) == ["1", None, "2"]


def test_representations_of_one_number_are_one_item():
    assert encode_column(["1", "1.0", "+1", "1e0", ".5", "2."], is_text=True) == [
        "1",
        "1",
        "1",
        "1",
        "0.5",
        "2",
    ]


@pytest.mark.parametrize(("first", "is_text"), [("007", True), ("NA", True), ("1", False)])
def test_leading_zeros_text_and_string_columns_are_not_numeric(first, is_text):
    column = [first, "2", "3", "4.0", "5", "6"]
    assert encode_column(column, is_text, bins=2) == column
    with pytest.raises(OptionError, match=f"bins names 'x', which .*{first if is_text else 'string'}"):
        encode_column(column, is_text, bins={"x": 2})


def test_non_numeric_value_among_numbers_adds_a_remark():
    _, encoding = encode_baskets(create_table_source({"x": ["1", "2", "n/a"]}, is_text=True))
    assert encoding.remarks == ("Column 'x' is not cut into intervals, since it contains 'n/a'.",)


def test_inapplicable_bins_are_rejected():
    with pytest.raises(OptionError, match=r"'agee'.*Did you mean 'age'"):
        encode_baskets(create_table_source({"age": [1]}), bins={"agee": 2})
    with pytest.raises(OptionError, match="over the limit"):
        encode_baskets(create_table_source({"age": [1]}), bins=10**9)
    with pytest.raises(OptionError, match=r"bins=3 .* layout='arrays'"):
        encode_baskets(create_source([[1]]), bins=3)


def test_driver_receives_only_a_small_sample(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EDGE_SAMPLE_VALUES", 200)
    column, results = np.random.default_rng(1).normal(size=100_000), []
    collect_records = ListDataset.collect_records
    monkeypatch.setattr(
        ListDataset,
        "collect_records",
        lambda dataset: results.append(collect_records(dataset)) or results[-1],
    )
    _, encoding = read_with_options(create_table_source({"x": column}))
    edges = np.sort(column)[[0, 24_999, 49_999, 74_999, 99_999]]
    assert [float(edge) for edge in encoding.columns.intervals["x"].edges] == edges.tolist()
    assert len(serialize_record(results)) < column.nbytes / 10


@settings(max_examples=40)
@given(st.lists(st.integers(0, 49) | st.none(), min_size=1, max_size=30), st.sampled_from([0.2, 0.5, 1.0]))
def test_merged_intervals_are_all_ranges_up_to_the_support(column, support):
    column, edges = [*column, 25], [0, 10, 20, 30, 40, 50]
    names = {
        (low, high): f"x=[{low},{high}{']' if high == 50 else ')'}" for low, high in combinations(edges, 2)
    }
    expected_ranges = [
        (low, high)
        for low, high in names
        if high - low == 10
        or sum(value is not None and low <= value < high for value in column) / len(column) <= support
    ]
    source = create_table_source({"x": pa.array(column, pa.int32())})
    baskets, encoding = encode_baskets(source, bins={"x": edges}, merge_intervals=support)
    assert baskets == [
        {names[bounds] for bounds in expected_ranges if value is not None and bounds[0] <= value < bounds[1]}
        for value in column
    ]
    items = pa.array(names[bounds] for bounds in expected_ranges)
    assert to_python_sets(encoding.find_parents(items), items) == [
        {names[bounds] for bounds in [(low - 10, high), (low, high + 10)] if bounds in expected_ranges}
        for low, high in expected_ranges
    ]
    conflicts = dict(
        zip(items.to_pylist(), to_python_sets(encoding.find_conflicts(items), items), strict=True)
    )
    assert all(basket - {item} <= conflicts[item] for basket in baskets for item in basket)
    assert all(item in conflicts[other] for item in conflicts for other in conflicts[item])
    assert not any(item in conflicts[item] for item in conflicts)


def test_merged_intervals_of_two_columns_do_not_conflict():
    _, encoding = encode_baskets(create_table_source({"x": range(8), "y": range(8)}), merge_intervals=1.0)
    items = pa.array(["x=[0,3)", "x=[1,5)", "y=[0,3)"])
    assert to_python_sets(encoding.find_conflicts(items), items) == [{"x=[1,5)"}, {"x=[0,3)"}, set()]


def test_too_many_merged_intervals_are_rejected():
    with pytest.raises(OptionError, match="fewer bins"):
        encode_baskets(create_table_source({"x": range(1000)}), bins=100, merge_intervals=1.0)


def test_census_rule_counts_equal_brute_force(engine_name, public_data):
    with (public_data / "adult_uci.csv").open() as lines:
        people = [row for row in csv.DictReader(lines) if row["income"]]
    options = {
        "where": "income is not null",
        "consequent": ["income=*"],
        "max_length": 2,
        "engine": engine_name,
    }
    with armining.mine(public_data / "adult_uci.csv", layout="table", min_confidence=0, **options) as model:
        rules = model.to_arrow("rules").to_pylist()
    rule_counts = {(*rule["antecedent"], *rule["consequent"]): rule["support_count"] for rule in rules}
    for column in ("age", "capital-gain", "hours-per-week"):
        names = compute_quantile_names([int(row[column]) for row in people], 4)
        pairs = Counter(
            (f"{column}={name}", f"income={row['income']}") for name, row in zip(names, people, strict=True)
        )
        frequent = {pair: count for pair, count in pairs.items() if count / len(people) >= 0.01}
        assert {
            pair: count for pair, count in rule_counts.items() if pair[0].startswith(f"{column}=")
        } == frequent
    assert ("capital-gain=0", "income=small") in rule_counts
