"""From Parquet to written itemsets and rules on both engines, warm, against MLlib's FPGrowth."""

from collections.abc import Iterator, Mapping

from scripts.benchmarks.cases import Case
from scripts.benchmarks.measurement import Record
from scripts.benchmarks.reporting import describe_geometric_mean
from scripts.benchmarks.runners.peers import run_mllib
from scripts.benchmarks.runners.python_api import mine_to_files
from scripts.benchmarks.runs import create_local_run, create_mllib_runs, create_spark_run
from scripts.benchmarks.workloads import DENSE_WORKLOADS, SPARSE_WORKLOADS, compute_min_count, scale_quest

_WORKLOADS = (*SPARSE_WORKLOADS, *DENSE_WORKLOADS)
_LOCAL_SUFFIX = ", local engine"


def generate_cases(scale: float) -> Iterator[Case]:
    generated = scale_quest(1e6, scale)
    for name, data, min_count, goal in [
        *((workload.title, *workload, 15) for workload in _WORKLOADS),
        ("1M baskets at 0.1%", generated, compute_min_count(generated), 100),
    ]:
        baselines = create_mllib_runs(run_mllib, data, min_count)  # measured once for both engines
        options, goals = {"min_count": min_count, "max_consequent": 1}, {"speed-up": goal}
        yield Case(name, create_spark_run(mine_to_files, data, **options), baselines, goals)
        local_run = create_local_run(mine_to_files, data, **options)
        yield Case(name + _LOCAL_SUFFIX, local_run, baselines, goals, sample_count=9)


def summarize_results(cases: Mapping[str, Record]) -> Iterator[str]:
    for engine, suffix in [("Spark", ""), ("local", _LOCAL_SUFFIX)]:
        records = filter(None, (cases.get(workload.title + suffix) for workload in _WORKLOADS))
        yield from describe_geometric_mean(f"of the {engine} engine on public data", records, goal=50)
