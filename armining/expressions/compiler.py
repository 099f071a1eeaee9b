"""Compile a sqlglot syntax tree to a node."""

import inspect
from functools import reduce

import pyarrow as pa
from sqlglot import exp

from armining.expressions import arithmetic, date_functions, logic, nested_functions, string_functions
from armining.expressions.casts import cast_node
from armining.expressions.data_types import (
    BINARY,
    DATE,
    MAX_PRECISION,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    TYPES_BY_NAME,
    normalize_type,
)
from armining.expressions.functions import FUNCTIONS
from armining.expressions.literals import FUNCTION_PREFIX, parse_number
from armining.expressions.nodes import Node, UnsupportedConstructError, create_constant, get_constant

_COMPARISON_KERNELS = {
    "eq": "equal",
    "neq": "not_equal",
    "lt": "less",
    "lte": "less_equal",
    "gt": "greater",
    "gte": "greater_equal",
}
_ARITHMETIC_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "intdiv": "div"}
_EXTRACT_FIELDS = ("year", "quarter", "month", "day", "hour", "minute")
_CAST_TYPES = TYPES_BY_NAME | {
    "text": TYPES_BY_NAME["string"],
    "timestamptz": TIMESTAMP,
    "timestampntz": TIMESTAMP_NTZ,
}


