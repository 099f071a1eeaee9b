"""The file names of a saved result, by which both the writer and the input readers recognize one."""

import re

INTERNAL_DIRECTORY = "_armining"
RESULT_TABLE_NAMES = (
    "itemsets",
    "rules",
    "counts",
    "items",
    "groups",
    "hierarchy",
    "recommendations",
    "changes",
    "sequences",
    "itemset_statistics",
)
VERSION_ID_PATTERN = r"\d{8}-[0-9a-f]{12}"  # a sequence number and a random suffix, unique to each save
RESULT_FILE_PATTERN = rf"(?P<table>\w+)/(?P=table)-(?P<version_id>{VERSION_ID_PATTERN})-\d+\.parquet"


def is_hidden_file(path: str) -> bool:
    """Return whether Parquet readers skip the file at `path` because of its name."""
    return path.rpartition("/")[2].startswith((".", "_"))


def is_result_file(path: str) -> bool:
    """Return whether `path` is named like a file of a saved table. Those that Spark Connect saves are not."""
    return re.search(rf"(^|/){RESULT_FILE_PATTERN}$", path) is not None
