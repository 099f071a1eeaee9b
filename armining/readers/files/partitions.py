"""Hive-style partition directories, `column=value`: their column names, values and types."""

import re
from collections.abc import Callable, Collection, Iterable
from datetime import date
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from armining.errors import InputError

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARSERS: dict[pa.DataType, Callable[[str], Any]] = {
    pa.int32(): int,
    pa.int64(): int,
    pa.date32(): date.fromisoformat,
    pa.float64(): float,
}
_AMBIGUOUS_FLOAT = re.compile(r"-0\.0|nan|-?inf")


def find_partition_columns(root: str, paths: Iterable[str]) -> list[str]:
    """Return the partition columns between `root` and the files at `paths`, if all files have the same."""
    layouts = {
        tuple(name.partition("=")[:2] for name in path[len(root) :].strip("/").split("/")[:-1])
        for path in paths
    }
    layout = layouts.pop() if len(layouts) == 1 else ()
    return [unquote(key) for key, _ in layout] if all(equals for _, equals in layout) else []


def parse_partition_values(path: str, column_count: int) -> list[str | None]:
    """Return the decoded values of the last `column_count` directories above the file at `path`."""
    return [_decode_value(name) for name in path.split("/")[-1 - column_count : -1]]


def _decode_value(directory_name: str) -> str | None:
    try:
        value = unquote(directory_name.partition("=")[2], errors="strict")
    except UnicodeDecodeError:
        raise InputError(
            f"The partition directory {directory_name!r} is not percent-encoded UTF-8. "
            "Rename it, with %25 for a literal percent sign."
        ) from None
    return None if value == NULL_PARTITION else value


def infer_partition_type(values: Collection[str | None]) -> pa.DataType:
    """Return the first type in which all `values` are canonical, so that distinct values stay distinct.

    >>> [str(infer_partition_type(values)) for values in (["7", None], ["7", "07"])]
    ['int32', 'string']
    """
    texts = [value for value in values if value is not None]
    candidates = (data_type for data_type in _PARSERS if all(_is_canonical(t, data_type) for t in texts))
    return next(candidates, pa.string()) if texts else pa.string()


def parse_partition_value(value: str | None, data_type: pa.DataType) -> pa.Scalar:
    return pa.scalar(None if value is None else _PARSERS.get(data_type, str)(value), data_type)


def _is_canonical(text: str, data_type: pa.DataType) -> bool:
    try:
        value = parse_partition_value(text, data_type).as_py()
    except ValueError, OverflowError:
        return False
    return str(value) == text and not _AMBIGUOUS_FLOAT.fullmatch(text)
