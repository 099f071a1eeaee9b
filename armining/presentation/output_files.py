"""Validation and atomic writing of local output files, such as reports and exports."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from armining.errors import OutputError
from armining.storage.local_file_system import sync_path

_EXPORT_FORMATS = ("csv", "xlsx", "pmml")


def detect_export_format(target: str | os.PathLike[str]) -> str:
    extension = _get_extension(target)
    if extension not in _EXPORT_FORMATS:
        raise OutputError(
            f"output={os.fspath(target)!r} has no supported extension: use .csv, .xlsx or .pmml."
        )
    return extension


def validate_report_path(target: str | os.PathLike[str]) -> None:
    if (extension := _get_extension(target)) in _EXPORT_FORMATS:
        raise OutputError(
            f"output={os.fspath(target)!r}: a report is HTML. Use .html, or export to .{extension}."
        )


def _get_extension(target: str | os.PathLike[str]) -> str:
    return Path(target).suffix.lower().removeprefix(".")


def validate_output_file(target: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Raise OutputError if `target` is not a local file path, or exists without `overwrite`."""
    name = os.fspath(target)
    if re.match(r"table:|\w[\w+.-]+://", name):
        raise OutputError(f"output={name!r} is not on this machine: specify the path of a local file.")
    if Path(name).exists() and not Path(name).is_file():
        raise OutputError(f"output={name!r} is not a file: specify the path of a local file.")
    if os.path.lexists(name) and not overwrite:
        raise OutputError(
            f"output={name!r} exists: choose another name, or replace it with --overwrite (overwrite=True)."
        )


@contextmanager
def write_atomically(target: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path beside `target`, and rename it to `target` if the block raises no exception."""
    validate_output_file(target, overwrite=overwrite)
    path = Path(target).resolve()
    temporary_path = path.with_name(f".armining-{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            validate_output_file(target, overwrite=overwrite)
            sync_path(temporary_path)
            with suppress(OSError):  # there is no file to replace, or the file system has no permissions
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        reason = error.strerror or error
        raise OutputError(f"output={os.fspath(target)!r} cannot be written: {reason}.") from None
