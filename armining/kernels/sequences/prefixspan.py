"""The search for frequent sequential patterns: PrefixSpan, depth first.

A pattern is a set of *tokens*, `event index * stride + code`, so that it is stored and merged like an
itemset. Its first token is a code, its root.
"""

from collections.abc import Iterator

import numpy as np

from armining.kernels.compilation import inline, kernel
from armining.kernels.search.contract import ItemsetLimitExceeded, SearchShard
from armining.kernels.sequences.bitmask_search import (
    MAX_BITMASK_ITEMS,
    create_bitmask_buffers,
    search_with_bitmasks,
)
from armining.kernels.sequences.packing import ITEM, SequenceDatabase
from armining.kernels.sequences.projection import (
    OCCURRENCE_COUNT,
    SUPPORT,
    clear_counters,
    copy_frequent_entries,
    count_extensions,
    create_projection,
    deliver_occurrences,
    grow_rows,
    load_occurrences,
    reserve_occurrences,
)
from armining.kernels.sequences.search_tree import (
    NODE_KEY,
    NODE_LENGTH,
    NODE_SUPPORT,
    OVER_BUDGET,
    SearchLimits,
    SearchTree,
    bound_pattern_count,
    write_node,
)
from armining.kernels.sequences.subpattern_bound import has_too_many_subpatterns
from armining.kernels.structures.sets import BoolMask, CodeArray, Itemsets, SetArray

_INITIAL_NODE_CAPACITY = 1 << 22  # a larger result is first counted, and then found again
_TRIAL_BUDGET = 100_000  # with more patterns, the search first probes for an explosion
_MAX_PROBED_NODES = 300_000
_BATCH_TOKENS = 1 << 20
_MIN_PENDING_LIMIT, _PENDING_LIMIT_PER_ENTRY = 1 << 24, 16  # occurrences of patterns on the stack
_SHARED, _SKIPPED = -1, -2  # owners of a root
_START = 3  # the column of a node on the stack with its first occurrence


