"""Dynamic allocation on the standalone cluster that scripts/test-integration starts."""

import os
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import armining
from armining import limits
from tests.cluster import reference_dataset
from tests.cluster.fault_injection import create_cluster_session


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.initialExecutors": "0",
        "spark.dynamicAllocation.executorIdleTimeout": "10s",
        "spark.dynamicAllocation.shuffleTracking.timeout": "10s",
        "spark.executor.cores": "1",
        "spark.executor.pyspark.memory": "1g",
    }
    with create_cluster_session(
        os.environ["SPARK_MASTER_URL"], tmp_path_factory.mktemp("spark"), settings
    ) as session:
        yield session


def test_a_model_in_work_dir_outlives_every_executor(spark, tmp_path, monkeypatch):
    """The run is planned with no executor, and saved after Spark has removed those that it added."""
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1024)  # several tasks, and therefore a shuffle
    context = spark.sparkContext._jsc.sc()
    rows = [
        {"order": order, "sku": item}
        for order, basket in enumerate(reference_dataset.BASKETS)
        for item in basket
    ]
    (tmp_path / "in").mkdir()
    for index in range(4):
        pq.write_table(pa.Table.from_pylist(rows[index::4]), tmp_path / f"in/{index}.parquet")
    assert context.getExecutorIds().isEmpty()
    with armining.mine(
        tmp_path / "in",
        basket_col="order",
        item_col="sku",
        engine="spark",
        work_dir=tmp_path / "work",
        **reference_dataset.OPTIONS,
    ) as model:
        assert not context.getExecutorIds().isEmpty()
        deadline = time.monotonic() + 120
        while not context.getExecutorIds().isEmpty():
            assert time.monotonic() < deadline
            time.sleep(0.2)
        model.save(tmp_path / "out")
    reference_dataset.assert_directory_is_exact(tmp_path / "out")
