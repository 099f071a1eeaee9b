"""What the readers of typed files share: tasks of splits, partition columns, and schema merging."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import NamedTuple

import pyarrow as pa

from armining.errors import ArminingError, InputError
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.readers.batch_reader import BatchReader
from armining.readers.files.directories import IMMUTABLE_MTIME, InputFile
from armining.readers.files.discovery import FileListing
from armining.readers.files.input_streams import verify_file_unchanged
from armining.readers.files.partitions import parse_partition_value, parse_partition_values
from armining.readers.schema_merging import convert_column
from armining.storage.outages import raise_if_outage, summarize_storage_error
from armining.transactions.record_batches import (
    ColumnSelection,
    assign_splits_to_tasks,
    coalesce_batches,
    find_pandas_index_columns,
    is_list_type,
    normalize_schema,
)

_MAX_DRIVER_THREADS = 8


class FileSplit(NamedTuple):
    """The part of a file that one task reads."""

    file: InputFile
    estimated_bytes: int  # in memory
    # Picklable. Yields the columns of the schema that the file has, in any order and in compatible types.
    read_batches: Callable[[pa.Schema], Iterable[pa.RecordBatch]]
    first_row: int = 0  # in the file; set for a split that starts a Parquet row group


class FileReader(BatchReader):
    """Reads the local files of `listing`, whose stored columns are `stored_fields`."""

    listing: FileListing
    format_name: str  # for messages

    def __init__(self, listing: FileListing, stored_fields: Iterable[pa.Field]) -> None:
        self.listing = listing
        # A partition column replaces a stored column of the same name.
        partition_fields = {field.name.casefold(): field for field in listing.partition_schema}
        fields = [partition_fields.pop(field.name.casefold(), field) for field in stored_fields]
        self.schema = normalize_schema([*fields, *partition_fields.values()])
        self.auxiliary_columns = find_pandas_index_columns(self.schema.names)

    @abstractmethod
    def plan_splits(self, file: InputFile, names: Sequence[str], max_split_count: int) -> list[FileSplit]:
        """Return the splits of `file` for the stored columns `names`, in row order.

        A unit of storage, such as a row group, is divided only to approach `max_split_count`.
        """

    def plan_head_splits(self, file: InputFile, names: Sequence[str], row_count: int) -> list[FileSplit]:
        """Like `plan_splits`, for a caller that stops after `row_count` rows."""
        return self.plan_splits(file, names, 1)

    def read_head(self, row_count: int) -> pa.Table:
        names = self._select_stored_names(self.schema.names)
        batches, remaining_count = [], row_count
        for file in self.listing.files:
            for split in self.plan_head_splits(file, names, row_count):
                for batch in _read_split(split, self.format_name, self.listing.partition_schema, self.schema):
                    batches.append(batch.slice(0, remaining_count))
                    remaining_count -= len(batches[-1])
                    if not remaining_count:
                        return pa.Table.from_batches(batches, self.schema)
        return pa.Table.from_batches(batches, self.schema)

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        files, stored_names = self.listing.files, self._select_stored_names(names)
        total_bytes = sum(file.size for file in files)
        splits = [
            *self.plan_splits(file, stored_names, round(engine.core_count * file.size / total_bytes))
            for file in files
        ]
        sizes = [split.estimated_bytes for split in splits]
        task_splits = assign_splits_to_tasks(splits, sizes, engine.core_count)
        schema = pa.schema(map(self.schema.field, names))
        batch_schema = pa.schema(
            field.with_type(_encode_type(field.type)) if field.name in dictionary_names else field
            for field in schema
        )
        read_split = partial(
            _read_split,
            format_name=self.format_name,
            partition_schema=self.listing.partition_schema,
            schema=batch_schema,
        )
        batches = engine.generate_records(len(task_splits), partial(_read_task, task_splits, read_split))
        return ColumnSelection(batches, schema, "direct", sum(sizes), is_single_task=len(task_splits) == 1)

    def _select_stored_names(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.listing.partition_cols]


def map_in_threads[T, U](function: Callable[[T], U], values: Iterable[T]) -> Iterator[U]:
    """Yield `function(value)` in order, from threads of the driver, with few `values` in memory at once."""
    with ThreadPoolExecutor(_MAX_DRIVER_THREADS) as pool:
        for group in batched(values, _MAX_DRIVER_THREADS, strict=False):
            yield from pool.map(function, group) if len(group) > 1 else map(function, group)


def match_columns(stored_names: Sequence[str], names: Iterable[str]) -> list[int | None]:
    """Return the index in `stored_names` of each of `names`: an exact match, one in any case, or None."""
    exact_indices = {name: index for index, name in enumerate(stored_names)}
    folded_indices = {name.casefold(): index for name, index in exact_indices.items()}
    return [exact_indices.get(name, folded_indices.get(name.casefold())) for name in names]


@contextmanager
def translate_read_errors(file: InputFile, format_name: str) -> Iterator[None]:
    """Raise a failure to read `file` as an InputError."""
    try:
        yield
    except ArminingError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise_if_outage(error)
        reason = summarize_storage_error(str(error).strip().partition("\n")[0])
        advice = (
            "If the table was vacuumed during the run, run again. Otherwise restore the file."
            if file.mtime_ns == IMMUTABLE_MTIME
            else "Replace the file, or exclude it with a glob."
        )
        raise InputError(f"Cannot read {file.path} as {format_name}: {reason}. {advice}") from None


def _encode_type(data_type: pa.DataType) -> pa.DataType:
    """Return `data_type` with dictionary-encoded strings and binary values."""
    if is_list_type(data_type):
        return pa.list_(_encode_type(data_type.value_type))
    return pa.dictionary(pa.int32(), data_type) if data_type in (pa.string(), pa.binary()) else data_type


def _read_task(
    task_splits: list[list[FileSplit]],
    read_split: Callable[[FileSplit], Iterator[pa.RecordBatch]],
    task: TaskContext,
) -> Iterator[pa.RecordBatch]:
    return coalesce_batches(batch for split in task_splits[task.index] for batch in read_split(split))


def _read_split(
    split: FileSplit, format_name: str, partition_schema: pa.Schema, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield batches of `schema`, with the partition values of the file, and nulls for columns it lacks."""
    values = parse_partition_values(split.file.path, len(partition_schema))
    constants = {
        field.name: parse_partition_value(value, field.type)
        for field, value in zip(partition_schema, values, strict=True)
    }
    verify_file_unchanged(split.file)
    with translate_read_errors(split.file, format_name):
        for batch in split.read_batches(pa.schema(field for field in schema if field.name not in constants)):
            columns = []
            for field, index in zip(schema, match_columns(batch.schema.names, schema.names), strict=True):
                if field.name in constants:
                    column = pa.repeat(constants[field.name], len(batch))
                else:
                    column = pa.nulls(len(batch), field.type) if index is None else batch.column(index)
                columns.append(convert_column(column, field))
            yield pa.RecordBatch.from_arrays(columns, schema=schema)
    verify_file_unchanged(split.file)
