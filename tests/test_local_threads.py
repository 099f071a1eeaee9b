"""The pipeline on several threads of the local engine, which shares records and closures without copying."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import cloudpickle
import numpy as np
import pytest

from armining import limits
from armining.execution.local import engine as local_engine
from armining.execution.local import store
from armining.execution.local.dataset import LocalDataset
from armining.execution.resources import open_temporary_scope
from tests.test_features import check_against_brute_force, draw_compatible_options, run_pipeline

LIMIT_OVERRIDES = [
    {},
    {"MAX_DRIVER_BYTES": 0},
    {"MAX_DRIVER_BYTES": 0, "MAX_BROADCAST_COUNTS_BYTES": 0, "MAX_LOCAL_CANDIDATES": 20},
]


@contextmanager
def forbid_mutation():
    """Fail if an array changes after a stored record or a partition function has referenced it."""
    snapshots = []

    def wrap_method(method):
        def snapshot_argument(self, argument):
            buffers = []
            cloudpickle.dumps(argument, protocol=5, buffer_callback=buffers.append)
            snapshots.extend((argument, buffer, bytes(buffer.raw())) for buffer in buffers)
            return method(self, argument)

        return snapshot_argument

    with (
        patch.object(store.RecordStore, "add_record", wrap_method(store.RecordStore.add_record)),
        patch.object(LocalDataset, "map_partitions", wrap_method(LocalDataset.map_partitions)),
    ):
        yield
    for argument, buffer, content in snapshots:
        assert bytes(buffer.raw()) == content, f"A shared array of {type(argument).__name__} was mutated."


def test_a_mutated_record_is_detected():
    engine = local_engine.LocalEngine(thread_count=2, memory_limit=8 << 30)
    with pytest.raises(AssertionError, match="was mutated"), forbid_mutation():
        engine.distribute_records([np.arange(3)]).map_records(lambda array: array.fill(7)).collect_records()


@pytest.mark.parametrize("forces_spill", [False, True])
@pytest.mark.parametrize("seed", range(45))
def test_threads_equal_brute_force_and_mutate_no_shared_array(monkeypatch, seed, forces_spill):
    for name, value in LIMIT_OVERRIDES[seed % len(LIMIT_OVERRIDES)].items():
        monkeypatch.setattr(limits, name, value)
    if forces_spill:
        monkeypatch.setattr(local_engine, "_CACHE_FRACTION", 0)  # tasks get the whole memory limit
    engine = local_engine.LocalEngine(thread_count=4, memory_limit=(2 if forces_spill else 16) << 30)
    rng = np.random.default_rng(1000 + seed)
    with (
        open_temporary_scope(),
        forbid_mutation(),
        patch.object(store, "serialize_record", wraps=store.serialize_record) as serialize_record,
    ):
        check_against_brute_force(rng, draw_compatible_options(rng), partial(run_pipeline, engine))
    assert (engine.core_count, serialize_record.called) == (4, forces_spill)
