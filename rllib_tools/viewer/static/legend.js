// The legend of the open episode, and of those on top of it.

import { el, keyed, link } from "viewer/dom.js";
import { explanation } from "viewer/errors.js";
import { episodeName, exact, number } from "viewer/format.js";
import { toggleOverlay } from "viewer/opening.js";

export function legend([open, ...others]) {
  const agents = open.agents.map((agent) => agentLine(agent, open.ended_at[agent.name] ?? null));
  return [keyed("li", open.colour, facts(open), agents), others.map((each) => onTop(each, open))];
}

const facts = (episode) => [
  "return ",
  number(episode.return),
  `, ${episode.length} steps, ${episode.ending}`,
  episode.success !== null && [", success ", number(episode.success)],
];

function agentLine({ name, episode_return, ending }, step) {
  const end = `, ${exact(ending)}${step === null ? "" : ` at step ${step}`}`;
  return el("p", { className: "hint" }, `${name}: return `, number(episode_return), end);
}

function onTop(episode, open) {
  const { key, colour, error } = episode;
  const remove = [" ", link("take off", `off ${key}`, () => toggleOverlay(key))];
  if (error) return keyed("li", colour, explanation(error), remove);
  const name = `${episodeName(episode)}: `;
  return keyed("li", colour, name, facts(episode), `; ${difference(episode, open)}`, remove);
}

function difference({ parting, absent }, open) {
  const missing = [...new Set([...open.absent, ...absent])];
  const found = parting && `parts at step ${parting[0]}, in ${parting[1]}`;
  if (missing.length === 0) return found ?? "the same throughout";
  const caveat = `${missing.join(", ")} could not be compared`;
  return `${found ?? "no difference in what both have recorded"}; ${caveat}`;
}
