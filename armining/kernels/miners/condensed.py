"""Selection of the miner for closed and maximal itemsets.

Both properties are defined against every conflict-free superset, regardless of its root or length. Each miner
tests them on the itemset's own baskets. The result for a root is therefore exact given only the baskets that
contain the root, and the results of shards need no merging.
"""

from collections.abc import Iterator

from armining.kernels.miners import lcm, maxminer, pincer
from armining.kernels.search.candidate_generation import restrict_to_shard
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.output_buffer import enforce_budget
from armining.kernels.structures.sets import Itemsets
from armining.kernels.structures.weighted_baskets import Baskets

# Any other algorithm name selects LCM.
_MAXIMAL_MINERS = {"maxminer": maxminer.mine_itemsets, "pincer": pincer.mine_itemsets}


def mine_itemsets(
    baskets: Baskets,
    constraints: Constraints,
    shard: SearchShard,
    budget: int,
    *,
    itemset_type: str,
    algorithm: str,
) -> Iterator[Itemsets]:
    """Yield the itemsets of `itemset_type` in `shard`, in batches, at most `budget` in total.

    `itemset_type` is `closed` or `maximal`. `algorithm` applies only to maximal itemsets.
    """
    constraints = restrict_to_shard(constraints, shard)
    if itemset_type == "maximal" and algorithm in _MAXIMAL_MINERS:
        return enforce_budget(_MAXIMAL_MINERS[algorithm](baskets, constraints), budget)
    return lcm.mine_itemsets(baskets, constraints, budget, maximal=itemset_type == "maximal")
