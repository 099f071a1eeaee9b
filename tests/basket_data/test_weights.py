"""`weight_col`: large weights in every miner, every layout, and invalid weights."""

from collections import Counter
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

import armining
from armining import InputError, limits


def get_counts(model):
    return {tuple(row["items"]): row["support_count"] for row in model.to_arrow("itemsets").to_pylist()}


@pytest.mark.parametrize(
    "options",
    [
        *({"algorithm": name} for name in ("auto", "apriori", "eclat", "fpgrowth", "hmine")),
        {"itemsets": "closed"},
        *({"itemsets": "maximal", "algorithm": name} for name in ("auto", "maxminer", "pincer")),
        {"strategy": "sampling"},
        {"partitions": 3},
    ],
    ids=str,
)
def test_weights_near_the_limit_are_exact(options):
    rng = np.random.default_rng(3)
    is_present = rng.random((300, 9)) < np.linspace(0.15, 0.8, 9)
    weights = rng.integers(0, 1 << rng.integers(1, 24, len(is_present)))
    weights[:2] = 1 << 30, 0
    weights[1] = 2**31 - 1 - weights.sum()
    counts = {
        itemset: int(weights[is_present[:, itemset].all(axis=1)].sum())
        for length in range(1, 10)
        for itemset in combinations(range(9), length)
    }
    frequent = {itemset: count for itemset, count in counts.items() if count >= 5_000_000}
    is_subsumed = {"all": lambda *_: False, "closed": int.__eq__, "maximal": lambda *_: True}
    expected = {
        itemset: count
        for itemset, count in frequent.items()
        if not any(
            {*itemset} < {*other} and is_subsumed[options.get("itemsets", "all")](count, other_count)
            for other, other_count in frequent.items()
        )
    }
    table = pa.table({"items": [np.flatnonzero(row) for row in is_present], "weight": weights})
    model = armining.mine(
        table, weight_col="weight", min_count=5_000_000, rules=False, engine="local", **options
    )
    assert model.summary["baskets"] == 2**31 - 1
    assert get_counts(model) == expected


def test_closed_itemsets_of_over_65535_equal_baskets():
    baskets = [[1, 2, 3]] * 70_000 + [[1, 2]] * 5 + [[2, 3, 4]] * 7
    model = armining.mine(baskets, min_count=1, itemsets="closed", rules=False, engine="local")
    assert get_counts(model) == {
        (2,): 70_012,
        (1, 2): 70_005,
        (2, 3): 70_007,
        (1, 2, 3): 70_000,
        (2, 3, 4): 7,
    }


@pytest.mark.parametrize("itemset_type", ["closed", "maximal"])
@pytest.mark.parametrize("repeat_count", [65_536, 70_000])
def test_equal_baskets_among_distinct_ones_are_counted_exactly(itemset_type, repeat_count):
    is_present = np.random.default_rng(1).random((30, 8)) < 0.5
    weights = Counter(tuple(np.flatnonzero(row).tolist()) for row in is_present)
    weights[0, 2, 4, 5, 7] = repeat_count
    counts = {
        itemset: sum(weight for basket, weight in weights.items() if {*itemset} <= {*basket})
        for length in range(1, 9)
        for itemset in combinations(range(8), length)
    }
    expected = {
        itemset: count
        for itemset, count in counts.items()
        if count >= 3
        and not any(
            {*itemset} < {*other} and other_count >= (count if itemset_type == "closed" else 3)
            for other, other_count in counts.items()
        )
    }
    table = pa.table({"items": list(weights.elements())})
    model = armining.mine(
        table, min_count=3, itemsets=itemset_type, partitions=1, rules=False, engine="local"
    )
    assert get_counts(model) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "table", "bins": 3, "merge_intervals": 0.7},
        {"layout": "table", "binning": "width"},
        {"layout": "one-hot", "ignore_cols": ["colour"]},
        {"layout": "baskets", "columns": ["colour", "size"]},
        {"items_col": "items", "attribute_cols": ["age", "size", "colour"], "bins": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_weights_equal_repeated_rows(options, file_format, tmp_path):
    rng = np.random.default_rng(4)
    columns = {
        "age": rng.random(40).round(3) * 50,
        "size": rng.integers(0, 6, 40),
        "colour": rng.choice(["r", "g"], 40),
    }
    columns |= {"items": rng.choice(["a,b", "a", "b,c"], 40)} if "items_col" in options else {}
    weights = rng.integers(0, 4, 40) ** 3
    table, paths = (
        pa.table(columns),
        [tmp_path / f"{name}.{file_format}" for name in ("weighted", "repeated")],
    )
    frames = table.append_column("n", [weights]), table.take(np.repeat(np.arange(40), weights))
    for frame, path in zip(frames, paths, strict=True):
        getattr(frame.to_pandas(), f"to_{file_format}")(path, index=False)
    options |= {"min_support": 0.05, "engine": "local"}
    with patch.object(limits, "MAX_EDGE_SAMPLE_VALUES", 256):
        weighted, repeated = (
            armining.mine(paths[0], weight_col="n", **options),
            armining.mine(paths[1], **options),
        )
    assert get_counts(weighted) == get_counts(repeated) != {}
    assert weighted.summary["baskets"] == weights.sum()
    assert weighted.summary["encoding"] == repeated.summary["encoding"]


def test_profile_counts_weights():
    table = pa.table({"items": [["a", "b"], ["a"], ["c"]], "n": [30, 10, 0]})
    profile = armining.profile(table, weight_col="n", engine="local")
    assert (profile["baskets"], profile["distinct_items"], profile["basket_lengths"]["mean"]) == (40, 2, 1.75)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2.5], "weight_col='n' has the value 2.5"),
        ([1, -3], "weight_col='n' has the value -3"),
        ([1, None], "weight_col='n' has the value null"),
        (["1", "many"], "weight_col='n' has the value 'many'"),
        ([True, False], "weight_col='n' has the value True"),
        ([1, 2**40], "weight_col='n' has the value 1099511627776"),
        ([2**30, 2**30], "weight_col='n' overflows: weights such as 1,073,741,824 sum to 2,147,483,648"),
    ],
)
def test_invalid_weights_are_rejected(weights, message):
    with pytest.raises(InputError, match=message):
        armining.mine(pa.table({"items": [["a"], ["b"]], "n": weights}), weight_col="n", engine="local")


@pytest.mark.parametrize("options", [{"attribute_cols": ["age"]}, {"customer_col": "age"}], ids=str)
def test_all_weights_zero_leave_no_basket(options):
    table = pa.table({"items": [["a"], ["b"]], "n": [0, 0], "age": [3, 4], "sales": [[1], [2]]})
    model = armining.mine(table, weight_col="n", value_expr="sales", engine="local", **options)
    assert (model.summary["baskets"], len(model.to_arrow("itemsets"))) == (0, 0)
