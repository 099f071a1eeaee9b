"""Rows for Delta and Iceberg tables, and reading tables back as plain values."""

import struct
import zlib
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
from pyroaring import BitMap64

from armining.options.declarations import InputOptions
from armining.readers.format_detection import open_reader
from tests.cluster import reference_dataset
from tests.pickling_engine import PicklingEngine


def create_orders(row_count=90):
    """Return one basket for each row, over three days."""
    start_time = datetime(2027, 1, 1, tzinfo=UTC)
    return pa.table(
        {
            "id": range(row_count),
            "items": reference_dataset.BASKETS[:row_count],
            "day": [date(2027, 1, 1 + row % 3) for row in range(row_count)],
            "time": [start_time + timedelta(days=row % 3, hours=row % 24) for row in range(row_count)],
        }
    )


def read_rows(location, where=None, names=None):
    """Return the rows that tasks read from `location`, ordered by the first column."""
    reader = open_reader(location, InputOptions())
    names = names or reader.schema.names
    batches = reader.select_rows(PicklingEngine(3), names, ["items"], where).batches.collect_records()
    rows = sorted((row for batch in batches for row in batch.to_pylist()), key=lambda row: row[names[0]])
    if where is None:
        head = reader.read_head(len(rows) + 1).select(names).sort_by(names[0])
        assert head.to_pylist() == rows
    return rows


def count_baskets(rows):
    return Counter(frozenset(row["items"]) for row in rows)


def serialize_deletion_vector(row_indices):
    """Return the magic number and the bitmap, as Delta and Iceberg both store them."""
    return struct.pack("<i", 1681511377) + BitMap64(row_indices).serialize()


def frame_deletion_vector(content):
    return struct.pack(">i", len(content)) + content + struct.pack(">I", zlib.crc32(content))
