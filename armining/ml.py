"""`FPGrowth`, `FPGrowthModel` and `PrefixSpan`, drop-in replacements for those of `pyspark.ml.fpm`."""

# ruff: noqa: N802, N803  The names are MLlib's.

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import keyword_only
from pyspark.ml import Estimator, Model
from pyspark.ml.fpm import _FPGrowthParams
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, StructField

from armining.errors import BudgetError, InputError, OptionError
from armining.execution.tables import ComputedTable
from armining.itemsets.mined_itemsets import MinedItemsets, cache_itemset_tables
from armining.itemsets.search_spec import aggregate_group_statistics
from armining.kernels.structures.sets import Itemsets
from armining.options.declarations import InputOptions, Options, parse_options
from armining.pipeline.mining import run_mining_pipeline
from armining.readers.column_names import find_column, quote_identifier
from armining.readers.sources import open_source
from armining.rules.application import RuleSet
from armining.rules.mllib_rows import build_itemset_batch, build_rule_batch
from armining.rules.recommendation_index import build_recommendation_index
from armining.spark import hadoop_paths
from armining.spark.dataframe_reader import translate_open_errors
from armining.spark.dataframe_rows import open_dataframe_rows
from armining.spark.engine import SparkEngine, to_arrow_data_type
from armining.spark.prefixspan import PrefixSpan
from armining.spark.readers import open_spark_reader
from armining.spark.recommendations import append_udf_column
from armining.spark.recoverable_itemsets import RecoverableItemsets
from armining.spark.tables import DataFrameTable, to_dataframe
from armining.storage.paths import escape_glob
from armining.transactions.encoded_reading import read_encoded_dataset
from armining.transactions.side_tables import SideTables
from armining.transactions.vocabulary import Vocabulary

__all__ = ["FPGrowth", "FPGrowthModel", "PrefixSpan"]  # all of pyspark.ml.fpm


class _SharedParams(_FPGrowthParams):
    """The parameters that have setters on both the estimator and the model."""

    def setItemsCol(self, value: str) -> Self:
        return self._set(itemsCol=value)

    def setMinConfidence(self, value: float) -> Self:
        return self._set(minConfidence=value)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def _get_fraction(self, name: str) -> float:
        value: float = self.getOrDefault(name)
        if not 0 <= value <= 1:
            raise OptionError(f"{name}={value!r}: give a fraction from 0 to 1.")
        return value

    def _get_items_field(self, dataset: DataFrame) -> StructField:
        field = dataset.schema[find_column(self.getItemsCol(), dataset.columns, "itemsCol")]
        if not isinstance(field.dataType, ArrayType):
            raise InputError(
                f"itemsCol={field.name!r} is {field.dataType.simpleString()}: give an array column."
            )
        return field


class FPGrowthModel(Model, _SharedParams, MLWritable, MLReadable["FPGrowthModel"]):
    """Frequent itemsets, and their rules at the model's current `minConfidence`."""

    def __init__(self, itemsets: RecoverableItemsets, items_type: pa.DataType) -> None:
        super().__init__()
        self._itemsets, self._items_type, self._basket_count = itemsets, items_type, itemsets.basket_count

    @property
    def freqItemsets(self) -> DataFrame:
        """`items` and `freq`."""
        schema = pa.schema([pa.field("items", self._items_type, False), pa.field("freq", pa.int64(), False)])
        mined = self._itemsets.get_itemsets()
        batches = mined.itemsets.select_types(Itemsets).map_records(
            partial(build_itemset_batch, mined.vocabulary)
        )
        return to_dataframe(ComputedTable(batches, schema))

    @property
    def associationRules(self) -> DataFrame:
        """`antecedent`, `consequent`, `confidence`, `lift` and `support`."""
        data_types = [self._items_type, self._items_type, pa.float64(), pa.float64(), pa.float64()]
        names = ["antecedent", "consequent", "confidence", "lift", "support"]
        schema = pa.schema(
            pa.field(name, data_type, name == "lift")
            for name, data_type in zip(names, data_types, strict=True)
        )
        batches = (
            self._get_rule_set()
            .rules.read_batches()
            .map_records(partial(build_rule_batch, self._basket_count))
        )
        return to_dataframe(ComputedTable(batches, schema))

    def write(self) -> DefaultParamsWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> MLReader[FPGrowthModel]:
        return _ModelReader()

    def __repr__(self) -> str:
        return f"FPGrowthModel: uid={self.uid}, numTrainingRecords={self._basket_count}"

    def _transform(self, dataset: DataFrame) -> DataFrame:
        items, rule_set = self._get_items_field(dataset), self._get_rule_set()
        spark, options = dataset.sparkSession, InputOptions(items_col=items.name)
        rows = open_dataframe_rows(open_spark_reader(spark, dataset, options), options)
        prediction = StructField(self.getPredictionCol(), items.dataType)
        return append_udf_column(
            SparkEngine(spark),
            rows,
            prediction,
            build_recommendation_index(rule_set, "confidence").rank_items,
        )

    def _get_rule_set(self) -> RuleSet:
        with _translate_budget_errors():
            return self._itemsets.get_rule_set(self._get_fraction("minConfidence"))


