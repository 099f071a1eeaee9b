"""A standalone cluster with Spark's default settings. scripts/test-integration starts it."""

import logging
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from deltalake import write_deltalake

import armining
from armining.spark.engine import SparkEngine
from tests.cluster import reference_dataset
from tests.cluster.fault_injection import create_cluster_session, wait_for_two_executors
from tests.warehouse.sample_tables import create_orders
from tests.warehouse.servers import S3Server

JOB_PATH = Path(__file__).with_name("mine_on_executors.py")


def test_spark_submit_with_an_archive_mines_delta_from_s3_to_s3(tmp_path):
    (tmp_path / "env.tar.gz").symlink_to(os.environ["ARMINING_TEST_ARCHIVE"])
    write_deltalake(tmp_path / "orders", create_orders(2000).drop_columns("time"), partition_by=["day"])
    (tmp_path / "s3").mkdir()
    with S3Server(tmp_path / "s3") as server:
        output = server.generate_prefix()
        command = [
            *("spark-submit", "--master", os.environ["SPARK_MASTER_URL"], "--archives", "env.tar.gz#env"),
            *("--conf", "spark.pyspark.python=./env/bin/python", "--conf", "spark.ui.enabled=false"),
            *("--conf", f"spark.pyspark.driver.python={sys.executable}"),
            *(f"--conf=spark.executorEnv.{name}={value}" for name, value in server.environment.items()),
            *(JOB_PATH, server.upload_directory(tmp_path / "orders"), "--output", output),
            *("--items-col", "items", "--min-count", "60", "--min-confidence", "0.4", "--partitions", "4"),
        ]
        subprocess.run(command, check=True, timeout=900, cwd=tmp_path)
        reference_dataset.assert_directory_is_exact(server.download_directory(output, tmp_path / "out"))


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {"spark.storage.cachedPeersTtl": "60000"}  # Spark's default
    with create_cluster_session(
        os.environ["SPARK_MASTER_URL"], tmp_path_factory.mktemp("spark"), settings
    ) as session:
        yield session


def find_executor_pid(_):
    return next(parent.pid for parent in psutil.Process().parents() if parent.name() == "java")


@pytest.mark.parametrize("stage", ["mine partitions", "count candidates"])
def test_blocks_are_copied_to_an_executor_that_joins_late(spark, tmp_path, monkeypatch, caplog, stage):
    """One executor reads the input. A second joins just before `stage`, and the first is then killed."""
    caplog.set_level(logging.INFO, "armining")
    context, track_stage = spark.sparkContext._jsc.sc(), SparkEngine.track_stage
    wait_for_two_executors(spark)
    assert context.killExecutor(context.getExecutorIds().head())
    deadline = time.monotonic() + 120
    while context.getExecutorMemoryStatus().size() != 2:  # includes the driver
        assert time.monotonic() < deadline
        time.sleep(0.1)
    executor_pids = spark.sparkContext.parallelize([0], 1).map(find_executor_pid).collect()

    @contextmanager
    def replace_executor_and_track_stage(self, name):
        if is_target := name == stage and executor_pids:
            assert context.requestExecutors(2)  # killExecutor may have lowered the target to 0
            wait_for_two_executors(spark)
        with track_stage(self, name):
            if is_target:
                psutil.Process(executor_pids.pop()).kill()
            yield

    monkeypatch.setattr(SparkEngine, "track_stage", replace_executor_and_track_stage)
    with armining.mine(
        reference_dataset.write_baskets(tmp_path / "in"), **reference_dataset.OPTIONS
    ) as model:
        reference_dataset.assert_model_is_exact(model)
    assert executor_pids == []
    assert [getattr(record, "step", None) for record in caplog.records].count("read baskets") == 1
