"""Vectorized conversion of items of any type to text."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.presentation.formatting import escape_control_characters

RULE_SIDES = ("antecedent", "consequent")
_BATCH_LINES = 50_000
_CONTROL_CHARACTER_PATTERN = r"[\x00-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}\x{fffe}\x{ffff}]"


def format_values(values: pa.Array) -> pa.Array:
    """Return `values` as text: binary in hexadecimal, a struct as `(field=value; ...)`, null as null."""
    data_type = values.type
    if pa.types.is_dictionary(data_type):
        return format_values(values.dictionary).take(values.indices)
    if pa.types.is_struct(data_type):
        fields = [
            pc.binary_join_element_wise(f"{field.name}=", format_values(column).fill_null("null"), "")
            for field, column in zip(data_type, values.flatten(), strict=True)
        ]
        texts = pc.binary_join_element_wise("(", pc.binary_join_element_wise(*fields, "; "), ")", "")
        return pc.if_else(values.is_valid(), texts, None)
    if (
        pa.types.is_binary(data_type)
        or pa.types.is_large_binary(data_type)
        or pa.types.is_fixed_size_binary(data_type)
    ):
        return map_distinct_values(values, lambda value: f"0x{value.hex()}")
    return values.cast(pa.string())


def escape_text_array(texts: pa.Array) -> pa.Array:
    """Apply `escape_control_characters` to each of `texts`."""
    has_control_characters = pc.any(pc.match_substring_regex(texts, _CONTROL_CHARACTER_PATTERN)).as_py()
    return map_distinct_values(texts, escape_control_characters) if has_control_characters else texts


def map_distinct_values(values: pa.Array, function: Callable[[Any], str]) -> pa.Array:
    """Apply `function` to `values`, with one call for each distinct value."""
    encoded = values.dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def get_column_array(rules: pa.Table, name: str) -> pa.Array:
    return rules[name].combine_chunks()


def is_sequence_type(data_type: pa.DataType) -> bool:
    """Return whether a side of the list type `data_type` is a sequence: a list of events."""
    return bool(pa.types.is_list(data_type.value_type))


def get_side_lists(rules: pa.Table, side: str) -> pa.Array:
    """Return one list of items for each of `rules`. The events of a sequence are concatenated."""
    lists = get_column_array(rules, side)
    if not is_sequence_type(lists.type):
        return lists
    return pa.ListArray.from_arrays(lists.values.offsets.take(lists.offsets), lists.values.values)


def format_side_items(rules: pa.Table, side: str) -> pa.Array:
    """Return the flattened items of the column `side` of `rules`, as text."""
    return format_values(get_side_lists(rules, side).flatten())


def format_side_labels(rules: pa.Table, side: str) -> pa.Array:
    """Return the trimmed label of each flattened item of `side`, or the item's text if it has none."""
    items = format_side_items(rules, side)
    if f"{side}_labels" not in rules.column_names:
        return items
    return pc.coalesce(pc.utf8_trim_whitespace(format_side_items(rules, f"{side}_labels")), items)


def group_by_rule(rules: pa.Table, side: str, values: pa.Array) -> pa.Array:
    """Return one list for each of `rules`, given `values` aligned with the flattened items of `side`."""
    return _group_like(get_side_lists(rules, side), values)


def _group_like(lists: pa.Array, values: pa.Array) -> pa.Array:
    offsets = lists.offsets
    return pa.ListArray.from_arrays(pc.subtract(offsets, offsets[0]).cast(pa.int32()), values)


def factorize_rule_items(rules: pa.Table) -> tuple[pa.Array, pa.Array, list[pa.Array]]:
    """Return the distinct items as text, their labels, and each side's flattened indices into them."""
    items = pa.concat_arrays([format_side_items(rules, side) for side in RULE_SIDES]).dictionary_encode()
    labels = pa.concat_arrays([format_side_labels(rules, side) for side in RULE_SIDES]).take(
        find_first_occurrences(items)
    )
    antecedent_length = len(get_side_lists(rules, "antecedent").flatten())
    return items.dictionary, labels, [items.indices[:antecedent_length], items.indices[antecedent_length:]]


def disambiguate_labels(items: pa.Array, labels: pa.Array) -> pa.Array:
    """Return `labels`, with `label (item)` wherever several of the distinct `items` share a label."""
    codes = labels.dictionary_encode("encode").indices.to_numpy()
    is_ambiguous = pc.and_(pa.array(np.bincount(codes)[codes] > 1), pc.not_equal(items, labels))
    return pc.if_else(is_ambiguous, pc.binary_join_element_wise(labels, " (", items, ")", ""), labels)


def find_first_occurrences(encoded: pa.DictionaryArray) -> Any:
    """Return the index in `encoded` of the first occurrence of each dictionary value."""
    return np.unique(encoded.indices.to_numpy(), return_index=True)[1]


def join_side_items(rules: pa.Table, side: str, texts: pa.Array) -> pa.Array:
    """Join `texts`, aligned with the items of `side`, into one string per rule. Quote ambiguous texts.

    The events of a sequence are joined by arrows, as in `a, b -> c`.
    """
    lists = get_column_array(rules, side)
    pattern = '^$|^"|, |(^| )->( |$)' if is_sequence_type(lists.type) else '^$|^"|, '
    if pc.any(needs_quotes := pc.match_substring_regex(texts, pattern)).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(needs_quotes, quoted, texts)
    if is_sequence_type(lists.type):
        events = pc.binary_join(_group_like(lists.flatten(), texts), ", ")
        return pc.binary_join(_group_like(lists, events), " -> ")
    return pc.binary_join(_group_like(lists, texts), ", ")


def iter_joined_lines(*parts: str | pa.Array) -> Iterator[str]:
    """Yield chunks of text with one line per row: the concatenation of `parts`, constants or columns."""
    row_count = next(len(part) for part in parts if not isinstance(part, str))
    for start in range(0, row_count, _BATCH_LINES):
        fields = [
            part if isinstance(part, str) else part.slice(start, _BATCH_LINES).cast(pa.string())
            for part in parts
        ]
        lines = pc.binary_join_element_wise(*fields, "\n", "")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_py()
