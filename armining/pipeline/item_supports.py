"""Validation of the keys of `item_supports` against the items in the data."""

import difflib
import re
from collections.abc import Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import OptionError
from armining.options.declarations import Options
from armining.presentation.formatting import format_count
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset
from armining.transactions.key_matching import match_keys
from armining.transactions.side_tables import SideTables

_MAX_COMPARED_KEYS = 20
_MAX_COMPARED_ITEMS = 20_000  # the most frequent of each shard
_MIN_SIMILARITY = 0.8


def validate_item_support_keys(
    dataset: TransactionDataset,
    keys: pa.Array,
    excluded_items: pa.Array,
    options: Options,
    side_tables: SideTables,
) -> list[str]:
    """Raise `OptionError` for a key that misspells an item, and return a remark on other absent keys.

    An absent key alone is no error: one table of supports can serve inputs that lack some of its items.
    """
    assert side_tables.item_supports is not None
    has_numeric_keys = arrays.is_numeric_type(side_tables.item_supports[0].type)
    matches = match_keys(dataset, keys, excluded_items, has_numeric_keys)
    absent_keys = keys.filter(matches.is_unused & (arrays.find_indices(keys, excluded_items) < 0))
    if not len(absent_keys) or not dataset.basket_count:
        return []
    examples = absent_keys[:_MAX_COMPARED_KEYS].to_pylist()
    suggestions = matches.near_misses
    if not suggestions and pa.types.is_string(keys.type):
        # A table lists a catalog, in which distinct items often have similar names.
        compares_spelling = isinstance(options.item_supports, Mapping) and len(absent_keys) == len(examples)
        shards = dataset.map_shards(partial(_suggest_items, keys, examples, compares_spelling))
        suggestions = sorted(pair for shard in shards for pair in shard)
    if suggestions:
        key, item = suggestions[0]
        raise OptionError(f"item_supports: {key!r} matches no item in the data. Did you mean {item!r}?")
    return [
        f"item_supports has {format_count(len(absent_keys), 'item')} that no basket contains, "
        f"such as {', '.join(map(repr, examples[:3]))}."
    ]


def _suggest_items(
    keys: pa.Array, absent_keys: list[str], compares_spelling: bool, shard: pa.Table
) -> list[tuple[str, str]]:
    """Return pairs of an absent key and an item, itself not in `keys`, that the key probably means."""
    shard = shard.filter(arrays.find_indices(shard["item"], keys) < 0)
    items = arrays.factorize_values(shard.sort_by([("count", "descending")])["item"])[0]
    names = items[:_MAX_COMPARED_ITEMS].to_pylist() if compares_spelling else []
    suggestions = []
    for key in absent_keys:
        qualified_items = items.filter(pc.ends_with(items, f"={key}")).sort()[:1].to_pylist()
        # Names with different digits are different codes, such as sku-1001 and sku-1002.
        digits = re.findall(r"\d", key)
        candidates = [name for name in names if re.findall(r"\d", name) == digits]
        similar_items = difflib.get_close_matches(key, candidates, n=1, cutoff=_MIN_SIMILARITY)
        suggestions += [(key, item) for item in qualified_items or similar_items]
    return suggestions
