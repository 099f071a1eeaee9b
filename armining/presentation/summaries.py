"""Text shared by the terminal, the notebook and the report: run summaries, captions and rule columns."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from armining.options.sequence_options import DURATION_OPTIONS
from armining.persistence.manifests import Manifest
from armining.presentation.filter_names import find_unknown_names
from armining.presentation.formatting import (
    escape_control_characters,
    format_count,
    format_counts,
    format_heading,
    format_measure,
)
from armining.presentation.item_formatting import (
    RULE_SIDES,
    disambiguate_labels,
    escape_text_array,
    factorize_rule_items,
    format_values,
    get_column_array,
    join_side_items,
)
from armining.presentation.rule_queries import RuleQuery, RuleSelection
from armining.presentation.rule_sources import RuleSource
from armining.readers.column_names import quote_identifier
from armining.redaction import redact_json
from armining.rules.rule_columns import find_group_column, is_change_table, list_measure_columns
lazy from armining.presentation.change_summaries import (
    describe_statuses,
    format_change_columns,
    iter_comparison_lines,
)

_MAIN_MEASURES = ("support_count", "support", "confidence", "lift")
_STANDARD_COLUMNS = (*_MAIN_MEASURES, "antecedent_count", "consequent_count", "leverage", "conviction")
_MAIN_STATISTICS = ("value", "excess_value", "customer_count")
_EVALUATION_COLUMNS = ("holdout_confidence", "holdout_lift", "meets_thresholds")
_ITEMSET_SELECTION_OPTIONS = ("antecedent", "consequent", "contains", "keep", "drop", "across_level", "top_k")
_RULE_FILTER_OPTIONS = (
    *("min_lift", "max_lift", "max_consequent", "min_interest"),
    *("min_customers", "top_k", "significance"),
)
_SEARCH_RESTRICTIONS = (
    *("antecedent", "consequent", "contains", "keep", "drop"),
    *("max_length", "item_supports", "support_ratio", "min_value", "min_customers", "across_level"),
)
_MAX_OPTIONAL_MEASURES = 3
_COMPARISONS = {"greater_equal": "at least", "less_equal": "at most"}


class DisplayColumn(NamedTuple):
    name: str
    heading: str
    texts: list[str]
    is_number: bool


def select_display_measures(query: RuleQuery) -> list[str]:
    """Return the main measures, at most a few of the run's optional measures, and the sort column."""
    optional_measures = [name for name in list_measure_columns(query.schema) if name not in _STANDARD_COLUMNS]
    if set(_EVALUATION_COLUMNS) <= set(optional_measures):
        optional_measures = list(_EVALUATION_COLUMNS)
    elif len(optional_measures) > _MAX_OPTIONAL_MEASURES:
        optional_measures = [name for name in _MAIN_STATISTICS if name in optional_measures]
    return list(dict.fromkeys([*_MAIN_MEASURES, *optional_measures, query.sort_column]))


def build_display_columns(query: RuleQuery, rules: pa.Table) -> list[DisplayColumn]:
    """Return the group, both sides and the displayed measures of `rules` as escaped text."""
    items, labels, side_indices = factorize_rule_items(rules)
    names = disambiguate_labels(items, labels)
    texts = {
        side: join_side_items(rules, side, names.take(indices))
        for side, indices in zip(RULE_SIDES, side_indices, strict=True)
    }
    if group := find_group_column(query.schema):
        texts = {group: format_values(get_column_array(rules, group)).fill_null("null"), **texts}
    return [
        *(
            DisplayColumn(name, escape_control_characters(name), escape_text_array(values).to_pylist(), False)
            for name, values in texts.items()
        ),
        *(
            DisplayColumn(name, format_heading(name), texts, True)
            for name, texts in _format_measure_columns(query, rules).items()
        ),
    ]


def _format_measure_columns(query: RuleQuery, rules: pa.Table) -> dict[str, list[str]]:
    if is_change_table(query.schema):
        return format_change_columns(rules, query.sort_column)
    return {
        name: [format_measure(name, value) for value in rules[name].to_pylist()]
        for name in select_display_measures(query)
    }


def format_caption(query: RuleQuery, selection: RuleSelection) -> str:
    """Return a sentence with the size of `selection`, and the filters and order of `query`."""
    conditions = [
        f"{format_heading(column)} {_COMPARISONS[comparison]} {value:g}"
        for column, comparison, value in query.bounds
    ]
    conditions += [f"the item {entry}" for entry in query.required_items]
    conditions += [
        f"only {', '.join(entries)} in the {side}" for side, entries in query.allowed_items_by_side.items()
    ]
    conditions += [f"the group {' or '.join(query.groups)}"] if query.groups else []
    conditions += [describe_statuses(query.statuses)] if query.statuses else []
    filter_text = escape_control_characters(f" with {' and '.join(conditions)}") if conditions else ""
    order = f"{'lowest' if query.ascending else 'highest'} {format_heading(query.sort_column)}"
    if not selection.match_count:
        return f"No rules{filter_text}."
    if len(selection.rules) == selection.match_count:
        return f"{format_count(selection.match_count, 'rule')}{filter_text}, {order} first."
    matches = format_count(selection.match_count, "rule")
    return f"The {len(selection.rules):,} of {order} among {matches}{filter_text}."


def describe_empty_selection(query: RuleQuery, source: RuleSource) -> str:
    """Return the reason that `query` matches no rule, with a leading space, or an empty string."""
    if not source.manifest.options.get("rules", True):
        mined = "sequential patterns" if source.manifest.kind == "sequences" else "itemsets"
        return f" Only {mined} were mined; `armining rules` generates their rules."
    if source.manifest.has_key("baskets") and not source.manifest.baskets:
        return " The input had no baskets."
    if not source.manifest.rules:
        return f" {describe_no_rules(source.manifest)}"
    unknown_name = next(find_unknown_names(query, source), None)
    return f" {unknown_name.message}" if unknown_name else ""


