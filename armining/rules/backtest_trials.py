"""Leave-one-out trials of a recommendation index, counted in each task and summed on the driver."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining.execution.dataset import Dataset
from armining.execution.tasks import TaskContext
from armining.kernels.rules.leave_one_out import Methods, TrialBaskets, count_trial_ranks
from armining.kernels.structures import sets
from armining.kernels.structures.sets import CodeArray, Int64Array
from armining.rules.recommendation_index import RecommendationIndex, match_categories
from armining.transactions import arrays
from armining.transactions.blocks import SourceBlock, TransactionBlock, encode_group_items
from armining.transactions.casting import cast_or_null

BACKTEST_SCHEMA = pa.schema(
    {"method": pa.string(), "min_confidence": pa.float64(), "trial_count": pa.int64()}
    | dict.fromkeys(("hit_rate", "mean_reciprocal_rank", "coverage"), pa.float64())
)


class BacktestCounts(NamedTuple):
    """Sums over baskets, each multiplied by the basket's weight. Method 0 is the popularity baseline."""

    basket_count: int
    trial_count: int
    hit_counts: Int64Array  # for each method and rank
    covered_counts: Int64Array  # for each method


def count_trials(
    index: RecommendationIndex, blocks: Dataset[SourceBlock], k: int, min_confidences: Sequence[float]
) -> BacktestCounts:
    """Run the trials of `blocks` for the baseline and for the rules at each of `min_confidences`."""
    confidences = index.output_measures["confidence"].to_numpy().copy()
    thresholds = np.array([np.inf, *min_confidences])
    rule_stops = [np.flatnonzero(confidences >= threshold).max(initial=-1) + 1 for threshold in thresholds]
    uses_fallback = np.isinf(thresholds) | index.uses_fallback
    methods = Methods(thresholds, np.array(rule_stops), uses_fallback, confidences)
    task_counts = blocks.map_partitions(partial(_count_partition, index, methods, k)).collect_records()
    zeros = np.zeros(len(thresholds), np.int64)
    return _sum_counts([BacktestCounts(0, 0, zeros[:, None], zeros), *task_counts])


def build_backtest_table(counts: BacktestCounts, min_confidences: Sequence[float]) -> pa.Table:
    """Return a row of `BACKTEST_SCHEMA` for each method of `counts`. With no trial, the rates are null."""
    ranks = np.arange(1, counts.hit_counts.shape[1] + 1)
    totals = (
        counts.hit_counts.sum(axis=1).tolist(),
        [math.fsum(hit_counts / ranks) for hit_counts in counts.hit_counts],
        counts.covered_counts.tolist(),
    )
    columns = [
        ["popular", *["rules"] * len(min_confidences)],
        [None, *min_confidences],
        [counts.trial_count] * len(counts.covered_counts),
        *(
            [total / counts.trial_count if counts.trial_count else None for total in column]
            for column in totals
        ),
    ]
    return pa.table(columns, schema=BACKTEST_SCHEMA)


def _sum_counts(counts: Iterable[BacktestCounts]) -> BacktestCounts:
    return BacktestCounts._make(map(sum, zip(*counts, strict=True)))


def _count_partition(
    index: RecommendationIndex, methods: Methods, k: int, _: TaskContext, blocks: Iterator[SourceBlock]
) -> list[BacktestCounts]:
    counts = []
    for block in map(index.encoding.to_transaction_block, blocks):
        trials, trial_count = _build_trials(index, block)
        basket_count = (
            sets.get_set_count(block.baskets) if block.weights is None else int(block.weights.sum())
        )
        counts.append(
            BacktestCounts(basket_count, trial_count, *count_trial_ranks(index.rules, trials, methods, k))
        )
    return [_sum_counts(counts)] if counts else []


def _build_trials(index: RecommendationIndex, block: TransactionBlock) -> tuple[TrialBaskets, int]:
    """Return the baskets of `block` with their trials, and the weighted number of trials.

    An input item is a (group, item) pair. A basket that has no trial gets the group -1.
    """
    encoding, vocabulary = index.encoding, index.vocabulary
    items = cast_or_null(block.items, encoding.item_type)
    block = block._replace(baskets=sets.recode_items(block.baskets, _find_canonical_indices(index, items)))
    baskets, group_indices, item_indices = encode_group_items(block)
    singletons = TransactionBlock(
        block.items,
        sets.create_singletons(item_indices),
        block.groups,
        None if block.group_indices is None else group_indices,
    )
    expansions, model_groups = vocabulary.recode_block(encoding.encode_block(singletons))
    own_codes = vocabulary.lookup_codes(
        model_groups, arrays.find_indices(items, vocabulary.items)[item_indices]
    )
    is_product = ~match_categories(encoding, items)
    is_hidden = is_product & (arrays.find_indices(items, index.excluded_items) < 0)

    def count_matches(item_mask: sets.BoolMask) -> Int64Array:
        return np.diff(np.append(0, np.cumsum(item_mask[item_indices][baskets.items]))[baskets.offsets])

    trial_counts = np.where(count_matches(is_product) >= 2, count_matches(is_hidden), 0)
    weights = np.ones_like(trial_counts) if block.weights is None else block.weights.copy()
    groups = np.where(trial_counts > 0, vocabulary.get_basket_groups(block), np.int32(-1))
    trials = TrialBaskets(baskets, groups, weights, expansions, own_codes, is_hidden[item_indices])
    return trials, int(trial_counts @ weights)


def _find_canonical_indices(index: RecommendationIndex, items: pa.Array) -> CodeArray:
    """Return one index for all equal `items`, or -1 if the model removes them from baskets.

    A null could not be cast to the model's item type, and so is an unknown item of its own.
    """
    codes = arrays.factorize_values(items)[1]
    indices = np.where(items.is_valid(), arrays.find_representative_rows(codes)[codes], np.arange(len(items)))
    return np.where(arrays.find_indices(items, index.encoding.excluded_items) < 0, indices, -1).astype(
        np.int32
    )
