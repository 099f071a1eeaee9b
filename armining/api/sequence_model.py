"""`SequenceModel`: the sequential patterns and rules of a run, and the operations on them."""

from collections.abc import Mapping
from typing import Any, NoReturn

from armining.api.model import Model
from armining.errors import OptionError
from armining.options.sequence_options import HistoryOptions
from armining.pipeline.mining import MiningRun
from armining.pipeline.sequence_mining import rescore_sequence_run
lazy from armining.options.recommendation_options import RecommendationOptions
lazy from armining.pipeline.sequence_recommendation import NextItemRequest
lazy from armining.spark.sessions import DataFrame


class SequenceModel(Model):
    """The result of `armining.mine_sequences`, or of `armining.load` for a saved one.

    Its tables are "sequences", "rules" and "groups". A rule's `antecedent` is a sequence, and its
    `consequent` an event. The methods of `Model` that only apply to itemsets raise `OptionError`.

    `recommend` takes histories, in any form that `armining.mine_sequences` accepts. A rule applies if the
    history contains its antecedent, and an event after the history can still satisfy `max_gap` and
    `max_span`. An item of the history may be recommended again.
    """

    _table_names = ("rules", "sequences", "groups")
    _input_options_type = HistoryOptions

    @property
    def sequences(self) -> DataFrame:
        """A Spark DataFrame of `sequence`, `support_count` and `support`. It may start a session."""
        return self._get_dataframe("sequences")

    def _reject_call(self, *_: Any, **__: Any) -> NoReturn:
        """Raise `OptionError`: this operation is defined only for itemsets."""
        raise OptionError(
            "This operation needs a model of itemsets, from `mine`. A sequence model has sequences, rules, "
            "with_rules, recommend, show, export and report."
        )

    evaluate = evaluate_to_arrow = save_evaluation = _reject_call
    backtest = backtest_to_arrow = to_recommender = support = _reject_call

    def __repr__(self) -> str:
        counts = "{sequences:,} patterns and {rules:,} rules from {baskets:,} sequences"
        return f"<armining.SequenceModel: {counts.format_map(self.summary)}>"

    def _rescore_run(self, changes: Mapping[str, Any]) -> MiningRun:
        return rescore_sequence_run(self._backend, self._run, changes)

    def _create_request(self, options: dict[str, Any]) -> NextItemRequest:
        ranking, history_options = self._split_options(RecommendationOptions, options)
        assert isinstance(history_options, HistoryOptions)
        return NextItemRequest(self._run, history_options, ranking)
