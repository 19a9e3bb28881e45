// The section "Runs": a metric's chart with the figures of training, and what a click on it does.

import { get, getAll, set } from "viewer/address.js";
import { chartAxis } from "viewer/axis.js";
import { widthOf } from "viewer/canvas.js";
import { byId, el, fill, paragraphs } from "viewer/dom.js";
import { bindSelect, bindText } from "viewer/fields.js";
import { count, evaluationName, figuresOf, rounded } from "viewer/format.js";
import { answer } from "viewer/loading.js";
import { episodeAddress, openingOf } from "viewer/opening.js";
import { onKeys, onPointer } from "viewer/pointer.js";
import { overview } from "viewer/run.js";
import { drawCharts } from "viewer/runs_chart.js";
import { chosenTrials, isChosen, metric } from "viewer/scope.js";
import { Cell, watch } from "viewer/signals.js";
import { ask } from "viewer/source.js";
import { startTraining } from "viewer/training.js";
import { startTrials } from "viewer/trials.js";

const REACH = 30;
const TITLES = { runs: "Runs", checkpoints: "Checkpoints", branches: "Branches" };

export function startRuns() {
  const canvas = byId("curves");
  const standings = answer(byId("runs"), metric, (asked) => ask("standings", asked));
  const figures = startTraining();
  const width = widthOf(canvas);
  // The id of the point under the pointer, and the trial whose row is.
  const [pointed, highlighted] = [new Cell(null), new Cell(null)];
  const numUnplaced = new Cell(0);
  let drawn = { placed: [] };

  const target = () => drawn.placed.find((each) => each.id === pointed.get());
  const point = (each) => pointed.set(each?.id ?? null);
  const evaluations = () => drawn.placed.filter((each) => !each.figure);

  function draw() {
    width();
    const axis = chartAxis();
    let unplaced = 0;
    const place = (all) => {
      const own = all.filter((each) => isChosen(each.trial));
      const found = own.map((each) => ({ ...each, id: idOf(each), x: axis.xOf(each) }));
      unplaced += found.filter((each) => each.x === null).length;
      return found.filter((each) => each.x !== null);
    };
    const { points = [], is_percentage: isPercentage } = standings.get() ?? {};
    const levels = points.filter((each) => isLevel(each.trial) && isChosen(each.trial));
    const curves = place(points.filter((each) => !isLevel(each.trial)));
    const charts = [
      { canvas, points: curves, marks: place(incidentMarks()), levels, isPercentage },
      ...figures().map((each) => ({ ...each, points: place(each.points), marks: [], levels: [] })),
    ];
    const [pointedTrial] = JSON.parse(pointed.get()) ?? [];
    drawn = drawCharts(charts, axis, {
      front: pointedTrial ?? highlighted.get() ?? (get("at") || null),
      isRinged: ringed(pointed.get()),
    });
    numUnplaced.set(unplaced);
    drawTip(target(), isPercentage);
  }

  function nearest(x, y) {
    const distance = (each) => Math.hypot(each.left - x, each.top - y);
    return closest(
      drawn.placed.filter((each) => distance(each) < REACH),
      distance,
    );
  }

  function along(by) {
    const { trial } = target() ?? evaluations()[0] ?? {};
    const isOfRuns = overview.get().kind === "runs";
    const own = evaluations().filter((each) => !isOfRuns || each.trial === trial);
    own.sort((a, b) => a.x - b.x);
    const position = own.indexOf(target());
    point(own[position + by] ?? own[Math.max(position, 0)]);
  }

  function across(by) {
    const [from, trials] = [target(), [...new Set(evaluations().map((each) => each.trial))]];
    const trial = trials.at((trials.indexOf(from?.trial) + by) % trials.length);
    const own = evaluations().filter((each) => each.trial === trial);
    point(closest(own, (each) => Math.abs(each.x - (from?.x ?? 0))));
  }

  const choose = (each, event) => chooseEvaluation(each, standings.get()?.series, event.shiftKey);
  onPointer(byId("chart"), {
    hover: (x, y) => point(nearest(x, y)),
    leave: () => point(null),
    click: (x, y, event) => choose(nearest(x, y), event),
    zoom: (from, to) => set({ span: [Math.floor(drawn.xAt(from)), Math.ceil(drawn.xAt(to))] }),
    unzoom: () => set({ span: null }),
  });
  onKeys(canvas, {
    ArrowLeft: () => along(-1),
    ArrowRight: () => along(1),
    ArrowUp: () => across(-1),
    ArrowDown: () => across(1),
    Enter: (event) => choose(target(), event),
    0: () => set({ span: null }),
  });
  canvas.addEventListener("blur", () => point(null));
  startFields();
  startTrials(standings, highlighted, choose);
  watch(draw);
  watch(() => {
    const notes = [...overview.get().notes, ...(standings.get()?.notes ?? [])];
    const [amount, { of }] = [numUnplaced.get(), chartAxis()];
    if (amount) notes.push(`${count(amount)} points are not drawn, since they have no ${of}.`);
    fill(byId("notes"), paragraphs(notes));
  });
}

