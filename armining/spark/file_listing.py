"""A file listing in a Spark session. Spark's readers receive the listed files, never a pattern."""

import posixpath
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type

from armining.readers.files.discovery import (
    FileListing,
    InputLocation,
    discover_files,
    resolve_input_location,
)
from armining.readers.files.partitions import NULL_PARTITION
from armining.redaction import redact_credentials
from armining.spark import hadoop_paths
from armining.spark.dataframe_reader import translate_open_errors
from armining.spark.directory_listers import ConnectLister, HadoopLister, reject_hidden_file
from armining.spark.libraries import is_pyarrow_path
from armining.storage import paths

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession


_UNESCAPED_NAME = re.compile(r"[\w.=-]*", re.ASCII)


@dataclass(frozen=True)
class SessionListing(FileListing):
    spark: SparkSession

    def read_dataframe(self, file_format: str, **settings: Any) -> DataFrame:
        """Read the files in `file_format`, with partition columns unless `recursiveFileLookup` is set."""
        frame = self.load_files(file_format, **settings)
        if "recursiveFileLookup" in settings or not self.partition_cols:
            return frame
        with translate_open_errors(self.name):
            file_uri = frame.metadataColumn("_metadata")["file_path"]
            return frame.withColumns(
                {
                    field.name: self._extract_partition_value(file_uri, index, field.type)
                    for index, field in enumerate(self.partition_schema, -len(self.partition_cols) - 1)
                }
            )

    def load_files(self, file_format: str, **settings: Any) -> DataFrame:
        """Read the columns stored in the files. Spark may skip no file, and infers no partitions."""
        for file in self.files:
            reject_hidden_file(file.path)
        settings |= {"ignoreCorruptFiles": False, "ignoreMissingFiles": False, "recursiveFileLookup": True}
        uris = [f"file:{file.path}" if self.is_local else file.path for file in self.files]
        if any(
            ":" in paths.strip_scheme_and_authority(path) and paths.escape_glob(path) != path for path in uris
        ):
            settings["__globPaths__"] = False  # Hadoop's globber fails on a colon in a path component
        else:
            uris = [paths.escape_glob(path) for path in uris]
        with translate_open_errors(self.name):
            frame = self.spark.read.load(uris, format=file_format, **settings)
            frame.schema  # noqa: B018 - Spark Connect analyzes lazily
        return frame

    def _extract_partition_value(self, file_uri: Column, index: int, data_type: pa.DataType) -> Column:
        """Return the value in the path component at the negative `index`, as `_decode_value` decodes it.

        The expression depends only on file metadata, so Spark prunes files by a predicate on it.
        """
        name = F.substring_index(F.substring_index(file_uri, "/", index), "/", 1)
        if not all(_UNESCAPED_NAME.fullmatch(file.path.split("/")[index]) for file in self.files):
            name = _decode_percent_escapes(name)  # the URI's encoding
            value = _decode_percent_escapes(F.substr(name, F.instr(name, "=") + 1))  # the writer's encoding
        else:
            value = F.substr(name, F.instr(name, "=") + 1)
        return F.when(value != NULL_PARTITION, value).cast(from_arrow_type(data_type))


def _decode_percent_escapes(text: Column) -> Column:
    """Decode like `urllib.parse.unquote`: a plus sign, and a percent sign with no hex digits, are literal."""
    escaped = F.regexp_replace(text, "%(?![0-9a-fA-F]{2})", "%25")
    return F.url_decode(F.replace(escaped, F.lit("+"), F.lit("%2B")))


def resolve_session_location(spark: SparkSession, path: str) -> InputLocation:
    """Return the location of `path`, on any file system of `spark` or on `s3://`."""
    name = redact_credentials(path)
    with translate_open_errors(name):
        if is_pyarrow_path(spark, path):
            return resolve_input_location(path)
        if not hadoop_paths.is_classic_session(spark):
            path = hadoop_paths.resolve_path(spark, path)
            suffix = paths.strip_scheme_and_authority(path)
            path = path.removesuffix(suffix) + posixpath.normpath(suffix or "/")
            return InputLocation(ConnectLister(spark), path.rstrip("/"), name)
        if (paths.parse_scheme(path) or hadoop_paths.get_default_scheme(spark)) == "file":
            return resolve_input_location(path)
        file_system, hadoop_path = hadoop_paths.resolve_hadoop_path(spark, path)
        return InputLocation(HadoopLister(spark, file_system), hadoop_path.toString().rstrip("/"), name)


def list_files(spark: SparkSession, path: str | InputLocation) -> SessionListing:
    """List the data files of a file, a directory tree or a glob."""
    location = resolve_session_location(spark, path) if isinstance(path, str) else path
    with translate_open_errors(location.name):
        listing = discover_files(*location)
    if not listing.is_local and all(file.path == listing.root for file in listing.files):
        reject_hidden_file(listing.root)
    return SessionListing(location.name, listing.root, listing.files, listing.is_local, spark)
