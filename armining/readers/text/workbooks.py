"""Worksheets, converted to CSV so that they share the header, title and totals rules of text."""

import csv
import io
from datetime import datetime, time
from functools import lru_cache

lazy import python_calamine

from armining.errors import InputError, OptionError, format_suggestion
from armining.readers.ambiguity import AmbiguousInputError, Candidate
from armining.readers.column_names import format_names
from armining.readers.files.directories import InputFile
from armining.readers.files.input_streams import open_buffered_file, verify_file_unchanged
from armining.readers.text.decoding import TextSplit
from armining.storage.outages import raise_if_outage


def open_worksheet(sheet_name: str | None, file: InputFile, chunk_bytes: int) -> TextSplit:
    """Return a worksheet of the workbook `file` as UTF-8 CSV. Line numbers are row numbers."""
    content = _convert_worksheet(file, sheet_name)
    return TextSplit(
        file.path, (content[start : start + chunk_bytes] for start in range(0, len(content), chunk_bytes))
    )


@lru_cache(maxsize=1)  # inference and the first task read the same worksheet
def _convert_worksheet(file: InputFile, sheet_name: str | None) -> bytes:
    verify_file_unchanged(file)
    try:
        with (
            open_buffered_file(file.path) as stream,
            python_calamine.CalamineWorkbook.from_filelike(stream) as workbook,
        ):
            sheet = _select_worksheet(workbook, file.path, sheet_name)
            rows = [] if sheet is None else sheet.to_python(skip_empty_area=False)
    except ImportError:
        raise OptionError(f"{file.path} is a workbook: install armining[xlsx] to read it.") from None
    except (python_calamine.CalamineError, OSError) as error:
        raise_if_outage(error)
        raise InputError(
            f"Cannot read {file.path} as a workbook: {error}. Save it as .xlsx or CSV."
        ) from None
    first_column = sheet.start[1] if sheet and sheet.start else 0
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_format_value, row[first_column:]) for row in rows)
    return text.getvalue().encode()


def _select_worksheet(
    workbook: python_calamine.CalamineWorkbook, path: str, sheet_name: str | None
) -> python_calamine.CalamineSheet | None:
    """Return the worksheet `sheet_name`, or else the only one that contains data."""
    names = workbook.sheet_names
    if sheet_name is not None:
        if sheet_name not in names:
            raise OptionError(
                f"sheet={sheet_name!r} is not in {path}.{format_suggestion(sheet_name, names)} "
                f"The worksheets are {format_names(names)}."
            )
        return workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    worksheet_type = python_calamine.SheetTypeEnum.WorkSheet
    sheets = [
        workbook.get_sheet_by_name(one.name, load_merged_cells=False)
        for one in workbook.sheets_metadata
        if one.typ == worksheet_type
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:
        row_count = sum(sheet.height for sheet in sheets)
        raise AmbiguousInputError(
            f"{path} has data in the worksheets {format_names([sheet.name for sheet in sheets])}. Set sheet.",
            [
                Candidate(one.height / row_count, f"the baskets are in {one.name!r}", {"sheet": one.name})
                for one in sheets
            ],
        )
    return sheets[0] if sheets else None


def _format_value(value: object) -> object:
    """A workbook stores every number as a double, and may store a date as a midnight timestamp."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.date() if isinstance(value, datetime) and value.time() == time() else value
