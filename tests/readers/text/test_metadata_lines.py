"""Comments and titles between rows are not baskets, and items that resemble them are kept."""

import pytest

from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.suggested_commands import get_suggested_options, read_with_first_suggestion

ROWS = "a,b\na\nb,c,a\n"
BASKETS = ["ab", "a", "abc"]


@pytest.mark.parametrize("repeat_count", [2, 3000])
@pytest.mark.parametrize(
    "line",
    ["# second week", "% part 2", "# exported 2027-01-02, by admin", "# week 2,,", "------", "=== May ==="],
)
def test_comment_between_baskets_is_dropped(write_file, line, repeat_count):
    result = read_source(write_file(f"{ROWS * repeat_count}{line}\n{ROWS}"))
    assert result.basket_multiset == build_basket_multiset(*BASKETS * (repeat_count + 1))
    assert result.dropped_counts == {"metadata lines": 1}


@pytest.mark.parametrize("line", ["# part 2", "@CONVERTED_FROM_TEXT", "@ITEM=1=tea"])
def test_comment_between_numeric_baskets_is_dropped(write_file, line):
    result = read_source(write_file(f"1 2\n1\n2 1\n{line}\n1 2\n", "data.dat"))
    assert result.basket_multiset == build_basket_multiset("12", "1", "12", "12")


def test_comment_between_long_rows_is_dropped(write_file):
    path = write_file("order,item\n1,a\n# page 2\n1,b\n")
    assert read_source(path, basket_col="order", item_col="item").basket_multiset == build_basket_multiset(
        "ab"
    )


def test_first_line_comment_with_a_separator_is_dropped(write_file):
    result = read_with_first_suggestion(write_file("# exported 2027-01-02, by admin\n" + ROWS * 3))
    assert result.basket_multiset == build_basket_multiset(*BASKETS * 3)


@pytest.mark.parametrize("repeat_count", [3, 3000])
def test_skipped_title_is_dropped_where_it_recurs_with_another_date(write_file, repeat_count):
    text = f"Sales for May 2026\n{ROWS * repeat_count}Sales for January 2027\n{ROWS}"
    result = read_with_first_suggestion(write_file(text))
    assert result.basket_multiset == build_basket_multiset(*BASKETS * (repeat_count + 1))


@pytest.mark.parametrize("title", ["Sales in May (1)\n", "Tom's store:\n\n"])
def test_title_below_a_blank_line_is_ambiguous(write_file, title):
    path = write_file(f"{ROWS * 2}\n{title}{ROWS * 3000}\n{title.replace('May (1)', 'June (2)')}{ROWS}")
    as_titles, as_baskets = get_suggested_options(path)
    assert read_source(path, **as_titles).basket_multiset == build_basket_multiset(*BASKETS * 3003)
    assert read_source(path, **as_baskets).basket_multiset.total() == 3 * 3003 + 2


@pytest.mark.parametrize(
    ("text", "baskets"),
    [
        ("a,# 2 pen\n# 2 pen\n", [["a", "# 2 pen"], ["# 2 pen"]]),
        ("# 2 pen,a\n# 2 pen\n", [["a", "# 2 pen"], ["# 2 pen"]]),
        ('"# 2 pen"\n#2\n', [["# 2 pen"], ["#2"]]),
        ("\nd\n", ["d"]),
    ],
)
def test_items_that_resemble_comments_are_kept(write_file, text, baskets):
    result = read_source(write_file(ROWS + text + ROWS))
    assert result.basket_multiset == build_basket_multiset(*BASKETS * 2, *baskets)


def test_header_that_resembles_a_comment_is_kept(write_file):
    result = read_source(
        write_file("# id, item\n1,a\n1,b\n"), basket_col="# id", item_col="item", header=True
    )
    assert result.basket_multiset == build_basket_multiset("ab")
