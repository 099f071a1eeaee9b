"""The contract of all miners: constraints, search shards, and the error for an exceeded itemset budget."""

from typing import NamedTuple

import numpy as np

from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray


class Constraints(NamedTuple):
    """The conditions on the reported itemsets, over the item codes `range(len(min_counts))`.

    An itemset's *root* is its smallest code. An itemset is frequent if its support count is at least
    `min_counts[root]` and no two of its items conflict. Callers assign codes by ascending minimum count and
    then by ascending frequency, so the root has the itemset's lowest minimum count.
    """

    min_counts: Int64Array  # per item; at least 1
    root_mask: BoolMask  # per item, whether itemsets with this root are reported
    conflicts: SetArray  # per item, the items that no itemset may contain with it; symmetric, usually empty
    max_length: int  # of a reported itemset


class SearchShard(NamedTuple):
    """One of `shard_count` disjoint parts of a search. Their union is the complete result."""

    shard_index: int = 0
    shard_count: int = 1


class ItemsetLimitExceeded(Exception):  # noqa: N818
    """A search would report more itemsets than its `budget`."""

    def __init__(self, witness: CodeArray | None = None) -> None:
        super().__init__(witness)
        # A frequent itemset whose subsets alone exceed the budget; empty if the miner found none.
        self.witness = np.empty(0, np.int32) if witness is None else witness
