"""The size of a DataFrame, from its query plan and with no job."""

from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from armining.spark.hadoop_paths import is_classic_session

_MAX_CONNECT_PARTITION_COUNT = 200  # a client sees only the names of the files, which may be tiny


def estimate_partition_count(frame: DataFrame) -> int:
    """Return the number of partitions that the scans of `frame` have, or 0 if that is unknown.

    Under adaptive execution, asking for the partitions of `frame` itself would run its shuffles.
    """
    spark = frame.sparkSession
    if not is_classic_session(spark):
        return min(len(frame.inputFiles()), _MAX_CONNECT_PARTITION_COUNT)
    partition_count = 0
    with suppress(Py4JError, PySparkException):  # some scans cannot be planned apart from their query
        plan: Any = frame._jdf.queryExecution().sparkPlan()
        partition_count = plan.outputPartitioning().numPartitions()
        scans = plan.collectLeaves()
        scan_counts = [scans.apply(index).execute().getNumPartitions() for index in range(scans.size())]
        partition_count = max(partition_count, sum(scan_counts))
    return partition_count
