"""The candidate layouts of an input, each scored on its first rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from armining.options.declarations import InputOptions
from armining.readers.ambiguity import CERTAIN_SCORE, Candidate
from armining.readers.column_sample import ColumnSample
from armining.readers.value_patterns import (
    LIKELY_LIST_SCORE,
    ListEvidence,
    find_numbered_columns,
    mask_digits,
)
from armining.transactions.basket_fields import DEFAULT_ITEM_SEPARATOR

_MAX_CATEGORY_COUNT = 12  # a column with at most this many values in 100 rows is not a basket key
_MAX_TEXT_CATEGORY_COUNT = 50  # the same limit for one of several text columns that describe a row
_INTERVAL_OPTIONS = {"bins", "binning", "merge_intervals"}
_KEY_NAME = re.compile(r"order|basket|transaction|invoice|receipt|session|cart|ticket|bill|^tid$", re.I)
_CUSTOMER_NAME = re.compile(r"member|customer|client|user|household|shopper|patient", re.I)
_ITEM_NAME = re.compile(r"item|product|sku|stock|article|desc", re.I)
_ID_NAME = re.compile(r"(?i:(\b|_)t?id)$|[a-z]I[dD]$")


def score_layouts(sample: ColumnSample, options: InputOptions) -> list[Candidate]:
    """Return the candidate layouts of an input that has no array column."""
    is_boolean = len(sample.unassigned_cols) > 1 and all(map(sample.is_boolean, sample.unassigned_cols))
    candidates = [_score_baskets(sample), _score_one_hot(sample, is_boolean), _score_table(sample, options)]
    if options.columns is None and not is_boolean:
        candidates += score_basket_fields(sample, options)
    if options.columns is None and options.ignore_cols is None and len(sample.unassigned_cols) > 1:
        candidates += score_long(sample, sample.unassigned_cols, sample.unassigned_cols)
    return candidates


def create_basket_field_candidate(column: str, evidence: ListEvidence) -> Candidate:
    """Return the candidate in which each string of `column` is a basket. It unsets other layouts."""
    is_default = evidence.item_separator == DEFAULT_ITEM_SEPARATOR
    unset_options = dict.fromkeys(("layout", "basket_col", "item_col", "columns", "ignore_cols"))
    options = {"items_col": column, "item_separator": None if is_default else evidence.item_separator}
    return Candidate(evidence.score, f"each value of {column!r} is a whole basket", unset_options | options)


def score_basket_fields(sample: ColumnSample, options: InputOptions) -> Iterator[Candidate]:
    """Joined items are certain only beside unique keys: in a table or in `long` rows they may be names."""
    names = [name for name in sample.unassigned_cols if name in sample.string_cols]
    for name in names:
        separator = options.item_separator
        if separator is None:
            evidence = sample.score_lists(name)
        else:
            is_used = len(names) == 1 or any(separator in value for value in sample.value_counts[name])
            evidence = ListEvidence(0.98 * is_used, separator)
        if evidence.score and evidence.score < 0.98:
            other_cols = [
                other for other in sample.unassigned_cols if other != name and sample.value_counts[other]
            ]
            is_key_repeated = any(sample.has_runs(other) and _KEY_NAME.search(other) for other in other_cols)
            factor = 1 if all(map(sample.is_unique, other_cols)) else 0.5 if is_key_repeated else 0.85
            evidence = evidence._replace(score=factor * evidence.score)
        if evidence.score:
            yield create_basket_field_candidate(name, evidence)


def score_long(sample: ColumnSample, key_cols: Sequence[str], item_cols: Sequence[str]) -> list[Candidate]:
    """Return the `long` candidates with the most probable key of `key_cols` and item of `item_cols`.

    A key that names a customer identifies a basket only together with a date, if `key_cols` have one.
    """
    key_col = max(
        key_cols,
        key=lambda name: (bool(_KEY_NAME.search(name)), not _ITEM_NAME.search(name), sample.has_runs(name)),
    )
    item_col = max(
        [name for name in item_cols if name != key_col] or item_cols,
        key=lambda name: (bool(_ITEM_NAME.search(name)), not sample.is_numeric(name)),
    )
    if sample.is_unique(key_col) or sample.is_boolean(item_col):
        score = 0.1
    elif _KEY_NAME.search(key_col) or _ITEM_NAME.search(item_col):
        score = 0.78
    else:
        score = 0.72 if sample.has_runs(key_col) or len(sample.unassigned_cols) == 2 else 0.35
    keys: list[tuple[str, str | list[str]]] = [(repr(key_col), key_col)]
    date_cols = [name for name in key_cols if name != item_col and sample.has_dates(name)]
    customer_cols = [name for name in key_cols if name != item_col and _CUSTOMER_NAME.search(name)]
    if date_cols and customer_cols and not _KEY_NAME.search(key_col):
        customer_col, date_col = customer_cols[0], date_cols[0]
        keys = [(f"{customer_col!r} and one {date_col!r}", [customer_col, date_col])]
        keys.append((repr(customer_col), customer_col))
    return [
        Candidate(score, f"the rows with one {text} form a basket", {"basket_col": key, "item_col": item_col})
        for text, key in keys
    ]


def _score_baskets(sample: ColumnSample) -> Candidate:
    names = sample.unassigned_cols
    numbered_cols = find_numbered_columns(names)
    # Over numbers, `Item 1` and `Item 2` may be items themselves, with their quantities.
    has_item_header = (
        bool(numbered_cols)
        and _ITEM_NAME.match(numbered_cols[0])
        and not all(_is_one_hot_column(sample, name) for name in numbered_cols)
    )
    if sample.reader.has_basket_lines:
        score = 0.94
    elif numbered_cols and (sample.has_padded_rows() or has_item_header):
        score = 0.92
    else:
        text_cols = [name for name in names if not _is_one_hot_column(sample, name)]
        score = 0.74 if sample.has_shared_values(text_cols) else 0.5 if sample.has_padded_rows() else 0.2
    return Candidate(score, "each field is an item", {"layout": "baskets"})


def _score_one_hot(sample: ColumnSample, is_boolean: bool) -> Candidate:
    names, condition = sample.unassigned_cols, "a true field makes its column name an item"
    if is_boolean:
        return Candidate(0.93, condition, {"layout": "one-hot"})
    other_cols = [name for name in names if sample.is_unique(name) or not _is_one_hot_column(sample, name)]
    item_cols = [name for name in names if name not in other_cols]
    if len(other_cols) >= len(item_cols):
        return Candidate(0, condition, {})
    # Quantities are mostly zero or empty, unlike the numbers of a table or the keys of `long` rows.
    is_sparse = all(
        sample.is_boolean(name) or "0" in sample.value_counts[name] or None in sample.values[name]
        for name in item_cols
    )
    # With empty false values, `table` gives the same items and also keeps the categorical columns.
    has_empty_false_values = all(len(sample.value_counts[name]) <= 1 for name in item_cols)
    has_explicit_booleans = all(map(sample.is_boolean, item_cols)) and not has_empty_false_values
    is_probable = has_explicit_booleans or all(map(sample.is_unique, other_cols))
    score = (0.8 if is_probable else 0.38) if is_sparse else 0.15
    return Candidate(score, condition, {"layout": "one-hot"} | _ignore_columns(sample, other_cols))


def _ignore_columns(sample: ColumnSample, names: Sequence[str]) -> dict[str, list[str]]:
    return {"ignore_cols": [*sample.ignored_cols, *names]} if names else {}


def _is_one_hot_column(sample: ColumnSample, name: str) -> bool:
    return sample.is_boolean(name) or sample.is_numeric(name)


def _score_table(sample: ColumnSample, options: InputOptions) -> Candidate:
    condition = "each field is the item column=value"
    if _INTERVAL_OPTIONS & options.model_fields_set or _has_categorical_columns(sample):
        return Candidate(0.91, condition, {"layout": "table"})
    key_cols = [name for name in sample.unassigned_cols if _ID_NAME.search(name) and sample.is_unique(name)]
    return Candidate(0.4, condition, {"layout": "table"} | _ignore_columns(sample, key_cols))


def _has_categorical_columns(sample: ColumnSample) -> bool:
    """Return whether the columns are categories, perhaps beside measurements, and none may be a key."""
    names, value_counts = sample.unassigned_cols, sample.value_counts
    if len(names) < 3 or find_numbered_columns(names) or sample.row_count < 100:
        return False
    varied_cols = [name for name in names if len(value_counts[name]) > _MAX_CATEGORY_COUNT]
    if not varied_cols:
        return True
    text_values = [value_counts[name] for name in names if not sample.is_numeric(name)]
    return (
        len(text_values) >= max(4, len(names) / 3)
        and max(map(len, text_values)) <= _MAX_TEXT_CATEGORY_COUNT
        and sum(map(len, text_values)) < 2 * len(set().union(*text_values))  # basket positions share items
        and not any(pattern.search(name) for name in names for pattern in (_KEY_NAME, _ITEM_NAME, _ID_NAME))
        and not any(map(sample.has_runs, varied_cols))
    )


def find_unsplit_column(sample: ColumnSample, options: InputOptions) -> Candidate | None:
    """Return the candidate of a column that the `baskets` layout would take for items, but has baskets."""
    min_score = LIKELY_LIST_SCORE if len(sample.unassigned_cols) == 1 else CERTAIN_SCORE
    return next((one for one in score_basket_fields(sample, options) if one.score >= min_score), None)


def find_non_item_columns(sample: ColumnSample, layout_name: str) -> list[str]:
    """Return the columns that `baskets` or `one-hot` would take for items, but resemble other fields."""
    names = sample.unassigned_cols
    if layout_name == "one-hot":
        unique_cols = [name for name in names if sample.is_unique(name)]
        id_cols = [name for name in names if _ID_NAME.search(name) and not sample.is_boolean(name)]
        return list(dict.fromkeys([*(unique_cols if len(unique_cols) < len(names) / 2 else []), *id_cols]))
    position_cols = set(find_numbered_columns(names) or names)
    used_cols = [name for name in names if sample.value_counts[name]]
    has_text_items = not all(map(sample.is_numeric, used_cols))
    has_only_dates = all(map(sample.has_dates, used_cols))
    return [
        name
        for name in used_cols
        if name not in position_cols
        or (name == used_cols[0] and _is_line_key(sample, name, used_cols[1:]))
        or (
            ((has_text_items and sample.is_numeric(name)) or (not has_only_dates and sample.has_dates(name)))
            and sample.value_counts[name].total() > max(1, sample.row_count / 2)
        )
    ]


def _is_line_key(sample: ColumnSample, name: str, item_cols: Sequence[str]) -> bool:
    """Return whether the first column `name` is unique, while the items of `item_cols` recur."""
    if not item_cols or not sample.is_unique(name):
        return False
    keys = sample.value_counts[name]
    items = set().union(*(sample.value_counts[item_col] for item_col in item_cols))
    items_recur = len(items) <= 0.7 * sum(sample.value_counts[item_col].total() for item_col in item_cols)
    if all(map(str.isdecimal, keys)):
        is_counter = all(int(second) - int(first) == 1 for first, second in pairwise(keys))
        return len(keys) >= 5 and items_recur and (is_counter or items.isdisjoint(keys))
    if not items.isdisjoint(keys):
        return False
    key_shapes = set(map(mask_digits, keys))
    has_own_shape = len(key_shapes) == 1 and key_shapes.isdisjoint(map(mask_digits, items))
    return (
        has_own_shape
        or bool(_ID_NAME.search(name) or _KEY_NAME.search(name))
        or (items_recur and len(keys) >= 5)
    )
