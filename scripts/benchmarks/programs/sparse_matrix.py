"""Parquet baskets as a sparse matrix: the fastest and smallest input for the one-machine libraries."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_matrix


def read_sparse_matrix(path: Path) -> tuple[pa.Array, csr_matrix]:
    """Return the item names, and a row per basket. Dictionary encoding avoids a string per occurrence."""
    table = pq.read_table(path, columns=["items"], read_dictionary=["items.list.element"])
    lists = table.unify_dictionaries()["items"].combine_chunks()
    items = lists.flatten()
    csr_arrays = (
        np.ones(len(items), bool),
        items.indices.to_numpy(writable=True, zero_copy_only=False),
        lists.offsets,
    )
    return items.dictionary, csr_matrix(csr_arrays, (len(lists), len(items.dictionary)), copy=True)
