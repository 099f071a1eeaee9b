"""A mining run: read and encode the baskets, search for itemsets, score the rules, and summarize."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armining.kernels.structures.sets import Int64Array
from armining.options.declarations import Options
from armining.pipeline.backend import Backend
from armining.pipeline.mining_result import (
    STATUS_MINED,
    STATUS_OVER_BUDGET,
    STATUS_TOO_SMALL,
    CachedResult,
    MiningResult,
)
from armining.rules.application import RuleSet
from armining.transactions.dataset import TransactionDataset, validate_basket_count
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.side_tables import SideTables
lazy from armining.pipeline.input_reading import read_input
lazy from armining.pipeline.itemset_budget import enforce_itemset_budget
lazy from armining.pipeline.itemset_search import MiningRequest, SearchResult
lazy from armining.pipeline.run_summary import build_run_summary, summarize_search
lazy from armining.pipeline.threshold_suggestions import suggest_thresholds
lazy from armining.pipeline.top_k_search import mine_top_k_rules
lazy from armining.rules import template_matching
lazy from armining.rules.scoring import score_rules

_NO_SIDE_TABLES = SideTables()


@dataclass(frozen=True)
class MiningRun:
    """The contents of a model: a result, the options that produced it, and its summary."""

    result: MiningResult
    options: Options
    summary: dict[str, Any]

    @property
    def rule_set(self) -> RuleSet:
        result = self.result
        return RuleSet(result.get_table("rules"), self.summary["rules"], result.vocabulary, result.encoding)


def mine_input(backend: Backend, data: Any, options: Options, overwrites_result: bool = False) -> MiningRun:
    """Read `data` once and mine it. The active scope owns the cached result.

    `overwrites_result` states that the model will replace a saved result, so that empty input is an error.
    """
    dataset, encoding, side_tables = read_input(backend, data, options)
    options = options.model_copy(update=dataset.source.inferred_options)
    validate_basket_count(dataset.basket_count, options.min_baskets, overwrites_result=overwrites_result)
    search_result, result = run_mining_pipeline(dataset, encoding, options, side_tables)
    search_fields = summarize_search(dataset, search_result, result, options)
    if options.rules and not result.scored.rule_counts.any():
        request = MiningRequest(dataset, encoding, options, side_tables)
        search_fields["suggested_options"] = suggest_thresholds(
            result.mined, result.encoding, options, request
        )
    if result.mined.has_all_subsets and result.mined.searched_mask.all():  # no later count needs the baskets
        dataset.release()
        result = replace(result, mined=replace(result.mined, support_counter=None))
    return MiningRun(result, options, build_run_summary(search_fields, result, options, backend))


def run_mining_pipeline(
    dataset: TransactionDataset,
    encoding: ItemEncoding,
    options: Options,
    side_tables: SideTables = _NO_SIDE_TABLES,
) -> tuple[SearchResult, CachedResult]:
    """Find the frequent itemsets of `dataset`, and score their rules."""
    request = MiningRequest(dataset, encoding, options, side_tables)
    template_matching.validate_entries_against_dataset(options.template_entries, encoding, dataset)
    return mine_request(request, request.validate_item_supports())


def mine_request(request: MiningRequest, remarks: Iterable[str] = ()) -> tuple[SearchResult, CachedResult]:
    """Run `request`, whose options name only valid items. `remarks` are added to its encoding."""
    options = request.options
    encoding = replace(request.encoding, remarks=(*request.encoding.remarks, *remarks))
    if options.top_k:
        search_result, scored = mine_top_k_rules(request, options.top_k)
    else:
        search_result = request.run_search(
            request.min_counts, options.max_itemsets, stops_early=not options.skips_groups
        )
        enforce_itemset_budget(search_result, options)
        scored = score_rules(search_result.mined, encoding, options)
    encoding = replace(encoding, item_supports=request.get_item_supports(search_result.mined.vocabulary))
    outcomes = compute_group_outcomes(request, search_result)
    return search_result, CachedResult(encoding, *outcomes, search_result.mined, scored)


def compute_group_outcomes(
    request: MiningRequest, search_result: SearchResult
) -> tuple[Int64Array, np.ndarray]:
    """Return the minimum count at which each group of `request` was searched, and its status."""
    statuses = np.select(
        [request.too_small_mask, search_result.over_budget_mask],
        [STATUS_TOO_SMALL, STATUS_OVER_BUDGET],
        STATUS_MINED,
    )
    min_counts = np.where(request.too_small_mask, request.min_counts, search_result.search.min_counts)
    return min_counts, statuses
