"""`ResultTable`: the one interface to a table of rules, itemsets or recommendations, wherever it is."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol
lazy from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.engine import Engine

_MIN_PARALLEL_DECODING_BYTES = 1 << 20


class ResultTable(Protocol):
    """Rows with a schema. A batch may have dictionary-encoded columns where `schema` has plain ones."""

    schema: pa.Schema

    def read_batches(self) -> Dataset[pa.RecordBatch]:
        """Return the rows as a distributed dataset."""

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        """Stream the rows to the driver in bounded memory."""
        batches = self.read_batches().cache_records()
        try:
            yield from batches.iter_records()
        finally:
            batches.release_records()

    def to_arrow(self) -> pa.Table:
        """Return all rows on the driver, in exactly the types of `schema`."""
        return pa.Table.from_batches([batch.cast(self.schema) for batch in self.iter_batches()], self.schema)


@dataclass
class CachedTable(ResultTable):
    """A table that is cached as integer codes, and decoded only when it is read."""

    records: CachedDataset[Any]
    decode: Callable[[Any], Iterable[pa.RecordBatch]]
    schema: pa.Schema

    def read_batches(self) -> Dataset[pa.RecordBatch]:
        decode = self.decode
        return self.records.map_partitions(lambda _, records: (*decode(record) for record in records))

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        return (*self.decode(record) for record in self.records.iter_records())

    def to_arrow(self) -> pa.Table:
        """Decode in parallel threads on the driver, since records are much smaller than their rows."""
        thread_count = min(
            self.records.engine.core_count, self.records.record_count, os.process_cpu_count() or 1
        )
        if thread_count < 2 or self.records.size_bytes < _MIN_PARALLEL_DECODING_BYTES:
            return super().to_arrow()

        def decode_record(record: object) -> list[pa.RecordBatch]:
            return [batch.cast(self.schema) for batch in self.decode(record)]

        with ThreadPoolExecutor(thread_count) as pool:
            decoded = pool.map(decode_record, self.records.iter_records(), buffersize=2 * thread_count)
            return pa.Table.from_batches([*batches for batches in decoded], self.schema)


@dataclass
class ComputedTable(ResultTable):
    """A table that is computed each time it is read."""

    batches: Dataset[pa.RecordBatch]
    schema: pa.Schema

    def read_batches(self) -> Dataset[pa.RecordBatch]:
        return self.batches


@dataclass
class DriverTable(ResultTable):
    """A small table in the driver's memory."""

    engine: Engine
    table: pa.Table

    def __post_init__(self) -> None:
        self.schema = self.table.schema

    def read_batches(self) -> Dataset[pa.RecordBatch]:
        return self.engine.distribute_records(self.table.to_batches())

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        yield from self.table.to_batches()
