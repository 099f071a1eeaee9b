"""`Backend`: an engine with the readers and result stores that run on it."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

from armining.execution.engine import Engine
from armining.execution.host_resources import detect_host_resources
from armining.execution.tables import ResultTable
from armining.options.declarations import EngineOptions, InputOptions
from armining.persistence.stores import ResultStore, open_directory_store
from armining.presentation.progress import display_progress

# These imports load Numba, which reading a saved result does not need.
lazy from armining.execution.local.engine import LocalEngine
lazy from armining.readers.batch_reader import BatchReader
lazy from armining.readers.format_detection import open_reader
lazy from armining.readers.sources import open_basket_rows
lazy from armining.rules.recommender import ComputedColumn, append_column

_get_host_resources = functools.cache(detect_host_resources)


class ExtendedRows(NamedTuple):
    """One row for each basket of an input, with an appended column. No row has been read."""

    table: ResultTable
    count_baskets: Callable[[int], int]  # may stop counting at its argument


class Backend(Protocol):
    """Everything in an operation that depends on the engine."""

    @property
    def engine(self) -> Engine: ...

    @property
    def spark_version(self) -> str | None: ...

    def open_reader(self, data: Any, options: InputOptions) -> BatchReader:
        """Open `data`: a path, a table name, in-memory data, or a reader that is already open."""

    def open_store(self, target: str, partition: str | None) -> ResultStore:
        """Return the store for the output partition `partition` of `target`."""

    def append_column(
        self, reader: BatchReader, options: InputOptions, column: ComputedColumn
    ) -> ExtendedRows:
        """Return the baskets of `reader` with all their columns, and `column`."""

    def track_progress(self) -> AbstractContextManager[None]:
        """Display the progress of the jobs in the block, unless the engine has its own display."""


class LocalBackend(Backend):
    """The local engine, with readers and stores that need no JVM."""

    def __init__(self, engine: LocalEngine) -> None:
        self._engine = engine

    @property
    def engine(self) -> LocalEngine:
        return self._engine

    @property
    def spark_version(self) -> None:
        return None

    def open_reader(self, data: Any, options: InputOptions) -> BatchReader:
        return open_reader(data, options)

    def open_store(self, target: str, partition: str | None) -> ResultStore:
        return open_directory_store(lambda: self.engine, target, partition)

    def append_column(
        self, reader: BatchReader, options: InputOptions, column: ComputedColumn
    ) -> ExtendedRows:
        rows = open_basket_rows(self.engine, reader, options)
        return ExtendedRows(append_column(rows, column), rows.count_baskets)

    @contextmanager
    def track_progress(self) -> Iterator[None]:
        with display_progress() as self.engine.report_progress:
            yield


def create_local_engine(options: EngineOptions) -> LocalEngine:
    """Return an engine with the `threads`, `memory_limit` and `work_dir` of `options`, or the host's."""
    host = _get_host_resources()
    return LocalEngine(
        options.threads or host.core_count,
        options.memory_limit or host.default_memory_limit,
        options.work_dir,
    )
