// The totals and the most frequent items of the selected group, or of the whole input.
import { basketNoun, groupNames, header, items } from "./dataset.js";
import {
  createButton,
  createElement,
  createShortName,
  getElement,
  getItemToggleProperties,
} from "./elements.js";
import { formatCount, formatInteger, formatNumber } from "./formatting.js";

export function renderGroupSummary({ group }) {
  const groupIndex = groupNames.indexOf(group); // -1 stands for the whole input
  const suffix = groupIndex < 0 ? "" : ` in ${group}`;
  const totals =
    groupIndex < 0
      ? Object.entries(header.totals)
      : Object.entries(header.groups.totals).map(([heading, values]) => [heading, values[groupIndex]]);
  const createTotal = ([heading, total]) =>
    createElement(
      "div",
      {},
      createElement("dt", {}, heading + suffix),
      createElement("dd", {}, formatInteger(total)),
    );
  getElement("totals").replaceChildren(...totals.map(createTotal));

  const { groups, items: itemIndices, counts } = header.frequentItems;
  const rows = [...groups.keys()].filter((row) => groups[row] === groupIndex);
  const basketCount = totals[0][1];
  const createBar = (row) => {
    const item = items[itemIndices[row]];
    const properties = {
      ...getItemToggleProperties(item, "bar"),
      key: item.text,
      style: { "--width": `${(100 * counts[row]) / counts[rows[0]]}%` },
    };
    properties.title += `: ${formatCount(counts[row], basketNoun)}`;
    return createButton(
      properties,
      createShortName(item),
      " ",
      createElement("span", {}, formatNumber("fraction", counts[row] / basketCount)),
    );
  };
  getElement("frequent-card").hidden = !rows.length;
  getElement("frequent-heading").textContent = `Most frequent items${suffix}`;
  getElement("frequent-hint").textContent =
    `The fraction of ${formatCount(basketCount, basketNoun)}. Select one to filter.`;
  getElement("frequent-items").replaceChildren(...rows.map(createBar));
}
