"""The depth-first search for high-utility itemsets, with the bounds of EFIM (Zida and others, 2017).

A node is an itemset, its *prefix*, with a projected database. A *row* of that database stands for the baskets
that contain the prefix and have the same remaining items. It has a summed value for each prefix item, and an
*entry* for each remaining item. The bounds count only positive values, so values may be negative.

The nodes on the current path share preallocated stacks, so the kernel allocates nothing and can be resumed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armining.kernels.compilation import in_place, inline
from armining.kernels.search.contract import Constraints, SearchShard
from armining.kernels.structures.hashing import hash_integer
from armining.kernels.structures.sets import CodeArray, Int64Array

FINISHED, OUTPUT_FULL, STACK_FULL = range(3)

# `end` is the offset after the row's last entry, and the next row's first. `key` hashes the entries' items.
ROW = np.dtype([("end", "u8"), ("weight", "i8"), ("prefix_value", "i8"), ("key", "u8")])
# `bound` is the highest value in this row of the prefix with `item` and any later items, or 0.
ENTRY = np.dtype([("item", "u4"), ("value", "i8"), ("bound", "i8")], align=True)
OCCURRENCE = np.dtype([("entry", "u4"), ("row", "u4")])
# The sums of an item over a node's rows. Its occurrences are `start:stop`.
EXTENSION = np.dtype(
    [("item", "u4"), ("start", "u4"), ("stop", "u4"), ("count", "i8"), ("value", "i8"), ("bound", "i8")],
    align=True,
)
# `item` and `hash` describe the extension that is being searched. The other fields are stack offsets.
NODE = np.dtype(
    [
        *((name, "i8") for name in ("row_start", "row_stop", "prefix_start", "item")),
        *((name, "i8") for name in ("extension_start", "next_extension", "extension_stop")),
        ("hash", "u8"),
    ]
)
PROGRESS = np.dtype([("depth", "i8"), ("itemset_count", "i8")])

_KEY_BITS = 64
_KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)

type RecordArray = NDArray[np.void]


class ValueStacks(NamedTuple):
    """The data of the nodes on the current path, root first."""

    rows: RecordArray  # row 0 is empty
    entries: RecordArray
    occurrences: RecordArray  # a node's entries, ordered by item
    prefix_values: Int64Array  # for each node, a matrix of rows by prefix items
    extensions: RecordArray


class ValueOutput(NamedTuple):
    """The buffers of one batch of itemsets."""

    offsets: Int64Array
    items: CodeArray
    values: Int64Array  # aligned with `items`
    counts: Int64Array


class ValueSearch(NamedTuple):
    """The parameters of a search, and its state apart from the stacks."""

    constraints: Constraints
    min_value: int
    shard: SearchShard
    shard_length: int  # itemsets of this length, with their subtrees, are divided among the shards
    nodes: RecordArray  # by prefix length; `next_extension` is negative until a node is indexed
    progress: RecordArray  # one element
    required_sizes: Int64Array  # after `STACK_FULL`, the minimum length of each field of `ValueStacks`
    # Scratch space:
    item_sums: RecordArray  # an `EXTENSION` per item; zero between steps
    item_keys: NDArray[np.uint64]  # zero between steps
    observed_items: NDArray[np.uint32]
    slots: NDArray[np.uint32]  # a hash table of rows, for four times the baskets


@in_place
def resume_search(search: ValueSearch, stacks: ValueStacks, output: ValueOutput) -> int:
    """Search until `FINISHED`, or until the caller must handle `OUTPUT_FULL` or `STACK_FULL`."""
    progress, constraints = search.progress[0], search.constraints
    while progress["depth"] >= 0:
        depth = progress["depth"]
        node = search.nodes[depth]
        if node["next_extension"] < 0:
            _index_node(search, stacks, depth)
        if node["next_extension"] == node["extension_stop"]:
            progress["depth"] -= 1
            continue
        extension = stacks.extensions[node["next_extension"]]
        node["item"] = extension["item"]
        node["hash"] = hash_integer(node["item"]) + (search.nodes[depth - 1]["hash"] if depth else _ONE)
        root = search.nodes[0]["item"]
        is_in_shard = (
            depth >= search.shard_length
            or np.int64(node["hash"] >> _ONE) % search.shard.shard_count == search.shard.shard_index
        )
        if (
            not constraints.root_mask[root]
            or extension["count"] < constraints.min_counts[root]
            or extension["bound"] < search.min_value
            or (depth + 1 == search.shard_length and not is_in_shard)
        ):
            node["next_extension"] += 1
            continue
        if output.offsets[progress["itemset_count"]] + depth >= len(output.items):
            return OUTPUT_FULL
        can_extend = depth + 1 < constraints.max_length
        if can_extend and not _has_stack_capacity(search, stacks, depth):
            return STACK_FULL
        if is_in_shard and extension["value"] >= search.min_value:
            _append_itemset(search, stacks, output, depth)
        if can_extend and _project_node(search, stacks, depth):
            progress["depth"] += 1
        node["next_extension"] += 1
    return FINISHED


@inline
def _index_node(search: ValueSearch, stacks: ValueStacks, depth: int) -> None:
    """Compute the entry bounds of the node at `depth`, and list its extensions with their occurrences."""
    node, rows, entries = search.nodes[depth], stacks.rows, stacks.entries
    row_start, row_stop = np.uint64(node["row_start"]), np.uint64(node["row_stop"])
    max_added_items = search.constraints.max_length - depth - 1
    observed_count = np.uint64(0)
    for row in range(row_start, row_stop):
        start, end = rows[np.uint64(row) - _ONE]["end"], rows[row]["end"]
        weight, prefix_value = rows[row]["weight"], rows[row]["prefix_value"]
        positive_sum = max_value = 0  # of the later entries
        for later_count in range(np.int64(end - start)):
            entry = entries[end - _ONE - np.uint64(later_count)]
            value, added_value = entry["value"], positive_sum
            if later_count > max_added_items and max_value <= positive_sum // max(max_added_items, 1):
                added_value = max_value * max_added_items
            entry["bound"] = bound = max(prefix_value + value + added_value, 0)
            positive_sum, max_value = positive_sum + max(value, 0), max(max_value, value)
            sums = search.item_sums[entry["item"]]
            search.observed_items[observed_count] = entry["item"]
            observed_count += np.uint64(sums["stop"] == 0)
            sums["stop"] += 1
            sums["count"] += weight
            sums["value"] += prefix_value + value
            sums["bound"] += bound
    offset, extension_index = np.int64(rows[row_start - _ONE]["end"]), node["extension_start"]
    # Low items come first. They lead to the longest itemsets, which reveal an exceeded budget early.
    for index in range(np.int64(observed_count) if depth else len(search.item_sums)):
        item = np.int64(search.observed_items[np.int64(observed_count) - 1 - index]) if depth else index
        sums, extension = search.item_sums[item], stacks.extensions[extension_index]
        extension["item"], extension["count"] = item, sums["count"]
        extension["value"], extension["bound"] = sums["value"], sums["bound"]
        extension["start"] = sums["start"] = offset
        offset += sums["stop"]
        extension["stop"] = offset
        extension_index += (sums["stop"] > 0) & (sums["bound"] >= search.min_value)
        sums["stop"] = sums["count"] = sums["value"] = sums["bound"] = 0
    node["next_extension"], node["extension_stop"] = node["extension_start"], extension_index
    if extension_index > node["extension_start"]:
        for row in range(row_start, row_stop):
            for entry_index in range(rows[np.uint64(row) - _ONE]["end"], rows[row]["end"]):
                sums = search.item_sums[entries[entry_index]["item"]]
                occurrence = stacks.occurrences[sums["start"]]
                occurrence["entry"], occurrence["row"] = entry_index, row
                sums["start"] += 1


@inline
def _has_stack_capacity(search: ValueSearch, stacks: ValueStacks, depth: int) -> bool:
    """Return whether `stacks` can take the next child of the node at `depth`, and set `required_sizes`."""
    node, sizes = search.nodes[depth], search.required_sizes
    extension = stacks.extensions[node["next_extension"]]
    row_count = np.int64(extension["stop"]) - np.int64(extension["start"])
    entry_stop = np.int64(stacks.rows[node["row_stop"] - 1]["end"])
    entry_count = entry_stop - np.int64(stacks.rows[node["row_start"] - 1]["end"])
    sizes[0] = node["row_stop"] + row_count
    sizes[1] = sizes[2] = entry_stop + entry_count
    sizes[3] = node["prefix_start"] + (node["row_stop"] - node["row_start"]) * depth + row_count * (depth + 1)
    sizes[4] = node["extension_stop"] + min(entry_count, len(search.item_keys))
    return bool(
        sizes[0] <= len(stacks.rows)
        and sizes[1] <= len(stacks.entries)
        and sizes[3] <= len(stacks.prefix_values)
        and sizes[4] <= len(stacks.extensions)
    )


@inline
def _append_itemset(search: ValueSearch, stacks: ValueStacks, output: ValueOutput, depth: int) -> None:
    """Write the next extension of the node at `depth` to `output`, with each item's summed value."""
    node, progress = search.nodes[depth], search.progress[0]
    extension, index = stacks.extensions[node["next_extension"]], progress["itemset_count"]
    start = output.offsets[index]
    for position in range(depth + 1):
        output.items[np.uint64(start + position)] = search.nodes[position]["item"]
        output.values[np.uint64(start + position)] = 0
    for occurrence in stacks.occurrences[extension["start"] : extension["stop"]]:
        _add_prefix_values(stacks, node, depth, occurrence, output.values, start)
    output.offsets[index + 1], output.counts[index] = start + depth + 1, extension["count"]
    progress["itemset_count"] += 1


