"""The entry point of all miners: selection by algorithm and itemset type."""

from collections.abc import Iterator

from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.structures.sets import Itemsets
from armining.kernels.structures.weighted_baskets import Baskets
lazy from armining.kernels.miners import apriori, auto, budget_check, condensed, eclat, fpgrowth, hmine

ALGORITHMS = ("auto", "apriori", "eclat", "fpgrowth", "hmine")
_SINGLE_SHARD = SearchShard()


def mine_itemsets(
    baskets: Baskets,
    constraints: Constraints,
    *,
    algorithm: str = "auto",
    itemset_type: str = "all",
    shard: SearchShard = _SINGLE_SHARD,
    budget: int,
) -> Iterator[Itemsets]:
    """Yield each itemset of `baskets` in `shard` that satisfies `constraints` once, in bounded batches.

    `itemset_type` is `all`, `closed` or `maximal`. Raise `ItemsetLimitExceeded` instead of yielding more than
    `budget` itemsets, or earlier if a lower bound or a count shows that all shards together exceed it. A
    miner is compiled only when it runs.
    """
    # Convert NumPy scalars to `int`, so that each kernel is compiled for one signature.
    constraints = constraints._replace(max_length=int(constraints.max_length))
    arguments = baskets, constraints, SearchShard(int(shard.shard_index), int(shard.shard_count)), int(budget)
    if itemset_type != "all":
        return condensed.mine_itemsets(*arguments, itemset_type=itemset_type, algorithm=algorithm)
    match algorithm:
        case "auto":
            batches = auto.mine_itemsets(*arguments)
        case "apriori":
            batches = apriori.mine_itemsets(*arguments)
        case "eclat":
            batches = eclat.mine_itemsets(*arguments)
        case "fpgrowth":
            batches = fpgrowth.mine_itemsets(*arguments)
        case "hmine":
            batches = hmine.mine_itemsets(*arguments)
        case _:
            raise ValueError(f"algorithm is {algorithm!r}: use one of {', '.join(ALGORITHMS)}")
    return budget_check.enforce_budget_by_counting(batches, *arguments)
