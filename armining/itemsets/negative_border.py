"""Complete an estimate of the frequent itemsets by counting its negative border until none of it is frequent.

Starting from the itemsets of a sample, this is Toivonen's algorithm. Starting from none, it is Apriori.
"""

import numpy as np

from armining import limits
from armining.execution.partitioning import group_rows_by_label
from armining.execution.tasks import TaskContext
from armining.itemsets.pattern_types import add_code_offset
from armining.itemsets.search_spec import (
    GroupLimitExceeded,
    SearchOutput,
    SearchSpec,
    TooManyCandidatesError,
    record_group_statistics,
    split_itemsets,
)
from armining.itemsets.support_counting import count_supports
from armining.kernels.search import candidate_generation
from armining.kernels.search.contract import ItemsetLimitExceeded
from armining.kernels.structures import hashing, sets
from armining.kernels.structures.sets import BoolMask, Itemsets, SetArray
from armining.transactions.dataset import TransactionDataset


def complete_with_negative_border(
    dataset: TransactionDataset, search: SearchSpec, estimate: SetArray
) -> SearchOutput:
    """Return the frequent itemsets of `dataset`. A closer `estimate` of them needs fewer passes."""
    vocabulary, engine = search.vocabulary, dataset.cached.engine
    within_budget = np.ones(len(vocabulary.groups), bool)
    frequent = counted = sets.concatenate_itemsets([])
    pass_count = 0
    candidates = sets.concatenate_sets([estimate, _compute_border(search, estimate, within_budget)])
    while sets.get_set_count(candidates):
        with engine.track_stage("count candidates"):
            counts = count_supports(dataset, vocabulary, candidates)
        pass_count += 1
        counted = sets.concatenate_itemsets([counted, Itemsets(candidates, counts)])
        frequent = search.filter_frequent(counted)
        itemset_counts = np.bincount(
            vocabulary.get_itemset_groups(frequent.sets), minlength=len(within_budget)
        )
        within_budget = itemset_counts <= search.max_itemsets
        if search.stops_early and itemset_counts.sum() > search.max_itemsets:
            break
        border = _compute_border(search, frequent.sets, within_budget)
        counted_index = hashing.build_set_index(counted.sets)[0]
        candidates = sets.take_sets(border, hashing.find_rows(counted_index, border) < 0)

    task = TaskContext(0)
    for group_index in np.flatnonzero(~within_budget).tolist():
        task.report_metric(GroupLimitExceeded(group_index, 0))
    records = list(record_group_statistics(vocabulary, task, split_itemsets(frequent)))
    itemsets = engine.distribute_records(records, task.metrics)
    return SearchOutput(itemsets, 1, len(counted.counts), {"passes": pass_count})


def _compute_border(search: SearchSpec, itemsets: SetArray, group_mask: BoolMask) -> SetArray:
    """Return the negative border of `itemsets` in the groups of `group_mask`, over the searched codes."""
    vocabulary = search.vocabulary
    borders, capacity = [], limits.MAX_BORDER_CANDIDATES
    group_rows = group_rows_by_label(vocabulary.get_itemset_groups(itemsets), len(group_mask))
    for group_index, rows in enumerate(group_rows):
        start, stop = vocabulary.group_offsets[group_index : group_index + 2]
        if group_mask[group_index] and stop > start:
            group_itemsets = add_code_offset(sets.take_sets(itemsets, rows), -start)
            constraints = search.build_constraints(group_index)
            try:
                border = candidate_generation.compute_negative_border(group_itemsets, constraints, capacity)
            except ItemsetLimitExceeded:
                raise TooManyCandidatesError from None
            borders.append(add_code_offset(border, start))
            capacity -= sets.get_set_count(border)
    border = sets.concatenate_sets(borders)
    searched_codes = np.where(search.searched_mask, np.arange(len(vocabulary)), -1).astype(np.int32)
    searched_lengths = sets.get_lengths(sets.recode_items(border, searched_codes))
    return sets.take_sets(border, searched_lengths == sets.get_lengths(border))
