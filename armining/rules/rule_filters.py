"""The rules of one shard: generate the confident rules, then apply the other filters, cheapest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from armining import limits, measures
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.support_thresholds import UNREACHABLE_COUNT
from armining.kernels.rules import redundancy
from armining.kernels.rules.hierarchy_interest import InterestCriteria, mark_uninteresting
from armining.kernels.rules.rule_generation import (
    BATCH_RULES,
    RuleArray,
    RuleConstraints,
    compute_rule_lower_bounds,
    count_subsets,
    generate_confident_rules,
    take_rules,
)
from armining.kernels.rules.support_lookup import SupportCache
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Float64Array, Int64Array, Itemsets
from armining.measures.contingency import ContingencyTables
from armining.rules import template_matching
from armining.rules.rule_budget import RuleBudget

if TYPE_CHECKING:
    from armining.options.declarations import RuleOptions
    from armining.transactions.item_encoding import ItemEncoding
    from armining.transactions.vocabulary import Vocabulary

_GROUP_LIMIT_FACTOR = 5  # a group's limit on confident rules, as a multiple of `max_rules_per_itemset`
_MIN_RULES_TO_BOUND = 1 << 20  # per itemset: generating fewer is faster than fetching counts to bound them


class ScoringShard(NamedTuple):
    """The input of one task of a `ScoringPass`."""

    statistics: ItemsetStatistics  # the itemsets to generate rules from
    support_cache: SupportCache
    round_index: int  # the number of earlier rounds, which ended with missing counts


@dataclass(frozen=True)
class RuleCriteria:
    """The rule options, as arrays over codes and groups."""

    constraints: RuleConstraints
    basket_counts: Int64Array  # per group
    template_masks: template_matching.TemplateMasks
    max_rules_per_itemset: int  # an itemset with provably more confident rules is not examined
    lift_bounds: tuple[float, float] | None = None  # inclusive
    log_p_bounds: tuple[Float64Array, Float64Array] | None = None  # per group: lower < log p <= upper
    interest: InterestCriteria | None = None
    non_redundant: bool = False
    min_customers: int | None = None

    @classmethod
    def from_options(cls, options: RuleOptions, vocabulary: Vocabulary, encoding: ItemEncoding) -> Self:
        """Return the criteria of `options`, except `significance` and `top_k`, which need a pass each."""
        masks = template_matching.build_template_masks(
            options, encoding, vocabulary.items, vocabulary.item_indices
        )
        constraints = RuleConstraints(
            min_confidence=float(options.min_confidence),
            max_consequent=options.max_consequent or len(vocabulary),
            allowed_sides=template_matching.compute_allowed_sides(masks, len(vocabulary)),
            group_indices=vocabulary.group_indices,
            min_support_counts=np.zeros(len(vocabulary.groups), np.int64),
            max_speculative_consequents=0.0,
        )
        lift_bounds = interest = None
        if options.min_lift is not None or options.max_lift is not None:
            lift_bounds = options.min_lift or 0.0, np.inf if options.max_lift is None else options.max_lift
        if options.min_interest is not None:
            parents = vocabulary.recode_relation(encoding.find_parents(vocabulary.items))
            conflicts = vocabulary.recode_relation(encoding.find_conflicts(vocabulary.items))
            interest = InterestCriteria(float(options.min_interest), parents, conflicts, vocabulary.counts)
        max_examined_rules = limits.MAX_EXAMINED_RULES if has_rule_filters(options) else 0
        return cls(
            constraints,
            vocabulary.basket_counts,
            masks,
            max_rules_per_itemset=max(options.max_rules, max_examined_rules),
            lift_bounds=lift_bounds,
            interest=interest,
            non_redundant=options.non_redundant,
            min_customers=options.min_customers,
        )

    def replace_min_counts(self, min_support_counts: Int64Array) -> Self:
        """Return a copy whose rules must reach their group's value in `min_support_counts`."""
        return replace(self, constraints=self.constraints._replace(min_support_counts=min_support_counts))


