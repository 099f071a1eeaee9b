"""An unbiased estimate of the number of frequent itemsets, from a bounded sample of Eclat's search tree.

The tree is traversed level by level. A level that exceeds its work budget is sampled, and each sampled node's
weight is divided by its inclusion probability. This is Knuth's tree size estimator (1975) on many paths at
once, with importance sampling that favors nodes likely to have large subtrees.
"""

from typing import NamedTuple

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.structures import sets
from armining.kernels.structures.bitsets import (
    WordArray,
    count_trailing_zeros,
    fill_item_bitsets,
    get_word_count,
    popcount,
)
from armining.kernels.structures.sets import (
    CodeArray,
    Float64Array,
    Int64Array,
    Itemsets,
    SetArray,
    get_set_count,
)

# Words and items read per level. Sampling error matters most near the root, so the budget starts high.
_INITIAL_WORK_BUDGET, _MIN_WORK_BUDGET = 12_000_000, 2_000_000
_MIN_LEVEL_NODES, _MAX_LEVEL_NODES = 50, 4000  # sampled per level, regardless of their cost


class BasketIndex(NamedTuple):
    """Baskets in horizontal and vertical format."""

    baskets: SetArray
    words: WordArray  # per item, the bitset of its baskets
    counts: Int64Array
    typical_length: int  # the mean basket length, weighted by length


class ItemsetCountEstimate(NamedTuple):
    """The estimated number of frequent itemsets."""

    itemset_count: float
    is_exact: bool  # whether the whole tree of the indexed baskets was traversed


class _SampledNodes(NamedTuple):
    """The sampled itemsets of one level. Node `i` has the *tail* `siblings[tail_starts[i]:tail_stops[i]]`."""

    itemsets: SetArray  # items in search order, without perfect extensions
    counts: Int64Array
    siblings: CodeArray
    tail_starts: Int64Array
    tail_stops: Int64Array


def build_basket_index(baskets: SetArray, item_count: int) -> BasketIndex:
    """Index `baskets`, whose codes are below `item_count`."""
    words = np.zeros(item_count * _get_bitset_width(baskets), np.uint64)
    fill_item_bitsets(baskets, words)
    typical_length = int(np.square(sets.get_lengths(baskets)).sum()) // max(1, len(baskets.items))
    return BasketIndex(baskets, words, np.bincount(baskets.items, minlength=item_count), typical_length)


