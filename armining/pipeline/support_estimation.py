"""Estimates of the number of itemsets at a series of supports, from a sample of bounded size."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining import limits
from armining.execution.tasks import TaskContext
from armining.itemsets.support_thresholds import compute_min_count
from armining.kernels.counting import estimation
from armining.kernels.structures import sets
from armining.kernels.structures.sets import SetArray
from armining.presentation.dataset_profile import MAX_ESTIMATED_ITEMSETS
from armining.transactions import arrays
from armining.transactions.blocks import TransactionBlock
from armining.transactions.dataset import TransactionDataset

SUPPORT_LEVELS = (
    *(1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2),
    *(0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001, 0.0005, 0.0002, 0.0001),
)
# Below these counts, in all baskets and in a sample, a few baskets dominate an estimate.
_MIN_RELIABLE_COUNT, _MIN_SAMPLE_COUNT = 10, 25
_MAX_SUGGESTED_ITEMSETS = 20_000


class BasketSample(NamedTuple):
    baskets: SetArray  # of indices into the most frequent items
    length_histogram: Counter[int]  # of all baskets, sampled or not, by their number of distinct items


class SupportEstimate(NamedTuple):
    min_support: float
    min_count: int
    estimated_itemsets: int


class SupportEstimates(NamedTuple):
    estimates: list[SupportEstimate]  # descending, from the highest support that has an itemset
    over_limit_support: float | None  # the next support, if it has over MAX_ESTIMATED_ITEMSETS

    @property
    def suggested_min_support(self) -> float | None:
        """The lowest support with a small result and a reliable count; failing that, the highest."""
        small = [level for level in self.estimates if level.estimated_itemsets <= _MAX_SUGGESTED_ITEMSETS]
        reliable = [level for level in small if level.min_count >= _MIN_RELIABLE_COUNT]
        levels = reliable or small[:1] or self.estimates[:1]
        return levels[-1].min_support if levels else None


def compute_sample_rate(dataset: TransactionDataset) -> float:
    """Return the fraction of baskets that fits the profile's limits on baskets and entries."""
    entry_count = sum(length * count for length, count in dataset.length_histogram.items())
    return min(
        1,
        limits.MAX_PROFILE_BASKETS / max(1, dataset.basket_count),
        limits.MAX_PROFILE_ENTRIES / max(1, entry_count),
    )


def compute_item_capacity(dataset: TransactionDataset) -> int:
    """Return the number of items that can each have a bitset over the sample."""
    bit_count = 64 + compute_sample_rate(dataset) * dataset.basket_count
    return min(limits.MAX_PROFILE_ITEMS, int(limits.MAX_PROFILE_BITS / bit_count))


def draw_sample(dataset: TransactionDataset, items: pa.Array) -> BasketSample:
    """Return a uniform sample of the baskets, restricted to `items`, in one job."""
    samples = dataset.blocks.map_partitions(partial(_sample_partition, items, compute_sample_rate(dataset)))
    return _merge_samples(samples.collect_records())


def estimate_itemset_counts(
    sample: SetArray, basket_count: int, item_count: int, max_omitted_count: int
) -> SupportEstimates:
    """Estimate each of `SUPPORT_LEVELS` until `sample` is too small for a reliable estimate.

    `sample` has `item_count` items, and lacks those whose counts are at most `max_omitted_count`.
    """
    index, random = estimation.build_basket_index(sample, item_count), np.random.default_rng(0)
    sample_size = sets.get_set_count(sample)
    min_sample_count = 1 if sample_size == basket_count else _MIN_SAMPLE_COUNT
    estimates: list[SupportEstimate] = []
    counts = [int(compute_min_count(support, np.array([basket_count]))[0]) for support in SUPPORT_LEVELS]
    for support, count, previous_count in zip(SUPPORT_LEVELS, counts, [0, *counts], strict=False):
        sample_count = -(-count * sample_size // max(1, basket_count))
        if count <= max_omitted_count or sample_count < min_sample_count:
            break
        if count == previous_count:
            continue
        result = estimation.estimate_itemset_count(index, sample_count, MAX_ESTIMATED_ITEMSETS, random)
        if result.itemset_count > MAX_ESTIMATED_ITEMSETS:
            return SupportEstimates(estimates, support)
        if count < _MIN_RELIABLE_COUNT and not result.is_exact:
            break
        if result.itemset_count:
            estimates.append(SupportEstimate(support, count, int(float(f"{result.itemset_count:.2g}"))))
    return SupportEstimates(estimates, None)


def _sample_partition(
    items: pa.Array, rate: float, _: TaskContext, blocks: Iterator[TransactionBlock]
) -> list[BasketSample]:
    return [_merge_samples(_sample_block(items, rate, block) for block in blocks)]


def _sample_block(items: pa.Array, rate: float, block: TransactionBlock) -> BasketSample:
    baskets = sets.recode_items(block.baskets, np.arange(len(block.items), dtype=np.int32))  # deduplicates
    random, row_count = np.random.default_rng(block.fingerprint), sets.get_set_count(baskets)
    if block.weights is None:
        rows = np.flatnonzero(random.random(row_count) < rate)
    else:
        rows = np.repeat(np.arange(row_count), random.binomial(block.weights, rate))
    counts = np.bincount(sets.get_lengths(baskets), block.weights).astype(np.int64)
    lengths = np.flatnonzero(counts)
    return BasketSample(
        sets.recode_items(sets.take_sets(baskets, rows), arrays.find_indices(block.items, items)),
        Counter(dict(zip(lengths.tolist(), counts[lengths].tolist(), strict=True))),
    )


def _merge_samples(samples: Iterable[BasketSample]) -> BasketSample:
    parts = list(samples)
    return BasketSample(
        sets.concatenate_sets([part.baskets for part in parts]),
        sum((part.length_histogram for part in parts), Counter()),
    )
