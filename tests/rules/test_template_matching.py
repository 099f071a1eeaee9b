import numpy as np
import pyarrow as pa
import pytest

from armining.errors import OptionError
from armining.options.declarations import RuleOptions
from armining.rules.template_matching import derive_item_constraints, validate_entries_against_dataset
from armining.transactions.dataset import read_dataset
from armining.transactions.item_encoding import ItemEncoding
from tests.in_memory_data import create_source
from tests.rules.scoring_cases import ScoringCase, build_repeated_baskets, collect_rules, format_rules
from tests.rules.test_scoring import generate_random_case


def derive_constraints(**options):
    items, counts = np.array(list("abcd")), np.array([9, 7, 2, 1])
    masks = derive_item_constraints(
        RuleOptions(**options), ItemEncoding.create_identity(pa.string()), pa.array(items), counts
    )
    return tuple(None if mask is None else "".join(items[mask]) for mask in masks)


def validate_entries(baskets, **options):
    source = create_source(baskets)
    validate_entries_against_dataset(
        RuleOptions(**options).template_entries,
        ItemEncoding.create_identity(source.item_type),
        read_dataset(source),
    )


def test_the_rarest_list_of_each_template_is_required():
    assert derive_constraints() == (None, "abcd")
    assert derive_constraints(contains=["a", "c"]) == ("c", "abcd")
    assert derive_constraints(antecedent=["a"], consequent=["c", "d"]) == ("cd", "acd")
    assert derive_constraints(keep=[{"consequent": ["b"]}, {"contains": ["d"]}]) == ("bd", "abcd")
    assert derive_constraints(keep=[{"consequent": ["b"]}, {}]) == (None, "abcd")
    assert derive_constraints(drop=[{"contains": ["b"]}, {"consequent": ["c"]}]) == (None, "acd")


def test_item_constraints_exclude_no_matching_rule():
    for seed in range(300, 380):
        case, options = generate_random_case(seed)
        items = case.vocabulary.items
        required, allowed = derive_item_constraints(
            RuleOptions(**options), case.encoding, items, np.arange(len(items))
        )
        for _, antecedent, consequent in (
            case.compute_expected_rules(**options) if required is not None or not allowed.all() else ()
        ):
            is_in_rule = np.isin(items.to_pylist(), antecedent + consequent)
            assert allowed[is_in_rule].all()
            assert required is None or required[is_in_rule].any()


def test_an_entry_covers_descendants_and_columns():
    case = ScoringCase({None: build_repeated_baskets(ac=1, bc=1)}, parents={"a": ["x"]})
    assert format_rules(case.score_rules(antecedent="x")) == {"a>c", "x>c"}
    case = ScoringCase({None: [{"age=1", "car=yes", "cargo=no"}]})
    assert {consequent for _, _, consequent in collect_rules(case.score_rules(consequent="car=*"))} == {
        ("car=yes",)
    }


def test_an_entry_that_covers_nothing_suggests_similar_names():
    baskets = [["whole milk", "income=high"], ["rare"]]
    validate_entries(baskets, contains=["rare"], consequent="income=*")
    with pytest.raises(OptionError, match=r"contains: 'Whole Milk' covers no item .* 'whole milk'"):
        validate_entries(baskets, drop=[{"contains": ["Whole Milk"]}])
    with pytest.raises(OptionError, match=r"Did you mean 'income=\*'"):
        validate_entries(baskets, consequent="incom=*")


def test_text_entries_name_integer_items():
    validate_entries([[7, 120]], contains=["120"])
    with pytest.raises(OptionError, match="'12' covers no item"):
        validate_entries([[7, 120]], contains=["12"])


def test_entries_are_not_validated_against_an_empty_dataset():
    validate_entries([], contains=["milk"])
