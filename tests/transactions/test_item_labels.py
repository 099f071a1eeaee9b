import tempfile
from collections import Counter
from unittest.mock import patch

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining import limits
from armining.errors import InputError
from armining.options.declarations import InputOptions
from armining.readers.format_detection import open_reader
from armining.readers.side_tables import load_side_tables, read_side_table
from armining.readers.sources import open_source
from armining.transactions.dataset import read_dataset
from armining.transactions.item_labels import resolve_labels
from tests.pickling_engine import PicklingEngine
from tests.transactions.test_long_layout import write_long_input


def read_labels(data, items, **options):
    options = InputOptions(**options)
    dataset = read_dataset(open_source(PicklingEngine(3), open_reader(data, options), options))
    return resolve_labels(
        dataset, pa.array(items), options, load_side_tables(open_reader, options)
    ).to_pylist()


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from([*"abc", None]), st.sampled_from([*"XYZ", None])), max_size=25),
    st.integers(1, 4),
    st.sampled_from([0, 1 << 20]),
)
def test_most_frequent_label_is_chosen_and_ties_go_to_the_smallest(pairs, file_count, driver_bytes):
    counts = Counter(pair for pair in pairs if None not in pair)
    expected = [
        min([(-count, label) for (item, label), count in counts.items() if item == target] or [(0, None)])
        for target in "cad"
    ]
    rows = [(key, label, "", item) for key, (item, label) in enumerate(pairs)]
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.multiple(limits, MIN_READ_TASK_BYTES=1, MAX_DRIVER_BYTES=driver_bytes),
    ):
        path = f"file:{write_long_input(directory, rows, file_count)}"
        labels = read_labels(path, list("cad"), basket_col="member", item_col="item", label_col="day")
    assert labels == [label for _, label in expected]


def test_label_array_is_aligned_with_the_items():
    data = {"codes": [[1, 2], [2], [3]], "names": [["tea", None], ["milk"], None]}
    assert read_labels(data, [1, 2, 3], label_col="names") == ["tea", "milk", None]
    with pytest.raises(InputError, match="one label for each item"):
        read_labels({"codes": [[1, 2]], "names": [["tea"]]}, [1], label_col="names")


def test_label_keys_are_cast_to_the_item_type(tmp_path):
    (tmp_path / "names.csv").write_text("code;name\n1;tea\n2;milk\n")
    assert read_labels([[1, 2]], [2, 3], labels=f"file:{tmp_path}/names.csv") == ["milk", None]
    assert read_labels([["1"]], ["1"], labels={1: "tea"}) == ["tea"]


@pytest.mark.parametrize(
    ("table", "message"),
    [({"tea": "x"}, "cannot be items"), (pd.DataFrame({"a": [1], "b": [2], "c": [3]}), "Give two")],
)
def test_invalid_label_tables_are_rejected(table, message):
    with pytest.raises(InputError, match=message):
        read_labels([[1]], [1], labels=table)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("item,kind\napple ,fruit\npear\n", {"item": ["apple", "pear"], "kind": ["fruit", None]}),
        (",item,kind,\n0,apple,fruit,\n", {"item": ["apple"], "kind": ["fruit"]}),
        ("milk,0.02\ntea,0.1\n", {"_c0": ["milk", "tea"], "_c1": ["0.02", "0.1"]}),
    ],
)
def test_side_tables_from_text(tmp_path, text, expected):
    (tmp_path / "side.csv").write_text(text)
    assert read_side_table(open_reader, f"file:{tmp_path}/side.csv", "hierarchy").to_pydict() == expected


def test_a_side_table_is_bounded_and_its_errors_name_the_option(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"^labels: .*absent\.csv does not exist"):
        read_side_table(open_reader, f"file:{tmp_path}/absent.csv", "labels")
    monkeypatch.setattr(limits, "MAX_SIDE_TABLE_ROWS", 1)
    with pytest.raises(InputError, match="labels has over 1 rows"):
        read_side_table(open_reader, {"a": "x", "b": "y"}, "labels")
