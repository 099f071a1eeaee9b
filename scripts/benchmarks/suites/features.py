"""The speed-up or cost of each feature on the Spark engine, against a run without it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import armining
from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.cases import Case, Metric, Run
from scripts.benchmarks.datasets import ExtendedBaskets, Hierarchy, SortedBaskets
from scripts.benchmarks.runners.peers import run_mllib_transform
from scripts.benchmarks.runners.python_api import (
    get_cached_model,
    mine_to_files,
    profile_input,
    run_model_operation,
)
from scripts.benchmarks.runs import add_arguments, create_local_run, create_mllib_runs, create_spark_run
from scripts.benchmarks.workers import RunContext
from scripts.benchmarks.workloads import CHESS, CONNECT, MUSHROOM, ONLINE_RETAIL, RETAIL, T10, scale_quest


def generate_cases(scale: float) -> Iterator[Case]:
    baseline = create_spark_run(mine_to_files, T10, min_count=5, max_consequent=1)
    yield _compare_options("contains", baseline, "speed-up", 3, contains=["114"])
    yield _compare_options("support_ratio", baseline, "speed-up", 3, support_ratio=0.1)
    baseline = create_spark_run(mine_to_files, MUSHROOM, min_count=813, max_consequent=1)
    yield _compare_options("all measures", baseline, "cost", 3, measures=["all"])
    yield _compare_options("non_redundant", baseline, "cost", 2, non_redundant=True)
    subject, baseline = (
        create_spark_run(runner, RETAIL, top_k=1000) for runner in (mine_to_files, mine_at_top_k_count)
    )
    yield _compare_runs("top_k", subject, baseline, "cost", 3)

    generated, options = scale_quest(1e6, scale), {"min_support": 0.01, "max_consequent": 1}
    subject = create_spark_run(mine_to_files, generated, hierarchy=Hierarchy(generated), **options)
    baseline = create_spark_run(mine_to_files, ExtendedBaskets(generated), **options)
    yield _compare_runs("hierarchy", subject, baseline, "speed-up", 1)
    grouped_data = replace(generated, groups=generated.baskets // 1000)
    subject, baseline = (
        create_spark_run(runner, grouped_data, group_col="shop", **options)
        for runner in (mine_to_files, mine_equal_itemset_count)
    )
    yield _compare_runs("1,000 groups", subject, baseline, "cost", 3)
    mixed = scale_quest(20e6, scale)
    for engine, create_run in [("Spark", create_spark_run), ("local", create_local_run)]:
        for order, baskets in [
            ("mixed", mixed),
            ("sorted", SortedBaskets(mixed)),
        ]:  # SON shuffles sorted ones
            baseline = create_run(mine_to_files, baskets, min_support=0.01)
            subject = add_arguments(baseline, strategy="sampling")
            yield Case(f"sampling of {order} baskets, {engine} engine", subject, (baseline,), {"speed-up": 1})

    for data in (RETAIL, T10, ONLINE_RETAIL, CONNECT, generated):
        name = f"profile of {'1M baskets' if data is generated else data.name}"
        subject, baseline = (
            create_spark_run(runner, data) for runner in (profile_input, mine_at_suggested_support)
        )
        yield _compare_runs(name, subject, baseline, "cost", 2)
    subject = create_spark_run(
        run_model_operation, CHESS, operation="report", min_count=1918, max_consequent=1
    )
    yield Case("report on over a million rules", subject, goals={"seconds": 10, "megabytes": 10})
    subject = create_spark_run(
        run_model_operation, RETAIL, operation="recommend", min_count=18, max_consequent=1
    )
    baseline = replace(create_mllib_runs(run_mllib_transform, RETAIL, 18)[0], timeout_seconds=60)
    yield Case("recommend", subject, (baseline,), {"speed-up": 20})


def mine_at_suggested_support(context: RunContext, data: Path, engine: str) -> DeferredAnswer:
    """Measure a run at the minimum support that `profile` suggests."""
    min_support = armining.profile(data, engine=engine)["suggested_min_support"]
    return mine_to_files(context, data, engine=engine, min_support=min_support)


def mine_at_top_k_count(context: RunContext, data: Path, engine: str, top_k: int) -> DeferredAnswer:
    """Measure a run at the lowest support count among the `top_k` rules."""
    counts = get_cached_model(data, engine=engine, top_k=top_k).to_arrow()["support_count"].to_numpy()
    return mine_to_files(context, data, engine=engine, min_count=int(counts.min()))


def mine_equal_itemset_count(
    context: RunContext, data: Path, engine: str, group_col: str, min_support: float, **options: Any
) -> DeferredAnswer:
    """Measure an ungrouped run at the count that gives as many itemsets as all groups together."""
    search_options = {"engine": engine, "rules": False}
    grouped_model = get_cached_model(data, group_col=group_col, min_support=min_support, **search_options)
    target_count = grouped_model.summary["itemsets"]
    while (model := get_cached_model(data, min_support=min_support, **search_options)).summary[
        "itemsets"
    ] < target_count:
        min_support /= 2
    min_count = int(np.sort(model.to_arrow("itemsets")["support_count"].to_numpy())[-target_count])
    return mine_to_files(context, data, engine=engine, min_count=min_count, **options)


def _compare_runs(name: str, subject: Run, baseline: Run, metric: Metric, bound: float) -> Case:
    return Case(name, subject, (baseline,), {metric: bound}, compares_answers=False)


def _compare_options(name: str, baseline: Run, metric: Metric, bound: float, **options: Any) -> Case:
    return _compare_runs(name, add_arguments(baseline, **options), baseline, metric, bound)
