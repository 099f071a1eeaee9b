import pytest

from armining.readers.format_detection import open_reader
from armining.readers.side_tables import read_side_table
from tests.readers.source_contents import read_source
from tests.readers.suggested_commands import read_with_first_suggestion


@pytest.mark.parametrize(
    ("name", "options", "basket_count", "item_count", "item", "support_count"),
    [
        ("messy/Market_Basket_Optimisation.csv", {}, 7501, 119, "mineral water", 1788),
        (
            "messy/Groceries_dataset.csv",
            {"basket_col": ["Member_number", "Date"], "item_col": "itemDescription"},
            *(14963, 167, "whole milk", 2363),
        ),
        (
            "messy/BreadBasket_DMS.csv",
            {"basket_col": "Transaction", "item_col": "Item"},
            9531,
            None,
            "Coffee",
            4528,
        ),
        ("messy/basket_analysis.csv", {}, 999, 16, "Chocolate", 421),
        ("groceries_baskets.csv", {}, 9835, 169, None, None),
        ("chess.dat", {}, 3196, None, None, None),
        ("T10I4D100K.dat", {}, 100_000, None, None, None),
        ("titanic.csv", {}, 2201, None, None, None),
        ("adult_uci.csv", {}, 48842, None, None, None),
    ],
)
def test_public_file_has_published_counts(
    public_data, name, options, basket_count, item_count, item, support_count
):
    result = read_source(public_data / name, **options)
    assert len(result.rows) == basket_count
    assert item_count in (None, len(result.item_counts))
    assert result.item_counts.get(item) == support_count


def test_groceries_files_agree_with_each_other_and_the_hierarchy(public_data):
    plain = read_source(public_data / "groceries_baskets.csv")
    padded = read_source(public_data / "messy/groceries - groceries.csv", ignore_cols="Transaction")
    assert [len(items) for _, items in padded.rows] == [len(items) for _, items in plain.rows]
    assert sorted(padded.item_counts.values()) == sorted(plain.item_counts.values())  # a few names differ
    hierarchy = read_side_table(open_reader, public_data / "groceries_hierarchy.csv", "hierarchy")
    assert set(hierarchy["labels"].to_pylist()) == set(plain.item_counts)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("decimal_comma.csv", {"basket_col": "BillNo", "item_col": "Itemname", "where": "Price > 0"}),
        ("r_write_csv.csv", {"layout": "baskets"}),
        *(
            (name, {})
            for name in (
                *("id_and_item_list.csv", "list_literal.csv", "one_hot.arff", "orange.tab", "orders.xlsx"),
                *("quoted_baskets.csv", "r_write_csv.csv", "space_separated.txt", "spmf_metadata.txt"),
            )
        ),
    ],
)
def test_each_encoding_of_six_baskets_gives_their_item_counts(public_data, name, options):
    result = read_with_first_suggestion(public_data / "inputs" / name, **options)
    assert [len(items) for _, items in result.rows] == [2, 3, 2, 1, 3, 2]
    assert sorted(result.item_counts.values()) == [2, 3, 4, 4]
