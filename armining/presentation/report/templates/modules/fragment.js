// Conversion between the state and the URL fragment. The fragment is untrusted: each value is validated.
import { categoryLevels, header, isComparison, measureColumns, measures, SIDE_NAMES } from "./dataset.js";

export const ITEM_FILTER_KEYS = [...SIDE_NAMES, "item"];
export const CLEARED_FILTERS = {
  search: "",
  antecedent: [],
  consequent: [],
  item: [],
  group: null,
  status: null,
  bounds: {},
  box: null,
};
const DEFAULT_STATE = {
  ...CLEARED_FILTERS,
  view: "rules",
  sort: header.sortColumn,
  order: header.isAscending ? "ascending" : "descending",
  page: 1,
  rule: null, // the selected rule
  subject: null, // the item of the item view
  level: null, // the hierarchy level of the matrix
  cells: null, // whether the matrix uses only "pairs", or "all" rules
};
export const SORT_KEYS = [
  ...measures.keys(),
  ...SIDE_NAMES,
  ...(header.groups ? ["group"] : []),
  ...(isComparison ? ["status"] : []),
];
const MAX_FILTER_ITEMS = 50;
const MAX_SEARCH_LENGTH = 500;

/** Return the state that `fragment` describes. An invalid value gets its default. */
export function parseFragment(fragment) {
  const parameters = new URLSearchParams(fragment.replace(/^#/, ""));
  const readChoice = (key, choices) =>
    choices.includes(parameters.get(key)) ? parameters.get(key) : DEFAULT_STATE[key];
  const readInteger = (key, min, max) => {
    const value = parseFiniteNumber(parameters.get(key));
    return Number.isInteger(value) && value >= min && value <= max ? value : DEFAULT_STATE[key];
  };
  // An unknown item or group remains a filter that matches nothing, since dropping it would display other rules.
  const itemFilters = ITEM_FILTER_KEYS.map((key) => [
    key,
    [...new Set(parameters.getAll(key))].slice(0, MAX_FILTER_ITEMS),
  ]);
  return {
    search: (parameters.get("search") ?? "").slice(0, MAX_SEARCH_LENGTH),
    ...Object.fromEntries(itemFilters),
    group: header.groups ? parameters.get("group") : null,
    status: isComparison ? readChoice("status", ["changed", ...header.statuses]) : null,
    bounds: parseBounds(parameters),
    box: parseBox(parameters.get("box")),
    view: readChoice("view", ["rules", "item", "matrix"]),
    sort: readChoice("sort", SORT_KEYS),
    order: readChoice("order", ["ascending", "descending"]),
    page: readInteger("page", 1, header.ruleCount),
    rule: readInteger("rule", 0, header.ruleCount - 1),
    subject: parameters.get("subject"),
    level: readChoice("level", categoryLevels),
    cells: readChoice("cells", ["pairs", "all"]),
  };
}

/** Return the fragment of `state`, without the `#`. Default values are omitted. */
export function formatFragment({ bounds, box, ...otherValues }) {
  const entries = Object.entries(otherValues)
    .filter(([key, value]) => value !== DEFAULT_STATE[key])
    .flatMap(([key, value]) => [value].flat().map((element) => [key, element]));
  return new URLSearchParams([
    ...entries,
    ...Object.entries(bounds),
    ...(box ? [["box", box.join("_")]] : []),
  ]).toString();
}

/** Return the thresholds by key, such as `min_lift`, in displayed units: fractions are percentages. */
function parseBounds(parameters) {
  const keys = [...measureColumns.keys()].flatMap((name) => [`min_${name}`, `max_${name}`]);
  const entries = keys.map((key) => [key, parseFiniteNumber(parameters.get(key))]);
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

/** Return [minX, maxX, minY, maxY], fractions on the axes of the scatter plot, or null. */
function parseBox(text) {
  const box = (text ?? "").split("_").map(parseFiniteNumber);
  const isFraction = (value) => value !== null && value >= 0 && value <= 1;
  return box.length === 4 && box.every(isFraction) && box[0] <= box[1] && box[2] <= box[3] ? box : null;
}

function parseFiniteNumber(text) {
  return text?.trim() && Number.isFinite(Number(text)) ? Number(text) : null;
}
