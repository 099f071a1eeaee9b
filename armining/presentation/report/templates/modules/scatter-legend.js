// The legend of the scatter plot and the graph: a colour for each status, or the colour ramp of lift.
import { createElement, getElement } from "./elements.js";
import { formatNumber } from "./formatting.js";

export function renderLegend({ colors, labels, min, max }) {
  const createSwatch = (className, background) => createElement("span", { className, style: { background } });
  const nodes = labels
    ? labels.map((label, index) => createElement("span", {}, createSwatch("swatch", colors[index]), label))
    : [
        `lift ${formatNumber("decimal", min)}`,
        createSwatch("color-ramp", `linear-gradient(90deg, ${colors.join(", ")})`),
        formatNumber("decimal", max),
      ];
  getElement("legend").replaceChildren(...nodes);
}
