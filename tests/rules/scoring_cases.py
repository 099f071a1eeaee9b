"""Itemsets mined by brute force, to test rule scoring independently of the miners."""

import random
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from armining.itemsets.mined_itemsets import MinedItemsets
from armining.kernels.structures.sets import Itemsets
from armining.options.declarations import Options
from armining.rules.scoring import score_rules
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.item_hierarchy import LINK_SCHEMA, ItemHierarchy
from armining.transactions.vocabulary import Vocabulary
from tests import rule_oracle
from tests.in_memory_data import collect_table
from tests.pickling_engine import ListDataset, PicklingEngine
from tests.set_conversion import to_lists, to_set_array


def build_repeated_baskets(**repeat_counts):
    """`build_repeated_baskets(ab=2, c=1)` is two baskets {a, b} and one {c}."""
    return [set(items) for items, count in repeat_counts.items() for _ in range(count)]


def generate_random_baskets(seed, items="abcdefg", max_baskets=30):
    """Return random baskets of `items` with an injected pattern, so that some rules have high confidence."""
    rng = random.Random(seed)
    density, pattern = rng.uniform(0.2, 0.7), set(rng.sample(items, 3))
    return [
        {item for item in items if rng.random() < density} ^ (pattern if rng.random() < 0.1 else set())
        | (pattern if rng.random() < 0.3 else set())
        for _ in range(rng.randint(4, max_baskets))
    ]


@dataclass
class ScoringCase:
    groups: dict  # the baskets of each group; the key is None for ungrouped data
    min_count: int = 1
    itemset_type: str = "all"
    parents: dict | None = None
    core_count: int = 2
    itemsets: dict | None = None  # per group; passed explicitly where brute force is infeasible

    def __post_init__(self):
        self.parents = self.parents or {}
        self.groups = {
            group: [set(b).union(*(rule_oracle.find_ancestors(i, self.parents) for i in b)) for b in baskets]
            for group, baskets in self.groups.items()
        }
        self.support_counters = {
            group: rule_oracle.create_support_counter(baskets) for group, baskets in self.groups.items()
        }
        self.items = {
            group: [
                i
                for i in sorted(set().union(*baskets))
                if self.support_counters[group](frozenset([i])) >= self.min_count
            ]
            for group, baskets in self.groups.items()
        }
        self.itemsets = self.itemsets or {group: self._mine_group(group) for group in self.groups}
        self.max_lengths = {
            group: max(map(len, itemsets), default=0) for group, itemsets in self.itemsets.items()
        }
        self.codes = [
            (group, item)
            for group, items in self.items.items()
            for item in sorted(items, key=lambda item: self.support_counters[group](frozenset([item])))
        ]
        self.count_requests = []  # the itemsets passed to each call of the support counter

    def _mine_group(self, group):
        count = self.support_counters[group]
        frequent = [
            items
            for items in rule_oracle.list_subsets(self.items[group])
            if count(items) >= self.min_count
            and not any(rule_oracle.find_ancestors(item, self.parents) & items for item in items)
        ]
        if self.itemset_type == "closed":
            return [s for s in frequent if not any(s < t and count(s) == count(t) for t in frequent)]
        return [s for s in frequent if self.itemset_type == "all" or not any(s < t for t in frequent)]

    @property
    def encoding(self):
        links = [(item, parent) for item, parents in self.parents.items() for parent in parents]
        table = pa.table(list(map(list, zip(*links, strict=True))), schema=LINK_SCHEMA) if links else None
        item_type = self.vocabulary.items.type
        return ItemEncoding(
            item_type, pa.array([], item_type), hierarchy=ItemHierarchy.from_links(table) if links else None
        )

    @property
    def vocabulary(self):
        names = list(self.groups)
        columns = {
            "group": pa.array([names.index(group) for group, _ in self.codes], pa.int32()),
            "item": pa.array([item for _, item in self.codes], None if self.codes else pa.string()),
            "count": pa.array(
                [self.support_counters[g](frozenset([item])) for g, item in self.codes], pa.int64()
            ),
            "min_count": np.full(len(self.codes), self.min_count),
        }
        sizes = np.array([len(baskets) for baskets in self.groups.values()])
        return Vocabulary.from_table(
            pa.table(columns), pa.array(names), sizes, None if names == [None] else "shop"
        )

    def build_mined_itemsets(self, engine=None):
        engine = engine or PicklingEngine(self.core_count)
        rows = [
            sorted(self.codes.index((group, item)) for item in itemset)
            for group, itemsets in self.itemsets.items()
            for itemset in itemsets
        ]
        batches = [self._count_itemsets(rows[first::3]) for first in range(3) if rows[first::3]]
        cached = (
            ListDataset(engine, [batches[:1], [], batches[1:]])
            if isinstance(engine, PicklingEngine)
            else engine.distribute_records(batches).cache_records()
        )

        def count_itemsets(queries):
            self.count_requests.append(
                [tuple(row) for batch in queries.collect_records() for row in to_lists(batch)]
            )
            return engine.distribute_records([self._count_itemsets(self.count_requests[-1])]).cache_records()

        itemset_counts = [len(itemsets) for itemsets in self.itemsets.values()]
        code_mask, has_all_subsets = np.ones(len(self.codes), bool), self.itemset_type == "all"
        return MinedItemsets(
            self.vocabulary,
            cached,
            np.array(itemset_counts),
            np.array(list(self.max_lengths.values())),
            has_all_subsets,
            code_mask,
            code_mask,
            None,
            count_itemsets,
        )

    def _count_itemsets(self, rows):
        counts = [
            self.support_counters[self.codes[row[0]][0]](frozenset(self.codes[c][1] for c in row))
            for row in rows
        ]
        return Itemsets(to_set_array(rows), np.array(counts, np.int64))

    def score_rules(self, engine=None, **options):
        return score_rules(
            self.build_mined_itemsets(engine),
            self.encoding,
            Options(**options, group_col=self.vocabulary.group_col),
        )

    def count_possible_rules(self, group):
        return rule_oracle.count_possible_rules(len(self.items[group]), self.max_lengths[group])

    def compute_expected_rules(self, **options):
        return {
            (group, *rule): counts
            for group, baskets in self.groups.items()
            for rule, counts in rule_oracle.compute_expected_rules(
                baskets,
                self.itemsets[group],
                options,
                test_count=self.count_possible_rules(group),
                parents=self.parents,
            ).items()
        }


def collect_rules(scored):
    """Return the rules of `scored` in the form of `ScoringCase.compute_expected_rules`."""
    rows = collect_table(scored.rules).to_pylist()
    names = "support_count", "antecedent_count", "consequent_count"
    rules = {
        (row.get("shop"), tuple(row["antecedent"]), tuple(row["consequent"])): tuple(map(row.get, names))
        for row in rows
    }
    assert len(rules) == len(rows) == scored.rule_counts.sum()
    return rules


def format_rules(scored):
    """Return the rules of `scored`, whose items are letters, as strings such as "ab>c"."""
    return {
        f"{''.join(antecedent)}>{''.join(consequent)}" for _, antecedent, consequent in collect_rules(scored)
    }


def collect_support_counts(table):
    rows = collect_table(table).to_pylist()
    counts = {(row.get("shop"), frozenset(row["items"])): row["support_count"] for row in rows}
    assert len(counts) == len(rows)
    return counts
