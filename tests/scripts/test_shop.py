from scripts import shop


def test_each_planted_rule_has_high_confidence_and_lift():
    baskets = shop.generate_receipts().groupby("receipt")["product"].agg(set)
    for rule in shop.PLANTED_RULES:
        has_consequent = baskets.map({rule.consequent}.issubset)
        confidence = has_consequent[baskets.map(set(rule.antecedent).issubset)].mean()
        assert confidence > max(0.6, 3 * has_consequent.mean())
