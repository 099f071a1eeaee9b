"""`RecoverableItemsets`: the cached state of an `FPGrowthModel`, which may outlive its executors."""

import atexit
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from armining.errors import InputError
from armining.execution.dataset import CachedDataset
from armining.execution.recovery import restart_on_data_loss
from armining.execution.resources import ResourceScope
from armining.execution.tables import CachedTable
from armining.itemsets.mined_itemsets import MinedItemsets
from armining.options.declarations import Options
from armining.rules.application import RuleSet
from armining.rules.scoring import score_rules
from armining.spark.dataset import SparkCachedDataset
from armining.spark.errors import translate_spark_errors
from armining.transactions.item_encoding import ItemEncoding


class RecoverableItemsets:
    """The result of `compute_itemsets`, which is called again if the executors have lost that result.

    Garbage collection frees cached blocks. If `has_work_dir`, the files are deleted when the process exits,
    because a DataFrame may outlive its model.
    """

    def __init__(self, compute_itemsets: Callable[[], MinedItemsets], has_work_dir: bool = False) -> None:
        self._compute_itemsets, self._has_work_dir = compute_itemsets, has_work_dir
        with self._open_scope():
            mined = restart_on_data_loss(compute_itemsets)
        self._mined: MinedItemsets | None = mined
        self._rule_set: tuple[float, RuleSet] | None = None  # with its minimum confidence
        self._totals = _compute_totals(mined)
        self.basket_count = self._totals[0]

    def get_itemsets(self) -> MinedItemsets:
        return restart_on_data_loss(self._get_verified_itemsets, self._discard_cache)

    def get_rule_set(self, min_confidence: float) -> RuleSet:
        """Return the rules with one consequent that reach `min_confidence`."""
        return restart_on_data_loss(lambda: self._get_verified_rule_set(min_confidence), self._discard_cache)

    def _get_verified_itemsets(self) -> MinedItemsets:
        if self._mined is not None:
            _verify_cached(self._mined.itemsets)
            return self._mined
        with self._open_scope():
            mined = self._compute_itemsets()
        if _compute_totals(mined) != self._totals:
            raise InputError(
                "The model was lost with its executors, and its input has changed: fit it again."
            )
        self._mined = mined
        return mined

    def _get_verified_rule_set(self, min_confidence: float) -> RuleSet:
        if self._rule_set and self._rule_set[0] == min_confidence:
            if isinstance(rules := self._rule_set[1].rules, CachedTable):
                _verify_cached(rules.records)
            return self._rule_set[1]
        mined = self._get_verified_itemsets()
        encoding = ItemEncoding.create_identity(mined.vocabulary.items.type)
        with self._open_scope():
            scored = score_rules(mined, encoding, Options(min_confidence=min_confidence, max_consequent=1))
        rule_set = RuleSet(scored.rules, int(scored.rule_counts.sum()), mined.vocabulary, encoding)
        self._rule_set = min_confidence, rule_set
        return rule_set

    def _discard_cache(self) -> None:
        self._mined = self._rule_set = None

    def _open_scope(self) -> AbstractContextManager[object]:
        if not self._has_work_dir:
            return nullcontext()
        scope = ResourceScope()
        atexit.register(scope.release_reference)
        return scope.activate_scope()


def _compute_totals(mined: MinedItemsets) -> tuple[int, int, int]:
    """Return the numbers of baskets, of occurrences of frequent items, and of itemsets."""
    vocabulary = mined.vocabulary
    return int(vocabulary.basket_counts[0]), int(vocabulary.counts.sum()), int(mined.itemset_counts.sum())


def _verify_cached(dataset: CachedDataset[Any]) -> None:
    """Raise LostDataError if a block of `dataset` is lost. No record leaves the JVM."""
    with translate_spark_errors():
        cast(SparkCachedDataset[Any], dataset).create_input().count()
