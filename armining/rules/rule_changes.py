"""The table `changes`: each rule of two inputs, with its measures in both, its p-values and its status."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining import measures
from armining.errors import OptionError
from armining.execution.dataset import CachedDataset
from armining.execution.serialization import narrow_integers
from armining.execution.tables import CachedTable
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Float64Array, Int64Array, SetArray
from armining.measures.contingency import ContingencyTables
from armining.options.comparison_options import ComparisonOptions
from armining.options.rule_options import CHANGE_STATUSES
from armining.rules.change_tests import compute_change_log_p, count_change_tests
from armining.rules.result_tables import COUNT_COLUMNS
from armining.rules.rule_columns import INPUT_ROLES
from armining.rules.rule_thresholds import RuleThresholds
from armining.rules.rule_union import (
    MinedInput,
    RuleUnion,
    SharedVocabulary,
    count_missing_sets,
    count_statistic_columns,
    merge_rules,
    merge_vocabularies,
)
from armining.rules.significance import PValueHistogram, compute_corrected_level
from armining.rules.statistic_columns import StatisticColumns
from armining.transactions.vocabulary import Vocabulary, decode_indices, decode_sets

_BATCH_RULES = 1 << 16
_NEW, _GONE, _STRONGER, _WEAKER, _STABLE = range(len(CHANGE_STATUSES))
_TEST_COLUMNS = ("support_p_value", "confidence_p_value", "change_size")


class RuleChanges(NamedTuple):
    table: CachedTable
    status_counts: dict[str, int]
    test_count: int
    log_level: float  # a test is significant if the logarithm of its p-value is at most this
    unshared_group_count: int  # of the groups that only one input has


class _ComparedRules(NamedTuple):
    """A batch of rules. In an axis of length 2, the baseline precedes the current input."""

    antecedents: SetArray
    consequents: SetArray
    counts: NDArray[np.integer]  # shape (2, 3, rules), in the order of `COUNT_COLUMNS`
    basket_counts: NDArray[np.integer]  # shape (2, rules)
    meets_thresholds: BoolMask  # shape (2, rules)
    statistic_columns: list[list[NDArray[Any]]]  # for each input
    log_p: Float64Array = np.empty((2, 0))  # the support test, and the confidence test or NaN


def compare_rules(inputs: Sequence[MinedInput], options: ComparisonOptions) -> RuleChanges:
    """Count and test the rules of both `inputs`. The active scope owns the table.

    The rules pass through the driver in shards of bounded size, and one job for each input counts a shard.
    """
    engine = inputs[0].dataset.cached.engine
    shared = merge_vocabularies([mined_input.mined.vocabulary for mined_input in inputs])
    shards, length_histograms = merge_rules(inputs, shared)
    parts: list[CachedDataset[_ComparedRules]] = []
    for union in shards:
        batches = list(_count_union(union, inputs, shared, options))
        # The first shard, usually the only one, stays on a Spark driver, which saves several jobs.
        if engine.name == "spark" and not parts:
            parts.append(engine.distribute_records(list(map(_add_p_values, batches))))
            continue
        untested = engine.distribute_records(batches)
        parts.append(untested.map_records(_add_p_values).cache_records())
        untested.release_records()
    records = reduce(lambda first, second: first.union_with(second), parts or [engine.distribute_records([])])

    test_count = count_change_tests(length_histograms, inputs, shared, options.max_consequent)
    batches_in_tasks = records.localize_if_small()
    log_level = compute_corrected_level(
        batches_in_tasks.map_records(_list_p_values), options.significance, options.correction, test_count
    )
    batch_counts = batches_in_tasks.map_records(partial(_count_statuses, log_level)).collect_records()
    status_counts = sum(batch_counts, np.zeros(len(CHANGE_STATUSES), np.int64))
    decoder = _ChangeDecoder(
        shared.vocabulary, log_level, _list_measures(options), _list_input_columns(options)
    )
    return RuleChanges(
        CachedTable(records, decoder.decode_rules, decoder.build_schema()),
        dict(zip(CHANGE_STATUSES, status_counts.tolist(), strict=True)),
        test_count,
        log_level,
        int((shared.basket_counts == 0).any(axis=0).sum()),
    )


def validate_change_group_col(options: ComparisonOptions) -> None:
    """Raise OptionError if `options.group_col` is also the name of a column of `changes`."""
    reserved_names = {"status", *_TEST_COLUMNS, *_list_input_columns(options)}
    if options.group_col is not None and options.group_col.casefold() in reserved_names:
        raise OptionError(
            f"group_col={options.group_col!r} is also a column of the output: rename it in the input."
        )


def _list_measures(options: ComparisonOptions) -> list[str]:
    """Return the measures of each input. `improvement` would need the counts of rules that neither has."""
    names = measures.resolve_measure_names(options.measures) if options.measures else []
    return [
        name for name in dict.fromkeys(["support", "confidence", "lift", *names]) if name != "improvement"
    ]


def _list_input_columns(options: ComparisonOptions) -> dict[str, pa.DataType]:
    """Return the columns that describe one input. Each baseline column precedes its current one."""
    statistics = StatisticColumns(options.value_expr is not None, options.customer_col is not None)
    types = dict.fromkeys(("baskets", *COUNT_COLUMNS), pa.int64())
    types |= dict.fromkeys(_list_measures(options), pa.float64()) | statistics.rule_types
    return {f"{role}_{name}": data_type for name, data_type in types.items() for role in INPUT_ROLES}


def _count_union(
    union: RuleUnion, inputs: Sequence[MinedInput], shared: SharedVocabulary, options: ComparisonOptions
) -> Iterator[_ComparedRules]:
    """Count `union` in both `inputs`, and yield it in batches, without p-values."""
    meets_thresholds, union = union.is_mined, count_missing_sets(union, inputs, shared)
    statistic_columns = [
        count_statistic_columns(union, input_index, mined_input.dataset, shared)
        for input_index, mined_input in enumerate(inputs)
    ]
    group_indices = shared.vocabulary.get_itemset_groups(union.itemsets)[union.itemset_indices]
    counts, basket_counts = union.counts, shared.basket_counts.take(group_indices, axis=1)
    for input_index, mined_input in enumerate(inputs):
        if (min_counts := _find_recheck_min_counts(input_index, mined_input, shared, options)) is not None:
            set_min_counts = np.minimum.reduceat(
                min_counts[union.itemsets.items], union.itemsets.offsets[:-1]
            )
            tables = _build_tables(counts[input_index], basket_counts[input_index])
            meets_thresholds[input_index] |= (
                tables.n_ac >= set_min_counts[union.itemset_indices]
            ) & _meets_rule_thresholds(tables, options)
    for start in range(0, len(group_indices), _BATCH_RULES):
        rows = slice(start, start + _BATCH_RULES)
        yield _ComparedRules(
            sets.slice_sets(union.antecedents, rows.start, rows.stop),
            sets.slice_sets(union.consequents, rows.start, rows.stop),
            narrow_integers(counts[..., rows]),
            narrow_integers(basket_counts[:, rows]),
            meets_thresholds[:, rows].copy(),
            [[column[rows] for column in columns] for columns in statistic_columns],
        )


def _find_recheck_min_counts(
    input_index: int, mined_input: MinedInput, shared: SharedVocabulary, options: ComparisonOptions
) -> Float64Array | None:
    """Return each shared code's minimum count, if a rule can meet the thresholds without being mined.

    That is so if it is redundant, if its itemset is not closed or maximal, or if its group was skipped.
    The options that counts alone cannot decide leave the decision to the mining run.
    """
    omits_rules = options.non_redundant or options.itemsets != "all" or mined_input.unmined_mask.any()
    needs_run = (options.top_k, options.min_interest, options.min_value, options.min_customers)
    if not omits_rules or any(value is not None for value in needs_run):
        return None
    group_min_counts = np.full(len(shared.vocabulary.groups), np.inf)
    group_min_counts[shared.group_indices[input_index]] = mined_input.min_counts
    min_counts = group_min_counts[shared.vocabulary.group_indices]
    min_counts[shared.codes[input_index]] = mined_input.mined.vocabulary.min_counts
    return min_counts


def _meets_rule_thresholds(tables: ContingencyTables, options: ComparisonOptions) -> BoolMask:
    values = measures.compute_measures(["confidence", "lift"], tables)
    return RuleThresholds.from_options(options).match_rules(values["confidence"], values["lift"])


def _build_tables(counts: Int64Array, basket_counts: Int64Array) -> ContingencyTables:
    return ContingencyTables(counts[0], counts[1], counts[2], basket_counts)


def _add_p_values(rules: _ComparedRules) -> _ComparedRules:
    support_counts, antecedent_counts = rules.counts[:, 0], rules.counts[:, 1]
    confidence_log_p = compute_change_log_p(support_counts, antecedent_counts)
    confidence_log_p[(antecedent_counts == 0).any(axis=0)] = np.nan
    support_log_p = compute_change_log_p(support_counts, rules.basket_counts)
    return rules._replace(log_p=np.stack([support_log_p, confidence_log_p]))


def _list_p_values(rules: _ComparedRules) -> PValueHistogram:
    """Return the p-values of `rules` as one family, whatever their groups."""
    log_p = rules.log_p.ravel()
    return PValueHistogram(np.zeros(len(log_p), np.int32), log_p, np.ones(len(log_p), np.int64))


def _classify_rules(log_level: float, rules: _ComparedRules) -> tuple[CodeArray, Float64Array]:
    """Return each rule's index into `CHANGE_STATUSES`, and its `change_size`."""
    in_baseline, in_current = rules.meets_thresholds
    is_decisive = rules.log_p <= log_level
    is_decisive[0] &= in_baseline != in_current
    support_counts = rules.counts[:, 0].astype(np.float64)
    totals = np.stack([rules.basket_counts, rules.counts[:, 1]], axis=1)  # by input, then by test
    differences = support_counts[1] - support_counts[0] * totals[1] / np.maximum(totals[0], 1)
    statuses = np.select(
        [~is_decisive.any(axis=0), ~in_baseline, ~in_current, differences[1] > 0],
        [_STABLE, _NEW, _GONE, _STRONGER],
        _WEAKER,
    )
    return statuses.astype(np.int32), (np.abs(differences) * is_decisive).max(axis=0)


