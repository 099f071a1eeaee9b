"""End-to-end runs as a scheduler submits them, on classic Spark or Spark Connect."""

import gc
import logging
import re
import sys
import tempfile
import time
import traceback
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import SparkContext

import armining
from armining.spark.engine import SparkEngine
from armining.spark.hadoop_paths import is_classic_session
from tests.cluster import reference_dataset


@pytest.fixture
def baskets(spark, tmp_path):
    return reference_dataset.write_baskets(tmp_path / "in")


def list_files(directory):
    return [path for path in directory.rglob("*") if path.is_file()]


def get_cached_rdd_ids():
    """A local Connect server has its context in this process's JVM too."""
    rdds = SparkContext._active_spark_context._jsc.getPersistentRDDs()
    rdd_ids = set(map(int, re.findall(r"(\d+)=", rdds.toString())))
    SparkContext._gateway.detach(rdds)  # otherwise this reference keeps them alive
    return rdd_ids


def assert_no_new_cached_rdds(spark, initial_rdd_ids):
    deadline = time.monotonic() + 60
    while (
        not is_classic_session(spark)
        and get_cached_rdd_ids() - initial_rdd_ids
        and time.monotonic() < deadline
    ):
        # The server frees a released checkpoint once it has left the cache of recent plans, and is garbage.
        for _ in range(40):
            spark.range(1).inputFiles()
        SparkContext._jvm.System.gc()
        time.sleep(0.2)
    assert get_cached_rdd_ids() <= initial_rdd_ids


def test_remote_file_system_for_input_work_dir_and_output(baskets, viewfs, tmp_path):
    with armining.mine(f"{viewfs}/in", work_dir=f"{viewfs}/work", **reference_dataset.OPTIONS) as model:
        assert list_files(tmp_path / "work")
        model.save(f"{viewfs}/out")
    assert list_files(tmp_path / "work") == []
    reference_dataset.assert_directory_is_exact(tmp_path / "out")
    reference_dataset.assert_model_is_exact(armining.load(f"{viewfs}/out"))


def test_unpersist_frees_executor_storage(spark, baskets):
    initial_rdd_ids = get_cached_rdd_ids()
    model = armining.mine(baskets, **reference_dataset.OPTIONS)
    reference_dataset.assert_model_is_exact(model)
    assert get_cached_rdd_ids() - initial_rdd_ids
    model.unpersist()
    assert_no_new_cached_rdds(spark, initial_rdd_ids)


def test_twenty_runs_leak_no_resources(spark, baskets, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (tmp_path / "temporary").mkdir()
    initial_rdd_ids, settings, tables = get_cached_rdd_ids(), spark.conf.getAll, spark.catalog.listTables()
    gc.disable()  # so that only armining can have released anything
    try:
        for run_index in range(18):
            work_dir = str(tmp_path / "work") if run_index == 5 else None
            with armining.mine(baskets, min_count=300, work_dir=work_dir) as model:
                if run_index % 6 == 0:
                    model.save(tmp_path / "out", overwrite=True)
        for budget in ("max_itemsets", "max_rules"):
            with pytest.raises(armining.BudgetError):
                armining.mine(baskets, min_count=300, **{budget: 1})
        assert_no_new_cached_rdds(spark, initial_rdd_ids)
    finally:
        gc.enable()
    assert list_files(tmp_path / "work") + list_files(tmp_path / "temporary") == []
    assert (spark.conf.getAll, spark.catalog.listTables()) == (settings, tables)


@pytest.mark.parametrize("is_dataframe", [False, True])
def test_a_source_that_is_rewritten_during_a_run_is_read_once(
    spark, baskets, tmp_path, monkeypatch, is_dataframe
):
    track_stage, rewrite_counts = SparkEngine.track_stage, Counter()

    def rewrite_input_and_track_stage(self, name):
        if name != "read baskets":
            rewrite_counts[name] += 1
            for path in (tmp_path / "in").iterdir():
                pq.write_table(pa.table({"items": [["i0", "i1"]] * 500}), path)
            spark.catalog.refreshByPath(baskets)
        return track_stage(self, name)

    monkeypatch.setattr(SparkEngine, "track_stage", rewrite_input_and_track_stage)
    with armining.mine(
        spark.read.parquet(baskets) if is_dataframe else baskets, **reference_dataset.OPTIONS
    ) as model:
        reference_dataset.assert_model_is_exact(model)
    assert rewrite_counts["mine partitions"]
    assert rewrite_counts["count candidates"]


def test_run_restarts_after_losing_all_replicas(baskets, monkeypatch, caplog):
    track_stage, initial_rdd_ids, failing_stages = (
        SparkEngine.track_stage,
        get_cached_rdd_ids(),
        ["mine partitions"],
    )

    def unpersist_and_track_stage(self, name):
        if name in failing_stages:
            failing_stages.remove(name)
            for rdd_id in get_cached_rdd_ids() - initial_rdd_ids:
                SparkContext._active_spark_context._jsc.sc().unpersistRDD(rdd_id, True)
        return track_stage(self, name)

    monkeypatch.setattr(SparkEngine, "track_stage", unpersist_and_track_stage)
    with armining.mine(baskets, **reference_dataset.OPTIONS) as model:
        reference_dataset.assert_model_is_exact(model)
    assert "read again" in caplog.text
    failing_stages.append("mine partitions")
    with pytest.raises(armining.ArminingError, match="lost with its executors"):
        armining.mine(iter(reference_dataset.BASKETS), engine="spark", **reference_dataset.OPTIONS)


def test_a_model_saved_over_the_path_that_it_was_loaded_from_survives(baskets, tmp_path):
    with armining.mine(baskets, **reference_dataset.OPTIONS) as mined:
        mined.save(tmp_path / "out")
    loaded = armining.load(tmp_path / "out")
    loaded.save(tmp_path / "out", overwrite=True)
    reference_dataset.assert_model_is_exact(loaded)
    reference_dataset.assert_directory_is_exact(tmp_path / "out")


def test_package_missing_on_executors_is_named(spark, tmp_path, monkeypatch):
    (tmp_path / "only_on_the_driver.py").write_text("def generate_nothing(task): return []")
    monkeypatch.syspath_prepend(tmp_path)
    function = __import__("only_on_the_driver").generate_nothing
    with pytest.raises(
        armining.ArminingError, match=r"^An executor's Python.*import only_on_the_driver.*\.$"
    ):
        SparkEngine(spark).generate_records(1, function).collect_records()
    del sys.modules["only_on_the_driver"]


def test_password_in_a_uri_is_redacted_from_errors_and_logs(spark, baskets, caplog):
    caplog.set_level(logging.DEBUG, "armining")
    secret_uri = "unknown://me:" + "hunter2" + "@shop/baskets"  # no file system has this scheme
    with armining.mine(baskets, min_count=900) as model:
        for operation in (
            lambda: armining.mine(secret_uri),
            lambda: armining.mine(baskets, work_dir=secret_uri),
            lambda: armining.load(secret_uri),
            lambda: model.save(secret_uri),
        ):
            with pytest.raises(armining.ArminingError) as raised:
                operation()
            assert "hunter2" not in "".join(traceback.format_exception(raised.value)) + caplog.text
