// The logarithmic colour scale of lift, which all charts share.
import { chartLifts } from "./dataset.js";

const COLOR_STOPS = [
  [242, 193, 78],
  [224, 96, 63],
  [122, 44, 150],
];
const COLOR_COUNT = 24;

export const LIFT_COLORS = Array.from({ length: COLOR_COUNT }, (_, index) => {
  const position = (index / (COLOR_COUNT - 1)) * (COLOR_STOPS.length - 1);
  const stop = Math.min(Math.floor(position), COLOR_STOPS.length - 2);
  const channels = COLOR_STOPS[stop].map(
    (value, channel) => value + (position - stop) * (COLOR_STOPS[stop + 1][channel] - value),
  );
  return `rgb(${channels.map(Math.round).join(" ")})`;
});

/** Return the range of lift in `rules`, and a function from a rule to an index into `LIFT_COLORS`. */
export function createLiftScale(rules) {
  const [min, max] = findRange(rules, chartLifts);
  const factor = max > min ? (COLOR_COUNT - 1) / Math.log(max / min) : 0;
  return {
    min,
    max,
    getColorIndex: (rule) => Math.round(factor * Math.log(Math.max(chartLifts[rule] / min, 1))) || 0,
  };
}

/** Return the minimum and the maximum of the positive `values` of `rules`, or [1, 1] if there are none. */
export function findRange(rules, values) {
  let [min, max] = [Infinity, 0];
  for (let index = 0; index < rules.length; index++) {
    const value = values[rules[index]];
    if (value > 0 && value < min) min = value;
    if (value > max) max = value;
  }
  return max ? [min, max] : [1, 1];
}
