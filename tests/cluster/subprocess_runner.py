"""A process has one JVM, so each other session type is tested in a subprocess."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# For a short-lived JVM: no optimizing compiler and no bytecode verification.
FAST_STARTUP_JVM_OPTIONS = (
    "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)

skip_on_spark_connect = pytest.mark.skipif(
    "ARMINING_TEST_CONNECT" in os.environ, reason="these tests start their own sessions"
)


def assert_tests_pass(temporary_directory, *tests, command_prefix=(), **environment):
    """Run pytest on `tests` in a subprocess. `command_prefix` is a wrapper command for pytest."""
    inherited = {name: value for name, value in os.environ.items() if name != "SPARK_MASTER_URL"}
    with subprocess.Popen(
        [
            *command_prefix,
            sys.executable,
            "-m",
            "pytest",
            "-qx",
            "--tb=short",
            f"--basetemp={temporary_directory}",
            *tests,
        ],
        cwd=Path(__file__).parents[2],
        env=inherited | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=900)[0]
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)  # includes its JVMs
            raise
    assert process.returncode == 0, output[-20_000:]
