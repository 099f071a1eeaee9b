"""Stages with a small input and output run on the driver, and the others run as Spark jobs."""

import pytest

import armining
from armining import limits
from armining.spark.dataset import SparkCachedDataset
from armining.spark.engine import SparkEngine
from armining.spark.hadoop_paths import is_classic_session
from tests.cluster import reference_dataset

OPTIONS = reference_dataset.OPTIONS | {"partitions": None, "engine": "spark"}


@pytest.fixture
def mine_and_list_jobs(spark, tmp_path, monkeypatch, caplog):
    """Return a function that mines, saves, checks the result, and returns the stage of each Spark job."""
    monkeypatch.setattr(limits, "MAX_DRIVER_STAGE_BYTES", 16 << 20)
    caplog.set_level("INFO", "armining")
    stages, map_batches = [], SparkEngine.map_batches

    def record_stage(self, *arguments):
        stages.append([record.step for record in caplog.records if hasattr(record, "step")][-1])
        return map_batches(self, *arguments)

    def mine_and_verify(data):
        with armining.mine(data, **OPTIONS) as model:
            model.save(tmp_path / "out")
            job_stages = list(stages)
            reference_dataset.assert_model_is_exact(model)
        reference_dataset.assert_directory_is_exact(tmp_path / "out")
        if is_classic_session(spark):
            return job_stages
        return [stage for stage in job_stages if stage != "write"]  # a Connect server writes every table

    monkeypatch.setattr(SparkEngine, "map_batches", record_stage)
    return mine_and_verify


def test_a_small_file_needs_no_job(spark, tmp_path, mine_and_list_jobs):
    stages = mine_and_list_jobs(reference_dataset.write_baskets(tmp_path / "in"))
    assert stages == ([] if is_classic_session(spark) else ["read baskets"])


def test_a_small_dataframe_needs_one_job(spark, tmp_path, mine_and_list_jobs):
    frame = spark.read.parquet(reference_dataset.write_baskets(tmp_path / "in")).where("size(items) >= 0")
    assert mine_and_list_jobs(frame) == ["read baskets"]


@pytest.mark.parametrize(
    ("attempt_index", "expected_stages"), [(0, ["mine partitions"]), (1, ["score rules", "write"])]
)
def test_a_stage_whose_output_exceeds_the_limit_is_a_job(
    spark, tmp_path, monkeypatch, mine_and_list_jobs, attempt_index, expected_stages
):
    run_on_driver, output_limits = SparkCachedDataset.run_on_driver, []

    def run_with_low_limit(self, function, max_input_bytes, max_output_bytes):
        output_limits.append(100 if len(output_limits) == attempt_index else max_output_bytes)
        return run_on_driver(self, function, max_input_bytes, output_limits[-1])

    monkeypatch.setattr(SparkCachedDataset, "run_on_driver", run_with_low_limit)
    stages = mine_and_list_jobs(reference_dataset.write_baskets(tmp_path / "in"))
    assert stages == (expected_stages if is_classic_session(spark) else ["read baskets", expected_stages[0]])
