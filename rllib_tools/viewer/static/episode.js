// The section of one episode: its notes, which series it shows, and what can lie on top.

import { get, getAll, set } from "viewer/address.js";
import { course, startCursor } from "viewer/cursor.js";
import { byId, el, fill, link, paragraphs, setOptions } from "viewer/dom.js";
import { plain, Unreachable } from "viewer/errors.js";
import { bindText } from "viewer/fields.js";
import { count, episodeName, evaluationName } from "viewer/format.js";
import { legend } from "viewer/legend.js";
import { answer } from "viewer/loading.js";
import { episodeAddress, openingOf, openTrial, toggleOverlay } from "viewer/opening.js";
import { matches, splitPatterns } from "viewer/patterns.js";
import { startPicture } from "viewer/picture.js";
import { overview } from "viewer/run.js";
import { chosenTrials, isChosen } from "viewer/scope.js";
import { watch } from "viewer/signals.js";
import { ask } from "viewer/source.js";
import { startStack } from "viewer/stack.js";
import { colourAt } from "viewer/styles.js";

const ROWS_AT_ONCE = 200;

export function startEpisode() {
  watch(openByDefault);
  const opened = answer(byId("episode"), question, load);
  const open = () => opened.get()?.all[0] ?? null;
  const readable = () => opened.get()?.all.filter((episode) => !episode.error) ?? [];
  startCursor();
  startPicture(open);
  startSameSeed();
  const showSeries = startStack();
  bindText("keys");
  for (const button of document.querySelectorAll(".skip")) {
    button.onclick = () => byId("stack").focus();
  }

  watch(() => {
    const episode = open();
    openTrial.set(episode?.trial ?? null);
    fill(byId("title"), episode ? episodeName(episode) : "Episode");
    fill(byId("legend"), episode && legend(opened.get().all));
    const story = episode?.what_happened && el("pre", {}, episode.what_happened);
    fill(
      byId("episode-notes"),
      episode?.why && el("p", {}, episode.why),
      story,
      episode && paragraphs(episode.notes),
    );
  });
  watch(() => {
    const parted = readable().filter((episode) => episode.parting);
    course.set({
      last: Math.max(0, ...readable().map((episode) => episode.length)),
      rest: open()?.opens_at ?? 0,
      marks: parted.map(({ parting: [step], colour }) => ({ step, colour })),
    });
  });
  watch(() => {
    const { patterns = [], first = [] } = opened.get() ?? {};
    const names = inOrder(readable(), first);
    const limit = Math.max(Number(get("rows")) || 0, ROWS_AT_ONCE);
    showSeries(names.slice(0, limit), readable(), patterns);
    const more = () => set({ rows: limit + ROWS_AT_ONCE }, { replace: true });
    fill(
      byId("more"),
      names.length > limit && link(`${count(names.length - limit)} more series`, "more", more),
      open()?.wide.map(wideNote),
    );
  });
  watch(() => {
    get("episode");
    if (get("first")) byId("scroller").scrollTo({ top: 0 });
  });
}

/** It goes into the address, so that new evaluations do not change which episode is open. */
function openByDefault() {
  const trials = chosenTrials();
  const { opening, pair, kind } = overview.get();
  if (get("episode")) return;
  const decisive = kind === "branches" && trials.find((trial) => trial.opening === opening);
  const own = trials.filter((trial) => trial.opening);
  const first =
    own.find((each) => each.is_recorded) ?? own.find((each) => !each.is_baseline) ?? own[0];
  if (pair) set(episodeAddress(pair), { replace: true });
  else if (decisive) set(openingOf(decisive), { replace: true });
  else if (first) set({ episode: opening ?? first.opening }, { replace: true });
}

function question() {
  const key = get("episode");
  const patterns = splitPatterns(get("keys"));
  return key ? { key, patterns, over: getAll("over"), first: getAll("first") } : null;
}

async function load({ key, patterns: typed, over, first: asked }) {
  let patterns = typed;
  let open = await ask("episode", { key, patterns });
  const first = [...asked, ...open.first];
  // A value of a wide array is left out unless it is named, as the series of a finding is.
  const isWide = (name) => open.wide.some((array) => name.startsWith(`${array.name}/`));
  const named = first.filter((name) => isWide(name) && !name.includes("*"));
  if (typed.length === 0 && named.length > 0) {
    patterns = [...named, "*"];
    open = await ask("episode", { key, patterns });
  }

  async function onTop(other, place) {
    const own = { key: other, colour: colourAt(place + 1) };
    if (["", key].includes(other)) return null;
    try {
      const episode = await ask("episode", { key: other, patterns });
      const colour = colourOf(episode, place + 1, open);
      return { ...episode, ...own, colour, parting: await ask("parting", { key, other }) };
    } catch (error) {
      if (error instanceof Unreachable) throw error;
      return { ...own, error: plain(error) };
    }
  }

  const others = await Promise.all(over.map(onTop));
  return {
    all: [{ ...open, colour: colourOf(open, 0, open) }, ...others.filter(Boolean)],
    patterns,
    first,
  };
}

/** The recorded episode and the open branch have the colours that the chart gives them. */
function colourOf(episode, place, open) {
  const recorded = overview.get().trials.find((trial) => trial.is_recorded)?.name;
  if (!recorded) return colourAt(place);
  if (episode.trial === recorded) return colourAt(0);
  return colourAt(open.trial === recorded ? place : place + 1);
}

/** The names of the episodes' series, after those that the patterns `first` match. */
function inOrder(episodes, first) {
  const all = [...new Set(episodes.flatMap((episode) => episode.names))];
  const hasAgents = episodes.some((episode) => episode.agents.length > 0);
  const found = first.flatMap((pattern) => all.filter((name) => matches(pattern, name, hasAgents)));
  return [...new Set([...found, ...all])];
}

function startSameSeed() {
  const select = byId("same-seed");
  const found = answer(
    select,
    () => (get("episode") ? { key: get("episode") } : null),
    (asked) => ask("same_seed", asked),
  );
  select.onchange = () => toggleOverlay(select.value);
  watch(() => {
    const shown = [get("episode"), ...getAll("over")];
    const others = (found.get() ?? []).filter((e) => isChosen(e.trial) && !shown.includes(e.key));
    const lack = (each) => (each.left_out ? " (steps not in this file)" : "");
    const options = others.map((each) => [each.key, evaluationName(each) + lack(each)]);
    setOptions(select, [["", "Same seed on top…"], ...options], "");
    select.disabled = others.length === 0;
  });
}

/** In a report, an array comes with the `command` that gets it. */
function wideNote({ name, shape, command }) {
  const text = `${name} has the shape (${shape.join(", ")}), and is left out until it is named`;
  if (command) return el("p", {}, `${text}: `, el("code", {}, command));
  return el("p", {}, `${text}. Type ${name}/0 or ${name} above.`);
}
