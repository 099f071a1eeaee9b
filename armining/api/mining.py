"""`armining.mine`."""

import inspect
from collections.abc import Callable, Sized
from typing import Any, Concatenate, Protocol, cast

from armining.api.engine_selection import EngineSelector, is_path, is_spark_dataframe
from armining.api.model import Model
from armining.execution.recovery import restart_on_data_loss
from armining.execution.resources import open_scope
from armining.options.declarations import Options, parse_options
from armining.pipeline.backend import Backend
from armining.pipeline.mining import mine_input
from armining.pipeline.precompilation import start_rule_kernel_compilation
from armining.rules.result_tables import validate_group_col


class _KeywordDecorator[**P](Protocol):
    def __call__[M](self, function: Callable[..., M], /) -> Callable[Concatenate[Any, P], M]: ...


def declare_keywords[**P](declaration: Callable[P, Options]) -> _KeywordDecorator[P]:
    """Expose the options of `declaration` as keywords: typed for editors, with only defaults for `help`."""
    options_type = cast(type[Options], declaration)

    def set_signature(function: Any) -> Any:
        data = inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in options_type.model_fields.items()
            if options_type.accepts_option(name)
        ]
        function.__signature__ = inspect.Signature([data, *keywords])
        return function

    return set_signature


@declare_keywords(Options)
def mine(data: Any, **options: Any) -> Model:
    """Find the frequent itemsets of `data` and their association rules, exactly.

    Args:
        data: A path or glob; a pandas, Polars, Arrow or DuckDB table; a list of baskets; a Spark
            DataFrame; or `"table:db.name"`.
        min_support: The minimum fraction of baskets that contain an itemset. The default is 0.01.
        min_count: The minimum number of baskets that contain an itemset.
        min_confidence: The minimum confidence of a rule.
        basket_col, item_col: The basket key and the item, for input with one row per item.
        items_col: The column of baskets, for input with one row per basket.
        engine: "local", "spark", or "auto", which uses Spark only for Spark's inputs.
        **options: See docs/options.md, or `armining mine --help`.

    Returns:
        A `Model`. Mining is complete when this function returns.

    Raises:
        OptionError: An option is invalid.
        InputError: `data` is missing, corrupt or ambiguous.
        BudgetError: The result exceeds `max_itemsets` or `max_rules`.

    >>> model = mine([["milk", "bread"], ["milk", "bread"], ["milk"]], min_count=2, min_confidence=0.9)
    >>> model.to_arrow().select(["antecedent", "consequent", "confidence"]).to_pylist()
    [{'antecedent': ['bread'], 'consequent': ['milk'], 'confidence': 1.0}]
    """
    return mine_with_options(data, parse_options(Options, options), EngineSelector())


def mine_with_options(
    data: Any, options: Options, selector: EngineSelector, overwrites_result: bool = False
) -> Model:
    """Run `mine` with validated `options`, on the engine that `selector` selects.

    `overwrites_result` states that the model will replace a saved result, so that empty input is an error.
    """
    validate_group_col(options.group_col, options.measures)

    def create_model(backend: Backend, data: Any) -> Model:
        if options.rules and backend.engine.name == "local" and backend.engine.core_count > 1:
            start_rule_kernel_compilation()
        with open_scope() as scope:
            run = mine_input(backend, data, options, overwrites_result)
            return Model(run, backend, selector.bind_backend(backend, options.engine), [scope])

    return run_with_restarts([data], lambda: selector.run_operation(options, data, create_model))


def run_with_restarts[R](inputs: list[Any], operation: Callable[[], R]) -> R:
    """Return `operation()`. If it loses cached data, repeat it, provided that `inputs` can be read again."""
    is_rereadable = all(
        is_path(data) or isinstance(data, Sized) or is_spark_dataframe(data) for data in inputs
    )
    return restart_on_data_loss(operation) if is_rereadable else operation()
