"""Fitting the intervals of a table's numeric columns, from one cached read of the table."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from armining import limits
from armining.errors import InputError, OptionError, format_suggestion
from armining.execution.tasks import TaskContext
from armining.kernels.structures.sets import Int64Array
from armining.options.declarations import EncodingOptions
from armining.transactions.arrays import is_numeric_type
from armining.transactions.blocks import SourceBlock, TransactionSource
from armining.transactions.column_items import ItemColumns
from armining.transactions.discretization.quantile_search import HistogramSample, QuantileQuery
from armining.transactions.intervals import Intervals
from armining.transactions.table_layout import ColumnBlock, EncodedColumn

_ASSUMED_TASK_COUNT = 16  # sizes the first samples, because the read's task count is not known in advance

type ColumnFunction[R] = Callable[[EncodedColumn], R]


class FittedColumns(NamedTuple):
    """The result of `fit_columns`."""

    columns: ItemColumns
    merge_links: list[tuple[str, str]]  # (child, parent) items, where the parent is a merged interval
    null_counts: dict[str, int]  # for each column, including NaN
    remarks: list[str]


class _ColumnStatistics(NamedTuple):
    """Row counts of one column. A column whose type cannot be numeric has only `non_null_count`."""

    non_null_count: int
    numeric_count: int = 0  # excluding NaN
    non_numeric_count: int = 0
    min_non_numeric_value: str | None = None


class _TableStatistics(NamedTuple):
    """A task metric that describes the blocks of one read task."""

    row_count: int
    fingerprint: int
    columns: dict[str, _ColumnStatistics]


class _InitialSamples(NamedTuple):
    """A side output: the first round of the quantile search, which each task runs while it reads."""

    samples_by_column: dict[str, HistogramSample]

    def reduce_size(self, max_size: int) -> _InitialSamples:
        samples = self.samples_by_column
        return _InitialSamples({name: sample.reduce_size(max_size) for name, sample in samples.items()})


class CachedColumns:
    """A table that is cached as columns. The same job computes column statistics and samples."""

    def __init__(self, source: TransactionSource, options: EncodingOptions) -> None:
        assert source.schema is not None
        self.column_names: list[str] = source.schema.names
        self.bins = _resolve_bins(source, options)
        sampled_names = {name for name, bins in self.bins.items() if isinstance(bins, int)}
        sample_size = _compute_sample_size(_ASSUMED_TASK_COUNT, len(sampled_names))
        scan = partial(_scan_columns, set(self.bins), sampled_names, sample_size)
        self.column_blocks = source.blocks.map_partitions(scan).cache_records([_InitialSamples])
        tasks = self.column_blocks.get_metrics(_TableStatistics)
        self.task_count = len(tasks)
        self.row_count = sum(task.row_count for task in tasks)
        self.fingerprint = sum(task.fingerprint for task in tasks)
        statistics = _group_by_column(task.columns for task in tasks)
        self.column_statistics = {name: _merge_statistics(statistics[name]) for name in self.column_names}

    def collect_initial_samples(self) -> dict[str, list[HistogramSample]]:
        """Return each column's samples from the read, reduced if there were more tasks than assumed."""
        cached = self.column_blocks.get_side_output(_InitialSamples)
        if self.task_count <= _ASSUMED_TASK_COUNT:
            records = cached.collect_records()
        else:
            sample_size = _compute_sample_size(self.task_count, len(self.bins))
            records = cached.map_records(lambda samples: samples.reduce_size(sample_size)).collect_records()
        return _group_by_column(samples.samples_by_column for samples in records)

    def map_columns[R](
        self, functions: Mapping[str, ColumnFunction[R]], merge_results: Callable[[list[R]], R]
    ) -> dict[str, list[R]]:
        """Apply each of `functions` to the column of its name, in one job.

        Each task combines the results of its blocks with `merge_results`.
        """

        def map_blocks(_: TaskContext, blocks: Iterator[ColumnBlock]) -> Iterator[dict[str, R]]:
            results = _group_by_column(
                {name: function(block.columns[name]) for name, function in functions.items()}
                for block in blocks
            )
            yield {name: merge_results(column_results) for name, column_results in results.items()}

        if not functions:
            return {}
        return _group_by_column(self.column_blocks.map_partitions(map_blocks).collect_records())


