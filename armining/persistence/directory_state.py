"""The contents of an output directory, and which version in it is the current result.

Each save has a version ID that sorts after all those that it found when it began. The ID is in the name
of every file that the save writes, so two versions can coexist while one replaces the other.

    manifest.json                      the current result, once other Parquet readers can use it
    rules/rules-VERSION-N.parquet      its files, which the manifest lists with their sizes
    _armining/VERSION/                 the staging directory of a save
    _armining/record-*.json            commit records: the next manifest, or the previous one

The current result has the greatest version ID among the manifest and the commit records.
"""

import re
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from armining.errors import InputError
from armining.persistence.commit_records import CommitRecord, FileSizes, NewerFormatError
from armining.storage.file_systems import FileSystem
from armining.storage.result_layout import INTERNAL_DIRECTORY, RESULT_FILE_PATTERN, VERSION_ID_PATTERN

MANIFEST_FILE_NAME = "manifest.json"

_VERSIONED_FILE = re.compile(rf"{INTERNAL_DIRECTORY}/({VERSION_ID_PATTERN})/.*|{RESULT_FILE_PATTERN}")
_RECORD_NAME = rf"{re.escape(MANIFEST_FILE_NAME)}|{INTERNAL_DIRECTORY}/record-\w+\.json"
_RECORD_FILE = re.compile(rf"({_RECORD_NAME})(/[^/_.][^/]*)?")  # Spark Connect writes a directory
_EMPTY_RECORD_DIRECTORY = re.compile(rf"({_RECORD_NAME})/(_temporary.*)?")
_SPARK_PART_FILE = re.compile(r"(\w+)/part-\d+-[0-9a-f-]{36}[-.]c\d+[\w.]*\.parquet")
_MAX_READ_ATTEMPTS = 10


@dataclass
class DirectoryState:
    file_sizes: FileSizes
    commit_records: dict[str, CommitRecord] = field(default_factory=dict)  # by name, with the manifest
    record_errors: dict[str, InputError] = field(default_factory=dict)  # for records that cannot be parsed

    @property
    def current_record_name(self) -> str | None:
        """The name of the latest commit record. The manifest wins a tie."""
        return max(
            self.commit_records,
            key=lambda name: (self.commit_records[name].version_id, name == MANIFEST_FILE_NAME),
            default=None,
        )

    @property
    def current_record(self) -> CommitRecord | None:
        return self.commit_records.get(self.current_record_name or "")

    @property
    def current_version_id(self) -> str:
        """The ID of the current result, or an empty string, which sorts before every ID."""
        return record.version_id if (record := self.current_record) else ""

    @property
    def has_manifest(self) -> bool:
        return MANIFEST_FILE_NAME in self.commit_records or MANIFEST_FILE_NAME in self.record_errors

    @property
    def version_ids(self) -> set[str]:
        """The IDs of the versions that have files in the directory."""
        return {version_id for version_id in map(parse_version_id, self.file_sizes) if version_id}

    @property
    def has_orphaned_result(self) -> bool:
        """Whether the tables have files of a committed result, even if its manifest is lost.

        The files of a save that was killed before its commit do not count: its staging directory remains.
        """
        uncommitted_ids = {
            parse_version_id(name) for name in self.file_sizes if name.startswith(f"{INTERNAL_DIRECTORY}/")
        }
        return bool(self.version_ids - uncommitted_ids)

    @property
    def table_names(self) -> set[str]:
        """The tables that a record lists, or that have versioned files."""
        listed_names = {*record.files for record in self.commit_records.values()}
        directories = {name.split("/")[0] for name in self.file_sizes if parse_version_id(name)}
        return listed_names | (directories - {INTERNAL_DIRECTORY})

    @property
    def empty_record_directories(self) -> set[str]:
        """The directories of records, and of a manifest, that Spark Connect has emptied."""
        matches = map(_EMPTY_RECORD_DIRECTORY.fullmatch, self.file_sizes)
        return {match[1] for match in matches if match} - {*self.commit_records, *self.record_errors}

    @property
    def copied_files(self) -> set[str]:
        """The files that Spark Connect wrote in the table directories, under names that Spark chose."""
        if self.current_record_name == MANIFEST_FILE_NAME:
            return self.file_sizes.keys() & self.commit_records[MANIFEST_FILE_NAME].copied_files
        if not any(record.is_in_staging_directory for record in self.commit_records.values()):
            return set()
        table_names = self.table_names
        matches = map(_SPARK_PART_FILE.fullmatch, self.file_sizes)
        return {match[0] for match in matches if match and match[1] in table_names}


def generate_next_version_id(version_ids: Iterable[str]) -> str:
    """Return a unique ID that sorts after all of `version_ids`."""
    return f"{int(max(version_ids, default='')[:8] or 0) + 1:08d}-{uuid.uuid4().hex[:12]}"


def generate_record_name() -> str:
    return f"{INTERNAL_DIRECTORY}/record-{uuid.uuid4().hex}.json"


def format_staging_directory(version_id: str) -> str:
    return f"{INTERNAL_DIRECTORY}/{version_id}"


def parse_version_id(name: str) -> str | None:
    """Return the version ID in the file name `name`, if it has one."""
    match = _VERSIONED_FILE.fullmatch(name)
    return match[1] or match["version_id"] if match else None


def read_directory_state(file_system: FileSystem) -> DirectoryState:
    """List `file_system` and parse its records. Start again if a concurrent save moves a record."""
    for _ in range(_MAX_READ_ATTEMPTS - 1):
        with suppress(FileNotFoundError):
            return _read_state_once(file_system)
    return _read_state_once(file_system)


def _read_state_once(file_system: FileSystem) -> DirectoryState:
    state = DirectoryState(file_system.list_files(_get_listing_depth))
    for name in state.file_sizes:
        if match := _RECORD_FILE.fullmatch(name):
            try:
                source = f"{file_system.root}/{match[1]}"
                state.commit_records[match[1]] = CommitRecord.from_json(file_system.read_bytes(name), source)
            except NewerFormatError:
                raise
            except InputError as error:
                state.record_errors[match[1]] = error
    return state


def _get_listing_depth(directory: str) -> int:
    """Return 0 for a `directory` that cannot be part of the result, such as an output partition."""
    if directory == INTERNAL_DIRECTORY:
        return 3
    return 1 if directory == MANIFEST_FILE_NAME or re.fullmatch(r"\w+", directory) else 0
