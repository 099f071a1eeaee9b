"""The options that rank recommendations, and those of a backtest."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from armining.options.field_types import Fraction, PositiveCount, coerce_to_list
from armining.options.validation import BaseOptions


def _split_at_commas(value: Any) -> list[Any]:
    """Return `value` as a list, in which a string such as `0.1,0.2` is replaced by its parts."""
    return [*(entry.split(",") if isinstance(entry, str) else [entry]) for entry in coerce_to_list(value)]


class RecommendationOptions(BaseOptions):
    """Recommendations"""

    k: PositiveCount = Field(default=5, description="The maximum number of items to recommend for a basket.")
    by: str = Field(default="confidence", description="The measure that ranks the items.")
    fallback: Literal["popular"] | None = Field(
        default=None, description="Fill up to `k` with the most frequent items that the basket lacks."
    )
    include_categories: bool = Field(
        default=False, description="Also recommend hierarchy categories and items of `attribute_cols`."
    )


class BacktestOptions(RecommendationOptions):
    """Recommendations"""

    min_confidences: (
        Annotated[list[Fraction], BeforeValidator(_split_at_commas), Field(min_length=1)] | None
    ) = Field(
        default=None,
        description="The minimum confidences to compare, such as 0.05,0.2,0.5. By default, the model's.",
    )
