"""Resolution of a path or glob to the one list of files that every reader uses."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa

from armining.errors import InputError, suggest_similar_file
from armining.readers.files import commit_logs, partitions, table_formats
from armining.readers.files.directories import DirectoryEntry, DirectoryLister, InputFile, LocalLister
from armining.readers.files.globs import expand_glob, get_name, get_parent, is_glob, is_hidden, list_ancestors
from armining.readers.files.table_formats import find_marked_directories
from armining.redaction import redact_credentials
from armining.storage.outages import raise_if_outage
from armining.storage.paths import is_s3_path, strip_scheme_and_authority
from armining.storage.result_layout import INTERNAL_DIRECTORY, RESULT_TABLE_NAMES, is_result_file
lazy from armining.readers.files.s3_lister import S3Lister
lazy from armining.storage.s3_client import parse_s3_path

# A valid file of these formats has a header or a footer, even with no rows.
_NONEMPTY_EXTENSIONS = (".parquet", ".parq", ".pq", ".orc", ".avro", ".gz", ".bz2", ".zst", ".xlsx")
_ANY_MARKER = "{" + ",".join([*table_formats.TABLE_FORMAT_MARKERS.values(), commit_logs.SINK_LOG]) + "}"


class InputLocation(NamedTuple):
    """The arguments of `discover_files`."""

    lister: DirectoryLister
    path: str  # absolute
    name: str  # as the user wrote it, with credentials redacted


@dataclass(frozen=True)
class FileListing:
    name: str  # the path as the user wrote it, with credentials redacted
    root: str  # the file, the directory, or the longest literal prefix of the glob
    files: list[InputFile]  # sorted by path; none is empty
    is_local: bool  # whether executors can open the files without Spark

    @cached_property
    def partition_cols(self) -> list[str]:
        return partitions.find_partition_columns(self.root, (file.path for file in self.files))

    @cached_property
    def partition_schema(self) -> pa.Schema:
        """The partition columns, with types inferred from the values of all files."""
        rows = {
            tuple(partitions.parse_partition_values(f.path, len(self.partition_cols))) for f in self.files
        }
        types = [partitions.infer_partition_type(set(values)) for values in zip(*rows, strict=True)]
        return pa.schema(zip(self.partition_cols, types, strict=True))

    def select_files(self, files: list[InputFile]) -> Self:
        """Return a listing of the subset `files`, with the partition columns and types of this listing."""
        subset = copy.copy(self)
        vars(subset).update(
            files=files, partition_cols=self.partition_cols, partition_schema=self.partition_schema
        )
        return subset


def resolve_input_location(path: str) -> InputLocation:
    """Return the location of `path`, which is on this machine's file system or on `s3://`."""
    if is_s3_path(path):
        return InputLocation(S3Lister(), f"s3://{parse_s3_path(path)[1]}", redact_credentials(path))
    absolute_path = os.path.abspath(Path(strip_scheme_and_authority(path)).expanduser())  # noqa: PTH100
    return InputLocation(LocalLister(), absolute_path.rstrip("/"), redact_credentials(path))


@contextmanager
def translate_listing_errors(name: str) -> Iterator[None]:
    """Raise an OSError in listing the input `name` as an ArminingError."""
    try:
        yield
    except OSError as error:
        raise_if_outage(error)
        raise InputError(
            f"Cannot read {redact_credentials(error.filename or name)}: {error.strerror}."
        ) from None


def discover_files(lister: DirectoryLister, path: str, name: str) -> FileListing:
    """List the committed data files at the absolute `path`: a file, a directory tree or a glob.

    Raise InputError, which refers to the input as `name`, if the files cannot be read as plain files.
    """
    with translate_listing_errors(name):
        root, matches = _match_path(lister, path)
        if not matches:
            suggestion = suggest_similar_file(Path(path)) if isinstance(lister, LocalLister) else ""
            raise InputError(f"{name} does not exist.{suggestion}")
        entries = _select_committed(lister, root, matches, _walk_entries(lister, matches))
        _reject_unreadable(entries)
        files = sorted(InputFile(e.path, e.size, e.modification_time) for e in entries if e.size)
        _reject_saved_results(lister, name, files)
    return FileListing(name, root, files, lister.is_local)


def _match_path(lister: DirectoryLister, path: str) -> tuple[str, list[DirectoryEntry]]:
    """Return the literal prefix of `path` and its matches. A prefix that exists is never a glob."""
    if entry := lister.get_entry(path):
        return path, [entry]
    if not is_glob(path):
        return path, []
    ancestors = list_ancestors(path)
    root = next(
        (parent for parent in ancestors if not is_glob(parent) or lister.get_entry(parent)), ancestors[-1]
    )
    pattern = path[len(root) + 1 :]
    lister.prefetch_glob(root, pattern)
    return root, expand_glob(lister, root, pattern)


