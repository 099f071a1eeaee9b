// The entry point: binds the controls, and renders the whole page from the state.
import { describeEmptySelection } from "./descriptions.js";
import { getElement } from "./elements.js";
import { bindFilterControls, renderFilterControls } from "./filter-controls.js";
import { filterByBox, filterRules } from "./filtering.js";
import { renderGroupSummary } from "./group-summary.js";
import { bindItemView, renderItemView } from "./item-view.js";
import { bindKeyboardNavigation, preserveFocus } from "./keyboard.js";
import { bindMatrixView, renderMatrixView } from "./matrix-view.js";
import { bindRulesView, renderRulesView } from "./rules-view.js";
import { bindSharingActions } from "./sharing.js";
import { sortRules } from "./sorting.js";
import { getState, subscribeToState, updateState } from "./store.js";

function renderPage(state) {
  const plottedRules = filterRules(sortRules(state), state);
  const rules = filterByBox(plottedRules, state.box);
  for (const button of getElement("views").children) {
    button.ariaCurrent = String(button.dataset.view === state.view);
    getElement(`${button.dataset.view}-view`).hidden = button.dataset.view !== state.view;
  }
  if (state.view === "rules") renderRulesView(state, plottedRules, rules);
  else if (state.view === "item") renderItemView(state);
  else renderMatrixView(state, rules);
  renderFilterControls(state, rules.length);
  renderGroupSummary(state);
  Object.assign(getElement("empty-message"), {
    hidden: rules.length > 0,
    textContent: describeEmptySelection(),
  });
  getElement("action-status").textContent = "";
}

function refreshPage() {
  preserveFocus(() => renderPage(getState()));
}

function bindLayoutChanges() {
  let previousWidth = innerWidth;
  addEventListener("resize", () => {
    if (innerWidth !== previousWidth) refreshPage(); // a phone changes only the height as it scrolls
    previousWidth = innerWidth;
  });
  matchMedia("(prefers-color-scheme: dark)").onchange = refreshPage;
}

for (const button of getElement("views").children)
  button.onclick = () => updateState({ view: button.dataset.view });
bindFilterControls();
bindRulesView();
bindItemView();
bindMatrixView();
bindSharingActions();
bindKeyboardNavigation();
bindLayoutChanges();
subscribeToState(refreshPage);
document.querySelector("main").ariaBusy = "false";
