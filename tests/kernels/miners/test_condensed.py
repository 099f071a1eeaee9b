import csv
import functools
from itertools import chain, product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining.kernels.miners import condensed, lcm_stack, pincer
from armining.kernels.search.contract import ItemsetLimitExceeded, SearchShard
from armining.kernels.structures import sets
from tests.kernels.oracle import build_constraints, collect_itemsets, draw_search_inputs, mine_by_brute_force
from tests.set_conversion import to_lists, to_set_array

MINER_CASES = [("closed", "auto"), ("maximal", "auto"), ("maximal", "maxminer"), ("maximal", "pincer")]
parametrize_miners = pytest.mark.parametrize(("itemset_type", "algorithm"), MINER_CASES)


def mine_all_shards(baskets, constraints, itemset_type, algorithm, shard_count=1, budget=10**6):
    return collect_itemsets(
        chain.from_iterable(
            condensed.mine_itemsets(
                baskets,
                constraints,
                SearchShard(shard_index, shard_count),
                budget,
                itemset_type=itemset_type,
                algorithm=algorithm,
            )
            for shard_index in range(shard_count)
        )
    )


@parametrize_miners
@settings(max_examples=200)
@given(draw_search_inputs(), st.integers(1, 3))
def test_shards_equal_brute_force_given_only_baskets_with_a_root(
    itemset_type, algorithm, search_input, shard_count
):
    baskets, constraints = search_input
    expected = mine_by_brute_force(baskets, constraints, itemset_type)
    root_baskets = to_set_array(basket for basket in baskets if constraints.root_mask[basket].any())
    assert (
        mine_all_shards(root_baskets, constraints, itemset_type, algorithm, shard_count, budget=len(expected))
        == expected
    )


@pytest.mark.parametrize("itemset_type", ["closed", "maximal"])
@settings(max_examples=200)
@given(draw_search_inputs(), st.sampled_from([0, 50, 100]))
def test_tidlists_equal_brute_force_when_bitsets_do_not_fit(itemset_type, search_input, max_words):
    baskets, constraints = search_input
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lcm_stack, "_MAX_BITSET_WORDS", max_words)
        assert mine_all_shards(
            to_set_array(baskets), constraints, itemset_type, "auto"
        ) == mine_by_brute_force(baskets, constraints, itemset_type)


@pytest.mark.parametrize("itemset_type", ["closed", "maximal"])
@settings(max_examples=25)
@given(draw_search_inputs(), st.sampled_from([0, 10**6]))
def test_duplicate_baskets_are_counted_with_multiplicity(itemset_type, search_input, max_words):
    baskets, constraints = search_input
    weights = np.random.default_rng(len(baskets)).integers(50, 150, len(baskets))
    constraints = constraints._replace(min_counts=constraints.min_counts * 100)
    repeated = sets.take_sets(to_set_array(baskets), np.repeat(np.arange(len(baskets)), weights))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lcm_stack, "_MAX_BITSET_WORDS", max_words)
        assert mine_all_shards(repeated, constraints, itemset_type, "auto") == mine_by_brute_force(
            to_lists(repeated), constraints, itemset_type
        )


def test_root_whose_baskets_span_several_blocks():
    rng = np.random.default_rng(0)
    matrix = rng.random((100_000, 50)) < 0.5
    matrix[:, 0] = True
    baskets = sets.from_lengths(matrix.sum(axis=1), np.nonzero(matrix)[1])
    pair_counts = np.triu(matrix[:, 1:].T.astype(np.float32) @ matrix[:, 1:], 1)
    assert mine_all_shards(baskets, build_constraints([20_000] * 50, roots=[0]), "maximal", "auto") == {
        (0, item + 1, other_item + 1): pair_counts[item, other_item]
        for item, other_item in np.argwhere(pair_counts)
    }


def test_basket_of_100_000_items_is_one_closed_itemset():
    baskets = to_set_array([range(100_000), range(100_000), [7]])
    assert mine_all_shards(baskets, build_constraints([2] * 100_000), "closed", "auto") == {
        tuple(range(100_000)): 2,
        (7,): 3,
    }


