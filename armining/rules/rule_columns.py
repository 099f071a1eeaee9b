"""The group column and the measure columns of a rule table."""

import pyarrow as pa

from armining.errors import OptionError, format_suggestion

INPUT_ROLES = ("baseline", "current")  # in a comparison, they prefix the columns of each input


def find_group_column(schema: pa.Schema) -> str | None:
    """Return the name of the group column, which is first in `schema`, or None if there is none."""
    first_name: str = schema.names[0]
    return None if first_name == "antecedent" else first_name


def list_measure_columns(schema: pa.Schema) -> list[str]:
    """Return the numeric and Boolean columns of `schema`, except the group column."""
    names = [field.name for field in schema if field.type in (pa.int64(), pa.float64(), pa.bool_())]
    return [name for name in names if name != find_group_column(schema)]


def is_change_table(schema: pa.Schema) -> bool:
    """Return whether `schema` is that of a comparison."""
    return "baseline_support" in schema.names and "current_support" in schema.names


def resolve_measure_columns(schema: pa.Schema, measure: str) -> list[str]:
    """Return the columns of `schema` for `measure`: in a comparison, the baseline's and the current one."""
    return [f"{role}_{measure}" for role in INPUT_ROLES] if is_change_table(schema) else [measure]


def validate_ranking_column(by: str, schema: pa.Schema) -> None:
    """Raise `OptionError` unless `by` is a measure column of `schema`."""
    if by not in (measures := list_measure_columns(schema)):
        advice = "To add others, pass measures to with_rules or `armining rules`."
        if by in ("value", "antecedent_value", "consequent_value", "excess_value", "customer_count"):
            advice = "The value columns need value_expr when mining, and customer_count needs customer_col."
        raise OptionError(
            f"by={by!r} is not a measure of these rules.{format_suggestion(str(by), measures)} They have "
            f"{', '.join(measures)}. {advice}"
        )
