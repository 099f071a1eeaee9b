"""The union of the rules of two runs, with exact counts in the baskets of both.

In every array with an axis of length 2, index 0 is the baseline and index 1 is the current input.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining import limits, measures
from armining.execution.dataset import CachedDataset
from armining.execution.partitioning import assign_hash_partitions, group_rows_by_label
from armining.execution.tasks import Routed, TaskContext
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.support_counting import count_supports
from armining.kernels.rules.rule_generation import decode_rule_sides
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, Itemsets, SetArray
from armining.measures.contingency import ContingencyTables
from armining.rules.result_tables import PackedRules, unpack_rules
from armining.rules.scoring import ScoredRules
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset
from armining.transactions.vocabulary import Vocabulary
lazy from armining.itemsets.statistics_counting import count_statistics
lazy from armining.rules.statistic_columns import compute_rule_columns, find_item_positions

_UNKNOWN_COUNT = -1


class MinedInput(NamedTuple):
    """One input of a comparison, with its baskets still cached."""

    dataset: TransactionDataset
    mined: MinedItemsets
    scored: ScoredRules
    min_counts: Int64Array  # for each of its groups
    unmined_mask: BoolMask  # its groups that are too small or over budget


class SharedVocabulary(NamedTuple):
    """Codes for the items of both inputs. Within a group, they ascend with the items."""

    vocabulary: Vocabulary  # its `counts` are summed over the inputs in which a code is frequent
    codes: list[CodeArray]  # for each input, the shared code of each of its codes
    group_indices: list[CodeArray]  # for each input, the shared index of each of its groups
    basket_counts: Int64Array  # shape (2, groups)


class RuleUnion(NamedTuple):
    """Rules in shared codes. Each rule and each itemset occurs once, except in the input of the merge."""

    itemsets: SetArray
    itemset_indices: Int64Array  # for each rule
    antecedents: SetArray
    consequents: SetArray
    # Shape (2, 3, rules), in the order of `COUNT_COLUMNS`. It is `_UNKNOWN_COUNT` where an input has not
    # mined a rule, until `count_missing_sets`. Before the merge, its integer type may be narrower.
    counts: Int64Array

    @property
    def is_mined(self) -> BoolMask:
        """Shape (2, rules): which inputs have mined each rule. It is valid until `count_missing_sets`."""
        is_known: BoolMask = self.counts[:, 0] != _UNKNOWN_COUNT
        return is_known

    def take_rules(self, rows: Int64Array) -> RuleUnion:
        """Return the rules `rows`, with only their itemsets."""
        itemset_rows, itemset_indices = np.unique(self.itemset_indices[rows], return_inverse=True)
        return RuleUnion(
            sets.take_sets(self.itemsets, itemset_rows),
            itemset_indices,
            sets.take_sets(self.antecedents, rows),
            sets.take_sets(self.consequents, rows),
            self.counts.take(rows, axis=2),
        )


class LengthHistogram(NamedTuple):
    """Task metric: the number of an input's mined itemsets for each shared group index and length."""

    input_index: int
    group_indices: Int64Array
    lengths: Int64Array
    itemset_counts: Int64Array


def merge_vocabularies(vocabularies: Sequence[Vocabulary]) -> SharedVocabulary:
    """Return codes for every (group, item) pair of `vocabularies`. The last label of an item wins."""

    def merge_values(values: list[pa.Array]) -> pa.Array:
        return arrays.sort_ascending(arrays.factorize_values(pa.concat_arrays(values))[0])

    items = merge_values([vocabulary.items for vocabulary in vocabularies])
    groups = merge_values([vocabulary.groups for vocabulary in vocabularies])
    basket_counts = np.zeros((len(vocabularies), len(groups)), np.int64)
    group_maps, pairs, labels = [], [], None
    for input_index, vocabulary in enumerate(vocabularies):
        group_maps.append(group_map := arrays.find_indices(vocabulary.groups, groups))
        basket_counts[input_index, group_map] = vocabulary.basket_counts
        item_indices = arrays.find_indices(vocabulary.items, items)[vocabulary.item_indices]
        pairs.append(arrays.pack_code_pairs(group_map[vocabulary.group_indices], item_indices))
        if vocabulary.labels is not None:
            rows = arrays.find_indices(items, vocabulary.items)
            own_labels = vocabulary.labels.take(pa.array(rows, mask=rows < 0))
            labels = own_labels if labels is None else own_labels.fill_null(labels)
    distinct_pairs = np.unique(np.concatenate(pairs))
    codes = [np.searchsorted(distinct_pairs, own_pairs).astype(np.int32) for own_pairs in pairs]
    own_counts = np.concatenate([vocabulary.counts for vocabulary in vocabularies])
    counts = np.bincount(np.concatenate(codes), own_counts, len(distinct_pairs)).astype(np.int64)
    shared = Vocabulary(
        items,
        labels,
        groups,
        basket_counts.sum(axis=0),
        item_indices=distinct_pairs.astype(np.int32),
        group_indices=(distinct_pairs >> 32).astype(np.int32),
        counts=counts,
        min_counts=np.zeros_like(counts),
        group_col=vocabularies[0].group_col,
    )
    return SharedVocabulary(shared, codes, group_maps, basket_counts)


