"""The PMML 4.4 writer: one AssociationModel for each group."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import armining
from armining.errors import OutputError
from armining.presentation.formatting import escape_control_characters
from armining.presentation.item_formatting import (
    RULE_SIDES,
    factorize_rule_items,
    find_first_occurrences,
    format_values,
    get_column_array,
    group_by_rule,
    iter_joined_lines,
    map_distinct_values,
)
from armining.presentation.rule_sources import RuleSource
from armining.rules.rule_columns import find_group_column

_DOCUMENT_HEADER = """\
<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
<Header description="Association rules"><Application name="armining" version="{version}"/></Header>
<DataDictionary numberOfFields="2">
  <DataField name="basket" optype="categorical" dataType="string"/>
  <DataField name="item" optype="categorical" dataType="string"/>
</DataDictionary>
"""
_MODEL_HEADER = """\
<AssociationModel modelName={name} functionName="associationRules" algorithmName="SON" \
numberOfTransactions="{baskets}" minimumSupport="{support!r}" minimumConfidence="{confidence!r}" \
numberOfItems="{items}" numberOfItemsets="{itemsets}" numberOfRules="{rules}">
  <MiningSchema>
    <MiningField name="basket" usageType="group"/>
    <MiningField name="item" usageType="active"/>
  </MiningSchema>
  <Output>
    <OutputField name="recommendation" dataType="string" optype="categorical" feature="ruleValue" \
ruleFeature="consequent" algorithm="exclusiveRecommendation" rankBasis="confidence"/>
  </Output>
"""
_MEASURES = ("support", "confidence", "lift", "leverage")
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


def write_pmml(rules: pa.Table, source: RuleSource, path: Path) -> None:
    if source.manifest.kind == "evaluation":
        raise OutputError("PMML cannot represent an evaluation: export the model, or choose .csv or .xlsx.")
    with path.open("w", encoding="utf-8") as file:
        file.write(_DOCUMENT_HEADER.format(version=armining.__version__))
        for name, basket_count, min_count, group_rules in _iter_groups(rules, source):
            min_support = min(min_count / max(basket_count, 1), pc.min(group_rules["support"]).as_py() or 1.0)
            confidence = float(source.manifest.options.get("min_confidence", 0))
            file.writelines(
                _render_model(
                    group_rules,
                    name=_quote_attribute(name),
                    baskets=basket_count,
                    support=min_support,
                    confidence=confidence,
                )
            )
        file.write("</PMML>\n")


def _iter_groups(rules: pa.Table, source: RuleSource) -> Iterator[tuple[str, int, int, pa.Table]]:
    """Yield the name, basket count, minimum count and rules of each group that occurs in `rules`."""
    group = find_group_column(rules.schema)
    if group is None or not len(rules):
        yield "rules", source.manifest.baskets, source.manifest.min_count or 0, rules
        return
    groups = source.read_table("groups")
    names = format_values(get_column_array(groups, group))
    rule_group_indices = pc.index_in(format_values(get_column_array(rules, group)), names).to_numpy()
    rules = rules.take(np.argsort(rule_group_indices, kind="stable"))
    group_indices, sizes = np.unique(rule_group_indices, return_counts=True)
    for group_index, end, size in zip(group_indices, np.cumsum(sizes), sizes, strict=True):
        basket_count, min_count = (column[group_index].as_py() for column in groups.columns[1:3])
        yield (
            f"{group}={names.fill_null('null')[group_index]}",
            basket_count,
            min_count,
            rules.slice(end - size, size),
        )


def _render_model(rules: pa.Table, **attributes: Any) -> Iterator[str]:
    """Yield the XML of one AssociationModel. `attributes` fill the fields of its header."""
    items, labels, sides = factorize_rule_items(rules)
    side_item_ids = [
        group_by_rule(rules, side, pc.add(item_indices, 1).cast(pa.string()))
        for side, item_indices in zip(RULE_SIDES, sides, strict=True)
    ]
    itemsets = pc.binary_join(pa.concat_arrays(side_item_ids), " ").dictionary_encode()
    itemset_ids = pc.add(itemsets.indices, 1)

    yield _MODEL_HEADER.format(
        **attributes, items=len(items), itemsets=len(itemsets.dictionary), rules=len(rules)
    )
    label_parts: list[Any] = []
    if "antecedent_labels" in rules.column_names:
        label_parts = [" mappedValue=", map_distinct_values(labels, _quote_attribute)]
    quoted_items = map_distinct_values(items, _quote_attribute)
    yield from iter_joined_lines(
        '  <Item id="', _generate_ids(items), '" value=', quoted_items, *label_parts, "/>"
    )

    counts = np.concatenate([rules[f"{side}_count"].to_numpy() for side in RULE_SIDES])[
        find_first_occurrences(itemsets)
    ]
    supports = pa.array(counts / max(attributes["baskets"], 1))
    sizes = pc.add(pc.count_substring(itemsets.dictionary, " "), 1)
    references = pc.replace_substring(itemsets.dictionary, " ", '"/><ItemRef itemRef="')
    yield from iter_joined_lines(
        *(
            '  <Itemset id="',
            _generate_ids(itemsets.dictionary),
            '" support="',
            supports,
            '" numberOfItems="',
            sizes,
        ),
        *('"><ItemRef itemRef="', references, '"/></Itemset>'),
    )
    antecedents, consequents = itemset_ids[: len(rules)], itemset_ids[len(rules) :]
    measure_parts = (part for name in _MEASURES for part in (f'" {name}="', get_column_array(rules, name)))
    yield from iter_joined_lines(
        '  <AssociationRule antecedent="', antecedents, '" consequent="', consequents, *measure_parts, '"/>'
    )
    yield "</AssociationModel>\n"


def _generate_ids(values: pa.Array) -> pa.Array:
    return pa.array(np.arange(1, len(values) + 1))


def _quote_attribute(text: str) -> str:
    """Return `text` as a quoted XML attribute value, with the characters that XML forbids escaped."""
    return quoteattr(_INVALID_XML_CHARACTERS.sub(lambda match: escape_control_characters(match[0]), text))
