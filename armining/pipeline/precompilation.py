"""Filling the kernel cache ahead of a run, by mining synthetic baskets on the local engine.

Numba compiles under a global lock, so parallel compilation needs processes. They share the cache, whose
per-module locks prevent duplicate work.
"""

import functools
import pickle
import sys
import threading
from collections.abc import Mapping
from typing import Any
lazy import subprocess
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from armining.errors import ArminingError
from armining.execution.host_resources import GIB, detect_host_resources
from armining.execution.local.engine import LocalEngine
from armining.execution.resources import open_temporary_scope
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.kernels.compilation import get_cache_directory, has_cache_entries
from armining.kernels.encoding.bitmask_recoding import MIN_BITMASK_ITEMS, recode_many_sets
from armining.kernels.rules import rule_generation
from armining.kernels.structures import sets
from armining.options.declarations import InputOptions, Options
from armining.pipeline.backend import LocalBackend
from armining.pipeline.mining import MiningRun, mine_input
from armining.rules.scoring import score_rules
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.vocabulary import Vocabulary
lazy from armining.execution.serialization import serialize_record
lazy from armining.options.comparison_options import ComparisonOptions
lazy from armining.options.recommendation_options import BacktestOptions
lazy from armining.options.sequence_options import HistoryOptions, SequenceOptions
lazy from armining.persistence.dictionary_compaction import compact_dictionaries
lazy from armining.pipeline.backtest import run_backtest
lazy from armining.pipeline.comparison import compare_inputs
lazy from armining.pipeline.profiling import profile_input
lazy from armining.pipeline.recommendation import RecommendationRequest, build_run_index
lazy from armining.pipeline.sequence_mining import mine_sequence_input
lazy from armining.pipeline.sequence_recommendation import NextItemRequest
lazy from armining.rules.online_recommender import Recommender

_KERNEL_SELECTING_OPTIONS = {"itemsets", "algorithm", "rules", "measures", "non_redundant", "significance"}
_BASKET_COUNT, _BASKET_LENGTH, _ITEM_COUNT = 20_000, 4, 3000
_THRESHOLDS: dict[str, Any] = {"min_count": 12, "min_confidence": 0.1}

# Together these runs call the kernels of every option. Neighbours share few, since they run concurrently.
_OPTION_VARIANTS: tuple[Mapping[str, Any], ...] = (
    {},
    {"itemsets": "closed"},
    {"algorithm": "fpgrowth", "measures": ["all"], "non_redundant": True, "significance": 0.05},
    {"algorithm": "apriori", "partitions": 2},
    {"algorithm": "eclat", "min_interest": 1.1, "max_length": 2},
    {"itemsets": "maximal"},
    {"algorithm": "hmine", "strategy": "sampling", "min_count": 500},
    {"itemsets": "maximal", "algorithm": "maxminer"},
    {"itemsets": "maximal", "algorithm": "pincer"},
)


def precompile_kernels(options: Options) -> None:
    """Compile or load the kernels that `options` select. Executors on this machine then find them cached."""
    selected = options.model_dump(include=_KERNEL_SELECTING_OPTIONS)
    with open_temporary_scope():
        _mine_synthetic_baskets(**selected, partitions=min(options.partitions or 1, 2))


def precompile_all_kernels() -> None:
    """Compile the kernels of every option and operation, with one process for each core."""
    if get_cache_directory() is None:
        raise ArminingError("No kernel cache directory is writable. Set NUMBA_CACHE_DIR to one that is.")
    targets = ["rules", *map(str, range(len(_OPTION_VARIANTS))), "operations", "values", "sequences"]
    with ThreadPoolExecutor(detect_host_resources().worker_count) as pool:
        for process in pool.map(_run_compiler_process, targets):
            if process.returncode:
                raise ArminingError(f"Compiling the kernels failed: {process.stderr.strip()}")


@functools.cache
def start_rule_kernel_compilation() -> None:
    """If the rule kernels are not cached, compile them in another process while this one compiles a miner."""
    if sys.executable and get_cache_directory() and not has_cache_entries(rule_generation.__name__):
        threading.Thread(target=_run_compiler_process, args=["rules"], daemon=True).start()


