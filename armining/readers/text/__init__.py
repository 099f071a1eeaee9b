"""Delimited text files, and workbooks, which are read as text."""

from armining.readers.text.text_reader import TEXT_FORMATS, create_empty_schema, open_text_reader

__all__ = ["TEXT_FORMATS", "create_empty_schema", "open_text_reader"]
