"""The command line as a process: its imports, its exit and its response to Ctrl-C."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

# Numba itself imports the top level of SciPy, to check its version.
UNUSED_LOCALLY = {"pyspark", "py4j", "pandas.core", "scipy.linalg", "scipy.special", "sqlglot"}


def run_python_without_java(directory, *arguments):
    excluded_prefixes = ("JAVA_", "SPARK_", "PYSPARK_", "HADOOP_")
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=environment | {"PATH": str(directory)},
        capture_output=True,
        text=True,
        timeout=600,
    )


def list_imported_modules(directory, command_line):
    process = run_python_without_java(directory, "-X", "importtime", "-m", "armining", *command_line.split())
    assert process.returncode == 0, process.stderr[-3000:]
    modules = set(re.findall(r"^import time:.*\| +(\S+)$", process.stderr, re.MULTILINE))
    assert "pyarrow.lib" in modules
    return modules


@pytest.mark.parametrize(
    "command_line",
    [
        "mine baskets.csv --no-header --output out",
        "rules model --min-confidence 0.9 --output out",
        "recommend model baskets.csv --output out",
        "evaluate model baskets.csv --output out",
        "profile baskets.csv --no-header",
        "report model --output rules.html",
        "export model --output rules.csv",
    ],
    ids=lambda line: line.split()[0],
)
def test_command_runs_without_java_pyspark_or_pandas(shop_directory, tmp_path, command_line):
    shutil.copytree(shop_directory, tmp_path, dirs_exist_ok=True)
    assert list_imported_modules(tmp_path, command_line) & UNUSED_LOCALLY == set()
    if command_line.endswith(" out"):
        assert json.loads((tmp_path / "out/manifest.json").read_text())["engine"] == "local"


def test_show_does_not_import_numba(shop_directory):
    assert list_imported_modules(shop_directory, "show model") & {*UNUSED_LOCALLY, "numba"} == set()


def test_pandas_is_usable_after_its_detection_was_skipped(tmp_path):
    program = """
import pyarrow as pa
from armining.cli.process import skip_pandas_detection
skip_pandas_detection()
print(pa.Table.from_pandas(pa.table({"item": ["tea"]}).to_pandas()).to_pydict())
"""
    assert run_python_without_java(tmp_path, "-c", program).stdout == "{'item': ['tea']}\n"


@pytest.mark.parametrize("flags", ["--engine spark", "--master local[1]", "--spark-conf a=b"])
def test_spark_without_java_reports_what_to_install(shop_directory, flags):
    process = run_python_without_java(
        shop_directory, "-m", "armining", "profile", "baskets.csv", *flags.split()
    )
    assert process.returncode == 2
    assert "Java 17" in process.stderr
    assert "Traceback" not in process.stderr


def test_exit_runs_handlers_flushes_output_and_returns_the_status(tmp_path):
    program = """
import atexit
from armining.cli.process import run_and_exit
def main():
    atexit.register(print, "exit handler", end="")
    return 3
run_and_exit(main)
"""
    process = run_python_without_java(tmp_path, "-c", program)
    assert (process.returncode, process.stdout) == (3, "exit handler")


@pytest.mark.parametrize(
    "call",
    [
        "run_infinite_kernel()",
        "LocalEngine(1, 1 << 30).generate_records(1, run_infinite_kernel).collect_records()",
    ],
    ids=["main thread", "task thread"],
)
def test_interrupt_ends_the_process_during_a_kernel(call):
    program = f"""
import sys
import numba
from armining.cli import handlers, run_console_script
from armining.execution.local.engine import LocalEngine

@numba.njit("int64(int64)", nogil=True)
def iterate_xorshift(value):
    while value != 0:  # zero is a fixed point of xorshift, so no other value reaches it
        value ^= value << 13
        value ^= (value >> 7) & 0x01FFFFFFFFFFFFFF
        value ^= value << 17
    return value

def run_infinite_kernel(task=None):
    print("started", flush=True)
    return [iterate_xorshift(1)]

handlers.precompile_all_kernels = lambda: {call}
sys.argv[1:] = ["compile"]
run_console_script()
"""
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.readline() == "armining: interrupted.\n"
