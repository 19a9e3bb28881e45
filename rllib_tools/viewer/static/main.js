// Starts the parts of the page. Each draws from the address, and from answers to its questions.

import { get } from "viewer/address.js";
import { startChanges } from "viewer/changes.js";
import { byId, revealAnswer } from "viewer/dom.js";
import { startEpisode } from "viewer/episode.js";
import { startEpisodes } from "viewer/episodes.js";
import { startFindings } from "viewer/findings.js";
import { startBanner, startHeader } from "viewer/header.js";
import { askAgain, follow, overview } from "viewer/run.js";
import { startRuns } from "viewer/runs.js";
import { watch } from "viewer/signals.js";
import { isServed } from "viewer/source.js";

// The part of the page that a shared link is about, by the first of these names that it has.
const PARTS = { step: "episode", dip: "changed", a: "changed", at: "runs" };
const linked = PARTS[Object.keys(PARTS).find(get)];

let hasStarted = false;

startBanner();
watch(() => {
  if (hasStarted || !overview.get()) return;
  hasStarted = true;
  queueMicrotask(() => {
    startHeader();
    startRuns();
    startEpisode();
    startEpisodes();
    startChanges();
    startFindings();
    if (linked) revealAnswer(() => byId(linked));
  });
});
await askAgain();
if (isServed) follow();
