"""A single-threaded engine that, like a cluster, pickles functions and records and reorders shuffles."""

import pickle

import cloudpickle

from armining import limits
from armining.execution.dataset import CachedDataset
from armining.execution.engine import Engine
from armining.execution.resources import register_release
from armining.execution.serialization import serialize_record
from armining.execution.tasks import TaskContext, apply_functions


class PicklingEngine(Engine):
    name = "local"
    core_count = 2
    task_memory_bytes = limits.MAX_TASK_MEMORY_BYTES

    def __init__(self, core_count=2):
        self.core_count = core_count
        self.timings = {}

    def generate_records(self, task_count, function):
        empty = ListDataset(self, [[] for _ in range(task_count)])
        return empty.map_partitions(lambda task, _: function(task), runs_empty_tasks=True)

    def distribute_records(self, records, metrics=(), side_outputs=()):
        return ListDataset(self, [list(records)], metrics, side_outputs).cache_records(keeps_metrics=True)

    def union_tagged(self, datasets):
        tasks = [
            [(tag, record) for record in records]
            for tag, dataset in enumerate(datasets)
            for records in dataset.read_tasks()
        ]
        return ListDataset(self, tasks).coalesce_tasks(self.core_count)


class ListDataset(CachedDataset):
    """A list of records for each task. It is computed eagerly, and fails if it is read after a release."""

    def __init__(self, engine, tasks, metrics=(), side_outputs=()):
        self.engine, self._tasks = engine, tasks
        self.metrics, self._side_outputs = list(metrics), list(side_outputs)
        self._is_cached = True  # if not, later functions inherit the metrics and the side outputs
        self._owner = self  # what `release_records` frees
        self._ancestors = [self]
        self._is_released = False

    def map_partitions(self, function, runs_empty_tasks=False):
        function = pickle.loads(cloudpickle.dumps(function))
        result = self._derive_pending([])
        for index, records in enumerate(self.read_tasks()):
            task = TaskContext(index)
            is_run = records or runs_empty_tasks
            result._tasks.append(list(apply_functions([function], task, iter(records))) if is_run else [])
            result.metrics += task.metrics
            result._side_outputs += task.side_outputs
        return result

    def shuffle_records(self, task_count):
        tasks = [[] for _ in range(task_count)]
        for task_index, record in reversed([*records for records in self.read_tasks()]):
            tasks[task_index].append(record)
        return self._derive_pending(tasks)

    def cache_records(self, prefetch=(), keeps_metrics=False):
        source = self if keeps_metrics else self._derive_pending([])
        cached = ListDataset(self.engine, self.read_tasks(), source.metrics, source._side_outputs)
        register_release(cached.release_records)
        return cached

    def collect_records(self):
        return [*records for records in self.read_tasks()]

    def iter_records(self):
        return iter(self.collect_records())

    def release_records(self):
        self._owner._is_released = True

    @property
    def size_bytes(self):
        return sum(len(serialize_record(record)) for record in self._records)

    @property
    def record_count(self):
        return len(self._records)

    def get_side_output(self, record_type):
        return self._derive_view([[record] for record in self._side_outputs if type(record) is record_type])

    def select_types(self, *record_types):
        return self._derive_view([[r for r in records if type(r) in record_types] for records in self._tasks])

    def union_with(self, other):
        union = ListDataset(self.engine, self._tasks + other._tasks, self.metrics + other.metrics)
        union._ancestors += self._ancestors + other._ancestors
        return union

    def coalesce_tasks(self, max_task_count):
        tasks = self._tasks
        return self._derive_pending(
            [[*records for records in tasks[first::max_task_count]] for first in range(max_task_count)]
        )

    def broadcast_records(self, task_count):
        return self._derive_pending([self._records[::-1] for _ in range(task_count)])

    def read_tasks(self):
        if any(ancestor._is_released for ancestor in self._ancestors):
            raise RuntimeError("Records were read after their release.")
        return [[pickle.loads(serialize_record(record)) for record in records] for records in self._tasks]

    @property
    def _records(self):
        return [*records for records in self._tasks]

    def _derive_view(self, tasks):
        view = ListDataset(self.engine, tasks, self.metrics, self._side_outputs)
        view._ancestors += self._ancestors
        view._owner = self._owner
        return view

    def _derive_pending(self, tasks):
        inherited = () if self._is_cached else (self.metrics, self._side_outputs)
        pending = ListDataset(self.engine, tasks, *inherited)
        pending._ancestors += self._ancestors
        pending._is_cached = False
        return pending
