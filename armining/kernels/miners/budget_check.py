"""Early detection of an exceeded budget, by counting a large search's itemsets before most are written."""

from collections.abc import Iterator

from armining.kernels.miners import auto
from armining.kernels.search.contract import Constraints, ItemsetLimitExceeded, SearchShard
from armining.kernels.search.result_bounds import compute_safe_max_length
from armining.kernels.structures.sets import Itemsets
from armining.kernels.structures.weighted_baskets import Baskets, get_rows

MIN_COUNTED_BUDGET = 8_000_000  # writing itemsets soon reaches a smaller budget
# The fractions of a shard's share of the budget at which the short itemsets, and then all, are counted.
_SHORT_COUNT_FRACTION, _FULL_COUNT_FRACTION = 1 / 128, 1 / 16
_MAX_INPUT_ITEMS_PER_ITEMSET = 8  # with fewer itemsets, reading the baskets again would dominate the run


def enforce_budget_by_counting(
    batches: Iterator[Itemsets], baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int
) -> Iterator[Itemsets]:
    """Yield `batches`, the itemsets of `shard`. Raise `ItemsetLimitExceeded` if a count exceeds `budget`.

    The first count stops at the shortest length at which the itemsets can far exceed `budget`. In random data
    nearly all of those are frequent, whereas a complete search spends its time on infrequent extensions.
    """
    stages = []
    if budget >= MIN_COUNTED_BUDGET:
        stages.append((_FULL_COUNT_FRACTION, constraints.max_length))
        short_length = compute_safe_max_length(len(constraints.min_counts), 2 * budget) + 1
        if short_length < constraints.max_length:
            stages.append((_SHORT_COUNT_FRACTION, short_length))
    itemset_count, min_itemset_count = 0, len(get_rows(baskets).items) // _MAX_INPUT_ITEMS_PER_ITEMSET
    for batch in batches:
        itemset_count += len(batch.counts)
        while stages and itemset_count > max(stages[-1][0] * budget / shard.shard_count, min_itemset_count):
            _check_itemset_count(baskets, constraints._replace(max_length=stages.pop()[1]), shard, budget)
        yield batch


def _check_itemset_count(baskets: Baskets, constraints: Constraints, shard: SearchShard, budget: int) -> None:
    """Count `shard` and then the following shards, while their mean exceeds a shard's share of `budget`.

    Raise `ItemsetLimitExceeded` if the total exceeds `budget`. If all shards together do, at least one of
    them continues to that point.
    """
    total_count = 0
    for counted_shards in range(1, shard.shard_count + 1):
        next_shard = shard._replace(shard_index=(shard.shard_index + counted_shards - 1) % shard.shard_count)
        total_count += auto.count_itemsets(baskets, constraints, next_shard, budget)
        if total_count > budget:
            raise ItemsetLimitExceeded
        if total_count * shard.shard_count <= budget * counted_shards:
            return
