"""Conventions of the programs that write text files: nulls, totals, numbers, escapes and metadata."""

import unicodedata

import pytest

from armining import limits
from armining.errors import InputError
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.suggested_commands import get_suggested_options, read_with_first_suggestion

LONG_OPTIONS = {"basket_col": "order", "item_col": "item"}


@pytest.mark.parametrize(
    ("text", "options", "baskets"),
    [
        ("a,b\nt,?\n?,?\nt,t\n", {"layout": "table"}, [["a=t"], [], ["a=t", "b=t"]]),
        ("a,b\nt,?\n?,?\nt,t\n", {}, ["a", "", "ab"]),
        ('"V1","V2"\n"a",NA\n"NA","a"\n', {"layout": "baskets"}, ["a", ["NA", "a"]]),
        ("V1,V2,V3\na,NA,NA\nb,a,NA\nc,b,a\n", {}, ["a", "ab", "abc"]),
        ("V1,V2,V3\na,nan,nan\nb,a,nan\nc,b,a\n", {}, ["a", "ab", "abc"]),
        (
            "region,size\nNA,s\nEU,s\n",
            {"layout": "table"},
            [["region=NA", "size=s"], ["region=EU", "size=s"]],
        ),
        ("order,item\n1,NA\n1,None\n", LONG_OPTIONS, [["NA", "None"]]),
        ("order,item\n1,-\n1,?\n", {**LONG_OPTIONS, "null_values": "-"}, ["?"]),
        ('"order","item"\n1,NA\n1,?\n', {**LONG_OPTIONS, "null_values": []}, [["NA", "?"]]),
        ("a,?\n1,1\n0,1\n", {"header": True}, ["a?", "?"]),
    ],
)
def test_null_markers(write_file, text, options, baskets):
    assert read_source(write_file(text), **options).basket_multiset == build_basket_multiset(*baskets)


def test_unquoted_na_after_the_sample_is_null_if_text_is_quoted(write_file):
    path = write_file('"order","item"\n' + '1,"a"\n' * 3000 + '1,NA\n2,"NA"\n')
    assert read_source(path, **LONG_OPTIONS).basket_multiset == build_basket_multiset("a", ["NA"])


ONE_HOT_ROWS = "1,0,0\n0,1,0\n0,0,1\n"


@pytest.mark.parametrize("task_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("text", "totals", "options"),
    [
        ("order,item,quantity\n1,a,1\n1,b,2\n2,a,3\n", "Total,,6", LONG_OPTIONS),
        ("order,item,quantity\nA,7,1\nA,8,2\nB,7,3\n", "Grand total:,,6", LONG_OPTIONS),
        ("order,item\n1,a\n1,b\n2,a\n", "TOTAL,3", LONG_OPTIONS),
        ("order;item;price\n1;a;1,5\n1;b;2\n2;a;3\n", "Summe;;6,5", {**LONG_OPTIONS, "where": "price > 0"}),
        ("a,b,c\n" + ONE_HOT_ROWS * 400, "400,400,400", {}),
        ("a,b,c\n" + ONE_HOT_ROWS * 400, "400,400,400", {"layout": "one-hot"}),
        ("a,b,c\n" + ONE_HOT_ROWS * 2, "2,2,2", {}),
        (",a,b\n0,TRUE,FALSE\n1,TRUE,TRUE\n", "Total,2,1", {}),
        ("Item 1,Item 2\na,b\nb,\n", "Total,3", {}),
        ('id,items\n1,"a,b"\n2,a\n3,"b,c"\n', "Total,5", {}),
        ("color,size,count\nred,s,1\nblue,s,1\n", "Total,,2", {"layout": "table", "ignore_cols": "count"}),
    ],
    ids=range(11),
)
def test_totals_row_is_dropped_and_counted(write_file, monkeypatch, task_bytes, text, totals, options):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", task_bytes)
    result = read_source(write_file(f"{text}{totals}\n"), **options)
    assert result.basket_multiset == read_source(write_file(text, "clean.csv"), **options).basket_multiset
    assert result.dropped_counts == {"totals rows": 1}


