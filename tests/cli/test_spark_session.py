import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pyspark

from armining.cli.argument_parser import parse_command
from armining.cli.spark_session import build_launch_options
from armining.execution.host_resources import GIB, HostResources
from armining.spark.sessions import get_local_settings

ROOT = Path(__file__).parents[2]


def run_process(command, working_directory=None, **environment):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_"))
    }
    return subprocess.run(
        command,
        cwd=working_directory,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


def capture_failure(*arguments):
    process = run_process([sys.executable, "-m", "armining", *arguments])
    assert process.returncode == 1
    assert "Traceback" not in process.stderr
    return process.stderr


def test_local_session_is_tuned_for_startup_only_for_a_small_input(tmp_path):
    def get_settings(input_bytes):
        with (tmp_path / "baskets.csv").open("wb") as file:
            file.truncate(input_bytes)
        options = build_launch_options(parse_command(["profile", str(tmp_path)]))
        return get_local_settings(HostResources(4, 16 * GIB), is_small_input=options.is_small_input)

    settings = get_settings(1)
    assert (settings["spark.master"], settings["spark.driver.memory"]) == ("local[4]", "6144m")
    assert "TieredStopAtLevel=1" in settings["spark.driver.extraJavaOptions"]
    assert "TieredStopAtLevel" not in get_settings(GIB)["spark.driver.extraJavaOptions"]


def test_jvm_launch_failure_includes_the_log(shop_directory):
    message = capture_failure("profile", shop_directory, "--spark-conf", "spark.driver.memory=plenty")
    assert "Spark did not start" in message
    assert "plenty" in message


def test_unreachable_connect_server_is_named():
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        master = f"sc://127.0.0.1:{unlistened_socket.getsockname()[1]}"
        message = capture_failure("show", "table:shop.model", "--master", master)
    assert message.startswith(f"armining: No Spark Connect server responds at master={master!r}")


def test_only_the_pandas_warning_of_pyspark_is_filtered():
    program = """
import warnings
from armining.cli import main
main(["--version"])
from pyspark.sql.pandas.utils import require_minimum_pandas_version
require_minimum_pandas_version()
warnings.warn("unrelated", FutureWarning)
"""
    process = run_process([sys.executable, "-c", program])
    assert "FutureWarning: unrelated" in process.stderr
    assert "pandas >= 3" not in process.stderr


def test_mine_job_runs_under_spark_submit(public_data, tmp_path):
    flags = "--basket-col InvoiceNo --item-col StockCode --min-count 130 --partitions 4 --output out"
    spark_home = Path(pyspark.__file__).parent
    spark_flags = ["--properties-file", ROOT / "conf/laptop.conf", "--master", "local[2]"]
    job = [ROOT / "jobs/mine.py", public_data / "online_retail.parquet", *flags.split()]
    process = run_process(
        [spark_home / "bin/spark-submit", *spark_flags, *job],
        tmp_path,
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(spark_home),
        SPARK_LOCAL_IP="127.0.0.1",
    )
    assert process.returncode == 0, process.stderr
    assert re.match(r"(armining: Compiling kernels.*\n)?Read", process.stdout)  # spark-submit merges stderr
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["engine"], manifest["itemsets"], manifest["partitions"]) == ("spark", 7538, 4)
    assert pq.read_table(tmp_path / "out/itemsets").num_rows == 7538
