"""Array functions and struct fields."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import format_suggestion
from armining.expressions.casts import cast_node, unify_nodes
from armining.expressions.data_types import BOOLEAN, INT, NULL, format_type
from armining.expressions.logic import compare_values
from armining.expressions.nodes import (
    EvaluationError,
    Node,
    TypeMismatchError,
    UnsupportedConstructError,
    apply_function,
    get_constant,
    nullify_unless,
    to_integers,
    to_mask,
)


def resolve_name(name: str, names: Sequence[str], noun: str) -> str:
    """Return the one of `names` that equals `name` in any letter case. `noun` is "column" or "field"."""
    matches = [other for other in names if other.lower() == name.lower()]
    if len(matches) > 1:
        raise TypeMismatchError(f"{name!r} is ambiguous: it matches the {noun}s {matches}")
    if not matches:
        listing = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
        raise TypeMismatchError(
            f"{name!r} is not a {noun}.{format_suggestion(name, names)} The {noun}s are {listing}. "
            "Put text in 'quotes', and a name with spaces or dots in `backticks`"
        )
    return matches[0]


def compile_struct_field(node: Node, name: str) -> Node:
    if not pa.types.is_struct(node.data_type):
        error_type = UnsupportedConstructError if pa.types.is_nested(node.data_type) else TypeMismatchError
        raise error_type(f"the field {name!r} of {format_type(node.data_type)}, which is not a struct")
    names = node.data_type.names
    index = names.index(resolve_name(name, names, "field"))
    return apply_function(lambda structs: pc.struct_field(structs, index), node.data_type[index].type, node)


def compile_size(node: Node) -> Node:
    _get_element_type(node)
    return apply_function(pc.list_value_length, INT, node)


def compile_array_contains(node: Node, value: Node) -> Node:
    element = Node(_get_element_type(node), lambda batch: batch.column(0))
    if value.data_type == NULL:
        raise TypeMismatchError("array_contains cannot search for NULL")
    element, value = unify_nodes([element, value], promotes_strings=False)

    def test_contains(lists: pa.Array, values: pa.Array) -> pa.Array:
        rows = np.repeat(np.arange(len(lists)), to_integers(pc.list_value_length(lists)))
        elements = element.evaluate(pa.record_batch({"element": lists.flatten()}))
        is_equal = compare_values("equal", elements, values.take(rows))
        has_match, has_null = np.zeros((2, len(lists)), bool)
        has_match[rows[to_mask(is_equal)]] = True
        has_null[rows[to_mask(is_equal.is_null())]] = True
        has_null |= to_mask(pc.or_(lists.is_null(), values.is_null()))
        return nullify_unless(pa.array(has_match), has_match | ~has_null)

    return apply_function(test_contains, BOOLEAN, node, value)


def compile_subscript(node: Node, index_node: Node) -> Node:
    """Compile `array[index]`, which counts from 0, or `struct['field']`."""
    if pa.types.is_struct(node.data_type):
        return compile_struct_field(node, get_constant(index_node, str, "a field name"))
    return _get_element(node, index_node, is_one_based=False)


def compile_element_at(node: Node, index_node: Node) -> Node:
    return _get_element(node, index_node, is_one_based=True)


def _get_element(node: Node, index_node: Node, *, is_one_based: bool) -> Node:
    data_type = _get_element_type(node)
    get_constant(index_node, int, "an array index")
    index = get_constant(cast_node(index_node, INT), int, "an array index")

    def get_elements(lists: pa.Array) -> pa.Array:
        lengths, is_valid = to_integers(pc.list_value_length(lists)), to_mask(lists.is_valid())
        offsets = lengths + index if is_one_based and index < 0 else np.full(len(lists), index - is_one_based)
        if (is_valid & ((offsets < 0) | (offsets >= lengths))).any():
            raise EvaluationError(f"the array index {index} is out of bounds. Test size(...) first")
        return lists.flatten().take(pa.array(np.cumsum(lengths) - lengths + offsets, mask=~is_valid))

    return apply_function(get_elements, data_type, node)


def _get_element_type(node: Node) -> pa.DataType:
    if not pa.types.is_list(node.data_type):
        is_possible = node.data_type == NULL or pa.types.is_map(node.data_type)
        error_type = UnsupportedConstructError if is_possible else TypeMismatchError
        raise error_type(f"an array function of {format_type(node.data_type)}")
    return node.data_type.value_type
