"""`LocalEngine`: the engine interface on the threads, memory and disk of one machine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from armining import limits
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.engine import Engine
from armining.execution.local.dataset import LocalCachedDataset, LocalDataset, StageData, split_records
from armining.execution.local.scheduler import Job
from armining.execution.local.store import MemoryBudget, RecordStore, StoredRecord
from armining.execution.resources import register_release
from armining.execution.tasks import TaskContext
from armining.storage.paths import strip_scheme_and_authority

_PROCESS_BYTES = 300 << 20  # the interpreter, the libraries and the compiled kernels
_MIN_TASK_BYTES = 256 << 20  # fewer threads run rather than give a task less
_CACHE_FRACTION = 0.3  # of the memory limit; records beyond it are spilled
_MIN_TAGGED_TASK_BYTES = 64 << 10  # of encoded records: fewer are not worth a thread and an output file


class Progress(NamedTuple):
    """The state of the running job."""

    stage: str
    completed_task_count: int
    task_count: int


class LocalEngine(Engine):
    """Runs tasks on up to `thread_count` threads, in about `memory_limit` bytes.

    Records that exceed the limit are spilled to `spill_directory`, by default the temporary directory.
    `report_progress` is called on the calling thread, at least ten times a second while a job runs.
    """

    name = "local"

    def __init__(
        self,
        thread_count: int,
        memory_limit: int,
        spill_directory: str | None = None,
        report_progress: Callable[[Progress], None] = lambda _: None,
    ) -> None:
        data_bytes = max(memory_limit - _PROCESS_BYTES, 0)
        working_bytes = max(int((1 - _CACHE_FRACTION) * data_bytes), _MIN_TASK_BYTES)
        self._thread_count = min(thread_count, working_bytes // _MIN_TASK_BYTES)
        self._task_memory_bytes = min(working_bytes // self._thread_count, limits.MAX_TASK_MEMORY_BYTES)
        self._cache_budget = MemoryBudget(max(data_bytes - self._thread_count * self._task_memory_bytes, 0))
        self.work_dir = spill_directory
        self._stage = ""
        self.report_progress = report_progress
        self.timings: dict[str, float] = {}

    @property
    def core_count(self) -> int:
        return self._thread_count

    @property
    def task_memory_bytes(self) -> int:
        return self._task_memory_bytes

    @property
    def spill_directory(self) -> str | None:
        return self.work_dir and strip_scheme_and_authority(self.work_dir)

    def generate_records[T](
        self, task_count: int, function: Callable[[TaskContext], Iterable[T]]
    ) -> Dataset[T]:
        stage_input = StageData({index: [] for index in range(task_count)})
        return LocalDataset(self, lambda: stage_input, (lambda task, _: function(task),))

    def distribute_records[T](
        self, records: Sequence[T], metrics: Sequence[object] = (), side_outputs: Sequence[object] = ()
    ) -> CachedDataset[T]:
        store = self.create_store()
        tasks = split_records([*map(store.add_record, records)], self.core_count)
        data = StageData(dict(enumerate(tasks)), metrics, [*map(store.add_record, side_outputs)])
        return LocalCachedDataset(self, data, store.release_records)

    def union_tagged[T](self, datasets: Sequence[CachedDataset[T]]) -> Dataset[tuple[int, T]]:
        tasks: list[list[tuple[int, StoredRecord]]] = [[] for _ in range(self.core_count)]
        for tag, dataset in enumerate(datasets):
            task_count = min(self.core_count, 1 + dataset.size_bytes // _MIN_TAGGED_TASK_BYTES)
            ranges = split_records(cast(LocalCachedDataset[T], dataset).stored_records, task_count)
            for index, records in enumerate(ranges):
                tasks[(tag + index) % self.core_count] += [(tag, stored) for stored in records]
        tasks = [records for records in tasks if records]

        def load_tagged_records(task: TaskContext) -> Iterator[tuple[int, Any]]:
            return ((tag, stored.load_record()) for tag, stored in tasks[task.index])

        return self.generate_records(len(tasks), load_tagged_records)

    @contextmanager
    def track_stage(self, name: str) -> Iterator[None]:
        outer_stage, self._stage = self._stage, name
        try:
            with super().track_stage(name):
                yield
        finally:
            self._stage = outer_stage

    def create_store(self) -> RecordStore:
        """Return an empty store that the active scope owns."""
        store = RecordStore(self._cache_budget, self.spill_directory)
        register_release(store.release_records)
        return store

    def run_job[R](self, job: Job, tasks: Sequence[Callable[[], R]]) -> list[R]:
        """Run the `tasks` of `job` in parallel, and return their results in order."""

        def report_progress(job: Job) -> None:
            self.report_progress(Progress(self._stage, job.completed_task_count, job.task_count))

        return job.run_tasks(tasks, self._thread_count, report_progress)
