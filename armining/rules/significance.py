"""The significance level of each group, after a correction for multiple tests.

The Holm and Benjamini-Hochberg procedures rank the p-values of all rules of the mined itemsets, regardless of
other options. Each reduces to one level per group, a fixed point of this iteration: count the p-values at or
below the level, then take the level that this count allows. Holm uses the least fixed point, and
Benjamini-Hochberg the greatest. Levels and p-values are natural logarithms.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armining.execution.dataset import Dataset
from armining.execution.tasks import TaskContext
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.support_thresholds import UNREACHABLE_COUNT
from armining.kernels.rules.support_lookup import BOTH_SIDES
from armining.kernels.structures.sets import BoolMask, CodeArray, Float64Array, Int64Array
from armining.rules.rule_budget import RuleBudget
from armining.rules.rule_filters import RuleCriteria, RuleSelector, ScoringShard, compute_log_p_values
from armining.rules.scoring_pass import ScoringPass
from armining.rules.template_matching import TemplateMasks

if TYPE_CHECKING:
    from armining.options.declarations import Options

_LOG_TOLERANCE = 1e-11  # so that rounding drops no rule whose p-value equals its level
_MAX_FLOAT_TEST_COUNT = 10**300


class PValueHistogram(NamedTuple):
    """The number of rules for each group and p-value."""

    group_indices: CodeArray
    log_p: Float64Array
    rule_counts: Int64Array


class _RuleDetected(NamedTuple):
    """Task metric: the shard has a rule that meets the criteria, or too many rules to examine."""


class _SkippedGroups(NamedTuple):
    """Task metric: the groups that have too many rules to rank."""

    group_indices: Int64Array


@lru_cache(maxsize=4096)
def count_possible_rules(item_count: int, max_length: int) -> int:
    """Return the number of rules over `item_count` items that have at most `max_length` items.

    >>> count_possible_rules(3, 2), count_possible_rules(3, 3)
    (6, 12)
    """
    if max_length >= item_count:
        return int(3**item_count - 2 ** (item_count + 1) + 1)
    rule_count, itemset_count = 0, item_count
    for length in range(2, max_length + 1):
        itemset_count = itemset_count * (item_count - length + 1) // length
        rule_count += (itemset_count << length) - 2 * itemset_count
    return rule_count


def count_tests_per_group(mined: MinedItemsets, options: Options) -> list[int]:
    """Return the number of tests in each group: the possible rules with at least one frequent item.

    With `item_supports`, an item below its own minimum can be in a rule with an item whose minimum is lower.
    """
    vocabulary, group_count = mined.vocabulary, len(mined.vocabulary.groups)
    is_infrequent = vocabulary.counts < vocabulary.min_counts
    item_counts = np.bincount(vocabulary.group_indices, minlength=group_count).tolist()
    infrequent_counts = np.bincount(vocabulary.group_indices[is_infrequent], minlength=group_count).tolist()
    max_lengths = [options.max_length] * group_count if options.max_length else mined.max_lengths.tolist()
    return [
        count_possible_rules(item_count, max_length) - count_possible_rules(infrequent_count, max_length)
        for item_count, infrequent_count, max_length in zip(
            item_counts, infrequent_counts, max_lengths, strict=True
        )
    ]


def apply_significance_levels(
    scoring_pass: ScoringPass,
    mined: MinedItemsets,
    options: Options,
    criteria: RuleCriteria,
    budget: RuleBudget,
    test_counts: list[int],
) -> RuleCriteria:
    """Return `criteria` with each group's level, and without the groups that have too many rules to rank."""
    assert options.significance is not None
    log_alpha = math.log(options.significance) + _LOG_TOLERANCE
    lower_bounds = np.full(len(test_counts), -np.inf)
    if options.correction == "none" or (options.correction == "bh" and options.significance == 1):
        return replace(criteria, log_p_bounds=(lower_bounds, np.full(len(test_counts), log_alpha)))

    compute_levels = _create_level_function(log_alpha, options.correction, test_counts)
    min_levels = compute_levels(np.zeros(len(test_counts)))  # Bonferroni
    max_rule_counts = mined.itemset_counts.astype(np.float64) * np.exp2(np.minimum(mined.max_lengths, 900))
    max_levels = compute_levels(max_rule_counts)
    # Ranking is needed only if some rule's p-value lies between the extreme levels.
    undecided = replace(criteria, log_p_bounds=(min_levels, max_levels))
    if options.correction == "bonferroni" or not _has_any_rule(scoring_pass, undecided):
        return replace(criteria, log_p_bounds=(lower_bounds, min_levels))
    initial_levels = min_levels if options.correction == "holm" else max_levels
    levels, skipped_mask = _rank_all_rules(
        scoring_pass, _remove_filters(criteria), budget, max_levels, initial_levels, compute_levels
    )
    min_counts = np.where(skipped_mask, UNREACHABLE_COUNT, criteria.constraints.min_support_counts)
    return replace(criteria.replace_min_counts(min_counts), log_p_bounds=(lower_bounds, levels))


def compute_corrected_level(
    histograms: Dataset[PValueHistogram], significance: float, correction: str, test_count: int
) -> float:
    """Return the log level for `test_count` tests of one group. Those not in `histograms` have p = 1."""
    log_alpha = math.log(significance) + _LOG_TOLERANCE
    if correction == "none" or (correction == "bh" and significance == 1):
        return log_alpha
    compute_levels = _create_level_function(log_alpha, correction, [test_count])
    levels = compute_levels(np.full(1, np.inf if correction == "bh" else 0.0))
    if correction != "bonferroni":
        levels = _find_fixed_point(histograms, levels, compute_levels)
    return float(levels[0])


