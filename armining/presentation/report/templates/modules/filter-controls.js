// The filter form: pickers, search, group, status, thresholds, and a chip for each active filter.
import { groupNames, header, isComparison, measureColumns, SIDE_NAMES } from "./dataset.js";
import { listActiveFilters } from "./descriptions.js";
import { createButton, createElement, getElement } from "./elements.js";
import { formatCount, formatInteger } from "./formatting.js";
import { CLEARED_FILTERS } from "./fragment.js";
import { bindItemPicker } from "./item-picker.js";
import { getState, updateQuery } from "./store.js";

const MAIN_BOUND_KEYS = ["min_support", "min_confidence", "min_lift"];
const sortedGroupNames = [...new Set(groupNames)].sort(
  new Intl.Collator(undefined, { numeric: true }).compare,
);

export function bindFilterControls() {
  for (const side of SIDE_NAMES)
    bindItemPicker(side, [side], (text) => updateQuery({ [side]: [...getState()[side], text] }));
  getElement("filters").onsubmit = (event) => event.preventDefault();
  getElement("search").oninput = ({ target }) => updateQuery({ search: target.value }, target);
  getElement("clear").onclick = () => updateQuery(CLEARED_FILTERS);
  if (header.groups) {
    getElement("group-heading").textContent = header.groups.column;
    bindChoiceFilter("group", sortedGroupNames);
  }
  if (isComparison) bindChoiceFilter("status", ["changed", ...header.statuses]);
  for (const column of measureColumns.values()) {
    for (const key of [`min_${column.name}`, `max_${column.name}`]) {
      getElement(MAIN_BOUND_KEYS.includes(key) ? "main-bounds" : "other-bounds").append(
        createBoundControl(key, column),
      );
    }
  }
}

export function renderFilterControls(state, ruleCount) {
  if (getElement("search").value !== state.search) getElement("search").value = state.search;
  // A group that the page lacks has no option, so the control is blank.
  getElement("group").selectedIndex =
    state.group === null ? 0 : sortedGroupNames.indexOf(state.group) + 1 || -1;
  getElement("status").value = state.status ?? "";
  for (const input of document.querySelectorAll("input[type=number]")) {
    const bound = state.bounds[input.id] ?? Number.NaN;
    if (!Object.is(input.valueAsNumber + 0, bound)) input.value = state.bounds[input.id] ?? ""; // keeps a partly typed number
  }
  const createChip = ({ text, removal }) =>
    createButton(
      { key: text, ariaLabel: `Remove the filter ${text}`, onclick: () => updateQuery(removal) },
      text,
    );
  const chips = listActiveFilters(state).map(createChip);
  getElement("chips").replaceChildren(...chips);
  getElement("clear").ariaDisabled = String(!chips.length);
  getElement("count").textContent = `${formatInteger(ruleCount)} of ${formatCount(header.ruleCount, "rule")}`;
}

function bindChoiceFilter(key, choices) {
  const select = getElement(key);
  select.append(new Option("All", ""));
  for (const choice of choices) select.append(new Option(choice, choice));
  select.onchange = () => updateQuery({ [key]: choices[select.selectedIndex - 1] ?? null });
  getElement(`${key}-filter`).hidden = false;
}

function createBoundControl(key, { heading, members }) {
  const oninput = ({ target }) =>
    updateQuery({ bounds: { ...getState().bounds, [key]: target.value } }, target);
  const text = `${key.startsWith("min_") ? "Min" : "Max"} ${heading}${members[0].format === "fraction" ? ", %" : ""}`;
  return createElement(
    "label",
    {},
    text,
    createElement("input", { id: key, type: "number", step: "any", oninput }),
  );
}