def _count_statuses(log_level: float, rules: _ComparedRules) -> Int64Array:
    return np.bincount(_classify_rules(log_level, rules)[0], minlength=len(CHANGE_STATUSES))


@dataclass(frozen=True)
class _ChangeDecoder:
    """Converts `_ComparedRules` to the rows of `changes`."""

    vocabulary: Vocabulary
    log_level: float
    measure_names: list[str]
    input_columns: dict[str, pa.DataType]

    def build_schema(self) -> pa.Schema:
        vocabulary = self.vocabulary
        columns = {} if vocabulary.group_col is None else {vocabulary.group_col: vocabulary.groups.type}
        columns |= dict.fromkeys(("antecedent", "consequent"), pa.list_(vocabulary.items.type))
        columns |= {"status": pa.string()} | dict.fromkeys(_TEST_COLUMNS, pa.float64()) | self.input_columns
        if vocabulary.labels is not None:
            columns |= dict.fromkeys(("antecedent_labels", "consequent_labels"), pa.list_(pa.string()))
        return pa.schema(columns)

    def decode_rules(self, rules: _ComparedRules) -> list[pa.RecordBatch]:
        vocabulary = self.vocabulary
        statuses, change_sizes = _classify_rules(self.log_level, rules)
        columns_by_input = [
            [
                basket_counts,
                *counts,
                *measures.compute_measures(self.measure_names, _build_tables(counts, basket_counts)).values(),
                *statistic_columns,
            ]
            for counts, basket_counts, statistic_columns in zip(
                rules.counts.astype(np.int64),
                rules.basket_counts.astype(np.int64),
                rules.statistic_columns,
                strict=True,
            )
        ]
        numbers = [
            *np.exp(rules.log_p),
            change_sizes,
            *(*pair for pair in zip(*columns_by_input, strict=True)),
        ]
        sides = [
            SetArray(side.offsets, vocabulary.item_indices[side.items])
            for side in (rules.antecedents, rules.consequents)
        ]
        group_indices = vocabulary.get_itemset_groups(rules.antecedents)
        columns = [
            *([decode_indices(group_indices, vocabulary.groups)] if vocabulary.group_col else []),
            *(decode_sets(side, vocabulary.items) for side in sides),
            decode_indices(statuses, pa.array(CHANGE_STATUSES)),
            *(pa.array(column, from_pandas=True) for column in numbers),  # NaN becomes null
            *(decode_sets(side, vocabulary.labels) for side in sides if vocabulary.labels is not None),
        ]
        return [pa.RecordBatch.from_arrays(columns, self.build_schema().names)]
