"""The contract of `Engine`, `Dataset` and `CachedDataset`, on every implementation."""

import pytest

from armining.errors import InputError
from armining.execution.dataset import DriverDataset
from armining.execution.local.engine import LocalEngine
from armining.execution.resources import open_temporary_scope
from armining.execution.tasks import Routed
from tests.pickling_engine import PicklingEngine


@pytest.fixture(params=["local", "local spilling", "pickling", "spark", "spark work_dir"])
def engine(request, tmp_path):
    with open_temporary_scope():
        if request.param == "pickling":
            yield PicklingEngine()
        elif request.param.startswith("local"):
            yield LocalEngine(2, 1 if request.param == "local spilling" else 4 << 30, str(tmp_path))
        else:
            from armining.spark.engine import SparkEngine

            work_dir = str(tmp_path) if request.param == "spark work_dir" else None
            yield SparkEngine(request.getfixturevalue("spark"), work_dir)


def test_shuffle_routes_records_and_keeps_metrics_and_side_outputs(engine):
    def generate(task):
        task.report_metric(task.index)
        task.emit_side_output(f"side {task.index}")
        return [Routed(target, (task.index, target)) for target in range(5)]

    shuffled = engine.generate_records(2, generate).shuffle_records(5)
    cached = shuffled.map_partitions(lambda task, records: [(task.index, sorted(records))]).cache_records()
    assert sorted(cached.collect_records()) == [(target, [(0, target), (1, target)]) for target in range(5)]
    assert sorted(cached.get_metrics(int)) == [0, 1]
    assert cached.get_metrics(str) == []
    both = cached.get_side_output(str).union_with(cached).select_types(str)
    assert sorted(both.map_records(str.upper).collect_records()) == ["SIDE 0", "SIDE 1"]


def test_broadcast_gives_every_task_all_records_of_one_type(engine):
    cached = engine.generate_records(2, lambda task: [task.index, str(task.index)]).cache_records([str])
    assert sorted(cached.select_types(str).collect_records()) == ["0", "1"]
    twice = cached.select_types(int).union_with(cached.select_types(int))
    seen = twice.broadcast_records(3).map_partitions(lambda task, records: [(task.index, sorted(records))])
    assert sorted(seen.collect_records()) == [(index, [0, 0, 1, 1]) for index in range(3)]


def test_error_keeps_its_type_across_a_shuffle(engine):
    def raise_input_error(_):
        raise InputError("line 7")

    with pytest.raises(InputError, match="line 7"):
        engine.generate_records(1, raise_input_error).shuffle_records(2).map_records(str).cache_records()


def test_union_tagged_names_the_dataset_of_each_record(engine):
    datasets = [engine.distribute_records(records) for records in (["a", "b"], [], ["c"])]
    assert sorted(engine.union_tagged(datasets).collect_records()) == [(0, "a"), (0, "b"), (2, "c")]


def test_only_a_small_dataset_is_localized(engine):
    def sum_records(task, records):
        task.report_metric("summed")
        yield sum(records)

    def shuffle_by_parity(dataset):
        return dataset.map_records(lambda record: Routed(record % 2, record)).shuffle_records(2)

    cached = engine.distribute_records([1, 2, 3, 4])
    small, large = (cached.localize_if_small(shuffle_by_parity, limit) for limit in (None, 0))
    assert isinstance(small, DriverDataset)
    total = small.map_partitions(sum_records).cache_records()
    assert (total.collect_records(), total.get_metrics(str)) == ([10], ["summed"])
    assert sorted(large.map_partitions(sum_records).collect_records()) == [4, 6]
