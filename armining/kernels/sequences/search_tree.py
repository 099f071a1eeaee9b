"""The limits of a search for sequential patterns, and its output: the nodes of its tree in preorder."""

from typing import NamedTuple

from armining.kernels.compilation import inline
from armining.kernels.structures.sets import CodeArray, Float64Array

NODE_LENGTH, NODE_KEY, NODE_SUPPORT = 0, 1, 2  # the columns of a node
OVER_BUDGET = -1


class SearchLimits(NamedTuple):
    min_count: int
    max_length: int
    max_events: int
    supported_length: int  # a longer frequent pattern ends the search
    has_max_gap: bool  # if so, a subsequence of a frequent pattern may be infrequent
    budget: int  # patterns
    probe_length: int = 0  # if positive, only one path below each pattern of this length is searched


class SearchTree(NamedTuple):
    """The nodes that were found, and the state of each prefix of the current pattern, by its length."""

    nodes: CodeArray
    path: CodeArray  # the last key
    bounds: Float64Array  # from `bound_pattern_count`


@inline
def bound_pattern_count(path: CodeArray, bounds: Float64Array, length: int, has_max_gap: bool) -> float:
    """Return a lower bound on the frequent subpatterns of `path[1 : length + 1]`, plus at most one.

    `bounds` has the result for each prefix. Subpatterns are the distinct subsequences of the items or, with
    `has_max_gap`, the patterns that keep some items of every event.
    """
    if has_max_gap:
        event_size = 1
        while path[length - event_size + 1] & 1:
            event_size += 1
        other_events = float(bounds[length - event_size])
        return other_events * (2.0**event_size - 1)
    previous = float(bounds[length - 1])
    for index in range(length - 1, 0, -1):
        if path[index] >> 1 == path[length] >> 1:
            return 2 * previous - float(bounds[index - 1])
    return 2 * previous


@inline
def write_node(nodes: CodeArray, index: int, length: int, key: int, support: int) -> int:
    """Write a node to the row `index` if `nodes` has it, and return the next index."""
    if index < len(nodes):
        nodes[index, NODE_LENGTH], nodes[index, NODE_KEY], nodes[index, NODE_SUPPORT] = length, key, support
    return index + 1
