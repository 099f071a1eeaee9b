"""An Airflow DAG that publishes the rules of each day's orders as one output partition.

Copy it to the DAGs directory, and set the Airflow variable `armining_nightly` to JSON such as

    {"command": ["armining", "mine"], "input": "s3://shop/orders", "date_col": "order_date",
     "config": "/etc/armining/job.toml", "output": "s3://shop/rules"}

For a cluster, `command` is ["spark-submit", "--master", "URL", ..., "jobs/mine.py"].
"""

import subprocess
from datetime import UTC, datetime, timedelta

from airflow.sdk import Variable, dag, task
from airflow.sdk.exceptions import AirflowFailException
from airflow.timetables.interval import CronDataIntervalTimetable

PERMANENT_EXIT_STATUSES = (2, 3)  # an invalid option, input or output; a result over its budget


@dag(
    schedule=CronDataIntervalTimetable("0 2 * * *", timezone="UTC"),  # each run mines the previous day
    start_date=datetime(2027, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
)
def armining_nightly():
    @task(retries=3, retry_delay=timedelta(minutes=5), execution_timeout=timedelta(hours=2))
    def publish_rules(data_interval_start=None, run_id=None):
        """A retry is safe: the output partition always has one complete result."""
        job = Variable.get("armining_nightly", deserialize_json=True)
        day = f"{data_interval_start:%Y-%m-%d}"
        arguments = {
            "--config": job["config"],
            "--where": f"{job['date_col']} = '{day}'",
            "--output": job["output"],
            "--output-partition": f"run_date={day}",
            "--run-id": run_id,
        }
        flags = [f"{name}={value}" for name, value in arguments.items()]
        process = subprocess.run([*job["command"], job["input"], *flags, "--overwrite"], check=False)
        if process.returncode in PERMANENT_EXIT_STATUSES:
            raise AirflowFailException(
                f"armining exited with status {process.returncode}: a retry cannot help."
            )
        process.check_returncode()

    publish_rules()


armining_nightly()
