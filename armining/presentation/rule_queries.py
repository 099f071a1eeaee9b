"""Filtering and ranking of the rules to show, report or export, one batch at a time."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from armining.errors import OptionError
from armining.options.declarations import ViewOptions
from armining.presentation.item_formatting import (
    RULE_SIDES,
    format_side_items,
    format_side_labels,
    format_values,
    get_column_array,
    get_side_lists,
    group_by_rule,
    is_sequence_type,
    join_side_items,
)
from armining.rules.rule_columns import (
    find_group_column,
    is_change_table,
    resolve_measure_columns,
    validate_ranking_column,
)

BoolMask = NDArray[np.bool_]
RuleBatchLoader = Callable[[Sequence[str]], pa.Table]  # returns the named columns of one batch


class RuleSelection(NamedTuple):
    rules: pa.Table  # in rank order
    match_count: int  # all rules that pass the filters


class RuleQuery(NamedTuple):
    """View options that are validated against the schema of a rule table. It can be pickled."""

    schema: pa.Schema
    sort_column: str
    ascending: bool
    bounds: list[tuple[str, str, float]]  # (column, Arrow comparison function, threshold)
    required_items: list[str]  # each entry must match an item of the rule
    allowed_items_by_side: dict[str, list[str]]  # each item of the side must match an entry
    groups: list[str] | None
    statuses: list[str] | None = None  # of a comparison, in which either input may satisfy a bound
    # For `column=*` with the first column of a hierarchy: the entries that match all other items.
    complement_entries: Mapping[str, list[str]] | None = None

    @property
    def has_filters(self) -> bool:
        return bool(
            self.bounds or self.required_items or self.allowed_items_by_side or self.groups or self.statuses
        )

    def drop_filters(self) -> Self:
        """Return a query with the same ranking that matches every rule."""
        return self._replace(
            bounds=[], required_items=[], allowed_items_by_side={}, groups=None, statuses=None
        )


def build_rule_query(view: ViewOptions, schema: pa.Schema) -> RuleQuery:
    """Return the query for `view`. Raise OptionError if it needs a column that `schema` lacks."""
    sort_column = view.by or ("change_size" if is_change_table(schema) else "lift")
    validate_ranking_column(sort_column, schema)
    if view.group and not find_group_column(schema):
        raise OptionError(
            f"group={view.group!r}, but these rules were mined with no group_col: remove the option."
        )
    if view.status and not is_change_table(schema):
        raise OptionError(f"status={view.status!r}, but this result is not a comparison: remove the option.")
    bounds = [
        ("support", "greater_equal", view.min_support),
        ("support_count", "greater_equal", view.min_count),
        ("confidence", "greater_equal", view.min_confidence),
        ("lift", "greater_equal", view.min_lift),
        ("lift", "less_equal", view.max_lift),
    ]
    return RuleQuery(
        schema,
        sort_column,
        ascending=sort_column.endswith(("_p", "_p_value")) if view.ascending is None else view.ascending,
        bounds=[(column, comparison, value) for column, comparison, value in bounds if value is not None],
        required_items=list(map(str, view.item or [])),
        allowed_items_by_side={
            side: list(map(str, entries)) for side in RULE_SIDES if (entries := getattr(view, side))
        },
        groups=list(map(str, view.group)) if view.group else None,
        statuses=list(view.status) if view.status else None,
    )


def iter_matching_rules(query: RuleQuery, loaders: Iterable[RuleBatchLoader]) -> Iterator[pa.Table]:
    """Yield the rules of each of `loaders` that pass the filters of `query`, in stored order."""
    for load_columns in loaders:
        rules = load_columns(query.schema.names)
        yield rules.filter(_evaluate_filters(query, rules)) if query.has_filters else rules


def select_top_rules(query: RuleQuery, top: int, loaders: Iterable[RuleBatchLoader]) -> RuleSelection:
    """Return the `top` highest-ranked rules of `loaders` that pass the filters of `query`.

    Memory use is one batch and twice `top` rules. The item columns of a batch are loaded only if a filter
    needs them, or if one of its rules may rank among the first `top`.
    """
    key_columns = _list_key_columns(query)
    candidates, match_count = [query.schema.empty_table()], 0
    min_score = -np.inf  # lower bound on the score at rank `top`
    for load_columns in loaders:
        rules = load_columns(key_columns)
        match_mask, scores = _evaluate_filters(query, rules), _compute_scores(query, rules)
        match_count += int(match_mask.sum())
        min_score = max(min_score, _find_value_at_rank(scores[match_mask], top))
        candidate_mask = match_mask & (scores >= min_score)
        if candidate_mask.any():
            candidates.append(load_columns(query.schema.names).filter(candidate_mask))
        if sum(map(len, candidates)) > 2 * top:
            candidates = [rank_rules(query, top, candidates)]
            min_score = _compute_scores(query, candidates[0])[-1]
    return RuleSelection(rank_rules(query, top, candidates), match_count)


def rank_rules(query: RuleQuery, top: int, tables: Sequence[pa.Table]) -> pa.Table:
    """Return the first `top` rules of `tables`: by sort column, support, confidence, length and item text."""
    rules = pa.concat_tables([table.cast(query.schema) for table in tables])
    lengths = np.add(*(pc.list_value_length(get_side_lists(rules, side)).to_numpy() for side in RULE_SIDES))
    keys = [
        _compute_scores(query, rules),
        *(
            rules[resolve_measure_columns(query.schema, name)[-1]].fill_null(0).to_numpy()
            for name in ("support_count", "confidence")
        ),
        -lengths,
    ]
    selected_mask, tied_mask = np.zeros(len(rules), bool), np.ones(len(rules), bool)
    for key in keys:  # each key reduces the ties at rank `top`, so that few rules are formatted as text
        cutoff = _find_value_at_rank(key[tied_mask], top - int(selected_mask.sum()))
        selected_mask |= tied_mask & (key > cutoff)
        tied_mask &= key == cutoff
    rules, columns = (
        rules.filter(selected_mask | tied_mask),
        [-key[selected_mask | tied_mask] for key in keys],
    )
    columns += [join_side_items(rules, side, format_side_items(rules, side)) for side in RULE_SIDES]
    if group := find_group_column(query.schema):
        columns.append(format_values(get_column_array(rules, group)))
    names = [str(index) for index in range(len(columns))]
    order = pc.sort_indices(pa.table(columns, names), [(name, "ascending") for name in names])
    return rules.take(order[:top])


def drop_specialized_rules(rules: pa.Table, top: int) -> tuple[pa.Table, int]:
    """Return the first `top` of the ranked `rules` that specialize no earlier one, and the skipped count.

    A rule specializes another that has the same group and consequent, and a subset of its antecedent.
    Sequential rules are all kept.
    """
    if is_sequence_type(rules.schema.field("antecedent").type):
        return rules[:top], 0
    group = find_group_column(rules.schema)
    groups = format_values(get_column_array(rules, group)).to_pylist() if group else [None] * len(rules)
    antecedents, consequents = (
        group_by_rule(rules, side, format_side_items(rules, side)).to_pylist() for side in RULE_SIDES
    )
    conclusions, rows = list(zip(groups, consequents, strict=True)), list[int]()
    for row, antecedent in enumerate(map(set, antecedents)):
        if not any(
            conclusions[earlier] == conclusions[row] and antecedent >= {*antecedents[earlier]}
            for earlier in rows
        ):
            rows.append(row)
        if len(rows) == top:
            return rules.take(rows), row + 1 - top
    return rules.take(pa.array(rows, pa.int64())), len(rules) - len(rows)


def match_entries(entries: Sequence[str], texts: pa.Array) -> BoolMask:
    """Return a mask of the `texts` that equal one of `entries`, or match an entry `column=*`."""
    prefix_matches = [pc.starts_with(texts, entry[:-1]) for entry in entries if entry.endswith("=*")]
    return _to_mask(functools.reduce(pc.or_, prefix_matches, pc.is_in(texts, pa.array(entries, pa.string()))))


def _find_value_at_rank(values: NDArray[Any], rank: int) -> float:
    return float(np.partition(values, -rank)[-rank]) if rank <= len(values) else -np.inf


def _compute_scores(query: RuleQuery, rules: pa.Table) -> NDArray[np.float64]:
    """Return a score for each of `rules`. Higher scores rank first; NaN and null rank last."""
    values = rules[query.sort_column].cast(pa.float64()).to_numpy()
    return np.where(np.isnan(values), -np.inf, -values if query.ascending else values)


def _list_key_columns(query: RuleQuery) -> list[str]:
    """Return the columns that `query` filters or sorts by."""
    sides = RULE_SIDES if query.required_items else tuple(query.allowed_items_by_side)
    bounded_columns = (*resolve_measure_columns(query.schema, measure) for measure, _, _ in query.bounds)
    required_columns = {query.sort_column, *bounded_columns, *sides, *(["status"] if query.statuses else [])}
    required_columns |= {f"{side}_labels" for side in sides} | (
        {query.schema.names[0]} if query.groups else set()
    )
    return [name for name in query.schema.names if name in required_columns]


def _evaluate_filters(query: RuleQuery, rules: pa.Table) -> BoolMask:
    match_mask = np.ones(len(rules), bool)
    for measure, comparison, value in query.bounds:
        columns = (get_column_array(rules, name) for name in resolve_measure_columns(query.schema, measure))
        masks = (_to_mask(pc.call_function(comparison, [column, pa.scalar(value)])) for column in columns)
        match_mask &= functools.reduce(np.logical_or, masks)
    if query.statuses:
        match_mask &= match_entries(query.statuses, format_values(get_column_array(rules, "status")))
    if query.groups:
        match_mask &= match_entries(
            query.groups, format_values(get_column_array(rules, query.schema.names[0])).fill_null("null")
        )
    for entry in query.required_items:
        match_mask &= np.logical_or(
            *(
                _contains_marked_item(rules, side, _match_side_items(query, [entry], rules, side))
                for side in RULE_SIDES
            )
        )
    for side, entries in query.allowed_items_by_side.items():
        match_mask &= ~_contains_marked_item(rules, side, ~_match_side_items(query, entries, rules, side))
    return match_mask


def _match_side_items(query: RuleQuery, entries: Sequence[str], rules: pa.Table, side: str) -> BoolMask:
    """Return a mask of the flattened items of `side` whose text or label matches one of `entries`."""
    items = format_side_items(rules, side)
    item_mask = match_entries(entries, items)
    for entry, other_entries in (query.complement_entries or {}).items():
        if entry in entries:
            item_mask |= ~match_entries(other_entries, items)
    if f"{side}_labels" in rules.column_names:
        item_mask |= match_entries([entry.strip() for entry in entries], format_side_labels(rules, side))
    return item_mask


def _contains_marked_item(rules: pa.Table, side: str, item_mask: BoolMask) -> BoolMask:
    """Return a mask of the `rules` whose `side` contains an item that is set in `item_mask`."""
    rule_mask = np.zeros(len(rules), bool)
    rule_mask[pc.list_parent_indices(get_side_lists(rules, side)).to_numpy()[item_mask]] = True
    return rule_mask


def _to_mask(booleans: pa.Array) -> BoolMask:
    mask: BoolMask = booleans.fill_null(False).to_numpy(zero_copy_only=False, writable=True)
    return mask
