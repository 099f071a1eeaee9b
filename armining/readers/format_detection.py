"""Detection of an input's format, and the reader factory of the local engine."""

import codecs
from collections.abc import Callable
from os import PathLike, fsdecode
from pathlib import PurePosixPath
from typing import Any

from armining.errors import InputError, OptionError, UnsupportedByEngineError, format_suggestion
from armining.options.declarations import InputOptions
from armining.readers.batch_reader import BatchReader
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing, discover_files, resolve_input_location
from armining.readers.files.table_formats import TABLE_FORMAT_MARKERS
from armining.readers.json_chunks import JsonStructure, detect_structure
from armining.readers.memory_reader import MemoryReader, is_instance_of
from armining.readers.snapshots.table_locations import SNAPSHOT_FORMATS, detect_table_format
from armining.readers.text import TEXT_FORMATS, create_empty_schema, open_text_reader
from armining.readers.text.decoding import TextSplit
from armining.readers.text.file_splits import COMPRESSION_SUFFIXES, read_file_head
from armining.redaction import redact_credentials
from armining.storage.paths import is_local_path, is_s3_path, parse_scheme
lazy from armining.readers.arff_reader import open_arff_reader
lazy from armining.readers.json_reader import JsonReader
lazy from armining.readers.orc_reader import OrcReader
lazy from armining.readers.parquet_reader import ParquetReader, read_footers
lazy from armining.readers.snapshots.snapshot_reader import open_catalog_reader, open_snapshot_reader

# Maps file extensions, and values of the option `format`, to formats.
_FORMATS = {name: name for name in (*TEXT_FORMATS, "parquet", "orc", "json", "avro", "arff")} | {
    "pq": "parquet",
    "parq": "parquet",
    "jsonl": "json",
    "ndjson": "json",
    "tab": "tsv",
    "text": "txt",
    **dict.fromkeys(("xlsm", "xlsb", "xls", "ods"), "xlsx"),
}
_SIGNATURES = {b"PAR1": "parquet", b"ORC": "orc", b"Obj\x01": "avro"} | dict.fromkeys(
    (b'{"', b'["', b"[{", b"[["), "json"
)

type HeadReader = Callable[[InputFile], TextSplit]


def open_reader(data: Any, options: InputOptions) -> BatchReader:
    """Open `data` with no JVM. Raise UnsupportedByEngineError if only Spark can read it."""
    if isinstance(data, BatchReader):
        return data
    if is_instance_of(data, "pyspark.sql", "DataFrame"):
        raise _create_unsupported_error("a Spark DataFrame")
    if not isinstance(data, str | PathLike):
        return MemoryReader(data)
    path, format_name = parse_location(data, options)
    if parse_scheme(path) == "iceberg":
        return open_catalog_reader(path)
    if path.startswith("table:") or not (is_local_path(path) or is_s3_path(path)):
        raise _create_unsupported_error(redact_credentials(path))
    if format_name not in (None, *_FORMATS, *SNAPSHOT_FORMATS):
        raise _create_unsupported_error(f"format={format_name!r}")
    location = resolve_input_location(path)
    if table_format := detect_table_format(location, format_name):
        return open_snapshot_reader(location, table_format)
    listing = discover_files(*location)
    format_name = detect_format(listing, format_name, read_file_head)
    reader = open_listing(listing, format_name, clear_label_col(options))
    reader.location = listing.name
    return reader


def open_listing(listing: FileListing, format_name: str, options: InputOptions) -> BatchReader:
    """Return the reader of the local files of `listing`, which are in the format `format_name`."""
    if format_name in TEXT_FORMATS:
        return open_text_reader(listing, format_name, options)
    if format_name == "arff":
        return open_arff_reader(listing, options)
    if format_name == "parquet":
        return ParquetReader(listing, read_footers(listing))
    if format_name == "orc":
        return OrcReader(listing)
    if format_name != "json":
        raise _create_unsupported_error(f"the format {format_name!r}")
    if listing.files:
        encoding = codecs.lookup(options.encoding or "utf-8").name
        reader = JsonReader(listing, detect_json_structure(listing, options, read_file_head), encoding)
        if len(reader.schema) > len(listing.partition_cols):
            return reader
    return MemoryReader(create_empty_schema(options).empty_table())


def clear_label_col(options: InputOptions) -> InputOptions:
    """Return `options` without `label_col` if that names a column of `labels`, and not of the input."""
    return options if options.labels is None else options.model_copy(update={"label_col": None})


def parse_location(location: str | PathLike[str], options: InputOptions) -> tuple[str, str | None]:
    """Return `location` as a string, and the canonical name of `options.format`."""
    if not (path := fsdecode(location)):
        raise InputError("The input is an empty string. Pass a file, a directory, a glob or 'table:db.name'.")
    if path.casefold().startswith("jdbc:"):
        raise InputError(
            "The input is a JDBC URL, which names no table. Pass the DataFrame of "
            "spark.read.jdbc(url, table), or 'table:catalog.db.name' with a JDBCTableCatalog. "
            "Either needs the database's driver in --jars."
        )
    if not options.format:
        return path, None
    name = options.format.casefold().removeprefix(".")
    if "." in name:  # the class name of a Spark data source
        return path, options.format
    if name not in (*_FORMATS, *TABLE_FORMAT_MARKERS, "xml"):
        format_names = [*dict.fromkeys(_FORMATS.values()), *TABLE_FORMAT_MARKERS]
        raise OptionError(
            f"format={options.format!r} is unknown.{format_suggestion(name, format_names)} Give one of "
            f"{', '.join(format_names)}, or the class name of a Spark data source."
        )
    return path, _FORMATS.get(name, name)


def detect_format(listing: FileListing, format_name: str | None, read_head: HeadReader) -> str:
    """Return `format_name`, or else the format that the extensions or the first bytes of the files show."""
    if not listing.files:
        format_name = format_name or _get_extension_format(listing.name)
        if format_name is None or format_name not in (*TEXT_FORMATS, "json"):
            raise InputError(f"{listing.name} contains no data: all of its files are empty or hidden.")
    if format_name is not None:
        return format_name
    first_files = {_get_extension_format(file.path): file for file in reversed(listing.files)}
    if len(first_files) > 1:
        first, second, *_ = sorted(file.path for file in first_files.values())
        raise InputError(
            f"{listing.name} has files of several formats, such as {first} and {second}. "
            "Select some with a glob, such as *.csv, or set format to read them all in one format."
        )
    if extension_format := next(iter(first_files)):
        return extension_format
    head = b"".join(read_head(listing.files[0]).chunks)
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), "txt")


def detect_json_structure(
    listing: FileListing, options: InputOptions, read_head: HeadReader
) -> JsonStructure:
    """Return the structure of the first file of `listing`."""
    head = b"".join(read_head(listing.files[0]).chunks)
    return detect_structure(head.decode(options.encoding or "utf-8", "ignore"))


def _get_extension_format(path: str) -> str | None:
    name = PurePosixPath(path.casefold())
    name = name.with_suffix("") if name.suffix in COMPRESSION_SUFFIXES else name
    return _FORMATS.get(name.suffix.removeprefix("."))


def _create_unsupported_error(subject: str) -> UnsupportedByEngineError:
    return UnsupportedByEngineError(f"The local engine cannot read {subject}. Set engine='spark'.")
