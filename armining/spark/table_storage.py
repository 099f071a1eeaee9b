"""Staging and reading tables through Spark, with one `TableStorage` for each file system."""

from collections.abc import Mapping

from armining.execution.tables import DriverTable, ResultTable
from armining.persistence.commit_records import FileSizes, TableFileSizes
from armining.persistence.table_storage import ArrowTableStorage, TableStorage, write_driver_table
from armining.spark.engine import SparkEngine
from armining.spark.errors import translate_spark_errors
from armining.spark.file_systems import ConnectFileSystem, translate_jvm_errors
from armining.spark.hadoop_paths import read_parquet_files
from armining.spark.tables import DataFrameTable, read_saved_files, to_dataframe
from armining.storage.file_systems import ArrowFileSystem, FileSystem, RenamingFileSystem
from armining.storage.result_layout import is_hidden_file


class SharedDiskTableStorage(ArrowTableStorage):
    """A directory that the driver and all executors have mounted. Only DataFrames need Spark's writer."""

    def __init__(self, engine: SparkEngine, file_system: ArrowFileSystem) -> None:
        super().__init__(file_system, lambda: engine)
        self._engine = engine

    def write_tables(self, tables: Mapping[str, ResultTable], directory: str) -> TableFileSizes:
        files = {
            name: _write_and_list_parts(self._engine, self.file_system, table, f"{directory}/{name}")
            for name, table in tables.items()
            if isinstance(table, DataFrameTable)
        }
        files |= super().write_tables({name: tables[name] for name in tables if name not in files}, directory)
        return {name: files[name] for name in tables}


class _DataFrameTableStorage[F: FileSystem](TableStorage):
    """A file system whose tables only Spark can read in parallel."""

    is_local = False

    def __init__(self, engine: SparkEngine, file_system: F) -> None:
        self._engine, self._file_system = engine, file_system

    @property
    def file_system(self) -> F:
        return self._file_system

    def open_table(self, name: str, file_sizes: FileSizes) -> ResultTable:
        return DataFrameTable(
            self._engine, read_saved_files(self._engine.spark, self.file_system, file_sizes)
        )

    def count_rows(self, file_sizes: FileSizes) -> int:
        paths = [f"{self.file_system.root}/{name}" for name in file_sizes]
        with translate_jvm_errors():
            return read_parquet_files(self._engine.spark, paths).count()


class HadoopTableStorage(_DataFrameTableStorage[RenamingFileSystem]):
    """The driver writes its own small tables, which saves a job for each."""

    def write_tables(self, tables: Mapping[str, ResultTable], directory: str) -> TableFileSizes:
        return {
            name: write_driver_table(self.file_system, table.table, f"{directory}/{name}")
            if isinstance(table, DriverTable)
            else _write_and_list_parts(self._engine, self.file_system, table, f"{directory}/{name}")
            for name, table in tables.items()
        }


class ConnectTableStorage(_DataFrameTableStorage[ConnectFileSystem]):
    """The server writes every table. One listing, which costs a job, finds the files of all."""

    def write_tables(self, tables: Mapping[str, ResultTable], directory: str) -> TableFileSizes:
        for name, table in tables.items():
            _write_with_spark(self._engine, table, f"{self.file_system.root}/{directory}/{name}")
        sizes = {
            file: size for file, size in self.file_system.list_files().items() if not is_hidden_file(file)
        }
        return {
            name: {file: size for file, size in sizes.items() if file.startswith(f"{directory}/{name}/")}
            for name in tables
        }


def _write_with_spark(engine: SparkEngine, table: ResultTable, path: str) -> None:
    with translate_jvm_errors(), translate_spark_errors():
        to_dataframe(table, engine.spark).write.parquet(path)


def _write_and_list_parts(
    engine: SparkEngine, file_system: RenamingFileSystem, table: ResultTable, directory: str
) -> FileSizes:
    _write_with_spark(engine, table, f"{file_system.root}/{directory}")
    entries = sorted(file_system.list_directory(directory).items())
    return {f"{directory}/{name}": size for name, size in entries if name.startswith("part-")}
