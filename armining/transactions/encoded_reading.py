"""Reading a source under the options that define its `ItemEncoding`: intervals, ancestors and exclusions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from armining.errors import OptionError
from armining.execution.tasks import TaskContext
from armining.options.declarations import Options
from armining.transactions import arrays
from armining.transactions.blocks import (
    SourceBlock,
    TransactionSource,
    sum_dropped_counts,
)
from armining.transactions.dataset import TransactionDataset, read_dataset, verify_fingerprint
from armining.transactions.discretization.fitting import CachedColumns, fit_columns
from armining.transactions.hierarchy_levels import HierarchyLevels
from armining.transactions.item_encoding import EncodingStatistics, ItemEncoding
from armining.transactions.item_hierarchy import (
    LINK_SCHEMA,
    ItemHierarchy,
    extract_links,
)
from armining.transactions.item_labels import LabelCounts, find_label_items
from armining.transactions.key_matching import validate_hierarchy_header, validate_hierarchy_keys
from armining.transactions.side_tables import SideTables
from armining.transactions.table_layout import ColumnBlock

_MAX_LISTED_ENTRIES = 10


def read_encoded_dataset(
    source: TransactionSource,
    options: Options,
    side_tables: SideTables,
    reference: ItemEncoding | None = None,
) -> tuple[TransactionDataset, ItemEncoding]:
    """Read `source` once, and return its encoded baskets and the encoding that `options` define.

    A label in `exclude_items` is recognized only once the items are known, and costs a second read.
    `reference` is the encoding of another input under the same options, whose intervals are reused.
    """
    hierarchy_table, links, levels = side_tables.hierarchy, None, None
    if hierarchy_table is not None:
        _validate_hierarchy_columns(hierarchy_table, source, options)
        links = extract_links(hierarchy_table)
        levels = HierarchyLevels.from_columns(hierarchy_table.column_names, options.hierarchy_levels)
        if options.across_level is not None:
            levels.resolve_across_level(options.across_level)
    dataset, encoding = _read_blocks(source, options, links, reference)
    unmatched = _find_unmatched_exclusions(dataset, encoding, options)
    if label_items := find_label_items(dataset, options, side_tables, unmatched):
        dataset.release()
        entries = [*label_items.get(str(entry), [entry]) for entry in options.exclude_items or ()]
        dataset, encoding = _read_blocks(
            source, options.model_copy(update={"exclude_items": entries}), links, reference
        )
        unmatched = [entry for entry in unmatched if str(entry) not in label_items]
    remarks = [*encoding.remarks, *_describe_unmatched_exclusions(unmatched)]
    if hierarchy_table is not None and encoding.hierarchy is not None:
        if isinstance(options.hierarchy, str | PathLike):
            validate_hierarchy_header(dataset, hierarchy_table)
        key_types = {hierarchy_table.column(0).type, source.item_type}
        is_numeric = not key_types <= {pa.string(), pa.large_string()}
        remarks += validate_hierarchy_keys(
            dataset, hierarchy_table, encoding.hierarchy.ancestors, is_numeric, encoding.match_attribute_items
        )
    encoding = replace(encoding, remarks=tuple(remarks), levels=levels)
    if levels and levels.omitted_columns:
        dataset = dataset.select_items(encoding.match_mined_items)
    return dataset, encoding


def _read_blocks(
    source: TransactionSource, options: Options, links: pa.Table | None, reference: ItemEncoding | None
) -> tuple[TransactionDataset, ItemEncoding]:
    """Encode and cache the blocks of `source`. `links` is the hierarchy."""
    if source.schema is not None and reference is not None:
        encoding = replace(reference, excluded_items=reference.excluded_items[:0], remarks=(), label_items={})
        encoding = encoding.with_excluded_items(options.exclude_items or [])
        return read_dataset(encoding.encode_source(source)), encoding
    if source.schema is not None:
        return _read_table_layout(source, options, links)
    _reject_interval_options(source, options)
    encoding = ItemEncoding.create_identity(source.item_type if links is None else pa.string())
    encoding = _add_hierarchy_and_exclusions(encoding, links, options)
    return read_dataset(encoding.encode_source(source)), encoding


def _validate_hierarchy_columns(hierarchy: pa.Table, source: TransactionSource, options: Options) -> None:
    if isinstance(options.hierarchy, Mapping):
        raise OptionError(
            "hierarchy is a mapping, which does not name its levels: give a Spark, pandas or Arrow table, "
            "or a path, with the item first and then a column for each level."
        )
    if duplicates := set(hierarchy.column_names[1:]).intersection(
        source.schema.names if source.schema else ()
    ):
        raise OptionError(
            f"hierarchy and the input both have a column {min(duplicates)!r}: rename one, or use ignore_cols."
        )


def _read_table_layout(
    source: TransactionSource, options: Options, links: pa.Table | None
) -> tuple[TransactionDataset, ItemEncoding]:
    """Cache the columns of `source`, fit their intervals, and encode them. `links` is the hierarchy."""
    table = CachedColumns(source, options)
    try:
        columns, merge_links, null_counts, remarks = fit_columns(table, options)
        if merge_links:
            merged = pa.table([*map(pa.array, zip(*merge_links, strict=True))], schema=LINK_SCHEMA)
            links = merged if links is None else pa.concat_tables([links, merged], promote_options="default")
        encoding = replace(ItemEncoding.create_identity(pa.string()), columns=columns, remarks=tuple(remarks))
        encoding = replace(encoding, has_attributes=source.layout != "table")
        encoding = _add_hierarchy_and_exclusions(encoding, links, options)
        records = table.column_blocks.union_with(table.column_blocks.get_side_output(LabelCounts))
        blocks = records.map_partitions(_emit_label_counts).map_partitions(encoding.encode_blocks)
        dataset = read_dataset(replace(source, blocks=blocks, item_type=encoding.item_type))
    finally:
        table.column_blocks.release_records()
    statistics = dataset.cached.get_metrics(EncodingStatistics)
    verify_fingerprint(sum(task.fingerprint for task in statistics), table.fingerprint)
    # These counts include NaN, so the union replaces those that the reader reported.
    null_counter = Counter({f"nulls in {name}": count for name, count in null_counts.items()})
    dropped_counts = sum_dropped_counts(table.column_blocks.metrics) | null_counter
    return replace(dataset, dropped_counts=dropped_counts), encoding


def _emit_label_counts(
    task: TaskContext, records: Iterator[ColumnBlock | LabelCounts]
) -> Iterator[SourceBlock]:
    """Yield the blocks among `records`, and keep the others as a side output of the new job."""
    for record in records:
        if isinstance(record, LabelCounts):
            task.emit_side_output(record)
        else:
            yield record


def _add_hierarchy_and_exclusions(
    encoding: ItemEncoding, links: pa.Table | None, options: Options
) -> ItemEncoding:
    hierarchy = None if links is None else ItemHierarchy.from_links(links)
    return replace(encoding, hierarchy=hierarchy).with_excluded_items(options.exclude_items or [])


def _reject_interval_options(source: TransactionSource, options: Options) -> None:
    for name in ("bins", "binning", "merge_intervals"):
        if (value := getattr(options, name)) != type(options).model_fields[name].default:
            raise OptionError(
                f"{name}={value!r} applies to the numeric columns of layout='table' or of attribute_cols, "
                f"and the input has layout={source.layout!r}: omit it."
            )


def _find_unmatched_exclusions(
    dataset: TransactionDataset, encoding: ItemEncoding, options: Options
) -> list[Any]:
    """Return the entries of `exclude_items` that occur in no basket."""
    if not options.exclude_items:
        return []
    is_matched = np.zeros(len(encoding.excluded_items), bool)
    for task in dataset.cached.get_metrics(EncodingStatistics):
        is_matched |= task.is_exclusion_matched
    matched_items = encoding.excluded_items.filter(is_matched)
    indices = arrays.find_indices(encoding.parse_items(options.exclude_items), matched_items)
    return [entry for entry, index in zip(options.exclude_items, indices, strict=True) if index < 0]


def _describe_unmatched_exclusions(unmatched: list[Any]) -> list[str]:
    if not unmatched:
        return []
    examples = unmatched[:_MAX_LISTED_ENTRIES]
    listing = ", ".join(map(repr, examples))
    if omitted_count := len(unmatched) - len(examples):
        listing += f" and {omitted_count:,} more"
    return [f"exclude_items names {listing}, which no basket contains."]