def _create_level_function(
    log_alpha: float, correction: str, test_counts: list[int]
) -> Callable[[Float64Array], Float64Array]:
    """Return the function from each group's number of rejected tests to the level that it allows."""
    min_levels = log_alpha - np.array([math.log(max(count, 1)) for count in test_counts])
    totals = np.array([min(max(count, 1), _MAX_FLOAT_TEST_COUNT) for count in test_counts], np.float64)

    def compute_levels(rejection_counts: Float64Array) -> Float64Array:
        if correction == "holm":
            factors = totals / np.maximum(totals - rejection_counts, 1)
        else:
            factors = np.clip(rejection_counts, 1, totals)
        levels: Float64Array = min_levels + np.log(factors)
        return levels

    return compute_levels


def _has_any_rule(scoring_pass: ScoringPass, criteria: RuleCriteria) -> bool:
    output = scoring_pass.map_shards(partial(_detect_rule, criteria))
    output.release_records()
    return bool(output.get_metrics(_RuleDetected))


def _detect_rule(criteria: RuleCriteria, task: TaskContext, shard: ScoringShard) -> Iterable[None]:
    selector = RuleSelector(criteria, shard)
    if selector.find_groups_over_limit().any() or any(
        len(rules.itemset_indices) or selector.find_groups_over_limit().any()
        for rules in selector.iter_rule_batches()
    ):
        task.report_metric(_RuleDetected())
    return ()


def _remove_filters(criteria: RuleCriteria) -> RuleCriteria:
    """Return criteria that every rule of the mined itemsets meets."""
    sides = np.full_like(criteria.constraints.allowed_sides, BOTH_SIDES)
    constraints = criteria.constraints._replace(
        min_confidence=0.0, max_consequent=len(sides), allowed_sides=sides
    )
    return RuleCriteria(
        constraints, criteria.basket_counts, TemplateMasks([], []), criteria.max_rules_per_itemset
    )


def _rank_all_rules(
    scoring_pass: ScoringPass,
    criteria: RuleCriteria,
    budget: RuleBudget,
    max_levels: Float64Array,
    levels: Float64Array,
    compute_levels: Callable[[Float64Array], Float64Array],
) -> tuple[Float64Array, BoolMask]:
    """Iterate `compute_levels` from `levels`. Return the fixed point, and the groups that exceed `budget`."""
    cached = scoring_pass.map_shards(
        partial(_build_histograms, criteria, budget, max_levels), prefetch=[PValueHistogram]
    )
    skipped_mask = np.zeros(len(levels), bool)
    for metric in cached.get_metrics(_SkippedGroups):
        skipped_mask[metric.group_indices] = True
    levels = _find_fixed_point(cached.localize_if_small(), levels, compute_levels)
    cached.release_records()
    return levels, skipped_mask


def _find_fixed_point(
    histograms: Dataset[PValueHistogram],
    levels: Float64Array,
    compute_levels: Callable[[Float64Array], Float64Array],
) -> Float64Array:
    """Iterate `compute_levels` from `levels`, on the number of p-values of `histograms` that they reject."""
    while True:
        rejection_counts = np.zeros(len(levels))
        partial_counts = histograms.map_partitions(partial(_count_rejections, levels))
        for group_indices, counts in partial_counts.collect_records():
            rejection_counts[group_indices] += counts
        previous_levels, levels = levels, compute_levels(rejection_counts)
        if np.array_equal(levels, previous_levels):
            return levels


def _build_histograms(
    criteria: RuleCriteria,
    budget: RuleBudget,
    max_levels: Float64Array,
    task: TaskContext,
    shard: ScoringShard,
) -> Iterator[PValueHistogram]:
    """Yield histograms of the p-values in `shard` that are at most `max_levels`."""
    selector, group_count = RuleSelector(criteria, shard), len(max_levels)
    for rules in selector.iter_rule_batches():
        selector.enforce_budget(budget, np.zeros(group_count, np.int64))
        group_indices = selector.group_indices[rules.itemset_indices]
        log_p = compute_log_p_values(selector.build_contingency_tables(rules))
        is_relevant = log_p <= max_levels[group_indices]
        log_p, inverse = np.unique(log_p[is_relevant], return_inverse=True)
        keys, rule_counts = np.unique(inverse * group_count + group_indices[is_relevant], return_counts=True)
        yield PValueHistogram((keys % group_count).astype(np.int32), log_p[keys // group_count], rule_counts)
    task.report_metric(_SkippedGroups(np.flatnonzero(selector.min_support_counts == UNREACHABLE_COUNT)))


def _count_rejections(
    levels: Float64Array, _: TaskContext, histograms: Iterator[PValueHistogram]
) -> Iterator[tuple[Int64Array, Float64Array]]:
    """Yield the indices of the groups with p-values at or below `levels`, and their p-value counts."""
    counts = np.zeros(len(levels))
    for histogram in histograms:
        is_rejected = histogram.log_p <= levels[histogram.group_indices]
        counts += np.bincount(histogram.group_indices, histogram.rule_counts * is_rejected, len(levels))
    yield np.flatnonzero(counts), counts[counts > 0]
