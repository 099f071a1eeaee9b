"""Resolution of the layout of an input, and of the role of each column in it."""

from collections import Counter
from collections.abc import Callable
from functools import cache

import pyarrow as pa

from armining.errors import InputError, OptionError
from armining.options.declarations import InputOptions
from armining.readers import layout_candidates
from armining.readers.ambiguity import (
    CERTAIN_SCORE,
    AmbiguousInputError,
    Candidate,
    select_candidate,
    suggest_commands,
)
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import format_names
from armining.readers.column_sample import ColumnSample
from armining.readers.value_patterns import LIKELY_LIST_SCORE
from armining.transactions.basket_fields import DEFAULT_ITEM_SEPARATOR
from armining.transactions.layouts import Layout
from armining.transactions.record_batches import is_list_type


def resolve_layout(reader: BatchReader, options: InputOptions) -> tuple[BatchReader, Layout, tuple[str, ...]]:
    """Return the reader of the baskets in `reader`, their layout, and remarks for the summary.

    Raise AmbiguousInputError, with a command for each reading, unless `options` and the input leave one.
    """
    read_head = cache(reader.read_head)

    def validate_options(candidate_options: InputOptions) -> None:
        reopened = reader.reopen(candidate_options)
        layout = infer_layout(reopened, candidate_options, read_head if reopened is reader else None)
        reopened.apply_layout(layout, candidate_options)

    with suggest_commands(reader.location, options, validate_options):
        layout = infer_layout(reader, options, read_head)
        remarks = [*reader.remarks, *_describe_inference(reader, layout, options)]
        return *reader.apply_layout(layout, options), tuple(remarks)


def infer_layout(
    reader: BatchReader, options: InputOptions, read_head: Callable[[int], pa.Table] | None = None
) -> Layout:
    """Return the only layout that `options` and the first rows of `reader` allow."""
    sample = ColumnSample(reader, options, read_head or reader.read_head)
    layout_name = options.layout or _infer_from_schema(sample, options)
    if layout_name is None:
        candidates = layout_candidates.score_layouts(sample, options)
        selected = select_candidate(
            candidates, _describe_problem("The input has more than one reading.", sample)
        )
        options, layout_name = options.model_copy(update=selected), selected["layout"] or "arrays"
    if layout_name == "long":
        return _resolve_long_layout(sample, options)
    if layout_name == "arrays":
        layout = _resolve_arrays_layout(sample, options)
    else:
        _validate_item_columns(sample, layout_name, options)
        layout = Layout(layout_name, tuple(sample.unassigned_cols), (), sample.group_col)
    has_label_arrays = layout_name == "arrays" and {sample.label_col, *layout.item_cols} <= {
        *sample.list_cols
    }
    if sample.label_col is not None and not has_label_arrays:
        raise OptionError(
            f"label_col={options.label_col!r} needs a label beside each item: the long layout, or an array "
            "of labels beside an array of items. Give the names as a table, with labels."
        )
    return layout


def _describe_inference(reader: BatchReader, layout: Layout, options: InputOptions) -> list[str]:
    if layout.item_separator is not None and options.items_col is None:
        return [f"Each value of {layout.item_cols[0]!r} was read as a basket. If that is wrong, set layout."]
    if layout.name in ("arrays", "long"):
        return []
    remarks = []
    if options.layout is None:
        remarks.append(f"The layout was inferred to be {layout.name}. If that is wrong, set layout.")
    if skipped_cols := [
        name for name in dict.fromkeys(reader.auxiliary_columns) if name not in layout.columns
    ]:
        remarks.append(
            f"Skipped, as a row index, a partition column or metadata: {format_names(skipped_cols)}."
        )
    return remarks


def _describe_problem(problem: str, sample: ColumnSample) -> str:
    return f"{problem} Its columns are {format_names(sample.names)}."


def _infer_from_schema(sample: ColumnSample, options: InputOptions) -> str | None:
    """Return the layout that `options` and the column types imply, with no need for rows."""
    names = sample.unassigned_cols
    if options.basket_col is not None or options.item_col is not None:
        return "long"
    selects_columns = options.columns is not None or options.ignore_cols is not None
    if options.items_col is not None or (not selects_columns and set(names) & set(sample.list_cols)):
        return "arrays"
    if set(map(str.casefold, options.item_prefixes)) & set(map(str.casefold, names)):
        return "table"
    if not names or names == sample.list_cols[:1]:
        return "baskets"
    is_boolean = len(names) > 1 and all(sample.reader.schema.field(name).type == pa.bool_() for name in names)
    return "one-hot" if is_boolean else None


def _resolve_long_layout(sample: ColumnSample, options: InputOptions) -> Layout:
    key_cols = list(dict.fromkeys(sample.find_column(name, "basket_col") for name in options.basket_cols))
    item_cols = [] if options.item_col is None else [sample.find_column(options.item_col, "item_col")]
    if set(item_cols) & set(key_cols):
        raise OptionError(f"item_col={options.item_col!r} is also in basket_col: give two different columns.")
    other_cols = [name for name in sample.unassigned_cols if name not in (*key_cols, *item_cols)]
    if len(other_cols) == 1 and bool(key_cols) != bool(item_cols):
        key_cols, item_cols = key_cols or other_cols, item_cols or other_cols
    if key_cols and item_cols:
        return Layout("long", tuple(item_cols), tuple(key_cols), sample.group_col, sample.label_col)
    candidates = []
    if other_cols:
        candidates = layout_candidates.score_long(sample, key_cols or other_cols, item_cols or other_cols)
        if len(key_cols) > 1:
            candidates = [candidates[0]._replace(options={**candidates[0].options, "basket_col": key_cols})]
    raise AmbiguousInputError(
        _describe_problem("The long layout needs basket_col and item_col.", sample), candidates
    )


