"""Itemsets and rules in the schemas of MLlib. Workers import this module, and not `pyspark.ml`."""

import pyarrow as pa

from armining.kernels.structures.sets import Itemsets
from armining.transactions.vocabulary import Vocabulary


def build_itemset_batch(vocabulary: Vocabulary, itemsets: Itemsets) -> pa.RecordBatch:
    return pa.record_batch({"items": vocabulary.decode_itemsets(itemsets.sets)[0], "freq": itemsets.counts})


def build_rule_batch(basket_count: int, rules: pa.RecordBatch) -> pa.RecordBatch:
    """Return `rules` with lift computed in two divisions, so that it equals MLlib's exactly."""
    lift = rules["confidence"].to_numpy() / (rules["consequent_count"].to_numpy() / basket_count)
    columns = {name: rules[name] for name in ("antecedent", "consequent", "confidence")}
    return pa.record_batch(columns | {"lift": lift, "support": rules["support"]})
