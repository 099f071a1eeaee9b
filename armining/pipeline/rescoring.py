"""New rules from itemsets that are already mined."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from armining.errors import OptionError
from armining.options.declarations import Options, OutputOptions, RuleOptions
from armining.pipeline.backend import Backend
from armining.pipeline.itemset_search import compute_group_min_counts, is_template_pushdown_unsafe
from armining.pipeline.mining import MiningRun
from armining.pipeline.mining_result import (
    STATUS_MINED,
    STATUS_OVER_BUDGET,
    CachedResult,
    MiningResult,
    SavedResult,
)
from armining.pipeline.run_summary import build_run_summary
from armining.pipeline.threshold_suggestions import suggest_thresholds
from armining.rules import template_matching
from armining.rules.scoring import score_rules
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.label_entries import add_model_labels

_RESULT_KEYS = ("stored", "suggested_options")  # summary keys that a rescored run does not inherit


def rescore_run(backend: Backend, run: MiningRun, changes: Mapping[str, Any]) -> MiningRun:
    """Return a run with the itemsets of `run` and the rule options in `changes`. The active scope owns it."""
    options = merge_rule_options(run, changes)
    encoding = _resolve_new_entries(run, options)
    backend.engine.timings.clear()
    result = _rescore_result(run.result, encoding, options)
    search_fields = {name: value for name, value in run.summary.items() if name not in _RESULT_KEYS}
    if encoding.label_items:
        search_fields["encoding"] = run.summary["encoding"] | {"labels": encoding.label_items}
    if options.rules and not result.scored.rule_counts.any():
        search_fields["suggested_options"] = suggest_thresholds(result.mined, result.encoding, options)
    return MiningRun(result, options, build_run_summary(search_fields, result, options, backend))


def merge_rule_options(run: MiningRun, changes: Mapping[str, Any]) -> Options:
    """Return the options of `run` with the rule options in `changes`. The minimum support is unchanged."""
    options = run.options
    allowed_names = RuleOptions.model_fields | OutputOptions.model_fields
    if fixed_names := [
        name for name in changes if name in type(options).model_fields and name not in allowed_names
    ]:
        function_name = "mine_sequences" if run.summary["kind"] == "sequences" else "mine"
        raise OptionError(
            f"{' and '.join(fixed_names)} cannot change without mining again: use armining.{function_name}."
        )
    unsaved_names = run.summary["unsaved_options"] if isinstance(run.result, SavedResult) else []
    if missing_names := [name for name in unsaved_names if name not in changes]:
        raise OptionError(
            f"The manifest could not store the items of {' and '.join(missing_names)}: give them again."
        )
    min_support = options.effective_min_support
    threshold = {"min_support": min_support} if min_support else {"min_count": options.min_count or 1}
    options = options.with_changes(**{"rules": True, "run_id": None, **threshold, **changes})
    if not options.skips_groups and STATUS_OVER_BUDGET in run.result.group_statuses:
        raise OptionError("This model lacks groups that were over budget: keep on_group_budget='skip'.")
    return options


def _resolve_new_entries(run: MiningRun, options: Options) -> ItemEncoding:
    """Validate the template entries that `options` add to `run`. Return its encoding with their labels."""
    vocabulary = run.result.vocabulary
    new_entries = [entry for entry in options.template_entries if entry not in run.options.template_entries]
    encoding = add_model_labels(run.result.encoding, vocabulary, [entry for _, entry in new_entries])
    template_matching.validate_entries_against_model(new_entries, encoding, vocabulary.items, run.summary)
    return encoding


def _rescore_result(result: MiningResult, encoding: ItemEncoding, options: Options) -> CachedResult:
    """Return the rules of `result` under `options`, or raise `OptionError` if they need unmined itemsets."""
    mined = result.mined
    if isinstance(result, CachedResult):
        mined = replace(mined, auxiliary_counts=result.scored.auxiliary_counts)
    _validate_template_coverage(result, encoding, options)
    scored = score_rules(mined, encoding, options)
    is_truncated = (result.group_statuses == STATUS_MINED) & (
        result.group_min_counts > compute_group_min_counts(options, mined.vocabulary.basket_counts)
    )
    if (is_truncated & ~scored.skipped_mask & (scored.rule_counts < (options.top_k or np.inf))).any():
        raise OptionError(
            "This model was mined only down to the support that its top_k needed, and these options need "
            "itemsets of lower support. Mine again with them."
        )
    return CachedResult(encoding, result.group_min_counts, result.group_statuses, mined, scored)


def _validate_template_coverage(result: MiningResult, encoding: ItemEncoding, options: Options) -> None:
    """Raise `OptionError` if the templates in `options` admit itemsets that the search pruned."""
    mined, vocabulary = result.mined, result.vocabulary
    if mined.root_mask.all() and mined.searched_mask.all():
        return
    # With these weights, each template selects a constraint on root items alone, if it has one.
    weights = np.bincount(vocabulary.item_indices, ~mined.root_mask, len(vocabulary.items)).astype(np.int64)
    required_mask, allowed_mask = template_matching.derive_item_constraints(
        options, encoding, vocabulary.items, weights
    )
    root_mask = allowed_mask if required_mask is None else required_mask & allowed_mask
    is_unsearched = (allowed_mask[vocabulary.item_indices] & ~mined.searched_mask) | (
        root_mask[vocabulary.item_indices] & ~mined.root_mask
    )
    if is_unsearched.any() or is_template_pushdown_unsafe(options):
        raise OptionError(
            "This model was mined only for the itemsets that its templates and across_level need, and these "
            "options need others. Mine again with them."
        )
