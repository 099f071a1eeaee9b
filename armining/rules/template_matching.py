"""Rule templates: the items that their entries cover, search constraints, validation, and rule matching."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from armining.errors import OptionError, find_similar_names, format_suggestion
from armining.kernels.rules.rule_generation import RuleArray
from armining.kernels.rules.support_lookup import ANTECEDENT, BOTH_SIDES, CONSEQUENT
from armining.kernels.structures import sets
from armining.kernels.structures.sets import BoolMask, CodeArray, Int64Array, SetArray
lazy from armining.rules import level_crossing

if TYPE_CHECKING:
    from armining.options.declarations import RuleOptions, Template
    from armining.transactions.dataset import TransactionDataset
    from armining.transactions.item_encoding import ItemEncoding

log = logging.getLogger("armining")

_MAX_COMPARED_NAMES = 20_000  # per shard, the most frequent items that are searched for similar names


class TemplateMask(NamedTuple):
    """The items, or codes, that the lists of one template cover."""

    antecedent: BoolMask
    consequent: BoolMask
    contains: list[BoolMask]  # per entry


class TemplateMasks(NamedTuple):
    keep: list[TemplateMask]
    drop: list[TemplateMask]
    across: level_crossing.ItemCategories | None = None  # for `across_level`

    @property
    def is_selective(self) -> bool:
        return bool(self.keep or self.drop or self.across)


def build_template_masks(
    options: RuleOptions, encoding: ItemEncoding, items: pa.Array, item_indices: CodeArray
) -> TemplateMasks:
    """Return the masks of the templates in `options` over `items[item_indices]`."""

    def match_any_entry(entries: list[Any] | None) -> BoolMask:
        is_covered = np.full(len(items), entries is None)
        for entry in entries or ():
            is_covered |= encoding.match_template_entry(entry, items)
        return is_covered[item_indices]

    def build_mask(template: Template) -> TemplateMask:
        contains = [match_any_entry([entry]) for entry in template.contains or ()]
        return TemplateMask(
            match_any_entry(template.antecedent), match_any_entry(template.consequent), contains
        )

    across = None
    if options.across_level is not None:
        across = level_crossing.ItemCategories.from_level(options.across_level, encoding, items, item_indices)
    return TemplateMasks(
        [*map(build_mask, options.keep_templates)], [*map(build_mask, options.drop or ())], across
    )


def compute_allowed_sides(masks: TemplateMasks, item_count: int) -> NDArray[np.uint8]:
    """Return, for each of the `item_count` items of `masks`, the sides of a kept rule on which it can be."""
    sides = np.full(item_count, 0 if masks.keep else BOTH_SIDES, np.uint8)
    for mask in masks.keep:
        sides[mask.antecedent] |= ANTECEDENT
        sides[mask.consequent] |= CONSEQUENT
    for mask in masks.drop:
        if len(mask.contains) == 1 and mask.antecedent.all() and mask.consequent.all():
            sides[mask.contains[0]] = 0
    if masks.across:
        sides[~masks.across.categorized_mask] = 0
    return sides


def derive_item_constraints(
    options: RuleOptions, encoding: ItemEncoding, items: pa.Array, counts: Int64Array
) -> tuple[BoolMask | None, BoolMask]:
    """Return the masks `(required, allowed)` over `items`, whose support counts are `counts`.

    Every kept rule has a required item and only allowed items. `required` is None if it would prune nothing.
    """
    masks = build_template_masks(options, encoding, items, np.arange(len(items), dtype=np.int32))
    allowed = compute_allowed_sides(masks, len(items)) != 0
    required = np.zeros(len(items), bool) if masks.keep else allowed

    def select_rarest(choices: list[BoolMask]) -> BoolMask:
        return min(choices, key=lambda choice: (counts[choice].sum(), choice.sum()))

    for mask in masks.keep:
        usable = allowed & (mask.antecedent | mask.consequent)
        required |= select_rarest(
            [usable & covered for covered in (mask.antecedent, mask.consequent, *mask.contains)]
        )
    if masks.across and (crossing := masks.across.find_required_items(counts * allowed)) is not None:
        required = select_rarest([required, crossing & allowed])
    return (required if (allowed & ~required).any() else None), allowed


def validate_entries_against_dataset(
    entries: list[tuple[str, Any]], encoding: ItemEncoding, dataset: TransactionDataset
) -> None:
    """Raise `OptionError` for one of the template `entries` that covers no item of `dataset`."""
    if not entries or not dataset.basket_count:
        return
    unmatched = encoding.find_unmatched_entries([entry for _, entry in entries], dataset)
    for list_name, entry in entries:
        if entry in unmatched:
            similar_names = [*names for names in dataset.map_shards(partial(_find_similar_items, str(entry)))]
            raise OptionError(_format_mismatch(list_name, entry, _describe_scope(encoding), similar_names))


def validate_entries_against_model(
    entries: list[tuple[str, Any]],
    encoding: ItemEncoding,
    items: pa.Array,
    summary: Mapping[str, Any],
) -> None:
    """Raise `OptionError` for one of `entries` that covers none of a model's `items` or `summary` items.

    If the data had other items too, the entry may be an infrequent item, so only log a warning.
    """
    if not entries or not summary["baskets"]:
        return
    if pa.types.is_string(items.type) or pa.types.is_integer(items.type):  # JSON preserves these types
        most_frequent = pa.array([row["item"] for row in summary["commonest_items"]], items.type)
        items = pa.concat_arrays([items, most_frequent]).unique()
    for list_name, entry in entries:
        if encoding.match_template_entry(entry, items).any():
            continue
        similar_names = _find_similar_items(
            str(entry), pa.table({"item": items, "count": np.ones(len(items))})
        )
        if len(items) >= summary["distinct_items"]:
            raise OptionError(_format_mismatch(list_name, entry, _describe_scope(encoding), similar_names))
        log.warning(_format_mismatch(list_name, entry, "frequent item", similar_names))


def _describe_scope(encoding: ItemEncoding) -> str:
    return (
        "item of hierarchy_levels"
        if encoding.levels and encoding.levels.omitted_columns
        else "item in the data"
    )


def _format_mismatch(list_name: str, entry: Any, scope: str, similar_names: list[str]) -> str:
    suggestion = format_suggestion(str(entry), similar_names, max_suggestions=3)
    return (
        f"{list_name}: {entry!r} covers no {scope}.{suggestion} "
        "Give an item, its label, one of its ancestors, or column=*."
    )


def _find_similar_items(entry: str, item_counts: pa.Table) -> list[str]:
    """Return up to three names of items of `item_counts`, or of their columns, similar to `entry`."""
    rows = np.argsort(-item_counts["count"].to_numpy(), kind="stable")[:_MAX_COMPARED_NAMES]
    names = [str(item) for item in item_counts["item"].take(rows).to_pylist()]
    if entry.endswith("=*"):
        names = [f"{name.partition('=')[0]}=*" for name in names if "=" in name]
    return find_similar_names(entry, names, 3)


def match_itemsets(masks: TemplateMasks, itemsets: SetArray) -> BoolMask:
    """Return which of `itemsets` satisfy the `contains` list of some `keep` template, if there is any."""
    is_match = np.full(sets.get_set_count(itemsets), not masks.keep)
    for mask in masks.keep:
        is_match |= _contains_all_entries(mask, itemsets)
    if masks.across:
        is_match &= _count_masked_items(~masks.across.categorized_mask, itemsets) == 0
    return is_match


def match_rules(masks: TemplateMasks, rules: RuleArray) -> BoolMask:
    """Return which of `rules` match some `keep` template, if there is any, and no `drop` template."""
    itemsets, rows, positions = rules.itemsets.sets, rules.itemset_indices, rules.consequent_positions
    itemset_starts = np.repeat(itemsets.offsets[rows], sets.get_lengths(positions))
    consequents = SetArray(positions.offsets, itemsets.items[itemset_starts + positions.items])

    def match_template(mask: TemplateMask) -> BoolMask:
        uncovered_counts = (
            _count_masked_items(~mask.antecedent, itemsets)[rows]
            - _count_masked_items(~mask.antecedent, consequents)
            + _count_masked_items(~mask.consequent, consequents)
        )
        is_match: BoolMask = (uncovered_counts == 0) & _contains_all_entries(mask, itemsets)[rows]
        return is_match

    is_kept = np.full(len(rows), not masks.keep)
    for mask in masks.keep:
        is_kept |= match_template(mask)
    for mask in masks.drop:
        is_kept &= ~match_template(mask)
    if masks.across:
        is_kept &= masks.across.match_rules(rules)
    return is_kept


def _contains_all_entries(mask: TemplateMask, itemsets: SetArray) -> BoolMask:
    is_match = np.ones(sets.get_set_count(itemsets), bool)
    for entry_mask in mask.contains:
        is_match &= _count_masked_items(entry_mask, itemsets) > 0
    return is_match


def _count_masked_items(code_mask: BoolMask, itemsets: SetArray) -> Int64Array:
    """Return the number of codes of `code_mask` in each of `itemsets`, none of which may be empty."""
    return np.add.reduceat(code_mask[itemsets.items], itemsets.offsets[:-1], dtype=np.int64)
