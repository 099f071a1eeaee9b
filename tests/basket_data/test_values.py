"""`value_expr`: rounding, exact sums, text files, ranking and errors."""

import csv
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armining
from armining import InputError, OptionError
from armining.cli import main
from armining.kernels.counting.itemset_sums import ValuedBaskets, sum_itemset_values
from armining.kernels.structures import sets
from armining.transactions.item_values import to_doubles, to_millionths

EXAMPLE = pa.table(
    {
        "items": [list("ABC"), list("AC"), list("ABCD"), list("AD")],
        "sales": [[5, 3.2, 12], [4, 4.2], [3, 10, 14, 8], [2, 1]],
    }
)
LONG = {"basket_col": "id", "item_col": "item", "min_count": 1, "engine": "local"}


def get_values(model):
    return {"".join(row["items"]): row["value"] for row in model.to_arrow("itemsets").to_pylist()}


def test_worked_example():
    rules = armining.mine(EXAMPLE, value_expr="sales", min_count=2, engine="local").to_arrow().to_pylist()
    (rule,) = (row for row in rules if (row["antecedent"], row["consequent"]) == (["A", "B"], ["C"]))
    assert (rule["antecedent_value"], rule["consequent_value"], rule["value"]) == (21.2, 26, 47.2)
    assert rule["excess_value"] == pytest.approx(26 * (1 - 3 / 4))


@given(
    st.lists(
        st.floats(-9e12, 9e12) | st.integers(-(10**9), 10**9).map(lambda number: (number + 0.5) / 10**6),
        min_size=1,
    )
)
def test_rounding_is_half_up_on_the_shortest_decimal_form(doubles):
    decimals = [Decimal(repr(double)) for double in doubles]
    expected = [int(decimal.scaleb(6).quantize(1, ROUND_HALF_UP)) for decimal in decimals]
    assert to_millionths(pa.array(doubles)).tolist() == expected
    assert to_millionths(pa.array(map(repr, doubles))).tolist() == expected


@given(st.lists(st.integers(-(2**63) + 1, 2**63 - 1)))
def test_sums_become_the_nearest_doubles(millionths):
    expected = [float(Fraction(number, 10**6)) for number in millionths]
    assert to_doubles(np.array(millionths, np.int64)).tolist() == expected


@pytest.mark.parametrize(("basket_count", "item_count", "density"), [(6000, 8, 0.9), (3000, 2500, 0.01)])
@pytest.mark.parametrize("customer_count", [1, 40, 700])  # one customer's rows can span words and bitsets
def test_kernel_sums_roots_with_many_baskets_or_columns(basket_count, item_count, density, customer_count):
    rng = np.random.default_rng(0)
    is_present = rng.random((basket_count, item_count)) < np.append(0.9, np.full(item_count - 1, density))
    values, customers = (
        rng.integers(-99, 10**9, is_present.shape),
        np.sort(rng.integers(-1, customer_count, basket_count)),
    )
    draws = (
        np.append(0, rng.integers(item_count, size=rng.integers(5)))[rng.integers(2) :] for _ in range(3000)
    )
    itemsets = sorted({tuple(np.unique(draw)) for draw in draws if len(draw)})
    baskets = sets.from_lengths(is_present.sum(axis=1), np.nonzero(is_present)[1])
    item_values, customer_counts = sum_itemset_values(
        ValuedBaskets(baskets, values[is_present], customers.astype(np.int32)),
        sets.from_lengths(np.array(list(map(len, itemsets))), np.concatenate(itemsets)),
        item_count,
    )
    matches = [np.flatnonzero(is_present[:, itemset].all(axis=1)) for itemset in itemsets]
    expected = [
        values[np.ix_(rows, itemset)].sum(axis=0) for rows, itemset in zip(matches, itemsets, strict=True)
    ]
    assert item_values.tolist() == np.concatenate(expected).tolist()
    assert customer_counts.tolist() == [len({*customers[rows].tolist()} - {-1}) for rows in matches]


@pytest.mark.parametrize(
    ("header", "prices", "value_expr", "expected"),
    [
        ("id,item,Quantity,Price", ["2.55", "", "0.1"], "quantity * price", 15.2),
        ("id;item;Quantity;Unit Price", ["2,55", "1.000,5", "0,1"], "Quantity * `Unit Price`", 2016.2),
        ("id;item;Quantity;Unit Price", ["2,55", "1.000,5", "0,1"], "Unit Price", 1003.15),
        ("id,item,Quantity,Price", ["$2.55", "n/a", "0.1"], "IF(Price = 'n/a', 0, Price) -- net", 2.65),
        ("id,item,Quantity,Price", ["2.55", "1", "0.1"], "CASE WHEN Quantity > 0 THEN Price END", 3.55),
    ],
)
def test_values_in_text_files(header, prices, value_expr, expected, tmp_path):
    rows = [(1, "a", 6, prices[0]), (1, "b", 2, prices[1]), (1, "a", -1, prices[2])]
    separator = ";" if ";" in header else ","
    (tmp_path / "sales.csv").write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]))
    assert get_values(armining.mine(tmp_path / "sales.csv", value_expr=value_expr, **LONG))["ab"] == expected


