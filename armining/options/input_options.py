"""The options that select an engine, and those that convert an input to baskets."""

import codecs
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import ByteSize, Field

from armining.options.field_types import (
    ItemList,
    Location,
    NameList,
    PositiveCount,
    TableArgument,
    coerce_to_list,
)
from armining.options.validation import LAYOUTS_BY_OPTION, BaseOptions

EngineName = Annotated[
    Literal["auto", "local", "spark"],
    Field(
        description="Run on threads in this process, or on Spark. `auto` uses Spark only if the input, the "
        "output or the session requires it."
    ),
]


class EngineOptions(BaseOptions):
    """Engine"""

    engine: EngineName = "auto"
    threads: PositiveCount | None = Field(
        default=None, description="The local engine's thread count. By default, one for each core."
    )
    memory_limit: Annotated[ByteSize, Field(ge=1 << 20)] | None = Field(
        default=None,
        description="The memory that the local engine may use before it spills to disk, such as 2GB. By "
        "default, three quarters of the machine's or container's.",
    )
    work_dir: Location | None = Field(
        default=None,
        description="A directory for intermediate data. On Spark it must be shared, and replaces executor "
        "storage. The local engine spills to it.",
    )


class InputOptions(EngineOptions):
    """Input"""

    layout: Literal["arrays", "long", "baskets", "one-hot", "table"] | None = Field(
        default=None, description="How rows map to baskets. Inferred if the input is unambiguous."
    )
    items_col: str | None = Field(
        default=None,
        description="The column of the `arrays` layout: arrays, or strings that each contain a basket.",
    )
    item_separator: Annotated[str, Field(min_length=1)] | None = Field(
        default=None,
        description="The delimiter between the items of a basket in one string field. By default, a comma.",
    )
    basket_col: NameList | str | None = Field(
        default=None, description="The basket key of the `long` layout: one column or several."
    )
    item_col: str | None = Field(default=None, description="The item column of the `long` layout.")
    columns: NameList | None = Field(
        default=None, description="The only columns that contain items, in `baskets`, `one-hot` and `table`."
    )
    ignore_cols: NameList | None = Field(
        default=None, description="Columns that contain no items, in `baskets`, `one-hot` and `table`."
    )
    format: str | None = Field(
        default=None,
        description="parquet, orc, csv, tsv, dat, json, xlsx, arff, delta, iceberg, or a Spark data source. "
        "By default, detected from the file's extension and content.",
    )
    separator: str | None = Field(default=None, description="The field delimiter of a text file.")
    header: bool | None = Field(default=None, description="Whether a text file's first line names columns.")
    skip_lines: Annotated[int, Field(ge=0)] | None = Field(
        default=None, description="The number of lines to skip at the start of each text file."
    )
    encoding: str | None = Field(default=None, description="The encoding of a text file, if not UTF-8.")
    null_values: NameList | None = Field(default=None, description="Strings that mean null in a text file.")
    sheet: str | None = Field(
        default=None, description="The worksheet of an .xlsx input. Required only if several contain data."
    )
    multiline: bool | None = Field(
        default=None,
        description="Whether quoted fields contain line breaks, so that a text file cannot be split.",
    )
    broken_rows: Literal["fail", "skip", "pad"] = Field(
        default="fail", description="How to handle a text row whose field count differs from the header's."
    )
    empty_rows: Literal["drop", "count"] | None = Field(
        default=None,
        description="Whether a text line that has only separators is dropped or counts as an empty basket. "
        "By default it counts only in `one-hot` text whose false values are empty fields.",
    )
    where: str | None = Field(default=None, description="A SQL predicate that input rows must satisfy.")
    exclude_items: ItemList | None = Field(
        default=None,
        description="Items to remove from every basket; the basket count is unchanged. For `recommend`, "
        "items that are never recommended.",
    )
    label_col: str | None = Field(
        default=None,
        description="The column that names coded items: in `labels` if that is set, else in the input.",
    )
    labels: TableArgument = Field(default=None, description="A table or mapping from item to name.")
    group_col: str | None = Field(default=None, description="Mine each value of this column separately.")
    value_expr: Annotated[str, Field(min_length=1)] | None = Field(
        default=None,
        description="A numeric column or SQL expression, such as Quantity * UnitPrice, that adds value "
        "columns: a number for each row in `long`, an array beside the items in `arrays`.",
    )
    weight_col: str | None = Field(
        default=None, description="A column of non-negative integers: how many times each basket counts."
    )
    customer_col: str | None = Field(
        default=None, description="The column that identifies a basket's customer. It adds `customer_count`."
    )
    attribute_cols: NameList | None = Field(
        default=None,
        description="Basket-level columns of `long` or `arrays` that become items `column=value`, numeric "
        "ones as intervals.",
    )
    max_basket_size: PositiveCount | None = Field(
        default=None, description="Drop each basket that has more distinct items."
    )
    min_baskets: Annotated[int, Field(ge=0)] | None = Field(
        default=None,
        description="Fail if there are fewer baskets. By default 0, or 1 if a result would be overwritten.",
    )

    @property
    def basket_cols(self) -> list[str]:
        return [] if self.basket_col is None else coerce_to_list(self.basket_col)

    @property
    def basket_data_names(self) -> list[str]:
        """The columns of weights, customers and attributes, and `value_expr`, which may be a column."""
        return list(
            filter(None, [self.value_expr, self.weight_col, self.customer_col, *(self.attribute_cols or ())])
        )

    @property
    def item_prefixes(self) -> set[str]:
        """The text before `=` in the items that other options name. Each may be a column of a `table`."""
        return set()

    def iter_layout_conflicts(self, layout: str) -> Iterator[str]:
        """Yield a message for each option on basket data that the given or inferred `layout` lacks."""
        for name in ("value_expr", "attribute_cols") if layout not in ("long", "arrays") else ():
            if value := getattr(self, name):
                yield f"{name}={value!r} does not apply to layout={layout!r}: use layout long or arrays."
        if layout == "table" and self.max_basket_size is not None:
            yield (
                f"max_basket_size={self.max_basket_size} does not apply to layout='table', in which each "
                "basket has an item for each column: omit it."
            )

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        layout_options = [name for name in LAYOUTS_BY_OPTION if getattr(self, name) is not None]
        for name in layout_options:
            if self.layout and self.layout not in LAYOUTS_BY_OPTION[name]:
                yield (
                    f"{name}={getattr(self, name)!r} does not apply to layout={self.layout!r}: "
                    f"omit it, or use layout {' or '.join(LAYOUTS_BY_OPTION[name])}."
                )
        for first, second in pairwise(layout_options):
            if not self.layout and LAYOUTS_BY_OPTION[first] != LAYOUTS_BY_OPTION[second]:
                yield f"{first} and {second} belong to different layouts: omit one of them."
        if self.layout is not None:
            yield from self.iter_layout_conflicts(self.layout)
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError:
                yield f"encoding={self.encoding!r} is unknown: give a name such as utf-8, cp1252 or utf-16."
