"""Evaluation: count and measure a model's rules on other baskets."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from armining.execution.resources import open_scope, open_temporary_scope
from armining.execution.tables import ResultTable
from armining.options.declarations import InputOptions, Options
from armining.pipeline.backend import Backend
from armining.pipeline.derived_output import DerivedOutputWriter, get_explicit_options
from armining.pipeline.mining import MiningRun
from armining.pipeline.run_summary import describe_snapshot
from armining.readers.sources import open_source
from armining.redaction import redact_credentials
from armining.rules.application import open_model_input
from armining.rules.holdout_evaluation import MEETS_THRESHOLDS_COLUMN, compute_holdout_measures
from armining.transactions.dataset import read_dataset, validate_basket_count
from armining.transactions.label_entries import add_model_labels

log = logging.getLogger("armining")


class Evaluation(NamedTuple):
    rules: ResultTable  # the model's columns, and `holdout_*`
    basket_count: int
    snapshot: Mapping[str, Any] | None  # of a Delta or Iceberg input


def evaluate_rules(
    backend: Backend, data: Any, run: MiningRun, options: InputOptions, overwrites_result: bool = False
) -> Evaluation:
    """Read `data` once, and count the rules of `run` in it. The active scope owns the result."""
    reader, resolved_options = open_model_input(
        backend.open_reader, data, options, run.options, run.result.encoding, needs_all_columns=True
    )
    warn_about_ignored_where(run.options, options)
    exclude_items = options.exclude_items or []
    encoding = add_model_labels(run.result.encoding, run.result.vocabulary, exclude_items)
    encoding = encoding.with_excluded_items(exclude_items)
    with backend.engine.track_stage("evaluate rules"):
        with open_scope() as input_scope:
            dataset = read_dataset(
                encoding.encode_source(open_source(backend.engine, reader, resolved_options))
            )
        try:
            validate_basket_count(
                dataset.basket_count, options.min_baskets, overwrites_result=overwrites_result
            )
            return Evaluation(
                compute_holdout_measures(run.rule_set, run.options, dataset),
                dataset.basket_count,
                reader.snapshot,
            )
        finally:
            input_scope.release_reference()


def warn_about_ignored_where(model_options: Options, options: InputOptions) -> None:
    """Log a warning if `model_options` have a `where`, and `options` do not set one."""
    if model_options.where and "where" not in options.model_fields_set:
        log.warning(
            "The model was mined with where=%r, which is not applied to these baskets. "
            "Give it again, or where='true' to count every row.",
            redact_credentials(model_options.where),
        )


def save_evaluation(
    backend: Backend, data: Any, run: MiningRun, options: InputOptions, writer: DerivedOutputWriter
) -> dict[str, Any]:
    """Save the evaluation of `run` on `data` through `writer`, and return the manifest."""
    with open_temporary_scope():
        evaluation = evaluate_rules(backend, data, run, options, writer.overwrites_result)
        fields = {"rules": run.summary["rules"], "evaluation": _summarize_evaluation(evaluation, run.options)}
        fields |= describe_snapshot(evaluation.snapshot)
        arguments = {"input": data, **get_explicit_options(options)}
        return writer.save_tables(backend, run, {"rules": evaluation.rules}, fields, arguments)


def _summarize_evaluation(evaluation: Evaluation, model_options: Options) -> dict[str, Any]:
    """Return the numbers of baskets, of rules, and of rules that meet the thresholds in `model_options`."""
    batch_counts = (
        evaluation.rules.read_batches()
        .map_records(lambda batch: (len(batch), batch[MEETS_THRESHOLDS_COLUMN].true_count))
        .collect_records()
    )
    thresholds = {"min_support": model_options.effective_min_support or None} | {
        name: getattr(model_options, name) for name in ("min_count", "min_confidence", "min_lift", "max_lift")
    }
    return {
        "baskets": evaluation.basket_count,
        "rules": sum(rule_count for rule_count, _ in batch_counts),
        "rules_meeting_thresholds": sum(passing_count for _, passing_count in batch_counts),
        "thresholds": {name: value for name, value in thresholds.items() if value is not None},
    }
