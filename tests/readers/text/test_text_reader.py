import csv
import gzip
import io
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armining import limits
from armining.errors import InputError, OptionError
from armining.readers.text import file_splits
from armining.readers.text.predicate_casts import insert_numeric_casts
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.suggested_commands import get_suggested_options

BASKETS = build_basket_multiset(["milk", "crème"], ["milk"], ["007", "7", "milk"], ["crème"])
LONG_OPTIONS = {"basket_col": "order", "item_col": "item"}
SAMPLES = {
    "baskets": ("milk,crème\nmilk\n007,7,milk\ncrème\n", {}),
    "padded": ("Item 1,Item 2,Item 3\nmilk,crème,\nmilk,,\n007,7,milk\ncrème,,\n", {}),
    "long": ("order,item\n1,milk\n2,milk\n1,crème\n3,007\n3,7\n3,milk\n4,crème\n", LONG_OPTIONS),
    "one-hot": (",milk,crème,007,7\n0,1,1,0,0\n1,1,0,0,0\n2,1,0,1,1\n3,0,1,0,0\n", {}),
}
VARIANTS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n,,\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: re.sub(r"\w[\w ]*", r'"\g<0>"', text),
    "spaces around quotes": lambda text: re.sub(r"\w[\w ]*", r' "\g<0>" ', text),
    "last separator": lambda text: text.replace("\n", ",\n"),
    "NUL": lambda text: text.replace("\n", "\n\0", 1),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_dialect_variants_give_equal_baskets(write_file, sample, variant):
    text, options = SAMPLES[sample]
    assert read_source(write_file(VARIANTS[variant](text)), **options).basket_multiset == BASKETS


@pytest.mark.parametrize("sample", SAMPLES)
def test_title_is_skipped_by_named_columns_or_by_the_first_suggestion(write_file, sample):
    text, options = SAMPLES[sample]
    path = write_file("Sales report\n\n" + text)
    if not options:
        with pytest.raises(InputError, match=r"data\.csv, line 1: "):
            read_source(path)
        options = get_suggested_options(path)[0]
        assert "skip_lines" in options
    assert read_source(path, **options).basket_multiset == BASKETS


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 4), ("utf-16", 1), ("utf-16-be", 1)])
def test_other_encoding_requires_the_option(write_file, encoding, line):
    path = write_file(SAMPLES["long"][0].encode(encoding))
    with pytest.raises(InputError, match=rf"data\.csv, line {line}: .*Set encoding"):
        read_source(path, **LONG_OPTIONS)
    assert read_source(path, encoding=encoding, **LONG_OPTIONS).basket_multiset == BASKETS


@pytest.mark.parametrize("name", ["data.dat", "data.txt", "data"])
def test_whitespace_separated_numbers(write_file, name):
    result = read_source(write_file("1 2  3 \r\n\r\n 2\t4\r\n", name))
    assert (result.basket_multiset, result.dropped_counts) == (
        build_basket_multiset("123", "24"),
        {"blank lines": 1},
    )


def test_gzip_file_is_read_and_truncated_one_is_refused(write_file):
    compressed = gzip.compress(SAMPLES["baskets"][0].encode())
    assert read_source(write_file(compressed, "data.csv.gz")).basket_multiset == BASKETS
    with pytest.raises(InputError, match=r"truncated\.csv\.gz"):
        read_source(write_file(compressed[:-12], "truncated.csv.gz"))


FIELDS = st.text('ab,;" \n奶', min_size=1, max_size=4).filter(lambda field: field == field.strip())


@settings(max_examples=100)
@given(
    st.lists(st.lists(FIELDS, min_size=1, max_size=3), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 7, 1000]),
)
def test_csv_writer_output_round_trips_at_any_chunk_size(rows, separator, quoting, chunk_bytes):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(limits, "MIN_READ_TASK_BYTES", 1),
        patch.object(file_splits, "CHUNK_BYTES", chunk_bytes),
    ):
        Path(directory, "data.csv").write_bytes(text.getvalue().encode())
        result = read_source(
            Path(directory), layout="baskets", separator=separator, header=False, ignore_cols=[]
        )
    assert [items for _, items in result.rows] == [frozenset(row) for row in rows]


