"""Directories whose text files differ in dialect."""

import pytest

from armining import limits
from armining.errors import InputError
from tests.readers.source_contents import build_basket_multiset, read_source

FIRST_FILE = "milk,bread\nmilk\nbread,jam,milk\njam\n"
FIRST_BASKETS = build_basket_multiset(["milk", "bread"], ["milk"], ["bread", "jam", "milk"], ["jam"])
EXPORTED_RULES = "antecedent,consequent,support_count,confidence\nmilk,bread,2,0.5\n"


def write_files(directory, *contents):
    for index, content in enumerate(contents):
        (directory / f"{index}.csv").write_text(content)
    return directory


@pytest.mark.parametrize("task_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("milk;bread\nmilk\n", "separator"),
        ("milk\tbread\n", "separator"),
        ("milk|bread\njam|milk\n1,5 l|jam\n", "separator"),
        ("1 2 3\n4 5\n", "separator"),
        ("sep=,\nmilk,bread\n", "sep="),
        ("Item 1,Item 2\nmilk,bread\nmilk,\n", "header"),
        ("Item 1,Item 2\n", "header"),
        ("items\nmilk,bread\n", "header"),
        ("first,second\nmilk,bread\njam,\n", "header"),
        ("Sales report\nmilk,bread\njam\n", "header"),
        ("milk,bread\n1,0\n1,1\n", "header"),
        (EXPORTED_RULES, "exported"),
    ],
)
def test_later_file_with_another_dialect_is_refused(tmp_path, monkeypatch, task_bytes, content, message):
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", task_bytes)
    with pytest.raises(InputError, match=rf"1\.csv, line 1: .*{message}"):
        read_source(write_files(tmp_path, FIRST_FILE, content), layout="baskets")


def test_separator_hint_of_first_file_does_not_skip_a_later_basket(tmp_path):
    with pytest.raises(InputError, match=r"1\.csv, line 1: .*sep="):
        read_source(write_files(tmp_path, "sep=,\n" + FIRST_FILE, FIRST_FILE), layout="baskets")


def test_exported_rules_are_refused_under_explicit_options(tmp_path):
    with pytest.raises(InputError, match=r"1\.csv, line 1: .*exported"):
        read_source(
            write_files(tmp_path, FIRST_FILE, EXPORTED_RULES), layout="baskets", separator=",", header=False
        )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("tea\n", {}),
        ("whole milk\n", {}),
        ("tea,rice\nsalt,oil\n", {}),
        ("tea,milk\nmilk,a;b\n", {}),
        ("tea,rice\ntea,milk\n", {}),
        ("milk;bread\n", {"separator": ","}),
        ("first,second\nmilk,bread\n", {"header": False}),
    ],
)
def test_later_file_with_the_same_dialect_is_read(tmp_path, content, options):
    expected = FIRST_BASKETS + build_basket_multiset(*(line.split(",") for line in content.splitlines()))
    assert (
        read_source(write_files(tmp_path, FIRST_FILE, content), layout="baskets", **options).basket_multiset
        == expected
    )


def test_dialects_are_validated_on_a_remote_file_system(spark, tmp_path, viewfs):
    write_files(tmp_path, FIRST_FILE, "milk;bread\n")
    with pytest.raises(InputError, match=r"1\.csv, line 1: .*separator"):
        read_source(viewfs, spark, layout="baskets")


def test_json_lines_beside_a_multiline_document_are_refused(spark, tmp_path):
    (tmp_path / "0.json").write_text('[\n{"items": ["a"]}\n]')
    (tmp_path / "1.json").write_text('{"items": ["b"]}\n{"items": ["c"]}\n')
    with pytest.raises(InputError, match=r"1\.json"):
        read_source(tmp_path, spark)
