import pyarrow as pa
import pytest

from armining.transactions import item_encoding
from armining.transactions.blocks import build_block_from_lists
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.table_layout import build_column_block
from tests.in_memory_data import create_source
from tests.transactions.encoding_support import (
    create_table_source,
    decode_baskets,
    encode_baskets,
    read_with_options,
    reload_encoding,
)
from tests.transactions.test_item_hierarchy import SHOP


def test_identity_encoding_leaves_the_source_unchanged():
    source = create_source([[1, 2]])
    dataset, encoding = read_with_options(source)
    assert dataset.source is source
    assert encoding.to_saved() == ({}, None)


def test_exclusion_removes_items_but_not_baskets():
    baskets, encoding = encode_baskets(create_source([[1, 2], [2], []]), exclude_items=["2", "bag", 9])
    assert baskets == [{1}, set(), set()]
    assert encoding.remarks == ("exclude_items names 'bag', 9, which no basket contains.",)


def test_struct_items_can_be_excluded():
    source = create_source([[{"a": 1}, {"a": 2}]])
    dataset, _ = read_with_options(source, exclude_items=['{"a": 1}'])
    assert dataset.map_shards(lambda shard: shard["item"].to_pylist()) == [[{"a": 2}]]


def test_excluded_item_adds_no_ancestors_and_excluded_ancestor_removes_only_itself():
    baskets, encoding = encode_baskets(
        create_source([["apple"], ["milk"]]), hierarchy=SHOP, exclude_items=["milk", "kind=fruit"]
    )
    assert baskets == [{"apple", "aisle=fresh"}, set()]
    assert encoding.remarks == ()
    assert (
        decode_baskets(
            reload_encoding(encoding).encode_block(build_block_from_lists(pa.array([["apple"], ["milk"]])))
        )
        == baskets
    )


def test_table_items_can_be_excluded():
    source = create_table_source({"gain": [0, 0, 5], "sex": ["f", "m", "f"]})
    assert encode_baskets(source, exclude_items=["GAIN=0", "sex=m"])[0] == [
        {"sex=f"},
        set(),
        {"gain=5", "sex=f"},
    ]


def test_new_rows_get_the_saved_intervals():
    source = create_table_source({"age": [20, 30, 40, 50, 60], "cars": [1, 1, 2, 2, 2], "zip": ["7"] * 5})
    _, encoding = encode_baskets(source, bins=2)
    rows = {
        "AGE": ["19", "39.9", "60", "61", "n/a"],
        "cars": [1.0, 3, None, 2, 2],
        "zip": [7] * 5,
        "id": range(5),
    }
    assert decode_baskets(
        reload_encoding(encoding).encode_block(build_column_block(pa.record_batch(rows)))
    ) == [
        {"age=(-inf,20)", "cars=1", "zip=7"},
        {"age=[20,40)", "cars=3", "zip=7"},
        {"age=[40,60]", "zip=7"},
        {"age=(60,inf)", "cars=2", "zip=7"},
        {"age=n/a", "cars=2", "zip=7"},
    ]


def test_new_items_are_cast_to_the_model_item_type():
    block = build_block_from_lists(pa.array([["7", "07", "milk"], ["8"]]))
    assert decode_baskets(ItemEncoding.create_identity(pa.int64()).encode_block(block)) == [{7}, {8}]


def test_expanded_blocks_are_split_with_their_groups(monkeypatch):
    monkeypatch.setattr(item_encoding, "TARGET_BLOCK_ITEM_COUNT", 3)
    source = create_source(
        [["apple"], [], ["milk"], ["apple", "milk"]] * 2, groups=list("ggghhhhh"), task_count=1
    )
    dataset, _ = read_with_options(source, hierarchy=SHOP)
    assert dataset.blocks.record_count > 1
    assert dataset.group_basket_counts[1].tolist() == [3, 5]
    assert [len(basket) for basket in decode_baskets(*dataset.blocks.collect_records())] == [3, 0, 3, 5] * 2


@pytest.mark.parametrize(
    ("entry", "expected"), [(7, [True, False]), ("8", [False, True]), ("x=*", [False, False])]
)
def test_template_entry_is_converted_to_the_item_type(entry, expected):
    assert (
        ItemEncoding.create_identity(pa.int32())
        .match_template_entry(entry, pa.array([7, 8], pa.int32()))
        .tolist()
        == expected
    )
