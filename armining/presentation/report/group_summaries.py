"""The totals and the most frequent items that a report displays for the whole input and for each group."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.persistence.manifests import MODEL_TYPES, Manifest
from armining.presentation.item_formatting import find_first_occurrences, format_values, get_column_array
from armining.presentation.rule_sources import RuleSource
from armining.rules.rule_columns import INPUT_ROLES

_MAX_LISTED_ITEMS = 15
_MAX_GROUPS_WITHOUT_RULES = 1_000
_ITEM_SCHEMA = pa.schema(
    {"group": pa.int64(), "text": pa.string(), "label": pa.string(), "count": pa.int64()}
)
ALL_GROUPS = -1


class GroupSummaries(NamedTuple):
    names: pa.Array  # as text, in which the null group is null
    totals: dict[str, list[int]]  # for each heading, a number for each group
    frequent_items: pa.Table  # `_ITEM_SCHEMA`; `group` is an index into `names`


def list_run_totals(manifest: Manifest) -> dict[str, int]:
    """Return the headings and numbers of the page header. The first is the basket count."""
    if comparison := manifest.comparison:
        inputs = zip(INPUT_ROLES, (comparison["baseline"], comparison["current"]), strict=True)
        return {f"{role} baskets": summary["baskets"] for role, summary in inputs} | {"rules": manifest.rules}
    totals = {
        _get_basket_heading(manifest): manifest.baskets if manifest.has_key("baskets") else None,
        "distinct items": manifest.distinct_items,
        "patterns" if manifest.kind == "sequences" else "itemsets": manifest.itemsets,
        "rules": manifest.rules,
    }
    return {heading: total for heading, total in totals.items() if total is not None}


def list_frequent_items(manifest: Manifest, item_type: pa.DataType) -> pa.Table:
    """Return the most frequent items of the whole input, with the group `ALL_GROUPS`."""
    entries = manifest.commonest_items[:_MAX_LISTED_ITEMS]
    return _build_item_table(
        [ALL_GROUPS] * len(entries),
        pa.array([_decode_binary_fields(entry["item"], item_type) for entry in entries]),
        pa.array([entry.get("label") for entry in entries]),
        [entry["count"] for entry in entries],
    )


def summarize_groups(source: RuleSource, rules: pa.Table, *, includes_other_groups: bool) -> GroupSummaries:
    """Summarize the groups of `rules`, and the largest others of a model if `includes_other_groups`."""
    rule_groups = format_values(rules.column(0).combine_chunks()).dictionary_encode("encode")
    if source.manifest.kind not in MODEL_TYPES:
        first_rules = rules.take(find_first_occurrences(rule_groups))
        totals = {
            name.replace("_", " "): first_rules[name].fill_null(0).to_pylist()
            for name in rules.column_names[1:]
            if name.endswith("_baskets")
        }
        return GroupSummaries(rule_groups.dictionary, totals, _ITEM_SCHEMA.empty_table())
    groups = source.read_table("groups")  # its columns are the group, baskets, min_count, status, ..., rules
    names, basket_counts = format_values(groups.column(0).combine_chunks()), groups.column(1).to_numpy()
    is_listed = pc.is_in(names, rule_groups.dictionary).to_numpy(zero_copy_only=False, writable=True)
    if includes_other_groups:
        is_listed[np.argsort(-basket_counts, stable=True)[:_MAX_GROUPS_WITHOUT_RULES]] = True
    totals = {_get_basket_heading(source.manifest): basket_counts[is_listed].tolist()}
    if "rules" in groups.column_names[1:]:
        totals["rules"] = groups["rules"].filter(is_listed).fill_null(0).to_pylist()
    return GroupSummaries(names.filter(is_listed), totals, _list_group_items(source, is_listed))


def _list_group_items(source: RuleSource, is_listed: np.ndarray) -> pa.Table:
    items = source.read_table("items")
    items = items.filter(is_listed[items["group"].to_numpy()])
    items = items.sort_by([("group", "ascending"), ("count", "descending")])
    group_indices = (np.cumsum(is_listed) - 1)[items["group"].to_numpy()]
    is_top = np.arange(len(items)) - np.searchsorted(group_indices, group_indices) < _MAX_LISTED_ITEMS
    items = items.filter(is_top)
    labels = get_column_array(items, "label") if "label" in items.column_names else pa.nulls(len(items))
    return _build_item_table(group_indices[is_top], get_column_array(items, "item"), labels, items["count"])


def _build_item_table(group_indices: Any, items: pa.Array, labels: pa.Array, counts: Any) -> pa.Table:
    texts = format_values(items).fill_null("null")
    labels = pc.coalesce(pc.utf8_trim_whitespace(format_values(labels)), texts)
    return pa.table([group_indices, texts, labels, counts], schema=_ITEM_SCHEMA)


def _get_basket_heading(manifest: Manifest) -> str:
    return "sequences" if manifest.kind == "sequences" else "baskets"


def _decode_binary_fields(item: Any, item_type: pa.DataType) -> Any:
    """Restore the bytes in `item`, which the manifest stores as UTF-8 with backslash escapes."""
    if isinstance(item, dict):
        return {field.name: _decode_binary_fields(item[field.name], field.type) for field in item_type}
    if item is not None and item_type == pa.binary():
        return re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes.fromhex(match[1].decode()), item.encode())
    return item