function startFields() {
  byId("statistic").addEventListener("focus", suggestStatistics);
  bindText("statistic", { also: { better: null } });
  bindSelect("better", { value: () => (metric().lower ? "lower" : "higher") });
  bindSelect("x", { also: { span: null } });
  watch(() => {
    fill(byId("runs-title"), TITLES[overview.get().kind]);
    fill(byId("answer"), paragraphs(overview.get().answer));
    byId("statistic").placeholder = overview.get().metric.statistic;
  });
}

/** A baseline beside runs has had no training, so it is a level line. */
function isLevel(name) {
  const { kind, trials } = overview.get();
  return kind === "runs" && trials.some((trial) => trial.name === name && trial.is_baseline);
}

const idOf = ({ trial, iteration, figure, reasons }) =>
  JSON.stringify([trial, iteration, figure, Boolean(reasons)]);

const closest = (all, distance) =>
  all.reduce((best, each) => (best && distance(best) <= distance(each) ? best : each), null);

/** The incidents of each iteration, or the branches that crashed. */
function incidentMarks() {
  if (overview.get().kind !== "branches") return overview.get().incidents;
  return chosenTrials()
    .filter(({ crash }) => crash)
    .map(({ name, crash, iterations: [iteration], opening }) => {
      return { trial: name, iteration, env_steps: null, reasons: { [crash]: 1 }, episode: opening };
    });
}

/** Says whether a point is pointed at, listed in the table, or what a finding is about. */
function ringed(pointed) {
  const [listed, found] = [[get("of"), get("iteration")], getAll("at")];
  const [areIncidentsListed, open] = [Boolean(get("kind")), get("episode")];
  const isOfBranches = overview.get().kind === "branches";
  return (each) => {
    const isAt = ([trial, at]) => each.trial === trial && String(each.iteration) === at;
    if (each.id === pointed) return true;
    if (isOfBranches) return each.episode === open;
    if (each.figure) return isAt(found);
    return isAt(listed) && Boolean(each.reasons) === areIncidentsListed;
  };
}

/** Lists an evaluation, and opens its worst episode. With `asB` it meets the listed one. */
function chooseEvaluation(target, series, asB) {
  if (!target || target.figure) return;
  const { kind, trials } = overview.get();
  const [trial, iteration] = [target.trial, String(target.iteration)];
  if (kind === "branches") {
    set(episodeAddress({ ...openingOf(trials.find(({ name }) => name === trial)), series }));
  } else if (asB && !target.reasons && get("of") && get("iteration") && !get("kind")) {
    set({ a: [get("of"), get("iteration")], b: [trial, iteration], dip: null });
  } else {
    const opened = episodeAddress({
      episode: target.episode,
      series: target.reasons ? [] : series,
    });
    const listed = { of: trial, iteration, kind: target.reasons ? "incidents" : null, page: null };
    set({ ...listed, at: null, ...opened });
  }
}

function drawTip(target, isPercentage) {
  const tip = byId("tip");
  fill(tip, target && paragraphs(describe(target, isPercentage)));
  if (!target) return;
  const isLeft = target.left < byId("chart").clientWidth / 2;
  const [left, right] = isLeft ? ["", "0"] : ["0", ""];
  Object.assign(tip.style, { left, right, top: `${target.chartTop}px` });
}

function describe(target, isPercentage) {
  const when = target.reasons ? "which began at " : "";
  const steps = target.env_steps === null ? "" : `, ${when}${count(target.env_steps)} env steps`;
  const title = overview.get().kind === "branches" ? target.trial : evaluationName(target) + steps;
  if (target.figure) return [title, `${target.figure}: ${rounded(target.mean)}`];
  if (target.reasons) {
    const kinds = Object.entries(target.reasons).map(([reason, number]) => `${number} ${reason}`);
    return [title, `Incidents kept: ${kinds.join(", ")}`];
  }
  if (target.num_episodes === 1) return [title, `${rounded(target.mean)}, in one episode`];
  const share = target.num_values < target.num_episodes ? ` of ${target.num_episodes}` : "";
  const { value, bounds } = figuresOf(isPercentage);
  const areEqual = target.all_equal && !target.interval;
  const spread = areEqual ? "all equal" : `95% interval ${bounds(target.interval)}`;
  return [
    title,
    `mean ${value(target.mean)}, ${spread}`,
    `over ${target.num_values}${share} episodes`,
    ...(target.num_not_finite ? [`${target.num_not_finite} of them not finite`] : []),
  ];
}

async function suggestStatistics() {
  // A failure shows when a statistic is asked for.
  const texts = await ask("statistics").catch(() => []);
  fill(
    byId("statistics"),
    texts.map((value) => el("option", { value })),
  );
}
