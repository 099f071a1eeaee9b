"""Enforcement of the option `max_rules`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from armining.errors import BudgetError
from armining.kernels.structures.sets import BoolMask, Float64Array, Int64Array


@dataclass(frozen=True)
class RuleBudget:
    max_rules: int
    has_filters: bool  # whether other options can drop a confident rule
    skips_groups: bool  # whether on_group_budget is "skip"
    group_col: str | None
    groups: pa.Array

    def enforce_limit(self, rule_counts: Int64Array | Float64Array, is_intractable: BoolMask) -> BoolMask:
        """Return the groups to skip, given `rule_counts` so far. Raise `BudgetError` unless `skips_groups`.

        `is_intractable` marks the groups that have too many rules to examine.
        """
        is_over: BoolMask = is_intractable | (rule_counts > self.max_rules)
        if not self.skips_groups and (is_over.any() or rule_counts.sum() > self.max_rules):
            index = int(np.argmax(is_intractable if is_intractable.any() else rule_counts))
            raise BudgetError(self._format_error(index, bool(is_over[index]), bool(is_intractable[index])))
        return is_over

    def _format_error(self, group_index: int, is_over: bool, is_intractable: bool) -> str:
        group = f"{self.group_col}={self.groups[group_index].as_py()!r}"
        subject = f"The group {group}" if self.group_col else "The data"
        limit = f"max_rules={self.max_rules:,}"
        if is_intractable and self.has_filters:
            problem = f"{subject} has too many rules to examine ({limit})."
        elif is_over:
            problem = f"{subject} gives more than {limit} rules."
        else:
            problem = f"The groups together give more than {limit} rules; {group} has the most."
        suggestions = (
            "Set max_consequent or max_length, raise min_support, min_count or min_confidence, "
            "use rules=False, or raise max_rules."
        )
        if self.group_col:
            suggestions += " To skip such groups, raise min_group_baskets or set on_group_budget='skip'."
        return f"{problem} {suggestions}"
