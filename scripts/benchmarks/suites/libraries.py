"""The Spark engine against the one-machine libraries, and each layout against Parquet arrays."""

from collections.abc import Iterator
from dataclasses import replace

from scripts.benchmarks import runs
from scripts.benchmarks.cases import Case, Run, WorkerConfig
from scripts.benchmarks.dataset_store import Dataset
from scripts.benchmarks.runners import peers
from scripts.benchmarks.runners.python_api import mine_to_files
from scripts.benchmarks.workloads import CHESS, GROCERIES, RETAIL, Workload, compute_min_count, scale_quest


def generate_cases(scale: float) -> Iterator[Case]:
    large_input = scale_quest(5e6, scale)
    min_count = compute_min_count(large_input)
    worker = runs.SPARK_WORKER._replace(heap_size="1g", is_isolated=True)
    baselines = _create_library_runs(large_input, min_count, runs.ISOLATED_WORKER)
    path_run = runs.create_spark_run(mine_to_files, large_input, worker, min_count=min_count, rules=False)
    yield Case("5M baskets from a path", path_run, baselines, {"speed-up": 4, "memory": 1 / 3})
    scan_run = runs.add_arguments(path_run, as_dataframe=True)
    yield Case("5M baskets from a DataFrame that scans files", scan_run, baselines, {"speed-up": 4})
    filtered_run = runs.add_arguments(scan_run, where="items IS NOT NULL")  # only the JVM evaluates it
    yield Case("5M baskets from a filtered DataFrame", filtered_run, baselines, {"speed-up": 4})

    for workload in (Workload(GROCERIES, 10), Workload(RETAIL, 89), Workload(CHESS, 2557)):
        subject = runs.create_spark_run(
            mine_to_files, workload.data, min_count=workload.min_count, rules=False
        )
        baselines = _create_library_runs(*workload, runs.PLAIN_WORKER)
        yield Case(workload.title, subject, baselines, sample_count=runs.SHORT_CASE_SAMPLE_COUNT)

    data, long_options = scale_quest(1e6, scale), {"basket_col": "basket", "item_col": "item"}
    arrays, long, csv, long_csv = (
        runs.create_spark_run(
            mine_to_files, replace(data, layout=layout), min_support=0.001, rules=False, **options
        )
        for layout, options in [
            ("arrays", {}),
            ("long", long_options),
            ("csv", {"layout": "baskets", "header": False}),
            ("long-csv", long_options),
        ]
    )
    yield Case("1M baskets, long against arrays", long, (arrays,), {"cost": 2})
    yield Case("1M baskets, CSV against Parquet", csv, (arrays,), {"cost": 3})
    yield Case("1M baskets, long CSV against long Parquet", long_csv, (long,), {"cost": 3})


def _create_library_runs(data: Dataset, min_count: int, worker: WorkerConfig) -> tuple[Run, ...]:
    mlxtend_run = runs.create_peer_run("mlxtend", peers.run_mlxtend, worker, data, min_count)
    return (
        *runs.create_rusket_runs(peers.run_rusket, data, min_count, worker),
        *runs.create_pyfim_runs(peers.run_pyfim, data, min_count, worker),
        replace(mlxtend_run, timeout_seconds=30),
    )
