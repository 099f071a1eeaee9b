"""`RuleSource`: runs a rule query on a result table, in the engine's tasks or directly on local files."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

import pyarrow as pa

from armining import limits
from armining.errors import InputError, OptionError
from armining.execution.dataset import Dataset
from armining.execution.tables import ComputedTable, ResultTable
from armining.execution.tasks import TaskContext
from armining.options.declarations import ViewOptions
from armining.persistence.manifests import Manifest
from armining.persistence.parquet_table import RowGroup
from armining.persistence.saved_tables import SavedTables
from armining.presentation.rule_queries import (
    RuleBatchLoader,
    RuleQuery,
    RuleSelection,
    build_rule_query,
    iter_matching_rules,
    select_top_rules,
)

_MERGE_FAN_IN = 16  # tasks whose rankings one task merges
_BATCH_RULES = 1 << 16


@runtime_checkable
class ColumnarTable(Protocol):
    """A result table from which the driver can read single columns without an engine."""

    def iter_row_groups(self) -> Iterator[RowGroup]: ...


class _RankingMetrics(NamedTuple):
    match_count: int  # input rules of the task that pass the filters
    output_count: int


class RuleSource(NamedTuple):
    """A table of rules, and the manifest of the run that produced it."""

    rules: ResultTable
    manifest: Manifest
    read_table: Callable[[str], pa.Table]  # reads the small table `groups` or `items`

    def build_query(self, view: ViewOptions) -> RuleQuery:
        query, encoding = build_rule_query(view, self.rules.schema), self.manifest.encoding
        levels, input_columns = encoding.get("levels"), list(encoding.get("columns", ()))
        if levels is None or levels["item_column"] in input_columns:
            return query
        columns = [*levels["category_columns"], *(input_columns if "attributes" in encoding else ())]
        return query._replace(
            complement_entries={f"{levels['item_column']}=*": [f"{name}=*" for name in columns]}
        )

    def select_rules(self, query: RuleQuery, top: int) -> RuleSelection:
        """Return the `top` highest-ranked rules that match `query`."""
        if min(top, self.manifest.rules) > limits.MAX_RANKED_RULES:
            raise OptionError(
                f"top={top} exceeds the limit of {limits.MAX_RANKED_RULES:,} ranked rules: lower it. "
                "Without top and by, a CSV export writes any number of rules in their stored order."
            )
        return rank_table(self.rules, query, top)

    def stream_rules(self, query: RuleQuery) -> Iterator[pa.Table]:
        """Yield all rules that match `query`, in batches."""
        table = self.rules
        if isinstance(table, ColumnarTable):
            return iter_matching_rules(query, (group.read_columns for group in table.iter_row_groups()))
        if query.has_filters:
            table = ComputedTable(
                table.read_batches().map_partitions(partial(_filter_partition, query)), table.schema
            )
        return (pa.Table.from_batches([batch.cast(query.schema)]) for batch in table.iter_batches())


def create_rule_source(saved_tables: SavedTables) -> RuleSource:
    """Return the rules of a saved model, evaluation or comparison."""
    if saved_tables.manifest.kind == "recommendations":
        raise InputError(
            "This result contains recommendations, not rules: specify their model. "
            f"{saved_tables.location_hint}"
        )
    table_name = "changes" if saved_tables.manifest.kind == "comparison" else "rules"
    return RuleSource(saved_tables.get_table(table_name), saved_tables.manifest, saved_tables.read_table)


def rank_table(rules: ResultTable, query: RuleQuery, top: int) -> RuleSelection:
    """Return the `top` highest-ranked rows of `rules` that match `query`."""
    if isinstance(rules, ColumnarTable):
        return select_top_rules(query, top, (group.read_columns for group in rules.iter_row_groups()))
    return _rank_dataset(rules.read_batches(), query, top)


def _rank_dataset(batches: Dataset[pa.RecordBatch], query: RuleQuery, top: int) -> RuleSelection:
    """Rank the rules of each task, and merge the rankings in a tree of tasks.

    The driver receives at most `top` rules or `limits.MAX_DRIVER_BYTES`, for any number of tasks.
    """
    ranked = batches.map_partitions(partial(_rank_partition, query, top)).cache_records([pa.RecordBatch])
    try:
        metrics = ranked.get_metrics(_RankingMetrics)
        match_count, task_count = sum(metric.match_count for metric in metrics), len(metrics)
        merge_query = query.drop_filters()
        while (
            task_count > 1
            and ranked.size_bytes > limits.MAX_DRIVER_BYTES
            and sum(metric.output_count for metric in ranked.get_metrics(_RankingMetrics)) > top
        ):
            task_count = math.ceil(task_count / _MERGE_FAN_IN)
            merging = ranked.coalesce_tasks(task_count).map_partitions(
                partial(_rank_partition, merge_query, top)
            )
            previous, ranked = ranked, merging.cache_records([pa.RecordBatch])
            previous.release_records()
        selection = select_top_rules(merge_query, top, _iter_loaders(ranked.iter_records()))
        return selection._replace(match_count=match_count)
    finally:
        ranked.release_records()


def _rank_partition(
    query: RuleQuery, top: int, task: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    selection = select_top_rules(query, top, _iter_loaders(batches))
    task.report_metric(_RankingMetrics(selection.match_count, len(selection.rules)))
    yield from _split_table(selection.rules)


def _filter_partition(
    query: RuleQuery, _: TaskContext, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for rules in iter_matching_rules(query, _iter_loaders(batches)):
        yield from _split_table(rules.cast(query.schema))


def _split_table(rules: pa.Table) -> Iterator[pa.RecordBatch]:
    """Yield copies of the rows of `rules`: a pickled slice would include its parent's buffers."""
    return (pa.concat_batches([batch]) for batch in rules.to_batches(_BATCH_RULES) if len(batch))


def _iter_loaders(batches: Iterable[pa.RecordBatch]) -> Iterator[RuleBatchLoader]:
    return (pa.Table.from_batches([batch]).select for batch in batches)
