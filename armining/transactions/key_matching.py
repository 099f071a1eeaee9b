"""Comparison of the keys of a side table with the items in the data, to detect misspelled keys."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError
from armining.kernels.structures.sets import BoolMask, CodeArray
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset
from armining.transactions.item_hierarchy import convert_to_strings

_MAX_EXAMPLES = 3

type _ItemPredicate = Callable[[pa.Array], BoolMask]


class _ShardMatches(NamedTuple):
    """How the keys of a side table match the items of one shard."""

    used_keys: CodeArray  # the indices of the keys that equal an item
    near_miss_pairs: pa.Table  # the index of a `key`, and an unmatched `item` that nearly equals it
    unmatched_count: int
    examples: list[str]


class KeyMatches(NamedTuple):
    """How the keys of a side table match the items in the data."""

    is_unused: BoolMask  # for each key: no item equals it
    near_miss_count: int  # unused keys that differ from an unmatched item only in spaces, case or zeros
    near_misses: list[tuple[str, str]]  # examples of such a key and its item
    unmatched_item_count: int
    unmatched_items: list[str]  # examples


def match_keys(
    dataset: TransactionDataset,
    keys: pa.Array,
    exempt_items: pa.Array,
    is_numeric: bool,
    match_optional: _ItemPredicate | None = None,
) -> KeyMatches:
    """Compare distinct `keys` with the items of `dataset`. Those in `exempt_items` need no key.

    `is_numeric` means that items or keys were not strings, so that `07` is a near miss of `7`.
    Items that `match_optional` selects can be near misses, but do not count as unmatched.
    """
    matches = dataset.map_shards(partial(_match_shard, keys, exempt_items, is_numeric, match_optional))
    is_unused = np.ones(len(keys), bool)
    for match in matches:
        is_unused[match.used_keys] = False
    near_miss_pairs = [
        match.near_miss_pairs.filter(is_unused[match.near_miss_pairs["key"].to_numpy()]) for match in matches
    ]
    near_misses = []
    if near_miss_count := sum(map(len, near_miss_pairs)):
        misses = pa.concat_tables(near_miss_pairs).sort_by("item")[:_MAX_EXAMPLES]
        near_misses = list(zip(keys.take(misses["key"]).to_pylist(), misses["item"].to_pylist(), strict=True))
    examples = sorted(item for match in matches for item in match.examples)
    return KeyMatches(
        is_unused, near_miss_count, near_misses, sum(match.unmatched_count for match in matches), examples
    )


def validate_hierarchy_keys(
    dataset: TransactionDataset,
    rows: pa.Table,
    exempt_items: pa.Array,
    is_numeric: bool,
    match_attributes: _ItemPredicate,
) -> list[str]:
    """Raise InputError if a key of `rows` is a near miss. Return a remark on the items with no row.

    The remark omits the items that `match_attributes` selects.
    """
    matches = match_keys(
        dataset,
        arrays.factorize_values(convert_to_strings(rows.column(0)).drop_null())[0],
        exempt_items,
        is_numeric,
        match_attributes,
    )
    if matches.near_misses:
        listing = ", ".join(f"the key {key!r} and the item {item!r}" for key, item in matches.near_misses)
        raise InputError(
            "hierarchy has keys that differ from items only in spaces, letter case or zeros "
            f"({matches.near_miss_count:,} in all): {listing}. Make them identical."
        )
    item_count, examples = matches.unmatched_item_count, _format_examples(matches.unmatched_items)
    subject = "1 item has" if item_count == 1 else f"{item_count:,} items have"
    return [f"{subject} no row in the hierarchy, such as {examples}."] if item_count else []


def validate_hierarchy_header(dataset: TransactionDataset, rows: pa.Table) -> None:
    """Raise InputError if the first column name of `rows` is an item with no row: the header is data."""
    name = rows.column_names[0]
    if arrays.find_indices(pa.array([name]), convert_to_strings(rows.column(0)))[0] >= 0:
        return
    if any(dataset.map_shards(lambda shard: pc.index(shard["item"], name).as_py() >= 0)):
        raise InputError(
            f"hierarchy has no header: its first column name, {name!r}, is an item of the input. "
            "Add a first line that names the item column and each level, or rename that column."
        )


def _format_examples(items: Sequence[str]) -> str:
    return ", ".join(map(repr, items[:_MAX_EXAMPLES]))


def _match_shard(
    keys: pa.Array,
    exempt_items: pa.Array,
    is_numeric: bool,
    match_optional: _ItemPredicate | None,
    shard: pa.Table,
) -> _ShardMatches:
    items = arrays.factorize_values(shard["item"])[0]
    indices = arrays.find_indices(items, keys)
    unmatched = items.filter((indices < 0) & (arrays.find_indices(items, exempt_items) < 0))
    if not pa.types.is_string(keys.type):  # only text has near misses
        return _ShardMatches(
            indices[indices >= 0], pa.table({"key": indices[:0], "item": items[:0]}), len(unmatched), []
        )
    similar_indices = arrays.find_indices(
        _normalize_keys(keys, is_numeric), _normalize_keys(unmatched, is_numeric)
    )
    near_miss_pairs = pa.table(
        {
            "key": np.flatnonzero(similar_indices >= 0),
            "item": unmatched.take(similar_indices[similar_indices >= 0]),
        }
    )
    if match_optional is not None:
        unmatched = unmatched.filter(~match_optional(unmatched))
    return _ShardMatches(
        indices[indices >= 0], near_miss_pairs, len(unmatched), unmatched.sort()[:_MAX_EXAMPLES].to_pylist()
    )


def _normalize_keys(texts: pa.Array, is_numeric: bool) -> pa.Array:
    normalized = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    if is_numeric:
        normalized = pc.replace_substring_regex(normalized, r"^0*(\d+)(?:\.0*|(\.\d*[1-9])0*)?$", r"\1\2")
    return normalized
