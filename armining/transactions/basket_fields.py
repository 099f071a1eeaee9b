"""Baskets that are stored in one string field: list literals, or items joined by a separator."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError
from armining.transactions.arrays import combine_chunks, factorize_values
from armining.transactions.string_buffers import get_edge_bytes, split_after_byte, trim_whitespace

DEFAULT_ITEM_SEPARATOR = ","
_BRACKETS = ((r"\[", r"\]"), (r"\{", r"\}"), (r"\(", r"\)"))
_QUOTED = r"""(?:'(?:[^'\\\x00]|\\.)*'|"(?:[^"\\\x00]|\\.)*")"""
_PREFIXED = rf"(?:u?{_QUOTED}|np\.str_\({_QUOTED}\))"  # Python 2 and NumPy 2 write these prefixes
_PLAIN_QUOTED = r"""(?:'[^'\\,]*'|"[^"\\,]*")"""
_NULL_ELEMENTS = pa.array(["null", "NULL", "None", "nan", "NaN"])

type _Splitter = Callable[[pa.Array], pa.ListArray]


def _build_literal_pattern() -> str:
    """Match a Python, JSON, NumPy, PostgreSQL or Spark rendering of a flat list, set or tuple."""
    alternatives = []
    for opening, closing in _BRACKETS:
        unquoted = rf"""[^\s,'"\x00\[{{{opening}{closing}][^,\x00{opening}{closing}]*"""
        element = rf"(?:{_PREFIXED}(?:\s+{_PREFIXED})*|{unquoted})"
        alternatives.append(rf"{opening}\s*(?:{element}\s*,\s*)*(?:{element}\s*)?{closing}")
    return rf"^(?:{'|'.join(alternatives)}|(?:frozen)?set\((?:{alternatives[1]})?\))$"


_LITERAL = _build_literal_pattern()
_SIMPLE_ELEMENT = rf"(?:{_PLAIN_QUOTED}|-?\w[\w.-]*)"
# A part of a literal that was cut after each comma, if that comma is outside quotes
_SIMPLE_PART = rf"^(?:[\[{{( ]?{_SIMPLE_ELEMENT}[,\]}})]|[\[{{(][\]}})])$"
_NESTED_OR_TRUNCATED = r"""^(?:\[\s*[\[{'"]|[{(]\s*['"])"""


def match_list_literals(fields: pa.Array) -> pa.BooleanArray:
    """Return which of the trimmed strings `fields` are list literals, such as `['a', 'b']` or `{a,b}`."""
    return pc.match_substring_regex(fields, _LITERAL).fill_null(False)


def split_basket_fields(fields: pa.Array, item_separator: str, column_name: str) -> pa.ListArray:
    """Return the items of each string in `fields`, trimmed and dictionary-encoded. Null stays null.

    >>> split_basket_fields(pa.array(["['a, b', 'c']", "a; c", "", None]), ";", "items").to_pylist()
    [['a, b', 'c'], ['a', 'c'], [], None]
    """
    fields = combine_chunks(fields)
    if pa.types.is_dictionary(fields.type):
        return split_basket_fields(fields.dictionary, item_separator, column_name).take(fields.indices)
    fields = trim_whitespace(fields)
    split_joined = partial(_split_joined, item_separator)

    def split_irregular(fields: pa.Array) -> pa.ListArray:
        is_literal = match_list_literals(fields)
        malformed = fields.filter(pc.invert(is_literal))
        _reject_matches(malformed, _NESTED_OR_TRUNCATED, column_name, "is not a complete, flat list")
        return _split_by_mask(
            fields, is_literal, partial(_split_literals, item_separator, column_name), split_joined
        )

    def split_others(fields: pa.Array) -> pa.ListArray:
        first_bytes, last_bytes = get_edge_bytes(fields)
        has_bracket = np.isin(first_bytes, list(b"[{(")) | (last_bytes == ord(")"))
        return _split_by_mask(fields, pc.and_(has_bracket, fields.is_valid()), split_irregular, split_joined)

    first_bytes, last_bytes = get_edge_bytes(fields)
    is_enclosed = np.any([(first_bytes == a) & (last_bytes == b) for a, b in (b"[]", b"{}", b"()")], axis=0)
    split_enclosed = partial(_split_simple_literals, split_irregular)
    return _split_by_mask(fields, pc.and_(is_enclosed, fields.is_valid()), split_enclosed, split_others)


def _split_by_mask(
    fields: pa.Array, mask: pa.BooleanArray, split_selected: _Splitter, split_others: _Splitter
) -> pa.ListArray:
    """Apply `split_selected` to the `fields` where `mask` is true, and `split_others` to the others."""
    if not mask.true_count or not mask.false_count:
        return split_selected(fields) if mask.true_count else split_others(fields)
    baskets = [split_selected(fields.filter(mask)), split_others(fields.filter(pc.invert(mask)))]
    return pa.concat_arrays(baskets).take(np.argsort(np.argsort(~np.asarray(mask), kind="stable")))


def _split_joined(item_separator: str, fields: pa.Array) -> pa.ListArray:
    return _decode_elements(pc.split_pattern(fields, item_separator), is_literal=False)


