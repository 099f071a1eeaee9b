// A combobox that completes item codes, labels and categories.
import { createElement, getElement } from "./elements.js";
import { suggestItems } from "./item-matching.js";

const MAX_SUGGESTIONS = 10;

/** Bind the picker `name`, which prefers items that occur in `sideNames`. `onSelect` receives an item's text. */
export function bindItemPicker(name, sideNames, onSelect) {
  const [input, listbox] = [getElement(`${name}-picker`), getElement(`${name}-options`)];
  let suggestions = [];
  let activeIndex = 0;

  function renderOptions() {
    const createOption = (item, index) => {
      const detail = item.level === null ? (item.name.includes(item.text) ? "" : item.text) : "category";
      const properties = {
        id: `${name}-option-${index}`,
        role: "option",
        ariaSelected: String(index === activeIndex),
      };
      const detailNodes = detail ? [" ", createElement("span", { className: "hint" }, detail)] : [];
      return createElement(
        "div",
        { ...properties, onclick: () => selectText(item.text) },
        item.name,
        ...detailNodes,
      );
    };
    listbox.replaceChildren(...suggestions.map(createOption));
    listbox.hidden = !suggestions.length;
    input.ariaExpanded = String(!listbox.hidden);
    input.setAttribute("aria-activedescendant", listbox.children[activeIndex]?.id ?? "");
  }

  function setSuggestions(newSuggestions) {
    [suggestions, activeIndex] = [newSuggestions, 0];
    renderOptions();
  }

  function selectText(text) {
    input.value = "";
    setSuggestions([]);
    onSelect(text);
  }

  const openListbox = () => setSuggestions(suggestItems(input.value, sideNames, MAX_SUGGESTIONS));
  input.oninput = openListbox;
  input.onclick = openListbox;
  input.onblur = () => setSuggestions([]);
  listbox.onmousedown = (event) => event.preventDefault(); // keeps the focus in the input until the click
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && suggestions.length) {
      activeIndex = (activeIndex + step + suggestions.length) % suggestions.length;
      renderOptions();
    } else if (step) openListbox();
    else if (event.key === "Escape") setSuggestions([]);
    else if (event.key === "Enter" && (suggestions.length || input.value.trim())) {
      if (!suggestions.length) openListbox();
      selectText(suggestions[activeIndex]?.text ?? input.value.trim());
    } else return;
    event.preventDefault();
  };
}
