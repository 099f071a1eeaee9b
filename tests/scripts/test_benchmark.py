from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from scripts.benchmarks import answers, reporting, suites
from scripts.benchmarks.cases import Case, Run, WorkerConfig
from scripts.benchmarks.dataset_store import DatasetStore
from scripts.benchmarks.measurement import CaseMeasurer, evaluate_case
from scripts.benchmarks.quest import Quest
from scripts.benchmarks.runners.kernels import run_kernel
from scripts.benchmarks.runners.peers import run_mlxtend


def checksum_itemsets(itemsets, counts):
    return answers.checksum_columns("itemsets", pa.array(itemsets), np.array(counts))


def create_run_record(tool, seconds, failure=None, **answer):
    return {"key": tool, "tool": tool, "setting": None, "seconds": seconds, "failure": failure} | {
        "peak_bytes": 2**30,
        "answer": answer,
    }


def run_python_program(context, source):
    context.measure_program("python", "-c", source)


@pytest.fixture
def measurer(tmp_path):
    store = DatasetStore(tmp_path, None)
    with closing(CaseMeasurer(store, tmp_path / "log", timeout_seconds=300, is_thorough=False)) as measurer:
        yield measurer


def test_checksum_ignores_only_order_and_item_type():
    answer = checksum_itemsets([["1", "2"], ["3"]], [5, 7])
    assert answers.compare_answers(answer, checksum_itemsets([[3], [2, 1]], [7, 5]))
    assert answers.compare_answers(answer, checksum_itemsets([["1", "2"], ["3"]], [7, 5])) is False
    assert answers.compare_answers(answer, checksum_itemsets([["1", "3"], ["2"]], [5, 7])) is False
    assert answers.compare_answers(answer, {}) is None


def test_checksum_distinguishes_antecedent_from_consequent():
    left, right = pa.array([["a"]]), pa.array([["b"]])
    assert answers.checksum_columns("rules", left, right) != answers.checksum_columns("rules", right, left)


@pytest.mark.parametrize(
    ("baselines", "expected_text"),
    [
        (
            [create_run_record("peer", 30, rules=4), create_run_record("peer", 10, "timeout")],
            "| speed-up 15 (≥ 10) | 1.0 GB",
        ),
        ([create_run_record("peer", 400, "timeout")], "speed-up at least 200 (≥ 10)"),
        ([create_run_record("peer", 3, rules=4)], "**speed-up 1.5 (≥ 10), missed**"),
        ([create_run_record("peer", 30, rules=5)], "DIFFERENT"),
        ([create_run_record("peer", 1, "memory")], "over 8 GB | speed-up unknown"),
    ],
)
def test_case_is_evaluated_against_its_fastest_baseline(baselines, expected_text):
    case = Case("case", None, goals={"speed-up": 10})
    record = evaluate_case(case, create_run_record("armining", 2, rules=4), baselines, None)
    assert expected_text in reporting.render_row("case", record)


def test_local_summary_has_the_geometric_mean_of_warm_calls_only():
    def create_record(speed_up):
        baselines = [create_run_record("peer", speed_up)]
        return evaluate_case(Case("case", None), create_run_record("armining", 1), baselines, None)

    cases = {
        "groceries at 10, warm call": create_record(2),
        "retail at 89, warm call": create_record(8),
        "5M baskets, whole process": create_record(100),
    }
    assert "over 2: 4 (at least 2)." in reporting.render_markdown({"machine": {}, "suites": {"local": cases}})


@pytest.mark.parametrize("suite_name", suites.list_suite_names())
def test_case_names_are_distinct(suite_name):
    names = [case.name for case in suites.load_suite(suite_name).generate_cases(1)]
    assert len(set(names)) == len(names) > 0


def test_worker_measures_runs_and_records_a_failure(measurer):
    arguments = {"data": Quest(300, items=30), "min_count": 30}
    subject = Run("armining", run_kernel, WorkerConfig(), arguments)
    peer = Run("mlxtend", run_mlxtend, WorkerConfig(), arguments)
    failing_run = Run("failing", run_kernel, WorkerConfig(), arguments | {"algorithm": "none"})
    record = measurer.measure_case(Case("case", subject, (peer, failing_run)), 2, runs_peers=True)
    assert record["subject"]["answer"]["itemsets"] > 30
    assert (len(record["subject"]["samples"]), record["answers_agree"]) == (2, True)
    assert record["baselines"][1]["failure"].startswith("ValueError")


def test_program_peak_memory_includes_a_short_peak_and_excludes_the_worker(measurer):
    allocating_run, idle_run, failing_run = (
        Run("armining", run_python_program, WorkerConfig(), {"source": source}, warm_up_seconds=0)
        for source in ("b'x' * 200_000_000", "pass", "raise SystemExit(3)")
    )
    record = measurer.measure_case(Case("case", allocating_run, (idle_run, failing_run)), 1, runs_peers=True)
    assert 200e6 < record["subject"]["peak_bytes"] < 250e6
    assert 0 < record["baselines"][0]["peak_bytes"] < 50e6
    assert "exited with status 3" in record["baselines"][1]["failure"]
