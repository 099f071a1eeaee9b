"""Columns of nearly distinct values, which the tokenizer does not hash."""

import pytest

from tests.readers.source_contents import build_basket_multiset, read_source

ROW_COUNT = 6000


def test_values_that_recur_later_are_one_key_and_one_item(write_file):
    rows = [(index % 2500, f"i{index % 2999}") for index in range(ROW_COUNT)]
    lines = [f"{key}, {item}\n" for key, item in rows]
    path = write_file("".join(["order,item\n", *lines[:5000], "order,item\n", "7,\n", *lines[5000:]]))
    baskets = {}
    for key, item in rows:
        baskets.setdefault(key, set()).add(item)
    result = read_source(path, basket_col="order", item_col="item")
    assert result.basket_multiset == build_basket_multiset(*baskets.values())
    assert result.dropped_counts == {"repeated headers": 1, "null items": 1}


@pytest.mark.parametrize("template", ['"{basket}"', '" {basket} "', '"{joined}"'])
def test_distinct_baskets_in_one_field(write_file, template):
    baskets = [[f"a{index % 97}", f"é {index % 89}", "c"][: index % 50] for index in range(ROW_COUNT)]
    fields = [template.format(basket=basket, joined=",".join(basket)) for basket in baskets]
    path = write_file("id,items\n" + "".join(f"{index},{field}\n" for index, field in enumerate(fields)))
    assert read_source(path, items_col="items").basket_multiset == build_basket_multiset(*baskets)
