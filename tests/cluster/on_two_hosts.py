"""Speculative tasks. Spark starts one only on another host, so these run under scripts/standalone."""

import os
import time

import pytest

from tests.cluster.fault_injection import create_cluster_session, kill_own_executor


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    speculation_settings = {
        "spark.python.task.killTimeout": "100ms",
        "spark.speculation": "true",
        "spark.speculation.efficiency.enabled": "false",
        "spark.speculation.quantile": "0.1",
        "spark.speculation.task.duration.threshold": "2s",  # for a stage of one task
    }
    with create_cluster_session(
        os.environ["SPARK_MASTER_URL"], tmp_path_factory.mktemp("cluster"), speculation_settings
    ) as session:
        yield session


@pytest.fixture
def delay_task(tmp_path):
    """A fault that makes a task a straggler. The straggler must never complete."""
    marker_file = tmp_path / "completed"

    def sleep_and_mark():
        time.sleep(120)
        marker_file.touch()

    yield sleep_and_mark
    assert not marker_file.exists()


def test_speculative_attempts_replace_stragglers(mine_with_faults, delay_task):
    stages = ["mine partitions", "count candidates", "score rules", "write"]
    read_count = mine_with_faults(dict.fromkeys(stages, delay_task))
    assert read_count == 1


def test_executor_loss_after_a_speculative_attempt(mine_with_faults, delay_task):
    """The straggler's executor drops the replica of a block that it is still computing, so one remains."""
    read_count = mine_with_faults({"read baskets": delay_task, "count candidates": kill_own_executor})
    assert read_count <= 2
