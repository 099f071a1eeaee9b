"""Recommending for one basket, loading a recommender, backtesting, and recommending in batch."""

import functools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import armining
from scripts.benchmarks import answers, runs
from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.cases import Case, Run
from scripts.benchmarks.measurement import Record
from scripts.benchmarks.runners.python_api import get_cached_model, mine_to_files, run_model_operation
from scripts.benchmarks.workers import RunContext
from scripts.benchmarks.workloads import RETAIL, compute_min_count, scale_quest

_RETAIL_OPTIONS: dict[str, Any] = {
    "min_count": 12,
    "min_confidence": 0.05,
    "max_consequent": 1,
}  # 239,416 rules
_LATENCY_CASE_NAME = "one basket, mean"
_K, _REQUEST_COUNT = 5, 5000


def generate_cases(scale: float) -> Iterator[Case]:
    dictionary_run = Run(
        "Python dictionary", query_dictionary_index, runs.LOCAL_ENGINE_WORKER, {"data": RETAIL}
    )
    yield Case(
        _LATENCY_CASE_NAME,
        runs.create_local_run(query_recommender, RETAIL),
        (dictionary_run,),
        {"speed-up": 10},
    )
    yield Case("load_recommender", runs.create_local_run(load_recommender, RETAIL), goals={"seconds": 1})
    yield Case("load_recommender, whole process", runs.create_local_run(load_in_new_process, RETAIL))
    yield Case(
        "backtest at three confidences against recommend",
        runs.create_local_run(apply_model, RETAIL, method="backtest", min_confidences=[0.05, 0.2, 0.5]),
        (runs.create_local_run(apply_model, RETAIL, method="recommend_to_arrow"),),
        {"cost": 5},
    )
    data = scale_quest(1e6, scale)
    min_count = compute_min_count(data)
    yield Case(
        "1M baskets, save_recommendations against mine",
        runs.create_local_run(
            run_model_operation, data, operation="save_recommendations", min_count=min_count
        ),
        (runs.create_local_run(mine_to_files, data, min_count=min_count),),
        {"cost": 2},
        compares_answers=False,
    )
    yield Case(
        "1M baskets, recommend against mine, whole process",
        runs.create_local_run(run_recommend_command, data, min_count=min_count),
        (runs.create_command_run("mine DATA --output OUTPUT", data, engine="local", min_count=min_count),),
        {"cost": 2},
        compares_answers=False,
    )


def summarize_results(cases: Mapping[str, Record]) -> Iterator[str]:
    case = cases.get(_LATENCY_CASE_NAME)
    for record in (case["subject"], *case["baselines"]) if case else ():
        latencies = [
            f"{name.split()[-1]} {value / 1000:,.1f} µs"
            for name, value in record["answer"].items()
            if " p" in name
        ]
        yield f"One basket, {record['tool']}: {', '.join(latencies)}."


def query_recommender(context: RunContext, data: Path, engine: str) -> DeferredAnswer:
    recommender = armining.load_recommender(_save_model(context.scratch_directory, data, **_RETAIL_OPTIONS))
    return _measure_requests(context, data, "recommender", recommender.recommend)


def query_dictionary_index(context: RunContext, data: Path) -> DeferredAnswer:
    return _measure_requests(context, data, "dictionary", _build_dictionary_index(data))


def load_recommender(context: RunContext, data: Path, engine: str) -> None:
    path = _save_model(context.scratch_directory, data, **_RETAIL_OPTIONS)
    with context.measure_time():
        armining.load_recommender(path)


def load_in_new_process(context: RunContext, data: Path, engine: str) -> None:
    path = _save_model(context.scratch_directory, data, **_RETAIL_OPTIONS)
    context.measure_program(
        "python", "-c", "import armining, sys; armining.load_recommender(sys.argv[1])", path
    )


def apply_model(context: RunContext, data: Path, method: str, **options: Any) -> None:
    model = get_cached_model(data, engine="local", **_RETAIL_OPTIONS)
    with context.measure_time():
        getattr(model, method)(data, **options)


def run_recommend_command(context: RunContext, data: Path, engine: str, min_count: int) -> None:
    path = _save_model(context.scratch_directory, data, min_count=min_count)
    context.measure_program(
        "armining", "recommend", path, data, "--output", context.output_path, "--engine", engine
    )


def _measure_requests(
    context: RunContext, data: Path, name: str, recommend: Callable[[list[Any]], list[Any]]
) -> DeferredAnswer:
    """Time each of `_REQUEST_COUNT` baskets once, after a warm-up on as many other baskets."""
    column = pq.read_table(data)["items"]
    baskets = column.take(np.random.default_rng(0).permutation(len(column))[: 2 * _REQUEST_COUNT]).to_pylist()
    for basket in baskets[_REQUEST_COUNT:]:
        recommend(basket)
    results, timestamps = [], []
    with context.measure_time(operation_count=_REQUEST_COUNT):
        timestamps.append(time.perf_counter_ns())
        for basket in baskets[:_REQUEST_COUNT]:
            results.append(recommend(basket))
            timestamps.append(time.perf_counter_ns())
    latencies = {f"{name} p{rank}": int(np.percentile(np.diff(timestamps), rank)) for rank in (50, 99)}
    ranked_items = pa.array([[f"{rank}:{entry[0]}" for rank, entry in enumerate(row)] for row in results])
    return lambda: answers.checksum_columns("baskets", np.arange(_REQUEST_COUNT), ranked_items) | latencies


@functools.cache
def _build_dictionary_index(data: Path) -> Callable[[list[Any]], list[Any]]:
    """Return a recommender that files each rule, in rank order, under its rarest antecedent item."""
    rules = get_cached_model(data, engine="local", **_RETAIL_OPTIONS).to_arrow().to_pylist()
    rules.sort(key=lambda rule: (-rule["confidence"], -rule["support_count"], rule["consequent"]))
    frequencies = Counter([*rule["antecedent"] for rule in rules])
    rules_by_item = defaultdict(list)
    for rank, rule in enumerate(rules):
        entry = (rule["consequent"][0], rule["confidence"], rule["lift"], rule["support_count"])
        rules_by_item[min(rule["antecedent"], key=frequencies.__getitem__)].append(
            (rank, frozenset(rule["antecedent"]), entry)
        )

    def recommend_items(basket: list[Any]) -> list[Any]:
        items = set(basket)
        matches = [
            (rank, entry)
            for item in items
            for rank, antecedent, entry in rules_by_item.get(item, ())
            if antecedent <= items and entry[0] not in items
        ]
        best_entries: dict[Any, Any] = {}
        for _, entry in sorted(matches):
            best_entries.setdefault(entry[0], entry)
            if len(best_entries) == _K:
                break
        return list(best_entries.values())

    return recommend_items


@functools.cache
def _save_model(scratch_directory: Path, data: Path, **options: Any) -> Path:
    path = scratch_directory / f"serving-{data.name}"
    get_cached_model(data, engine="local", **options).save(path)
    return path
