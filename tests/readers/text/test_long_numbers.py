"""Numbers in text and JSON that a double cannot distinguish."""

from decimal import Decimal, localcontext
from itertools import product

import pytest

from armining.errors import OptionError
from armining.readers.text.predicate_casts import find_referenced_columns, insert_numeric_casts
from tests.readers.source_contents import build_basket_multiset, read_source

NUMBERS = [
    *("9007199254740993", "9007199254740992", "9.007199254740992e15", "-9007199254740993"),
    *("1" * 37 + "2", "1" * 38, "0.1", "0.10000000000000000001", "1e-40", "1e300", "0", "1.0", "1"),
]
PREDICATES = {
    "a = b": lambda a, b: a == b,
    "NOT (a <= b) -- comment": lambda a, b: a > b,
    "(a) NOT BETWEEN b AND (b)": lambda a, b: a != b,
    "a IN (9007199254740993, 1) AND b > 0": lambda a, b: a in (9007199254740993, 1) and b > 0,
    "a > 0.1 OR coalesce(b, 0) = -9007199254740992": lambda a, b: a > Decimal("0.1"),
    "a BETWEEN 1 AND 1e17 AND a % 2 = 1": lambda a, b: 1 <= a <= 10**17 and a % 2 == 1,
    "a BETWEEN 1 AND 1e17 AND a * 2 - 1 = 18014398509481985": lambda a, b: a == 9007199254740993,
    "a BETWEEN 1 AND 1e17 AND a div 2 = 0": lambda a, b: a == 1,
}


def test_text_predicates_match_exact_arithmetic(spark):
    rows = list(product(NUMBERS, repeat=2))
    values = ", ".join(f"('{a}', '{b}')" for a, b in rows)
    columns = ", ".join(f"({insert_numeric_casts(predicate, 'ab', 'ab')}\n)" for predicate in PREDICATES)
    with localcontext(prec=400):
        expected = [
            tuple(function(Decimal(a), Decimal(b)) for function in PREDICATES.values()) for a, b in rows
        ]
    assert list(map(tuple, spark.sql(f"SELECT {columns} FROM VALUES {values} t(a, b)").collect())) == expected


@pytest.mark.parametrize(
    "predicate",
    ["a + INTERVAL 1 DAY > current_date", "a > current_date - 7", "a = upper(b)", "exists(c, a -> a > 1)"],
)
def test_columns_outside_numeric_contexts_are_not_cast(predicate):
    assert insert_numeric_casts(predicate, "abc", "a") == predicate


@pytest.mark.parametrize(
    "name", ["Limit", "values", "from", "select", "set", "date", "left", "release", "end"]
)
def test_column_named_like_a_keyword_is_cast(name):
    predicate = f"{name} > 0 AND NOT 1 < {name}"
    assert find_referenced_columns(predicate, [name]) == [name]
    assert insert_numeric_casts(predicate, [name], [name]).count(f"length(`{name}`)") == 2


def test_syntax_error_names_the_option():
    with pytest.raises(OptionError, match="where='a >'"):
        find_referenced_columns("a >", "a")


def test_json_integers_beside_fractions_stay_distinct(spark, tmp_path):
    path = tmp_path / "lines.json"
    path.write_text(
        '{"order": 9007199254740993, "item": "a", "price": 0.5, "codes": [9007199254740993, 1.5]}\n'
        '{"order": 9007199254740992, "item": "b", "price": 2, "codes": [9007199254740992]}\n'
        '{"order": 1.0, "item": "c", "price": 1, "codes": []}\n'
        '{"order": 1, "item": "d", "price": 1, "codes": []}\n'
    )
    result = read_source(path, spark, basket_col="order", item_col="item", group_col="price")
    assert result.basket_multiset == build_basket_multiset("a", "b", "cd")
    assert {type(group) for group, _ in result.rows} == {float}
    assert read_source(path, spark, items_col="codes").basket_multiset == build_basket_multiset(
        [9007199254740993, 1.5], [9007199254740992], [], []
    )
    assert len(read_source(path, spark, basket_col="order", item_col="item").rows) == 3
