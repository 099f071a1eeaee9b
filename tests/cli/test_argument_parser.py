import subprocess
import sys
from pathlib import Path

import pytest

from armining.cli import main
from armining.cli.argument_parser import parse_command
from armining.cli.commands import COMMANDS
from armining.cli.reference import render_option_reference
from armining.options.declarations import Options, RuleOptions, Template, parse_options
from tests.presentation.sample_rules import SHOP_BASKETS, enumerate_rules, save_rules

ROOT = Path(__file__).parents[2]
MINE = ["mine", "baskets.csv", "--output", "out"]


@pytest.fixture(autouse=True)
def _create_empty_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("baskets.csv", "receipts.parquet", "categories.csv", "day=1.csv", "model"):
        Path(name).touch()


def parse_line(line):
    return parse_command(line.split())


def capture_error(capsys, *arguments):
    assert main(arguments) == 2
    captured = capsys.readouterr()
    assert not captured.out
    assert "Traceback" not in captured.err
    return captured.err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {}),
        ("--min-support 0.02 --min-count=7", {"min_support": 0.02, "min_count": 7}),
        ("--min-count 1 --min-count 2", {"min_count": 2}),
        ("--no-rules --header", {"rules": False, "header": True}),
        (
            "--exclude-items 007 --exclude-items a,b --exclude-items=-x",
            {"exclude_items": ["007", "a,b", "-x"]},
        ),
        ("--basket-col 1 --basket-col day", {"basket_col": ["1", "day"]}),
        ("--no-ignore-cols --no-drop", {"ignore_cols": [], "drop": []}),
        ("--ignore-cols a --no-ignore-cols", {"ignore_cols": []}),
        ("--ignore-cols a --no-ignore-cols --ignore-cols b", {"ignore_cols": ["b"]}),
        ("--threads 3 --memory-limit 2GB", {"threads": 3, "memory_limit": 2_000_000_000}),
        ("--memory-limit 1073741824 --engine local", {"memory_limit": 1 << 30, "engine": "local"}),
        ("--bins 5", {"bins": 5}),
        (
            "--bins age=5 --bins pay=-1,2.5 --bins a=b=18,",
            {"bins": {"age": 5, "pay": [-1, 2.5], "a=b": [18]}},
        ),
        ('--bins {"age":[18,30]}', {"bins": {"age": [18, 30]}}),
        ("--item-supports 007=0.1 --item-supports a=b=0.2", {"item_supports": {"007": 0.1, "a=b": 0.2}}),
        ("--item-supports day=1.csv", {"item_supports": "day=1.csv"}),
        ("--hierarchy s3a://shop/day=1", {"hierarchy": "s3a://shop/day=1"}),
        ("--labels 1=007", {"labels": {"1": "007"}}),
        ("--drop contains=age=*", {"drop": [Template(contains=["age=*"])]}),
        (
            '--keep {"antecedent":["a"],"consequent":["b"]} --keep {contains=["007"]}',
            {"keep": [Template(antecedent=["a"], consequent=["b"]), Template(contains=["007"])]},
        ),
    ],
)
def test_flags_set_only_their_options(flags, expected):
    command = parse_command([*MINE, *flags.split()])
    assert command.get_explicit_options(Options) == expected
    assert command.extract_options(Options) == parse_options(Options, expected)


def test_flag_overrides_job_file_which_overrides_default():
    Path("job.toml").write_text(
        'input = "baskets.csv"\noutput = "a"\nmeasures = ["jaccard"]\n'
        'min_count = 5\nrules = false\nmax_length = 2\nexclude_items = ["x"]'
    )
    command = parse_line(
        "mine --rules --min-count 9 --exclude-items y --no-measures --config job.toml --output b"
    )
    assert (command.input, command.output) == ("baskets.csv", "b")
    assert command.get_explicit_options(Options) == {
        "min_count": 9,
        "rules": True,
        "max_length": 2,
        "exclude_items": ["y"],
        "measures": [],
    }


def test_foreign_option_in_job_file_names_its_commands(capsys):
    Path("job.toml").write_text("min_count = 5")
    message = capture_error(
        capsys, "recommend", "model", "baskets.csv", "--output", "out", "--config", "job.toml"
    )
    expected = "min_count, in job.toml, is not an option of armining recommend, but of mine, sequences, "
    assert f"{expected}compare, show" in message


def test_positional_arguments_can_be_mixed_with_flags():
    command = parse_line("recommend --k 3 model --output out baskets.csv --by lift")
    assert (command.model, command.input, command.k, command.by) == ("model", "baskets.csv", 3, "lift")


def test_rules_command_does_not_treat_defaults_as_changes():
    command = parse_line("rules model --output out --min-lift 2 --threads 1")
    assert command.get_explicit_options(RuleOptions) == {"min_lift": 2}


