// The item view: the rules that lead to one item, and those that lead from it.
import { header, items, itemsByText, SIDE_NAMES } from "./dataset.js";
import { describeOrder, getItemName } from "./descriptions.js";
import { getElement } from "./elements.js";
import { filterByBox, filterByItems, filterRules } from "./filtering.js";
import { formatCount } from "./formatting.js";
import { ITEM_FILTER_KEYS } from "./fragment.js";
import { matchItem, suggestItems } from "./item-matching.js";
import { bindItemPicker } from "./item-picker.js";
import { renderRuleTable } from "./rule-table.js";
import { sortRules } from "./sorting.js";
import { updateQuery, updateState } from "./store.js";

const MAX_LISTED_RULES = 10;

export function bindItemView() {
  bindItemPicker("subject", SIDE_NAMES, (subject) => updateState({ subject }));
}

/** The subject defaults to an item of the filters, and then to the item that is in most rules. */
export function renderItemView(state) {
  const subject =
    state.subject ??
    ITEM_FILTER_KEYS.flatMap((key) => state[key]).at(-1) ??
    suggestItems("", SIDE_NAMES, 1)[0]?.text ??
    "";
  const [name, subjectMask] = [getItemName(subject), matchItem(subject)];
  // A filter that requires the subject on one side would empty the other side's table.
  const otherFilters = Object.fromEntries(
    ITEM_FILTER_KEYS.map((key) => [key, state[key].filter((text) => text !== subject)]),
  );
  const rules = filterByBox(filterRules(sortRules(state), { ...state, ...otherFilters }), state.box);
  getElement("item-name").textContent = name;
  getElement("item-details").textContent = describeItem(itemsByText.get(subject));
  for (const side of SIDE_NAMES) {
    const sideRules = filterByItems(rules, subjectMask, [side]);
    const heading = side === "consequent" ? `What leads to ${name}` : `What ${name} leads to`;
    getElement(`${side}-heading`).textContent =
      `${heading}: ${formatCount(sideRules.length, "rule")}, ${describeOrder(state)}`;
    renderRuleTable(getElement(`${side}-rules`), sideRules.subarray(0, MAX_LISTED_RULES), state);
    Object.assign(getElement(`${side}-all`), {
      hidden: !sideRules.length,
      textContent: `Show ${formatCount(sideRules.length, "rule")}`,
      onclick: () =>
        updateQuery({ ...otherFilters, [side]: [...otherFilters[side], subject], view: "rules" }),
    });
  }
}

function describeItem(item) {
  if (!item)
    return `No rule on this page contains it${header.ruleCount < header.matchCount ? ", but the page is partial" : ""}.`;
  const ancestorNames = item.lineage
    .filter((index) => index !== item.index)
    .map((index) => items[index].name);
  return [
    item.level === null && item.label !== item.text ? `Code ${item.text}.` : "",
    item.level === null ? "" : "A category: the rules of its descendants are included.",
    ancestorNames.length ? `In ${ancestorNames.join(", ")}.` : "",
    "The other filters apply.",
  ].join(" ");
}
