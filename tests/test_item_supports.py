"""Keys of `item_supports` that match no item in the data."""

import pyarrow as pa
import pytest

from armining import OptionError
from tests.rules.recommendation_oracle import mine_rule_set

BASKETS = [["toast", "caviar"], ["toast", "sku-1001", "007"]]
HIERARCHY = pa.table({"item": ["caviar"], "kind": ["fish"]})


def get_remarks(baskets=BASKETS, **options):
    return mine_rule_set([(None, basket) for basket in baskets], **options)[0].encoding.remarks


@pytest.mark.parametrize(
    ("options", "expected_item"),
    [
        ({"item_supports": {"Caviar": 0.02}}, "caviar"),
        ({"item_supports": {"toast": 0.5, "cavier": 0.02}}, "caviar"),
        ({"item_supports": {7: 0.02}}, "007"),
        ({"item_supports": pa.table({"item": ["CAVIAR "], "support": [0.02]})}, "caviar"),
        ({"item_supports": {"fish": 0.02}, "hierarchy": HIERARCHY}, "kind=fish"),
    ],
)
def test_a_misspelled_key_is_rejected_with_a_suggestion(options, expected_item):
    with pytest.raises(OptionError, match=f"item_supports.*'{expected_item}'"):
        get_remarks(**options)


@pytest.mark.parametrize("absent_key", ["truffle", "sku-1002", "Toast"])
def test_an_absent_item_is_reported_in_the_remarks(absent_key):
    [remark] = get_remarks(item_supports={"toast": 0.5, absent_key: 0.02})
    assert remark == f"item_supports has 1 item that no basket contains, such as {absent_key!r}."


def test_an_absent_integer_item_is_reported_in_the_remarks():
    assert get_remarks([[1, 2]], item_supports={1: 0.5, 3: 0.5}) == (
        "item_supports has 1 item that no basket contains, such as 3.",
    )


def test_present_and_excluded_items_cause_no_remark():
    assert get_remarks(item_supports={"toast": 0.5, "caviar": 1}, exclude_items=["caviar"]) == ()
