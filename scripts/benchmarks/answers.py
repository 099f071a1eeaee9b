"""Row counts and order-independent checksums, for comparing the results of different tools."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from numpy.typing import NDArray

type Answer = dict[str, int]  # counts and checksums, by name
type DeferredAnswer = Callable[[], Answer]  # a runner returns one, so that checksums are never timed


def checksum_columns(table_name: str, *columns: pa.Array | NDArray[np.number]) -> Answer:
    """Return the row count and checksum of `columns`. A list value is hashed as a set of strings."""
    row_hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        row_hashes = pd.util.hash_array(row_hashes + _hash_values(column))
    return {table_name: len(row_hashes), f"{table_name}_checksum": int(row_hashes.sum())}


def checksum_parquet(table_name: str, path: Path, *column_names: str) -> Answer:
    """Return `checksum_columns` of the Parquet files in `path`, reading one batch at a time."""
    totals = {table_name: 0, f"{table_name}_checksum": 0}
    for batch in ds.dataset(path).to_batches(columns=list(column_names)):
        for key, value in checksum_columns(table_name, *batch.columns).items():
            totals[key] = (totals[key] + value) % 2**64
    return totals


def checksum_result(
    directory: Path, count_column: str = "support_count", rule_column: str = "confidence"
) -> Answer:
    """Checksum the itemsets in `directory` with `count_column`, and any rules with `rule_column`."""
    answer = checksum_parquet("itemsets", directory / "itemsets", "items", count_column)
    if any(directory.glob("rules/*.parquet")):
        answer |= checksum_parquet("rules", directory / "rules", "antecedent", "consequent", rule_column)
    return answer


def compare_answers(left: Answer, right: Answer) -> bool | None:
    """Return whether the shared keys have equal values, or None if no key is shared."""
    shared_keys = left.keys() & right.keys()
    return all(left[key] == right[key] for key in shared_keys) if shared_keys else None


def _hash_values(column: pa.Array | NDArray[np.number]) -> NDArray[np.uint64]:
    if isinstance(column, np.ndarray) or not hasattr(column.type, "value_field"):
        return pd.util.hash_array(np.asarray(column, np.float64))
    items = pc.dictionary_encode(column.flatten())
    names = items.dictionary.cast(pa.string()).to_numpy(zero_copy_only=False)
    prefix_sums = np.cumsum(np.append(np.uint64(0), pd.util.hash_array(names)[items.indices.to_numpy()]))
    return np.diff(prefix_sums[np.cumsum(np.append(0, column.value_lengths()))])
