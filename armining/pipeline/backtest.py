"""Backtesting: how often a model's recommendations find an item that is hidden from a basket."""

from typing import Any

import pyarrow as pa

from armining.errors import OptionError
from armining.execution.resources import open_temporary_scope
from armining.options.declarations import InputOptions, Options
from armining.options.recommendation_options import BacktestOptions
from armining.pipeline.backend import Backend
from armining.pipeline.evaluation import warn_about_ignored_where
from armining.pipeline.mining import MiningRun
from armining.pipeline.recommendation import build_run_index
from armining.readers.sources import open_source
from armining.rules.application import open_model_input
from armining.rules.backtest_trials import build_backtest_table, count_trials
from armining.transactions.dataset import validate_basket_count


def derive_rule_changes(model_options: Options, options: BacktestOptions) -> dict[str, Any]:
    """Return the arguments of `with_rules` that generate the rules which `options` need and a model lacks."""
    min_confidence = min(options.min_confidences or [1.0])
    if not model_options.rules or min_confidence >= model_options.min_confidence:
        return {}
    if model_options.top_k:
        raise OptionError(
            f"min_confidences has {min_confidence}, below the model's min_confidence="
            f"{model_options.min_confidence}, which decided its top_k rules. Mine again with the lower one."
        )
    return {"min_confidence": min_confidence, "max_consequent": 1}


def run_backtest(
    backend: Backend, data: Any, run: MiningRun, input_options: InputOptions, options: BacktestOptions
) -> pa.Table:
    """Read `data` once, and return the rates of the baseline and of `run` at each minimum confidence."""
    reader, resolved_options = open_model_input(
        backend.open_reader, data, input_options, run.options, run.result.encoding, needs_all_columns=False
    )
    warn_about_ignored_where(run.options, input_options)
    min_confidences = list(dict.fromkeys(options.min_confidences or [run.options.min_confidence]))
    index = build_run_index(run, options, input_options.exclude_items)
    with open_temporary_scope(), backend.engine.track_stage("backtest rules"):
        unused_options = dict.fromkeys(("value_expr", "customer_col"))
        blocks = open_source(
            backend.engine, reader, resolved_options.model_copy(update=unused_options)
        ).blocks
        counts = count_trials(index, blocks, options.k, min_confidences)
    validate_basket_count(counts.basket_count, input_options.min_baskets)
    return build_backtest_table(counts, min_confidences)
