// Draws each trial's means, and says where on the canvas each of them went.

import { cross, extent, scale, strokeLine, surface, ticks } from "viewer/canvas.js";
import { applyStyle, drawMarker } from "viewer/styles.js";

const MARGIN = { top: 22, right: 16, bottom: 34 };
// With more trials, only the one pointed at has its intervals drawn.
const MAX_WITH_INTERVALS = 3;

/** `points` and `incidents` have an `x`. `trial` is drawn in front, and `chosen` ringed. */
export function drawRuns(canvas, { points, incidents, zoom, trial, chosen }) {
  const { context, width, height, ink } = surface(canvas);
  const xRange = zoom ?? extent([...points, ...incidents].map((each) => each.x));
  const inSight = (each) => each.x >= xRange[0] && each.x <= xRange[1];
  const yRange = extent(points.filter(inSight).flatMap((p) => [p.mean, ...(p.interval ?? [])]));
  const yTicks = ticks(yRange, 6);
  const left = 16 + Math.max(10, ...yTicks.map((tick) => context.measureText(tick).width));
  const [right, floor] = [width - MARGIN.right, height - MARGIN.bottom];
  const [x, y] = [scale(xRange, left, right), scale(yRange, floor, MARGIN.top)];

  context.fillStyle = context.strokeStyle = ink;
  context.textAlign = "right";
  for (const tick of yTicks) {
    context.globalAlpha = 1;
    context.fillText(tick, left - 10, y(tick));
    context.globalAlpha = 0.2;
    strokeLine(context, [
      [left - 6, y(tick)],
      [right, y(tick)],
    ]);
  }
  context.globalAlpha = 1;
  context.textAlign = "center";
  for (const tick of ticks(xRange, width / 90, 1)) context.fillText(tick, x(tick), height - 8);
  context.beginPath();
  context.rect(left - 8, 0, width, height);
  context.clip();

  const place = (each, top) => ({ ...each, left: x(each.x), top });
  const placed = points.map((p) => place(p, Number.isFinite(p.mean) ? y(p.mean) : floor + 12));
  const marks = [...Map.groupBy(incidents, (each) => each.x).values()].flatMap((own) =>
    own.map((each, i) => place(each, 6 + 8 * (i % 4))),
  );
  const curves = Map.groupBy(placed, (point) => point.trial);
  const fade = (name) => (trial === null || name === trial ? 1 : 0.25);
  for (const [name, own] of curves) {
    applyStyle(context, name);
    context.globalAlpha = fade(name);
    context.lineWidth = name === trial ? 2.5 : 1.5;
    drawCurve(context, own, name === trial || curves.size <= MAX_WITH_INTERVALS ? y : null);
  }
  for (const mark of marks) {
    applyStyle(context, mark.trial);
    context.globalAlpha = fade(mark.trial);
    context.fillText("▼", mark.left, mark.top);
  }
  const all = [...placed, ...marks].filter(inSight);
  context.globalAlpha = 1;
  context.strokeStyle = ink;
  context.setLineDash([]);
  for (const each of all.filter(chosen)) {
    context.beginPath();
    context.arc(each.left, each.top, 7, 0, 2 * Math.PI);
    context.stroke();
  }
  return { placed: all, xAt: scale([left, right], ...xRange) };
}

/** With `y`, also the intervals. An evaluation without a finite mean breaks the line. */
function drawCurve(context, points, y) {
  const hasMean = (point) => point && Number.isFinite(point.mean);
  context.beginPath();
  points.forEach((point, i) => {
    if (!hasMean(point)) return;
    context[hasMean(points[i - 1]) ? "lineTo" : "moveTo"](point.left, point.top);
  });
  context.stroke();
  context.setLineDash([]);
  const spacing = (points.at(-1).left - points[0].left) / points.length;
  const radius = points.length > 1 && spacing < 8 ? 1.2 : 3;
  for (const point of points) {
    if (hasMean(point)) drawMarker(context, point.trial, point.left, point.top, radius);
    else if (point.mean !== null) cross(context, point.left, point.top);
  }
  context.globalAlpha *= 0.4;
  for (const point of y ? points.filter((each) => each.interval) : []) {
    strokeLine(
      context,
      point.interval.map((bound) => [point.left, y(bound)]),
    );
  }
}
