// Starts the parts of the page. Each draws from the address, and from answers to its questions.

import { startChanges } from "viewer/changes.js";
import { startEpisode } from "viewer/episode.js";
import { startEpisodes } from "viewer/episodes.js";
import { startFindings } from "viewer/findings.js";
import { startBanner, startHeader } from "viewer/header.js";
import { askAgain, follow, overview } from "viewer/run.js";
import { startRuns } from "viewer/runs.js";
import { watch } from "viewer/signals.js";
import { isServed } from "viewer/source.js";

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
  });
});
await askAgain();
if (isServed) follow();
