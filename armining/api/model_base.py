"""`ModelBase`: a model's own tables, their storage, and new rules from its itemsets."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import pyarrow as pa
lazy import pandas as pd

from armining.api.engine_selection import EngineSelector
from armining.api.result_base import PathArgument, ResultBase
from armining.errors import ArminingError, OptionError
from armining.execution.recovery import restart_on_data_loss
from armining.execution.resources import ResourceScope, open_scope, open_temporary_scope
from armining.execution.tables import ResultTable
from armining.options.declarations import (
    EngineOptions,
    parse_options,
)
from armining.persistence.manifests import Manifest
from armining.persistence.stores import ResultStore
from armining.pipeline.backend import Backend
from armining.pipeline.mining import MiningRun
from armining.pipeline.mining_result import SavedResult
from armining.storage.paths import is_local_path
from armining.transactions.dataset import validate_basket_count
lazy from armining.pipeline.itemset_lookup import lookup_support_count
lazy from armining.pipeline.rescoring import rescore_run
lazy from armining.presentation.rule_sources import RuleSource
lazy from armining.spark.sessions import DataFrame

log = logging.getLogger("armining")

type TableName = Literal["rules", "itemsets", "sequences", "groups"]


class ModelBase(ResultBase):
    """The methods of `Model` that read no other baskets."""

    _table_names: ClassVar[tuple[str, str, str]] = ("rules", "itemsets", "groups")

    def __init__(
        self,
        run: MiningRun,
        backend: Backend,
        selector: EngineSelector,
        scopes: list[ResourceScope],
        source_store: ResultStore | None = None,
    ) -> None:
        super().__init__(run.summary, backend, selector, scopes, source_store)
        self.options, self.engine = run.options, backend.engine
        self._retained_run: MiningRun | None = run

    @property
    def itemsets(self) -> DataFrame:
        """A Spark DataFrame of `items`, `support_count` and `support`. It starts a session if necessary."""
        return self._get_dataframe("itemsets")

    @property
    def rules(self) -> DataFrame:
        """A Spark DataFrame of `antecedent`, `consequent`, their counts, and the measures."""
        return self._get_dataframe("rules")

    @property
    def groups(self) -> DataFrame:
        """A Spark DataFrame of each group's `baskets`, `min_count` and `status`; one row if ungrouped."""
        return self._get_dataframe("groups")

    def to_arrow(self, name: TableName = "rules") -> pa.Table:
        """Return the table `name` ("rules", "itemsets" or "groups") in memory. Rows have no order.

        >>> import armining
        >>> armining.mine([["milk"], []]).to_arrow("itemsets").to_pylist()
        [{'items': ['milk'], 'support_count': 1, 'support': 0.5}]
        """
        with open_temporary_scope():
            return self._get_table(name).to_arrow()

    def to_pandas(self, name: TableName = "rules") -> pd.DataFrame:
        """Return `to_arrow(name)` as a pandas DataFrame. Each itemset is a NumPy array."""
        dataframe: pd.DataFrame = self.to_arrow(name).to_pandas()
        return dataframe

    def save(self, path: PathArgument, overwrite: bool = False, output_partition: str | None = None) -> None:
        """Save the model atomically: a failure leaves any earlier result intact.

        Args:
            path: A directory, or `"table:db.name"`.
            overwrite: Whether to replace an existing result.
            output_partition: The partition of `path` to write, such as `"run_date=2027-01-02"`.
        """
        partition = self.options.output_partition if output_partition is None else output_partition
        run, store = self._run, self._selector.open_output_store(self._backend, os.fspath(path), partition)
        if self.summary["baskets"] == 0:
            overwrites_result = store.validate_target(self.summary["kind"], overwrite)
            validate_basket_count(0, self.options.min_baskets, overwrites_result=overwrites_result)
        with self._activate_scope():
            tables = {name: run.result.get_table(name) for name in run.result.table_names}
            source_tables = self._save_tables(store, tables, run.summary, partition, overwrite)
        if source_tables:
            assert isinstance(run.result, SavedResult)
            self._retained_run = replace(run, result=replace(run.result, saved_tables=source_tables))

    def with_rules(self, **options: Any) -> Self:
        """Return a model with the same itemsets and other rule `options`, such as `min_confidence=0.8`.

        Options that are omitted keep their values. The input is not read again. `work_dir` is as for `mine`.
        """
        work_dir = parse_options(EngineOptions, {"work_dir": options.pop("work_dir", None)}).work_dir
        if work_dir and self.engine.name == "local" and not is_local_path(work_dir):
            raise OptionError(
                f"work_dir={work_dir!r}, but the model is on the local engine: give a local directory."
            )

        def rescore_in_scope() -> tuple[MiningRun, ResourceScope]:
            with self._activate_scope(), self.engine.override_work_dir(work_dir):
                self._run.result.mined  # noqa: B018 - a loaded model caches its itemsets in its own scope
                with open_scope() as scope:
                    return self._rescore_run(options), scope

        is_loaded = isinstance(self._run.result, SavedResult)
        run, scope = (
            restart_on_data_loss(rescore_in_scope, self.unpersist) if is_loaded else rescore_in_scope()
        )
        scopes = [*(shared_scope.add_reference() for shared_scope in self._scopes), scope]
        return type(self)(run, self._backend, self._selector, scopes)

    def support(self, items: Iterable[Any], group: Any = None) -> int | None:
        """Return the number of baskets of `group` that contain all of `items`, or None if it is infrequent.

        Closed itemsets determine the count of every frequent itemset. A loaded model of maximal itemsets
        has only their counts, and those of the subsets that its rules needed.
        """
        result = self._run.result
        if group is None and self.options.group_col and not result.vocabulary.groups.null_count:
            log.warning("The model has a count for each %s: name one, as group=.", self.options.group_col)
        with self._activate_scope():
            return lookup_support_count(
                result, self.options, [items] if isinstance(items, str) else list(items), group
            )

    def unpersist(self) -> None:
        """Release the cached result. Afterwards only a loaded model can be read, from its files."""
        super().unpersist()
        run, self._retained_run = self._retained_run, None
        if run and isinstance(run.result, SavedResult):
            self._retained_run = replace(run, result=replace(run.result))  # without its cached properties

    def __repr__(self) -> str:
        counts = "{itemsets:,} itemsets and {rules:,} rules from {baskets:,} baskets".format_map(self.summary)
        return f"<armining.Model: {counts}>"

    @property
    def _is_readable(self) -> bool:
        return self._retained_run is not None

    @property
    def _run(self) -> MiningRun:
        if self._retained_run is None:
            raise ArminingError("This model was released by unpersist. Save it first, and load it again.")
        return self._retained_run

    def _rescore_run(self, changes: Mapping[str, Any]) -> MiningRun:
        return rescore_run(self._backend, self._run, changes)

    def _get_table(self, name: str) -> ResultTable:
        if name not in self._table_names:
            raise OptionError("name={!r}: give {!r}, {!r} or {!r}.".format(name, *self._table_names))
        return self._run.result.get_table(name)

    def _create_rule_source(self) -> RuleSource:
        result = self._run.result
        return RuleSource(
            result.get_table("rules"),
            Manifest.from_dict(self.summary),
            lambda name: result.get_table(name).to_arrow(),
        )
