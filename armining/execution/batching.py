"""Grouping small records into batches that amortize a fixed cost."""

from collections.abc import Callable, Iterable, Iterator


def group_by_weight[T](
    records: Iterable[T], get_weight: Callable[[T], float], min_weight: float
) -> Iterator[list[T]]:
    """Yield lists of consecutive `records`. All but the last weigh at least `min_weight`.

    >>> list(group_by_weight(["a", "bb", "ccc", "d"], len, 3))
    [['a', 'bb'], ['ccc'], ['d']]
    """
    batch, total_weight = list[T](), 0.0
    for record in records:
        batch.append(record)
        total_weight += get_weight(record)
        if total_weight >= min_weight:
            yield batch
            batch, total_weight = [], 0.0
    if batch:
        yield batch
