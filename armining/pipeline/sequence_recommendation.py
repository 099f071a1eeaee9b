"""Next-item recommendation: rank the items that may follow each history of an input."""

import logging
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, cast

import pyarrow as pa

from armining.errors import OptionError
from armining.execution.tables import ComputedTable
from armining.options.declarations import parse_options
from armining.options.recommendation_options import RecommendationOptions
from armining.options.sequence_options import HistoryOptions, SequenceOptions
from armining.pipeline.backend import Backend
from armining.pipeline.derived_output import DerivedOutputWriter, get_explicit_options
from armining.pipeline.mining import MiningRun
from armining.pipeline.sequence_mining import resolve_items
from armining.readers.batch_reader import BatchReader
from armining.readers.value_patterns import SAMPLE_ROW_COUNT
from armining.rules.application import INHERITED_FILE_OPTIONS, validate_applicable
from armining.rules.recommender import RECOMMENDATIONS_COLUMN, select_copied_columns
from armining.rules.sequence_recommendation import build_sequence_rule_index
from armining.sequences.sequence_input import SequenceInput, open_sequence_reader, open_sequences
from armining.sequences.sequence_patterns import SequencePatterns
from armining.transactions.dataset import validate_basket_count
lazy from armining.sequences.time_parsing import can_parse_times

log = logging.getLogger("armining")


class NextItemRequest(NamedTuple):
    """The model and the arguments of one call of `SequenceModel.recommend`."""

    run: MiningRun
    options: HistoryOptions
    ranking: RecommendationOptions

    def compute_table(self, backend: Backend, data: Any) -> ComputedTable:
        """Return a row for each history in `data`, with the column of recommendations. It is lazy."""
        return self._append_recommendations(self._open_histories(backend, data))

    def save_recommendations(
        self, backend: Backend, data: Any, writer: DerivedOutputWriter
    ) -> dict[str, Any]:
        """Save the recommendations for `data` through `writer`, and return the manifest."""
        histories, min_baskets = self._open_histories(backend, data), self.options.min_baskets
        if writer.overwrites_result or min_baskets:
            counts = histories.batches.map_records(lambda batch: len(batch.columns)).collect_records()
            validate_basket_count(sum(counts), min_baskets, overwrites_result=writer.overwrites_result)
        arguments = {"input": data, **dict(self.ranking), **get_explicit_options(self.options)}
        tables = {"recommendations": self._append_recommendations(histories)}
        return writer.save_tables(backend, self.run, tables, {}, arguments)

    def _open_histories(self, backend: Backend, data: Any) -> SequenceInput:
        """Open `data` with the options of the request, completed by those of the model that fit `data`."""
        model_options = cast(SequenceOptions, self.run.options)
        validate_applicable(self.options, model_options)
        if self.ranking.fallback is not None:
            raise OptionError(f"fallback={self.ranking.fallback!r} does not apply to sequences: omit it.")
        explicit = {
            name: value for name, value in get_explicit_options(self.options).items() if value is not None
        }
        names = ["group_col", "sequence_col", "time_col"]
        names += INHERITED_FILE_OPTIONS if isinstance(data, str | PathLike) else ()
        names += [] if explicit.keys() & {"item_col", "items_col"} else ["item_col", "items_col"]
        inherited = {name: value for name in names if (value := getattr(model_options, name)) is not None}
        reader = open_sequence_reader(
            backend.open_reader, data, parse_options(HistoryOptions, inherited | explicit)
        )
        inherited = _select_applicable_options(inherited, explicit, reader, model_options.time_format)
        options = parse_options(HistoryOptions, inherited | explicit)
        return open_sequences(backend.engine, reader, options, keeps_rows=True)

    def _append_recommendations(self, histories: SequenceInput) -> ComputedTable:
        run, rule_set = self.run, self.run.rule_set
        select_copied_columns(histories.schema.names, False, RECOMMENDATIONS_COLUMN)
        pattern_type = SequencePatterns.from_options(
            cast(SequenceOptions, run.options), histories.time_axis, rule_set.vocabulary
        )
        excluded_items = resolve_items(rule_set.encoding, rule_set.vocabulary, self.options.exclude_items)
        index = build_sequence_rule_index(rule_set, pattern_type, self.ranking.by, excluded_items)
        if not rule_set.rule_count:
            log.warning("The model has no rule, so nothing is recommended. Mine with a lower min_confidence.")
        schema = histories.schema.append(
            pa.field(RECOMMENDATIONS_COLUMN, pa.list_(index.recommendations.type))
        )
        batches = histories.batches.map_partitions(partial(index.append_recommendations, self.ranking.k))
        return ComputedTable(batches, schema)


def _select_applicable_options(
    inherited: dict[str, Any], explicit: dict[str, Any], reader: BatchReader, time_format: str | None
) -> dict[str, Any]:
    """Return `inherited` without the columns of a layout that `reader` lacks, and with a fitting format."""
    fields = {field.name.casefold(): field for field in reader.schema}
    time_field = fields.get(str((inherited | explicit).get("time_col", "")).casefold())
    has_arrays = any(pa.types.is_list(field.type) for field in reader.schema)
    dropped_names = ["sequence_col", "time_col", "item_col"] if time_field is None and has_arrays else []
    dropped_names += [] if str(inherited.get("items_col")).casefold() in fields else ["items_col"]
    applicable = {name: value for name, value in inherited.items() if name not in dropped_names}
    if time_format is None or time_field is None or pa.types.is_temporal(time_field.type):
        return applicable
    is_match = can_parse_times(reader.read_head(SAMPLE_ROW_COUNT)[time_field.name], time_format)
    return applicable | {"time_format": time_format} if is_match else applicable
