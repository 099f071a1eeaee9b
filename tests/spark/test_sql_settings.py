"""The SQL that armining generates is valid under a session's stricter parser settings."""

import pytest

import armining
from armining.ml import FPGrowth, FPGrowthModel


@pytest.fixture
def strict_spark(spark):
    names = ["spark.sql.ansi.enforceReservedKeywords", "spark.sql.ansi.doubleQuotedIdentifiers"]
    for name in names:
        spark.conf.set(name, "true")
    yield spark
    for name in names:
        spark.conf.unset(name)


def test_reserved_keywords_are_quoted(strict_spark, tmp_path):
    rows = [(1, "a", "x"), (1, "b", "x"), (2, "a", "x")]
    frame = strict_spark.createDataFrame(rows, ["order", "select", "group"])
    options = {"basket_col": "order", "item_col": "select", "group_col": "group", "min_confidence": 0.5}
    with armining.mine(frame, min_count=1, **options) as model:
        model.save(tmp_path / "model")
    with armining.load(tmp_path / "model") as model, model.with_rules(min_confidence=1) as stricter:
        assert [(row.antecedent, row.consequent) for row in stricter.rules.collect()] == [(["b"], ["a"])]
        assert [row.item for row in model.recommend(frame).where("`order` = 2").first()[-1]] == ["b"]
        assert model.evaluate(frame).count() == 2


def test_mllib_model_loads_under_reserved_keywords(strict_spark, tmp_path):
    frame = strict_spark.createDataFrame([([1, 2],), ([1],)], ["table"])
    FPGrowth(itemsCol="table").fit(frame).save(str(tmp_path / "model"))
    model = FPGrowthModel.load(str(tmp_path / "model"))
    assert sorted(map(tuple, model.freqItemsets.collect())) == [([1], 2), ([1, 2], 1), ([2], 1)]
