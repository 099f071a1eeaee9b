import csv
import re

import openpyxl
import pytest

from armining.cli import main
from tests.api.test_comparison import BASELINE, CURRENT


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command in a directory with two inputs, and return its output with single spaces."""
    monkeypatch.chdir(tmp_path)
    for name, baskets in (("baseline.csv", BASELINE), ("current.csv", CURRENT)):
        (tmp_path / name).write_text("".join(",".join(basket) + "\n" for basket in baskets))

    def run(command_line, exit_status=0):
        assert main([*command_line.split(), "--engine", "local"]) == exit_status
        return re.sub(" +", " ", "".join(capsys.readouterr()))

    return run


COMPARE = "compare baseline.csv current.csv --layout baskets --no-header --min-count 10 --output out"


def test_summary_counts_statuses_and_lists_significant_changes(run_command):
    output = run_command(COMPARE)
    assert "Changes 2 new, 2 gone, 1 stronger, 1 weaker, 4 stable" in output
    assert "c => d stronger 21.4% → 38.7% 54.5% → 100.0% 2.55 → 2.58 50.00" in output
    assert "g => h" not in output
    assert "already contains a result" in run_command(COMPARE, 2)
    assert "g => h stable" in run_command("show out --status stable --item g")
    assert re.findall(r"(\w) => (\w)", run_command("show out --by confidence_p_value --top 1")) == [
        ("c", "d")
    ]


def test_exports_select_by_status_and_by_either_input(run_command, tmp_path):
    run_command(COMPARE)
    run_command("export out --output a.csv --min-count 100")
    with (tmp_path / "a.csv").open() as file:
        rows = {row["antecedent"]: row["status"] for row in csv.DictReader(file)}
    assert rows == {"c": "stronger", "d": "stable", "e": "weaker", "f": "stable"}
    run_command("export out --output a.xlsx --status new")
    rows = [row[:3] for row in openpyxl.load_workbook(tmp_path / "a.xlsx")["Rules"].values]
    assert rows == [("antecedent", "consequent", "status"), ("x", "y", "new"), ("y", "x", "new")]
    assert "PMML cannot represent a comparison" in run_command("export out --output a.pmml", 2)


def test_status_requires_a_comparison(run_command):
    run_command("mine baseline.csv --layout baskets --no-header --output model")
    assert "not a comparison" in run_command("show model --status new", 2)
    assert "CURRENT is missing" in run_command("compare baseline.csv --output out", 2)


def test_show_reads_the_latest_partition(run_command):
    run_command(f"{COMPARE} --output-partition day=2")
    run_command(f"{COMPARE} --output-partition day=1 --antecedent x")
    assert "Changes 1 new, 0 gone" in run_command("show out --output-partition latest")