@inline
def _add_prefix_values(
    stacks: ValueStacks, node: np.void, depth: int, occurrence: np.void, target: Int64Array, start: int
) -> None:
    """Add the values of the prefix items and the entry of `occurrence` to `target[start:]`."""
    source_start = node["prefix_start"] + (np.int64(occurrence["row"]) - node["row_start"]) * depth
    for position in range(depth):
        target[np.uint64(start + position)] += stacks.prefix_values[np.uint64(source_start + position)]
    target[np.uint64(start + depth)] += stacks.entries[occurrence["entry"]]["value"]


@inline
def _select_items(search: ValueSearch, stacks: ValueStacks, extension: np.void) -> tuple[int, bool]:
    """List the items that can follow `extension` in `observed_items`, and set their `item_keys`.

    Return their number, and whether sums of keys are bit masks, which identify a set of items.
    """
    observed_count = np.uint64(0)
    for occurrence in stacks.occurrences[extension["start"] : extension["stop"]]:
        row, bound = stacks.rows[occurrence["row"]], stacks.entries[occurrence["entry"]]["bound"]
        weight = row["weight"]
        for entry_index in range(np.uint64(occurrence["entry"]) + _ONE, row["end"]):
            item = stacks.entries[entry_index]["item"]
            sums = search.item_sums[item]
            search.observed_items[observed_count] = item
            observed_count += np.uint64(sums["count"] == 0)
            sums["count"] += weight
            sums["bound"] += bound
    conflicts, added_item = search.constraints.conflicts, np.int64(extension["item"])
    for offset in range(conflicts.offsets[added_item], conflicts.offsets[added_item + 1]):
        search.item_sums[conflicts.items[offset]]["count"] = 0
    min_count, selected_count = search.constraints.min_counts[search.nodes[0]["item"]], 0
    for item in search.observed_items[:observed_count]:
        sums = search.item_sums[item]
        search.observed_items[np.uint64(selected_count)] = item
        selected_count += (sums["count"] >= min_count) & (sums["bound"] >= search.min_value)
        sums["count"] = sums["bound"] = 0
    is_exact = selected_count <= _KEY_BITS
    for rank in range(selected_count):
        item = search.observed_items[rank]
        search.item_keys[item] = _ONE << np.uint64(rank) if is_exact else hash_integer(item) | _ONE
    return selected_count, is_exact