def estimate_itemset_count(
    index: BasketIndex, min_count: int, max_itemsets: float, rng: np.random.Generator
) -> ItemsetCountEstimate:
    """Estimate the number of itemsets in at least `min_count` baskets of `index`, sampling with `rng`.

    The traversal stops once the estimate exceeds `max_itemsets`.
    """
    frequent = np.flatnonzero(index.counts >= min_count)
    extensions = Itemsets(sets.from_lengths(np.array([len(frequent)]), frequent), index.counts[frequent])
    itemsets = sets.create_empty_sets(1)
    counts = np.array([sets.get_set_count(index.baskets)])
    weights = np.ones(1)
    total, is_exact, work_budget = 0.0, True, _INITIAL_WORK_BUDGET
    while True:
        # Each perfect extension doubles the number of itemsets that a node and its descendants represent.
        parents = np.repeat(np.arange(len(counts)), sets.get_lengths(extensions.sets))
        is_perfect = extensions.counts == counts[parents]
        multipliers = np.exp2(np.bincount(parents[is_perfect], minlength=len(counts)).clip(max=500))
        total += float(weights @ (multipliers - 1))

        # The other extensions form the next level, by ascending count. A node's tail is its later siblings.
        order = np.flatnonzero(~is_perfect)
        order = order[np.argsort((parents[order] << 32) | extensions.counts[order], kind="stable")]
        parents, siblings, counts = parents[order], extensions.sets.items[order], extensions.counts[order]
        weights = (weights * multipliers)[parents]
        total += float(weights.sum())
        tail_stops = np.cumsum(np.bincount(parents))[parents]
        tail_lengths = tail_stops - np.arange(1, len(tail_stops) + 1)
        if total > max_itemsets or not tail_lengths.any():
            return ItemsetCountEstimate(total, is_exact and total <= max_itemsets)

        costs = _get_bitset_width(index.baskets) + np.minimum(
            tail_lengths * np.minimum(counts, _get_bitset_width(index.baskets)),
            tail_lengths + counts * index.typical_length,
        )
        probabilities = _compute_inclusion_probabilities(
            _estimate_importance(weights, tail_lengths, counts / min_count), costs / work_budget
        )
        work_budget = max(_MIN_WORK_BUDGET, work_budget // 2)
        is_exact &= bool((probabilities[tail_lengths > 0] == 1).all())
        sampled = np.flatnonzero(np.diff(np.floor(np.cumsum(np.append(rng.random(), probabilities)))))
        itemsets = _append_items(sets.take_sets(itemsets, parents[sampled]), siblings[sampled])
        counts, weights = counts[sampled], weights[sampled] / probabilities[sampled]
        extensions = _find_extensions(
            index, _SampledNodes(itemsets, counts, siblings, sampled + 1, tail_stops[sampled]), min_count
        )


def _get_bitset_width(baskets: SetArray) -> int:
    """Return the word count of a bitset of `baskets`."""
    return -(-sets.get_set_count(baskets) // 64)


def _estimate_importance(
    weights: Float64Array, tail_lengths: Int64Array, support_ratios: Float64Array
) -> Float64Array:
    """Estimate each subtree's relative size. An error here increases the variance but adds no bias.

    The estimate combines two heuristics: long `tail_lengths`, and high `support_ratios` of count to minimum
    count.
    """
    by_tail = weights * np.square(tail_lengths)
    by_count = weights * np.sqrt(tail_lengths) * support_ratios**1.5
    importance: Float64Array = by_tail / by_tail.sum() + by_count / by_count.sum()
    return importance


def _compute_inclusion_probabilities(
    importance: Float64Array, budget_fractions: Float64Array
) -> Float64Array:
    """Return probabilities proportional to `importance`, capped at 1, that fit the work budget.

    `budget_fractions` is each node's cost as a fraction of the budget. Its expected sum over the sample is at
    most 1.
    """
    budget_fractions = budget_fractions.clip(1 / _MAX_LEVEL_NODES, 1 / _MIN_LEVEL_NODES)
    probabilities = (importance > 0).astype(np.float64)
    if probabilities @ budget_fractions <= 1:
        return probabilities
    is_certain = np.zeros(len(budget_fractions), bool)
    while True:
        scale = (1 - budget_fractions[is_certain].sum()) / (importance @ (budget_fractions * ~is_certain))
        probabilities = np.minimum(1, importance * scale)
        if np.count_nonzero(probabilities == 1) <= np.count_nonzero(is_certain):
            return np.asarray(probabilities, np.float64)
        is_certain = probabilities == 1


def _append_items(itemsets: SetArray, items: CodeArray) -> SetArray:
    """Append `items[i]` to row `i` of `itemsets`, whose rows all have the same length."""
    rows = np.column_stack([itemsets.items.reshape(len(items), -1), items])
    return sets.from_lengths(sets.get_lengths(itemsets) + 1, rows.ravel())


def _find_extensions(index: BasketIndex, nodes: _SampledNodes, min_count: int) -> Itemsets:
    """Return, for each of `nodes`, the tail items that reach `min_count`, with one support count per item."""
    capacity = int((nodes.tail_stops - nodes.tail_starts).sum())
    offsets = np.zeros(len(nodes.counts) + 1, np.int64)
    items, counts = np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    _count_tails(index, nodes, min_count, Itemsets(SetArray(offsets, items), counts))
    return Itemsets(SetArray(offsets, items[: offsets[-1]]), counts[: offsets[-1]])


@kernel
def _count_tails(index: BasketIndex, nodes: _SampledNodes, min_count: int, result: Itemsets) -> None:
    """Write the frequent tail items of `nodes` to `result`, which must have capacity for all tail items.

    Each tail is counted on the bitsets of `index`, or by scanning the node's baskets if that is cheaper.
    """
    words, (offsets, items), width = index.words, index.baskets, get_word_count(get_set_count(index.baskets))
    # The node's bitset in sparse form: its nonzero words and their indices.
    node_words, word_indices = np.empty(width, np.uint64), np.empty(width, np.uint64)
    item_counts = np.zeros(len(index.counts), np.int64)
    end = 0
    for node in range(len(nodes.counts)):
        nonzero_count = width
        for word_index in range(width):
            node_words[word_index], word_indices[word_index] = ~np.uint64(0), word_index
        for offset in range(nodes.itemsets.offsets[node], nodes.itemsets.offsets[node + 1]):
            bitset_offset = np.uint64(nodes.itemsets.items[offset] * width)
            previous_count = nonzero_count
            nonzero_count = 0
            for i in range(previous_count):
                word = node_words[i] & words[bitset_offset + word_indices[i]]
                node_words[nonzero_count], word_indices[nonzero_count] = word, word_indices[i]
                nonzero_count += word != 0

        tail = nodes.siblings[nodes.tail_starts[node] : nodes.tail_stops[node]]
        scans_rows = nodes.counts[node] * index.typical_length < len(tail) * nonzero_count
        if scans_rows:
            for item in tail:
                item_counts[item] = 0
            for i in range(nonzero_count):
                word = node_words[i]
                while word:
                    row = 64 * np.int64(word_indices[i]) + count_trailing_zeros(word)
                    for item_offset in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
                        item_counts[np.uint32(items[item_offset])] += 1
                    word &= word - np.uint64(1)
        for item in tail:
            bitset_offset, support_count = np.uint64(item * width), item_counts[item] if scans_rows else 0
            for i in range(0 if scans_rows else nonzero_count):
                support_count += popcount(node_words[i] & words[bitset_offset + word_indices[i]])
            if support_count >= min_count:
                result.sets.items[end], result.counts[end] = item, support_count
                end += 1
        result.sets.offsets[node + 1] = end
