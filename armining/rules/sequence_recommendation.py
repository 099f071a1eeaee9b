"""Next-item recommendations: an index of sequential rules, which every task matches against histories."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining import limits
from armining.execution.tasks import TaskContext
from armining.kernels.sequences import matching
from armining.kernels.structures import sets
from armining.kernels.structures.sets import SetArray
from armining.kernels.structures.tries import Trie, build_trie
from armining.rules.application import RuleSet
from armining.rules.recommendation_index import OUTPUT_MEASURES, create_index_limit_error
from armining.rules.recommender import RECOMMENDATIONS_COLUMN
from armining.rules.rule_columns import validate_ranking_column
from armining.sequences import pattern_tokens
from armining.sequences.sequence_input import SequenceBatch
from armining.sequences.sequence_patterns import SequencePatterns
from armining.transactions import arrays
from armining.transactions.blocks import TransactionBlock, take_baskets
from armining.transactions.casting import cast_or_null
from armining.transactions.vocabulary import Vocabulary

_MAX_BATCH_RECOMMENDATIONS = 500_000


@dataclass(frozen=True)
class SequenceRuleIndex:
    """The rules with one-item consequents, in rank order, and a trie of their antecedents."""

    vocabulary: Vocabulary
    pattern_type: SequencePatterns  # with the time axis of the histories
    trie: Trie
    rules: matching.RankedRules
    recommendations: pa.StructArray  # for each rule

    def append_recommendations(
        self, k: int, _: TaskContext, batches: Iterator[SequenceBatch]
    ) -> Iterator[pa.RecordBatch]:
        """Yield the columns of `batches`, followed by each sequence's `k` best items."""
        k = min(k, self.pattern_type.code_count)
        batch_size = max(_MAX_BATCH_RECOMMENDATIONS // k, 1)
        for block, columns in batches:
            for start in range(0, len(columns), batch_size):
                rows = slice(start, min(start + batch_size, len(columns)))
                column = self._compute_recommendations(take_baskets(block, rows), k)
                yield columns[rows].append_column(RECOMMENDATIONS_COLUMN, column)

    def _compute_recommendations(self, block: TransactionBlock, k: int) -> pa.Array:
        block = block._replace(items=cast_or_null(block.items, self.vocabulary.items.type))
        database = self.pattern_type.unpack_rows(
            self.pattern_type.recode_block(self.vocabulary, block, None)[0]
        )
        best_rules = matching.find_best_rules(
            database, self.trie, self.pattern_type.code_count, self.rules, k
        )
        is_rule = best_rules != matching.NO_RULE
        matches = sets.from_lengths(is_rule.sum(axis=1), best_rules[is_rule])
        offsets = pa.array(matches.offsets, pa.int32())
        return pa.ListArray.from_arrays(offsets, self.recommendations.take(matches.items))


def build_sequence_rule_index(
    rule_set: RuleSet, pattern_type: SequencePatterns, by: str, excluded_items: pa.Array
) -> SequenceRuleIndex:
    """Index the rules that recommend none of `excluded_items`.

    They rank by `by`, then by support count, by item, and by the length and the items of the antecedent.
    """
    validate_ranking_column(by, rule_set.rules.schema)
    vocabulary, stride = rule_set.vocabulary, pattern_type.code_count
    table = _collect_rules(rule_set, excluded_items)
    lists, consequent_lists = (arrays.combine_chunks(table[side]) for side in ("antecedent", "consequent"))
    groups = arrays.combine_chunks(table[vocabulary.group_col]) if vocabulary.group_col else None
    antecedents = pattern_tokens.encode_patterns(lists, groups, vocabulary)
    consequents = vocabulary.encode_itemsets(consequent_lists, groups).items
    order = np.lexsort(
        [
            _rank_lexicographically(antecedents, vocabulary, stride),
            sets.get_lengths(antecedents),
            vocabulary.item_indices[consequents],
            -table["support_count"].to_numpy(),
            -table[by].to_numpy(),
        ]
    )
    trie, nodes = matching.build_pattern_trie(sets.take_sets(antecedents, order), stride)
    by_antecedent = sets.from_lengths(
        np.bincount(nodes, minlength=len(trie.items)), np.argsort(nodes, kind="stable")
    )
    fields = {
        "item": consequent_lists.flatten(),
        **{name: arrays.combine_chunks(table[name]) for name in OUTPUT_MEASURES.names},
        "antecedent": lists,
    }
    if vocabulary.labels is not None:
        fields["label"] = vocabulary.labels.take(vocabulary.item_indices[consequents])
    recommendations = pa.StructArray.from_arrays(list(fields.values()), list(fields)).take(order)
    rules = matching.RankedRules(by_antecedent, consequents[order])
    return SequenceRuleIndex(vocabulary, pattern_type, trie, rules, recommendations)


def _collect_rules(rule_set: RuleSet, excluded_items: pa.Array) -> pa.Table:
    """Return the rules whose consequent is one item that is not in `excluded_items`, without labels."""
    names = [name for name in rule_set.rules.schema.names if not name.endswith("nt_labels")]
    schema = pa.schema(map(rule_set.rules.schema.field, names))
    batches: list[pa.RecordBatch] = []
    rule_count = 0
    for batch in rule_set.rules.iter_batches():
        batch = (
            batch.select(names).filter(pc.equal(pc.list_value_length(batch["consequent"]), 1)).cast(schema)
        )
        batches.append(batch.filter(arrays.find_indices(batch["consequent"].flatten(), excluded_items) < 0))
        if (rule_count := rule_count + len(batches[-1])) > limits.MAX_INDEXED_RULES:
            raise create_index_limit_error(f"are over the limit of {limits.MAX_INDEXED_RULES:,}")
    return pa.Table.from_batches(batches, schema)


def _rank_lexicographically(patterns: SetArray, vocabulary: Vocabulary, stride: int) -> np.ndarray:
    """Return a key that sorts `patterns` of equal length like their lists of lists of items."""
    event_indices, codes = np.divmod(patterns.items.astype(np.int64), stride)
    tokens = event_indices * stride + vocabulary.item_indices[codes]
    rows = np.repeat(np.arange(sets.get_set_count(patterns)), sets.get_lengths(patterns))
    event_indices, item_indices = np.divmod(tokens[np.lexsort([tokens, rows])], stride)
    # An event that ends sorts before one that continues.
    keys = item_indices + stride * (np.diff(event_indices, prepend=-1) == 0)
    keys[patterns.offsets[:-1]] %= stride
    return build_trie(SetArray(patterns.offsets, keys.astype(np.int32)))[1]
