"""Assigning rows to the tasks of a shuffle."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from armining.kernels.structures import hashing
from armining.kernels.structures.sets import Int64Array, SetArray


def group_rows_by_label(labels: NDArray[np.integer], label_count: int) -> list[Int64Array]:
    """Return the row indices of each label below `label_count`. Rows with a negative label are dropped."""
    order = np.argsort(labels.astype(np.min_scalar_type(-label_count - 1)), kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(label_count)))[1:]


def assign_hash_partitions(hashes: NDArray[np.uint64], partition_count: int) -> Int64Array:
    """Return a partition for each of `hashes`, from the high bits: hash tables use the low ones."""
    return ((hashes >> np.uint64(32)) * np.uint64(partition_count) >> np.uint64(32)).view(np.int64)


def partition_itemsets(itemsets: SetArray, partition_count: int) -> Iterator[tuple[int, Int64Array]]:
    """Yield `(partition, row indices)` for each non-empty partition. Equal itemsets share a partition."""
    labels = assign_hash_partitions(hashing.hash_sets(itemsets), partition_count)
    partitions = enumerate(group_rows_by_label(labels, partition_count))
    return ((partition, rows) for partition, rows in partitions if len(rows))
