// The order of all rules for a sort key. Orders are cached, so that a filter never sorts.
import { allRules, columns, groupNames, header, items, measures, sides } from "./dataset.js";

const sortedRulesCache = new Map([
  [`${header.sortColumn} ${header.isAscending ? "ascending" : "descending"}`, allRules],
]);

/** Return all rules in the order of `sort` and `order`. Null is last, and ties keep their rank order. */
export function sortRules({ sort, order }) {
  const cacheKey = `${sort} ${order}`;
  if (!sortedRulesCache.has(cacheKey)) {
    const compareRules = createComparator(sort, order === "ascending" ? 1 : -1);
    sortedRulesCache.set(cacheKey, Uint32Array.from(Array.from(allRules).sort(compareRules)));
  }
  return sortedRulesCache.get(cacheKey);
}

/** Return the order in which `sort` is first applied. */
export function getDefaultOrder(sort) {
  return measures.has(sort) && !/_p(_value)?$/.test(sort) ? "descending" : "ascending";
}

function createComparator(sort, sign) {
  if (sort in sides) return createSideComparator(sides[sort], sign);
  let values = sort === "status" ? columns.status_indices : measures.get(sort)?.values;
  if (sort === "group") {
    const ranks = rankTexts(groupNames);
    values = columns.group_indices.map((index) => ranks[index]);
  }
  return (a, b) =>
    Number.isNaN(values[a]) - Number.isNaN(values[b]) ||
    sign * ((values[a] > values[b]) - (values[a] < values[b]));
}

function createSideComparator({ indices, offsets }, sign) {
  const ranks = rankTexts(items.map((item) => item.name));
  return (a, b) => {
    const [lengthA, lengthB] = [offsets[a + 1] - offsets[a], offsets[b + 1] - offsets[b]];
    for (let index = 0; index < Math.min(lengthA, lengthB); index++) {
      const difference = ranks[indices[offsets[a] + index]] - ranks[indices[offsets[b] + index]];
      if (difference) return sign * difference;
    }
    return sign * (lengthA - lengthB);
  };
}

function rankTexts(texts) {
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const ranks = new Uint32Array(texts.length);
  for (const [rank, index] of [...texts.keys()].sort((a, b) => compare(texts[a], texts[b])).entries())
    ranks[index] = rank;
  return ranks;
}
