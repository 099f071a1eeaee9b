"""Local JSON files. Like Spark, the reader scans all objects once to infer their schema."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import pyarrow as pa

from armining.errors import InputError
from armining.readers import json_values
from armining.readers.file_reader import FileReader, FileSplit, map_in_threads, translate_read_errors
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing
from armining.readers.files.input_streams import open_random_access_file
from armining.readers.json_chunks import JsonChunk, JsonStructure, iter_chunks
from armining.readers.json_values import JsonType
from armining.readers.text.file_splits import COMPRESSION_SUFFIXES, estimate_uncompressed_size
from armining.transactions.record_batches import normalize_schema

_ITEMS_FIELD = pa.field("items", pa.list_(pa.string()))
_ARRAY_LINE = re.compile(rb"^[ \t]*\[(.*)\][ \t\r]*$", re.MULTILINE)


class JsonReader(FileReader):
    """Reads the files of `listing`, which all have `structure` and `encoding`."""

    format_name = "JSON"

    def __init__(self, listing: FileListing, structure: JsonStructure, encoding: str) -> None:
        self.listing, self._structure, self._encoding = listing, structure, encoding
        super().__init__(listing, [_ITEMS_FIELD] if structure.has_arrays else self._infer_fields())

    def _infer_fields(self) -> list[pa.Field]:
        row_type = self._infer_row_type(json_values.infer_type)
        if json_values.requires_exact_type(row_type):
            row_type = self._infer_row_type(json_values.infer_exact_type)
        return list(json_values.to_arrow_type(row_type or {}) or ())

    def _infer_row_type(self, infer_type: Callable[[bytes], JsonType]) -> JsonType:
        def infer_chunk_type(pair: tuple[InputFile, JsonChunk]) -> JsonType:
            file, chunk = pair
            with translate_read_errors(file, self.format_name):
                row_type = infer_type(_join_rows(chunk.content, self._structure)[0])
            if not isinstance(row_type, dict | None):
                raise InputError(
                    f"{file.path} has a row that is no JSON object. In all files, write an object in each "
                    "line, an array of items in each line, one array of objects, or one array of arrays."
                )
            return row_type

        chunks = ((file, chunk) for file in self.listing.files for chunk in self._iter_chunks(file))
        return reduce(json_values.merge_types, map_in_threads(infer_chunk_type, chunks), None)

    def _iter_chunks(self, file: InputFile) -> Iterator[JsonChunk]:
        with translate_read_errors(file, self.format_name):
            yield from iter_chunks(file, self._encoding, is_document=self._structure.is_document)

    def plan_splits(self, file: InputFile, names: Sequence[str], max_split_count: int) -> list[FileSplit]:
        if max_split_count <= 1 or self._encoding != "utf-8" or file.path.endswith(COMPRESSION_SUFFIXES):
            read_batches = partial(_read_file, file, self._structure, self._encoding)
            return [FileSplit(file, estimate_uncompressed_size(file), read_batches)]
        return [
            FileSplit(file, len(content), partial(_read_range, file, self._structure, offset, len(content)))
            for offset, content in self._iter_chunks(file)
        ]


def _read_file(
    file: InputFile, structure: JsonStructure, encoding: str, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    for chunk in iter_chunks(file, encoding, is_document=structure.is_document):
        yield _parse_chunk(chunk.content, structure, schema)


def _read_range(
    file: InputFile, structure: JsonStructure, offset: int, length: int, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    with open_random_access_file(file.path) as stream:
        stream.seek(offset)
        content = stream.read(length)
    yield _parse_chunk(content, structure, schema)


def _join_rows(content: bytes, structure: JsonStructure) -> tuple[bytes, int | None]:
    """Return the rows of a chunk separated by commas, and their number if each is a line."""
    if structure.is_document:
        return content, None
    array_count = 0
    if not structure.has_arrays and (content.lstrip().startswith(b"[") or b"\n[" in content):
        content, array_count = _ARRAY_LINE.subn(rb"\1", content)  # a line may be an array of objects
    lines = list(filter(bytes.strip, content.splitlines()))
    return b",".join(lines), None if array_count else len(lines)


def _parse_chunk(content: bytes, structure: JsonStructure, schema: pa.Schema) -> pa.RecordBatch:
    text, line_count = _join_rows(content, structure)
    fields = normalize_schema(schema) or [pa.field("", pa.null())]  # a struct needs a field to have a length
    rows = json_values.parse_rows(text, _ITEMS_FIELD.type if structure.has_arrays else pa.struct(fields))
    if line_count not in (None, len(rows)):
        raise ValueError("a line is not exactly one JSON value")
    if structure.has_arrays:
        return pa.record_batch({_ITEMS_FIELD.name: rows})
    if rows.null_count:
        raise ValueError("a row is null, not an object")
    return pa.RecordBatch.from_struct_array(rows)
