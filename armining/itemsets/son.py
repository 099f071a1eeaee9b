"""SON (Savasere, Omiecinski and Navathe, 1995), and the fallback strategies for too many candidates."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from armining import limits
from armining.errors import BudgetError
from armining.execution.dataset import CachedDataset
from armining.execution.resources import open_scope, register_release
from armining.itemsets import condensation, partition_plan
from armining.itemsets.candidate_merge import merge_candidates
from armining.itemsets.local_mining import (
    LocalCandidates,
    PartitionBasketCount,
    collect_auxiliary_counts,
    mine_partitions,
)
from armining.itemsets.negative_border import complete_with_negative_border
from armining.itemsets.partition_plan import PartitionPlan
from armining.itemsets.search_spec import (
    GroupLimitExceeded,
    SearchOutput,
    SearchSpec,
    TooManyCandidatesError,
    aggregate_group_statistics,
    record_group_statistics,
)
from armining.itemsets.support_counting import count_cached_candidates
from armining.kernels.structures import sets
from armining.kernels.structures.sets import Itemsets
from armining.transactions.dataset import TransactionDataset

log = logging.getLogger("armining")

type _Algorithm = Callable[[TransactionDataset, SearchSpec, PartitionPlan], SearchOutput]


def run_son(dataset: TransactionDataset, search: SearchSpec, plan: PartitionPlan) -> SearchOutput:
    """Return the itemsets of `search`. A frequent itemset is locally frequent in some partition of `plan`."""
    engine, vocabulary = dataset.cached.engine, search.vocabulary

    # Pass 1: mine each partition. A group that is not split by basket already has its global counts.
    with engine.track_stage("mine partitions"):
        local = mine_partitions(dataset, search, plan)
    final = local.select_types(Itemsets)
    if not plan.candidate_group_mask.any() or (search.stops_early and local.get_metrics(GroupLimitExceeded)):
        return SearchOutput(final, plan.partition_count, auxiliary_counts=collect_auxiliary_counts(local))

    # The union of the locally frequent itemsets contains every frequent itemset.
    with engine.track_stage("merge candidates"):
        merged = merge_candidates(local.select_types(LocalCandidates), search, plan)

    # Pass 2: count the candidates that some partition did not report, and keep the frequent ones.
    with engine.track_stage("count candidates"):
        counted = count_cached_candidates(dataset, vocabulary, merged.uncounted, search.pattern_type)
        frequent = _filter_frequent(counted, search)

    final_count = int(aggregate_group_statistics(final, len(vocabulary.groups))[0].sum())
    return SearchOutput(
        final.union_with(merged.frequent).union_with(frequent),
        len(local.get_metrics(PartitionBasketCount)) if plan.is_in_place else plan.partition_count,
        candidate_count=final_count + merged.candidate_count,
    )


def run_toivonen_sampling(
    dataset: TransactionDataset, search: SearchSpec, plan: PartitionPlan
) -> SearchOutput:
    """Mine the sample of `plan`, then count its itemsets and their negative border (Toivonen, 1996)."""
    with dataset.cached.engine.track_stage("mine partitions"):
        local = mine_partitions(dataset, search, plan)
    candidates = local.select_types(LocalCandidates).collect_records()
    estimate = sets.concatenate_sets([batch.sets for batch in candidates])
    output = complete_with_negative_border(dataset, search, estimate)
    sample_size = sum(metric.basket_count for metric in local.get_metrics(PartitionBasketCount))
    sample_fields = {"strategy": "sampling", "sample_size": sample_size}
    return replace(output, manifest_fields=output.manifest_fields | sample_fields)


def find_itemsets(
    dataset: TransactionDataset, search: SearchSpec, partitions: int | None, strategy: str
) -> SearchOutput:
    """Return the itemsets of `search`, from the first strategy that stays within its candidate limit.

    `partitions` and `strategy` are the options of those names.
    """
    for run_strategy in _iter_strategies(dataset, search, partitions, strategy):
        try:
            with open_scope() as scope:
                output = run_strategy()
        except TooManyCandidatesError:
            log.info("The candidate limit was exceeded: trying the next strategy.")
            continue
        register_release(scope.release_reference)
        return output
    raise BudgetError(
        "The baskets of one item exceed task memory, and one level of the level-wise search exceeds "
        f"the limit of {limits.MAX_BORDER_CANDIDATES:,} candidates. "
        "Raise min_support or min_count, or set max_length."
    )


def _iter_strategies(
    dataset: TransactionDataset, search: SearchSpec, partitions: int | None, strategy: str
) -> Iterator[Callable[[], SearchOutput]]:
    """Yield the applicable strategies, fastest first."""
    engine, is_condensed = dataset.cached.engine, search.itemset_type != "all"
    run_on_all_frequent = partial(_run_on_all_frequent, dataset, search)
    if strategy == "sampling" and (plan := partition_plan.plan_sample_partition(search, engine)):
        yield partial(run_on_all_frequent, run_toivonen_sampling, plan)
    if not is_condensed or not partition_plan.can_fit_one_task(search, engine):
        if partitions is None and (plan := partition_plan.plan_without_shuffle(search, dataset)):
            yield partial(run_on_all_frequent, run_son, plan)
        plan = partition_plan.plan_basket_partitions(search, engine, partitions)
        yield partial(run_on_all_frequent, run_son, plan)
    plan, fits_memory = partition_plan.plan_item_partitions(search, dataset, partitions)
    if fits_memory or (is_condensed and partitions):
        yield partial(run_son, dataset, search, plan)
    elif not search.pattern_type.has_levelwise_search:
        raise BudgetError(
            f"A partition has over {limits.MAX_LOCAL_CANDIDATES:,} candidate patterns, and the sequences of "
            "one item exceed task memory. Raise min_support or min_count, or set max_length."
        )
    elif not is_condensed:
        yield partial(complete_with_negative_border, dataset, search, sets.create_empty_sets())
    else:
        raise BudgetError(
            f"There are too many frequent itemsets to filter the {search.itemset_type} ones from, and the "
            f"baskets of one item exceed {partition_plan.compute_max_load(engine) // 2:,} items, the limit "
            "for a task. Raise min_support, exclude the most frequent items, or provide more memory and set "
            "partitions=1."
        )


def _run_on_all_frequent(
    dataset: TransactionDataset, search: SearchSpec, algorithm: _Algorithm, plan: PartitionPlan
) -> SearchOutput:
    """Run `algorithm`, which finds all frequent itemsets, and keep those of `search.itemset_type`."""
    if search.itemset_type == "all":
        return algorithm(dataset, search, plan)
    max_itemsets = plan.max_local_candidates
    frequent = algorithm(dataset, condensation.build_all_frequent_search(search, max_itemsets), plan)
    return condensation.filter_closed_or_maximal(frequent, search, max_itemsets)


def _filter_frequent(counted: CachedDataset[Itemsets], search: SearchSpec) -> CachedDataset[Itemsets]:
    frequent = counted.localize_if_small().map_records(search.filter_frequent)
    return frequent.map_partitions(partial(record_group_statistics, search.vocabulary)).cache_records()
