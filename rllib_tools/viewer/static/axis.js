// Where along the chart an evaluation goes: by training, beside other checkpoints, or by its step.

import { get, getRange } from "viewer/address.js";
import { overview } from "viewer/run.js";
import { chosenTrials } from "viewer/scope.js";

// Of the room for one condition, the share that its checkpoints take.
const SPREAD = 0.6;

/** `xOf` places a point, or gives null if its record lacks what the axis is `of`. */
export function chartAxis() {
  const { kind } = overview.get();
  const trials = new Map(chosenTrials().map((trial) => [trial.name, trial]));
  if (kind === "checkpoints") return sideBySide(trials);
  const range = getRange("span");
  if (kind === "branches") {
    return { of: "step", range, xOf: (point) => trials.get(point.trial)?.branched_at ?? null };
  }
  const of = get("x") ? "env_steps" : "iteration";
  return { of, range, xOf: (point) => point[of] };
}

function sideBySide(trials) {
  const distinct = (field) => [...new Set([...trials.values()].map((trial) => trial[field]))];
  const [checkpoints, conditions] = [distinct("checkpoint"), distinct("condition")];
  const labels = conditions.length > 1 ? conditions : checkpoints;

  function xOf(point) {
    const trial = trials.get(point.trial);
    if (!trial) return null;
    const position = checkpoints.indexOf(trial.checkpoint);
    if (labels === checkpoints) return position;
    const offset = (position + 0.5) / checkpoints.length - 0.5;
    return conditions.indexOf(trial.condition) + SPREAD * offset;
  }

  return { of: "label", range: [-0.5, labels.length - 0.5], labels, xOf };
}
