"""The patterns and rules of `mine_sequences`, against brute force and published answers."""

import random
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import BudgetError, limits
from armining.kernels.sequences import prefixspan, subpattern_bound
from armining.options.sequence_options import SequenceOptions
from armining.pipeline.backend import LocalBackend
from armining.pipeline.sequence_mining import mine_sequence_input
from tests.pickling_engine import PicklingEngine
from tests.sequences import sequence_oracle as oracle
from tests.sequences.sequence_oracle import COLUMNS, read_patterns, read_rules

PUBLIC_OPTIONS = {"sequence_col": "sequence_id", "time_col": "time", "item_col": "item", "engine": "local"}
CONSTRAINTS = st.fixed_dictionaries(
    {},
    optional={
        "min_gap": st.integers(0, 3),
        "max_gap": st.integers(3, 5),
        "max_span": st.integers(3, 8),
        "max_events": st.integers(1, 4),
        "max_length": st.integers(1, 5),
    },
)
# Each reaches another strategy or code path.
LIMIT_VARIANTS = [
    {},
    {"MAX_DRIVER_BYTES": 200},
    {"MAX_LOCAL_CANDIDATES": 3},
    {"MAX_PARTITION_ITEMS": 400},
    {"MAX_PARTITION_ITEMS": 400, "MIN_LOCAL_COUNT_WITHOUT_SHUFFLE": 1, "MIN_READ_TASK_BYTES": 500},
    {"MIN_READ_TASK_BYTES": 500, "MAX_BASKET_GROUPING_BYTES": 1000},
]


