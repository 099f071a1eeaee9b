"""The file systems that Spark reaches: Hadoop's through the JVM, and any through Spark Connect."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from armining.errors import ServiceUnavailableError
from armining.spark import hadoop_paths
from armining.spark.errors import raise_if_transient
from armining.spark.libraries import describe_missing_library
from armining.storage.file_systems import DIRECTORY_SIZE_SENTINEL, FileSystem, RenamingFileSystem
from armining.storage.local_file_system import LocalFileSystem
from armining.storage.paths import escape_glob, is_escapable, parse_scheme, strip_scheme_and_authority

_MISSING_FILE_ERROR = re.compile(r"FileNotFoundException|NoSuchFileException|PATH_NOT_FOUND|FILE_NOT_EXIST")


class HadoopFileSystem(RenamingFileSystem):
    """The files under `directory`, through the Hadoop client of the classic session `spark`."""

    def __init__(self, spark: SparkSession, directory: str) -> None:
        with translate_jvm_errors():
            self._client, qualified_path = hadoop_paths.resolve_hadoop_path(spark, directory)
        self._spark, self._path_class = spark, hadoop_paths.get_hadoop_path_class(spark)
        self.root = qualified_path.toString()

    def open_directory(self, path: str) -> HadoopFileSystem:
        return HadoopFileSystem(self._spark, path)

    def list_directory(self, name: str) -> dict[str, int]:
        with suppress(FileNotFoundError), translate_jvm_errors():
            path = self._create_path(name)
            if self._client.getFileStatus(path).isFile():
                raise NotADirectoryError(f"{self.root}/{name} is a file")
            return {
                entry.getPath().getName(): DIRECTORY_SIZE_SENTINEL if entry.isDirectory() else entry.getLen()
                for entry in self._client.listStatus(path)
            }
        return {}

    def read_bytes(self, name: str) -> bytes:
        with translate_jvm_errors():
            stream = self._client.open(self._create_path(name))
            try:
                return bytes(stream.readAllBytes())
            finally:
                stream.close()

    def write_bytes(self, name: str, content: bytes) -> None:
        with translate_jvm_errors():
            stream = self._client.create(self._create_path(name))
            try:
                stream.write(content)
            finally:
                stream.close()

    def move_file(self, name: str, new_name: str) -> None:
        with translate_jvm_errors():
            path, new_path = self._create_path(name), self._create_path(new_name)
            self._client.mkdirs(new_path.getParent())
            if not self._client.rename(path, new_path):
                self._client.getFileStatus(path)  # raises if the file no longer exists
                raise OSError(f"{name} could not be renamed to {new_name}")

    def delete_path(self, name: str) -> None:
        with suppress(FileNotFoundError), translate_jvm_errors():
            self._client.delete(self._create_path(name), True)

    def delete_if_empty(self, name: str) -> None:
        with suppress(OSError, ServiceUnavailableError), translate_jvm_errors():
            self._client.delete(self._create_path(name), False)

    def _create_path(self, name: str) -> Any:
        return self._path_class(f"{self.root}/{name}")


class ConnectFileSystem(FileSystem):
    """The files under `directory`, through the readers and writers of the Spark Connect session `spark`.

    `write_bytes` writes only text, as the one file of a directory. `delete_path` leaves an empty directory.
    """

    def __init__(self, spark: SparkSession, directory: str) -> None:
        directory = hadoop_paths.resolve_path(spark, directory)
        if not is_escapable(directory):
            raise OSError("Spark Connect cannot read a path that has both a colon and one of *?[]{}\\")
        self.spark = spark
        self.root = directory.rstrip("/")

    def list_files(self, get_depth: Callable[[str], int] = lambda _: 0) -> dict[str, int]:
        """List every file at any depth, whatever `get_depth` returns."""
        reader = self.spark.read.format("binaryFile").options(
            recursiveFileLookup=True, ignoredPathSegmentRegex=r"^_temporary$|^\..*\.crc$"
        )
        # The glob reaches `_armining` even if the server hides such names, but Hadoop fails on a colon.
        has_colon = ":" in strip_scheme_and_authority(self.root)
        pattern = self.root if has_colon else f"{escape_glob(self.root)}/*"
        with suppress(FileNotFoundError), translate_jvm_errors():
            files = reader.load([pattern] * 2)  # a single path logs a stack trace
            sizes = {self._to_relative_name(unquote(uri)): 0 for uri in files.inputFiles()}
            rows = files.select("path", "length").collect()  # these omit empty files
            return sizes | {self._to_relative_name(path): size for path, size in rows}
        return {}

    def read_bytes(self, name: str) -> bytes:
        with translate_jvm_errors():
            files = self.spark.read.format("binaryFile").load(escape_glob(f"{self.root}/{name}"))
            return b"".join(row[0] for row in files.select("content").collect())

    def write_bytes(self, name: str, content: bytes) -> None:
        with translate_jvm_errors():
            text = self.spark.createDataFrame([(content.decode().rstrip("\n"),)], "value string").coalesce(1)
            writer = text.write.options(**hadoop_paths.NO_SUCCESS_MARKER_OPTIONS, compression="none")
            writer.mode("overwrite").text(f"{self.root}/{name}")

    def delete_path(self, name: str) -> None:
        with translate_jvm_errors():
            hadoop_paths.delete_directory(self.spark, f"{self.root}/{name}")

    def delete_if_empty(self, name: str) -> None:
        """Do nothing: a Spark Connect client cannot delete a directory."""
        return

    def _to_relative_name(self, path: str) -> str:
        root = re.sub(r"/+", "/", strip_scheme_and_authority(self.root))
        return strip_scheme_and_authority(path).removeprefix(f"{root}/")


def is_mounted_path(spark: SparkSession, path: str) -> bool:
    """Return whether the classic session `spark` resolves `path` to the local file system."""
    return (parse_scheme(path) or hadoop_paths.get_default_scheme(spark)) == "file"


def open_file_system(directory: str, spark: SparkSession) -> FileSystem:
    """Return the files under `directory`, as the session `spark` resolves that path."""
    if not hadoop_paths.is_classic_session(spark):
        return ConnectFileSystem(spark, directory)
    if is_mounted_path(spark, directory):
        return LocalFileSystem.from_path(directory)
    return HadoopFileSystem(spark, directory)


@contextmanager
def translate_jvm_errors() -> Iterator[None]:
    """Raise a failure in the JVM as an `OSError` with a one-line message, unless it is transient."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        raise_if_transient(error)
        text = str(error)
        if advice := describe_missing_library(text):
            raise OSError(advice) from None
        reasons = re.findall(r"^(?:: |Caused by: )(.*)", text, re.M) or text.strip().splitlines()[:1]
        raise (FileNotFoundError if _MISSING_FILE_ERROR.search(text) else OSError)(*reasons[-1:]) from None