@pytest.mark.parametrize(
    ("text", "options", "baskets"),
    [
        ("item,order\nmilk,1\nTotal,2\n", LONG_OPTIONS, [["milk"], ["Total"]]),
        ("order,item\nShell,7\nTotal,8\n", LONG_OPTIONS, ["7", "8"]),
        ("a,b\na\nb\ntotal,7\n", {"layout": "baskets"}, ["ab", "a", "b", ["total", "7"]]),
        ("a,b\n1,0\n1,1\n2,1\n", {"layout": "one-hot"}, ["a", "ab", "ab"]),
    ],
)
def test_data_that_resembles_totals_is_kept(write_file, text, options, baskets):
    assert read_source(write_file(text), **options).basket_multiset == build_basket_multiset(*baskets)


def test_late_quantities_require_the_one_hot_layout(write_file):
    path = write_file("a,b,c\n" + ONE_HOT_ROWS * 400 + "2,3,0\n")
    with pytest.raises(InputError, match=r"line 1202: .*layout='one-hot'"):
        read_source(path)
    assert read_source(path, layout="one-hot").item_counts == {"a": 401, "b": 401, "c": 400}


@pytest.mark.parametrize(
    ("separator", "prices", "where", "expected_items"),
    [
        (";", ["3", "2,55", "0,5"], "price > 2.5", "ab"),
        (";", ["3", "2,55", "0,5"], "try_cast(price AS double) > 2.5", "ab"),
        (";", ["1.200", "2,55", "1.000,5"], "price >= 1000", "ac"),
        (";", ["1 200,5 €", "2,55 €", "-3 €"], "price > 0", "ab"),
        (";", ["1,200", "7", "1200"], "price = 1200", "ac"),
        (",", ['"1,200"', "7", "1.2"], "price > 1000", "a"),
        (",", ['"1,234"', "$7.50", '"1,000,000.5"'], "price * 2 > 1000", "ac"),
        (",", ['"2,55"', '"1,255"', "3"], "price < 2", "b"),
        (",", ['"2,55"', "2.55", "3"], "price = '2,55'", "a"),
        (",", ["(1.5)", "1.5-", "\uff13"], "price = -1.5", "ab"),
        (",", ["NaN", "1", "\uff13"], "price > 2", "c"),
        (",", ["?", "1", "3"], "price > 0", "bc"),
    ],
)
def test_where_parses_formatted_numbers(write_file, separator, prices, where, expected_items):
    rows = [
        ("order", "item", "price"),
        *(("1", item, price) for item, price in zip("abc", prices, strict=True)),
    ]
    path = write_file("\n".join(map(separator.join, rows)))
    assert read_source(path, where=where, **LONG_OPTIONS).basket_multiset == build_basket_multiset(
        expected_items
    )


def test_thousands_separator_after_the_sample(write_file):
    path = write_file("order,item,price\n" + "1,a,5\n" * 3000 + '2,b,"1,200"\n')
    assert read_source(path, where="price > 1000", **LONG_OPTIONS).item_counts == {"b": 1}


def test_ambiguous_comma_is_refused_with_both_readings(write_file):
    path = write_file("order;item;price\n1;a;1,255\n1;b;7\n")
    suggestions = get_suggested_options(path, where="price > 5", **LONG_OPTIONS)
    assert [sorted(read_source(path, **options).item_counts) for options in suggestions] == [
        ["b"],
        ["a", "b"],
    ]


def test_formatted_numbers_on_both_engines(write_file, engine):
    path = write_file("order;item;price\n1;a;2,55\n1;b;0,5\n2;a;1.200\nTotal;;1.203,05\n")
    result = read_source(path, getattr(engine, "spark", None), where="price > 1", **LONG_OPTIONS)
    assert (result.basket_multiset, result.dropped_counts) == (
        build_basket_multiset("a", "a"),
        {"totals rows": 1},
    )


def test_table_columns_with_decimal_commas_and_missing_numbers_are_numeric(write_file):
    clean = read_source(write_file("kind;size\na;1.5\nb;\na;2.25\n", "clean.csv"), layout="table")
    assert read_source(write_file("kind;size\na;1,5\nb;NA\na;2,25\n"), layout="table").rows == clean.rows


