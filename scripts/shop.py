"""shop.py OUTPUT.csv: write the demo's input, random receipts with a few planted rules."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

RECEIPT_COUNT = 20_000


class PlantedRule(NamedTuple):
    antecedent_probability: float  # that a receipt gets all items of the antecedent
    antecedent: tuple[str, ...]
    consequent: str
    consequent_probability: float  # that such a receipt also gets the consequent


PLANTED_RULES = [
    PlantedRule(0.12, ("pasta", "tomato sauce"), "parmesan", 0.8),
    PlantedRule(0.04, ("gin",), "tonic water", 0.9),
    PlantedRule(0.05, ("strawberries",), "cream", 0.75),
    PlantedRule(0.03, ("nappies",), "baby wipes", 0.85),
    PlantedRule(0.05, ("tortilla chips",), "salsa", 0.8),
]
INDEPENDENT_ITEMS = [
    *("milk", "bread", "bananas", "eggs", "apples", "butter", "coffee", "yogurt", "cheddar", "chicken"),
    *("onions", "potatoes", "rice", "tea", "orange juice", "carrots", "chocolate", "beer", "soap", "jam"),
]


def generate_receipts() -> pd.DataFrame:
    """Return one row for each product on each receipt."""
    generator = np.random.default_rng(0)

    def sample_mask(probability: float) -> np.ndarray:
        return generator.random(RECEIPT_COUNT) < probability

    probabilities = {name: 1 / (rank + 3) for rank, name in enumerate(INDEPENDENT_ITEMS)}
    for rule in PLANTED_RULES:
        probabilities |= dict.fromkeys(rule.antecedent, 0.004) | {rule.consequent: 0.05}
    one_hot = pd.DataFrame({name: sample_mask(probability) for name, probability in probabilities.items()})
    for rule in PLANTED_RULES:
        has_antecedent = sample_mask(rule.antecedent_probability)
        one_hot.loc[has_antecedent, list(rule.antecedent)] = True
        one_hot.loc[has_antecedent & sample_mask(rule.consequent_probability), rule.consequent] = True
    receipt_indices, product_indices = np.nonzero(one_hot.to_numpy())
    return pd.DataFrame({"receipt": receipt_indices, "product": one_hot.columns[product_indices]})


if __name__ == "__main__":
    generate_receipts().to_csv(Path(sys.argv[1]), index=False)
    print(f"Wrote {RECEIPT_COUNT:,} receipts to {sys.argv[1]}, with these planted rules:")
    for rule in PLANTED_RULES:
        print(f"  {', '.join(rule.antecedent)} => {rule.consequent}")
