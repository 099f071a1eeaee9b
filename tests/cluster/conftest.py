import contextlib
import logging

import pytest

import armining
from armining import limits
from armining.spark.engine import SparkEngine
from tests.cluster import reference_dataset
from tests.cluster.fault_injection import wait_for_two_executors


@pytest.fixture
def mine_with_faults(spark, tmp_path, monkeypatch, caplog):
    """Return a function that mines, saves, checks the result, and returns how often the input was read.

    `faults` maps a stage name to a function. The stage's first task to compute its output calls it.
    """
    caplog.set_level(logging.INFO, "armining")
    monkeypatch.setattr(limits, "MAX_DRIVER_STAGE_BYTES", 0)  # every stage must run on executors
    map_batches = SparkEngine.map_batches

    def list_stages():
        return [record.step for record in caplog.records if hasattr(record, "step")]

    def mine_and_verify(faults):
        def map_batches_with_fault(self, dataframe, function, schema):
            fault, marker_directory = faults.get(list_stages()[-1]), tmp_path / list_stages()[-1]

            def run_with_fault(task, batches):
                output_batches = list(function(task, batches))
                with contextlib.suppress(FileExistsError):
                    marker_directory.mkdir()
                    fault()
                yield from output_batches

            return map_batches(self, dataframe, run_with_fault if fault else function, schema)

        monkeypatch.setattr(SparkEngine, "map_batches", map_batches_with_fault)
        wait_for_two_executors(spark)
        with armining.mine(
            reference_dataset.write_baskets(tmp_path / "in"), **reference_dataset.OPTIONS
        ) as model:
            model.save(tmp_path / "out")
        assert [stage for stage in faults if not (tmp_path / stage).exists()] == []
        reference_dataset.assert_directory_is_exact(tmp_path / "out")
        return list_stages().count("read baskets")

    return mine_and_verify
