"""Whole commands on both engines, with the kernels cached, and a first run with an empty cache."""

from collections.abc import Iterator
from dataclasses import replace

from scripts.benchmarks.cases import Case, Run
from scripts.benchmarks.runs import COMMAND_SAMPLE_COUNT, PLAIN_WORKER, create_command_run
from scripts.benchmarks.workers import RunContext
from scripts.benchmarks.workloads import GROCERIES, RETAIL

_MINE_COMMAND = "mine DATA --output OUTPUT"
_MINIMAL_SPARK_PROGRAM = (
    "from pyspark.sql import SparkSession;"
    "spark = SparkSession.builder.master('local[*]').config('spark.ui.enabled', False).getOrCreate();"
    "spark.range(10).mapInArrow(lambda batches: batches, 'id long').collect()"
)


def generate_cases(scale: float) -> Iterator[Case]:
    spark_run = create_command_run(_MINE_COMMAND, GROCERIES, engine="spark", min_count=10)
    minimal_run = Run("Spark alone", run_minimal_spark_program, PLAIN_WORKER, {})
    yield Case("armining mine", spark_run, (minimal_run,), {"cost": 1.5})
    job_run = create_command_run(f"spark-submit {_MINE_COMMAND}", GROCERIES, engine="spark", min_count=10)
    empty_job_run = Run("an empty PySpark job", submit_minimal_spark_program, PLAIN_WORKER, {})
    yield Case("spark-submit of a small job", job_run, (empty_job_run,), {"cost": 1.2})

    local_run = create_command_run(_MINE_COMMAND, GROCERIES, engine="local", min_count=10)
    invalid_run = create_command_run(_MINE_COMMAND, GROCERIES, min_support=7, expected_status=2)
    for name, subject, max_seconds in [
        ("armining mine, local engine", local_run, 1),
        ("armining --help", create_command_run("--help", None), 0.5),
        ("a refused option", invalid_run, 0.5),
        ("armining show", create_command_run("show MODEL", RETAIL, engine="spark", min_count=18), 2),
    ]:
        yield Case(name, subject, goals={"seconds": max_seconds}, sample_count=COMMAND_SAMPLE_COUNT)

    first_run = create_command_run(
        _MINE_COMMAND, GROCERIES, engine="local", min_count=10, has_empty_cache=True
    )
    first_run = replace(first_run, warm_up_seconds=0)
    yield Case("armining mine, local engine, empty kernel cache", first_run, (local_run,), {"seconds": 12})


def run_minimal_spark_program(context: RunContext) -> None:
    """Measure the lower bound for a Spark command: start a session, and run one Python stage."""
    context.measure_program("python", "-c", _MINIMAL_SPARK_PROGRAM)


def submit_minimal_spark_program(context: RunContext) -> None:
    """Measure `spark-submit` of the program of `run_minimal_spark_program`."""
    path = context.scratch_directory / "empty_job.py"
    path.write_text(_MINIMAL_SPARK_PROGRAM)
    context.measure_program("spark-submit", path)
