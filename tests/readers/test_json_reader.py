"""JSON on the local engine."""

import gzip
import json
from decimal import Decimal

import pytest

import armining
from armining import limits
from armining.errors import InputError
from armining.options.declarations import InputOptions
from armining.readers import json_chunks, json_values
from armining.readers.format_detection import open_reader
from tests.readers.source_contents import read_source

JSON_SAMPLES = [
    (r'["\"7\\", -1e5, "2", 0]', [{"items": ['"7\\', "-1e5", "2", "0"]}]),
    (
        '["a", 1.50, true, null]\n\nnull\n[]',
        [{"items": ["a", "1.50", "true", None]}, {"items": None}, {"items": []}],
    ),
    ("[[1, 12345678901234567],\n []]", [{"items": ["1", "12345678901234567"]}, {"items": []}]),
    (
        '{"t": "2027-01-02", "n": 1, "s": {"y": 1}, "e": {}}\n{"n": 2.5, "s": {"x": [true]}, "u": null}',
        [
            {"n": 1.0, "s": {"x": None, "y": 1}, "t": "2027-01-02", "u": None},
            {"n": 2.5, "s": {"x": [True], "y": None}, "t": None, "u": None},
        ],
    ),
    ('[\n{"a": 1.50},\n{"a": "x"}\n]', [{"a": "1.50"}, {"a": "x"}]),
    ('[{"a": 1}, {"a": 2}]\n[{"a": 3}]', [{"a": 1}, {"a": 2}, {"a": 3}]),
    (
        '{"a": 9007199254740993, "b": 123456789012345678901}\n{"a": 0.5, "b": 1}',
        [
            {"a": Decimal(9007199254740993), "b": Decimal(123456789012345678901)},
            {"a": Decimal("0.5"), "b": 1},
        ],
    ),
]


@pytest.mark.parametrize("chunk_bytes", [40, 1 << 20])
@pytest.mark.parametrize(("text", "expected"), JSON_SAMPLES)
def test_values_and_types(tmp_path, monkeypatch, text, expected, chunk_bytes):
    monkeypatch.setattr(json_chunks, "CHUNK_BYTES", chunk_bytes)
    (tmp_path / "x.json").write_text(text)
    assert open_reader(tmp_path, InputOptions()).read_head(10).to_pylist() == expected


@pytest.mark.parametrize(
    ("name", "encoding"), [("x.json", "utf-8-sig"), ("x.json.gz", "utf-8"), ("x.json", "utf-16")]
)
@pytest.mark.parametrize("is_document", [False, True])
@pytest.mark.parametrize("has_arrays", [False, True])
def test_chunk_boundaries_never_divide_a_row(tmp_path, monkeypatch, name, encoding, is_document, has_arrays):
    monkeypatch.setattr(json_chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(limits, "MIN_READ_TASK_BYTES", 1)
    baskets = [['a"],[', "é\\", "{,", str(index)][index % 4 :] for index in range(60)]
    rows = baskets if has_arrays else [{"items": basket} for basket in baskets]
    content = (json.dumps(rows) if is_document else "\r\n".join(map(json.dumps, rows))).encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    result = read_source(tmp_path, encoding=encoding.removesuffix("-sig"))
    assert [items for _, items in result.rows] == list(map(frozenset, baskets))


@pytest.mark.parametrize(
    "text",
    [
        '{"items": ["a"]}\n{"items": ["b"\n',
        '["a"]\n["b"\n"c"]',
        '["a"]\n"b"',
        '[["a"], ["b"]',
        '[["a"]]\n[["b"]]',
        '{"items": ["a"]}\n7',
        '{\n"items": ["a"]}\n{\n"items": ["b"]}',
    ],
)
def test_malformed_json_is_rejected(tmp_path, text):
    (tmp_path / "data.json").write_text(text)
    with pytest.raises(InputError, match=r"data\.json"):
        read_source(tmp_path)


@pytest.mark.parametrize("item_type", [str, int])
def test_regular_json_is_parsed_without_the_python_fallback(tmp_path, monkeypatch, item_type):
    monkeypatch.delattr(json_values, "_parse_with_python")
    row = json.dumps([item_type(number) for number in range(10_000, 10_100)])
    row_count = 2 * json_chunks.CHUNK_BYTES // len(row)
    (tmp_path / "arrays.json").write_text(f"[{','.join([row] * row_count)}]")
    (tmp_path / "objects.json").write_text(f'{{"items": {row}}}\n' * row_count)
    for path in tmp_path.iterdir():
        assert len(open_reader(path, InputOptions()).read_head(row_count + 1)) == row_count


@pytest.mark.parametrize("baskets", [[["a", "b"], ["a"]], [{"items": ["a", "b"]}, {"items": ["a"]}]])
def test_array_of_baskets_inside_an_object(tmp_path, baskets):
    path = tmp_path / "wrapped.json"
    path.write_text(json.dumps({"transactions": baskets}))
    with pytest.raises(InputError, match="keep only the array under 'transactions'"):
        armining.mine(path, engine="local")
    path.write_text(json.dumps(baskets))
    assert armining.mine(path, engine="local").support(["a"]) == 2


def test_arrays_of_arrays_in_several_rows_suggest_sequences(tmp_path):
    path = tmp_path / "visits.json"
    path.write_text('{"visits": [["a"], ["b"]]}\n' * 2)
    with pytest.raises(InputError, match="use mine_sequences"):
        armining.mine(path, engine="local")
    assert armining.mine_sequences(path, engine="local").summary["rules"] == 1
