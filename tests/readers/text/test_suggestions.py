"""An ambiguous file is refused with commands, and the first gives the baskets of the clean file."""

import json
import shlex

import pandas as pd
import pytest

import armining
from armining import limits
from armining.cli import main
from armining.cli.commands import Profile
from armining.cli.suggestions import suggest_command_lines
from armining.errors import InputError
from armining.readers.ambiguity import AmbiguousInputError, Candidate
from tests.readers.source_contents import build_basket_multiset, read_source
from tests.readers.suggested_commands import (
    get_suggested_options,
    parse_suggested_options,
    read_with_first_suggestion,
)

BASKETS = [
    ["tea", "milk"],
    ["tea", "milk", "jam"],
    ["rye", "jam"],
    ["tea"],
    ["rye", "tea", "milk"],
    ["milk", "jam"],
]
ITEMS = ["jam", "milk", "rye", "tea"]


def format_baskets(template, item_separator=",", header=None):
    """Format each basket with `index`, `joined`, `literal`, `json`, `padded` and `flags`."""
    lines = [
        template.format(
            index=index,
            joined=item_separator.join(basket),
            literal=basket,
            json=json.dumps(basket),
            padded=",".join([*basket, "", ""][:3]),
            flags=",".join(str(int(item in basket)) for item in ITEMS),
        )
        for index, basket in enumerate(BASKETS, 1)
    ]
    return "\n".join([header, *lines] if header else lines) + "\n"


def format_long_rows(template, header=None):
    lines = [
        template.format(index=index, item=item) for index, basket in enumerate(BASKETS, 1) for item in basket
    ]
    return "\n".join([header, *lines] if header else lines) + "\n"


AMBIGUOUS_FILES = {
    "text key": format_baskets("T{index},{joined}"),
    "text key, padded": format_baskets("T{index},{padded}"),
    "text key, header": format_baskets("T{index},{joined}", header="id,items"),
    "numeric key": format_baskets("{index},{joined}"),
    "key and header": format_baskets("{index},{padded}", header="receipt,first,second,third"),
    "header above ragged rows": format_baskets("{joined}", header="Items"),
    "title": format_baskets("{joined}", header="Sales in May"),
    "one-hot, notes": format_baskets("{flags},ok", header="jam,milk,rye,tea,note"),
    "title and key": format_baskets("T{index},{joined}", header="Sales in May"),
    "long": format_long_rows("{index},{item}", "order,item"),
    "long, no header": format_long_rows("{index},{item}"),
    "long, text key": format_long_rows("T{index},{item}"),
    "long, other columns": format_long_rows("2027-01-02,{item},{index},1", "day,product,invoice,quantity"),
    "long, title": format_long_rows("{index},{item}", "Sales\n\norder,item"),
    "one-hot, key": format_baskets("{index},{flags}", header="id,jam,milk,rye,tea"),
    "one-hot, text key": format_baskets("T{index},{flags}", header="name,jam,milk,rye,tea"),
    "joined, other columns": format_baskets('{index},"{joined}",north', header="id,bought,region"),
    "joined by spaces": format_baskets("{joined}", " "),
    "joined by spaces, key": format_baskets("{index},{joined}", " ", "id,bought"),
    "joined by slashes": format_baskets("{index},{joined}", "/", "id,bought"),
    "joined by plus signs": format_baskets("{index},{joined}", " + ", "id,bought"),
    "date": format_baskets("2027-01-02,{joined}"),
    "key and date": format_baskets("T{index},1/2/2027 9:30,{joined}"),
    "utf-16": format_long_rows("{index},{item}", "order,item").encode("utf-16"),
    "cp1252": format_long_rows("{index},{item},é", "order,item,note").encode("cp1252"),
}


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_first_suggestion_gives_the_clean_baskets(write_file, name):
    path = write_file(AMBIGUOUS_FILES[name])
    suggestions = get_suggested_options(path)
    assert read_source(path, **suggestions[0]).basket_multiset == build_basket_multiset(*BASKETS)


@pytest.mark.parametrize("preamble", ["Sales in May,,\n,,\n", "Exported:,2027-01-02\nStore:,north\n\n"])
def test_preamble_above_ragged_baskets(write_file, preamble):
    path = write_file(preamble + format_baskets("{joined}") * 2)
    assert read_source(path, **get_suggested_options(path)[0]).basket_multiset == build_basket_multiset(
        *BASKETS * 2
    )