def _resolve_arrays_layout(sample: ColumnSample, options: InputOptions) -> Layout:
    list_cols = [name for name in sample.list_cols if name in sample.unassigned_cols]
    candidates = [Candidate(1, f"each {name!r} is a basket", {"items_col": name}) for name in list_cols]
    if options.items_col is None:
        problem = _describe_problem(f"The input has {len(list_cols) or 'no'} array columns.", sample)
        is_one_row = len(list_cols) > 1 and sample.row_count == 1
        if is_one_row and any(len(sample.values[name][0] or ()) > 1 for name in list_cols):
            raise InputError(
                f"{problem} It has one row, as a mapping from keys to baskets does, so each column would be "
                "a single basket. Store each basket in its own row, such as one JSON array in each line."
            )
        candidates = candidates or list(layout_candidates.score_basket_fields(sample, options))
        options = options.model_copy(
            update=select_candidate(candidates or _score_other_layouts(sample, options), problem)
        )
    name = sample.find_column(options.items_col or "", "items_col")
    if name in sample.list_cols:
        _reject_wrapped_rows(sample, name)
        return Layout("arrays", (name,), (), sample.group_col, sample.label_col)
    if name not in sample.string_cols:
        data_type = sample.reader.schema.field(name).type
        problem = f"items_col={options.items_col!r} has {data_type}, not arrays or strings."
        raise AmbiguousInputError(
            _describe_problem(problem, sample), candidates or _score_other_layouts(sample, options)
        )
    if options.item_separator is None:
        _validate_default_separator(sample, name)
    item_separator = options.item_separator or DEFAULT_ITEM_SEPARATOR
    return Layout("arrays", (name,), (), sample.group_col, sample.label_col, item_separator=item_separator)


def _reject_wrapped_rows(sample: ColumnSample, name: str) -> None:
    """Raise InputError if the only row has all baskets in the array `name`, as in `{"baskets": [[...]]}`."""
    element_type = sample.reader.schema.field(name).type.value_type
    field_types = [field.type for field in element_type] if pa.types.is_struct(element_type) else []
    has_baskets = any(map(is_list_type, [element_type, *field_types]))
    if has_baskets and sample.reader.location is not None and sample.row_count == 1:
        raise InputError(
            f"The input has one row, and its column {name!r} contains all baskets. Store each basket in its "
            f"own row. In a JSON file, keep only the array under {name!r}; in Python, pass that array: "
            f"json.load(file)[{name!r}]."
        )


def _score_other_layouts(sample: ColumnSample, options: InputOptions) -> list[Candidate]:
    """Return suggestions that replace the options of `arrays`. None is certain enough to be selected."""
    return [
        Candidate(score / 2, condition, {"layout": None, "items_col": None, **candidate_options})
        for score, condition, candidate_options in layout_candidates.score_layouts(sample, options)
    ]


def _validate_default_separator(sample: ColumnSample, name: str) -> None:
    """Raise AmbiguousInputError if the items in the column `name` are joined by other text than a comma."""
    evidence = sample.score_lists(name)
    has_commas = any(DEFAULT_ITEM_SEPARATOR in value for value in sample.value_counts[name])
    min_score = CERTAIN_SCORE if has_commas else LIKELY_LIST_SCORE
    if evidence.item_separator != DEFAULT_ITEM_SEPARATOR and evidence.score >= min_score:
        raise AmbiguousInputError(
            f"The items in {name!r} appear to be joined by {evidence.item_separator!r}, but item_separator "
            f"is {DEFAULT_ITEM_SEPARATOR!r} by default.",
            [layout_candidates.create_basket_field_candidate(name, evidence)],
        )


def _validate_item_columns(sample: ColumnSample, layout_name: str, options: InputOptions) -> None:
    """Reject columns that `layout_name` would take for items, but that resemble baskets, keys or sizes."""
    names = sample.unassigned_cols
    if not names:
        raise OptionError(f"No column remains for items. The columns are {format_names(sample.names)}.")
    if duplicates := [name for name, count in Counter(sample.names).items() if count > 1 and name in names]:
        raise InputError(f"The input has several columns named {duplicates[0]!r}. Rename all but one.")
    is_list_column = layout_name == "baskets" and names == sample.list_cols[:1]
    if is_list_column or layout_name == "table" or options.columns is not None or options.ignore_cols == []:
        return
    if layout_name == "baskets" and (candidate := layout_candidates.find_unsplit_column(sample, options)):
        problem = f"The values of {candidate.options['items_col']!r} look like whole baskets, not like items."
        raise AmbiguousInputError(_describe_problem(problem, sample), [candidate])
    if non_item_cols := layout_candidates.find_non_item_columns(sample, layout_name):
        described = format_names(non_item_cols)
        ignore_options = {"layout": layout_name, "ignore_cols": [*sample.ignored_cols, *non_item_cols]}
        keep_options = {"layout": layout_name} | (
            {"columns": names, "ignore_cols": None} if sample.ignored_cols else {"ignore_cols": []}
        )
        raise AmbiguousInputError(
            _describe_problem(f"It is ambiguous whether the input has items in {described}.", sample),
            [
                Candidate(0.8, f"there are no items in {described}", ignore_options),
                Candidate(0.2, f"there are items in {described}", keep_options),
            ],
        )
