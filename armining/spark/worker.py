"""Removing two fixed latencies that PySpark adds to every task."""

import gc
import inspect
import socket
from collections.abc import Callable, Iterator

import pyarrow as pa

type BatchFunction = Callable[[int, Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]

_MAX_UNFROZEN_OBJECTS = 10_000


def run_in_worker(
    function: BatchFunction, partition_id: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield `function(partition_id, batches)` inside a PySpark worker."""
    _disable_delayed_acknowledgement()
    yield from function(partition_id, batches)
    # PySpark collects garbage after each task. With Numba's objects to visit, that outlasts a small task.
    if len(gc.get_objects()) > _MAX_UNFROZEN_OBJECTS:
        gc.collect()
        gc.freeze()


def _disable_delayed_acknowledgement() -> None:
    """Save 40 ms a task: the JVM sends no row until Linux acknowledges the task's code.

    PySpark has no accessor for the worker's socket. Its public remedy, Unix domain sockets, is a static
    setting, which a session that the user started usually lacks.
    """
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "worker" and frame.f_code.co_filename.endswith("daemon.py")):
        frame = frame.f_back
    connection = frame and frame.f_locals.get("sock")
    is_tcp = isinstance(connection, socket.socket) and connection.family in (socket.AF_INET, socket.AF_INET6)
    if connection and is_tcp and hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
