"""The interfaces to the files under one directory, from the least capable to the most.

A `name` is relative to that directory, with forward slashes. Every failure is an `OSError`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Protocol

lazy import pyarrow as pa

DIRECTORY_SIZE_SENTINEL = -1  # the size of a directory in a listing


class FileSystem(Protocol):
    """What every file system can do. The default methods suit remote storage."""

    root: str  # the directory's absolute path, with no trailing slash

    def list_files(self, get_depth: Callable[[str], int]) -> dict[str, int]:
        """Return the size of each file, to at least `get_depth(name)` levels in each top-level directory.

        An empty directory may be listed with a trailing slash. A file that is being moved is listed.
        """

    def read_bytes(self, name: str) -> bytes: ...

    def write_bytes(self, name: str, content: bytes) -> None:
        """Create or replace the file `name`, and create its parent directories."""

    def delete_path(self, name: str) -> None:
        """Delete the file or directory tree `name`, if it exists."""

    def delete_if_empty(self, name: str) -> None:
        """Delete the directory `name` if it is empty and the file system can. It never fails."""

    def sync_files(self, names: Iterable[str]) -> None:
        """Make the files `names` and their directory entries durable. Remote storage does so on close."""
        return

    def is_symlink(self, name: str) -> bool:
        return False


class RenamingFileSystem(FileSystem, Protocol):
    """A file system that lists single directories and moves files."""

    def list_directory(self, name: str) -> dict[str, int]:
        """Return the size of each entry of the directory `name`. A missing directory has none."""

    def move_file(self, name: str, new_name: str) -> None:
        """Move `name` to `new_name`. It need not be atomic: an object store copies, and then deletes."""

    def open_directory(self, path: str) -> RenamingFileSystem:
        """Return the directory at the absolute `path` on the same file system."""

    def resolve_root(self) -> str:
        """Return `root` with symbolic links resolved."""
        return self.root

    def list_files(self, get_depth: Callable[[str], int]) -> dict[str, int]:
        def iter_files(prefix: str, depth: int | None) -> Iterator[tuple[str, int]]:
            entries = self.list_directory(prefix)
            if prefix and not entries:
                yield prefix, DIRECTORY_SIZE_SENTINEL
            for name, size in entries.items():
                remaining_depth = get_depth(name) if depth is None else depth
                if size == DIRECTORY_SIZE_SENTINEL and remaining_depth:
                    with suppress(PermissionError, NotADirectoryError):
                        yield from iter_files(f"{prefix}{name}/", remaining_depth - 1)
                else:
                    yield prefix + name, size

        # One traversal can miss a moving file at both its source and its destination.
        return dict(iter_files("", None)) | dict(iter_files("", None))


class ArrowFileSystem(RenamingFileSystem, Protocol):
    """A file system that pyarrow reads and writes with no JVM. It is picklable, so that tasks can use it."""

    def create_directory(self, name: str) -> None:
        """Create the directory `name` and its parents."""

    def open_input_file(self, name: str) -> pa.NativeFile:
        """Open `name` for random access."""

    def open_output_file(self, name: str) -> pa.NativeFile:
        """Open `name` for sequential writing. Its directory is not created."""
