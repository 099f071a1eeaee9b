"""Sequential patterns, rules and recommendations by exhaustive enumeration.

A sequence is a mapping from time to a set of items, and a pattern is a tuple of ascending tuples.
"""

from collections import Counter
from itertools import combinations, pairwise, product
from math import inf

import pyarrow as pa

COLUMNS = {"sequence_col": "key", "time_col": "time", "item_col": "item"}


def generate_sequences(rng, sequence_count, max_event_size=2, item_count=4):
    def generate_sequence():
        times = rng.sample(range(-4, 8), rng.randint(1, 5))
        return {time: set(rng.choices(range(item_count), k=rng.randint(1, max_event_size))) for time in times}

    return [generate_sequence() for _ in range(sequence_count)]


def build_rows(sequences, convert_time=int, **columns):
    """Return a row for each item. Each of `columns` is a function of the sequence's index."""
    return [
        {"key": key, "time": convert_time(time), "item": item}
        | {name: function(key) for name, function in columns.items()}
        for key, sequence in enumerate(sequences)
        for time, items in sequence.items()
        for item in items
    ]


def build_table(sequences, convert_time=int, **columns):
    return pa.Table.from_pylist(build_rows(sequences, convert_time, **columns))


def iter_matches(sequence, min_gap=0, max_gap=inf, max_span=inf, max_events=5, max_length=inf):
    """Yield `(pattern, times)` for every match of every pattern in `sequence`."""
    subsets = {
        time: [subset for size in range(len(items)) for subset in combinations(sorted(items), size + 1)]
        for time, items in sequence.items()
    }
    for event_count in range(1, max_events + 1):
        for times in combinations(sorted(sequence), event_count):
            gaps = [later - earlier for earlier, later in pairwise(times)]
            if all(min_gap <= gap <= max_gap for gap in gaps) and times[-1] - times[0] <= max_span:
                for pattern in product(*map(subsets.get, times)):
                    if sum(map(len, pattern)) <= max_length:
                        yield pattern, times


def count_patterns(sequences, min_count, **constraints):
    counts = Counter()
    for sequence in sequences:
        counts.update({pattern for pattern, _ in iter_matches(sequence, **constraints)})
    return {pattern: count for pattern, count in counts.items() if count >= min_count}


def compute_rules(counts, sequence_count, min_confidence):
    """Return the three counts, the support, the confidence and the lift of each pattern's rule."""
    rules = {}
    for pattern, count in counts.items():
        if len(pattern) > 1 and count / counts[pattern[:-1]] >= min_confidence:
            antecedent_count, consequent_count = counts[pattern[:-1]], counts[pattern[-1:]]
            lift = count * sequence_count / (antecedent_count * consequent_count)
            measures = count / sequence_count, count / antecedent_count, lift
            rules[pattern] = count, antecedent_count, consequent_count, *measures
    return rules


def recommend_items(rules, history, k, **constraints):
    """Return `(item, antecedent)` of the `k` best items, by confidence."""
    now = max(history)
    antecedents = {
        pattern
        for pattern, times in iter_matches(history, **constraints)
        if now - times[-1] < constraints.get("max_gap", inf)
        and now - times[0] < constraints.get("max_span", inf)
    }
    ranked = sorted(
        (-values[4], -values[0], pattern[-1][0], sum(map(len, pattern)), pattern[:-1])
        for pattern, values in rules.items()
        if len(pattern[-1]) == 1 and pattern[:-1] in antecedents
    )
    best = {}
    for _, _, item, _, antecedent in ranked:
        best.setdefault(item, antecedent)
    return list(best.items())[:k]


def to_pattern(events):
    return tuple(map(tuple, events))


def read_patterns(table, **conditions):
    rows = [row for row in table.to_pylist() if conditions.items() <= row.items()]
    patterns = {to_pattern(row["sequence"]): row["support_count"] for row in rows}
    assert len(patterns) == len(rows)
    return patterns


def read_rules(table, **conditions):
    names = ("support_count", "antecedent_count", "consequent_count", "support", "confidence", "lift")
    rows = [row for row in table.to_pylist() if conditions.items() <= row.items()]
    rules = {to_pattern([*row["antecedent"], row["consequent"]]): tuple(map(row.get, names)) for row in rows}
    assert len(rules) == len(rows)
    return rules
