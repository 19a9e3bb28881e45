// The section "Episodes": a table to sort, search and filter.

import { get, getAll, set } from "viewer/address.js";
import { columnsOf } from "viewer/columns.js";
import { byId, el, fill, link, paragraphs, row, table } from "viewer/dom.js";
import { bindSelect, bindText } from "viewer/fields.js";
import { count, counted, exact, listing } from "viewer/format.js";
import { answer } from "viewer/loading.js";
import { openEpisode, openingOf, toggleOverlay } from "viewer/opening.js";
import { overview } from "viewer/run.js";
import { chosenNames, isChosen, metric } from "viewer/scope.js";
import { watch } from "viewer/signals.js";
import { ask, isServed } from "viewer/source.js";

const PAGE_SIZE = 50;
const FILTERS = ["of", "iteration", "ending", "search", "where", "page"];

export function startEpisodes() {
  const found = answer(byId("episodes"), question, async (asked) => ({
    ...(await ask("rows", asked)),
    statistic: asked.statistic,
  }));
  const also = { page: null };
  bindSelect("kind", { value: () => (listsIncidents() ? "incidents" : ""), also });
  bindSelect("iteration", { options: iterationOptions, also });
  bindSelect("ending", { also });
  bindText("where", { also });
  bindText("search", { live: true, also });
  byId("rows").onkeydown = moveBetweenRows;
  watch(() => {
    byId("kind").hidden = overview.get().num_incidents === 0 && !get("kind");
    if (found.get()) draw(found.get());
    else for (const id of ["rows", "pages"]) fill(byId(id));
  });
}

function listsIncidents() {
  const { num_episodes, num_incidents } = overview.get();
  return Boolean(get("kind")) || (num_episodes === 0 && num_incidents > 0);
}

const wantedPage = () => Math.max(0, Math.floor(Number(get("page"))) || 0);
const sortedBy = () => get("sort") || (overview.get().kind === "branches" ? "branch" : "");

function question() {
  const filters = {
    incidents: listsIncidents(),
    trials: get("of") ? [get("of")] : chosenNames(),
    iterations: getAll("iteration").map((each) => (each === "null" ? null : Number(each))),
    endings: getAll("ending"),
    where: get("where").trim(),
  };
  // The page sorts and searches by itself, and a condition is too slow to judge for each page.
  const needsAll = filters.where || get("search") || sortedBy();
  const limit = needsAll ? null : (wantedPage() + 1) * PAGE_SIZE;
  return { filters, statistic: metric().statistic, limit };
}

function iterationOptions() {
  const { trials, incidents } = overview.get();
  const isListed = (name) => (get("of") ? name === get("of") : isChosen(name));
  const own = listsIncidents()
    ? incidents.filter((mark) => isListed(mark.trial)).map((mark) => mark.iteration)
    : trials.filter((trial) => isListed(trial.name)).flatMap((trial) => trial.iterations);
  const choices = new Set([...own.sort((a, b) => a - b).map(String), ...getAll("iteration")]);
  const text = (each) => (each === "null" ? "no iteration" : `iteration ${each}`);
  return [["", "all iterations"], ...[...choices].map((each) => [each, text(each)])];
}

function draw({ rows, total, series, statistic, notes = [] }) {
  const columns = columnsOf(rows, statistic);
  const listed = arranged(rows, columns);
  const numListed = get("search") ? listed.length : total;
  const last = Math.max(0, Math.ceil(numListed / PAGE_SIZE) - 1);
  const page = Math.min(wantedPage(), last);
  const shown = listed.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
  // One row takes part in the order of tabs, and the arrow keys lead to the others.
  const tabbed = shown.find((each) => each.key === get("episode")) ?? shown[0];
  const lines = shown.map((each) => line(each, columns, series, each === tabbed));
  fill(byId("rows"), shown.length > 0 && table(["", ...columns.map(header)], lines));

  const turn = (text, to) => {
    const onclick = () => set({ page: to });
    return el("button", { "data-id": text, disabled: to < 0 || to > last, onclick }, text);
  };
  const span = `${count(page * PAGE_SIZE + 1)} to ${count(page * PAGE_SIZE + shown.length)} of `;
  const noun = listsIncidents() ? "incident" : "episode";
  fill(
    byId("pages"),
    el("span", { id: "listed" }, last > 0 && span, counted(numListed, noun)),
    narrowing(),
    last > 0 && [turn("Previous", page - 1), turn("Next", page + 1)],
    shown.some((each) => each.left_out) &&
      el("span", { className: "hint" }, "The steps of those in italics are not in this file."),
    numListed === 0 && get("search") && searchHint(),
    paragraphs(notes, "notes"),
  );
}

