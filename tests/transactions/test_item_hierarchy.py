import csv
from collections import Counter
from itertools import combinations

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining.errors import InputError, OptionError
from armining.options.declarations import Options
from armining.transactions.encoded_reading import read_encoded_dataset
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.side_tables import SideTables
from tests.in_memory_data import create_source
from tests.rule_oracle import HierarchyOracle
from tests.transactions.encoding_support import (
    create_table_source,
    decode_baskets,
    encode_baskets,
    reload_encoding,
    to_python_sets,
)

LEVELS = ["kind", "aisle", "floor"]
SHOP = pa.table({"item": ["apple", "milk"], "kind": ["fruit", "dairy"], "aisle": ["fresh", "fresh"]})
FISH = pa.table({"item": ["fresh", "frozen"], "kind": ["fish"] * 2, "department": ["counter", "freezer"]})

ancestor = st.sampled_from(["a", "p", None])
rows = st.lists(
    st.tuples(st.sampled_from(["a", "b", "c", "d", None]), ancestor, ancestor, ancestor), max_size=7
)
inherited_rows = st.lists(
    st.tuples(st.just("kind=a"), st.none(), ancestor, ancestor)
    | st.tuples(st.just("aisle=p"), st.none(), st.none(), ancestor),
    max_size=2,
)


def extend_baskets(encoding, baskets):
    return decode_baskets(*map(encoding.encode_block, create_source(baskets).blocks.collect_records()))


@settings(max_examples=150)
@given(rows, inherited_rows, st.lists(st.lists(st.sampled_from("abcde"), max_size=4), max_size=6))
def test_a_hierarchy_equals_its_definition(rows, inherited_rows, baskets):
    table = pa.table(
        {
            name: pa.array([row[index] for row in rows + inherited_rows], pa.string())
            for index, name in enumerate(["item", *LEVELS])
        }
    )
    oracle = HierarchyOracle(table)
    expected_baskets = [set().union(*map(oracle.join_rows, basket)) for basket in baskets]
    extended, mined_encoding = encode_baskets(create_source(baskets), hierarchy=table)
    assert extended == expected_baskets

    names = [*"abcde", *(f"{level}={value}" for level in LEVELS for value in "ap")]
    items, ancestors = pa.array(names), {name: oracle.get_ancestors(name) for name in names}
    for encoding in (mined_encoding, reload_encoding(mined_encoding)):
        assert extend_baskets(encoding, [[name] for name in names]) == [*map(oracle.get_implied_items, names)]
        assert to_python_sets(encoding.find_parents(items), items) == [
            oracle.get_parents(item) for item in names
        ]
        assert to_python_sets(encoding.find_conflicts(items), items) == [
            {other for other in names if other in ancestors[item] or item in ancestors[other]}
            for item in names
        ]
        for entry in [*names, "z"]:
            assert encoding.match_template_entry(entry, items).tolist() == [
                entry in {item, *ancestors[item]} for item in names
            ]
        assert encoding.match_template_entry("kind=*", items).tolist() == [
            item.startswith("kind=") for item in names
        ]


def test_a_shared_category_name_does_not_merge_departments():
    assert encode_baskets(create_source([["fresh"], ["frozen"]]), hierarchy=FISH)[0] == [
        {"fresh", "kind=fish", "department=counter"},
        {"frozen", "kind=fish", "department=freezer"},
    ]


def test_saved_links_without_flags_are_all_transitive():
    links = pa.table(
        {
            "item": ["fresh", "kind=fish", "kind=fish"],
            "parent": ["kind=fish", "department=counter", "department=freezer"],
        }
    )
    loaded = ItemEncoding.from_saved({"links": 3, "excluded": []}, links, pa.string())
    for encoding in (loaded, reload_encoding(loaded)):
        assert extend_baskets(encoding, [["fresh"]]) == [
            {"fresh", "kind=fish", "department=counter", "department=freezer"}
        ]


@pytest.mark.usefixtures("spark")  # `recommend` and `evaluate` return DataFrames
def test_a_loaded_model_applies_each_items_own_row(engine_name, tmp_path):
    baskets = [["fresh", "lemon"]] * 2 + [["frozen", "chips"]] * 2
    with armining.mine(baskets, hierarchy=FISH, min_count=2, min_confidence=1, engine=engine_name) as model:
        model.save(tmp_path / "model")
    with armining.load(tmp_path / "model") as model:
        recommendations = model.recommend([["frozen"]], k=10).head().recommendations
        assert [recommendation.item for recommendation in recommendations] == ["chips"]
        rules = model.evaluate([["frozen", "lemon"]] * 3 + [["fresh", "lemon"]]).collect()
        counts = {(*rule.antecedent, *rule.consequent): rule.holdout_support_count for rule in rules}
        assert counts["department=counter", "lemon"] == 1


@pytest.mark.parametrize("has_column_per_level", [False, True])
def test_a_hierarchy_of_3000_levels(has_column_per_level):
    levels = range(1, 3001)
    if has_column_per_level:
        table = pa.table({"item": ["0"]} | {f"up{level}": ["x"] for level in levels})
        expected = {"0", *(f"up{level}=x" for level in levels)}
    else:
        table = pa.table({"item": ["0", *(f"up={level}" for level in levels[:-1])], "up": list(levels)})
        expected = {"0", *(f"up={level}" for level in levels)}
    assert encode_baskets(create_source([["0"]]), hierarchy=table)[0] == [expected]


