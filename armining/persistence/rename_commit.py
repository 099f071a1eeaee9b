"""The commit protocol for file systems that move files: local disks, HDFS and object stores."""

import re
from contextlib import suppress

from armining.errors import OutputError
from armining.persistence.commit_protocol import DirectoryCommitProtocol
from armining.persistence.commit_records import CommitRecord, TableFileSizes
from armining.persistence.directory_state import (
    MANIFEST_FILE_NAME,
    DirectoryState,
    format_staging_directory,
    generate_record_name,
    parse_version_id,
)
from armining.storage.file_systems import RenamingFileSystem
from armining.storage.result_layout import (
    INTERNAL_DIRECTORY,
    RESULT_TABLE_NAMES,
    is_hidden_file,
    is_result_file,
)

_TABLE_PATH_SEGMENT = re.compile(rf"(?<![^/])({'|'.join(RESULT_TABLE_NAMES)})(?![^/])")


class RenameCommitProtocol(DirectoryCommitProtocol[RenamingFileSystem]):
    """Moves the new files into the table directories. No step needs an atomic rename of a directory.

    While those contain files of two versions, `manifest.json` is absent, which warns other readers.
    """

    def _reject_nested_output(self) -> None:
        root = self.file_system.resolve_root()
        for segment in _TABLE_PATH_SEGMENT.finditer(root):
            with suppress(OSError):
                ancestor = self.file_system.open_directory(root[: segment.end()])
                if any(is_result_file(f"{segment[0]}/{name}") for name in ancestor.list_directory("")):
                    raise OutputError(f"{ancestor.root} is a table of another result: choose another output.")

    def _is_ignorable(self, name: str) -> bool:
        return name.endswith("/") or is_hidden_file(name)

    def _move_staged_files(
        self, state: DirectoryState, files: TableFileSizes, version_id: str
    ) -> TableFileSizes:
        if state.has_manifest:
            self._demote_manifest()
        # The staging directory marks the version as uncommitted, and an object store has no empty directory.
        self.file_system.write_bytes(f"{format_staging_directory(version_id)}/uncommitted", b"")
        moved_files: TableFileSizes = {table_name: {} for table_name in files}
        for table_name, sizes in files.items():
            for index, (name, size) in enumerate(sizes.items()):
                new_name = f"{table_name}/{table_name}-{version_id}-{index:05d}.parquet"
                self.file_system.move_file(name, new_name)
                moved_files[table_name][new_name] = size
        return moved_files

    def _write_record(self, record: CommitRecord) -> None:
        draft_name = f"{format_staging_directory(record.version_id)}/draft"
        self.file_system.write_bytes(draft_name, record.to_json().encode())
        self.file_system.sync_files([*record.file_names, draft_name])
        self.file_system.move_file(draft_name, generate_record_name())

    def _promote_record(self, state: DirectoryState, record_name: str) -> None:
        if state.has_manifest:
            self._demote_manifest()
        else:
            self._delete_earlier_versions(state, record_name)
            self.file_system.move_file(record_name, MANIFEST_FILE_NAME)

    def _delete_version(self, state: DirectoryState, version_id: str) -> None:
        """The staging directory is deleted last, since it marks the other files as uncommitted."""
        moved_names = [
            name
            for name in state.file_sizes
            if parse_version_id(name) == version_id and not name.startswith(INTERNAL_DIRECTORY)
        ]
        for name in moved_names:
            self.file_system.delete_path(name)
        for table_name in {name.split("/")[0] for name in moved_names}:
            self.file_system.delete_if_empty(table_name)
        self.file_system.delete_path(format_staging_directory(version_id))

    def _delete_earlier_versions(self, state: DirectoryState, record_name: str) -> None:
        """Also delete the directories that are no longer used."""
        super()._delete_earlier_versions(state, record_name)
        record = state.commit_records[record_name]
        for name in state.empty_record_directories:
            self.file_system.delete_path(name)
        if not record.is_in_staging_directory:
            self.file_system.delete_path(format_staging_directory(record.version_id))
        # A kill can leave a table directory empty, so that no version ID identifies it as armining's.
        empty_tables = [name for name in RESULT_TABLE_NAMES if f"{name}/" in state.file_sizes]
        for name in (INTERNAL_DIRECTORY, *empty_tables, *{name.split("/")[0] for name in state.copied_files}):
            self.file_system.delete_if_empty(name)

    def _demote_manifest(self) -> None:
        """Turn the manifest into a commit record, where `load` still finds it."""
        with suppress(FileNotFoundError):  # a concurrent save has done so
            self.file_system.move_file(MANIFEST_FILE_NAME, generate_record_name())
