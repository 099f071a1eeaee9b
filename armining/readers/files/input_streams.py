"""Opening the files that tasks read themselves: on a mounted disk, or on S3."""

import io
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from armining.errors import InputError
from armining.readers.files.directories import IMMUTABLE_MTIME, DirectoryEntry, InputFile, stat_entry
from armining.storage.paths import is_s3_path
lazy from armining.readers.files.s3_lister import S3Lister
lazy from armining.storage.s3_client import connect_to_s3

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_S3_BUFFER_BYTES = 4 << 20  # each refill is a request


def open_random_access_file(path: str) -> pa.NativeFile:
    if not is_s3_path(path):
        return pa.OSFile(path)
    with connect_to_s3(path) as (client, name):
        return client.open_input_file(name)


def open_decompressed_stream(path: str) -> pa.NativeFile:
    """Open `path` for sequential reading. Its extension determines the codec."""
    codec = _CODECS.get(PurePosixPath(path).suffix)
    buffer_size = _S3_BUFFER_BYTES if codec and is_s3_path(path) else None
    return pa.input_stream(open_random_access_file(path), codec, buffer_size)


def open_buffered_file(path: str) -> BinaryIO:
    """Open `path` as a Python file, which reads lines."""
    return (
        io.BufferedReader(open_random_access_file(path), 1 << 16)
        if is_s3_path(path)
        else Path(path).open("rb")
    )


def verify_file_unchanged(file: InputFile) -> None:
    """Raise InputError unless this machine sees `file` with the size and time that the driver listed."""
    if file.mtime_ns == IMMUTABLE_MTIME:
        return
    entry = S3Lister().fetch_entry(file.path) if is_s3_path(file.path) else stat_entry(file.path)
    if entry != DirectoryEntry(file.path, False, file.size, file.mtime_ns):
        raise InputError(
            f"{file.path} changed or vanished while it was read, or an executor cannot see it. "
            "Run again on files that are not being written, on a file system that all executors share."
        )
