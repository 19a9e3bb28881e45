// Starts the sections, and has them follow a run that is still training.

import { bind, get, set, watch } from "viewer/address.js";
import { startChanges } from "viewer/changes.js";
import { byId, fill } from "viewer/dom.js";
import { startEpisode } from "viewer/episode.js";
import { startEpisodes } from "viewer/episodes.js";
import { count } from "viewer/format.js";
import { startRuns } from "viewer/runs.js";
import { ask, isServed } from "viewer/source.js";
import { assignStyles } from "viewer/styles.js";
import { startTrials } from "viewer/trials.js";

const POLL_MILLISECONDS = 2000;
// With more, the table starts with the first trial's.
const MAX_ROWS_AT_START = 5000;

const run = { overview: null };

async function loadOverview() {
  run.overview = await ask("overview");
  const { path, trials, player, num_episodes, num_incidents, first_episode } = run.overview;
  assignStyles(run.overview);
  document.title = `${path} - rllib-tools`;
  fill(byId("path"), path);
  const counts = { trials: trials.length, episodes: num_episodes, incidents: num_incidents };
  const texts = Object.entries(counts).map(([name, number]) => `${name}: ${count(number)}`);
  fill(byId("counts"), texts.join(" · "), player && ` · returns are those of ${player}`);
  if (!get("episode") && first_episode) {
    const trial = get("trial") || (num_episodes > MAX_ROWS_AT_START ? trials[0].name : null);
    const kind = get("kind") || (num_episodes ? null : "incidents");
    set({ episode: first_episode, trial, kind }, { replace: true });
  }
}

async function follow(redraws) {
  try {
    if (!document.hidden && (await ask("version")) !== run.overview.version) {
      await loadOverview();
      await Promise.all(redraws.map((redraw) => redraw()));
    }
    fill(byId("connection"));
  } catch (error) {
    fill(byId("connection"), `New episodes are not shown. ${error.message}`);
  }
  setTimeout(follow, POLL_MILLISECONDS, redraws);
}

bind(byId("theme"), "theme");
watch(["theme"], () => {
  document.documentElement.style.colorScheme = get("theme");
  dispatchEvent(new Event("themechange"));
});
await loadOverview().catch((error) => {
  fill(byId("connection"), error.message);
  throw error;
});
const { reload, highlight } = startRuns(run);
const redraws = [reload, startTrials(run, highlight), startChanges(run), startEpisodes(run)];
startEpisode(run);
if (isServed) setTimeout(follow, POLL_MILLISECONDS, redraws);
