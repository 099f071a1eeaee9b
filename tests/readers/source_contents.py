"""Reading an input into plain Python values, on either engine."""

from collections import Counter
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from armining.execution.resources import open_temporary_scope
from armining.options.declarations import Options
from armining.readers.format_detection import open_reader
from armining.readers.sources import open_source
from armining.transactions.blocks import TransactionBlock, TransactionSource, sum_dropped_counts
from armining.transactions.item_encoding import ItemEncoding
from tests.pickling_engine import PicklingEngine
lazy from armining.spark.engine import SparkEngine
lazy from armining.spark.readers import open_spark_reader


class SourceContents(NamedTuple):
    source: TransactionSource
    rows: list  # a (group, items) for each basket, in the order of the blocks
    dropped_counts: Counter

    @property
    def basket_multiset(self):
        return Counter(items for _, items in self.rows)

    @property
    def item_counts(self):
        return Counter(item for _, items in self.rows for item in items)


def build_basket_multiset(*baskets):
    return Counter(map(frozenset, baskets))


def decode_block_rows(block):
    def to_hashable(values):
        return [tuple(value.values()) if isinstance(value, dict) else value for value in values.to_pylist()]

    items, groups, codes = to_hashable(block.items), to_hashable(block.groups), block.baskets.items.tolist()
    assert len(set(items)) == len(items)
    assert None not in items
    offsets = block.baskets.offsets.tolist()
    return [
        (
            groups[0 if block.group_indices is None else block.group_indices[row]],
            frozenset(items[code] for code in codes[start:stop]),
        )
        for row, (start, stop) in enumerate(pairwise(offsets))
    ]


def create_engine(spark, core_count=3):
    return PicklingEngine(core_count) if spark is None else SparkEngine(spark)


def create_reader_factory(spark):
    return open_reader if spark is None else partial(open_spark_reader, spark)


def read_source(data, spark=None, **option_values):
    """Read `data` on the session `spark`, or with no JVM if that is None."""
    options = Options(**option_values)
    with open_temporary_scope():
        source = open_source(create_engine(spark), create_reader_factory(spark)(data, options), options)
        encoded_source = ItemEncoding.create_identity(source.item_type).encode_source(source)
        cached = encoded_source.blocks.cache_records(prefetch=[TransactionBlock])
        blocks = cached.select_types(TransactionBlock).collect_records()
    assert all(block.items.type == source.item_type for block in blocks)
    assert all(block.groups.type == source.group_type for block in blocks)
    rows = [*decode_block_rows(block) for block in blocks]
    return SourceContents(source, rows, sum_dropped_counts(cached.metrics))
