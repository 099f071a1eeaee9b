"""Selection of the engine for an operation. This module imports pyspark only when Spark is selected."""

import logging
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from armining.errors import UnsupportedByEngineError
from armining.options.declarations import EngineOptions
from armining.persistence.stores import ResultStore, open_directory_store
from armining.persistence.targets import parse_table_name, requires_spark
from armining.pipeline.backend import Backend, LocalBackend, create_local_engine
from armining.storage.paths import is_local_path
lazy from armining.readers.memory_reader import buffer_iterator
lazy from armining.spark import sessions
lazy from armining.spark.backend import SparkBackend

log = logging.getLogger("armining")

_SIDE_TABLE_OPTIONS = ("hierarchy", "labels", "item_supports")

type SessionFactory = Callable[[], sessions.SparkSession]  # evaluated lazily, unlike a dataclass field


def is_path(data: object) -> bool:
    """Return whether `data` names an input, as opposed to containing it."""
    return isinstance(data, str | os.PathLike)


def is_spark_dataframe(data: object) -> bool:
    """Return whether `data` is a Spark DataFrame, without importing pyspark."""
    return "pyspark.sql" in sys.modules and isinstance(data, sys.modules["pyspark.sql"].DataFrame)


@dataclass(frozen=True)
class EngineSelector:
    """Resolves the option `engine` to a backend.

    Attributes:
        session_factory: Returns the Spark session. It is called only if Spark is selected.
        spark_reason: If set, `engine="auto"` selects Spark for this reason.
        locations: Saved results that the operation reads or writes.
        prefers_local: If true, `engine="auto"` selects Spark only for what the local engine cannot open.
    """

    session_factory: SessionFactory | None = None
    spark_reason: str | None = None
    locations: tuple[str, ...] = ()
    prefers_local: bool = False

    def find_spark_reason(self, *inputs: object) -> str | None:
        """Return why `engine="auto"` selects Spark for `inputs` and `locations`, or None if it does not."""
        if reason := _find_spark_input(inputs):
            return reason
        if location := next(filter(requires_spark, self.locations), None):
            return "a result is in a catalog table" if parse_table_name(location) else "a result is remote"
        if self.prefers_local:
            return None
        if self.spark_reason:
            return self.spark_reason
        if "PYSPARK_GATEWAY_PORT" in os.environ:
            return "spark-submit started this process"
        if "SPARK_REMOTE" in os.environ:
            return "SPARK_REMOTE is set"
        # The session's default file system determines what a path means.
        has_path = any(map(is_path, (*inputs, *self.locations)))
        if has_path and "pyspark.sql" in sys.modules and sessions.find_active_session():
            return "a Spark session is active"
        return None

    def create_backend(self, options: EngineOptions, data: object = None) -> Backend:
        """Return the backend that `options.engine` selects for `data` and the side tables in `options`."""
        inputs = (data, *(getattr(options, name, None) for name in _SIDE_TABLE_OPTIONS))
        if options.engine == "spark":
            return self.create_spark_backend(options, data)
        if options.engine == "local":
            if reason := _find_spark_input(inputs):
                raise UnsupportedByEngineError(f"engine='local', but {reason}: use engine='auto' or 'spark'.")
        elif reason := self.find_spark_reason(*inputs) or _find_remote_work_dir(options):
            log.debug("The engine is Spark, because %s.", reason)
            return self.create_spark_backend(options, data)
        if reason := _find_remote_work_dir(options):
            raise UnsupportedByEngineError(f"engine='local', but {reason}: give a local directory.")
        return LocalBackend(create_local_engine(options))

    def create_spark_backend(self, options: EngineOptions, data: object = None) -> SparkBackend:
        """Return a backend on the session of `data` if it is a DataFrame, else on `get_session()`."""
        spark = sessions.get_or_create_session(data) if is_spark_dataframe(data) else self.get_session()
        return SparkBackend(spark, options.work_dir)

    def get_session(self) -> sessions.SparkSession:
        """Return the Spark session, and start one if necessary."""
        return (self.session_factory or sessions.get_or_create_session)()

    def run_operation[R](
        self, options: EngineOptions, data: Any, operation: Callable[[Backend, Any], R]
    ) -> R:
        """Return `operation(backend, data)`. Under `engine="auto"`, repeat an unsupported one on Spark."""
        backend = self.create_backend(options, data)
        if isinstance(backend, LocalBackend):
            data = buffer_iterator(data)  # a second attempt must find it unconsumed
            try:
                with backend.track_progress():
                    return operation(backend, data)
            except UnsupportedByEngineError as error:
                if options.engine == "local":
                    raise
                log.warning("Running on Spark, because the local engine cannot do this. %s", error)
            backend = self.create_spark_backend(options)
        return operation(backend, data)

    def open_store(self, target: str, partition: str | None = None, engine: str = "auto") -> ResultStore:
        """Return the store for `partition` of `target`. A local directory needs no engine to be read."""
        options = EngineOptions.model_construct()
        if (
            engine == "spark"
            or replace(self.bind_preference(engine), locations=(target,)).find_spark_reason()
        ):
            return self.create_spark_backend(options).open_store(target, partition)
        return open_directory_store(lambda: create_local_engine(options), target, partition)

    def open_output_store(self, backend: Backend, target: str, partition: str | None) -> ResultStore:
        """Return a store that saves the tables of `backend`, through Spark if `target` requires it."""
        if isinstance(backend, LocalBackend) and replace(self, locations=(target,)).find_spark_reason():
            backend = self.create_spark_backend(EngineOptions.model_construct())
        return backend.open_store(target, partition)

    def bind_preference(self, engine: str) -> EngineSelector:
        """Return a selector that prefers the local engine if the option `engine` is "local"."""
        return replace(self, prefers_local=True) if engine == "local" else self

    def bind_backend(self, backend: Backend, engine: str) -> EngineSelector:
        """Return the selector for later operations on a model of `backend`, which `engine` selected."""
        if isinstance(backend, LocalBackend):
            return replace(self.bind_preference(engine), locations=())
        assert isinstance(backend, SparkBackend)
        return EngineSelector(lambda: backend.engine.spark, "the model is on Spark")


def _find_spark_input(inputs: tuple[object, ...]) -> str | None:
    for data in inputs:
        if is_spark_dataframe(data):
            return "an input is a Spark DataFrame"
        if isinstance(data, str) and data.startswith("table:"):
            return f"{data!r} is a catalog table"
        if isinstance(data, str) and requires_spark(data):
            return "an input is on a remote file system"
    return None


def _find_remote_work_dir(options: EngineOptions) -> str | None:
    is_remote = options.work_dir is not None and not is_local_path(options.work_dir)
    return f"work_dir={options.work_dir!r} is on a remote file system" if is_remote else None
