"""Adaptation of a `TextFormat` to the layout of its rows and to the option `where`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError, Candidate
from armining.readers.column_names import match_column
from armining.readers.text import predicate_casts
from armining.readers.text.batch_conversion import NumberColumn, TextFormat
from armining.readers.text.number_formats import detect_decimal_mark, find_ambiguous_number
from armining.readers.text.totals_rows import TotalsRule
from armining.readers.value_patterns import (
    MISSING_VALUE_MARKERS,
    count_true_values,
    drop_totals_row,
    is_formatted_number,
)
from armining.transactions.layouts import Layout

type Sample = Mapping[str, Sequence[str | None]]
"""The first values of each stored column."""

_ONE_HOT_SAMPLE_ROW_COUNT = 20
_NAN_SPELLINGS = ("NaN", "nan")  # in Spark SQL, NaN would exceed every number


def adapt_to_layout(
    text_format: TextFormat, layout: Layout, sample: Sample, options: InputOptions
) -> tuple[TextFormat, Layout]:
    """Return the format that parses rows as `layout` requires, and the layout of its columns."""
    totals_rule = TotalsRule.from_sample(
        sample, layout, has_header=text_format.dialect.has_header, is_layout_set=options.layout is not None
    )
    text_format = replace(text_format, totals_rule=totals_rule)
    if layout.item_separator is not None:
        return _adapt_to_basket_field(text_format, layout)
    if layout.name in ("arrays", "long"):
        return text_format, layout
    is_inferred = layout.name == "one-hot" and _has_empty_false_values(sample, layout)
    counts_empty_rows = options.empty_rows == "count" if options.empty_rows else is_inferred
    text_format = replace(
        text_format,
        dialect=text_format.dialect._replace(counts_empty_rows=counts_empty_rows),
        uses_all_columns=options.columns is None,
        broken_rows="allow" if layout.name == "baskets" else text_format.broken_rows,
    )
    if layout.name == "table":
        return replace(
            text_format, number_cols=_find_table_numbers(text_format, layout, sample, options)
        ), layout
    if layout.name == "baskets" and options.columns is None:
        items_col = "items"
        while items_col in map(str.casefold, text_format.schema.names):
            items_col += "_"
        return _collect_fields(text_format, layout, items_col), replace(layout, item_cols=(items_col,))
    return text_format, layout


def _collect_fields(text_format: TextFormat, layout: Layout, items_col: str) -> TextFormat:
    """Return the format in which rows have any length, and `items_col` lists their item fields."""
    item_cols = set(layout.item_cols)
    non_item_cols = tuple(name for name in text_format.column_names if name not in item_cols)
    return replace(text_format, broken_rows="allow", items_col=items_col, non_item_cols=non_item_cols)


def _adapt_to_basket_field(text_format: TextFormat, layout: Layout) -> tuple[TextFormat, Layout]:
    """An unquoted basket in the last column has already been split, if it uses the field separator."""
    dialect, (items_col,) = text_format.dialect, layout.item_cols
    is_split = layout.item_separator == dialect.separator and dialect.has_header and dialect.is_ragged
    if is_split and text_format.column_names[-1] == items_col:
        return _collect_fields(text_format, layout, items_col), replace(layout, item_separator=None)
    return replace(text_format, basket_field_col=items_col), layout


def _has_empty_false_values(sample: Sample, layout: Layout) -> bool:
    """Return whether one-hot text writes false as an empty field, so that an empty row is a basket."""
    columns = drop_totals_row({name: sample[name] for name in layout.item_cols if name in sample})
    values = {value for column in columns.values() for value in column[:_ONE_HOT_SAMPLE_ROW_COUNT]}
    return None in values and count_true_values(values) == len(values) - 1


def _get_distinct_values(sample: Sample) -> dict[str, set[str]]:
    return {name: set(filter(None, values)) for name, values in drop_totals_row(sample).items()}


def _find_table_numbers(
    text_format: TextFormat, layout: Layout, sample: Sample, options: InputOptions
) -> dict[str, NumberColumn]:
    """Return the item columns whose sampled values are numbers, or markers of missing ones."""
    markers = MISSING_VALUE_MARKERS if options.null_values is None else ()
    numbers = {name: values.difference(markers) for name, values in _get_distinct_values(sample).items()}
    return {
        name: NumberColumn(name, detect_decimal_mark(name, numbers, text_format.dialect.separator), markers)
        for name in layout.item_cols
        if numbers.get(name) and all(map(is_formatted_number, numbers[name]))
    }


def adapt_to_basket_data(
    text_format: TextFormat, layout: Layout, sample: Sample, options: InputOptions
) -> TextFormat:
    """Return the format that normalizes the numbers of `attribute_cols`, `weight_col` and `value_expr`."""
    role_cols, names = set(layout.columns), text_format.column_names

    def find_columns(texts: Sequence[str | None]) -> list[str]:
        columns = (match_column(text, names) for text in texts if text is not None)
        return [column for column in columns if column is not None and column not in role_cols]

    attributes = replace(layout, item_cols=tuple(find_columns(options.attribute_cols or ())))
    number_cols = {**text_format.number_cols, **_find_table_numbers(text_format, attributes, sample, options)}
    value_expr = options.value_expr if layout.name == "long" else None  # in `arrays`, a field is a list
    source_cols = {name: name for name in find_columns([options.weight_col, value_expr])}
    if value_expr is not None and match_column(value_expr, text_format.schema.names) is None:
        operands = predicate_casts.find_value_operands(value_expr, text_format.schema.names)
        source_cols |= {predicate_casts.NUMBER_COL_PREFIX + name: name for name in operands if name in names}
    distinct_values = _get_distinct_values(sample)
    for name, source_col in source_cols.items():
        decimal_mark = detect_decimal_mark(source_col, distinct_values, text_format.dialect.separator)
        number_cols.setdefault(name, NumberColumn(source_col, decimal_mark, _NAN_SPELLINGS))
    return replace(text_format, number_cols=number_cols)


def find_numeric_columns(sample: Sample) -> set[str]:
    """Return the columns whose sampled values are all numbers."""
    return {
        name for name, values in _get_distinct_values(sample).items() if all(map(is_formatted_number, values))
    }


def adapt_to_predicate(text_format: TextFormat, where: str, sample: Sample) -> TextFormat:
    """Return the format that adds a normalized copy of each column that `where` uses as a number."""
    names, numeric_cols = text_format.schema.names, find_numeric_columns(sample)
    distinct_values, number_cols = _get_distinct_values(sample), dict(text_format.number_cols)
    for name in predicate_casts.find_numeric_operands(where, names, numeric_cols):
        if name not in text_format.column_names:
            continue
        decimal_mark = detect_decimal_mark(name, distinct_values, text_format.dialect.separator)
        if decimal_mark is None and (value := find_ambiguous_number(distinct_values[name])):
            readings = [(0.6, "a decimal mark", "."), (0.4, "a thousands separator", "")]
            raise AmbiguousInputError(
                f"where compares {name!r} as a number, but the comma in {value!r} is ambiguous.",
                [
                    Candidate(
                        score,
                        f"it is {role}",
                        {"where": predicate_casts.replace_commas(where, names, numeric_cols, name, text)},
                    )
                    for score, role, text in readings
                ],
            )
        number_cols[predicate_casts.NUMBER_COL_PREFIX + name] = NumberColumn(
            name, decimal_mark, _NAN_SPELLINGS
        )
    return replace(text_format, number_cols=number_cols)
