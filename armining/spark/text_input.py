"""Text files on Spark: bytes that only the JVM can fetch, `where` in Spark SQL, and DataFrames."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import groupby
from typing import cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from armining import limits
from armining.errors import InputError
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.options.declarations import InputOptions
from armining.readers.column_names import quote_identifier
from armining.readers.files.directories import InputFile
from armining.readers.text import file_splits
from armining.readers.text.batch_conversion import TextFormat
from armining.readers.text.decoding import TextSplit
from armining.readers.text.predicate_casts import (
    NUMBER_COL_PREFIX,
    drop_number_columns,
    find_referenced_columns,
)
from armining.readers.text.text_reader import WORKBOOK_FORMAT, FileOpener, TextReader, read_splits
from armining.readers.value_patterns import SAMPLE_ROW_COUNT
from armining.spark.dataframe_reader import (
    DataFrameReader,
    allow_driver_read,
    append_value_column,
    apply_row_filter,
    select_with_positional_names,
    translate_open_errors,
)
from armining.spark.dataset import SparkDataset
from armining.spark.engine import SparkEngine
from armining.spark.file_listing import SessionListing
from armining.storage.paths import escape_glob
from armining.transactions.blocks import DroppedCounts, sum_dropped_counts
from armining.transactions.record_batches import ColumnSelection, cast_batch, coalesce_batches

_DROPPED_COL = "_armining_dropped"  # carries each task's `DroppedCounts` through the JVM, in a row of its own
_HEAD_LINE_COUNT = 2000


class SparkTextReader(TextReader):
    """Reads text on any file system of the session, and evaluates `where` in Spark."""

    listing: SessionListing

    def create_file_opener(self, options: InputOptions) -> FileOpener:
        """The driver sees only the first lines of a remote file."""
        if self.listing.is_local:
            return super().create_file_opener(options)
        return lambda file, _: self._fetch_head(file)

    @cached_property
    def _fetch_head(self) -> Callable[[InputFile], TextSplit]:
        return cache(partial(fetch_file_head, self.listing.spark))

    def read_head(self, row_count: int) -> pa.Table:
        if self.listing.is_local or row_count <= SAMPLE_ROW_COUNT:
            return super().read_head(row_count)
        reader = self.with_format(replace(self.text_format, broken_rows="pad"))
        return DataFrameReader(reader.to_dataframe(None)).read_head(row_count)

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        if self.listing.is_local:
            return allow_driver_read(super().select_columns(engine, names, dictionary_names))
        if not self.listing.files:
            schema = pa.schema(map(self.schema.field, names))
            return ColumnSelection(engine.generate_records(1, lambda _: ()), schema, "spark", 0, True)
        batches = cast(SparkEngine, engine).read_dataframe(
            self._fetch_lines(), partial(_read_fetched_splits, self.text_format, names, dictionary_names)
        )
        return ColumnSelection(
            batches, pa.schema(map(self.schema.field, names)), "spark", self.estimated_bytes
        )

    def select_rows(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], where: str | None
    ) -> ColumnSelection:
        if where is None:
            return self.select_columns(engine, names, dictionary_names)
        schema = pa.schema(map(self.schema.field, names))
        rows = select_with_positional_names(
            self._filter_rows(engine, names, where), list(map(quote_identifier, [*names, _DROPPED_COL]))
        )
        batches = cast(SparkEngine, engine).read_dataframe(rows, partial(_extract_dropped_counts, schema))
        return ColumnSelection(batches, schema, "spark", self.estimated_bytes)

    def to_dataframe(self, where: str | None) -> DataFrame:
        """Return the rows that meet `where`, with all columns."""
        rows = self._filter_rows(SparkEngine(self.listing.spark), self.row_columns, where)
        return rows.where(f"{_DROPPED_COL} IS NULL").drop(_DROPPED_COL)

    def compute_value_column(self, sql: str, where: str | None) -> DataFrameReader:
        rows = self._filter_rows(SparkEngine(self.listing.spark), self.schema.names, where)
        return append_value_column(rows.where(f"{_DROPPED_COL} IS NULL"), sql)

    def _filter_rows(self, engine: Engine, names: Sequence[str], where: str | None) -> DataFrame:
        """Return the rows that meet `where`, and a row with the `DroppedCounts` of each task."""
        predicate_sql = "" if where is None else self.translate_predicate(where)
        predicate_cols = [] if where is None else find_referenced_columns(where, self.schema.names)
        number_cols = [name for name in self.text_format.number_cols if name.startswith(NUMBER_COL_PREFIX)]
        read_names = list(dict.fromkeys([*names, *predicate_cols, *number_cols]))
        schema = pa.schema([*map(self.schema.field, read_names), (_DROPPED_COL, pa.string())])
        batches = self.select_columns(engine, read_names, ()).batches
        rows = cast(
            SparkDataset[pa.RecordBatch], batches.map_partitions(partial(_append_dropped_counts, schema))
        ).to_dataframe(schema)
        if where is None:
            return rows
        rows = apply_row_filter(
            rows, predicate_sql, where, drop_number_columns(self.schema.names), f"{_DROPPED_COL} IS NOT NULL"
        )
        return rows.selectExpr(*map(quote_identifier, [*names, _DROPPED_COL]))

    def _fetch_lines(self) -> DataFrame:
        """Return the input of `_read_fetched_splits`: a row for each file, or each line of large files."""
        largest_file_bytes = max(map(file_splits.estimate_uncompressed_size, self.listing.files))
        reads_whole_files = (
            not self.text_format.dialect.is_splittable
            or largest_file_bytes <= limits.MAX_WHOLE_TEXT_FILE_BYTES
        )
        lines = self.listing.load_files("text", wholetext=reads_whole_files, lineSep="\n")
        return lines.selectExpr(
            "_metadata.file_path",
            "_metadata.file_block_start",
            "_metadata.file_block_length = _metadata.file_size AS is_complete",
            "binary(value)" if reads_whole_files else "concat(binary(value), X'0A')",
        )


def open_spark_text_reader(
    listing: SessionListing, format_name: str, options: InputOptions
) -> SparkTextReader:
    """Return the reader of `listing`, whose files are in one of `TEXT_FORMATS`."""
    if format_name == WORKBOOK_FORMAT and not listing.is_local:
        raise InputError(f"{listing.name} is a workbook, which is read only from local files. Copy it first.")
    return SparkTextReader(listing, format_name).open_files(options)


def fetch_file_head(spark: SparkSession, file: InputFile) -> TextSplit:
    """Return the first lines of `file` as one chunk, on any file system of `spark`."""
    with translate_open_errors(file.path):
        reader = spark.read.options(lineSep="\n", ignoreCorruptFiles=False)
        lines = reader.text(escape_glob(file.path)).selectExpr("binary(value)").head(_HEAD_LINE_COUNT)
    head = b"".join(bytes(line) + b"\n" for (line,) in lines)
    # The file may lack the last newline, which in UTF-16 or UTF-32 would be an incomplete character.
    is_complete = len(lines) < _HEAD_LINE_COUNT and b"\0\n" not in head and b"\n\0" not in head
    return TextSplit(file.path, [head], is_complete=is_complete)


def _read_fetched_splits(
    text_format: TextFormat,
    names: Sequence[str],
    dictionary_names: Collection[str],
    task: TaskContext,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    chunks = (chunk for batch in batches if len(batch) for chunk in _iter_keyed_chunks(batch))
    splits = (
        (
            TextSplit(unquote(uri), (chunk for _, chunk in split_chunks), start_offset, is_complete),
            text_format.header if start_offset else None,
        )
        for (uri, start_offset, is_complete), split_chunks in groupby(chunks, key=lambda pair: pair[0])
    )
    return read_splits(task, splits, text_format, names, dictionary_names)


def _iter_keyed_chunks(batch: pa.RecordBatch) -> Iterator[tuple[tuple[str, int, bool], bytes]]:
    """Join the consecutive rows of each split. Yield `(uri, start_offset, is_complete)` with each chunk."""
    uris, start_offsets, is_complete, lines = batch.columns
    is_boundary = pc.or_(
        pc.not_equal(uris[1:], uris[:-1]), pc.not_equal(start_offsets[1:], start_offsets[:-1])
    )
    offsets = np.concatenate([[0], np.flatnonzero(np.asarray(is_boundary)) + 1, [len(batch)]]).astype(
        np.int32
    )
    joined_lines = pc.binary_join(pa.ListArray.from_arrays(offsets, lines.cast(pa.binary())), pa.scalar(b""))
    for row, content in zip(offsets.tolist(), joined_lines, strict=False):
        key = uris[row].as_py(), start_offsets[row].as_py(), is_complete[row].as_py()
        buffer = content.as_buffer()
        for start in range(0, len(buffer), file_splits.CHUNK_BYTES):
            yield key, buffer[start : start + file_splits.CHUNK_BYTES].to_pybytes()


def _append_dropped_counts(
    schema: pa.Schema, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.RecordBatch.from_arrays([*batch.columns, pa.nulls(len(batch), pa.string())], schema=schema)
    yield pa.RecordBatch.from_pylist([{_DROPPED_COL: json.dumps(sum_dropped_counts(task.metrics))}], schema)


def _extract_dropped_counts(
    schema: pa.Schema, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    def extract_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
        reports = batch.column(len(schema))
        for report in reports.drop_null().to_pylist():
            task.report_metric(DroppedCounts(Counter(json.loads(report))))
        return cast_batch(batch.filter(reports.is_null()).select(range(len(schema))), schema)

    return coalesce_batches(map(extract_rows, batches))
