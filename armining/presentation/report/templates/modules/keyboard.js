// Keyboard navigation. A table or a list is one tab stop, and the arrow keys move the focus inside it.

const COMPOSITE_SELECTOR = ".rule-table tbody, #matrix, [role=toolbar]";
const ARROW_STEPS = {
  ArrowUp: -1,
  ArrowLeft: -1,
  ArrowDown: 1,
  ArrowRight: 1,
  Home: -Infinity,
  End: Infinity,
};

/** Call `render`, and then restore the focus to the element with the same key, or to a neighbour. */
export function preserveFocus(render) {
  const focused = document.activeElement;
  const container = focused?.parentElement?.closest("[id]");
  render();
  for (const composite of document.querySelectorAll(COMPOSITE_SELECTOR))
    setTabStop(composite, composite.querySelector("[data-key]"));
  if (!container || focused.checkVisibility()) return;
  const candidates = [...container.querySelectorAll("[data-key]")].filter((element) =>
    element.checkVisibility(),
  );
  const fallback = container.checkVisibility() ? "#clear" : "#views [aria-current=true]";
  const target = candidates.find((element) => element.dataset.key === focused.dataset.key) ?? candidates[0];
  (target ?? document.querySelector(fallback)).focus({ preventScroll: true });
}

export function bindKeyboardNavigation() {
  document.addEventListener("focusin", ({ target }) => {
    const composite = target.closest(COMPOSITE_SELECTOR);
    if (composite) setTabStop(composite, target);
  });
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    const composite = target.closest(COMPOSITE_SELECTOR);
    if (!composite || event.altKey || event.ctrlKey || event.metaKey) return;
    if (key in ARROW_STEPS) moveFocus(composite, target, key);
    else if (key === "Enter" || key === " ") target.click();
    else return;
    event.preventDefault();
  });
}

function setTabStop(composite, tabStop) {
  for (const element of composite.querySelectorAll("[data-key]"))
    element.tabIndex = element === tabStop ? 0 : -1;
}

function moveFocus(composite, focused, key) {
  const row = focused.closest("tr");
  let [current, candidates] = [focused, [...composite.querySelectorAll("[data-key]")]];
  if (row && (key === "ArrowLeft" || key === "ArrowRight")) {
    candidates = candidates.filter((element) => row.contains(element));
  } else if (row?.dataset.key) {
    [current, candidates] = [row, candidates.filter((element) => element.tagName === "TR")];
  } else if (row) {
    candidates = candidates.filter(
      (element) => element.parentElement.cellIndex === focused.parentElement.cellIndex,
    );
  }
  const index = candidates.indexOf(current) + ARROW_STEPS[key];
  candidates[Math.max(0, Math.min(candidates.length - 1, index))].focus();
}
