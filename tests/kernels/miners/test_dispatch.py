"""The contract of every miner of all frequent itemsets, tested through `mine_itemsets`."""

import csv
import subprocess
import sys
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.miners import eclat, fpgrowth, hmine
from armining.kernels.miners.dispatch import ALGORITHMS, mine_itemsets
from armining.kernels.search import (
    bitset_search,
    output_buffer,
    packed_entries,
    projection_search,
    search_node,
    sharding,
)
from armining.kernels.search.contract import ItemsetLimitExceeded, SearchShard
from armining.kernels.structures import deduplication
from armining.kernels.structures.sets import from_lengths, get_lengths, recode_items
from tests.kernels.oracle import build_constraints, collect_itemsets, draw_search_inputs, mine_by_brute_force
from tests.set_conversion import to_set_array

parametrize_algorithms = pytest.mark.parametrize("algorithm", ["auto", "eclat", "fpgrowth", "hmine"])

# Limits so low that a few baskets reach the code paths for large inputs.
SMALL_LIMITS = [
    (output_buffer, "BUFFER_CODES", 8),
    (output_buffer, "BATCH_ITEMS", 16),
    (fpgrowth, "MAX_TREE_ITEMS", 30),
    (hmine, "MAX_LINKED_ITEMS", 30),
    (bitset_search, "MAX_BITSET_WORDS", 24),
    (eclat, "MAX_BITSET_WORDS", 0),
    (deduplication, "MIN_BASKETS_TO_MERGE", 1),
    (deduplication, "CHUNK_BASKETS", 64),
    (projection_search, "BATCH_BYTES", 200),
    (projection_search, "CHILD_BITSET_WORDS", 64),
    (packed_entries, "MAX_UINT16_ITEMS", 0),
    (search_node, "REORDER_PROJECTION_SIZE", 0),
]


def mine_all_shards(baskets, constraints, algorithm, shard_count, budget=10**7):
    for shard_index in range(shard_count):
        yield from mine_itemsets(
            baskets,
            constraints,
            algorithm=algorithm,
            shard=SearchShard(shard_index, shard_count),
            budget=budget,
        )


def count_itemsets(batches):
    return sum(len(batch.counts) for batch in batches)


@parametrize_algorithms
@settings(max_examples=250)
@given(
    search_input=draw_search_inputs(),
    shard_count=st.sampled_from([1, 2, 3, 7]),
    work_budget=st.sampled_from([0, 3000, 30_000, sharding.SHARED_WORK_BUDGET]),
    limit_flags=st.lists(st.booleans(), min_size=len(SMALL_LIMITS), max_size=len(SMALL_LIMITS)),
)
def test_union_of_shards_equals_brute_force(algorithm, search_input, shard_count, work_budget, limit_flags):
    baskets, constraints = search_input
    expected = mine_by_brute_force(baskets, constraints)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "SHARED_WORK_BUDGET", work_budget)
        for limit, is_enabled in zip(SMALL_LIMITS, limit_flags, strict=True):
            if is_enabled:
                patch.setattr(*limit)
        assert (
            collect_itemsets(
                mine_all_shards(to_set_array(baskets), constraints, algorithm, shard_count, len(expected))
            )
            == expected
        )
        if expected:
            with pytest.raises(ItemsetLimitExceeded):
                count_itemsets(
                    mine_all_shards(to_set_array(baskets), constraints, algorithm, 1, len(expected) - 1)
                )


@pytest.fixture(scope="module")
def sparse_input():
    """Baskets that are merged and projected at the default limits, constraints, and expected itemsets."""
    rng = np.random.default_rng(5)
    patterns = [rng.choice(900, rng.integers(1, 6), replace=False) for _ in range(300)]
    baskets = [
        sorted({*patterns[first], *(patterns[second][:2] if second % 3 == 0 else ())})
        for first, second in (rng.random((30_000, 2)) ** 4 * 300).astype(int)
    ]
    constraints = build_constraints(
        [4] * 500 + [9] * 400, conflicts=[(item, item + 7) for item in range(800)]
    )
    return to_set_array(baskets), constraints, mine_by_brute_force(baskets, constraints)


@parametrize_algorithms
@pytest.mark.parametrize("shard_count", [1, 3])
def test_large_sparse_input_equals_brute_force(algorithm, shard_count, sparse_input):
    baskets, constraints, expected = sparse_input
    assert collect_itemsets(mine_all_shards(baskets, constraints, algorithm, shard_count)) == expected