@pytest.mark.parametrize("leading_row_count", [0, 3000])
@pytest.mark.parametrize(
    ("field", "item"),
    [
        (r'"7\" RECORD"', '7" RECORD'),
        (r'"7\""', '7"'),
        (r'"\"A\", b \\"', '"A", b \\'),
        (r'"C:\dir\"', "C:\\dir\\"),
        (r'"a\"",b"', r"a\",b"),
    ],
)
def test_backslash_escapes_and_literal_backslashes(write_file, leading_row_count, field, item):
    path = write_file("order,item,note\n" + "1,a,x\n" * leading_row_count + f'1,a,x\n2,{field},"y"\n')
    assert read_source(path, **LONG_OPTIONS).basket_multiset == build_basket_multiset("a", [item])


def test_csv_that_spark_wrote(spark, tmp_path):
    items = ['7" RECORD', '7"', '"A", b', "a\\b"]
    rows = spark.createDataFrame([(1, item) for item in items], "order int, item string")
    rows.coalesce(1).write.csv(str(tmp_path / "data"), header=True)
    assert read_source(tmp_path / "data", **LONG_OPTIONS).basket_multiset == build_basket_multiset(items)


def test_unicode_normal_forms_are_one_item(write_file):
    text = "".join(f"{unicodedata.normalize(form, 'café')},tea\n" for form in ("NFC", "NFD"))
    assert read_source(write_file(text), layout="baskets").item_counts == {"café": 2, "tea": 2}


@pytest.mark.parametrize(
    ("name", "text", "metadata_line_count"),
    [
        ("data.txt", "@CONVERTED_FROM_TEXT\n@ITEM=1=whole milk, 1 l\n1 2\n@ITEM=2=tea\n1\n", 3),
        ("data.csv", "```csv\n1,2\n1\n```\n", 2),
        ("data.csv", "# exported today\n%\n1,2\n1\n", 2),
        ("data.tab", "1\t2\tname\nd\t0 1\tstring\n\t\tmeta\n1\t1\tann\n1\t0\tbob\n", 2),
    ],
)
def test_metadata_lines_are_not_baskets(write_file, name, text, metadata_line_count):
    result = read_with_first_suggestion(write_file(text, name))
    assert result.basket_multiset == build_basket_multiset("12", "1")
    assert result.dropped_counts == {"metadata lines": metadata_line_count}


def test_units_below_the_header_are_not_a_basket(write_file):
    result = read_source(
        write_file("order,item,price\n,,EUR\n" + "1,a,2\n" * 10), where="price > 1", **LONG_OPTIONS
    )
    assert (result.item_counts, result.dropped_counts) == ({"a": 1}, {"metadata lines": 1})


def test_no_break_space_is_a_space(write_file):
    assert read_source(write_file("a\u00a0b,c\na b\n"), layout="baskets").item_counts == {"a b": 2, "c": 1}


def test_empty_file_with_where_has_no_baskets(write_file):
    assert read_source(write_file(""), where="price > 1 AND ITEM != 'a'", **LONG_OPTIONS).rows == []


def test_hashtags_and_mentions_are_items(write_file):
    result = read_source(write_file("#a @b\n@b\n#a\n#a @b\n", "data.txt"))
    assert result.item_counts == {"#a": 3, "@b": 3}


def test_lines_above_a_header_with_the_named_columns_are_skipped(write_file):
    result = read_source(write_file("Report, May\nStore:;7\n\norder;item\n1;a\n1;b\n"), **LONG_OPTIONS)
    assert result.basket_multiset == build_basket_multiset("ab")
    assert result.source.remarks == ("The lines above the header in line 4 were skipped.",)


@pytest.mark.parametrize("repeat_count", [2, 400])
def test_row_of_means_below_one_hot_rows_is_not_a_basket(write_file, repeat_count):
    result = read_source(write_file("a,b,c\n" + ONE_HOT_ROWS * repeat_count + "0.33,0.33,0.33\n"))
    assert result.basket_multiset == build_basket_multiset(*"abc" * repeat_count)
    assert result.dropped_counts == {"totals rows": 1}
