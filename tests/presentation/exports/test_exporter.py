import csv
import math
from xml.etree import ElementTree

import openpyxl
import pyarrow as pa
import pytest

from armining import limits
from armining.cli import main
from armining.presentation.exports.xlsx import write_xlsx
from tests.presentation.sample_rules import (
    SHOP_BASKETS,
    SPECIAL_CHARACTER_ITEMS,
    add_labels,
    enumerate_rules,
    save_grouped_rules,
    save_rules,
)

PMML = {"": "http://www.dmg.org/PMML-4_4"}
FORMATS = ("csv", "xlsx", "pmml")


@pytest.fixture
def export_and_read(tmp_path):
    def run_export(rules, extension, *arguments):
        directory = rules if isinstance(rules, str) else save_rules(tmp_path / "model", rules)
        path = tmp_path / f"rules.{extension}"
        assert main(["export", directory, "--output", str(path), *arguments]) == 0
        return {"csv": read_csv, "xlsx": read_sheet, "pmml": read_pmml}[extension](path)

    return run_export


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_sheet(path):
    header, *rows = openpyxl.load_workbook(path)["Rules"].rows
    assert {cell.data_type for row in rows for cell in row} <= {"s", "n"}
    return [{name.value: cell.value for name, cell in zip(header, row, strict=True)} for row in rows]


def read_pmml(path):
    rows = []
    for model in ElementTree.parse(path).findall("AssociationModel", PMML):
        assert [element.tag.rpartition("}")[2] for element in model[:2]] == [
            "MiningSchema",
            "Output",
        ]  # required by scoring engines
        items = {
            item.get("id"): item.get("mappedValue", item.get("value")) for item in model.findall("Item", PMML)
        }
        itemsets = {itemset.get("id"): itemset for itemset in model.findall("Itemset", PMML)}
        rules = model.findall("AssociationRule", PMML)
        values = [
            int(model.get(f"numberOf{element_name}")) for element_name in ("Items", "Itemsets", "Rules")
        ]
        assert values == [len(items), len(itemsets), len(rules)]
        assert all(int(itemset.get("numberOfItems")) == len(itemset) for itemset in itemsets.values())
        for rule in rules:
            row = model.attrib | rule.attrib
            for side in ("antecedent", "consequent"):
                itemset = itemsets[rule.get(side)]
                row[side] = ", ".join(items[member.get("itemRef")] for member in itemset)
                row[f"{side}_count"] = float(itemset.get("support")) * int(model.get("numberOfTransactions"))
            rows.append(row)
    return rows


@pytest.mark.parametrize("extension", FORMATS)
def test_export_contains_all_rules_and_measures_in_rank_order(export_and_read, extension):
    rules = enumerate_rules(SHOP_BASKETS)
    rows = export_and_read(rules, extension)
    rows_by_sides = {(row["antecedent"], row["consequent"]): row for row in rows}
    assert len(rows_by_sides) == len(rows) == len(rules)
    for rule in rules:
        row = rows_by_sides[", ".join(rule["antecedent"]), ", ".join(rule["consequent"])]
        for name in ("antecedent_count", "consequent_count", "support", "confidence", "lift", "leverage"):
            assert float(row[name]) == pytest.approx(rule[name], rel=1e-14)
    assert [float(row["lift"]) for row in rows] == sorted((float(row["lift"]) for row in rows), reverse=True)


@pytest.mark.parametrize("extension", FORMATS)
def test_export_applies_view_options(export_and_read, extension):
    rows = export_and_read(
        enumerate_rules(SHOP_BASKETS), extension, "--item", "tea", "--by", "confidence", "--top", "2"
    )
    assert [(row["antecedent"], row["consequent"]) for row in rows] == [("milk", "tea"), ("tea", "milk")]


@pytest.mark.parametrize("extension", FORMATS)
def test_export_of_no_rules_is_a_valid_empty_file(export_and_read, extension):
    assert export_and_read(pa.Table.from_pylist(enumerate_rules(SHOP_BASKETS))[:0], extension) == []


@pytest.mark.parametrize(
    ("extension", "escaped_items"),
    [("csv", {"=1+2": "'=1+2", "a, b": '"a, b"'}), ("xlsx", {"a, b": '"a, b"'}), ("pmml", {})],
)
def test_special_characters_are_escaped(export_and_read, extension, escaped_items):
    rows = export_and_read(
        enumerate_rules([[item, "z"] for item in SPECIAL_CHARACTER_ITEMS]), extension, "--consequent", "z"
    )
    expected = {escaped_items.get(item, item).replace("\x1b", r"\x1b") for item in SPECIAL_CHARACTER_ITEMS}
    assert {row["antecedent"] for row in rows} == expected


def test_infinite_conviction_and_negative_numbers(export_and_read, tmp_path):
    directory = save_rules(tmp_path / "model", enumerate_rules([[-5, 3]]))
    assert [(row["antecedent"], float(row["conviction"])) for row in export_and_read(directory, "csv")] == [
        ("-5", math.inf),
        ("3", math.inf),
    ]
    assert {row["conviction"] for row in export_and_read(directory, "xlsx")} == {"∞"}


