"""The local engine against the one-machine libraries, on two threads, and under a memory limit."""

import functools
import multiprocessing
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from scripts.benchmarks import answers, runs
from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.cases import Case
from scripts.benchmarks.datasets import JoinedBaskets, PublicFile
from scripts.benchmarks.measurement import Record
from scripts.benchmarks.reporting import describe_geometric_mean
from scripts.benchmarks.runners.peers import run_pyfim, run_rusket
from scripts.benchmarks.runners.python_api import checksum_itemset_table, mine_itemset_table, mine_to_memory
from scripts.benchmarks.workers import RunContext
from scripts.benchmarks.workloads import (
    DENSE_WORKLOADS,
    GROCERIES,
    ONLINE_RETAIL,
    RETAIL,
    T10,
    Workload,
    compute_min_count,
    scale_quest,
)

_MINE_COMMAND = "mine DATA --output OUTPUT"
_WARM_WORKLOADS = {
    f"{workload.title}, warm call": workload
    for workload in (
        *(Workload(GROCERIES, 10), Workload(RETAIL, 89), Workload(T10, 20), Workload(ONLINE_RETAIL, 259)),
        *DENSE_WORKLOADS,
    )
}
_THREAD_CASE_NAMES = ("two threads against one", "two threads against two independent processes")


def generate_cases(scale: float) -> Iterator[Case]:
    csv_file = PublicFile("groceries_baskets.csv")
    yield Case(
        "groceries CSV at 10, whole process",
        runs.create_command_run(
            _MINE_COMMAND, csv_file, engine="local", layout="baskets", header=False, min_count=10
        ),
        (
            replace(
                runs.create_peer_run("mlxtend", run_mlxtend_script, runs.PLAIN_WORKER, csv_file, 10),
                warm_up_seconds=10,
            ),
        ),
        {"speed-up": 2},
        sample_count=runs.COMMAND_SAMPLE_COUNT,
    )
    for name, workload in _WARM_WORKLOADS.items():
        yield Case(
            name,
            runs.create_local_run(mine_to_memory, workload.data, min_count=workload.min_count),
            (*runs.create_rusket_runs(run_rusket, *workload), *runs.create_pyfim_runs(run_pyfim, *workload)),
            {"speed-up": 1},
            sample_count=runs.SHORT_CASE_SAMPLE_COUNT,
        )

    data = scale_quest(1e6, scale)
    options: dict[str, Any] = {"min_count": compute_min_count(data)}
    joined_run = runs.create_local_run(
        mine_to_memory, JoinedBaskets(data), items_col="items", item_separator=",", **options
    )
    csv_run = runs.create_local_run(
        mine_to_memory, replace(data, layout="csv"), layout="baskets", header=False, **options
    )
    yield Case(
        "1M baskets in one field against plain CSV", joined_run, (csv_run,), {"cost": 2}, sample_count=7
    )

    data = scale_quest(5e6, scale)
    min_count = compute_min_count(data)
    yield Case(
        "5M baskets, whole process",
        runs.create_command_run(_MINE_COMMAND, data, engine="local", min_count=min_count, rules=False),
        runs.create_rusket_runs(run_rusket_script, data, min_count),
        {"speed-up": 8, "memory": 1 / 3},
        sample_count=5,
    )
    one_thread, two_threads = (
        runs.create_local_run(mine_to_memory, data, min_count=min_count, threads=count) for count in (1, 2)
    )
    two_processes = replace(
        one_thread, runner=mine_in_two_processes, worker=runs.ISOLATED_WORKER, warm_up_seconds=0
    )
    yield Case(_THREAD_CASE_NAMES[0], two_threads, (one_thread,), {"speed-up": 1.6}, sample_count=7)
    yield Case("two independent processes against one", two_processes, (one_thread,), sample_count=7)
    yield Case(_THREAD_CASE_NAMES[1], two_threads, (two_processes,), {"speed-up": 0.9}, sample_count=7)

    data = scale_quest(50e6, scale)
    unlimited_run = runs.create_command_run(
        _MINE_COMMAND, data, engine="local", min_count=compute_min_count(data)
    )
    limited_run = runs.add_arguments(unlimited_run, memory_limit="2GB")
    yield Case("50M baskets with memory_limit=2GB", limited_run, (unlimited_run,), {"peak megabytes": 2000})


def summarize_results(cases: Mapping[str, Record]) -> Iterator[str]:
    yield from describe_geometric_mean("of warm calls", filter(None, map(cases.get, _WARM_WORKLOADS)), goal=2)
    if all(name in cases for name in _THREAD_CASE_NAMES):
        is_met = any(not cases[name]["missed_goals"] for name in _THREAD_CASE_NAMES)
        yield f"Two threads must meet either of their two goals: {'met' if is_met else '**missed**'}."
        yield "The time of two independent processes is half of the time for their two concurrent runs."


def run_mlxtend_script(context: RunContext, data: Path, min_count: int) -> DeferredAnswer:
    context.measure_module("scripts.benchmarks.programs.mlxtend_rules", data, context.output_path, min_count)
    return lambda: answers.checksum_result(context.output_path, rule_column="support_count")


def run_rusket_script(context: RunContext, data: Path, min_count: int, algorithm: str) -> DeferredAnswer:
    context.measure_module(
        "scripts.benchmarks.programs.rusket_itemsets", data, context.output_path, min_count, algorithm
    )
    return lambda: answers.checksum_result(context.output_path)


def mine_in_two_processes(context: RunContext, data: Path, **options: Any) -> DeferredAnswer:
    """Measure two concurrent runs in separate processes. The sample is half of their elapsed time."""
    mine_itemsets = functools.partial(mine_itemset_table, data, **options)
    spawn_context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn_context) as first, ProcessPoolExecutor(1, spawn_context) as second:

        def mine_concurrently() -> list[Any]:
            futures = [pool.submit(mine_itemsets) for pool in (first, second)]
            return [future.result() for future in futures]

        mine_concurrently()  # starts both processes and loads their kernels
        with context.measure_time(operation_count=2):
            tables = mine_concurrently()
    return lambda: checksum_itemset_table(tables[0])
