// The section "What changed".

import { get, getAll, set, watch } from "viewer/address.js";
import { byId, el, fill, link, paragraphs, row, setOptions, table } from "viewer/dom.js";
import { exact, interval, rounded } from "viewer/format.js";
import { loader } from "viewer/loading.js";
import { ask } from "viewer/source.js";

/** Returns what to call when the run has grown. */
export function startChanges(run) {
  const chosen = (side) => [byId(`${side}-trial`).value, byId(`${side}-iteration`).value];

  function offer(side, [name, iteration] = chosen(side)) {
    const trials = run.overview.trials.filter((trial) => trial.iterations.length > 0);
    byId("changed").style.display = trials.length > 0 ? "" : "none";
    setOptions(
      byId(`${side}-trial`),
      trials.map((trial) => [trial.name, trial.name]),
      name,
    );
    const trial = trials.find((each) => each.name === byId(`${side}-trial`).value);
    const own = (trial?.iterations ?? []).map(String);
    const at = own.includes(String(iteration)) ? iteration : own.at(side === "a" ? 0 : -1);
    setOptions(
      byId(`${side}-iteration`),
      own.map((each) => [each, `iteration ${each}`]),
      at,
    );
  }

  async function load() {
    if (get("dip")) return ask("dip", { trial: get("dip") });
    const [a, b] = ["a", "b"].map(getAll).map(([name, at]) => [name, Number(at)]);
    return get("a") && get("b") ? ask("compare", { a, b }) : null;
  }

  function draw(result) {
    for (const side of ["a", "b"])
      offer(side, result?.[side] ?? (get(side) ? getAll(side) : undefined));
    fill(
      byId("comparison"),
      result && [paragraphs(result.headlines), result.a && details(result)].flat(),
    );
  }

  for (const side of ["a", "b"]) byId(`${side}-trial`).onchange = () => offer(side);
  byId("compare").onclick = () => set({ a: chosen("a"), b: chosen("b"), dip: null });
  byId("dip").onclick = () => set({ a: null, b: null, dip: chosen("a")[0] });
  watch(["a", "b", "dip"], loader(byId("changed"), load, draw));
  return () => {
    for (const side of ["a", "b"]) offer(side);
  };
}

function details({ headings, outcomes, terms, changes, learner, pairs, shows_partings, notes }) {
  const termRow = (term) =>
    row([
      term.series,
      ...[term.a, term.b, term.difference].map(rounded),
      interval(term.interval, term.all_equal),
    ]);
  const pairRow = (pair) =>
    row([
      opener(exact(pair.seed), { ...pair, step: pair.parts_at_step }),
      ...[pair.a, pair.b, pair.difference].map(rounded),
      ...(shows_partings ? [exact(pair.parts_at_step)] : []),
    ]);
  const pairHeaders = ["seed", "A", "B", "B - A", ...(shows_partings ? ["part at step"] : [])];
  const item = (change) => el("li", {}, change.text, ": ", opener(change.example, change));

  function section(name, lines = []) {
    const own = changes.filter((change) => change.section === name);
    if (own.length + lines.length === 0) return [];
    return [el("h3", {}, headings[name]), ...paragraphs(lines), el("ol", {}, own.map(item))];
  }

  return [
    section("outcome", outcomes),
    terms.length > 0 &&
      table(["term of the reward", "A", "B", "B - A", "95% interval"], terms.map(termRow)),
    pairs.length > 0 &&
      el(
        "details",
        {},
        el("summary", {}, `The ${pairs.length} seeds that got worse the most`),
        table(pairHeaders, pairs.map(pairRow)),
      ),
    section("behaviour"),
    paragraphs(learner),
    section("policy"),
    paragraphs(notes, "hint"),
  ].flat();
}

/** Opens the episode at that step, with the other side's on top. */
function opener(text, { episode, partner, step, series = null }) {
  const view = { episode, over: partner, step, first: series, keys: null, zoom: null };
  const open = () => {
    set(view);
    byId("episode").scrollIntoView({ block: "nearest" });
    byId("scroller").scrollTo({ top: 0 });
  };
  return episode ? link(text, `${series} ${text}`, open) : text;
}