def test_multi_batch_worksheet_has_correct_cells_and_formats(tmp_path):
    row_count = 20_003
    values = [1e-300, None, math.nan, -math.inf, *range(4, row_count)]
    rules = pa.table({"<r>name</r>": [f" a&{row}" for row in range(row_count)], "lift": pa.array(values)})
    write_xlsx(rules, [], tmp_path / "rules.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "rules.xlsx", read_only=True)[
        "Rules"
    ]  # relies on the dimension element
    header, *rows = sheet.rows
    assert [(cell.value, cell.font.bold) for cell in header] == [("<r>name</r>", True), ("lift", True)]
    assert [row[0].value for row in rows] == rules.column(0).to_pylist()
    assert [row[1].value for row in rows] == [1e-300, None, None, "-∞", *range(4, row_count)]
    assert [cell.number_format for cell in rows[-1]] == ["@", "0.00"]


def test_labels_are_exported_with_their_items(export_and_read, tmp_path):
    directory = save_rules(tmp_path / "model", add_labels(enumerate_rules([[1, 2]]), {1: "mug"}))
    assert [(row["antecedent"], row["antecedent_labels"]) for row in export_and_read(directory, "csv")] == [
        ("1", "mug"),
        ("2", "2"),
    ]
    assert [row["antecedent"] for row in export_and_read(directory, "pmml")] == ["mug", "2"]


def test_each_group_is_a_pmml_model_with_its_basket_count(export_and_read, tmp_path):
    rows = export_and_read(save_grouped_rules(tmp_path / "model"), "pmml")
    model_attributes = {
        (row["modelName"], row["numberOfTransactions"], "fish" in row["antecedent"] + row["consequent"])
        for row in rows
    }
    assert model_attributes == {("town=Oslo", "10", False), ("town=null", "3", True)}


def test_worksheet_row_limit_applies_after_filters(export_and_read, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(limits, "MAX_SPREADSHEET_RULES", 4)
    directory = save_rules(tmp_path / "model", enumerate_rules(SHOP_BASKETS))
    assert main(["export", directory, "--output", str(tmp_path / "rules.xlsx")]) == 2
    assert "16 rules, and the limit for a worksheet is 4" in capsys.readouterr().err
    assert len(export_and_read(directory, "xlsx", "--item", "tea")) == 4


def test_rules_above_the_ranking_limit_stream_to_csv(export_and_read, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RANKED_RULES", 3)
    directory = save_rules(tmp_path / "model", enumerate_rules(SHOP_BASKETS))
    assert len(export_and_read(directory, "csv", "--item", "tea")) == 4
    assert main(["export", directory, "--output", str(tmp_path / "ranked.csv"), "--by", "lift"]) == 2


def test_overwrite_is_explicit_and_atomic(tmp_path, capsys):
    path = tmp_path / "files" / "rules.xlsx"
    path.parent.mkdir()
    path.write_text("existing content")
    valid_arguments = [
        "export",
        save_rules(tmp_path / "good", enumerate_rules(SHOP_BASKETS)),
        "--output",
        str(path),
    ]
    oversized_arguments = [
        "export",
        save_rules(tmp_path / "long", enumerate_rules([["a" * 40_000, "b"]])),
        "--output",
        str(path),
    ]
    assert main(valid_arguments) == 2
    assert main([*oversized_arguments, "--overwrite"]) == 2
    assert "40,000 characters" in capsys.readouterr().err
    assert [file.read_text() for file in path.parent.iterdir()] == ["existing content"]
    assert main([*valid_arguments, "--overwrite"]) == 0
    assert len(read_sheet(path)) == 16


def test_unknown_format_is_rejected(tmp_path, capsys):
    assert main(["export", str(tmp_path), "--output", str(tmp_path / "rules.xls")]) == 2
    assert ".csv, .xlsx or .pmml" in capsys.readouterr().err


def test_workbook_has_booleans_and_measure_definitions(tmp_path):
    rules = [row | {"meets_thresholds": row["consequent"] == ["b"]} for row in enumerate_rules([["a", "b"]])]
    assert main(["export", save_rules(tmp_path / "model", rules), "--output", f"{tmp_path}/x.xlsx"]) == 0
    workbook = openpyxl.load_workbook(tmp_path / "x.xlsx")
    assert [repr(row[-1]) for row in workbook["Rules"].values] == ["'meets_thresholds'", "True", "False"]
    assert {"Support", "Confidence", "Lift", "Leverage", "Conviction"} <= dict(workbook["Run"].values).keys()


def test_workbook_lists_the_input_options(tmp_path):
    options = {"where": "Quantity > 0", "exclude_items": ["POST"], "max_length": None}
    directory = save_rules(tmp_path / "model", enumerate_rules(SHOP_BASKETS), options=options)
    assert main(["export", directory, "--output", f"{tmp_path}/x.xlsx"]) == 0
    summary_rows = openpyxl.load_workbook(tmp_path / "x.xlsx")["Run"].values
    assert [line for topic, line in summary_rows if topic == "Option"] == [
        "where: Quantity > 0",
        "exclude_items: ['POST']",
    ]


def test_report_rejects_an_export_extension(tmp_path, capsys):
    directory = save_rules(tmp_path / "model", enumerate_rules(SHOP_BASKETS))
    assert main(["report", directory, "--output", f"{tmp_path}/rules.xlsx"]) == 2
    assert "export to .xlsx" in capsys.readouterr().err
    assert not (tmp_path / "rules.xlsx").exists()
