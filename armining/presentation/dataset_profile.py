"""`DatasetProfile`: the result of `armining.profile`, and its rendering as text."""

from collections.abc import Iterable, Iterator
from typing import Any

lazy from rich import box
lazy from rich.console import Console, Group, RenderableType
lazy from rich.table import Column, Table
lazy from rich.text import Text

from armining.persistence.manifests import Manifest
from armining.presentation.formatting import escape_control_characters, format_count, format_measure
from armining.presentation.summaries import summarize_run

MAX_ESTIMATED_ITEMSETS = 100_000_000  # a profile reports the first support with more as `explodes_at`
_MAX_DISPLAYED_ITEMS = 10


class DatasetProfile(dict[str, Any]):
    """A JSON-serializable dict that prints as tables."""

    def __rich__(self) -> RenderableType:
        return Group(*_render_sections(self))

    def __repr__(self) -> str:
        console = Console(width=100, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(self.__rich__())
        return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _render_sections(profile: DatasetProfile) -> Iterator[RenderableType]:
    """Yield the sections of `profile`. All strings are wrapped in `Text`, so that rich parses no markup."""
    lines = summarize_run(Manifest.from_dict({"kind": "model", **profile}))
    if lengths := profile["basket_lengths"]:
        template = "{min:,} to {max:,} items; mean {mean:.1f}, median {median:,}, 99% at most {p99:,}"
        lines.insert(1, ("Baskets", template.format_map(lengths)))
    yield from (Text.assemble((f"{topic:<9}", "bold"), line) for topic, line in lines)
    if items := profile["commonest_items"][:_MAX_DISPLAYED_ITEMS]:
        yield Text()
        rows = (
            (_format_item(row), f"{row['count']:,}", format_measure("support", row["support"]))
            for row in items
        )
        yield _build_table(rows, "most frequent items", "baskets", "support")
    if estimates := profile["ladder"]:
        yield Text()
        rows = (
            (f"{row['min_support']:g}", f"{row['min_count']:,}", f"~{row['estimated_itemsets']:,}")
            for row in estimates
        )
        yield _build_table(rows, "min_support", "min_count", "itemsets (estimated)")
    yield Text()
    yield from map(Text, _iter_suggestions(profile))


def _format_item(row: dict[str, Any]) -> str:
    return escape_control_characters(f"{row['label']} ({row['item']})" if row["label"] else str(row["item"]))


def _build_table(rows: Iterable[tuple[str, ...]], key_heading: str, *numeric_headings: str) -> Table:
    numeric_columns = (Column(heading, justify="right") for heading in numeric_headings)
    columns = [Column(key_heading, overflow="fold"), *numeric_columns]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _iter_suggestions(profile: DatasetProfile) -> Iterator[str]:
    if profile["sample_size"] < profile["baskets"]:
        yield f"The estimates come from a sample of {format_count(profile['sample_size'], 'basket')}."
    if profile["explodes_at"]:
        yield (
            f"At {profile['explodes_at']:g} and below, expect over {MAX_ESTIMATED_ITEMSETS:,} itemsets: "
            "set max_length, or mine closed itemsets."
        )
    if profile["suggested_min_support"]:
        yield f"Suggested min_support: {profile['suggested_min_support']:g}"
    elif profile["distinct_items"] and not profile["explodes_at"]:
        yield "No item is frequent enough for an estimate. Set min_count, or use top_k."
