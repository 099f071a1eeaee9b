"""`ParquetTable`: a saved table that pyarrow reads, with neither Spark nor Numba."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from armining import limits
from armining.errors import InputError
from armining.execution.dataset import Dataset
from armining.execution.engine import Engine
from armining.execution.tables import ResultTable
from armining.execution.tasks import TaskContext
from armining.persistence.commit_records import FileSizes
from armining.persistence.manifests import create_corruption_error
from armining.storage.file_systems import ArrowFileSystem, FileSystem
from armining.storage.outages import raise_if_outage

_BATCH_ROWS = 1 << 17
_MAX_ROW_GROUP_ROWS = 1 << 20  # a larger row group is read in batches
_MIN_SPLIT_BYTES = 256 << 10


class ColumnReader(Protocol):
    def __call__(self, names: Sequence[str] | None = None, /) -> pa.Table:
        """Return the columns `names`, by default all."""


class RowGroup(NamedTuple):
    """Consecutive rows of a table, whose columns are read only on request."""

    row_count: int
    read_columns: ColumnReader

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> RowGroup:
        table = pa.Table.from_batches([batch])
        return cls(len(table), lambda names=None: table if names is None else table.select(names))


class _FileSplit(NamedTuple):
    """Every `split_count`-th row group of the file `name`, starting at `split_index`."""

    name: str
    split_index: int = 0
    split_count: int = 1


class ParquetTable(ResultTable):
    """The rows of the files in `file_sizes`. Only `read_batches` calls `get_engine`.

    Page checksums are verified. A damaged or deleted file raises InputError.
    """

    is_local = True  # the driver reads it without Spark

    def __init__(
        self, file_system: ArrowFileSystem, file_sizes: FileSizes, get_engine: Callable[[], Engine]
    ) -> None:
        self.file_system, self.file_sizes, self._get_engine = file_system, file_sizes, get_engine
        name = next(iter(file_sizes))
        with translate_read_errors(file_system, name), file_system.open_input_file(name) as file:
            self.schema = _read_schema(_open_parquet_file(file))

    def read_batches(self) -> Dataset[pa.RecordBatch]:
        engine, total_bytes = self._get_engine(), sum(self.file_sizes.values())
        split_bytes = min(max(total_bytes / engine.core_count, _MIN_SPLIT_BYTES), limits.MAX_READ_TASK_BYTES)
        splits = []
        for name, size in self.file_sizes.items():
            split_count = max(round(size / split_bytes), 1)
            splits += [_FileSplit(name, index, split_count) for index in range(split_count)]
        task_count = max(min(len(splits), math.ceil(total_bytes / split_bytes)), 1)
        file_system, schema = self.file_system, self.schema

        def read_splits(task: TaskContext) -> Iterator[pa.RecordBatch]:
            for split in splits[task.index :: task_count]:
                yield from _read_split(file_system, split, schema, use_threads=False)

        return engine.generate_records(task_count, read_splits)

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Stream the rows on the driver, in their stored order. `columns` defaults to all."""
        schema = _select_fields(self.schema, columns)
        for name in self.file_sizes:
            yield from _read_split(self.file_system, _FileSplit(name), schema, use_threads=True)

    def iter_row_groups(self) -> Iterator[RowGroup]:
        """Yield the row groups in their stored order. Each keeps its file open while it is referenced."""
        for name in self.file_sizes:
            with translate_read_errors(self.file_system, name):
                file = _open_parquet_file(self.file_system.open_input_file(name))
                for index in range(file.num_row_groups):
                    if (row_count := file.metadata.row_group(index).num_rows) <= _MAX_ROW_GROUP_ROWS:
                        yield RowGroup(row_count, partial(self._read_row_group, name, file, index))
                        continue
                    for batch in file.iter_batches(_MAX_ROW_GROUP_ROWS, [index]):
                        yield RowGroup.from_batch(batch.cast(self.schema))

    def _read_row_group(
        self, name: str, file: pq.ParquetFile, index: int, columns: Sequence[str] | None = None
    ) -> pa.Table:
        schema = _select_fields(self.schema, columns)
        with translate_read_errors(self.file_system, name):
            return file.read_row_group(index, schema.names).select(schema.names).cast(schema)


def iter_row_groups(table: ResultTable) -> Iterator[RowGroup]:
    """Stream any `table` to the driver. A `ParquetTable` reads only the columns that are requested."""
    if isinstance(table, ParquetTable):
        return table.iter_row_groups()
    return map(RowGroup.from_batch, table.iter_batches())


def read_parquet_file(file_system: FileSystem, name: str) -> pa.Table:
    """Return the rows of the small file `name`, which is read whole from any file system."""
    with translate_read_errors(file_system, name):
        file = _open_parquet_file(pa.BufferReader(file_system.read_bytes(name)))
        # An Arrow thread that releases Python's bytes while the interpreter exits would abort the process.
        return file.read(use_threads=False).cast(_read_schema(file))


@contextmanager
def translate_read_errors(file_system: FileSystem, name: str) -> Iterator[None]:
    """Raise a failure to read the saved file or table `name` as InputError."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(
            f"{file_system.root}/{name} was replaced or deleted after it was opened. Load the result again."
        ) from None
    except PermissionError as error:
        raise InputError(f"{file_system.root}/{name} cannot be read: {error.strerror}.") from None
    except MemoryError:  # ArrowMemoryError is also an ArrowException
        raise
    except (OSError, pa.ArrowException) as error:
        raise_if_outage(error)
        raise create_corruption_error(f"{file_system.root}/{name}", str(error).rstrip(".\n")) from None


def _read_split(
    file_system: ArrowFileSystem, split: _FileSplit, schema: pa.Schema, use_threads: bool
) -> Iterator[pa.RecordBatch]:
    with translate_read_errors(file_system, split.name), file_system.open_input_file(split.name) as source:
        file = _open_parquet_file(source)
        for index in range(split.split_index, file.num_row_groups, split.split_count):
            for batch in file.iter_batches(_BATCH_ROWS, [index], schema.names, use_threads):
                yield batch.select(schema.names).cast(schema)


def _open_parquet_file(source: pa.NativeFile) -> pq.ParquetFile:
    return pq.ParquetFile(
        source, pre_buffer=False, page_checksum_verification=True, coerce_int96_timestamp_unit="us"
    )


def _select_fields(schema: pa.Schema, names: Sequence[str] | None) -> pa.Schema:
    return schema if names is None else pa.schema(map(schema.field, names))


def _read_schema(file: pq.ParquetFile) -> pa.Schema:
    """Return the schema of `file`, with no metadata and with Spark's INT96 timestamps as UTC instants."""
    if any(column.physical_type == "INT96" for column in file.schema):
        return pa.schema(map(_convert_int96_field, file.metadata.schema.to_arrow_schema()))
    return file.schema_arrow.remove_metadata()


def _convert_int96_field(field: pa.Field) -> pa.Field:
    """By default Arrow reads INT96 as nanoseconds with no zone, a type that Spark never writes otherwise."""
    data_type = field.type
    if pa.types.is_struct(data_type):
        return field.with_type(pa.struct(map(_convert_int96_field, data_type)))
    if pa.types.is_map(data_type):
        return field.with_type(
            pa.map_(*map(_convert_int96_field, (data_type.key_field, data_type.item_field)))
        )
    if pa.types.is_list(data_type):
        return field.with_type(pa.list_(_convert_int96_field(data_type.value_field)))
    return field.with_type(pa.timestamp("us", "UTC")) if data_type == pa.timestamp("ns") else field
