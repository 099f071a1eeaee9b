"""`SavedTables`: an open result. It is data only, JSON and Parquet, so opening it runs no code from it."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from armining.errors import InputError
from armining.execution.tables import ResultTable
from armining.persistence.commit_records import CommitRecord, FileSizes
from armining.persistence.manifests import Manifest, create_corruption_error
from armining.persistence.parquet_table import read_parquet_file
from armining.persistence.table_storage import TableStorage
from armining.storage.outages import raise_if_outage


class SavedTables:
    """The version that `record` commits. Reading it fails once another version has replaced it."""

    def __init__(self, record: CommitRecord, table_storage: TableStorage) -> None:
        self.location = table_storage.file_system.root
        self.is_local = table_storage.is_local  # whether the driver reads the tables without Spark
        self.manifest = Manifest.from_dict(record.document, self.location)
        self.table_names = list(record.files)
        self._files, self._table_storage = record.files, table_storage

    @property
    def location_hint(self) -> str:
        """A sentence that tells where any reader finds the rows of a result that has one table."""
        name = self.table_names[0]
        return f"Its rows are Parquet, in its directory {name}/, or for table:db.x in the view x_{name}."

    def get_table(self, name: str) -> ResultTable:
        """Return the table `name`, without reading its rows."""
        return self._table_storage.open_table(name, self.get_file_sizes(name))

    def read_table(self, name: str) -> pa.Table:
        """Return the small table `name` on the driver."""
        file_system = self._table_storage.file_system
        return pa.concat_tables(read_parquet_file(file_system, file) for file in self.get_file_sizes(name))

    def get_file_sizes(self, name: str) -> FileSizes:
        """Return the files of the table `name`, relative to `location`."""
        if name not in self._files:
            raise InputError(f"{self.location} has no table {name!r}: it contains {', '.join(self._files)}.")
        return self._files[name]


class CurrentVersion(NamedTuple):
    """The latest commit record of a target, and the files that exist there."""

    record: CommitRecord
    table_storage: TableStorage
    file_sizes: FileSizes


def open_current_version(target: str, read_current_version: Callable[[], CurrentVersion]) -> SavedTables:
    """Open the result at `target`. Raise InputError if it lacks a file, or a key that views read."""
    previous_record = None
    try:
        while True:
            version = read_current_version()
            if (error := _find_damaged_file(version)) is None:
                saved_tables = SavedTables(version.record, version.table_storage)
                saved_tables.manifest.validate_view_keys(saved_tables.location)
                return saved_tables
            if version.record == previous_record:  # otherwise a concurrent save may have deleted the file
                raise error
            previous_record = version.record
    except OSError as os_error:
        raise_if_outage(os_error)
        raise InputError(f"{target} cannot be read: {os_error}. Give the path of a saved result.") from None


def _find_damaged_file(version: CurrentVersion) -> InputError | None:
    root = version.table_storage.file_system.root
    for expected_sizes in version.record.files.values():
        for name, expected_size in expected_sizes.items():
            if name not in version.file_sizes:
                return create_corruption_error(root, f"{name} is missing")
            if (size := version.file_sizes[name]) != expected_size:
                reason = f"it has {size} bytes, and {expected_size} were written"
                return create_corruption_error(f"{root}/{name}", reason)
    return None
