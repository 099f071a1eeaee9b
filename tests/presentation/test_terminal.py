import io
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import armining
from armining.cli import main
from armining.persistence.manifests import Manifest
from armining.presentation.notebook import render_notebook_html
from armining.presentation.summaries import summarize_run
from tests.presentation.sample_rules import (
    SHOP_BASKETS,
    SPECIAL_CHARACTER_ITEMS,
    add_labels,
    enumerate_rules,
    open_rule_source,
    save_grouped_rules,
    save_rules,
)


def summarize_fields(**fields):
    return summarize_run(Manifest.from_dict({"kind": "model", **fields}))


def run_show(capsys, *arguments):
    assert main(["show", *arguments]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_show_prints_the_top_rules_as_a_table(tmp_path, capsys):
    lines = run_show(
        capsys, save_rules(tmp_path, enumerate_rules(SHOP_BASKETS)), "--top", "2", "--by", "conviction"
    )
    assert lines[:2] == [
        "The 2 of highest conviction among 16 rules.",
        "antecedent consequent count support confidence lift conviction",
    ]
    assert lines[3:] == ["butter => bread 6 60.0% 100.0% 1.43 ∞", "milk => tea 2 20.0% 100.0% 3.33 ∞"]


def test_labels_replace_items(tmp_path, capsys):
    directory = save_rules(tmp_path, add_labels(enumerate_rules([[1, 2]]), {1: "mug"}))
    assert run_show(capsys, directory, "--consequent", "mug")[-1].startswith("2 => mug 1")


def test_group_is_the_first_column_and_can_be_filtered(tmp_path, capsys):
    lines = run_show(capsys, save_grouped_rules(tmp_path), "--group", "null")
    assert [line.split()[:4] for line in lines[3:]] == [
        ["null", "salt", "=>", "fish"],
        ["null", "fish", "=>", "salt"],
    ]


def test_unknown_item_gets_a_suggestion(tmp_path, capsys):
    assert run_show(capsys, save_rules(tmp_path, enumerate_rules(SHOP_BASKETS)), "--item", "buter") == [
        "No rules with the item buter. 'buter' is not a frequent item. Did you mean 'butter'?"
    ]


def test_substring_suggests_the_items_that_contain_it(tmp_path, capsys):
    directory = save_rules(tmp_path, enumerate_rules([["pastry", "kind=dairy produce", "Dairy ice cream"]]))
    (line,) = run_show(capsys, directory, "--consequent", "dairy")
    assert line.endswith("Did you mean 'Dairy ice cream' or 'kind=dairy produce'?")


def test_unknown_group_gets_a_suggestion(tmp_path, capsys):
    directory = save_grouped_rules(tmp_path)
    assert run_show(capsys, directory, "--group", "oslo") == [
        "No rules with the group oslo. 'oslo' is not a group. Did you mean 'Oslo'?"
    ]
    assert run_show(capsys, directory, "--group", "null", "--item", "jam") == [
        "No rules with the item jam and the group null."
    ]


def test_summary_lists_the_rule_filters():
    options = {"min_confidence": 0.6, "min_lift": 0, "significance": 0.05, "non_redundant": True}
    assert dict(summarize_fields(itemsets=3, rules=1, options=options))["Found"].endswith(
        "1 rule (min_confidence 0.6, min_lift 0, significance 0.05, non_redundant)"
    )


@pytest.mark.parametrize(
    ("options", "expected_filters"),
    [
        ({"consequent": ["income=large", "income=small"]}, ["where='income IS NOT NULL'"]),
        ({"keep": [{"consequent": ["net-worth=*"]}]}, ["where='`net-worth` IS NOT NULL'"]),
        ({"antecedent": ["income=*"], "consequent": ["age=*"]}, []),
    ],
)
def test_summary_warns_of_nulls_in_a_consequent_column(options, expected_filters):
    dropped = {"nulls in income": 2, "nulls in net-worth": 2, "nulls in age": 0}
    remarks = [
        line
        for topic, line in summarize_fields(baskets=8, dropped=dropped, options=options)
        if topic == "Note"
    ]
    assert [
        re.search("null in 25.0% of the rows.*(where='.*')", remark)[1] for remark in remarks
    ] == expected_filters


def test_unencodable_item_is_escaped(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    assert main(["show", save_rules(tmp_path, enumerate_rules([["奶", "z"]]))]) == 0
    assert rb"\u5976" in sys.stdout.buffer.getvalue()
    assert sys.stdout.errors == "strict"


def test_manifest_without_suggestions_gets_a_generic_no_rules_message(tmp_path, capsys):
    directory = save_rules(tmp_path, pa.Table.from_pylist(enumerate_rules(SHOP_BASKETS))[:0])
    assert run_show(capsys, directory) == ["No rules. A lower min_support or min_confidence may find some."]


def test_items_are_escaped_in_a_terminal(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "200")
    directory = save_rules(tmp_path, enumerate_rules([[item, "z"] for item in SPECIAL_CHARACTER_ITEMS]))
    text = "\n".join(run_show(capsys, directory))
    assert "\x1b[31m" not in text
    for item in ["</script><b>", "=1+2", "[red]", r"\x1b[31mred", '"a, b"', ":smile:"]:
        assert item in text


def test_items_are_escaped_in_a_notebook(tmp_path):
    directory = save_rules(tmp_path, enumerate_rules([["</script><b>", "\x1b"]]), remarks=["<i>"])
    html = render_notebook_html(open_rule_source(directory))
    assert "&lt;/script&gt;&lt;b&gt;</td>" in html
    assert not any(text in html for text in ("</script>", "<i>", "\x1b"))


def test_missing_or_corrupt_model_is_rejected(tmp_path, capsys):
    assert main(["show", str(tmp_path / "nothing")]) == 2
    file = next(Path(save_rules(tmp_path, enumerate_rules(SHOP_BASKETS)), "rules").glob("*.parquet"))
    content = file.read_bytes()
    for damaged in (content[:4] + bytes(400) + content[404:], bytes(len(content))):
        file.write_bytes(damaged)
        assert main(["show", str(tmp_path)]) == 2
        assert "is damaged" in capsys.readouterr().err


def test_show_imports_neither_pyspark_nor_numba(tmp_path):
    program = f"""
import sys
from armining.cli import main
assert main(["show", {save_rules(tmp_path, enumerate_rules(SHOP_BASKETS))!r}, "--item", "jam"]) == 0
assert not {{"pyspark", "numba"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_summary_and_table_show_values_and_customers(tmp_path, capsys):
    baskets = [{"items": ["gin", "lime"], "sales": [2000, 1], "customer": customer} for customer in (1, 1, 2)]
    hierarchy = pa.table({"product": ["gin", "lime"], "department": ["drinks", "fruit"]})
    options = {"value_expr": "sales", "customer_col": "customer", "min_value": 6000, "engine": "local"}
    model = armining.mine(baskets, **options)
    assert dict(summarize_fields(**model.summary))["Found"] == (
        "2 high-utility itemsets (min_value 6,000), 2 rules (min_confidence 0.5)"
    )
    options |= {"hierarchy": hierarchy, "hierarchy_levels": ["product"], "across_level": "department"}
    model = armining.mine(baskets, min_count=2, min_customers=2, **options)
    assert dict(summarize_fields(**model.summary))["Found"] == (
        "1 selected itemset (min_value 6,000, min_count 2), "
        "2 rules (min_confidence 0.5, min_customers 2, across_level department)"
    )
    model.save(tmp_path)
    assert run_show(capsys, str(tmp_path))[-1] == "lime => gin 3 100.0% 100.0% 1.00 6,003.00 0.00 2"
