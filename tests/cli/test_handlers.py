import csv
import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import armining
from armining.cli import handlers, main
from armining.kernels.compilation import get_cache_directory
from tests.presentation.sample_rules import SHOP_BASKETS, enumerate_rules


@pytest.fixture
def run_on_engine(engine_name):
    return lambda *arguments: main([*arguments, "--engine", engine_name])


def run_locally(*arguments):
    return main([*arguments, "--engine", "local"])


def build_mine_arguments(input_directory, output):
    return ["mine", input_directory / "baskets.csv", "--no-header", "--min-count", "2", "--output", output]


def get_rule_counts(rows):
    return sorted((row["antecedent"], row["consequent"], row["support_count"]) for row in rows)


def read_saved_rows(directory, table_name="rules"):
    return pq.read_table(directory / table_name).to_pylist()


def read_engine_name(directory):
    return json.loads((directory / "manifest.json").read_text())["engine"]


def compute_expected_rules(min_confidence, max_consequent=1):
    return get_rule_counts(
        row
        for row in enumerate_rules(SHOP_BASKETS)
        if row["support_count"] >= 2
        and row["confidence"] >= min_confidence
        and len(row["consequent"]) <= max_consequent
    )


def test_mine_saves_rules_and_prints_summary(run_on_engine, engine_name, shop_directory, tmp_path, capsys):
    assert run_on_engine(*build_mine_arguments(shop_directory, tmp_path)) == 0
    assert get_rule_counts(read_saved_rows(tmp_path)) == compute_expected_rules(0.5, max_consequent=2)
    assert read_engine_name(tmp_path) == engine_name
    captured = capsys.readouterr()
    lines = [" ".join(line.split()) for line in captured.out.splitlines()]
    assert lines[0] == "Read 10 baskets, 5 distinct items (layout baskets)"
    assert lines[1].startswith("Dropped blank")
    assert "Found 10 frequent itemsets (min_count 2), 9 rules (min_confidence 0.5)" in lines
    assert "milk => tea 2 20.0% 100.0% 3.33" in lines
    assert not captured.err


def test_rules_retains_unspecified_options(run_on_engine, engine_name, shop_directory, tmp_path):
    assert (
        run_on_engine("rules", shop_directory / "model", "--min-confidence", "0.3", "--output", tmp_path) == 0
    )
    assert get_rule_counts(read_saved_rows(tmp_path)) == compute_expected_rules(0.3)
    assert read_engine_name(tmp_path) == engine_name


def test_recommend_saves_a_table(shop_directory, tmp_path):
    (tmp_path / "new.csv").write_text("milk\n")
    arguments = ["recommend", shop_directory / "model", tmp_path / "new.csv", "--output", tmp_path / "out"]
    assert run_locally(*arguments) == 0
    (row,) = read_saved_rows(tmp_path / "out", "recommendations")
    assert [entry["item"] for entry in row["recommendations"]] == ["tea"]
    assert run_locally("show", tmp_path / "out") == 2
    (tmp_path / "new.csv").write_text("")
    assert run_locally(*arguments, "--overwrite") == 2
    assert read_saved_rows(tmp_path / "out", "recommendations") == [row]


def test_recommend_prints_served_basket_count(run_on_engine, engine_name, shop_directory, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("milk\nsoap\nmilk,tea\n")
    arguments = ["recommend", shop_directory / "model", tmp_path / "new.csv", "--output", tmp_path / "out"]
    assert run_on_engine(*arguments) == 0
    assert capsys.readouterr().out.startswith("Read   3 baskets\nFound  recommendations for 1 of them\n")
    assert read_engine_name(tmp_path / "out") == engine_name


def test_missing_partition_error_suggests_model_partition(shop_directory, tmp_path, capsys):
    shutil.copytree(shop_directory / "model", tmp_path / "model/day=1")
    output = ["--output", tmp_path / "out", "--output-partition", "day=2"]
    assert run_locally("rules", tmp_path / "model", *output) == 2
    assert "give model_partition, as one of 'day=1'." in capsys.readouterr().err


def test_unpartitioned_model_is_used_for_any_output_partition(shop_directory, tmp_path):
    output = ["--output", tmp_path, "--output-partition", "day=2"]
    assert run_locally("rules", shop_directory / "model", *output) == 0
    assert get_rule_counts(read_saved_rows(tmp_path / "day=2")) == compute_expected_rules(0.5)


def test_corrupt_model_partition_is_not_skipped(shop_directory, tmp_path, capsys):
    model = shutil.copytree(shop_directory / "model", tmp_path / "model")
    shutil.rmtree(shutil.copytree(shop_directory / "model", model / "day=1") / "rules")
    assert run_locally("rules", model, "--output", tmp_path / "out", "--output-partition", "day=1") == 2
    assert "day=1 is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("command_name", ["evaluate", "recommend"])
def test_output_partition_cannot_overwrite_the_input_model(shop_directory, tmp_path, capsys, command_name):
    model = shutil.copytree(shop_directory / "model", tmp_path / "models/day=1")
    (tmp_path / "new.csv").write_text("milk\n")
    output = ["--output", tmp_path / "models", "--output-partition", "day=1", "--overwrite"]
    assert run_locally(command_name, model, tmp_path / "new.csv", *output) == 2
    assert "a model" in capsys.readouterr().err
    assert armining.load(model).summary["kind"] == "model"


def test_evaluate_warns_that_the_model_predicate_is_not_applied(tmp_path, capsys):
    rows = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"items": [["a", "b"], ["a"]], "kept": [1, 0]}), rows)
    assert run_locally("mine", rows, "--where", "kept = 1", "--output", tmp_path / "model") == 0
    arguments = ["evaluate", tmp_path / "model", rows, "--output", tmp_path / "out", "--overwrite"]
    assert run_locally(*arguments, "--where", "kept = 1") == 0
    assert read_saved_rows(tmp_path / "out")[0]["holdout_baskets"] == 1
    assert "not applied" not in capsys.readouterr().err
    assert run_locally(*arguments) == 0
    assert read_saved_rows(tmp_path / "out")[0]["holdout_baskets"] == 2
    assert "where='kept = 1', which is not applied" in capsys.readouterr().err


