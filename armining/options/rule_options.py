"""The options that generate rules from itemsets, and those that select rules from a result."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from armining.errors import OptionError
from armining.options.field_types import (
    FiniteFloat,
    Fraction,
    ItemList,
    NameList,
    NonNegativeFloat,
    PositiveCount,
    PositiveFraction,
    coerce_to_list,
)
from armining.options.validation import BaseOptions
lazy from armining.measures import validate_measure_names

Correction = Literal["holm", "bonferroni", "bh", "none"]
ChangeStatus = Literal["new", "gone", "stronger", "weaker", "stable"]
CHANGE_STATUSES: tuple[ChangeStatus, ...] = get_args(ChangeStatus)


class Template(BaseOptions):
    """A pattern that rules are matched against. An omitted list matches any rule."""

    antecedent: ItemList | None = None
    consequent: ItemList | None = None
    contains: ItemList | None = None


TemplateList = Annotated[list[Template], BeforeValidator(coerce_to_list)]


class RuleOptions(BaseOptions):
    """Rules"""

    rules: bool = Field(default=True, description="Generate rules. If false, only itemsets are mined.")
    min_confidence: Fraction = Field(default=0.5, description="The minimum confidence of a rule.")
    min_lift: NonNegativeFloat | None = Field(default=None, description="The minimum lift.")
    max_lift: NonNegativeFloat | None = Field(default=None, description="The maximum lift.")
    min_customers: PositiveCount | None = Field(
        default=None, description="The minimum `customer_count` of a rule. It requires `customer_col`."
    )
    max_consequent: PositiveCount | None = Field(
        default=None, description="The maximum number of items in a consequent."
    )
    max_rules: PositiveCount = Field(default=200_000_000, description="Fail if there are more rules.")
    on_group_budget: Literal["fail", "skip"] = Field(
        default="fail", description="How to handle a group that exceeds `max_itemsets` or `max_rules`."
    )
    top_k: PositiveCount | None = Field(
        default=None, description="Only the k rules of highest support in each group, and ties with the last."
    )
    measures: NameList | None = Field(default=None, description="Additional measures of each rule, or `all`.")
    non_redundant: bool = Field(
        default=False, description="Drop a rule if a subset of its antecedent has at least its confidence."
    )
    significance: PositiveFraction | None = Field(
        default=None, description="Keep the rules that pass a one-sided Fisher test at this level."
    )
    correction: Correction = Field(
        default="holm", description="The multiple-testing correction of `significance`."
    )
    min_interest: Annotated[FiniteFloat, Field(gt=0)] | None = Field(
        default=None,
        description="Drop a rule that does not reach this multiple of what a more general rule predicts.",
    )
    antecedent: ItemList | None = Field(
        default=None, description="The only items, categories or `column=*` of an antecedent."
    )
    consequent: ItemList | None = Field(
        default=None, description="The only items, categories or `column=*` of a consequent."
    )
    contains: ItemList | None = Field(
        default=None, description="Items, categories or `column=*`, all of which a rule must contain."
    )
    keep: TemplateList | None = Field(default=None, description="Templates, of which a rule must match one.")
    drop: TemplateList | None = Field(default=None, description="Templates, of which a rule must match none.")
    across_level: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="Keep a rule only if its sides share no value of this hierarchy column."
    )

    @property
    def keep_templates(self) -> list[Template]:
        """`keep`, and the template that `antecedent`, `consequent` and `contains` define."""
        item_lists = {
            name: getattr(self, name) for name in Template.model_fields if getattr(self, name) is not None
        }
        return [*(self.keep or []), *([Template(**item_lists)] if item_lists else [])]

    @property
    def template_entries(self) -> list[tuple[str, Any]]:
        """`(list name, entry)` for each entry of each template."""
        return [
            (name, entry)
            for template in (*self.keep_templates, *(self.drop or ()))
            for name in Template.model_fields
            for entry in getattr(template, name) or ()
        ]

    @property
    def filters_by_significance(self) -> bool:
        return self.significance is not None

    @property
    def has_item_filters(self) -> bool:
        """Whether rules are selected by their items."""
        return bool(self.keep_templates or self.drop or self.across_level)

    @property
    def selects_itemsets(self) -> bool:
        """Whether only the itemsets of the reported rules are reported."""
        return bool(self.has_item_filters or self.top_k)

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        if self.measures:
            try:
                validate_measure_names(self.measures)
            except OptionError as error:
                yield str(error)
        if self.min_lift is not None and self.max_lift is not None and self.min_lift > self.max_lift:
            yield f"min_lift={self.min_lift} is above max_lift={self.max_lift}: no rule can satisfy both."
        if not self.rules and self.selects_itemsets:
            yield "rules=False, but across_level, templates and top_k select by rules: omit one or the other."
        if self.top_k and self.filters_by_significance and self.correction != "none":
            yield (
                f"top_k={self.top_k} does not define the number of tests, which correction="
                f"{self.correction!r} requires: use correction='none', or min_support instead of top_k."
            )


class ViewOptions(BaseOptions):
    """Choosing rules"""

    by: str | None = Field(
        default=None,
        description="The column that ranks the rules. By default lift, or a comparison's change_size.",
    )
    ascending: bool | None = Field(
        default=None, description="Sort in ascending order. By default, only for p-values."
    )
    top: PositiveCount | None = Field(
        default=None,
        description="The number of rules. By default 20 to show, 100,000 to report, all to export.",
    )
    item: ItemList | None = Field(
        default=None, description="Items or labels, all of which a rule must contain."
    )
    antecedent: ItemList | None = Field(
        default=None, description="The only items that an antecedent may contain."
    )
    consequent: ItemList | None = Field(
        default=None, description="The only items that a consequent may contain."
    )
    status: Annotated[list[ChangeStatus], BeforeValidator(coerce_to_list)] | None = Field(
        default=None,
        description="For a comparison, the only statuses: new, gone, stronger, weaker or stable.",
    )
    group: ItemList | None = Field(default=None, description="The only groups to select rules from.")
    min_support: PositiveFraction | None = Field(default=None, description="The minimum support.")
    min_count: PositiveCount | None = Field(default=None, description="The minimum support count.")
    min_confidence: Fraction | None = Field(default=None, description="The minimum confidence.")
    min_lift: NonNegativeFloat | None = Field(default=None, description="The minimum lift.")
    max_lift: NonNegativeFloat | None = Field(default=None, description="The maximum lift.")
