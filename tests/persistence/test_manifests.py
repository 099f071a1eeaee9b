"""A manifest with a missing or mistyped key is an InputError that names the key."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import armining
from armining.errors import InputError
from armining.options.declarations import ViewOptions
from armining.presentation.exports.exporter import export_rules
from armining.presentation.notebook import render_notebook_html
from armining.presentation.report.html_report import write_report
from armining.presentation.terminal import render_top_rules
from tests.presentation.sample_rules import open_rule_source

SAVED_MODEL = Path(__file__).parent.parent / "saved/format-1"
MANIFEST_TEXT = (SAVED_MODEL / "manifest.json").read_text()
MISSING = object()


def write_manifest(directory, key_path, value):
    manifest = parent = json.loads(MANIFEST_TEXT)
    *parent_keys, key = key_path.split(".")
    for parent_key in parent_keys:
        parent = parent[parent_key]
    if value is MISSING:
        del parent[key]
    else:
        parent[key] = value
    (directory / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(SAVED_MODEL, tmp_path / "model")


@pytest.mark.parametrize("value", [MISSING, [[1]]])
@pytest.mark.parametrize(
    "key_path",
    [
        *("kind", "options", "baskets", "itemsets", "rules", "min_count", "run_id", "versions", "encoding"),
        *("unsaved_options", "distinct_items", "commonest_items", "options.group_col", "options.itemsets"),
        *("encoding.links", "encoding.columns.age.edges"),
    ],
)
def test_load_names_the_invalid_key(model_directory, key_path, value):
    write_manifest(model_directory, key_path, value)
    with pytest.raises(InputError, match=f"is damaged: .*{key_path}"):
        armining.load(model_directory)


@pytest.mark.parametrize(
    ("key_path", "value"), [("stored.files", {}), ("stored.copies", 5), ("format_version", 0.5)]
)
def test_invalid_storage_keys_are_refused(model_directory, key_path, value):
    write_manifest(model_directory, key_path, value)
    with pytest.raises(InputError, match="is damaged"):
        open_rule_source(str(model_directory))


@pytest.mark.parametrize("value", [MISSING, None, "text", 5, [[1]], {"key": []}])
def test_a_view_succeeds_or_raises_input_error(model_directory, tmp_path, value):
    option_names = ("rules", "itemsets", "min_confidence", "min_lift", "keep", "consequent")
    refused_keys = []
    for key_path in [*json.loads(MANIFEST_TEXT), *(f"options.{name}" for name in option_names)]:
        write_manifest(model_directory, key_path, value)
        refused_keys.append(key_path)
        with suppress(InputError):
            source = open_rule_source(str(model_directory))
            render_top_rules(source, ViewOptions(item=["unknown"]))
            render_notebook_html(source)
            export_rules(source, ViewOptions(), tmp_path / "rules.pmml", overwrite=True)
            if key_path in ("created", "run_id", "timings", "versions", "commonest_items"):
                write_report(source, ViewOptions(), tmp_path / "rules.html", overwrite=True)
            refused_keys.pop()
    assert "kind" in refused_keys
    assert "route" not in refused_keys
