"""The commit protocol for tables of Spark's catalog.

A save writes its files in a staging directory under the location of `x_runs_store`, and adds them to the
store tables as partitions. No view shows them until the commit, which adds one partition to `x_runs_store`.
As in a directory, the greatest version ID wins, and only a committed version deletes earlier ones.
"""

import hashlib
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa

from armining.errors import OutputError, ServiceUnavailableError
from armining.execution.tables import DriverTable, ResultTable
from armining.persistence.commit_records import CommitRecord
from armining.persistence.directory_state import (
    DirectoryState,
    format_staging_directory,
    generate_next_version_id,
    parse_version_id,
    read_directory_state,
)
from armining.persistence.manifests import Manifest
from armining.persistence.output_partitions import create_no_result_error
from armining.persistence.saved_tables import CurrentVersion, SavedTables, open_current_version
from armining.persistence.stores import MAIN_TABLE_NAMES, ResultStore, translate_write_errors
from armining.persistence.table_storage import TableStorage
from armining.persistence.targets import (
    create_output_exists_error,
    create_superseded_error,
    validate_overwrite,
)
from armining.spark.catalog_tables import RUNS_TABLE, CatalogTables
from armining.spark.engine import SparkEngine
from armining.spark.file_systems import translate_jvm_errors
from armining.spark.tables import get_spark_schema
from armining.storage.file_systems import FileSystem

_RUNS_SCHEMA = pa.schema(
    [
        ("run_id", pa.string()),
        ("output_partition", pa.string()),
        ("published_at", pa.timestamp("us", "UTC")),
        *((name, pa.int64()) for name in ("baskets", "min_count", "itemsets", "rules")),
        ("manifest", pa.string()),
    ]
)


