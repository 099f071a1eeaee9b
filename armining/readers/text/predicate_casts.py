"""Rewrite `where` for text files, whose columns are all strings: cast those that it compares as numbers.

The syntax tree only locates the casts. They are spliced into the original SQL, because SQL that sqlglot
generates does not always have the semantics of the SQL that it parsed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Literal

lazy from sqlglot import exp
lazy from sqlglot.optimizer.annotate_types import annotate_types

from armining.errors import OptionError
from armining.readers.column_names import match_column, quote_identifier
lazy from armining.expressions.parsing import parse_tokens, tokenize_sql

NUMBER_COL_PREFIX = "_armining_number_"  # of a column's copy with its numbers normalized
_WHERE_SUBJECT = "where compares"  # begins the message for a field that is not a number
_DOUBLE_DIGITS = 15  # distinct numbers with at most this many digits are distinct doubles
_DECIMAL_SCALES = (28, 18, 0)
_ARITHMETIC = {"add", "sub", "mul", "div", "intdiv", "mod", "neg"}
_NUMERIC_FUNCTIONS = {"abs", "ceil", "floor", "round", "sign"}
_COMPARISONS = {"eq", "neq", "lt", "lte", "gt", "gte", "nullsafeeq", "nullsafeneq", "in", "between"}
_SELECTORS = {"paren", "coalesce", "greatest", "least", "nullif"}  # these return one of their arguments
_CONNECTIVES = {"and", "or", "not", "paren"}

type _Category = Literal["number", "non-numeric", "unknown"]


def find_referenced_columns(predicate: str, names: Sequence[str]) -> list[str]:
    """Return the columns among `names` that `predicate` references."""
    spellings = {name.casefold(): name for name in names}
    references = (
        column.parts[0].name.casefold() for column in _parse_predicate(predicate, names).find_all(exp.Column)
    )
    return list(dict.fromkeys(spellings[name] for name in references if name in spellings))


def list_column_references(predicate: str) -> list[str]:
    """Return the names of the columns in `predicate`, as it spells them."""
    return [column.parts[0].name for column in _parse_predicate(predicate, ()).find_all(exp.Column)]


def drop_number_columns(names: Sequence[str]) -> list[str]:
    return [name for name in names if not name.startswith(NUMBER_COL_PREFIX)]


def find_numeric_operands(predicate: str, names: Sequence[str], numeric: Collection[str]) -> list[str]:
    """Return the columns that `predicate` casts to a number, or that `insert_numeric_casts` would cast."""
    return list(dict.fromkeys(_find_numeric_spans(predicate, names, numeric).values()))


def replace_commas(
    predicate: str, names: Sequence[str], numeric: Collection[str], name: str, replacement: str
) -> str:
    """Return `predicate` with `replacement` for each comma of the column `name`, where it is a number."""
    sql = f"CAST(replace({quote_identifier(name)}, ',', '{replacement}') AS DOUBLE)"
    spans = _find_numeric_spans(predicate, names, numeric)
    return _replace_spans(predicate, {span: sql for span in spans if spans[span] == name}).strip()


def _find_numeric_spans(
    predicate: str, names: Sequence[str], numeric: Collection[str]
) -> dict[tuple[int, int], str]:
    """Map the offsets of each numeric use of a column in `predicate` to its spelling in `names`."""
    spellings, numeric_names = {name.casefold(): name for name in names}, set(map(str.casefold, numeric))
    return {
        (column.this.meta["start"], column.this.meta["end"] + 1): spellings[column.name.casefold()]
        for column in _parse_predicate(predicate, names).find_all(exp.Column)
        if not column.table
        and column.name.casefold() in spellings
        and (_is_cast_to_number(column) or _needs_cast(column, numeric_names))
    }


def _is_cast_to_number(column: exp.Column) -> bool:
    return isinstance(column.parent, exp.Cast) and column.parent.to.is_type(*exp.DataType.NUMERIC_TYPES)


def insert_numeric_casts(predicate: str, names: Sequence[str], numeric: Collection[str]) -> str:
    """Cast each column that is compared with a number, and each `numeric` one not compared with text.

    Such a column is replaced by its normalized copy, if `names` has one.
    """
    copies = {
        span: quote_identifier(NUMBER_COL_PREFIX + name)
        for span, name in _find_numeric_spans(predicate, names, numeric).items()
        if NUMBER_COL_PREFIX + name in names
    }
    predicate = _replace_spans(predicate, copies)
    spellings = {name.casefold(): name for name in names}
    numeric_names = {(prefix + name).casefold() for name in numeric for prefix in ("", NUMBER_COL_PREFIX)}
    replacements = []
    for condition in _split_conditions(_parse_predicate(predicate, names)):
        columns = [
            column
            for column in condition.find_all(exp.Column)
            if not column.table and column.name.casefold() in spellings and _needs_cast(column, numeric_names)
        ]
        if columns:
            start, stop = _find_span(predicate, names, condition)
            spans = {
                (column.this.meta["start"] - start, column.this.meta["end"] + 1 - start): spellings[
                    column.name.casefold()
                ]
                for column in columns
            }
            replacements.append(((start, stop), _rewrite_condition(predicate[start:stop], condition, spans)))
    return _replace_spans(predicate, dict(replacements))


def list_value_columns(value_expr: str, names: Sequence[str]) -> list[str]:
    """Return the columns that `value_expr` reads. It is a column itself if it is in `names` or is no SQL."""
    with suppress(OptionError):
        if match_column(value_expr, names) is None:
            return list_column_references(value_expr)
    return [value_expr]


def find_value_operands(value_expr: str, names: Sequence[str]) -> list[str]:
    """Return the columns that `cast_value_operands` casts."""
    return find_numeric_operands(_wrap_in_sum(value_expr, names), names, ())


def cast_value_operands(value_expr: str, names: Sequence[str]) -> str:
    """Cast each column that `value_expr` returns or uses as a number: its normalized copy, if in `names`."""
    sql = _wrap_in_sum(value_expr, names)
    casts = {
        span: _cast_or_raise(
            copy if (copy := NUMBER_COL_PREFIX + name) in names else name, "DOUBLE", "value_expr uses"
        )
        for span, name in _find_numeric_spans(sql, names, ()).items()
    }
    return _replace_spans(sql, casts)


def _wrap_in_sum(value_expr: str, names: Sequence[str]) -> str:
    """Return SQL in which the result of `value_expr` is an arithmetic operand. It may end in a comment."""
    parse_tokens(tokenize_sql(value_expr, names, "value_expr"), value_expr, "value_expr")
    return f"0 + ({value_expr}\n)"


def _parse_predicate(predicate: str, names: Sequence[str]) -> exp.Expr:
    return parse_tokens(tokenize_sql(predicate, names, "where"), predicate, "where")


def _split_conditions(root: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the operands of the outermost AND, OR and NOT operators."""
    nodes = root.walk(prune=lambda node: node.key not in _CONNECTIVES)
    return (node for node in nodes if node.key not in _CONNECTIVES)


