"""The command line of scripts/benchmark."""

import json
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

import psutil
from cyclopts import App, Parameter

from scripts.benchmarks import reporting
from scripts.benchmarks.cases import is_peer
from scripts.benchmarks.dataset_store import DatasetStore
from scripts.benchmarks.measurement import CaseMeasurer, Record
from scripts.benchmarks.suites import list_suite_names, load_suite

SuiteName = Literal[*list_suite_names()]
WorkDirectory = Annotated[Path, Parameter(name="--folder", env_var="ARMINING_BENCHMARK_FOLDER")]

_DEFAULT_DIRECTORY = Path("~/.cache/armining-benchmark").expanduser()
_REPORTED_PACKAGES = ("armining", "pyspark", "numba", "pyarrow", "pyfim", "rusket", "mlxtend")

app = App(name="scripts/benchmark", version_flags=[], default_parameter=Parameter(negative=()))


@app.default
def run_suites(
    *suites: SuiteName,
    name_filters: Annotated[tuple[str, ...], Parameter(name="--case")] = (),
    sample_count: Annotated[int | None, Parameter(name="--repeats")] = None,
    timeout_seconds: Annotated[float, Parameter(name="--limit")] = 400,
    scale: float = 1,
    skips_peers: Annotated[bool, Parameter(name="--only-ours")] = False,
    resume: bool = False,
    thorough: bool = False,
    work_directory: WorkDirectory = _DEFAULT_DIRECTORY,
    public_data: Annotated[Path | None, Parameter(env_var="ARMINING_PUBLIC_DATA")] = None,
) -> int:
    """Benchmark armining against its peers. Each completed case is merged into results.json and results.md.

    The exit status is 1 if armining failed, or if two answers differ.

    Parameters
    ----------
    suites
        The suites to run. By default, all.
    name_filters
        Run only the cases whose name contains one of these substrings.
    sample_count
        The samples for each median. By default 3, up to 25 for short cases, and 1 for the sweep's commands.
        A peer that takes over 10 s is sampled once.
    timeout_seconds
        The timeout of a run, in seconds.
    scale
        A factor for the number of generated baskets. Each scale has its own result files.
    skips_peers
        Run no peer, and compare with their saved results.
    resume
        Keep the saved results, and measure only the missing runs.
    thorough
        Also sweep every option through the Spark commands, and try every setting of a slow peer.
    work_directory
        The directory for data, results and the log.
    public_data
        The directory of the public data sets.
    """
    path = _get_results_path(work_directory, scale)
    path.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {"suites": {}}
    results["machine"] = _describe_machine()
    reused_records = {
        run["key"]: run
        for run in _iter_run_records(results)
        if (resume or (skips_peers and is_peer(run["tool"])))
        and run["failure"] in (None, "timeout", "memory")
    }
    store = DatasetStore(path.parent / "data", public_data)
    measurer = CaseMeasurer(store, path.with_suffix(".log"), timeout_seconds, thorough, reused_records)
    has_failure = False
    with closing(measurer):
        for suite_name in suites or list_suite_names():
            for case in load_suite(suite_name).generate_cases(scale):
                matches_filter = not name_filters or any(text in case.name for text in name_filters)
                if matches_filter and (thorough or not case.requires_thorough):
                    record = measurer.measure_case(case, sample_count or case.sample_count, not skips_peers)
                    results["suites"].setdefault(suite_name, {})[case.name] = record
                    _write_results(results, path)
                    print(reporting.render_row(f"{suite_name}: {case.name}", record), flush=True)
                    has_failure |= bool(record["subject"]["failure"]) or record["answers_agree"] is False
    print(f"The results are in {path.with_suffix('.md')}. Its directory also has the JSON and the log.")
    return int(has_failure)


@app.command(name="cases")
def list_cases(*suites: SuiteName) -> None:
    """List the cases."""
    for suite_name in suites or list_suite_names():
        suite = load_suite(suite_name)
        print(f"{suite_name}: {suite.__doc__.splitlines()[0]}")
        for case in suite.generate_cases(1):
            print(f"  {case.name}{' (with --thorough)' * case.requires_thorough}")


@app.command(name="show")
def show_results(
    *, chart: Path | None = None, scale: float = 1, work_directory: WorkDirectory = _DEFAULT_DIRECTORY
) -> None:
    """Print the saved results as Markdown.

    Parameters
    ----------
    chart
        Also save a chart to this image file, such as docs/benchmark.png.
    """
    path = _get_results_path(work_directory, scale)
    if not path.exists():
        raise SystemExit(f"{path} does not exist: run a suite first.")
    results = json.loads(path.read_text())
    print(reporting.render_markdown(results))
    if chart:
        reporting.draw_chart(results, chart)


def _get_results_path(work_directory: Path, scale: float) -> Path:
    return work_directory.absolute() / ("results.json" if scale == 1 else f"results-at-{scale:g}.json")


def _iter_run_records(results: Record) -> Iterator[Record]:
    for cases in results["suites"].values():
        for case in cases.values():
            yield from filter(None, [case["subject"], case["small_input"], *case["baselines"]])


def _write_results(results: Record, path: Path) -> None:
    temporary_path = path.with_suffix(".tmp")
    temporary_path.write_text(json.dumps(results, indent=1))
    temporary_path.replace(path)
    path.with_suffix(".md").write_text(reporting.render_markdown(results), encoding="utf-8")


def _describe_machine() -> Record:
    versions = {package.name.lower(): package.version for package in metadata.distributions()}
    return {
        "cores": os.cpu_count(),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GB",
        "platform": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        **{name: versions[name] for name in _REPORTED_PACKAGES if name in versions},
    }


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are closed
    sys.exit(app())
