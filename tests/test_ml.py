import numpy as np
import pytest
from chispa import assert_df_equality
from pyspark.ml import Pipeline, PipelineModel, fpm
from pyspark.ml.feature import Tokenizer
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from armining import ml
from armining.errors import BudgetError, InputError, OptionError
from armining.ml import FPGrowth, FPGrowthModel

SETTINGS = {"minSupport": 0.125, "minConfidence": 0.5, "itemsCol": "cart", "numPartitions": 2}


def assert_dataframes_equal(actual, expected):
    """Assert equal schemas and rows, ignoring the order inside arrays, which MLlib does not specify."""
    assert actual.schema == expected.schema
    columns = [
        F.sort_array(name).alias(name) if data_type.startswith("array") else name
        for name, data_type in actual.dtypes
    ]
    assert sorted(actual.select(columns).collect()) == sorted(expected.select(columns).collect())


@pytest.fixture(scope="module")
def baskets(spark):
    incidence = np.random.default_rng(9).random((64, 8)) < np.linspace(0.15, 0.7, 8)
    rows = [(key, np.flatnonzero(row).tolist()) for key, row in enumerate(incidence)]
    return spark.createDataFrame([*rows, (64, None)], "id int, cart array<int>").coalesce(2)


@pytest.fixture(scope="module")
def model(baskets):
    return FPGrowth(**SETTINGS).fit(baskets)


@pytest.fixture(scope="module")
def mllib_model(baskets):
    return fpm.FPGrowth(**SETTINGS).fit(baskets)


def test_parameters_and_methods_are_mllibs(model, mllib_model):
    *inherited_params, added_param = FPGrowth().explainParams().splitlines()
    assert inherited_params == fpm.FPGrowth().explainParams().splitlines()
    assert added_param.startswith("workDir: ")
    assert model.explainParams() == mllib_model.explainParams()
    for replacement, original in [(FPGrowth, fpm.FPGrowth), (FPGrowthModel, fpm.FPGrowthModel)]:
        assert {name for name in dir(original) if not name.startswith("_")} <= set(dir(replacement))


def test_results_equal_mllibs(model, mllib_model, baskets):
    assert_dataframes_equal(model.freqItemsets, mllib_model.freqItemsets)
    assert_dataframes_equal(model.associationRules, mllib_model.associationRules)
    assert_dataframes_equal(model.transform(baskets), mllib_model.transform(baskets))


def test_the_rules_follow_the_confidence(model, mllib_model):
    model_copy = model.copy()
    before = model_copy.associationRules.count()
    after = model_copy.setMinConfidence(0.75).associationRules
    assert_dataframes_equal(after, mllib_model.associationRules.where("confidence >= 0.75"))
    assert 0 < after.count() < before
    assert model.getMinConfidence() == 0.5


def test_a_model_that_mllib_saved_loads_and_can_be_saved_over_itself(mllib_model, tmp_path):
    path = str(tmp_path / "model")
    mllib_model.save(path)
    FPGrowthModel.load(path).setPredictionCol("next").write().overwrite().save(path)
    loaded = FPGrowthModel.load(path)
    assert (loaded.uid, loaded.getItemsCol(), loaded.getPredictionCol()) == (mllib_model.uid, "cart", "next")
    assert_dataframes_equal(loaded.associationRules, mllib_model.associationRules)
    with pytest.raises(InputError, match="not a FPGrowth"):
        FPGrowth.load(path)


def test_pipelines_are_saved_and_loaded(spark, tmp_path):
    texts = spark.createDataFrame(
        [("a b a", Vectors.dense(1.0)), ("a", Vectors.dense(2.0))], ["text", "features"]
    )
    stages = [Tokenizer(inputCol="text", outputCol="items"), FPGrowth(minSupport=0.0).setMinConfidence(0.5)]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    Pipeline.load(str(tmp_path / "pipeline")).fit(texts).write().overwrite().save(str(tmp_path / "model"))
    actual = PipelineModel.load(str(tmp_path / "model")).transform(texts)
    assert [row.prediction for row in actual.collect()] == [[], ["b"]]
    assert_df_equality(actual.select(texts.columns), texts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"minSupport": 2}, "minSupport=2"),
        ({"minConfidence": -1}, "minConfidence=-1"),
        ({"itemsCol": "x"}, "itemsCol='x'"),
    ],
)
def test_invalid_parameters_are_rejected(baskets, settings, message):
    with pytest.raises(OptionError, match=message):
        FPGrowth(**SETTINGS | settings).fit(baskets)


