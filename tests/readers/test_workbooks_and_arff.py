from datetime import date

import pytest
import xlsxwriter

from armining.errors import InputError, OptionError
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.suggested_commands import get_suggested_options

LONG_OPTIONS = {"basket_col": "order", "item_col": "item"}
LONG_ROWS = [["order", "item", "price"], [1, "a", 2.5], [1, 7, 1200], [2, 'b, "c"\nd', 0.5]]
LONG_BASKETS = build_basket_multiset("a7", ['b, "c"\nd'])
ARFF_HEADER = "% comment\n@RELATION shop\n@attribute 'whole milk' {t}\n@attribute 'a' {t,f}\n"


def write_workbook(path, first_column=0, **rows_by_sheet):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, first_column, row)
    return path


def test_worksheet_with_title_margin_and_totals_on_both_engines(engine, tmp_path):
    rows = [["Sales"], [], *LONG_ROWS, ["Total", None, 1203]]
    path = write_workbook(tmp_path / "data.xlsx", first_column=2, empty=[], sales=rows)
    result = read_source(path, getattr(engine, "spark", None), **LONG_OPTIONS)
    assert (result.basket_multiset, result.dropped_counts) == (LONG_BASKETS, {"totals rows": 1})


@pytest.mark.parametrize(
    ("rows", "options", "baskets"),
    [
        (LONG_ROWS, {**LONG_OPTIONS, "where": "price > 1"}, ["a7"]),
        ([["a", "b"], [True, False], [True, True]], {}, ["a", "ab"]),
        ([["Item 1", "Item 2"], ["a", date(2027, 1, 2)], ["a"]], {}, [["a", "2027-01-02"], "a"]),
        ([["id", "items"], [1, "a, b"], [2, "a"], [3, "b, c"]], {}, ["ab", "a", "bc"]),
        ([], {}, []),
    ],
)
def test_worksheet_layouts(tmp_path, rows, options, baskets):
    path = write_workbook(tmp_path / "data.xlsx", sales=rows)
    assert read_source(path, **options).basket_multiset == build_basket_multiset(*baskets)


def test_several_worksheets_require_the_option(tmp_path):
    path = write_workbook(tmp_path / "data.xlsx", notes=[["Exported today"]], sales=LONG_ROWS)
    assert get_suggested_options(path)[0] == {"sheet": "sales", **LONG_OPTIONS}
    assert read_source(path, sheet="sales", **LONG_OPTIONS).basket_multiset == LONG_BASKETS
    with pytest.raises(OptionError, match="Did you mean 'sales'"):
        read_source(path, sheet="sale")


def test_arff_on_both_engines(engine, tmp_path):
    path = tmp_path / "data.arff"
    path.write_text(ARFF_HEADER + "@attribute n numeric\n@data\nt,?,0\n?,f,?\n\nt,t,1")
    assert read_source(path, getattr(engine, "spark", None)).basket_multiset == build_basket_multiset(
        ["whole milk"], [], ["whole milk", "a", "n"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@data\n{0 t}\n", "sparse rows"),
        ("@data\nt,t,{5}\n", "instance weights"),
        ("@attribute s string\n@data\nt,t,x\n", "a string attribute"),
        ("@attribute s {é}\n@data\nt,t,é\n", "not ASCII"),
        ("@data\nt,maybe\n", "maybe"),
        ("@data\nt\n", "Cannot read"),
        ("", "Cannot read"),
    ],
)
def test_unsupported_arff_is_refused_by_name(tmp_path, text, message):
    path = tmp_path / "data.arff"
    path.write_text(ARFF_HEADER + text)
    with pytest.raises(InputError, match=message):
        read_source(path)
