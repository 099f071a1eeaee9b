"""`export` and `report` refuse an item or a group that the result lacks."""

import pytest

from armining.cli import main
from tests.presentation.sample_rules import (
    SHOP_BASKETS,
    add_labels,
    enumerate_rules,
    save_grouped_rules,
    save_rules,
)

EVALUATION = {"baskets": 10, "rules": 16, "rules_meeting_thresholds": 16, "thresholds": {}}


@pytest.mark.parametrize(("command", "name"), [("export", "out.csv"), ("report", "out.html")])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--item", "te"], "'tea'"),
        (["--item", "milk", "--item", "Tea"], "'tea'"),
        (["--antecedent", "buter"], "'butter'"),
        (["--consequent", "buter"], "'butter'"),
        (["--group", "oslo"], "'Oslo'"),
        (["--group", "null", "--group", "oslo"], "'Oslo'"),
    ],
)
def test_unknown_name_is_rejected_with_a_suggestion(tmp_path, capsys, command, name, arguments, expected):
    assert (
        main([command, save_grouped_rules(tmp_path / "model"), "--output", str(tmp_path / name), *arguments])
        == 2
    )
    assert f"Did you mean {expected}" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def export_rules(directory, *arguments):
    return main(["export", str(directory), "--output", str(directory / "out.csv"), *arguments])


def test_an_evaluation_suggests_the_items_of_its_rules(tmp_path, capsys):
    save_rules(tmp_path, enumerate_rules(SHOP_BASKETS), kind="evaluation", evaluation=EVALUATION)
    assert export_rules(tmp_path, "--item", "buter") == 2
    assert "Did you mean 'butter'" in capsys.readouterr().err


@pytest.mark.parametrize(("distinct_item_count", "expected_status"), [(5, 2), (6, 0)])
def test_one_of_several_alternatives_may_be_an_infrequent_item(
    tmp_path, distinct_item_count, expected_status
):
    save_rules(tmp_path, enumerate_rules(SHOP_BASKETS), distinct_items=distinct_item_count)
    assert export_rules(tmp_path, "--antecedent", "tea", "--antecedent", "caviar") == expected_status


def test_known_names_that_match_no_rule_give_an_empty_file(tmp_path):
    save_rules(tmp_path, add_labels(enumerate_rules(SHOP_BASKETS), {"tea": " Assam "}))
    assert export_rules(tmp_path, "--item", "Assam", "--item", "bread") == 0
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1
