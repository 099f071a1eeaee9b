"""Detection of table formats, whose data files also contain deleted and replaced rows."""

import re
from collections.abc import Collection, Sequence
from typing import NoReturn

from armining.errors import InputError
from armining.readers.files.directories import DirectoryLister
from armining.redaction import redact_credentials

TABLE_FORMAT_MARKERS = {"delta": "_delta_log", "hudi": ".hoodie", "iceberg": "metadata/*.metadata.json*"}
ANY_TABLE_MARKER = "{" + ",".join(TABLE_FORMAT_MARKERS.values()) + "}"

# Iceberg can keep data and metadata in unrelated directories, so its file names are evidence too.
_ICEBERG_FILE = re.compile(
    r"/\d{5}-\d+-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-\d+)*(-deletes)?\.(parquet|orc|avro)$"
    r"|/(v\d+|\d{5}-[0-9a-f-]{36})(\.gz)?\.metadata\.json(\.gz)?$"
)
# Hive pads write IDs to 7 digits. With any other width, such as base_2027, the file must be a bucket.
_HIVE_ACID_FILE = re.compile(
    r"/(base_\d{7}|(delete_)?delta_\d{7}_\d{7})(_v?\d+)*/"
    r"|/(base|(delete_)?delta_\d+)(_v?\d+)+/(bucket_\d+|\d{6}_\d+)[^/]*$"
)


def find_marked_directories(lister: DirectoryLister, directories: Sequence[str], pattern: str) -> list[str]:
    """Return the `directories` that contain a match of `pattern`.

    A directory that the user may not list is skipped, because access is often granted to one prefix only.
    Every other error propagates.
    """
    try:
        return lister.filter_directories(directories, pattern)
    except PermissionError:
        if len(directories) > 1:
            return [*find_marked_directories(lister, [directory], pattern) for directory in directories]
        try:
            lister.filter_directories(directories, "*")
        except PermissionError:
            return []
        raise


def reject_table_directories(lister: DirectoryLister, directories: Sequence[str]) -> None:
    """Raise InputError if one of `directories` is the root of a Delta, Hudi or Iceberg table."""
    for table_format, pattern in TABLE_FORMAT_MARKERS.items():
        for directory in find_marked_directories(lister, directories, pattern):
            advice = (
                "Pass that directory with format='hudi', in a session that has its jar; or 'table:db.name'."
                if table_format == "hudi"
                else "Pass exactly that directory, with no format, and select its rows with where."
            )
            raise InputError(
                f"{redact_credentials(directory)} is a {table_format.title()} table, whose files also "
                f"contain deleted rows. {advice}"
            )


def reject_table_files(paths: Collection[str]) -> None:
    """Raise InputError if one of `paths` is named like a file of an Iceberg or Hive ACID table."""
    for table_format, regex in (("an Iceberg", _ICEBERG_FILE), ("a Hive ACID", _HIVE_ACID_FILE)):
        for path in filter(regex.search, paths):
            raise_table_file_error(path, table_format)


def raise_table_file_error(path: str, table_format: str) -> NoReturn:
    raise InputError(
        f"{redact_credentials(path)} is a file of {table_format} table, whose files also contain deleted "
        "rows. Pass the table itself. To mine the files regardless, read them into a DataFrame and pass that."
    )