def test_line_break_at_split_boundary_requires_multiline(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1)
    long_field = "x\n" * 20_000 + "x"
    path = write_file("order,item\n" + "1,a\n" * 3000 + f'2,"{long_field}"\n')
    with pytest.raises(InputError, match="multiline=True"):
        read_source(path, **LONG_OPTIONS)
    assert read_source(path, multiline=True, **LONG_OPTIONS).basket_multiset == build_basket_multiset(
        "a", [long_field]
    )


def test_rows_wider_than_the_sample(write_file):
    assert read_source(write_file("a,b\na\n" * 3000 + "a,b,c,d\n")).item_counts == {
        "a": 6001,
        "b": 3001,
        "c": 1,
        "d": 1,
    }


def test_basket_of_100_000_items(write_file):
    path = write_file(",".join(f"i{n}" for n in range(100_000)) + "\ni1\n")
    assert sorted(len(items) for _, items in read_source(path).rows) == [1, 100_000]


@pytest.mark.parametrize("task_count", ["one", "several"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,milk, whole", "3 fields where 2"),
        ("2", "1 fields where 2"),
        ('2,"milk', "never closes"),
        ('2,"a"b', "quote"),
    ],
)
def test_broken_row_error_has_line_number(write_file, monkeypatch, task_count, row, message):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1 if task_count == "several" else 1 << 20)
    with pytest.raises(InputError, match=rf"data\.csv, line 53: .*{message}"):
        read_source(write_file("order,item\n\n" + "1,tea\n" * 50 + f"{row}\n3,tea\n"), **LONG_OPTIONS)


def test_broken_rows_can_be_skipped_or_padded(write_file):
    path = write_file("order,item\n1,tea\n2\n")
    skipped, padded = (read_source(path, broken_rows=policy, **LONG_OPTIONS) for policy in ("skip", "pad"))
    assert (skipped.basket_multiset, skipped.dropped_counts) == (
        build_basket_multiset(["tea"]),
        {"broken rows": 1},
    )
    assert padded.basket_multiset == build_basket_multiset(["tea"], [])


def test_quote_in_unquoted_field_is_literal(write_file):
    assert read_source(
        write_file('order,item\n1,12" pizza\n1,7" pie\n'), **LONG_OPTIONS
    ).basket_multiset == build_basket_multiset(['12" pizza', '7" pie'])


def test_row_with_header_prefix_is_data(write_file):
    path = write_file("shop,order,item\nshop,order,a\nshop,order,item\nshop,order,b\nx,2,item\n")
    result = read_source(path, **LONG_OPTIONS)
    assert (result.basket_multiset, result.dropped_counts) == (
        build_basket_multiset("ab", ["item"]),
        {"repeated headers": 1},
    )


@pytest.mark.parametrize("task_bytes", [1, 1 << 20])
def test_files_may_order_columns_differently(write_file, monkeypatch, task_bytes):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", task_bytes)
    write_file("order,item\n1,a\n", "in/1.csv")
    directory = write_file("ITEM,note,Order\n" + "b,,1\n" * 30 + "ITEM,note,Order\nc,,2\n", "in/2.csv").parent
    result = read_source(directory, **LONG_OPTIONS)
    assert (result.basket_multiset, result.dropped_counts) == (
        build_basket_multiset("ab", "c"),
        {"repeated headers": 1},
    )
    write_file("order,product\n1,a\n", "in/3.csv")
    with pytest.raises(InputError, match=r"3\.csv, line 1: .*lacks 'item'"):
        read_source(directory, **LONG_OPTIONS)


@pytest.mark.parametrize(
    ("first", "second"), [("a,b\n1,0\n", "a,b,c\n1,0,1\n"), ("Item 1,Item 2\na,b\n", "c,d\na,b\n")]
)
def test_later_file_with_new_header_items_is_refused(write_file, first, second):
    write_file(first, "in/1.csv")
    with pytest.raises(InputError, match=r"2\.csv, line 1: the header has 'c'"):
        read_source(write_file(second, "in/2.csv").parent)