function arranged(rows, columns) {
  const words = get("search").toLowerCase().split(/\s+/).filter(Boolean);
  const isFound = (each) => {
    const text = columns.map((column) => column.text(each).toLowerCase()).join(" ");
    return words.every((word) => text.includes(word));
  };
  const listed = words.length > 0 ? rows.filter(isFound) : rows;
  const by = columns.find((column) => column.name === sortedBy());
  const sign = get("descending") ? -1 : 1;
  return by ? listed.toSorted((a, b) => sign * compare(by.order(a), by.order(b))) : listed;
}

function compare(one, other) {
  const [a, b] = [one, other].map((each) => each ?? -Infinity);
  return a > b ? 1 : a === b ? 0 : -1;
}

/** Says what narrows the table, if anything does. */
function narrowing() {
  const { trials, iterations, endings, where } = question().filters;
  const reasons = [
    trials.length > 0 && listing(trials),
    iterations.length > 0 && `iteration ${iterations.map(exact)}`,
    endings.length > 0 && `ending ${endings}`,
    where && `where ${where}`,
    get("search") && `with “${get("search")}”`,
  ].filter(Boolean);
  if (reasons.length === 0) return null;
  const { num_episodes, num_incidents } = overview.get();
  const all = count(listsIncidents() ? num_incidents : num_episodes);
  const clear = () => set(Object.fromEntries(FILTERS.map((name) => [name, null])));
  const isOwn = FILTERS.some((name) => name !== "page" && get(name));
  return el(
    "span",
    { id: "narrowing" },
    `out of ${all}: only ${reasons.join("; ")}. `,
    isOwn && link("Clear the filters", "clear", clear),
  );
}

function searchHint() {
  const where = `"${get("search").replace(/["\\]/g, "\\$&")}" in info/*`;
  const look = () => set({ where, search: null, page: null });
  return el(
    "span",
    { className: "hint" },
    "The search looks only at what the table shows. For the text of an info, use the condition ",
    isServed ? link(where, "search infos", look) : where,
  );
}

function header({ name }) {
  const isSorted = sortedBy() === name;
  const direction = get("descending") ? "descending" : "ascending";
  const descending = isSorted && !get("descending") ? "1" : null;
  const button = link(name, `sort ${name}`, () => set({ sort: name, descending, page: null }));
  return el("th", { "aria-sort": isSorted ? direction : "none" }, button);
}

function line(episode, columns, series, isTabbed) {
  const { key, trial, first_step } = episode;

  function open() {
    const { kind, trials } = overview.get();
    const branch = kind === "branches" && trials.find(({ name }) => name === trial);
    const own = branch ? openingOf(branch) : {};
    openEpisode({ ...own, episode: key, series, step: first_step ?? own.step });
  }

  const tabIndex = isTabbed ? 0 : -1;
  const isOpen = key === get("episode");
  const overlay = getAll("over").includes(key) ? "take off" : "on top";
  const buttons = [
    link("open", `open ${key}`, open, { tabIndex }),
    " · ",
    link(overlay, `top ${key}`, () => toggleOverlay(key), { tabIndex, disabled: isOpen }),
  ];
  const cell = (column) =>
    el("span", { title: column.title?.(episode) ?? "" }, column.text(episode));
  return row([buttons, ...columns.map(cell)], {
    className: episode.left_out ? "left-out" : "",
    "aria-current": isOpen,
    onclick: (event) => event.target.closest("button") || open(),
  });
}

function moveBetweenRows(event) {
  const own = event.target.closest("tbody tr");
  const next = { ArrowUp: own?.previousSibling, ArrowDown: own?.nextSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  const buttons = next.querySelectorAll("button:enabled");
  for (const button of own.querySelectorAll("button")) button.tabIndex = -1;
  for (const button of buttons) button.tabIndex = 0;
  buttons[0].focus();
}
