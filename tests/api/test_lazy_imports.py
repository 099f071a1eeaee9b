import re
import subprocess
import sys

import pytest

import armining

FEATURE_MODULE = re.compile(
    r"armining\.(?!options\.).*"
    r"(item_values|value_(sums|search|expression)|itemset_sums|statistics_counting|sequence|comparison"
    r"|rule_changes|recommend|backtest|rule_matching|delta|iceberg|snapshot_reader|s3_|report|exports)"
)


def list_imported_modules(statements, directory):
    program = f"import sys, armining\n{statements}\nprint(*sys.modules)"
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=directory, text=True, timeout=300).splitlines()[-1].split()


def test_plain_run_imports_no_optional_feature(tmp_path):
    (tmp_path / "baskets.dat").write_text("1 2\n1 2\n1\n")
    names = list_imported_modules("armining.mine('baskets.dat', min_count=2).save('model')", tmp_path)
    assert "armining.itemsets.son" in names
    assert list(filter(FEATURE_MODULE.match, names)) == []


@pytest.mark.parametrize("group_col", [None, "store"])
def test_load_recommender_imports_neither_pandas_nor_the_miner(tmp_path, group_col):
    baskets = [{"store": store, "items": ["a", "b"]} for store in "xy"]
    options = {"items_col": "items", "group_col": group_col, "labels": {"b": "Bread"}}
    armining.mine(baskets, min_count=1, **options).save(tmp_path / "model")
    call = f"armining.load_recommender('model').recommend(['a'], group={group_col and 'x'!r})"
    names = list_imported_modules(f"assert {call}[0].label == 'Bread'", tmp_path)
    assert not {"pandas", "armining.readers", "armining.itemsets", "armining.rules.scoring"} & set(names)
