"""Byte ranges of text files that tasks open themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from armining.errors import InputError
from armining.readers.files.directories import InputFile
from armining.readers.files.input_streams import (
    open_buffered_file,
    open_decompressed_stream,
    verify_file_unchanged,
)
from armining.readers.text.decoding import TextSplit
from armining.readers.text.tokenizer import TextDialect
from armining.storage.outages import raise_if_outage, summarize_storage_error
from armining.transactions.record_batches import assign_splits_to_tasks, compute_task_count

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst")
CHUNK_BYTES = 4 << 20
SAMPLE_CHUNK_BYTES = 64 << 10
_HEAD_BYTES = 256 << 10
_MAX_HEAD_BYTES = 64 << 20
_MIN_HEAD_LINE_COUNT = 4
_ASSUMED_COMPRESSION_RATIO = 8
_READ_COST_FACTOR = 4  # the time to read a byte of text, relative to a byte of Parquet


class ByteRange(NamedTuple):
    """The lines of `file` that start at an offset in `[start, stop)`."""

    file: InputFile
    start: int
    stop: int


def estimate_uncompressed_size(file: InputFile) -> int:
    return file.size * (_ASSUMED_COMPRESSION_RATIO if file.path.endswith(COMPRESSION_SUFFIXES) else 1)


def read_file_head(file: InputFile) -> TextSplit:
    return take_head(open_file(file, SAMPLE_CHUNK_BYTES))


def take_head(split: TextSplit) -> TextSplit:
    """Return the first lines of `split` as one chunk. Unless that is complete, its last line is truncated."""
    chunks, head, line_count = iter(split.chunks), bytearray(), 0
    for chunk in chunks:
        head += chunk
        line_count += chunk.count(b"\n") + chunk.count(b"\r")
        if len(head) >= (_HEAD_BYTES if line_count >= _MIN_HEAD_LINE_COUNT else _MAX_HEAD_BYTES):
            break
    return TextSplit(split.path, [bytes(head)], is_complete=split.is_complete and next(chunks, None) is None)


def plan_byte_ranges(
    files: Sequence[InputFile], dialect: TextDialect, core_count: int
) -> list[list[ByteRange]]:
    """Return the byte ranges of `files` that each task reads."""
    total_bytes = sum(map(estimate_uncompressed_size, files))
    target_bytes = -(-total_bytes // compute_task_count(total_bytes * _READ_COST_FACTOR, core_count))
    byte_ranges = []
    for file in files:
        is_splittable = dialect.is_splittable and not file.path.endswith(COMPRESSION_SUFFIXES)
        range_count = max(1, round(file.size / target_bytes)) if is_splittable else 1
        byte_ranges += [
            ByteRange(file, file.size * index // range_count, file.size * (index + 1) // range_count)
            for index in range(range_count)
        ]
    costs = [
        estimate_uncompressed_size(file._replace(size=stop - start)) * _READ_COST_FACTOR
        for file, start, stop in byte_ranges
    ]
    return assign_splits_to_tasks(byte_ranges, costs, core_count)


def open_file(file: InputFile, chunk_bytes: int) -> TextSplit:
    """Return all lines of `file`, which is read and decompressed lazily."""
    return TextSplit(file.path, _iter_file_chunks(file, chunk_bytes))


def open_byte_range(byte_range: ByteRange) -> TextSplit:
    """Return the lines of `byte_range`, which is a part of an uncompressed file."""
    chunks, count_lines = (
        _iter_range_chunks(byte_range, CHUNK_BYTES),
        partial(_count_preceding_lines, byte_range),
    )
    return TextSplit(byte_range.file.path, chunks, byte_range.start, False, count_lines)


@contextmanager
def _translate_read_errors(file: InputFile) -> Iterator[None]:
    verify_file_unchanged(file)
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise_if_outage(error)
        raise InputError(
            f"Cannot read {file.path}: {summarize_storage_error(error)}. "
            "Replace the file, or exclude it with a glob."
        ) from None
    verify_file_unchanged(file)


def _iter_file_chunks(file: InputFile, chunk_bytes: int) -> Iterator[bytes]:
    with _translate_read_errors(file), open_decompressed_stream(file.path) as stream:
        yield from iter(partial(stream.read, chunk_bytes), b"")


def _iter_range_chunks(byte_range: ByteRange, chunk_bytes: int) -> Iterator[bytes]:
    file, start, stop = byte_range
    with _translate_read_errors(file), open_buffered_file(file.path) as stream:
        if start:
            stream.seek(start - 1)
            stream.readline()
        while (remaining := stop - stream.tell()) > 0 and (chunk := stream.read(min(remaining, chunk_bytes))):
            yield chunk if remaining > chunk_bytes or chunk.endswith(b"\n") else chunk + stream.readline()


def _count_preceding_lines(byte_range: ByteRange) -> int:
    preceding_range = ByteRange(byte_range.file, 0, byte_range.start)
    return sum(chunk.count(b"\n") for chunk in _iter_range_chunks(preceding_range, CHUNK_BYTES))
