"""`SparkTaskReader`: files that Spark cannot open, which Python tasks read with pyarrow."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from armining.errors import OptionError
from armining.execution.engine import Engine
from armining.readers.batch_reader import BatchReader
from armining.readers.text.predicate_casts import find_referenced_columns
from armining.spark.dataframe_reader import DataFrameReader, SparkReader, apply_row_filter
from armining.spark.dataset import SparkDataset
from armining.spark.engine import SparkEngine
from armining.spark.errors import translate_spark_errors
from armining.spark.sessions import create_dataframe
from armining.transactions.record_batches import ColumnSelection

_ROW_DEPENDENT_FUNCTION = re.compile(
    r"\b(rand\w*|uniform|uuid|shuffle|monotonically_increasing_id|spark_partition_id|input_file_\w+)\s*\(",
    re.I,
)
_INDEX_COL = "__file_index"


class SparkTaskReader(SparkReader):
    """Runs the local engine's `reader` in the tasks of `spark`, which evaluates `where` with its settings."""

    def __init__(self, spark: SparkSession, reader: BatchReader) -> None:
        self._spark, self._reader = spark, reader
        self.schema, self.auxiliary_columns = reader.schema, reader.auxiliary_columns
        self.remarks, self.snapshot = reader.remarks, reader.snapshot

    def read_head(self, row_count: int) -> pa.Table:
        return self._reader.read_head(row_count)

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        return self._reader.select_columns(engine, names, dictionary_names)

    def select_rows(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], where: str | None
    ) -> ColumnSelection:
        if where is None:
            return self.select_columns(engine, names, dictionary_names)
        predicate_cols: Sequence[str] = self.schema.names
        with suppress(OptionError):  # Spark may accept what the local parser does not
            predicate_cols = find_referenced_columns(where, self.schema.names)
        rows, size_bytes = self._read_rows(engine, list(dict.fromkeys([*names, *predicate_cols])), where)
        return DataFrameReader(rows, max(size_bytes, 1)).select_columns(engine, names, dictionary_names)

    def to_dataframe(self, where: str | None) -> DataFrame:
        return self._read_rows(SparkEngine(self._spark), self.schema.names, where)[0]

    def _read_rows(self, engine: Engine, names: Sequence[str], where: str | None) -> tuple[DataFrame, int]:
        """Return the columns `names` of the rows that satisfy `where`, and the size of their files."""
        reader = self._reader if where is None else self._reader.prune_files(where, self._compile_conjunct)
        selection = reader.select_columns(engine, names, ())
        rows = cast(SparkDataset[pa.RecordBatch], selection.batches).to_dataframe(selection.schema)
        if where is not None:
            rows = apply_row_filter(rows, where, where, self.schema.names)
        return rows, selection.estimated_bytes

    def _compile_conjunct(self, conjunct: str) -> _SparkPredicate:
        is_row_dependent = _ROW_DEPENDENT_FUNCTION.search(conjunct)
        names = [] if is_row_dependent else find_referenced_columns(conjunct, self.schema.names)
        return _SparkPredicate(self._spark, conjunct, names)


class _SparkPredicate(NamedTuple):
    spark: SparkSession
    sql: str
    column_names: Sequence[str]

    def evaluate(self, batch: pa.RecordBatch) -> pa.Array:
        table = pa.table(batch).append_column(_INDEX_COL, pa.array(range(len(batch))))
        rows = create_dataframe(self.spark, table, keeps_clock_times=True)
        with translate_spark_errors():
            matches = (
                apply_row_filter(rows, self.sql, self.sql, batch.schema.names).select(_INDEX_COL).collect()
            )
        matching_indices = {row[0] for row in matches}
        return pa.array([index in matching_indices for index in range(len(batch))])
