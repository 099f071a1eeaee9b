import math
from decimal import Decimal

import pyarrow as pa
import pytest

from armining.transactions.casting import cast_or_null

TEXTS = ["7", "07", "+7", "-7", " 7", "0x1F", "300", "1.5", "1.234", ".5", "1e2", "1E+2", "-inf", "NaN", ""]
TEXTS += [str(2**63 - 1), str(2**63), "9" * 400, "true", "milk", None]
TEXTS += ["2020-01-02", "2020-13-02", "2020-01-02 03:04:05"]
INPUT_ARRAYS = {
    "texts": pa.array(TEXTS),
    "integers": pa.array([7, -129, 127, 300, 2**53 + 1, 2**63 - 1, None]),
    "doubles": pa.array([7.0, 1.5, -128.0, 1e30, math.inf, math.nan, None]),
    "decimals": pa.array([Decimal("7.000"), Decimal("1.234"), Decimal(10**25), None]),
}
TARGET_TYPES = [pa.int8(), pa.int64(), pa.float64(), pa.decimal128(25, 2), pa.bool_()]


def cast_individually(values, target_type):
    for row in range(len(values)):
        try:
            yield values[row : row + 1].cast(target_type)[0].as_py()
        except pa.ArrowException:
            yield None


@pytest.mark.parametrize(
    ("name", "target_type"),
    [
        *((name, target_type) for name in INPUT_ARRAYS for target_type in TARGET_TYPES),
        ("texts", pa.date32()),
        ("texts", pa.timestamp("us")),
    ],
    ids=str,
)
def test_array_cast_equals_individual_casts(name, target_type):
    assert str(cast_or_null(INPUT_ARRAYS[name], target_type).to_pylist()) == str(
        [*cast_individually(INPUT_ARRAYS[name], target_type)]
    )


def test_structs_are_read_from_text_and_cast_field_by_field():
    target_type = pa.struct({"a": pa.int64()})
    assert cast_or_null(pa.array(['{"a": 1}', "milk"]), target_type).to_pylist() == [{"a": 1}, None]
    assert cast_or_null(pa.array([{"a": "1"}, {"a": "2"}]), target_type).to_pylist() == [{"a": 1}, {"a": 2}]
    assert cast_or_null(pa.array([{"a": "1"}, {"a": "x"}]), target_type).to_pylist() == [
        {"a": 1},
        {"a": None},
    ]
