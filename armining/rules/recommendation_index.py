"""An index of a model's rules, which ranks the items that a basket lacks. Every task has the whole index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from armining import limits
from armining.errors import OptionError
from armining.execution.resources import open_temporary_scope
from armining.kernels.rules.rule_dominance import find_dominated_rules
from armining.kernels.rules.rule_matching import RuleTrie, build_rule_trie, match_best_rules
from armining.kernels.structures import sets, tries
from armining.kernels.structures.sets import BoolMask, CodeArray, SetArray
from armining.rules.application import RuleSet, encode_rule_sides
from armining.rules.rule_columns import validate_ranking_column
from armining.transactions import arrays
from armining.transactions.blocks import TransactionBlock
from armining.transactions.item_encoding import ItemEncoding
from armining.transactions.label_entries import add_model_labels
from armining.transactions.numpy_conversion import convert_to_arrow, convert_to_numpy
from armining.transactions.table_layout import ColumnBlock
from armining.transactions.vocabulary import Vocabulary, decode_indices, decode_sets

OUTPUT_MEASURES = pa.schema({"confidence": pa.float64(), "lift": pa.float64(), "support_count": pa.int64()})


class _EncodedRules(NamedTuple):
    """Rules with one-item consequents, as codes."""

    antecedents: SetArray
    consequents: CodeArray
    measures: pa.Table  # `OUTPUT_MEASURES`, and the ranking measure as `by`


@dataclass(frozen=True)
class RecommendationIndex:
    """Rules with one-item consequents, indexed in rank order. Dominated rules are omitted."""

    vocabulary: Vocabulary
    encoding: ItemEncoding
    rules: RuleTrie
    antecedents: SetArray  # distinct, as indices into `vocabulary.items`
    antecedent_indices: CodeArray  # for each rule
    output_measures: pa.Table
    excluded_items: pa.Array  # never recommended
    uses_fallback: bool

    @property
    def rule_count(self) -> int:
        return len(self.antecedent_indices)

    @property
    def recommendation_type(self) -> pa.DataType:
        item_type, labels = self.vocabulary.items.type, self.vocabulary.labels
        label_fields = [] if labels is None else [("label", labels.type)]
        return pa.struct(
            [("item", item_type), *OUTPUT_MEASURES, ("antecedent", pa.list_(item_type)), *label_fields]
        )

    def find_best_rules(self, block: TransactionBlock | ColumnBlock, k: int) -> SetArray:
        """Return, for each basket of `block`, the index of the best rule for each of its `k` best items."""
        baskets, groups = self.vocabulary.recode_block(self.encoding.encode_block(block))
        return match_best_rules(
            self.rules, baskets, groups if self.uses_fallback else np.full_like(groups, -1), k
        )

    def rank_items(self, block: TransactionBlock | ColumnBlock) -> pa.Array:
        """Return, for each basket of `block`, the consequents of all matching rules in rank order."""
        matches = self.find_best_rules(block, len(self.vocabulary))
        return decode_sets(SetArray(matches.offsets, self._get_item_indices(matches)), self.vocabulary.items)

    def compute_recommendations(self, k: int, block: TransactionBlock | ColumnBlock) -> pa.Array:
        """Return up to `k` of `recommendation_type` for each basket. Strings stay dictionary-encoded."""
        matches, items, labels = self.find_best_rules(block, k), self.vocabulary.items, self.vocabulary.labels
        item_indices, is_popular = self._get_item_indices(matches), matches.items >= self.rule_count
        null_mask = is_popular if is_popular.any() else None
        rules = matches.items if null_mask is None else matches.items[~is_popular]
        antecedents = decode_sets(sets.take_sets(self.antecedents, self.antecedent_indices[rules]), items)
        if null_mask is not None:
            antecedents = antecedents.take(pa.array(np.cumsum(~is_popular) - 1, mask=null_mask))
        measures = self.output_measures.take(pa.array(matches.items, mask=null_mask))
        fields = [
            decode_indices(item_indices, items),
            *map(arrays.combine_chunks, measures.columns),
            antecedents,
            *([] if labels is None else [decode_indices(item_indices, labels)]),
        ]
        values = pa.StructArray.from_arrays(fields, [field.name for field in self.recommendation_type])
        return pa.ListArray.from_arrays(pa.array(matches.offsets, pa.int32()), values)

    def _get_item_indices(self, matches: SetArray) -> CodeArray:
        """Return the consequents of `matches` as indices into `vocabulary.items`."""
        return self.vocabulary.item_indices[self.rules.consequents[matches.items]]


def build_recommendation_index(
    rule_set: RuleSet,
    by: str,
    exclude_items: Sequence[Any] = (),
    *,
    uses_fallback: bool = False,
    include_categories: bool = False,
) -> RecommendationIndex:
    """Index the rules, ranked by the column `by`, and the popular items. Neither has `exclude_items`."""
    validate_ranking_column(by, rule_set.rules.schema)
    vocabulary = rule_set.vocabulary
    excluded_items = add_model_labels(rule_set.encoding, vocabulary, exclude_items).resolve_entries(
        list(exclude_items)
    )
    is_eligible = arrays.find_indices(vocabulary.items, excluded_items) < 0
    if not include_categories:
        is_eligible &= ~match_categories(rule_set.encoding, vocabulary.items)
    eligible_mask = is_eligible[vocabulary.item_indices]
    batches = _collect_encoded_rules(rule_set, partial(_encode_rules, vocabulary, eligible_mask, by))
    antecedents = sets.concatenate_sets([batch.antecedents for batch in batches])
    consequents = np.concatenate([np.empty(0, np.int32), *(batch.consequents for batch in batches)])
    empty_measures = pa.Table.from_batches([], OUTPUT_MEASURES.append(pa.field("by", pa.float64())))
    measures = pa.concat_tables([empty_measures, *(batch.measures for batch in batches)])
    scores, confidences = (convert_to_numpy(measures[name], np.nan) for name in ("by", "confidence"))
    rows = np.flatnonzero(~find_dominated_rules(antecedents, consequents, scores, confidences))
    antecedents, consequents = sets.take_sets(antecedents, rows), consequents[rows]
    trie, nodes = tries.build_trie(antecedents)  # rare items come first, so few nodes have many children
    # In a trie of ascending items, node order is the lexicographic order of equally long antecedents.
    antecedents = sets.recode_items(antecedents, vocabulary.item_indices)
    lexicographic_ranks = tries.build_trie(antecedents)[1]
    order = np.lexsort(
        [
            lexicographic_ranks,
            sets.get_lengths(antecedents),
            vocabulary.item_indices[consequents],
            -convert_to_numpy(measures["support_count"])[rows],
            -scores[rows],  # NaN sorts last
        ]
    )
    _, first_rows, antecedent_indices = np.unique(lexicographic_ranks, return_index=True, return_inverse=True)
    return RecommendationIndex(
        vocabulary,
        rule_set.encoding,
        build_rule_trie(
            trie,
            nodes[order],
            consequents[order],
            _rank_popular_items(vocabulary, eligible_mask),
            len(vocabulary),
        ),
        sets.take_sets(antecedents, first_rows),
        antecedent_indices[order].astype(np.int32),
        measures.select(OUTPUT_MEASURES.names).take(convert_to_arrow(rows[order])).combine_chunks(),
        excluded_items,
        uses_fallback,
    )


def match_categories(encoding: ItemEncoding, items: pa.Array) -> BoolMask:
    """Return which `items` are hierarchy categories or attributes. In the `table` layout none is."""
    is_category = encoding.match_attribute_items(items)
    is_table = encoding.columns is not None and not encoding.has_attributes
    if encoding.hierarchy is not None and not is_table:
        is_category |= arrays.find_indices(items, encoding.hierarchy.ancestors) >= 0
    return is_category


def _rank_popular_items(vocabulary: Vocabulary, eligible_mask: BoolMask) -> SetArray:
    """Return the codes of `eligible_mask` in each group, by descending count and then ascending item."""
    codes = np.lexsort((vocabulary.item_indices, -vocabulary.counts, vocabulary.group_indices))
    codes = codes[eligible_mask[codes]]
    return sets.from_lengths(
        np.bincount(vocabulary.group_indices[codes], minlength=len(vocabulary.groups)), codes
    )


def create_index_limit_error(violation: str) -> OptionError:
    """Return the error for an index that is too large. `violation` is the predicate of its first sentence."""
    return OptionError(
        f"The model's rules with one-item consequents {violation}. Keep fewer, with with_rules and a higher "
        "min_confidence or min_lift, non_redundant or top_k."
    )


def _collect_encoded_rules(
    rule_set: RuleSet, encode: Callable[[pa.RecordBatch], _EncodedRules]
) -> list[_EncodedRules]:
    with open_temporary_scope():
        if rule_set.rule_count <= limits.MAX_RULES_DECODED_ON_DRIVER:
            return list(map(encode, rule_set.rules.iter_batches()))
        batches = rule_set.rules.read_batches().map_records(encode)
        if rule_set.rule_count > limits.MAX_INDEXED_RULES:
            rule_count = sum(batches.map_records(lambda batch: len(batch.consequents)).collect_records())
            if rule_count > limits.MAX_INDEXED_RULES:
                raise create_index_limit_error(
                    f"are {rule_count:,}, over the limit of {limits.MAX_INDEXED_RULES:,}"
                )
        return batches.collect_records()


def _encode_rules(
    vocabulary: Vocabulary, eligible_mask: BoolMask, by: str, rules: pa.RecordBatch
) -> _EncodedRules:
    antecedents, consequents = encode_rule_sides(vocabulary, rules)
    first_items = sets.get_first_items(consequents)
    rows = np.flatnonzero((sets.get_lengths(consequents) == 1) & eligible_mask[first_items])
    ranking_values = rules[by].cast(pa.float64())
    measures = pa.table({name: rules[name] for name in OUTPUT_MEASURES.names} | {"by": ranking_values})
    return _EncodedRules(
        sets.take_sets(antecedents, rows), first_items[rows], measures.take(convert_to_arrow(rows))
    )