class Compiler:
    """Compiles one expression, and records in `column_types` the columns that it reads."""

    def __init__(self, schema: pa.Schema, current_time: int) -> None:
        self._schema = schema
        self._current_timestamp = create_constant(pa.scalar(current_time, TIMESTAMP))
        self.column_types: dict[str, pa.DataType] = {}

    def compile_tree(self, tree: exp.Expr) -> Node:
        compile_tree = self.compile_tree
        match tree:
            case exp.Paren():
                return compile_tree(tree.this)
            case exp.Column() if isinstance(tree.this, exp.Identifier):
                first, *fields = (part.name for part in tree.parts)
                return reduce(nested_functions.compile_struct_field, fields, self._compile_column(first))
            case exp.Dot(expression=exp.Identifier()):
                return nested_functions.compile_struct_field(compile_tree(tree.this), tree.expression.name)
            case exp.Bracket(expressions=[index]):
                return nested_functions.compile_subscript(compile_tree(tree.this), compile_tree(index))
            case exp.Null():
                return logic.NULL_NODE
            case exp.Boolean() | exp.Literal(is_string=True):
                return create_constant(pa.scalar(tree.this))
            case exp.Literal():
                return create_constant(parse_number(tree.name), is_literal=True)
            case exp.Neg(this=exp.Literal(is_string=False)):
                return create_constant(parse_number(f"-{tree.this.name}"), is_literal=True)
            case exp.HexString() if len(tree.name) % 2 == 0:
                return create_constant(pa.scalar(bytes.fromhex(tree.name), BINARY))
            case exp.CurrentTimestamp(this=None):
                return self._current_timestamp
            case exp.CurrentDate(this=None):
                return cast_node(self._current_timestamp, DATE)
            case exp.Neg():
                return arithmetic.compile_negation(compile_tree(tree.this))
            case exp.Binary() if tree.key in _ARITHMETIC_OPERATORS:
                return self._compile_arithmetic(_ARITHMETIC_OPERATORS[tree.key], tree.left, tree.right)
            # sqlglot binds + and - tighter than ||, but Spark gives them the same precedence.
            case exp.DPipe() if not isinstance(tree.right, exp.Add | exp.Sub):
                return string_functions.compile_concat(compile_tree(tree.left), compile_tree(tree.right))
            case exp.Cast() if not tree.args.get("format") and not tree.args.get("default"):
                is_try = bool(tree.args.get("safe"))
                return cast_node(compile_tree(tree.this), _get_cast_type(tree.to), is_try=is_try)
            case exp.Case():
                return self._compile_case(tree)
            case exp.Extract() if tree.name.lower() in _EXTRACT_FIELDS:
                return date_functions.compile_field(tree.name.lower(), compile_tree(tree.expression))
            case exp.Anonymous() if tree.name.startswith(FUNCTION_PREFIX):
                return self._compile_call(tree.name.removeprefix(FUNCTION_PREFIX), tree.expressions)
            case _:
                node = self._compile_condition(tree)
                is_negated = tree.args.get("negate") and not isinstance(tree, exp.Like | exp.ILike)
                return logic.compile_not(node) if is_negated else node

    def _compile_condition(self, tree: exp.Expr) -> Node:
        compile_tree = self.compile_tree
        match tree:
            case exp.And() | exp.Or():
                operands = [compile_tree(operand) for operand in tree.flatten(unnest=False)]
                return logic.compile_connective(operands, isinstance(tree, exp.Or))
            case exp.Not():
                return logic.compile_not(compile_tree(tree.this))
            case exp.Binary(right=exp.Predicate() | exp.Not()) if tree.key in _COMPARISON_KERNELS:
                raise UnsupportedConstructError("chained comparisons without parentheses")
            case exp.Binary() if tree.key in _COMPARISON_KERNELS:
                kernel_name = _COMPARISON_KERNELS[tree.key]
                return logic.compile_comparison(
                    kernel_name, compile_tree(tree.left), compile_tree(tree.right)
                )
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                node = logic.compile_null_safe_equal(compile_tree(tree.left), compile_tree(tree.right))
                return node if isinstance(tree, exp.NullSafeEQ) else logic.compile_not(node)
            case exp.Is(right=exp.Null()):
                return logic.compile_is_null(compile_tree(tree.left))
            case exp.Is(right=exp.Boolean()):
                return logic.compile_null_safe_equal(compile_tree(tree.left), compile_tree(tree.right))
            case exp.In() if tree.expressions:
                return logic.compile_in(compile_tree(tree.this), list(map(compile_tree, tree.expressions)))
            case exp.Between() if not tree.args.get("symmetric"):
                value = compile_tree(tree.this)
                lower = logic.compile_comparison("greater_equal", value, compile_tree(tree.args["low"]))
                upper = logic.compile_comparison("less_equal", value, compile_tree(tree.args["high"]))
                return logic.compile_connective([lower, upper], False)
            case exp.Like() | exp.ILike():
                return self._compile_like(tree, "\\")
            case exp.Escape(this=exp.Like() | exp.ILike()) if len(tree.expression.name) == 1:
                return self._compile_like(
                    tree.this, get_constant(compile_tree(tree.expression), str, "ESCAPE")
                )
            case exp.RegexpLike():
                return string_functions.compile_rlike(compile_tree(tree.this), compile_tree(tree.expression))
            case _:
                raise UnsupportedConstructError(tree.sql("spark").replace(FUNCTION_PREFIX.upper(), ""))

    def _compile_column(self, name: str) -> Node:
        if name.lower() == "_metadata" and name not in self._schema.names:
            raise UnsupportedConstructError("the _metadata column")
        name = nested_functions.resolve_name(name, self._schema.names, "column")
        self.column_types[name] = normalize_type(self._schema.field(name).type)
        return Node(self.column_types[name], lambda batch: batch.column(name), is_column=True)

    def _compile_arithmetic(self, operator: str, left_tree: exp.Expr, right_tree: exp.Expr) -> Node:
        sign = {"+": 1, "-": -1}.get(operator)
        if operator == "+" and isinstance(left_tree, exp.Interval):
            left_tree, right_tree = right_tree, left_tree
        left = self.compile_tree(left_tree)
        if sign and isinstance(right_tree, exp.Interval) and isinstance(right_tree.this, exp.Literal):
            return date_functions.compile_interval_add(sign, left, right_tree.name, right_tree.text("unit"))
        right = self.compile_tree(right_tree)
        if sign and left.data_type == DATE:
            return date_functions.compile_date_add(sign, left, right)
        if operator == "+" and right.data_type == DATE:
            return date_functions.compile_date_add(1, right, left)
        return arithmetic.compile_arithmetic(operator, left, right)

    def _compile_case(self, tree: exp.Case) -> Node:
        conditions = [self.compile_tree(branch.this) for branch in tree.args["ifs"]]
        if tree.this is not None:
            operand = self.compile_tree(tree.this)
            conditions = [logic.compile_comparison("equal", operand, value) for value in conditions]
        results = [
            *(branch.args["true"] for branch in tree.args["ifs"]),
            tree.args.get("default") or exp.Null(),
        ]
        return logic.compile_case(conditions, list(map(self.compile_tree, results)))

    def _compile_like(self, tree: exp.Expr, escape: str) -> Node:
        value, quantifier = self.compile_tree(tree.this), tree.expression
        patterns = [quantifier]
        if isinstance(quantifier, exp.Any | exp.All):
            patterns = (
                quantifier.this.expressions if isinstance(quantifier.this, exp.Tuple) else [quantifier.this]
            )
        matches = [
            string_functions.compile_like(value, pattern, escape, ignores_case=isinstance(tree, exp.ILike))
            for pattern in map(self.compile_tree, patterns)
        ]
        if tree.args.get("negate"):
            matches = list(map(logic.compile_not, matches))
        return logic.compile_connective(matches, isinstance(quantifier, exp.Any))

    def _compile_call(self, name: str, arguments: list[exp.Expr]) -> Node:
        if name not in FUNCTIONS:
            raise UnsupportedConstructError(f"the function {name}")
        try:
            inspect.signature(FUNCTIONS[name]).bind(*arguments)
        except TypeError:
            raise UnsupportedConstructError(f"the function {name} with {len(arguments)} arguments") from None
        return FUNCTIONS[name](*map(self.compile_tree, arguments))._replace(is_literal=False)


def _get_cast_type(tree: exp.DataType) -> pa.DataType:
    name, parameters = tree.this.name.lower(), [parameter.name for parameter in tree.expressions]
    if name == "decimal" and 1 <= len(parameters) <= 2 and all(map(str.isdecimal, parameters)):
        precision, scale, *_ = *map(int, parameters), 0
        if max(scale, 1) <= precision <= MAX_PRECISION:
            return pa.decimal128(precision, scale)
    if parameters or name not in _CAST_TYPES:
        raise UnsupportedConstructError(f"the type {tree.sql('spark')}")
    return _CAST_TYPES[name]
