import logging
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

import armining
from armining import OptionError
from armining.api.engine_selection import EngineSelector
from armining.spark import sessions
from tests.api.model_comparison import assert_models_equal

BASKETS = [["a", "b"], ["a", "b", "c"], ["a"], ["c"]]

NO_JAVA_PROGRAM = """
import sys
import armining

with open("baskets.dat", "w") as file:
    file.write("1 2\\n1 2\\n1\\n")
model = armining.mine("baskets.dat", min_count=2)
model.save("model")
model = armining.load("model").with_rules(min_confidence=0.9)
assert (model.summary["engine"], model.summary["versions"]["spark"]) == ("local", None)
assert model.to_pandas()["confidence"].tolist() == [1.0]
assert len(model.recommend_to_arrow([[2]])["recommendations"][0]) == 1
assert model.evaluate_to_arrow([[2]])["holdout_confidence"].to_pylist() == [0.0]
assert model.save_recommendations("baskets.dat", "recommendations")["engine"] == "local"
assert model.save_evaluation("baskets.dat", "evaluation")["evaluation"]["rules_meeting_thresholds"] == 1
assert armining.profile("baskets.dat")["baskets"] == 3
model.export("rules.csv")
assert not {"pyspark", "py4j", "sqlglot"} & sys.modules.keys()
try:
    model.rules
except armining.OptionError as error:
    print(error)
"""


@pytest.fixture
def no_active_session(monkeypatch):
    monkeypatch.setattr(sessions, "find_active_session", lambda: None)
    for name in ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("selector", "data", "uses_spark"),
    [
        (EngineSelector(), "baskets.csv", False),
        (EngineSelector(), BASKETS, False),
        (EngineSelector(), "table:db.baskets", True),
        (EngineSelector(), "viewfs://cluster/baskets", True),
        (EngineSelector(locations=("out", "file:///out")), BASKETS, False),
        (EngineSelector(locations=("table:db.rules",)), BASKETS, True),
        (EngineSelector(locations=("viewfs://cluster/rules",)), BASKETS, True),
        (EngineSelector(spark_reason="master is set"), BASKETS, True),
    ],
)
def test_auto_selects_spark_only_if_needed(no_active_session, selector, data, uses_spark):
    assert (selector.find_spark_reason(data) is not None) == uses_spark


def test_auto_selects_spark_under_spark_submit(no_active_session, monkeypatch):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    assert "spark-submit" in EngineSelector().find_spark_reason(BASKETS)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("table:db.baskets", {}),
        (BASKETS, {"labels": "table:db.labels"}),
        (BASKETS, {"work_dir": "viewfs://x/y"}),
    ],
)
def test_local_engine_rejects_spark_inputs(data, options):
    with pytest.raises(OptionError, match="engine='local'"):
        armining.mine(data, engine="local", **options)


def test_local_operations_need_no_java(tmp_path):
    excluded_names = {"JAVA_HOME", "SPARK_REMOTE", "PYSPARK_GATEWAY_PORT"}
    environment = {name: value for name, value in os.environ.items() if name not in excluded_names}
    environment |= {"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-c", NO_JAVA_PROGRAM]
    process = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert process.returncode == 0, process.stderr
    assert "Install Java 17" in process.stdout


def test_active_session_selects_spark_for_a_path_but_not_for_memory(spark, tmp_path):
    pq.write_table(pa.table({"items": BASKETS}), tmp_path / "baskets.parquet")
    with armining.mine(tmp_path / "baskets.parquet") as spark_model, armining.mine(BASKETS) as local_model:
        assert (spark_model.summary["engine"], local_model.summary["engine"]) == ("spark", "local")
        assert_models_equal(local_model, spark_model)
        for name in ("itemsets", "rules", "groups"):
            assert_df_equality(getattr(local_model, name), getattr(spark_model, name), ignore_row_order=True)


def test_fallback_to_spark_keeps_a_one_shot_input(spark, caplog):
    where = "xxhash64(items) IS NOT NULL AND size(items) > 1"
    with pytest.raises(OptionError, match="xxhash64"):
        armining.mine(iter(BASKETS), where=where, engine="local")
    with caplog.at_level(logging.WARNING, "armining"), armining.mine(iter(BASKETS), where=where) as model:
        assert (model.summary["engine"], model.summary["baskets"]) == ("spark", 2)
    assert "xxhash64" in caplog.text


def test_local_model_accepts_dataframes_and_catalog_tables(spark):
    dataframe = spark.createDataFrame([(["a", "b"],), (["b"],)], "items array<string>")
    with armining.mine(BASKETS, min_confidence=1, min_count=2, engine="local") as model:
        assert [row.holdout_confidence for row in model.evaluate(dataframe).collect()] == [0.5]
        model.save("table:local_model")
        assert_models_equal(armining.load("table:local_model"), model)
        model.save_recommendations([["b"]], "table:local_output")
    assert spark.table("local_output_recommendations").first().recommendations[0].item == "a"
