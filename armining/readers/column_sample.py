"""The columns of an input that options leave unassigned, and statistics of its first rows."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import pyarrow as pa

from armining.options.declarations import InputOptions
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import find_column, match_column
from armining.readers.value_patterns import (
    ListEvidence,
    compute_sample_row_count,
    ends_with_totals,
    is_boolean_literal,
    is_date,
    is_formatted_number,
    score_list_values,
)
from armining.transactions.record_batches import is_list_type


class ColumnSample:
    """`read_head` is called only when a statistic needs rows, since on Spark it starts a job."""

    def __init__(
        self, reader: BatchReader, options: InputOptions, read_head: Callable[[int], pa.Table]
    ) -> None:
        self.reader, self._read_head = reader, read_head
        self.names: list[str] = reader.schema.names
        self.group_col = (
            None if options.group_col is None else self.find_column(options.group_col, "group_col")
        )
        self.label_col = (
            None if options.label_col is None else self.find_column(options.label_col, "label_col")
        )
        self.list_cols: list[str] = [field.name for field in reader.schema if is_list_type(field.type)]
        self.string_cols: set[str] = {field.name for field in reader.schema if field.type == pa.string()}
        self.ignored_cols = [self.find_column(name, "ignore_cols") for name in options.ignore_cols or ()]
        if options.columns is None:
            selected_cols = [name for name in self.names if name not in reader.auxiliary_columns]
        else:
            selected_cols = list(dict.fromkeys(self.find_column(name, "columns") for name in options.columns))
        assigned_cols = {*self.ignored_cols, self.group_col, self.label_col}
        assigned_cols |= {match_column(name, self.names) for name in options.basket_data_names}
        self.unassigned_cols = [name for name in selected_cols if name not in assigned_cols]

    def find_column(self, name: str, option_name: str) -> str:
        return find_column(name, self.names, option_name)

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """The sampled values of each column, without a last text row of totals."""
        columns = [
            column.to_pylist()
            for column in self._read_head(compute_sample_row_count(len(self.names))).columns
        ]
        if self.reader.is_text and not self.list_cols and ends_with_totals(list(zip(*columns, strict=True))):
            columns = [column[:-1] for column in columns]
        return dict(zip(self.names, columns, strict=True))

    @cached_property
    def value_counts(self) -> dict[str, Counter[str]]:
        return {
            name: Counter(str(value) for value in values if value is not None)
            for name, values in self.values.items()
        }

    @property
    def row_count(self) -> int:
        return len(self.values[self.names[0]])

    def is_boolean(self, name: str) -> bool:
        is_typed = self.reader.schema.field(name).type == pa.bool_()
        return is_typed or all(map(is_boolean_literal, self.value_counts[name]))

    def is_numeric(self, name: str) -> bool:
        return bool(self.value_counts[name]) and all(map(is_formatted_number, self.value_counts[name]))

    def has_dates(self, name: str) -> bool:
        return bool(self.value_counts[name]) and all(map(is_date, self.value_counts[name]))

    def is_unique(self, name: str) -> bool:
        return len(self.value_counts[name]) == self.row_count >= 3 and not self.is_boolean(name)

    def has_runs(self, name: str) -> bool:
        """Return whether consecutive values are equal far more often than by chance, as basket keys are."""
        values = [value for value in self.values[name] if value is not None]
        chance = sum((count / len(values)) ** 2 for count in self.value_counts[name].values())
        return sum(first == second for first, second in pairwise(values)) > (chance + 0.15) * len(values)

    def score_lists(self, name: str) -> ListEvidence:
        return score_list_values(self.value_counts[name]) if name in self.string_cols else ListEvidence(0)

    def has_padded_rows(self) -> bool:
        """Return whether rows fill consecutive columns, and often end at different ones."""
        columns = [self.values[name] for name in self.unassigned_cols if self.value_counts[name]]
        masks = [
            "".join(" x"[value is not None] for value in row).strip() for row in zip(*columns, strict=True)
        ]
        gap_count = sum(" " in mask for mask in masks)
        return (
            bool(masks) and gap_count <= len(masks) / 50 and max(Counter(masks).values()) < 0.9 * len(masks)
        )

    def has_shared_values(self, names: list[str]) -> bool:
        """Return whether the columns `names` draw on one set of values, as the positions in a basket do."""
        value_sets = [self.value_counts[name] for name in names]
        return sum(map(len, value_sets)) >= 1.2 * len(set().union(*value_sets)) > 0
