"""The cost of `value_expr` and of `customer_col` on 1M baskets, against the same run without them."""

from collections.abc import Iterator

from scripts.benchmarks import runs
from scripts.benchmarks.cases import Case
from scripts.benchmarks.datasets import Receipts
from scripts.benchmarks.runners.python_api import mine_to_files
from scripts.benchmarks.workloads import compute_min_count, scale_quest

_MAX_COST = 1.6


def generate_cases(scale: float) -> Iterator[Case]:
    quest = scale_quest(1e6, scale)
    data, options = Receipts(quest), {"items_col": "items", "min_count": compute_min_count(quest)}
    plain_runs = {
        "whole process": runs.create_command_run(
            "mine DATA --output OUTPUT", data, engine="local", **options
        ),
        "warm local call": runs.create_local_run(mine_to_files, data, **options),
        "warm Spark session": runs.create_spark_run(mine_to_files, data, **options),
    }
    for setting, plain_run in plain_runs.items():
        for option_name, column in (("value_expr", "sales"), ("customer_col", "customer")):
            subject = runs.add_arguments(plain_run, **{option_name: column})
            yield Case(f"{option_name}, {setting}", subject, (plain_run,), {"cost": _MAX_COST})
