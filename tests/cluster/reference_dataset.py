"""Seeded baskets that need both of SON's passes, and their brute-force result."""

import random
from collections import Counter
from itertools import combinations

import pyarrow as pa
import pyarrow.parquet as pq

MIN_COUNT = 60
OPTIONS = {"min_count": MIN_COUNT, "min_confidence": 0.4, "partitions": 4}

_random = random.Random(5)
BASKETS = [[f"i{item}" for item in range(10) if _random.random() < 0.55 - item / 25] for _ in range(2000)]


def write_baskets(directory):
    directory.mkdir()
    for index in range(4):
        pq.write_table(pa.table({"items": BASKETS[index::4]}), directory / f"{index}.parquet")
    return str(directory)


def iter_subsets(items):
    return (subset for size in range(1, len(items) + 1) for subset in combinations(items, size))


def assert_tables_are_exact(itemsets, rules, baskets=BASKETS):
    """`itemsets` and `rules` are Arrow tables."""
    counts = Counter(subset for basket in baskets for subset in iter_subsets(basket))
    frequent = {items: count for items, count in counts.items() if count >= MIN_COUNT}
    actual = [(tuple(row["items"]), row["support_count"]) for row in itemsets.to_pylist()]
    assert sorted(actual) == sorted(frequent.items())
    expected = [
        (list(subset), sorted(set(items) - set(subset)), count / counts[subset])
        for items, count in frequent.items()
        for subset in iter_subsets(items)
        if subset != items and count / counts[subset] >= OPTIONS["min_confidence"]
    ]
    actual = [(row["antecedent"], row["consequent"], row["confidence"]) for row in rules.to_pylist()]
    assert expected
    assert sorted(actual) == sorted(expected)


def assert_model_is_exact(model, baskets=BASKETS):
    assert_tables_are_exact(model.itemsets.toArrow(), model.rules.toArrow(), baskets)


def assert_directory_is_exact(directory):
    assert_tables_are_exact(pq.read_table(directory / "itemsets"), pq.read_table(directory / "rules"))
