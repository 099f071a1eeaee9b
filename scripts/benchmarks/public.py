"""Readers of the public data sets."""

import csv
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def read(directory: Path, name: str) -> pa.Table:
    """Return the data set `name` with one row per basket. The column `items` has its distinct strings."""
    if name == "online_retail":
        lines = pq.read_table(directory / "online_retail.parquet", columns=["InvoiceNo", "StockCode"])
        invoices = lines.group_by("InvoiceNo", use_threads=False).aggregate([("StockCode", "distinct")])
        return pa.table({"items": invoices["StockCode_distinct"].cast(pa.list_(pa.string()))})
    if name == "groceries":
        rows = csv.reader((directory / "groceries_baskets.csv").read_text(encoding="utf-8").splitlines())
    else:
        rows = map(str.split, (directory / f"{name}.dat").read_text(encoding="utf-8").splitlines())
    return pa.table({"items": [list(dict.fromkeys(map(str.strip, row))) for row in rows if row]})
