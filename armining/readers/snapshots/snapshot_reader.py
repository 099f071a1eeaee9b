"""`SnapshotReader`: the rows of a snapshot. The driver opens no data file, and tasks read the footers."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from armining import limits
from armining.readers.file_reader import FileReader, FileSplit
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing, InputLocation
from armining.readers.parquet_reader import ParquetReader, read_cached_footer
from armining.readers.snapshots.field_mapping import find_stored_field, rename_nested_fields
from armining.readers.snapshots.snapshot import DataFile, Snapshot, translate_metadata_errors
from armining.readers.snapshots.table_locations import find_iceberg_metadata
lazy from armining.readers import file_pruning
lazy from armining.readers.snapshots import delta, iceberg

_EXPANSION_FACTOR = 3  # from the size of a file to that of its rows in memory


def open_snapshot_reader(location: InputLocation, table_format: str) -> SnapshotReader:
    """Open the current snapshot of the table at `location`, which is local or on S3."""
    with translate_metadata_errors(location.name, table_format):
        if table_format == "delta":
            return SnapshotReader(delta.load_delta_snapshot(location.path, location.name), location.name)
        metadata_path, remarks = find_iceberg_metadata(location)
        snapshot = iceberg.load_iceberg_snapshot(metadata_path, location.name)
        return SnapshotReader(snapshot._replace(remarks=remarks), location.name)


def open_catalog_reader(location: str) -> SnapshotReader:
    """Open the current snapshot of `iceberg://CATALOG/namespace.table`."""
    with translate_metadata_errors(location, "iceberg"):
        snapshot = iceberg.load_iceberg_snapshot(iceberg.fetch_metadata_path(location), location)
        return SnapshotReader(snapshot, location)


class _UnpartitionedListing(FileListing):
    """The directory names of a table's files mean nothing: its metadata has their partition values."""

    @property
    def partition_cols(self) -> list[str]:
        return []


class SnapshotReader(FileReader):
    """Reads `snapshot`, of the table `name`."""

    format_name = "a data file of the table"

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self._table_schema = snapshot.schema
        self._data_files = {data_file.file: data_file for data_file in snapshot.files}
        files = sorted(data_file.file for data_file in snapshot.files)
        super().__init__(_UnpartitionedListing(name, "", files, True), snapshot.schema)
        self.location, self.remarks, self.snapshot = name, snapshot.remarks, snapshot.description

    def plan_splits(self, file: InputFile, names: Sequence[str], max_split_count: int) -> list[FileSplit]:
        size = file.size * _EXPANSION_FACTOR
        split_count = max(
            min(max_split_count, size // limits.MIN_READ_TASK_BYTES), size // limits.MAX_READ_TASK_BYTES, 1
        )
        read_split = partial(_read_data_file, self._data_files[file], self._table_schema, split_count)
        return [
            FileSplit(file, size // split_count, partial(read_split, index)) for index in range(split_count)
        ]

    def plan_head_splits(self, file: InputFile, names: Sequence[str], row_count: int) -> list[FileSplit]:
        data_file = self._data_files[file]
        return [
            FileSplit(
                file,
                0,
                partial(_read_data_file, data_file, self._table_schema, 1, 0, head_row_count=row_count),
            )
        ]

    def prune_files(self, where: str, compile_conjunct: file_pruning.ConjunctCompiler) -> Self:
        """Prune by partition values, and by the time ranges of Iceberg's hidden partitions."""
        data_files = [self._data_files[file] for file in self.listing.files]
        conjuncts = file_pruning.split_conjuncts(where)
        data_files = file_pruning.filter_files(
            data_files, lambda file: file.partition_values, conjuncts, compile_conjunct
        )
        if range_cols := {*file.value_ranges for file in data_files}:
            # A file has no row below a limit if its minimum is not, and none above if its maximum is not.
            for side, comparisons in enumerate(file_pruning.split_comparisons(conjuncts, range_cols)):
                get_bounds = partial(_get_bounds, side)
                data_files = file_pruning.filter_files(data_files, get_bounds, comparisons, compile_conjunct)
        reader = copy.copy(self)
        reader.listing = _UnpartitionedListing(
            self.listing.name, "", [file.file for file in data_files], True
        )
        return reader


def _get_bounds(side: int, data_file: DataFile) -> dict[str, pa.Scalar]:
    return {name: bounds[side] for name, bounds in data_file.value_ranges.items()}


def _read_data_file(
    data_file: DataFile,
    table_schema: pa.Schema,
    split_count: int,
    split_index: int,
    schema: pa.Schema,
    head_row_count: int | None = None,
) -> Iterator[pa.RecordBatch]:
    """Yield the live rows in one of `split_count` parts of `data_file`, with the column names of `schema`."""
    file, footer = data_file.file, read_cached_footer(data_file.file)
    stored_fields = {
        name: stored
        for name in schema.names
        if name not in data_file.partition_values
        and (stored := find_stored_field(table_schema.field(name), list(footer.schema))) is not None
    }
    # The requested type tells the Parquet reader only whether to keep the column's dictionary.
    stored_schema = pa.schema(
        (stored.name, schema.field(name).type) for name, stored in stored_fields.items()
    )
    reader = ParquetReader(_UnpartitionedListing(file.path, "", [file], True), {file: footer})
    deleted_rows = [read_deletions() for read_deletions in data_file.deletion_readers]
    if head_row_count is None:
        # Deletions need the index of each row, which is known only from the start of a row group.
        splits = reader.plan_splits(file, stored_schema.names, 1 if deleted_rows else split_count)
    else:
        splits = reader.plan_head_splits(file, stored_schema.names, head_row_count)
    for split in splits[
        len(splits) * split_index // split_count : len(splits) * (split_index + 1) // split_count
    ]:
        first_row = split.first_row
        for batch in split.read_batches(stored_schema):
            columns = {}
            for name in schema.names:
                table_type = table_schema.field(name).type
                if (stored := stored_fields.get(name)) is not None:
                    columns[name] = rename_nested_fields(batch[stored.name], stored.type, table_type)
                else:
                    columns[name] = pa.repeat(data_file.partition_values.get(name), len(batch))
            rows = pa.record_batch(columns) if columns else batch
            yield _drop_deleted_rows(rows, first_row, deleted_rows) if deleted_rows else rows
            first_row += len(batch)


def _drop_deleted_rows(
    batch: pa.RecordBatch, first_row: int, deleted_rows: list[np.ndarray]
) -> pa.RecordBatch:
    live_mask = np.ones(len(batch), bool)
    for indices in deleted_rows:
        live_mask[indices[(indices >= first_row) & (indices < first_row + len(batch))] - first_row] = False
    return batch.filter(pa.array(live_mask))
