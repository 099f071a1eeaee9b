"""High-utility itemset mining on one partition, and a lower bound on the size of its result."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armining.kernels.search import value_search
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.search.value_search import ValueOutput, ValueSearch, ValueStacks
from armining.kernels.structures import sets
from armining.kernels.structures.sets import CodeArray, Int64Array, Itemsets, SetArray

BATCH_ITEMS = 1 << 20
_MIN_BATCH_ITEMS = 1 << 14
# In dense baskets a few roots have most of the work, so shards divide longer itemsets.
_MIN_DENSITY, _DENSE_SHARD_LENGTH = 0.1, 3
_MAX_REMOVED_ITEMS = 64  # the subsets of 64 items exceed every budget


class ValuedBaskets(NamedTuple):
    """Non-empty baskets of ascending codes. The absolute values must sum to less than 2**63."""

    baskets: SetArray
    values: Int64Array  # aligned with `baskets.items`, and already multiplied by `weights`
    weights: Int64Array  # per basket; at least 1


class ValuedItemsets(NamedTuple):
    """Itemsets, and the sum of each item's values over the baskets that contain the itemset."""

    itemsets: Itemsets
    values: Int64Array  # aligned with `itemsets.sets.items`


def mine_high_value_itemsets(
    data: ValuedBaskets, constraints: Constraints, min_value: int, shard: SearchShard
) -> Iterator[ValuedItemsets]:
    """Yield the itemsets of `shard` that meet `constraints` and whose value is at least `min_value`.

    The search is fastest if codes ascend by the total value of the baskets that contain them. It does not
    depend on the order of the baskets. Between batches, the caller may clear `constraints.root_mask`.
    """
    if not len(data.values):
        return
    search = _create_search(data.baskets, constraints, min_value, shard)
    stacks, progress = _create_stacks(data, len(constraints.min_counts)), search.progress[0]
    status, capacity = value_search.OUTPUT_FULL, max(_MIN_BATCH_ITEMS, len(search.nodes))
    while status != value_search.FINISHED:
        output = ValueOutput(
            np.empty(capacity + 1, np.int64), np.empty(capacity, np.int32), *np.empty((2, capacity), np.int64)
        )
        output.offsets[0] = progress["itemset_count"] = 0
        while (status := value_search.resume_search(search, stacks, output)) == value_search.STACK_FULL:
            stacks = ValueStacks(*map(_ensure_length, stacks, search.required_sizes.tolist(), strict=True))
        if itemset_count := progress["itemset_count"]:
            item_count = output.offsets[itemset_count]
            item_sets = SetArray(output.offsets[: itemset_count + 1].copy(), output.items[:item_count])
            itemsets = Itemsets(item_sets, output.counts[:itemset_count].copy())
            yield ValuedItemsets(itemsets, output.values[:item_count])
        capacity = max(capacity, min(4 * capacity, BATCH_ITEMS))


def count_high_value_subsets(data: ValuedBaskets, itemset: CodeArray, min_value: int) -> int:
    """Return a lower bound on the subsets of `itemset` that contain its root and reach `min_value`.

    A subset loses the values of the removed items, and the negative values of the baskets that it gains.
    """
    is_member = np.isin(data.baskets.items, itemset)
    starts = data.baskets.offsets[:-1]
    missing_counts = len(itemset) - np.add.reduceat(is_member, starts, dtype=np.int64)
    negative_sums = np.add.reduceat(np.minimum(data.values, 0) * is_member, starts)
    is_counted = is_member & np.repeat(missing_counts == 0, sets.get_lengths(data.baskets))
    item_values = data.values[is_counted].reshape(-1, len(itemset)).sum(axis=0)
    cumulative_losses = np.cumsum(np.append(0, np.sort(np.maximum(item_values[1:], 0))))
    surplus, subset_count = int(item_values.sum()) - min_value, 1
    for removed_count in range(1, min(len(itemset) - 1, _MAX_REMOVED_ITEMS) + 1):
        surplus += int(negative_sums[missing_counts == removed_count].sum())
        # Any `removed_count` of the k cheapest items lose at most as much as the last of them together.
        max_losses = cumulative_losses[removed_count:] - cumulative_losses[:-removed_count]
        subset_count += math.comb(removed_count - 1 + int((max_losses <= surplus).sum()), removed_count)
    return subset_count


def _create_search(
    baskets: SetArray, constraints: Constraints, min_value: int, shard: SearchShard
) -> ValueSearch:
    item_count, basket_count = len(constraints.min_counts), sets.get_set_count(baskets)
    nodes = np.zeros(sets.get_lengths(baskets).max() + 1, value_search.NODE)
    nodes[0]["row_start"], nodes[0]["row_stop"], nodes[0]["next_extension"] = 1, basket_count + 1, -1
    is_dense = len(baskets.items) >= _MIN_DENSITY * item_count * basket_count
    return ValueSearch(
        constraints,
        min_value,
        shard,
        shard_length=_DENSE_SHARD_LENGTH if is_dense else 1,
        nodes=nodes,
        progress=np.zeros(1, value_search.PROGRESS),
        required_sizes=np.zeros(len(ValueStacks._fields), np.int64),
        item_sums=np.zeros(item_count, value_search.EXTENSION),
        item_keys=np.zeros(item_count, np.uint64),
        observed_items=np.empty(item_count + 1, np.uint32),
        slots=np.empty(4 * basket_count, np.uint32),
    )


def _create_stacks(data: ValuedBaskets, item_count: int) -> ValueStacks:
    """Return stacks that contain `data` as the rows of the root node, and have space for its children."""
    basket_count, entry_count = len(data.weights), len(data.values)
    rows, entries = (
        np.zeros(3 * basket_count, value_search.ROW),
        np.empty(3 * entry_count, value_search.ENTRY),
    )
    rows["end"][: basket_count + 1], rows["weight"][1 : basket_count + 1] = data.baskets.offsets, data.weights
    entries["item"][:entry_count], entries["value"][:entry_count] = data.baskets.items, data.values
    return ValueStacks(
        rows,
        entries,
        occurrences=np.empty(len(entries), value_search.OCCURRENCE),
        prefix_values=np.empty(basket_count, np.int64),
        extensions=np.empty(3 * item_count, value_search.EXTENSION),
    )


def _ensure_length(stack: np.ndarray, min_length: int) -> np.ndarray:
    if len(stack) >= min_length:
        return stack
    grown = np.empty(2 * min_length, stack.dtype)
    grown[: len(stack)] = stack
    return grown
