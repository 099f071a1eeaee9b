"""Benchmark results as Markdown tables and as a chart."""

import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

lazy from matplotlib.figure import Figure

from scripts.benchmarks.cases import is_peer
from scripts.benchmarks.measurement import Record, find_fastest, has_time
from scripts.benchmarks.suites import summarize_suite

_HEADINGS = ("case", "armining", "against", "result (goal)", "peak memory", "answers")
_AGREEMENT_LABELS = {True: "equal", False: "**DIFFERENT**", None: "not compared"}
_TOOL_COLORS = {
    "armining": "#1b6ca8",
    "MLlib": "#e08a3c",
    "rusket": "#7a9e7e",
    "PyFIM": "#9a8fb8",
    "mlxtend": "#c96f6f",
}


def render_markdown(results: Record) -> str:
    """Return the machine description, and a table and a summary for each suite in `results`."""
    lines = ["; ".join(f"{name} {value}" for name, value in results["machine"].items())]
    for suite_name, cases in results["suites"].items():
        lines += ["", f"## {suite_name}", "", _join_fields(_HEADINGS), _join_fields(["---"] * len(_HEADINGS))]
        lines += [render_row(name, case) for name, case in cases.items()]
        for paragraph in summarize_suite(suite_name, cases):
            lines += ["", paragraph]
    return "\n".join(lines) + "\n"


def render_row(name: str, case: Record) -> str:
    """Return the table row of the case record `case`."""
    baselines = [f"{_format_tool(run)} {_format_time(run)}" for run in _iter_best_settings(case)]
    if case["small_input"]:
        baselines.append(f"a tenth of the input {_format_time(case['small_input'])}")
    goals = case["goals"] or {"speed-up" if case["baselines"] else "seconds": None}
    runs = filter(None, (case["subject"], find_fastest(case["baselines"])))
    return _join_fields(
        [
            name,
            _format_time(case["subject"]),
            "; ".join(baselines),
            "; ".join(_format_metric(metric, case, bound) for metric, bound in goals.items()),
            " against ".join(_format_memory(run["peak_bytes"]) for run in runs),
            _AGREEMENT_LABELS[case["answers_agree"]],
        ]
    )


def describe_geometric_mean(description: str, cases: Iterable[Record], goal: float) -> Iterator[str]:
    """Yield a sentence with the geometric mean of the speed-ups of `cases`, if any has one."""
    if ratios := [case["metrics"]["speed-up"] for case in cases if "speed-up" in case["metrics"]]:
        mean = statistics.geometric_mean(ratios)
        text = f"{_format_number(mean)} (at least {goal:g})"
        text = text if mean >= goal else f"**{text}, missed**"
        yield f"Geometric mean of the speed-ups {description}, over {len(ratios)}: {text}."


def draw_chart(results: Record, path: Path) -> None:
    """Save a bar chart of the end-to-end cases that have a speed-up goal against a peer to `path`."""
    cases = {
        name: case
        for suite_name in ("local", "mllib", "libraries")
        for name, case in results["suites"].get(suite_name, {}).items()
        if "speed-up" in case["goals"].keys() & case["metrics"].keys()
        and is_peer(find_fastest(case["baselines"])["tool"])
    }
    figure = Figure((9, 1.4 + 0.45 * len(cases)), dpi=130, layout="constrained")
    axes, bars_by_tool = figure.subplots(), {}
    for index, case in enumerate(cases.values()):
        baseline = find_fastest(case["baselines"])
        ratio = f", {_get_bound_prefix(baseline)}{_format_number(case['metrics']['speed-up'])} times as long"
        for offset, run, suffix in [(-0.2, case["subject"], ""), (0.2, baseline, ratio)]:
            bars = axes.barh(index + offset, run["seconds"], 0.38, color=_TOOL_COLORS.get(run["tool"]))
            axes.bar_label(bars, [_format_time(run) + suffix], padding=4, fontsize=8)
            bars_by_tool[run["tool"]] = bars
    min_seconds = min((case["subject"]["seconds"] for case in cases.values()), default=1)
    axes.set(xscale="log", xlim=(min_seconds / 5, 200_000), xlabel="seconds (logarithmic scale)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title(f"From input files to the result, on {results['machine']['cores']} cores", loc="left")
    axes.set_yticks(range(len(cases)), list(cases))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    column_count = len(bars_by_tool) or 1
    figure.legend(
        bars_by_tool.values(), bars_by_tool, loc="outside upper right", ncols=column_count, frameon=False
    )
    figure.savefig(path)


def _iter_best_settings(case: Record) -> Iterator[Record]:
    for tool in dict.fromkeys(run["tool"] for run in case["baselines"]):
        runs = [run for run in case["baselines"] if run["tool"] == tool]
        yield find_fastest(runs) or runs[0]


def _format_metric(metric: str, case: Record, bound: float | None) -> str:
    if metric not in case["metrics"]:
        return f"{metric} unknown"
    is_speed_up = metric == "speed-up"
    prefix = _get_bound_prefix(find_fastest(case["baselines"])) if is_speed_up else ""
    text = f"{metric} {prefix}{_format_number(case['metrics'][metric])}"
    if bound is not None:
        text += f" ({'≥' if is_speed_up else '≤'} {_format_number(bound)})"
    return f"**{text}, missed**" if metric in case["missed_goals"] else text


def _format_tool(run: Record) -> str:
    if run["setting"] is None or not is_peer(run["tool"]):
        return run["tool"]
    return f"{run['tool']} ({run['setting']}{' partitions' * isinstance(run['setting'], int)})"


def _format_time(run: Record) -> str:
    if has_time(run):
        return f"{_get_bound_prefix(run)}{_format_number(run['seconds'])} s"
    return "over 8 GB" if run["failure"] == "memory" else f"failed ({run['failure'].replace('|', '/')})"


def _format_memory(byte_count: int) -> str:
    return f"{byte_count / 2**30:.{1 if byte_count >= 2**30 else 2}f} GB"


def _get_bound_prefix(run: Record) -> str:
    return "at least " if run["failure"] else ""


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _join_fields(fields: Iterable[str]) -> str:
    return f"| {' | '.join(fields)} |"
