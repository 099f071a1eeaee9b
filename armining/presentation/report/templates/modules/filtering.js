// Selects the rules that pass the state's filters. A list of rules is a Uint32Array, and keeps its order.
import { columns, groupNames, header, measureColumns, SIDE_NAMES, sides } from "./dataset.js";
import { getDisplayedNumber } from "./formatting.js";
import { matchItem, matchSearchTerms } from "./item-matching.js";
import { plotAxes } from "./scatter-data.js";

/** Return those of `rules` that pass every filter of `state` except its box. */
export function filterRules(rules, state) {
  let result = rules;
  if (state.group !== null) {
    result = filterByMask(
      result,
      columns.group_indices,
      Uint8Array.from(groupNames, (name) => name === state.group),
    );
  }
  if (state.status !== null) {
    const matchesStatus = (status) =>
      state.status === "changed" ? status !== "stable" : status === state.status;
    result = filterByMask(result, columns.status_indices, Uint8Array.from(header.statuses, matchesStatus));
  }
  for (const [key, bound] of Object.entries(state.bounds)) result = filterByBound(result, key, bound);
  for (const side of SIDE_NAMES) {
    for (const text of state[side]) result = filterByItems(result, matchItem(text), [side]);
  }
  for (const mask of [...state.item.map(matchItem), ...matchSearchTerms(state.search)]) {
    result = filterByItems(result, mask, SIDE_NAMES);
  }
  return result;
}

export function filterByBox(rules, box) {
  if (!box) return rules;
  const [[xValues, yValues], [minX, maxX, minY, maxY]] = [plotAxes.map(({ values }) => values), box];
  return selectRules(
    rules,
    (rule) =>
      xValues[rule] >= minX && xValues[rule] <= maxX && yValues[rule] >= minY && yValues[rule] <= maxY,
  );
}

/** Return those of `rules` that have an item of `itemMask` in one of `sideNames`. */
export function filterByItems(rules, itemMask, sideNames) {
  const [first, second] = sideNames.map((side) => sides[side]);
  const containsItem = ({ indices, offsets }, rule) => {
    for (let offset = offsets[rule]; offset < offsets[rule + 1]; offset++)
      if (itemMask[indices[offset]]) return true;
    return false;
  };
  return selectRules(
    rules,
    (rule) => containsItem(first, rule) || (second !== undefined && containsItem(second, rule)),
  );
}

/** Like `rules.filter(predicate)`, which is several times slower on a typed array. */
export function selectRules(rules, predicate) {
  const result = new Uint32Array(rules.length);
  let count = 0;
  for (let index = 0; index < rules.length; index++)
    if (predicate(rules[index])) result[count++] = rules[index];
  return result.subarray(0, count);
}

function filterByMask(rules, codes, mask) {
  return selectRules(rules, (rule) => mask[codes[rule]]);
}

/** A rule passes if its exact or its displayed value does. In a comparison, either input may pass. */
function filterByBound(rules, key, bound) {
  const { members } = measureColumns.get(key.slice("min_".length));
  const sign = key.startsWith("min_") ? 1 : -1;
  const threshold = sign * findThreshold(members[0].format, bound, sign);
  const [first, last] = [members[0].values, members.at(-1).values];
  return selectRules(rules, (rule) => sign * first[rule] >= threshold || sign * last[rule] >= threshold);
}

/** Return the extreme value that passes `bound`, a minimum if `sign` is 1 and a maximum if it is -1, by bisection. */
function findThreshold(format, bound, sign) {
  let passing = format === "fraction" ? bound / 100 : bound;
  if (format === "integer" || bound === 0) return passing;
  let failing = passing - sign * 0.01 * Math.abs(passing); // three significant digits round by at most 0.5%
  for (let step = 0; step < 60; step++) {
    const middle = (passing + failing) / 2;
    if (sign * getDisplayedNumber(format, middle) >= sign * bound) passing = middle;
    else failing = middle;
  }
  return passing;
}
