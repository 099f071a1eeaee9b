"""Differential tests: the types, values and errors of expressions equal Spark's."""

import random
import time
from itertools import batched

import pyarrow as pa
import pytest
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql.pandas.types import from_arrow_schema

from armining.errors import InputError, OptionError, UnsupportedByEngineError
from armining.expressions import compile_expression
from armining.expressions.functions import FUNCTIONS
from armining.readers.text.predicate_casts import insert_numeric_casts
from tests.expressions import samples

SEED = 1
TIME_ZONE = "America/New_York"
SAMPLED_ERROR_COUNT = 12  # per test, since each error needs its own query
TEXT_PREDICATES = [
    "n > 2",
    "n = `unit price`",
    "n * 2 - 1 > `unit price`",
    "n % `unit price` = 1",
    "n / 2 < 1",
]
TEXT_PREDICATES += ["n div 2 = 3", "n IN (9007199254740993, 2.5)", "round(abs(n)) BETWEEN 1 AND 3"]
EXPRESSION_GROUPS = {
    "numbers": samples.NUMBER_EXPRESSIONS,
    "logic": samples.LOGIC_EXPRESSIONS,
    "strings": samples.STRING_EXPRESSIONS,
    "dates": samples.DATE_EXPRESSIONS,
    "text": [
        insert_numeric_casts(text, ["n", "Unit Price"], ["n", "Unit Price"]) for text in TEXT_PREDICATES
    ],
}


@pytest.fixture(autouse=True)
def time_zone(spark):
    previous_zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", TIME_ZONE)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TZ", TIME_ZONE)
        time.tzset()
        yield
    time.tzset()
    spark.conf.set("spark.sql.session.timeZone", previous_zone)


def create_frame(spark, batch):
    return spark.createDataFrame(pa.table(batch), from_arrow_schema(batch.schema, prefer_timestamp_ntz=True))


def evaluate_rows(expression, batch):
    """Return the values, with null for each row that raises an error, and the errors by row id."""
    try:
        return expression.evaluate(batch), {}
    except (InputError, UnsupportedByEngineError) as error:
        if len(batch) == 1:
            return pa.nulls(1, expression.data_type), {batch["id"][0].as_py(): error}
    middle = len(batch) // 2
    first, second = evaluate_rows(expression, batch[:middle]), evaluate_rows(expression, batch[middle:])
    return pa.concat_arrays([first[0], second[0]]), first[1] | second[1]


def format_values(values):
    """Return text in which NaN equals NaN and -0.0 equals 0.0."""
    if pa.types.is_floating(values.type):
        return [repr(0.0 if value == 0 else value) for value in values.to_pylist()]
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int32() if values.type == pa.date32() else pa.int64())
    return list(map(repr, values.to_pylist()))


def assert_matches_spark(spark, batch, texts):
    frame = create_frame(spark, batch)
    differences, failures = [], []
    for chunk in batched(texts, 100, strict=False):
        results, columns = [], []
        for index, text in enumerate(chunk):
            expression = compile_expression(text, batch.schema, "value_expr")
            values, errors = evaluate_rows(expression, batch)
            assert values.type == expression.data_type, text
            results.append(values)
            failures += [(text, row) for row, error in errors.items() if isinstance(error, InputError)]
            skipped_ids = ", ".join(map(str, errors))
            sql = f"IF(id IN ({skipped_ids}), NULL, {text}\n)" if errors else f"({text}\n)"
            columns.append(f"{sql} AS column_{index}")
        expected_table = frame.selectExpr(*columns).toArrow()
        for text, actual, expected in zip(chunk, results, expected_table.columns, strict=True):
            if actual.type != expected.type:
                differences.append((text, actual.type, expected.type))
            elif (pair := (format_values(actual), format_values(expected)))[0] != pair[1]:
                rows = [row for row in enumerate(zip(*pair, strict=True)) if row[1][0] != row[1][1]]
                inputs = batch.select(compile_expression(text, batch.schema, "value_expr").column_names)
                differences.append(
                    (text, [(inputs[row : row + 1].to_pylist(), both) for row, both in rows[:5]])
                )
    for text, row in random.Random(SEED).sample(failures, min(len(failures), SAMPLED_ERROR_COUNT)):
        try:
            differences.append((text, row, frame.where(f"id = {row}").selectExpr(text).collect()))
        except PySparkException as error:
            assert not isinstance(error, AnalysisException), text  # noqa: PT017
    assert not differences, "\n".join(map(str, differences))


@pytest.mark.parametrize("group", EXPRESSION_GROUPS)
def test_listed_expressions_match_spark(spark, group):
    assert_matches_spark(spark, samples.create_table(SEED), EXPRESSION_GROUPS[group])


def test_random_expressions_match_spark(spark):
    batch = samples.create_table(SEED + 1)
    supported = []
    for text in samples.generate_expressions(SEED, 200):
        try:
            compile_expression(text, batch.schema, "value_expr")
        except OptionError:
            continue
        supported.append(text)
    assert len(supported) > 150
    assert_matches_spark(spark, batch, supported)


def test_string_casts_match_spark(spark):
    texts = samples.create_cast_texts(SEED)
    batch = pa.record_batch({"id": range(len(texts)), "s": texts})
    types = [*samples.NUMERIC_TYPES, "DATE", "TIMESTAMP", "TIMESTAMP_NTZ"]
    assert_matches_spark(spark, batch, [f"try_cast(s AS {name})" for name in types])


def test_type_mismatches_are_also_errors_in_spark(spark):
    batch = samples.create_table(SEED)
    frame = create_frame(spark, batch)
    for text in samples.split_expressions(r"""
        p = 1 ; d > 1 ; i AND p ; NOT x ; p + p ; x div 2 ; abs(p) ; greatest(s, 1) ; IF(p, d, 1) ; size(s)
        array_contains(items, 1) ; array_contains(items, NULL) ; shop.town ; i.a ; absent > 1 ; i IN (p)
    """):
        with pytest.raises(OptionError) as error:
            compile_expression(text, batch.schema, "value_expr")
        assert not isinstance(error.value, UnsupportedByEngineError), text
        with pytest.raises(AnalysisException):
            frame.selectExpr(text).collect()


def test_every_function_is_compared_with_spark():
    text = " ".join(expression for group in EXPRESSION_GROUPS.values() for expression in group)
    assert [name for name in FUNCTIONS if f" {name}(" not in text and f"({name}(" not in text] == []
