"""The inputs of `mine_sequences`: layouts, time types, text, and invalid options."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import armining
from armining import InputError, OptionError
from tests.sequences import sequence_oracle as oracle
from tests.sequences.sequence_oracle import COLUMNS, read_patterns

SEQUENCES = oracle.generate_sequences(random.Random(5), 20)
CONSTRAINTS = {"min_gap": 2, "max_gap": 4, "max_span": 6}
EXPECTED = oracle.count_patterns(SEQUENCES, 2, **CONSTRAINTS)
START = datetime(2026, 3, 10)


def mine_patterns(data, **options):
    return read_patterns(armining.mine_sequences(data, engine="local", **options).to_arrow("sequences"))


def write_csv(path, rows):
    path.write_text(
        "key,time,item\n" + "".join(f"{row['key']},{row['time']},{row['item']}\n" for row in rows)
    )
    return path


@pytest.mark.parametrize(
    ("convert_time", "convert_duration"),
    [
        (lambda time: time * 2**60 + 1, lambda duration: duration * 2**60),
        (lambda time: time / 4, lambda duration: duration / 4),
        (lambda time: Decimal(time) / 10, lambda duration: duration / 10),
        (lambda time: date(1970, 1, 1) + timedelta(time), timedelta),
        (lambda time: START + timedelta(minutes=30 * time), lambda duration: f"{duration / 2}h"),
        (lambda time: START.replace(tzinfo=UTC) + timedelta(time), lambda days: np.timedelta64(days, "D")),
        (lambda time: timedelta(seconds=time), lambda duration: f"{duration} seconds"),
    ],
)
def test_constraints_are_inclusive_for_each_time_type(convert_time, convert_duration):
    durations = {name: convert_duration(value) for name, value in CONSTRAINTS.items()}
    table = oracle.build_table(SEQUENCES, convert_time)
    assert mine_patterns(table, **COLUMNS, min_count=2, **durations) == EXPECTED


@pytest.mark.parametrize(
    ("convert_time", "unit", "time_format"),
    [
        (lambda time: time + 5, "", None),
        (lambda time: time + 2**62, "", None),
        (lambda time: (START + timedelta(time)).date(), "d", None),
        (lambda time: f"{START + timedelta(hours=time + time % 2):%Y-%m-%dT%H:%M}+0{time % 2}:00", "h", None),
        (lambda time: f"{START + timedelta(time):%d/%m/%Y %H:%M}", "d", None),
        (lambda time: f"{START + timedelta(time):%m/%d/%Y}", "d", None),
        (lambda time: f"{START + timedelta(time):%d.%m.%Y}", "d", None),
        (lambda time: f"{START + timedelta(time):%d-%b-%Y}", "d", None),
        (lambda time: f"{START + timedelta(time):%Y%m%d}", "d", "%Y%m%d"),
    ],
)
def test_times_in_text_files_are_parsed(tmp_path, convert_time, unit, time_format):
    rows = oracle.build_rows(SEQUENCES, convert_time)
    random.Random(0).shuffle(rows)
    for index in range(2):
        write_csv(tmp_path / f"{index}.csv", rows[index::2])
    durations = {name: f"{value}{unit}" for name, value in CONSTRAINTS.items()}
    patterns = mine_patterns(tmp_path, **COLUMNS, min_count=2, time_format=time_format, **durations)
    assert {tuple(tuple(map(int, event)) for event in key): n for key, n in patterns.items()} == EXPECTED


def test_an_ambiguous_day_and_month_order_is_refused(tmp_path):
    rows = [{"key": 1, "time": "01/02/2026", "item": "a"}, {"key": 1, "time": "02/01/2026", "item": "b"}]
    path = write_csv(tmp_path / "rows.csv", rows)
    with pytest.raises(
        InputError, match="time_format='%d/%m/%Y' if the day is first or time_format='%m/%d/%Y'"
    ):
        mine_patterns(path, **COLUMNS)
    assert (("b",), ("a",)) in mine_patterns(path, **COLUMNS, time_format="%d/%m/%Y")
    assert (("a",), ("b",)) in mine_patterns(path, **COLUMNS, time_format="%m/%d/%Y")
    write_csv(path, [*rows * 3000, {"key": 2, "time": "25/01/2026", "item": "a"}])
    assert (("b",), ("a",)) in mine_patterns(path, **COLUMNS)


@pytest.mark.parametrize("row_count", [1, 6000])
def test_an_invalid_time_is_refused_unless_where_excludes_it(tmp_path, row_count):
    rows = [{"key": 1, "time": "2026-01-31", "item": "a"}] * row_count + [
        {"key": 1, "time": "soon", "item": "b"}
    ]
    path = write_csv(tmp_path / "rows.csv", rows)
    with pytest.raises(InputError, match="'soon'"):
        mine_patterns(path, **COLUMNS)
    assert mine_patterns(path, **COLUMNS, where="item = 'a'") == {(("a",),): 1}


def test_null_keys_and_times_are_dropped_and_counted():
    data = {
        "key": [1, 1, None, 1, 1, 2],
        "time": [1.0, 2.0, 3.0, None, float("nan"), 1.0],
        "item": ["a", "b", "c", "c", "c", None],
    }
    model = armining.mine_sequences(data, sequence_col="KEY", time_col="time")
    dropped = {"rows with a null sequence key": 1, "rows with a null time": 2, "null items": 1}
    assert model.summary["dropped"] == dropped
    assert model.to_arrow("sequences")["support"].to_pylist() == [0.5] * 3


def test_the_times_of_arrays_are_their_indices():
    sequences = [[["b", "a", "a"], [], ["c"]], [["a", None], ["c"]], [], None]
    model = armining.mine_sequences(sequences, max_gap=1)
    expected = {(("a",),): 2, (("b",),): 1, (("c",),): 2, (("a", "b"),): 1, (("a",), ("c",)): 1}
    assert read_patterns(model.to_arrow("sequences")) == expected
    assert (model.summary["baskets"], model.summary["dropped"]) == (3, {"null sequences": 1, "null items": 1})


def test_a_row_may_have_an_array_of_items_and_a_composite_key():
    rows = [
        {"shop": key % 2, "card": key // 2, "time": time, "basket": sorted(items)}
        for key, sequence in enumerate(SEQUENCES)
        for time, items in [*sequence.items(), (9, [])]
    ]
    columns = {"sequence_col": ["shop", "card"], "time_col": "time", "items_col": "basket"}
    assert mine_patterns(rows, **columns, min_count=2, **CONSTRAINTS) == EXPECTED


def test_excluded_items_may_be_named_by_label():
    labels = {item: f"product {item}" for item in range(4)}
    table, options = oracle.build_table(SEQUENCES), {**COLUMNS, **CONSTRAINTS, "min_count": 2}
    model = armining.mine_sequences(table, **options, labels=labels, exclude_items=[0, "product 1", "typo"])
    expected = {pattern: count for pattern, count in EXPECTED.items() if min(map(min, pattern)) > 1}
    assert read_patterns(model.to_arrow("sequences")) == expected
    assert model.summary["remarks"] == ["exclude_items names 'typo', which is not a frequent item."]


@pytest.mark.parametrize("content", ["", "key,time,item\n", "key,time,item\n1,,a\n"])
def test_an_empty_input_has_no_patterns(tmp_path, content):
    (tmp_path / "rows.csv").write_text(content)
    model = armining.mine_sequences(tmp_path / "rows.csv", **COLUMNS, max_gap=3, engine="local")
    assert (model.summary["baskets"], len(model.to_arrow("sequences")), len(model.to_arrow())) == (0, 0, 0)


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1], {"max_gap": "14d"}, "max_gap='14d' has a unit"),
        ([1], {"min_gap": timedelta(hours=36)}, "min_gap='36h' has a unit"),
        ([START], {"max_span": 14}, "max_span=14 has no unit"),
        ([START], {"max_gap": "3m"}, "max_gap='3m': give"),
        ([1], {"max_gap": -1}, "non-negative"),
        ([1], {"max_gap": True}, "non-negative"),
        ([1], {"max_gap": float("nan")}, "non-negative"),
        ([1], {"min_gap": 3, "max_gap": 2}, "is above max_gap"),
        ([1], {"min_gap": 3, "max_gap": "4d"}, "not both"),
        (["1"], {"time_format": "%Q"}, "time_format='%Q'"),
        ([1], {"time_col": None}, "give both"),
        ([1], {"time_col": "tme"}, "Did you mean 'time'"),
        ([1], {"time_col": "item"}, "different columns"),
        ([1], {"hierarchy": pa.table({"item": ["a"], "aisle": ["b"]})}, "hierarchy does not apply"),
        ([1], {"consequent": "a"}, "consequent does not apply"),
        ([1], {"basket_col": "key"}, "is sequence_col"),
    ],
)
def test_invalid_options_are_refused(times, options, message):
    with pytest.raises(OptionError, match=message):
        armining.mine_sequences({"key": [1], "time": times, "item": ["a"]}, **COLUMNS | options)


def test_baskets_are_not_sequences():
    with pytest.raises(OptionError, match="not arrays of arrays"):
        armining.mine_sequences([["a", "b"]], items_col="items")
    with pytest.raises(OptionError, match="an event is an array of items"):
        armining.mine_sequences([["a", "b"]])
