import logging
import os
import socket
import sys
import uuid
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from armining import limits
from armining.execution.local.engine import LocalEngine
from armining.execution.resources import open_temporary_scope
from tests.cluster.subprocess_runner import FAST_STARTUP_JVM_OPTIONS
lazy from armining.spark.engine import SparkEngine

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Whether a kernel is compiled depends on earlier runs, so its notice must not reach `caplog`.
logging.getLogger("armining").addFilter(lambda record: not hasattr(record, "is_notice"))


@pytest.fixture(scope="session")
def public_data():
    directory = os.environ.get("ARMINING_PUBLIC_DATA")
    if not directory:
        pytest.skip("ARMINING_PUBLIC_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """The one session of a test run: classic, or Spark Connect where ARMINING_TEST_CONNECT is set."""
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": FAST_STARTUP_JVM_OPTIONS,
        "spark.sql.execution.arrow.pyspark.validateSchema.enabled": "true",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.config(map=settings)
    connect = os.environ.get("ARMINING_TEST_CONNECT")
    session = connect_on_free_port(builder) if connect else builder.master("local[2]").getOrCreate()
    with mock.patch.object(limits, "MAX_DRIVER_STAGE_BYTES", 0):  # or no small input would reach an executor
        yield session
    session.stop()


def connect_on_free_port(builder):
    """By default the server takes port 15002 on every interface, and the client knows no other."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
    builder.config("spark.connect.grpc.binding.port", port)
    with mock.patch("pyspark.sql.connect.client.core.DefaultChannelBuilder.default_port", return_value=port):
        return builder.remote("local[2]").getOrCreate()


@pytest.fixture
def viewfs(spark, tmp_path):
    """`tmp_path`, as an address on another of Hadoop's file systems."""
    name = uuid.uuid4().hex
    link = f"fs.viewfs.mounttable.{name}.link./data"
    spark.conf.set(link, tmp_path.as_uri())
    yield f"viewfs://{name}/data"
    spark.conf.unset(link)


@pytest.fixture(params=["local", "spark"])
def engine_name(request):
    """Each value of the option `engine`. For "spark", the test session is active."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param


@pytest.fixture
def engine(engine_name, request):
    """An engine of each kind. Its cached datasets are released after the test."""
    with open_temporary_scope():
        if engine_name == "local":
            yield LocalEngine(thread_count=2, memory_limit=8 << 30)
        else:
            yield SparkEngine(request.getfixturevalue("spark"))


@pytest.fixture(scope="session", autouse=True)
def shard_small_searches():
    with mock.patch.object(limits, "MAX_UNSHARDED_LOAD", 0):  # or no small input would test search shards
        yield
