"""Finding or starting a Spark session, and converting a driver-side table to a DataFrame."""

import os
import re
import shutil
import sys
from pathlib import Path

import pyarrow as pa
from pyspark import SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import DataFrame as DataFrame  # these two are re-exported for annotations in `api`
from pyspark.sql import SparkSession as SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from armining.errors import OptionError
from armining.execution.host_resources import HostResources, detect_host_resources

# By default an executor takes a minute to discover a new peer, and replicates no block to it until then.
REPLICATION_SETTINGS = {"spark.storage.cachedPeersTtl": "1000"}
# Environment variables by which spark-submit or the user configures the launch of a session.
LAUNCH_VARIABLES = ("MASTER", "SPARK_REMOTE", "PYSPARK_SUBMIT_ARGS", "PYSPARK_GATEWAY_PORT")

_PROPERTY_NAME = re.compile(r"^[ \t]*(spark\.[^\s=:]+)", re.MULTILINE)


def get_or_create_session(data: object = None) -> SparkSession:
    """Return the session of `data` if it is a DataFrame, else the active session, else a new one."""
    if isinstance(data, DataFrame):
        return data.sparkSession
    if spark := find_active_session():
        return spark
    if SparkContext._gateway is not None:
        return SparkSession.builder.getOrCreate()
    is_remote = os.environ.keys() & {"SPARK_REMOTE", "PYSPARK_GATEWAY_PORT"}
    if not (is_remote or "spark.remote" in _read_configured_names()):
        require_java()
    return SparkSession.builder.config(map=dict(get_launch_settings())).getOrCreate()


def require_java() -> None:
    """Raise `OptionError` if Spark's launcher would find no Java executable."""
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which(Path(java_home, "bin", "java") if java_home else "java"):
        location = f"JAVA_HOME={java_home!r} has no bin/java" if java_home else "no java is on the PATH"
        raise OptionError(
            f"This operation needs Spark, which needs Java, but {location}. Install Java 17 or later (for "
            "example `apt install default-jre-headless` or `conda install openjdk`). Without Java, use the "
            "local engine: local files, Model.to_arrow, to_pandas, recommend_to_arrow and evaluate_to_arrow."
        )


def find_active_session() -> SparkSession | None:
    """Return this thread's active session, else the process's default session, else None."""
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def get_local_settings(host: HostResources, *, is_small_input: bool = False) -> dict[str, str]:
    """Return the settings of a local session that is sized to `host` and listens only on loopback."""
    jvm_options = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1" if is_small_input else "-XX:+UseParallelGC"
    return {
        "spark.master": f"local[{host.worker_count}]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{host.heap_bytes >> 20}m",
        "spark.driver.extraJavaOptions": f"{jvm_options} -XX:-UsePerfData",
        "spark.sql.shuffle.partitions": str(2 * host.worker_count),
        "spark.ui.enabled": "false",
    }


def get_launch_settings() -> dict[str, str]:
    """Return the settings of a session started from Python. They override no configured property."""
    if any(name in os.environ for name in LAUNCH_VARIABLES):
        return {}
    configured_names = _read_configured_names()
    settings = dict(REPLICATION_SETTINGS)
    if not configured_names & {"spark.master", "spark.remote"}:
        settings |= get_local_settings(detect_host_resources())
    return {name: value for name, value in settings.items() if name not in configured_names}


def _read_configured_names() -> set[str]:
    """Return the names of the properties that spark-defaults.conf or SPARK_DRIVER_MEMORY sets."""
    directory = os.environ.get("SPARK_CONF_DIR") or Path(_find_spark_home(), "conf")
    path = Path(directory, "spark-defaults.conf")
    names = set(_PROPERTY_NAME.findall(path.read_text("latin-1"))) if path.is_file() else set()
    return names | ({"spark.driver.memory"} if "SPARK_DRIVER_MEMORY" in os.environ else set())


def select_worker_python(context: SparkContext) -> None:
    """Run local workers on this interpreter, unless one was chosen. Spark's `python3` may lack armining."""
    is_default = context.pythonExec == "python3" and "PYSPARK_PYTHON" not in os.environ
    if is_default and str(context.master).startswith("local"):
        context.pythonExec = sys.executable


def create_dataframe(spark: SparkSession, table: pa.Table, *, keeps_clock_times: bool = False) -> DataFrame:
    """Return `table` as a DataFrame. Naive timestamps become instants, unless `keeps_clock_times`."""
    # Spark Connect infers no schema from a table with no rows.
    schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=keeps_clock_times)
    # createDataFrame silently drops the rows that follow an empty chunk.
    return spark.createDataFrame(table.combine_chunks() if len(table) else table, schema)
