import sys

import pyarrow as pa
import pytest

from armining.execution.host_resources import GIB, HostResources
from armining.spark import sessions
from armining.spark.engine import SparkEngine


@pytest.fixture
def defaults_file(tmp_path, monkeypatch):
    for name in (*sessions.LAUNCH_VARIABLES, "SPARK_DRIVER_MEMORY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setattr(sessions, "detect_host_resources", lambda: HostResources(4, 16 * GIB))
    return tmp_path / "spark-defaults.conf"


def test_new_session_is_sized_to_the_host(defaults_file):
    settings = sessions.get_launch_settings()
    assert (settings["spark.master"], settings["spark.driver.memory"]) == ("local[4]", "6144m")


def test_configured_properties_take_precedence(defaults_file):
    defaults_file.write_text("# spark.master yarn\n  spark.driver.memory=2g\nspark.ui.enabled true\n")
    settings = sessions.get_launch_settings()
    assert settings["spark.master"] == "local[4]"
    assert not {"spark.driver.memory", "spark.ui.enabled"} & settings.keys()


def test_configured_master_disables_local_settings(defaults_file, monkeypatch):
    defaults_file.write_text("spark.master yarn\n")
    assert sessions.get_launch_settings() == sessions.REPLICATION_SETTINGS
    defaults_file.unlink()
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--master yarn pyspark-shell")
    assert sessions.get_launch_settings() == {}


def test_local_workers_default_to_the_drivers_python(spark, monkeypatch):
    if not SparkEngine(spark).is_classic:
        pytest.skip("A Spark Connect server chooses its own Python.")
    monkeypatch.delenv("PYSPARK_PYTHON")
    monkeypatch.setattr(spark.sparkContext, "pythonExec", "python3")
    SparkEngine(spark)
    assert spark.sparkContext.pythonExec == sys.executable


def test_chunked_table_with_special_column_names_reaches_the_workers(spark):
    column = pa.chunked_array([[], [1], [], [2, 3]], pa.int64())
    frame = sessions.create_dataframe(spark, pa.table({"a.b": column, "c`d": column}))
    rows = SparkEngine(spark).read_dataframe(
        frame, lambda _, batches: (row for b in batches for row in b.to_pylist())
    )
    assert sorted(rows.collect_records(), key=str) == [{"a.b": value, "c`d": value} for value in (1, 2, 3)]
