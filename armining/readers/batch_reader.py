"""`BatchReader`: the interface to an opened input, and the local evaluation of `where` on any of them."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, Self, runtime_checkable

import pyarrow as pa

from armining.execution.engine import Engine
from armining.options.declarations import InputOptions
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing
from armining.readers.files.partitions import parse_partition_value, parse_partition_values
from armining.transactions.layouts import Layout
from armining.transactions.record_batches import ColumnSelection
lazy from armining.expressions import Expression, compile_predicate
lazy from armining.readers import file_pruning
lazy from armining.readers.row_filter import filter_selection


@runtime_checkable
class BatchReader(Protocol):
    """An input whose columns are known and whose rows are not yet read. Subclasses inherit the defaults."""

    schema: pa.Schema  # in the types of `normalize_type`
    auxiliary_columns: Collection[str] = ()  # contain items only if `columns` names them, such as a row index
    is_text: bool = False
    has_basket_lines: bool = False  # whether the format alone implies the `baskets` layout
    location: str | None = None  # the user's path or table name, with credentials redacted
    remarks: Sequence[str] = ()  # for the summary: what was inferred when the input was opened
    listing: FileListing | None = None  # the files that `select_columns` reads; `select_rows` prunes them
    snapshot: Mapping[str, Any] | None = None  # the version of a Delta or Iceberg table, for the manifest

    def read_head(self, row_count: int, /) -> pa.Table:
        """Return up to `row_count` of the first rows, on the driver."""

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], /
    ) -> ColumnSelection:
        """Return the columns `names` of all rows. Those in `dictionary_names` may be dictionary-encoded."""

    @property
    def row_columns(self) -> list[str]:
        """The columns that `recommend` copies from the input to its output."""
        return list(self.schema.names)

    def reopen(self, options: InputOptions, /) -> BatchReader:
        """Return the reader of the same input under other `options`, on which a text dialect depends."""
        return self

    def apply_layout(self, layout: Layout, options: InputOptions, /) -> tuple[BatchReader, Layout]:
        """Return a reader that parses rows as `layout` requires, and the layout of that reader's columns."""
        return self, layout

    def translate_predicate(self, where: str, /) -> str:
        """Return the SQL that evaluates `where` on the types of `schema`."""
        return where

    def translate_value_expr(self, value_expr: str, layout: Layout, /) -> str:
        """Return the column name or the SQL that evaluates `value_expr` on the types of `schema`."""
        return value_expr

    def compute_value_column(self, sql: str, where: str | None, /) -> BatchReader | None:
        """Return the rows that satisfy `where`, with `sql` evaluated by Spark as `VALUE_COL`; else None."""
        return None

    def prune_files(self, where: str, compile_conjunct: file_pruning.ConjunctCompiler, /) -> Self:
        """Return a reader without the files whose partition values fail a conjunct of `where`."""
        if self.listing is None:
            return self
        names, schema = self.listing.partition_cols, self.schema

        def parse_values(file: InputFile) -> dict[str, pa.Scalar]:
            values = zip(names, parse_partition_values(file.path, len(names)), strict=True)
            return {
                name: parse_partition_value(value, schema.field(name).type)
                for name, value in values
                if name in schema.names
            }

        conjuncts = file_pruning.split_conjuncts(where)
        reader = copy.copy(self)
        reader.listing = self.listing.select_files(
            file_pruning.filter_files(self.listing.files, parse_values, conjuncts, compile_conjunct)
        )
        return reader

    def select_rows(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str], where: str | None, /
    ) -> ColumnSelection:
        """Return the columns `names` of the rows that satisfy `where`."""
        if where is None:
            return self.select_columns(engine, names, dictionary_names)

        def compile_condition(condition: str) -> Expression:
            return compile_predicate(self.translate_predicate(condition), self.schema)

        predicate, reader = compile_condition(where), self.prune_files(where, compile_condition)
        if reader.listing is not None and not reader.listing.files:
            schema = pa.schema(map(self.schema.field, names))
            return ColumnSelection(engine.generate_records(1, lambda _: ()), schema, "direct", 0, True)
        selection = reader.select_columns(
            engine,
            list(dict.fromkeys([*names, *predicate.column_names])),
            set(dictionary_names).difference(predicate.column_names),
        )
        return filter_selection(selection, predicate, names)


type ReaderFactory = Callable[[Any, InputOptions], BatchReader]
"""Opens a path, a table name or in-memory data for one engine."""