def _split_simple_literals(split_irregular: _Splitter, literals: pa.Array) -> pa.ListArray:
    """Split the `literals` in which every comma separates two elements, and pass on the others."""
    parts = split_after_byte(literals, ",")
    distinct, codes = factorize_values(parts.flatten())
    starts = parts.offsets.to_numpy()[:-1]
    is_valid = np.asarray(pc.match_substring_regex(distinct, _SIMPLE_PART))
    is_inner = is_valid & ~np.isin(get_edge_bytes(distinct)[0], list(b"[{("))
    is_simple = is_inner.take(codes)
    is_simple[starts] = is_valid.take(codes[starts])
    if not is_simple.all():
        mask = pa.array(np.logical_and.reduceat(is_simple, starts))
        return _split_by_mask(
            literals, mask, partial(_split_simple_literals, split_irregular), split_irregular
        )
    values = pc.replace_substring_regex(distinct, r"^[\[{(]|.$", "")
    elements = pa.DictionaryArray.from_arrays(codes, values, safe=False)
    return _decode_elements(pa.ListArray.from_arrays(parts.offsets, elements), is_literal=True)


def _split_literals(item_separator: str, column_name: str, literals: pa.Array) -> pa.ListArray:
    _reject_matches(literals, r"^\[\([^()]*,", column_name, "is a list of tuples")
    _reject_matches(
        literals,
        r"""['"\d],?\s+\.\.\.(?:,?\s+['"\d]|\]$)""",
        column_name,
        "was truncated when it was printed",
    )
    contents = pc.utf8_slice_codeunits(
        pc.replace_substring_regex(literals, r"(?s)^\w+\((.*)\)$", r"\1"), 1, -1
    )
    is_numeric = pc.match_substring_regex(contents, r"^[\d\s.+-]*$")  # NumPy prints no commas
    unquoted_contents = pc.if_else(
        is_numeric,
        pc.replace_substring_regex(contents, r"\s+", ","),
        pc.replace_substring(contents, item_separator, ","),
    )
    contents = pc.if_else(pc.match_substring_regex(contents, "['\"]"), contents, unquoted_contents)
    element = rf"""({_PREFIXED}|[^\s,'"][^,]*)[\s,]*"""
    elements = pc.split_pattern(pc.replace_substring_regex(contents, rf"[\s,]*{element}", "\\1\0"), "\0")
    return _decode_elements(elements, is_literal=True)


def _reject_matches(fields: pa.Array, pattern: str, column_name: str, problem: str) -> None:
    if len(matches := fields.filter(pc.match_substring_regex(fields, pattern))):
        raise InputError(
            f"The column {column_name!r} has {matches[0].as_py()[:80]!r}, which {problem}. Store each "
            "basket as a list of strings or numbers, or as items joined by item_separator."
        )


def _decode_elements(elements: pa.ListArray, *, is_literal: bool) -> pa.ListArray:
    """Trim and unquote `elements`, and drop the empty ones. Only distinct values are decoded."""
    distinct, codes = factorize_values(elements.flatten())
    distinct = pc.utf8_trim_whitespace(distinct)
    is_empty = np.asarray(pc.equal(distinct, ""))
    if is_literal:
        distinct = pc.if_else(pc.is_in(distinct, _NULL_ELEMENTS), None, distinct)
        distinct = pc.replace_substring_regex(distinct, r"^(?:np\.\w+\((.*)\)|u(['\"].*))$", r"\1\2")
    is_quoted = pc.match_substring_regex(distinct, f"^{_QUOTED}$")
    items = pc.if_else(is_quoted, pc.utf8_slice_codeunits(distinct, 1, -1), distinct)
    has_escapes = pc.and_(is_quoted, pc.match_substring(distinct, "\\")).fill_null(False)
    if has_escapes.true_count:
        unescaped = pa.array(map(_decode_escapes, distinct.filter(has_escapes).to_pylist()), pa.string())
        items = pc.replace_with_mask(items, has_escapes, unescaped)
    items = pc.utf8_trim_whitespace(items)
    is_empty = is_empty | np.asarray(pc.equal(items, "").fill_null(False))
    offsets = np.concatenate([[0], np.cumsum(elements.value_lengths().fill_null(0).to_numpy())])
    if is_empty.any():
        is_dropped = is_empty[codes]
        offsets, codes = offsets - np.searchsorted(np.flatnonzero(is_dropped), offsets), codes[~is_dropped]
    encoded = pc.dictionary_encode(pc.if_else(is_empty, None, items))
    mask = elements.is_null() if elements.null_count else None
    return pa.ListArray.from_arrays(offsets.astype(np.int32), encoded.take(codes), mask=mask)


def _decode_escapes(literal: str) -> str:
    """Decode a JSON or Python string literal. One with an invalid escape only loses its quotes."""
    with suppress(ValueError):
        return str(json.loads(literal)).encode().decode()
    with suppress(ValueError, SyntaxError):
        escaped = re.sub(r"""(\\[\\'"abfnrtvxuU0-3])|\\""", lambda match: match[1] or r"\\", literal)
        return str(ast.literal_eval(escaped)).encode().decode()
    return literal[1:-1]
