// The page's only state, kept in the URL fragment and the browser's history.
import { formatFragment, parseFragment } from "./fragment.js";

let currentState = parseFragment(location.hash);
let stateListener = null;
let lastEditedControl = null;

export function getState() {
  return currentState;
}

/** Call `listener` with the state now, and after each change or navigation. */
export function subscribeToState(listener) {
  stateListener = listener;
  const restoreState = () => {
    lastEditedControl = null;
    currentState = parseFragment(location.hash);
    listener(currentState);
  };
  addEventListener("hashchange", restoreState);
  addEventListener("pageshow", (event) => event.persisted && restoreState());
  restoreState();
}

/** Apply `changes`. Consecutive edits of one `editedControl` share a history entry. */
export function updateState(changes, editedControl = null) {
  const fragment = formatFragment({ ...currentState, ...changes });
  if (fragment !== formatFragment(currentState)) {
    writeHistoryEntry(fragment, editedControl !== null && editedControl === lastEditedControl);
    lastEditedControl = editedControl;
  }
  currentState = parseFragment(fragment);
  stateListener(currentState);
}

/** Apply `changes` to the filters or the order, and return to the first page. */
export function updateQuery(changes, editedControl = null) {
  updateState({ ...changes, page: 1, rule: null }, editedControl);
}

/** Add the item `text` to the filter `key`, or remove it. */
export function toggleItemFilter(key, text) {
  const texts = currentState[key];
  updateQuery({ [key]: texts.includes(text) ? texts.filter((other) => other !== text) : [...texts, text] });
}

export function toggleRuleSelection(rule) {
  updateState({ rule: rule === currentState.rule ? null : rule });
}

export function getStateUrl(fragment = formatFragment(currentState)) {
  return `${location.href.split("#")[0]}#${fragment}`;
}

function writeHistoryEntry(fragment, replacesEntry) {
  try {
    history[replacesEntry ? "replaceState" : "pushState"](null, "", getStateUrl(fragment));
  } catch (error) {
    // A sandboxed preview has no history, and browsers limit the rate of updates. The view still changes.
    if (error.name !== "SecurityError") throw error;
  }
}
