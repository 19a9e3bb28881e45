// Builds elements. Text only ever goes in as text nodes.

export const byId = (id) => document.getElementById(id);

/** Properties with a dash become attributes. A child that is false or null is left out. */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...present(children));
  return element;
}

/** Replaces the children. The keyboard's focus and a table's scroll position stay. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.id;
  const scrolled = parent.querySelector(".scroll")?.scrollTop;
  parent.replaceChildren(...present(children));
  parent.querySelector(".scroll")?.scrollTo({ top: scrolled });
  const again = [...parent.querySelectorAll("[data-id]")].find((e) => e.dataset.id === focused);
  again?.focus({ preventScroll: true });
}

export const link = (text, id, onclick, more = {}) =>
  el("button", { type: "button", className: "link", "data-id": id, onclick, ...more }, text);

export const paragraphs = (texts, className = "") => texts.map((t) => el("p", { className }, t));

export const row = (cells, properties = {}) =>
  el(
    "tr",
    properties,
    cells.map((cell) => el("td", {}, cell)),
  );

export function table(headers, rows) {
  const cells = headers.map((each) => (each instanceof Node ? each : el("th", {}, each)));
  const parts = [el("thead", {}, el("tr", {}, cells)), el("tbody", {}, rows)];
  return el("div", { className: "scroll" }, el("table", {}, parts));
}

/** Takes pairs of value and text. Without a fitting `value`, the first is chosen. */
export function setOptions(select, options, value) {
  const now = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(now) !== JSON.stringify(options)) {
    select.replaceChildren(...options.map(([value, text]) => el("option", { value }, text)));
  }
  select.value = value;
  select.selectedIndex = Math.max(0, select.selectedIndex);
}

/** A square in this colour, before the children. */
export function keyed(tag, colour, ...children) {
  const element = el(tag, { className: "key" }, ...children);
  element.style.setProperty("--colour", colour);
  return element;
}

const present = (children) =>
  children.flat(2).filter((child) => child !== false && child !== null && child !== undefined);