@pytest.mark.parametrize("header", [None, "id,items", "id,bought", ",0"])
@pytest.mark.parametrize(
    ("template", "item_separator"),
    [
        *(('"{joined}"', separator) for separator in (",", ", ", ";", "|", " ")),
        *(("{joined}", separator) for separator in (";", "|", " ")),
        ('"{literal}"', ""),
        ("{literal}", ""),
        ("{json}", ""),
        ('"{{{joined}}}"', ","),
    ],
)
@pytest.mark.parametrize("key", ["", "{index},", "T{index},"])
def test_basket_in_one_field(write_file, key, template, item_separator, header):
    header = header if key or header is None else {",0": "basket"}.get(header, header.removeprefix("id,"))
    path = write_file(format_baskets(key + template, item_separator, header))
    assert read_with_first_suggestion(path).basket_multiset == build_basket_multiset(*BASKETS)


@pytest.mark.parametrize(
    "template", ["T{index}: {joined}", "T{index} {joined}", "{index}\t{joined}", "{index};{joined}"]
)
def test_key_with_its_own_separator(write_file, template):
    path = write_file(format_baskets(template), "data.txt")
    assert read_with_first_suggestion(path).basket_multiset == build_basket_multiset(*BASKETS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (format_baskets("{joined}", header="items"), {"items_col": "items"}),
        (format_baskets("{index},{joined}", header="id,items"), {"items_col": "items"}),
        (format_baskets("{joined}", ";", "items"), {"items_col": "items", "item_separator": ";"}),
        (format_baskets("{index},{joined}", " + ", "id,items"), {"item_separator": "+"}),
        (format_baskets("{joined}", ";"), {"item_separator": ";"}),
        (format_baskets("{joined}"), {"item_separator": ","}),
    ],
)
def test_explicit_basket_field_options(write_file, text, options):
    assert read_source(write_file(text), **options).basket_multiset == build_basket_multiset(*BASKETS)


def test_empty_basket_field_is_an_empty_basket(write_file):
    path = write_file('id,items\n1,"a,b"\n2,\n3,[]\n')
    assert read_source(path, items_col="items").basket_multiset == build_basket_multiset("ab", "", "")


@pytest.mark.parametrize(
    "options",
    [
        {"basket_col": "id", "item_col": "bought"},
        {"layout": "baskets"},
        {"layout": "baskets", "columns": "bought"},
        {"layout": "table", "ignore_cols": "id"},
        {"items_col": "bought"},
        {"items_col": "bought", "item_separator": ","},
    ],
)
def test_run_of_unsplit_baskets_is_refused_with_the_right_options(write_file, options):
    path = write_file(format_baskets("{index},{joined}", "|", "id,bought"))
    with pytest.raises(InputError) as refusal:
        armining.mine(path, min_count=1, engine="local", **options)
    suggestion = parse_suggested_options(refusal.value)[0]
    assert suggestion == {"items_col": "bought", "item_separator": "|", "min_count": 1, "engine": "local"}


def test_one_item_baskets_of_product_names_are_mined():
    model = armining.mine(
        [["whole milk"], ["skim milk"], ["rye bread"], ["tea"]], min_count=1, engine="local"
    )
    assert model.summary["distinct_items"] == 4


@pytest.mark.parametrize("values", [list(range(20)), ["(0, 10]", "(10, 20]", "(20, 30]"]])
@pytest.mark.parametrize("bins", [1, 4])
def test_intervals_are_not_lists(values, bins):
    model = armining.mine({"age": values}, layout="table", bins=bins, min_count=1, engine="local")
    assert model.summary["baskets"] == len(values)


def test_suggested_shell_command_runs_with_the_path_and_options_of_the_user(
    write_file, tmp_path, monkeypatch
):
    path = write_file(format_long_rows("{index},{item}", "order; rm,item's"), "my $data.csv")
    with pytest.raises(InputError) as refusal:
        armining.mine(path, min_count=1, exclude_items=["-x", "rye"], engine="local")
    command = next(line for line in str(refusal.value).splitlines() if line.startswith("    armining mine "))
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(command)[1:]) == 0
    summary = armining.load(tmp_path / "rules", engine="local").summary
    assert (summary["baskets"], summary["itemsets"]) == (6, 7)


