"""Choosing the store, the file system and the commit protocol for a target under Spark."""

from functools import partial
from typing import Any

from armining.persistence import targets
from armining.persistence.commit_protocol import DirectoryCommitProtocol
from armining.persistence.rename_commit import RenameCommitProtocol
from armining.persistence.stores import DirectoryStore, ResultStore
from armining.persistence.table_storage import ArrowTableStorage
from armining.spark.catalog_commit import CatalogStore
from armining.spark.catalog_tables import CatalogTables
from armining.spark.connect_commit import ConnectCommitProtocol
from armining.spark.engine import SparkEngine
from armining.spark.file_systems import ConnectFileSystem, HadoopFileSystem, is_mounted_path
from armining.spark.libraries import is_pyarrow_path
from armining.spark.table_storage import ConnectTableStorage, HadoopTableStorage, SharedDiskTableStorage
from armining.storage.local_file_system import LocalFileSystem
lazy from armining.storage.s3_file_system import S3FileSystem


def open_spark_store(engine: SparkEngine, target: str, partition: str | None = None) -> ResultStore:
    """Return the store of the output partition `partition` of `target`: a directory or `table:db.name`.

    It saves the tables of either engine.
    """
    targets.validate_target_syntax(target, partition)
    open_protocol = partial(_open_commit_protocol, engine)
    if table_name := targets.parse_table_name(target):
        catalog_tables = CatalogTables.from_name(engine.spark, table_name)
        return CatalogStore(engine, catalog_tables, partition, lambda path: open_protocol(path).table_storage)
    return DirectoryStore(lambda: engine, target, partition, open_protocol)


def _open_commit_protocol(engine: SparkEngine, directory: str) -> DirectoryCommitProtocol[Any]:
    if is_pyarrow_path(engine.spark, directory):
        s3_files = S3FileSystem(directory)
        return RenameCommitProtocol(s3_files, ArrowTableStorage(s3_files, lambda: engine))
    if not engine.is_classic:
        connect_files = ConnectFileSystem(engine.spark, directory)
        return ConnectCommitProtocol(connect_files, ConnectTableStorage(engine, connect_files))
    if is_mounted_path(engine.spark, directory):
        local_files = LocalFileSystem.from_path(directory)
        return RenameCommitProtocol(local_files, SharedDiskTableStorage(engine, local_files))
    hadoop_files = HadoopFileSystem(engine.spark, directory)
    return RenameCommitProtocol(hadoop_files, HadoopTableStorage(engine, hadoop_files))
