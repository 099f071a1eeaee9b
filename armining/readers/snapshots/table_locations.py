"""Recognizing a table at an input's path, and finding its current version without a library."""

import re
from typing import NamedTuple

from armining.errors import InputError
from armining.readers.files.directories import DirectoryLister
from armining.readers.files.discovery import InputLocation, translate_listing_errors
from armining.readers.files.globs import get_name
from armining.readers.files.table_formats import (
    ANY_TABLE_MARKER,
    TABLE_FORMAT_MARKERS,
    find_marked_directories,
)

SNAPSHOT_FORMATS = ("delta", "iceberg")

_DELTA_COMMIT = re.compile(r"(\d{20})\.json")
# A table with no catalog commits by renaming to vN. A catalog commits by swapping its pointer to N-UUID.
_ICEBERG_METADATA = re.compile(
    r"(?:v(?P<renamed>\d+)|(?P<swapped>\d+)-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?"
)


class MetadataFile(NamedTuple):
    path: str
    remarks: tuple[str, ...] = ()


def detect_table_format(location: InputLocation, format_name: str | None) -> str | None:
    """Return "delta" or "iceberg" if `location` is such a table, and `format_name` is that format or None."""
    lister, path, name = location
    if format_name not in (None, *SNAPSHOT_FORMATS):
        return None
    with translate_listing_errors(name):
        entry = lister.get_entry(path)
        candidates = [format_name] if format_name else SNAPSHOT_FORMATS
        if entry and "iceberg" in candidates and _ICEBERG_METADATA.fullmatch(get_name(path)):
            return "iceberg"
        if entry and entry.is_directory and find_marked_directories(lister, [path], ANY_TABLE_MARKER):
            for candidate in candidates:
                if find_marked_directories(lister, [path], TABLE_FORMAT_MARKERS[candidate]):
                    return candidate
    if format_name:
        problem = f"has no {TABLE_FORMAT_MARKERS[format_name]}" if entry else "does not exist"
        raise InputError(f"format={format_name!r}, but {name} {problem}. Give the table's root directory.")
    return None


def find_delta_version(lister: DirectoryLister, root: str) -> int | None:
    """Return the latest version in the log, or None if `lister` cannot see hidden files."""
    names = (get_name(entry.path) for entry in lister.list_directory(f"{root}/_delta_log"))
    return max((int(match[1]) for match in map(_DELTA_COMMIT.fullmatch, names) if match), default=None)


def find_iceberg_metadata(location: InputLocation) -> MetadataFile:
    """Return the metadata file at `location`, or the latest one in that table directory."""
    lister, path, name = location
    if _ICEBERG_METADATA.fullmatch(get_name(path)):
        return MetadataFile(path)
    with translate_listing_errors(name):
        names = sorted(get_name(entry.path) for entry in lister.list_directory(f"{path}/metadata"))
    matches = list(filter(None, map(_ICEBERG_METADATA.fullmatch, names)))
    versions = [int(match["renamed"] or match["swapped"]) for match in matches]
    advice = "Give iceberg://CATALOG/namespace.table, or the path of the current metadata file."
    if not matches:
        raise InputError(f"{name} has no numbered Iceberg metadata file. {advice}")
    # Two first versions mean that a table was dropped and created again in the same directory.
    for version in (max(versions), 0):
        if len(duplicates := [m[0] for m, v in zip(matches, versions, strict=True) if v == version]) > 1:
            raise InputError(
                f"{name} has both {duplicates[0]} and {duplicates[1]}, so only its catalog knows the current "
                f"version. {advice}"
            )
    latest = matches[versions.index(max(versions))]
    remark = (
        f"The Iceberg table was read at its latest metadata file, {latest[0]}, which a failed commit may "
        "have left. To ask its catalog, give iceberg://CATALOG/namespace.table."
    )
    return MetadataFile(f"{path}/metadata/{latest[0]}", (remark,) if latest["swapped"] else ())
