// The address holds the whole view. Reading a name of it is reading a cell.

import { Cell } from "viewer/signals.js";

let current = new URLSearchParams(location.hash.slice(1));
let writing;
const cells = new Map();

export function getAll(name) {
  if (!cells.has(name)) cells.set(name, new Cell(current.getAll(name)));
  return [...cells.get(name).get()];
}

export const get = (name) => getAll(name)[0] ?? "";

/** A pair of numbers, or null. */
export function getRange(name) {
  const range = getAll(name).map(Number);
  return range.length === 2 && range.every(Number.isFinite) && range[0] <= range[1] ? range : null;
}

/** A list sets several values, and null or "" none. Back undoes it, unless `replace` is set. */
export function set(changes, { replace = false } = {}) {
  const next = new URLSearchParams(current);
  for (const [name, value] of Object.entries(changes)) {
    next.delete(name);
    const values = value === null || value === "" ? [] : [value].flat();
    for (const each of values) next.append(name, each);
  }
  next.sort();
  go(next, replace);
}

/** Returns a function that brings back the present view. */
export function remember() {
  const now = current;
  return () => go(now, true);
}

function go(next, replace) {
  if (String(next) === String(current)) return;
  if (!replace && writing) write("replaceState");
  adopt(next);
  // Browsers refuse many changes of the address in a row, which a held key would make.
  if (replace) writing ??= setTimeout(() => write("replaceState"), 150);
  else write("pushState");
}

function adopt(next) {
  current = next;
  for (const [name, cell] of cells) cell.set(current.getAll(name));
}

function write(method) {
  clearTimeout(writing);
  writing = undefined;
  // Not relative, since in a tracker's frame that would start from the tracker's own address.
  history[method](null, "", `${location.href.split("#")[0]}#${current}`);
}

addEventListener("popstate", () => {
  clearTimeout(writing);
  writing = undefined;
  adopt(new URLSearchParams(location.hash.slice(1)));
});
