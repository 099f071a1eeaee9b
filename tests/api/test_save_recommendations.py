import datetime
import json
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

import armining
from armining.errors import InputError, OutputError
from armining.rules import recommender
from armining.spark.engine import SparkEngine
from armining.spark.tables import to_dataframe
from tests.persistence.sample_results import open_result
from tests.rules.recommendation_oracle import compute_expected_recommendations

SHOP = [["a", "b"], ["a", "b", "c"], ["a", "c"], ["c", "d"], ["d"]]
CARTS = [["a"], ["b", "c", None], [], None, ["z"], ["d", "a", "a"], ["c"]]


@pytest.fixture(scope="module")
def local_model():
    with armining.mine(SHOP, min_count=1, min_confidence=0.3, engine="local") as model:
        yield model


@pytest.fixture(scope="module")
def spark_model(spark):
    with armining.mine(SHOP, min_count=1, min_confidence=0.3, engine="spark") as model:
        yield model


@pytest.fixture
def model(engine_name, request):
    return request.getfixturevalue(f"{engine_name}_model")


@pytest.fixture(scope="module")
def expected(local_model):
    rules = local_model.to_arrow().to_pylist()
    return lambda carts, **options: [
        compute_expected_recommendations(rules, cart or [], **options) for cart in carts
    ]


def read_saved_dataframe(spark, target, partition=None):
    return to_dataframe(
        open_result(target, SparkEngine(spark), partition).get_table("recommendations"), spark
    )


def collect_recommendations(dataframe):
    return [row.asDict(True)["recommendations"] for row in dataframe.orderBy("id").collect()]


