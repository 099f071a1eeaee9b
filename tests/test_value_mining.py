"""`min_value`, `hierarchy_levels` and `across_level`, in random combination with other options."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import armining
from armining import limits
from armining.errors import BudgetError, OptionError
from tests.rule_oracle import HierarchyOracle, compute_expected_rules, list_subsets

COLUMNS = {"basket_col": "receipt", "item_col": "product", "value_expr": "price"}
PRODUCTS = [*"abcdef"]
LABELS = {"a": "Tea", "b": "Tea", "c": "Jam"}
LEVELS = ["product", "kind", "department"]


class Scenario:
    """Random receipts and options, with their result by brute force."""

    def __init__(self, seed, **overrides):
        generator = random.Random(seed)
        self.receipts = [
            {
                "shop": generator.choice("xy"),
                "weight": generator.randint(1, 3),
                "lines": [(product, generator.randint(-4, 12) / 4) for product in products],
            }
            for products in [
                PRODUCTS,
                *(generator.choices(PRODUCTS, k=generator.randint(1, 5)) for _ in range(14)),
            ]
        ]
        rows = [
            (product, generator.choice([*"klm", None]), generator.choice([*"ppqr", None]))
            for product in "aabcde"
        ]
        table = pa.table([pa.array(column, pa.string()) for column in zip(*rows, strict=True)], LEVELS)
        choices = {
            "min_value": [None, -1, 0, 4.25, 9, 15],
            "min_count": [None, None, 2, 3],
            "max_length": [None, 2, 3],
            "partitions": [None, 1, 2, 5],
            "threads": [1, 2, 3],
            "group_col": [None, "shop"],
            "weight_col": [None, "weight"],
            "min_confidence": [0, 0.5],
            "hierarchy": [None, table, table],
            "hierarchy_levels": [None, None, ["product"], ["product", "department"], ["kind"], LEVELS[1:]],
            "across_level": [None, "kind", "department"],
            "min_interest": [None, None, 1.1],
            "non_redundant": [None, None, True],
            "antecedent": [None, None, None, ["product=*"], ["Tea", "d"]],
            "consequent": [None, None, None, ["Jam", "e", "f"]],
            "item_supports": [None, None, None, {"Tea": 0.3, "b": 0.1}],
        }
        options = {name: generator.choice(values) for name, values in choices.items()} | overrides
        if options["hierarchy"] is None:
            options |= dict.fromkeys(["hierarchy_levels", "across_level", "min_interest", "antecedent"])
        self.levels = options["hierarchy_levels"] or LEVELS
        if "product" not in self.levels:
            options |= dict.fromkeys(["antecedent", "consequent", "item_supports"])
        self.options = {name: value for name, value in options.items() if value is not None}
        self.hierarchy = HierarchyOracle(table if "hierarchy" in self.options else table[:0])

    def mine_model(self, **options):
        lines = [
            {
                "receipt": index,
                "shop": receipt["shop"],
                "weight": receipt["weight"],
                "product": product,
                "price": price,
            }
            for index, receipt in enumerate(self.receipts)
            for product, price in receipt["lines"]
        ]
        return armining.mine(pa.Table.from_pylist(lines), labels=LABELS, **COLUMNS, **self.options | options)

    def compute_expected(self):
        """Return the count and value of each itemset and of each rule."""
        itemsets, rules = {}, {}
        for group in (
            {receipt["shop"] for receipt in self.receipts} if "group_col" in self.options else [None]
        ):
            baskets = [
                *self.expand_receipt(receipt) for receipt in self.receipts if group in (None, receipt["shop"])
            ]
            mined = self.find_itemsets(baskets)
            group_rules = self.find_rules(baskets, mined)
            rules |= {(group, left, right): mined[frozenset(left + right)] for left, right in group_rules}
            if self.options.keys() & {"across_level", "antecedent", "consequent"}:
                mined = {
                    frozenset(left + right): mined[frozenset(left + right)] for left, right in group_rules
                }
            itemsets |= {(group, tuple(sorted(items))): row for items, row in mined.items()}
        return itemsets, rules

    def expand_receipt(self, receipt):
        values = Counter()
        for product, price in receipt["lines"]:
            for item in filter(self.is_mined, self.hierarchy.join_rows(product)):
                values[item] += price
        return [values] * (receipt["weight"] if "weight_col" in self.options else 1)

    def is_mined(self, item):
        return (item.partition("=")[0] if "=" in item else "product") in self.levels

    def is_itemset(self, items):
        return not any(self.hierarchy.get_ancestors(item) & {*items} for item in items)

    def get_mined_parents(self, item):
        parents = self.hierarchy.get_parents(item)
        return {
            *({parent} if self.is_mined(parent) else self.get_mined_parents(parent)) for parent in parents
        }

    def find_itemsets(self, baskets):
        option, counts, values = self.options.get, Counter(), Counter()
        for basket in baskets:
            for items in map(frozenset, list_subsets(basket, 1, option("max_length"))):
                counts[items] += 1
                values[items] += sum(basket[item] for item in items)
        supports = {"a": 0.3, "b": 0.1} if option("item_supports") else {}

        def is_frequent(item, count):
            return (
                count / len(baskets) >= supports[item]
                if item in supports
                else count >= option("min_count", 1)
            )

        return {
            items: (count, values[items])
            for items, count in counts.items()
            if values[items] >= option("min_value", values[items])
            and any(is_frequent(item, count) for item in items)
            and self.is_itemset(items)
        }

    def find_rules(self, baskets, itemsets):
        meanings = {"product=*": PRODUCTS, "Tea": ["a", "b"], "Jam": ["c"]}
        templates = {
            side: [*meanings.get(entry, [entry]) for entry in self.options[side]]
            for side in self.options.keys() & {"antecedent", "consequent"}
        }
        rules = compute_expected_rules(
            [set(basket) for basket in baskets],
            itemsets,
            self.options | templates,
            parents={item: self.get_mined_parents(item) for basket in baskets for item in basket},
            get_ancestors=self.hierarchy.get_ancestors,
            is_itemset=self.is_itemset,
        )
        return [rule for rule in rules if self.is_across_level(*rule)]

    def is_across_level(self, *sides):
        if (level := self.options.get("across_level")) is None:
            return True
        left, right = (
            [
                {name for name in {item, *self.hierarchy.get_ancestors(item)} if name.startswith(f"{level}=")}
                for item in side
            ]
            for side in sides
        )
        return all(left + right) and not set().union(*left) & set().union(*right)


def read_result(model):
    def read_table(name, *columns):
        rows = model.to_arrow(name).to_pylist()
        table = {
            (row.get("shop"), *(tuple(row[column]) for column in columns)): (
                row["support_count"],
                row["value"],
            )
            for row in rows
        }
        assert len(table) == len(rows)
        return table

    return read_table("itemsets", "items"), read_table("rules", "antecedent", "consequent")


def create_lines(baskets, **columns):
    rows = [(index, *line) for index, basket in enumerate(baskets) for line in basket.items()]
    lines = pa.table([*map(list, zip(*rows, strict=True))], ["receipt", "product", "price"])
    for name, values in columns.items():
        lines = lines.append_column(name, pa.array(values).take(lines["receipt"]))
    return lines


@settings(max_examples=120)
@given(st.integers(0, 10**9))
def test_result_equals_brute_force(seed):
    scenario = Scenario(seed)
    with scenario.mine_model(engine="local") as model:
        assert read_result(model) == scenario.compute_expected()


@settings(max_examples=40)
@given(
    st.integers(0, 10**9),
    st.sampled_from(
        [
            {"itemsets": "closed"},
            {"itemsets": "maximal"},
            {"algorithm": "apriori", "strategy": "sampling"},
            {"significance": 0.9, "correction": "bh"},
            {"significance": 1, "correction": "bonferroni", "max_length": 2},
        ]
    ),
)
def test_across_level_only_filters_the_rules_of_other_searches(seed, options):
    scenario = Scenario(seed, min_value=None, across_level="department")
    unfiltered = read_result(scenario.mine_model(engine="local", across_level=None, **options))[1]
    expected = {rule: row for rule, row in unfiltered.items() if scenario.is_across_level(*rule[1:])}
    assert read_result(scenario.mine_model(engine="local", **options))[1] == expected


@pytest.mark.parametrize("partitions", [None, 3])
def test_spark_result_equals_brute_force(spark, partitions):
    scenario = Scenario(
        5, min_value=4.25, partitions=partitions, threads=None, group_col="shop", weight_col="weight"
    )
    expected = scenario.compute_expected()
    with scenario.mine_model(engine="spark") as model:
        assert read_result(model) == expected
    assert expected[1]


def test_input_beyond_task_memory_is_partitioned_by_item(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARTITION_ITEMS", 6 * 25)
    scenario = Scenario(1, min_value=4.25, partitions=None, hierarchy=None, min_count=None, consequent=None)
    with scenario.mine_model(
        engine="local", memory_limit=limits.MAX_TASK_MEMORY_BYTES * scenario.options["threads"]
    ) as model:
        assert model.summary["partitions"] > 1
        assert read_result(model) == scenario.compute_expected()
    monkeypatch.setattr(limits, "MAX_PARTITION_ITEMS", 6)
    with pytest.raises(BudgetError, match="Under min_value, the baskets of a few items exceed"):
        scenario.mine_model(engine="local")


def test_saved_model_is_rescored_with_its_values(tmp_path):
    options = {"min_value": 4.25, "hierarchy": None, "consequent": None, "non_redundant": None}
    Scenario(2, min_confidence=0, **options).mine_model(engine="local").save(tmp_path / "model")
    rescored = armining.load(tmp_path / "model", engine="local").with_rules(
        min_confidence=0.5, consequent=["Jam", "e"]
    )
    assert (
        read_result(rescored)
        == Scenario(2, min_confidence=0.5, **options | {"consequent": ["Jam", "e"]}).compute_expected()
    )


@pytest.mark.parametrize(("min_value", "expected"), [(0.3, [["a", "b"]]), (0.3000001, []), (1e300, [])])
def test_min_value_is_inclusive_and_exact(min_value, expected):
    model = armining.mine(
        create_lines([{"a": 0.1, "b": 0.2}]), min_value=min_value, engine="local", **COLUMNS
    )
    assert model.to_arrow("itemsets")["items"].to_pylist() == expected


def test_min_value_needs_no_support_but_obeys_one():
    lines = create_lines([{"caviar": 90, "toast": 1}, *[{"milk": 1}] * 200])
    for options, expected in [({}, [["caviar", "toast"], ["milk"]]), ({"min_support": 0.01}, [["milk"]])]:
        model = armining.mine(lines, min_value=91, engine="local", **COLUMNS, **options)
        assert sorted(model.to_arrow("itemsets")["items"].to_pylist()) == expected


def test_top_k_selects_among_the_rules_that_reach_min_value():
    lines = create_lines([{"a": 1, "b": 1}] * 9 + [{"c": 9, "d": 9}] * 3 + [{"e": 30, "f": 30}])
    model = armining.mine(lines, min_value=50, top_k=1, engine="local", **COLUMNS)
    assert sorted(model.to_arrow()["antecedent"].to_pylist()) == [["c"], ["d"]]


@pytest.mark.parametrize("min_value", [10, 990])
def test_subsets_of_a_large_basket_exceed_the_budget_without_enumeration(min_value):
    lines = create_lines([dict.fromkeys(range(1000), 1), {5: -5000}])
    with pytest.raises(BudgetError, match=r"at min_value=.*Too many subsets.*raise min_value"):
        armining.mine(lines, min_value=min_value, engine="local", **COLUMNS)


def test_group_over_budget_is_skipped():
    baskets = [dict.fromkeys(range(size), 1) for size in (2, 60, 7, 3)]
    options = {"min_value": 2, "max_itemsets": 100, "group_col": "shop", "on_group_budget": "skip"}
    model = armining.mine(create_lines(baskets, shop=[*"wxyz"]), engine="local", **COLUMNS, **options)
    assert model.to_arrow("groups")["status"].to_pylist() == ["mined", "over_budget", "over_budget", "mined"]
    assert Counter(model.to_arrow("itemsets")["shop"].to_pylist()) == {"w": 1, "z": 4}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value_expr": None}, "give value_expr"),
        ({"itemsets": "closed"}, "cannot be mined with itemsets='closed'"),
        ({"algorithm": "eclat"}, "cannot be mined with algorithm='eclat'"),
        ({"strategy": "sampling"}, "cannot be mined with strategy='sampling'"),
        ({"min_value": float("nan")}, "min_value=nan"),
    ],
)
def test_conflicting_option_is_rejected_before_reading(options, message):
    with pytest.raises(OptionError, match=message):
        armining.mine("missing.parquet", **{"min_value": 1, "value_expr": "price"} | options)


@pytest.mark.parametrize(
    ("engine_name", "name", "min_value", "itemset_count"),
    [
        ("local", "chess", 600_000, 583),
        ("local", "chess", 500_000, 24_979),
        ("local", "chess", 367_187, 982_465),
        ("local", "mushroom", 101_763, 994_546),
        ("local", "foodmart", 3_000, 85_034),
        ("spark", "chess", 500_000, 24_979),
    ],
    indirect=["engine_name"],
)
def test_itemset_count_equals_that_of_spmf(public_data, engine_name, name, min_value, itemset_count):
    options = {"basket_col": "basket_id", "item_col": "item", "value_expr": "value", "rules": False}
    path = public_data / "utility" / f"{name}.parquet"
    with armining.mine(path, min_value=min_value, engine=engine_name, **options) as model:
        values = model.to_arrow("itemsets")["value"]
    assert len(values) == itemset_count
    assert pc.min(values).as_py() >= min_value
