"""Rules that can never be an item's best rule, because a more general rule matches whenever they do."""

import numpy as np

from armining.kernels.compilation import kernel
from armining.kernels.structures.hashing import SetIndex, build_set_index, find_row
from armining.kernels.structures.sets import (
    BoolMask,
    CodeArray,
    Float64Array,
    Int64Array,
    SetArray,
    from_lengths,
    get_lengths,
)


def find_dominated_rules(
    antecedents: SetArray, consequents: CodeArray, scores: Float64Array, confidences: Float64Array
) -> BoolMask:
    """Mark the rules that have no higher score or confidence than one with a subset of their antecedent.

    With the same consequent, that rule ranks higher, since its support is no lower and its antecedent is
    shorter. It also meets every minimum confidence that the marked rule meets. Some may stay unmarked.
    """
    lengths = get_lengths(antecedents)
    keys = from_lengths(lengths + 1, np.insert(antecedents.items, antecedents.offsets[:-1], consequents))
    order = np.argsort(lengths.astype(np.uint16), kind="stable")  # a radix sort
    best_rules = _find_best_generalizations(build_set_index(keys)[0], order, np.array(scores))
    is_outranked: BoolMask = best_rules != np.arange(len(best_rules))
    return is_outranked & (confidences[best_rules] >= confidences)


@kernel
def _find_best_generalizations(set_index: SetIndex, order: Int64Array, scores: Float64Array) -> Int64Array:
    """Return the rule of highest score among each rule and those that dropping items one by one leads to.

    A row of `set_index` is a consequent followed by its antecedent. `order` lists the rules by length.
    """
    offsets, items = set_index.sets
    best_rules, subset = np.arange(len(order)), np.empty_like(items)
    for rule in order:
        start, length = offsets[rule], offsets[rule + 1] - offsets[rule] - 1
        for i in range(length):
            subset[i] = items[start + i]
        for dropped in range(length, 0, -1):
            if dropped < length:
                subset[dropped] = items[start + dropped + 1]
            parent = find_row(set_index, subset, 0, length)
            if parent >= 0 and scores[best_rules[parent]] >= scores[best_rules[rule]]:
                best_rules[rule] = best_rules[parent]
    return best_rules
