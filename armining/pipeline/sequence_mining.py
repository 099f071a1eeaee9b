"""A sequence mining run: the stages of `mining`, with sequential patterns as the pattern type."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from armining.errors import BudgetError
from armining.execution.tables import ResultTable
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.itemsets.search_spec import SearchSpec, aggregate_group_statistics, record_group_statistics
from armining.kernels.structures.sets import Int64Array, Itemsets
from armining.options.sequence_options import SequenceOptions
from armining.pipeline.backend import Backend
from armining.pipeline.itemset_search import MiningRequest, SearchResult
from armining.pipeline.mining import MiningRun, compute_group_outcomes
from armining.pipeline.mining_result import CachedResult, SavedResult
from armining.pipeline.run_summary import build_run_summary, summarize_search
from armining.readers.item_checks import describe_spelling_variants
from armining.readers.side_tables import load_side_tables
from armining.rules.sequential_rules import score_sequential_rules
from armining.sequences import pattern_tokens
from armining.sequences.sequence_input import open_sequence_reader, open_sequences
from armining.sequences.sequence_patterns import SequencePatterns
from armining.sequences.time_axis import TimeAxis
from armining.transactions import arrays
from armining.transactions.dataset import TransactionDataset, read_dataset, validate_basket_count
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.vocabulary import Vocabulary
lazy from armining.pipeline.rescoring import merge_rule_options
lazy from armining.transactions.label_entries import add_model_labels

_TABLE_NAMES = ["sequences", "rules", "items", "groups"]
_ENTRY_STORAGE_RATIO = 4  # the memory of an item of a sequence in a miner, relative to an item of a basket


class CachedSequenceResult(CachedResult):
    """Sequential patterns and their rules, cached on an engine."""

    @property
    def table_names(self) -> list[str]:
        return _TABLE_NAMES

    def get_table(self, name: str) -> ResultTable:
        return super().get_table("itemsets" if name == "sequences" else name)


class SavedSequenceResult(SavedResult):
    """Sequential patterns and their rules, in storage."""

    @property
    def table_names(self) -> list[str]:
        return _TABLE_NAMES

    @cached_property
    def mined(self) -> MinedItemsets:
        vocabulary = self.vocabulary
        encoded = self.get_table("sequences").read_batches().map_records(partial(_encode_batch, vocabulary))
        patterns = encoded.map_partitions(partial(record_group_statistics, vocabulary)).cache_records()
        searched_mask = self._item_table["searched"].to_numpy().copy()
        pattern_counts, max_lengths = aggregate_group_statistics(patterns, len(vocabulary.groups))
        return MinedItemsets(
            vocabulary, patterns, pattern_counts, max_lengths, False, searched_mask, searched_mask, None, None
        )


@dataclass(frozen=True)
class _SequenceRequest(MiningRequest):
    options: SequenceOptions
    time_axis: TimeAxis

    def _build_search_spec(self, min_counts: Int64Array, budget: int, stops_early: bool) -> SearchSpec:
        search = super()._build_search_spec(min_counts, budget, stops_early)
        vocabulary = search.vocabulary
        excluded_items = resolve_items(self.encoding, vocabulary, self.options.exclude_items)
        return replace(
            search,
            searched_mask=(arrays.find_indices(vocabulary.items, excluded_items) < 0)[
                vocabulary.item_indices
            ],
            storage_ratio=_ENTRY_STORAGE_RATIO * _compute_repetition_ratio(self.dataset),
            pattern_type=SequencePatterns.from_options(self.options, self.time_axis, vocabulary),
        )


def mine_sequence_input(
    backend: Backend, data: Any, options: SequenceOptions, overwrites_result: bool = False
) -> MiningRun:
    """Read the sequences of `data` once and mine them. The active scope owns the cached result.

    `overwrites_result` states that the model will replace a saved result, so that empty input is an error.
    """
    with backend.engine.track_stage("read sequences"):
        reader = open_sequence_reader(backend.open_reader, data, options)
        _, _, time_axis, source = open_sequences(backend.engine, reader, options)
        time_axis.compute_bounds(options)  # rejects a duration of the wrong type before the input is read
        side_tables = load_side_tables(backend.open_reader, options)
        dataset = read_dataset(source)
    try:
        validate_basket_count(dataset.basket_count, options.min_baskets, overwrites_result=overwrites_result)
        time_format = time_axis.time_format if "%" in (time_axis.time_format or "") else None
        options = options.model_copy(update={**source.inferred_options, "time_format": time_format})
        encoding = ItemEncoding.create_identity(source.item_type)
        request = _SequenceRequest(dataset, encoding, options, side_tables, time_axis)
        search_result = request.run_search(
            request.min_counts, options.max_itemsets, stops_early=not options.skips_groups
        )
        _enforce_pattern_budget(search_result, options)
        mined = replace(search_result.mined, support_counter=None)
        scored = score_sequential_rules(mined, options)
        result = CachedSequenceResult(
            encoding, *compute_group_outcomes(request, search_result), mined, scored
        )
        search_fields = summarize_search(dataset, search_result, result, options)
        remarks = [*source.remarks, *describe_spelling_variants(dataset)]
    finally:
        dataset.release()
    search_fields["remarks"] = [*remarks, *_describe_unmatched_exclusions(result, options)]
    return _build_run(backend, search_fields, result, options)


def rescore_sequence_run(backend: Backend, run: MiningRun, changes: Mapping[str, Any]) -> MiningRun:
    """Return a run with the patterns of `run` and the rule options in `changes`. The active scope owns it."""
    options, source = merge_rule_options(run, changes), run.result
    backend.engine.timings.clear()
    scored = score_sequential_rules(source.mined, options)
    result = CachedSequenceResult(
        source.encoding, source.group_min_counts, source.group_statuses, source.mined, scored
    )
    search_fields = {name: value for name, value in run.summary.items() if name != "stored"}
    return _build_run(backend, search_fields, result, options)


def resolve_items(encoding: ItemEncoding, vocabulary: Vocabulary, entries: list[Any] | None) -> pa.Array:
    """Return the items that `entries` name, directly or by their labels in `vocabulary`."""
    return add_model_labels(encoding, vocabulary, entries or []).resolve_entries(entries or [])


def _build_run(
    backend: Backend, search_fields: dict[str, Any], result: CachedResult, options: Any
) -> MiningRun:
    summary = build_run_summary(search_fields | {"kind": "sequences"}, result, options, backend)
    return MiningRun(result, options, summary | {"sequences": summary["itemsets"]})


def _encode_batch(vocabulary: Vocabulary, batch: pa.RecordBatch) -> Itemsets:
    groups = batch[vocabulary.group_col] if vocabulary.group_col else None
    patterns = pattern_tokens.encode_patterns(batch["sequence"], groups, vocabulary)
    return Itemsets(patterns, batch["support_count"].to_numpy().copy())


def _compute_repetition_ratio(dataset: TransactionDataset) -> float:
    """Return the mean number of times that a sequence has each of its distinct items."""
    entry_count = sum(length * count for length, count in dataset.length_histogram.items())
    distinct_count = sum(dataset.map_shards(lambda shard: int(shard["count"].to_numpy().sum())))
    return max(entry_count / max(distinct_count, 1), 1)


def _describe_unmatched_exclusions(result: CachedResult, options: SequenceOptions) -> list[str]:
    vocabulary = result.vocabulary
    return [
        f"exclude_items names {entry!r}, which is not a frequent item."
        for entry in (options.exclude_items or [])[:10]
        if (
            arrays.find_indices(resolve_items(result.encoding, vocabulary, [entry]), vocabulary.items) < 0
        ).all()
    ]


def _enforce_pattern_budget(search_result: SearchResult, options: SequenceOptions) -> None:
    """Raise `BudgetError` if the patterns are too many or too long, unless such groups are skipped."""
    pattern_counts, vocabulary = search_result.mined.itemset_counts, search_result.search.vocabulary
    exceeded_groups = np.flatnonzero(search_result.over_budget_mask)
    if options.skips_groups or not (len(exceeded_groups) or pattern_counts.sum() > options.max_itemsets):
        return
    group = int(exceeded_groups[0] if len(exceeded_groups) else pattern_counts.argmax())
    min_count = int(search_result.search.min_counts[group])
    context = f"At a count of {min_count:,} in {int(vocabulary.basket_counts[group]):,} sequences"
    if options.group_col:
        group_name = f"{options.group_col}={vocabulary.groups[group].as_py()!r}"
        context = f"{context} of the group {group_name}" if len(exceeded_groups) else "In all groups together"
    if length := search_result.output.exceeded_groups.get(group, 0):
        problem = f"a frequent pattern has {length:,} items, which is over the limit of the search"
    else:
        problem = f"there are more than max_itemsets={options.max_itemsets:,} sequential patterns"
    suggestions = [
        f"raise min_count above {min_count:,} (or min_support)",
        "set or lower max_length, max_events, max_gap or max_span",
        *(
            ["skip such groups, with min_group_baskets or on_group_budget='skip'"]
            if options.group_col
            else []
        ),
        *([] if length else ["or raise max_itemsets"]),
    ]
    raise BudgetError(f"{context}, {problem}. Suggestions: {'; '.join(suggestions)}.")
