"""The commit protocol for Spark Connect, whose client cannot move a file."""

import re

from armining.persistence.commit_protocol import DirectoryCommitProtocol
from armining.persistence.commit_records import CommitRecord, TableFileSizes
from armining.persistence.directory_state import (
    MANIFEST_FILE_NAME,
    DirectoryState,
    format_staging_directory,
    generate_record_name,
)
from armining.spark.file_systems import ConnectFileSystem, translate_jvm_errors
from armining.spark.hadoop_paths import NO_SUCCESS_MARKER_OPTIONS, read_parquet_files
from armining.storage.result_layout import is_hidden_file

_COMMITTER_MARKER = re.compile(r"\w+/_(SUCCESS|(common_)?metadata|(started|committed)_\w+)")


class ConnectCommitProtocol(DirectoryCommitProtocol[ConnectFileSystem]):
    """Leaves the files in their staging directory, and copies them to the table directories."""

    def _reject_nested_output(self) -> None:
        """Check nothing: listing an ancestor directory would list every output partition under it."""

    def _is_ignorable(self, name: str) -> bool:
        """A table directory is overwritten whole, so even a hidden file would be lost."""
        return _COMMITTER_MARKER.fullmatch(name) is not None

    def _move_staged_files(
        self, state: DirectoryState, files: TableFileSizes, version_id: str
    ) -> TableFileSizes:
        return files

    def _write_record(self, record: CommitRecord) -> None:
        self.file_system.write_bytes(generate_record_name(), record.to_json().encode())

    def _promote_record(self, state: DirectoryState, record_name: str) -> None:
        record = state.commit_records[record_name]
        if state.has_manifest:
            self.file_system.delete_path(MANIFEST_FILE_NAME)
        if record.is_in_staging_directory:
            for table_name in state.table_names - record.files.keys():
                self.file_system.delete_path(table_name)
            record = record.add_copied_files(self._copy_tables(record.files))
        self.file_system.write_bytes(MANIFEST_FILE_NAME, record.to_json().encode())

    def _delete_version(self, state: DirectoryState, version_id: str) -> None:
        self.file_system.delete_path(format_staging_directory(version_id))

    def _copy_tables(self, files: TableFileSizes) -> list[str]:
        """Overwrite each table directory with the rows of its staged `files`, and return the new files."""
        root = self.file_system.root
        for table_name, names in files.items():
            with translate_jvm_errors():
                rows = read_parquet_files(self.file_system.spark, [f"{root}/{name}" for name in names])
                rows.write.options(**NO_SUCCESS_MARKER_OPTIONS).mode("overwrite").parquet(
                    f"{root}/{table_name}"
                )
        copies = (name for name in self.file_system.list_files() if name.split("/")[0] in files)
        return sorted(name for name in copies if not is_hidden_file(name))