def has_rule_filters(options: RuleOptions) -> bool:
    """Return whether `options` can drop a confident rule for a reason other than its support."""
    bounds = (
        options.min_lift,
        options.max_lift,
        options.significance,
        options.min_interest,
        options.min_customers,
    )
    has_bound = any(bound is not None for bound in bounds)
    return bool(has_bound or options.non_redundant or options.has_item_filters)


def build_contingency_tables(
    rules: RuleArray, group_indices: CodeArray, basket_counts: Int64Array
) -> ContingencyTables:
    """Return the tables of `rules`, given each rule's group index and each group's basket count."""
    counts = rules.itemsets.counts[rules.itemset_indices], rules.antecedent_counts, rules.consequent_counts
    totals = basket_counts[group_indices] if len(basket_counts) > 1 else basket_counts[0]
    return ContingencyTables(*counts, totals)


def compute_log_p_values(tables: ContingencyTables) -> Float64Array:
    """Return the logarithm of Fisher's p-value for `tables`, computed once per distinct table."""
    distinct_tables, inverse = tables.deduplicate_tables()
    return distinct_tables.log_p[inverse]


class RuleSelector:
    """Generates the rules of `shard` that meet `criteria`. Support cache misses omit some of them."""

    def __init__(self, criteria: RuleCriteria, shard: ScoringShard) -> None:
        self._criteria, self._support_cache, self._round_index = (
            criteria,
            shard.support_cache,
            shard.round_index,
        )
        self.itemsets, _, customer_counts = shard.statistics
        self.group_indices = criteria.constraints.group_indices[sets.get_first_items(self.itemsets.sets)]
        # The caller may raise these between batches, and other tasks share `criteria`.
        self.min_support_counts = criteria.constraints.min_support_counts.copy()
        self.over_limit_mask = np.zeros(len(self.group_indices), bool)  # per itemset
        self._examined_counts = np.zeros(len(self.min_support_counts), np.int64)
        self._is_eligible = template_matching.match_itemsets(criteria.template_masks, self.itemsets.sets)
        self._is_eligible &= self.itemsets.counts >= self.min_support_counts[self.group_indices]
        if criteria.min_customers is not None and customer_counts is not None:
            self._is_eligible &= customer_counts >= criteria.min_customers
        self._check_lower_bounds()

    def iter_rule_batches(self, batch_size: int = BATCH_RULES) -> Iterator[RuleArray]:
        """Yield the rules, which index `itemsets`, in possibly empty batches of about `batch_size`."""
        constraints = self._criteria.constraints._replace(
            min_support_counts=self.min_support_counts,
            max_speculative_consequents=64.0 * 8 ** min(self._round_index, 4),
        )
        mask = self._is_eligible & ~self.over_limit_mask
        for rules in generate_confident_rules(
            self._support_cache, self.itemsets, mask, constraints, batch_size
        ):
            self._examined_counts += np.bincount(
                self.group_indices[rules.itemset_indices], minlength=len(self.min_support_counts)
            )
            yield self._filter_rules(rules) if len(rules.itemset_indices) else rules

    def enforce_budget(self, budget: RuleBudget, rule_counts: Int64Array | Float64Array) -> None:
        """Raise `BudgetError`, or stop generating rules, for groups whose `rule_counts` exceed `budget`."""
        skipped_mask = budget.enforce_limit(rule_counts, self.find_groups_over_limit())
        self.min_support_counts[skipped_mask] = UNREACHABLE_COUNT

    def find_groups_over_limit(self) -> BoolMask:
        """Return the groups with too many confident rules to examine, in one itemset or in total."""
        confident_counts = np.maximum(self._examined_counts, self.rule_count_lower_bounds)
        is_over: BoolMask = confident_counts > _GROUP_LIMIT_FACTOR * self._criteria.max_rules_per_itemset
        is_over[self.group_indices[self.over_limit_mask]] = True
        return is_over

    def build_contingency_tables(self, rules: RuleArray) -> ContingencyTables:
        group_indices = self.group_indices[rules.itemset_indices]
        return build_contingency_tables(rules, group_indices, self._criteria.basket_counts)

    def compute_max_subrule_confidences(self, rules: RuleArray) -> Float64Array:
        """Return, for each of `rules`, the highest confidence with a proper subset of its antecedent."""
        return redundancy.compute_best_subrule_confidences(
            self._support_cache, rules, self.over_limit_mask, self._confidence_table
        )

    @cached_property
    def rule_count_lower_bounds(self) -> Float64Array:
        """Per group, a lower bound on its confident rules in all shards; zero without all counts."""
        table, constraints = self._support_cache.table, self._criteria.constraints
        itemsets, group_count = table.itemsets, len(self.min_support_counts)
        max_rules = self._criteria.max_rules_per_itemset
        if not table.can_skip_comparison or self._compute_upper_bounds(itemsets).sum() <= max_rules:
            return np.zeros(group_count)
        group_indices = constraints.group_indices[sets.get_first_items(itemsets.sets)]
        lower_bounds = compute_rule_lower_bounds(self._support_cache, itemsets, constraints)[0]
        is_frequent = itemsets.counts >= self.min_support_counts[group_indices]
        return np.bincount(group_indices, lower_bounds * is_frequent, group_count).astype(np.float64)

    @cached_property
    def _confidence_table(self) -> Float64Array | None:
        table = self._support_cache.table
        return redundancy.build_confidence_table(table) if table.can_skip_comparison else None

    def _check_lower_bounds(self) -> None:
        """Set `over_limit_mask`. An itemset whose lower bound lacks a count is deferred to the next round."""
        max_rules = self._criteria.max_rules_per_itemset
        may_exceed = self._compute_upper_bounds(self.itemsets) > max(max_rules, _MIN_RULES_TO_BOUND)
        rows = np.flatnonzero(self._is_eligible & may_exceed)
        if len(rows):
            lower_bounds, lacks_count = compute_rule_lower_bounds(
                self._support_cache, sets.take_itemsets(self.itemsets, rows), self._criteria.constraints
            )
            self.over_limit_mask[rows] = lower_bounds > max_rules
            self._is_eligible[rows] = ~lacks_count

    def _compute_upper_bounds(self, itemsets: Itemsets) -> Float64Array:
        """Return the number of rules of each of `itemsets`, assuming that all are confident."""
        lengths = sets.get_lengths(itemsets.sets)
        bounds_by_length = np.zeros(lengths.max() + 1)
        for length in np.flatnonzero(np.bincount(lengths)).tolist():
            bounds_by_length[length] = count_subsets(length, self._criteria.constraints.max_consequent)
        return bounds_by_length[lengths]

    def _filter_rules(self, rules: RuleArray) -> RuleArray:
        criteria, support_cache = self._criteria, self._support_cache
        if criteria.template_masks.is_selective:
            is_match = template_matching.match_rules(criteria.template_masks, _trim_itemsets(rules))
            rules = take_rules(rules, is_match)
        if criteria.lift_bounds:
            lifts = measures.compute_measures(["lift"], self.build_contingency_tables(rules))["lift"]
            rules = take_rules(rules, (criteria.lift_bounds[0] <= lifts) & (lifts <= criteria.lift_bounds[1]))
        if criteria.log_p_bounds:
            log_p = compute_log_p_values(self.build_contingency_tables(rules))
            group_indices = self.group_indices[rules.itemset_indices]
            lower, upper = (bounds[group_indices] for bounds in criteria.log_p_bounds)
            rules = take_rules(rules, (lower < log_p) & (log_p <= upper))
        if criteria.interest:
            rules = take_rules(rules, ~mark_uninteresting(support_cache, rules, criteria.interest))
        if criteria.non_redundant:
            rules = take_rules(rules, ~redundancy.mark_redundant(support_cache, rules, self.over_limit_mask))
        return rules


def _trim_itemsets(rules: RuleArray) -> RuleArray:
    """Return `rules` without the itemsets before the first rule's and after the last rule's."""
    start, stop = rules.itemset_indices[0], rules.itemset_indices[-1] + 1
    itemsets = Itemsets(sets.slice_sets(rules.itemsets.sets, start, stop), rules.itemsets.counts[start:stop])
    return rules._replace(itemsets=itemsets, itemset_indices=rules.itemset_indices - start)
