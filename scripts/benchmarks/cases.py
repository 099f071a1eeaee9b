"""The definition of a benchmark case: the measured run, its baselines, and its goals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.dataset_store import Dataset

type Metric = Literal[
    "speed-up",  # the fastest baseline's time, divided by the subject's
    "cost",  # its inverse
    "memory",  # the subject's peak memory, divided by the fastest baseline's
    "growth",  # the subject's time, divided by that of `small_input`
    "driver memory",  # the same ratio for the driver's peak memory
    "seconds",
    "peak megabytes",
    "megabytes",  # the answer's key "bytes": the output size
]


class WorkerConfig(NamedTuple):
    """The process that executes a run. Runs with equal configurations share one, unless `is_isolated`."""

    master: str | None = None  # of its Spark session, or None for no session
    heap_size: str = "2g"
    uses_kryo: bool = False
    is_isolated: bool = False  # the process ends after one run, so its peak memory is that run's
    label: str = ""  # separates otherwise equal configurations
    warm_up: Callable[..., None] | None = None  # called once, as `warm_up(spark, temporary_directory)`


@dataclass(frozen=True)
class Run:
    """A call of `runner(context, **arguments)` in a worker process.

    Attributes:
        tool: The name in reports. A tool whose name does not start with "armining" is a peer.
        runner: A module-level function. `context` is a `workers.RunContext`.
        arguments: Each `Dataset` value is replaced by its path.
        timeout_seconds: A timeout below `--limit`, for a run that is not worth waiting for.
        warm_up_seconds: A first sample that is shorter than this is discarded as a warm-up.
    """

    tool: str
    runner: Callable[..., DeferredAnswer | None]
    worker: WorkerConfig
    arguments: Mapping[str, Any]
    timeout_seconds: float | None = None
    warm_up_seconds: float = 2

    @property
    def key(self) -> str:
        """The identity of the run. Cases that share a run reuse its measurement."""
        arguments = ", ".join(
            f"{name}={value.storage_name if isinstance(value, Dataset) else value}"
            for name, value in self.arguments.items()
        )
        runner_name = f"{self.runner.__module__.rpartition('.')[2]}.{self.runner.__name__}"
        return f"{runner_name}({arguments}) on {self.worker.master}, {self.worker.heap_size}"


@dataclass(frozen=True)
class Case:
    """A comparison of `subject` with the fastest of `baselines`.

    Attributes:
        goals: A lower bound for "speed-up", and an upper bound for any other metric.
        small_input: The subject on a tenth of the input.
        compares_answers: Whether the baselines must give the subject's answer.
        requires_thorough: Whether the case runs only with `--thorough`.
        sample_count: The samples for each median, unless `--repeats` is given.
    """

    name: str
    subject: Run
    baselines: tuple[Run, ...] = ()
    goals: Mapping[Metric, float] = field(default_factory=dict)
    small_input: Run | None = None
    compares_answers: bool = True
    requires_thorough: bool = False
    sample_count: int = 3


def is_peer(tool: str) -> bool:
    """Return whether `tool` names a program other than armining."""
    return not tool.startswith("armining")
