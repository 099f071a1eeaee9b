import numpy as np
import pyarrow as pa

from armining.itemsets.mined_itemsets import cache_saved_itemsets
from armining.itemsets.search_spec import aggregate_group_statistics
from armining.transactions.vocabulary import Vocabulary
from tests.kernels.oracle import collect_itemsets


def test_saved_counts_are_split_by_the_mined_column(engine):
    codes = pa.table({"group": [0, 0, 1, 1], "item": list("abab"), "count": [9] * 4, "min_count": [1] * 4})
    vocabulary = Vocabulary.from_table(codes, pa.array(["east", "west"]), np.array([9, 9]), "shop")
    itemsets = pa.record_batch({"shop": ["west"], "items": [["a", "b"]], "support_count": [4]})
    counts = pa.record_batch(
        {
            "shop": ["east", "east", "west"],
            "items": [["a"], ["a", "b"], ["b"]],
            "support_count": [7, 2, 5],
            "mined": [True, False, False],
        }
    )
    mined, auxiliary = cache_saved_itemsets(
        vocabulary, engine.distribute_records([itemsets]), engine.distribute_records([counts[:2], counts[2:]])
    )
    assert collect_itemsets(mined.collect_records()) == {(0,): 7, (2, 3): 4}
    assert collect_itemsets(auxiliary.collect_records()) == {(0, 1): 2, (3,): 5}
    assert np.array(aggregate_group_statistics(mined, 2)).tolist() == [[1, 1], [1, 2]]
