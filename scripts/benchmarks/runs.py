"""Worker configurations, and factories for the runs that several suites share."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from scripts.benchmarks.cases import Run, WorkerConfig
from scripts.benchmarks.dataset_store import Dataset
from scripts.benchmarks.runners import commands, peers, python_api

PLAIN_WORKER = WorkerConfig()
ISOLATED_WORKER = WorkerConfig(is_isolated=True)
LOCAL_ENGINE_WORKER = WorkerConfig(label="local engine")
SPARK_WORKER = WorkerConfig("local[*]", warm_up=python_api.warm_up_session)
MLLIB_WORKER = WorkerConfig("local[*]", heap_size="6g", uses_kryo=True, warm_up=peers.warm_up_mllib)

SHORT_CASE_SAMPLE_COUNT = 25  # for calls that take a fraction of a second
COMMAND_SAMPLE_COUNT = 11  # for processes that take about a second
COMPILATION_SECONDS = 30  # the `warm_up_seconds` of a run whose first sample may load or compile kernels

type Runner = Callable[..., Any]


def create_armining_run(runner: Runner, data: Dataset | None, worker: WorkerConfig, **arguments: Any) -> Run:
    """Return a run of armining. An isolated Spark worker loads the kernels during its own warm-up."""
    run = Run("armining", runner, worker, {"data": data, **arguments})
    return run if worker.master and worker.is_isolated else replace(run, warm_up_seconds=COMPILATION_SECONDS)


def create_spark_run(
    runner: Runner, data: Dataset, worker: WorkerConfig = SPARK_WORKER, **arguments: Any
) -> Run:
    """Return a Python call with `engine="spark"`, in a warm session."""
    return create_armining_run(runner, data, worker, engine="spark", **arguments)


def create_local_run(runner: Runner, data: Dataset, **arguments: Any) -> Run:
    """Return a Python call with `engine="local"`, in a warm process."""
    return create_armining_run(runner, data, LOCAL_ENGINE_WORKER, engine="local", **arguments)


def create_command_run(command_line: str, data: Dataset | None, **options: Any) -> Run:
    """Return a run of `commands.run_command`. A Spark command is too slow for a warm-up sample."""
    run = Run("armining", commands.run_command, PLAIN_WORKER, {"data": data, "command_line": command_line})
    run = add_arguments(run, **options)
    return run if options.get("engine") == "spark" else replace(run, warm_up_seconds=COMPILATION_SECONDS)


def add_arguments(run: Run, **arguments: Any) -> Run:
    """Return a copy of `run` with `arguments` added or replaced."""
    return replace(run, arguments={**run.arguments, **arguments})


def create_peer_run(
    tool: str, runner: Runner, worker: WorkerConfig, data: Dataset, min_count: int, **arguments: Any
) -> Run:
    return Run(tool, runner, worker, {"data": data, "min_count": min_count, **arguments})


def create_mllib_runs(runner: Runner, data: Dataset, min_count: int) -> tuple[Run, ...]:
    """Return runs of MLlib with one partition per core, and with eight."""
    core_count = os.cpu_count() or 1
    return tuple(
        create_peer_run("MLlib", runner, MLLIB_WORKER, data, min_count, partitions=partition_count)
        for partition_count in (core_count, 8 * core_count)
    )


def create_pyfim_runs(
    runner: Runner, data: Dataset, min_count: int, worker: WorkerConfig = PLAIN_WORKER, **arguments: Any
) -> tuple[Run, ...]:
    """Return a run for each of PyFIM's two fastest algorithms."""
    return tuple(
        create_peer_run("PyFIM", runner, worker, data, min_count, algorithm=algorithm, **arguments)
        for algorithm in ("eclat", "fpgrowth")
    )


def create_rusket_runs(
    runner: Runner, data: Dataset, min_count: int, worker: WorkerConfig = PLAIN_WORKER
) -> tuple[Run, ...]:
    """Return a run for each of rusket's two fastest algorithms."""
    return tuple(
        create_peer_run("rusket", runner, worker, data, min_count, algorithm=algorithm)
        for algorithm in ("fpgrowth", "eclat")
    )
