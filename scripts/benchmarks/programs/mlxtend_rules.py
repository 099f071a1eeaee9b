"""The mlxtend equivalent of `armining mine` on a CSV file of baskets. Arguments: INPUT OUTPUT MIN_COUNT."""

import csv
import sys
from pathlib import Path

import pandas as pd
from mlxtend.frequent_patterns import association_rules, fpgrowth
from mlxtend.preprocessing import TransactionEncoder


def mine_rules(input_path: Path, output_directory: Path, min_count: int) -> None:
    """Write the frequent itemsets, and the rules at a confidence of 0.5, as Parquet."""
    with input_path.open(encoding="utf-8", newline="") as file:
        baskets = [[item.strip() for item in row] for row in csv.reader(file)]
    encoder = TransactionEncoder().fit(baskets)
    one_hot = pd.DataFrame(encoder.transform(baskets), columns=encoder.columns_)
    itemsets = fpgrowth(one_hot, (min_count - 0.5) / len(baskets), use_colnames=True)
    measures = ["antecedent support", "consequent support", "support", "confidence", "lift"]
    rules = association_rules(itemsets, len(baskets), min_threshold=0.5, return_metrics=measures)
    for name, table, set_columns in [
        ("itemsets", itemsets, {"itemsets": "items"}),
        ("rules", rules, {"antecedents": "antecedent", "consequents": "consequent"}),
    ]:
        for source_name, target_name in set_columns.items():
            table[target_name] = table.pop(source_name).map(list)
        table["support_count"] = (table["support"] * len(baskets)).round().astype(int)
        (output_directory / name).mkdir(parents=True)
        table.to_parquet(output_directory / name / "part-00000.parquet", index=False)


if __name__ == "__main__":
    mine_rules(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
