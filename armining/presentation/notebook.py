"""The HTML representation of a model in a notebook."""

from html import escape

from armining.options.declarations import ViewOptions
from armining.presentation.rule_sources import RuleSource
from armining.presentation.summaries import (
    DisplayColumn,
    build_display_columns,
    describe_no_rules,
    format_caption,
    summarize_run,
)

_DEFAULT_TOP = 10


def render_notebook_html(source: RuleSource) -> str:
    """Return the run summary and the highest-lift rules of `source`, with all user text escaped."""
    lines = [f"<div><b>{topic}</b> {escape(line)}</div>" for topic, line in summarize_run(source.manifest)]
    if source.manifest.rules:
        query = source.build_query(ViewOptions())
        selection = source.select_rules(query, _DEFAULT_TOP)
        columns = build_display_columns(query, selection.rules)
        header = "".join(_render_cell("th", column, column.heading) for column in columns)
        rows = [
            "".join(_render_cell("td", column, column.texts[row]) for column in columns)
            for row in range(len(selection.rules))
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        lines.append(f"<p>{escape(format_caption(query, selection))}</p>")
        lines.append(f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>")
    elif source.manifest.suggested_options is not None:
        lines.append(f"<p>{escape(describe_no_rules(source.manifest))}</p>")
    # The classes prevent MathJax from parsing `$5 ... $10` as a formula.
    return f'<div class="armining tex2jax_ignore mathjax_ignore">{"".join(lines)}</div>'


def _render_cell(tag: str, column: DisplayColumn, text: str) -> str:
    return f'<{tag} style="text-align: {"right" if column.is_number else "left"}">{escape(text)}</{tag}>'
