from collections import Counter
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining import limits
from armining.transactions import arrays
from armining.transactions.dataset import find_most_frequent_items, read_dataset
from tests.in_memory_data import create_source


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["x", None]), st.lists(st.sampled_from("abcd"))), max_size=12),
    st.sampled_from([0, 1 << 20]),
)
def test_item_counts_equal_brute_force_on_the_driver_and_in_shards(rows, max_driver_bytes):
    source = create_source([items for _, items in rows], [group for group, _ in rows])
    with patch.object(limits, "MAX_DRIVER_BYTES", max_driver_bytes):
        dataset = read_dataset(source)
        counts = dataset.collect_counts(lambda shard: shard, 100).to_pylist()
        groups, basket_counts = dataset.group_basket_counts
        item_count, top_items = find_most_frequent_items(dataset, 2)
    expected = Counter((group, item) for group, items in rows for item in set(items))
    assert Counter(tuple(row.values()) for row in counts) == Counter(
        (*key, count) for key, count in expected.items()
    )
    assert dict(zip(groups.to_pylist(), basket_counts, strict=True)) == Counter(group for group, _ in rows)
    totals = Counter(item for _, item in expected.elements())
    assert item_count == len(totals)
    assert top_items["item"].to_pylist() == sorted(totals, key=lambda item: (-totals[item], item))[:2]


@pytest.mark.parametrize(("groups", "expected_variance_count"), [(None, 1), (["x", "y"], 0)])
def test_items_are_hashed_once_and_only_ungrouped_data_has_variances(groups, expected_variance_count):
    with patch.object(arrays, "hash_values", wraps=arrays.hash_values) as hash_values:
        dataset = read_dataset(create_source([["a", "b"], ["a"]], groups, task_count=1))
    assert sum("a" in call.args[0].to_pylist() for call in hash_values.call_args_list) == 1
    assert len(dataset.block_variances) == expected_variance_count
