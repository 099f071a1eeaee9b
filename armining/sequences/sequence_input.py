"""From an input to sequences: blocks with a basket for each sequence, whose `values` are its items' times."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.errors import InputError, OptionError
from armining.execution.dataset import Dataset
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.options.declarations import InputOptions
from armining.options.sequence_options import FILE_OPTIONS, HistoryOptions
from armining.readers.ambiguity import AmbiguousInputError
from armining.readers.batch_reader import BatchReader, ReaderFactory
from armining.readers.column_names import find_column, format_names
from armining.readers.value_patterns import SAMPLE_ROW_COUNT
from armining.sequences.time_axis import TimeAxis
from armining.transactions import arrays
from armining.transactions.blocks import DroppedCounts, TransactionBlock, TransactionSource, build_block
from armining.transactions.item_labels import with_label_counts
from armining.transactions.layouts import VALUE_COL, Layout, resolve_item_type
from armining.transactions.long_layout import KeyedBaskets, group_rows
from armining.transactions.record_batches import ColumnSelection, is_list_type
lazy from armining.sequences import time_parsing

_READER_OPTIONS = (*FILE_OPTIONS, "work_dir", "where", "group_col", "item_col", "items_col")


class SequenceBatch(NamedTuple):
    """Complete sequences, and a row of the input's columns for each."""

    block: TransactionBlock
    columns: pa.RecordBatch


class SequenceInput(NamedTuple):
    """An input whose columns and time type are resolved, and whose sequences are not yet read."""

    batches: Dataset[SequenceBatch]
    schema: pa.Schema  # of `SequenceBatch.columns`
    time_axis: TimeAxis
    source: TransactionSource  # the blocks of `batches`


def open_sequence_reader(open_reader: ReaderFactory, data: Any, options: HistoryOptions) -> BatchReader:
    """Open `data`. A text reader finds its header by the column names in `options`."""
    try:
        return open_reader(data, _build_reader_options(options))
    except AmbiguousInputError as error:  # its commands would mine itemsets
        suggestions = [
            f"If {condition}, set {', '.join(f'{name}={value!r}' for name, value in values.items())}."
            for _, condition, values in error.candidates
        ]
        raise AmbiguousInputError(error.problem, error.candidates, suggestions) from None


def open_sequences(
    engine: Engine, reader: BatchReader, options: HistoryOptions, keeps_rows: bool = False
) -> SequenceInput:
    """Return the sequences of `reader`. With `keeps_rows`, an array input keeps all its rows and columns."""
    group_col, label_col = (
        None if name is None else find_column(name, reader.schema.names, option)
        for option, name in [("group_col", options.group_col), ("label_col", _get_label_col(options))]
    )
    layout = Layout("long", (), (), group_col, label_col)
    if options.time_col is None:
        return _open_event_arrays(engine, reader, options, layout, keeps_rows)
    return _open_event_rows(engine, reader, options, layout)


def _get_label_col(options: HistoryOptions) -> str | None:
    return options.label_col if options.labels is None else None


def _build_reader_options(options: HistoryOptions) -> InputOptions:
    values = {name: getattr(options, name) for name in _READER_OPTIONS if name in options.model_fields_set}
    if options.time_col is not None:
        values |= {"layout": "long", "basket_col": [*options.sequence_cols, options.time_col]}
    return InputOptions.model_construct(**values, label_col=_get_label_col(options))