def test_evaluate_prints_passing_rule_count(run_on_engine, engine_name, shop_directory, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("milk,tea\nmilk,tea\n")
    arguments = ["evaluate", shop_directory / "model", tmp_path / "new.csv", "--output", tmp_path / "out"]
    assert run_on_engine(*arguments) == 0
    assert get_rule_counts(read_saved_rows(tmp_path / "out")) == compute_expected_rules(0.5)
    assert "2 of 8 rules" in capsys.readouterr().out
    assert read_engine_name(tmp_path / "out") == engine_name


def test_profile_describes_baskets(run_on_engine, shop_directory, capsys):
    assert run_on_engine("profile", shop_directory / "baskets.csv", "--no-header") == 0
    assert "butter" in capsys.readouterr().out


def test_show_prints_no_trailing_spaces(run_on_engine, shop_directory, capsys):
    assert run_on_engine("show", shop_directory / "model") == 0
    output = capsys.readouterr().out
    assert "milk" in output
    assert " \n" not in output


def test_remote_output_selects_spark(shop_directory, viewfs, tmp_path):
    assert main(build_mine_arguments(shop_directory, f"{viewfs}/out")) == 0
    assert read_engine_name(tmp_path / "out") == "spark"
    assert main(["export", f"{viewfs}/out", "--output", tmp_path / "rules.csv"]) == 0
    assert len((tmp_path / "rules.csv").read_text().splitlines()) == 1 + len(compute_expected_rules(0.5, 2))


def test_failed_run_returns_its_status_and_preserves_the_result(shop_directory, tmp_path, capsys):
    model = shutil.copytree(shop_directory / "model", tmp_path / "model")
    (tmp_path / "baskets.csv").touch()
    assert (
        run_locally(*build_mine_arguments(shop_directory, model), "--overwrite", "--max-itemsets", "3") == 3
    )
    assert run_locally(*build_mine_arguments(tmp_path, model), "--overwrite") == 2
    assert "Traceback" not in capsys.readouterr().err
    assert get_rule_counts(read_saved_rows(model)) == compute_expected_rules(0.5)


def test_model_renders_html_and_writes_report(shop_directory, tmp_path):
    with armining.load(shop_directory / "model") as loaded, loaded.with_rules(min_confidence=1.0) as strict:
        assert "8 rules, highest lift first." in loaded._repr_html_()
        strict.report(tmp_path / "tea.html", item="tea")
    assert "1 rule with the item tea" in (tmp_path / "tea.html").read_text()


def test_model_show_and_export_match_the_commands(shop_directory, tmp_path, capsys):
    with armining.load(shop_directory / "model") as loaded, loaded.with_rules(min_confidence=1.0) as strict:
        strict.show(item="tea")
        strict.export(tmp_path / "rules.csv")
    assert capsys.readouterr().out.split()[-7:] == ["milk", "=>", "tea", "2", "20.0%", "100.0%", "3.33"]
    with (tmp_path / "rules.csv").open() as file:
        rows = [
            (row["antecedent"].split(", "), [row["consequent"]], int(row["support_count"]))
            for row in csv.DictReader(file)
        ]
    assert sorted(rows) == compute_expected_rules(1.0)


def test_package_contains_a_script_for_spark_submit(shop_directory, capsys):
    assert main(["--job"]) == 0
    script = Path(capsys.readouterr().out.strip())
    assert script.is_relative_to(Path(armining.__file__).parent)
    # The script's directory is first on sys.path, so its modules must not shadow the standard library.
    assert not {file.stem for file in script.parent.glob("*.py")} & sys.stdlib_module_names
    process = subprocess.run(
        [sys.executable, script, "show", shop_directory / "model"], capture_output=True, text=True, timeout=60
    )
    assert (process.returncode, process.stdout.splitlines()[0]) == (0, "8 rules, highest lift first.")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["notice", "warning"]),
        (["--quiet"], ["warning"]),
        (["--verbose"], ["stage", "notice", "warning"]),
    ],
)
def test_compile_prints_cache_directory_and_filtered_log(monkeypatch, capsys, flags, expected):
    def log_records():
        logger = logging.getLogger("armining.child")  # bypasses the notice filter of tests/conftest.py
        logger.info("stage", extra={"step": "stage"})
        logger.warning("notice", extra={"is_notice": True})
        logger.warning("warning")

    monkeypatch.setattr(handlers, "precompile_all_kernels", log_records)
    assert main(["compile", *flags]) == 0
    captured = capsys.readouterr()
    assert captured.out == f"{get_cache_directory()}\n"
    assert captured.err.splitlines() == [f"armining: {message}" for message in expected]
