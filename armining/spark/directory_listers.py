"""Directory listing through Spark: Hadoop's FileSystem in a classic session, readers under Spark Connect."""

import errno
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from armining.errors import InputError
from armining.readers.files.directories import DirectoryEntry, DirectoryLister, RemoteLister
from armining.readers.files.globs import get_name, get_parent, is_hidden, list_ancestors
from armining.redaction import redact_credentials
from armining.spark import hadoop_paths
from armining.storage.paths import escape_glob, strip_scheme_and_authority

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_NOT_FOUND = re.compile(r"FileNotFoundException|PATH_NOT_FOUND|NotInMountpointException|is not a directory")
_ACCESS_DENIED = re.compile(r"AccessDeniedException|AccessControlException|Permission denied")


def _request_optional[Result](path: str, request: Callable[[], Result]) -> Result | None:
    """Return the result of `request`, or None if `path` does not exist."""
    try:
        return request()
    except (Py4JJavaError, PySparkException) as error:
        message = str(getattr(error, "java_exception", None) or error).partition("\n")[0]
        if _ACCESS_DENIED.search(message):
            raise PermissionError(errno.EACCES, "Permission denied", path) from error
        if _NOT_FOUND.search(message):
            return None
        raise


def reject_hidden_file(path: str) -> None:
    """Raise InputError if Spark's readers would skip the file at `path`."""
    if is_hidden(get_name(path)):
        raise InputError(
            f"Spark skips {redact_credentials(path)}, since its name starts with _ or a dot. Rename it."
        )


def _format_alternatives(names: set[str]) -> str:
    """Return a glob for one path component that matches exactly `names`."""
    if len(names) == 1:
        return escape_glob(*names)
    return "{" + ",".join(escape_glob(name).replace(",", r"\,") for name in sorted(names)) + "}"


class HadoopLister(RemoteLister):
    def __init__(self, spark: SparkSession, file_system: Any) -> None:
        super().__init__()
        jvm: Any = spark._jvm
        self._file_system, self._path_class = file_system, hadoop_paths.get_hadoop_path_class(spark)
        self._io_utils = getattr(jvm, "org.apache.commons.io.IOUtils")

    def fetch_entry(self, path: str) -> DirectoryEntry | None:
        status = _request_optional(path, lambda: self._file_system.getFileStatus(self._convert_path(path)))
        return None if status is None else DirectoryEntry(path, status.isDirectory(), status.getLen())

    def fetch_children(self, directory: str) -> list[DirectoryEntry]:
        hadoop_path = self._convert_path(directory)
        statuses = _request_optional(directory, lambda: self._file_system.listStatus(hadoop_path))
        return [
            DirectoryEntry(f"{directory}/{status.getPath().getName()}", status.isDirectory(), status.getLen())
            for status in statuses or ()
        ]

    def read_text(self, path: str) -> str:
        stream = self._file_system.open(self._convert_path(path))
        try:
            return bytes(self._io_utils.toByteArray(stream)).decode(errors="replace")
        finally:
            stream.close()

    def _convert_path(self, path: str) -> Any:
        return self._path_class(f"{path}/")


class ConnectLister(DirectoryLister):
    """Lists whole trees with the binaryFile reader, which omits hidden entries but can test for them."""

    def __init__(self, spark: SparkSession) -> None:
        super().__init__()
        self._spark = spark

    def fetch_entry(self, path: str) -> DirectoryEntry | None:
        if not self._cache_tree(path, escape_glob(path)):
            return None
        if entry := self._listings.get(get_parent(path), {}).get(get_name(path)):
            return entry
        reject_hidden_file(path)  # the reader does not distinguish a hidden file from an empty directory
        return DirectoryEntry(path, True)

    def get_entry(self, path: str) -> DirectoryEntry | None:
        return self.fetch_entry(path) if is_hidden(get_name(path)) else super().get_entry(path)

    def fetch_children(self, directory: str) -> list[DirectoryEntry]:
        self._cache_tree(directory, f"{escape_glob(directory)}/")
        return list(self._listings.get(directory, {}).values())

    def read_text(self, path: str) -> str:
        rows = self._spark.read.load(escape_glob(path), "binaryFile").select("content").collect()
        return "".join(bytes(row.content).decode(errors="replace") for row in rows)

    def list_sink_files(self, sink_directory: str) -> set[str]:
        """Spark hides the log from its readers, but applies it to a single path that is not a glob."""
        if escape_glob(sink_directory) != sink_directory:
            raise InputError(
                "Spark Connect cannot read the log of the streaming sink "
                f"{redact_credentials(sink_directory)}, because its path contains a glob character. "
                "Use a classic session."
            )
        uris = self._spark.read.load(sink_directory, "binaryFile").inputFiles()
        return {unquote(get_name(uri)) for uri in uris}

    def prefetch_glob(self, directory: str, pattern: str) -> None:
        self._cache_tree(directory, f"{escape_glob(directory)}/{pattern}")
        self._listings.setdefault(directory, {})

    def filter_directories(self, directories: Sequence[str], pattern: str) -> list[str]:
        by_depth = defaultdict(list)
        for directory in directories:
            by_depth[directory.count("/")].append(directory)
        return [path for group in by_depth.values() for path in self._bisect_directories(group, pattern)]

    def _bisect_directories(self, directories: list[str], pattern: str) -> list[str]:
        """Test `directories`, all of one depth, with one glob that covers them, and bisect on a match."""
        levels = map(set, zip(*(directory.split("/") for directory in directories), strict=True))
        cover = "/".join(map(_format_alternatives, levels))
        if self._load_paths(f"{cover}/{pattern}") is None:
            return []
        if len(directories) == 1:
            return directories
        halves = directories[: len(directories) // 2], directories[len(directories) // 2 :]
        return [path for half in halves for path in self._bisect_directories(half, pattern)]

    def _load_paths(self, path: str) -> DataFrame | None:
        # With a single path, Spark looks for a sink log and logs a stack trace if the path is missing.
        frame = self._spark.read.load([path] * 2, "binaryFile", recursiveFileLookup=True)
        return None if _request_optional(path, lambda: frame.schema) is None else frame

    def _cache_tree(self, root: str, path: str) -> bool:
        """Cache the files at `path` under the scheme and authority of `root`. Return whether it exists."""
        if (frame := self._load_paths(path)) is None:
            return False
        prefix = root.removesuffix(strip_scheme_and_authority(root))
        # A scan skips empty files, but `inputFiles` lists them.
        sizes = {strip_scheme_and_authority(unquote(uri)): 0 for uri in frame.inputFiles()}
        sizes |= {
            strip_scheme_and_authority(name): size for name, size in frame.select("path", "length").collect()
        }
        for file_path, size in sizes.items():
            entry = DirectoryEntry(prefix + file_path, False, size)
            for parent in list_ancestors(entry.path):
                self._listings.setdefault(parent, {})[get_name(entry.path)] = entry
                entry = DirectoryEntry(parent, True)
        return True
