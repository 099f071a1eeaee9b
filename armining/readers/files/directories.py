"""The directory-listing interface, and its implementation for the local file system.

Paths are absolute and have no trailing slash, so the root directory is "" or "scheme://authority".
"""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from armining.readers.files.commit_logs import read_sink_log
from armining.readers.files.globs import expand_glob, get_name, get_parent

IMMUTABLE_MTIME = -1  # of a data file of a table, which is never rewritten
_LISTING_THREAD_COUNT = 16


class InputFile(NamedTuple):
    path: str
    size: int
    mtime_ns: int = 0  # modification time in nanoseconds; known only if tasks open the file


class DirectoryEntry(NamedTuple):
    path: str
    is_directory: bool
    size: int = 0
    modification_time: int = 0
    error: str | None = None  # why the entry is unreadable; raised only if the input includes the entry


class DirectoryLister(ABC):
    """Read access to one file system. An instance caches its listings, so it serves one input.

    A missing path is no error. Denied access raises PermissionError, and other failures propagate.
    """

    is_local = False  # whether tasks open the files without Spark

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, DirectoryEntry]] = {}

    @abstractmethod
    def fetch_entry(self, path: str) -> DirectoryEntry | None:
        """Return the entry at `path`, bypassing the cache."""

    @abstractmethod
    def fetch_children(self, directory: str) -> Iterable[DirectoryEntry]:
        """Return the entries of `directory`, bypassing the cache."""

    @abstractmethod
    def read_text(self, path: str) -> str:
        """Return the content of a small UTF-8 file."""

    def list_sink_files(self, sink_directory: str) -> set[str]:
        """Return the names of the files that the streaming sink at `sink_directory` committed."""
        return read_sink_log(self, sink_directory)

    def resolve_links(self, path: str) -> str:
        """Return `path` with its symbolic links resolved."""
        return path

    def prefetch_directories(self, directories: Sequence[str]) -> None:  # noqa: B027
        """Cache the listings of `directories`, if a batch is faster than one request at a time."""

    def prefetch_glob(self, directory: str, pattern: str) -> None:  # noqa: B027
        """Cache the matches of `pattern`, if the file system cannot list a single directory."""

    def get_entry(self, path: str) -> DirectoryEntry | None:
        siblings = self._listings.get(get_parent(path))
        return self.fetch_entry(path) if siblings is None else siblings.get(get_name(path))

    def list_directory(self, directory: str) -> list[DirectoryEntry]:
        if directory not in self._listings:
            self._listings[directory] = {get_name(e.path): e for e in self.fetch_children(directory)}
        return list(self._listings[directory].values())

    def filter_directories(self, directories: Sequence[str], pattern: str) -> list[str]:
        """Return the `directories` in which the relative glob `pattern` matches an entry, hidden or not."""
        return [path for path in directories if expand_glob(self, path, pattern, include_hidden=True)]


class RemoteLister(DirectoryLister):
    """A file system on which each listing waits for the network."""

    def prefetch_directories(self, directories: Sequence[str]) -> None:
        uncached = [directory for directory in directories if directory not in self._listings]
        if len(uncached) > _LISTING_THREAD_COUNT:
            with ThreadPoolExecutor(_LISTING_THREAD_COUNT) as pool:
                list(pool.map(self.list_directory, uncached))


class LocalLister(DirectoryLister):
    is_local = True

    def fetch_entry(self, path: str) -> DirectoryEntry | None:
        try:
            os.lstat(path or "/")
        except FileNotFoundError, NotADirectoryError:
            return None
        return stat_entry(path)

    def fetch_children(self, directory: str) -> list[DirectoryEntry]:
        try:
            names = os.listdir(f"{directory}/")  # noqa: PTH208
        except FileNotFoundError, NotADirectoryError:
            return []
        return [stat_entry(f"{directory}/{name}") for name in names]

    def read_text(self, path: str) -> str:
        return Path(path).read_text("utf-8", "replace")

    def resolve_links(self, path: str) -> str:
        return os.path.realpath(path or "/").rstrip("/")


def stat_entry(path: str) -> DirectoryEntry:
    try:
        status = Path(path or "/").stat()
    except OSError as error:
        return DirectoryEntry(path, False, error=error.strerror)
    if stat.S_ISDIR(status.st_mode):
        return DirectoryEntry(path, True)
    if not stat.S_ISREG(status.st_mode):
        return DirectoryEntry(path, False, error="it is a pipe or a device. Save its content to a file first")
    return DirectoryEntry(path, False, status.st_size, status.st_mtime_ns)
