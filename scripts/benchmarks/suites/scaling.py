"""The Spark engine on separate executors, each with one core and a 2 GB heap."""

from collections.abc import Iterator, Mapping
from typing import Any

from scripts.benchmarks.cases import Case, Run
from scripts.benchmarks.datasets import SortedBaskets
from scripts.benchmarks.measurement import Record
from scripts.benchmarks.runners.kernels import run_kernel_in_processes
from scripts.benchmarks.runners.python_api import mine_to_files
from scripts.benchmarks.runs import PLAIN_WORKER, SPARK_WORKER, create_armining_run, create_spark_run
from scripts.benchmarks.workloads import compute_min_count, scale_quest

_EXECUTORS_CASE = "two executors against one"
_PROCESSES_CASE = "two processes against one, with no Spark"
_MIN_EFFICIENCY = 0.9


def generate_cases(scale: float) -> Iterator[Case]:
    small_input, large_input = scale_quest(2e6, scale), scale_quest(20e6, scale)

    def create_run(executor_count: int, data: Any, **options: Any) -> Run:
        worker = SPARK_WORKER._replace(master=f"local-cluster[{executor_count},1,2048]", is_isolated=True)
        return create_spark_run(mine_to_files, data, worker, min_support=0.001, **options)

    subject, goals = create_run(2, large_input), {"growth": 11, "driver memory": 1.25}
    yield Case("2M to 20M baskets", subject, goals=goals, small_input=create_run(2, small_input))
    yield Case(_EXECUTORS_CASE, subject, (create_run(1, large_input),))
    min_count = compute_min_count(small_input)
    two_processes, one_process = (
        create_armining_run(
            run_kernel_in_processes, small_input, PLAIN_WORKER, min_count=min_count, process_count=count
        )
        for count in (2, 1)
    )
    yield Case(_PROCESSES_CASE, two_processes, (one_process,))
    for name, shuffled_run in [
        ("20M sorted baskets, which need the shuffle", create_run(2, SortedBaskets(large_input))),
        ("20M baskets with partitions=4", create_run(2, large_input, partitions=4)),
    ]:
        yield Case(name, shuffled_run, (subject,), {"cost": 1.3})


def summarize_results(cases: Mapping[str, Record]) -> Iterator[str]:
    metrics = [cases.get(name, {}).get("metrics", {}) for name in (_EXECUTORS_CASE, _PROCESSES_CASE)]
    if all("speed-up" in case_metrics for case_metrics in metrics):
        efficiency = metrics[0]["speed-up"] / metrics[1]["speed-up"]
        text = f"{efficiency:.0%} (at least {_MIN_EFFICIENCY:.0%})"
        text = text if efficiency >= _MIN_EFFICIENCY else f"**{text}, missed**"
        yield f"The speed-up of two executors, relative to that of two plain processes: {text}."
