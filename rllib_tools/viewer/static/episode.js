// The section of one episode: its legend and notes, and which series it shows.

import { bind, get, getAll, watch } from "viewer/address.js";
import { onRepaint } from "viewer/canvas.js";
import { Cursor } from "viewer/cursor.js";
import { byId, el, fill, keyed, link, paragraphs, setOptions } from "viewer/dom.js";
import { count, episodeName, exact, quoted } from "viewer/format.js";
import { explanation, loader } from "viewer/loading.js";
import { toggleOverlay } from "viewer/overlays.js";
import { splitPatterns } from "viewer/patterns.js";
import { startPicture } from "viewer/picture.js";
import { ask, isServed } from "viewer/source.js";
import { Stack } from "viewer/stack.js";
import { colourAt } from "viewer/styles.js";

const ROWS_AT_ONCE = 200;

export function startEpisode(run) {
  const cursor = new Cursor();
  const stack = new Stack(cursor);
  cursor.start();
  const showPicture = startPicture(cursor);

  function showSeries(episodes, patterns, limit) {
    const all = new Set(episodes.flatMap((episode) => episode.names));
    const names = [...new Set([...getAll("first").filter((name) => all.has(name)), ...all])];
    stack.show(names.slice(0, limit), episodes, patterns);
    const more = () => showSeries(episodes, patterns, limit + ROWS_AT_ONCE);
    fill(
      byId("more"),
      names.length > limit && link(`${count(names.length - limit)} more series`, "more", more),
      episodes[0]?.wide.map((array) => wideNote(array, episodes[0], run.overview.quoted_path)),
    );
  }

  function draw(loaded) {
    const { all = [], patterns = [] } = loaded ?? {};
    const episodes = all.filter((episode) => !episode.error);
    const [open] = episodes;
    fill(byId("title"), open ? episodeName(open) : "Episode");
    fill(byId("legend"), all.map(legendItem));
    const story = open?.what_happened && el("pre", {}, open.what_happened);
    fill(byId("episode-notes"), open && [story || null, paragraphs(open.notes)]);
    const marks = episodes.filter((e) => e.parting).map((e) => ({ ...e, step: e.parting[0] }));
    showSeries(episodes, patterns, ROWS_AT_ONCE);
    cursor.setEpisodes(Math.max(0, ...episodes.map((episode) => episode.length)), marks);
    showPicture(open ?? null);
    const others = (loaded?.sameSeed ?? []).filter(({ key }) => !all.some((e) => e.key === key));
    const options = others.map((each) => [each.key, `${each.trial}, iteration ${each.iteration}`]);
    setOptions(byId("same-seed"), [["", "Same seed on top…"], ...options], "");
    byId("same-seed").disabled = others.length === 0;
  }

  cursor.addEventListener("zoom", () => stack.draw());
  cursor.addEventListener("move", () => stack.read());
  onRepaint(byId("stack"), () => cursor.redraw());
  byId("same-seed").onchange = ({ target }) => target.value && toggleOverlay(target.value);
  byId("skip").onclick = () => byId("stack").focus();
  bind(byId("keys"), "keys", { live: true });
  watch(["episode", "over", "keys", "first"], loader(byId("episode"), load, draw));
}

async function load() {
  const [key, patterns] = [get("episode"), splitPatterns(get("keys"))];
  if (!key) return null;
  const onTop = async (other, place) => {
    const own = { key: other, colour: colourAt(place + 1) };
    if (["", key].includes(other)) return null;
    try {
      const episode = await ask("episode", { key: other, patterns });
      return { ...episode, ...own, parting: await ask("parting", { key, other }) };
    } catch (error) {
      return { ...own, error };
    }
  };
  const open = { ...(await ask("episode", { key, patterns })), colour: colourAt(0) };
  const [sameSeed, ...others] = await Promise.all([
    ask("same_seed", { key }),
    ...getAll("over").map(onTop),
  ]);
  return { all: [open, ...others.filter(Boolean)], patterns, sameSeed };
}

function legendItem(episode, position) {
  const { key, colour, parting } = episode;
  const remove = position > 0 && [" ", link("take off", `off ${key}`, () => toggleOverlay(key))];
  if (episode.error) return keyed("li", colour, explanation(episode.error), remove);
  const facts = `return ${exact(episode.return)}, ${episode.length} steps, ${episode.ending}`;
  if (position > 0) {
    const parts = parting ? `parts at step ${parting[0]}, in ${parting[1]}` : "the same throughout";
    return keyed("li", colour, `${episodeName(episode)}: ${facts}; ${parts}`, remove);
  }
  const agent = (each) =>
    `${each.name}: return ${exact(each.episode_return)}, ${exact(each.ending)}`;
  return keyed("li", colour, facts, paragraphs(episode.agents.map(agent), "hint"));
}

function wideNote({ name, shape }, { options }, path) {
  const text = `${name} has the shape (${shape.join(", ")}), and is left out until it is named`;
  if (isServed) return el("p", {}, `${text}. Type ${name}/0 or ${name} above.`);
  const command = `rllib-tools report ${path} ${options} --keys ${quoted(name)}`;
  return el("p", {}, `${text}: `, el("code", {}, command));
}