def describe_no_rules(manifest: Manifest) -> str:
    """Return the options that removed all rules of a run, and the values that give some."""
    suggestions, options = manifest.suggested_options, manifest.options
    if suggestions is None:
        return "A lower min_support or min_confidence may find some."
    if not suggestions:
        restrictions = [name for name in _SEARCH_RESTRICTIONS if options.get(name)]
        return "No threshold was found that gives rules. " + (
            f"Relax {' or '.join(restrictions)}."
            if restrictions
            else "Check that the baskets contain several items: `armining profile` shows their sizes."
        )
    current = [_format_option(name, options.get(name)) for name in suggestions]
    changes = [
        f"without {name}" if value is None or value is False else f"with {_format_option(name, value)}"
        for name, value in suggestions.items()
    ]
    return escape_control_characters(
        f"No rule satisfies {' and '.join(current)}. There are rules {' and '.join(changes)}."
    )


def _format_option(name: str, value: float | None) -> str:
    if value is None:
        return f"the default {name}"
    return name if value is True else f"{name} {value:.15g}"


def summarize_run(manifest: Manifest) -> list[tuple[str, str]]:
    """Return the `(topic, line)` pairs that summarize `manifest`, with control characters escaped."""
    return [(topic, escape_control_characters(line)) for topic, line in _iter_summary_lines(manifest)]


def _iter_summary_lines(manifest: Manifest) -> Iterator[tuple[str, str]]:
    options, is_sequential = manifest.options, manifest.kind == "sequences"
    if manifest.has_key("baskets"):
        items = (
            f", {format_count(manifest.distinct_items, 'distinct item')}"
            if manifest.distinct_items is not None
            else ""
        )
        layout = f" (layout {manifest.layout})" if manifest.layout else ""
        yield (
            "Read",
            format_count(manifest.baskets, "sequence" if is_sequential else "basket") + items + layout,
        )
    if dropped := {reason: count for reason, count in manifest.dropped.items() if count}:
        yield "Dropped", format_counts(dropped)
    if manifest.groups:
        yield "Groups", format_counts(manifest.groups)
    if manifest.itemsets is not None:
        result_text = _describe_patterns(manifest, manifest.itemsets)
        if options.get("rules", True):
            result_text += f", {format_count(manifest.rules, 'rule')}"
            result_text += f" ({', '.join(_iter_rule_conditions(options))})"
        yield "Found", result_text
    if constraints := [
        f"{name} {options[name]}" for name in DURATION_OPTIONS if options.get(name) is not None
    ]:
        yield "Time", ", ".join(constraints)
    if evaluation := manifest.evaluation:
        passing_text = (
            f"{evaluation['rules_meeting_thresholds']:,} of {format_count(evaluation['rules'], 'rule')}"
        )
        thresholds = ", ".join(f"{name} {value:,}" for name, value in evaluation["thresholds"].items())
        yield "Read", format_count(evaluation["baskets"], "basket")
        yield "Found", f"{passing_text} still meet the model's thresholds ({thresholds})"
    if manifest.comparison:
        yield from iter_comparison_lines(manifest.comparison, redact_json(options))
    for remark in manifest.remarks:
        yield "Note", remark
    for remark in _iter_null_consequent_remarks(manifest):
        yield "Note", remark


def _describe_patterns(manifest: Manifest, pattern_count: int) -> str:
    """Return `pattern_count`, the type of the reported patterns, and the thresholds that they meet."""
    options, min_value = manifest.options, manifest.options.get("min_value")
    itemset_type = options.get("itemsets", "all").replace("all", "frequent")
    thresholds = [f"min_count {manifest.min_count:,}"] if manifest.min_count and not manifest.groups else []
    if min_value is not None:
        itemset_type = "high-utility"
        thresholds = [f"min_value {min_value:,.15g}", *(thresholds if manifest.min_count != 1 else ())]
    if any(options.get(name) for name in _ITEMSET_SELECTION_OPTIONS):
        itemset_type = "selected"
    noun = "sequential pattern" if manifest.kind == "sequences" else f"{itemset_type} itemset"
    return format_count(pattern_count, noun) + (f" ({', '.join(thresholds)})" if thresholds else "")


def _iter_rule_conditions(options: Mapping[str, Any]) -> Iterator[str]:
    """Yield the rule thresholds and filters that are set in `options`."""
    yield f"min_confidence {options.get('min_confidence', 0.5):g}"
    yield from (f"{name} {options[name]:g}" for name in _RULE_FILTER_OPTIONS if options.get(name) is not None)
    if level := options.get("across_level"):
        yield f"across_level {level}"
    if options.get("non_redundant"):
        yield "non_redundant"


def _iter_null_consequent_remarks(manifest: Manifest) -> Iterator[str]:
    """Yield a remark for each consequent column with nulls, which lower the confidence of its rules."""
    templates = [manifest.options, *(manifest.options.get("keep") or [])]
    entries = [str(entry) for template in templates for entry in template.get("consequent") or []]
    for column in dict.fromkeys(entry.partition("=")[0] for entry in entries):
        if null_count := manifest.dropped.get(f"nulls in {column}"):
            name = column if re.fullmatch(r"[A-Za-z_]\w*", column) else quote_identifier(column)
            null_fraction = format_measure("support", null_count / manifest.baskets)
            yield (
                f"{column} is null in {null_fraction} of the rows, "
                "which count against every rule that predicts it. "
                f"where='{name} IS NOT NULL' excludes them."
            )
