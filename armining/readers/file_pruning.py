"""Skipping the files that cannot have a row that satisfies `where`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

import pyarrow as pa
from sqlglot import exp

from armining.errors import InputError, OptionError
from armining.expressions.parsing import parse_tokens, tokenize_sql

_NESTING_CHANGES = {"L_PAREN": 1, "L_BRACKET": 1, "CASE": 1, "R_PAREN": -1, "R_BRACKET": -1, "END": -1}


class Predicate(Protocol):
    @property
    def column_names(self) -> Sequence[str]: ...

    def evaluate(self, batch: pa.RecordBatch, /) -> pa.Array:
        """Return a Boolean for each row of `batch`."""


type ConjunctCompiler = Callable[[str], Predicate]


def filter_files[File](
    files: list[File],
    get_values: Callable[[File], Mapping[str, pa.Scalar]],
    conjuncts: Sequence[str],
    compile_conjunct: ConjunctCompiler,
) -> list[File]:
    """Return `files` without those whose values, by column name, fail one of `conjuncts`.

    A file that lacks a value for a column of a conjunct is kept.
    """
    rows = dict(enumerate(map(get_values, files)))
    for conjunct in conjuncts if any(rows.values()) else ():
        # A conjunct that fails here is left to the row filter, where an earlier one may guard it.
        with suppress(InputError, OptionError):
            predicate = compile_conjunct(conjunct)
            names = set(predicate.column_names)
            if indices := [index for index, row in rows.items() if names and row.keys() >= names]:
                batch = pa.record_batch({name: pa.array([rows[i][name] for i in indices]) for name in names})
                for index, is_match in zip(indices, predicate.evaluate(batch).to_pylist(), strict=True):
                    if not is_match:
                        del rows[index]
    return [files[index] for index in rows]


def split_comparisons(conjuncts: Sequence[str], names: Collection[str]) -> tuple[list[str], list[str]]:
    """Return the upper and the lower limits that `conjuncts` put on the temporal columns `names`.

    >>> split_comparisons(["sold = '2027-01-02'", "sold > '2027'", "sold > x", "sold <> '2027'"], ["sold"])
    (["`sold` <= '2027-01-02'"], ["`sold` >= '2027-01-02'", "sold > '2027'"])
    """
    upper_limits, lower_limits = [], []
    for conjunct in conjuncts:
        with suppress(OptionError):
            node = parse_tokens(tokenize_sql(conjunct, names, "where"), conjunct, "where").unnest()
            if not isinstance(node.this, exp.Column) or len(list(node.find_all(exp.Column))) > 1:
                continue
            if isinstance(node, exp.LT | exp.LTE):
                upper_limits.append(conjunct)
            elif isinstance(node, exp.GT | exp.GTE):
                lower_limits.append(conjunct)
            elif isinstance(node, exp.EQ | exp.Between) and not node.args.get("symmetric"):
                low, high = (node.args.get(key) or node.expression for key in ("low", "high"))
                upper_limits.append(exp.LTE(this=node.this.copy(), expression=high.copy()).sql("spark"))
                lower_limits.append(exp.GTE(this=node.this.copy(), expression=low.copy()).sql("spark"))
    return upper_limits, lower_limits


def split_conjuncts(where: str) -> list[str]:
    """Return the operands of the outermost ANDs of the valid predicate `where`.

    >>> split_conjuncts("a BETWEEN 1 AND 2 AND (b OR c)"), split_conjuncts("a AND b OR c")
    (['a BETWEEN 1 AND 2', '(b OR c)'], ['a AND b OR c'])
    """
    conjuncts, start, depth, is_in_between = [], 0, 0, False
    for token in tokenize_sql(where, (), "where"):
        token_type = token.token_type.name
        depth += _NESTING_CHANGES.get(token_type, 0)
        if depth < 0 or (depth == 0 and token_type == "OR"):
            return [where]
        if depth == 0 and token_type in ("AND", "BETWEEN"):
            if token_type == "AND" and not is_in_between:
                conjuncts.append(where[start : token.start].strip())
                start = token.end + 1
            is_in_between = token_type == "BETWEEN"
    return [*conjuncts, where[start:].strip()] if depth == 0 else [where]
