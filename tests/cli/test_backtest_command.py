import pytest

import armining
from armining.cli import main

HISTORY = [["a", "b"]] * 2 + [["a", "c"]] + [["x"]] * 5 + [["y"]] * 4


@pytest.fixture
def run_backtest(tmp_path, capsys):
    armining.mine(HISTORY, min_count=1).save(tmp_path / "model", output_partition="day=1")

    def run_command(text, *flags):
        (tmp_path / "new.csv").write_text(text)
        arguments = [tmp_path / "model", tmp_path / "new.csv", "--model-partition", "day=1", "--k", "2"]
        assert (
            main(["backtest", *arguments, "--layout", "baskets", "--no-header", "--engine", "local", *flags])
            == 0
        )
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return run_command


def test_table_and_best_threshold_are_printed(run_backtest):
    lines = run_backtest("a,b\na,c\n", "--min-confidences", "0.1,0.3", "--min-confidences", "0.9")
    assert lines[0].startswith("4 trials")
    assert lines[3:] == [
        "popular 0.00% 0.0000 100.0%",
        "rules 0.1 100.00% 0.8750 100.0%",
        "rules 0.3 100.00% 0.8750 100.0%",
        "rules 0.9 50.00% 0.5000 50.0%",
        "",
        "The best threshold is min_confidence 0.3.",
        "At min_confidence 0.3 the rules beat the popular items: "
        "100.00% of hidden items found, against 0.00%.",
        "To use the best threshold: armining rules MODEL --min-confidence 0.3 --output DIR",
    ]


def test_loss_to_the_baseline_is_stated(run_backtest):
    assert run_backtest("x,y\n")[-2] == (
        "The rules lose to the popular items at min_confidence 0.5: "
        "0.00% of hidden items found, against 100.00%."
    )


def test_input_without_trials_is_explained(run_backtest):
    assert run_backtest("a\nb\n")[0].startswith("No basket has two or more items")
