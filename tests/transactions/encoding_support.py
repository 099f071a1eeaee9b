"""Sources in the `table` layout, and encoded baskets as Python sets."""

import json
import pickle
from itertools import pairwise

import pyarrow as pa

from armining.options.declarations import Options, parse_options
from armining.transactions.blocks import TransactionSource
from armining.transactions.encoded_reading import read_encoded_dataset
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.side_tables import SideTables
from armining.transactions.table_layout import build_column_block
from tests.in_memory_data import split_rows
from tests.pickling_engine import ListDataset, PicklingEngine


def create_table_source(columns, task_count=3, groups=None, is_text=False):
    batch = pa.record_batch(columns)
    groups = None if groups is None else pa.array(groups)
    tasks = [
        [build_column_block(batch[rows], None if groups is None else groups[rows])]
        for rows in split_rows(len(batch), task_count)
    ]
    group_type = pa.null() if groups is None else groups.type
    blocks = ListDataset(PicklingEngine(), tasks)
    return TransactionSource(
        blocks, pa.string(), group_type, "table", "spark", schema=batch.schema, is_text=is_text
    )


def to_python_sets(index_sets, items):
    names = items.to_pylist()
    return [
        {names[code] for code in index_sets.items[start:stop]} for start, stop in pairwise(index_sets.offsets)
    ]


def decode_baskets(*blocks):
    return [*to_python_sets(block.baskets, block.items) for block in blocks]


def read_with_options(source, **options):
    """Return the dataset and the encoding of `source`. A `hierarchy` is an Arrow table or a mapping."""
    hierarchy = options.get("hierarchy")
    if isinstance(hierarchy, dict):
        hierarchy = pa.table({"item": list(hierarchy), "value": list(hierarchy.values())})
    return read_encoded_dataset(source, parse_options(Options, options), SideTables(hierarchy))


def encode_baskets(source, **options):
    """Return the encoded baskets of `source` as sets, and the encoding."""
    dataset, encoding = read_with_options(source, **options)
    return decode_baskets(*dataset.blocks.collect_records()), encoding


def reload_encoding(encoding):
    """Return `encoding` after a round trip through its saved form and through pickle."""
    saved, links = encoding.to_saved()
    return pickle.loads(
        pickle.dumps(ItemEncoding.from_saved(json.loads(json.dumps(saved)), links, encoding.item_type))
    )
