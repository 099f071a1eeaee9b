"""Synthetic baskets, after Agrawal and Srikant (1994): each is filled from weighted, corrupted patterns."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from armining.kernels.compilation import kernel
from armining.kernels.structures.sets import CodeArray, Float64Array, Int64Array, SetArray, from_lengths
from scripts.benchmarks.dataset_store import DatasetStore

_BATCH_BASKET_COUNT = 250_000  # in memory at once, and in one row group
_SAMPLING_TABLE_SIZE = 1 << 18  # each pattern has entries in proportion to its weight


@dataclass(frozen=True)
class Quest:
    """A generated data set. A seed gives the same baskets in any layout and any number of files.

    Parameters
    ----------
    baskets
        The number of baskets.
    length
        The mean number of items in a basket.
    items
        The number of distinct items.
    patterns
        The number of patterns: itemsets that tend to occur together.
    pattern_length
        The mean number of items in a pattern.
    skew
        The exponent of Zipf's law for item frequencies. 0 gives a uniform distribution.
    item_type
        Short strings, strings of about 50 characters, or integers.
    layout
        One row per basket or one row per item, in Parquet (arrays, long) or CSV (csv, long-csv).
    files
        The number of files.
    groups
        Add a column `shop` with this number of distinct values.
    seed
        The random seed of the patterns and the baskets.
    """

    baskets: int = 1_000_000
    length: float = 10
    items: int = 1000
    patterns: int = 2000
    pattern_length: float = 4
    skew: float = 0
    item_type: Literal["string", "long-string", "integer"] = "string"
    layout: Literal["arrays", "long", "csv", "long-csv"] = "arrays"
    files: int = 4
    groups: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("baskets", "length", "items", "patterns", "pattern_length", "files"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name}={getattr(self, name)}: give at least 1.")
        if self.groups and self.layout == "csv":
            raise ValueError(f"groups={self.groups} needs a column, which layout csv lacks: use long-csv.")

    @property
    def storage_name(self) -> str:
        defaults = vars(Quest(self.baskets))
        overrides = [f"{name}-{value}" for name, value in vars(self).items() if value != defaults[name]]
        return "-".join(["quest", str(self.baskets), *overrides])

    def write_files(self, path: Path, store: DatasetStore) -> None:
        write_baskets(self, path)


class _Patterns(NamedTuple):
    sets: SetArray
    sampling_table: CodeArray
    corruption: Float64Array  # per pattern, the probability of dropping one more item


def write_baskets(quest: Quest, directory: Path) -> None:
    """Write the baskets of `quest` into the new `directory`, one batch at a time."""
    directory.mkdir(parents=True)
    batches = _generate_batches(quest)
    pending = next(batches)
    for file_index, remaining_count in enumerate(
        np.diff(np.arange(quest.files + 1) * quest.baskets // quest.files)
    ):
        path = directory / f"part-{file_index:05}.{'csv' if 'csv' in quest.layout else 'parquet'}"
        with _open_writer(quest, path, _apply_layout(quest, pending[:0]).schema) as writer:
            while remaining_count:
                pending = pending if len(pending) else next(batches)
                batch, pending = pending[:remaining_count], pending[remaining_count:]
                writer.write(_apply_layout(quest, batch))
                remaining_count -= len(batch)


def build_hierarchy(quest: Quest) -> pa.Table:
    """Return three levels, with ten items per category and ten categories per department."""
    return pa.table(
        {
            "item": build_item_names(quest),
            "category": [f"c{item // 10}" for item in range(quest.items)],
            "department": [f"d{item // 100}" for item in range(quest.items)],
        }
    )


def build_item_names(quest: Quest) -> pa.Array:
    if quest.item_type == "integer":
        return pa.array(np.arange(quest.items, dtype=np.int32))
    template = (
        "sku{:05}" if quest.item_type == "string" else "Own brand product in the family size - no. {:07}"
    )
    return pa.array(map(template.format, range(quest.items)), pa.string())


def _generate_batches(quest: Quest) -> Iterator[pa.RecordBatch]:
    generator = np.random.default_rng(quest.seed)
    patterns, names = _generate_patterns(quest, generator), build_item_names(quest)
    for start_index in range(0, quest.baskets, _BATCH_BASKET_COUNT):
        basket_count = min(_BATCH_BASKET_COUNT, quest.baskets - start_index)
        sizes = 1 + generator.poisson(quest.length - 1, basket_count)
        baskets = _fill_baskets(patterns, sizes, quest.items, int(generator.integers(2**32)))
        items = pa.DictionaryArray.from_arrays(baskets.items, names, safe=False)
        columns = {"basket": np.arange(start_index, start_index + basket_count)}
        if quest.groups:
            columns["shop"] = np.random.default_rng([quest.seed, start_index]).integers(
                quest.groups, size=basket_count
            )
        columns["items"] = pa.ListArray.from_arrays(baskets.offsets.astype(np.int32), items)
        yield pa.record_batch(columns)


def _generate_patterns(quest: Quest, generator: np.random.Generator) -> _Patterns:
    """Return the patterns. Each shares some of its items, half on average, with its predecessor."""
    cumulative_weights = np.cumsum(generator.permutation(np.arange(1.0, quest.items + 1) ** -quest.skew))
    patterns = [np.empty(0, np.int64)]
    for size in 1 + generator.poisson(quest.pattern_length - 1, quest.patterns):
        shared_items = generator.permutation(patterns[-1])[: round(size * min(1, generator.exponential(0.5)))]
        new_items = np.searchsorted(
            cumulative_weights, generator.random(size - len(shared_items)) * cumulative_weights[-1]
        )
        patterns.append(np.union1d(shared_items, new_items))
    weights = np.cumsum(generator.exponential(size=quest.patterns))
    return _Patterns(
        from_lengths(np.array([len(pattern) for pattern in patterns[1:]]), np.concatenate(patterns)),
        np.searchsorted(weights, np.arange(_SAMPLING_TABLE_SIZE) * weights[-1] / _SAMPLING_TABLE_SIZE).astype(
            np.int32
        ),
        generator.normal(0.5, 0.1, quest.patterns).clip(0, 0.9),
    )


@kernel
def _fill_baskets(patterns: _Patterns, sizes: Int64Array, item_count: int, seed: int) -> SetArray:
    """Fill each basket with random subsets of `patterns`, until its length is about its entry in `sizes`.

    A pattern that does not fit is added anyway half of the time, and otherwise ends the basket.
    """
    np.random.seed(seed)
    pattern_offsets, max_pattern_length = patterns.sets.offsets, 0
    for pattern in range(len(pattern_offsets) - 1):
        max_pattern_length = max(max_pattern_length, pattern_offsets[pattern + 1] - pattern_offsets[pattern])
    offsets = np.zeros(len(sizes) + 1, np.int64)
    items = np.empty(sizes.sum() + max_pattern_length * len(sizes), np.int32)
    last_basket = np.full(item_count, -1, np.int64)
    end = 0
    for basket, size in enumerate(sizes):
        remaining_capacity = size
        while remaining_capacity > 0:
            pattern = patterns.sampling_table[int(np.random.random() * _SAMPLING_TABLE_SIZE)]
            stop = pattern_offsets[pattern + 1]
            retained_count = stop - pattern_offsets[pattern]
            while retained_count > 1 and np.random.random() < patterns.corruption[pattern]:
                retained_count -= 1
            if remaining_capacity < retained_count and remaining_capacity < size and np.random.random() < 0.5:
                break
            remaining_capacity -= retained_count
            for index in range(pattern_offsets[pattern], stop):
                if retained_count == stop - index or np.random.random() * (stop - index) < retained_count:
                    item = patterns.sets.items[index]
                    items[end] = item
                    end += last_basket[item] != basket
                    last_basket[item] = basket
                    retained_count -= 1
        offsets[basket + 1] = end
    return SetArray(offsets, items[:end])


def _apply_layout(quest: Quest, baskets: pa.RecordBatch) -> pa.RecordBatch:
    if quest.layout == "arrays":
        return baskets.drop_columns("basket")
    lists = baskets["items"]
    if quest.layout == "csv":
        return pa.record_batch({"line": pc.binary_join(lists.cast(pa.list_(pa.string())), ",")})
    row_indices = np.repeat(np.arange(len(lists)), lists.value_lengths())
    return baskets.drop_columns("items").take(row_indices).append_column("item", lists.flatten())


def _open_writer(quest: Quest, path: Path, schema: pa.Schema) -> pq.ParquetWriter | pyarrow.csv.CSVWriter:
    if "csv" not in quest.layout:
        # Without the Arrow schema, readers get strings, not dictionaries, as from a Spark file.
        return pq.ParquetWriter(path, schema, store_schema=False)
    is_long = quest.layout == "long-csv"
    options = pyarrow.csv.WriteOptions(
        include_header=is_long,
        delimiter="," if is_long else "\t",
        quoting_style="none",
    )
    return pyarrow.csv.CSVWriter(path, schema, write_options=options)
