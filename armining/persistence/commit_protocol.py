"""Committing a result to a directory, which always contains the complete old or new result.

    1. Write the tables in a staging directory.
    2. Move their files to their final names.
    3. Commit: write a record that lists the files.
    4. Finalize: delete all earlier versions, and make the record the manifest.

There is no lock that could outlive a killed driver. Only a committed version deletes the files of another,
and only of an earlier one. So of two concurrent saves, the one that began last wins.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress

from armining.errors import OutputError, ServiceUnavailableError
from armining.execution.tables import ResultTable
from armining.persistence.commit_records import CommitRecord, TableFileSizes
from armining.persistence.directory_state import (
    MANIFEST_FILE_NAME,
    DirectoryState,
    format_staging_directory,
    generate_next_version_id,
    parse_version_id,
    read_directory_state,
)
from armining.persistence.manifests import Manifest
from armining.persistence.table_storage import TableStorage
from armining.persistence.targets import create_superseded_error, validate_overwrite
from armining.storage.file_systems import FileSystem
from armining.storage.result_layout import INTERNAL_DIRECTORY

_MAX_FINALIZE_ROUNDS = 6


class DirectoryCommitProtocol[F: FileSystem](ABC):
    """The steps that all file systems share. `table_storage` writes to `file_system`."""

    def __init__(self, file_system: F, table_storage: TableStorage) -> None:
        self.file_system, self.table_storage = file_system, table_storage

    def validate_directory(self, result_type: str, table_names: Collection[str], overwrite: bool) -> bool:
        """Raise OutputError if a commit would be refused. Return whether it would replace a result."""
        self._reject_nested_output()
        state = read_directory_state(self.file_system)
        return self._validate_state(state, result_type, table_names, overwrite)

    def commit_tables(
        self, tables: Mapping[str, ResultTable], manifest: Manifest, overwrite: bool
    ) -> CommitRecord:
        """Save `tables` and `manifest` as the current result, and return its record."""
        start_time, root = time.perf_counter(), self.file_system.root
        self._reject_nested_output()
        state = read_directory_state(self.file_system)
        self._validate_state(state, manifest.kind, tables, overwrite)
        version_id = generate_next_version_id({state.current_version_id, *state.version_ids})
        try:
            files = self.table_storage.stage_tables(tables, manifest, format_staging_directory(version_id))
            state = read_directory_state(self.file_system)
            if state.current_version_id > version_id:
                raise create_superseded_error(root)
            self._validate_state(state, manifest.kind, tables, overwrite)
            files = self._move_staged_files(state, files, version_id)
            write_seconds = time.perf_counter() - start_time
            self._write_record(CommitRecord.from_manifest(manifest, version_id, files, write_seconds))
        except BaseException as error:
            if self._abort_commit(version_id) > version_id and isinstance(error, Exception):
                raise create_superseded_error(root) from None
            raise
        record = self._finalize_commit()
        if record.version_id != version_id:
            raise create_superseded_error(root)
        return record

    @abstractmethod
    def _reject_nested_output(self) -> None:
        """Raise OutputError if the directory is inside a table of another result, which it would corrupt."""

    @abstractmethod
    def _is_ignorable(self, name: str) -> bool:
        """Return whether readers skip the file `name` in a table directory, and a commit loses no data."""

    @abstractmethod
    def _move_staged_files(
        self, state: DirectoryState, files: TableFileSizes, version_id: str
    ) -> TableFileSizes:
        """Return the staged `files` under the names that the commit record lists."""

    @abstractmethod
    def _write_record(self, record: CommitRecord) -> None:
        """Commit: make `record` visible atomically, after its files are durable."""

    @abstractmethod
    def _promote_record(self, state: DirectoryState, record_name: str) -> None:
        """Take the next step toward making the current record, `record_name`, the manifest."""

    @abstractmethod
    def _delete_version(self, state: DirectoryState, version_id: str) -> None:
        """Delete the data files and the staging directory of `version_id`."""

    def _validate_state(
        self, state: DirectoryState, result_type: str, table_names: Collection[str], overwrite: bool
    ) -> bool:
        root, copied_files = self.file_system.root, state.copied_files
        table_directories = {*table_names, *state.table_names}
        # Through a symbolic link, a commit would delete the files of another result.
        for name in filter(self.file_system.is_symlink, sorted({INTERNAL_DIRECTORY, *table_directories})):
            raise OutputError(
                f"{root} has {name!r}, a symbolic link, and armining does not write or delete files through "
                "one. Remove the link, or choose another output."
            )
        foreign_files = [
            name
            for name in state.file_sizes
            if name.split("/")[0] in table_directories
            and not (parse_version_id(name) or name in copied_files or self._is_ignorable(name))
        ]
        if MANIFEST_FILE_NAME in state.record_errors and not state.version_ids:
            foreign_files.append(MANIFEST_FILE_NAME)
        if foreign_files:
            raise OutputError(
                f"{root} contains {foreign_files[0]!r}, which armining did not write and will not replace. "
                "Move it, or choose another output."
            )
        record = state.current_record
        if not (record or state.has_manifest or state.has_orphaned_result):
            return False
        inferred_type = "model" if "itemsets" in state.table_names else None
        validate_overwrite(
            root, (record.result_type if record else None) or inferred_type, result_type, overwrite
        )
        return True

    def _abort_commit(self, version_id: str) -> str:
        """Delete the failed version `version_id` as far as possible, and return the current version's ID."""
        current_version_id = ""
        with suppress(OSError, OutputError, ServiceUnavailableError):
            state = read_directory_state(self.file_system)
            current_version_id = state.current_version_id
            if current_version_id != version_id:  # otherwise the commit succeeded, despite the error
                self._delete_version(state, version_id)
            if state.current_record:
                self._finalize_commit()
            else:
                self.file_system.delete_if_empty(INTERNAL_DIRECTORY)
        return current_version_id

    def _finalize_commit(self) -> CommitRecord:
        """Make the current version the only one, and return its record. Any save may do so for another."""
        for remaining_rounds in reversed(range(_MAX_FINALIZE_ROUNDS)):
            state = read_directory_state(self.file_system)
            if (record_name := state.current_record_name) is None:
                continue
            try:
                if record_name == MANIFEST_FILE_NAME:
                    self._delete_earlier_versions(state, record_name)
                    return state.commit_records[record_name]
                self._promote_record(state, record_name)
            except OSError:  # a concurrent save may be finalizing too
                if not remaining_rounds:
                    raise
        raise OutputError(f"Other runs keep changing {self.file_system.root}. Give each run its own output.")

    def _delete_earlier_versions(self, state: DirectoryState, record_name: str) -> None:
        """Delete what the current record, `record_name`, replaces.

        Records are deleted before their files, so every remaining record lists a complete version.
        """
        record = state.commit_records[record_name]
        is_in_table_directories = not record.is_in_staging_directory
        obsolete_names = [*state.copied_files] if is_in_table_directories else []
        obsolete_names += [
            name
            for name in {*state.commit_records, *state.record_errors} - {record_name, MANIFEST_FILE_NAME}
            if name in state.record_errors
            or state.commit_records[name].version_id < record.version_id
            or is_in_table_directories
        ]
        earlier_ids = [version_id for version_id in state.version_ids if version_id < record.version_id]
        if obsolete_names or earlier_ids or record_name != MANIFEST_FILE_NAME:
            self.file_system.sync_files([record_name])
        for name in obsolete_names:
            self.file_system.delete_path(name)
        for version_id in earlier_ids:
            self._delete_version(state, version_id)
