"""Rule generation and selection: from mined itemsets to the tables of a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from armining import measures
from armining.execution.dataset import CachedDataset
from armining.execution.tables import CachedTable
from armining.execution.tasks import TaskContext
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.search_spec import split_itemsets
from armining.itemsets.support_thresholds import UNREACHABLE_COUNT
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, Int64Array, Itemsets
from armining.rules.closure_counting import create_closure_counter
from armining.rules.result_tables import (
    PackedRules,
    ResultTableBuilder,
    UnreportedItemsets,
    pack_rules,
    validate_group_col,
)
from armining.rules.rule_budget import RuleBudget
from armining.rules.rule_filters import RuleCriteria, RuleSelector, ScoringShard, has_rule_filters
from armining.rules.scoring_pass import ScoringPass
from armining.rules.significance import apply_significance_levels, count_tests_per_group
from armining.rules.statistic_columns import StatisticColumns
from armining.rules.top_k_thresholds import compute_top_k_min_counts

if TYPE_CHECKING:
    from armining.options.declarations import Options
    from armining.transactions.item_encoding import ItemEncoding


@dataclass(frozen=True)
class ScoredRules:
    rules: CachedTable
    itemsets: CachedTable  # the reported itemsets
    counts: CachedTable  # all other itemsets whose support count is cached
    # Per group:
    rule_counts: Int64Array
    itemset_counts: Int64Array
    skipped_mask: BoolMask  # whether it exceeds `max_rules`, and so has no row in any table

    test_count: int | None  # summed over the groups, if `significance` is set
    auxiliary_counts: CachedDataset[Itemsets] | None  # the itemsets that were counted only for the rules
    itemset_statistics: CachedTable | None = None  # of all mined itemsets, for rescoring a saved model


class _ShardStatistics(NamedTuple):
    """Task metric: one value for each group that has a rule in the shard, or exceeds the budget."""

    group_indices: Int64Array
    rule_counts: Int64Array
    itemset_counts: Int64Array  # of itemsets with a rule
    is_over_budget: BoolMask


class _GeneratedRules(NamedTuple):
    """The cached records of all shards, and their per-group totals."""

    records: CachedDataset[PackedRules | ItemsetStatistics | UnreportedItemsets]
    rule_counts: Int64Array
    itemset_counts: Int64Array
    skipped_mask: BoolMask


def score_rules(mined: MinedItemsets, encoding: ItemEncoding, options: Options) -> ScoredRules:
    """Generate, filter and cache the rules of `mined`. Their measures are computed when they are read."""
    vocabulary, measure_names = mined.vocabulary, measures.resolve_measure_names(options.measures)
    validate_group_col(vocabulary.group_col, options.measures)
    with mined.itemsets.engine.track_stage("score rules"):
        has_tests = options.rules and options.significance is not None
        test_counts = count_tests_per_group(mined, options) if has_tests else None
        mined = replace(
            mined, support_counter=mined.support_counter or create_closure_counter(mined, options)
        )
        scoring_pass = ScoringPass(mined)
        generated = _generate_rules(scoring_pass, mined, encoding, options, test_counts)

    records, skipped_mask = generated.records, generated.skipped_mask
    reported: CachedDataset[Any] = mined.itemsets if mined.statistics is None else mined.statistics
    itemset_counts = mined.itemset_counts
    if options.selects_itemsets:
        reported, itemset_counts = records.select_types(ItemsetStatistics), generated.itemset_counts
    unreported, auxiliary_counts = records.select_types(UnreportedItemsets), scoring_pass.auxiliary_counts
    # A restricted search may miss the longest frequent itemset. No rule then depends on the test count.
    is_unrestricted = (mined.root_mask & mined.searched_mask).all() and not options.top_k
    statistic_columns = StatisticColumns(options.value_expr is not None, options.customer_col is not None)
    builder = ResultTableBuilder(vocabulary, measure_names, skipped_mask, statistic_columns)
    return ScoredRules(
        rules=builder.build_rule_table(records.select_types(PackedRules)),
        itemsets=builder.build_itemset_table(reported),
        counts=builder.build_count_table(
            unreported if auxiliary_counts is None else unreported.union_with(auxiliary_counts)
        ),
        rule_counts=np.where(skipped_mask, 0, generated.rule_counts),
        itemset_counts=np.where(skipped_mask, 0, itemset_counts),
        skipped_mask=skipped_mask,
        test_count=sum(test_counts)
        if test_counts is not None and (options.max_length or is_unrestricted)
        else None,
        auxiliary_counts=auxiliary_counts,
        itemset_statistics=None
        if mined.statistics is None
        else builder.build_statistics_table(mined.statistics),
    )


def _generate_rules(
    scoring_pass: ScoringPass,
    mined: MinedItemsets,
    encoding: ItemEncoding,
    options: Options,
    test_counts: list[int] | None,
) -> _GeneratedRules:
    """Compute the significance levels and top-k thresholds, then cache the rules that meet all criteria."""
    vocabulary = mined.vocabulary
    rule_counts, itemset_counts = np.zeros((2, len(vocabulary.groups)), np.int64)
    is_over_budget = np.zeros(len(vocabulary.groups), bool)
    if not (options.rules and mined.itemset_counts.any()):
        return _GeneratedRules(mined.itemsets.select_types(), rule_counts, itemset_counts, is_over_budget)

    criteria = RuleCriteria.from_options(options, vocabulary, encoding)
    budget = RuleBudget(
        options.max_rules,
        has_rule_filters(options),
        options.skips_groups,
        vocabulary.group_col,
        vocabulary.groups,
    )
    if test_counts is not None:
        criteria = apply_significance_levels(scoring_pass, mined, options, criteria, budget, test_counts)
    if options.top_k:
        criteria = criteria.replace_min_counts(
            compute_top_k_min_counts(scoring_pass, criteria, options.top_k)
        )
    needs_improvement = "improvement" in measures.resolve_measure_names(options.measures)
    records = scoring_pass.map_shards(
        partial(_generate_shard_rules, criteria, budget, needs_improvement, options.selects_itemsets)
    )
    scoring_pass.release_cache()
    for statistics in records.get_metrics(_ShardStatistics):
        rule_counts[statistics.group_indices] += statistics.rule_counts
        itemset_counts[statistics.group_indices] += statistics.itemset_counts
        is_over_budget[statistics.group_indices] |= statistics.is_over_budget
    skipped_mask = budget.enforce_limit(rule_counts, is_over_budget)
    return _GeneratedRules(records, rule_counts, itemset_counts, skipped_mask)


def _generate_shard_rules(
    criteria: RuleCriteria,
    budget: RuleBudget,
    needs_improvement: bool,
    selects_itemsets: bool,
    task: TaskContext,
    shard: ScoringShard,
) -> Iterator[PackedRules | ItemsetStatistics | UnreportedItemsets]:
    """Yield the rules of `shard`; if `selects_itemsets`, also its itemsets with and without a rule."""
    selector = RuleSelector(criteria, shard)
    group_count = len(selector.min_support_counts)
    rule_counts, has_rule = np.zeros(group_count, np.int64), np.zeros(len(selector.group_indices), bool)
    selector.enforce_budget(budget, rule_counts if budget.has_filters else selector.rule_count_lower_bounds)
    for rules in selector.iter_rule_batches():
        subrule_confidences = selector.compute_max_subrule_confidences(rules) if needs_improvement else None
        rule_counts += np.bincount(selector.group_indices[rules.itemset_indices], minlength=group_count)
        selector.enforce_budget(budget, rule_counts)
        has_rule[rules.itemset_indices] = True
        if len(rules.itemset_indices) and not shard.support_cache.has_misses:
            yield pack_rules(rules, shard.statistics, subrule_confidences)
    if selects_itemsets:
        yield from shard.statistics.take_rows(has_rule).split_batches()
        yield from map(UnreportedItemsets, split_itemsets(sets.take_itemsets(selector.itemsets, ~has_rule)))
    is_over_budget = selector.min_support_counts == UNREACHABLE_COUNT
    itemset_counts = np.bincount(selector.group_indices[has_rule], minlength=group_count)
    observed = np.flatnonzero(rule_counts | is_over_budget)
    task.report_metric(
        _ShardStatistics(observed, rule_counts[observed], itemset_counts[observed], is_over_budget[observed])
    )