@pytest.fixture(scope="module")
def published_cases(public_data):
    def read_baskets(name):
        lines = (public_data / name).read_text().splitlines()
        rows = [line.split("," if name.endswith(".csv") else None) for line in lines]
        codes = {}
        items = np.array([codes.setdefault(item, len(codes)) for row in rows for item in row])
        rarest_first = np.argsort(np.argsort(np.bincount(items))).astype(np.int32)
        return recode_items(from_lengths(np.array([len(row) for row in rows]), items), rarest_first), len(
            codes
        )

    with (public_data / "known_answers.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["what"] == "frequent"]
    files = {name: read_baskets(name) for name in {row["file"] for row in rows}}
    return [(*files[row["file"]], int(row["min_count"]), int(row["count"])) for row in rows]


@parametrize_algorithms
def test_itemset_counts_equal_published_counts(algorithm, published_cases):
    for baskets, item_count, min_count, expected_count in published_cases:
        for shard_count in (1, 2):
            assert (
                count_itemsets(
                    mine_all_shards(
                        baskets, build_constraints([min_count] * item_count), algorithm, shard_count
                    )
                )
                == expected_count
            )


def build_leave_one_out_baskets(item_count):
    return [[item for item in range(item_count) if item != omitted] for omitted in range(item_count)]


@parametrize_algorithms
@pytest.mark.parametrize("shard", [SearchShard(), SearchShard(2, 3)])
@pytest.mark.parametrize(
    ("baskets", "constraints"),
    [
        ([range(40)] * 2, build_constraints([2] * 40)),
        (
            [range(80)] * 2,
            build_constraints([2] * 80, conflicts=[(item, 40 + item // 2) for item in range(40)]),
        ),
        ([range(100_000)], build_constraints([1] * 100_000)),
        ([range(100_000)], build_constraints([1] * 100_000, max_length=2)),
        (build_leave_one_out_baskets(100), build_constraints([10] * 100)),
    ],
)
def test_lower_bound_detects_exponential_result(algorithm, shard, baskets, constraints):
    batches = mine_itemsets(
        to_set_array(baskets), constraints, algorithm=algorithm, shard=shard, budget=50_000_000
    )
    batch_sizes = []
    with pytest.raises(ItemsetLimitExceeded) as raised:
        batch_sizes.extend(len(batch.counts) for batch in batches)
    witness = set(raised.value.witness.tolist())
    assert sum(batch_sizes) < (1000 if shard.shard_count == 1 else 2_000_000)
    assert 2 ** len(witness) > 50_000_000
    assert sum(witness <= set(basket) for basket in baskets) >= constraints.min_counts[0]


@parametrize_algorithms
def test_max_length_keeps_long_basket_within_budget(algorithm):
    baskets = to_set_array([range(40)] * 2)
    assert (
        count_itemsets(
            mine_itemsets(baskets, build_constraints([2] * 40, max_length=2), algorithm=algorithm, budget=820)
        )
        == 820
    )


@parametrize_algorithms
def test_roots_outside_root_mask_are_not_searched(algorithm):
    baskets = [[0, 1, 2], [0, 2], *[range(1, 60)] * 2]
    batches = mine_itemsets(
        to_set_array(baskets), build_constraints([2] * 60, roots=[0]), algorithm=algorithm, budget=2
    )
    assert collect_itemsets(batches) == {(0,): 2, (0, 2): 2}


@parametrize_algorithms
def test_large_vocabulary_with_one_long_basket(algorithm):
    item_count = 200_000
    pairs = np.repeat(np.arange(item_count).reshape(-1, 2), 2, axis=0).ravel()
    baskets = from_lengths(
        np.array([2] * item_count + [item_count // 40]), np.append(pairs, np.arange(0, item_count, 40))
    )
    batches = mine_itemsets(baskets, build_constraints([2] * item_count), algorithm=algorithm, budget=10**6)
    assert sum(np.bincount(get_lengths(batch.sets), minlength=3) for batch in batches).tolist() == [
        0,
        item_count,
        item_count // 2,
    ]


def test_large_result_is_yielded_in_bounded_batches():
    batches = mine_itemsets(to_set_array([range(20)]), build_constraints([1] * 20), budget=2**20)
    sizes = np.array([(len(batch.counts), len(batch.sets.items)) for batch in batches])
    assert sizes.sum(axis=0).tolist() == [2**20 - 1, 20 * 2**19]
    assert sizes[:, 1].max() <= output_buffer.BATCH_ITEMS + 20


@parametrize_algorithms
@pytest.mark.parametrize("baskets", [[range(17)] * 5, build_leave_one_out_baskets(17)])
def test_shards_are_balanced_when_one_root_has_half_of_the_itemsets(algorithm, baskets):
    constraints = build_constraints([3] * 17, max_length=14)
    shard_sizes = [
        count_itemsets(
            mine_itemsets(
                to_set_array(baskets),
                constraints,
                algorithm=algorithm,
                shard=SearchShard(shard_index, 6),
                budget=10**6,
            )
        )
        for shard_index in range(6)
    ]
    assert sum(shard_sizes) == sum(comb(17, length) for length in range(1, 15))
    assert max(shard_sizes) < 1.4 * sum(shard_sizes) / 6


def test_unknown_algorithm_raises():
    with pytest.raises(ValueError, match=r"'lcm'.*eclat"):
        mine_itemsets(to_set_array([[0]]), build_constraints([1]), algorithm="lcm", budget=1)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_listed_algorithm_is_dispatched(algorithm):
    batches = mine_itemsets(
        to_set_array([[0, 1], [0]]), build_constraints([1, 1]), algorithm=algorithm, budget=3
    )
    assert collect_itemsets(batches) == {(0,): 2, (1,): 1, (0, 1): 1}


def test_importing_the_dispatcher_imports_no_miner():
    script = "import sys, armining.kernels.miners.dispatch; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).split()
    assert [name for name in modules if ".miners." in name] == ["armining.kernels.miners.dispatch"]
