"""Every feature, and every pair of them, against brute force on seeded random baskets."""

import copy
from functools import cache, partial
from itertools import combinations, count
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest

import armining
from armining import OptionError, limits
from armining.options.declarations import Options, parse_options
from armining.pipeline.mining import run_mining_pipeline
from armining.transactions.encoded_reading import read_encoded_dataset
from armining.transactions.side_tables import SideTables
from tests.in_memory_data import collect_table, create_source
from tests.pickling_engine import PicklingEngine
from tests.rule_oracle import (
    HierarchyOracle,
    compute_expected_rules,
    count_possible_rules,
    create_support_counter,
    list_subsets,
)

HIERARCHY = pa.table(
    {"item": list("abccd"), "kind": ["x", "x", "x", "y", "y"], "top": ["t", "t", "t", None, None]}
)
# kind=x occurs under two departments, and department=p under two values of top.
SHARED_NAMES = pa.table(
    {
        "item": list("abcde"),
        "kind": ["x", "x", "y", "y", None],
        "department": ["p", "q", "p", "p", "q"],
        "top": ["t", None, "u", "u", None],
    }
)
FEATURES = {
    "defaults": {},
    "max_length": {"max_length": 3},
    "max_consequent": {"max_consequent": 1},
    "lift": {"min_lift": 1, "max_lift": 1.6},
    "closed": {"itemsets": "closed"},
    "maximal": {"itemsets": "maximal"},
    "maxminer": {"itemsets": "maximal", "algorithm": "maxminer"},
    "pincer": {"itemsets": "maximal", "algorithm": "pincer"},
    "apriori": {"algorithm": "apriori"},
    "fpgrowth": {"algorithm": "fpgrowth"},
    "sampling": {"strategy": "sampling"},
    "exclude": {"exclude_items": ["b"]},
    "hierarchy": {"hierarchy": HIERARCHY},
    "min_interest": {"hierarchy": HIERARCHY, "min_interest": 1.1},
    "shared_names": {"hierarchy": SHARED_NAMES},
    "shared_names_interest": {"hierarchy": SHARED_NAMES, "min_interest": 1.1},
    "item_supports": {"item_supports": {"f": 0.05, "a": 0.6, "c": 0.1}},
    "support_ratio": {"support_ratio": 0.45},
    "contains": {"contains": ["d"]},
    "sides": {"antecedent": ["a", "c", "d"], "consequent": ["e", "c"]},
    "keep": {"keep": [{"consequent": ["a"]}, {"contains": ["e", "c"]}]},
    "drop": {"drop": [{"contains": ["c"]}]},
    "non_redundant": {"non_redundant": True},
    "holm": {"significance": 0.3},
    "bh": {"significance": 0.3, "correction": "bh"},
    "uncorrected": {"significance": 0.05, "correction": "none"},
    "top_k": {"top_k": 7},
    "groups": {"group_col": "shop"},
}
INCOMPATIBLE_PAIRS = [
    *(
        {"top_k", second}
        for second in ("maximal", "maxminer", "pincer", "item_supports", "support_ratio", "holm", "bh")
    ),
    {"item_supports", "support_ratio"},
]
PAIRS = [
    (first, second)
    for first, second in combinations(FEATURES, 2)
    if not FEATURES[first].keys() & FEATURES[second].keys() and {first, second} not in INCOMPATIBLE_PAIRS
]


def generate_baskets(rng):
    is_present = rng.random((rng.integers(30, 70), 6)) < [0.6, 0.5, 0.4, 0.4, 0.35, 0.15]
    is_present[:, 4] = np.where(rng.random(len(is_present)) < 0.85, is_present[:, 2], is_present[:, 4])
    is_present[:, 0] |= is_present[:, 3]
    is_present[0] = True
    return [
        [item for item, is_in_basket in zip("abcdef", row, strict=True) if is_in_basket] for row in is_present
    ]


def compute_expected_tables(baskets, options):
    """Return the reported itemsets and rules of first group's `baskets`."""
    hierarchy = HierarchyOracle(options.get("hierarchy", HIERARCHY[:0]))
    get_ancestors = cache(hierarchy.get_ancestors)
    baskets = [set(basket) - set(options.get("exclude_items", ())) for basket in baskets]
    baskets = [basket.union(*map(hierarchy.join_rows, basket)) for basket in baskets]
    count_support, basket_count = create_support_counter(baskets), len(baskets)

    def compute_min_count(item):
        support = options.get("item_supports", {}).get(item, options.get("min_support", 0))
        item_count, ratio = count_support(frozenset([item])), options.get("support_ratio", 0)
        return next(n for n in count(1) if n / basket_count >= support and n / item_count >= ratio)

    min_counts = {item: compute_min_count(item) for item in set().union(*baskets)}
    frequent = [
        itemset
        for itemset in list_subsets(min_counts)
        if count_support(itemset) >= min(map(min_counts.get, itemset))
        and not any(get_ancestors(item) & itemset for item in itemset)
    ]
    subsumption_tests = {
        "all": lambda *_: False,
        "closed": lambda a, b: count_support(a) == count_support(b),
        "maximal": lambda *_: True,
    }
    is_subsumed = subsumption_tests[options.get("itemsets", "all")]
    itemsets = [
        itemset
        for itemset in frequent
        if len(itemset) <= options.get("max_length", 99)
        and not any(itemset < second and is_subsumed(itemset, second) for second in frequent)
    ]
    max_length = options.get("max_length") or max(map(len, frequent), default=0)
    frequent_items = {item for item in min_counts if frozenset([item]) in frequent}
    lowest_min_count = min(map(min_counts.get, frequent_items), default=basket_count + 1)
    eligible_items = {item for item in min_counts if count_support(frozenset([item])) >= lowest_min_count}
    test_count = count_possible_rules(len(frequent_items), max_length, len(eligible_items - frequent_items))
    parents = {item: hierarchy.get_parents(item) for item in min_counts}
    rules = compute_expected_rules(
        baskets, itemsets, options, test_count=test_count, parents=parents, get_ancestors=get_ancestors
    )
    if options.keys() & {"top_k", "keep", "drop", "antecedent", "consequent", "contains"}:
        itemsets = {frozenset(antecedent + consequent) for antecedent, consequent in rules}
    return {tuple(sorted(itemset)): count_support(itemset) for itemset in itemsets}, rules


