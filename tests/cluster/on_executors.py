"""Faults on separate executors, and a Hive metastore. These tests need a separate JVM.

test_sessions.py runs them on `local-cluster`, and scripts/standalone on the master in SPARK_MASTER_URL.
Speculation is off, because it can lose a block's replica: on_two_hosts.py tests that case.
"""

import os

import pytest

from armining.spark.engine import SparkEngine
from tests.cluster.fault_injection import create_cluster_session, kill_own_executor, raise_task_error

MASTER = os.environ.get("SPARK_MASTER_URL", "local-cluster[2,1,1024]")
STAGES = ["mine partitions", "count candidates", "score rules"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    hive_settings = {
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.sql.catalogImplementation": "hive",
    }
    with create_cluster_session(MASTER, tmp_path_factory.mktemp("cluster"), hive_settings) as session:
        yield session


def test_one_task_failure_in_every_stage(mine_with_faults):
    read_count = mine_with_faults(dict.fromkeys(["read baskets", *STAGES, "write"], raise_task_error))
    assert read_count == 1


def get_replica_counts(spark):
    """Return the number of executors that store each cached block."""
    spark.range(1).collect()  # a new job clears the scheduler's cache of block locations
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    return {
        (rdd_id, index): scheduler.getCacheLocs(rdd.rdd()).apply(index).size()
        for rdd_id, rdd in spark.sparkContext._jsc.getPersistentRDDs().items()
        for index in range(rdd.getNumPartitions())
    }


@pytest.mark.parametrize("stage", STAGES)
def test_replicas_replace_the_blocks_of_a_killed_executor(spark, mine_with_faults, monkeypatch, stage):
    """Replicas are also counted, because the killed executor may not have computed any block."""
    track_stage, earlier_blocks, replica_counts = SparkEngine.track_stage, get_replica_counts(spark), set()

    def count_replicas_and_track_stage(self, name):
        if name == stage:
            counts = get_replica_counts(spark)
            replica_counts.update(count for block, count in counts.items() if block not in earlier_blocks)
        return track_stage(self, name)

    monkeypatch.setattr(SparkEngine, "track_stage", count_replicas_and_track_stage)
    read_count = mine_with_faults({stage: kill_own_executor})
    assert (replica_counts, read_count) == ({2}, 1)
