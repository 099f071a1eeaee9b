"""An item is in a basket exactly if the row's value satisfies the item's name."""

from collections import Counter
from decimal import Decimal

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.table_layout import build_column_block
from tests.transactions.encoding_support import (
    create_table_source,
    decode_baskets,
    encode_baskets,
    reload_encoding,
)

SPIKED_COLUMN = [*range(30, 50), *[40] * 20]


def contains_value(item, value):
    """Parse `item`, such as `x=7` or `x=(7,9]`, and return whether it contains `value`."""
    name, value = item.removeprefix("x="), Decimal(value)
    if "," not in name:
        return value == Decimal(name)
    low, high = map(Decimal, name[1:-1].split(","))
    return low < value < high or (value == low and name[0] == "[") or (value == high and name[-1] == "]")


def encode_values(encoding, values):
    return decode_baskets(encoding.encode_block(build_column_block(pa.record_batch({"x": values}))))


@settings(max_examples=150)
@given(
    st.lists(st.integers(-9, 9), min_size=1, max_size=25),
    st.lists(st.integers(-10, 10), max_size=3),
    st.integers(1, 6),
    st.sampled_from(["quantile", "quantile", "width"]),
    st.sampled_from([None, 0.5, 1.0]),
)
def test_every_name_is_true_for_mined_and_new_rows(column, frequent_values, bins, binning, max_support):
    column = column + frequent_values * 12
    options = {"bins": bins, "binning": binning, "merge_intervals": max_support}
    baskets, encoding = encode_baskets(create_table_source({"x": column}), **options)
    new_values = [value / 2 for value in range(-23, 24)]
    baskets += encode_values(reload_encoding(encoding), new_values)
    items = set().union(*baskets)
    assert baskets == [
        {item for item in items if contains_value(item, value)} for value in column + new_values
    ]


def test_an_interval_is_split_at_a_frequent_value(engine_name):
    table = pa.table({"x": SPIKED_COLUMN})
    with armining.mine(table, layout="table", min_count=1, engine=engine_name) as model:
        counts = {row["items"][0]: row["support_count"] for row in model.to_arrow("itemsets").to_pylist()}
    names = ["[30,34)", "[34,39)", "[39,40)", "40", "(40,45)", "[45,49]"]
    assert counts == Counter(
        f"x={name}" for name in names for value in SPIKED_COLUMN if contains_value(name, value)
    )


def test_merged_intervals_may_contain_a_frequent_value():
    baskets, _ = encode_baskets(create_table_source({"x": SPIKED_COLUMN}), merge_intervals=0.65)
    assert baskets[-1] == {"x=40", "x=[39,40]", "x=[40,45)", "x=[39,45)"}


def test_no_two_merged_intervals_have_the_same_rows():
    column = [0] * 92 + list(range(1, 9))
    baskets, _ = encode_baskets(create_table_source({"x": column}), merge_intervals=1.0)
    items = set().union(*baskets)
    assert len({tuple(item in basket for basket in baskets) for item in items}) == len(items) == 5 * 6 // 2


def test_intervals_saved_without_split_keep_their_names_and_meaning():
    saved = {"columns": {"x": {"edges": ["30", "34", "39", "45", "49"], "alone": ["0", "40"]}}}
    encoding = ItemEncoding.from_saved(saved, None, pa.string())
    assert encoding.to_saved() == (saved, None)
    names = ["(-inf,30)", "0", "(-inf,30)", "[39,45)", "40", "[39,45)", "[45,49]", "(49,inf)"]
    assert encode_values(encoding, [-1, 0, 1, 39, 40, 41, 49, 50]) == [{f"x={name}"} for name in names]
