"""For a run with no rules: the options that removed them, and values that give some.

Every suggestion is verified by scoring the rules with it. Nothing here runs if a result has rules.
"""

from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from armining.errors import BudgetError, OptionError
from armining.execution.resources import open_temporary_scope
from armining.execution.tables import ResultTable
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.options.declarations import Options, ViewOptions
from armining.pipeline.itemset_search import MiningRequest
from armining.pipeline.top_k_search import mine_top_k_rules
from armining.presentation.rule_queries import build_rule_query
from armining.presentation.rule_sources import rank_table
from armining.rules.scoring import score_rules
from armining.transactions.item_encoding import ItemEncoding

type OptionValues = dict[str, float | None]

# The value that disables each rule filter.
_DISABLED_FILTERS: OptionValues = {
    "min_confidence": 0.0,
    "min_lift": None,
    "max_lift": None,
    "significance": None,
    "min_interest": None,
    "min_customers": None,
    "non_redundant": False,
}
_THRESHOLD_MEASURES = {"min_confidence": "confidence", "min_lift": "lift", "max_lift": "lift"}
_SIGNIFICANT_DIGITS = 3
_MAX_SEARCH_ITEMSETS = 250_000  # the budget of a search below the user's minimum support
# In more baskets, a rule that occurs once is no useful suggestion, and every distinct item would be searched.
_MAX_BASKETS_AT_COUNT_ONE = 1000


def suggest_thresholds(
    mined: MinedItemsets, encoding: ItemEncoding, options: Options, request: MiningRequest | None = None
) -> OptionValues:
    """Return the changes to `options`, under which `mined` has no rules, that together give some.

    A value of None removes the option. The result is empty if no such change is found. The minimum support is
    lowered only if no rule filter is the cause, and only if `request` gives access to the baskets.
    """
    try:
        with open_temporary_scope():
            changes = _FilterSearch(mined, encoding, options).relax_filters()
            if changes is None and request is not None:
                changes = _lower_support(request)
    except BudgetError, OptionError:  # the relaxed options exceed a limit, or need counts that a model lacks
        return {}
    return changes or {}


@dataclass(frozen=True)
class _FilterSearch:
    """Scores the rules of fixed itemsets under modified rule filters."""

    mined: MinedItemsets
    encoding: ItemEncoding
    options: Options

    def relax_filters(self) -> OptionValues | None:
        """Return changes to as few filters as possible that give rules, or None if no change does."""
        changes = {
            name: value for name, value in _DISABLED_FILTERS.items() if getattr(self.options, name) != value
        }
        if self.mined.max_lengths.max(initial=0) < 2 or self._find_best_rule(changes) is None:
            return None
        for name in list(changes):
            other_changes = {other: value for other, value in changes.items() if other != name}
            if self._find_best_rule(other_changes) is not None:
                changes = other_changes
        for name, measure in _THRESHOLD_MEASURES.items():
            is_upper_bound = name.startswith("max_")
            if name in changes and (rule := self._find_best_rule(changes, measure, ascending=is_upper_bound)):
                threshold = _round_threshold(rule[measure], ROUND_CEILING if is_upper_bound else ROUND_FLOOR)
                if self._find_best_rule(changes | {name: threshold}) is not None:
                    changes[name] = threshold
        return changes

    def _find_best_rule(
        self, changes: OptionValues, measure: str = "support_count", *, ascending: bool = False
    ) -> dict[str, Any] | None:
        """Return the first rule by `measure` under the options with `changes`, or None if there is none."""
        options = self.options.model_copy(update=changes | {"measures": None})
        if not (options.min_confidence or options.significance or options.has_item_filters):
            # Every split of an itemset would be a rule. The highest confidence has a one-item consequent.
            options = options.model_copy(update={"max_consequent": 1})
        with open_temporary_scope():
            scored = score_rules(self.mined, self.encoding, options)
            return _select_first_rule(scored.rules, measure, ascending) if scored.rule_counts.any() else None


def _lower_support(request: MiningRequest) -> OptionValues | None:
    """Return the support thresholds of the most frequent rule, and the filter changes that it needs."""
    options = request.options
    max_length = min(max(request.dataset.length_histogram, default=0), options.max_length or 2)
    if max_length < 2 or options.has_multiple_supports or options.min_value is not None:
        return None
    budget = min(options.max_itemsets, _MAX_SEARCH_ITEMSETS)
    rule = _find_most_frequent_rule(request, budget)
    if rule is None:
        return None
    changes: OptionValues = {}
    if rule["support_count"] < (options.min_count or 0):
        changes["min_count"] = rule["support_count"]
    if rule["support"] < options.effective_min_support:
        changes["min_support"] = _round_threshold(rule["support"], ROUND_FLOOR)
    request = replace(request, options=options.model_copy(update=changes))
    search_result = request.run_search(request.min_counts, budget, stops_early=True)
    if search_result.over_budget_mask.any():
        return None
    filter_changes = _FilterSearch(search_result.mined, request.encoding, request.options).relax_filters()
    return None if filter_changes is None else changes | filter_changes


def _find_most_frequent_rule(request: MiningRequest, budget: int) -> dict[str, Any] | None:
    """Return the rule of highest support that matches the templates, ignoring all thresholds."""
    options = request.options
    overrides = {
        **_DISABLED_FILTERS,
        "min_support": None,
        "min_count": 1 if request.dataset.basket_count <= _MAX_BASKETS_AT_COUNT_ONE else 2,
        "top_k": 1,
        "itemsets": "all",
        "algorithm": "auto",
        "strategy": "son",
        "measures": None,
        "max_itemsets": budget,
        "max_length": options.max_length if options.has_item_filters else 2,
    }
    with open_temporary_scope():
        _, scored = mine_top_k_rules(replace(request, options=options.model_copy(update=overrides)), 1)
        return _select_first_rule(
            scored.rules, "support" if options.effective_min_support else "support_count", ascending=False
        )


def _select_first_rule(rules: ResultTable, measure: str, ascending: bool) -> dict[str, Any] | None:
    """Return the counts and measures of the first of `rules` by `measure`, or None if there is none."""
    query = build_rule_query(ViewOptions(by=measure, ascending=ascending), rules.schema)
    first_rule = rank_table(rules, query, 1).rules.select(["support_count", "support", "confidence", "lift"])
    return next(iter(first_rule.to_pylist()), None)


def _round_threshold(value: float, rounding: str) -> float:
    """Shorten `value` in the direction `rounding`, so that it still passes the resulting threshold."""
    return float(Context(prec=_SIGNIFICANT_DIGITS, rounding=rounding).create_decimal(repr(value)))
