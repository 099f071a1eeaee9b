"""The inputs and minimum counts that several suites share."""

import math
from typing import NamedTuple

from scripts.benchmarks.datasets import PublicBaskets
from scripts.benchmarks.quest import Quest

RETAIL = PublicBaskets("retail")
T10 = PublicBaskets("T10I4D100K")
ONLINE_RETAIL = PublicBaskets("online_retail")
MUSHROOM = PublicBaskets("mushroom")
CHESS = PublicBaskets("chess")
CONNECT = PublicBaskets("connect")
GROCERIES = PublicBaskets("groceries")


class Workload(NamedTuple):
    data: PublicBaskets
    min_count: int

    @property
    def title(self) -> str:
        return f"{self.data.name} at {self.min_count:,}"


SPARSE_WORKLOADS = (
    Workload(RETAIL, 89),
    Workload(RETAIL, 18),
    Workload(T10, 20),
    Workload(ONLINE_RETAIL, 259),
)
DENSE_WORKLOADS = (Workload(MUSHROOM, 813), Workload(CHESS, 1918), Workload(CONNECT, 54046))


def scale_quest(basket_count: float, scale: float) -> Quest:
    """Return a data set of `basket_count * scale` baskets, and of at least 20,000."""
    return Quest(max(20_000, round(basket_count * scale)))


def compute_min_count(data: Quest) -> int:
    """Return the minimum count that equals a support of 0.1% in `data`."""
    return math.ceil(data.baskets / 1000)
