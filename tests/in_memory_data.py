"""In-memory transaction sources and result tables on the pickling test engine."""

import pyarrow as pa

from armining.transactions.blocks import TransactionSource, build_block_from_lists
from tests.pickling_engine import ListDataset, PicklingEngine


def create_source(baskets, groups=None, task_count=3, item_type=None, core_count=2):
    """Return a source in the `arrays` layout. `groups`, if given, has the group of each of `baskets`."""
    item_type = item_type or pa.array([*basket for basket in baskets] or [""]).type
    lists = pa.array([list(basket) for basket in baskets], pa.list_(item_type))
    if groups is not None:
        groups = pa.array(groups, None if any(group is not None for group in groups) else pa.string())
    tasks = [
        [build_block_from_lists(lists[rows], None if groups is None else groups[rows])]
        for rows in split_rows(len(baskets), task_count)
    ]
    group_type = pa.null() if groups is None else groups.type
    blocks = ListDataset(PicklingEngine(core_count), tasks)
    return TransactionSource(blocks, item_type, group_type, "arrays", "spark")


def split_rows(row_count, task_count):
    """Return at most `task_count` consecutive slices that cover `row_count` rows."""
    step = max(1, -(-row_count // task_count))
    return [slice(start, start + step) for start in range(0, row_count, step)]


def collect_table(table):
    """Return the `ResultTable` as one Arrow table, decoded in tasks and not on the driver."""
    batches = table.read_batches().collect_records()
    return pa.Table.from_batches([batch.cast(table.schema) for batch in batches], table.schema)
