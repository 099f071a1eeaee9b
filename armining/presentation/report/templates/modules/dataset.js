// The page's immutable data. A rule is an index into the columns, in the rank order of the command.
import { decodePageData } from "./decoding.js";

export const { header, columns } = await decodePageData(document.getElementById("data").textContent);

export const SIDE_NAMES = ["antecedent", "consequent"];
export const isComparison = header.statuses.length > 0;
export const isSequential = "event_lengths" in columns;
export const basketNoun = isSequential ? "sequence" : "basket";
export const groupNames = header.groups?.names.map((name) => name ?? "null") ?? [];
export const allRules = new Uint32Array(header.ruleCount).map((_, rule) => rule);

export const measures = new Map(
  header.measures.map((measure) => [measure.name, { ...measure, values: columns[measure.name] }]),
);

/** The numeric table columns. In a comparison, `members` has the baseline's measure and the current one. */
export const measureColumns = new Map(
  header.tableColumns.map(([name, members]) => [
    name,
    {
      name,
      heading: measures.get(name)?.heading ?? name.replaceAll("_", " "),
      members: members.map((member) => measures.get(member)),
    },
  ]),
);

/** Each item's `lineage` has the indices of itself and its ancestors. `level` is null unless it is a category. */
export const items = header.items.texts.map((text, index) => ({
  index,
  text,
  label: header.items.categoryValues[index] ?? header.items.labels[index],
  name: header.items.names[index] || '""',
  level: header.items.levels[index],
  lineage: header.items.lineages[index] ?? [index],
}));
export const itemsByText = new Map(items.map((item) => [item.text, item]));
export const categoryLevels = [...new Set(items.map((item) => item.level))]
  .filter((level) => level !== null)
  .sort();

/** The items of a rule's side are `indices[offsets[rule]]` up to `indices[offsets[rule + 1]]`. */
export const sides = Object.fromEntries(
  SIDE_NAMES.map((side) => [
    side,
    { indices: columns[`${side}_items`], offsets: computeOffsets(columns[`${side}_lengths`]) },
  ]),
);

const eventStartOffsets = new Set(isSequential ? computeOffsets(columns.event_lengths) : []);

/** The lift that the charts display. In a comparison it is current, unless the rule is gone or absent. */
export const chartLifts = isComparison ? columns.current_lift.map(selectComparedLift) : columns.lift;

/** Return the items of `side` as a list of events. Only a sequential antecedent has several. */
export function getSideEvents(rule, side) {
  const { indices, offsets } = sides[side];
  const events = [];
  for (let offset = offsets[rule]; offset < offsets[rule + 1]; offset++) {
    if (!events.length || (side === "antecedent" && eventStartOffsets.has(offset))) events.push([]);
    events.at(-1).push(items[indices[offset]]);
  }
  return events;
}

export function getSideLength(rule, side) {
  return sides[side].offsets[rule + 1] - sides[side].offsets[rule];
}

export function getGroupName(rule) {
  return groupNames[columns.group_indices[rule]];
}

export function getStatus(rule) {
  return header.statuses[columns.status_indices[rule]];
}

function computeOffsets(lengths) {
  const offsets = new Uint32Array(lengths.length + 1);
  for (let index = 0; index < lengths.length; index++) offsets[index + 1] = offsets[index] + lengths[index];
  return offsets;
}

function selectComparedLift(currentLift, rule) {
  return getStatus(rule) === "gone" || !currentLift ? columns.baseline_lift[rule] : currentLift;
}
