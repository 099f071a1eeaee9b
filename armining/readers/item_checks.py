"""Checks on the distinct items of a run, for signs that its input was misread."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from armining.execution.dataset import CachedDataset, Dataset
from armining.execution.partitioning import assign_hash_partitions, group_rows_by_label
from armining.execution.tasks import Routed, TaskContext
from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError, format_commands
from armining.readers.layout_candidates import create_basket_field_candidate
from armining.readers.value_patterns import LIKELY_LIST_SCORE, SAMPLE_ROW_COUNT, score_list_values
from armining.transactions.arrays import combine_chunks, hash_values
from armining.transactions.basket_fields import DEFAULT_ITEM_SEPARATOR
from armining.transactions.dataset import (
    ItemCountTable,
    TransactionDataset,
    compute_shard_count,
    find_most_frequent_items,
)

_MAX_REPORTED_VARIANTS = 5
_INTERVAL = re.compile(r"[\[(][^,\s'\"]+,[^,\s'\"]+[\])]")  # as the `table` layout names them


def check_items(dataset: TransactionDataset, options: InputOptions) -> list[str]:
    """Raise InputError if the baskets of `dataset` were not split into items. Return summary remarks."""
    if not pa.types.is_string(dataset.source.item_type):
        return []
    has_explicit_separator = options.item_separator not in (None, DEFAULT_ITEM_SEPARATOR)
    if max(dataset.length_histogram, default=0) == 1 and not has_explicit_separator:
        _reject_unsplit_baskets(dataset, options)
    return describe_spelling_variants(dataset)


def _reject_unsplit_baskets(dataset: TransactionDataset, options: InputOptions) -> None:
    """Raise InputError if the most frequent items of `dataset` look like whole baskets."""
    source, layout_options = dataset.source, dataset.source.inferred_options
    values = find_most_frequent_items(dataset, SAMPLE_ROW_COUNT)[1]["item"].to_pylist()
    column = layout_options.get("item_col") or next(iter(options.columns or ()), None)
    if source.schema is not None:
        column = source.schema.names[0]
        values = [value.removeprefix(f"{column}=") for value in values if value.startswith(f"{column}=")]
        values = [value for value in values if not _INTERVAL.fullmatch(value)]
    elif "item_separator" in layout_options:
        column = layout_options["items_col"]
    evidence = score_list_values(values)
    if evidence.score < LIKELY_LIST_SCORE:
        return
    problem = (
        f"Every basket has one item, and the items look like lists, such as {max(values, key=len)[:60]!r}, "
        "so there would be no rule."
    )
    if column is None:
        raise AmbiguousInputError(
            f"{problem} Store each basket as a list of items, or as one string in a column that items_col "
            f"names, with item_separator={evidence.item_separator!r}."
        )
    candidate = create_basket_field_candidate(column, evidence)
    raise AmbiguousInputError(problem, [candidate], format_commands(source.location, options, candidate))


def describe_spelling_variants(dataset: TransactionDataset) -> list[str]:
    """Return a remark on the items of a text file that differ only in letter case or a final period."""
    if not (dataset.source.is_text and pa.types.is_string(dataset.source.item_type)):
        return []
    count_tables = dataset.cached.get_side_output(ItemCountTable).localize_if_small(_shuffle_by_spelling)
    results = count_tables.map_partitions(_find_spelling_variants).collect_records()
    variant_count = sum(count for count, _ in results)
    examples = sorted(example for _, shard_examples in results for example in shard_examples)
    descriptions = [" and ".join(map(repr, items)) for _, items in examples[:_MAX_REPORTED_VARIANTS]]
    if variant_count > len(descriptions):
        descriptions.append(f"{variant_count - len(descriptions):,} more")
    remark = "These items differ only in letter case or a final period, and are counted separately"
    return [f"{remark}: {'; '.join(descriptions)}."] if descriptions else []


def _normalize_spelling(items: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.utf8_rtrim(pc.utf8_lower(items), ".")


def _shuffle_by_spelling(count_tables: CachedDataset[ItemCountTable]) -> Dataset[ItemCountTable]:
    shard_count = compute_shard_count(count_tables)
    return count_tables.map_partitions(partial(_route_items, shard_count)).shuffle_records(shard_count)


def _route_items(
    shard_count: int, _: TaskContext, count_tables: Iterator[ItemCountTable]
) -> Iterator[Routed[ItemCountTable]]:
    for (table,) in count_tables:
        shards = assign_hash_partitions(hash_values(_normalize_spelling(table["item"])), shard_count)
        for shard, rows in enumerate(group_rows_by_label(shards, shard_count)):
            yield Routed(shard, ItemCountTable(table.select(["item"]).take(rows)))


def _find_spelling_variants(
    _: TaskContext, count_tables: Iterator[ItemCountTable]
) -> Iterator[tuple[int, list[tuple[str, list[str]]]]]:
    """Yield how many normalized items have several spellings, and the first of them with their spellings."""
    chunks = [combine_chunks(table["item"]) for (table,) in count_tables]
    items = pa.chunked_array(chunks, pa.string()).drop_null().unique()
    normalized_items = _normalize_spelling(items)
    counts = pc.value_counts(normalized_items)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).sort()
    examples = [
        (value.as_py(), sorted(items.filter(pc.equal(normalized_items, value)).to_pylist()))
        for value in repeated[:_MAX_REPORTED_VARIANTS]
    ]
    yield len(repeated), examples
