"""The contingency tables from which all rule measures are computed."""

from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

lazy from armining.kernels.rules.fisher import compute_log_p_values, compute_two_sided_log_p_values

Float64Array = NDArray[np.float64]


class ContingencyTables:
    """The 2 x 2 tables of rules A => C. Counts are stored as doubles, which are exact below 2**53.

    `max_subrule_confidences` is the highest confidence of C given a non-empty proper subset of A.
    """

    def __init__(
        self,
        support_count: ArrayLike,
        antecedent_count: ArrayLike,
        consequent_count: ArrayLike,
        basket_count: ArrayLike,
        max_subrule_confidences: Float64Array | None = None,
    ) -> None:
        self.n_ac: Float64Array = np.asarray(support_count, np.float64)
        self.n_a: Float64Array = np.asarray(antecedent_count, np.float64)
        self.n_c: Float64Array = np.asarray(consequent_count, np.float64)
        self.n: Float64Array = np.asarray(basket_count, np.float64)  # a scalar, or one value for each rule
        self.max_subrule_confidences = max_subrule_confidences

    @cached_property
    def n_a_not_c(self) -> Float64Array:
        return self.n_a - self.n_ac

    @cached_property
    def n_c_not_a(self) -> Float64Array:
        return self.n_c - self.n_ac

    @cached_property
    def n_not_a(self) -> Float64Array:
        return self.n - self.n_a

    @cached_property
    def n_not_c(self) -> Float64Array:
        return self.n - self.n_c

    @cached_property
    def n_neither(self) -> Float64Array:
        return self.n_not_a - self.n_c_not_a

    @cached_property
    def determinant(self) -> Float64Array:
        """n(AC) N - n(A) n(C), with no cancellation: it is zero only at exact independence."""
        approximate = self.n_ac * self.n - self.n_a * self.n_c
        if self.n.max(initial=0) ** 2 < 2**53:
            return approximate
        both, n, a, c = (counts.astype(np.int64) for counts in (self.n_ac, self.n, self.n_a, self.n_c))
        return np.where(np.abs(approximate) < 2**62, both * n - a * c, approximate)  # wraparound cancels out

    @cached_property
    def log_p(self) -> Float64Array:
        """The natural logarithm of Fisher's one-sided p-value."""
        return compute_log_p_values(
            self.n_ac.copy(), self.n_a_not_c, self.n_c_not_a, self.n_neither, self.determinant
        )

    @cached_property
    def two_sided_log_p(self) -> Float64Array:
        """The natural logarithm of Fisher's two-sided p-value."""
        return compute_two_sided_log_p_values(
            self.n_ac.copy(), self.n_a_not_c, self.n_c_not_a, self.n_neither, self.determinant
        )

    def deduplicate_tables(self) -> tuple[ContingencyTables, NDArray[np.int64]]:
        """Return the distinct tables, and each rule's index into them. Dense data has many duplicates."""
        table_indices, key_count = np.zeros(len(self.n_ac), np.int64), 1
        for column in (self.n_ac, self.n_a, self.n_c, *([self.n] if self.n.ndim else [])):
            digits, radix = column.astype(np.int64), int(column.max(initial=0)) + 1
            if key_count * radix >= 2**63:  # renumber densely, so that the combined key fits in 64 bits
                table_indices, key_count = _factorize_values(table_indices)
                digits, radix = _factorize_values(digits)
            table_indices, key_count = table_indices * radix + digits, key_count * radix
        table_indices, key_count = _factorize_values(table_indices)
        rows = np.empty(key_count, np.int64)
        rows[table_indices] = np.arange(len(table_indices))
        basket_count = self.n[rows] if self.n.ndim else self.n
        return ContingencyTables(self.n_ac[rows], self.n_a[rows], self.n_c[rows], basket_count), table_indices


def _factorize_values(values: ArrayLike) -> tuple[NDArray[np.int64], int]:
    encoded = pa.array(values).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), len(encoded.dictionary)
