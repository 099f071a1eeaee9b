"""Runners of armining's Python API. `options` are those of `armining.mine`, including `engine`."""

import functools
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

import armining
from armining import limits
from scripts.benchmarks import answers, quest
from scripts.benchmarks.answers import Answer, DeferredAnswer
from scripts.benchmarks.workers import WARM_UP_RUN_COUNT, RunContext

EXPORT_FORMATS = ("csv", "xlsx", "pmml")


def warm_up_session(spark: Any, directory: Path) -> None:
    """Mine a small input repeatedly, so that no sample includes the start of the JVM or of its workers."""
    path = directory / "baskets"
    quest.write_baskets(quest.Quest(20_000), path)
    for index in range(WARM_UP_RUN_COUNT):
        data = spark.read.parquet(str(path)).where("size(items) > 0") if index == 1 else path
        with mock.patch.object(limits, "MAX_DRIVER_STAGE_BYTES", 0):  # or so small an input starts no job
            _mine_and_save(data, directory / "model", engine="spark", min_support=0.002)


def mine_to_files(
    context: RunContext, data: Path, as_dataframe: bool = False, **options: Any
) -> DeferredAnswer:
    """Measure `mine` and `save`. With `as_dataframe`, the input is a Spark DataFrame."""
    with context.measure_time():
        source = context.spark.read.parquet(str(data)) if as_dataframe else data
        _mine_and_save(source, context.output_path, **options)
    return lambda: answers.checksum_result(context.output_path)


def mine_to_memory(context: RunContext, data: Path, **options: Any) -> DeferredAnswer:
    """Measure `mine_itemset_table`."""
    with context.measure_time():
        itemsets = mine_itemset_table(data, **options)
    return lambda: checksum_itemset_table(itemsets)


def mine_sequences_to_files(context: RunContext, data: Path, **options: Any) -> None:
    with context.measure_time(), armining.mine_sequences(data, **options) as model:
        model.save(context.output_path)


def compare_to_files(context: RunContext, data: Path, **options: Any) -> None:
    """Measure `compare` and `save` on two segments of `data`, which `options` select."""
    with context.measure_time(), armining.compare(data, data, **options) as comparison:
        comparison.save(context.output_path)


def profile_input(context: RunContext, data: Path, **options: Any) -> None:
    with context.measure_time():
        armining.profile(data, **options)


def run_model_operation(context: RunContext, data: Path, operation: str, **options: Any) -> DeferredAnswer:
    """Measure `operation` on a model that is mined from `data` beforehand."""
    model, output, spark = get_cached_model(data, **options), str(context.output_path), context.spark
    scratch_directory = context.scratch_directory
    model_path = _save_model(model, scratch_directory) if operation == "load" else None
    recommendations_path = (
        _write_recommendations(model, data, scratch_directory)
        if operation == "copy recommendations"
        else None
    )
    operations = {
        "save": lambda: model.save(output),
        "with_rules": lambda: model.with_rules(min_confidence=0.8).save(output),
        "save_recommendations": lambda: model.save_recommendations(data, output),
        "backtest": lambda: model.backtest_to_arrow(data),
        "to_recommender": model.to_recommender,
        "show": model.show,
        "report": lambda: model.report(f"{output}.html"),
        **{f"export {name}": functools.partial(model.export, f"{output}.{name}") for name in EXPORT_FORMATS},
    }
    if options["engine"] == "spark":
        operations |= {
            "load": lambda: (
                armining.load(model_path, engine="spark").rules.write.format("noop").mode("append").save()
            ),
            "recommend": lambda: model.recommend(spark.read.parquet(str(data))).write.parquet(output),
            "copy recommendations": lambda: spark.read.parquet(recommendations_path).write.parquet(output),
            "evaluate": lambda: model.evaluate(data).write.parquet(output),
        }
    else:
        operations |= {
            "load": lambda: armining.load(model_path, engine="local").to_arrow(),
            "recommend": lambda: pq.write_table(model.recommend_to_arrow(data), output),
            "evaluate": lambda: pq.write_table(model.evaluate_to_arrow(data), output),
        }
    with context.measure_time():
        operations[operation]()
    output_bytes = sum(path.stat().st_size for path in context.output_path.parent.rglob("*"))
    return lambda: {"rules": model.summary["rules"], "bytes": output_bytes}


def mine_itemset_table(data: Path, **options: Any) -> pa.Table:
    """Return the frequent itemsets of `data` in memory, without generating rules."""
    model = armining.mine(data, rules=False, **options)
    itemsets = model.to_arrow("itemsets")
    model.unpersist()
    return itemsets


def checksum_itemset_table(itemsets: pa.Table) -> Answer:
    columns = (itemsets[name].combine_chunks() for name in ("items", "support_count"))
    return answers.checksum_columns("itemsets", *columns)


@functools.cache
def get_cached_model(data: Path, **options: Any) -> Any:
    """Return the model of `data`, which is mined once per worker."""
    return armining.mine(data, **options)


def _mine_and_save(data: Any, output_path: Path, **options: Any) -> None:
    model = armining.mine(data, **options)
    model.save(output_path, overwrite=True)
    model.unpersist()


@functools.cache
def _save_model(model: Any, scratch_directory: Path) -> Path:
    path = scratch_directory / f"model-{id(model)}"
    model.save(path)
    return path


@functools.cache
def _write_recommendations(model: Any, data: Path, scratch_directory: Path) -> str:
    path = str(scratch_directory / f"recommendations-{id(model)}")
    model.recommend(data).write.parquet(path)
    return path
