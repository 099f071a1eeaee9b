"""Runners of the mining kernels alone, from integer baskets in memory."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import armining
from armining.kernels.miners import auto, dispatch
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.structures import sets
from armining.transactions.blocks import build_block_from_lists
from armining.transactions.vocabulary import decode_sets
from scripts.benchmarks import answers
from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.workers import RunContext

_SEARCH_COUNT = 10
_BUDGET = 2**50  # never reached


def run_kernel(
    context: RunContext, data: Path, min_count: int, itemset_type: str = "all", algorithm: str = "auto"
) -> DeferredAnswer:
    """Measure one search on one core, including the sorting of items by frequency."""
    item_names, baskets = _read_encoded_baskets(data)
    with context.measure_time():
        frequent_items, batches = _mine_encoded_baskets(baskets, min_count, itemset_type, algorithm)
    itemsets = sets.concatenate_itemsets(batches)
    return lambda: answers.checksum_columns(
        "itemsets", decode_sets(itemsets.sets, item_names.take(frequent_items)), itemsets.counts
    )


def run_counting_kernel(context: RunContext, data: Path, min_count: int) -> DeferredAnswer:
    """Like `run_kernel`, for the count with which a large search checks `max_itemsets`."""
    baskets = _read_encoded_baskets(data)[1]
    with context.measure_time():
        _, recoded_baskets, constraints = _prepare_search(baskets, min_count)
        itemset_count = auto.count_itemsets(recoded_baskets, constraints, SearchShard(), _BUDGET)
    return lambda: {"itemsets": itemset_count}


def run_over_budget(context: RunContext, data: Path, function_name: str, **options: Any) -> None:
    """Measure the time until armining's function `function_name` raises `BudgetError`."""
    with context.measure_time(), suppress(armining.BudgetError):
        getattr(armining, function_name)(data, **options)
        raise AssertionError(f"{function_name} did not exceed max_itemsets")


def run_kernel_in_processes(context: RunContext, data: Path, min_count: int, process_count: int) -> None:
    """Measure ten independent searches in `process_count` processes: an upper bound for parallel speed-up."""
    _run_search(data, min_count)  # the forked processes inherit the baskets and the kernels
    with (
        ProcessPoolExecutor(process_count, multiprocessing.get_context("fork")) as pool,
        context.measure_time(),
    ):
        list(pool.map(_run_search, [data] * _SEARCH_COUNT, [min_count] * _SEARCH_COUNT))


def _run_search(data: Path, min_count: int) -> None:
    _mine_encoded_baskets(_read_encoded_baskets(data)[1], min_count)


def _mine_encoded_baskets(
    baskets: sets.SetArray, min_count: int, itemset_type: str = "all", algorithm: str = "auto"
) -> tuple[np.ndarray, list[sets.Itemsets]]:
    """Return the frequent items by ascending count, and the itemsets as indices into that array."""
    frequent_items, recoded_baskets, constraints = _prepare_search(baskets, min_count)
    batches = dispatch.mine_itemsets(
        recoded_baskets, constraints, algorithm=algorithm, itemset_type=itemset_type, budget=_BUDGET
    )
    return frequent_items, list(batches)


def _prepare_search(baskets: sets.SetArray, min_count: int) -> tuple[np.ndarray, sets.SetArray, Constraints]:
    """Return the frequent items by ascending count, `baskets` as indices into them, and the constraints."""
    item_counts = np.bincount(baskets.items)
    frequent_items = np.argsort(item_counts, kind="stable")[np.count_nonzero(item_counts < min_count) :]
    frequent_count = len(frequent_items)
    new_codes = np.full(len(item_counts), -1, np.int32)
    new_codes[frequent_items] = np.arange(frequent_count)
    constraints = Constraints(
        min_counts=np.full(frequent_count, min_count),
        root_mask=np.ones(frequent_count, bool),
        conflicts=sets.create_empty_sets(frequent_count),
        max_length=frequent_count,
    )
    return frequent_items, sets.recode_items(baskets, new_codes), constraints


@functools.lru_cache(1)
def _read_encoded_baskets(data: Path) -> tuple[pa.Array, sets.SetArray]:
    return build_block_from_lists(pq.read_table(data)["items"])[:2]
