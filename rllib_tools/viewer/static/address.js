// The address holds the whole view. Each part of the page watches the names that it draws from.

let current = new URLSearchParams(location.hash.slice(1));
let writing;
const watchers = [];

export const get = (name) => current.get(name) ?? "";
export const getAll = (name) => current.getAll(name);

/** A pair of numbers, or null. */
export function getRange(name) {
  const range = getAll(name).map(Number);
  return range.length === 2 && range.every(Number.isFinite) && range[0] <= range[1] ? range : null;
}

/** A list sets several values, and null or "" none. Back undoes it, unless `replace` is set. */
export function set(changes, { replace = false } = {}) {
  if (!replace) write("replaceState");
  const before = String(current);
  for (const [name, value] of Object.entries(changes)) {
    current.delete(name);
    const values = value === null || value === "" ? [] : [value].flat();
    for (const each of values) current.append(name, each);
  }
  if (String(current) === before) return;
  // Browsers refuse many changes of the address in a row, which a held key would make.
  if (replace) writing ??= setTimeout(() => write("replaceState"), 150);
  else write("pushState");
  notify();
}

/** Calls `draw` now, and whenever one of the names changes. Returns a way to call it anew. */
export function watch(names, draw) {
  let seen;
  const check = () => {
    const now = JSON.stringify(names.map(getAll));
    if (now !== seen) {
      seen = now;
      draw();
    }
  };
  watchers.push(check);
  check();
  return draw;
}

/** Ties a field to a name. `also` is set along with it. */
export function bind(field, name, { live = false, also = {} } = {}) {
  field.addEventListener(live ? "input" : "change", () =>
    set({ [name]: field.value, ...also }, { replace: live }),
  );
  watch([name], () => {
    field.value = get(name);
  });
}

function write(method) {
  clearTimeout(writing);
  writing = undefined;
  // Not relative, since in a tracker's frame that would start from the tracker's own address.
  history[method](null, "", `${location.href.split("#")[0]}#${current}`);
}

function notify() {
  for (const check of watchers) check();
}

addEventListener("popstate", () => {
  clearTimeout(writing);
  writing = undefined;
  current = new URLSearchParams(location.hash.slice(1));
  notify();
});
