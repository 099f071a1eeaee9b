"""Export of rules to one CSV, xlsx or PMML file."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from armining import limits
from armining.errors import OutputError
from armining.options.declarations import ViewOptions
from armining.persistence.manifests import Manifest
from armining.presentation.exports.pmml import write_pmml
from armining.presentation.exports.xlsx import write_xlsx
from armining.presentation.filter_names import validate_filter_names
from armining.presentation.formatting import (
    ADDITIONAL_MEASURE_DEFINITIONS,
    MEASURE_DEFINITIONS,
    escape_control_characters,
)
from armining.presentation.item_formatting import (
    RULE_SIDES,
    escape_text_array,
    format_side_items,
    format_side_labels,
    format_values,
    get_column_array,
    join_side_items,
)
from armining.presentation.output_files import detect_export_format, write_atomically
from armining.presentation.rule_queries import RuleQuery
from armining.presentation.rule_sources import RuleSource
from armining.presentation.summaries import format_caption, summarize_run
from armining.redaction import redact_json
from armining.rules.rule_columns import find_group_column
lazy from armining.presentation.change_summaries import CHANGE_DEFINITIONS
lazy from armining.presentation.exports.categories import CategoryTexts

_LISTED_OPTIONS = (
    "where",
    "exclude_items",
    "min_support",
    "max_length",
    "value_expr",
    "min_value",
    "hierarchy_levels",
    "across_level",
)
# A spreadsheet program evaluates a CSV field that matches this pattern, unless it is a number.
_FORMULA_PATTERN = r"^\s*[=+\-@]"
_NUMBER_PATTERN = r"^-\d+(\.\d+)?$"


def export_rules(
    source: RuleSource, view: ViewOptions, target: str | os.PathLike[str], *, overwrite: bool
) -> int:
    """Write the rules of `source` that `view` selects to `target`, and return the rule count."""
    extension, query = detect_export_format(target), source.build_query(view)
    if extension == "pmml" and source.manifest.kind == "comparison":
        raise OutputError("PMML cannot represent a comparison: choose .csv or .xlsx.")
    if extension == "pmml" and source.manifest.kind == "sequences":
        raise OutputError(
            f"output={os.fspath(target)!r}: a PMML association model has no order. Export sequential rules "
            "to .csv or .xlsx."
        )
    validate_filter_names(query, source)
    max_rules = limits.MAX_SPREADSHEET_RULES if extension == "xlsx" else limits.MAX_RANKED_RULES
    rule_count = min(source.manifest.rules, view.top or source.manifest.rules)
    if rule_count > max_rules and query.has_filters:
        rule_count = min(rule_count, source.select_rules(query, 1).match_count)
    is_ranked = extension != "csv" or view.top or view.by or view.ascending is not None
    if rule_count > max_rules and is_ranked:
        limited_output = "a worksheet" if extension == "xlsx" else "a ranked export"
        raise OutputError(
            f"output={os.fspath(target)!r} would have {rule_count:,} rules, "
            f"and the limit for {limited_output} is {max_rules:,}. "
            "Select fewer with --top or a threshold, or export them all to .csv, without --top and --by."
        )
    has_levels = source.manifest.kind == "model" and "levels" in source.manifest.encoding
    categories = CategoryTexts.from_source(source) if has_levels and extension != "pmml" else None
    flatten_rules = partial(_flatten_rules, categories)
    with write_atomically(target, overwrite=overwrite) as temporary_path:
        if rule_count > max_rules:
            _write_csv(query, flatten_rules, source.stream_rules(query), temporary_path)
            return int(rule_count)
        selection = source.select_rules(query, max(rule_count, 1))
        if extension == "csv":
            _write_csv(query, flatten_rules, [selection.rules], temporary_path)
        elif extension == "xlsx":
            summary_lines = [("Rules", format_caption(query, selection)), *_describe_run(source.manifest)]
            write_xlsx(flatten_rules(selection.rules), summary_lines, temporary_path)
        else:
            write_pmml(selection.rules, source, temporary_path)
    return len(selection.rules)


def _describe_run(manifest: Manifest) -> list[tuple[str, str]]:
    """Return the rows of the worksheet Run: the summary, selected options and measure definitions."""
    options = redact_json(manifest.options)
    option_lines = [
        ("Option", escape_control_characters(f"{name}: {options[name]}"[:500]))
        for name in _LISTED_OPTIONS
        if options.get(name)
    ]
    return [
        *summarize_run(manifest),
        *option_lines,
        *MEASURE_DEFINITIONS.items(),
        *(CHANGE_DEFINITIONS if manifest.comparison else ADDITIONAL_MEASURE_DEFINITIONS).items(),
    ]


def _flatten_rules(categories: CategoryTexts | None, rules: pa.Table) -> pa.Table:
    """Return `rules` with the group and each list of items or labels converted to one escaped string."""
    texts = {side: join_side_items(rules, side, format_side_items(rules, side)) for side in RULE_SIDES}
    if "antecedent_labels" in rules.column_names:
        texts |= {
            f"{side}_labels": join_side_items(rules, side, format_side_labels(rules, side))
            for side in RULE_SIDES
        }
    if group := find_group_column(rules.schema):
        texts = {group: format_values(get_column_array(rules, group)), **texts}
    measures = {name: rules[name] for name in rules.column_names if name not in texts}
    category_texts = categories.format_columns(rules) if categories else {}
    return pa.table(_escape_columns(texts) | measures | _escape_columns(category_texts))


def _escape_columns(texts: dict[str, pa.Array]) -> dict[str, pa.Array]:
    return {escape_control_characters(name): escape_text_array(values) for name, values in texts.items()}


def _write_csv(
    query: RuleQuery, flatten_rules: Callable[[pa.Table], pa.Table], batches: Iterable[pa.Table], path: Path
) -> None:
    def escape_table(rules: pa.Table) -> pa.Table:
        flattened = flatten_rules(rules)
        values = [
            _escape_formulas(column) if column.type == pa.string() else column for column in flattened.columns
        ]
        return pa.table(values, _escape_formulas(pa.array(flattened.column_names)).to_pylist())

    with csv.CSVWriter(str(path), escape_table(query.schema.empty_table()).schema) as writer:
        for rules in batches:
            writer.write(escape_table(rules))


def _escape_formulas(values: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each of `values` that a spreadsheet program would evaluate."""
    is_formula = pc.and_not(
        pc.match_substring_regex(values, _FORMULA_PATTERN), pc.match_substring_regex(values, _NUMBER_PATTERN)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", values, ""), values)