def _walk_entries(lister: DirectoryLister, entries: list[DirectoryEntry]) -> list[DirectoryEntry]:
    """Return the files among `entries` and the visible files below its directories, each path once."""
    files: dict[str, DirectoryEntry] = {}
    while entries:
        files |= {entry.path: entry for entry in entries if not entry.is_directory}
        directories = [entry.path for entry in entries if entry.is_directory]
        for directory in directories:
            real_parent = lister.resolve_links(get_parent(directory))
            if directory and lister.resolve_links(directory) in list_ancestors(f"{real_parent}/"):
                raise InputError(f"{directory} is a symbolic link to a directory above it. Remove the link.")
        lister.prefetch_directories(directories)
        children = (child for directory in directories for child in lister.list_directory(directory))
        entries = [child for child in children if not is_hidden(get_name(child.path))]
    return list(files.values())


def _select_committed(
    lister: DirectoryLister, root: str, matches: list[DirectoryEntry], entries: list[DirectoryEntry]
) -> list[DirectoryEntry]:
    """Return `entries` without uncommitted files, and without links to files that are listed themselves."""
    real_root = lister.resolve_links(root)
    real_paths = {entry.path: lister.resolve_links(entry.path) for entry in entries}
    unlinked_paths = {real for path, real in real_paths.items() if real == real_root + path[len(root) :]}
    real_paths = {
        path: real
        for path, real in real_paths.items()
        if real not in unlinked_paths or real == real_root + path[len(root) :]
    }
    matched_directories = {lister.resolve_links(entry.path) for entry in matches if entry.is_directory}
    paths_by_directory = _group_by_parent(real_paths.values())
    parents = {*paths_by_directory, *map(get_parent, real_paths), *matched_directories}
    directories = sorted({ancestor for parent in parents for ancestor in list_ancestors(f"{parent}/")})
    marked_directories = find_marked_directories(lister, directories, _ANY_MARKER)
    table_formats.reject_table_directories(lister, marked_directories)
    table_formats.reject_table_files(real_paths.values())

    obsolete_paths: set[str] = set()
    for sink in find_marked_directories(lister, marked_directories, commit_logs.SINK_LOG):
        sink_paths = [path for path in real_paths.values() if path.startswith(f"{sink}/")]
        committed_names = lister.list_sink_files(sink)
        obsolete_paths.update(path for path in sink_paths if get_name(path) not in committed_names)
        missing_names = committed_names.difference(map(get_name, sink_paths))
        if missing_names and matched_directories.intersection(list_ancestors(f"{sink}/")):
            raise InputError(
                f"The streaming sink {redact_credentials(sink)} committed {min(missing_names)}, which is "
                "missing. Restore the file, or select the remaining files with a glob."
            )
    # The directory of a single file may be large, so it is listed only if the file names a transaction.
    if root not in real_paths or commit_logs.TRANSACTION_ID.search(root):
        for directory in find_marked_directories(lister, [*paths_by_directory], commit_logs.COMMIT_MARKERS):
            names = [get_name(path) for path in paths_by_directory[directory]]
            obsolete_names = commit_logs.find_obsolete_names(lister, directory, names)
            obsolete_paths.update(f"{directory}/{name}" for name in obsolete_names)
    return [e for e in entries if e.path in real_paths and real_paths[e.path] not in obsolete_paths]


def _group_by_parent(paths: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[get_parent(path)].append(path)
    return groups


def _reject_unreadable(entries: list[DirectoryEntry]) -> None:
    for entry in entries:
        if entry.error:
            raise InputError(f"Cannot read {entry.path}: {entry.error}.")
        if not entry.size and entry.path.casefold().endswith(_NONEMPTY_EXTENSIONS):
            raise InputError(
                f"{redact_credentials(entry.path)} has 0 bytes, so it is truncated or still being written. "
                "Replace or delete the file, or exclude it with a glob."
            )


def _reject_saved_results(lister: DirectoryLister, name: str, files: list[InputFile]) -> None:
    """Raise InputError if `files` mix saved itemsets or recommendations with other data."""
    directories = {get_parent(file.path) for file in files}
    table_directories = [directory for directory in directories if get_name(directory) in RESULT_TABLE_NAMES]
    # Files saved through Spark Connect have generic names, so only the directory identifies them.
    roots = set(
        find_marked_directories(lister, sorted({*map(get_parent, table_directories)}), INTERNAL_DIRECTORY)
    )
    result_directories = {directory for directory in table_directories if get_parent(directory) in roots}
    results = [f.path for f in files if is_result_file(f.path) or get_parent(f.path) in result_directories]
    if 0 < len(results) < len(files):
        raise InputError(
            f"{name} has a result of armining among other files, such as {redact_credentials(results[0])}. "
            "Keep results outside the input, or select the input's files with a glob."
        )