def test_padded_files_may_differ_in_width(write_file):
    write_file("Item 1,Item 2\na,b\n", "in/1.csv")
    write_file("Item 1\nc\n", "in/2.csv")
    assert read_source(
        write_file("Item 1,Item 2,Item 3\na,b,c\n", "in/3.csv").parent
    ).basket_multiset == build_basket_multiset("ab", "c", "abc")


def test_partition_directories_give_groups_and_no_items(write_file):
    write_file("a,b\na\n", "in/shop=x%2Fy/1.csv")
    directory = write_file("c\n", "in/shop=__HIVE_DEFAULT_PARTITION__/1.csv").parent.parent
    assert read_source(directory, layout="baskets", header=False).basket_multiset == build_basket_multiset(
        "ab", "a", "c"
    )
    assert {
        group for group, _ in read_source(directory, layout="baskets", header=False, group_col="shop").rows
    } == {
        "x/y",
        None,
    }


@pytest.mark.parametrize("options", [{}, {"layout": "baskets"}])
def test_partition_column_option_does_not_imply_header(write_file, options):
    directory = write_file("a,b\na\nb\n", "in/shop=x/1.csv").parent.parent
    assert read_source(directory, group_col="shop", **options).basket_multiset == build_basket_multiset(
        "ab", "a", "b"
    )


def test_few_ragged_rows_imply_baskets_but_one_does_not(write_file):
    assert read_source(write_file("a,b\n" * 7 + "c\n" * 93)).item_counts == {"a": 7, "b": 7, "c": 93}
    with pytest.raises(InputError, match="more than one reading"):
        read_source(write_file("o1,a\n" * 99 + "o2\n"))


@pytest.mark.parametrize(
    ("text", "options", "baskets"),
    [
        (",\na,b\nx,\n,\n\nx,x\n", {}, ["a", "", "ab"]),
        ("a,b\nx,\n,\n\nx,x\n", {"empty_rows": "drop"}, ["a", "ab"]),
        ("a,b\n1,0\n,\n\n1,1\n", {}, ["a", "ab"]),
        ("Item 1,Item 2\na,\n,\n\na,b\n", {}, ["a", "ab"]),
        ("Item 1,Item 2\na,\n,\n\na,b\n", {"empty_rows": "count"}, ["a", "", "ab"]),
        (",\na,\n \na,b\n", {"empty_rows": "count", "layout": "baskets"}, ["", "a", "ab"]),
    ],
)
def test_separator_only_line_is_blank_or_empty_basket(write_file, text, options, baskets):
    assert read_source(write_file(text), **options).basket_multiset == build_basket_multiset(*baskets)


def test_padded_title_is_detected_above_header_that_shares_a_value(write_file):
    path = write_file(
        "Passengers,,,\nClass,Sex,Age,Survived\n" + "1st,f,old,Survived\n3rd,m,young,Died\n" * 9
    )
    with pytest.raises(InputError, match="skip_lines=1"):
        read_source(path, layout="table")


def test_ambiguous_header_requires_the_option(write_file):
    path = write_file("first,second\nmilk,tea\nmilk,\ntea,\n")
    assert [options["header"] for options in get_suggested_options(path, layout="baskets")[:2]] == [
        True,
        False,
    ]
    assert len(read_source(path, layout="baskets", header=True).rows) == 3
    assert len(read_source(path, layout="baskets", header=False).rows) == 4


@pytest.mark.parametrize(
    "text", ["0,1\na,b\na,\n", ",0,1\n0,a,b\n1,a,\n", "1,a,b\nFALSE,TRUE,TRUE\nFALSE,TRUE,FALSE\n"]
)
def test_numeric_header_is_not_a_basket(write_file, text):
    assert read_source(write_file(text)).basket_multiset == build_basket_multiset("ab", "a")


@pytest.mark.parametrize(("text", "layout"), [("0,1\n7,8\n7,\n", "baskets"), ("2019,2020\nu,v\n", "table")])
def test_ambiguous_numeric_header_is_refused(write_file, text, layout):
    with pytest.raises(InputError, match="header=True"):
        read_source(write_file(text), layout=layout)


