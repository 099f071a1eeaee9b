"""`ResultStore`: saving and opening the result at one target, and its implementation for directories."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from armining.errors import InputError, OutputError, UnsupportedByEngineError
from armining.execution.engine import Engine
from armining.execution.tables import ResultTable
from armining.persistence import targets
from armining.persistence.commit_protocol import DirectoryCommitProtocol
from armining.persistence.commit_records import NewerFormatError
from armining.persistence.directory_state import MANIFEST_FILE_NAME, read_directory_state
from armining.persistence.manifests import Manifest
from armining.persistence.output_partitions import (
    LATEST_PARTITION,
    create_no_result_error,
    iter_directory_partitions,
)
from armining.persistence.rename_commit import RenameCommitProtocol
from armining.persistence.saved_tables import CurrentVersion, SavedTables, open_current_version
from armining.persistence.table_storage import ArrowTableStorage
from armining.storage.file_systems import FileSystem
from armining.storage.local_file_system import LocalFileSystem
from armining.storage.outages import raise_if_outage
from armining.storage.paths import is_s3_path
lazy from armining.storage.s3_file_system import S3FileSystem

MAIN_TABLE_NAMES = {  # by result type
    "model": ("itemsets", "rules"),
    "sequences": ("sequences", "rules"),
    "evaluation": ("rules",),
    "comparison": ("changes",),
    "recommendations": ("recommendations",),
}


class ResultStore(Protocol):
    """One output partition of one target. It contains at most one result."""

    def validate_target(self, result_type: str = "model", overwrite: bool = False) -> bool:
        """Raise OutputError if `save_tables` would be refused. Return whether it would replace a result."""

    def save_tables(
        self, tables: Mapping[str, ResultTable], manifest: Manifest, overwrite: bool = False
    ) -> SavedTables:
        """Save `tables` and `manifest`. After any failure, the complete old or new result remains."""

    def open_tables(self, option_name: str = "output_partition") -> SavedTables:
        """Open the current result. Errors call the output partition's option `option_name`."""

    def find_latest_partition(self) -> str | None:
        """Return the target's most recently published output partition, or None if it has none."""


class DirectoryStore(ResultStore):
    """A result in a directory. `open_protocol(path)` returns the commit protocol for its file system."""

    def __init__(
        self,
        get_engine: Callable[[], Engine],
        target: str,
        partition: str | None,
        open_protocol: Callable[[str], DirectoryCommitProtocol[Any]],
    ) -> None:
        self._get_engine, self._open_protocol = get_engine, open_protocol
        self._target, self._partition = target, partition
        self._directory = targets.resolve_partition_directory(target, partition)

    def validate_target(self, result_type: str = "model", overwrite: bool = False) -> bool:
        with translate_write_errors(self._target):
            protocol = self._open_protocol(self._directory)
            return protocol.validate_directory(result_type, MAIN_TABLE_NAMES[result_type], overwrite)

    def save_tables(
        self, tables: Mapping[str, ResultTable], manifest: Manifest, overwrite: bool = False
    ) -> SavedTables:
        with translate_write_errors(self._target), self._get_engine().track_stage("write"):
            protocol = self._open_protocol(self._directory)
            return SavedTables(protocol.commit_tables(tables, manifest, overwrite), protocol.table_storage)

    def open_tables(self, option_name: str = "output_partition") -> SavedTables:
        return open_current_version(self._target, partial(self._read_current_version, option_name))

    def find_latest_partition(self) -> str | None:
        def open_file_system(path: str) -> FileSystem:
            file_system: FileSystem = self._open_protocol(path).file_system
            return file_system

        publications = []
        try:
            for partition in filter(None, iter_directory_partitions(self._target, open_file_system)):
                directory = targets.resolve_partition_directory(self._target, partition)
                state = read_directory_state(open_file_system(directory))
                if MANIFEST_FILE_NAME in state.record_errors:  # it may be the latest
                    raise state.record_errors[MANIFEST_FILE_NAME]
                if record := state.current_record:
                    publications.append((record.published_at, partition))
        except OSError as error:
            raise_if_outage(error)
            raise InputError(f"The output partitions of {self._target} cannot be read: {error}.") from None
        return max(publications)[1] if publications else None

    def _read_current_version(self, option_name: str) -> CurrentVersion:
        table_storage = self._open_protocol(self._directory).table_storage
        state = read_directory_state(table_storage.file_system)
        if MANIFEST_FILE_NAME in state.record_errors:
            raise state.record_errors[MANIFEST_FILE_NAME]
        if record := state.current_record:
            return CurrentVersion(record, table_storage, state.file_sizes)
        partitions = iter_directory_partitions(
            self._target, lambda path: self._open_protocol(path).file_system
        )
        suggestion = f"it has no {MANIFEST_FILE_NAME}. Give the directory of a saved result"
        raise create_no_result_error(self._target, self._partition, partitions, option_name, suggestion)


def resolve_partition(partition: str | None, open_store: Callable[[str | None], ResultStore]) -> str | None:
    """Return `partition`, or for "latest" the one that was published last. `open_store` opens a partition."""
    return open_store(None).find_latest_partition() if partition == LATEST_PARTITION else partition


def open_directory_store(
    get_engine: Callable[[], Engine], target: str, partition: str | None = None
) -> ResultStore:
    """Return the store of the output partition `partition` in the directory `target`. It needs no JVM.

    `get_engine` is called only to save tables or to read them in parallel.
    """
    targets.validate_target_syntax(target, partition)
    if targets.requires_spark(target):
        raise UnsupportedByEngineError(
            f"The local engine cannot read or write {target}. Use engine='spark', a local directory, or s3://."
        )

    def open_protocol(directory: str) -> RenameCommitProtocol:
        file_system = (
            S3FileSystem(directory) if is_s3_path(directory) else LocalFileSystem.from_path(directory)
        )
        return RenameCommitProtocol(file_system, ArrowTableStorage(file_system, get_engine))

    return DirectoryStore(get_engine, target, partition, open_protocol)


@contextmanager
def translate_write_errors(target: str) -> Iterator[None]:
    """Raise a failure to validate or write `target` as OutputError."""
    try:
        yield
    except NewerFormatError as error:
        raise OutputError(str(error)) from None
    except OSError as error:
        raise_if_outage(error)
        raise OutputError(
            f"The result cannot be written to {target}: {error}. Any earlier result there is intact."
        ) from None
