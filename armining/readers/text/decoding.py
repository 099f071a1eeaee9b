"""Splits of text files, and their decoding into lines."""

import codecs
import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from armining.errors import InputError

MAX_LINE_LENGTH = 64 << 20
_IGNORED_CHARACTERS = "\x00\x1a\ufeff"  # NUL, the DOS end-of-file mark, and byte-order marks


class DecodingError(InputError):
    """A file is not in the encoding that was set."""


class TextSplit(NamedTuple):
    """Consecutive whole lines of one file."""

    path: str
    chunks: Iterable[bytes]
    start_offset: int = 0  # in bytes
    is_complete: bool = True  # whether the split is the whole file
    count_preceding_lines: Callable[[], int] | None = None  # called only for an error message

    def format_line_problem(self, line_index: int, problem: str) -> str:
        """Return `problem` after the path and the line number. `line_index` is relative to the split."""
        if self.start_offset and self.count_preceding_lines is None:
            return f"{self.path}, line {line_index + 1} after byte {self.start_offset}: {problem}"
        line_count = self.count_preceding_lines() if self.start_offset and self.count_preceding_lines else 0
        return f"{self.path}, line {line_count + line_index + 1}: {problem}"

    def create_line_error(self, line_index: int, problem: str) -> InputError:
        return InputError(self.format_line_problem(line_index, problem))

    def create_row_error(self, line_index: int, problem: str) -> InputError:
        """Return the error for a malformed row, whose cause may be a split boundary inside a field."""
        advice = "" if self.is_complete else " If quoted fields have line breaks, set multiline=True."
        return self.create_line_error(line_index, problem + advice)


def decode_chunks(split: TextSplit, encoding: str) -> Iterator[str]:
    """Yield `split` as runs of whole lines in Unicode normal form C, with no no-break space."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line_count, remainder = 0, ""
    for chunk in chain(split.chunks, [None]):
        try:
            text = remainder + decoder.decode(chunk or b"", final=chunk is None)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line_count += error.object[: error.start].count(b"\n")
            raise create_decoding_error(split, line_count, encoding) from None
        for character in filter(text.__contains__, _IGNORED_CHARACTERS):  # a search is faster than `replace`
            text = text.replace(character, "")
        end = text.rfind("\n") + 1
        text, remainder = (text + "\n", "") if chunk is None and text[end:] else (text[:end], text[end:])
        if len(remainder) > MAX_LINE_LENGTH:
            raise split.create_line_error(
                line_count, f"the line exceeds the limit of {MAX_LINE_LENGTH >> 20} MB."
            )
        line_count += text.count("\n")
        yield unicodedata.normalize("NFC", text.replace("\u00a0", " "))


def create_decoding_error(split: TextSplit, line_index: int, encoding: str) -> DecodingError:
    problem = f"this is not {encoding} text. Set encoding to that of the file, such as 'cp1252' or 'utf-16'."
    return DecodingError(split.format_line_problem(line_index, problem))


def decode_head(head: TextSplit, encoding: str) -> list[str]:
    """Return the lines of `head`, the first chunk of a file, without a truncated last line."""
    texts = decode_chunks(head, encoding)
    return ("".join(texts) if head.is_complete else next(texts, "")).split("\n")
