"""The xlsx writer for a flattened table of rules.

XlsxWriter needs one call for each cell, so it only creates the workbook, and Arrow renders the rows.
"""

import functools
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from xlsxwriter import Workbook
lazy from xlsxwriter.utility import xl_col_to_name

from armining.errors import OutputError
from armining.presentation.formatting import format_measure, is_fraction_measure
from armining.presentation.item_formatting import iter_joined_lines

_MAX_CELL_LENGTH = 32_767
_MAX_COLUMN_WIDTH = 60
_SHEET_PATH = "xl/worksheets/sheet1.xml"
_BATCH_ROWS = 20_000
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "_(x[0-9A-Fa-f]{4}_)": r"_x005F_\1"}


class _WorkbookTemplate(NamedTuple):
    """A complete workbook whose first worksheet has no rows."""

    workbook: ZipFile
    column_letters: list[str]  # for each column
    styles: list[int]  # for each column
    heading_style: int


def write_xlsx(rules: pa.Table, summary_lines: list[tuple[str, str]], path: Path) -> None:
    """Write `rules` and `summary_lines` to `path`. Strings are never stored as formulas, numbers or links."""
    template = _create_template(rules, summary_lines)
    prefix, suffix = template.workbook.read(_SHEET_PATH).decode().split("<sheetData/>")
    dimension = f'<dimension ref="A1:{template.column_letters[-1]}{len(rules) + 1}"/>'
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as workbook:
        for name in filter(_SHEET_PATH.__ne__, template.workbook.namelist()):
            workbook.writestr(name, template.workbook.read(name))
        needs_zip64 = rules.nbytes > 1 << 28
        with io.TextIOWrapper(
            workbook.open(_SHEET_PATH, "w", force_zip64=needs_zip64), "utf-8", newline=""
        ) as sheet:
            sheet.write(re.sub("<dimension .*?/>", dimension, prefix) + "<sheetData>")
            headings = [pa.array([name]) for name in rules.column_names]
            sheet.writelines(
                _render_rows(headings, 1, template.column_letters, [template.heading_style] * len(headings))
            )
            for start in range(0, len(rules), _BATCH_ROWS):
                columns = [values.combine_chunks() for values in rules.slice(start, _BATCH_ROWS).columns]
                sheet.writelines(_render_rows(columns, start + 2, template.column_letters, template.styles))
            sheet.write("</sheetData>" + suffix)


def _create_template(rules: pa.Table, summary_lines: list[tuple[str, str]]) -> _WorkbookTemplate:
    content = io.BytesIO()
    try:
        workbook = Workbook(content, {"in_memory": True})
    except ImportError:
        raise OutputError(
            "An .xlsx file needs XlsxWriter: install armining[xlsx], or export to .csv."
        ) from None
    with workbook:
        bold = workbook.add_format({"bold": True})
        get_style = functools.cache(lambda pattern: workbook.add_format({"num_format": pattern}))
        styles = [get_style(_select_number_format(field)) for field in rules.schema]
        sheet = workbook.add_worksheet("Rules")
        for column_index, name in enumerate(rules.column_names):
            sheet.set_column(
                column_index, column_index, _compute_column_width(name, rules[name]), styles[column_index]
            )
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(rules), rules.num_columns - 1)
        run_sheet = workbook.add_worksheet("Run")
        run_sheet.set_column(0, 0, 12, bold)
        for row, (topic, line) in enumerate(summary_lines):
            run_sheet.write_string(row, 0, topic)
            run_sheet.write_string(row, 1, line)
    column_letters = [*map(xl_col_to_name, range(rules.num_columns))]
    return _WorkbookTemplate(
        ZipFile(content), column_letters, [style.xf_index or 0 for style in styles], bold.xf_index
    )


def _render_rows(
    columns: list[pa.Array], first_row_number: int, column_letters: list[str], styles: list[int]
) -> Iterator[str]:
    row_numbers = pa.array(first_row_number + np.arange(len(columns[0]))).cast(pa.string())
    parts = (
        part
        for column, letter, style in zip(columns, column_letters, styles, strict=True)
        for part in (
            f'<c r="{letter}',
            row_numbers,
            f'" s="{style}"',
            _render_cell_contents(column).fill_null("/>"),
        )
    )
    return iter_joined_lines('<row r="', row_numbers, '">', *parts, "</row>")


def _render_cell_contents(values: pa.Array) -> pa.Array:
    """Return the XML that follows the reference and style attributes of each cell; null for an empty cell."""
    if pa.types.is_string(values.type):
        for pattern, escape in _ESCAPES.items():
            values = pc.replace_substring_regex(values, pattern, escape)
        return _wrap_values(' t="inlineStr"><is><t xml:space="preserve">', values, "</t></is></c>")
    if pa.types.is_boolean(values.type):
        return _wrap_values(' t="b"><v>', values.cast(pa.int8()), "</v></c>")
    numeric_cells = _wrap_values("><v>", values, "</v></c>")
    if pc.all(is_finite := pc.is_finite(values), min_count=0).as_py():
        return numeric_cells
    infinities = [math.inf, -math.inf]  # xlsx cannot store them as numbers
    infinity_cells = _render_cell_contents(
        pa.array([format_measure("", value) for value in infinities])
    ).take(pc.index_in(values, pa.array(infinities)))
    return pc.if_else(is_finite, numeric_cells, infinity_cells)


def _wrap_values(opening_text: str, values: pa.Array, closing_text: str) -> pa.Array:
    return pc.binary_join_element_wise(opening_text, values.cast(pa.string()), closing_text, "")


def _compute_column_width(name: str, values: pa.ChunkedArray) -> int:
    max_length = (pc.max(pc.utf8_length(values)).as_py() or 0) if values.type == pa.string() else 8
    if max_length > _MAX_CELL_LENGTH:
        raise OutputError(
            f"A rule's {name} has {max_length:,} characters, "
            f"and the limit for a cell is {_MAX_CELL_LENGTH:,}: export to .csv."
        )
    return min(_MAX_COLUMN_WIDTH, max(max_length, len(name) + 2) + 2)


def _select_number_format(field: pa.Field) -> str:
    if field.type != pa.float64():
        return "@" if field.type == pa.string() else "#,##0"
    if is_fraction_measure(field.name):
        return "0.00#%" if field.name.endswith("support") else "0.0%"
    return "0.00" if field.name.endswith(("lift", "conviction")) else "General"
