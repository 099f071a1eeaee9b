"""The support count of one itemset in a mining result."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from armining.errors import OptionError
from armining.execution.resources import open_temporary_scope
from armining.execution.tasks import TaskContext
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.kernels.structures import sets
from armining.kernels.structures.sets import CodeArray, Itemsets
from armining.options.declarations import Options
from armining.pipeline.mining_result import STATUS_MINED, MiningResult
from armining.transactions import arrays
from armining.transactions.label_entries import add_model_labels


def lookup_support_count(
    result: MiningResult, options: Options, items: Sequence[Any], group: Any
) -> int | None:
    """Return the count of `items` in `group`, or None if it is infrequent or `result` cannot determine it."""
    if group is not None and not options.group_col:
        raise OptionError(f"group={group!r}, but the model has no groups: omit it.")
    vocabulary = result.vocabulary
    groups = (
        arrays.convert_literals([group], vocabulary.groups.type) if options.group_col else vocabulary.groups
    )
    label_items = add_model_labels(result.encoding, vocabulary, items).label_items
    items = [*label_items.get(str(item), [item]) for item in items]
    item_indices = arrays.find_indices(
        arrays.convert_literals(list(items), vocabulary.items.type), vocabulary.items
    )
    group_indices = arrays.find_indices(groups, vocabulary.groups)
    group_index = group_indices[0]
    is_unknown_group = group_index < 0 or (group is not None and groups.null_count)
    if is_unknown_group or result.group_statuses[group_index] != STATUS_MINED:
        return None
    codes = np.unique(vocabulary.lookup_codes(group_indices.repeat(len(item_indices)), item_indices))
    if len(codes) == 0:
        return int(vocabulary.basket_counts[group_index])
    if codes[0] < 0 or len(codes) > (options.max_length or len(codes)):
        return None
    if len(result.encoding.find_conflicts(vocabulary.items.take(vocabulary.item_indices[codes])).items):
        return None
    count = vocabulary.counts[codes[0]] if len(codes) == 1 else _count_itemset(result.mined, options, codes)
    return int(count) if count >= vocabulary.min_counts[codes[0]] else None


def _count_itemset(mined: MinedItemsets, options: Options, codes: CodeArray) -> int:
    """Count `codes` in the cached baskets if they remain, and otherwise search the mined itemsets."""
    with open_temporary_scope():
        if mined.support_counter is not None:
            itemset = sets.from_lengths(np.array([len(codes)]), codes)
            candidates = mined.itemsets.engine.distribute_records([itemset])
            return int(mined.support_counter(candidates).collect_records()[0].counts[0])
        # The most frequent closed superset of an itemset is its closure, if the closure was reported.
        may_lack_closure = options.max_length and (options.hierarchy is not None or options.merge_intervals)
        uses_closure = (
            options.itemsets == "closed" and bool(mined.root_mask[codes].any()) and not may_lack_closure
        )
        itemsets = mined.itemsets
        if mined.auxiliary_counts is not None:
            itemsets = itemsets.union_with(mined.auxiliary_counts)
        counts = itemsets.map_partitions(partial(_find_max_count, codes, len(mined.vocabulary), uses_closure))
        return max(counts.collect_records(), default=0)


def _find_max_count(
    codes: CodeArray, code_count: int, accepts_supersets: bool, _: TaskContext, batches: Iterator[Itemsets]
) -> list[int]:
    """Return the highest count of an itemset that equals `codes`, or contains it if `accepts_supersets`."""
    code_map = np.full(code_count, -1, np.int32)
    code_map[codes] = codes
    max_count = 0
    for batch in batches:
        is_match = sets.get_lengths(sets.recode_items(batch.sets, code_map)) == len(codes)
        is_match &= accepts_supersets | (sets.get_lengths(batch.sets) == len(codes))
        max_count = max(max_count, int(batch.counts[is_match].max(initial=0)))
    return [max_count]
