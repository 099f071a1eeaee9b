"""Worker processes that execute runs, under a timeout and a memory limit."""

import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil
lazy from pyspark.sql import SparkSession

from scripts.benchmarks.answers import Answer
from scripts.benchmarks.cases import WorkerConfig

MAX_MEMORY_BYTES = 8 << 30
WARM_UP_RUN_COUNT = 12  # of each tool in a new session, for the JVM's just-in-time compiler
_UNTIMED_TIMEOUT_SECONDS = 900  # for the work before and after the timed block
_POLL_INTERVAL_SECONDS = 0.1
_LAUNCHER_PATH = Path(__file__).parent / "programs" / "measure_process.py"
_REPOSITORY_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class RunContext:
    """A runner's first argument. A runner calls one of the `measure_*` methods, once."""

    spark: Any  # None if the worker has no session
    output_path: Path  # does not exist yet, and is deleted after the sample
    scratch_directory: Path  # is deleted when the worker ends
    _connection: Connection

    @contextlib.contextmanager
    def measure_time(self, operation_count: int = 1) -> Iterator[None]:
        """Time the block. The sample is its duration divided by `operation_count`."""
        self._connection.send(("start", 0))
        start_time = time.perf_counter()
        yield
        self._connection.send(("stop", ((time.perf_counter() - start_time) / operation_count, 0)))

    def measure_reported_time(self, run_program: Callable[[], float]) -> None:
        """Call `run_program`. The sample is its result: the seconds that a program measured itself."""
        self._connection.send(("start", 0))
        self._connection.send(("stop", (run_program(), 0)))

    def measure_program(
        self, program: str, *arguments: Any, expected_status: int = 0, **environment: str
    ) -> None:
        """Measure the time and peak memory of a whole process. `program` is in this Python's `bin`."""
        report_path = self.scratch_directory / "process.json"
        launcher = [sys.executable, "-I", "-S", _LAUNCHER_PATH, report_path]
        command = [*launcher, get_program_path(program), *map(str, arguments)]
        self._connection.send(("start", 2))  # the memory of the worker and the launcher is excluded
        subprocess.run(command, env=os.environ | environment, check=True)
        status, seconds, peak_bytes = json.loads(report_path.read_text())
        if status != expected_status:
            raise RuntimeError(f"{program} {arguments[0]} exited with status {status}, not {expected_status}")
        self._connection.send(("stop", (seconds, peak_bytes)))

    def measure_module(self, module_name: str, *arguments: Any) -> None:
        """Call `measure_program` for `python -m module_name`, a module of this repository."""
        self.measure_program("python", "-m", module_name, *arguments, PYTHONPATH=str(_REPOSITORY_ROOT))


class Sample(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, summed over the measured process and its descendants
    driver_bytes: int  # of the measured process and its own JVM
    answer: Answer
    failure: str | None  # "timeout", "memory" or an error message; `seconds` is then a lower bound


class Worker:
    """A child process that executes runners, with its output appended to `log_path`."""

    def __init__(self, config: WorkerConfig, log_path: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._scratch_directory = tempfile.TemporaryDirectory(dir=log_path.parent, ignore_cleanup_errors=True)
        arguments = (config, log_path, Path(self._scratch_directory.name), child_connection)
        self._child = context.Process(target=_serve_requests, args=arguments)
        self._child.start()
        self._process = psutil.Process(self._child.pid)
        child_connection.close()

    def take_sample(
        self,
        runner: Callable[..., Any],
        arguments: Mapping[str, Any],
        timeout_seconds: float,
        computes_answer: bool,
    ) -> Sample:
        """Call `runner` once. After a sample with a failure, the worker must be closed."""
        self._connection.send((runner, arguments, computes_answer))
        event, payload = self._receive_event()
        start_time, peak_bytes, driver_bytes = time.monotonic(), 0, 0
        while event == "start":  # its payload is the number of leading processes to exclude
            # Wait first: reading the process table would take a core from a run of a few milliseconds.
            has_event = self._connection.poll(_POLL_INTERVAL_SECONDS)
            if not (has_event and peak_bytes):
                sizes = self._read_resident_sizes()[payload:]
                peak_bytes, driver_bytes = max(peak_bytes, sum(sizes)), max(driver_bytes, sum(sizes[:2]))
            if has_event:
                event, payload = self._receive_event()
            elif peak_bytes > MAX_MEMORY_BYTES:
                event, payload = "failure", "memory"
            elif time.monotonic() - start_time > timeout_seconds:
                event, payload = "failure", "timeout"
        seconds, exact_peak_bytes = time.monotonic() - start_time, 0
        if event == "stop":
            seconds, exact_peak_bytes = payload
            event, payload = self._receive_event()
        answer, failure = (payload, None) if event == "answer" else ({}, payload)
        # Polling misses short peaks, and the operating system's peak covers only one process.
        return Sample(
            seconds, max(peak_bytes, exact_peak_bytes), max(driver_bytes, exact_peak_bytes), answer, failure
        )

    def close(self) -> None:
        """Kill the worker and its descendants, and delete its scratch directory."""
        for process in self._list_process_tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._child.join()
        self._scratch_directory.cleanup()

    def _receive_event(self) -> tuple[str, Any]:
        with contextlib.suppress(EOFError, ConnectionError):
            if self._connection.poll(_UNTIMED_TIMEOUT_SECONDS):
                return self._connection.recv()
        return "failure", "the worker process exited or did not respond"

    def _list_process_tree(self) -> list[psutil.Process]:
        """Return the worker and its descendants, each after its parent."""
        with contextlib.suppress(psutil.NoSuchProcess):
            return [self._process, *self._process.children(recursive=True)]
        return []

    def _read_resident_sizes(self) -> list[int]:
        sizes = []
        for process in self._list_process_tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes.append(process.memory_info().rss)
        return sizes


def get_program_path(program: str) -> Path:
    """Return the path of `program` in the current Python environment."""
    return Path(sys.executable).parent / program


def _serve_requests(
    config: WorkerConfig, log_path: Path, scratch_directory: Path, connection: Connection
) -> None:
    with log_path.open("a") as log_file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log_file.fileno(), stream.fileno())
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_DIRS": str(scratch_directory)}
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        spark = _create_session(config) if config.master else None
        if config.warm_up:
            with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
                config.warm_up(spark, Path(directory))
        while True:
            runner, arguments, computes_answer = connection.recv()
            with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
                context = RunContext(spark, Path(directory) / "output", scratch_directory, connection)
                compute_answer = runner(context, **arguments)
                answer = compute_answer() if compute_answer and computes_answer else {}
            del compute_answer  # it references the runner's result
            connection.send(("answer", answer))
    except Exception as error:
        traceback.print_exc()
        connection.send(("failure", f"{type(error).__name__}: {error}".splitlines()[0][:200]))


def _create_session(config: WorkerConfig) -> Any:
    settings = {
        "spark.driver.memory": config.heap_size,
        "spark.executor.memory": config.heap_size,
        "spark.sql.shuffle.partitions": os.cpu_count(),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    if config.uses_kryo:
        settings["spark.serializer"] = "org.apache.spark.serializer.KryoSerializer"
    return SparkSession.builder.master(config.master).config(map=settings).getOrCreate()
