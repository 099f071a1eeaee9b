"""The supported SQL functions, by name. Each entry takes the argument nodes and returns a node."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions import arithmetic, date_functions, logic, nested_functions, string_functions
from armining.expressions.casts import cast_node
from armining.expressions.data_types import DATE, INT, STRING, TIMESTAMP, TYPES_BY_NAME
from armining.expressions.nodes import Node


def _compile_cast_function(data_type: pa.DataType, node: Node) -> Node:
    return cast_node(node, data_type)


def _compile_trim(kernel: Callable[..., pa.Array], node: Node) -> Node:
    return string_functions.apply_to_string(partial(kernel, characters=" "), STRING, node)


FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{
        name: partial(_compile_cast_function, data_type)
        for name, data_type in TYPES_BY_NAME.items()
        if name != "timestamp_ntz"
    },
    "if": lambda condition, if_true, if_false: logic.compile_case([condition], [if_true, if_false]),
    "coalesce": logic.compile_coalesce,
    "nvl": lambda value, default: logic.compile_coalesce(value, default),
    "nullif": logic.compile_nullif,
    "isnull": logic.compile_is_null,
    "isnotnull": lambda node: logic.compile_not(logic.compile_is_null(node)),
    "greatest": partial(logic.compile_extremum, "greater"),
    "least": partial(logic.compile_extremum, "less"),
    "raise_error": string_functions.compile_raise_error,
    "abs": arithmetic.compile_abs,
    "sign": arithmetic.compile_sign,
    "isnan": arithmetic.compile_isnan,
    "floor": partial(arithmetic.compile_integer_rounding, "floor"),
    "ceil": partial(arithmetic.compile_integer_rounding, "ceil"),
    "round": arithmetic.compile_round,
    "mod": partial(arithmetic.compile_arithmetic, "%"),
    "length": partial(string_functions.apply_to_string, pc.utf8_length, INT),
    "lower": partial(string_functions.compile_case_mapping, "lower"),
    "upper": partial(string_functions.compile_case_mapping, "upper"),
    "trim": partial(_compile_trim, pc.ascii_trim),
    "ltrim": partial(_compile_trim, pc.ascii_ltrim),
    "rtrim": partial(_compile_trim, pc.ascii_rtrim),
    "substring": string_functions.compile_substring,
    "left": string_functions.compile_left,
    "right": string_functions.compile_right,
    "concat": string_functions.compile_concat,
    "replace": string_functions.compile_replace,
    "contains": partial(string_functions.compile_search, pc.match_substring),
    "startswith": partial(string_functions.compile_search, pc.starts_with),
    "endswith": partial(string_functions.compile_search, pc.ends_with),
    "regexp_like": string_functions.compile_rlike,
    **{
        name: partial(date_functions.compile_field, name)
        for name in date_functions.DATE_FIELDS | date_functions.TIME_FIELDS
    },
    "to_date": partial(date_functions.coerce_to_temporal, DATE),
    "to_timestamp": partial(date_functions.coerce_to_temporal, TIMESTAMP),
    "date_add": partial(date_functions.compile_date_add, 1),
    "date_sub": partial(date_functions.compile_date_add, -1),
    "add_months": date_functions.compile_add_months,
    "datediff": date_functions.compile_datediff,
    "size": nested_functions.compile_size,
    "array_contains": nested_functions.compile_array_contains,
    "element_at": nested_functions.compile_element_at,
}
_ALIASES = {
    "ifnull": "nvl",
    "ceiling": "ceil",
    "char_length": "length",
    "substr": "substring",
    "dayofmonth": "day",
    "cardinality": "size",
    "array_size": "size",
}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in _ALIASES.items()}
