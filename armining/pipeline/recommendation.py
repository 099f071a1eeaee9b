"""Recommendation: rank the items that each basket of an input lacks."""

import logging
from typing import Any, NamedTuple

from armining.execution.tables import ResultTable
from armining.options.declarations import InputOptions
from armining.options.recommendation_options import RecommendationOptions
from armining.pipeline.backend import Backend
from armining.pipeline.mining import MiningRun
from armining.presentation.formatting import format_count
from armining.rules.application import open_model_input, validate_has_rules
from armining.rules.recommendation_index import RecommendationIndex, build_recommendation_index
from armining.transactions.dataset import validate_basket_count
lazy from armining.pipeline.derived_output import DerivedOutputWriter, get_explicit_options
lazy from armining.pipeline.run_summary import describe_snapshot
lazy from armining.readers.batch_reader import BatchReader
lazy from armining.rules.recommender import ComputedColumn, build_recommendation_column

log = logging.getLogger("armining")


def build_run_index(
    run: MiningRun, ranking: RecommendationOptions, exclude_items: list[Any] | None
) -> RecommendationIndex:
    """Index the rules of `run` for `ranking`, and log a warning if none can recommend an item."""
    validate_has_rules(run.options)
    index = build_recommendation_index(
        run.rule_set,
        ranking.by,
        exclude_items or (),
        uses_fallback=ranking.fallback is not None,
        include_categories=ranking.include_categories,
    )
    consequence = "only popular items are recommended" if index.uses_fallback else "nothing is recommended"
    has_categories = run.options.layout != "table" and (index.encoding.hierarchy or index.encoding.columns)
    if not run.summary["rules"]:
        baskets = format_count(run.summary["baskets"], "basket")
        log.warning("The model found no rule in its %s, so %s.", baskets, consequence)
    elif not index.rule_count and has_categories and not ranking.include_categories:
        log.warning(
            "No rule has one item as its consequent, so %s. To recommend categories and attributes, give "
            "include_categories=True.",
            consequence,
        )
    return index


class RecommendationRequest(NamedTuple):
    """The model and the arguments of one call of `recommend`."""

    run: MiningRun
    options: InputOptions
    ranking: RecommendationOptions

    def prepare_column(self, backend: Backend, data: Any) -> tuple[BatchReader, InputOptions, ComputedColumn]:
        """Open `data` and index the rules. Return the arguments of `Backend.append_column`."""
        run = self.run
        reader, options = open_model_input(
            backend.open_reader, data, self.options, run.options, run.result.encoding, needs_all_columns=False
        )
        index = build_run_index(run, self.ranking, options.exclude_items)
        return reader, options, build_recommendation_column(index, self.ranking.k)

    def compute_table(self, backend: Backend, data: Any) -> ResultTable:
        """Return a row for each basket in `data`, with the column of recommendations. It is lazy."""
        return backend.append_column(*self.prepare_column(backend, data)).table

    def save_recommendations(
        self, backend: Backend, data: Any, writer: DerivedOutputWriter
    ) -> dict[str, Any]:
        """Save the recommendations for `data` through `writer`, and return the manifest."""
        reader, options, column = self.prepare_column(backend, data)
        rows = backend.append_column(reader, options, column)
        min_baskets = self.options.min_baskets
        if writer.overwrites_result or min_baskets:
            basket_count = rows.count_baskets(min_baskets or 1)
            validate_basket_count(basket_count, min_baskets, overwrites_result=writer.overwrites_result)
        arguments = {"input": data, **dict(self.ranking), **get_explicit_options(self.options)}
        return writer.save_tables(
            backend, self.run, {"recommendations": rows.table}, describe_snapshot(reader.snapshot), arguments
        )
