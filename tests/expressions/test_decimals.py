"""Decimal arithmetic against Python's, on values near powers of two, where long division is most fragile."""

import operator
import random
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal, localcontext

import pyarrow as pa
import pytest

from armining.expressions import compile_expression


@pytest.fixture(autouse=True)
def exact_context():
    with localcontext(prec=200):
        yield


def generate_decimals(seed, scale):
    generator = random.Random(seed)
    return [
        Decimal(
            generator.choice([1, -1]) * (2 ** generator.randint(2, 66) + generator.randint(-2, 2))
        ).scaleb(generator.randint(0, 17) - scale)
        for _ in range(5000)
    ]


@pytest.mark.parametrize(
    ("text", "function", "rounding"),
    [
        ("a % b", operator.mod, ROUND_HALF_UP),
        ("a * b", operator.mul, ROUND_HALF_UP),
        ("a - b", operator.sub, ROUND_HALF_UP),
        ("round(a, 9)", lambda a, b: a, ROUND_HALF_UP),
        ("floor(a)", lambda a, b: a, ROUND_FLOOR),
        ("ceil(a)", lambda a, b: a, ROUND_CEILING),
    ],
)
def test_arithmetic_is_exact(text, function, rounding):
    left, right = generate_decimals(1, 28), generate_decimals(2, 28)
    batch = pa.record_batch([left, right], pa.schema(dict.fromkeys("ab", pa.decimal128(38, 28))))
    expression = compile_expression(text, batch.schema, "value_expr")
    unit = Decimal(1).scaleb(-expression.data_type.scale)
    expected = [value.quantize(unit, rounding) for value in map(function, left, right, strict=True)]
    assert expression.evaluate(batch).to_pylist() == expected


@pytest.mark.parametrize("scale", [0, 9, 18])
def test_parsing_is_exact(scale):
    values = [Decimal(2**63 - 1), *generate_decimals(3, 18)]
    batch = pa.record_batch({"text": list(map(str, values))})
    expression = compile_expression(f"CAST(text AS DECIMAL(38, {scale}))", batch.schema, "value_expr")
    expected = [value.quantize(Decimal(1).scaleb(-scale), ROUND_HALF_UP) for value in values]
    assert expression.evaluate(batch).to_pylist() == expected
