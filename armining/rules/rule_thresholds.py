"""The bounds on confidence and lift, for rules whose measures are already computed."""

from typing import NamedTuple, Self

import numpy as np

from armining.kernels.structures.sets import BoolMask, Float64Array
from armining.options.declarations import RuleOptions


class RuleThresholds(NamedTuple):
    """Inclusive bounds. An option that is not set admits every number."""

    min_confidence: float
    min_lift: float
    max_lift: float

    @classmethod
    def from_options(cls, options: RuleOptions) -> Self:
        max_lift = np.inf if options.max_lift is None else options.max_lift
        return cls(options.min_confidence, options.min_lift or 0, max_lift)

    def match_rules(self, confidences: Float64Array, lifts: Float64Array) -> BoolMask:
        """Return which rules are within the bounds. A NaN measure is not."""
        return (confidences >= self.min_confidence) & (lifts >= self.min_lift) & (lifts <= self.max_lift)
