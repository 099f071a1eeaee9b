"""`Options`, which combines all sections of a mining run.

Each option is declared once. Python keywords, flags, job file keys and docs/options.md derive from it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from armining.options.field_types import (
    FiniteFloat,
    Fraction,
    NameList,
    PositiveCount,
    PositiveFraction,
    TableArgument,
)
from armining.options.input_options import EngineOptions, InputOptions
from armining.options.rule_options import RuleOptions, Template, ViewOptions
from armining.options.validation import BaseOptions, parse_options

__all__ = [
    "BaseOptions",
    "BinningOptions",
    "EncodingOptions",
    "EngineOptions",
    "InputOptions",
    "Options",
    "OutputOptions",
    "RuleOptions",
    "SearchOptions",
    "Template",
    "ViewOptions",
    "parse_options",
]


class BinningOptions(BaseOptions):
    """Hierarchy and intervals"""

    bins: PositiveCount | dict[str, PositiveCount | list[StrictInt | FiniteFloat]] = Field(
        default=4,
        description="Intervals for each numeric column of a `table`: a number, or for each column a "
        "number or a list of edges.",
    )
    binning: Literal["quantile", "width"] = Field(
        default="quantile", description="Intervals of equal support, or of equal width."
    )


class EncodingOptions(BinningOptions):
    """Hierarchy and intervals"""

    hierarchy: TableArgument = Field(
        default=None, description="A table of items, each followed by its ancestors, nearest first."
    )
    hierarchy_levels: Annotated[NameList, Field(min_length=1)] | None = Field(
        default=None,
        description="The hierarchy columns whose values are mined. The first column names the items "
        "themselves. By default, all.",
    )
    merge_intervals: PositiveFraction | None = Field(
        default=None, description="Also mine each union of adjacent intervals with at most this support."
    )


class SearchOptions(BaseOptions):
    """Itemsets"""

    min_support: PositiveFraction | None = Field(
        default=None,
        description="The minimum fraction of baskets that contain an itemset. By default 0.01, unless "
        "`min_count`, `min_value` or `top_k` is set.",
    )
    min_count: PositiveCount | None = Field(
        default=None,
        description="The minimum number of baskets that contain an itemset. With `min_support`, the "
        "stricter applies.",
    )
    min_value: FiniteFloat | None = Field(
        default=None,
        description="The minimum `value` of an itemset, from `value_expr`. It needs no minimum support.",
    )
    max_length: PositiveCount | None = Field(
        default=None, description="The maximum number of items in an itemset."
    )
    itemsets: Literal["all", "closed", "maximal"] = Field(
        default="all", description="Which frequent itemsets to report, and to generate rules from."
    )
    item_supports: TableArgument = Field(
        default=None, description="A table or mapping from item to its own minimum support."
    )
    support_ratio: Fraction | None = Field(
        default=None,
        description="Set each item's minimum support to this fraction of its support, but at least "
        "`min_support`.",
    )
    algorithm: Literal["auto", "apriori", "eclat", "fpgrowth", "hmine", "maxminer", "pincer"] = Field(
        default="auto", description="The miner. `maxminer` and `pincer` find maximal itemsets only."
    )
    strategy: Literal["son", "sampling"] = Field(
        default="son",
        description="Mine every partition, or a sample and its negative border. Both are exact.",
    )
    partitions: PositiveCount | None = Field(
        default=None, description="SON partitions. By default, the fewest that fit a task's memory."
    )
    max_itemsets: PositiveCount = Field(default=50_000_000, description="Fail if there are more itemsets.")
    min_group_baskets: PositiveCount = Field(default=1, description="Skip a group with fewer baskets.")


class OutputOptions(BaseOptions):
    """Output"""

    output_partition: Annotated[str, Field(pattern=r"^\w+=[^/\\=]+(/\w+=[^/\\=]+)*$")] | None = Field(
        default=None, description="The output partition that this run writes, such as run_date=2027-01-02."
    )
    run_id: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        default=None, description="An identifier of this run, such as the scheduler's. By default, generated."
    )


class Options(OutputOptions, RuleOptions, SearchOptions, EncodingOptions, InputOptions):
    """All options of a mining run."""

    @property
    def effective_min_support(self) -> float:
        """`min_support`, or its default, which depends on `min_count`, `min_value` and `top_k`."""
        has_other_threshold = self.min_count or self.top_k or self.min_value is not None
        return self.min_support or (0.0 if has_other_threshold else 0.01)

    @property
    def item_prefixes(self) -> set[str]:
        items = [*(entry for _, entry in self.template_entries), *(self.exclude_items or ())]
        return {item.partition("=")[0] for item in items if isinstance(item, str) and "=" in item}

    @property
    def skips_groups(self) -> bool:
        return self.group_col is not None and self.on_group_budget == "skip"

    @property
    def has_multiple_supports(self) -> bool:
        return self.item_supports is not None or self.support_ratio is not None

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        if self.algorithm in ("maxminer", "pincer") and self.itemsets != "maximal":
            yield (
                f"algorithm={self.algorithm!r} finds maximal itemsets only: "
                "add itemsets='maximal', or choose another algorithm."
            )
        if self.item_supports is not None and self.support_ratio is not None:
            yield f"support_ratio={self.support_ratio} and item_supports both set minimum supports: give one."
        if self.top_k and self.itemsets == "maximal":
            yield f"top_k={self.top_k} varies the support that defines itemsets='maximal': use min_support."
        if self.top_k and self.has_multiple_supports:
            yield f"top_k={self.top_k} requires a single support: omit item_supports and support_ratio."
        if self.min_interest is not None and self.hierarchy is None and self.merge_intervals is None:
            yield (
                f"min_interest={self.min_interest} compares a rule with more general ones: "
                "give a hierarchy or merge_intervals, or omit it."
            )
        for name in ("hierarchy_levels", "across_level"):
            if getattr(self, name) is not None and self.hierarchy is None:
                yield f"{name}={getattr(self, name)!r} needs levels: give a hierarchy, or omit it."
        if self.min_value is not None:
            if self.value_expr is None:
                yield f"min_value={self.min_value} needs the items' values: give value_expr."
            for name in ("itemsets", "algorithm", "strategy"):
                if (value := getattr(self, name)) != type(self).model_fields[name].default:
                    yield f"min_value={self.min_value} cannot be mined with {name}={value!r}: omit one."
        if self.min_customers is not None and self.customer_col is None:
            yield f"min_customers={self.min_customers} counts customers: mine with customer_col, or omit it."
        added_columns = [
            *(("value", "antecedent_value", "consequent_value", "excess_value") if self.value_expr else ()),
            *(("customer_count",) if self.customer_col else ()),
        ]
        if (self.group_col or "").casefold() in added_columns:
            yield f"group_col={self.group_col!r} is also a column of the output: rename it in the input."
        for column, edges in self.bins.items() if isinstance(self.bins, dict) else ():
            if isinstance(edges, list) and (not edges or any(low >= high for low, high in pairwise(edges))):
                yield f"bins[{column!r}]={edges}: give one or more edges, in ascending order."
