import _thread
import itertools
import threading

import numpy as np
import pytest

from armining.errors import ArminingError, InputError, OptionError
from armining.execution.local.engine import LocalEngine
from armining.execution.local.store import MemoryBudget, RecordStore
from armining.execution.tasks import Routed
from armining.kernels.structures.sets import from_lengths

GIB = 1 << 30


def test_tasks_run_concurrently():
    barrier = threading.Barrier(3, timeout=60)
    dataset = LocalEngine(3, 4 * GIB).generate_records(3, lambda _: [barrier.wait()])
    assert sorted(dataset.collect_records()) == [0, 1, 2]


def test_records_beyond_the_budget_are_spilled_and_the_budget_is_returned(tmp_path):
    budget = MemoryBudget(2500)
    store = RecordStore(budget, str(tmp_path))
    arrays = [np.full(1000, value, np.uint8) for value in range(4)]
    loaded = [stored.load_record() for stored in [*map(store.add_record, arrays)]]
    assert [new is old for new, old in zip(loaded, arrays, strict=True)] == [True, True, False, False]
    assert [array.tolist() for array in loaded] == [[value] * 1000 for value in range(4)]
    assert budget.available_bytes == 500
    store.release_records()
    assert budget.available_bytes == 2500
    assert list(tmp_path.iterdir()) == []


def test_shuffle_storage_is_freed_after_its_job():
    engine = LocalEngine(2, 4 * GIB)
    available_bytes = engine._cache_budget.available_bytes
    shuffled = engine.generate_records(2, lambda _: [Routed(0, np.ones(100))]).shuffle_records(1)
    assert shuffled.map_records(len).collect_records() == [100, 100]
    assert engine._cache_budget.available_bytes == available_bytes


def test_reading_released_records_fails():
    cached = LocalEngine(1, GIB).distribute_records(["a"])
    cached.release_records()
    with pytest.raises(ArminingError, match="released"):
        cached.collect_records()


def test_unwritable_spill_directory_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OptionError, match="work_dir"):
        LocalEngine(1, 1, str(tmp_path / "file")).distribute_records([np.ones(10)])


@pytest.mark.parametrize("expected", [InputError, KeyboardInterrupt])
def test_failure_or_interrupt_stops_the_other_tasks(expected):
    has_started, has_stopped = threading.Event(), threading.Event()

    def generate(task):
        if task.index == 0:
            has_started.wait(60)
            if expected is InputError:
                raise InputError("line 7")
            _thread.interrupt_main()
            return
        try:
            has_started.set()
            yield from itertools.count()
        finally:
            has_stopped.set()

    dataset = LocalEngine(2, 4 * GIB).generate_records(2, generate)
    with pytest.raises(expected):
        dataset.map_partitions(lambda _, records: [sum(records)]).collect_records()
    assert has_stopped.wait(60)


def test_progress_names_the_stage_and_counts_tasks():
    reports = []
    engine = LocalEngine(2, 4 * GIB, report_progress=reports.append)
    with engine.track_stage("read baskets"):
        engine.generate_records(3, lambda _: []).collect_records()
    assert reports[-1] == ("read baskets", 3, 3)


@pytest.mark.parametrize("memory_limit", [GIB, 2 * GIB, 64 * GIB])
def test_threads_and_cache_fit_the_memory_limit(memory_limit):
    engine = LocalEngine(16, memory_limit)
    assert engine.core_count * engine.task_memory_bytes + engine._cache_budget.available_bytes < memory_limit


def test_sets_of_a_large_store_are_compacted_and_restored(monkeypatch):
    monkeypatch.setattr("armining.execution.local.store._MAX_UNCOMPACTED_BYTES", -1)
    budget = MemoryBudget(GIB)
    items = np.arange(3000) % 300
    record = Routed(7, from_lengths(np.array([0, 1000, 2000]), items))
    task_index, (offsets, loaded_items) = RecordStore(budget, None).add_record(record).load_record()
    assert (task_index, offsets.tolist(), loaded_items.tolist()) == (7, [0, 0, 1000, 3000], items.tolist())
    assert (offsets.dtype, loaded_items.dtype) == (np.int64, np.int32)
    store = RecordStore(budget, None)
    store.add_record(record)
    assert 2 * len(items) < GIB - budget.available_bytes < 3 * len(items)
