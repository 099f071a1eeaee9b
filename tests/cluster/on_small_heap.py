"""Run by test_sessions.py, in a subprocess."""

import os
import sys

from pyspark.sql import SparkSession

from armining.spark.engine import SparkEngine


def test_cached_data_may_exceed_the_heap():
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {"spark.driver.memory": "512m", "spark.ui.enabled": "false"}
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        cached = (
            SparkEngine(spark)
            .generate_records(2, lambda *_: (bytes(8 << 20) for _ in range(40)))
            .cache_records()
        )
        assert cached.map_records(len).collect_records() == [8 << 20] * 80