def test_an_ancestor_may_have_a_row_of_its_own():
    chain = pa.table(
        {"item": ["0", *(f"up={n}" for n in range(1, 40))], "up": [str(n) for n in range(1, 41)]}
    )
    assert encode_baskets(create_source([["0"]]), hierarchy=chain)[0] == [
        {"0", *(f"up={n}" for n in range(1, 41))}
    ]


def test_cycle_error_names_the_cycle():
    table = pa.table({"item": ["x", "up=a", "up=b", "up=b"], "up": ["a", "b", "a", "top"]})
    with pytest.raises(InputError, match="cycle: 'up=a' -> 'up=b' -> 'up=a'"):
        encode_baskets(create_source([["x"]]), hierarchy=table)


def test_items_with_no_row_are_kept_and_reported():
    baskets, encoding = encode_baskets(create_source([["apple", "soap"], ["bag"]]), hierarchy=SHOP)
    assert baskets == [{"apple", "kind=fruit", "aisle=fresh", "soap"}, {"bag"}]
    assert encoding.remarks == ("2 items have no row in the hierarchy, such as 'bag', 'soap'.",)


@pytest.mark.parametrize(
    ("key", "item"), [("milk ", "milk"), ("milk", " milk"), ("Milk", "milk"), ("007", 7), (7, "07")]
)
def test_near_miss_key_is_rejected(key, item):
    with pytest.raises(InputError, match=f"the key '{key}' and the item '{item}'"):
        encode_baskets(create_source([[item]]), hierarchy=pa.table({"item": [key], "kind": ["k"]}))


def test_a_key_that_matches_one_item_exactly_may_resemble_another():
    table = pa.table({"item": ["milk", "7"], "kind": ["k", "k"]})
    baskets, _ = encode_baskets(create_source([["milk"], ["Milk"], ["007"]]), hierarchy=table)
    assert baskets == [{"milk", "kind=k"}, {"Milk"}, {"007"}]


@pytest.mark.parametrize("key", ["7", 7, 7.0])
def test_integer_items_become_strings(key):
    baskets, encoding = encode_baskets(
        create_source([[7, 8]]), hierarchy=pa.table({"item": [key], "kind": [1]})
    )
    assert (baskets, encoding.item_type) == ([{"7", "8", "kind=1"}], pa.string())


def test_hierarchy_keys_may_be_table_items():
    regions = pa.table({"item": ["city=Oslo", "age=[0,18)"], "class": ["north", "minor"]})
    source = create_table_source({"city": ["Oslo", "Rome"], "age": [9, 30]})
    baskets, _ = encode_baskets(source, hierarchy=regions, bins={"age": [0, 18, 99]})
    assert baskets == [
        {"city=Oslo", "class=north", "age=[0,18)", "class=minor"},
        {"city=Rome", "age=[18,99]"},
    ]
    with pytest.raises(OptionError, match="both have a column 'class'"):
        encode_baskets(create_table_source({"class": ["a"]}), hierarchy=regions)


@pytest.mark.parametrize("hierarchy", [pa.table({"item": ["a"]}), {"a": "fruit"}])
def test_a_hierarchy_needs_a_named_level(hierarchy):
    with pytest.raises(OptionError, match="a column for each level"):
        encode_baskets(create_source([["a"]]), hierarchy=hierarchy)


def test_hierarchy_file_without_a_header_is_rejected():
    def read_hierarchy_file(columns):
        source, options = create_source([["apple", "milk"]]), Options(hierarchy="hierarchy.csv")
        return read_encoded_dataset(source, options, SideTables(pa.table(columns)))[1]

    with pytest.raises(InputError, match=r"no header.*'apple'"):
        read_hierarchy_file({"apple": ["milk"], "fruit": ["dairy"]})
    assert read_hierarchy_file({"apple": ["apple", "milk"], "kind": ["fruit", "dairy"]}).remarks == ()


def test_groceries_categories_are_counted_across_levels(engine_name, public_data):
    with (public_data / "groceries_hierarchy.csv").open() as lines:
        ancestors = {
            item.strip(): {f"level2={low}", f"level1={high}"} for item, low, high in csv.reader(lines)
        }
    with (public_data / "groceries_baskets.csv").open() as lines:
        baskets = [{field.strip() for field in row} for row in csv.reader(lines)]
    pairs = Counter(
        pair
        for basket in baskets
        for pair in combinations(sorted(basket.union(*map(ancestors.get, basket))), 2)
    )
    nested = {tuple(sorted(pair)) for item in ancestors for pair in combinations([item, *ancestors[item]], 2)}
    options = {"hierarchy": public_data / "groceries_hierarchy.csv", "max_length": 2, "rules": False}
    with armining.mine(
        public_data / "groceries_baskets.csv", min_count=100, engine=engine_name, **options
    ) as model:
        itemsets = model.to_arrow("itemsets").to_pylist()
        counts = {tuple(row["items"]): row["support_count"] for row in itemsets if len(row["items"]) == 2}
        assert not any("no row" in remark for remark in model.summary["remarks"])
    assert counts == {pair: count for pair, count in pairs.items() if count >= 100 and pair not in nested}