def _find_span(predicate: str, names: Sequence[str], condition: exp.Expr) -> tuple[int, int]:
    """Return the offsets of `condition` in `predicate`. sqlglot records offsets only for leaf nodes."""
    leaves = [node.meta for node in condition.find_all(exp.Identifier) if "start" in node.meta]
    first, last = min(leaf["start"] for leaf in leaves), max(leaf["end"] for leaf in leaves)
    tokens = tokenize_sql(predicate, names, "where")
    types = ["AND", *(token.token_type.name for token in tokens), "AND"]
    starts = [
        token.start
        for token, previous_type in zip(tokens, types, strict=False)
        if token.start <= first and previous_type in ("AND", "OR", "NOT", "L_PAREN")
    ]
    stops = [
        token.end + 1
        for token, next_type in zip(tokens, types[2:], strict=True)
        if token.end >= last and next_type in ("AND", "OR", "R_PAREN")
    ]
    for start, stop in sorted(product(starts, stops), key=lambda span: span[1] - span[0]):
        try:
            candidate = _parse_predicate(predicate[start:stop], names)
        except OptionError:
            continue
        if condition in (candidate, isinstance(candidate, exp.Not) and candidate.this.unnest()):  # NOT IN
            return start, stop
    raise OptionError(f"where={predicate!r}: put the condition {condition.sql('spark')} in parentheses.")


def _get_results(node: exp.Expr) -> list[exp.Expr]:
    """Return the subexpressions whose value `node` may return unchanged."""
    if isinstance(node, exp.Case):
        results = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
    elif isinstance(node, exp.If):
        results = [node.args.get("true"), node.args.get("false")]
    else:
        results = list(node.iter_expressions()) if node.key in _SELECTORS else []
    return [result for result in results if result is not None]


def _get_categories(node: exp.Expr, numeric_names: Collection[str]) -> set[_Category]:
    if results := _get_results(node):
        return {category for result in results for category in _get_categories(result, numeric_names)}
    if isinstance(node, exp.Column):
        return {"unknown" if node.name.casefold() in numeric_names else "non-numeric"}
    if node.key in _ARITHMETIC:
        return {"non-numeric" if _is_temporal(node) else "number"}
    if node.key in _NUMERIC_FUNCTIONS:
        return {"number"}
    typed = annotate_types(node.copy(), dialect="spark")
    if typed.is_type(*exp.DataType.NUMERIC_TYPES):
        return {"number"}
    return {"unknown" if isinstance(node, exp.Null) or typed.is_type("unknown") else "non-numeric"}


def _is_temporal(node: exp.Expr) -> bool:
    """Return whether `node` is a date, a timestamp or an interval, or arithmetic on one."""
    if node.key in _ARITHMETIC or isinstance(node, exp.Paren):
        return any(map(_is_temporal, node.iter_expressions()))
    return isinstance(node, exp.Interval) or annotate_types(node.copy(), dialect="spark").is_type(
        *exp.DataType.TEMPORAL_TYPES
    )


