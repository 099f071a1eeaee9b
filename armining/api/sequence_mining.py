"""`armining.mine_sequences`."""

from typing import Any

from armining.api.engine_selection import EngineSelector
from armining.api.mining import declare_keywords, run_with_restarts
from armining.api.sequence_model import SequenceModel
from armining.execution.resources import open_scope
from armining.options.declarations import parse_options
from armining.options.sequence_options import SequenceOptions
from armining.pipeline.backend import Backend
from armining.pipeline.sequence_mining import mine_sequence_input
from armining.rules.result_tables import validate_group_col


@declare_keywords(SequenceOptions)
def mine_sequences(data: Any, **options: Any) -> SequenceModel:
    """Find the frequent sequential patterns of `data` and their rules, exactly.

    Args:
        data: Any input that `armining.mine` accepts, or a list of sequences, each a list of events.
        sequence_col, time_col, item_col: The key, the time and the item, for input with one row per item.
        items_col: The column of arrays of events, for input with one row per sequence.
        min_support, min_count: The minimum fraction, or number, of sequences that contain a pattern.
        min_gap, max_gap: Inclusive bounds on the time between consecutive matched events, such as "14d".
        max_span: An inclusive bound on the time from the first matched event to the last.
        max_length, max_events: The maximum number of items, and of events, in a pattern.
        **options: See docs/sequences.md, or `armining sequences --help`.

    Raises:
        OptionError: An option is invalid, or does not apply to sequences.
        InputError: `data` is missing, corrupt or ambiguous.
        BudgetError: The result exceeds `max_itemsets` or `max_rules`.

    >>> model = mine_sequences([[["phone"], ["case"]], [["phone", "sim"], ["case"]]], min_count=2)
    >>> model.to_arrow().select(["antecedent", "consequent", "confidence"]).to_pylist()
    [{'antecedent': [['phone']], 'consequent': ['case'], 'confidence': 1.0}]
    """
    return mine_sequences_with_options(data, parse_options(SequenceOptions, options), EngineSelector())


def mine_sequences_with_options(
    data: Any, options: SequenceOptions, selector: EngineSelector, overwrites_result: bool = False
) -> SequenceModel:
    """Run `mine_sequences` with validated `options`. The other arguments are as for `mine_with_options`."""
    validate_group_col(options.group_col, None)

    def create_model(backend: Backend, data: Any) -> SequenceModel:
        with open_scope() as scope:
            run = mine_sequence_input(backend, data, options, overwrites_result)
            return SequenceModel(run, backend, selector.bind_backend(backend, options.engine), [scope])

    return run_with_restarts([data], lambda: selector.run_operation(options, data, create_model))
