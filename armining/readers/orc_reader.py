"""Local ORC files through pyarrow: tasks read stripes."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyarrow import orc

from armining.errors import UnsupportedByEngineError
from armining.readers.file_reader import (
    FileReader,
    FileSplit,
    map_in_threads,
    match_columns,
    translate_read_errors,
)
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing
from armining.readers.files.input_streams import open_random_access_file
from armining.readers.legacy_calendar import has_temporal_values, reject_legacy_values
from armining.readers.schema_merging import merge_schemas, truncate_timestamps
from armining.transactions.record_batches import is_list_type

_SPARK_TYPE_KEY = b"spark.sql.catalyst.type"
_EXPANSION_FACTOR = 4  # from the size of a file to that of its rows in memory


class OrcReader(FileReader):
    """Reads the files of `listing`. A column that a file lacks is null."""

    format_name = "ORC"

    def __init__(self, listing: FileListing) -> None:
        self._footers = dict(zip(listing.files, map_in_threads(_read_footer, listing.files), strict=True))
        schemas = (
            (file.path, pa.schema(map(_resolve_field, schema))) for file, (schema, _) in self._footers.items()
        )
        super().__init__(listing, merge_schemas(schemas))

    def plan_splits(self, file: InputFile, names: Sequence[str], max_split_count: int) -> list[FileSplit]:
        schema, stripe_count = self._footers[file]
        fields = [schema.field(index) for index in match_columns(schema.names, names) if index is not None]
        splits = self.plan_head_splits(file, names, 0)
        if temporal_fields := [field for field in fields if has_temporal_values(field.type)]:
            with translate_read_errors(file, self.format_name):
                for stripe_index in range(stripe_count):  # raises before the job starts
                    list(_read_stripe(file, stripe_index, pa.schema(temporal_fields)))
        return splits

    def plan_head_splits(self, file: InputFile, names: Sequence[str], row_count: int) -> list[FileSplit]:
        _, stripe_count = self._footers[file]
        return [
            FileSplit(file, file.size * _EXPANSION_FACTOR // stripe_count, partial(_read_stripe, file, index))
            for index in range(stripe_count)
        ]


def _read_footer(file: InputFile) -> tuple[pa.Schema, int]:
    """Return the schema of `file` and its number of stripes."""
    with translate_read_errors(file, "ORC"), open_random_access_file(file.path) as stream:
        orc_file = orc.ORCFile(stream)
        return orc_file.schema, orc_file.nstripes


def _resolve_field(field: pa.Field) -> pa.Field:
    """Return `field` in the type that Spark reads. Spark stores TIMESTAMP_NTZ as an annotated integer."""
    if (field.metadata or {}).get(_SPARK_TYPE_KEY) == b"timestamp_ntz":
        return field.with_type(pa.timestamp("us"))
    if pa.types.is_timestamp(field.type):
        return field.with_type(pa.timestamp("us", "UTC"))
    if is_list_type(field.type):
        return field.with_type(pa.list_(_resolve_field(field.type.value_field)))
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_resolve_field, field.type)))
    return field


def _has_wall_clock_times(data_type: pa.DataType) -> bool:
    if pa.types.is_timestamp(data_type):
        return data_type.tz is None
    return any(_has_wall_clock_times(data_type.field(index).type) for index in range(data_type.num_fields))


def _read_stripe(file: InputFile, stripe_index: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with open_random_access_file(file.path) as stream:
        orc_file = orc.ORCFile(stream)
        stored_names = orc_file.schema.names
        indices = [index for index in match_columns(stored_names, schema.names) if index is not None] or [0]
        names = [stored_names[index] for index in indices]
        has_dotted_name = any("." in name for name in stored_names)  # the library parses such a name
        batch = orc_file.read_stripe(stripe_index, None if has_dotted_name else names).select(names)
    for field, column in zip(batch.schema, batch.columns, strict=True):
        reject_legacy_values(file.path, field.name, column)
        if _has_wall_clock_times(field.type) and (time.timezone or time.daylight):
            raise UnsupportedByEngineError(
                f"The column {field.name!r} of {file.path} has ORC timestamps, which the local engine reads "
                "only on a machine whose time zone is UTC. Set engine='spark'."
            )
    yield truncate_timestamps(batch)  # as Spark does
