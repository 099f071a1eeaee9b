"""Arrow record batches as readers supply them: type normalization, batch sizes and task sizes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from armining import limits
from armining.execution.batching import group_by_weight
from armining.execution.dataset import Dataset
from armining.transactions.blocks import TARGET_BLOCK_ITEM_COUNT

_TARGET_BATCH_BYTES = 64 << 20

_NORMALIZED_TYPES = {
    **dict.fromkeys(["null", "large_string", "string_view"], pa.string()),
    **dict.fromkeys(["large_binary", "binary_view"], pa.binary()),
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20, 0),
    "halffloat": pa.float32(),
    "date64[ms]": pa.date32(),
}


class ColumnSelection(NamedTuple):
    """A lazy scan of some columns of an input."""

    batches: Dataset[pa.RecordBatch]  # each of about a block's size; tasks may report `DroppedCounts`
    schema: pa.Schema  # with no dictionary types, though the batches may have them
    read_route: str
    estimated_bytes: int = 0  # the size of the input; 0 if unknown
    is_single_task: bool = False
    partition_count: int = 0  # the input's partitions, used if `estimated_bytes` is 0; 0 if unknown


def is_list_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a list, large list or fixed-size list."""
    predicates = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(predicate(data_type) for predicate in predicates)


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Return the Arrow type that Spark uses for values of `data_type`. The null type becomes string."""
    if pa.types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    if is_list_type(data_type):
        return pa.list_(normalize_type(data_type.value_type))
    if pa.types.is_struct(data_type):
        return pa.struct([(field.name, normalize_type(field.type)) for field in data_type])
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz and "UTC")
    if pa.types.is_fixed_size_binary(data_type):
        return pa.binary()
    return _NORMALIZED_TYPES.get(str(data_type), data_type)


def normalize_schema(schema: Iterable[pa.Field]) -> pa.Schema:
    """Apply `normalize_type` to each field of `schema`."""
    return pa.schema([(field.name, normalize_type(field.type)) for field in schema])


def cast_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return `batch` with the names and types of `schema`. Columns are matched by index."""
    columns = [
        column if column.type == data_type else column.cast(data_type)
        for column, data_type in zip(batch.columns, schema.types, strict=True)
    ]
    return pa.RecordBatch.from_arrays(columns, names=schema.names)


def coalesce_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Concatenate consecutive `batches` until each result has about the size of a block."""

    def compute_block_fraction(batch: pa.RecordBatch) -> float:
        value_count = sum(
            len(column.flatten() if is_list_type(column.type) else column) for column in batch.columns
        )
        return float(max(value_count / (TARGET_BLOCK_ITEM_COUNT // 2), batch.nbytes / _TARGET_BATCH_BYTES))

    for consecutive in group_by_weight(filter(len, batches), compute_block_fraction, 1):
        yield from pa.Table.from_batches(consecutive).combine_chunks().to_batches()


def compute_task_count(size_bytes: int, core_count: int) -> int:
    """Return the number of tasks that read `size_bytes`: a multiple of `core_count` unless it is small."""
    wave_count = -(-size_bytes // (core_count * limits.MAX_READ_TASK_BYTES))
    return max(1, min(size_bytes // limits.MIN_READ_TASK_BYTES, core_count * wave_count))


def assign_splits_to_tasks[Split](
    splits: Sequence[Split], split_sizes: Sequence[int], core_count: int
) -> list[list[Split]]:
    """Return consecutive `splits` for each task, balanced by `split_sizes` in bytes."""
    total_bytes = max(1, sum(split_sizes))
    task_count, offset = compute_task_count(total_bytes, core_count), 0
    splits_by_task: dict[int, list[Split]] = {}
    for split, size in zip(splits, split_sizes, strict=True):
        splits_by_task.setdefault((offset + size // 2) * task_count // total_bytes, []).append(split)
        offset += size
    return list(splits_by_task.values()) or [[]]


def find_pandas_index_columns(names: Sequence[str]) -> list[str]:
    """Return those of `names` that pandas writes for an unnamed index."""
    return [name for name in names if name == "Unnamed: 0" or name.startswith("__index_level_")]
