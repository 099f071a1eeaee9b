import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import limits
from armining.transactions import arrays, long_layout
from armining.transactions.layouts import Layout
from armining.transactions.long_layout import build_long_layout_blocks, group_long_rows
from armining.transactions.record_batches import ColumnSelection
from tests.in_memory_data import collect_table, split_rows
from tests.pickling_engine import ListDataset, PicklingEngine
from tests.readers.source_contents import build_basket_multiset, read_source

SCHEMA = pa.schema({"member": pa.int64(), "day": pa.string(), "shop": pa.string(), "item": pa.string()})
ROWS = st.lists(
    st.tuples(
        st.sampled_from([1, 2, 3, None]),
        st.sampled_from(["mon", "", None]),
        st.sampled_from(["x", None]),
        st.sampled_from([*"abcd", None]),
    ),
    max_size=30,
)


def write_long_input(directory, rows, file_count):
    table = pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)
    for file_index, row_indices in enumerate(np.array_split(np.arange(len(rows)), file_count)):
        pq.write_table(table.take(row_indices), Path(directory, f"{file_index}.parquet"), row_group_size=3)
    return Path(directory)


@settings(max_examples=60)
@given(ROWS, st.integers(1, 4), st.sampled_from([1, 1 << 20]), st.sampled_from([1, 1 << 20]))
def test_baskets_do_not_depend_on_partitioning_or_spilling(rows, file_count, task_bytes, join_bytes):
    expected = defaultdict(set)
    for member, day, shop, item in rows:
        if member is not None and day is not None:
            expected[member, day, shop] |= {item} - {None}
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.multiple(limits, MIN_READ_TASK_BYTES=task_bytes, MAX_BASKET_GROUPING_BYTES=join_bytes),
    ):
        result = read_source(
            write_long_input(directory, rows, file_count),
            basket_col=["member", "day"],
            item_col="item",
            group_col="shop",
        )
    assert Counter(result.rows) == Counter((key[2], frozenset(items)) for key, items in expected.items())
    assert result.dropped_counts["rows with a null basket key"] == sum(None in row[:2] for row in rows)


def test_hash_collisions_do_not_merge_baskets(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1)
    monkeypatch.setattr(arrays, "hash_values", lambda keys: np.zeros(len(keys), np.uint64))
    rows = [(key, "", "", item) for item in "ab" for key in range(6)]
    assert read_source(
        write_long_input(tmp_path, rows, 3), basket_col="member", item_col="item"
    ).basket_multiset == build_basket_multiset(*["ab"] * 6)


def test_the_order_of_baskets_does_not_depend_on_the_order_of_arrival(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1)
    monkeypatch.setattr(arrays, "hash_values", lambda keys: np.zeros(len(keys), np.uint64))
    rows = [(key, "", "", str(key)) for key in range(9)]
    result = read_source(write_long_input(tmp_path, rows, 3), basket_col="member", item_col="item")
    assert [items for _, items in result.rows] == [{str(key)} for key in range(9)]


def test_one_key_with_a_million_rows():
    table = pa.table(
        {"key": np.zeros(1_000_000, np.int8), "item": np.arange(1_000_000, dtype=np.int32) % 1000}
    )
    assert read_source(table, basket_col="key").basket_multiset == build_basket_multiset(range(1000))


def test_a_group_may_be_part_of_the_key_and_a_key_a_struct():
    table = {"shop": ["x", "y", "x"], "key": [{"n": 1}] * 3, "item": ["a", "b", "c"]}
    result = read_source(table, basket_col=["shop", "key"], item_col="item", group_col="shop")
    assert result.rows == [("x", {"a", "c"}), ("y", {"b"})]


def select_rows(engine, rows, task_count, **size):
    """Return `rows` of `SCHEMA` as a selection with at most `task_count` input tasks."""
    batch = pa.RecordBatch.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)
    tasks = [[batch[row_range]] for row_range in split_rows(len(rows), task_count)]
    return ColumnSelection(ListDataset(engine, tasks), SCHEMA, "direct", **size)


@settings(max_examples=40)
@given(ROWS, st.integers(1, 4), st.sampled_from([None, "shop", "day"]))
def test_grouped_rows_have_the_keys_and_sorted_items(rows, task_count, group_col):
    key_names = ["member", "day", *(["shop"] if group_col == "shop" else [])]
    expected = defaultdict(set)
    for row in rows:
        if None not in row[:2]:
            expected[row[: len(key_names)]] |= {row[3]} - {None}
    layout = Layout("long", ("item",), ("member", "day"), group_col)
    table = collect_table(group_long_rows(layout, select_rows(PicklingEngine(), rows, task_count)))
    assert table.column_names == [*key_names, "item"]
    actual = Counter((*keys, tuple(items)) for *keys, items in map(dict.values, table.to_pylist()))
    assert actual == Counter((*keys, tuple(sorted(items))) for keys, items in expected.items())


def test_rows_are_grouped_on_each_engine(engine):
    batch = pa.record_batch({"key": [2, 1, 2, None], "item": [9, 5, 3, 4]})
    batches = engine.generate_records(2, lambda task: [batch[2 * task.index : 2 * task.index + 2]])
    selection = ColumnSelection(batches, batch.schema, "direct", partition_count=3)
    table = group_long_rows(Layout("long", ("item",), ("key",)), selection).to_arrow()
    assert table.sort_by("key").to_pydict() == {"key": [1, 2], "item": [[5], [3, 9]]}


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ({"partition_count": 2000}, 2000),
        ({"partition_count": 2000, "estimated_bytes": 100 * limits.MAX_READ_TASK_BYTES}, 100),
        ({"partition_count": 1}, 2),
    ],
)
def test_shuffle_is_sized_from_the_input(size, expected):
    selection = select_rows(PicklingEngine(core_count=2), [(1, "", "", "a")], 1, **size)
    blocks = build_long_layout_blocks(Layout("long", ("item",), ("member",)), selection)
    assert len(blocks.read_tasks()) == expected


@pytest.mark.parametrize(("task_memory_bytes", "expected_spill_count"), [(1 << 30, 0), (10_000, 1)])
def test_join_spills_according_to_task_memory(task_memory_bytes, expected_spill_count):
    engine = PicklingEngine()
    engine.task_memory_bytes = task_memory_bytes
    rows = [(key, "", "", item) for item in "ab" for key in range(50)]
    selection = select_rows(engine, rows, 1, is_single_task=True)
    with patch.object(long_layout, "_spill_fragments", wraps=long_layout._spill_fragments) as spill:
        table = collect_table(group_long_rows(Layout("long", ("item",), ("member",)), selection))
    assert spill.call_count == expected_spill_count
    assert table.sort_by("member").to_pydict() == {"member": list(range(50)), "item": [["a", "b"]] * 50}


def test_join_spills_to_the_work_dir_of_the_local_engine(tmp_path):
    rows = pa.table({"basket": [1, 2, 1, 2], "item": ["a", "a", "b", "b"]})
    with patch.object(limits, "MAX_BASKET_GROUPING_BYTES", 1):
        model = armining.mine(rows, basket_col="basket", item_col="item", work_dir=str(tmp_path / "spill"))
    assert model.to_arrow("itemsets")["support_count"].to_pylist() == [2, 2, 2]
    assert list((tmp_path / "spill").iterdir()) == []
