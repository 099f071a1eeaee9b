"""The options of `armining.compare`."""

from collections.abc import Iterator

from pydantic import Field

from armining.options.declarations import BaseOptions, Options
from armining.options.field_types import PositiveFraction
from armining.options.rule_options import Correction


class ChangeOptions(BaseOptions):
    """Comparison"""

    baseline_where: str | None = Field(
        default=None, description="A SQL predicate that the baseline's rows must satisfy, as well as `where`."
    )
    current_where: str | None = Field(default=None, description="The same for the rows of the current input.")
    significance: PositiveFraction = Field(
        default=0.05, description="The level at which a two-sided Fisher test establishes a change."
    )
    correction: Correction = Field(
        default="holm", description="The multiple-testing correction of `significance`."
    )


class ComparisonOptions(ChangeOptions, Options):  # type: ignore[misc]  # `significance` cannot be None
    """All options of a comparison. `significance` and `correction` apply to changes, and select no rules."""

    @property
    def filters_by_significance(self) -> bool:
        return False

    def to_mining_options(self, role: str) -> Options:
        """Return the options with which the input `role`, "baseline" or "current", is read and mined."""
        values = {name: getattr(self, name) for name in self.model_fields_set - {*ChangeOptions.model_fields}}
        if predicate := getattr(self, f"{role}_where"):
            # The line breaks end a trailing SQL comment.
            values["where"] = f"({self.where}\n) AND ({predicate}\n)" if self.where else predicate
        return Options.model_construct(**values)

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        if not self.rules:
            yield "rules=False, but compare compares rules: omit it."