def combine_features(names):
    return {"min_support": 0.12} | {**FEATURES[name] for name in names}


def draw_compatible_options(rng):
    names = []
    for name in rng.permutation(list(FEATURES))[:8]:
        if all((name, other) in PAIRS or (other, name) in PAIRS for other in names):
            names.append(name)
    return combine_features(names)


def run_pipeline(engine, baskets, shops, options):
    """Return the tables of itemsets and rules that the pipeline computes on `engine`."""
    source = create_source(baskets, shops)
    blocks = source.blocks.collect_records()
    source = copy.replace(
        source, blocks=engine.generate_records(len(blocks), lambda task: [blocks[task.index]])
    )
    supports = options.get("item_supports")
    side_tables = SideTables(
        hierarchy=options.get("hierarchy"),
        item_supports=supports and pa.table({"item": [*supports], "support": [*supports.values()]}),
    )
    parsed = parse_options(Options, options)
    dataset, encoding = read_encoded_dataset(source, parsed, side_tables)
    scored = run_mining_pipeline(dataset, encoding, parsed, side_tables)[1].scored
    itemsets, rules = collect_table(scored.itemsets), collect_table(scored.rules)
    assert (len(itemsets), len(rules)) == (scored.itemset_counts.sum(), scored.rule_counts.sum())
    return itemsets, rules


def check_against_brute_force(rng, options, mine_tables=None):
    """Compare `mine_tables(baskets, shops, options)`, by default the pickling engine's, with brute force."""
    baskets = generate_baskets(rng)
    shops = rng.choice(3, len(baskets), p=[0.7, 0.25, 0.05]).tolist() if "group_col" in options else None
    mine_tables = mine_tables or partial(run_pipeline, PicklingEngine(int(rng.integers(1, 5))))
    with patch.multiple(limits, MIN_LOCAL_COUNT=1, MIN_SAMPLE_SUPPORT_COUNT=3):
        tables = mine_tables(baskets, shops, options | {"partitions": int(rng.integers(1, 5))})
    itemsets, rules = (table.to_pylist() for table in tables)
    for shop in set(shops or [None]):
        shop_baskets = [basket for row, basket in enumerate(baskets) if shops is None or shops[row] == shop]
        expected_itemsets, expected_rules = compute_expected_tables(shop_baskets, options)
        actual_itemsets = [
            (tuple(row["items"]), row["support_count"]) for row in itemsets if row.get("shop") == shop
        ]
        assert sorted(actual_itemsets) == sorted(expected_itemsets.items())
        actual_rules = [
            (
                (tuple(row["antecedent"]), tuple(row["consequent"])),
                (row["support_count"], row["antecedent_count"], row["consequent_count"]),
            )
            for row in rules
            if row.get("shop") == shop
        ]
        assert sorted(actual_rules) == sorted(expected_rules.items())


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_pairs_of_features(first, second):
    rng = np.random.default_rng(list(f"{first}{second}".encode()))
    for support in (0.1, 0.2):
        threshold = {} if "top_k" in (first, second) and support == 0.1 else {"min_support": support}
        check_against_brute_force(rng, threshold | FEATURES[first] | FEATURES[second])


@pytest.mark.parametrize("seed", range(60))
def test_many_features_at_once(seed):
    rng = np.random.default_rng(seed)
    check_against_brute_force(rng, draw_compatible_options(rng))


@pytest.mark.parametrize(
    "names",
    [
        ("groups", "closed", "min_interest", "non_redundant"),
        ("item_supports", "sides", "bh"),
        ("top_k", "sampling", "exclude"),
    ],
    ids="-".join,
)
def test_features_through_the_public_interface(engine_name, names):
    def mine_tables(baskets, shops, options):
        data = pa.table({"items": baskets} | ({} if shops is None else {"shop": shops}))
        with armining.mine(data, engine=engine_name, **options) as model:
            assert model.summary["engine"] == engine_name
            return model.to_arrow("itemsets"), model.to_arrow("rules")

    check_against_brute_force(np.random.default_rng(0), combine_features(names), mine_tables)


@pytest.mark.parametrize(
    "template",
    [
        {"consequent": ["department=q"]},
        {"antecedent": ["top=t"]},
        {"drop": [{"contains": ["top=u"]}]},
        {"contains": ["department=p", "department=q"]},
    ],
    ids=str,
)
def test_category_templates_with_shared_names(template):
    check_against_brute_force(
        np.random.default_rng(0), {"min_support": 0.1, "hierarchy": SHARED_NAMES} | template
    )


@pytest.mark.parametrize("pair", [sorted(pair) for pair in INCOMPATIBLE_PAIRS], ids=str)
def test_pairs_of_incompatible_features_raise_option_error(pair):
    with pytest.raises(OptionError):
        parse_options(Options, FEATURES[pair[0]] | FEATURES[pair[1]])
