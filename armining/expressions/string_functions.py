"""String functions and pattern matching."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.casts import cast_node
from armining.expressions.data_types import BINARY, BOOLEAN, INT, NULL, STRING
from armining.expressions.nodes import (
    EvaluationError,
    Node,
    UnsupportedConstructError,
    apply_function,
    get_constant,
    map_distinct,
)
from armining.expressions.patterns import translate_java_regex, translate_like

_ERROR_PREFIX = "armining.errors.InputError: "  # marks a message that Spark passes through as an InputError
_MAX_LENGTH = 2**31 - 1


def apply_to_string(kernel: Callable[[pa.Array], pa.Array], data_type: pa.DataType, node: Node) -> Node:
    return apply_function(kernel, data_type, _coerce_to_string(node))


def compile_case_mapping(case: str, node: Node) -> Node:
    """Compile `lower` or `upper`, as `case` says."""

    def map_unicode(text: pa.Array) -> pa.Array:
        strings = text.to_numpy(zero_copy_only=False).astype(np.dtypes.StringDType())
        return pa.array(getattr(np.strings, case)(strings).astype(object), STRING)

    def map_case(text: pa.Array) -> pa.Array:
        result = pc.call_function(f"ascii_{case}", [text])
        is_unicode = pc.invert(pc.string_is_ascii(text)).fill_null(False)
        if not is_unicode.true_count:
            return result
        # Arrow lacks the mappings that change the length or depend on context, such as those of ß and Σ.
        return pc.replace_with_mask(result, is_unicode, map_distinct(map_unicode, text.filter(is_unicode)))

    return apply_to_string(map_case, STRING, node)


def compile_substring(node: Node, position_node: Node, length_node: Node | None = None) -> Node:
    position = _get_integer(position_node)
    length = _MAX_LENGTH if length_node is None else max(0, _get_integer(length_node))
    start = position - 1 if position > 0 else position
    return _slice_string(node, start, _MAX_LENGTH if start < 0 <= start + length else start + length)


def compile_left(node: Node, length_node: Node) -> Node:
    return _slice_string(node, 0, max(0, _get_integer(length_node)))


def compile_right(node: Node, length_node: Node) -> Node:
    length = _get_integer(length_node)
    return _slice_string(node, -length, _MAX_LENGTH) if length > 0 else _slice_string(node, 0, 0)


def compile_concat(first: Node, *others: Node) -> Node:
    operands = map(_coerce_to_string, (first, *others))
    return apply_function(lambda *arrays: pc.binary_join_element_wise(*arrays, ""), STRING, *operands)


def compile_replace(node: Node, search_node: Node, replacement_node: Node | None = None) -> Node:
    search = get_constant(search_node, str, "a search string")
    replacement = "" if replacement_node is None else get_constant(replacement_node, str, "a replacement")
    return apply_to_string(
        lambda text: pc.replace_substring(text, search, replacement) if search else text, STRING, node
    )


def compile_search(kernel: Callable[..., pa.Array], node: Node, search_node: Node) -> Node:
    """Compile `contains`, `startswith` or `endswith`."""
    search = get_constant(search_node, str, "a search string")
    return apply_to_string(partial(kernel, pattern=search), BOOLEAN, node)


def compile_like(node: Node, pattern_node: Node, escape: str, *, ignores_case: bool) -> Node:
    if ignores_case:
        node, pattern_node = compile_case_mapping("lower", node), compile_case_mapping("lower", pattern_node)
    pattern = translate_like(get_constant(pattern_node, str, "a LIKE pattern"), escape)
    return apply_to_string(partial(pc.match_substring_regex, pattern=pattern), BOOLEAN, node)


def compile_rlike(node: Node, pattern_node: Node) -> Node:
    source = get_constant(pattern_node, str, "an RLIKE pattern")
    pattern, crlf_pattern = (translate_java_regex(source, ends_with_crlf=flag) for flag in (False, True))

    def find_matches(text: pa.Array) -> pa.Array:
        matches, ends_with_crlf = pc.match_substring_regex(text, pattern), pc.ends_with(text, "\r\n")
        if not ends_with_crlf.true_count:
            return matches
        return pc.if_else(ends_with_crlf, pc.match_substring_regex(text, crlf_pattern), matches)

    return apply_to_string(find_matches, BOOLEAN, node)


def compile_raise_error(message_node: Node) -> Node:
    def raise_error(messages: pa.Array) -> pa.Array:
        raise EvaluationError(str(messages[0].as_py()).removeprefix(_ERROR_PREFIX).removesuffix("."))

    return apply_to_string(raise_error, NULL, message_node)


def _coerce_to_string(node: Node) -> Node:
    if node.data_type == BINARY:
        raise UnsupportedConstructError("a string function of BINARY")
    return cast_node(node, STRING)


def _get_integer(node: Node) -> int:
    return int(get_constant(cast_node(node, INT), int, "a position or length"))


def _slice_string(node: Node, start: int, stop: int) -> Node:
    def slice_text(text: pa.Array) -> pa.Array:
        return pc.utf8_slice_codeunits(text, start, None if stop >= _MAX_LENGTH else stop)

    return apply_to_string(slice_text, STRING, node)