class FPGrowth(Estimator[FPGrowthModel], _SharedParams, MLWritable, MLReadable["FPGrowth"]):
    """Mine the frequent itemsets of an array column.

    Args:
        minSupport: The minimum fraction of baskets that contain an itemset.
        minConfidence: The minimum confidence of a rule.
        itemsCol: The array column of baskets.
        predictionCol: The column that `transform` adds.
        numPartitions: Accepted and saved for compatibility. The planner chooses the partitions.
        workDir: A shared directory for cached data, which otherwise is on the executors.

    >>> baskets = spark.createDataFrame([([1, 2],), ([1],)], ["items"])  # doctest: +SKIP
    >>> FPGrowth(minSupport=0.5).fit(baskets).freqItemsets.count()  # doctest: +SKIP
    3
    """

    _input_kwargs: dict[str, Any]
    workDir: Param[str] = Param(  # noqa: N815
        Params._dummy(), "workDir", "a shared directory for cached data", TypeConverters.toString
    )

    @keyword_only
    def __init__(
        self,
        *,
        minSupport: float = 0.3,
        minConfidence: float = 0.8,
        itemsCol: str = "items",
        predictionCol: str = "prediction",
        numPartitions: int | None = None,
        workDir: str | None = None,
    ) -> None:
        super().__init__()
        self._set(**self._input_kwargs)

    @keyword_only
    def setParams(
        self,
        *,
        minSupport: float = 0.3,
        minConfidence: float = 0.8,
        itemsCol: str = "items",
        predictionCol: str = "prediction",
        numPartitions: int | None = None,
        workDir: str | None = None,
    ) -> Self:
        return self._set(**self._input_kwargs)

    def setMinSupport(self, value: float) -> Self:
        return self._set(minSupport=value)

    def setWorkDir(self, value: str) -> Self:
        return self._set(workDir=value)

    def setNumPartitions(self, value: int) -> Self:
        return self._set(numPartitions=value)

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[FPGrowth]:
        return _EstimatorReader()

    def _fit(self, dataset: DataFrame) -> FPGrowthModel:
        items, support = self._get_items_field(dataset), self._get_fraction("minSupport")
        self._get_fraction("minConfidence")
        option_values = {
            "items_col": items.name,
            "min_support": support or None,
            "min_count": 1,
            "rules": False,
        }
        options = parse_options(Options, option_values)
        work_dir = self.getOrDefault(self.workDir) if self.isDefined(self.workDir) else None
        baskets = dataset.select(quote_identifier(items.name))
        itemsets = RecoverableItemsets(partial(_mine_itemsets, baskets, options, work_dir), bool(work_dir))
        return self._copyValues(
            FPGrowthModel(itemsets, to_arrow_data_type(items.dataType))._resetUid(self.uid)
        )


def _mine_itemsets(baskets: DataFrame, options: Options, work_dir: str | None) -> MinedItemsets:
    spark = baskets.sparkSession
    source = open_source(SparkEngine(spark, work_dir), open_spark_reader(spark, baskets, options), options)
    transactions, encoding = read_encoded_dataset(source, options, SideTables())
    try:
        with _translate_budget_errors():
            return run_mining_pipeline(transactions, encoding, options)[1].mined
    finally:
        transactions.release()


@contextmanager
def _translate_budget_errors() -> Iterator[None]:
    try:
        yield
    except BudgetError as error:
        raise BudgetError(
            f"{error} With FPGrowth, raise minSupport or minConfidence; other options need armining.mine."
        ) from None


class _Writer(DefaultParamsWriter):
    def _handleOverwrite(self, path: str) -> None:
        """Delete `path` without the JVM access that the inherited method needs and Spark Connect lacks."""
        hadoop_paths.delete_directory(self.sparkSession, path)


