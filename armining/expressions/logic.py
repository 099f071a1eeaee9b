"""Comparisons, three-valued logic and conditionals. An operand is evaluated only in the rows that need it."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.casts import cast_node, unify_nodes, unify_operands
from armining.expressions.data_types import BOOLEAN, NULL, STRING, format_type
from armining.expressions.nodes import (
    Node,
    TypeMismatchError,
    UnsupportedConstructError,
    apply_function,
    create_constant,
    evaluate_where,
    fold_constants,
    get_constant,
    nullify_unless,
    to_mask,
)

_EQUALITIES = ("equal", "not_equal")
NULL_NODE = create_constant(pa.scalar(None))


def compare_values(kernel_name: str, left: pa.Array, right: pa.Array) -> pa.Array:
    """Call an Arrow comparison kernel, with Spark's rule that NaN equals NaN and exceeds any number."""
    if left.type == NULL:
        return pa.nulls(len(left), BOOLEAN)
    result = pc.call_function(kernel_name, [left, right])
    if pa.types.is_floating(left.type):
        is_nan = [pc.is_nan(left), pc.is_nan(right)]
        if any(flags.true_count for flags in is_nan):
            return pc.if_else(pc.or_(*is_nan), pc.call_function(kernel_name, is_nan), result)
    return result


def compile_comparison(kernel_name: str, left: Node, right: Node) -> Node:
    for node, literal in [(left, right), (right, left)]:
        # Spark rewrites such an inequality before coercion, and may make it true or false for a null.
        is_decimal_literal = literal.is_literal and pa.types.is_decimal(literal.data_type)
        if is_decimal_literal and pa.types.is_integer(node.data_type) and kernel_name not in _EQUALITIES:
            value = get_constant(literal, Decimal, "a literal")
            if not -(2**63) <= value < 2**63 - 1 or literal.data_type.scale > 18:
                raise UnsupportedConstructError(f"an inequality between an integer and {value}")
    return apply_function(partial(compare_values, kernel_name), BOOLEAN, *unify_operands(left, right))


def compile_null_safe_equal(left: Node, right: Node) -> Node:
    operands = unify_operands(left, right)

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        first, second = (operand.evaluate(batch) for operand in operands)
        return pc.coalesce(compare_values("equal", first, second), pc.and_(first.is_null(), second.is_null()))

    return fold_constants(Node(BOOLEAN, evaluate), operands)


def compile_in(value: Node, candidates: Sequence[Node]) -> Node:
    value, *candidates = unify_nodes([value, *candidates])
    if value.data_type == NULL or any(candidate.constant is None for candidate in candidates):
        return compile_connective([compile_comparison("equal", value, other) for other in candidates], True)
    value_set = _normalize_floats(pa.array([candidate.constant for candidate in candidates], value.data_type))

    def test_membership(values: pa.Array) -> pa.Array:
        is_member = pc.is_in(_normalize_floats(values), value_set)
        return nullify_unless(
            is_member, pc.and_(values.is_valid(), pc.or_(is_member, not value_set.null_count))
        )

    return apply_function(test_membership, BOOLEAN, value)


def compile_is_null(node: Node) -> Node:
    return apply_function(pc.is_null, BOOLEAN, node)


def compile_not(node: Node) -> Node:
    return apply_function(pc.invert, BOOLEAN, coerce_to_boolean(node))


def compile_connective(operands: Sequence[Node], deciding_value: bool) -> Node:
    """Compile OR (`deciding_value` true) or AND (false)."""
    operands = [coerce_to_boolean(operand) for operand in operands]
    combine = pc.or_kleene if deciding_value else pc.and_kleene

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        result = operands[0].evaluate(batch)
        for operand in operands[1:]:
            is_undecided = ~to_mask(result if deciding_value else pc.invert(result))
            result = combine(result, evaluate_where(operand, batch, is_undecided))
        return result

    return fold_constants(Node(BOOLEAN, evaluate), operands)


def compile_case(conditions: Sequence[Node], results: Sequence[Node]) -> Node:
    """Compile CASE. `results` has one node for each condition, and then the default."""
    conditions = [*map(coerce_to_boolean, conditions), create_constant(pa.scalar(True))]
    results = unify_nodes(results)
    data_type = results[0].data_type

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        values, is_pending = pa.nulls(len(batch), data_type), np.ones(len(batch), bool)
        for condition, result in zip(conditions, results, strict=True):
            is_selected = is_pending & to_mask(evaluate_where(condition, batch, is_pending))
            if is_selected.all():
                return result.evaluate(batch)
            if is_selected.any():
                values = pc.if_else(is_selected, evaluate_where(result, batch, is_selected), values)
                is_pending &= ~is_selected
        return values

    return fold_constants(Node(data_type, evaluate), [*conditions, *results])


def compile_coalesce(first: Node, *others: Node) -> Node:
    first, *rest = unify_nodes([first, *others])

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        values = first.evaluate(batch)
        for operand in rest:
            if values.null_count:
                is_null = to_mask(values.is_null())
                values = pc.if_else(is_null, evaluate_where(operand, batch, is_null), values)
        return values

    return fold_constants(Node(first.data_type, evaluate), [first, *rest])


def compile_nullif(left: Node, right: Node) -> Node:
    return compile_case([compile_comparison("equal", left, right)], [NULL_NODE, left])


def compile_extremum(kernel_name: str, first: Node, second: Node, *others: Node) -> Node:
    """Compile `greatest` (`kernel_name` "greater") or `least` ("less"), which skip nulls."""
    operands = unify_nodes([first, second, *others], promotes_strings=False)

    def select_extremum(best: pa.Array, values: pa.Array) -> pa.Array:
        return pc.if_else(
            pc.coalesce(compare_values(kernel_name, values, best), best.is_null()), values, best
        )

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        return reduce(select_extremum, (operand.evaluate(batch) for operand in operands))

    return fold_constants(Node(operands[0].data_type, evaluate), operands)


def coerce_to_boolean(node: Node) -> Node:
    if node.data_type not in (BOOLEAN, NULL):
        error_type = UnsupportedConstructError if node.data_type == STRING else TypeMismatchError
        raise error_type(f"a condition of type {format_type(node.data_type)} instead of BOOLEAN")
    return cast_node(node, BOOLEAN)


def _normalize_floats(values: pa.Array) -> pa.Array:
    """Give zero and NaN one bit pattern each, since `is_in` compares hashes."""
    if not pa.types.is_floating(values.type):
        return values
    zero, nan = pa.scalar(0, values.type), pa.scalar(np.nan, values.type)
    return pc.if_else(pc.is_nan(values), nan, pc.add(values, zero))
