import datetime
import math

import pyarrow as pa
import pytest

from armining.errors import InputError
from tests.transactions.encoding_support import create_table_source, encode_baskets, read_with_options


def test_each_non_null_value_is_an_item():
    columns = {
        "sex": pa.array(["f", None, "f"]).dictionary_encode(),
        "member": [True, False, None],
        "born": [datetime.date(2000, 1, 2), None, None],
        "note": ["", "NaN", "a=b"],
        "weight": [1.5, math.nan, None],
        "nothing": pa.nulls(3),
    }
    baskets, _ = encode_baskets(create_table_source(columns))
    assert baskets == [
        {"sex=f", "member=true", "born=2000-01-02", "note=", "weight=1.5"},
        {"member=false", "note=NaN"},
        {"sex=f", "note=a=b"},
    ]
    null_counts = {"sex": 1, "member": 1, "born": 2, "weight": 2, "nothing": 3}
    dataset, _ = read_with_options(create_table_source(columns))
    assert dataset.dropped_counts == {f"nulls in {name}": count for name, count in null_counts.items()}


def test_unused_dictionary_values_are_not_items():
    column = pa.DictionaryArray.from_arrays([3, None, 1, 2], ["n/a", "1.0", None, "2"])
    baskets, encoding = encode_baskets(
        create_table_source({"x": column}, is_text=True), exclude_items=["x=n/a"]
    )
    assert baskets == [{"x=2"}, set(), {"x=1"}, set()]
    assert encoding.remarks == ("exclude_items names 'x=n/a', which no basket contains.",)


def test_excluding_an_empty_interval_adds_a_remark():
    _, encoding = encode_baskets(
        create_table_source({"x": [1.0]}), bins={"x": [5]}, exclude_items=["x=[5,inf)"]
    )
    assert encoding.remarks == ("exclude_items names 'x=[5,inf)', which no basket contains.",)


def test_a_row_of_nulls_is_an_empty_basket():
    assert encode_baskets(create_table_source({"x": pa.array([None, None], pa.int8())}))[0] == [set(), set()]


def test_a_table_with_no_rows_has_no_baskets():
    assert encode_baskets(create_table_source({"x": pa.array([], pa.int8())}), merge_intervals=0.5)[0] == []


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"tags": [["a"]]}, "'tags' has list.*ignore_cols"),
        ({"a": ["b=c"], "a=b": ["c"]}, "could give equal items"),
        ({"raw": [b"\xff"]}, "cast them to strings"),
    ],
)
def test_values_without_a_unique_item_name_are_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        encode_baskets(create_table_source(columns))