def test_fully_quoted_lines_are_split_into_items(write_file):
    path = write_file('"a,b"\n"a"\n"a,b"\n')
    assert read_source(path).basket_multiset == build_basket_multiset("ab", "a", "ab")
    assert read_source(path, items_col="_c0", item_separator="|").item_counts == {"a,b": 2, "a": 1}


def test_one_hot_text_with_thousands_of_columns(write_file):
    rows = [
        [f"p{n}" for n in range(3000)],
        *([str(int(n == row_index)) for n in range(3000)] for row_index in range(20)),
    ]
    assert read_source(write_file("\n".join(map(",".join, rows)))).item_counts == {
        f"p{n}": 1 for n in range(20)
    }


def test_headerless_columns_have_positional_names(write_file):
    assert read_source(
        write_file("1,a\n1,b\n2,a\n"), basket_col="_c0", item_col="_c1"
    ).basket_multiset == build_basket_multiset("ab", "a")
    assert len(read_source(write_file("x,u\nx,v\ny,u\n"), layout="table").rows) == 3
    path = write_file("1,a,b\n2,a\n3,b\n")
    with pytest.raises(InputError, match="--ignore-cols _c0"):
        read_source(path)
    assert read_source(path, ignore_cols="_c0").basket_multiset == build_basket_multiset("ab", "a", "b")


@pytest.mark.parametrize(
    ("content", "options"),
    [("", {}), ("", LONG_OPTIONS), ("\n\n", {"ignore_cols": "id"}), ("order,item\n", LONG_OPTIONS)],
)
def test_empty_file_has_no_baskets(write_file, content, options):
    assert read_source(write_file(content), **options).rows == []


@pytest.mark.parametrize(
    ("header", "options"),
    [("Item 1,Item 2", {"layout": "baskets"}), ("Item 1,Item 2", {}), (",milk,tea", {})],
)
def test_header_only_file_has_no_baskets(write_file, header, options):
    assert read_source(write_file(header + "\n"), **options).rows == []


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (b"PK\x03\x04rest", "data.csv", "format='xlsx'"),
        (b"PK\x03\x04rest", "data.xlsx", "Cannot read .* as a workbook"),
        ("% comment\n@RELATION shop\n", "data.txt", "format='arff'"),
        (gzip.compress(b"a,b\n", mtime=0), "data.csv", "End its name in .gz"),
        ("whole milk\nbrown bread\n", "data.txt", "Set separator"),
        ("a;b\nc,d\n", "data.csv", "Set separator"),
    ],
)
def test_unreadable_file_error_names_the_fix(write_file, content, name, message):
    with pytest.raises(InputError, match=message):
        read_source(write_file(content, name))


@pytest.mark.parametrize("options", [{"separator": "::"}, {"format": "parket"}])
def test_invalid_text_option_is_refused(write_file, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        read_source(write_file("a,b\n"), **options)


@pytest.mark.parametrize(
    ("predicate", "expected_cols"),
    [
        ("Quantity > 0 AND name <> 'quantity > 0'", ["quantity"]),
        ("quantity * `unit price` >= 2.5", ["quantity", "unit price"]),
        ("quantity > `unit price`", ["quantity", "unit price"]),
        ("1 BETWEEN quantity AND 3 OR abs(`unit price`) < 1", ["quantity", "unit price"]),
        ("name NOT IN (-1, 2)", ["name"]),
        ("code = '007' OR code IN ('1') OR code = name OR '7' = code", []),
        ("(code NOT LIKE 'C%') AND substr(code, 1, 1) != 'C' AND code IS NOT NULL", []),
        ("try_cast(code AS int) > 0", []),
    ],
)
def test_predicate_casts_only_numeric_operands(predicate, expected_cols):
    numeric = ["quantity", "unit price", "code"]
    rewritten = insert_numeric_casts(predicate, [*numeric, "name"], numeric)
    assert list(dict.fromkeys(re.findall(r"CASE WHEN `(.*?)`", rewritten))) == expected_cols
