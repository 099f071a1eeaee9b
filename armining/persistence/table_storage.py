"""`TableStorage`: staging and reading a result's tables as Parquet files, and its pyarrow implementation."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from armining.errors import OutputError
from armining.execution.dataset import Dataset
from armining.execution.engine import Engine
from armining.execution.tables import CachedTable, DriverTable, ResultTable
from armining.persistence import parquet_writer
from armining.persistence.commit_records import FileSizes, TableFileSizes
from armining.persistence.manifests import Manifest
from armining.persistence.parquet_table import ParquetTable
from armining.persistence.parquet_writer import TableDestination
from armining.storage.file_systems import ArrowFileSystem, FileSystem

# The manifest key with the row count of each table.
_ROW_COUNT_KEYS = {"itemsets": "itemsets", "sequences": "itemsets", "rules": "rules", "changes": "rules"}


class TableStorage(Protocol):
    """Writes and reads tables in the fastest way that one file system allows."""

    is_local: bool  # whether the driver reads the tables without Spark

    @property
    def file_system(self) -> FileSystem: ...

    def write_tables(self, tables: Mapping[str, ResultTable], directory: str) -> TableFileSizes:
        """Write each of `tables` as one or more files in `directory`/NAME, and return the files."""

    def open_table(self, name: str, file_sizes: FileSizes) -> ResultTable:
        """Return the table `name`, which consists of exactly the files in `file_sizes`."""

    def count_rows(self, file_sizes: FileSizes) -> int:
        """Return the number of rows in the files, from their footers."""

    def stage_tables(
        self, tables: Mapping[str, ResultTable], manifest: Manifest, directory: str
    ) -> TableFileSizes:
        """Call `write_tables`. Raise OutputError unless the files have the row counts in `manifest`."""
        files = self.write_tables(tables, directory)
        if not all(files.values()):
            raise _create_unshared_directory_error(self.file_system)
        for name, key in _ROW_COUNT_KEYS.items():
            if name not in files or not manifest.has_key(key):
                continue
            expected_count = getattr(manifest, key)
            if (row_count := self.count_rows(files[name])) != expected_count:
                raise OutputError(
                    f"{row_count:,} {name} were written, but the run counted {expected_count:,}. Nothing was "
                    f"published in {self.file_system.root}, and any earlier result is intact. Run again."
                )
        return files


class ArrowTableStorage(TableStorage):
    """Writes each table in the tasks of its own engine. Tables that it opens use `get_engine`."""

    is_local = True

    def __init__(self, file_system: ArrowFileSystem, get_engine: Callable[[], Engine]) -> None:
        self._file_system, self._get_engine = file_system, get_engine

    @property
    def file_system(self) -> ArrowFileSystem:
        return self._file_system

    def write_tables(self, tables: Mapping[str, ResultTable], directory: str) -> TableFileSizes:
        """All cached tables of one engine share a job, except those that the driver writes itself."""
        files: TableFileSizes = {}
        cached_tables = defaultdict[tuple[Engine, bool], dict[str, CachedTable]](dict)
        for name, table in tables.items():
            if isinstance(table, DriverTable):
                files[name] = write_driver_table(self.file_system, table.table, f"{directory}/{name}")
            elif not isinstance(table, CachedTable):
                destination = TableDestination(f"{directory}/{name}", lambda batch: [batch], table.schema)
                batches = table.read_batches().map_records(lambda batch: (0, batch))
                files |= self._write_in_tasks(batches, {name: destination})
            elif table.records.record_count:
                cached_tables[table.records.engine, table.records.is_on_driver][name] = table
        for (engine, _), group in cached_tables.items():
            destinations = {
                name: TableDestination(f"{directory}/{name}", table.decode, table.schema)
                for name, table in group.items()
            }
            records = engine.union_tagged([table.records for table in group.values()])
            files |= self._write_in_tasks(records, destinations)
        return {
            name: files.get(name)
            or write_driver_table(
                self.file_system, pa.Table.from_batches([], table.schema), f"{directory}/{name}"
            )
            for name, table in tables.items()
        }

    def open_table(self, name: str, file_sizes: FileSizes) -> ResultTable:
        return ParquetTable(self.file_system, file_sizes, self._get_engine)

    def count_rows(self, file_sizes: FileSizes) -> int:
        row_count = 0
        for name in file_sizes:
            with self.file_system.open_input_file(name) as file:
                row_count += pq.ParquetFile(file).metadata.num_rows
        return row_count

    def _write_in_tasks(
        self, records: Dataset[tuple[int, Any]], destinations: Mapping[str, TableDestination]
    ) -> TableFileSizes:
        """Write `records` in one job, and keep only the files of the task attempts that were accepted."""
        file_system = self.file_system
        for destination in destinations.values():
            file_system.create_directory(destination.directory)
        write_files = partial(parquet_writer.write_files, file_system, list(destinations.values()))
        written_files = records.map_partitions(write_files).collect_records()
        files: TableFileSizes = {name: {} for name in destinations}
        for index, (name, (directory, _, _)) in enumerate(destinations.items()):
            unclaimed_sizes = file_system.list_directory(directory)
            for destination_index, base_name, size in written_files:
                if destination_index != index:
                    continue
                if unclaimed_sizes.pop(base_name, None) != size:
                    raise _create_unshared_directory_error(file_system)
                visible_name = f"{directory}/{base_name.removeprefix('.')}"
                file_system.move_file(f"{directory}/{base_name}", visible_name)
                files[name][visible_name] = size
            for base_name in unclaimed_sizes:
                file_system.delete_path(f"{directory}/{base_name}")
        return files


def write_driver_table(file_system: FileSystem, table: pa.Table, directory: str) -> FileSizes:
    """Write the small `table` as one file in `directory`."""
    name, content = f"{directory}/driver.parquet", parquet_writer.serialize_table(table)
    file_system.write_bytes(name, content)
    return {name: len(content)}


def _create_unshared_directory_error(file_system: FileSystem) -> OutputError:
    return OutputError(
        f"The driver cannot see the files that the executors wrote under {file_system.root}. Write to a file "
        "system that they all share."
    )
