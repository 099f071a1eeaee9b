"""The cost of a comparison, against mining and saving both of its inputs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import armining
from scripts.benchmarks.answers import DeferredAnswer, checksum_columns
from scripts.benchmarks.cases import Case
from scripts.benchmarks.runs import create_local_run, create_spark_run
from scripts.benchmarks.workers import RunContext
from scripts.benchmarks.workloads import scale_quest

_ROLES = ("baseline", "current")
_MIN_SUPPORT, _MIN_CONFIDENCE = 0.001, 0.5


def generate_cases(scale: float) -> Iterator[Case]:
    for basket_count in (100_000, 1_000_000):
        data = scale_quest(2 * basket_count, scale)
        for engine, create_run in (("local", create_local_run), ("Spark", create_spark_run)):
            subject, baseline = (create_run(runner, data) for runner in (compare_halves, mine_halves))
            yield Case(
                f"compare {basket_count:,} baskets each, {engine}", subject, (baseline,), {"cost": 1.5}
            )


def compare_halves(context: RunContext, data: Path, engine: str) -> DeferredAnswer:
    """Measure `compare` and `save` on the two halves of the files in `data`."""
    inputs = _list_input_globs(data)
    with context.measure_time(), armining.compare(*inputs, **_create_options(engine)) as comparison:
        comparison.save(context.output_path)

    def checksum_mined_rules() -> dict[str, int]:
        changes, answer = pq.read_table(context.output_path / "changes"), {}
        for role in _ROLES:
            supports, confidences = (
                changes[f"{role}_{name}"].to_numpy() for name in ("support", "confidence")
            )
            rules = changes.filter(np.logical_and(supports >= _MIN_SUPPORT, confidences >= _MIN_CONFIDENCE))
            answer |= _checksum_rules(role, rules, f"{role}_confidence")
        return answer

    return checksum_mined_rules


def mine_halves(context: RunContext, data: Path, engine: str) -> DeferredAnswer:
    """Measure `mine` and `save` on each half of the files in `data`."""
    with context.measure_time():
        for role, glob in zip(_ROLES, _list_input_globs(data), strict=True):
            with armining.mine(glob, **_create_options(engine)) as model:
                model.save(context.output_path / role)
    return lambda: {
        **_checksum_rules(role, pq.read_table(context.output_path / role / "rules"), "confidence")
        for role in _ROLES
    }


def _create_options(engine: str) -> dict[str, Any]:
    return {"engine": engine, "min_support": _MIN_SUPPORT, "min_confidence": _MIN_CONFIDENCE}


def _list_input_globs(data: Path) -> list[str]:
    names = sorted(path.name for path in data.glob("*.parquet"))
    return [f"{data}/{{{','.join(half)}}}" for half in (names[::2], names[1::2])]


def _checksum_rules(role: str, rules: Any, measure: str) -> dict[str, int]:
    return checksum_columns(
        role, *(rules[name].combine_chunks() for name in ("antecedent", "consequent", measure))
    )
