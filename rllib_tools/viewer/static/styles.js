// Colours that show in both themes. Past ten trials, dashes and shapes tell them apart too.

import { strokeLine, surface } from "viewer/canvas.js";
import { el } from "viewer/dom.js";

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

const styles = new Map();

export const colourAt = (position) => COLOURS[position % COLOURS.length];

export const styleOf = (trial) => styles.get(trial) ?? { colour: 0, variant: 0 };

/** The seeds of one setting share a colour, if there are few settings. A trial keeps its style. */
export function assignStyles({ trials, groups }) {
  const joined = groups?.rows ?? [];
  const byGroup = joined.length > 1 && joined.length <= COLOURS.length;
  for (const { name } of trials.filter((trial) => !styles.has(trial.name))) {
    const used = [...styles.values()].map((style) => style.colour);
    const uses = (colour) => used.filter((each) => each === colour).length;
    const rarest = [...COLOURS.keys()].reduce((a, b) => (uses(b) < uses(a) ? b : a));
    const mates = byGroup ? joined.find((group) => group.trials.includes(name))?.trials : [];
    const colour = styles.get(mates?.find((mate) => styles.has(mate)))?.colour ?? rarest;
    styles.set(name, { colour, variant: uses(colour) });
  }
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