def fit_columns(table: CachedColumns, options: EncodingOptions) -> FittedColumns:
    """Decide which columns of `table` are numeric, and compute their intervals under `options`."""
    statistics = table.column_statistics
    explicit_names = {name.casefold() for name in options.bins} if isinstance(options.bins, dict) else set()
    remarks = []
    for name in table.bins:
        column, example = statistics[name], statistics[name].min_non_numeric_value
        if column.non_numeric_count and name.casefold() in explicit_names:
            raise OptionError(
                f"bins names {name!r}, which is not numeric: it contains {example!r}. "
                "Leave it out of bins, or leave out such rows with where."
            )
        if column.numeric_count > column.non_numeric_count > 0:
            remarks.append(f"Column {name!r} is not cut into intervals, since it contains {example!r}.")
    numeric_bins = {name: bins for name, bins in table.bins.items() if not statistics[name].non_numeric_count}
    bin_counts = {name: bins for name, bins in numeric_bins.items() if isinstance(bins, int)}
    intervals = _search_edges(table, bin_counts, options.binning) | {
        name: Intervals(tuple(Decimal(repr(edge)) for edge in edges))
        for name, edges in numeric_bins.items()
        if isinstance(edges, list)
    }
    null_counts = {
        name: table.row_count - (column.numeric_count if name in numeric_bins else column.non_null_count)
        for name, column in statistics.items()
    }
    max_support = options.merge_intervals
    merge_links = _compute_merge_links(table, intervals, max_support) if max_support else []
    columns = ItemColumns({name: intervals.get(name) for name in table.column_names})
    return FittedColumns(columns, merge_links, null_counts, remarks)


def _resolve_bins(source: TransactionSource, options: EncodingOptions) -> dict[str, int | list[float]]:
    """Return the bin count or edges of each column that can be numeric, validated against the schema."""
    assert source.schema is not None
    column_types = dict(zip(source.schema.names, source.schema.types, strict=True))
    for name in column_types:
        if (prefix := name.partition("=")[0]) != name and prefix in column_types:
            raise InputError(
                f"The columns {prefix!r} and {name!r} could give equal items: rename one of them."
            )
    default = type(options).model_fields["bins"].default if isinstance(options.bins, dict) else options.bins
    bins_by_column: dict[str, int | list[float]] = {
        name: default for name in column_types if source.is_text or is_numeric_type(column_types[name])
    }
    for key, bins in options.bins.items() if isinstance(options.bins, dict) else ():
        name = ItemColumns(dict.fromkeys(column_types)).resolve_column_name(key)
        if name is None:
            raise OptionError(
                f"bins names {key!r}, which is not a column of items.{format_suggestion(key, column_types)}"
            )
        if name not in bins_by_column:
            raise OptionError(
                f"bins names {key!r}, which has {column_types[name]}: cast it to a numeric type."
            )
        bins_by_column[name] = bins
    for name, bins in bins_by_column.items():
        if isinstance(bins, int) and bins > limits.MAX_BINS:
            raise OptionError(
                f"bins={bins} for {name!r} is over the limit of {limits.MAX_BINS:,}: give fewer."
            )
    return bins_by_column


def _scan_columns(
    parsed_names: set[str],
    sampled_names: set[str],
    sample_size: int,
    task: TaskContext,
    blocks: Iterator[SourceBlock],
) -> Iterator[ColumnBlock]:
    """Yield `blocks` with the columns `parsed_names` parsed, and report their `_TableStatistics`.

    Emit a sample of at most `sample_size` values for each of `sampled_names`.
    """
    row_count = fingerprint = 0
    statistics = defaultdict[str, list[_ColumnStatistics]](list)
    samples = defaultdict[str, list[HistogramSample]](list)
    for block in blocks:
        assert isinstance(block, ColumnBlock)
        if not block.row_count:  # weights or max_basket_size dropped all of its rows
            continue
        block = block.with_fingerprint()
        row_count, fingerprint = row_count + block.basket_count, fingerprint + block.fingerprint
        parsed_columns = {name: block.columns[name].parse_numbers() for name in parsed_names}
        block = block._replace(columns=block.columns | parsed_columns)
        for name, column in block.columns.items():
            statistics[name].append(_compute_statistics(column, name in parsed_names))
            if name in sampled_names and not statistics[name][-1].non_numeric_count:
                samples[name].append(QuantileQuery.create_initial().sample_column(sample_size, column))
        yield block
    if row_count:
        merged_samples = {name: _merge_samples(sample_size, values) for name, values in samples.items()}
        merged_statistics = {name: _merge_statistics(values) for name, values in statistics.items()}
        task.emit_side_output(_InitialSamples(merged_samples))
        task.report_metric(_TableStatistics(row_count, fingerprint, merged_statistics))


