import json

import pytest

import armining
from armining import InputError, OptionError


@pytest.fixture(scope="module")
def model():
    with armining.mine([["milk", "bread"]], engine="local") as model:
        yield model


def load_latest_partition(path):
    return armining.load(path, "latest", engine="local").options.output_partition


def test_latest_is_the_last_published_whatever_its_name(model, tmp_path):
    for partition in (*(f"day={day}" for day in range(22, 9, -1)), "shop=a/at=03:00", "day=15"):
        model.save(tmp_path, overwrite=True, output_partition=partition)
        assert load_latest_partition(tmp_path) == partition


def test_an_uncommitted_partition_is_skipped(model, tmp_path):
    model.save(tmp_path, output_partition="day=1")
    (tmp_path / "day=2" / "_armining" / "00000001-0123456789ab").mkdir(parents=True)
    assert load_latest_partition(tmp_path) == "day=1"


def test_older_manifests_are_ordered_by_creation_time(model, tmp_path):
    for partition, created in (
        ("day=1", "2026-02-01T00:00:00+00:00"),
        ("day=2", "2026-01-01T00:00:00+00:00"),
    ):
        model.save(tmp_path, output_partition=partition)
        path = tmp_path / partition / "manifest.json"
        manifest = json.loads(path.read_text())
        del manifest["stored"]["published_at"]
        path.write_text(json.dumps(manifest | {"created": created}))
    assert load_latest_partition(tmp_path) == "day=1"


def test_a_damaged_partition_is_not_passed_over(model, tmp_path):
    for partition in ("day=1", "day=2"):
        model.save(tmp_path, output_partition=partition)
    (tmp_path / "day=2" / "manifest.json").write_text("{")
    with pytest.raises(InputError, match=r"day=2.* is damaged"):
        load_latest_partition(tmp_path)


def test_latest_needs_a_result_and_cannot_be_written(model, tmp_path):
    with pytest.raises(InputError, match="contains no result"):
        load_latest_partition(tmp_path / "missing")
    with pytest.raises(OptionError, match="give name=value"):
        model.save(tmp_path, output_partition="latest")
