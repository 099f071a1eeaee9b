"""Parquet files through pyarrow: the driver reads the footers, and tasks read the row groups."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from armining import limits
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
from armining.readers.files.table_formats import raise_table_file_error
from armining.readers.legacy_calendar import has_temporal_values, reject_legacy_values
from armining.readers.parquet_types import find_leaf_columns, resolve_schema, uses_legacy_calendar
from armining.readers.schema_merging import merge_schemas, truncate_timestamps
from armining.storage.paths import is_s3_path
from armining.transactions.blocks import TARGET_BLOCK_ITEM_COUNT
from armining.transactions.record_batches import normalize_type

_BYTES_PER_VALUE = 4
_MAX_HEAD_BATCH_ROWS = 1 << 16
_MAX_SPLITS_PER_ROW_GROUP = 8  # each split also decodes the rows before it


class ParquetFooter(NamedTuple):
    schema: pa.Schema
    metadata: pq.FileMetaData
    leaf_columns: list[range]  # for each field

    def find_fields(self, names: Sequence[str]) -> list[int]:
        """Return the indices of the fields among `names`. If there is none, return one to count the rows."""
        indices = {index for index in match_columns(self.schema.names, names) if index is not None}
        return sorted(indices) or [0]

    def list_first_rows(self) -> list[int]:
        """Return the index in the file of the first row of each row group."""
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        return list(accumulate((group.num_rows for group in groups), initial=0))[:-1]


def read_footers(listing: FileListing, *, binary_as_string: bool = False) -> dict[InputFile, ParquetFooter]:
    """Return the footer of each file. `binary_as_string` is Spark's setting of that name."""
    footers = map_in_threads(partial(_read_footer, binary_as_string=binary_as_string), listing.files)
    footers_by_file = dict(zip(listing.files, footers, strict=True))
    for file, footer in footers_by_file.items():
        if b"iceberg.schema" in (footer.metadata.metadata or {}):
            raise_table_file_error(file.path, "an Iceberg")
    return footers_by_file


def _read_footer(file: InputFile, *, binary_as_string: bool = False) -> ParquetFooter:
    with translate_read_errors(file, "Parquet"), open_random_access_file(file.path) as source:
        parquet_file = pq.ParquetFile(source)
        metadata = parquet_file.metadata
        schema = resolve_schema(parquet_file.schema_arrow, metadata, binary_as_string=binary_as_string)
    return ParquetFooter(schema, metadata, find_leaf_columns(schema))


class ParquetReader(FileReader):
    """Reads the files of `listing`, which have `footers`. A column that a file lacks is null."""

    format_name = "Parquet"

    def __init__(self, listing: FileListing, footers: dict[InputFile, ParquetFooter]) -> None:
        super().__init__(
            listing, merge_schemas((file.path, footer.schema) for file, footer in footers.items())
        )
        self._footers = footers
        index_columns = (footers[listing.files[0]].schema.pandas_metadata or {}).get("index_columns", [])
        index_names = [name for name in self.schema.names if name in index_columns]
        self.auxiliary_columns = [*index_names, *self.auxiliary_columns]

    def plan_splits(self, file: InputFile, names: Sequence[str], max_split_count: int) -> list[FileSplit]:
        footer = self._footers[file]
        leaves = [*footer.leaf_columns[index] for index in footer.find_fields(names)]
        self._reject_legacy_values(file, names)
        splits = []
        for group_index, first_row in enumerate(footer.list_first_rows()):
            group = footer.metadata.row_group(group_index)
            if not group.num_rows:
                continue
            value_count = sum(group.column(leaf).num_values for leaf in leaves)
            size = value_count * _BYTES_PER_VALUE
            split_count = min(
                max_split_count // footer.metadata.num_row_groups,
                size // limits.MIN_READ_TASK_BYTES,
                _MAX_SPLITS_PER_ROW_GROUP,
            )
            split_count = max(1, split_count)
            batches_per_split = max(1, round(value_count / TARGET_BLOCK_ITEM_COUNT / split_count))
            batch_rows = -(-group.num_rows // (batches_per_split * split_count))
            bounds = range(0, batches_per_split * split_count + 1, batches_per_split)
            splits += [
                FileSplit(
                    file,
                    size // split_count,
                    partial(_read_row_group, file, group_index, batch_rows, span),
                    first_row,
                )
                for span in pairwise(bounds)
            ]
        return splits

    def plan_head_splits(self, file: InputFile, names: Sequence[str], row_count: int) -> list[FileSplit]:
        def read_batches(group_index: int, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
            batch_rows = max(1, min(row_count, _MAX_HEAD_BATCH_ROWS))
            for batch in _read_row_group(file, group_index, batch_rows, (0, None), schema):
                for name in self._find_legacy_columns(file, names):
                    reject_legacy_values(file.path, name, batch[name])
                yield truncate_timestamps(batch)  # an unused column must not fail a sample

        first_rows = enumerate(self._footers[file].list_first_rows())
        return [
            FileSplit(file, 0, partial(read_batches, index), first_row) for index, first_row in first_rows
        ]

    def _find_legacy_columns(self, file: InputFile, names: Sequence[str]) -> list[str]:
        """Return the columns among `names` that have dates or timestamps in the legacy calendar."""
        schema, metadata, leaf_columns = footer = self._footers[file]
        return [
            schema.names[index]
            for index in footer.find_fields(names)
            if has_temporal_values(schema.field(index).type)
            and any(
                uses_legacy_calendar(metadata, is_int96=metadata.schema.column(leaf).physical_type == "INT96")
                for leaf in leaf_columns[index]
            )
        ]

    def _reject_legacy_values(self, file: InputFile, names: Sequence[str]) -> None:
        """Scan the legacy columns among `names`, since INT96 columns have no statistics."""
        footer = self._footers[file]
        if legacy_names := self._find_legacy_columns(file, names):
            schema = pa.schema(map(footer.schema.field, legacy_names))
            with translate_read_errors(file, self.format_name):
                for group_index in range(footer.metadata.num_row_groups):
                    for batch in _read_row_group(file, group_index, _MAX_HEAD_BATCH_ROWS, (0, None), schema):
                        for name in legacy_names:
                            reject_legacy_values(file.path, name, batch[name])


def _read_row_group(
    file: InputFile, group_index: int, batch_rows: int, span: tuple[int, int | None], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield the columns of `schema` in batches of `batch_rows` rows: the batches whose index is in `span`."""
    footer = read_cached_footer(file)
    dictionary_leaves = [
        footer.leaf_columns[index].start
        for field, index in zip(schema, match_columns(footer.schema.names, schema.names), strict=True)
        if index is not None and field.type != normalize_type(field.type)
    ]
    with (
        open_random_access_file(file.path) as source,
        pq.ParquetFile(
            source,
            metadata=footer.metadata,
            read_dictionary=dictionary_leaves,
            buffer_size=1 << 20,
            pre_buffer=is_s3_path(file.path),  # few large requests
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        ) as parquet_file,
    ):
        leaves = [*footer.leaf_columns[index] for index in footer.find_fields(schema.names)]
        batches = parquet_file.reader.iter_batches(batch_rows, [group_index], leaves, use_threads=False)
        yield from islice(batches, *span)


read_cached_footer = lru_cache(maxsize=16)(_read_footer)  # the key includes the modification time
