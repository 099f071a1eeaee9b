"""Writing tables as Parquet with pyarrow, in tasks or on the driver. No row passes through the JVM."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from armining.errors import OutputError
from armining.execution.tasks import TaskContext
from armining.storage.file_systems import ArrowFileSystem
from armining.storage.outages import raise_if_outage, summarize_storage_error
lazy from armining.persistence.dictionary_compaction import compact_dictionaries

_ROW_GROUP_BYTES = 4 << 20  # a full batch of rules exceeds it, and is written without a copy
# Tells Spark that dates are proleptic Gregorian. Otherwise a session's settings may shift those before 1582.
_CALENDAR_METADATA = {"org.apache.spark.version": "4.0.0"}


class TableDestination(NamedTuple):
    """The directory of a table, and the function that converts each of its records to batches."""

    directory: str
    decode: Callable[[Any], Iterable[pa.RecordBatch]]
    schema: pa.Schema


class WrittenFile(NamedTuple):
    destination_index: int
    base_name: str
    size_bytes: int


def serialize_table(table: pa.Table) -> bytes:
    """Return `table` as the content of a Parquet file."""
    sink = pa.BufferOutputStream()
    with _create_writer(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def write_files(
    file_system: ArrowFileSystem,
    destinations: Sequence[TableDestination],
    _task: TaskContext,
    records: Iterator[tuple[int, Any]],
) -> list[WrittenFile]:
    """Write each of `records`, a pair of an index in `destinations` and a record, and return the files.

    File names are unique, so a task attempt never touches the files of another. They start with a dot, so
    readers skip the files until the driver renames those of the accepted attempts.
    """
    writers: dict[tuple[int, pa.Schema], _BufferedWriter] = {}
    try:
        with ExitStack() as stack:
            for index, record in records:
                directory, decode, schema = destinations[index]
                for batch in decode(record):
                    batch = _cast_for_writing(batch, schema)
                    if (key := (index, batch.schema)) not in writers:
                        base_name = f".{uuid.uuid4().hex}.parquet"
                        sink = stack.enter_context(file_system.open_output_file(f"{directory}/{base_name}"))
                        writer = stack.enter_context(_create_writer(sink, batch.schema))
                        writers[key] = _BufferedWriter(base_name, sink, writer)
                    writers[key].add_batch(batch)
            return [
                WrittenFile(index, writer.base_name, writer.finish_file())
                for (index, _), writer in writers.items()
            ]
    except FileNotFoundError:
        raise OutputError(
            f"A task cannot find {file_system.root}/{destinations[0].directory}. Write to a file system that "
            "the driver and all executors share."
        ) from None
    except OSError as error:
        raise_if_outage(error)
        raise OutputError(f"A task could not write the result: {summarize_storage_error(error)}.") from None


class _BufferedWriter:
    """Combines small batches into the row groups of one file."""

    def __init__(self, base_name: str, sink: pa.NativeFile, writer: pq.ParquetWriter) -> None:
        self.base_name = base_name
        self._sink, self._writer = sink, writer
        self._batches: list[pa.RecordBatch] = []
        self._buffered_bytes = 0

    def add_batch(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        self._buffered_bytes += batch.get_total_buffer_size()
        if self._buffered_bytes >= _ROW_GROUP_BYTES:
            self._flush_row_group()

    def finish_file(self) -> int:
        """Write the last row group and the footer, and return the size of the file."""
        self._flush_row_group()
        self._writer.close()
        return int(self._sink.tell())

    def _flush_row_group(self) -> None:
        if self._batches:
            table = pa.Table.from_batches(self._batches).combine_chunks()  # unifies the dictionaries
            columns = [
                pa.chunked_array(map(compact_dictionaries, column.chunks), column.type)
                for column in table.columns
            ]
            self._writer.write_table(pa.Table.from_arrays(columns, schema=table.schema))
        self._batches, self._buffered_bytes = [], 0


def _create_writer(sink: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    writer = pq.ParquetWriter(
        sink,
        schema,
        store_schema=False,  # or readers would restore the dictionaries
        write_page_checksum=True,
        write_statistics=False,
        write_batch_size=1 << 16,
        use_dictionary=[*_list_dictionary_columns(field.name, field.type) for field in schema],
    )
    writer.add_key_value_metadata(_CALENDAR_METADATA)
    return writer


def _list_dictionary_columns(path: str, data_type: pa.DataType, is_nested: bool = False) -> list[str]:
    """Return the leaf columns under `path` whose values repeat: all except top-level floating-point ones."""
    if pa.types.is_list(data_type):
        return _list_dictionary_columns(f"{path}.list.element", data_type.value_type, is_nested=True)
    if pa.types.is_struct(data_type):
        return [*_list_dictionary_columns(f"{path}.{field.name}", field.type, True) for field in data_type]
    return [path] if is_nested or not pa.types.is_floating(data_type) else []


def _cast_for_writing(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Cast `batch` to `schema`, but keep the dictionaries that pyarrow writes without decoding them."""
    written_schema = pa.schema(
        field.with_type(_select_written_type(column, field.type))
        for column, field in zip(batch.columns, schema, strict=True)
    )
    columns = [column.cast(field.type) for column, field in zip(batch.columns, written_schema, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=written_schema)


def _select_written_type(column: pa.Array, data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(data_type):
        value_type = _select_written_type(column.values, data_type.value_type)
        return pa.list_(data_type.value_field.with_type(value_type))
    if pa.types.is_struct(data_type):
        return pa.struct(
            field.with_type(_select_written_type(column.field(field.name), field.type)) for field in data_type
        )
    is_text = pa.types.is_string(data_type) or pa.types.is_binary(data_type)
    if is_text and pa.types.is_dictionary(column.type) and not column.dictionary.null_count:
        return pa.dictionary(pa.int32(), data_type)
    return data_type
