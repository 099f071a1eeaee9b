"""conf/airflow_dag.py under Airflow, from a Delta table on S3 to published rules."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

import armining
from tests.cluster import reference_dataset
from tests.integration.hadoop_servers import TOOLS_DIRECTORY
from tests.warehouse.servers import S3Server

AIRFLOW = TOOLS_DIRECTORY / "airflow/bin/airflow"
RUN_DAG = [AIRFLOW, "dags", "test", "armining_nightly", "2027-01-03T02:00:00+00:00"]


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def environment(s3_server, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    source = (Path(__file__).parents[2] / "conf/airflow_dag.py").read_text()
    (home / "dags").mkdir()
    (home / "dags/nightly.py").write_text(source.replace("timedelta(minutes=5)", "timedelta(seconds=10)"))
    environment = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONUNBUFFERED": "1",
    }
    subprocess.run([AIRFLOW, "db", "migrate"], env=environment, check=True, timeout=600)
    return environment


@pytest.fixture
def job(s3_server, tmp_path):
    baskets = reference_dataset.BASKETS
    days = ["2027-01-02"] * len(baskets) + ["2027-01-01", "2027-01-03"] * 99
    orders = pa.table(
        {"items": baskets + [["other day"]] * 198, "order_date": pa.array(days).cast(pa.date32())}
    )
    write_deltalake(tmp_path / "orders", orders, partition_by=["order_date"])
    (tmp_path / "job.toml").write_text('items_col = "items"\nmin_count = 60\nmin_confidence = 0.4\n')
    return {
        "command": [sys.executable, "-m", "armining", "mine"],
        "input": s3_server.upload_directory(tmp_path / "orders"),
        "date_col": "order_date",
        "config": str(tmp_path / "job.toml"),
        "output": s3_server.generate_prefix(),
    }


def test_an_outage_is_retried_until_the_day_is_published(s3_server, environment, job, tmp_path):
    log_path = tmp_path / "airflow.log"
    variables = environment | {"AIRFLOW_VAR_ARMINING_NIGHTLY": json.dumps(job)}
    s3_server.kill_process()
    with (
        log_path.open("w") as log,
        subprocess.Popen(RUN_DAG, env=variables, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 600
            while "A storage service is unavailable" not in log_path.read_text():
                assert process.poll() is None, log_path.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.2)
            s3_server.start_process()
            assert process.wait(600) == 0, log_path.read_text()
        finally:
            process.kill()
    model = armining.load(job["output"], "run_date=2027-01-02", engine="local")
    reference_dataset.assert_tables_are_exact(model.to_arrow("itemsets"), model.to_arrow("rules"))


def test_invalid_input_is_not_retried(environment, job):
    variables = environment | {
        "AIRFLOW_VAR_ARMINING_NIGHTLY": json.dumps(job | {"input": "s3://shop/absent"})
    }
    process = subprocess.run(RUN_DAG, env=variables, capture_output=True, text=True, timeout=600, check=False)
    assert process.returncode != 0
    assert (process.stdout + process.stderr).count("armining: s3://shop/absent does not exist") == 1
