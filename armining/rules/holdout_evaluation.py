"""Counts and measures of a model's rules on other baskets."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining import limits, measures
from armining.execution.batching import group_by_weight
from armining.execution.dataset import CachedDataset
from armining.execution.tables import CachedTable
from armining.itemsets.itemset_statistics import ItemsetStatistics
from armining.itemsets.support_counting import count_supports
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import Float64Array, Int64Array, Itemsets, SetArray
from armining.measures.contingency import ContingencyTables
from armining.options.declarations import Options
from armining.rules.application import RuleSet, encode_rule_sides
from armining.rules.result_tables import COUNT_COLUMNS
from armining.rules.rule_thresholds import RuleThresholds
from armining.rules.statistic_columns import StatisticColumns, compute_rule_columns, find_item_positions
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset
from armining.transactions.vocabulary import Vocabulary
lazy from armining.itemsets.statistics_counting import count_statistics

MEETS_THRESHOLDS_COLUMN = "meets_thresholds"


class _CountedRules(NamedTuple):
    rules: pa.RecordBatch
    statistics: ItemsetStatistics  # the itemset of each rule
    consequents: SetArray
    counts: Int64Array  # one row for each of `COUNT_COLUMNS`


@dataclass(frozen=True)
class _HoldoutScorer:
    """Computes the columns that `evaluate` adds from the counts on the holdout baskets."""

    measure_names: list[str]
    basket_counts: Int64Array  # for each code, the holdout baskets of its group
    min_supports: Float64Array  # for each code
    thresholds: RuleThresholds
    min_customers: int | None
    statistic_columns: StatisticColumns

    @property
    def fields(self) -> list[pa.Field]:
        count_fields = [pa.field(f"holdout_{name}", pa.int64()) for name in ("baskets", *COUNT_COLUMNS)]
        measure_fields = [pa.field(f"holdout_{name}", pa.float64()) for name in self.measure_names]
        statistic_types = self.statistic_columns.rule_types
        statistic_fields = [pa.field(f"holdout_{name}", statistic_types[name]) for name in statistic_types]
        return [
            *count_fields,
            *measure_fields,
            *statistic_fields,
            pa.field(MEETS_THRESHOLDS_COLUMN, pa.bool_()),
        ]

    def score_rules(self, counted: _CountedRules) -> list[pa.RecordBatch]:
        support_counts, antecedent_counts, consequent_counts = counted.counts
        offsets, codes = itemsets = counted.statistics.itemsets.sets
        basket_counts = self.basket_counts[sets.get_first_items(itemsets)]
        tables = ContingencyTables(support_counts, antecedent_counts, consequent_counts, basket_counts)
        values = measures.compute_measures(self.measure_names, tables)
        meets_thresholds = (
            (support_counts > 0)
            & (values["support"] >= np.minimum.reduceat(self.min_supports[codes], offsets[:-1]))
            & self.thresholds.match_rules(values["confidence"], values["lift"])
        )
        if self.min_customers is not None and counted.statistics.customer_counts is not None:
            meets_thresholds &= counted.statistics.customer_counts >= self.min_customers
        positions = find_item_positions(counted.consequents, itemsets)
        statistics = compute_rule_columns(
            counted.statistics, np.arange(len(counted.rules)), positions, values["lift"]
        )
        columns = [basket_counts, *counted.counts, *values.values(), *statistics, meets_thresholds]
        new_columns = [pa.array(column, from_pandas=True) for column in columns]  # NaN becomes null
        names = [*counted.rules.schema.names, *(field.name for field in self.fields)]
        return [pa.RecordBatch.from_arrays([*counted.rules.columns, *new_columns], names)]


def compute_holdout_measures(
    rule_set: RuleSet, model_options: Options, dataset: TransactionDataset
) -> CachedTable:
    """Return the rules with their measures on `dataset`. The active scope owns the table.

    The rules pass through the driver in groups of bounded size, and one job counts each group.
    """
    engine = dataset.cached.engine
    parts: list[CachedDataset[_CountedRules]] = []
    batches = filter(len, rule_set.rules.iter_batches())
    for group in group_by_weight(batches, lambda batch: batch.nbytes, limits.MAX_DRIVER_BYTES):
        part = engine.distribute_records(_count_rules(dataset, rule_set.vocabulary, group))
        parts.append(part if part.size_bytes < limits.MAX_DRIVER_BYTES // 4 else part.cache_records())
    records = reduce(lambda first, second: first.union_with(second), parts or [engine.distribute_records([])])
    scorer = _create_scorer(rule_set, model_options, dataset)
    return CachedTable(records, scorer.score_rules, pa.schema([*rule_set.rules.schema, *scorer.fields]))


def _compute_min_supports(rule_set: RuleSet, model_options: Options) -> Float64Array:
    """Return each code's minimum support, not rounded to a count of the model's baskets."""
    vocabulary, item_supports = rule_set.vocabulary, rule_set.encoding.item_supports
    basket_counts = vocabulary.basket_counts[vocabulary.group_indices]
    min_supports: Float64Array = np.maximum(
        model_options.effective_min_support, (model_options.min_count or 0) / basket_counts
    )
    if model_options.support_ratio is not None:
        ratio_supports = model_options.support_ratio * vocabulary.counts / basket_counts
        # The product can round up past the support of a count that meets the ratio exactly.
        return np.maximum(min_supports, np.minimum(ratio_supports, vocabulary.min_counts / basket_counts))
    if item_supports is not None:
        return np.where(np.isnan(item_supports), min_supports, item_supports)
    if model_options.item_supports is not None:  # a saved model that records only the minimum counts
        return vocabulary.min_counts / basket_counts
    return min_supports


def _create_scorer(rule_set: RuleSet, model_options: Options, dataset: TransactionDataset) -> _HoldoutScorer:
    vocabulary = rule_set.vocabulary
    groups, group_sizes = dataset.group_basket_counts
    group_indices = arrays.find_indices(groups, vocabulary.groups)
    is_in_model = group_indices >= 0
    basket_counts = np.bincount(group_indices[is_in_model], group_sizes[is_in_model], len(vocabulary.groups))
    return _HoldoutScorer(
        [name for name in measures.resolve_measure_names(model_options.measures) if name != "improvement"],
        basket_counts.astype(np.int64)[vocabulary.group_indices],
        _compute_min_supports(rule_set, model_options),
        RuleThresholds.from_options(model_options),
        model_options.min_customers,
        StatisticColumns(dataset.source.value_expr is not None, dataset.source.customer_col is not None),
    )


def _count_rules(
    dataset: TransactionDataset, vocabulary: Vocabulary, batches: list[pa.RecordBatch]
) -> list[_CountedRules]:
    """Count each distinct itemset, antecedent and consequent of `batches` once."""
    sides = zip(*(encode_rule_sides(vocabulary, rules) for rules in batches), strict=True)
    antecedents, consequents = map(sets.concatenate_sets, sides)
    itemsets = _union_pairwise(antecedents, consequents, len(vocabulary))
    candidates = sets.concatenate_sets([itemsets, antecedents, consequents])
    first_indices, inverse_indices = hashing.find_distinct_sets(candidates)
    distinct_counts = count_supports(dataset, vocabulary, sets.take_sets(candidates, first_indices))
    counts = distinct_counts[inverse_indices].reshape(len(COUNT_COLUMNS), -1)
    statistics = ItemsetStatistics(Itemsets(itemsets, counts[0]))
    if dataset.source.value_expr is not None or dataset.source.customer_col is not None:
        first_indices, inverse_indices = hashing.find_distinct_sets(itemsets)
        distinct = sets.take_itemsets(statistics.itemsets, first_indices)
        statistics = count_statistics(dataset, vocabulary, distinct).take_rows(inverse_indices)
    offsets = np.cumsum([0, *map(len, batches)])
    return [
        _CountedRules(
            rules,
            statistics.take_rows(np.arange(start, stop)),
            sets.slice_sets(consequents, start, stop),
            counts[:, start:stop],
        )
        for rules, (start, stop) in zip(batches, pairwise(offsets), strict=True)
    ]


def _union_pairwise(first: SetArray, second: SetArray, code_count: int) -> SetArray:
    """Return the sorted union of each set of `first` with the set of `second` at the same index."""
    interleaving = np.arange(2 * sets.get_set_count(first)).reshape(2, -1).T.ravel()
    pairs = sets.take_sets(sets.concatenate_sets([first, second]), interleaving)
    unions = SetArray(pairs.offsets[::2].copy(), pairs.items)
    return sets.recode_items(unions, np.arange(code_count, dtype=np.int32))