@settings(max_examples=100)
@given(
    st.integers(0, 2**32),
    CONSTRAINTS,
    st.sampled_from([None, 2, 3]),
    st.sampled_from(LIMIT_VARIANTS),
    st.booleans(),
)
def test_patterns_and_rules_equal_brute_force(seed, constraints, partitions, limit_values, is_grouped):
    rng = random.Random(seed)
    sequences = oracle.generate_sequences(
        rng, rng.randint(1, 30), rng.choice([1, 1, 2, 3]), rng.choice([2, 3, 8])
    )
    rows = oracle.build_rows(sequences, shop=lambda key: key % 2 if is_grouped else 0)
    rows += rng.choices(rows, k=3)
    rng.shuffle(rows)
    min_count, min_confidence = rng.randint(1, 4), rng.choice([0, 0.3, 0.5])
    options = SequenceOptions(
        **COLUMNS,
        **constraints,
        min_count=min_count,
        min_confidence=min_confidence,
        partitions=partitions,
        group_col="shop" if is_grouped else None,
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (limit_values | {"MIN_LOCAL_COUNT": 1}).items():
            patch.setattr(limits, name, value)
        backend = LocalBackend(PicklingEngine(rng.choice([1, 2, 6])))
        result = mine_sequence_input(backend, pa.Table.from_pylist(rows), options).result
        patterns, rules = (result.get_table(name).to_arrow() for name in ("sequences", "rules"))
    groups = (
        [({"shop": 0}, sequences[::2]), ({"shop": 1}, sequences[1::2])] if is_grouped else [({}, sequences)]
    )
    for condition, members in groups:
        expected = oracle.count_patterns(members, min_count, **constraints)
        assert read_patterns(patterns, **condition) == expected
        assert read_rules(rules, **condition) == oracle.compute_rules(expected, len(members), min_confidence)


@pytest.mark.parametrize("partitions", [1, 2])
def test_a_pattern_meets_max_gap_although_its_subsequence_does_not(partitions):
    sequences = [[["a"], ["b"], ["c"]]] * 8
    model = armining.mine_sequences(sequences, min_count=8, max_gap=1, partitions=partitions)
    patterns = {"".join(item for (item,) in events) for events in read_patterns(model.to_arrow("sequences"))}
    assert patterns == {"a", "b", "c", "ab", "bc", "abc"}
    assert model.summary["partitions"] == partitions


@pytest.mark.parametrize("item_count", [5, 63, 64, 65, 90])
@pytest.mark.parametrize("threads", [1, 2])
def test_single_item_events_equal_brute_force(item_count, threads):
    """The search uses bitmasks below a pattern with at most 64 extensions."""
    rng = random.Random(item_count)
    sequences = [
        dict(enumerate({item} for item in [0, *rng.choices(range(item_count), k=4)])) for _ in range(600)
    ]
    model = armining.mine_sequences(oracle.build_table(sequences), **COLUMNS, min_count=2, threads=threads)
    assert read_patterns(model.to_arrow("sequences")) == oracle.count_patterns(sequences, 2)


def test_a_later_start_satisfies_max_span():
    table = oracle.build_table([{0: {"a"}, 5: {"a"}, 6: {"b"}, 8: {"c"}}])
    patterns = read_patterns(armining.mine_sequences(table, **COLUMNS, max_span=3).to_arrow("sequences"))
    assert (("a",), ("b",), ("c",)) in patterns
    assert (("a",), ("a",)) not in patterns


def test_a_result_over_the_node_buffer_is_complete(monkeypatch):
    monkeypatch.setattr(prefixspan, "_INITIAL_NODE_CAPACITY", 5)
    sequences = oracle.generate_sequences(random.Random(1), 10)
    model = armining.mine_sequences(oracle.build_table(sequences), **COLUMNS, min_count=2)
    assert read_patterns(model.to_arrow("sequences")) == oracle.count_patterns(sequences, 2)


@settings(max_examples=60)
@given(st.integers(0, 2**32), CONSTRAINTS)
def test_the_pattern_budget_is_exact(seed, constraints):
    sequences = oracle.generate_sequences(random.Random(seed), 2)
    table, count = oracle.build_table(sequences), len(oracle.count_patterns(sequences, 1, **constraints))
    with (
        mock.patch.object(prefixspan, "_TRIAL_BUDGET", 1),
        mock.patch.object(subpattern_bound, "MIN_SEQUENCE_LENGTH", 1),
    ):
        model = armining.mine_sequences(table, **COLUMNS, **constraints, max_itemsets=count)
    assert model.summary["sequences"] == count
    if count > 1:
        with pytest.raises(BudgetError, match=f"max_itemsets={count - 1}"):
            armining.mine_sequences(table, **COLUMNS, **constraints, max_itemsets=count - 1)


@pytest.mark.parametrize(
    ("sequence", "options", "message"),
    [
        ([[index] for index in range(5000)], {}, "more than max_itemsets"),
        ([[index * index % 7] for index in range(5000)], {"max_span": 200}, "more than max_itemsets"),
        ([[index % 700] for index in range(200_000)], {"max_length": 3}, "more than max_itemsets"),
        ([list(range(500))], {"max_gap": 1}, "more than max_itemsets"),
        ([[0]] * 5000, {}, "has 1,001 items"),
        ([[index % 50] for index in range(5000)], {"max_gap": 3}, "has 1,001 items"),
    ],
)
def test_one_long_sequence_exceeds_the_default_budget(sequence, options, message):
    with pytest.raises(BudgetError, match=message):
        armining.mine_sequences([sequence], **options)


def test_max_length_permits_a_long_pattern():
    assert armining.mine_sequences([[[0]] * 1200], max_length=2000).summary["sequences"] == 1200


def test_groups_over_a_budget_fail_or_are_skipped():
    data = [
        {"shop": "big", "items": [[index] for index in range(40)]},
        {"shop": "small", "items": [[1], [2]]},
    ]
    with pytest.raises(BudgetError, match="shop='big'"):
        armining.mine_sequences(data, group_col="shop")
    with pytest.raises(BudgetError, match="max_rules=5"):
        armining.mine_sequences(data, group_col="shop", max_length=2, max_rules=5)
    for options in ({}, {"max_length": 2, "max_rules": 5}):
        model = armining.mine_sequences(data, group_col="shop", on_group_budget="skip", **options)
        assert model.to_arrow("groups")["status"].to_pylist() == ["over_budget", "mined"]
        assert model.to_arrow("sequences")["shop"].to_pylist() == ["small"] * 3
        assert model.to_arrow()["shop"].to_pylist() == ["small"]


def test_zaki_has_the_published_answer(public_data):
    model = armining.mine_sequences(public_data / "sequences/zaki.parquet", **PUBLIC_OPTIONS, min_support=0.4)
    assert (len(model.to_arrow("sequences")), len(model.to_arrow("rules"))) == (18, 10)


@pytest.mark.parametrize(
    ("name", "min_count", "partitions", "expected"),
    [("sign", 146, 3, 9718), ("bms1", 60, 2, 3991), ("leviathan", 117, 1, 33387), ("fifa", 3068, 1, 5110)],
)
def test_public_data_has_the_answer_of_other_miners(public_data, name, min_count, partitions, expected):
    path = public_data / f"sequences/{name}.parquet"
    model = armining.mine_sequences(path, **PUBLIC_OPTIONS, min_count=min_count, partitions=partitions)
    assert len(model.to_arrow("sequences")) == expected


def test_an_explosion_in_receipts_under_max_gap_is_detected(public_data):
    columns = {"sequence_col": "CustomerID", "time_col": "InvoiceDate", "item_col": "StockCode"}
    with pytest.raises(BudgetError, match="more than max_itemsets"):
        armining.mine_sequences(
            public_data / "online_retail.parquet",
            **columns,
            min_count=3,
            max_gap="30d",
            engine="local",
            threads=1,
        )
