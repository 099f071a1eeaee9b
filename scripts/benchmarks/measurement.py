"""Measurement of the runs of a case, and evaluation of its goals."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from scripts.benchmarks.answers import compare_answers
from scripts.benchmarks.cases import Case, Run, WorkerConfig, is_peer
from scripts.benchmarks.dataset_store import Dataset, DatasetStore
from scripts.benchmarks.workers import Sample, Worker

type Record = dict[str, Any]  # a JSON object

_SLOW_RUN_SECONDS = 10  # a slower baseline is sampled once, unless its tool is "armining"
_MIN_SAMPLE_COUNT, _SAMPLING_SECONDS = 3, 5  # further samples are taken only within this total
_SETTING_SEARCH_SECONDS = 60  # a slower peer's other settings are tried only with --thorough


@dataclass
class CaseMeasurer:
    """Measures cases, and owns their workers. A run whose key is in `run_records` is not repeated."""

    store: DatasetStore
    log_path: Path
    timeout_seconds: float
    is_thorough: bool
    run_records: dict[str, Record] = field(default_factory=dict)
    _workers: dict[WorkerConfig, Worker] = field(default_factory=dict)

    def measure_case(self, case: Case, sample_count: int, runs_peers: bool) -> Record:
        """Return the record of `case`. A peer's best time so far is the timeout of its later settings."""
        small_input = case.small_input and self._measure_run(
            case.small_input, sample_count, self.timeout_seconds
        )
        subject = self._measure_run(case.subject, sample_count, self.timeout_seconds)
        baselines: list[Record] = []
        for run in case.baselines:
            earlier_settings = [other for other in baselines if other["tool"] == run.tool != "armining"]
            best_seconds = min((other["seconds"] for other in filter(has_time, earlier_settings)), default=0)
            is_selected = runs_peers or not is_peer(run.tool)
            if run.key in self.run_records or (
                is_selected and (self.is_thorough or best_seconds < _SETTING_SEARCH_SECONDS)
            ):
                timeouts = (
                    self.timeout_seconds,
                    run.timeout_seconds,
                    best_seconds and max(best_seconds, _SLOW_RUN_SECONDS),
                )
                baselines.append(self._measure_run(run, sample_count, min(filter(None, timeouts))))
        return evaluate_case(case, subject, baselines, small_input)

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()

    def _measure_run(self, run: Run, sample_count: int, timeout_seconds: float) -> Record:
        if run.key not in self.run_records:
            first_sample = self._take_sample(run, timeout_seconds, computes_answer=True)
            is_warm_up = first_sample.seconds < run.warm_up_seconds and not first_sample.failure
            if run.tool != "armining" and first_sample.seconds >= _SLOW_RUN_SECONDS:
                sample_count = 1
            samples = [first_sample]
            while len(samples) < sample_count + is_warm_up and not samples[-1].failure:
                has_enough = len(samples) >= _MIN_SAMPLE_COUNT + is_warm_up
                if has_enough and sum(sample.seconds for sample in samples[is_warm_up:]) > _SAMPLING_SECONDS:
                    break
                samples.append(
                    self._take_sample(run, timeout_seconds + _SLOW_RUN_SECONDS, computes_answer=False)
                )
            if run.worker.is_isolated or samples[-1].failure:
                self._workers.pop(run.worker).close()
            samples = samples[-1:] if samples[-1].failure else samples[is_warm_up:]
            self.run_records[run.key] = _summarize_samples(run, samples) | {"answer": first_sample.answer}
        return self.run_records[run.key]

    def _take_sample(self, run: Run, timeout_seconds: float, computes_answer: bool) -> Sample:
        arguments = {
            name: self.store.get_path(value) if isinstance(value, Dataset) else value
            for name, value in run.arguments.items()
        }
        if run.worker not in self._workers:
            self._workers[run.worker] = Worker(run.worker, self.log_path)
        return self._workers[run.worker].take_sample(run.runner, arguments, timeout_seconds, computes_answer)


def evaluate_case(case: Case, subject: Record, baselines: list[Record], small_input: Record | None) -> Record:
    """Return the metrics of `case` and its missed goals. A baseline that timed out gives a lower bound."""
    baseline = find_fastest(baselines)
    metrics: dict[str, float] = {}
    if not subject["failure"]:
        metrics["seconds"] = subject["seconds"]
        metrics["peak megabytes"] = subject["peak_bytes"] / 1e6
        metrics["megabytes"] = subject["answer"].get("bytes", 0) / 1e6
        if baseline:
            metrics["speed-up"] = baseline["seconds"] / subject["seconds"]
            metrics["cost"] = subject["seconds"] / baseline["seconds"]
            metrics["memory"] = subject["peak_bytes"] / baseline["peak_bytes"]
        if small_input and not small_input["failure"]:
            metrics["growth"] = subject["seconds"] / small_input["seconds"]
            metrics["driver memory"] = subject["driver_bytes"] / small_input["driver_bytes"]
    comparisons = {
        compare_answers(subject["answer"], other["answer"]) for other in baselines if case.compares_answers
    } - {None}
    return {
        "subject": subject,
        "baselines": baselines,
        "small_input": small_input,
        "metrics": metrics,
        "goals": dict(case.goals),
        "missed_goals": [name for name, bound in case.goals.items() if not _meets_goal(name, metrics, bound)],
        "answers_agree": all(comparisons) if comparisons else None,
    }


def find_fastest(run_records: list[Record]) -> Record | None:
    """Return the fastest run that completed, or else the one with the shortest timeout."""
    timed_records = filter(has_time, run_records)
    return min(timed_records, key=lambda record: (bool(record["failure"]), record["seconds"]), default=None)


def has_time(run_record: Record) -> bool:
    """Return whether the record's `seconds` is a duration or a lower bound of one."""
    return run_record["failure"] in (None, "timeout")


def _meets_goal(name: str, metrics: Mapping[str, float], bound: float) -> bool:
    return name in metrics and (metrics[name] >= bound if name == "speed-up" else metrics[name] <= bound)


def _summarize_samples(run: Run, samples: list[Sample]) -> Record:
    return {
        "key": run.key,
        "tool": run.tool,
        "setting": run.arguments.get("algorithm") or run.arguments.get("partitions"),
        "seconds": statistics.median(sample.seconds for sample in samples),
        "samples": [round(sample.seconds, 4) for sample in samples],
        "peak_bytes": max(sample.peak_bytes for sample in samples),
        "driver_bytes": max(sample.driver_bytes for sample in samples),
        "failure": samples[-1].failure,
        "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
    }