def _open_event_rows(
    engine: Engine, reader: BatchReader, options: HistoryOptions, layout: Layout
) -> SequenceInput:
    """Open an input with a key, a time, and an item or an array of items in each row."""
    names = reader.schema.names
    key_cols = tuple(
        dict.fromkeys(find_column(name, names, "sequence_col") for name in options.sequence_cols)
    )
    time_col = find_column(str(options.time_col), names, "time_col")
    layout = replace(layout, key_cols=key_cols)
    item_col = _find_item_col(reader, options, {time_col, *layout.columns})
    if time_col in key_cols or item_col in (*key_cols, time_col):
        raise OptionError(
            f"sequence_col={options.sequence_col!r}, time_col={time_col!r} and item_col={item_col!r} must be "
            "different columns."
        )
    layout = replace(layout, item_cols=(item_col,))
    has_arrays = is_list_type(reader.schema.field(item_col).type)
    if options.items_col is not None and not has_arrays:
        raise OptionError(f"items_col={item_col!r} does not contain arrays: give it as item_col.")
    resolve_item_type(replace(layout, name="arrays") if has_arrays else layout, reader.schema)
    reader = reader.apply_layout(layout, _build_reader_options(options))[0]
    time_axis = _resolve_time_axis(engine, reader, options, time_col)
    dictionary_names = {item_col, layout.label_col or item_col} - {*key_cols, layout.group_col, time_col}
    selection = reader.select_rows(
        engine, list(dict.fromkeys([*layout.columns, time_col])), dictionary_names, options.where
    )
    item_type = resolve_item_type(replace(layout, name="arrays"), selection.schema)
    batches = selection.batches.map_partitions(partial(_convert_rows, layout, time_axis))
    if layout.label_col is not None:
        batches = batches.map_partitions(partial(with_label_counts, layout))
    keyed = group_rows(replace(layout, value_expr=time_col), selection._replace(batches=batches))
    key_names = dict.fromkeys(filter(None, [*key_cols, layout.group_col]))
    explicit_options = {
        "sequence_col": list(key_cols),
        "time_col": time_col,
        "item_col": None if has_arrays else item_col,
        "items_col": item_col if has_arrays else None,
    }
    sequences = keyed.map_records(partial(_convert_keyed_baskets, layout.group_col))
    return SequenceInput(
        sequences,
        pa.schema(map(selection.schema.field, key_names)),
        time_axis,
        _build_source(sequences, reader, selection, layout, item_type, explicit_options),
    )


def _find_item_col(reader: BatchReader, options: HistoryOptions, assigned_cols: set[str]) -> str:
    for option in ("item_col", "items_col"):
        if (name := getattr(options, option)) is not None:
            return find_column(name, reader.schema.names, option)
    other_cols = [
        name for name in reader.schema.names if name not in {*assigned_cols, *reader.auxiliary_columns}
    ]
    if len(other_cols) != 1:
        raise OptionError(
            f"item_col is missing: give one of the columns {format_names(reader.schema.names)}."
        )
    return str(other_cols[0])


def _resolve_time_axis(
    engine: Engine, reader: BatchReader, options: HistoryOptions, time_col: str
) -> TimeAxis:
    data_type, time_format = reader.schema.field(time_col).type, options.time_format
    is_text = pa.types.is_string(data_type)
    if time_format is not None and (is_text or pa.types.is_integer(data_type)):
        time_parsing.validate_time_format(time_format)
    elif is_text:
        sample = arrays.combine_chunks(reader.read_head(SAMPLE_ROW_COUNT)[time_col])
        batches = reader.select_rows(engine, [time_col], (), options.where).batches
        time_format = time_parsing.detect_time_format(sample, batches, time_col)
    elif arrays.is_numeric_type(data_type) or pa.types.is_temporal(data_type):
        return TimeAxis(time_col, data_type)
    else:
        raise InputError(
            f"time_col={time_col!r} contains {data_type}. Give a column of numbers, dates, timestamps, or "
            "their text."
        )
    return TimeAxis(time_col, time_parsing.get_parsed_type(time_format), time_format)


def _convert_rows(
    layout: Layout, time_axis: TimeAxis, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of `batches` that have a key and a time, with one item each and ticks in `VALUE_COL`."""
    dropped_counts = Counter[str]()
    for batch in batches:
        batch = batch.select(layout.columns).append_column(
            VALUE_COL, time_axis.convert_times(batch[time_axis.time_col])
        )
        for name in (*layout.key_cols, VALUE_COL):
            if null_count := batch[name].null_count:
                dropped_counts[f"rows with a null {'time' if name == VALUE_COL else 'sequence key'}"] += (
                    null_count
                )
                batch = batch.filter(batch[name].is_valid())
        yield _explode_arrays(batch) if is_list_type(batch[layout.item_cols[0]].type) else batch
    task.report_metric(DroppedCounts(dropped_counts))


def _explode_arrays(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a row for each element of the list columns of `batch`. An empty list becomes a null item."""
    list_names = [field.name for field in batch.schema if is_list_type(field.type)]
    lengths = batch[list_names[0]].value_lengths().fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(batch)), np.maximum(lengths, 1))
    is_empty = lengths[rows] == 0
    elements = pa.array(np.cumsum(~is_empty) - 1, mask=is_empty)
    columns = {}
    for name in batch.schema.names:
        if name not in list_names:
            columns[name] = batch[name].take(rows)
        elif np.array_equal(batch[name].value_lengths().fill_null(0), lengths):
            columns[name] = batch[name].flatten().take(elements)
        else:
            raise InputError(f"label_col={name!r} must have one label for each item of {list_names[0]!r}.")
    return pa.record_batch(columns)


