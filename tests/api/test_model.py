import inspect
import json

import pyarrow as pa
import pytest

import armining
from armining import ArminingError, BudgetError, OptionError, limits
from tests.api.model_comparison import assert_models_equal

BASKETS = [list(basket) for basket in ["abc"] * 4 + ["ab"] * 3 + ["a", "cd", "cd", "e"]]


def format_rules(model):
    return {
        "".join(row["antecedent"]) + ">" + "".join(row["consequent"]) for row in model.to_arrow().to_pylist()
    }


def save_and_load(model, directory):
    model.save(directory / "model")
    model.unpersist()
    return armining.load(directory / "model", engine=model.engine.name)


def test_with_rules_does_not_change_the_original_model(engine_name):
    model = armining.mine(BASKETS, min_count=2, max_length=2, engine=engine_name)
    assert format_rules(model) == {"a>b", "b>a", "a>c", "c>a", "b>c", "c>b", "d>c"}
    strict = model.with_rules(min_confidence=0.875)
    assert len(format_rules(model)) == 7
    model.unpersist()
    assert format_rules(strict) == {"a>b", "b>a", "d>c"}
    assert strict.summary["run_id"] != model.summary["run_id"]
    strict.unpersist()
    with pytest.raises(ArminingError, match="unpersist"):
        strict.to_arrow()


def test_search_options_cannot_change():
    with armining.mine(BASKETS, rules=False) as model:
        with pytest.raises(OptionError, match="min_count cannot change"):
            model.with_rules(min_count=3)
        with pytest.raises(OptionError, match="Did you mean 'min_lift'"):
            model.with_rules(min_lfit=3)