def test_values_beside_baskets_in_one_text_field(tmp_path):
    (tmp_path / "sales.csv").write_text('items,sales\n"a,b","1.5,2"\n"[\'a\']","[4]"\n')
    model = armining.mine(
        tmp_path / "sales.csv", items_col="items", value_expr="sales", min_count=1, engine="local"
    )
    assert get_values(model) == {"a": 5.5, "b": 2, "ab": 3.5}


def test_null_arrays_and_decimals():
    sales = pa.array([None, [Decimal("0.1234565"), None], [Decimal(7)]], pa.list_(pa.decimal128(12, 7)))
    table = pa.table({"items": [["a", "b"], ["a", "b"], None], "sales": sales})
    model = armining.mine(table, value_expr="sales", min_count=1, engine="local")
    assert get_values(model) == {"a": 0.123457, "b": 0, "ab": 0.123457}


def test_spark_evaluates_what_the_local_engine_lacks(spark):
    frame = spark.createDataFrame(
        [(["a", "b"], [2, 3], [1.5, 0.1], 1), (["a"], [9], [9.0], 2)], ["items", "q", "p", "k"]
    )
    options = {"items_col": "items", "where": "k = 1", "min_count": 1}
    with armining.mine(frame, value_expr="zip_with(q, p, (x, y) -> x * y)", **options) as model:
        assert get_values(model) == {"a": 3, "b": 0.3, "ab": 3.3}


def test_value_ranks_exports_and_recommendations(tmp_path, capsys):
    table = pa.table({"items": [["a", "b"]] * 3 + [["a", "c"]], "sales": [[1, 1]] * 3 + [[1, 50]]})
    pq.write_table(table, tmp_path / "sales.parquet")
    arguments = ["--value-expr", "sales", "--min-count", "1", "--min-confidence", "0", "--engine", "local"]
    assert (
        main(["mine", str(tmp_path / "sales.parquet"), "--output", str(tmp_path / "model"), *arguments]) == 0
    )
    model = armining.load(tmp_path / "model")
    model.export(tmp_path / "rules.csv", by="consequent_value")
    with (tmp_path / "rules.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["consequent_value"]) for row in csv.DictReader(file)] == [50, 3, 3, 1]
    capsys.readouterr()
    model.show(by="value", top=1)
    assert "51.00" in capsys.readouterr().out
    for by, expected in (("confidence", ["b", "c"]), ("consequent_value", ["c", "b"])):
        assert [one.item for one in model.to_recommender(by=by).recommend(["a"])] == expected


@pytest.mark.parametrize(
    ("sales", "options", "message"),
    [
        (["1", "free"], {}, "value_expr='sales' has the value 'free', which is not a number"),
        ([1.0, float("inf")], {}, "value_expr='sales' has the value inf"),
        ([True, False], {}, "value_expr='sales' has the value True"),
        ([1, 10**13], {}, "value_expr='sales' overflows with the value 10000000000000"),
        ([5e12, -5e12], {}, "value_expr='sales' overflows with values such as 5,000,000,000,000"),
        ([1, 1e12], {"weight_col": "id"}, "overflows with the value 1,000,000,000,000.0 at the weight 20"),
        (
            [1, 5e12],
            {"hierarchy": pa.table({"item": ["a", "b"], "kind": ["x", "x"]})},
            "overflows with values",
        ),
    ],
)
def test_invalid_values_are_rejected(sales, options, message):
    table = pa.table({"id": [10, 20], "item": ["a", "b"], "sales": sales})
    with pytest.raises(InputError, match=message):
        armining.mine(table, value_expr="sales", **LONG, **options)


def test_text_that_is_no_number_names_its_column(tmp_path):
    (tmp_path / "sales.csv").write_text("id,item,q,p\n1,a,2,3\n1,b,two,3\n")
    with pytest.raises(InputError, match="value_expr uses 'q' as a number, but it contains \"two\""):
        armining.mine(tmp_path / "sales.csv", value_expr="q * p", **LONG)
    with pytest.raises(OptionError, match=r"value_expr='q \* price' is not valid.*'price' is not a column"):
        armining.mine(tmp_path / "sales.csv", value_expr="q * price", **LONG)


def test_misaligned_values_are_rejected():
    table = pa.table({"items": [["a", "b"]], "sales": [[1]], "total": [1]})
    with pytest.raises(InputError, match=r"has 1 for the 2 items \['a', 'b'\]"):
        armining.mine(table, value_expr="sales", engine="local")
    with pytest.raises(OptionError, match="needs an array with a number for each item of 'items'"):
        armining.mine(table, items_col="items", value_expr="total", engine="local")
