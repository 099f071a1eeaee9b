"""`LocalFileSystem`: a directory on a disk that this machine has mounted."""

import errno
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

lazy import pyarrow as pa

from armining.storage.file_systems import DIRECTORY_SIZE_SENTINEL, ArrowFileSystem
from armining.storage.paths import strip_scheme_and_authority

_UNSUPPORTED_SYNC_ERRORS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EACCES, errno.EBADF)


class LocalFileSystem(ArrowFileSystem):
    """The files under the absolute path `directory`. It calls `os`, since pyarrow has no fsync or lstat."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.root = f"file:{directory.as_posix()}"

    @classmethod
    def from_path(cls, path: str) -> Self:
        """Open `path`, which may be relative or have the scheme `file`."""
        return cls(Path(strip_scheme_and_authority(path)).absolute())

    def open_directory(self, path: str) -> LocalFileSystem:
        return LocalFileSystem.from_path(path)

    def resolve_root(self) -> str:
        return f"file:{self.directory.resolve().as_posix()}"

    def is_symlink(self, name: str) -> bool:
        return (self.directory / name).is_symlink()

    def list_directory(self, name: str) -> dict[str, int]:
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(self.directory / name) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    sizes[entry.name] = DIRECTORY_SIZE_SENTINEL if entry.is_dir() else entry.stat().st_size
        return sizes

    def create_directory(self, name: str) -> None:
        (self.directory / name).mkdir(parents=True, exist_ok=True)

    def open_input_file(self, name: str) -> pa.NativeFile:
        return pa.OSFile(os.fspath(self.directory / name))

    def open_output_file(self, name: str) -> pa.NativeFile:
        return pa.OSFile(os.fspath(self.directory / name), "wb")

    def read_bytes(self, name: str) -> bytes:
        return (self.directory / name).read_bytes()

    def write_bytes(self, name: str, content: bytes) -> None:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def move_file(self, name: str, new_name: str) -> None:
        path, new_path = self.directory / name, self.directory / new_name
        new_path.parent.mkdir(exist_ok=True)
        path.replace(new_path)
        _delete_checksum_file(path)

    def delete_path(self, name: str) -> None:
        path = self.directory / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
            _delete_checksum_file(path)

    def delete_if_empty(self, name: str) -> None:
        with suppress(OSError):
            (self.directory / name).rmdir()

    def sync_files(self, names: Iterable[str]) -> None:
        paths = [Path(name) for name in names]
        directories = {directory for path in paths for directory in path.parents}
        for path in (*paths, *directories, Path("..")):
            sync_path(self.directory / path)


def sync_path(path: Path) -> None:
    """Call fsync on the file or directory `path`, unless its file system or permissions rule that out."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_SYNC_ERRORS:
            raise


def _delete_checksum_file(path: Path) -> None:
    """Delete Hadoop's checksum of `path`, against which Hadoop would verify the next file of that name."""
    path.with_name(f".{path.name}.crc").unlink(missing_ok=True)
