from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.miners import high_value
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.structures import sets
from tests.rule_oracle import list_subsets

ITEM_COUNT = 8
BASKETS = st.lists(
    st.dictionaries(st.integers(0, ITEM_COUNT - 1), st.integers(-6, 12), min_size=1), min_size=1, max_size=14
)


def create_sets(rows):
    return sets.from_lengths(np.array([len(row) for row in rows]), np.array([*sorted(row) for row in rows]))


def create_data(baskets, weights=None):
    values = np.array([basket[item] for basket in baskets for item in sorted(basket)])
    return high_value.ValuedBaskets(create_sets(baskets), values, np.array(weights or [1] * len(baskets)))


def create_constraints(item_count, max_length):
    conflicts = sets.create_empty_sets(item_count)
    return Constraints(np.ones(item_count, np.int64), np.ones(item_count, bool), conflicts, max_length)


def mine_rows(data, constraints, min_value, shard_count=1):
    """Return the sorted rows `(items, support count, item values)` of all shards."""
    rows = []
    for shard in (SearchShard(index, shard_count) for index in range(shard_count)):
        for ((offsets, items), counts), values in high_value.mine_high_value_itemsets(
            data, constraints, min_value, shard
        ):
            for start, stop, count in zip(offsets[:-1], offsets[1:], counts, strict=True):
                rows.append((tuple(items[start:stop].tolist()), count, values[start:stop].tolist()))
    return sorted(rows)


def enumerate_rows(baskets, weights, min_value, max_length=None):
    counts, values = Counter(), defaultdict(int)
    for basket, weight in zip(baskets, weights, strict=True):
        for itemset in map(tuple, map(sorted, list_subsets(basket, 1, max_length))):
            counts[itemset] += weight
            values[itemset] += np.array([basket[item] for item in itemset])
    return sorted(
        (items, counts[items], sums.tolist()) for items, sums in values.items() if sums.sum() >= min_value
    )


@settings(max_examples=300)
@given(
    BASKETS,
    st.integers(-10, 60),
    st.integers(1, ITEM_COUNT),
    st.integers(1, 3),
    st.randoms(use_true_random=False),
)
def test_itemsets_equal_brute_force(baskets, min_value, max_length, shard_count, random):
    weights = [random.randint(1, 3) for _ in baskets]
    min_counts = sorted(random.randint(1, 4) for _ in range(ITEM_COUNT))
    root_mask = [random.random() < 0.9 for _ in range(ITEM_COUNT)]
    pairs = [set(random.sample(range(ITEM_COUNT), 2)) for _ in range(random.randint(0, 3))]
    conflicts = [{*(pair - {item}) for pair in pairs if item in pair} for item in range(ITEM_COUNT)]
    constraints = Constraints(np.array(min_counts), np.array(root_mask), create_sets(conflicts), max_length)
    assert mine_rows(create_data(baskets, weights), constraints, min_value, shard_count) == [
        (items, count, values)
        for items, count, values in enumerate_rows(baskets, weights, min_value, max_length)
        if root_mask[items[0]]
        and count >= min_counts[items[0]]
        and not any(pair <= {*items} for pair in pairs)
    ]


def test_rows_with_over_64_remaining_items_are_merged_by_comparison():
    generator = np.random.default_rng(0)
    tails = [generator.choice(np.arange(1, 150), 6, replace=False).tolist() for _ in range(60)]
    baskets = [{item: int(generator.integers(-3, 20)) for item in [0, *tail]} for tail in tails * 2]
    expected = enumerate_rows(baskets, [1] * len(baskets), 40)
    assert mine_rows(create_data(baskets), create_constraints(150, 150), 40, shard_count=2) == expected


def test_search_resumes_across_batches_and_grown_stacks():
    baskets = [{item: item + 1 for item in range(13) if item != missing} for missing in (3, 11, 12, None)]
    expected = enumerate_rows(baskets, [1] * 4, 30)
    assert sum(len(items) for items, _, _ in expected) > high_value._MIN_BATCH_ITEMS
    assert mine_rows(create_data(baskets), create_constraints(13, 13), 30) == expected


@pytest.mark.parametrize(("max_length", "expected_count"), [(200, 201), (199, 200), (198, 0), (5, 0)])
def test_bounds_prune_the_subsets_of_a_large_basket(max_length, expected_count):
    data = create_data([dict.fromkeys(range(200), 1)])
    assert len(mine_rows(data, create_constraints(200, max_length), 199)) == expected_count


@given(BASKETS, st.integers(-10, 40))
def test_subset_count_is_a_lower_bound(baskets, min_value):
    rows = enumerate_rows(baskets, [1] * len(baskets), min_value)
    for itemset, _, _ in sorted(rows, key=lambda row: len(row[0]))[-5:]:
        subset_count = sum(items[0] == itemset[0] and {*items} <= {*itemset} for items, _, _ in rows)
        bound = high_value.count_high_value_subsets(
            create_data(baskets), np.array(itemset, np.int32), min_value
        )
        assert 1 <= bound <= subset_count
