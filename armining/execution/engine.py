"""The interface that an execution engine implements."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from armining.execution.tasks import TaskContext

if TYPE_CHECKING:
    from armining.execution.dataset import CachedDataset, Dataset

log = logging.getLogger("armining")


class Engine(Protocol):
    """Runs tasks in parallel and caches their records. The pipeline is written against this interface."""

    name: str  # the value of the option `engine`
    work_dir: str | None = None  # for cached or spilled records
    timings: dict[str, float]  # seconds for each stage

    @property
    def core_count(self) -> int:
        """The number of tasks that can run at once."""

    @property
    def task_memory_bytes(self) -> int:
        """The memory that one task may use for its working set."""

    @property
    def spill_directory(self) -> str | None:
        """The local directory for a task's spill files, or None for its temporary directory."""
        return None

    def generate_records[T](
        self, task_count: int, function: Callable[[TaskContext], Iterable[T]]
    ) -> Dataset[T]:
        """Return the records that `function` yields in each of `task_count` tasks."""

    def distribute_records[T](
        self, records: Sequence[T], metrics: Sequence[object] = (), side_outputs: Sequence[object] = ()
    ) -> CachedDataset[T]:
        """Return a dataset of the driver's `records`, with the given `metrics` and `side_outputs`."""

    def union_tagged[T](self, datasets: Sequence[CachedDataset[T]]) -> Dataset[tuple[int, T]]:
        """Return `(index in datasets, record)` for every record, in about `core_count` tasks."""

    @contextmanager
    def override_work_dir(self, work_dir: str | None) -> Iterator[None]:
        """Cache or spill the records of the block under `work_dir`, unless that is None."""
        outer_work_dir, self.work_dir = self.work_dir, work_dir or self.work_dir
        try:
            yield
        finally:
            self.work_dir = outer_work_dir

    @contextmanager
    def track_stage(self, name: str) -> Iterator[None]:
        """Log the start of the stage `name`, and add its duration to `timings`."""
        log.info("%s", name, extra={"step": name})
        start_time = time.perf_counter()
        try:
            yield
        finally:
            self.timings[name] = self.timings.get(name, 0) + time.perf_counter() - start_time