def test_all_errors_are_reported_together(capsys):
    save_rules("out", enumerate_rules(SHOP_BASKETS))
    Path("job.toml").write_text("max_lenght = 3")
    line = (
        "--min-suport 0.1 basket.csv --output out --min-support 10 --max-length x --measures jacard --keep a"
    )
    message = capture_error(capsys, "mine", *line.split(), "--k", "2", "--config", "job.toml")
    for expected in [
        "9 problems",
        "--min-suport is not an option of armining mine. Did you mean '--min-support'?",
        "--k is not an option of armining mine, but of recommend",
        "max_lenght is not an option here. Did you mean 'max_length'?",
        "input='basket.csv' does not exist. Did you mean 'baskets.csv'?",
        "min_support=10",
        "max_length='x'",
        "--keep 'a'",
        "'jaccard'",
        "--overwrite",
    ]:
        assert expected in message


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "Give a command"),
        (["mien"], "Did you mean 'mine'?"),
        (["mine"], "INPUT is missing"),
        (["mine", "baskets.csv"], "--output is missing"),
        ([*MINE, "more.csv"], "'more.csv' is more than"),
        ([*MINE, "--min-count"], "--min-count"),
        ([*MINE, "--min-support", "nan"], "min_support=nan"),
        ([*MINE, "--min-support", "-0.1"], "min_support=-0.1"),
        ([*MINE, "--memory-limit", "2"], "memory_limit='2': give a size"),
        ([*MINE, "--no-min-count"], "--no-min-count is not an option"),
        ([*MINE, "--bins", "5", "--bins", "age=3"], "one number for all columns"),
        ([*MINE, "--keep", "{antecedent"], "neither JSON nor TOML"),
        ([*MINE, "--keep", '{"then": ["a"]}'], "antecedent, consequent or contains"),
        ([*MINE, "--spark-conf", "x"], "KEY=VALUE"),
        ([*MINE, "--hierarchy", "categoris.csv"], "Did you mean 'categories.csv'?"),
        ([*MINE, "--config", "none.toml"], "'none.toml' cannot be read"),
        ([*MINE, "--config", __file__], "not valid TOML"),
        (["recommend", "model", "baskets.csv", "--output", "./model", "--overwrite"], "the model itself"),
        (["rules", "modle", "--output", "out"], "Did you mean 'model'?"),
        (["rules", ".", "--output", "out"], "no result"),
        ([*MINE, "--master", "local[0]"], "master='local[0]'"),
        (["rules", "model", "--output", "out", "--min-support", "0.1"], "but of mine"),
        (["compile", "--master", "yarn"], "--master is not an option of armining compile"),
    ],
)
def test_error_names_the_invalid_argument(capsys, arguments, expected):
    assert expected in capture_error(capsys, *arguments)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("mine baskets.csv --output out --master local[1]", "master configures Spark"),
        ("mine baskets.csv --output out --spark-conf a=b", "spark_conf configures Spark"),
        ("mine baskets.csv --output table:shop.rules", "output='table:shop.rules' requires Spark"),
        ("mine baskets.csv --output viewfs://mount/rules", "output='viewfs://mount/rules' requires Spark"),
        ("show table:shop.rules", "model='table:shop.rules' requires Spark"),
        ("mine table:shop.orders --output out", "engine='local'"),
        ("profile table:shop.orders", "engine='local'"),
    ],
)
def test_local_engine_rejects_spark_only_options(capsys, line, expected):
    assert expected in capture_error(capsys, *line.split(), "--engine", "local")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("baskets.csv", None),
        ("*.csv", None),
        ("baskets.csv --master local[1]", "master is set"),
        ("baskets.csv --spark-conf a=b", "spark_conf is set"),
        ("/shop/orders", "input='/shop/orders' is not on this machine, and a cluster is configured"),
        ("/shop/day=*/a", "input='/shop/day=*/a' is not on this machine, and a cluster is configured"),
    ],
)
def test_spark_reason_with_a_hadoop_configuration(monkeypatch, tmp_path, line, expected):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert parse_line(f"profile {line}").find_spark_reason() == expected


def test_message_contains_no_credential_or_escape_code(capsys):
    message = capture_error(capsys, *MINE, "s3a://me:hunter2@shop/x", "--\x1b[2J")
    assert "s3a://***@shop/x" in message
    assert "\x1b" not in message


@pytest.mark.parametrize("command_name", COMMANDS)
def test_help_lists_every_option(capsys, command_name):
    assert main([command_name, "--help"]) == 0
    tokens = capsys.readouterr().out.replace(",", " ").split()
    command = COMMANDS[command_name]
    for option in filter(command.accepts_option, command.model_fields):
        assert f"--{option.replace('_', '-')}" in tokens or option.upper() in tokens


def test_help_and_option_errors_import_no_heavy_library():
    program = f"""
import sys
from armining.cli import main
assert [main(["--help"]), main(["mine", "--help"]), main({MINE} + ["--min-support", "10"])] == [0, 0, 2]
assert not {{"pyspark", "numba", "numpy", "pyarrow", "rich"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60, capture_output=True)


@pytest.mark.parametrize("job_file", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_example_job_file_is_valid(job_file):
    assert parse_command([*MINE, "--config", str(job_file)]).min_confidence != Options().min_confidence


def test_option_reference_is_up_to_date():
    reference = render_option_reference()
    assert (ROOT / "docs/options.md").read_text(encoding="utf-8") == reference
    assert all(f"| `{option}` |" in reference for option in Options.model_fields)
