"""The rusket equivalent of `armining mine --no-rules`. Arguments: INPUT OUTPUT MIN_COUNT ALGORITHM."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import rusket

from scripts.benchmarks.programs.sparse_matrix import read_sparse_matrix


def mine_itemsets(input_path: Path, min_count: int, algorithm: str) -> tuple[object, int]:
    """Return rusket's DataFrame of frequent itemsets, and the basket count."""
    item_names, matrix = read_sparse_matrix(input_path)
    basket_count = matrix.shape[0]
    min_support = (min_count - 0.5) / basket_count
    return rusket.mine(
        matrix, min_support, method=algorithm, column_names=item_names.to_pylist()
    ), basket_count


if __name__ == "__main__":
    itemsets, basket_count = mine_itemsets(Path(sys.argv[1]), int(sys.argv[3]), sys.argv[4])
    support_counts = np.rint(itemsets.support.to_numpy(float) * basket_count).astype(np.int64)
    directory = Path(sys.argv[2], "itemsets")
    directory.mkdir(parents=True)
    table = pa.table({"items": pa.array(itemsets.itemsets), "support_count": support_counts})
    pq.write_table(table, directory / "part-00000.parquet")