def test_command_line_suggests_its_own_command_and_output(write_file, tmp_path, capsys):
    path, model_path = write_file(format_baskets("{index},{joined}", "|", "id,bought")), tmp_path / "my model"

    def run_first_suggestion(*arguments):
        assert main([*arguments, "--engine", "local"]) == 2
        lines = capsys.readouterr().err.splitlines()
        suggestion = shlex.split(next(line for line in lines if line.startswith("    ")))
        assert suggestion[:2] == ["armining", arguments[0]]
        assert main(suggestion[1:]) == 0

    run_first_suggestion("mine", path, "--layout", "baskets", "--min-count", "1", "--output", model_path)
    assert armining.load(model_path, engine="local").summary["itemsets"] == 12
    run_first_suggestion("profile", write_file(AMBIGUOUS_FILES["title and key"], "title.csv"))


def test_suggested_command_line_has_no_secret_setting():
    settings = {"spark.hadoop.fs.s3a.secret.key": "hunter2", "spark.driver.memory": "2g"}
    command = Profile.model_construct(input="data.csv", spark_conf=settings)
    with pytest.raises(InputError) as refusal, suggest_command_lines(command):
        raise AmbiguousInputError("Ambiguous.", [Candidate(0.5, "it has a header", {"header": True})])
    assert "hunter2" not in str(refusal.value)
    assert str(refusal.value).endswith("--spark-conf spark.driver.memory=2g --header")


@pytest.mark.parametrize("max_driver_bytes", [0, 1 << 20])
def test_summary_names_items_that_differ_in_letter_case(write_file, monkeypatch, max_driver_bytes):
    monkeypatch.setattr(limits, "MAX_DRIVER_BYTES", max_driver_bytes)
    path = write_file("tea,milk\nTea\nÉclair,éclair,tea\nmilk\nmilk.\n")
    summary = armining.mine(path, layout="baskets", min_count=2, engine="local").summary
    assert summary["remarks"] == [
        "These items differ only in letter case or a final period, and are counted separately: "
        "'milk' and 'milk.'; 'Tea' and 'tea'; 'Éclair' and 'éclair'."
    ]


def test_sequence_summary_names_items_that_differ_in_letter_case(write_file):
    path = write_file("key,time,item\n1,1,tea\n1,2,Tea\n")
    model = armining.mine_sequences(
        path, sequence_col="key", time_col="time", item_col="item", engine="local"
    )
    assert model.summary["remarks"][-1].endswith("counted separately: 'Tea' and 'tea'.")


@pytest.mark.parametrize("padding", ["-", "0"])
def test_padding_symbol_is_not_an_item(write_file, padding):
    text = "".join(",".join([*basket, padding, padding][:3]) + "\n" for basket in BASKETS)
    assert read_with_first_suggestion(write_file(text)).basket_multiset == build_basket_multiset(*BASKETS)


def test_item_names_as_one_hot_values(write_file):
    rows = [ITEMS, *([item if item in basket else "" for item in ITEMS] for basket in [*BASKETS, ITEMS])]
    result = read_with_first_suggestion(write_file("".join(",".join(row) + "\n" for row in rows)))
    assert result.basket_multiset == build_basket_multiset(*BASKETS, ITEMS)


def test_customer_and_date_are_suggested_before_the_customer_alone(write_file):
    path = write_file(format_long_rows("7,0{index}-01-2027,{item}", "Member_number,Date,itemDescription"))
    by_visit, by_customer, *_ = get_suggested_options(path)
    assert read_source(path, **by_visit).basket_multiset == build_basket_multiset(*BASKETS)
    assert by_customer["basket_col"] == "Member_number"


def test_json_mapping_of_baskets_has_no_suggestion_that_drops_baskets(write_file):
    path = write_file(json.dumps(dict(enumerate(BASKETS))), "data.json")
    with pytest.raises(InputError, match="Store each basket in its own row") as refusal:
        read_source(path)
    assert parse_suggested_options(refusal.value) == []


def test_series_of_strings_is_a_column_of_baskets():
    result = read_source(pd.Series([", ".join(basket) for basket in BASKETS]))
    assert result.basket_multiset == build_basket_multiset(*BASKETS)
