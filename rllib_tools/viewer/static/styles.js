// Colours that show in both themes. Past ten trials, dashes and shapes tell them apart too.

import { strokeLine, surface } from "viewer/canvas.js";
import { el } from "viewer/dom.js";
import { overview } from "viewer/run.js";

const COLOURS =
  "#2f7de1 #ee7b18 #2ba55b #e0454b #9a6ad8 #a9744f #df6bb8 #18a9b8 #a8a818 #868e9c".split(" ");
const DASHES = [[], [7, 4], [2, 3], [9, 3, 2, 3]];
// The number of corners, and the angle of the first.
const SHAPES = [
  [16, 0],
  [4, Math.PI / 4],
  [3, -Math.PI / 2],
  [4, 0],
  [3, 0],
];

const stylesByOverview = new WeakMap();

export const colourAt = (position) => COLOURS[position % COLOURS.length];

function styleOf(trial) {
  const run = overview.get();
  if (!stylesByOverview.has(run)) stylesByOverview.set(run, stylesOf(run));
  return stylesByOverview.get(run).get(trial) ?? { colour: 0, variant: 0 };
}

/** They go by the order in which the trials appeared, so that a new one changes no other's. */
function stylesOf(run) {
  const trials = run.trials.toSorted((a, b) => a.arrival - b.arrival);
  const styles = new Map();
  [...Map.groupBy(trials, (trial) => familyOf(trial, run)).values()].forEach((family, position) => {
    const round = Math.floor(position / COLOURS.length);
    family.forEach(({ name }, member) => {
      const colour = run.kind === "branches" ? Number(!family[0].is_recorded) : position;
      styles.set(name, { colour, variant: round + (run.kind === "runs" ? member : 0) });
    });
  });
  return styles;
}

/** What the trials of one colour have in common. Seeds share one, if there are few settings. */
function familyOf(trial, { kind, settings }) {
  if (kind === "checkpoints") return trial.checkpoint;
  if (kind === "branches") return trial.is_recorded;
  const areFew = settings.length > 1 && settings.length <= COLOURS.length;
  return (areFew && settings.find((names) => names.includes(trial.name))) || trial.name;
}

export function applyStyle(context, trial) {
  const { colour, variant } = styleOf(trial);
  context.strokeStyle = context.fillStyle = colourAt(colour);
  context.setLineDash(DASHES[variant % DASHES.length]);
}

export function drawMarker(context, trial, x, y, radius) {
  const [corners, turn] = SHAPES[styleOf(trial).variant % SHAPES.length];
  const size = corners > 4 ? radius : 1.4 * radius;
  context.beginPath();
  for (let i = 0; i < corners; i++) {
    const angle = turn + (2 * Math.PI * i) / corners;
    context.lineTo(x + size * Math.cos(angle), y + size * Math.sin(angle));
  }
  context.fill();
}

export function swatch(trial) {
  const canvas = el("canvas", { className: "swatch", "aria-hidden": true });
  const { context } = surface(canvas, 34, 14);
  context.lineWidth = 1.5;
  applyStyle(context, trial);
  strokeLine(context, [
    [0, 7],
    [34, 7],
  ]);
  drawMarker(context, trial, 28, 7, 3.5);
  return canvas;
}
