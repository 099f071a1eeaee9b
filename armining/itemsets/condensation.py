"""Closed or maximal itemsets, filtered from all frequent itemsets, for baskets that exceed task memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from armining.execution.tasks import TaskContext
from armining.itemsets.itemset_shuffle import shuffle_by_itemset
from armining.itemsets.search_spec import (
    SearchOutput,
    SearchSpec,
    TooManyCandidatesError,
    aggregate_group_statistics,
    record_group_statistics,
)
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import Int64Array, Itemsets, SetArray


class _ImmediateSubsets(NamedTuple):
    """Frequent itemsets with one item removed, each with the support count of the original itemset."""

    sets: SetArray
    superset_counts: Int64Array


def build_all_frequent_search(search: SearchSpec, max_itemsets: int) -> SearchSpec:
    """Return the search for every itemset that decides whether one of `search` is closed or maximal."""
    return replace(
        search,
        root_mask=np.ones_like(search.root_mask),
        max_length=search.max_length + 1,
        itemset_type="all",
        algorithm="auto" if search.algorithm in ("maxminer", "pincer") else search.algorithm,
        max_itemsets=max_itemsets,
        stops_early=True,
    )


def filter_closed_or_maximal(frequent: SearchOutput, search: SearchSpec, max_itemsets: int) -> SearchOutput:
    """Return the output of `search`, given that of `build_all_frequent_search(search, max_itemsets)`."""
    itemset_counts, max_lengths = aggregate_group_statistics(frequent.itemsets, len(search.vocabulary.groups))
    if frequent.exceeded_groups or itemset_counts.sum() > max_itemsets:
        raise TooManyCandidatesError
    shuffled_bytes = frequent.itemsets.size_bytes * int(max_lengths.max(initial=1))
    condensed = (
        shuffle_by_itemset(frequent.itemsets.map_partitions(_add_immediate_subsets), shuffled_bytes)
        .map_partitions(partial(_drop_subsumed_itemsets, search))
        .map_partitions(partial(record_group_statistics, search.vocabulary))
        .cache_records()
    )
    candidate_count = frequent.candidate_count or int(itemset_counts.sum())
    return replace(frequent, itemsets=condensed, candidate_count=candidate_count)


def _add_immediate_subsets(
    _: TaskContext, batches: Iterator[Itemsets]
) -> Iterator[Itemsets | _ImmediateSubsets]:
    for batch in batches:
        yield batch
        lengths = sets.get_lengths(batch.sets)
        for position in range(lengths.max(initial=0)):
            supersets = sets.take_itemsets(batch, lengths > max(position, 1))
            items = np.delete(supersets.sets.items, supersets.sets.offsets[:-1] + position)
            subsets = sets.from_lengths(sets.get_lengths(supersets.sets) - 1, items)
            yield _ImmediateSubsets(subsets, supersets.counts)


def _drop_subsumed_itemsets(
    search: SearchSpec, _: TaskContext, records: Iterator[Itemsets | _ImmediateSubsets]
) -> Iterator[Itemsets]:
    """Yield the itemsets of `search` with no frequent superset (maximal), or none of equal count (closed)."""
    batches = list(records)
    itemsets = sets.concatenate_itemsets([batch for batch in batches if isinstance(batch, Itemsets)])
    index = hashing.build_set_index(itemsets.sets)[0]
    is_kept = search.root_mask[sets.get_first_items(itemsets.sets)]
    is_kept &= sets.get_lengths(itemsets.sets) <= search.max_length
    for subsets in (batch for batch in batches if isinstance(batch, _ImmediateSubsets)):
        rows = hashing.find_rows(index, subsets.sets)
        rows, superset_counts = rows[rows >= 0], subsets.superset_counts[rows >= 0]
        if search.itemset_type == "closed":
            rows = rows[itemsets.counts[rows] == superset_counts]
        is_kept[rows] = False
    yield sets.take_itemsets(itemsets, is_kept)
