// The section "Episodes": a table to sort, search and filter.

import { bind, get, getAll, set, watch } from "viewer/address.js";
import { byId, el, fill, link, row, setOptions, table } from "viewer/dom.js";
import { count, exact, rounded, toNumber } from "viewer/format.js";
import { loader } from "viewer/loading.js";
import { toggleOverlay } from "viewer/overlays.js";
import { ask } from "viewer/source.js";

const PAGE_SIZE = 50;

/** Returns what to call when the run has grown. */
export function startEpisodes(run) {
  let rows = [];
  let columns = [];
  let listed = [];

  function arrange() {
    const iterations = [...new Set(rows.map((each) => each.iteration))].sort((a, b) => a - b);
    const choices = [...new Set([...iterations.map(String), ...getAll("iteration")])];
    const options = choices.map((each) => [each, `iteration ${each}`]);
    setOptions(byId("iteration"), [["", "all iterations"], ...options], get("iteration"));
    const [iteration, ending] = [get("iteration"), get("ending")];
    const words = get("search").toLowerCase().split(/\s+/).filter(Boolean);
    const isFound = (each) => {
      const text = [each.key, ...columns.map((column) => column.text(each))]
        .join(" ")
        .toLowerCase();
      return words.every((word) => text.includes(word));
    };
    listed = rows.filter(
      (each) =>
        ["", String(each.iteration)].includes(iteration) &&
        ["", each.ending].includes(ending) &&
        (words.length === 0 || isFound(each)),
    );
    const by = columns.find((column) => column.name === get("sort"));
    const sign = get("descending") ? -1 : 1;
    if (by) listed.sort((a, b) => sign * compare(by.order(a), by.order(b)));
    draw();
  }

  function draw() {
    const last = Math.max(0, Math.ceil(listed.length / PAGE_SIZE) - 1);
    const page = Math.min(Math.max(0, Math.floor(Number(get("page"))) || 0), last);
    const shown = listed.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE);
    fill(
      byId("rows"),
      table(
        ["", ...columns.map(header)],
        shown.map((e) => line(e, columns)),
      ),
    );
    const turn = (text, to) =>
      el(
        "button",
        { "data-id": text, disabled: to < 0 || to > last, onclick: () => set({ page: to }) },
        text,
      );
    const span = `${count(page * PAGE_SIZE + 1)} to ${count(page * PAGE_SIZE + shown.length)} of `;
    const noun = listed.length === 1 ? "episode" : "episodes";
    fill(
      byId("pages"),
      el("span", {}, `${last > 0 ? span : ""}${count(listed.length)} ${noun}`),
      last > 0 && [turn("Previous", page - 1), turn("Next", page + 1)],
      shown.some((each) => each.left_out) &&
        el("span", { className: "hint" }, "The steps of those in italics are not in this file."),
    );
  }

  const reload = loader(
    byId("episodes"),
    () => {
      const trials = run.overview.trials.map(({ name }) => [name, name]);
      setOptions(byId("trial"), [["", "all trials"], ...trials], get("trial"));
      return ask("rows", {
        incidents: Boolean(get("kind")),
        trial: get("trial"),
        where: get("where"),
      });
    },
    (loaded) => {
      rows = loaded ?? [];
      columns = columnsOf(rows, run.overview.columns);
      arrange();
    },
  );
  const also = { page: null };
  for (const name of ["kind", "trial", "iteration", "ending", "where"])
    bind(byId(name), name, { also });
  bind(byId("search"), "search", { live: true, also });
  watch(["kind", "trial", "where"], reload);
  watch(["iteration", "ending", "search", "sort", "descending"], arrange);
  watch(["page", "episode", "over"], draw);
  return reload;
}

/** `fields` are those of the record that have a column. One without any value is left out. */
function columnsOf(rows, fields) {
  const text = (name, read) => ({ name, text: (each) => exact(read(each)), order: read });
  const number = (name, read, format = exact) => ({
    name,
    text: (each) => format(read(each)),
    // As for --worst, NaN is the lowest.
    order: (each) => (read(each) === "nan" ? -Infinity : toNumber(read(each))),
  });
  const has = (field) => rows.some((each) => each[field] !== null);
  const ofField = ({ name, kind }) => {
    const read = (each) => each[name];
    if (kind === "str") return text(name, read);
    return number(name, read, kind === "float" ? rounded : exact);
  };
  const agents = new Set(rows.flatMap((each) => each.agents.map((agent) => agent.name)));
  return [
    text("trial", (each) => each.trial),
    ...fields.filter(({ name }) => has(name)).map(ofField),
    has("first_step") && number("first step", (each) => each.first_step),
    ...[...agents].flatMap((name) => {
      const own = (each) => each.agents.find((agent) => agent.name === name);
      return [
        number(`return/${name}`, (each) => own(each)?.episode_return, rounded),
        text(`ending/${name}`, (each) => own(each)?.ending),
      ];
    }),
  ].filter(Boolean);
}

const compare = (a, b) => ((a ?? -Infinity) > (b ?? -Infinity) ? 1 : a === b ? 0 : -1);

function header({ name }) {
  const isSorted = get("sort") === name;
  const direction = get("descending") ? "descending" : "ascending";
  const descending = isSorted && !get("descending") ? "1" : null;
  const button = link(name, `sort ${name}`, () => set({ sort: name, descending, page: null }));
  return el("th", { "aria-sort": isSorted ? direction : "none" }, button);
}

function line(episode, columns) {
  const { key, first_step } = episode;
  const open = () => {
    set({ episode: key, ...(first_step === null ? {} : { step: first_step }) });
    byId("title").scrollIntoView({ block: "nearest" });
  };
  const isOnTop = getAll("over").includes(key);
  const buttons = [
    link("open", `open ${key}`, open),
    " · ",
    link(isOnTop ? "take off" : "on top", `top ${key}`, () => toggleOverlay(key)),
  ];
  return row([buttons, ...columns.map((column) => column.text(episode))], {
    className: episode.left_out ? "left-out" : "",
    "aria-current": key === get("episode"),
    onclick: (event) => event.target.closest("button") || open(),
  });
}
