// The header: what the page is of, which trials are chosen, and how it looks.

import { get, set } from "viewer/address.js";
import { byId, fill, link, setOptions } from "viewer/dom.js";
import { bindSelect } from "viewer/fields.js";
import { count, counted, listing } from "viewer/format.js";
import { showOnly } from "viewer/opening.js";
import { overview, trouble } from "viewer/run.js";
import { chosenNames, chosenTrials, trialNouns } from "viewer/scope.js";
import { watch } from "viewer/signals.js";

// No trial has this name.
const SEVERAL = "\n";

export function startBanner() {
  watch(() => {
    const text = trouble.get();
    fill(byId("connection"), text && `What is shown may be out of date. ${text}`);
  });
}

export function startHeader() {
  bindSelect("theme");
  byId("exact").onchange = ({ target }) => set({ exact: target.checked ? 1 : null });
  byId("trial").onchange = ({ target }) => showOnly(target.value ? [target.value] : []);
  watch(() => {
    document.documentElement.style.colorScheme = get("theme");
    byId("exact").checked = Boolean(get("exact"));
  });
  watch(drawTitle);
  watch(drawScope);
}

function drawTitle() {
  const { path, kind, picked, trials, player, num_episodes, num_incidents } = overview.get();
  document.title = `${path} - rllib-tools`;
  document.body.dataset.kind = kind;
  fill(byId("path"), path);
  const checkpoints = new Set(trials.map((trial) => trial.checkpoint));
  const facts = {
    runs: [counted(trials.length, "trial"), counted(num_episodes, "episode")],
    checkpoints: [counted(checkpoints.size, "checkpoint"), counted(num_episodes, "episode")],
    branches: [counted(trials.filter((trial) => !trial.is_recorded).length, ...trialNouns())],
  }[kind];
  if (num_incidents > 0) facts.push(counted(num_incidents, "kept incident"));
  if (player)
    facts.push(`${num_episodes > 0 ? "evaluations' " : ""}returns are those of ${player}`);
  fill(byId("counts"), facts.join(" · "));
  fill(byId("picked"), picked);
}

function drawScope() {
  const { trials, kind } = overview.get();
  const [names, [, several]] = [chosenNames(), trialNouns()];
  const options = [["", `all ${several}`], ...trials.map(({ name }) => [name, name])];
  const isOne = names.length === 1 && chosenTrials().length === 1;
  if (names.length > 0 && !isOne) options.push([SEVERAL, `chosen ${several}`]);
  setOptions(byId("trial"), options, isOne ? names[0] : names.length > 0 ? SEVERAL : "");
  byId("trial").hidden = trials.length < 2 || kind === "branches";
  const share = `${count(chosenTrials().length)} of ${counted(trials.length, ...trialNouns())}`;
  fill(
    byId("scope"),
    names.length > 0 && [
      `The page shows ${share}: ${listing(names)}. `,
      link("Show all", "all trials", () => showOnly([])),
    ],
  );
}
