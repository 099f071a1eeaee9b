"""Every feature through each interface and engine, on inputs that no tuning used, against the default run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from scripts.benchmarks.cases import Case, Run
from scripts.benchmarks.dataset_store import Dataset
from scripts.benchmarks.datasets import Census, Hierarchy, JoinedBaskets, Receipts
from scripts.benchmarks.quest import Quest
from scripts.benchmarks.runners.python_api import (
    EXPORT_FORMATS,
    compare_to_files,
    mine_sequences_to_files,
    mine_to_files,
    profile_input,
    run_model_operation,
)
from scripts.benchmarks.runs import create_command_run, create_local_run, create_spark_run


class _Interface(NamedTuple):
    name: str
    engine: str
    command_prefix: str | None  # None for the Python API
    sample_count: int


_INTERFACES = (
    _Interface("python", "spark", None, 3),
    _Interface("armining", "spark", "", 1),
    _Interface("spark-submit", "spark", "spark-submit ", 1),
    _Interface("python, local engine", "local", None, 5),
    _Interface("armining, local engine", "local", "", 1),
)
_BASELINE_NAME = "another seed"
_MIN_SUPPORT = 0.002
_MIN_VALUE_PER_BASKET = 0.1
_INPUT_VARIANTS: dict[str, dict[str, Any]] = {
    _BASELINE_NAME: {},
    "longer baskets": {"length": 25, "items": 5000, "patterns": 8000},
    "integer items": {"item_type": "integer"},
    "long strings": {"item_type": "long-string"},
    "many small files": {"files": 400},
    "one file": {"files": 1},
    "heavy skew": {"skew": 1.0, "items": 50_000},
}
_OPTION_VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"algorithm": name} for name in ("apriori", "eclat", "fpgrowth", "hmine")},
    **{name: {"algorithm": name, "itemsets": "maximal"} for name in ("maxminer", "pincer")},
    **{name: {"itemsets": name} for name in ("closed", "maximal")},
    "8 partitions": {"partitions": 8},
    "sampling": {"strategy": "sampling"},
    "where": {"where": "size(items) > 1"},
    "exclude_items": {"exclude_items": ["sku00437"]},
    "support_ratio": {"support_ratio": 0.1},
    "contains": {"contains": ["sku00437"]},
    "all measures": {"measures": ["all"]},
    "significance": {"significance": 0.05},
    "non_redundant": {"non_redundant": True},
    "top_k": {"top_k": 1000},
    "max_basket_size": {"max_basket_size": 12},
}
_RECEIPT_VARIANTS: dict[str, dict[str, Any]] = {
    "value_expr": {"value_expr": "sales"},
    "weight_col": {"weight_col": "weight"},
    "customer_col": {"customer_col": "customer"},
    "attribute_cols": {"attribute_cols": ["channel"]},
}
_HIERARCHY_VARIANTS: dict[str, dict[str, Any]] = {
    "hierarchy": {},
    "min_interest": {"min_interest": 1.1},
    "across_level": {"across_level": "department"},
    "hierarchy_levels": {"hierarchy_levels": ["category"]},
}
_RECEIPT_COMMANDS = {
    "sequences": (
        "sequences DATA --output OUTPUT",
        mine_sequences_to_files,
        {"sequence_col": "customer", "time_col": "day", "min_support": 0.05},
    ),
    "compare": (
        "compare DATA DATA --output OUTPUT",
        compare_to_files,
        {"baseline_where": "day < 180", "current_where": "day >= 180", "min_support": _MIN_SUPPORT},
    ),
}
_MODEL_OPERATIONS = (
    *("save", "load", "with_rules", "recommend", "copy recommendations", "save_recommendations"),
    *("evaluate", "backtest", "to_recommender", "show", "report"),
    *(f"export {name}" for name in EXPORT_FORMATS),
)
_MODEL_COMMANDS = {
    "rules": "rules MODEL --output OUTPUT --min-confidence 0.8",
    "recommend": "recommend MODEL DATA --output OUTPUT",
    "evaluate": "evaluate MODEL DATA --output OUTPUT",
    "backtest": "backtest MODEL DATA",
    "show": "show MODEL",
    "report": "report MODEL --output OUTPUT.html",
    **{f"export {name}": f"export MODEL --output OUTPUT.{name}" for name in EXPORT_FORMATS},
}


def generate_cases(scale: float) -> Iterator[Case]:
    shape = Quest(length=9, items=1500, patterns=2500, files=6, seed=2027)
    inputs = [replace(shape, baskets=max(10_000, round(100_000 * scale)) * factor) for factor in (1, 10)]
    for interface in _INTERFACES:
        small_runs, large_runs = (dict(_generate_runs(interface, data)) for data in inputs)
        is_spark_command = interface.engine == "spark" and interface.command_prefix is not None
        for name, subject in large_runs.items():
            yield Case(
                f"{interface.name}: {name}",
                subject,
                (large_runs[_BASELINE_NAME],),
                {"cost": 3, "growth": 12},
                small_runs[name],
                compares_answers=False,
                requires_thorough=is_spark_command
                and name not in (_BASELINE_NAME, "profile", *_MODEL_COMMANDS, *_RECEIPT_COMMANDS),
                sample_count=interface.sample_count,
            )


def _generate_runs(interface: _Interface, data: Quest) -> Iterator[tuple[str, Run]]:
    """Yield the name and the run of each feature that `interface` offers."""
    prefix, engine = interface.command_prefix, interface.engine
    create_python_run = create_spark_run if engine == "spark" else create_local_run

    def create_run(dataset: Dataset, **options: Any) -> Run:
        options = options if "min_value" in options else {"min_support": _MIN_SUPPORT} | options
        if prefix is None:
            return create_python_run(mine_to_files, dataset, **options)
        return create_command_run(f"{prefix}mine DATA --output OUTPUT", dataset, engine=engine, **options)

    yield from ((name, create_run(replace(data, **fields))) for name, fields in _INPUT_VARIANTS.items())
    yield from ((name, create_run(data, **options)) for name, options in _OPTION_VARIANTS.items())
    yield "long", create_run(replace(data, layout="long"), basket_col="basket", item_col="item")
    yield "csv", create_run(replace(data, layout="csv"), layout="baskets", header=False)
    yield "table", create_run(Census(data.baskets), layout="table", min_support=0.01)
    yield "groups", create_run(replace(data, groups=5), group_col="shop")
    yield "one field", create_run(JoinedBaskets(data), items_col="items", item_separator=",")
    for name, options in _HIERARCHY_VARIANTS.items():
        yield name, create_run(data, hierarchy=Hierarchy(data), min_support=0.05, **options)
    receipts = Receipts(data)
    for name, options in _RECEIPT_VARIANTS.items():
        yield name, create_run(receipts, items_col="items", **options)
    min_value = _MIN_VALUE_PER_BASKET * data.baskets
    yield "min_value", create_run(receipts, items_col="items", value_expr="sales", min_value=min_value)
    for name, (command_line, runner, options) in _RECEIPT_COMMANDS.items():
        if prefix is None:
            yield name, create_python_run(runner, receipts, items_col="items", **options)
        else:
            yield (
                name,
                create_command_run(
                    prefix + command_line, receipts, engine=engine, items_col="items", **options
                ),
            )
    if prefix is not None:
        yield "profile", create_command_run(f"{prefix}profile DATA", data, engine=engine)
        for name, command_line in _MODEL_COMMANDS.items():
            yield (
                name,
                create_command_run(prefix + command_line, data, engine=engine, min_support=_MIN_SUPPORT),
            )
        return
    if engine == "spark":
        yield "DataFrame", create_run(data, as_dataframe=True)
    yield "profile", create_python_run(profile_input, data)
    for name in _MODEL_OPERATIONS:
        if engine == "spark" or name != "copy recommendations":
            yield name, create_python_run(run_model_operation, data, operation=name, min_support=_MIN_SUPPORT)