@pytest.mark.parametrize(
    "options",
    [
        {"itemsets": "maximal", "non_redundant": True},
        {"support_ratio": 0.9, "measures": ["improvement"]},
        {"consequent": ["c"], "labels": {"c": "cheese"}},
        {"top_k": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_loaded_model_regenerates_its_rules(tmp_path, options):
    with armining.mine(BASKETS, min_count=2, engine="local", **options) as model:
        model.save(tmp_path / "out")
        with armining.load(tmp_path / "out", engine="local") as loaded, loaded.with_rules() as rescored:
            written = json.loads((tmp_path / "out/manifest.json").read_text())
            assert loaded.summary == model.summary == written
            assert model.summary["rules"] > 0
            assert_models_equal(rescored, model)


@pytest.mark.parametrize(
    ("options", "narrower", "wider"),
    [
        ({"contains": ["d"]}, {"consequent": ["c"]}, {"contains": ["a"]}),
        ({"antecedent": ["a", "b"], "consequent": ["c"]}, {"antecedent": ["a"]}, {"antecedent": ["d"]}),
        ({"top_k": 2}, {"top_k": 1}, {"top_k": 50}),
    ],
)
def test_rules_that_need_unmined_itemsets_are_rejected(tmp_path, options, narrower, wider):
    with save_and_load(armining.mine(BASKETS, min_count=2, **options), tmp_path) as model:
        with (
            model.with_rules(**narrower) as fewer,
            armining.mine(BASKETS, min_count=2, **options | narrower) as direct,
        ):
            assert format_rules(fewer) == format_rules(direct) != set()
        with pytest.raises(OptionError, match="Mine again"):
            model.with_rules(**wider)


@pytest.mark.parametrize("itemset_type", ["all", "closed"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_support_of_itemsets(tmp_path, itemset_type, is_loaded):
    model = armining.mine(BASKETS, min_count=2, itemsets=itemset_type, rules=False)
    with save_and_load(model, tmp_path) if is_loaded else model as model:
        itemsets = ["b", "ca", "ba", "ad", "e", "az"]
        assert [model.support(list(items)) for items in itemsets] == [7, 4, 7, None, None, None]


def test_loaded_model_is_readable_after_overwriting_its_source(engine_name, tmp_path):
    model = save_and_load(armining.mine(BASKETS, min_count=2, engine=engine_name), tmp_path)
    before = format_rules(model)
    model.save(tmp_path / "model", overwrite=True)
    assert format_rules(model) == format_rules(armining.load(tmp_path / "model")) == before != set()


@pytest.fixture
def shops():
    rows = [("big", basket) for basket in BASKETS] + [("tiny", ["x", "y"]), (None, ["x"]), (None, ["x"])]
    rows += [("wild", [str(item) for item in range(40)])] * 2
    return pa.table(list(zip(*rows, strict=True)), names=["status", "items"])


def test_group_table_reports_each_status(engine_name, shops, tmp_path):
    options = {"engine": engine_name, "group_col": "status", "min_support": 0.5, "min_group_baskets": 2}
    with pytest.raises(BudgetError, match=r"status='wild'.*on_group_budget='skip'"):
        armining.mine(shops, **options)
    with save_and_load(armining.mine(shops, **options, on_group_budget="skip"), tmp_path) as model:
        expected = pa.table(
            {
                "status": ["big", "tiny", "wild", None],
                "baskets": [11, 1, 2, 2],
                "min_count": [6, 1, 1, 1],
                "group_status": ["mined", "too_small", "over_budget", "mined"],
            }
        )
        assert model.to_arrow("groups").select(expected.column_names).sort_by("status").equals(expected)
        assert [model.support(["a", "b"], group) for group in ("big", None, "other")] == [7, None, None]
        with model.with_rules() as rescored:
            assert_models_equal(rescored, model)


@pytest.mark.parametrize("options", [{}, {"itemsets": "closed"}, {"strategy": "sampling"}], ids=str)
def test_distributed_merge_equals_driver_merge(engine_name, monkeypatch, options):
    baskets, options = BASKETS * 10, options | {"engine": engine_name}
    with armining.mine(baskets, min_count=20, **options) as expected:
        for name, value in {
            "MAX_DRIVER_BYTES": 0,
            "MAX_CANDIDATES_PER_JOB": 9,
            "MAX_PARTITION_ITEMS": 200,
            "MIN_SAMPLE_SUPPORT_COUNT": 4,
        }.items():
            monkeypatch.setattr(limits, name, value)
        with armining.mine(baskets, min_count=20, **options) as actual:
            assert actual.summary["partitions"] > 1 or actual.summary["sample_size"] < len(baskets)
            assert_models_equal(actual, expected)


def test_help_lists_the_options():
    keywords = inspect.signature(armining.mine).parameters
    assert (next(iter(keywords)), keywords["min_confidence"].default) == ("data", 0.5)
    assert len(str(inspect.signature(armining.mine))) < 1500


def test_with_rules_validates_template_entries(caplog):
    with armining.mine(BASKETS, min_count=2) as model:
        assert format_rules(model.with_rules(consequent="e")) == set()  # in the data, but not frequent
        with pytest.raises(OptionError, match=r"'aa' covers no item in the data\. Did you mean 'a'"):
            model.with_rules(consequent="aa")
    with armining.mine([*BASKETS, [f"rare {n}" for n in range(30)]], min_count=2) as model:
        assert format_rules(model.with_rules(consequent="aa")) == set()
    assert "'aa' covers no frequent item. Did you mean 'a'" in caplog.text


def test_with_rules_keeps_the_minimum_support():
    baskets = [["a", "b"]] * 3 + [["c", "d"]] * 2 + [["e"]] * 5
    with armining.mine(baskets) as model, model.with_rules(top_k=5) as best:
        assert format_rules(best) == {"a>b", "b>a", "c>d", "d>c"}
    with armining.mine(baskets * 100, top_k=1) as model, pytest.raises(OptionError, match="Mine again"):
        model.with_rules(top_k=None)


def test_unsaved_template_must_be_given_again(tmp_path):
    with save_and_load(armining.mine([[b"a", b"\xff"]], consequent=[b"\xff"]), tmp_path) as model:
        with pytest.raises(OptionError, match="items of consequent"):
            model.with_rules(min_confidence=0.9)
        with model.with_rules(consequent=[b"\xff"]) as rescored:
            assert rescored.summary["rules"] == 1


def test_support_without_a_group_logs_a_warning(caplog):
    rows = {"shop": ["north"], "items": [["tea"]]}
    with armining.mine(rows, group_col="shop", rules=False) as model:
        assert (model.support(["tea"], "north"), caplog.text.count("for each shop")) == (1, 0)
        assert (model.support(["tea"]), caplog.text.count("for each shop")) == (None, 1)


@pytest.mark.parametrize(("options", "remark_count"), [({}, 1), ({"min_count": 1}, 0)])
def test_groups_with_a_minimum_count_of_one_are_reported(options, remark_count):
    shops = {"shop": [*"abcccc"], "items": [[item] for item in "uvwxyz"]}
    with armining.mine(shops, group_col="shop", min_support=0.5, **options) as model:
        assert (
            sum("In 2 groups, min_support equals one" in remark for remark in model.summary["remarks"])
            == remark_count
        )


def test_recommending_without_rules_logs_a_warning(tmp_path, caplog):
    with armining.mine([["a"], ["b"]]) as model:
        model.save_recommendations([["a"]], tmp_path)
    assert "found no rule in its 2 baskets" in caplog.text
    with pytest.raises(
        armining.InputError, match=r"not a model\. Its rows are .* directory recommendations/"
    ):
        armining.load(tmp_path)


def test_labels_from_an_arrow_stream_are_read_once():
    names = pa.table({"item": ["a", "b"], "name": ["Apple", "Bread"]})
    with armining.mine([["a", "b"]], labels=names.to_reader(), exclude_items=["bag"]) as model:
        assert sorted(model.to_arrow()["consequent_labels"].to_pylist()) == [["Apple"], ["Bread"]]


def test_unsaved_model_explains_an_empty_selection(tmp_path, capsys):
    with armining.mine([["tea", "milk"], ["jam"]], min_count=1) as model:
        model.show(item="jam")
        model.show(consequent="mlik")
        assert capsys.readouterr().out.splitlines() == [
            "No rules with the item jam.",
            "No rules with only mlik in the consequent. 'mlik' is not a frequent item. Did you mean 'milk'?",
        ]
        with pytest.raises(OptionError, match="Did you mean 'tea'"):
            model.export(tmp_path / "rules.csv", item="te")


def test_saving_a_copy_does_not_change_the_source_of_a_loaded_model(tmp_path):
    model = save_and_load(armining.mine(BASKETS, min_count=2), tmp_path)
    expected = format_rules(model)
    model.save(tmp_path / "copy", overwrite=True)
    armining.mine([["x"]]).save(tmp_path / "copy", overwrite=True)
    assert format_rules(model) == expected != set()


def test_to_pandas_and_invalid_table_names():
    model = armining.mine([["a"], ["a"], []])
    assert model.to_pandas("itemsets")["support_count"].tolist() == [2]
    with pytest.raises(OptionError, match="name='rule'"):
        model.to_arrow("rule")


@pytest.mark.parametrize("operation", [armining.mine, armining.profile])
def test_unsplit_baskets_are_rejected(operation):
    baskets = [["tea,milk,jam"], ["tea,milk"], ["milk,jam"], ["jam,tea,milk"], ["tea"]] * 10
    with pytest.raises(armining.InputError, match="Every basket has one item"):
        operation(baskets)


def test_case_variants_in_text_are_reported(tmp_path):
    (tmp_path / "baskets.txt").write_text("tea,milk\nTea,milk\n")
    model = armining.mine(tmp_path / "baskets.txt", layout="baskets", header=False, engine="local")
    assert any("'Tea' and 'tea'" in remark for remark in model.summary["remarks"])