@inline
def _project_node(search: ValueSearch, stacks: ValueStacks, depth: int) -> bool:
    """Push the child for the next extension of the node at `depth`, unless no item can follow it."""
    node, child, rows, entries = search.nodes[depth], search.nodes[depth + 1], stacks.rows, stacks.entries
    extension = stacks.extensions[node["next_extension"]]
    selected_count, is_exact = _select_items(search, stacks, extension)
    if not selected_count:
        return False
    occurrences = stacks.occurrences[extension["start"] : extension["stop"]]
    slot_bits = 1
    while 1 << slot_bits < 2 * len(occurrences) and slot_bits <= selected_count:
        slot_bits += 1
    for slot in range(1 << slot_bits):
        search.slots[slot] = 0
    row_start = row_stop = node["row_stop"]
    prefix_start = node["prefix_start"] + (row_start - node["row_start"]) * depth
    for occurrence in occurrences:
        source = rows[occurrence["row"]]
        start = end = rows[np.uint64(row_stop - 1)]["end"]
        key = np.uint64(0)
        for entry_index in range(np.uint64(occurrence["entry"]) + _ONE, source["end"]):
            item = entries[entry_index]["item"]
            entries[end]["item"], entries[end]["value"] = item, entries[entry_index]["value"]
            key += search.item_keys[item]
            end += np.uint64(search.item_keys[item] != 0)
        if end == start:
            continue
        slot = int(np.int64((key * _KEY_MULTIPLIER) >> np.uint64(_KEY_BITS - slot_bits)))
        while True:
            row = search.slots[np.uint64(slot)]
            if not row or (
                rows[row]["key"] == key and (is_exact or _has_equal_items(stacks, row, start, end))
            ):
                break
            slot = (slot + 1) & ((1 << slot_bits) - 1)
        row_index = np.int64(row) if row else row_stop
        target, prefix_offset = (
            rows[np.uint64(row_index)],
            prefix_start + (row_index - row_start) * (depth + 1),
        )
        if row:
            shift = end - target["end"]
            for entry_index in range(start, end):
                entries[np.uint64(entry_index) - shift]["value"] += entries[entry_index]["value"]
        else:
            search.slots[np.uint64(slot)] = row_stop
            target["end"], target["key"], target["weight"], target["prefix_value"] = end, key, 0, 0
            for position in range(depth + 1):
                stacks.prefix_values[np.uint64(prefix_offset + position)] = 0
            row_stop += 1
        target["weight"] += source["weight"]
        target["prefix_value"] += source["prefix_value"] + entries[occurrence["entry"]]["value"]
        _add_prefix_values(stacks, node, depth, occurrence, stacks.prefix_values, prefix_offset)
    for item in search.observed_items[:selected_count]:
        search.item_keys[item] = 0
    child["row_start"], child["row_stop"], child["prefix_start"] = row_start, row_stop, prefix_start
    child["extension_start"], child["next_extension"] = node["extension_stop"], -1
    return True


@inline
def _has_equal_items(stacks: ValueStacks, row: int, start: int, end: int) -> bool:
    """Return whether `row` has the items of the entries `start:end`."""
    row_start, length = np.int64(stacks.rows[np.int64(row) - 1]["end"]), np.int64(end - start)
    if np.int64(stacks.rows[row]["end"]) - row_start != length:
        return False
    for offset in range(length):
        if stacks.entries[row_start + offset]["item"] != stacks.entries[np.int64(start) + offset]["item"]:
            return False
    return True
