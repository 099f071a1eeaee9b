"""Partition planning: the number of partitions, their groups, and the search shards that fill idle cores.

The *load* of some baskets is their size in items (`compute_load`). A partition's load must fit task memory.
"""

from dataclasses import dataclass, replace

import numpy as np

from armining import limits
from armining.execution.engine import Engine
from armining.itemsets.search_spec import SearchSpec
from armining.itemsets.task_limits import scale_limit
from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array
from armining.transactions.dataset import TransactionDataset
from armining.transactions.homogeneity import BlockVariance

_SHORT_BASKET_LOAD = 8
_MAX_SHARDS = 32  # each shard reads its whole partition
# Standard deviations by which the local minimum count is lowered.
_SAMPLE_MARGIN, _PARTITION_MARGIN = 4, 5
# With less load per candidate, enumeration dominates. Shards divide that work, while partitions repeat it.
_MIN_LOAD_PER_CANDIDATE = 50


@dataclass(frozen=True)
class PartitionPlan:
    """Task `p * shard_count + s` mines search shard `s` of partition `p`."""

    partition_count: int
    shard_count: int
    # Per group:
    first_partition_indices: Int64Array  # its other partitions follow, modulo `partition_count`
    group_partition_counts: Int64Array
    shard_indices: Int64Array  # the shard that mines the whole group, or -1 if all shards divide its search

    by_item: bool = False  # whether a partition is some roots, with every basket that contains one of them
    max_local_candidates: int = 0  # per task
    sample_rates: Float64Array | None = None  # per group, if only a sample is mined
    margins: Float64Array | None = None  # per group, standard deviations by which minimum counts are lowered
    in_place_load: int = 0  # if positive, there is no shuffle: tasks form partitions of this load from blocks

    @property
    def task_count(self) -> int:
        return self.partition_count * self.shard_count

    @property
    def is_in_place(self) -> bool:
        return self.in_place_load > 0

    @property
    def is_shuffled(self) -> bool:
        return self.partition_count > 1 or self.sample_rates is not None

    @property
    def candidate_group_mask(self) -> BoolMask:
        """The groups for which pass 1 yields candidates with local counts, instead of final itemsets."""
        is_partial = self.is_in_place or self.sample_rates is not None
        return ((self.group_partition_counts > 1) & (not self.by_item)) | is_partial

    def compute_local_min_counts(
        self, group_index: int, min_counts: Int64Array, basket_count: int, group_basket_count: int
    ) -> Int64Array:
        """Scale `min_counts` to a partition with `basket_count` of a group's `group_basket_count` baskets.

        An itemset that is below the local minimum count in every partition is not frequent.
        """
        scaled: Int64Array = np.maximum(-(-min_counts * basket_count // max(group_basket_count, 1)), 1)
        if self.margins is None:
            return scaled
        deviations = np.sqrt(scaled * np.maximum(1 - scaled / max(basket_count, 1), 0))
        lowered: Float64Array = scaled - self.margins[group_index] * deviations
        return np.maximum(lowered.astype(np.int64), (scaled + 1) // 2)


def compute_load[Size: (int, Int64Array)](item_count: Size, basket_count: Size) -> Size:
    """Return the size of `basket_count` baskets with `item_count` items. An offset counts as two items."""
    return item_count + 2 * basket_count


def compute_group_loads(search: SearchSpec) -> Int64Array:
    """Return the load of each group of `search`, or 0 if it has no searched item."""
    vocabulary = search.vocabulary
    item_counts = np.bincount(
        vocabulary.group_indices, vocabulary.counts * search.searched_mask, len(vocabulary.groups)
    ).astype(np.int64)
    loads = np.ceil(compute_load(item_counts, vocabulary.basket_counts) * search.storage_ratio)
    return np.where(item_counts > 0, loads.astype(np.int64), 0)


def compute_max_load(engine: Engine) -> int:
    """Return the largest load that one task of `engine` mines at once."""
    return scale_limit(limits.MAX_PARTITION_ITEMS, engine)


def can_fit_one_task(search: SearchSpec, engine: Engine) -> bool:
    """Return whether each group of `search` fits one task of `engine`."""
    return bool(compute_group_loads(search).max(initial=0) <= compute_max_load(engine))


def plan_without_shuffle(search: SearchSpec, dataset: TransactionDataset) -> PartitionPlan | None:
    """Return a plan that mines the blocks of `dataset` in their current order, with no shuffle.

    Return None if there are several groups or weights, if item frequencies differ between blocks, or if
    another plan is expected to be faster.
    """
    engine, loads = dataset.cached.engine, compute_group_loads(search)
    if len(loads) != 1 or dataset.source.weight_col is not None:
        return None
    if not BlockVariance.merge_statistics(dataset.block_variances).is_homogeneous:
        return None
    core_count, max_load, min_counts = engine.core_count, compute_max_load(engine), _get_lowest_counts(search)
    task_counts = _round_up_to_waves(np.maximum(-(-loads // max_load), core_count), core_count)
    load, min_count, task_count = int(loads[0]), int(min_counts[0]), int(task_counts[0])
    if load <= max_load:  # the alternative is a single pass over a single partition
        is_faster = (
            task_count > 1
            and load >= task_count * limits.MIN_PARTITION_ITEMS
            and min_count >= task_count * limits.MIN_LOCAL_COUNT_FOR_MARGIN
            and not search.needs_rootless_counts
        )
        max_candidates = min(load // task_count // _MIN_LOAD_PER_CANDIDATE, limits.MAX_LOCAL_CANDIDATES)
    else:
        is_faster = min_count >= task_count * limits.MIN_LOCAL_COUNT_WITHOUT_SHUFFLE
        max_candidates = limits.MAX_LOCAL_CANDIDATES
    is_balanced = all(
        2 * core_count * variance.basket_count <= 3 * dataset.basket_count
        for variance in dataset.block_variances
    )
    if not (is_faster and is_balanced):
        return None
    # Small partitions are faster and need less memory, provided that their minimum counts allow a margin.
    target_load = 2 * max(load * limits.MIN_LOCAL_COUNT_FOR_MARGIN / min_count, limits.MIN_PARTITION_ITEMS)
    return replace(
        _assign_groups(loads, task_counts, engine, task_count, max_shard_count=1),
        max_local_candidates=max_candidates,
        margins=_choose_margins(min_counts // task_count),
        in_place_load=min(int(target_load), max_load),
    )


def plan_basket_partitions(search: SearchSpec, engine: Engine, requested_count: int | None) -> PartitionPlan:
    """Return a plan that assigns baskets at random to `requested_count` partitions.

    The default is the fewest that fit task memory, because false candidates grow as the local minimum falls.
    """
    loads = compute_group_loads(search)
    required_counts = -(-loads // compute_max_load(engine))
    if requested_count is None:
        counts = np.where(required_counts > 1, _round_up_to_waves(required_counts, engine.core_count), 1)
    else:
        counts = _clip_requested_count(search, requested_count)
        counts = np.where(counts < requested_count, np.maximum(counts, required_counts), counts)
    # If the baskets fit one task, a low limit costs little: partitioning by item is then equally fast.
    is_fallback_costly = search.itemset_type == "all" and not can_fit_one_task(search, engine)
    basket_count = int(search.vocabulary.basket_counts.sum())
    is_trivial = loads.sum() < min(limits.MAX_UNSHARDED_LOAD, _SHORT_BASKET_LOAD * basket_count)
    return replace(
        _assign_groups(loads, counts, engine, requested_count, 1 if is_trivial else _MAX_SHARDS),
        max_local_candidates=max(
            limits.MAX_LOCAL_CANDIDATES, search.max_itemsets if is_fallback_costly else 0
        ),
        margins=_choose_margins(_get_lowest_counts(search) // counts),
    )


def plan_item_partitions(
    search: SearchSpec, dataset: TransactionDataset, requested_count: int | None
) -> tuple[PartitionPlan, bool]:
    """Return a plan that partitions by root, which has no false candidates, and whether it fits memory."""
    engine, vocabulary, loads = dataset.cached.engine, search.vocabulary, compute_group_loads(search)
    lengths = np.array(list(dataset.length_histogram), float)
    basket_counts = np.array(list(dataset.length_histogram.values()), float)
    # The baskets that contain a given item are longer than the average: their mean length is size-biased.
    biased_length = lengths**2 @ basket_counts / max(lengths @ basket_counts, 1)
    root_loads = vocabulary.counts * search.root_mask * (2 + biased_length) * search.storage_ratio
    projected_loads = np.bincount(vocabulary.group_indices, root_loads, len(loads)).astype(np.int64)
    is_large, capacity = loads > compute_max_load(engine), compute_max_load(engine) // 2
    required_counts = np.minimum(-(-projected_loads // capacity), np.diff(vocabulary.group_offsets))
    counts = np.maximum(
        _clip_requested_count(search, requested_count), np.where(is_large, required_counts, 1)
    )
    fits_memory = not (root_loads[is_large[vocabulary.group_indices]] > capacity).any()
    shuffled_loads = np.where(is_large, projected_loads, loads * counts)
    return replace(_assign_groups(shuffled_loads, counts, engine, requested_count), by_item=True), fits_memory


def plan_sample_partition(search: SearchSpec, engine: Engine) -> PartitionPlan | None:
    """Return a plan that mines one random sample; None if it would be all baskets or exceed task memory."""
    rates = np.minimum(limits.MIN_SAMPLE_SUPPORT_COUNT / _get_lowest_counts(search), 1)
    sample_loads = (compute_group_loads(search) * rates).astype(np.int64)
    if (rates == 1).all() or sample_loads.sum() > compute_max_load(engine):
        return None
    return replace(
        _assign_groups(sample_loads, np.ones(len(rates), np.int64), engine, 1),
        max_local_candidates=limits.MAX_LOCAL_CANDIDATES,
        sample_rates=rates,
        margins=_SAMPLE_MARGIN * np.sqrt(1 - rates),
    )


def _get_lowest_counts(search: SearchSpec) -> Int64Array:
    """Return the lowest minimum count in each group, including per-item minimums."""
    lowest_counts = search.min_counts.copy()
    np.minimum.at(lowest_counts, search.vocabulary.group_indices, search.vocabulary.min_counts)
    return lowest_counts


def _choose_margins(local_min_counts: Int64Array) -> Float64Array:
    """Return each group's margin. With one, all partitions report each likely itemset, saving pass 2."""
    return np.where(local_min_counts >= limits.MIN_LOCAL_COUNT_FOR_MARGIN, float(_PARTITION_MARGIN), 0)


def _clip_requested_count(search: SearchSpec, requested_count: int | None) -> Int64Array:
    """Return each group's partition count: `requested_count`, or fewer to keep `limits.MIN_LOCAL_COUNT`."""
    is_unreachable = search.min_counts > search.vocabulary.basket_counts
    max_counts = np.where(is_unreachable, 0, search.min_counts) // limits.MIN_LOCAL_COUNT
    partition_counts: Int64Array = np.clip(max_counts, 1, requested_count or 1)
    return partition_counts


def _round_up_to_waves(task_counts: Int64Array, core_count: int) -> Int64Array:
    """Round `task_counts` above `core_count` up to a multiple: a partial wave takes as long as a full one."""
    return np.where(task_counts > core_count, -(-task_counts // core_count) * core_count, task_counts)


def _assign_groups(
    loads: Int64Array,
    group_partition_counts: Int64Array,
    engine: Engine,
    requested_count: int | None,
    max_shard_count: int = _MAX_SHARDS,
) -> PartitionPlan:
    """Assign groups to partitions round-robin, by descending `loads`, and small groups to single shards."""
    total_load = loads.sum()
    if requested_count is not None and len(loads) == 1:
        partition_count = int(group_partition_counts[0])
    else:
        partition_count = int(
            max(group_partition_counts.max(initial=1), -(-total_load // compute_max_load(engine)))
        )
    shard_count = min(max(engine.core_count // partition_count, 1), max_shard_count)
    order = np.argsort(-loads // group_partition_counts, kind="stable")
    offsets = np.empty_like(group_partition_counts)
    offsets[order] = np.cumsum(group_partition_counts[order]) - group_partition_counts[order]
    is_small = (group_partition_counts == 1) & (loads * 4 * partition_count * shard_count <= total_load)
    return PartitionPlan(
        partition_count,
        shard_count,
        first_partition_indices=offsets % partition_count,
        group_partition_counts=group_partition_counts,
        shard_indices=np.where(is_small, offsets // partition_count % shard_count, -1),
    )
