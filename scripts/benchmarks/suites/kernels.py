"""The kernels on one core, against PyFIM and each other; condensed itemsets and budget errors end to end."""

from collections.abc import Iterator
from dataclasses import replace

from scripts.benchmarks import runs
from scripts.benchmarks.cases import Case, Run
from scripts.benchmarks.datasets import RandomBaskets, RandomSequence
from scripts.benchmarks.runners.kernels import run_counting_kernel, run_kernel, run_over_budget
from scripts.benchmarks.runners.peers import (
    run_pyfim,
    run_pyfim_counting,
    run_pyfim_kernel,
    run_pyfim_materializing,
)
from scripts.benchmarks.runners.python_api import mine_to_files
from scripts.benchmarks.workloads import (
    CHESS,
    CONNECT,
    DENSE_WORKLOADS,
    MUSHROOM,
    SPARSE_WORKLOADS,
    Workload,
    compute_min_count,
    scale_quest,
)

_CONDENSED_WORKLOADS = (Workload(MUSHROOM, 82), Workload(CHESS, 1598), Workload(CONNECT, 33779))
_ALGORITHMS = {"all": ("eclat", "fpgrowth", "hmine", "apriori"), "maximal": ("maxminer", "pincer")}
_SAMPLE_COUNT = 9
# PyFIM takes over 0.5 s for each of these, except that it counts mushroom in less at every threshold.
_COUNTED_WORKLOADS = (Workload(MUSHROOM, 1), Workload(CHESS, 640), Workload(CONNECT, 13512))
_MATERIALIZED_WORKLOADS = (Workload(MUSHROOM, 406), Workload(CHESS, 1500), Workload(CONNECT, 50000))
_MAX_BUDGET_ERROR_SECONDS = 5


def generate_cases(scale: float) -> Iterator[Case]:
    for workload in (*SPARSE_WORKLOADS, *DENSE_WORKLOADS):
        goal = 2 if workload in SPARSE_WORKLOADS else 0.5
        yield from _generate_kernel_cases(workload.title, workload, "all", goal)
        yield from _generate_named_algorithm_cases(workload)
    yield from _generate_dense_cases()
    yield from _generate_budget_cases()
    data = scale_quest(5e6, scale)
    min_count = compute_min_count(data)
    for itemset_type in ("closed", "maximal"):
        for workload in _CONDENSED_WORKLOADS:
            yield from _generate_kernel_cases(
                f"{workload.title}, {itemset_type}", workload, itemset_type, 0.5
            )
        subject = runs.create_spark_run(
            mine_to_files, data, min_count=min_count, itemsets=itemset_type, rules=False
        )
        baselines = runs.create_pyfim_runs(
            run_pyfim, data, min_count, runs.ISOLATED_WORKER, itemset_type=itemset_type
        )
        yield Case(
            f"5M baskets, {itemset_type}, end to end",
            subject,
            baselines,
            {"speed-up": 2},
            requires_thorough=True,
        )


def _generate_kernel_cases(name: str, workload: Workload, itemset_type: str, goal: float) -> Iterator[Case]:
    """Yield `algorithm="auto"` against PyFIM with the speed-up `goal`, then against each algorithm."""
    subject = _create_kernel_run(workload, itemset_type)
    pyfim_runs = runs.create_pyfim_runs(run_pyfim_kernel, *workload, itemset_type=itemset_type)
    yield Case(name, subject, pyfim_runs, {"speed-up": goal}, sample_count=_SAMPLE_COUNT)
    if algorithm_runs := tuple(
        replace(
            runs.add_arguments(subject, algorithm=algorithm), tool=f"armining {algorithm}", timeout_seconds=20
        )
        for algorithm in _ALGORITHMS.get(itemset_type, ())
    ):
        yield Case(f"{name}: auto", subject, algorithm_runs, {"cost": 1.3})


def _generate_named_algorithm_cases(workload: Workload) -> Iterator[Case]:
    """Yield each algorithm that PyFIM also has against PyFIM's, which only counts the itemsets."""
    for algorithm in ("eclat", "fpgrowth", "apriori"):
        subject = runs.add_arguments(_create_kernel_run(workload, "all"), algorithm=algorithm)
        baseline = runs.create_peer_run(
            "PyFIM", run_pyfim_kernel, runs.PLAIN_WORKER, *workload, algorithm=algorithm, itemset_type="all"
        )
        yield Case(f"{workload.title}: {algorithm}", subject, (baseline,), {"speed-up": 1})


def _generate_dense_cases() -> Iterator[Case]:
    """Yield `algorithm="auto"` against PyFIM at low thresholds, with both counting or both materializing."""
    for mode, workloads, runner, pyfim_runner in (
        ("counting", _COUNTED_WORKLOADS, run_counting_kernel, run_pyfim_counting),
        ("materializing", _MATERIALIZED_WORKLOADS, run_kernel, run_pyfim_materializing),
    ):
        for workload in workloads:
            subject = runs.create_armining_run(
                runner, workload.data, runs.PLAIN_WORKER, min_count=workload.min_count
            )
            baselines = runs.create_pyfim_runs(pyfim_runner, *workload)
            yield Case(f"{workload.title}, {mode}", subject, baselines, {"speed-up": 2})


def _generate_budget_cases() -> Iterator[Case]:
    """Yield searches that exceed the default `max_itemsets`, on both engines."""
    baskets, sequence = RandomBaskets(3000, 80, 0.5), RandomSequence(200_000, 1000)
    basket_options = {"function_name": "mine", "min_support": 0.01}
    sequence_options = {
        "function_name": "mine_sequences",
        "sequence_col": "sequence_id",
        "time_col": "time",
        "item_col": "item",
        "max_length": 3,
    }
    for engine, create_run in (("local", runs.create_local_run), ("Spark", runs.create_spark_run)):
        for name, subject in (
            ("3,000 random baskets of 80 items", create_run(run_over_budget, baskets, **basket_options)),
            ("one sequence of 200,000 events", create_run(run_over_budget, sequence, **sequence_options)),
        ):
            yield Case(
                f"{name}, over budget, {engine}", subject, goals={"seconds": _MAX_BUDGET_ERROR_SECONDS}
            )


def _create_kernel_run(workload: Workload, itemset_type: str) -> Run:
    return runs.create_armining_run(
        run_kernel, workload.data, runs.PLAIN_WORKER, min_count=workload.min_count, itemset_type=itemset_type
    )