@parametrize_miners
def test_long_basket_yields_one_itemset(itemset_type, algorithm):
    assert mine_all_shards(
        to_set_array([range(200)] * 3), build_constraints([2] * 200), itemset_type, algorithm
    ) == {tuple(range(200)): 3}
    assert (
        mine_all_shards(
            to_set_array([range(200)] * 3),
            build_constraints([2] * 200, max_length=30),
            itemset_type,
            algorithm,
        )
        == {}
    )


@parametrize_miners
def test_long_basket_yields_one_itemset_per_conflict_resolution(itemset_type, algorithm):
    constraints = build_constraints([2] * 60, conflicts=[(0, 30), (58, 59)])
    assert mine_all_shards(to_set_array([range(60)] * 2), constraints, itemset_type, algorithm) == {
        tuple(item for item in range(60) if item not in omitted): 2 for omitted in product((0, 30), (58, 59))
    }


@parametrize_miners
def test_long_itemsets_are_found_among_noise(itemset_type, algorithm):
    noise = [[item, 60 + item % 7] for item in range(60)] * 2
    actual = mine_all_shards(
        to_set_array([range(60)] * 2 + noise), build_constraints([2] * 67), itemset_type, algorithm
    )
    non_singletons = {itemset: count for itemset, count in actual.items() if len(itemset) > 1}
    assert non_singletons == dict.fromkeys([tuple(range(60)), *map(tuple, noise)], 2)


@parametrize_miners
def test_result_over_budget_raises(itemset_type, algorithm):
    baskets = to_set_array([item for item in range(12) if item != omitted] for omitted in range(12))
    expected_count = 924 if itemset_type == "maximal" else 12 + 66 + 220 + 495 + 792 + 924
    assert (
        len(
            mine_all_shards(
                baskets, build_constraints([6] * 12), itemset_type, algorithm, budget=expected_count
            )
        )
        == expected_count
    )
    with pytest.raises(ItemsetLimitExceeded):
        mine_all_shards(
            baskets, build_constraints([6] * 12), itemset_type, algorithm, budget=expected_count - 1
        )


@settings(max_examples=150)
@given(draw_search_inputs(), st.sampled_from([0, 2]))
def test_pincer_is_exact_when_bounds_are_counted_with_the_candidates(search_input, baskets_per_itemset):
    baskets, constraints = search_input
    with patch.object(pincer, "_BASKETS_PER_ITEMSET", baskets_per_itemset):
        actual = mine_all_shards(to_set_array(baskets), constraints, "maximal", "pincer")
    assert actual == mine_by_brute_force(baskets, constraints, "maximal")


def test_pincer_is_exact_beyond_max_bounds():
    # Each basket has one item from each of 12 pairs, so one root has 2,048 maximal itemsets.
    baskets = list(product(*((item, item + 1) for item in range(0, 24, 2))))
    assert len(baskets) // 2 > pincer._MAX_BOUNDS
    actual = mine_all_shards(
        to_set_array(baskets), build_constraints([1] * 24, roots=[0]), "maximal", "pincer"
    )
    assert actual == {basket: 1 for basket in baskets if basket[0] == 0}


@functools.cache
def read_baskets(path):
    """Return the baskets in `path`, with items coded by ascending frequency, and the count of each item."""
    lines = path.read_text(encoding="utf-8").splitlines()
    rows = list(csv.reader(lines)) if path.suffix == ".csv" else [line.split() for line in lines]
    codes = {}
    baskets = to_set_array([codes.setdefault(item, len(codes)) for item in row] for row in rows)
    counts = np.bincount(baskets.items)
    return sets.recode_items(baskets, np.argsort(np.argsort(counts)).astype(np.int32)), np.sort(counts)


@parametrize_miners
def test_itemset_counts_equal_published_counts(public_data, itemset_type, algorithm):
    rows = csv.DictReader((public_data / "known_answers.csv").read_text().splitlines())
    expected = {
        (row["file"], int(row["min_count"])): int(row["count"]) for row in rows if row["what"] == itemset_type
    }
    actual = {}
    for file, min_count in expected:
        baskets, counts = read_baskets(public_data / file)
        actual[file, min_count] = len(
            mine_all_shards(baskets, build_constraints([min_count] * len(counts)), itemset_type, algorithm)
        )
    assert actual == expected != {}
