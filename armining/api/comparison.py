"""`armining.compare`, and its result, `Comparison`."""

import os
from typing import Any

import pyarrow as pa
lazy import pandas as pd

from armining.api.engine_selection import EngineSelector, is_path, is_spark_dataframe
from armining.api.mining import run_with_restarts
from armining.api.result_base import PathArgument, ResultBase
from armining.errors import ArminingError, OptionError
from armining.execution.resources import ResourceScope, open_scope, open_temporary_scope
from armining.execution.tables import ResultTable
from armining.options.comparison_options import ComparisonOptions
from armining.options.declarations import parse_options
from armining.persistence.manifests import Manifest
from armining.persistence.stores import ResultStore
from armining.pipeline.backend import Backend
lazy from armining.pipeline.comparison import compare_inputs
lazy from armining.presentation.rule_sources import RuleSource
lazy from armining.readers.memory_reader import buffer_iterator
lazy from armining.rules.result_tables import validate_group_col
lazy from armining.rules.rule_changes import validate_change_group_col
lazy from armining.spark.sessions import DataFrame


class Comparison(ResultBase):
    """The result of `armining.compare`: the table `changes`, with a row for each rule of either input.

    Attributes:
        summary: The manifest, as a dict. `summary["comparison"]["statuses"]` counts the rules by status.
    """

    def __init__(
        self,
        changes: ResultTable,
        summary: dict[str, Any],
        backend: Backend,
        selector: EngineSelector,
        scope: ResourceScope,
        source_store: ResultStore | None = None,
    ) -> None:
        super().__init__(summary, backend, selector, [scope], source_store)
        self._default_partition: str | None = summary["options"].get("output_partition")
        self._retained_table: ResultTable | None = changes

    @property
    def changes(self) -> DataFrame:
        """The changes as a Spark DataFrame. It starts a session if necessary."""
        return self._get_dataframe("changes")

    def to_arrow(self, name: str = "changes") -> pa.Table:
        """Return the changes in memory. Rows have no order."""
        with open_temporary_scope():
            return self._get_table(name).to_arrow()

    def to_pandas(self, name: str = "changes") -> pd.DataFrame:
        """Return `to_arrow(name)` as a pandas DataFrame. Each side of a rule is a NumPy array."""
        dataframe: pd.DataFrame = self.to_arrow(name).to_pandas()
        return dataframe

    def save(self, path: PathArgument, overwrite: bool = False, output_partition: str | None = None) -> None:
        """Save the comparison atomically, as `Model.save` does. `armining.load` opens it."""
        partition = self._default_partition if output_partition is None else output_partition
        store = self._selector.open_output_store(self._backend, os.fspath(path), partition)
        with self._activate_scope():
            tables = {"changes": self._get_table("changes")}
            source_tables = self._save_tables(store, tables, self.summary, partition, overwrite)
        if source_tables:
            self._retained_table = source_tables.get_table("changes")

    def unpersist(self) -> None:
        """Release the cached result. Afterwards only a loaded comparison can be read, from its files."""
        super().unpersist()
        if self._source_store is None:
            self._retained_table = None

    def __repr__(self) -> str:
        statuses = self.summary["comparison"]["statuses"]
        return f"<armining.Comparison: {', '.join(f'{count:,} {name}' for name, count in statuses.items())}>"

    @property
    def _is_readable(self) -> bool:
        return self._retained_table is not None

    def _get_table(self, name: str) -> ResultTable:
        if name != "changes":
            raise OptionError(f"name={name!r}: a comparison has only the table 'changes'.")
        if self._retained_table is None:
            raise ArminingError(
                "This comparison was released by unpersist. Save it first, and load it again."
            )
        return self._retained_table

    def _create_rule_source(self) -> RuleSource:
        return RuleSource(self._get_table("changes"), Manifest.from_dict(self.summary), self.to_arrow)


def compare(baseline: Any, current: Any, **options: Any) -> Comparison:
    """Find the rules that are new, gone, stronger or weaker in `current`, relative to `baseline`.

    Both inputs are mined with the same options. Every rule of either is counted exactly in both, and tested
    for a change in support and in confidence.

    Args:
        baseline, current: Any inputs that `armining.mine` accepts. They may be the same.
        baseline_where, current_where: SQL predicates that select the rows of one input.
        significance: The level of the tests. The default is 0.05.
        correction: "holm", "bonferroni", "bh" or "none".
        **options: The options of `armining.mine`.

    Raises:
        OptionError: An option is invalid.
        InputError: An input is empty, or the two have different item types.
        BudgetError: An input exceeds `max_itemsets` or `max_rules`.

    >>> compare([["tea", "milk"]] * 40, [["tea", "lemon"]] * 40, antecedent="tea")
    <armining.Comparison: 1 new, 1 gone, 0 stronger, 0 weaker, 0 stable>
    """
    return compare_with_options(
        baseline, current, parse_options(ComparisonOptions, options), EngineSelector()
    )


def compare_with_options(
    baseline: Any, current: Any, options: ComparisonOptions, selector: EngineSelector
) -> Comparison:
    """Run `compare` with validated `options`, on the engine that `selector` selects for either input."""
    validate_group_col(options.group_col, options.measures)
    validate_change_group_col(options)
    deciding_input = max(
        (baseline, current),
        key=lambda data: (is_spark_dataframe(data), bool(selector.find_spark_reason(data)), is_path(data)),
    )
    inputs = [buffer_iterator(baseline)]  # a second attempt must find an iterator unconsumed
    inputs.append(inputs[0] if current is baseline else buffer_iterator(current))

    def create_comparison(backend: Backend, _: Any) -> Comparison:
        with open_scope() as scope:
            changes, summary = compare_inputs(backend, inputs, options)
            return Comparison(
                changes, summary, backend, selector.bind_backend(backend, options.engine), scope
            )

    engine_input = deciding_input if is_path(deciding_input) or is_spark_dataframe(deciding_input) else None
    return run_with_restarts(
        [baseline, current], lambda: selector.run_operation(options, engine_input, create_comparison)
    )
