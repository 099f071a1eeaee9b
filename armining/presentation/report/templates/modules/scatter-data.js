// What the scatter plot displays: support and confidence by lift, or a comparison's two confidences by status.
import { columns, header, isComparison } from "./dataset.js";
import { createLiftScale, LIFT_COLORS } from "./lift-scale.js";

// In drawing order, so that stable rules never cover changed ones.
const STATUS_COLORS = {
  stable: "#aab4be",
  weaker: "#e6a100",
  stronger: "#1fa37a",
  gone: "#d1403f",
  new: "#2f6fde",
};
const statusColorIndices = header.statuses.map((status) => Object.keys(STATUS_COLORS).indexOf(status));

/** The value that determines each rule's colour. Where rules overlap, the highest is drawn. */
export const colorValues = isComparison
  ? Float64Array.from(columns.status_indices, (index) => statusColorIndices[index])
  : columns.lift;

/** The horizontal and the vertical axis. A null confidence, of an absent antecedent, is plotted at 0. */
export const plotAxes = isComparison
  ? ["baseline", "current"].map((role) => ({
      heading: `${role} confidence`,
      values: columns[`${role}_confidence`].map((value) => value || 0),
    }))
  : ["support", "confidence"].map((name) => ({ heading: name, values: columns[name] }));

/** Return `colors`, `getColorIndex(rule)`, and for the legend either `labels` or the lift's `min` and `max`. */
export function createRuleColorScale(rules) {
  if (isComparison) {
    return {
      colors: Object.values(STATUS_COLORS),
      labels: Object.keys(STATUS_COLORS),
      getColorIndex: (rule) => colorValues[rule],
    };
  }
  return { colors: LIFT_COLORS, ...createLiftScale(rules) };
}
