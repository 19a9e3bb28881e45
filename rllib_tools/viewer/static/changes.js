// The section "What changed".

import { get, getAll, set } from "viewer/address.js";
import {
  byId,
  disclosure,
  el,
  fill,
  link,
  paragraphs,
  revealAnswer,
  row,
  setOptions,
  table,
} from "viewer/dom.js";
import { counted, exact, interval, number } from "viewer/format.js";
import { answer } from "viewer/loading.js";
import { openEpisode } from "viewer/opening.js";
import { askAgain } from "viewer/run.js";
import { chosenTrials, isChosen, metric } from "viewer/scope.js";
import { watch } from "viewer/signals.js";
import { ask } from "viewer/source.js";

const SIDES = ["a", "b"];
const PROMPT = "Compare two evaluations to see what the agent does differently.";

export function startChanges() {
  const comparison = answer(byId("changed"), question, ({ name, ...asked }) => ask(name, asked));

  /** The trial and the iteration of each side: those compared, or else some that could be. */
  function sides() {
    const found = get("dip") ? comparison.get() : null;
    if (found?.a) return { a: found.a, b: found.b };
    if (get("a") && get("b")) return { a: named("a"), b: named("b") };
    return suggested();
  }

  function compare(changes) {
    const { a, b } = { ...sides(), ...changes };
    set({ a: a.map(String), b: b.map(String), dip: null });
  }

  for (const side of SIDES) {
    const [trial, iteration] = [byId(`${side}-trial`), byId(`${side}-iteration`)];
    trial.onchange = () => compare({ [side]: [trial.value, iterationsOf(trial.value).at(-1)] });
    iteration.onchange = () => compare({ [side]: [trial.value, iteration.value] });
  }
  byId("compare").onclick = () => {
    if (get("a")) askAgain();
    compare({});
    revealAnswer(() => byId("changed"));
  };
  const standings = answer(byId("dip"), metric, (asked) => ask("standings", asked));
  byId("dip").onclick = () => {
    const trial = withLargestFall(standings.get()?.points ?? []) ?? sides().a[0];
    if (get("dip") === trial) askAgain();
    set({ a: null, b: null, dip: trial });
    revealAnswer(() => byId("changed"));
  };
  watch(() => {
    byId("changed").hidden = evaluated().length === 0;
    if (byId("changed").hidden) return;
    for (const side of SIDES) offer(side, sides()[side]);
  });
  watch(() => {
    const result = comparison.get();
    fill(
      byId("comparison"),
      !question() && el("p", { className: "hint" }, PROMPT),
      get("dip") && evaluated().length > 1 && el("h3", {}, `In ${get("dip")}`),
      result && [paragraphs(result.headlines), result.a && details(result)],
    );
  });
}

function question() {
  if (get("dip")) return { name: "dip", trial: get("dip"), ...metric() };
  if (get("a") && get("b")) return { name: "compare", a: named("a"), b: named("b"), ...metric() };
  return null;
}

/** The shown trial whose mean falls furthest from an earlier best. */
function withLargestFall(points) {
  const sign = metric().lower ? -1 : 1;
  const shown = points.filter(({ trial, mean }) => isChosen(trial) && Number.isFinite(mean));
  const [best, largest] = [new Map(), { fall: 0, trial: null }];
  for (const { trial, mean } of shown) {
    best.set(trial, Math.max(best.get(trial) ?? -Infinity, sign * mean));
    const fall = best.get(trial) - sign * mean;
    if (fall > largest.fall) Object.assign(largest, { fall, trial });
  }
  return largest.trial;
}

function named(side) {
  const [trial, iteration] = getAll(side);
  return [trial, /^-?\d+$/.test(iteration) ? Number(iteration) : null];
}

const evaluated = () => chosenTrials().filter((trial) => trial.iterations.length > 0);

const iterationsOf = (name) => evaluated().find((trial) => trial.name === name)?.iterations ?? [];

/** A trial's first and last evaluation. If it has only one, B is of the next trial like it. */
function suggested() {
  const trials = evaluated();
  const one =
    trials.find(({ name }) => name === get("dip")) ??
    trials.find((each) => !each.is_baseline) ??
    trials[0];
  const others = one.iterations.length > 1 ? [] : trials.filter((trial) => trial !== one);
  const other = others.find((trial) => trial.condition === one.condition) ?? others[0] ?? one;
  return { a: [one.name, one.iterations[0]], b: [other.name, other.iterations.at(-1)] };
}

/** What the address names is offered too, so that the fields never show another evaluation. */
function offer(side, [name, iteration]) {
  const names = new Set([...evaluated().map((trial) => trial.name), name]);
  const iterations = new Set([...iterationsOf(name), iteration]);
  setOptions(
    byId(`${side}-trial`),
    [...names].map((each) => [each, each]),
    name,
  );
  setOptions(
    byId(`${side}-iteration`),
    [...iterations].map((each) => [String(each), `iteration ${exact(each)}`]),
    String(iteration),
  );
  byId(`${side}-trial`).hidden = names.size < 2;
}

function details({ headings, outcomes, terms, changes, learner, pairs, shows_partings, notes }) {
  const termRow = (term) =>
    row([
      term.series,
      ...[term.a, term.b, term.difference].map(number),
      interval(term.interval, term.all_equal),
    ]);
  const pairRow = (pair) =>
    row([
      opener(pair.seed === null ? "no seed" : exact(pair.seed), {
        ...pair,
        step: pair.parts_at_step,
      }),
      ...[pair.a, pair.b, pair.difference].map(number),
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
      disclosure(
        "pairs",
        `The ${counted(pairs.length, "seed")} that got worse the most`,
        table(pairHeaders, pairs.map(pairRow)),
      ),
    section("behaviour"),
    paragraphs(learner),
    section("policy"),
    paragraphs(notes, "hint"),
  ];
}

/** Opens the episode at that step, with the other side's on top. */
function opener(text, { episode, partner, step, series = null }) {
  const found = { episode, step, series: series ? [series] : [], over: partner };
  return episode ? link(text, `${series} ${text}`, () => openEpisode(found)) : text;
}
