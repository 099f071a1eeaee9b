"""The items of a report: their labels, display names and hierarchy categories."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from armining.persistence.manifests import MODEL_TYPES
from armining.presentation.item_formatting import (
    disambiguate_labels,
    escape_text_array,
    find_first_occurrences,
)
from armining.presentation.rule_sources import RuleSource
lazy from armining.presentation.exports.categories import CategoryTexts
lazy from armining.transactions.item_hierarchy import ItemHierarchy


class ItemCatalog:
    """Distinct item texts in order of first occurrence, followed by their other ancestors."""

    def __init__(self, source: RuleSource, texts: pa.Array, labels: pa.Array) -> None:
        """`labels` is aligned with `texts`, which may repeat."""
        self._source, self._hierarchy = source, None
        if source.manifest.kind in MODEL_TYPES and "links" in source.manifest.encoding:
            self._hierarchy = ItemHierarchy.from_links(source.read_table("hierarchy"))
            ancestors = self._find_lineages(texts).flatten()
            texts, labels = pa.concat_arrays([texts, ancestors]), pa.concat_arrays([labels, ancestors])
        encoded = texts.dictionary_encode()
        self._texts, self._labels = encoded.dictionary, labels.take(find_first_occurrences(encoded))

    def find_indices(self, texts: pa.Array) -> list[int]:
        indices: list[int] = pc.index_in(texts, self._texts).to_pylist()
        return indices

    def to_json(self) -> dict[str, Any]:
        """Return parallel lists. A category `level=value` gets the name `value (level)`."""
        parts = pc.extract_regex(self._texts, r"(?s)^(?P<level>[^=]+)=(?P<value>.*)$")
        levels, values = parts.flatten()
        is_category = pc.is_in(levels, self._list_category_levels())
        names = pc.if_else(
            is_category,
            pc.binary_join_element_wise(values, " (", levels, ")", ""),
            disambiguate_labels(self._texts, self._labels),
        )
        texts = {
            "texts": self._texts,
            "labels": self._labels,
            "names": names,
            "levels": pc.if_else(is_category, levels, None),
            "categoryValues": pc.if_else(is_category, values, None),
        }
        return {
            **{key: escape_text_array(array).to_pylist() for key, array in texts.items()},
            "lineages": self._list_lineage_indices(),
            "categoryColumns": self._list_category_columns(),
        }

    def _find_lineages(self, texts: pa.Array) -> pa.Array:
        """Return for each of `texts` itself and its ancestors in any row, or null if it has no link."""
        assert self._hierarchy is not None
        nodes, (offsets, indices) = self._hierarchy.nodes, self._hierarchy.possible_lineages
        lineages = pa.ListArray.from_arrays(offsets.astype(np.int32), nodes.take(indices))
        return lineages.take(pc.index_in(texts, nodes))

    def _list_lineage_indices(self) -> list[list[int] | None]:
        if self._hierarchy is None:
            return []
        lineages = self._find_lineages(self._texts)
        indices = pc.index_in(lineages.values, self._texts)
        lists = pa.ListArray.from_arrays(lineages.offsets, indices, mask=lineages.is_null()).to_pylist()
        # The ancestor of an added ancestor may be absent, if that link is in another item's row.
        return [lineage and [index for index in lineage if index is not None] for lineage in lists]

    def _list_category_levels(self) -> pa.Array:
        """Return the category columns of the hierarchy. Older models record only the links."""
        encoding = self._source.manifest.encoding
        if "levels" in encoding:
            return pa.array(encoding["levels"]["category_columns"], pa.string())
        ancestors = self._hierarchy.ancestors.to_pylist() if self._hierarchy else []
        levels = {ancestor.partition("=")[0] for ancestor in ancestors}
        return pa.array(levels.difference(encoding.get("columns", ())), pa.string())  # not merged intervals

    def _list_category_columns(self) -> list[tuple[str, list[str]]]:
        """Return each level with the categories of each item, as `export` writes them."""
        if self._hierarchy is None or "levels" not in self._source.manifest.encoding:
            return []
        categories = CategoryTexts.from_source(self._source)
        indices = pc.index_in(self._texts, categories.items)
        return [
            (level, escape_text_array(texts.take(indices).fill_null("")).to_pylist())
            for level, texts in categories.texts_by_column.items()
        ]
