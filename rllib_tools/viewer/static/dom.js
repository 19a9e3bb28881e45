// Builds elements. Text only ever goes in as text nodes.

export const byId = (id) => document.getElementById(id);

/** Properties with a dash become attributes. A child that is false, null or "" is left out. */
export function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...present(children));
  return element;
}

/** Replaces the children. The focus, a table's scroll position and open details stay. */
export function fill(parent, ...children) {
  const all = (selector) => [...parent.querySelectorAll(selector)];
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.id;
  const scrolled = all(".scroll").map((each) => [each.scrollLeft, each.scrollTop]);
  const opened = new Map(all("summary").map((each) => [each.dataset.id, each.parentNode.open]));
  parent.replaceChildren(...present(children));
  for (const summary of all("summary")) {
    summary.parentNode.open = opened.get(summary.dataset.id) ?? summary.parentNode.open;
  }
  for (const [i, each] of all(".scroll").entries()) each.scrollTo(...(scrolled[i] ?? [0, 0]));
  const again = all("[data-id]").find((each) => each.dataset.id === focused);
  again?.focus({ preventScroll: true });
}

/** What shows when its summary is clicked. `id` tells it from others when it is drawn again. */
export const disclosure = (id, summary, children, open = false) =>
  el("details", { open }, el("summary", { "data-id": id }, summary), children);

/** Scrolls to an element, unless its top is in the upper part of the window. */
export function reveal(element) {
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) element.scrollIntoView();
}

/** Brings an element's answer into sight, once the page has loaded it and all above it. */
export async function revealAnswer(find) {
  const frame = () => new Promise(requestAnimationFrame);
  do await frame().then(frame);
  while (document.querySelector("[aria-busy=true]"));
  const element = find();
  if (!element) return;
  const { top, height } = element.getBoundingClientRect();
  if (top < 0 || top + Math.min(height, innerHeight / 2) > innerHeight) element.scrollIntoView();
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
  children.flat(Infinity).filter((child) => ![false, null, undefined, ""].includes(child));