def mine_patterns(
    database: SequenceDatabase, root_mask: BoolMask, limits: SearchLimits, shard: SearchShard, stride: int
) -> Iterator[Itemsets]:
    """Yield the frequent patterns of `shard` whose root is in `root_mask`, with their support counts.

    Raise `ItemsetLimitExceeded` if they exceed `limits.budget`. It has a witness if, instead, a pattern is
    too long for `limits.supported_length` or for the memory of the search.
    """
    if has_too_many_subpatterns(database, len(root_mask), limits):
        raise ItemsetLimitExceeded
    owners = np.where(root_mask, _assign_roots(database, len(root_mask), shard), _SKIPPED).astype(np.int32)
    nodes = np.empty((min(_INITIAL_NODE_CAPACITY, limits.budget + len(owners)), 4), np.int32)
    trial_limits = limits._replace(budget=min(limits.budget, _TRIAL_BUDGET))
    node_count, failure = _search_patterns(database, owners, trial_limits, shard, nodes)
    if failure == OVER_BUDGET and limits.budget > _TRIAL_BUDGET:
        # A probed pattern has at most `2**max_length` subpatterns, so short ones cannot exceed the budget.
        uses_probes = limits.max_length >= (limits.budget // _MAX_PROBED_NODES).bit_length()
        for probe_length in (1, 2, 0) if uses_probes else (0,):
            stage_limits = limits._replace(probe_length=probe_length)
            node_count, failure = _search_patterns(database, owners, stage_limits, shard, nodes)
            if failure:
                break
    if failure:
        raise ItemsetLimitExceeded(np.zeros(max(failure, 0), np.int32))
    if node_count > len(nodes):
        nodes = np.empty((node_count, 4), np.int32)
        _search_patterns(database, owners, limits, shard, nodes)
    nodes = nodes[:node_count]
    path, start = np.zeros(nodes[:, NODE_LENGTH].max(initial=0), np.int32), 0
    while start < node_count:
        patterns, start = _expand_nodes(nodes, start, path, stride)
        yield patterns


def _assign_roots(database: SequenceDatabase, item_count: int, shard: SearchShard) -> CodeArray:
    """Return the shard of each root, or `_SHARED` if it is so frequent that shards divide its extensions."""
    owners = (np.arange(item_count) % shard.shard_count).astype(np.int32)
    if shard.shard_count > 1:
        entry_counts = np.bincount(database.entries[: database.entry_count, ITEM], minlength=item_count)
        owners[entry_counts * 16 * shard.shard_count > database.entry_count] = _SHARED
    return owners


@inline
def _get_priority(counters: CodeArray, key: int) -> int:
    """Return the priority of the extension `key`. Searching the highest first detects an explosion early.

    An item that joins the last event always doubles `bound_pattern_count`, unless it is a repetition.
    """
    return ((key & 1) << 32) + int(counters[key, SUPPORT])


@kernel
def _search_patterns(
    database: SequenceDatabase, owners: CodeArray, limits: SearchLimits, shard: SearchShard, nodes: CodeArray
) -> tuple[int, int]:
    """Write the search tree to `nodes` in preorder, as far as it fits. Another shard's node has support 0.

    Return the node count, and 0, `OVER_BUDGET`, or the length of a pattern that is too long.
    """
    projection = create_projection(database, len(owners))
    counters, keys = projection.counters, projection.keys
    level_count = min(limits.max_length, limits.supported_length, database.entry_count) + 2
    path, bounds = np.zeros(level_count, np.int32), np.ones(level_count, np.float64)
    event_counts, entry_ends = np.zeros(level_count, np.int64), np.empty(level_count, np.int64)
    selected, tree = np.empty_like(keys), SearchTree(nodes, path, bounds)
    buffers = create_bitmask_buffers(database, len(owners), level_count)
    stack, pending = np.empty((len(keys), 4), np.int32), np.empty((database.entry_count, 4), np.int32)
    max_pending = min(max(_MIN_PENDING_LIMIT, _PENDING_LIMIT_PER_ENTRY * database.entry_count), 2**31 - 2)
    stack_size = pending_count = node_count = pattern_count = length = int(np.int64(0))  # not a literal type
    count, entry_ends[0] = len(database.roots), database.entry_count + 1
    is_probe, probed_count = limits.probe_length > 0, 0.0
    while True:
        appends_events = event_counts[length] < limits.max_events
        key_count = count_extensions(database, projection, count, length, appends_events)
        selected_count = scanned_entry_count = frequent_entry_count = best = 0
        for key in keys[:key_count]:
            scanned_entry_count += counters[key, OCCURRENCE_COUNT]
            if counters[key, SUPPORT] < limits.min_count:
                continue
            frequent_entry_count += counters[key, OCCURRENCE_COUNT]
            if length == 0 and owners[key >> 1] != _SHARED and owners[key >> 1] != shard.shard_index:
                continue
            selected[selected_count] = key
            if _get_priority(counters, key) > _get_priority(counters, selected[best]):
                best = selected_count
            selected_count += 1
        divides_children = length == 1 and owners[path[1] >> 1] == _SHARED and not is_probe
        if 0 < limits.probe_length <= length and selected_count:
            selected[0], selected_count, best = selected[best], 1, 0
        uses_bitmasks = length > 0 and not (divides_children or is_probe or database.needs_all_occurrences)
        if uses_bitmasks and 0 < selected_count <= MAX_BITMASK_ITEMS:
            budget = limits.budget - pattern_count
            added_count, failure = search_with_bitmasks(
                database,
                projection.occurrences[:count],
                selected[:selected_count],
                buffers,
                limits,
                tree,
                length,
                node_count,
                budget,
            )
            if failure:
                return node_count, failure
            node_count, pattern_count = node_count + added_count, pattern_count + added_count
        elif selected_count:
            if length >= limits.supported_length or pending_count > max_pending:
                return node_count, length + 1
            selected[best], selected[selected_count - 1] = selected[selected_count - 1], selected[best]
            if stack_size + selected_count > len(stack):
                stack = grow_rows(stack, stack_size, stack_size + selected_count)
            is_last_level, used_count = length + 1 == limits.max_length, pending_count
            for key in selected[:selected_count]:
                if (
                    divides_children
                    and ((path[1] >> 1) + (key >> 1)) % shard.shard_count != shard.shard_index
                ):
                    continue
                write_node(stack, stack_size, length + 1, key, counters[key, SUPPORT])
                stack[stack_size, _START], stack_size = pending_count, stack_size + 1
                if not is_last_level:
                    pending_count = reserve_occurrences(database, counters, key, pending_count)
            if pending_count > len(pending):
                pending = grow_rows(pending, used_count, pending_count)
            if pending_count > used_count:
                # An item that does not extend this pattern extends none of its descendants.
                if (
                    length > 0
                    and appends_events
                    and not limits.has_max_gap
                    and 4 * frequent_entry_count < 3 * scanned_entry_count
                    and entry_ends[length] + database.entry_count < len(database.entries)
                ):
                    entry_ends[length] = copy_frequent_entries(
                        database, projection, count, limits.min_count, entry_ends[length]
                    )
                deliver_occurrences(database, projection, count, length, appends_events, pending)
        clear_counters(projection, key_count)
        count = 0
        while count == 0:
            if stack_size == 0 or pattern_count > limits.budget:
                return node_count, OVER_BUDGET if pattern_count > limits.budget else 0
            stack_size -= 1
            length, key, start = (
                stack[stack_size, NODE_LENGTH],
                stack[stack_size, NODE_KEY],
                stack[stack_size, _START],
            )
            path[length], entry_ends[length] = key, entry_ends[length - 1]
            event_counts[length] = event_counts[length - 1] + 1 - (key & 1)
            bounds[length] = bound_pattern_count(path, bounds, length, limits.has_max_gap)
            if 0 < limits.probe_length <= length:  # no other path has the subpatterns that keep its prefix
                previous_bound = bounds[length - 1] if length > limits.probe_length else 0.0
                probed_count += (bounds[length] - previous_bound) / 2**limits.probe_length
                if node_count > _MAX_PROBED_NODES:
                    return node_count, 0
            if max(bounds[length] - 1, probed_count) > limits.budget:
                return node_count, OVER_BUDGET
            is_reported = length > 1 or owners[key >> 1] != _SHARED or shard.shard_index == 0
            support = stack[stack_size, NODE_SUPPORT] if is_reported else 0
            node_count = write_node(nodes, node_count, length, key, support)
            pattern_count += is_reported
            load_occurrences(database, projection, pending, start, pending_count, length)
            count, pending_count = pending_count - start, start


@kernel
def _expand_nodes(nodes: CodeArray, start: int, path: CodeArray, stride: int) -> tuple[Itemsets, int]:
    """Return a batch of the patterns of `nodes[start:]`, and the next `start`. `path` has the last tokens."""
    stop, token_count = start, 0
    while stop < len(nodes) and token_count < _BATCH_TOKENS:
        stop, token_count = stop + 1, token_count + nodes[stop, NODE_LENGTH]
    offsets, counts = np.zeros(stop - start + 1, np.int64), np.empty(stop - start, np.int64)
    tokens, row = np.empty(token_count, np.int32), 0
    for node in range(start, stop):
        length, key = nodes[node, NODE_LENGTH], nodes[node, NODE_KEY]
        event_index = 0 if length == 1 else path[length - 2] // stride + 1 - (key & 1)
        path[length - 1] = event_index * stride + (key >> 1)
        if nodes[node, NODE_SUPPORT]:
            for index in range(length):
                tokens[offsets[row] + index] = path[index]
            offsets[row + 1], counts[row] = offsets[row] + length, nodes[node, NODE_SUPPORT]
            row += 1
    return Itemsets(SetArray(offsets[: row + 1], tokens[: offsets[row]]), counts[:row]), stop
