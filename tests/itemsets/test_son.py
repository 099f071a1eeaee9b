"""Each search strategy against brute force, with limits low enough to force that strategy."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from armining import limits
from armining.errors import BudgetError, InputError
from armining.itemsets import partition_plan, son, support_counting
from armining.itemsets.search_spec import SearchSpec, aggregate_group_statistics
from armining.itemsets.support_counting import count_supports
from armining.kernels.counting import trie_counting
from armining.kernels.miners import dispatch
from armining.kernels.structures import sets
from armining.transactions.dataset import read_dataset
from armining.transactions.homogeneity import BlockVariance
from armining.transactions.vocabulary import Vocabulary
from tests.in_memory_data import create_source
from tests.kernels.oracle import build_constraints, collect_itemsets, draw_search_inputs, mine_by_brute_force
from tests.pickling_engine import ListDataset
from tests.set_conversion import to_set_array

small_limits = st.fixed_dictionaries(
    {"MIN_LOCAL_COUNT": st.sampled_from([1, 4])},
    optional={
        "MAX_PARTITION_ITEMS": st.sampled_from([150, 400]),
        "MAX_DRIVER_BYTES": st.just(0),
        "MAX_CANDIDATES_PER_JOB": st.just(40),
        "MAX_LOCAL_CANDIDATES": st.sampled_from([3, 60]),
        "MIN_SAMPLE_SUPPORT_COUNT": st.sampled_from([1, 4]),
        "MIN_LOCAL_COUNT_FOR_MARGIN": st.just(1),
    },
)


def build_search_input(
    baskets,
    constraints,
    itemset_type="all",
    algorithm="auto",
    core_count=2,
    max_itemsets=10**6,
    block_count=3,
):
    """Return a dataset of `baskets`, and a search for `constraints` in which each item is its own code."""
    items = np.arange(len(constraints.root_mask))
    table = pa.table(
        {
            "group": 0 * items,
            "item": items,
            "count": np.array([sum(item in basket for basket in baskets) for item in items], int),
            "min_count": constraints.min_counts,
        }
    )
    search = SearchSpec(
        Vocabulary.from_table(table, pa.nulls(1), np.array([len(baskets)]), None),
        np.array([constraints.min_counts.max(initial=1)]),
        np.ones(len(items), bool),
        constraints.root_mask,
        constraints.conflicts,
        constraints.max_length,
        itemset_type,
        algorithm,
        max_itemsets,
        stops_early=True,
    )
    return read_dataset(
        create_source(baskets, task_count=block_count, item_type=pa.int64(), core_count=core_count)
    ), search


@settings(max_examples=400)
@given(
    draw_search_inputs(),
    st.sampled_from(["all", "all", "closed", "maximal"]),
    st.none() | st.integers(1, 8),
    st.sampled_from(["son", "sampling"]),
    st.integers(1, 6),
    st.booleans(),
    small_limits,
)
def test_every_strategy_equals_brute_force(
    search_input, itemset_type, partitions, strategy, core_count, is_sorted, limit_overrides
):
    baskets, constraints = search_input
    baskets = sorted(baskets) if is_sorted else baskets
    if itemset_type != "all" and {"MAX_PARTITION_ITEMS", "MAX_LOCAL_CANDIDATES"} <= limit_overrides.keys():
        partitions = partitions or 1  # otherwise the run may raise BudgetError
    with patch.multiple(limits, **limit_overrides):
        output = son.find_itemsets(
            *build_search_input(baskets, constraints, itemset_type, core_count=core_count),
            partitions,
            strategy,
        )
    expected = mine_by_brute_force(baskets, constraints, itemset_type)
    assert collect_itemsets(output.itemsets.collect_records()) == expected
    itemset_counts, max_lengths = aggregate_group_statistics(output.itemsets, 1)
    assert (itemset_counts[0], max_lengths[0]) == (len(expected), max(map(len, expected), default=0))


@pytest.mark.parametrize("algorithm", ["apriori", "eclat", "fpgrowth", "hmine"])
@settings(max_examples=25)
@given(draw_search_inputs(), st.integers(1, 8), st.booleans())
def test_each_algorithm_on_up_to_eight_partitions(algorithm, search_input, partitions, is_sorted):
    baskets, constraints = search_input
    baskets = sorted(baskets) if is_sorted else baskets
    with patch.object(limits, "MIN_LOCAL_COUNT", 1):
        output = son.find_itemsets(
            *build_search_input(baskets, constraints, algorithm=algorithm), partitions, "son"
        )
    assert collect_itemsets(output.itemsets.collect_records()) == mine_by_brute_force(baskets, constraints)


def generate_baskets(basket_count, probabilities):
    rows = np.random.default_rng(0).random((basket_count, len(probabilities))) < probabilities
    return [np.flatnonzero(row).tolist() for row in rows]


@settings(max_examples=150)
@given(draw_search_inputs(), st.integers(1, 3), st.sampled_from([10, 40, 150]), st.sampled_from([1, 900]))
def test_mining_without_a_shuffle_equals_brute_force_on_heterogeneous_blocks(
    search_input, core_count, max_load, min_count_for_margin
):
    baskets, constraints = search_input
    limit_overrides = {
        "MAX_PARTITION_ITEMS": max_load,
        "MIN_LOCAL_COUNT_WITHOUT_SHUFFLE": 0,
        "MIN_LOCAL_COUNT_FOR_MARGIN": min_count_for_margin,
    }
    with patch.multiple(limits, **limit_overrides), patch.object(BlockVariance, "is_homogeneous", True):
        dataset, search = build_search_input(
            sorted(baskets), constraints, core_count=core_count, block_count=12
        )
        plan = partition_plan.plan_without_shuffle(search, dataset)
    assume(plan)
    assert collect_itemsets(
        son.run_son(dataset, search, plan).itemsets.collect_records()
    ) == mine_by_brute_force(baskets, constraints)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_only_ordered_baskets_are_shuffled_and_a_margin_avoids_pass_two(is_sorted):
    baskets = generate_baskets(40_000, [0.5] * 6)
    baskets = sorted(baskets) if is_sorted else baskets
    constraints = build_constraints([5_000] * 6)  # the expected count of each triple
    dataset, search = build_search_input(baskets, constraints, block_count=16)
    with (
        patch.object(limits, "MAX_PARTITION_ITEMS", 60_000),
        patch.object(
            ListDataset, "shuffle_records", autospec=True, side_effect=ListDataset.shuffle_records
        ) as shuffle,
        patch.object(support_counting, "_count_candidate_batch", side_effect=AssertionError),
    ):
        output = son.find_itemsets(dataset, search, None, "son")
    assert shuffle.called == is_sorted
    assert output.partition_count == 4
    assert collect_itemsets(output.itemsets.collect_records()) == mine_by_brute_force(baskets, constraints)


def test_a_task_splits_its_blocks_into_partitions_and_verifies_their_fingerprints():
    baskets, constraints = generate_baskets(4_000, [0.5] * 6), build_constraints([500] * 6)
    dataset, search = build_search_input(baskets, constraints, block_count=40)
    with patch.object(limits, "MAX_PARTITION_ITEMS", 12_000):
        plan = replace(partition_plan.plan_without_shuffle(search, dataset), in_place_load=3_000)
    output = son.run_son(dataset, search, plan)
    assert output.partition_count >= partition_plan.compute_group_loads(search)[0] / 3_000
    assert collect_itemsets(output.itemsets.collect_records()) == mine_by_brute_force(baskets, constraints)
    with pytest.raises(InputError, match="changed while it was read"):
        son.run_son(replace(dataset, fingerprint=dataset.fingerprint + 1), search, plan)


def test_a_second_pass_finds_itemsets_missing_from_the_sample():
    # Two baskets in a thousand are sampled, too few to contain all five patterns.
    baskets = [list(range(3 * pattern, 3 * pattern + 3)) for pattern in range(5)] * 200
    constraints = build_constraints([200] * 15)
    with patch.object(limits, "MIN_SAMPLE_SUPPORT_COUNT", 0.4):
        output = son.find_itemsets(*build_search_input(baskets, constraints), None, "sampling")
    assert 0 < output.manifest_fields["sample_size"] < 5
    assert output.manifest_fields["passes"] > 1
    assert collect_itemsets(output.itemsets.collect_records()) == mine_by_brute_force(baskets, constraints)


def test_a_representative_sample_needs_one_pass():
    baskets = generate_baskets(20_000, [0.5] * 6)
    constraints = build_constraints([2_500] * 6)
    output = son.find_itemsets(*build_search_input(baskets, constraints), None, "sampling")
    assert output.manifest_fields["sample_size"] < 4_000
    assert output.manifest_fields["passes"] == 1
    assert collect_itemsets(output.itemsets.collect_records()) == mine_by_brute_force(baskets, constraints)


@pytest.mark.parametrize("partition_items", [limits.MAX_PARTITION_ITEMS, 1_000])
def test_false_candidates_do_not_fail_a_small_result(partition_items):
    baskets = [list(range(40))] * 30 + [[item] for item in range(40)] * 20
    with patch.object(limits, "MAX_PARTITION_ITEMS", partition_items):
        output = son.find_itemsets(
            *build_search_input(baskets, build_constraints([32] * 40), max_itemsets=40), 4, "son"
        )
    assert collect_itemsets(output.itemsets.collect_records()) == {(item,): 50 for item in range(40)}
    assert not output.exceeded_groups


@pytest.mark.parametrize("partitions", [1, 2])
def test_blocks_that_changed_since_the_first_pass_fail_the_run(partitions):
    dataset, search = build_search_input([[0, 1]] * 20, build_constraints([8, 8]))
    changed = replace(
        dataset, cached=build_search_input([[1, 0]] * 19 + [[0]], build_constraints([8, 8]))[0].cached
    )
    with pytest.raises(InputError, match="changed while it was read"):
        son.find_itemsets(changed, search, partitions, "son")
    with pytest.raises(InputError, match="changed while it was read"):
        count_supports(changed, search.vocabulary, to_set_array([[0, 1]]))
    assert count_supports(dataset, search.vocabulary, sets.create_empty_sets()).tolist() == []


def test_closed_itemsets_that_exceed_task_memory_raise_budget_error():
    with patch.object(limits, "MAX_PARTITION_ITEMS", 1_000), pytest.raises(BudgetError, match="partitions=1"):
        son.find_itemsets(
            *build_search_input([list(range(40))] * 50, build_constraints([8] * 40), "closed"), None, "son"
        )


@pytest.mark.parametrize("memory_divisor", [1, 3, 6])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_partition_sizes_follow_task_memory(memory_divisor, is_sorted):
    baskets, constraints = generate_baskets(12_000, [0.5] * 6), build_constraints([1_500] * 6)
    dataset, search = build_search_input(
        sorted(baskets) if is_sorted else baskets, constraints, block_count=48
    )
    dataset.cached.engine.task_memory_bytes = limits.MAX_TASK_MEMORY_BYTES // memory_divisor
    with (
        patch.object(limits, "MAX_PARTITION_ITEMS", 66_000),  # the load is about 60,000
        patch.object(dispatch, "mine_itemsets", wraps=dispatch.mine_itemsets) as mine_itemsets,
    ):
        output = son.find_itemsets(dataset, search, None, "son")
    partitions = [call.args[0] for call in mine_itemsets.call_args_list]
    max_load = max(len(partition.items) + 2 * sets.get_set_count(partition) for partition in partitions)
    assert 66_000 / memory_divisor / 2 < max_load <= 66_000 / memory_divisor
    assert collect_itemsets(output.itemsets.collect_records()) == mine_by_brute_force(baskets, constraints)


@pytest.mark.parametrize("memory_divisor", [1, 6])
def test_counting_batches_follow_task_memory(memory_divisor):
    baskets, constraints = generate_baskets(200, [0.5] * 6), build_constraints([1] * 6)
    dataset, search = build_search_input(baskets, constraints)
    dataset.cached.engine.task_memory_bytes = limits.MAX_TASK_MEMORY_BYTES // memory_divisor
    expected = mine_by_brute_force(baskets, constraints)
    with (
        patch.object(limits, "MAX_CANDIDATES_PER_JOB", 60),
        patch.object(trie_counting, "count_supports", wraps=trie_counting.count_supports) as count_batch,
    ):
        counts = count_supports(dataset, search.vocabulary, to_set_array(expected))
    assert (
        max(sets.get_set_count(call.args[1]) for call in count_batch.call_args_list) == 60 // memory_divisor
    )
    assert counts.tolist() == list(expected.values())
