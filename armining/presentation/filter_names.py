"""Detection of items and groups that a rule query names and the result lacks."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import OptionError, format_suggestion
from armining.persistence.manifests import MODEL_TYPES
from armining.presentation.formatting import escape_control_characters
from armining.presentation.item_formatting import (
    RULE_SIDES,
    format_side_items,
    format_side_labels,
    format_values,
    get_column_array,
)
from armining.presentation.rule_queries import RuleQuery, match_entries
from armining.presentation.rule_sources import RuleSource

log = logging.getLogger("armining")

_MAX_SUGGESTIONS = 5
_MAX_COMPARED_NAMES = 20_000  # limits the cost of fuzzy matching


class UnknownName(NamedTuple):
    option: str
    message: str
    is_error: bool  # False if the name may be an infrequent item and the option has a valid alternative


def validate_filter_names(query: RuleQuery, source: RuleSource) -> None:
    """Raise OptionError if `query` names an unknown item or group. A result with no rules passes."""
    if not source.manifest.rules:
        return
    for option, message, is_error in find_unknown_names(query, source):
        if is_error:
            raise OptionError(f"{option}: {message} Correct the name, or remove it.")
        log.warning("%s: %s", option, message)


def find_unknown_names(query: RuleQuery, source: RuleSource) -> Iterator[UnknownName]:
    """Yield each group, then each item, that `query` names and `source` lacks."""
    is_model = source.manifest.kind in MODEL_TYPES
    unfiltered = query.drop_filters()
    if query.groups:
        tables = [source.read_table("groups")] if is_model else source.stream_rules(unfiltered)
        names = _merge_names(
            format_values(table.column(0).combine_chunks()).fill_null("null") for table in tables
        )
        for entry in query.groups:
            if not match_entries([entry], names).any():
                reason = "is not a group" if is_model else "is the group of no rule"
                yield UnknownName(
                    "group",
                    escape_control_characters(f"{entry!r} {reason}.{_suggest_names(entry, names)}"),
                    True,
                )
    if not (query.required_items or query.allowed_items_by_side):
        return
    if is_model:
        names, has_all_items = _read_model_item_names(source)
    else:
        names = _merge_names(
            get_names(rules, side)
            for rules in source.stream_rules(unfiltered)
            for side in RULE_SIDES
            for get_names in (format_side_items, format_side_labels)
        )
        has_all_items = False
    for option, entries in [
        *(("item", [entry]) for entry in query.required_items),
        *query.allowed_items_by_side.items(),
    ]:
        # Also search the rules, where a type such as a timestamp may be formatted differently.
        unknown_entries = [
            entry
            for entry in entries
            if not match_entries([entry, entry.strip()], names).any()
            and not source.select_rules(unfiltered._replace(required_items=[entry]), 1).match_count
        ]
        for entry in unknown_entries:
            reason = "is not a frequent item" if is_model else "is in no rule"
            message = escape_control_characters(f"{entry!r} {reason}.{_suggest_names(entry, names)}")
            yield UnknownName(option, message, has_all_items or unknown_entries == entries)


def _read_model_item_names(source: RuleSource) -> tuple[pa.Array, bool]:
    """Return the frequent items and their labels as text, and whether every input item is frequent."""
    items = source.read_table("items")
    names = pc.unique(format_values(get_column_array(items, "item")))
    distinct_item_count = source.manifest.distinct_items
    has_all_items = distinct_item_count is not None and len(names) >= distinct_item_count
    if "label" in items.column_names:
        names = _merge_names(
            [names, pc.utf8_trim_whitespace(format_values(get_column_array(items, "label")))]
        )
    return names, has_all_items


def _merge_names(arrays: Iterable[pa.Array]) -> pa.Array:
    """Return the distinct non-null strings of `arrays`."""
    names = pa.array([], pa.string())
    for array in arrays:
        names = pc.unique(pa.concat_arrays([names, array]))
    return names.drop_null()


def _suggest_names(entry: str, names: pa.Array) -> str:
    superstrings = names.filter(pc.match_substring(names, entry, ignore_case=True))
    candidates, max_suggestions = (superstrings, _MAX_SUGGESTIONS) if len(superstrings) else (names, 1)
    return format_suggestion(entry, candidates[:_MAX_COMPARED_NAMES].to_pylist(), max_suggestions)
