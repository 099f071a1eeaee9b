"""Summaries and rules as terminal tables. Strings are wrapped in `Text`, so rich parses no markup in them."""

import re

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

lazy from armining.options.declarations import ViewOptions
lazy from armining.presentation.change_summaries import SIGNIFICANT_STATUSES
lazy from armining.presentation.rule_queries import RuleQuery, RuleSelection
lazy from armining.presentation.rule_sources import RuleSource
lazy from armining.presentation.summaries import (
    DisplayColumn,
    build_display_columns,
    describe_empty_selection,
    format_caption,
    summarize_run,
)

_DEFAULT_TOP = 20
_REDIRECTED_WIDTH = 10_000  # prevents line wrapping in a file or a pipe


def create_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _REDIRECTED_WIDTH
    return console


def print_lines(lines: list[RenderableType]) -> None:
    """Print `lines` without trailing spaces, which a log viewer or a narrow pager would wrap."""
    console = create_console()
    with console.capture() as captured:
        console.print(*lines, sep="\n")
    text = re.sub(r"(?m)(?<! ) +$", "", captured.get())
    encoding = console.encoding  # it may not cover all characters of the items
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="")


def render_top_rules(source: RuleSource, view: ViewOptions) -> list[RenderableType]:
    if source.manifest.kind == "comparison":
        return [build_summary_table(summarize_run(source.manifest)), "", *render_changes(source, view)]
    query = source.build_query(view)
    return render_selection(source, query, source.select_rules(query, view.top or _DEFAULT_TOP))


def render_changes(source: RuleSource, view: ViewOptions) -> list[RenderableType]:
    """Render the top rules of a comparison. Unless `view` selects statuses, stable rules are omitted."""
    query = source.build_query(view)
    query = query._replace(statuses=query.statuses or SIGNIFICANT_STATUSES)
    return render_selection(source, query, source.select_rules(query, view.top or _DEFAULT_TOP))


def render_selection(source: RuleSource, query: RuleQuery, selection: RuleSelection) -> list[RenderableType]:
    """Return the caption and table of `selection`, or the reason that it is empty."""
    if not selection.match_count:
        return [format_caption(query, selection) + describe_empty_selection(query, source)]
    return [
        format_caption(query, selection),
        build_rules_table(build_display_columns(query, selection.rules), query.sort_column),
    ]


def build_summary_table(summary_lines: list[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for topic, line in summary_lines:
        table.add_row(Text(topic), Text(line))
    return table


def build_rules_table(columns: list[DisplayColumn], sort_column: str) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim"
    )
    column_texts = []
    for column in columns:
        if column.name == "consequent":
            table.add_column(style="dim", width=2, no_wrap=True)
            column_texts.append([Text("=>")] * len(column.texts))
        table.add_column(
            Text(column.heading),
            justify="right" if column.is_number else "left",
            style={"consequent": "cyan", sort_column: "bold"}.get(column.name, ""),
            overflow="fold",
            width=max(map(len, [*column.texts, *column.heading.split()])) if column.is_number else None,
        )
        column_texts.append(list(map(Text, column.texts)))
    for row in zip(*column_texts, strict=True):
        table.add_row(*row)
    return table
