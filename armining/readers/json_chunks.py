"""The structure of JSON files, and their division into chunks of whole rows."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from armining.readers.files.directories import InputFile
from armining.readers.files.input_streams import open_decompressed_stream

CHUNK_BYTES = 768 << 10  # pyarrow parses a chunk as one document, and rejects a document of 1 MB
_ARRAY_OF_ARRAYS = re.compile(r"\[\s*(null\s*,\s*)*\[")
_ARRAY_OF_ITEMS = re.compile(r'\[\s*(null\s*,\s*)*[-"\dtf]')
_LEADING_NULLS = re.compile(r"(null\s+)*")
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_DEPTH_CHANGES = np.zeros(256, np.int8)
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1
_IS_STRUCTURAL = np.isin(np.arange(256), list(b'"[]{},'))


class JsonStructure(NamedTuple):
    is_document: bool  # one array of rows in each file, rather than a row in each line
    has_arrays: bool  # a row is an array of items, rather than an object


class JsonChunk(NamedTuple):
    """Whole lines, or whole elements of a document's array with the commas between them."""

    offset: int  # in the file's UTF-8 content
    content: bytes


def detect_structure(head: str) -> JsonStructure:
    """Return the structure of the file that starts with `head`.

    >>> [tuple(detect_structure(head)) for head in ('{"a": 1}', '["a"]', '[{"a": 1},', '[["a"]]')]
    [(False, False), (False, True), (True, False), (True, True)]
    """
    text = _LEADING_NULLS.sub("", head.lstrip("\ufeff").strip(), count=1)
    if _ARRAY_OF_ARRAYS.match(text):
        return JsonStructure(is_document=True, has_arrays=True)
    if _ARRAY_OF_ITEMS.match(text):
        return JsonStructure(is_document=False, has_arrays=True)
    first_line = text.partition("\n")[0] or "{}"
    if first_line.startswith("[") and len(first_line) > CHUNK_BYTES:
        return JsonStructure(is_document=True, has_arrays=False)
    try:
        first_value = json.loads(first_line)
    except ValueError:
        return JsonStructure(is_document=True, has_arrays=False)
    has_arrays = isinstance(first_value, list) and not any(isinstance(value, dict) for value in first_value)
    return JsonStructure(is_document=False, has_arrays=has_arrays)


def iter_chunks(file: InputFile, encoding: str, *, is_document: bool) -> Iterator[JsonChunk]:
    """Yield the chunks of `file`, which may be compressed. Raise ValueError if a document is malformed."""
    with pa.transcoding_input_stream(open_decompressed_stream(file.path), encoding, "utf-8") as stream:
        prefix = stream.read(len(codecs.BOM_UTF8))
        offset, prefix = (len(prefix), b"") if prefix == codecs.BOM_UTF8 else (0, prefix)
        blocks = iter(partial(stream.read, CHUNK_BYTES), b"")
        yield from (_split_document if is_document else _split_lines)(offset, prefix, blocks)


def _split_lines(offset: int, pending: bytes, blocks: Iterator[bytes]) -> Iterator[JsonChunk]:
    for block in blocks:
        pending += block
        if len(block) == CHUNK_BYTES and (length := pending.rfind(b"\n") + 1):
            yield JsonChunk(offset, pending[:length])
            offset, pending = offset + length, pending[length:]
    if pending:
        yield JsonChunk(offset, pending)


def _split_document(offset: int, pending: bytes, blocks: Iterator[bytes]) -> Iterator[JsonChunk]:
    """Split the top-level array at commas between its elements. A top-level object is one row."""
    while not pending.strip() and (block := next(blocks, b"")):
        pending += block
    if not pending.lstrip().startswith(b"["):
        content = pending + b"".join(blocks)
        if content.strip():
            json.loads(content)  # rejects a second document
            yield JsonChunk(offset, content)
        return
    start = pending.index(b"[") + 1
    offset, pending, is_first = offset + start, pending[start:], True
    for block in blocks:
        pending += block
        if len(block) == CHUNK_BYTES and (length := _find_last_separator(pending)) > 0:
            yield JsonChunk(offset, pending[:length])
            offset, pending, is_first = offset + length + 1, pending[length + 1 :], False
    pending = pending.rstrip()
    if not pending.endswith(b"]") or not (is_first or pending[:-1].strip()):
        raise ValueError("its array does not end with an element and a closing bracket")
    yield JsonChunk(offset, pending[:-1])


def _find_last_separator(content: bytes) -> int:
    """Return the offset of the last comma outside all strings and brackets of `content`, or -1."""
    codes = np.frombuffer(_ESCAPE.sub(b"__", content) if b"\\" in content else content, np.uint8)
    offsets = np.flatnonzero(_IS_STRUCTURAL[codes])
    symbols = codes[offsets]
    is_outside_string = ~np.logical_xor.accumulate(symbols == ord('"'))
    depths = np.cumsum(_DEPTH_CHANGES[symbols] * is_outside_string, dtype=np.int32)
    separators = offsets[is_outside_string & (depths == 0) & (symbols == ord(","))]
    return int(separators[-1]) if len(separators) else -1
