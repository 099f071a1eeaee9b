"""Data in the driver's memory: a table of any library that exports Arrow, or a list of baskets."""

import mmap
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.readers.batch_reader import BatchReader
from armining.readers.schema_merging import convert_column, truncate_timestamps
from armining.transactions.blocks import TARGET_BLOCK_ITEM_COUNT
from armining.transactions.record_batches import (
    ColumnSelection,
    coalesce_batches,
    compute_task_count,
    find_pandas_index_columns,
    is_list_type,
    normalize_schema,
)

_MAX_BUFFERED_BYTES = 256 << 20  # a longer stream is written to a temporary file
_CONVERSION_ERRORS = (pa.ArrowException, ValueError, TypeError, OverflowError)


class MemoryReader(BatchReader):
    """Reads slices of `data`, which is converted to Arrow once, with no copy where possible."""

    def __init__(self, data: Any) -> None:
        try:
            self._table, index_names = _convert_to_table(data)
        except _CONVERSION_ERRORS as error:
            raise InputError(
                f"Cannot read this {type(data).__name__}: {error}. The values of a column, and the items "
                "of a list of baskets, must all have one type."
            ) from None
        self.schema = normalize_schema(self._table.schema)
        self.auxiliary_columns = [*index_names, *find_pandas_index_columns(self.schema.names)]

    def read_head(self, row_count: int) -> pa.Table:
        batches = map(truncate_timestamps, self._table.slice(0, row_count).to_batches())
        return pa.Table.from_batches([_normalize_batch(self.schema, batch) for batch in batches], self.schema)

    def to_table(self, names: Sequence[str] | None = None) -> pa.Table:
        """Return the columns `names`, by default all, in the types of `schema`."""
        table = self._table if names is None else self._table.select(names)
        schema = normalize_schema(table.schema)
        batches = [_normalize_batch(schema, batch) for batch in table.to_batches() if len(batch)]
        return pa.Table.from_batches(batches) if batches else schema.empty_table()

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        table = self._table.select(names)
        schema, size = normalize_schema(table.schema), table.nbytes
        task_count = max(1, min(compute_task_count(size, engine.core_count), len(table)))
        batches = engine.generate_records(task_count, partial(_read_slice, table, schema, task_count))
        return ColumnSelection(batches, schema, "direct", size, is_single_task=task_count == 1)


def buffer_iterator(data: Any) -> Any:
    """Return a reader of `data` if it can be consumed only once, and otherwise `data` itself."""
    return MemoryReader(data) if isinstance(data, Iterator | pa.RecordBatchReader) else data


def _read_slice(
    table: pa.Table, schema: pa.Schema, task_count: int, task: TaskContext
) -> Iterator[pa.RecordBatch]:
    start, stop = (len(table) * index // task_count for index in (task.index, task.index + 1))
    rows = table.slice(start, stop - start)
    value_count = sum(
        (pc.sum(pc.list_value_length(column)).as_py() or 0) if is_list_type(column.type) else len(column)
        for column in rows.columns
    )
    batch_count = max(1, round(value_count / TARGET_BLOCK_ITEM_COUNT))
    batches = rows.to_batches(max(1, -(-len(rows) // batch_count)))
    return coalesce_batches(_normalize_batch(schema, batch) for batch in batches)


def _normalize_batch(schema: pa.Schema, batch: pa.RecordBatch) -> pa.RecordBatch:
    # The 64-bit offsets of a slice may exceed 32 bits until it is copied.
    columns = (pa.concat_arrays([c]) if c.get_total_buffer_size() >= 2**31 else c for c in batch.columns)
    return pa.RecordBatch.from_arrays(list(map(convert_column, columns, schema, strict=True)), schema=schema)


def is_instance_of(data: Any, module_name: str, class_name: str) -> bool:
    """Return whether `data` is an instance of a library's class, without importing the library."""
    return isinstance(data, getattr(sys.modules.get(module_name), class_name, ()))


def _convert_to_table(data: Any) -> tuple[pa.Table, list[str]]:
    """Return `data` as a table, and the names of the columns that were a pandas index."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(data), []
    if is_instance_of(data, "pandas", "DataFrame"):
        index_names = [name for name in data.index.names if name is not None and name not in data.columns]
        columns = [*((name, data.index.get_level_values(name)) for name in index_names), *data.items()]
        arrays = [_convert_values(values) for _, values in columns]
        return pa.table(arrays, names=[str(name) for name, _ in columns]), list(map(str, index_names))
    if isinstance(data, Mapping):
        return pa.table(data), []
    if is_instance_of(data, "polars", "DataFrame"):
        return data.to_arrow(), []
    if is_instance_of(data, "polars", "LazyFrame"):
        schema = data.clear().collect().to_arrow().schema
        return _buffer_stream(
            schema, (*frame.to_arrow().to_batches() for frame in data.collect_batches())
        ), []
    is_column = any(is_instance_of(data, name, "Series") for name in ("pandas", "polars"))
    if hasattr(data, "__arrow_c_stream__") and not (is_column or isinstance(data, pa.ChunkedArray)):
        stream = pa.RecordBatchReader.from_stream(data)
        return _buffer_stream(stream.schema, iter(stream)), []
    if not isinstance(data, Iterable):
        raise InputError(
            f"The input is of type {type(data).__name__}. Pass a Spark, pandas, Polars or Arrow table, a "
            "path, 'table:db.name', or a list of baskets."
        )
    values = _convert_values(data)
    if is_column and normalize_schema(pa.schema({"items": values.type}))[0].type == pa.string():
        return pa.table({"items": values}), []  # each string is a basket
    return _convert_baskets(values), []


def _convert_baskets(baskets: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Return a column of baskets, or of records, as a table."""
    if pa.types.is_null(baskets.type):
        baskets = baskets.cast(pa.list_(pa.string()))
    if pa.types.is_struct(baskets.type):
        return pa.Table.from_struct_array(baskets)
    if not is_list_type(baskets.type):
        examples = baskets.drop_null()[:1].to_pylist() or [None]
        raise InputError(
            f"The input is a list of values such as {examples[0]!r}. "
            "Pass a list of baskets, each a list of items; or one path, directory or glob."
        )
    return pa.table({"items": baskets})


def _convert_values(values: Any) -> pa.Array | pa.ChunkedArray:
    """Return a column as an Arrow array, in which NaN is null."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_instance_of(values, "polars", "Series"):
        return values.to_arrow()
    if str(getattr(values, "dtype", "")).startswith("Sparse"):
        values = values.to_numpy()
    elif getattr(values, "ndim", None) != 1 and not isinstance(values, list | tuple):
        values = list(values)
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        # Arrow infers a list type from lists, tuples, sets and NumPy arrays, but from no other collection.
        return pa.array(list(map(_convert_collection, values)), from_pandas=True)


def _convert_collection(value: Any) -> Any:
    is_collection = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
    return list(value) if is_collection else value


def _buffer_stream(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.Table:
    """Return `batches` as a table. A long stream is spilled to a temporary file, which is memory-mapped."""
    buffered_batches, buffered_bytes = [], 0
    for batch in batches:
        buffered_batches.append(batch)
        buffered_bytes += batch.nbytes
        if buffered_bytes > _MAX_BUFFERED_BYTES:
            break
    else:
        return pa.Table.from_batches(buffered_batches, schema)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in chain(buffered_batches, batches):
                writer.write_batch(batch)
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapping)).read_all()
