"""The Spark session of a command: an existing one, spark-submit's, a Connect client or a new JVM."""

import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, cast
lazy from importlib.metadata import distributions

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession
lazy from pyspark.sql.connect.client.retries import DefaultPolicy

from armining.errors import ArminingError, OptionError
from armining.execution.host_resources import detect_host_resources
from armining.spark.sessions import (
    REPLICATION_SETTINGS,
    find_active_session,
    get_local_settings,
    require_java,
)

log = logging.getLogger("armining")

_CONNECT_RETRY_COUNT = 4  # a few seconds; Spark's default policy retries for ten minutes
_LOG_TAIL_BYTES = 64 << 10
_LOG_TAIL_LINE_COUNT = 8
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


class LaunchOptions(NamedTuple):
    """What determines the settings of a command's session."""

    master: str | None
    spark_conf: Mapping[str, str]
    is_spark_submit: bool
    is_verbose: bool  # if not, Spark's log is suppressed
    uses_catalog: bool  # some location is a `table:`
    is_small_input: bool  # tunes a local JVM for startup time instead of throughput


@contextmanager
def open_session(options: LaunchOptions, before_start: Callable[[], object]) -> Iterator[SparkSession]:
    """Yield the active session, or call `before_start` and start one that is stopped after the block."""
    active_session = find_active_session()
    if (active_session or options.is_spark_submit) and (options.master or options.spark_conf):
        log.warning("master and spark_conf are ignored, because Spark was started with its own settings.")
    if active_session:
        yield active_session
        return
    connect_url = _get_connect_url(options)
    if not (connect_url or options.is_spark_submit):
        require_java()
    log.info("start Spark", extra={"step": "start Spark"})
    if not options.is_verbose:
        _disable_pyspark_logging()
    before_start()
    with ExitStack() as stack:
        if connect_url:
            spark = _connect_to_server(connect_url, options)
        elif options.is_spark_submit:
            spark = _attach_to_submitted_jvm(options)
        else:
            spark = _launch_jvm(options, None if options.is_verbose else stack.enter_context(_open_jvm_log()))
        stack.callback(spark.stop)
        if not connect_url:
            _distribute_checkout(spark.sparkContext, stack)
        yield spark


def _disable_pyspark_logging() -> None:
    """PySpark and Py4J log the stack trace of errors that they also raise."""
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        PySparkLogger.getLogger(name).disabled = True
    logging.getLogger().addHandler(logging.NullHandler())


def _get_connect_url(options: LaunchOptions) -> str | None:
    if options.master and not options.is_spark_submit:
        return options.master if options.master.startswith("sc://") else None
    return os.environ.get("SPARK_REMOTE")


def _connect_to_server(url: str, options: LaunchOptions) -> SparkSession:
    try:
        probe_policy = DefaultPolicy(max_retries=_CONNECT_RETRY_COUNT)
    except ImportError:
        raise OptionError(f"master={url!r} requires Spark Connect: install armining[connect].") from None
    spark: Any = SparkSession.builder.remote(url).getOrCreate()
    default_policies = spark.client.get_retry_policies()
    warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]", UserWarning)  # an exception follows it
    spark.client.set_retry_policies([probe_policy])
    try:
        log.info("Connected to Spark %s", spark.version)
    except PySparkException as error:
        spark.client.set_retry_policies([])
        spark.stop()
        raise ArminingError(f"No Spark Connect server responds at master={url!r}: {error}") from None
    spark.client.set_retry_policies(default_policies)
    for name, value in options.spark_conf.items():
        spark.conf.set(name, value)
    return cast(SparkSession, spark)


def _get_default_settings(options: LaunchOptions) -> dict[str, str]:
    """Return the settings of every classic session of a command. The user's settings override them."""
    settings = dict(REPLICATION_SETTINGS)
    if not options.is_verbose:
        settings["spark.log.level"] = "WARN"
    if options.uses_catalog:
        settings["spark.sql.catalogImplementation"] = "hive"
    return settings


def _attach_to_submitted_jvm(options: LaunchOptions) -> SparkSession:
    SparkContext._ensure_initialized()
    conf = SparkConf()  # loads spark-submit's settings from the JVM
    for name, value in _get_default_settings(options).items():
        conf.setIfMissing(name, value)
    if str(conf.get("spark.master")).startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _launch_jvm(options: LaunchOptions, jvm_log: IO[bytes] | None) -> SparkSession:
    settings = {"spark.app.name": "armining", "spark.ui.showConsoleProgress": "false"}
    settings |= _get_default_settings(options)
    if (options.master or "local").startswith("local"):
        settings |= get_local_settings(detect_host_resources(), is_small_input=options.is_small_input)
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings |= {"spark.master": options.master} if options.master else {}
    settings |= options.spark_conf
    os.environ["PYSPARK_PYTHON"] = settings.get("spark.pyspark.python", os.environ["PYSPARK_PYTHON"])
    conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
    try:
        gateway = launch_gateway(conf, {"stdout": jvm_log, "stderr": jvm_log})  # type: ignore[no-untyped-call]
    except PySparkRuntimeError:
        raise ArminingError(
            "Spark did not start. It requires Java 17 or later, on the PATH or at JAVA_HOME, and a valid "
            f"master (here {settings['spark.master']!r}).{_format_log_tail(jvm_log)}"
        ) from None
    return SparkSession(SparkContext(conf=conf, gateway=gateway))


@contextmanager
def _open_jvm_log() -> Iterator[IO[bytes]]:
    """Yield a temporary file for the JVM's output, whose tail is attached to any unexpected exception."""
    with tempfile.TemporaryFile("a+b") as jvm_log:
        try:
            yield jvm_log
        except Exception as error:
            if not isinstance(error, ArminingError):
                error.add_note(f"--verbose shows Spark's full log.{_format_log_tail(jvm_log)}")
            raise


def _format_log_tail(jvm_log: IO[bytes] | None) -> str:
    """Return the last lines of `jvm_log`, without the indented lines of stack traces."""
    if jvm_log is None:
        return ""
    jvm_log.seek(max(0, jvm_log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
    lines = [line for line in jvm_log.read().decode(errors="replace").splitlines() if line[:1].strip()]
    return "\n  ".join([" The log ends with:", *lines[-_LOG_TAIL_LINE_COUNT:]]) if lines else ""


def _distribute_checkout(context: SparkContext, stack: ExitStack) -> None:
    """Let executors import a source checkout that is not installed. Every node needs its dependencies."""
    checkout_directory = _PACKAGE_DIRECTORY.parent
    if not (checkout_directory / "pyproject.toml").is_file():
        return
    if str(context.master).startswith("local"):
        paths = [context.environment.get("PYTHONPATH"), str(checkout_directory)]
        context.environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    elif not any(distributions(name="armining")):
        archive_directory = stack.enter_context(tempfile.TemporaryDirectory())
        archive = shutil.make_archive(f"{archive_directory}/armining-checkout", "zip", _PACKAGE_DIRECTORY)
        context.addArchive(f"{archive}#armining")
