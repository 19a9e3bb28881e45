// The legend of the open episode, and of those on top of it.

import { el, keyed, link } from "viewer/dom.js";
import { explanation } from "viewer/errors.js";
import { episodeName, exact, number, toNumber } from "viewer/format.js";
import { toggleOverlay } from "viewer/opening.js";

/** The episodes come before their agents, of which there may be many, and the loser first. */
export function legend([open, ...others]) {
  const score = ({ episode_return }) => toNumber(episode_return) || 0;
  const agents = open.agents.toSorted((a, b) => score(a) - score(b));
  const all = [open, ...others.filter((each) => !each.error)];
  return [
    keyed("li", open.colour, facts(open)),
    others.map((each) => onTop(each, open)),
    agents.map((agent) => el("li", { className: "hint" }, `${agent.shown}: `, ofAgent(agent, all))),
  ];
}

const facts = (episode) => [
  "return ",
  number(episode.return),
  `, ${episode.length} steps, ${episode.ending}`,
  episode.success !== null && [", success ", number(episode.success)],
];

function ofAgent({ name }, episodes) {
  return episodes.map((episode, place) => {
    const own = episode.agents.find((agent) => agent.name === name);
    const step = episode.ended_at[name] ?? null;
    const end = `, ${exact(own?.ending)}${step === null ? "" : ` at step ${step}`}`;
    const text = own ? ["return ", number(own.episode_return), end] : "absent";
    return [place > 0 && " ", episodes.length > 1 ? keyed("span", episode.colour, text) : text];
  });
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