def _convert_keyed_baskets(group_col: str | None, baskets: KeyedBaskets) -> SequenceBatch:
    columns = dict(zip(baskets.keys.type.names, baskets.keys.flatten(), strict=True))
    groups = arrays.factorize_groups(None if group_col is None else columns[group_col])
    block = TransactionBlock(baskets.items, baskets.item_indices, *groups, values=baskets.values)
    return SequenceBatch(block, pa.record_batch(columns))


def _open_event_arrays(
    engine: Engine, reader: BatchReader, options: HistoryOptions, layout: Layout, keeps_rows: bool
) -> SequenceInput:
    """Open an input with an array of events in each row."""
    names = reader.schema.names
    nested_cols = [field.name for field in reader.schema if _has_nested_lists(field.type)]
    if options.item_col is None and not nested_cols and len(names) == 1:
        raise OptionError(
            f"The only column, {names[0]!r}, contains {reader.schema.field(0).type}, not arrays of arrays. A "
            'sequence is an array of events, and an event is an array of items: [["a"], ["b", "c"]].'
        )
    if options.item_col is not None or (options.items_col is None and len(nested_cols) != 1):
        raise OptionError(
            "Give sequence_col, time_col and item_col for an input with one row per item, or items_col for "
            f"a column of arrays of arrays. The columns are {format_names(names)}."
        )
    items_col = (
        nested_cols[0] if options.items_col is None else find_column(options.items_col, names, "items_col")
    )
    if items_col not in nested_cols:
        raise OptionError(
            f"items_col={items_col!r} contains {reader.schema.field(items_col).type}, not arrays of arrays. "
            "If each row is one event, give sequence_col and time_col."
        )
    if layout.label_col is not None:
        raise OptionError(
            f"label_col={layout.label_col!r} needs a row for each item. Give a table of names, as labels."
        )
    layout = replace(layout, name="arrays", item_cols=(items_col,))
    selection = reader.select_rows(
        engine, reader.row_columns if keeps_rows else layout.columns, (), options.where
    )
    schema = selection.schema
    event_field = pa.field(items_col, schema.field(items_col).type.value_type)
    item_type = resolve_item_type(layout, schema.set(schema.get_field_index(items_col), event_field))
    sequences = selection.batches.map_partitions(partial(_convert_event_arrays, layout, keeps_rows))
    source = _build_source(sequences, reader, selection, layout, item_type, {"items_col": items_col})
    return SequenceInput(sequences, schema, TimeAxis(), source)


def _has_nested_lists(data_type: pa.DataType) -> bool:
    return is_list_type(data_type) and is_list_type(data_type.value_type)


def _convert_event_arrays(
    layout: Layout, keeps_nulls: bool, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[SequenceBatch]:
    dropped_counts, items_col = Counter[str](), layout.item_cols[0]
    for batch in batches:
        if not keeps_nulls and (null_count := batch[items_col].null_count):
            dropped_counts["null sequences"] += null_count
            batch = batch.filter(batch[items_col].is_valid())
        if not len(batch):
            continue
        events = batch[items_col].flatten()
        event_counts, event_lengths = (
            pc.list_value_length(lists).fill_null(0).to_numpy() for lists in (batch[items_col], events)
        )
        item_offsets = np.concatenate([[0], np.cumsum(event_lengths)])
        lengths = np.diff(item_offsets[np.cumsum(event_counts)], prepend=0)
        times = pa.array(np.repeat(np.arange(len(events)), event_lengths))  # only their differences matter
        items, groups = events.flatten(), None if layout.group_col is None else batch[layout.group_col]
        dropped_counts["null items"] += items.null_count
        yield SequenceBatch(build_block(lengths, items, groups, times), batch)
    task.report_metric(DroppedCounts(+dropped_counts))


def _build_source(
    sequences: Dataset[SequenceBatch],
    reader: BatchReader,
    selection: ColumnSelection,
    layout: Layout,
    item_type: pa.DataType,
    explicit_options: dict[str, Any],
) -> TransactionSource:
    return TransactionSource(
        sequences.map_records(lambda batch: batch.block),
        item_type,
        pa.null() if layout.group_col is None else selection.schema.field(layout.group_col).type,
        layout.name,
        selection.read_route,
        explicit_options,
        tuple(reader.remarks),
        is_text=reader.is_text,
        location=reader.location,
        snapshot=reader.snapshot,
    )
