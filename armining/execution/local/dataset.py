"""The local engine's datasets. Records are shared between threads, and pickled only to be spilled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import pyarrow as pa

from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.local.scheduler import Job
from armining.execution.local.store import RecordStore, StoredRecord
from armining.execution.resources import open_temporary_scope
from armining.execution.tasks import PartitionFunction, Routed, TaskContext, iter_outputs

if TYPE_CHECKING:
    from armining.execution.local.engine import LocalEngine


class StageData(NamedTuple):
    """The records of each task of a stage, and the metrics and side outputs of the stages before it."""

    tasks: dict[int, list[Any]]  # by task index
    metrics: Sequence[object] = ()
    side_outputs: Sequence[StoredRecord] = ()


@dataclass
class LocalDataset[T](Dataset[T]):
    engine: LocalEngine
    compute_input: Callable[[], StageData]  # runs any earlier stage, and returns `StoredRecord`s
    functions: tuple[PartitionFunction[Any, Any], ...] = ()

    def map_partitions[U](self, function: PartitionFunction[T, U]) -> Dataset[U]:
        return LocalDataset(self.engine, self.compute_input, (*self.functions, function))

    def shuffle_records[U](self: Dataset[Routed[U]], task_count: int) -> Dataset[U]:
        dataset = cast(LocalDataset[Any], self)
        return LocalDataset(dataset.engine, partial(dataset._run_shuffle, task_count))

    def cache_records(self, prefetch: Iterable[type] = ()) -> CachedDataset[T]:
        store = self.engine.create_store()
        try:
            output = self._run_stage(store.add_record, store)
        except BaseException:
            store.release_records()
            raise
        if store.is_large:  # Arrow's allocator retains freed buffers, which NumPy cannot reuse
            pa.default_memory_pool().release_unused()
        return LocalCachedDataset(self.engine, output, store.release_records)

    def collect_records(self) -> list[T]:
        return [*records for records in self._run_stage(lambda record: record, None).tasks.values()]

    def _run_shuffle(self, task_count: int) -> StageData:
        store = self.engine.create_store()
        output = self._run_stage(lambda routed: (routed.task_index, store.add_record(routed.record)), store)
        targets: list[list[StoredRecord]] = [[] for _ in range(task_count)]
        for task_index, stored in (*records for records in output.tasks.values()):
            targets[task_index].append(stored)
        return output._replace(tasks=index_tasks(targets))

    def _run_stage(self, write_record: Callable[[Any], Any], store: RecordStore | None) -> StageData:
        """Run one job. Each record goes to `write_record`, and each side output to `store`, if given."""
        with open_temporary_scope():  # owns the stores of earlier shuffles
            stage_input = self.compute_input()
            job = Job(len(stage_input.tasks))
            run_task = partial(self._run_task, job, write_record, store)
            outputs = self.engine.run_job(
                job, [partial(run_task, *task) for task in stage_input.tasks.items()]
            )
            inherited = [store.add_record(old.load_record()) for old in stage_input.side_outputs if store]
        return StageData(
            {**output.tasks for output in outputs},
            [*stage_input.metrics, *(*output.metrics for output in outputs)],
            [*inherited, *(*output.side_outputs for output in outputs)],
        )

    def _run_task(
        self,
        job: Job,
        write_record: Callable[[Any], Any],
        store: RecordStore | None,
        task_index: int,
        inputs: list[StoredRecord],
    ) -> StageData:
        task, written, side_outputs = TaskContext(task_index), [], []
        records = job.check_cancellation(map(StoredRecord.load_record, inputs))
        for function in self.functions:
            records = job.check_cancellation(function(task, records))
        for is_side_output, record in iter_outputs(task, records):
            if not is_side_output:
                written.append(write_record(record))
            elif store:
                side_outputs.append(store.add_record(record))
        return StageData({task_index: written}, task.metrics, side_outputs)


class LocalCachedDataset[T](LocalDataset[T], CachedDataset[T]):
    def __init__(self, engine: LocalEngine, data: StageData, release: Callable[[], None]) -> None:
        stage_input = StageData(index_tasks(data.tasks.values()))
        super().__init__(engine, lambda: stage_input)
        self.metrics, self._data, self._release = data.metrics, data, release
        self.stored_records: list[StoredRecord] = [*records for records in data.tasks.values()]

    @property
    def size_bytes(self) -> int:
        return sum(stored.size_bytes for stored in self.stored_records)

    @property
    def record_count(self) -> int:
        return len(self.stored_records)

    def get_side_output[U](self, record_type: type[U]) -> CachedDataset[U]:
        records = [stored for stored in self._data.side_outputs if stored.record_type is record_type]
        return self._create_view(split_records(records, self.engine.core_count))

    def select_types[U](self, *record_types: type[U]) -> CachedDataset[U]:
        return self._create_view(
            [stored for stored in records if stored.record_type in record_types]
            for records in self._data.tasks.values()
        )

    def union_with[U](self, other: CachedDataset[U]) -> CachedDataset[T | U]:
        tasks = [*self._data.tasks.values(), *cast(LocalCachedDataset[U], other)._data.tasks.values()]
        data = StageData(index_tasks(tasks), [*self.metrics, *other.metrics])
        return LocalCachedDataset(self.engine, data, lambda: None)

    def coalesce_tasks(self, max_task_count: int) -> Dataset[T]:
        return self._create_view(split_records(self.stored_records, max_task_count))

    def broadcast_records(self, task_count: int) -> Dataset[T]:
        return self._create_view([self.stored_records] * task_count)

    def collect_records(self) -> list[T]:
        return list(self.iter_records())

    def iter_records(self) -> Iterator[T]:
        return map(StoredRecord.load_record, self.stored_records)

    def release_records(self) -> None:
        self._release()

    def _create_view(self, tasks: Iterable[list[StoredRecord]]) -> CachedDataset[Any]:
        return LocalCachedDataset(self.engine, self._data._replace(tasks=index_tasks(tasks)), self._release)


def index_tasks(tasks: Iterable[list[StoredRecord]]) -> dict[int, list[StoredRecord]]:
    """Return the non-empty lists of `tasks` by their index."""
    return {index: records for index, records in enumerate(tasks) if records}


def split_records(records: Sequence[StoredRecord], task_count: int) -> list[list[StoredRecord]]:
    """Split `records` into `task_count` consecutive ranges of about equal size. A range may be empty."""
    total_bytes, offset = sum(stored.size_bytes for stored in records) + 1, 0
    tasks: list[list[StoredRecord]] = [[] for _ in range(task_count)]
    for stored in records:
        tasks[(offset + stored.size_bytes // 2) * task_count // total_bytes].append(stored)
        offset += stored.size_bytes
    return tasks
