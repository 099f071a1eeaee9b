import pyarrow as pa
import pytest

from armining.errors import OptionError
from armining.options.declarations import InputOptions, Options
from armining.readers.format_detection import open_reader
from armining.rules.application import open_model_input
from armining.transactions.item_encoding import ItemEncoding

ARRAYS = {"layout": "arrays", "items_col": "cart"}
LONG = {"layout": "long", "basket_col": ["order"], "item_col": "sku"}
ONE_HOT = {"layout": "one-hot", "ignore_cols": ["id"]}


def resolve_options(data, model_options, explicit):
    encoding = ItemEncoding.create_identity(pa.string())
    _, options = open_model_input(
        open_reader,
        data,
        InputOptions(**explicit),
        Options(**model_options),
        encoding,
        needs_all_columns=False,
    )
    return options.model_dump(exclude_defaults=True)


@pytest.mark.parametrize(
    ("model_options", "data", "explicit", "expected"),
    [
        (ARRAYS, {"cart": [["a"]], "seen": [["b"]]}, {}, {"items_col": "cart"}),
        (ARRAYS, {"cart": [["a"]], "seen": [["b"]]}, {"items_col": "seen"}, {"items_col": "seen"}),
        (ARRAYS, [["a"]], {}, {}),
        (
            ARRAYS | {"item_separator": ";"},
            {"cart": ["a;b"]},
            {},
            {"items_col": "cart", "item_separator": ";"},
        ),
        (ARRAYS | {"item_separator": ";"}, {"cart": [["a;b"]]}, {}, {"items_col": "cart"}),
        (ARRAYS, {"o": [1], "i": [2]}, {"basket_col": "o"}, {"basket_col": ["o"]}),
        (LONG | {"where": "x > 0", "label_col": "name"}, {"order": [1], "sku": [2]}, {}, LONG),
        (LONG, {"user": [1], "sku": [2]}, {"basket_col": "user"}, LONG | {"basket_col": ["user"]}),
        (LONG, {"order": [1], "sku": [[2]]}, {}, {}),
        (LONG, {"order": [1], "sku": [2]}, {"layout": "baskets"}, {"layout": "baskets"}),
        (ONE_HOT, {"id": [1], "a": [True]}, {}, ONE_HOT),
        (ONE_HOT, {"a": [True]}, {}, ONE_HOT | {"ignore_cols": []}),
        (ONE_HOT | {"header": True, "group_col": "g"}, {"g": [1], "x": [["a"]]}, {}, {"group_col": "g"}),
    ],
)
def test_input_inherits_the_applicable_model_options(model_options, data, explicit, expected):
    assert resolve_options(data, model_options, explicit) == expected


def test_model_without_rules_suggests_with_rules():
    with pytest.raises(OptionError, match="with_rules"):
        resolve_options([["a"]], ARRAYS | {"rules": False}, {})