def _compute_statistics(column: EncodedColumn, is_parsed: bool) -> _ColumnStatistics:
    value_counts = column.count_values()
    if not is_parsed:
        return _ColumnStatistics(int(value_counts.sum()))
    non_numeric_indices = column.find_non_numeric_indices()
    return _ColumnStatistics(
        int(value_counts.sum()),
        int(value_counts[column.extract_numbers()[1]].sum()),
        int(value_counts[non_numeric_indices].sum()),
        pc.min(column.texts.take(non_numeric_indices)).as_py(),
    )


def _merge_statistics(statistics: list[_ColumnStatistics]) -> _ColumnStatistics:
    examples = (column.min_non_numeric_value for column in statistics)
    return _ColumnStatistics(
        sum(column.non_null_count for column in statistics),
        sum(column.numeric_count for column in statistics),
        sum(column.non_numeric_count for column in statistics),
        min((example for example in examples if example is not None), default=None),
    )


def _search_edges(table: CachedColumns, bin_counts: Mapping[str, int], binning: str) -> dict[str, Intervals]:
    """Run the quantile search for each column in `bin_counts`. All columns share each round's job."""
    if not table.row_count or not bin_counts:
        return dict.fromkeys(bin_counts, Intervals())
    queries = dict.fromkeys(bin_counts, QuantileQuery.create_initial())
    samples = table.collect_initial_samples()
    intervals: dict[str, Intervals] = {}
    while queries:
        results = {
            name: query.advance_search(
                HistogramSample.merge_samples(samples[name]), bin_counts[name], binning
            )
            for name, query in queries.items()
        }
        intervals |= {name: result for name, result in results.items() if isinstance(result, Intervals)}
        queries = {name: result for name, result in results.items() if isinstance(result, QuantileQuery)}
        sample_size = _compute_sample_size(table.task_count, len(queries))
        functions = {name: partial(query.sample_column, sample_size) for name, query in queries.items()}
        samples = table.map_columns(functions, partial(_merge_samples, sample_size))
    return intervals


def _compute_sample_size(task_count: int, column_count: int) -> int:
    """Return the number of values of one column that one task may send to the driver."""
    return max(limits.MAX_EDGE_SAMPLE_VALUES // max(task_count * column_count, 1), 1)


def _merge_samples(max_size: int, samples: list[HistogramSample]) -> HistogramSample:
    return HistogramSample.merge_samples(samples).reduce_size(max_size)


def _count_bin_rows(intervals: Intervals, column: EncodedColumn) -> Int64Array:
    numbers, weights = column.extract_weighted_numbers()
    return np.bincount(intervals.assign_bins(numbers), weights, intervals.bin_count).astype(np.int64)


def _compute_merge_links(
    table: CachedColumns, intervals_by_column: Mapping[str, Intervals], max_support: float
) -> list[tuple[str, str]]:
    """Return the (child, parent) items of every merged interval with at most `max_support`."""
    functions = {
        name: partial(_count_bin_rows, intervals)
        for name, intervals in intervals_by_column.items()
        if intervals.edges
    }
    links = []
    for name, task_counts in table.map_columns(functions, partial(np.sum, axis=0)).items():
        bin_counts = np.sum(task_counts, axis=0)
        candidates = intervals_by_column[name].iter_merged_intervals(bin_counts, table.row_count, max_support)
        merged = list(islice(candidates, limits.MAX_MERGED_INTERVALS + 1))
        if len(merged) > limits.MAX_MERGED_INTERVALS:
            raise OptionError(
                f"merge_intervals={max_support} gives {name!r} over {limits.MAX_MERGED_INTERVALS:,} merged "
                "intervals, the limit: lower it, or give fewer bins."
            )
        links += [
            (f"{name}={child}", f"{name}={parent}") for parent, children in merged for child in children
        ]
    return links


def _group_by_column[R](mappings: Iterable[Mapping[str, R]]) -> dict[str, list[R]]:
    """Return the values of `mappings` for each column name. An absent name has an empty list."""
    values_by_column = defaultdict(list)
    for mapping in mappings:
        for name, value in mapping.items():
            values_by_column[name].append(value)
    return values_by_column
