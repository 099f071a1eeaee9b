"""Saving a result that derives from a model and other baskets: recommendations, or an evaluation."""

from collections.abc import Mapping
from typing import Any

from armining.execution.tables import ResultTable
from armining.options.declarations import InputOptions, OutputOptions
from armining.persistence.manifests import Manifest
from armining.persistence.stores import ResultStore
from armining.pipeline.backend import Backend
from armining.pipeline.mining import MiningRun
from armining.pipeline.run_summary import describe_execution, describe_options, to_json_types


class DerivedOutputWriter:
    """Validates `store` on construction, before any work, and later saves one result of `result_type`."""

    def __init__(self, store: ResultStore, result_type: str, overwrite: bool, options: OutputOptions) -> None:
        self._store, self._result_type = store, result_type
        self._overwrite, self._options = overwrite, options
        self.overwrites_result = store.validate_target(result_type, overwrite)

    def save_tables(
        self,
        backend: Backend,
        run: MiningRun,
        tables: Mapping[str, ResultTable],
        manifest_fields: Mapping[str, Any],
        arguments: Mapping[str, Any],
    ) -> dict[str, Any]:
        """Save `tables`, which `backend` derived from `run` with `arguments`, and return the manifest."""
        manifest = {
            "kind": self._result_type,
            **manifest_fields,
            **describe_execution(backend, self._options.run_id),
            "model_run_id": run.summary["run_id"],
            "options": describe_options({**arguments, **dict(self._options)}),
        }
        saved_tables = self._store.save_tables(
            tables, Manifest.from_dict(to_json_types(manifest)), self._overwrite
        )
        return saved_tables.manifest.to_dict()


def get_explicit_options(options: InputOptions) -> dict[str, Any]:
    """Return the options that the caller set, in declaration order."""
    return {name: value for name, value in options if name in options.model_fields_set}