def merge_rules(
    inputs: Sequence[MinedInput], shared: SharedVocabulary
) -> tuple[Iterator[RuleUnion], list[LengthHistogram]]:
    """Return the rules of `inputs` in disjoint shards of bounded size, and the lengths of their itemsets."""
    engine = inputs[0].dataset.cached.engine
    datasets: list[CachedDataset[Any]] = [
        *(mined_input.scored.rules.records for mined_input in inputs),
        *(mined_input.mined.itemsets for mined_input in inputs),
    ]
    skipped_masks = [scored.skipped_mask[mined.vocabulary.group_indices] for _, mined, scored, *_ in inputs]
    recode_records = partial(_recode_records, shared.codes, skipped_masks, shared.vocabulary.group_indices)
    recoded = engine.union_tagged(datasets).map_partitions(recode_records).cache_records([RuleUnion])
    rule_count = sum(int(mined_input.scored.rule_counts.sum()) for mined_input in inputs)
    shard_count = -(-rule_count // limits.MAX_COMPARED_RULES_PER_SHARD)
    return _iter_shards(recoded, shard_count), recoded.get_metrics(LengthHistogram)


def _iter_shards(recoded: CachedDataset[RuleUnion], shard_count: int) -> Iterator[RuleUnion]:
    """Yield the merged shards of `recoded` on the driver, and release it."""
    if shard_count <= 1:
        batches = recoded.collect_records()
        recoded.release_records()
        yield from _merge_shard(batches)
        return
    tasks = recoded.map_partitions(partial(_route_by_itemset, shard_count)).shuffle_records(shard_count)
    shards = tasks.map_partitions(lambda _, batches: _merge_shard(list(batches))).cache_records()
    recoded.release_records()
    yield from shards.iter_records()
    shards.release_records()


def count_missing_sets(union: RuleUnion, inputs: Sequence[MinedInput], shared: SharedVocabulary) -> RuleUnion:
    """Return `union` with all counts. An input's baskets are searched only for sets of unknown count."""
    counts = union.counts.copy()
    for input_index, (mined_input, is_mined) in enumerate(zip(inputs, union.is_mined, strict=True)):
        itemset_counts = np.full(sets.get_set_count(union.itemsets), _UNKNOWN_COUNT)
        itemset_counts[union.itemset_indices[is_mined]] = counts[input_index, 0, is_mined]
        known = sets.concatenate_itemsets(
            [
                sets.take_itemsets(
                    Itemsets(union.itemsets, itemset_counts), itemset_counts != _UNKNOWN_COUNT
                ),
                Itemsets(
                    sets.create_singletons(shared.codes[input_index]), mined_input.mined.vocabulary.counts
                ),
            ]
        )
        rows = np.flatnonzero(~is_mined)
        requested = sets.concatenate_sets(
            [
                sets.take_sets(union.itemsets, union.itemset_indices[rows]),
                sets.take_sets(union.antecedents, rows),
                sets.take_sets(union.consequents, rows),
            ]
        )
        requested_counts = _look_up_or_count(requested, known, mined_input.dataset, shared.vocabulary)
        counts[input_index][:, rows] = requested_counts.reshape(3, -1)
    return union._replace(counts=counts)


def _look_up_or_count(
    requested: SetArray, known: Itemsets, dataset: TransactionDataset, vocabulary: Vocabulary
) -> Int64Array:
    """Return the support count of each of `requested`: from `known` if it is there, else from `dataset`."""
    all_sets, known_count = sets.concatenate_sets([known.sets, requested]), len(known.counts)
    first_rows, set_indices = hashing.find_distinct_sets(all_sets)
    is_known = first_rows < known_count  # these precede the others
    # The trie is fastest if its roots are the rarest items.
    order = np.lexsort((vocabulary.counts, vocabulary.group_indices))
    reordered = replace(
        vocabulary, item_indices=vocabulary.item_indices[order], counts=vocabulary.counts[order]
    )
    unknown_sets = sets.take_sets(all_sets, first_rows[~is_known])
    unknown_sets = sets.recode_items(unknown_sets, np.argsort(order).astype(np.int32))
    counts = np.append(known.counts[first_rows[is_known]], count_supports(dataset, reordered, unknown_sets))
    return counts[set_indices[known_count:]]


def count_statistic_columns(
    union: RuleUnion, input_index: int, dataset: TransactionDataset, shared: SharedVocabulary
) -> list[NDArray[Any]]:
    """Return the columns of `value_expr` and `customer_col` for the counted `union` in `dataset`."""
    if dataset.source.value_expr is None and dataset.source.customer_col is None:
        return []
    support_counts, antecedent_counts, consequent_counts = union.counts[input_index]
    itemset_indices, consequents = union.itemset_indices, union.consequents
    itemsets = Itemsets(union.itemsets, support_counts[arrays.find_representative_rows(itemset_indices)])
    basket_counts = shared.basket_counts[input_index, shared.vocabulary.get_itemset_groups(consequents)]
    tables = ContingencyTables(support_counts, antecedent_counts, consequent_counts, basket_counts)
    return compute_rule_columns(
        count_statistics(dataset, shared.vocabulary, itemsets),
        itemset_indices,
        find_item_positions(consequents, sets.take_sets(union.itemsets, itemset_indices)),
        measures.compute_measures(["lift"], tables)["lift"],
    )


def _recode_records(
    codes: list[CodeArray],
    skipped_masks: list[BoolMask],
    group_indices: CodeArray,
    task: TaskContext,
    records: Iterator[tuple[int, PackedRules | Itemsets]],
) -> Iterator[RuleUnion]:
    """Yield the rules among `records`, and report the lengths of the itemsets.

    For each input, `codes` has the shared codes, and `skipped_masks` marks the codes of over-budget groups.
    """
    for tag, record in records:
        input_index = tag % len(codes)
        own_codes = codes[input_index]
        if isinstance(record, Itemsets):
            first_codes = own_codes[sets.get_first_items(record.sets)]
            keys = arrays.pack_code_pairs(group_indices[first_codes], sets.get_lengths(record.sets))
            keys, counts = np.unique(keys, return_counts=True)
            task.report_metric(LengthHistogram(input_index, keys >> 32, keys & 0xFFFFFFFF, counts))
            continue
        rules = unpack_rules(record)
        rows = rules.itemset_indices
        is_kept = ~skipped_masks[input_index][sets.get_first_items(rules.itemsets.sets)][rows]
        itemsets = sets.recode_items(rules.itemsets.sets, own_codes)
        max_count = int(max(rules.antecedent_counts.max(), rules.consequent_counts.max()))
        rule_counts = np.full((len(codes), 3, len(rows)), _UNKNOWN_COUNT, np.min_scalar_type(-max_count - 1))
        rule_counts[input_index] = (
            rules.itemsets.counts[rows],
            rules.antecedent_counts,
            rules.consequent_counts,
        )
        sides = decode_rule_sides(rules, own_codes, itemsets, len(group_indices))
        recoded = RuleUnion(itemsets, rows, *sides, rule_counts)
        if is_kept.any():
            yield recoded if is_kept.all() else recoded.take_rules(np.flatnonzero(is_kept))


def _route_by_itemset(
    shard_count: int, _: TaskContext, batches: Iterator[RuleUnion]
) -> Iterator[Routed[RuleUnion]]:
    for rules in batches:
        shards = assign_hash_partitions(hashing.hash_sets(rules.itemsets), shard_count)
        for shard, rows in enumerate(group_rows_by_label(shards[rules.itemset_indices], shard_count)):
            if len(rows):
                yield Routed(shard, rules.take_rules(rows))


def _merge_shard(batches: list[RuleUnion]) -> Iterator[RuleUnion]:
    """Yield the distinct rules of `batches`, if there are any, with the counts that `batches` contain."""
    if not batches:
        return
    itemsets = sets.concatenate_sets([rules.itemsets for rules in batches])
    itemset_rows, distinct_indices = hashing.find_distinct_sets(itemsets)
    starts = np.cumsum([0, *(sets.get_set_count(rules.itemsets) for rules in batches[:-1])])
    itemset_indices = np.concatenate(
        [
            distinct_indices[start + rules.itemset_indices]
            for start, rules in zip(starts, batches, strict=True)
        ]
    )
    consequents = sets.concatenate_sets([rules.consequents for rules in batches])
    rule_keys = arrays.pack_code_pairs(itemset_indices, hashing.build_set_index(consequents)[1])
    order = np.argsort(rule_keys)  # rules arrive grouped by itemset, so this is faster than hashing
    is_first = np.diff(rule_keys[order], prepend=-1) != 0
    rows, rule_indices = order[is_first], np.empty_like(order)
    rule_indices[order] = np.cumsum(is_first) - 1
    counts = np.full((2, 3, len(rows)), _UNKNOWN_COUNT)
    stops = np.cumsum([len(rules.itemset_indices) for rules in batches[:-1]], dtype=np.int64)
    for rules, targets in zip(batches, np.split(rule_indices, stops), strict=True):
        input_index = int(rules.is_mined[1, 0])  # a batch comes from one input
        for merged_counts, batch_counts in zip(counts[input_index], rules.counts[input_index], strict=True):
            merged_counts[targets] = batch_counts
    yield RuleUnion(
        sets.take_sets(itemsets, itemset_rows),
        itemset_indices[rows],
        sets.take_sets(sets.concatenate_sets([rules.antecedents for rules in batches]), rows),
        sets.take_sets(consequents, rows),
        counts,
    )
