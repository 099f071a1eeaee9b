// Resolves typed text to items. A mask has a 1 at the index of each matching item.
import { items, itemsByText, sides } from "./dataset.js";

const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const itemAliases = items.map((item) => [...new Set([item.label, item.name, item.text].map(normalizeText))]);
const itemSearchTexts = itemAliases.map((aliases, index) =>
  items[index].level === null ? aliases.join("\n") : aliases[0],
);

/** For each side, the number of rules that contain each item or one of its descendants, counted for each occurrence. */
export const occurrenceCounts = {
  antecedent: countOccurrences(sides.antecedent),
  consequent: countOccurrences(sides.consequent),
};

/** Return the mask of the item `text` and its descendants. */
export function matchItem(text) {
  return matchDescendants(itemsByText.has(text) ? [itemsByText.get(text)] : []);
}

/** Return a mask for each term of `search`. Commas and quotes delimit terms, and a term matches within one item. */
export function matchSearchTerms(search) {
  const normalized = normalizeText(search).replace(/[“”]/g, '"');
  const isItemName = itemAliases.some((aliases) => aliases.includes(normalized)); // it may contain a comma or a quote
  if (normalized && isItemName) return [matchTerm(normalized, false)];
  return [...normalized.matchAll(/"([^"]*)"?|[^",]+/g)]
    .map(([unquoted, quoted]) => [(quoted ?? unquoted).trim(), quoted !== undefined])
    .filter(([term]) => term)
    .map(([term, isQuoted]) => matchTerm(term, isQuoted));
}

/** Return the best `limit` items for `text`: exact names, then those that occur in `sideNames`, prefixes first. */
export function suggestItems(text, sideNames, limit) {
  const term = normalizeText(text);
  const candidates = new Set([...findExactItems(term), ...findItemsWithWords(term.split(/\s+/))]);
  const rankItem = (item) => {
    const count = sideNames.reduce((sum, side) => sum + occurrenceCounts[side][item.index], 0);
    const aliases = itemAliases[item.index];
    const tier = 4 * aliases.includes(term) + 2 * (count > 0) + aliases[0].startsWith(term);
    return { item, tier, count, isCategory: item.level !== null };
  };
  return [...candidates]
    .map(rankItem)
    .sort((a, b) => b.tier - a.tier || a.isCategory - b.isCategory || b.count - a.count)
    .slice(0, limit)
    .map(({ item }) => item);
}

function matchTerm(term, isQuoted) {
  const exactItems = findExactItems(term);
  const partialItems =
    isQuoted && exactItems.length ? [] : findItemsWithWords(isQuoted ? [term] : term.split(/\s+/));
  // With an exact match, a category whose name only contains the term does not add its descendants.
  const mask = matchDescendants(exactItems.length ? exactItems : partialItems);
  for (const item of partialItems) mask[item.index] = 1;
  return mask;
}

function findExactItems(term) {
  return items.filter((item) => itemAliases[item.index].includes(term));
}

function findItemsWithWords(words) {
  return items.filter((item) => words.every((word) => itemSearchTexts[item.index].includes(word)));
}

function matchDescendants(ancestors) {
  const ancestorIndices = new Set(ancestors.map((item) => item.index));
  return Uint8Array.from(items, (item) => item.lineage.some((index) => ancestorIndices.has(index)));
}

function countOccurrences({ indices }) {
  const [ownCounts, counts] = [new Uint32Array(items.length), new Uint32Array(items.length)];
  for (const index of indices) ownCounts[index]++;
  for (const item of items) for (const index of item.lineage) counts[index] += ownCounts[item.index];
  return counts;
}
