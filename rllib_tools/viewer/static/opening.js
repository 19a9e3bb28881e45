// Opens an episode, and lays others on top of it.

import { get, getAll, set } from "viewer/address.js";
import { byId, reveal } from "viewer/dom.js";
import { matches, splitPatterns } from "viewer/patterns.js";
import { overview } from "viewer/run.js";
import { chooseTrials } from "viewer/scope.js";
import { Cell } from "viewer/signals.js";

/** The trial of the episode that is open. */
export const openTrial = new Cell(null);

/** The address of an episode, at the step and the series that it was found by. */
export function episodeAddress({ episode, step = null, series = [], over = null }) {
  const keys = splitPatterns(get("keys"));
  const isShown = (name) => keys.some((pattern) => matches(pattern, name, true));
  const hidesSeries = series.length > 0 && !series.some(isShown);
  return { episode, step, over, first: series, zoom: null, ...(hidesSeries && { keys: null }) };
}

export function openEpisode(found) {
  set(episodeAddress(found));
  reveal(byId("episode"));
}

/** Where a trial opens. A branch does so where it takes over, with the recorded episode on top. */
export function openingOf(trial) {
  const recorded = overview.get().trials.find((each) => each.is_recorded);
  if (trial.branched_at === null || trial === recorded) return { episode: trial.opening };
  return { episode: trial.opening, step: trial.branched_at, over: recorded?.opening ?? null };
}

/** Shows only these trials, and one of their episodes. */
export function showOnly(names) {
  const first = overview.get().trials.find(({ name }) => names.includes(name));
  const stays = !first || names.includes(openTrial.get());
  chooseTrials(names, stays ? {} : episodeAddress(openingOf(first)));
}

/** Each episode on top keeps its place, and so its colour. */
export function toggleOverlay(key) {
  const places = getAll("over");
  if (places.includes(key)) places[places.indexOf(key)] = "";
  else places[[...places, ""].indexOf("")] = key;
  while (places.at(-1) === "") places.pop();
  set({ over: places });
}