def test_input_rows_and_columns_are_kept_across_batches(spark, model, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(recommender, "_MAX_BATCH_RECOMMENDATIONS", 4)
    monkeypatch.setattr(recommender, "_MIN_BATCH_ROWS", 1)
    carts = pa.table({"id": range(len(CARTS)), "my.cart": CARTS, "note": list("tuvwxyz")})
    pq.write_table(carts, tmp_path / "carts.parquet", row_group_size=5)
    options = {"k": 2, "by": "lift", "exclude_items": iter(["b"])}
    manifest = model.save_recommendations(
        tmp_path / "carts.parquet", tmp_path / "out", run_id="monday", **options
    )
    actual = read_saved_dataframe(spark, tmp_path / "out")
    assert collect_recommendations(actual) == expected(CARTS, k=2, by="lift", excluded=["b"])
    source = spark.read.parquet(str(tmp_path / "carts.parquet"))
    assert_df_equality(actual.drop("recommendations").orderBy("id"), source.orderBy("id"))
    lazy_result = model.recommend(tmp_path / "carts.parquet", **options | {"exclude_items": ["b"]})
    assert_df_equality(lazy_result.orderBy("id"), actual.orderBy("id"))
    assert manifest["engine"] == model.engine.name
    assert (manifest["run_id"], manifest["model_run_id"]) == ("monday", model.summary["run_id"])


@pytest.mark.parametrize(("data_type", "value"), [("boolean", True), ("map<string,int>", {"k": 1})])
def test_column_types_are_kept_by_both_writers(spark, spark_model, expected, tmp_path, data_type, value):
    timestamp = datetime.datetime(2027, 1, 2, 3, 4, 5, 6)
    values = (timestamp, timestamp, datetime.date(1500, 1, 2), Decimal("1.50"), b"\xff", value)
    columns = f"at timestamp, clock timestamp_ntz, day date, sum decimal(4,2), raw binary, other {data_type}"
    rows = [(index, cart, *values) for index, cart in enumerate(CARTS)]
    dataframe = spark.createDataFrame(rows, f"id tinyint, items array<string>, {columns}")
    spark_model.save_recommendations(dataframe, tmp_path / "out")
    actual = read_saved_dataframe(spark, tmp_path / "out").orderBy("id")
    assert collect_recommendations(actual) == expected(CARTS)
    assert_df_equality(actual.drop("recommendations"), dataframe)


def test_null_column_and_no_recommendations(spark, model, tmp_path):
    pq.write_table(pa.table({"items": [["z"], []], "note": pa.nulls(2)}), tmp_path / "carts.parquet")
    model.save_recommendations(tmp_path / "carts.parquet", tmp_path / "out")
    actual, source = (
        read_saved_dataframe(spark, tmp_path / "out"),
        spark.read.parquet(str(tmp_path / "carts.parquet")),
    )
    assert [row.recommendations for row in actual.collect()] == [[], []]
    assert [row.note for row in actual.collect()] == [None, None]
    # Both engines read a Parquet column of the null type as string.
    assert actual.dtypes[:-1] == [source.dtypes[0], ("note", "string")]


def test_long_text_is_saved_to_a_partition_on_a_hadoop_file_system(
    spark, local_model, expected, tmp_path, viewfs
):
    (tmp_path / "lines.csv").write_text("id,product\n1,a\n2,c\n1,d\n3,b\n")
    options = {"basket_col": "id", "item_col": "product", "where": "id < 3", "output_partition": "day=1"}
    local_model.save_recommendations(tmp_path / "lines.csv", f"{viewfs}/out", **options)
    actual = read_saved_dataframe(spark, f"{viewfs}/out", "day=1")
    assert actual.columns == ["id", "recommendations"]
    assert collect_recommendations(actual) == expected([["a", "d"], ["c"]])


def test_existing_results_are_protected(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(OutputError, match="contains a model"):
        model.save_recommendations([["a"]], tmp_path / "model", overwrite=True)
    model.save_recommendations([["a"]], tmp_path / "out")
    with pytest.raises(OutputError, match="already contains a result"):
        model.save_recommendations([["a"]], tmp_path / "out")
    with pytest.raises(InputError, match="has no baskets"):
        model.save_recommendations([], tmp_path / "out", overwrite=True)
    nulls = pa.table({"items": pa.nulls(2, pa.list_(pa.string()))})
    with pytest.raises(InputError, match="has no baskets"):
        model.save_recommendations(nulls, tmp_path / "out", overwrite=True)
    with pytest.raises(InputError, match="fewer than min_baskets=3"):
        model.save_recommendations([["a"], ["b"]], tmp_path / "out", overwrite=True, min_baskets=3)
    assert len(pq.read_table(tmp_path / "out/recommendations")) == 1
    model.save_recommendations([], tmp_path / "out", overwrite=True, min_baskets=0)
    assert len(pq.read_table(tmp_path / "out/recommendations")) == 0


@pytest.mark.parametrize(("other", "options"), [("value", {"min_baskets": 1}), ("map(1, 2) AS other", {})])
def test_stream_cannot_be_saved(spark, local_model, tmp_path, other, options):
    stream = spark.readStream.format("rate").load().selectExpr("array('a') AS items", other)
    with pytest.raises(InputError, match="The input is a stream"):
        local_model.save_recommendations(stream, tmp_path / "out", **options)


def test_output_contains_no_item_of_an_absent_group(engine_name, tmp_path):
    shops = pa.table({"shop": ["n", "s"], "items": [["a", "b"], ["SOUTH ONLY", "x"]]})
    with armining.mine(shops, group_col="shop", min_count=1, engine=engine_name) as model:
        model.save_recommendations(pa.table({"shop": ["n"], "items": [["a"]]}), tmp_path / "out")
    assert pq.read_table(tmp_path / "out/recommendations")["recommendations"][0][0]["item"].as_py() == "b"
    assert {b"SOUTH ONLY" in file.read_bytes() for file in tmp_path.rglob("*.parquet")} == {False}


def test_old_dates_are_kept_under_legacy_rebase_mode(spark, local_model, tmp_path):
    dataframe = spark.sql("SELECT array('a') AS items, DATE '1500-01-02' AS day, DATE '0001-01-01' AS never")
    local_model.save_recommendations(dataframe, tmp_path / "out")
    spark.conf.set(mode := "spark.sql.parquet.datetimeRebaseModeInRead", "LEGACY")
    try:
        actual = read_saved_dataframe(spark, tmp_path / "out").drop("recommendations")
        assert_df_equality(actual, dataframe, ignore_nullable=True)
    finally:
        spark.conf.unset(mode)


def test_column_comments_are_kept(spark, spark_model, tmp_path):
    dataframe = spark.sql("SELECT array('a') AS items, 1 AS id").withMetadata("id", {"comment": "the cart"})
    dataframe.write.parquet(str(tmp_path / "carts"))
    spark_model.save_recommendations(tmp_path / "carts", tmp_path / "out")
    for actual in (spark_model.recommend(tmp_path / "carts"), read_saved_dataframe(spark, tmp_path / "out")):
        assert actual.schema["id"].metadata == {"comment": "the cart"}


def test_manifest_is_strict_json_and_describes_only_this_run(model, tmp_path):
    manifest = model.save_recommendations([["a"]], tmp_path / "out", k=np.int64(2), exclude_items=[math.nan])
    manifest = json.loads(json.dumps(manifest, allow_nan=False))
    assert manifest["options"]["k"] == 2
    assert "read baskets" in model.summary["timings"].keys() - manifest["timings"].keys()


def test_damaged_model_is_not_overwritten(model, tmp_path):
    model.save(tmp_path)
    next((tmp_path / "groups").iterdir()).unlink()
    with pytest.raises(OutputError, match="contains a model"):
        model.save_evaluation(SHOP, tmp_path, overwrite=True)
    assert "holdout_support" not in pq.read_table(tmp_path / "rules").column_names


def test_result_inside_the_input_directory_is_rejected(model, tmp_path):
    (tmp_path / "january").mkdir()
    pq.write_table(pa.table({"items": SHOP}), tmp_path / "january" / "carts.parquet")
    model.save_recommendations(f"{tmp_path}/*/*.parquet", tmp_path)
    for path in (f"{tmp_path}/*/*.parquet", tmp_path):
        with pytest.raises(InputError, match="has a result of armining among other files"):
            armining.mine(path, engine=model.engine.name)
    with armining.mine(
        tmp_path / "recommendations", items_col="items", engine=model.engine.name
    ) as mined_output:
        assert mined_output.summary["baskets"] == len(SHOP)
