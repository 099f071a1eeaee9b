"""`ResultBase`: the views, the storage and the cache lifetime that models and comparisons share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from armining.api.engine_selection import EngineSelector
from armining.errors import InputError
from armining.execution.resources import ResourceScope
from armining.execution.tables import ResultTable
from armining.options.declarations import ViewOptions, parse_options
from armining.persistence.manifests import Manifest
from armining.persistence.saved_tables import SavedTables
from armining.persistence.stores import ResultStore
from armining.pipeline.backend import Backend
lazy from armining.presentation.exports.exporter import export_rules
lazy from armining.presentation.notebook import render_notebook_html
lazy from armining.presentation.report.html_report import write_report
lazy from armining.presentation.rule_sources import RuleSource
lazy from armining.presentation.terminal import print_lines, render_top_rules
lazy from armining.spark.sessions import DataFrame
lazy from armining.spark.tables import to_dataframe

type PathArgument = str | os.PathLike[str]


class ResultBase(ABC):
    """Named tables that `backend` caches, or that it reads from `source_store` if the result was loaded."""

    def __init__(
        self,
        summary: dict[str, Any],
        backend: Backend,
        selector: EngineSelector,
        scopes: list[ResourceScope],
        source_store: ResultStore | None,
    ) -> None:
        self.summary = summary
        self._backend, self._selector, self._source_store = backend, selector, source_store
        self._scopes = scopes  # the last is this result's; the others are shared with its ancestors
        self._dataframes: dict[str, DataFrame] = {}

    def show(self, **options: Any) -> None:
        """Print the top rules as a table; for a comparison, the status counts and the largest changes.

        Args:
            **options: The options of `armining show`, such as `item`, `group`, `min_lift`, `by` and `top`.
                A comparison also takes `status`.

        >>> model.show(item="milk", by="confidence", top=5)
        """
        print_lines(render_top_rules(self._create_rule_source(), parse_options(ViewOptions, options)))

    def export(self, path: PathArgument, overwrite: bool = False, **options: Any) -> None:
        """Write the rules to one file.

        Args:
            path: A local path. Its extension selects the format: .csv, .xlsx or, for a model, .pmml.
            overwrite: Whether to replace an existing file. Otherwise one raises `OutputError`.
            **options: The filters and the order of the rules, as for `show`.

        >>> model.export("rules.csv", overwrite=True, min_lift=1.2)
        """
        export_rules(
            self._create_rule_source(), parse_options(ViewOptions, options), path, overwrite=overwrite
        )

    def report(self, path: PathArgument, overwrite: bool = False, **options: Any) -> None:
        """Write an interactive HTML report, which needs no server and no network.

        Args:
            path: The local path of the .html file.
            overwrite: Whether to replace an existing file. Otherwise one raises `OutputError`.
            **options: The filters and the order of the rules, as for `show`.
        """
        write_report(
            self._create_rule_source(), parse_options(ViewOptions, options), path, overwrite=overwrite
        )

    def unpersist(self) -> None:
        """Release the cached result. Afterwards only a loaded result can be read, from its files."""
        scopes, self._scopes, self._dataframes = self._scopes, [ResourceScope()], {}
        for scope in reversed(scopes):
            scope.release_reference()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unpersist()

    def _repr_html_(self) -> str | None:
        return render_notebook_html(self._create_rule_source()) if self._is_readable else None

    @property
    @abstractmethod
    def _is_readable(self) -> bool: ...

    @abstractmethod
    def _get_table(self, name: str) -> ResultTable: ...

    @abstractmethod
    def _create_rule_source(self) -> RuleSource: ...

    @contextmanager
    def _activate_scope(self) -> Iterator[None]:
        """Display progress, and make this result the owner of what the block caches."""
        with self._scopes[-1].activate_scope(), self._backend.track_progress():
            yield

    def _get_dataframe(self, name: str) -> DataFrame:
        if name not in self._dataframes:
            table, spark = self._get_table(name), self._selector.get_session()
            with self._activate_scope():
                self._dataframes[name] = to_dataframe(table, spark)
        return self._dataframes[name]

    def _save_tables(
        self,
        store: ResultStore,
        tables: Mapping[str, ResultTable],
        summary: dict[str, Any],
        partition: str | None,
        overwrite: bool,
    ) -> SavedTables | None:
        """Save `tables` in `store`. If they replace the files of this loaded result, return the new ones."""
        options = summary["options"] | {"output_partition": partition}
        manifest = Manifest.from_dict(summary | {"options": options})
        self.summary = store.save_tables(tables, manifest, overwrite).manifest.to_dict()
        if self._source_store and overwrite:
            with suppress(InputError):  # the source was deleted, and so is not the target
                source_tables = self._source_store.open_tables()
                if source_tables.manifest.to_dict()["stored"] == self.summary["stored"]:
                    self._dataframes = {}
                    return source_tables
        return None