class CatalogStore(ResultStore):
    """The output partition `partition` of `catalog`. `open_table_storage(path)` opens its data directory."""

    def __init__(
        self,
        engine: SparkEngine,
        catalog: CatalogTables,
        partition: str | None,
        open_table_storage: Callable[[str], TableStorage],
    ) -> None:
        self._engine, self._catalog, self._partition = engine, catalog, partition
        self._open_table_storage = open_table_storage
        self._target = f"table:{'.'.join(catalog.name_parts)}"
        self._description = self._target + (f" at {partition}" if partition else "")

    def validate_target(self, result_type: str = "model", overwrite: bool = False) -> bool:
        with translate_write_errors(self._target), translate_jvm_errors():
            return self._validate_tables(result_type, MAIN_TABLE_NAMES[result_type], overwrite)

    def save_tables(
        self, tables: Mapping[str, ResultTable], manifest: Manifest, overwrite: bool = False
    ) -> SavedTables:
        start_time = time.perf_counter()
        with translate_write_errors(self._target), self._engine.track_stage("write"), translate_jvm_errors():
            self._validate_tables(manifest.kind, tables, overwrite)
            self._create_tables_and_views(tables)
            storage = self._open_data_directory()
            state = read_directory_state(storage.file_system)
            version_id = generate_next_version_id({*state.version_ids, *self._list_committed_ids()})
            try:
                staging_directory = format_staging_directory(version_id)
                files = storage.stage_tables(tables, manifest, staging_directory)
                for name in tables:
                    location = f"{storage.file_system.root}/{staging_directory}/{name}"
                    self._catalog.add_version_partition(name, version_id, location)
                record = CommitRecord.from_manifest(
                    manifest, version_id, files, time.perf_counter() - start_time
                )
                self._commit_record(storage, record, manifest, overwrite)
            except BaseException:
                self._abort_commit(storage.file_system, version_id)
                raise
            self._finalize_commit(storage.file_system, version_id)
            return SavedTables(record, storage)

    def open_tables(self, option_name: str = "output_partition") -> SavedTables:
        return open_current_version(self._target, partial(self._read_current_version, option_name))

    def find_latest_partition(self) -> str | None:
        with translate_jvm_errors():
            return self._catalog.find_latest_partition() if self._catalog.has_runs_table() else None

    def _read_current_version(self, option_name: str) -> CurrentVersion:
        catalog = self._catalog
        with translate_jvm_errors():
            has_runs = catalog.has_runs_table()
            if has_runs and (versions := catalog.list_committed_versions(self._partition)):
                record = CommitRecord.from_json(versions[0].manifest, catalog.format_view_name(RUNS_TABLE))
                storage = self._open_data_directory()
                return CurrentVersion(record, storage, read_directory_state(storage.file_system).file_sizes)
            partitions = catalog.list_output_partitions() if has_runs else []
        suggestion = "give the output of a run, which is table:db.x for the views x_rules and x_itemsets"
        if catalog.spark.conf.get("spark.sql.catalogImplementation") == "in-memory":
            suggestion += ". To see the tables of other sessions, start this one with enableHiveSupport()"
        raise create_no_result_error(self._target, self._partition, partitions, option_name, suggestion)

    def _validate_tables(self, result_type: str, table_names: Iterable[str], overwrite: bool) -> bool:
        """Raise OutputError if a commit would be refused. Return whether it would replace a result."""
        self._catalog.validate_names((*table_names, RUNS_TABLE))
        existing_types = self._catalog.get_result_types() if self._catalog.has_runs_table() else {}
        if replaces_result := self._partition in existing_types:
            validate_overwrite(self._description, existing_types.pop(self._partition), result_type, overwrite)
        rule_types = {
            name
            for name in (result_type, *existing_types.values())
            if "rules" in MAIN_TABLE_NAMES.get(name or "", ())
        }
        if result_type in rule_types and len(rule_types) > 1:
            other = "a sequence model" if "sequences" in rule_types else "an evaluation"
            raise OutputError(
                f"{self._catalog.format_view_name('rules')} would show the rules of both a model and "
                f"{other}: give each its own output."
            )
        return replaces_result

    def _create_tables_and_views(self, tables: Mapping[str, ResultTable]) -> None:
        """Create the store tables and the views, or add columns to them. Their rows do not change."""
        keys = [pair.split("=")[0] for pair in self._partition.split("/")] if self._partition else []
        for name, table in {
            RUNS_TABLE: DriverTable(self._engine, _RUNS_SCHEMA.empty_table()),
            **tables,
        }.items():
            schema = get_spark_schema(table)
            self._catalog.validate_columns(name, schema.names, keys)
            self._catalog.ensure_store_table(name, schema)
            self._catalog.ensure_view(name, keys)

    def _commit_record(
        self, storage: TableStorage, record: CommitRecord, manifest: Manifest, overwrite: bool
    ) -> None:
        """Add `record` to the runs table, unless a concurrent save has committed and must be kept."""
        row = record.document | {
            "output_partition": self._partition,
            "published_at": datetime.now(UTC),
            "manifest": record.to_json(),
        }
        runs = DriverTable(self._engine, pa.Table.from_pylist([row], _RUNS_SCHEMA))
        directory = f"{RUNS_TABLE}/{record.version_id}"
        run_files = storage.stage_tables({RUNS_TABLE: runs}, manifest, directory)[RUNS_TABLE]
        storage.file_system.sync_files([*record.file_names, *run_files])
        committed_ids = self._list_committed_ids()
        if committed_ids and committed_ids[0] > record.version_id:
            raise create_superseded_error(self._description)
        if committed_ids and not overwrite:
            raise create_output_exists_error(self._description)
        location = f"{storage.file_system.root}/{directory}/{RUNS_TABLE}"
        self._catalog.add_version_partition(RUNS_TABLE, record.version_id, location)

    def _abort_commit(self, file_system: FileSystem, version_id: str) -> None:
        """Delete `version_id` unless it was committed. Raise OutputError if a later version was."""
        with suppress(OSError, ServiceUnavailableError), translate_jvm_errors():
            if version_id not in (committed_ids := self._list_committed_ids()):
                self._delete_version(
                    file_system, read_directory_state(file_system), version_id, committed_ids
                )
            if max(committed_ids, default="") > version_id:
                raise create_superseded_error(self._description) from None

    def _finalize_commit(self, file_system: FileSystem, version_id: str) -> None:
        """Delete all versions before the current one. Raise OutputError unless that is `version_id`."""
        state, committed_ids = read_directory_state(file_system), self._list_committed_ids()
        for other_id in state.version_ids:
            if other_id < committed_ids[0]:
                self._delete_version(file_system, state, other_id, committed_ids)
        if committed_ids[0] != version_id:
            raise create_superseded_error(self._description)

    def _delete_version(
        self, file_system: FileSystem, state: DirectoryState, version_id: str, committed_ids: Collection[str]
    ) -> None:
        """Delete the data of `version_id`. A committed version keeps its row in the runs table."""
        if version_id not in committed_ids:
            file_system.delete_path(f"{RUNS_TABLE}/{version_id}")
        table_names = {
            name.split("/")[2] for name in state.file_sizes if parse_version_id(name) == version_id
        }
        for table_name in table_names - {""}:
            self._catalog.drop_version_partition(table_name, version_id)
        file_system.delete_path(format_staging_directory(version_id))

    def _list_committed_ids(self) -> list[str]:
        """Return the committed version IDs, the latest first."""
        return [version.version_id for version in self._catalog.list_committed_versions(self._partition)]

    def _open_data_directory(self) -> TableStorage:
        directory_name = hashlib.sha256((self._partition or "").encode()).hexdigest()[:24]
        return self._open_table_storage(f"{self._catalog.get_location()}/{directory_name}")
