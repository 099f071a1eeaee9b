"""The compiled form of an option that contains a Spark SQL expression."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from armining.errors import InputError, OptionError, UnsupportedByEngineError
from armining.expressions.compiler import Compiler
from armining.expressions.data_types import BOOLEAN, format_type
from armining.expressions.literals import normalize_tokens
from armining.expressions.nodes import EvaluationError, TypeMismatchError, UnsupportedConstructError
from armining.expressions.parsing import parse_tokens, tokenize_sql


class Expression:
    """A Spark SQL expression, bound to a schema. It is picklable and thread-safe.

    `column_names` are the columns that it reads, as the schema spells them, and `data_type` is the type of
    its result. `current_time`, in microseconds since the epoch, is the value of `current_timestamp`.
    """

    def __init__(self, text: str, schema: pa.Schema, option_name: str, current_time: int) -> None:
        self._arguments = text, schema, option_name, current_time
        self._option = f"{option_name}={text!r}"
        tokens = tokenize_sql(text, schema.names, option_name)
        parse_tokens(tokens, text, option_name)
        compiler = Compiler(schema, current_time)
        with self._translate_errors():
            try:
                tree = parse_tokens(normalize_tokens(tokens, text), text, option_name)
            except OptionError:  # the text parsed before its function names were replaced
                raise UnsupportedConstructError("keywords in the arguments of a function") from None
            self._root = compiler.compile_tree(tree)
        self._column_types = compiler.column_types
        self.column_names: list[str] = list(compiler.column_types)
        self.data_type: pa.DataType = self._root.data_type

    def __reduce__(self) -> tuple[type[Expression], tuple[str, pa.Schema, str, int]]:
        return Expression, self._arguments

    def evaluate(self, batch: pa.RecordBatch) -> pa.Array:
        """Return the value in each row of `batch`, which must have the columns of `column_names`."""
        if not len(batch):
            return pa.array([], self.data_type)
        with self._translate_errors():
            columns = {
                name: _convert_column(batch, name, type_) for name, type_ in self._column_types.items()
            }
            return self._root.evaluate(pa.record_batch(columns or {"row": pa.nulls(len(batch))}))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except TypeMismatchError as error:
            raise OptionError(f"{self._option} is not valid on this input: {error}.") from None
        except (UnsupportedConstructError, RecursionError) as error:
            construct = "nesting this deep" if isinstance(error, RecursionError) else error
            raise UnsupportedByEngineError(
                f"{self._option}: the local engine does not support {construct}. Set engine='spark'."
            ) from None
        except EvaluationError as error:
            # A predicate that was rewritten for a text file is long, and its errors are self-contained.
            option = self._arguments[2] if "raise_error" in self._option else self._option
            raise InputError(f"Cannot evaluate {option}: {error}.") from None


def compile_expression(text: str, schema: pa.Schema, option_name: str) -> Expression:
    """Compile `text`, the value of the option `option_name`, for batches of `schema`.

    Raise OptionError if it is invalid, and UnsupportedByEngineError if only Spark can evaluate it.

    >>> batch = pa.record_batch({"Quantity": [2, None], "Price": [1.5, 3.0]})
    >>> compile_expression("quantity * price", batch.schema, "value_expr").evaluate(batch).to_pylist()
    [3.0, None]
    """
    return Expression(text, schema, option_name, time.time_ns() // 1000)


def compile_predicate(text: str, schema: pa.Schema) -> Expression:
    """Compile `text`, the value of `where`, which must be boolean."""
    expression = compile_expression(text, schema, "where")
    if expression.data_type != BOOLEAN:
        raise OptionError(
            f"where={text!r} has the type {format_type(expression.data_type)}, but must be BOOLEAN. "
            "Compare it with a value."
        )
    return expression


def _convert_column(batch: pa.RecordBatch, name: str, data_type: pa.DataType) -> pa.Array:
    column = batch.column(name)
    try:
        return column if column.type == data_type else column.cast(data_type)
    except pa.ArrowInvalid as error:
        raise EvaluationError(f"the column {name!r} is not {format_type(data_type)}: {error}") from None
