"""Restoring the second replica of cached blocks.

Spark replicates a block only when it stores it, and only to a peer in a list that it refreshes once a minute.
A block that was computed before a second executor registered therefore keeps one replica for good.
"""

import logging
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

log = logging.getLogger("armining")

_REPLICA_COUNT = 2
_MAX_CONCURRENT_REQUESTS = 8


def restore_replicas(spark: SparkSession, rdd_ids: Collection[int]) -> None:
    """Copy each block of `rdd_ids` that only one executor of the classic session `spark` has to a peer.

    Spark has no public call for this, so the block manager gets the message that a decommissioning or lost
    peer would cause. A failure only leaves the block with one replica.
    """
    jvm: Any = spark._jvm
    try:
        master = _get_block_manager_master(spark)

        def replicate_block(block_name: str, executor_id: str) -> None:
            message = getattr(jvm, "org.apache.spark.storage.BlockManagerMessages$ReplicateBlock")(
                getattr(jvm, "org.apache.spark.storage.BlockId").apply(block_name),
                jvm.PythonUtils.toSeq([]),
                _REPLICA_COUNT,
            )
            reply_type = getattr(jvm, "scala.reflect.ClassTag").Any()
            master.getExecutorEndpointRef(executor_id).get().askSync(message, reply_type)

        if blocks := _find_unreplicated_blocks(master, rdd_ids):
            with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
                list(pool.map(replicate_block, blocks, blocks.values()))
    except Py4JError as error:
        log.debug("Cached blocks could not be replicated: %s", error)


def _get_block_manager_master(spark: SparkSession) -> Any:
    """Py4J cannot reflect on SparkEnv, whose signatures name a class that Spark does not ship."""
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    field = scheduler.getClass().getDeclaredField("blockManagerMaster")
    field.setAccessible(True)
    return field.get(scheduler)


def _find_unreplicated_blocks(master: Any, rdd_ids: Collection[int]) -> dict[str, str]:
    """Return the executor of each block that has one replica, or nothing if no executor has a peer."""
    statuses = [status for status in master.getStorageStatus() if not status.blockManagerId().isDriver()]
    executor_ids = defaultdict(list)
    for status in statuses if len(statuses) >= _REPLICA_COUNT else ():
        executor_id = status.blockManagerId().executorId()
        for block_name in status.rddBlocks().keys().mkString(" ").split():  # rdd_ID_PARTITION
            if int(block_name.split("_")[1]) in rdd_ids:
                executor_ids[block_name].append(executor_id)
    return {name: ids[0] for name, ids in executor_ids.items() if len(ids) < _REPLICA_COUNT}
