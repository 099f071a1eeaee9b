"""The k rules of highest support: the search is repeated until each group's minimum count gives k rules.

A round that gives k rules has found every rule that meets its minimum count, and therefore the top k. Each
round has a small itemset budget, so a minimum count that is too low fails early and is then bisected.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from armining.execution.resources import open_scope, register_release
from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array
from armining.pipeline.itemset_budget import enforce_itemset_budget
from armining.pipeline.itemset_search import MiningRequest, SearchResult
from armining.rules.scoring import ScoredRules, score_rules
from armining.transactions import arrays

_MIN_ROUND_BUDGET = 250_000
_CONVERGENCE_RATIO = 1.1  # bisection stops when the upper bound is within this ratio of the minimum count


@dataclass
class _BisectionState:
    """For each group, the next minimum count to try and its exclusive bounds."""

    min_counts: Int64Array
    floors: Int64Array  # the minimum counts that the options set
    upper_bounds: Int64Array  # gave fewer than k rules
    lower_bounds: Int64Array  # exceeded the round's budget; 0 if no count has

    def find_converged_groups(self, over_budget_mask: BoolMask, ratio: float) -> BoolMask:
        """Return the groups that are over budget, and whose upper bound is within `ratio`."""
        is_converged: BoolMask = self.upper_bounds <= np.maximum(self.min_counts + 1, self.min_counts * ratio)
        return over_budget_mask & is_converged

    def update_bounds(self, too_low_mask: BoolMask, too_high_mask: BoolMask, fractions: Float64Array) -> None:
        """Choose the next minimum counts, after a round that gave each group `fractions` of k rules."""
        self.lower_bounds = np.where(too_low_mask, self.min_counts, self.lower_bounds)
        self.upper_bounds = np.where(too_high_mask, self.min_counts, self.upper_bounds)
        extrapolated = self.min_counts * np.clip(0.8 * np.sqrt(fractions), 0.4, 0.8)
        geometric_means = np.sqrt(self.lower_bounds * self.upper_bounds.astype(float))
        midpoints = np.maximum(geometric_means, self.lower_bounds + 1)
        next_counts = np.where(self.lower_bounds > 0, midpoints, extrapolated).astype(np.int64)
        next_counts = np.maximum(np.minimum(next_counts, self.upper_bounds - 1), self.floors)
        self.min_counts = np.where(too_low_mask | too_high_mask, next_counts, self.min_counts)


def mine_top_k_rules(request: MiningRequest, k: int) -> tuple[SearchResult, ScoredRules]:
    """Return the last round's search, and the `k` rules of highest support in each group, with ties."""
    options, floors = request.options, request.min_counts
    budget = min(max(_MIN_ROUND_BUDGET, 50 * k), options.max_itemsets)
    initial_counts = np.maximum(_estimate_min_counts(request, k), floors)
    upper_bounds = np.maximum(request.dataset.group_basket_counts[1], initial_counts) + 1
    state = _BisectionState(initial_counts, floors, upper_bounds, np.zeros_like(floors))
    while True:
        is_full_budget = budget == options.max_itemsets
        with open_scope() as scope:
            result = request.run_search(state.min_counts, budget, stops_early=False)
            too_low_mask = result.over_budget_mask
            converged_mask = state.find_converged_groups(
                too_low_mask, 1 if is_full_budget else _CONVERGENCE_RATIO
            )
            if is_full_budget and converged_mask.any():
                enforce_itemset_budget(replace(result, over_budget_mask=converged_mask), options)
                too_low_mask = too_low_mask & ~converged_mask  # skipped under on_group_budget="skip"
            enforce_itemset_budget(replace(result, over_budget_mask=np.zeros_like(too_low_mask)), options)
            scored = score_rules(result.mined, request.encoding, options)
        excluded_mask = result.over_budget_mask | scored.skipped_mask | request.too_small_mask
        too_high_mask = (scored.rule_counts < k) & ~excluded_mask & (state.min_counts > floors)
        if not (too_low_mask | too_high_mask).any():
            register_release(scope.release_reference)
            return result, scored
        scope.release_reference()
        state.update_bounds(too_low_mask & ~converged_mask, too_high_mask, scored.rule_counts / k)
        if converged_mask.any() and not is_full_budget:
            budget = min(8 * budget, options.max_itemsets)
            state.lower_bounds[:] = 0


def _estimate_min_counts(request: MiningRequest, k: int) -> Int64Array:
    """Estimate the count of each group's `k`-th most frequent pair, assuming independent items."""
    groups, basket_counts = request.dataset.group_basket_counts
    shards = request.dataset.map_shards(partial(_select_top_counts, groups, k + 1))
    group_indices, counts = _sort_counts(*(np.concatenate(column) for column in zip(*shards, strict=True)))
    offsets = np.searchsorted(group_indices, np.arange(len(groups) + 1))
    padded_counts = np.append(counts, 0).astype(float)

    def get_counts(rank: int) -> np.ndarray:
        return padded_counts[np.minimum(offsets[:-1] + rank, offsets[1:] - 1)]

    products = np.maximum(get_counts(int((2 * k) ** 0.5)) ** 2, get_counts(0) * get_counts(k))
    estimates: Float64Array = np.maximum(products / np.maximum(basket_counts, 1), get_counts(1) // 64)
    return estimates.astype(np.int64)


def _select_top_counts(
    groups: pa.Array, max_item_count: int, shard: pa.Table
) -> tuple[Int64Array, Int64Array]:
    """Return the group indices and counts of each group's `max_item_count` most frequent items."""
    group_indices, counts = _sort_counts(
        arrays.find_indices(shard["group"], groups), shard["count"].to_numpy()
    )
    is_selected = np.arange(len(counts)) - np.searchsorted(group_indices, group_indices) < max_item_count
    return group_indices[is_selected], counts[is_selected]


def _sort_counts(group_indices: np.ndarray, counts: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Sort by group ascending, then by count descending."""
    order = np.lexsort([-counts, group_indices])
    return group_indices[order], counts[order]
