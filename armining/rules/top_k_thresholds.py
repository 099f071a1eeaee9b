"""The minimum support count of the k most frequent rules in each group."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from armining.execution.tasks import TaskContext
from armining.kernels.rules.rule_generation import BATCH_RULES
from armining.kernels.structures.sets import Int64Array
from armining.rules.rule_filters import RuleCriteria, RuleSelector, ScoringShard
from armining.rules.scoring_pass import ScoringPass


class SupportHistogram(NamedTuple):
    """The number of rules for each group and support count, by group and then by descending count."""

    group_indices: Int64Array
    support_counts: Int64Array
    rule_counts: Int64Array


def compute_top_k_min_counts(scoring_pass: ScoringPass, criteria: RuleCriteria, k: int) -> Int64Array:
    """Return the support count of each group's `k`-th rule, or the minimum of `criteria` if it has fewer.

    An itemset with too many rules to examine is skipped. That lowers the threshold only if the itemset is
    among the top k, in which case rule generation raises `BudgetError`.
    """
    histograms = scoring_pass.map_shards(partial(_rank_shard_rules, criteria, k), prefetch=[SupportHistogram])
    min_counts = criteria.constraints.min_support_counts.copy()
    _merge_top_k(histograms.collect_records(), k, min_counts)
    histograms.release_records()
    return min_counts


def _rank_shard_rules(
    criteria: RuleCriteria, k: int, _: TaskContext, shard: ScoringShard
) -> Iterator[SupportHistogram]:
    """Yield the histogram of the top `k` rules of `shard`. Descending support order prunes the rest early."""
    statistics = shard.statistics.take_rows(np.argsort(-shard.statistics.itemsets.counts, kind="stable"))
    selector, itemsets = RuleSelector(criteria, shard._replace(statistics=statistics)), statistics.itemsets
    kth_counts = np.full(len(selector.min_support_counts), -1)
    histogram = _merge_top_k([], k, kth_counts)
    for rules in selector.iter_rule_batches(min(max(2 * k, 8 * len(kth_counts), 4096), BATCH_RULES)):
        rows, rule_counts = np.unique(rules.itemset_indices, return_counts=True)
        batch = SupportHistogram(
            selector.group_indices[rows].astype(np.int64), itemsets.counts[rows], rule_counts
        )
        histogram = _merge_top_k([histogram, batch], k, kth_counts)
        # Further ties with the k-th rule would not change its count.
        np.maximum(selector.min_support_counts, kth_counts + 1, out=selector.min_support_counts)
    yield histogram


def _merge_top_k(histograms: Iterable[SupportHistogram], k: int, kth_counts: Int64Array) -> SupportHistogram:
    """Merge `histograms`, truncate each group after its `k`-th rule, and store that count in `kth_counts`."""
    columns = np.concatenate([np.empty((3, 0), np.int64), *map(np.stack, histograms)], axis=1)
    groups, counts, rule_counts = columns[:, np.lexsort((-columns[1], columns[0]))]
    starts = np.flatnonzero(np.diff(groups, prepend=-1) | np.diff(counts, prepend=-1))
    groups, counts, rule_counts = groups[starts], counts[starts], np.add.reduceat(rule_counts, starts)
    prefix_sums = np.cumsum(rule_counts) - rule_counts
    ranks = prefix_sums - prefix_sums[np.searchsorted(groups, groups)]
    is_kept = ranks < k
    is_kth = is_kept & (ranks + rule_counts >= k)
    kth_counts[groups[is_kth]] = counts[is_kth]
    return SupportHistogram(groups[is_kept], counts[is_kept], rule_counts[is_kept])
