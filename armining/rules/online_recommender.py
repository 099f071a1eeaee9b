"""`Recommender`: recommendations for one basket at a time, in the calling thread."""

import functools
import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from armining.errors import OptionError
from armining.kernels.rules.single_basket import create_packed_workspace, match_packed_basket, pack_index
from armining.rules.basket_encoder import ArgumentTypeError, BasketEncoder, ValueLookup
from armining.rules.recommendation_index import OUTPUT_MEASURES, RecommendationIndex
from armining.transactions.numpy_conversion import convert_to_numpy

log = logging.getLogger("armining")

_MAX_CACHED_RECOMMENDATIONS = 1 << 17


class Recommendation(NamedTuple):
    """An item and its best rule. The rule's fields are None for an item of `fallback="popular"`."""

    item: Any
    label: str | None
    confidence: float | None
    lift: float | None
    support_count: int | None
    antecedent: tuple[Any, ...] | None


class _RuleDecoder:
    """Reads the rules of `index` through memoryviews, which return Python numbers faster than NumPy does."""

    def __init__(self, index: RecommendationIndex) -> None:
        vocabulary, labels = index.vocabulary, index.vocabulary.labels
        self._items = vocabulary.items.to_pylist()
        self._labels = [None] * len(self._items) if labels is None else labels.to_pylist()
        self._consequents = vocabulary.item_indices[index.rules.consequents].data
        self._confidences, self._lifts, self._support_counts = (
            convert_to_numpy(index.output_measures[name]).data for name in OUTPUT_MEASURES.names
        )
        self._antecedent_indices = index.antecedent_indices.data
        self._antecedent_offsets, self._antecedent_items = (array.data for array in index.antecedents)

    def decode_rule(self, rule: int) -> Recommendation:
        """Return the recommendation of `rule`, an index into `RuleTrie.consequents`."""
        item_index, items, offsets = self._consequents[rule], self._items, self._antecedent_offsets
        if rule >= len(self._antecedent_indices):
            return Recommendation(items[item_index], self._labels[item_index], None, None, None, None)
        row = self._antecedent_indices[rule]
        return Recommendation(
            items[item_index],
            self._labels[item_index],
            self._confidences[rule],
            self._lifts[rule],
            self._support_counts[rule],
            tuple([items[index] for index in self._antecedent_items[offsets[row] : offsets[row + 1]]]),
        )


class Recommender:
    """The result of `armining.load_recommender` or `Model.to_recommender`. It needs no engine and no files.

    It is immutable, thread-safe and picklable.

    >>> import armining
    >>> recommender = armining.mine([["milk", "bread"], ["tea"]]).to_recommender()
    >>> recommender.recommend(["milk", "soap"])[0]
    Recommendation(item='bread', label=None, confidence=1.0, lift=2.0, support_count=1, antecedent=('milk',))
    """

    def __init__(self, index: RecommendationIndex) -> None:
        vocabulary = index.vocabulary
        codes = np.lexsort([vocabulary.item_indices, vocabulary.group_indices])
        self._index, self._max_k = index, len(vocabulary) + 1
        self._packed_index = pack_index(
            index.rules, vocabulary.group_offsets, vocabulary.item_indices[codes], codes
        )
        self._encoder = BasketEncoder(index.encoding, vocabulary.items)
        self._groups = ValueLookup(vocabulary.groups, range(len(vocabulary.groups)), -1, "group")
        self._decode_rule = functools.lru_cache(_MAX_CACHED_RECOMMENDATIONS)(_RuleDecoder(index).decode_rule)
        workspace, matches = create_packed_workspace(index.rules)
        if len(vocabulary.groups):  # load the kernel before the first request
            match_packed_basket(self._packed_index, workspace, b"", 0, 1, False)
        self._idle_workspaces = [(workspace, matches.data)]  # a call removes one, so no two calls share it

    def recommend(
        self,
        basket: Iterable[Any] | Mapping[str, Any],
        k: int = 5,
        group: Any = None,
        *,
        attributes: Mapping[str, Any] | None = None,
    ) -> list[Recommendation]:
        """Return the best items that `basket` lacks, in the order of `Model.recommend`.

        Args:
            basket: The items; unknown ones are ignored. For the `table` layout, also a mapping from column
                to value.
            k: The maximum number of items.
            group: The basket's value of the model's `group_col`. An unknown group gets no items.
            attributes: The basket's values of the model's `attribute_cols`, by column.
        """
        if type(k) is not int or k < 1:
            k = _parse_k(k)
        encoded_basket = self._encoder.encode_basket(basket)
        if attributes is not None:
            encoded_basket += self._encoder.encode_row(attributes, "attributes")
        group_index = self._groups[None] if group is None else self._find_group(group)
        if group_index < 0:
            if group is None:
                log.warning(
                    "The model has rules for each %s: name one, as group=.", self._index.vocabulary.group_col
                )
            return []
        try:
            workspace, matches = self._idle_workspaces.pop()
        except IndexError:
            workspace, match_array = create_packed_workspace(self._index.rules)
            matches = match_array.data
        match_count = match_packed_basket(
            self._packed_index,
            workspace,
            encoded_basket,
            group_index,
            min(k, self._max_k),
            self._index.uses_fallback,
        )
        recommendations = list(map(self._decode_rule, matches[:match_count]))
        self._idle_workspaces.append((workspace, matches))
        return recommendations

    def _find_group(self, group: Any) -> int:
        if self._index.vocabulary.group_col is None:
            raise OptionError(f"group={group!r}, but the model has no groups: omit it.")
        return self._groups.find_value(group)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_idle_workspaces"):  # `__init__` sets it last
            _reject_change(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        _reject_change(name)

    def __reduce__(self) -> tuple[type[Recommender], tuple[RecommendationIndex]]:
        return type(self), (self._index,)

    def __repr__(self) -> str:
        return f"<armining.Recommender: {self._index.rule_count:,} indexed rules>"


def _parse_k(k: Any) -> int:
    is_integer = isinstance(k, int | np.integer) and not isinstance(k, bool)
    if not is_integer or k < 1:
        error_type = OptionError if is_integer else ArgumentTypeError
        raise error_type(f"k={k!r}: give the maximum number of items to recommend, an integer of 1 or more.")
    return int(k)


def _reject_change(name: str) -> NoReturn:
    raise AttributeError(f"A Recommender is immutable, so {name!r} cannot change: create another one.")
