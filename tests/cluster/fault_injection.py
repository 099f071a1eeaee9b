"""Sessions with separate executors, and the faults that tests inject into their tasks."""

import os
import sys
import time
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from tests.cluster.subprocess_runner import FAST_STARTUP_JVM_OPTIONS


def create_cluster_session(master, directory, extra_settings):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ["SPARK_SCALA_VERSION"] = "2.13"
    derby_option = f"-Dderby.stream.error.file={directory}/derby.log"
    settings = {
        "spark.driver.extraJavaOptions": f"{FAST_STARTUP_JVM_OPTIONS} {derby_option}",
        "spark.executor.extraJavaOptions": FAST_STARTUP_JVM_OPTIONS,
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[2]),
        "spark.locality.wait": "0",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(directory / "warehouse"),
        "spark.storage.cachedPeersTtl": "100",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master(master).config(map=settings | extra_settings).getOrCreate()


def wait_for_two_executors(spark):
    deadline = time.monotonic() + 120
    while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() != 3:  # includes the driver
        assert time.monotonic() < deadline
        time.sleep(0.1)


def raise_task_error():
    raise RuntimeError("This attempt fails.")


def kill_own_executor():
    executor = next(parent for parent in psutil.Process().parents() if parent.name() == "java")
    assert any("CoarseGrainedExecutorBackend" in argument for argument in executor.cmdline())
    executor.kill()
    os._exit(1)