def _run_compiler_process(target: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", __name__, target]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def _create_backend() -> LocalBackend:
    return LocalBackend(LocalEngine(thread_count=1, memory_limit=4 * GIB))


def _generate_baskets() -> pa.Table:
    """Return a few frequent items and many rare ones, so that a search takes its dense and sparse paths."""
    items = _ITEM_COUNT ** np.random.default_rng(0).random(_BASKET_COUNT * _BASKET_LENGTH)
    offsets = np.arange(0, len(items) + 1, _BASKET_LENGTH, dtype=np.int32)
    return pa.table({"items": pa.ListArray.from_arrays(offsets, items.astype(np.int64))})


def _mine_synthetic_baskets(**options: Any) -> MiningRun:
    if "min_interest" in options:
        item_codes = np.arange(_ITEM_COUNT)
        options["hierarchy"] = pa.table({"item": item_codes, "category": item_codes // 100})
    run = mine_input(_create_backend(), _generate_baskets(), Options(**_THRESHOLDS | options))
    for name in ("itemsets", "rules"):
        run.result.get_table(name).to_arrow()
    return run


def _compile_rule_kernels() -> None:
    """Score the itemsets of one basket of two items, which needs no miner."""
    ones, mask = np.ones(3, np.int64), np.ones(2, bool)
    items = pa.table({"group": [0, 0], "item": [0, 1], "count": [1, 1], "min_count": [1, 1]})
    vocabulary = Vocabulary.from_table(items, pa.nulls(1), ones[:1], None)
    itemsets = sets.Itemsets(sets.from_lengths(np.array([1, 1, 2]), np.array([0, 1, 0, 1])), ones)
    cached = _create_backend().engine.distribute_records([itemsets])
    mined = MinedItemsets(vocabulary, cached, np.array([3]), np.array([2]), True, mask, mask, None, None)
    score_rules(mined, ItemEncoding.create_identity(pa.int64()), Options()).rules.to_arrow()
    compact_dictionaries(pa.array(["item"]).dictionary_encode())


def _compile_operation_kernels() -> None:
    """Compile the kernels for grouped `long` input, profiles, applying a model, and serialization."""
    backend, baskets = _create_backend(), _generate_baskets()
    rows = pa.table({"basket": [1, 2, 1], "item": ["a", "b", "c"], "shop": [1, 2, 1]})
    mine_input(backend, rows, Options(basket_col="basket", item_col="item", group_col="shop"))
    profile_input(backend, baskets, Options())
    compare_inputs(backend, [baskets, baskets[: len(baskets) // 2]], ComparisonOptions(**_THRESHOLDS))
    run, ranking = _mine_synthetic_baskets(), BacktestOptions()
    request = RecommendationRequest(run, InputOptions(), ranking)
    Recommender(build_run_index(run, ranking, None))
    run_backtest(backend, baskets, run, InputOptions(), ranking)
    request.compute_table(backend, baskets).to_arrow()
    recode_many_sets(sets.create_singletons(np.zeros(MIN_BITMASK_ITEMS, np.int32)), np.zeros(1, np.int32))
    pickle.loads(serialize_record(sets.create_singletons(np.arange(1 << 20) % 1000)))


def _compile_value_kernels() -> None:
    """Compile the kernels for `value_expr`, `min_value`, `weight_col`, `customer_col` and `across_level`."""
    rows = pa.table({"basket": [1, 1, 2], "item": [1, 2, 1], "price": [0.5, 1.0, 2.0], "count": [2, 2, 1]})
    columns: dict[str, Any] = {"basket_col": "basket", "item_col": "item", "value_expr": "price"}
    hierarchy = pa.table({"item": [1, 2], "level": [1, 2]})
    for options in (
        Options(**columns, min_value=1, hierarchy=hierarchy, across_level="level"),
        Options(**columns, weight_col="count", customer_col="basket"),
    ):
        mine_input(_create_backend(), rows, options).result.get_table("rules").to_arrow()


def _compile_sequence_kernels() -> None:
    """Compile the kernels that mine, count and match sequences, with integer and floating-point times."""
    backend = _create_backend()
    options = SequenceOptions(sequence_col="key", time_col="time", item_col="item", min_count=2)
    for times in ([1, 2, 1, 2], [1.0, 2.0, 1.0, 2.0]):
        rows = pa.table({"key": [1, 1, 2, 2], "time": times, "item": ["a", "b", "a", "b"]})
        run = mine_sequence_input(backend, rows, options)
        NextItemRequest(run, HistoryOptions(), BacktestOptions()).compute_table(backend, rows).to_arrow()


if __name__ == "__main__":
    match sys.argv[1]:
        case "rules":
            _compile_rule_kernels()
        case "values":
            _compile_value_kernels()
        case "sequences":
            _compile_sequence_kernels()
        case "operations":
            _compile_operation_kernels()
        case variant_index:
            _mine_synthetic_baskets(**_OPTION_VARIANTS[int(variant_index)])
