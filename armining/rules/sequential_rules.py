"""Sequential rules, whose consequent is a pattern's last event, and the tables of a sequence model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from armining import limits, measures
from armining.errors import BudgetError
from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import partition_itemsets
from armining.execution.tables import CachedTable
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.search_spec import split_itemsets
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array, Itemsets
from armining.measures.contingency import ContingencyTables
from armining.options.declarations import Options
from armining.rules.result_tables import COUNT_COLUMNS
from armining.rules.rule_thresholds import RuleThresholds
from armining.rules.scoring import ScoredRules
from armining.sequences import pattern_tokens
from armining.transactions.vocabulary import Vocabulary, decode_indices

_MEASURES = ("support", "confidence", "lift")


class SequentialRules(NamedTuple):
    """One rule for each of `patterns`."""

    patterns: Itemsets
    antecedent_counts: Int64Array
    consequent_counts: Int64Array


class _RuleCounts(NamedTuple):
    """Task metric: the number of rules in each group."""

    rule_counts: Int64Array


def score_sequential_rules(mined: MinedItemsets, options: Options) -> ScoredRules:
    """Generate, filter and cache the rules of the sequential patterns in `mined`."""
    vocabulary, patterns = mined.vocabulary, mined.itemsets.select_types(Itemsets)
    with patterns.engine.track_stage("score rules"):
        records = _generate_rules(patterns, vocabulary, options) if options.rules else patterns.select_types()
    rule_counts = np.zeros(len(vocabulary.groups), np.int64)
    for metric in records.get_metrics(_RuleCounts):
        rule_counts += metric.rule_counts
    skipped_mask = (rule_counts > options.max_rules) & options.skips_groups
    if not options.skips_groups and rule_counts.sum() > options.max_rules:
        raise BudgetError(
            f"There are {rule_counts.sum():,} rules, more than max_rules={options.max_rules:,}. "
            "Raise min_confidence, min_support or max_rules, or set max_length."
        )
    event_type, label_type = pa.list_(vocabulary.items.type), pa.list_(pa.string())
    pattern_table = _build_table(
        vocabulary,
        skipped_mask,
        patterns,
        _decode_patterns,
        {"sequence": pa.list_(event_type), "support_count": pa.int64(), "support": pa.float64()},
        {"sequence_labels": pa.list_(label_type)},
    )
    rule_table = _build_table(
        vocabulary,
        skipped_mask,
        records,
        _decode_rules,
        {"antecedent": pa.list_(event_type), "consequent": event_type}
        | dict.fromkeys(COUNT_COLUMNS, pa.int64())
        | dict.fromkeys(_MEASURES, pa.float64()),
        {"antecedent_labels": pa.list_(label_type), "consequent_labels": label_type},
    )
    return ScoredRules(
        rules=rule_table,
        itemsets=pattern_table,
        counts=CachedTable(patterns.select_types(), pattern_table.decode, pattern_table.schema),
        rule_counts=rule_counts * ~skipped_mask,
        itemset_counts=mined.itemset_counts * ~skipped_mask,
        skipped_mask=skipped_mask,
        test_count=None,
        auxiliary_counts=None,
    )


def _generate_rules(
    patterns: CachedDataset[Itemsets], vocabulary: Vocabulary, options: Options
) -> CachedDataset[SequentialRules]:
    """Both sides of a rule are frequent patterns, and its antecedent has the same first event."""
    shards: Dataset[Itemsets] = patterns.localize_if_small()
    events = sets.concatenate_itemsets(
        shards.map_records(partial(_select_events, vocabulary)).collect_records()
    )
    if shards is patterns:
        task_count = max(patterns.engine.core_count, patterns.size_bytes // limits.MAX_DRIVER_BYTES)
        routed = patterns.map_partitions(partial(_route_by_first_event, len(vocabulary), task_count))
        shards = routed.shuffle_records(task_count)
    thresholds, max_consequent = RuleThresholds.from_options(options), options.max_consequent or np.inf
    score_shard = partial(_score_shard, vocabulary, events, thresholds, max_consequent)
    return shards.map_partitions(score_shard).cache_records()


def _select_events(vocabulary: Vocabulary, patterns: Itemsets) -> Itemsets:
    return sets.take_itemsets(patterns, pattern_tokens.count_events(patterns.sets, vocabulary) == 1)


def _route_by_first_event(
    stride: int, task_count: int, _: TaskContext, batches: Iterator[Itemsets]
) -> Iterator[Routed[Itemsets]]:
    for patterns in batches:
        first_events = pattern_tokens.select_tokens(patterns.sets, patterns.sets.items < stride)
        for task_index, rows in partition_itemsets(first_events, task_count):
            yield Routed(task_index, sets.take_itemsets(patterns, rows))


def _score_shard(
    vocabulary: Vocabulary,
    events: Itemsets,
    thresholds: RuleThresholds,
    max_consequent: float,
    task: TaskContext,
    batches: Iterator[Itemsets],
) -> Iterator[SequentialRules]:
    shard = sets.concatenate_itemsets(list(batches))
    pattern_index, event_index = (hashing.build_set_index(part.sets)[0] for part in (shard, events))
    rule_counts = np.zeros(len(vocabulary.groups), np.int64)
    for batch in split_itemsets(shard):
        patterns = sets.take_itemsets(batch, pattern_tokens.count_events(batch.sets, vocabulary) > 1)
        antecedents, consequents = pattern_tokens.split_last_events(patterns.sets, vocabulary)
        rules = SequentialRules(
            patterns,
            shard.counts[hashing.find_rows(pattern_index, antecedents)],
            events.counts[hashing.find_rows(event_index, consequents)],
        )
        _, confidences, lifts = _compute_measures(vocabulary, rules)
        is_kept = thresholds.match_rules(confidences, lifts)
        is_kept &= sets.get_lengths(consequents) <= max_consequent
        if is_kept.any():
            kept = sets.take_itemsets(patterns, is_kept)
            rule_counts += np.bincount(vocabulary.get_itemset_groups(kept.sets), minlength=len(rule_counts))
            yield SequentialRules(kept, rules.antecedent_counts[is_kept], rules.consequent_counts[is_kept])
    task.report_metric(_RuleCounts(rule_counts))


def _compute_measures(vocabulary: Vocabulary, rules: SequentialRules) -> list[Float64Array]:
    patterns, antecedent_counts, consequent_counts = rules
    sequence_counts = vocabulary.basket_counts[vocabulary.get_itemset_groups(patterns.sets)]
    tables = ContingencyTables(patterns.counts, antecedent_counts, consequent_counts, sequence_counts)
    return list(measures.compute_measures(_MEASURES, tables).values())


def _decode_patterns(vocabulary: Vocabulary, patterns: Itemsets) -> list[Any]:
    items, *labels = pattern_tokens.decode_patterns(patterns.sets, vocabulary)
    supports = patterns.counts / vocabulary.basket_counts[vocabulary.get_itemset_groups(patterns.sets)]
    return [items, patterns.counts, supports, *labels]


def _decode_rules(vocabulary: Vocabulary, rules: SequentialRules) -> list[Any]:
    antecedents, consequents = pattern_tokens.split_last_events(rules.patterns.sets, vocabulary)
    antecedent_items, *antecedent_labels = pattern_tokens.decode_patterns(antecedents, vocabulary)
    consequent_items, *consequent_labels = vocabulary.decode_itemsets(consequents)
    return [
        *(antecedent_items, consequent_items),
        *(rules.patterns.counts, rules.antecedent_counts, rules.consequent_counts),
        *_compute_measures(vocabulary, rules),
        *(*antecedent_labels, *consequent_labels),
    ]


def _build_table(
    vocabulary: Vocabulary,
    skipped_mask: BoolMask,
    records: CachedDataset[Any],
    decode_columns: Callable[[Vocabulary, Any], list[Any]],
    columns: dict[str, pa.DataType],
    label_columns: dict[str, pa.DataType],
) -> CachedTable:
    """Return a table of the group column if any, `columns`, and `label_columns` if there are labels."""
    group_fields = {} if vocabulary.group_col is None else {vocabulary.group_col: vocabulary.groups.type}
    schema = pa.schema(group_fields | columns | ({} if vocabulary.labels is None else label_columns))

    def decode_record(record: Itemsets | SequentialRules) -> Iterator[pa.RecordBatch]:
        patterns = record if isinstance(record, Itemsets) else record.patterns
        group_indices = vocabulary.get_itemset_groups(patterns.sets)
        group_arrays = [decode_indices(group_indices, vocabulary.groups) for _ in group_fields]
        batch = pa.record_batch([*group_arrays, *decode_columns(vocabulary, record)], schema.names)
        batch = batch.filter(~skipped_mask[group_indices]) if skipped_mask.any() else batch
        if len(batch):
            yield batch

    return CachedTable(records, decode_record, schema)
