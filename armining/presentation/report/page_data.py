"""The data of a report: a selection of rules as columns, with their items, groups and measures."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.options.rule_options import CHANGE_STATUSES
from armining.presentation.formatting import escape_control_characters, format_heading, is_fraction_measure
from armining.presentation.item_formatting import (
    RULE_SIDES,
    escape_text_array,
    factorize_rule_items,
    format_values,
    get_column_array,
    get_side_lists,
    is_sequence_type,
)
from armining.presentation.report.column_encoding import encode_page_data
from armining.presentation.report.group_summaries import (
    list_frequent_items,
    list_run_totals,
    summarize_groups,
)
from armining.presentation.report.item_catalog import ItemCatalog
from armining.presentation.rule_queries import RuleQuery, RuleSelection
from armining.presentation.rule_sources import RuleSource
from armining.presentation.summaries import select_display_measures
from armining.rules.rule_columns import (
    find_group_column,
    is_change_table,
    list_measure_columns,
    resolve_measure_columns,
)

_STATISTIC_MEASURES = ("value", "excess_value", "customer_count")
_CHANGE_MEASURES = ("support", "confidence", "lift")


def serialize_page_data(source: RuleSource, query: RuleQuery, selection: RuleSelection) -> str:
    """Return the encoded data of a page that contains `selection`."""
    rules, schema = selection.rules, query.schema
    group_column = find_group_column(schema)
    texts, labels, side_indices = factorize_rule_items(rules)
    columns = _build_measure_columns(rules) | _build_side_columns(rules, side_indices)
    frequent_items = list_frequent_items(source.manifest, schema.field("consequent").type.value_type)
    group_header = None
    if group_column:
        groups = summarize_groups(source, rules, includes_other_groups=not query.groups)
        frequent_items = pa.concat_tables([frequent_items, groups.frequent_items])
        rule_groups = format_values(get_column_array(rules, group_column))
        columns["group_indices"] = _to_uint32(pc.index_in(rule_groups, groups.names))
        group_header = {
            "column": escape_control_characters(group_column),
            "names": escape_text_array(groups.names).to_pylist(),
            "totals": groups.totals,
        }
    if is_change_table(schema):
        columns["status_indices"] = _to_uint32(pc.index_in(rules["status"], pa.array(CHANGE_STATUSES)))
    frequent_texts = get_column_array(frequent_items, "text")
    catalog = ItemCatalog(
        source,
        pa.concat_arrays([texts, frequent_texts]),
        pa.concat_arrays([labels, get_column_array(frequent_items, "label")]),
    )
    header = {
        "ruleCount": len(rules),
        "matchCount": selection.match_count,
        "hasCommandFilters": query.has_filters,
        "totals": list_run_totals(source.manifest),
        "items": catalog.to_json(),
        "frequentItems": {
            "groups": frequent_items["group"].to_pylist(),
            "items": catalog.find_indices(frequent_texts),
            "counts": frequent_items["count"].to_pylist(),
        },
        "groups": group_header,
        "statuses": CHANGE_STATUSES if is_change_table(schema) else [],
        "columnNames": schema.names[bool(group_column) :],
        "measures": [_describe_measure(schema.field(name)) for name in list_measure_columns(schema)],
        "tableColumns": _list_table_columns(query),
        "sortColumn": query.sort_column,
        "isAscending": query.ascending,
    }
    return encode_page_data(header, columns)


def _build_measure_columns(rules: pa.Table) -> dict[str, NDArray[Any]]:
    """Return each measure as float64, in which null is NaN, and the basket count of each rule's group."""
    columns = {
        name: rules[name].cast(pa.float64(), safe=False).to_numpy()
        for name in list_measure_columns(rules.schema)
    }
    if not is_change_table(rules.schema):
        columns["baskets"] = np.rint(columns["support_count"] / columns["support"])
    return columns


def _build_side_columns(rules: pa.Table, side_indices: list[pa.Array]) -> dict[str, NDArray[Any]]:
    """Return the item indices and lengths of both sides, and the lengths of a sequence's events."""
    columns = {}
    for side, indices in zip(RULE_SIDES, side_indices, strict=True):
        columns[f"{side}_items"] = _to_uint32(indices)
        columns[f"{side}_lengths"] = _to_uint32(pc.list_value_length(get_side_lists(rules, side)))
    if is_sequence_type(rules.schema.field("antecedent").type):
        events = get_column_array(rules, "antecedent").flatten()
        columns["event_lengths"] = _to_uint32(pc.list_value_length(events))
    return columns


def _to_uint32(integers: pa.Array | pa.ChunkedArray) -> NDArray[np.uint32]:
    return np.asarray(integers, np.uint32)


def _describe_measure(field: pa.Field) -> dict[str, str]:
    default_format = "fraction" if is_fraction_measure(field.name) else "decimal"
    number_format = {pa.bool_(): "boolean", pa.int64(): "integer"}.get(field.type, default_format)
    return {"name": field.name, "heading": format_heading(field.name), "format": number_format}


def _list_table_columns(query: RuleQuery) -> list[tuple[str, list[str]]]:
    """Return the name and the measures of each numeric table column. A comparison pairs both inputs."""
    schema, measures = query.schema, set(list_measure_columns(query.schema))
    names = _CHANGE_MEASURES if is_change_table(schema) else select_display_measures(query)
    columns = {name: resolve_measure_columns(schema, name) for name in (*names, *_STATISTIC_MEASURES)}
    columns["change_size"] = ["change_size"]
    return [(name, members) for name, members in columns.items() if measures.issuperset(members)]
