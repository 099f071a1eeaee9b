"""The interface of compiled expressions."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from armining.errors import InputError, OptionError, UnsupportedByEngineError
from armining.expressions import compile_expression, compile_predicate
from armining.readers.text.predicate_casts import insert_numeric_casts

BATCH = pa.record_batch(
    {"Quantity": [2, 0, None, 5], "item": ["tea", "7", None, "jam"], "limit": [1, 1, 1, 9]}
)


def filter_batch(predicate, batch):
    return batch.filter(predicate.evaluate(batch))


def test_filter_keeps_true_rows_and_all_columns():
    predicate = compile_predicate("limit < QUANTITY OR item = '7'", BATCH.schema)
    assert (predicate.column_names, predicate.data_type) == (["limit", "Quantity", "item"], pa.bool_())
    assert filter_batch(predicate, BATCH) == BATCH[:2]
    assert filter_batch(predicate, BATCH[:0]) == BATCH[:0]
    assert filter_batch(predicate, BATCH[1:]) == BATCH[1:2]


def test_constant_predicate_reads_no_column():
    predicate = compile_predicate("1 < 2", BATCH.schema)
    assert (predicate.column_names, filter_batch(predicate, BATCH)) == ([], BATCH)


def test_dictionary_value_that_no_row_uses_is_not_cast():
    batch = pa.record_batch({"item": BATCH["item"].dictionary_encode()})[1:3]
    assert filter_batch(compile_predicate("item > 1", BATCH.schema), batch) == batch[:1]
    assert filter_batch(compile_predicate("item > 1", batch.schema), batch) == batch[:1]


def test_unsigned_and_large_types_are_normalized():
    items = pa.array([["a"], ["b"]], pa.large_list(pa.large_string()))
    batch = pa.record_batch({"key": pa.array([2**64 - 1, 1], pa.uint64()), "items": items})
    predicate = compile_predicate("key = 18446744073709551615 AND array_contains(items, 'a')", batch.schema)
    assert predicate.evaluate(batch).to_pylist() == [True, False]


def test_pickled_expression_gives_the_same_values_in_threads():
    expression = compile_expression("IF(quantity > 0, current_timestamp, NULL)", BATCH.schema, "value_expr")
    copy = pickle.loads(pickle.dumps(expression))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(copy.evaluate, [BATCH] * 20)) == [expression.evaluate(BATCH)] * 20


def test_long_disjunction_does_not_overflow_the_stack():
    text = " OR ".join(f"quantity = {value}" for value in range(3, 2000))
    assert filter_batch(compile_predicate(text, BATCH.schema), BATCH) == BATCH[3:]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("quantty > 0", "Did you mean 'Quantity'"),
        ("quantity >", "Syntax"),
        ("item = 'tea", "Syntax"),
        ("", "Syntax"),
        ("true; false", "Syntax"),
        ("item", "BOOLEAN"),
        ("quantity = true", "BIGINT and BOOLEAN"),
        (r"item LIKE 'a\\b'", "must precede"),
    ],
)
def test_invalid_predicate_is_an_option_error(text, message):
    with pytest.raises(OptionError, match=f"where=.*{message}") as error:
        compile_predicate(text, BATCH.schema)
    assert not isinstance(error.value, UnsupportedByEngineError)


@pytest.mark.parametrize(
    ("text", "construct"),
    [
        ("soundex(item) = 'a'", "function soundex"),
        ("trim(BOTH 'a' FROM item) = 'a'", "keywords"),
        ("to_date(item, 'yyyy') IS NULL", "to_date with 2 arguments"),
        ("quantity IN (SELECT 1)", "SELECT"),
        ("quantity & 1 = 1", "&"),
        ("item COLLATE UTF8_LCASE = 'a'", "COLLATE"),
        ("string(quantity / 2) = '1'", "DOUBLE to STRING"),
        ("CAST(item AS VARCHAR(2)) = 'a'", "VARCHAR"),
        ("item LIKE item", "LIKE pattern"),
        ("DATE 'today' IS NULL", "today"),
        ("TIMESTAMP '2024-01-01 00:00:00 Asia/Tokyo' IS NULL", "timestamp format"),
        ("quantity < 12345678901234567890", "inequality"),
        ("+item = 1", "unary"),
        *(
            (f"item RLIKE r'{regex}'", "regular")
            for regex in ["a(?=b)", r"(a)\1", r"\ba", "a++", "[a&&b]", "a$b"]
        ),
    ],
)
def test_unsupported_construct_is_named_at_compile_time(text, construct):
    with pytest.raises(UnsupportedByEngineError, match=f"does not support .*{construct}"):
        compile_predicate(text, BATCH.schema)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item > 1", "'tea' cannot be cast to BIGINT"),
        ("1 / quantity > 1", "division by zero"),
        ("quantity * 9223372036854775807 > 1", "overflows BIGINT"),
        (
            insert_numeric_casts("item > 1", ["item"], []),
            "^Cannot evaluate where: .*'item' as a number.*\"tea\"",
        ),
    ],
    ids=["cast", "division", "overflow", "text"],
)
def test_runtime_failure_is_an_input_error(text, message):
    predicate = compile_predicate(text, BATCH.schema)
    with pytest.raises(InputError, match=message):
        filter_batch(predicate, BATCH)


def test_decimal_quotient_beyond_bigint_is_an_input_error():
    """Spark wraps this quotient around, even in ANSI mode."""
    with pytest.raises(InputError, match="BIGINT"):
        compile_predicate("99999999999999999999999 div quantity > 0", BATCH.schema).evaluate(BATCH[:1])


def test_package_does_not_import_pyspark():
    code = "import sys, armining.expressions; sys.exit('pyspark' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
