// What all parts of the page go by: the chosen trials, and the metric.

import { get, getAll, set } from "viewer/address.js";
import { overview } from "viewer/run.js";

/** The names of the chosen trials. With none, all are shown. */
export const chosenNames = () => getAll("trial");

export function isChosen(name) {
  const names = chosenNames();
  return names.length === 0 || names.includes(name);
}

export const chosenTrials = () => overview.get().trials.filter(({ name }) => isChosen(name));

/** Shows only these trials, or with none all. What is of other trials is dropped. */
export function chooseTrials(wanted, also = {}) {
  const all = overview.get().trials.map(({ name }) => name);
  const names = all.every((name) => wanted.includes(name)) ? [] : wanted;
  const isLeft = (name) => get(name) && names.length > 0 && !names.includes(get(name));
  set({
    trial: names,
    page: null,
    ...(isLeft("of") && { of: null, iteration: null }),
    ...(isLeft("at") && { at: null }),
    ...(isLeft("dip") && { dip: names[0] }),
    ...((isLeft("a") || isLeft("b")) && { a: null, b: null }),
    ...also,
  });
}

export function metric() {
  const own = overview.get().metric;
  const statistic = get("statistic").trim() || own.statistic;
  const isLowerByDefault = statistic === own.statistic && own.lower;
  return { statistic, lower: get("better") ? get("better") === "lower" : isLowerByDefault };
}

/** What one of the trials is called, and several. */
export function trialNouns() {
  const nouns = {
    runs: ["trial", "trials"],
    checkpoints: ["score", "scores"],
    branches: ["branch", "branches"],
  };
  return nouns[overview.get().kind];
}
