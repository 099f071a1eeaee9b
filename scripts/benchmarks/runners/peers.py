"""Runners of other miners. Each gets its input in the fastest form that it accepts."""

import functools
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
lazy import fim
lazy from mlxtend.frequent_patterns import fpgrowth
lazy from pyspark.ml.fpm import FPGrowth

from scripts.benchmarks import answers
from scripts.benchmarks.answers import Answer, DeferredAnswer
from scripts.benchmarks.programs.sparse_matrix import read_sparse_matrix
from scripts.benchmarks.workers import WARM_UP_RUN_COUNT, RunContext
lazy from scripts.benchmarks.programs import rusket_itemsets

# Each runner resolves its lazy import before the timed block.

_PYFIM_TARGETS = {"all": "s", "closed": "c", "maximal": "m"}


def warm_up_mllib(spark: Any, directory: Path) -> None:
    """Mine a small input repeatedly, so that no sample includes the start of the JVM."""
    baskets = np.random.default_rng(0).random((2000, 12)).argsort()[:, :6].astype(str)
    pq.write_table(pa.table({"items": baskets.tolist()}), directory / "baskets")
    for index in range(WARM_UP_RUN_COUNT):
        _write_mllib_model(_fit_mllib_model(spark, directory / "baskets", 50, 2), directory / str(index))


def run_mllib(context: RunContext, data: Path, min_count: int, partitions: int) -> DeferredAnswer:
    """Measure FPGrowth from Parquet to written itemsets and rules."""
    with context.measure_time():
        _write_mllib_model(_fit_mllib_model(context.spark, data, min_count, partitions), context.output_path)
    return lambda: answers.checksum_result(context.output_path, "freq")


def run_mllib_transform(context: RunContext, data: Path, min_count: int, partitions: int) -> DeferredAnswer:
    """Measure `transform` of a fitted model, from Parquet to Parquet."""
    model = _fit_mllib_model(context.spark, data, min_count, partitions)
    rule_count = model.associationRules.cache().count()
    with context.measure_time():
        baskets = context.spark.read.parquet(str(data)).repartition(partitions)
        model.transform(baskets).write.parquet(str(context.output_path))
    context.spark.catalog.clearCache()
    return lambda: {"rules": rule_count}


def run_rusket(context: RunContext, data: Path, min_count: int, algorithm: str) -> DeferredAnswer:
    """Measure rusket from Parquet to itemsets in memory."""
    mine_itemsets = rusket_itemsets.mine_itemsets
    with context.measure_time():
        result, basket_count = mine_itemsets(data, min_count, algorithm)
    return lambda: _checksum_supports(pa.array(result.itemsets), result.support, basket_count)


def run_mlxtend(context: RunContext, data: Path, min_count: int) -> DeferredAnswer:
    """Measure mlxtend from Parquet to itemsets in memory."""
    mine_itemsets = fpgrowth
    with context.measure_time():
        item_names, matrix = read_sparse_matrix(data)
        basket_count = matrix.shape[0]
        one_hot = pd.DataFrame(matrix.toarray(), columns=item_names.to_pylist())
        result = mine_itemsets(one_hot, (min_count - 0.5) / basket_count, use_colnames=True)
    return lambda: _checksum_supports(pa.array(map(list, result.itemsets)), result.support, basket_count)


def run_pyfim(
    context: RunContext, data: Path, min_count: int, algorithm: str, itemset_type: str = "all"
) -> DeferredAnswer:
    """Measure PyFIM from Parquet to itemsets in memory."""
    mine_itemsets = getattr(fim, algorithm)
    with context.measure_time():
        item_names, baskets = _read_basket_lists(data)
        result = mine_itemsets(baskets, _PYFIM_TARGETS[itemset_type], supp=-min_count)
    return lambda: _checksum_pyfim_result(item_names, result)


def run_pyfim_kernel(
    context: RunContext, data: Path, min_count: int, algorithm: str, itemset_type: str = "all"
) -> DeferredAnswer:
    """Measure PyFIM on lists in memory. It only counts the itemsets, and builds no object for them."""
    item_names, mine_itemsets = _bind_pyfim_arguments(data, min_count, algorithm, itemset_type)
    with context.measure_time():
        mine_itemsets(report="#")
    return lambda: _checksum_pyfim_result(item_names, mine_itemsets())


def run_pyfim_counting(context: RunContext, data: Path, min_count: int, algorithm: str) -> DeferredAnswer:
    """Like `run_pyfim_kernel`, for a result that fits no memory. The answer is the number of itemsets."""
    _, mine_itemsets = _bind_pyfim_arguments(data, min_count, algorithm, "all")
    with context.measure_time():
        spectrum = mine_itemsets(report="#")
    return lambda: {"itemsets": round(sum(spectrum.values()))}


def run_pyfim_materializing(
    context: RunContext, data: Path, min_count: int, algorithm: str
) -> DeferredAnswer:
    """Measure PyFIM from lists in memory to a list of itemsets."""
    item_names, mine_itemsets = _bind_pyfim_arguments(data, min_count, algorithm, "all")
    with context.measure_time():
        result = mine_itemsets()
    return lambda: _checksum_pyfim_result(item_names, result)


def _bind_pyfim_arguments(
    data: Path, min_count: int, algorithm: str, itemset_type: str
) -> tuple[pa.Array, functools.partial[Any]]:
    """Return the item names of `data`, and PyFIM's `algorithm` with all of its arguments except `report`."""
    item_names, baskets = _get_cached_basket_lists(data)
    return item_names, functools.partial(
        getattr(fim, algorithm), baskets, _PYFIM_TARGETS[itemset_type], supp=-min_count
    )


def _fit_mllib_model(spark: Any, data: Path, min_count: int, partition_count: int) -> Any:
    min_support = (min_count - 0.5) / ds.dataset(data).count_rows()
    estimator = FPGrowth(minSupport=min_support, minConfidence=0.5, numPartitions=partition_count)
    model = estimator.fit(spark.read.parquet(str(data)))
    model.freqItemsets.cache()  # otherwise rule generation mines them twice more
    return model


def _write_mllib_model(model: Any, output_directory: Path) -> None:
    model.freqItemsets.write.parquet(str(output_directory / "itemsets"))
    model.associationRules.write.parquet(str(output_directory / "rules"))
    model.freqItemsets.unpersist()


def _read_basket_lists(data: Path) -> tuple[pa.Array, list[list[int]]]:
    """Return the item names, and lists that share one integer object per item.

    An empty basket is appended, because PyFIM omits an item that occurs in every basket.
    """
    item_names, matrix = read_sparse_matrix(data)
    items = np.arange(len(item_names)).astype(object)[matrix.indices].tolist()
    return item_names, [*(items[start:stop] for start, stop in pairwise(matrix.indptr.tolist())), []]


_get_cached_basket_lists = functools.lru_cache(1)(_read_basket_lists)


def _checksum_pyfim_result(item_names: pa.Array, result: list[tuple[tuple[int, ...], int]]) -> Answer:
    codes = pa.array([itemset for itemset, _ in result], pa.list_(pa.int32()))
    items = pa.DictionaryArray.from_arrays(codes.values, item_names)
    support_counts = np.array([count for _, count in result])
    return answers.checksum_columns(
        "itemsets", pa.ListArray.from_arrays(codes.offsets, items), support_counts
    )


def _checksum_supports(itemsets: pa.Array, supports: pd.Series, basket_count: int) -> Answer:
    return answers.checksum_columns("itemsets", itemsets, np.rint(supports.to_numpy(float) * basket_count))