class _ModelWriter(_Writer):
    instance: FPGrowthModel

    def saveImpl(self, path: str) -> None:
        self.saveMetadata(
            self.instance, path, self.sparkSession, {"numTrainingRecords": self.instance._basket_count}
        )
        self.instance.freqItemsets.write.parquet(f"{path}/data")


class _EstimatorReader(MLReader[FPGrowth]):
    def load(self, path: str) -> FPGrowth:
        metadata = _read_metadata(self.sparkSession, path, FPGrowth)
        estimator = FPGrowth()._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(estimator, metadata)
        return estimator


class _ModelReader(MLReader[FPGrowthModel]):
    def load(self, path: str) -> FPGrowthModel:
        metadata = _read_metadata(self.sparkSession, path, FPGrowthModel)
        if "numTrainingRecords" not in metadata:
            raise InputError(
                f"{path} was saved before Spark 2.4, without its number of baskets: fit it again."
            )
        _check_directory_exists(self.sparkSession, path, "data", FPGrowthModel)
        with translate_open_errors(f"{path}/data"):
            itemsets = self.sparkSession.read.parquet(escape_glob(f"{path}/data"))
            items_type = to_arrow_data_type(itemsets.schema["items"].dataType)
            cached = RecoverableItemsets(partial(_load_itemsets, itemsets, metadata["numTrainingRecords"]))
        model = FPGrowthModel(cached, items_type)._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model


def _read_metadata(spark: SparkSession, path: str, loaded_class: type) -> dict[str, Any]:
    """Return the metadata that this module or MLlib saved at `path` for a `loaded_class`."""
    _check_directory_exists(spark, path, "metadata", loaded_class)
    with translate_open_errors(f"{path}/metadata"):
        lines = spark.read.text(escape_glob(f"{path}/metadata")).head(1)
    try:
        metadata = json.loads(lines[0].value)
    except IndexError, ValueError:
        metadata = None
    if not (isinstance(metadata, dict) and metadata.keys() >= {"class", "uid", "paramMap", "sparkVersion"}):
        raise _create_load_error(path, loaded_class, f"{path}/metadata is not MLlib's JSON metadata")
    if metadata["class"].rpartition(".")[2] != loaded_class.__name__:
        raise InputError(f"{path} contains a {metadata['class']}, not a {loaded_class.__name__}.")
    return metadata


def _check_directory_exists(spark: SparkSession, path: str, name: str, loaded_class: type) -> None:
    """Spark's reader logs a Java stack trace for a missing path. Under Connect that log is the server's."""
    if hadoop_paths.is_classic_session(spark):
        with translate_open_errors(path):
            file_system, directory = hadoop_paths.resolve_hadoop_path(spark, f"{path}/{name}")
            if not file_system.exists(directory):
                raise _create_load_error(path, loaded_class, f"{path}/{name} does not exist")


def _create_load_error(path: str, loaded_class: type, reason: str) -> InputError:
    return InputError(
        f"{path} is not a saved {loaded_class.__name__}: {reason}. Give the path that was passed to save."
    )


def _load_itemsets(saved: DataFrame, basket_count: int) -> MinedItemsets:
    """Cache the columns `items` and `freq` of `saved`, except itemsets with null, an item to MLlib."""
    itemsets = saved.where("forall(items, item -> item IS NOT NULL)").withColumnRenamed(
        "freq", "support_count"
    )
    singletons = itemsets.where("size(items) = 1").selectExpr("items[0] AS item", "support_count AS count")
    engine = SparkEngine(saved.sparkSession)
    items = singletons.toArrow().cast(DataFrameTable(engine, singletons).schema).sort_by("count")
    zeros = np.zeros(len(items), np.int64)
    table = items.append_column("group", pa.array(zeros)).append_column("min_count", pa.array(zeros + 1))
    vocabulary = Vocabulary.from_table(table, pa.nulls(1), np.array([basket_count]), None)
    cached_itemsets = cache_itemset_tables(vocabulary, DataFrameTable(engine, itemsets).read_batches())
    itemset_counts, max_lengths = aggregate_group_statistics(cached_itemsets, 1)
    all_items = np.ones(len(vocabulary), bool)
    return MinedItemsets(
        vocabulary, cached_itemsets, itemset_counts, max_lengths, True, all_items, all_items, None, None
    )