def _needs_cast(column: exp.Column, numeric_names: Collection[str]) -> bool:
    operand: exp.Expr = column
    while parent := operand.parent:
        if isinstance(parent, exp.If) and parent.arg_key == "ifs":
            parent = parent.parent or parent
        if not any(result is operand for result in _get_results(parent)):
            break
        operand = parent
    if parent is None:
        return False
    if parent.key in _ARITHMETIC:
        return not _is_temporal(parent)
    if parent.key in _NUMERIC_FUNCTIONS:
        return True
    if isinstance(parent, exp.Case) and parent.this is not None:  # CASE operand WHEN value
        operands = [parent.this, *(branch.this for branch in parent.args["ifs"])]
    else:
        operands = list(parent.iter_expressions()) if parent.key in _COMPARISONS else []
    categories = {category for other in operands for category in _get_categories(other, numeric_names)}
    return "number" in categories or categories == {"unknown"}


def _rewrite_condition(sql: str, condition: exp.Expr, columns: Mapping[tuple[int, int], str]) -> str:
    """Evaluate a condition on doubles, or on decimals in the rows that have a number too long for a double.

    `columns` maps spans of `sql` to the names of the columns to cast.
    """

    def cast_columns(data_type: str, *, is_checked: bool = False) -> str:
        casts = {
            span: _cast_or_raise(name, data_type)
            if is_checked
            else f"try_cast({quote_identifier(name)} AS {data_type})"
            for span, name in columns.items()
        }
        return _replace_spans(sql, casts)

    if condition.find(exp.IntDiv):  # Spark has no `div` for doubles
        return cast_columns("DECIMAL(38, 9)", is_checked=True)
    default = cast_columns("DOUBLE", is_checked=True)
    if condition.find(exp.Div):  # Spark rounds quotients and products of wide decimals to 6 places
        return default
    names = list(dict.fromkeys(columns[span] for span in sorted(columns)))
    branches = []
    if all(len(literal.name) <= _DOUBLE_DIGITS for literal in condition.find_all(exp.Literal)):
        lengths = ", ".join(f"length({quote_identifier(name)})" for name in names)
        branches.append((f"greatest({lengths}, 0) <= {_DOUBLE_DIGITS}", "DOUBLE"))
    for scale in (0,) if condition.find(exp.Mul) else _DECIMAL_SCALES:
        data_type = f"DECIMAL(38, {scale})"
        branches.append((" AND ".join(_test_lossless_cast(name, data_type) for name in names), data_type))
    cases = [
        f"WHEN {test} THEN {default if data_type == 'DOUBLE' else cast_columns(data_type)}"
        for test, data_type in branches
    ]
    if len(names) > 1:
        advice = ", which has over 38 digits. Compare it as text, or cast it to DOUBLE."
        cases += [
            f"WHEN ({quote_identifier(name)} RLIKE '^[+-]?[0-9]{{39}}') THEN {_build_error(name, advice)}"
            for name in names
        ]
    return f"(CASE {' '.join(cases)} ELSE {default} END)"


def _test_lossless_cast(name: str, data_type: str) -> str:
    """Return SQL that tests whether `data_type` stores the column's value at least as exactly as a double."""
    column = quote_identifier(name)
    round_trip = f"CAST(try_cast({column} AS {data_type}) AS DOUBLE)"
    return f"({column} IS NULL OR {round_trip} = try_cast({column} AS DOUBLE))"


def _cast_or_raise(name: str, data_type: str, subject: str = _WHERE_SUBJECT) -> str:
    """Return SQL that is null for an empty field, and fails for a field that is not a number."""
    column = quote_identifier(name)
    failure = _build_error(
        name,
        ". Add it to null_values if it marks a missing number, or compare the column with text in quotes.",
        subject,
    )
    return f"CASE WHEN {column} IS NOT NULL THEN coalesce(try_cast({column} AS {data_type}), {failure}) END"


def _build_error(name: str, advice: str, subject: str = _WHERE_SUBJECT) -> str:
    """Return SQL that raises an error, which both engines report as an InputError."""
    source_col = name.removeprefix(NUMBER_COL_PREFIX)
    prefix = f'armining.errors.InputError: {subject} {source_col!r} as a number, but it contains "'
    parts = [_format_string(prefix), quote_identifier(name), _format_string('"' + advice)]
    return f"raise_error(concat({', '.join(parts)}))"


def _format_string(text: str) -> str:
    """Return a string literal that is independent of Spark's escaping and variable substitution settings."""
    return f"string(X'{text.encode().hex()}')"


def _replace_spans(sql: str, replacements: Mapping[tuple[int, int], str]) -> str:
    for (start, stop), replacement in sorted(replacements.items(), reverse=True):
        sql = f"{sql[:start]} {replacement} {sql[stop:]}"
    return sql
