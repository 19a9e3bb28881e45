// The columns of the table of episodes. Each has a `text`, an `order`, and perhaps a `title`.

import { exact, rounded, toNumber } from "viewer/format.js";
import { overview } from "viewer/run.js";
import { trialNouns } from "viewer/scope.js";

const text = (name, read) => ({ name, text: (each) => exact(read(each)), order: read });

const number = (name, read, format = rounded) => ({
  name,
  text: (each) => format(read(each)),
  title: (each) => exact(read(each)),
  // As for --worst, NaN is the lowest.
  order: (each) => (read(each) === "nan" ? -Infinity : toNumber(read(each))),
});

/** A column without any value is left out. The `metric` of the rows is of `statistic`. */
export function columnsOf(rows, statistic) {
  const has = (field) => rows.some((each) => (each[field] ?? null) !== null);
  const ofField = ({ name, kind }) => {
    const read = (each) => each[name];
    if (kind === "str") return text(name, read);
    return number(name, read, kind === "float" ? rounded : exact);
  };
  const agents = new Set(rows.flatMap((each) => each.agents.map((agent) => agent.name)));
  const ofAgent = (name) => {
    const own = (each) => each.agents.find((agent) => agent.name === name);
    return [
      number(`return/${name}`, (each) => own(each)?.episode_return),
      text(`ending/${name}`, (each) => own(each)?.ending),
    ];
  };
  const fields = overview.get().columns.filter(({ name }) => has(name));
  const metric = has("metric") && number(statistic, (each) => each.metric);
  const columns = [
    trialColumn(),
    ...fields.filter(({ name }) => name === "iteration").map(ofField),
    metric,
    ...fields.map(ofField),
    has("raised") && text("error", (each) => each.raised),
    has("first_step") && number("first step", (each) => each.first_step, exact),
    ...[...agents].flatMap(ofAgent),
  ];
  // The metric may be a field too, or an agent's return.
  const byName = Map.groupBy(columns.filter(Boolean), (each) => each.name);
  return [...byName.values()].map(([first]) => first);
}

/** Branches sort by the step at which they take over. */
function trialColumn() {
  const { kind, trials } = overview.get();
  const name = kind === "checkpoints" ? "checkpoint" : trialNouns()[0];
  const column = { ...text(name, (each) => each.trial), title: (each) => each.trial };
  if (kind !== "branches") return column;
  const steps = new Map(trials.map((trial) => [trial.name, trial.branched_at]));
  return { ...column, order: (each) => steps.get(each.trial) };
}