def test_retail_equals_mllib(spark, public_data):
    lines = spark.read.text(str(public_data / "retail.dat"))
    items = F.split(F.trim("value"), " ")
    if spark.version.startswith("4.0."):  # its Arrow conversion loses containsNull=False
        items = items.cast("array<string>")
    retail = lines.select(items.alias("items"))
    model, mllib_model = (
        estimator(minSupport=0.01, minConfidence=0.5).fit(retail) for estimator in (FPGrowth, fpm.FPGrowth)
    )
    assert_dataframes_equal(model.freqItemsets, mllib_model.freqItemsets)
    assert_dataframes_equal(model.associationRules, mllib_model.associationRules)
    subset = retail.limit(2000)
    assert_dataframes_equal(model.transform(subset), mllib_model.transform(subset))


def test_every_name_of_mllibs_module_can_be_imported():
    assert sorted(ml.__all__) == sorted(fpm.__all__)
    assert ml.PrefixSpan.findFrequentSequentialPatterns.__module__.startswith("armining.")


def test_too_many_itemsets_suggest_fpgrowth_parameters(spark):
    with pytest.raises(BudgetError, match="raise minSupport"):
        FPGrowth().fit(spark.createDataFrame([(list(range(40)),)], "items array<int>"))


def test_transform_preserves_column_references_and_aliases(model, mllib_model, baskets):
    def select_columns(model):
        by_reference = model.transform(baskets).select(baskets.id, "prediction")
        by_alias = model.transform(baskets.alias("b")).select("b.id", "prediction")
        return by_reference.union(by_alias)

    assert_dataframes_equal(select_columns(model), select_columns(mllib_model))


def test_transform_preserves_vectors_and_duplicate_column_names(model, mllib_model, spark):
    frame = spark.createDataFrame([([7], Vectors.dense(0.1, float("inf")), 1, 2)], ["cart", "v.1", "x", "y"])
    frame = frame.withColumn("cart", frame.cart.cast("array<int>")).toDF("cart", "v.1", "x", "x")
    actual, expected = model.transform(frame), mllib_model.transform(frame)
    assert actual.schema == expected.schema
    assert actual.first()[:4] == expected.first()[:4]


@pytest.mark.parametrize("loaded_class", [FPGrowth, FPGrowthModel])
@pytest.mark.parametrize("metadata", [None, "", "not json", "[]", "{}"])
def test_load_without_valid_metadata_raises_one_error(spark, tmp_path, capfd, loaded_class, metadata):
    path = tmp_path / "model"
    if metadata is not None:
        (path / "metadata").mkdir(parents=True)
        (path / "metadata/part-00000").write_text(metadata)
    with pytest.raises(
        InputError, match=r"/metadata.* (does not exist|is not MLlib's)|PATH_NOT_FOUND"
    ) as raised:
        loaded_class.load(str(path))
    assert str(path) in str(raised.value)
    assert "\tat " not in str(raised.value) + capfd.readouterr().err


def test_load_treats_the_path_literally_and_reports_missing_itemsets(model, tmp_path):
    path = tmp_path / "sp ace%20#[x]*?é"
    model.save(str(path))
    assert_dataframes_equal(FPGrowthModel.load(str(path)).freqItemsets, model.freqItemsets)
    (path / "data").rename(path / "moved")
    with pytest.raises(InputError, match=r"/data does not exist|PATH_NOT_FOUND"):
        FPGrowthModel.load(str(path))
