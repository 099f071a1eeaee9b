"""The small tables that options name, loaded on the driver."""

from typing import NamedTuple

import pyarrow as pa


class SideTables(NamedTuple):
    """The table of each option of the same name, or None if that option is not set."""

    hierarchy: pa.Table | None = None
    labels: pa.Table | None = None
    item_supports: pa.Table | None = None
