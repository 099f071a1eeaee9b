"""Compiled expression nodes, and their evaluation on a subset of rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Int64Array = NDArray[np.int64]


class TypeMismatchError(Exception):
    """Spark also rejects the operand types or the arguments."""


class UnsupportedConstructError(Exception):
    """Spark may accept the construct that the message names, but this package does not evaluate it."""


class EvaluationError(Exception):
    """A row has an invalid cast, an overflow or a division by zero."""


class Node(NamedTuple):
    """An immutable, typed function from a batch to an array of the same length."""

    data_type: pa.DataType
    evaluate: Callable[[pa.RecordBatch], pa.Array]
    constant: pa.Scalar | None = None  # the value, if it is the same in every row
    is_literal: bool = False  # Spark infers a narrower decimal type for an integer literal
    is_column: bool = False


def create_constant(value: pa.Scalar, *, is_literal: bool = False) -> Node:
    return Node(value.type, lambda batch: pa.repeat(value, len(batch)), value, is_literal)


def get_constant(node: Node, python_type: type, description: str) -> pa.Scalar:
    """Return the value of an argument that must be a non-null constant of `python_type`."""
    if node.constant is None or type(node.constant.as_py()) is not python_type:
        raise UnsupportedConstructError(f"{description} that is not a constant {python_type.__name__}")
    return node.constant.as_py()


def apply_function(function: Callable[..., pa.Array], data_type: pa.DataType, *arguments: Node) -> Node:
    """Return a node that calls `function` on the arrays of `arguments`.

    As in Spark, an argument is not evaluated in the rows where an earlier one is null.
    """

    def evaluate(batch: pa.RecordBatch) -> pa.Array:
        arrays: list[pa.Array] = []
        for argument in arguments:
            if arrays and not argument.is_column and argument.constant is None:
                mask = np.logical_and.reduce([to_mask(array.is_valid()) for array in arrays])
                arrays.append(evaluate_where(argument, batch, mask))
            else:
                arrays.append(argument.evaluate(batch))
        return function(*arrays)

    return fold_constants(Node(data_type, evaluate), arguments)


def fold_constants(node: Node, arguments: Sequence[Node]) -> Node:
    """Evaluate `node` once if `arguments` are constant. An error is deferred, since a guard may avoid it."""
    if any(argument.constant is None for argument in arguments):
        return node
    try:
        return create_constant(node.evaluate(pa.record_batch({"row": pa.nulls(1)}))[0])
    except EvaluationError:
        return node


def evaluate_where(node: Node, batch: pa.RecordBatch, mask: NDArray[np.bool_]) -> pa.Array:
    """Evaluate `node` in the rows that `mask` selects. The values of the other rows are unspecified."""
    if not mask.any():
        return pa.nulls(len(batch), node.data_type)
    if mask.all() or node.is_column or node.constant is not None:
        return node.evaluate(batch)
    return node.evaluate(batch.filter(mask)).take(pa.array(np.cumsum(mask) - 1, mask=~mask))


def map_distinct(function: Callable[[pa.Array], pa.Array], values: pa.Array) -> pa.Array:
    """Apply a costly element-wise `function` to the distinct non-null `values` only."""
    encoded = values.dictionary_encode()
    return function(encoded.dictionary).take(encoded.indices)


def to_mask(values: pa.Array) -> NDArray[np.bool_]:
    """Return where the boolean `values` are true."""
    return np.asarray(values.fill_null(False))


def to_integers(values: pa.Array) -> Int64Array:
    """Return integers, dates or timestamps as int64, with 0 for null."""
    values = values.view(pa.int32()) if pa.types.is_date32(values.type) else values
    return np.asarray(values.cast(pa.int64()).fill_null(0))


def nullify_unless(values: pa.Array, mask: pa.Array | NDArray[np.bool_]) -> pa.Array:
    """Return `values`, with null where `mask` is not true."""
    return pc.if_else(mask, values, pa.scalar(None, values.type))
