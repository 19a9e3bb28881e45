// The tables under the chart: trials, their settings, or checkpoints. They are also its legend.

import { byId, disclosure, el, fill, link, paragraphs, row, table } from "viewer/dom.js";
import { ABSENT, exact, figuresOf, number } from "viewer/format.js";
import { showOnly } from "viewer/opening.js";
import { overview } from "viewer/run.js";
import { chosenNames, chosenTrials, isChosen, metric } from "viewer/scope.js";
import { watch } from "viewer/signals.js";
import { swatch } from "viewer/styles.js";

/** `highlighted` gets the trial under the pointer, and `choose` a point that is clicked. */
export function startTrials(standings, highlighted, choose) {
  byId("trials").onpointerleave = () => highlighted.set(null);
  watch(() => {
    const { kind, trials, interval_note } = overview.get();
    const { name = metric().statistic, points = [], groups = null } = standings.get() ?? {};
    const shown = { name, ...figuresOf(standings.get()?.is_percentage) };
    const latest = new Map(points.map((point) => [point.trial, point]));
    const tables = {
      runs: () => trialsTable(trials, shown, latest, highlighted),
      checkpoints: () => checkpointsTable(trials, shown, latest, choose),
    };
    const meanings = paragraphs([interval_note, ...(groups ? [groups.interval_note] : [])], "hint");
    fill(byId("groups"), groups && [groupsTable(groups, shown), paragraphs(groups.notes, "hint")]);
    fill(
      byId("trials"),
      trials.length > 0 &&
        tables[kind] && [
          tables[kind](),
          disclosure("intervals", "What the intervals mean", meanings),
        ],
    );
  });
}

/** Shows only these trials, or all again if that is so already. */
function only(text, id, names) {
  const isSo = String(chosenNames().toSorted()) === String(names.toSorted());
  const title = `${text}\nShow ${isSo ? "all again" : "only this"}`;
  // So that a long name does not wrap in the middle of a number.
  const parts = text.split(/(?<=[,_])/).map((part) => [part, el("wbr")]);
  return link(parts, id, () => showOnly(isSo ? [] : names), { title, className: "link name" });
}

const unlessChosen = (names) => (names.some(isChosen) ? "" : "left-out");

// The results come before the parameters, of which there may be many.
function trialsTable(trials, { name, number: mean, bounds }, latest, highlighted) {
  const params = [...new Set(trials.flatMap((trial) => Object.keys(trial.params)))];
  const hasIncidents = trials.some((trial) => trial.incidents > 0);
  const hasTraining = trials.some((trial) => trial.training);

  function trialRow(trial) {
    const point = latest.get(trial.name);
    const cells = [
      [trials.length > 1 && checkbox(trial.name), swatch(trial.name)],
      only(trial.name, `only ${trial.name}`, [trial.name]),
      exact(point?.iteration ?? trial.training?.iteration),
      mean(point?.mean),
      bounds(point?.interval, point?.all_equal),
      ...(hasTraining ? [number(trial.training?.mean)] : []),
      ...(hasIncidents ? [trial.incidents] : []),
      ...params.map((param) => trial.params[param]),
    ];
    const onpointerenter = () => highlighted.set(trial.name);
    return row(cells, { className: unlessChosen([trial.name]), onpointerenter });
  }

  const results = ["iteration", name, "95% interval"];
  if (hasTraining) results.push("training's return");
  if (hasIncidents) results.push("kept incidents");
  return table(["", "trial", ...results, ...params], trials.map(trialRow));
}

function checkbox(name) {
  const checked = isChosen(name);
  const others = chosenTrials()
    .map((trial) => trial.name)
    .filter((each) => each !== name);
  return el("input", {
    type: "checkbox",
    checked,
    "aria-label": `Show ${name}`,
    "data-id": `show ${name}`,
    disabled: checked && others.length === 0,
    onchange: () => showOnly(checked ? others : [...others, name]),
  });
}

function groupsTable({ rows }, { name, number: mean, bounds }) {
  const hasIqm = rows.some((group) => group.iqm_interval);
  const groupRow = (group) =>
    row(
      [
        exact(group.rank),
        only(group.group, `setting ${group.group}`, group.trials),
        span(group.iterations),
        mean(group.mean),
        bounds(group.interval, group.all_equal),
        group.trials.length,
        ...(hasIqm ? [mean(group.iqm), bounds(group.iqm_interval)] : []),
      ],
      { className: unlessChosen(group.trials) },
    );
  const headers = ["rank", "setting", "iteration", name, "95% interval", "runs"];
  return table([...headers, ...(hasIqm ? ["IQM", "its interval"] : [])], rows.map(groupRow));
}

function span(iterations) {
  const known = iterations.filter((each) => each !== null);
  if (known.length === 0) return ABSENT;
  return [...new Set([Math.min(...known), Math.max(...known)])].join("-");
}

/** A row for each checkpoint, and a column for each condition of `evaluate --vary`. */
function checkpointsTable(trials, { name, number: mean, bounds }, latest, choose) {
  const namesOf = (own) => own.map((trial) => trial.name);
  const conditions = Map.groupBy(trials, (trial) => trial.condition);

  function cell(trial) {
    const point = latest.get(trial?.name);
    if (!point) return ABSENT;
    return el(
      "span",
      { className: unlessChosen([trial.name]) },
      link(mean(point.mean), `score ${trial.name}`, (event) => choose(point, event)),
      el("span", { className: "hint bounds" }, ` ${bounds(point.interval, point.all_equal)}`),
    );
  }

  const checkpointRow = ([checkpoint, own]) =>
    row([
      swatch(own[0].name),
      only(checkpoint, `checkpoint ${checkpoint}`, namesOf(own)),
      exact(own[0].iterations.at(-1)),
      ...[...conditions.keys()].map((each) => cell(own.find((t) => t.condition === each))),
    ]);
  const header = ([condition, own]) =>
    el("th", {}, condition ? only(condition, `condition ${condition}`, namesOf(own)) : name);
  const rows = [...Map.groupBy(trials, (trial) => trial.checkpoint)].map(checkpointRow);
  return [
    el("p", { className: "hint" }, `The mean of ${name}, with its 95% interval:`),
    table(["", "checkpoint", "iteration", ...[...conditions].map(header)], rows),
  ];
}
