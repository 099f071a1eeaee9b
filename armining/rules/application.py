"""Applying a model to new data: its rules, and the input options that the data inherits."""

import logging
from collections.abc import Mapping
from os import PathLike
from typing import Any, NamedTuple

import pyarrow as pa

from armining.errors import InputError, OptionError
from armining.execution.tables import ResultTable
from armining.kernels.structures.sets import SetArray
from armining.options.declarations import InputOptions, Options, parse_options
from armining.options.validation import LAYOUTS_BY_OPTION
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.vocabulary import Vocabulary
lazy from armining.readers.batch_reader import BatchReader, ReaderFactory
lazy from armining.readers.column_names import format_names, match_column
lazy from armining.readers.text.predicate_casts import list_value_columns

log = logging.getLogger("armining")

INHERITED_FILE_OPTIONS = ("separator", "header", "skip_lines", "encoding", "empty_rows", "null_values")


class RuleSet(NamedTuple):
    """A model's rules, with the encoding that maps new baskets to their items."""

    rules: ResultTable
    rule_count: int
    vocabulary: Vocabulary
    encoding: ItemEncoding


def encode_rule_sides(vocabulary: Vocabulary, rules: pa.RecordBatch) -> tuple[SetArray, SetArray]:
    """Return the antecedents and the consequents of `rules` as codes of `vocabulary`."""
    groups = rules[vocabulary.group_col].cast(vocabulary.groups.type) if vocabulary.group_col else None
    antecedents = vocabulary.encode_itemsets(rules["antecedent"], groups)
    return antecedents, vocabulary.encode_itemsets(rules["consequent"], groups)


def validate_has_rules(model_options: Options) -> None:
    """Raise `OptionError` if `model_options` generate no rules."""
    if not model_options.rules:
        raise OptionError("This model was mined with rules=False. Generate its rules first, with with_rules.")


def validate_applicable(options: InputOptions, model_options: Options) -> None:
    """Raise `OptionError` unless a model with `model_options` applies to an input with `options`."""
    validate_has_rules(model_options)
    if options.group_col is not None and model_options.group_col is None:
        raise OptionError(f"group_col={options.group_col!r}, but the model has no groups: omit it.")


def open_model_input(
    open_reader: ReaderFactory,
    data: Any,
    options: InputOptions,
    model_options: Options,
    encoding: ItemEncoding,
    needs_all_columns: bool,
) -> tuple[BatchReader, InputOptions]:
    """Open `data`, and return it with `options` completed by those of `model_options` that apply to it.

    Unless `needs_all_columns`, a table may lack some of the model's columns.
    """
    validate_applicable(options, model_options)
    explicit = {
        name: value for name in options.model_fields_set if (value := getattr(options, name)) is not None
    }
    is_path = isinstance(data, str | PathLike)
    inherited = {
        name: getattr(model_options, name)
        for name in ("group_col", *(INHERITED_FILE_OPTIONS if is_path else ()))
    }
    layout = options.layout or model_options.layout
    if any(layout not in LAYOUTS_BY_OPTION[name] for name in LAYOUTS_BY_OPTION.keys() & explicit.keys()):
        layout = None
    reader = open_reader(data, parse_options(InputOptions, inherited | {"layout": layout} | explicit))
    if layout == model_options.layout:
        inherited |= _inherit_layout_options(
            encoding, model_options, reader.schema, explicit, needs_all_columns
        )
    inherited |= _inherit_basket_options(model_options, reader.schema.names, explicit, needs_all_columns)
    resolved = parse_options(InputOptions, inherited | explicit)
    if is_path:  # the layout affects how text is parsed
        reader = open_reader(data, resolved)
    return reader, resolved


def _inherit_basket_options(
    model_options: Options, names: list[str], explicit: Mapping[str, Any], needs_all_columns: bool
) -> dict[str, Any]:
    """Return the model's options on values, weights, customers and attributes, if `names` has them."""
    inherited: dict[str, Any] = {"max_basket_size": model_options.max_basket_size}
    for option_name in ("value_expr", "weight_col", "customer_col"):
        if (text := getattr(model_options, option_name)) is None or option_name in explicit:
            continue
        columns = list_value_columns(text, names) if option_name == "value_expr" else [text]
        if all(match_column(column, names) for column in columns):
            inherited[option_name] = text
        elif needs_all_columns:
            log.warning(
                "The input lacks a column of the model's %s=%r, which is not applied.", option_name, text
            )
    attribute_cols = [] if "attribute_cols" in explicit else model_options.attribute_cols or []
    missing_cols = [name for name in attribute_cols if match_column(name, names) is None]
    if missing_cols and needs_all_columns:
        raise InputError(
            f"The input lacks {format_names(missing_cols)} of the model's attribute_cols. It has "
            f"{format_names(names)}. Add the columns, or set attribute_cols to those that it has."
        )
    return inherited | {
        "attribute_cols": [name for name in attribute_cols if name not in missing_cols] or None
    }


def _inherit_layout_options(
    encoding: ItemEncoding,
    model_options: Options,
    schema: pa.Schema,
    explicit: Mapping[str, Any],
    needs_all_columns: bool,
) -> dict[str, Any]:
    """Return the model's layout options that fit `schema`: none if `schema` has another layout."""
    list_names = {field.name.casefold() for field in schema if pa.types.is_list(field.type)}
    string_names = {field.name.casefold() for field in schema if pa.types.is_string(field.type)}
    scalar_names = {name.casefold() for name in schema.names} - list_names

    def select_present(names: list[str] | None, available_names: set[str] = scalar_names) -> list[str]:
        return [name for name in names or () if name.casefold() in available_names]

    if model_options.layout == "arrays":
        items_col = str(model_options.items_col)
        if items_col.casefold() in string_names and not list_names:
            return {"items_col": items_col, "item_separator": model_options.item_separator}
        return {"items_col": items_col} if items_col.casefold() in list_names else {}
    if model_options.layout == "long":
        required = {"basket_col": model_options.basket_cols, "item_col": [str(model_options.item_col)]}
        present = {
            name: getattr(model_options, name)
            for name, names in required.items()
            if select_present(names) == names
        }
        return (
            present | {"layout": "long"} if "item_col" in present or required.keys() & explicit.keys() else {}
        )
    if "columns" in explicit:
        return {"layout": model_options.layout}
    columns = model_options.columns if encoding.columns is None else list(encoding.columns.intervals)
    present_columns, ignore_cols = select_present(columns), model_options.ignore_cols
    if list_names - {name.casefold() for name in ignore_cols or ()} and not present_columns:
        return {}
    if columns and not present_columns:
        raise InputError(
            f"The input has none of the model's columns, {format_names(columns)}. "
            f"It has {format_names(schema.names)}."
        )
    return {
        "layout": model_options.layout,
        "columns": columns if needs_all_columns else present_columns or None,
        "ignore_cols": None
        if ignore_cols is None
        else select_present(ignore_cols, scalar_names | list_names),
    }
