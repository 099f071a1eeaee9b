"""The reader of delimited text files and workbooks."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import pyarrow as pa

from armining.errors import InputError
from armining.execution.engine import Engine
from armining.execution.tasks import TaskContext
from armining.options.declarations import InputOptions
from armining.readers.ambiguity import AmbiguousInputError, Candidate, suggest_commands
from armining.readers.batch_reader import BatchReader
from armining.readers.column_names import match_column
from armining.readers.files.directories import InputFile
from armining.readers.files.discovery import FileListing
from armining.readers.layout_inference import infer_layout
from armining.readers.text import file_splits, layout_formats, predicate_casts
from armining.readers.text.batch_conversion import TextFormat, iter_record_batches, read_header
from armining.readers.text.decoding import DecodingError, TextSplit, create_decoding_error
from armining.readers.text.dialect_detection import DetectedDialect, detect_dialect
from armining.readers.text.dialect_validation import DialectValidator
from armining.readers.text.file_splits import SAMPLE_CHUNK_BYTES, ByteRange
from armining.readers.text.header_detection import list_named_columns
from armining.readers.text.tokenizer import WHITESPACE_SEPARATOR, TextDialect
from armining.readers.text.workbooks import open_worksheet
from armining.readers.value_patterns import SAMPLE_ROW_COUNT, compute_sample_row_count
from armining.transactions.blocks import DroppedCounts
from armining.transactions.layouts import Layout
from armining.transactions.record_batches import ColumnSelection, coalesce_batches, find_pandas_index_columns

WORKBOOK_FORMAT = "xlsx"
TEXT_FORMATS = ("csv", "tsv", "dat", "txt", WORKBOOK_FORMAT)
_WORKSHEET_OPTIONS = {"separator": ",", "encoding": "utf-8", "multiline": True}
_FOREIGN_SIGNATURES = {
    rb"PK\x03\x04": "is a workbook or a zip archive. Set format='xlsx', or unpack it",
    rb"\xd0\xcf\x11\xe0": "is a workbook. Set format='xlsx'",
    rb"\x1f\x8b": "is gzipped. End its name in .gz",
    rb"PAR1\x15": "is Parquet. Set format='parquet'",
    rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%[^\n]*\n)*+@relation\s": "is ARFF. Set format='arff'",
}

type FileOpener = Callable[[InputFile, int], TextSplit]
"""Returns a file from its first byte, in chunks of about the given size."""


class TextReader(BatchReader):
    """Reads the files of `listing`, which tasks open themselves. Every field is a string."""

    is_text = True
    listing: FileListing
    text_format: TextFormat
    _open_file: FileOpener
    _numeric_cols: Collection[str] = ()  # by their first rows

    def __init__(self, listing: FileListing, format_name: str) -> None:
        """Call `open_files` to detect the format of the files."""
        self.listing, self.location, self._format_name = listing, listing.name, format_name

    def create_file_opener(self, options: InputOptions) -> FileOpener:
        is_workbook = self._format_name == WORKBOOK_FORMAT
        return partial(open_worksheet, options.sheet) if is_workbook else file_splits.open_file

    def open_files(self, options: InputOptions) -> Self:
        """Return `reopen(options)`. An ambiguous dialect is refused with a command for each reading."""

        def validate_options(candidate_options: InputOptions) -> None:
            reader = self.reopen(candidate_options)
            reader.apply_layout(infer_layout(reader, candidate_options), candidate_options)

        with suggest_commands(self.location, options, validate_options):
            return self.reopen(options)

    def reopen(self, options: InputOptions) -> Self:
        """Return a reader in the format that `options` and the first file with a row determine."""
        reader = copy.copy(self)
        reader._open_file = self.create_file_opener(options)
        if self._format_name == WORKBOOK_FORMAT:
            options = options.model_copy(update=_WORKSHEET_OPTIONS)
        for file in self.listing.files:
            head = file_splits.take_head(reader._open_file(file, SAMPLE_CHUNK_BYTES))
            detected = _detect_head_dialect(head, self._format_name, options, self.listing.partition_cols)
            if detected.header:
                reader._set_detected_format(head, detected, options)
                return reader
        schema = create_empty_schema(options)
        items_col = next((field.name for field in schema if field.type != pa.string()), None)
        dialect = detected.dialect if self.listing.files else TextDialect("utf-8", ",")
        header = tuple(name for name in schema.names if name != items_col)
        return reader.with_format(TextFormat(dialect._replace(has_header=True), header, items_col=items_col))

    def _set_detected_format(self, head: TextSplit, detected: DetectedDialect, options: InputOptions) -> None:
        dialect, header, partition_cols = (
            detected.dialect,
            tuple(detected.header),
            self.listing.partition_cols,
        )
        is_single_file = len(self.listing.files) == 1
        validator = (
            None if is_single_file else DialectValidator.from_head(head, self._format_name, dialect, options)
        )
        self.text_format = TextFormat(
            dialect, header, tuple(partition_cols), options.broken_rows, detected.null_values, validator
        )
        self.schema, self.remarks, names = (
            self.text_format.schema,
            detected.remarks,
            self.text_format.column_names,
        )
        self.auxiliary_columns = [
            *(names[:1] if dialect.has_header and not header[0] else []),
            *find_pandas_index_columns(names),
            *(names[index] for index in detected.metadata_indices),
            *(name for name in partition_cols if name not in names),
        ]
        is_unnamed_list = not dialect.has_header and (
            dialect.separator == WHITESPACE_SEPARATOR or len(names) == 1
        )
        self.has_basket_lines = dialect.is_ragged or is_unnamed_list

    def with_format(self, text_format: TextFormat) -> Self:
        """Return a reader of the same files in `text_format`."""
        reader = copy.copy(self)
        reader.text_format, reader.schema = text_format, text_format.schema
        return reader

    def apply_layout(self, layout: Layout, options: InputOptions) -> tuple[Self, Layout]:
        names = self.text_format.column_names
        sample = self.read_head(compute_sample_row_count(len(names)))
        values = sample.select(names).to_pydict()
        text_format, layout = layout_formats.adapt_to_layout(self.text_format, layout, values, options)
        if options.basket_data_names:
            text_format = layout_formats.adapt_to_basket_data(text_format, layout, values, options)
        if options.where is None:
            return self.with_format(text_format), layout
        values |= sample.select(list(text_format.partition_cols)).to_pydict()
        reader = self.with_format(layout_formats.adapt_to_predicate(text_format, options.where, values))
        reader._numeric_cols = layout_formats.find_numeric_columns(values)
        return reader, layout

    def translate_predicate(self, where: str) -> str:
        return predicate_casts.insert_numeric_casts(where, self.schema.names, self._numeric_cols)

    def translate_value_expr(self, value_expr: str, layout: Layout) -> str:
        if layout.name != "long" or match_column(value_expr, self.schema.names) is not None:
            return value_expr
        return predicate_casts.cast_value_operands(value_expr, self.schema.names)

    @property
    def row_columns(self) -> list[str]:
        text_format = self.text_format
        if text_format.items_col is not None and not text_format.dialect.has_header:  # items have no columns
            return [*text_format.non_item_cols, *text_format.partition_cols, text_format.items_col]
        return predicate_casts.drop_number_columns(self.schema.names)

    def read_head(self, row_count: int) -> pa.Table:
        """Short rows are padded. Long rows are truncated in a sample, and rejected in a larger head."""
        is_sample = row_count <= SAMPLE_ROW_COUNT
        text_format = replace(self.text_format, broken_rows="allow" if is_sample else "pad")
        batches, read_count = [], 0
        for file in self.listing.files:
            split = self._open_file(file, SAMPLE_CHUNK_BYTES)
            for batch in iter_record_batches(split, text_format, self.schema.names, (), Counter()):
                batches.append(batch)
                read_count += len(batch)
                if read_count >= row_count or not split.is_complete:
                    return pa.Table.from_batches(batches).slice(0, row_count)
            if read_count and is_sample:  # a later file of baskets may have fewer columns
                break
        return pa.Table.from_batches(batches, self.schema)

    @property
    def estimated_bytes(self) -> int:
        return sum(map(file_splits.estimate_uncompressed_size, self.listing.files))

    def select_columns(
        self, engine: Engine, names: Sequence[str], dictionary_names: Collection[str]
    ) -> ColumnSelection:
        task_ranges = file_splits.plan_byte_ranges(
            self.listing.files, self.text_format.dialect, engine.core_count
        )
        read_task = partial(
            _read_byte_ranges, task_ranges, self._open_file, self.text_format, names, dictionary_names
        )
        batches = engine.generate_records(len(task_ranges), read_task)
        schema = pa.schema(map(self.schema.field, names))
        return ColumnSelection(batches, schema, "direct", self.estimated_bytes, len(task_ranges) == 1)


def open_text_reader(listing: FileListing, format_name: str, options: InputOptions) -> TextReader:
    """Return the reader of the local files of `listing`, which are in one of `TEXT_FORMATS`."""
    return TextReader(listing, format_name).open_files(options)


def create_empty_schema(options: InputOptions) -> pa.Schema:
    """Return the schema of text with no rows, and so no header: the columns that `options` name."""
    is_long = options.layout == "long" or options.item_col is not None or options.basket_col is not None
    names = list_named_columns(options)
    names += predicate_casts.list_value_columns(options.value_expr, ()) if options.value_expr else []
    column_types = dict.fromkeys(names, pa.string())
    if not is_long:
        is_arrays = options.layout in (None, "arrays", "baskets")
        column_types[options.items_col or "items"] = pa.list_(pa.string()) if is_arrays else pa.string()
    for name in predicate_casts.list_column_references(options.where) if options.where else ():
        if name.casefold() not in map(str.casefold, column_types):
            column_types[name] = pa.string()
    return pa.schema(column_types)


def _detect_head_dialect(
    head: TextSplit, format_name: str, options: InputOptions, partition_cols: Collection[str]
) -> DetectedDialect:
    """Reject content that is not text in `options.encoding`, and call `detect_dialect`."""
    content = b"".join(head.chunks)
    for signature, problem in _FOREIGN_SIGNATURES.items():
        if re.match(signature, content):
            raise InputError(f"{head.path} {problem}.")
    has_wide_characters = content.count(0) > max(3, len(content) / 4)
    try:
        if options.encoding is None and has_wide_characters:
            raise create_decoding_error(head, 0, "utf-8")
        return detect_dialect(head, format_name, options, partition_cols)
    except DecodingError as error:
        if options.encoding is not None:
            raise
        encoding = "utf-16" if has_wide_characters else "cp1252"
        candidate = Candidate(0.5, f"the encoding is {encoding}", {"encoding": encoding})
        raise AmbiguousInputError(str(error), [candidate]) from None


def read_splits(
    task: TaskContext,
    splits: Iterable[tuple[TextSplit, Sequence[str] | None]],
    text_format: TextFormat,
    names: Sequence[str],
    dictionary_names: Collection[str],
) -> Iterator[pa.RecordBatch]:
    """Yield the columns `names` of `splits`. A split that does not start its file comes with its header."""
    dropped_counts = Counter[str]()
    if validator := text_format.validator:
        splits = ((validator.validate_split(split), header) for split, header in splits)
    yield from coalesce_batches(
        batch
        for split, header in splits
        for batch in iter_record_batches(split, text_format, names, dictionary_names, dropped_counts, header)
    )
    task.report_metric(DroppedCounts(+dropped_counts))


def _read_byte_ranges(
    task_ranges: list[list[ByteRange]],
    open_file: FileOpener,
    text_format: TextFormat,
    names: Sequence[str],
    dictionary_names: Collection[str],
    task: TaskContext,
) -> Iterator[pa.RecordBatch]:
    def open_range(byte_range: ByteRange) -> tuple[TextSplit, list[str] | None]:
        file, start, stop = byte_range
        if stop - start == file.size:
            return open_file(file, file_splits.CHUNK_BYTES), None
        header = read_header(open_file(file, SAMPLE_CHUNK_BYTES), text_format.dialect) if start else None
        return file_splits.open_byte_range(byte_range), header

    return read_splits(task, map(open_range, task_ranges[task.index]), text_format, names, dictionary_names)
